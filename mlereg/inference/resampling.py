"""Resample rows or clusters as row weights, so that all per-row arrays move together."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.errors import DataError
from mlereg.inference.collapse import loads, null_directions, squares
from mlereg.inference.estimate import Estimate, Problem
from mlereg.inference.sandwich import Clusters, in_memory, whole_frequencies
from mlereg.likelihood.block import Block
from mlereg.likelihood.rank import grams
from mlereg.linalg.roots import inverse_root

Replicator = Callable[[np.random.Generator], Estimate | None]
Refit = Callable[[Array, Mapping[int, float], Array], Estimate | None]

# A resample lacks a direction if it holds this share of the data's sum of squares there.
_ABSENT = 1e-9


def resampler(
    problem: Problem, estimate: Estimate, clusters: Clusters | None, free: Array, refit: Refit
) -> Replicator:
    """Return a function that refits a resample, with NaN for what that cannot identify.

    The columns of `free` span the directions in which the coefficients may move.
    """
    scores = problem.scores(estimate)
    rows = in_memory(scores, "bootstrap()")
    draw = _weights(rows, clusters, problem.weighting == "freq_weights")
    with np.errstate(all="ignore"):
        design, working = scores.at(rows)[0], scores.to_working(free)

    def gram(weights: Array | None) -> Array:
        return linalg.block_diag(*grams(replace(design, weights=weights)))

    root = inverse_root(working.T @ gram(rows.weights) @ working)
    # A hand-written likelihood has only its scores for a design, and they may be singular.
    free, working = (each[:, :0] if root is None else each @ root for each in (free, working))
    sizes = np.sqrt(squares(free))
    shares = free / np.where(sizes > 0, sizes, 1.0)[:, None]

    def replicate(generator: np.random.Generator) -> Estimate | None:
        weights = draw(generator)
        absent = shares @ null_directions(working.T @ gram(weights) @ working, _ABSENT)
        if not absent.size:
            return refit(estimate.params, estimate.fixed, weights)
        # Holding one coefficient for each absent direction leaves the same model on these rows.
        held = linalg.qr(absent.T, mode="r", pivoting=True)[1][: absent.shape[1]].tolist()
        fixed = estimate.fixed | {i: estimate.params[i] for i in held}
        found, lost = refit(estimate.params, fixed, weights), loads(squares(absent), np.ones(()))
        return found and replace(found, params=np.where(lost, np.nan, found.params))

    return replicate


def _weights(
    block: Block, clusters: Clusters | None, frequencies: bool
) -> Callable[[np.random.Generator], Array]:
    """Return a function that draws a resample's row weights."""
    weights = block.row_weights
    if clusters is None and frequencies:
        total = whole_frequencies(block, "The pairs bootstrap").sum()
        return lambda generator: generator.multinomial(total, weights / total).astype(float)
    if clusters is not None and (clusters.ways > 1 or clusters.codes[0][1] < 2):
        raise DataError("The cluster bootstrap needs one column of groups, with several clusters.")
    codes, count = (slice(None), len(block)) if clusters is None else clusters.codes[0]
    return lambda generator: (
        np.bincount(generator.integers(count, size=count), minlength=count)[codes] * weights
    )
