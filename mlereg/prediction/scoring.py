"""Residuals, and scores of the predictive distribution against what was seen."""

from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array
from mlereg.families.base import Family, Predictors
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.distribution import Distribution, Once
from mlereg.families.predictive.limited import as_generator
from mlereg.likelihood.block import Block
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.uncertainty import observation_interval, predictor_covariance


def observed(outcome: Outcome) -> Array:
    """Return the response; NaN where only an interval is known and no limit stands for it."""
    if outcome.lower is None:
        return outcome.y
    y = np.where(outcome.exact, outcome.y, np.nan)
    if outcome.censor_left is not None:
        y = np.where(outcome.upper <= outcome.censor_left, outcome.censor_left, y)
        y = np.where(outcome.lower >= outcome.censor_right, outcome.censor_right, y)
    return y


def quantile_residuals(fitted: Fitted, block: Block, seed: Any) -> Array:
    """Return Dunn and Smyth's (1996) residuals, which are standard normal under the model."""
    generator = as_generator(seed)
    outcome, support = block.outcome, fitted.design.family.support
    distribution = fitted.distribution(fitted.natural(block), outcome.uncensored, len(block), False)
    if outcome.lower is None and not support.weighs_lower:
        below, above = distribution.logcdf(outcome.y), distribution.logsf(outcome.y)
    else:
        lower, upper = outcome.ends
        # A value that has a probability stands for all that lies above the one before it.
        ends = (
            np.where(outcome.exact & support.has_mass(upper), np.nextafter(upper, -np.inf), lower),
            upper,
        )
        share = generator.uniform(size=len(block))
        below, above = (
            np.logaddexp(tail(ends[0]) + np.log1p(-share), tail(ends[1]) + np.log(share))
            for tail in (distribution.logcdf, distribution.logsf)
        )
    return np.where(below < above, 1, -1) * special.ndtri_exp(np.minimum(below, above))


def scores(fitted: Fitted, block: Block, alpha: float) -> dict[str, float]:
    """Average the log score, the CRPS and the interval's coverage over rows."""
    sums, size, warn = np.zeros(4), block.row_weights.sum(), Once()
    fitted.warn_out_of_range(block, fitted.design.every_equation)
    for span in fitted.chunks(len(block)):
        rows = block.take(span)
        y = observed(rows.outcome)
        log = fitted.linked.log_likelihood(rows.outcome, fitted.predictors(rows), 0).value
        crps = _crps(fitted.design.family, fitted.natural(rows), rows.outcome, y, warn)
        lower, upper = observation_interval(fitted, rows, predictor_covariance(fitted, rows), alpha)
        covered = np.where(np.isnan(y + log), np.nan, (lower <= y) & (y <= upper))
        sums += np.array([log, crps, covered, upper - lower]) @ rows.row_weights
    return dict(zip(("log_score", "crps", "coverage", "width"), sums / size, strict=True))


def _crps(family: Family, u: Predictors, limits: Outcome, y: Array, warn: Once) -> Array:
    def integrate(y: Array, u: Predictors) -> Array:
        distribution = Distribution(family, u, limits, len(y))
        distribution.warn = warn
        return distribution.crps(y)

    return integrate(y, u) if limits.limited else family.crps(y, u, integrate)
