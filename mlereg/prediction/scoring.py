"""Residuals, and scores of the predictive distribution against what was seen."""

from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array
from mlereg.families.base import Predictors
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.distribution import Once
from mlereg.families.predictive.limited import as_generator
from mlereg.likelihood.block import Block
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.uncertainty import observation_interval, predictor_covariance

# The share of the counts whose frequencies are tabulated, and the most bins for them.
_SHOWN, _MOST_BINS = 0.995, 40


def observed(outcome: Outcome) -> Array:
    """Return the response; NaN where only an interval is known and no limit stands for it."""
    if outcome.lower is None:
        return outcome.y
    y = np.where(outcome.exact, outcome.y, np.nan)
    if outcome.censor_left is not None:
        y = np.where(outcome.upper <= outcome.censor_left, outcome.censor_left, y)
        y = np.where(outcome.lower >= outcome.censor_right, outcome.censor_right, y)
    return y + 0 * outcome.y  # NaN on unselected rows


def quantile_residuals(fitted: Fitted, block: Block, seed: Any) -> Array:
    """Return Dunn and Smyth's (1996) residuals, which are standard normal under the model."""
    return normal_scores(fitted, block, as_generator(seed).uniform(size=len(block)))


def normal_scores(fitted: Fitted, block: Block, share: Array | float) -> Array:
    """Score each outcome; one that has a probability, at this `share` of the way through it."""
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
        below, above = (
            np.logaddexp(tail(ends[0]) + np.log1p(-share), tail(ends[1]) + np.log(share))
            for tail in (distribution.logcdf, distribution.logsf)
        )
    return (
        np.where(below < above, 1, -1) * special.ndtri_exp(np.minimum(below, above)) + 0 * outcome.y
    )


def frequencies(fitted: Fitted, block: Block) -> tuple[Array, Array, Array]:
    """Return the highest count in each of some bins, and their observed and expected numbers."""
    y = block.outcome.y
    first, last = y.min(), np.quantile(y, _SHOWN, method="higher")
    step = np.ceil((last - first + 1) / _MOST_BINS)
    edges = np.arange(first - 1, last + step, step)
    below = np.zeros(len(edges))
    for span in fitted.chunks(len(block)):
        rows = block.take(span)
        distribution = fitted.distribution(fitted.natural(rows), rows.outcome, len(rows), False)
        below += distribution.cdf(edges[:, None]) @ rows.row_weights
    return edges[1:], np.histogram(y, edges + 0.5, weights=block.weights)[0], np.diff(below).clip(0)


def scores(fitted: Fitted, block: Block, alpha: float) -> dict[str, Array]:
    """Return each row's scores. A row that was not selected has only the log score."""
    found, warn = np.full((4, len(block)), np.nan), Once()
    fitted.warn_out_of_range(block, fitted.design.every_equation)
    for span in fitted.chunks(len(block)):
        rows, own = block.take(span), found[:, span]
        own[0] = log = fitted.log_likelihood(rows)
        if len(seen := np.flatnonzero(~np.isnan(rows.outcome.y))) < len(rows):
            rows, log = rows.take(seen), log[seen]
        y = observed(rows.outcome)
        crps = _crps(fitted, fitted.natural(rows), rows.outcome, y, warn)
        lower, upper = observation_interval(fitted, rows, predictor_covariance(fitted, rows), alpha)
        covered = np.where(np.isnan(y + log), np.nan, (lower <= y) & (y <= upper))
        own[1:, seen] = crps, covered, upper - lower
    return dict(zip(("log_score", "crps", "coverage", "width"), found, strict=True))


def _crps(fitted: Fitted, u: Predictors, limits: Outcome, y: Array, warn: Once) -> Array:
    def integrate(y: Array, u: Predictors) -> Array:
        distribution = fitted.distribution(u, limits, len(y), False)
        distribution.warn = warn
        return distribution.crps(y)

    if limits.limited or fitted.is_mixed(u):
        return integrate(y, u)
    return fitted.design.family.crps(y, u, integrate)
