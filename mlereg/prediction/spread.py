"""Simulated outcomes, and the split of the outcome's variance."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.families.predictive.limited import as_generator
from mlereg.likelihood.block import Block
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity

COMPONENTS = ("between", "within", "total")


def simulate(
    fitted: Fitted, block: Block, nsim: int, seed: Any, uncertainty: bool, latent: bool
) -> Array:
    """Return (nsim, rows) draws. Each simulation's rows share one draw of the coefficients."""
    generator, root = as_generator(seed), fitted.covariance.root
    moves = root @ generator.standard_normal((root.shape[1], nsim)) if uncertainty else None
    draws, size = np.empty((nsim, len(block))), max(1, 500_000 // nsim)
    for start in range(0, len(block), size):
        rows = block.take(slice(start, start + size))
        shape = nsim, len(rows)
        u = fitted.natural(rows)
        if moves is not None:
            u = fitted.displaced(u, fitted.natural_moves(rows, moves), fold=True)
        flat = [np.broadcast_to(v, shape).ravel() if np.ndim(v) else v for v in u]
        limits = rows.outcome.take(np.tile(np.arange(len(rows)), nsim))
        distribution = fitted.distribution(flat, limits, nsim * len(rows), latent)
        draws[:, start : start + size] = distribution.rvs(random_state=generator).reshape(shape)
    return draws


def decompose(fitted: Fitted, block: Block, mean: Quantity) -> Array:
    """Return Var(E[y|x]), E[Var(y|x)] and their sum, each followed by its gradient."""
    variance = replace(Quantity.of(fitted.design, "var", latent=mean.latent), warn=mean.warn)
    size = block.row_weights.sum()
    centre = block.row_weights @ fitted.values(mean, block) / size
    sums = np.zeros((2, len(fitted.params) + 1))
    for span in fitted.chunks(len(block)):
        rows = block.take(span)
        predictors = fitted.predictors(rows)
        level, slopes = fitted.derivatives(mean, predictors, rows, 1).parts
        # The centre's own movement drops out, because deviations from it sum to zero.
        between = (level - centre) ** 2, 2 * (level - centre) * slopes
        within = fitted.derivatives(variance, predictors, rows, 1).parts
        for total, (value, gradient) in zip(sums, (between, within), strict=True):
            total += np.append(rows.weigh(value).sum(), fitted.gradient(rows, rows.weigh(gradient)))
    return np.vstack([sums, sums.sum(axis=0)]) / size
