"""Logs of tail probabilities, also where those are too small for a float."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

_UNDERFLOW = 1e-280
_NODES, _WEIGHTS = np.polynomial.laguerre.laggauss(16)


def log1mexp(x: Any) -> Any:
    """Return log(1 - exp(x)) for x below 0."""
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_gamma_tail(shape: Any, x: Any, upper: bool) -> Any:
    """Return the log of a regularised incomplete gamma function."""
    plain = special.gammaincc(shape, x) if upper else special.gammainc(shape, x)

    def far(a: Any, x: Any) -> Any:
        return _far_tail(lambda t: a * t - np.exp(t) - special.gammaln(a), np.log(x), a - x)

    return log_or_far(plain, far, shape, x)


def log_beta_tail(a: Any, b: Any, logit: Any) -> Any:
    """Return log I_x(a, b), the lower tail of a beta distribution, given the logit of x."""
    a, b, logit = np.broadcast_arrays(a, b, logit)
    # Near 1, x has lost the digits that 1 - x still has.
    high = logit > 8
    plain = special.betainc(a, b, special.expit(logit))
    plain[high] = special.betaincc(b[high], a[high], special.expit(-logit[high]))
    return log_or_far(plain, far_beta_tail, a, b, logit)


def far_beta_tail(a: Any, b: Any, logit: Any) -> Any:
    """Return log I_x(a, b) where it is too small for a float."""

    def log_density(t: Any) -> Any:
        return a * special.log_expit(t) + b * special.log_expit(-t) - special.betaln(a, b)

    return _far_tail(log_density, logit, a * special.expit(-logit) - b * special.expit(logit))


def log_or_far(probability: Any, far: Callable[..., Any], *arguments: Any) -> Any:
    """Take logs, and call `far` on the rows whose probability underflows."""
    log, lost = np.log(probability), probability < _UNDERFLOW
    if lost.any():
        log[lost] = far(*(np.broadcast_to(each, lost.shape)[lost] for each in arguments))
    return log


def _far_tail(log_density: Callable[[Any], Any], edge: Any, slope: Any) -> Any:
    """Integrate outwards from `edge`, where the density is all but exponential."""
    logs = log_density(edge - _NODES[:, None] / slope) + (_NODES + np.log(_WEIGHTS))[:, None]
    return special.logsumexp(logs, axis=0) - np.log(np.abs(slope))
