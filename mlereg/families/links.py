"""Links: maps between a parameter and its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array, Values
from mlereg.errors import DataError, listing


@dataclass(frozen=True)
class Link:
    """A link, its inverse, and the first two derivatives of the inverse.

    Outside the predictor's domain the inverse is NaN.
    """

    name: str
    forward: Callable[[Any], Array] = field(compare=False)
    inverse: Callable[[Any], Array] = field(compare=False)
    slopes: Callable[[Values], tuple[Values, Values]] = field(compare=False)


def softplus(x: Values) -> Array:
    """Return log(1 + exp(x)); several times as fast as ``np.logaddexp``."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _logit_slopes(eta: Values) -> tuple[Values, Values]:
    p, q = special.expit(eta), special.expit(-eta)
    return p * q, p * q * (q - p)


def _exp_slopes(eta: Values) -> tuple[Values, Values]:
    return (np.exp(eta),) * 2


def _probit_slopes(eta: Values) -> tuple[Values, Values]:
    density = np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi)
    return density, -eta * density


def _cloglog_slopes(eta: Values) -> tuple[Values, Values]:
    density = np.exp(eta - np.exp(eta))
    return density, -density * np.expm1(eta)


def _cauchit_slopes(eta: Values) -> tuple[Values, Values]:
    density = 1 / (np.pi * (1 + eta * eta))
    return density, -2 * np.pi * eta * density**2


def _tanh_slopes(eta: Values) -> tuple[Values, Values]:
    slope = np.cosh(eta) ** -2.0
    return slope, -2 * np.tanh(eta) * slope


IDENTITY = Link("identity", np.positive, np.positive, lambda eta: (1.0, 0.0))
LOG = Link("log", np.log, np.exp, _exp_slopes)
LOGIT = Link("logit", special.logit, special.expit, _logit_slopes)
INVERSE = Link("inverse", np.reciprocal, np.reciprocal, lambda eta: (-(eta**-2), 2 * eta**-3))
SQRT = Link(
    "sqrt", np.sqrt, lambda eta: np.where(eta > 0, eta**2, np.nan), lambda eta: (2 * eta, 2.0)
)
SOFTPLUS = Link(
    "softplus",
    lambda value: value + np.log(-np.expm1(-value)),
    softplus,
    lambda eta: (special.expit(eta), _logit_slopes(eta)[0]),
)
PROBIT = Link("probit", special.ndtri, special.ndtr, _probit_slopes)
CLOGLOG = Link(
    "cloglog", lambda p: np.log(-np.log1p(-p)), lambda eta: -np.expm1(-np.exp(eta)), _cloglog_slopes
)
CAUCHIT = Link(
    "cauchit",
    lambda p: np.where((p > 0) & (p < 1), -1 / np.tan(np.pi * p), np.nan),
    lambda eta: np.arctan2(1, -eta) / np.pi,
    _cauchit_slopes,
)
SQUARE = Link("square", np.square, np.sqrt, lambda eta: (eta**-0.5 / 2, -(eta**-1.5) / 4))
ATANH = Link("atanh", np.arctanh, np.tanh, _tanh_slopes)
LOG_ABOVE_ONE = Link(
    "log(mean - 1)", lambda mean: np.log(mean - 1), lambda eta: 1 + np.exp(eta), _exp_slopes
)

OF_PROBABILITY = (LOGIT, PROBIT, CLOGLOG, CAUCHIT)
LINKS = {
    link.name: link for link in (IDENTITY, LOG, *OF_PROBABILITY, INVERSE, SQRT, SQUARE, SOFTPLUS)
}


def get_link(name: str) -> Link:
    """Look up a link by name."""
    if not isinstance(name, str) or name not in LINKS:
        # A near spelling is another model, as log is beside cloglog, so none is suggested.
        raise DataError(f"Unknown link {name!r}. The choices are {listing(LINKS, 99)}.")
    return LINKS[name]
