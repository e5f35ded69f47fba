"""Maximum-likelihood regression for location, scale and shape."""

from mlereg.api import location_model, regression, scale_model
from mlereg.datasets import load_turnout
from mlereg.errors import DataError, DataWarning, FitError, NotApplicableError
from mlereg.families import links
from mlereg.families.base import Edge, Family, Limit, Parameter, Support
from mlereg.handwritten.api import maximize
from mlereg.handwritten.model import HandwrittenResults
from mlereg.loading import load
from mlereg.models import Regression
from mlereg.presets import LocationModel, ScaleModel
from mlereg.results.base import compare
from mlereg.results.regression import RegressionResults

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "DataWarning",
    "Edge",
    "Family",
    "FitError",
    "HandwrittenResults",
    "Limit",
    "LocationModel",
    "NotApplicableError",
    "Parameter",
    "Regression",
    "RegressionResults",
    "ScaleModel",
    "Support",
    "compare",
    "links",
    "load",
    "load_turnout",
    "location_model",
    "maximize",
    "regression",
    "scale_model",
]
