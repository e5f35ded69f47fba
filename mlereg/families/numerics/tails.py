"""Logs of tail probabilities, also where those are too small for a float."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

_UNDERFLOW = 1e-280
# Below this log of x, the lower incomplete gamma function is a power of x, to rounding.
_TINY = -40.0
# Below about this x, scipy takes ten times as long over the upper function as over the lower;
# and one that is less than this share keeps 14 digits of the other.
_SLOW_UPPER, _MOST = 1.1, 0.98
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


def log_gamma_tails(shape: Any, log_x: Any, upper: Any) -> Any:
    """Return `log_gamma_tail` for each row's own `upper`, at an x that may under- or overflow."""
    shape, log_x, upper = np.broadcast_arrays(shape, log_x, upper)
    x, result = np.exp(np.maximum(log_x, _TINY)), np.zeros(shape.shape)
    low = ~upper | (x < _SLOW_UPPER)
    result[low] = log_gamma_tail(shape[low], x[low], False)
    result += shape * np.minimum(log_x - _TINY, 0.0)
    direct = upper & (result > np.log(_MOST)) & (log_x > _TINY)
    result[upper & low] = log1mexp(result[upper & low])
    result[direct] = log_gamma_tail(shape[direct], x[direct], True)
    return np.where(upper & np.isinf(x), -np.inf, result)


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
