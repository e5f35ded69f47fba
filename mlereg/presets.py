"""The two small models, which are `Regression` with one equation held constant."""

from typing import Any

from mlereg.families.base import LOCATION, SCALE
from mlereg.formula.parsing import parse_formula
from mlereg.keywords import spelt_out
from mlereg.models import KEYWORDS, Regression


class _Preset(Regression):
    _sigma_link = "identity"

    @spelt_out(KEYWORDS)
    def __init__(self, endog: Any, exog: Any = None, **keywords: Any) -> None:
        self._read_arrays(endog, {self._main_equation: exog}, keywords)

    @classmethod
    def _formulas(cls, formula: str, keywords: dict[str, Any]) -> dict[str, str]:
        if SCALE in keywords:
            cls._read_keywords({SCALE: keywords[SCALE]})  # refuses, with advice
        return super()._formulas(formula, keywords)


class LocationModel(_Preset, saved_as="LocationModel"):
    """A regression whose scale is constant; for the normal family, sigma itself.

    The arguments are those of `Regression`, with the one design ``exog``.
    """


class ScaleModel(_Preset, saved_as="ScaleModel"):
    """A regression whose location is constant; for the normal family, sigma is linear.

    The arguments are those of `Regression`, with the one design ``exog``, which is the scale's.
    """

    _main_equation = SCALE

    @classmethod
    def _formulas(cls, formula: str, keywords: dict[str, Any]) -> dict[str, str]:
        response, terms = parse_formula(formula).response, formula.rpartition("~")[2]
        moved = {LOCATION: f"{response} ~ 1", SCALE: f"~{terms}"}
        return super()._formulas(formula, keywords) | moved
