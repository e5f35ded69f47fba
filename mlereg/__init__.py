"""Maximum-likelihood regression for location, scale and shape."""

from mlereg.api import location_model, regression, scale_model
from mlereg.datasets import load_turnout
from mlereg.errors import DataError, DataWarning, FitError, NotApplicableError
from mlereg.families.base import Family
from mlereg.handwritten.api import maximize
from mlereg.handwritten.model import HandwrittenResults
from mlereg.loading import load
from mlereg.models import Regression
from mlereg.presets import LocationModel, ScaleModel
from mlereg.results.comparison import compare
from mlereg.results.regression import RegressionResults

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "DataWarning",
    "Family",
    "FitError",
    "HandwrittenResults",
    "LocationModel",
    "NotApplicableError",
    "Regression",
    "RegressionResults",
    "ScaleModel",
    "compare",
    "load",
    "load_turnout",
    "location_model",
    "maximize",
    "regression",
    "scale_model",
]
