"""The two small models, which are `Regression` with one equation held constant."""

from typing import Any

from mlereg.formula.parsing import parse_formula
from mlereg.loading import saved_as
from mlereg.models import Regression


@saved_as("LocationModel")
class LocationModel(Regression):
    """A regression whose scale is constant; for the normal family, sigma itself.

    Parameters
    ----------
    endog, exog : array_like
    **keywords
        As in `Regression`.
    """

    _normal_scale_link = "identity"

    def __init__(self, endog: Any, exog: Any = None, **keywords: Any) -> None:
        self._read_keywords(dict(keywords))
        super().__init__(endog, exog, **keywords)

    @classmethod
    def _formulas(cls, formula: str, keywords: dict[str, Any]) -> list[str]:
        return [formula, "~ 1", keywords.pop("shape", "~ 1")]


@saved_as("ScaleModel")
class ScaleModel(Regression):
    """A regression whose location is constant; for the normal family, sigma is linear.

    Parameters
    ----------
    endog : array_like
    exog : array_like
        The scale's design.
    **keywords
        As in `Regression`.
    """

    _normal_scale_link = "identity"
    _exog_is_scale = True

    def __init__(self, endog: Any, exog: Any = None, **keywords: Any) -> None:
        self._read_keywords(dict(keywords))
        super().__init__(endog, None, exog, **keywords)

    @classmethod
    def _formulas(cls, formula: str, keywords: dict[str, Any]) -> list[str]:
        response = parse_formula(formula).response
        return [f"{response} ~ 1", "~" + formula.rpartition("~")[2], keywords.pop("shape", "~ 1")]
