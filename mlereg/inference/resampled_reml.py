"""REML on a resample.

Under plain maximum likelihood a cluster of weight 2 equals two clusters, and an absent
level's coefficient can be held. REML counts the location's columns, so here an absent
level's column goes, and each further copy of a cluster gets its own.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.families.base import LOCATION
from mlereg.inference.estimate import FREE, Estimate
from mlereg.inference.problem import RegressionProblem
from mlereg.likelihood.block import Block
from mlereg.likelihood.rank import analyse
from mlereg.linalg.matrix import Matrix

# Smaller moves, beside the largest, are the noise of the directions that cause them.
_NOISE = 1e-6


def refit_restricted(
    problem: RegressionProblem,
    codes: Array | None,
    own: Array,
    start: Array,
    fixed: Mapping[int, float],
    weights: Array,
) -> Estimate | None:
    """Refit with row `weights`, where `own` spans what single clusters of `codes` inform."""
    likelihood, block = problem.likelihood, problem.likelihood.rows
    assert isinstance(block, Block)
    layout = likelihood.layout
    location = layout.linked.family.position(LOCATION)
    span, width = layout.spans[location], layout.bases[location].width
    others = {i: value for i, value in fixed.items() if not span.start <= i < span.stop}
    if len(others) == len(fixed) and codes is None:
        return problem.refit(start, fixed, weights)
    if codes is None:
        block = replace(block, weights=weights).take(np.flatnonzero(weights))
        design = block.matrices[location]
    else:
        draws = np.rint(weights / block.row_weights).astype(int)
        rows = np.repeat(np.arange(len(block)), draws)
        block = block.take(rows)
        design = _with_copies(block.matrices[location], rows, codes[rows], own[span])
    alone = replace(block, matrices=(design,), offsets=(None,))
    (rank,) = analyse(alone, len(block), [(design.width, design.dense_columns)])
    matrices, bases = list(block.matrices), list(layout.bases)
    matrices[location], bases[location] = design.select(rank.kept), rank.basis
    likelihood = likelihood.on(replace(block, matrices=tuple(matrices)))
    likelihood = replace(likelihood, layout=replace(layout, bases=tuple(bases)))
    wide, growth = np.pad(start[span], (0, design.width - width)), len(rank.kept) - width
    assert problem.correction is not None
    correction = replace(problem.correction, dummies=np.zeros(likelihood.layout.width, bool))
    found = RegressionProblem(problem.sample, likelihood, correction).refit(
        np.r_[start[: span.start], wide[rank.kept], start[span.stop :]],
        {i + growth * (i >= span.stop): value for i, value in others.items()},
    )
    if found is None:
        return None
    before, kept, after = np.split(found.params, [span.start, span.stop + growth])
    wide = np.zeros(design.width)
    wide[rank.kept] = kept
    return replace(found, params=np.r_[before, wide[:width], after], status=(FREE,) * len(start))


def _with_copies(design: Matrix, rows: Array, codes: Array, own: Array) -> Matrix:
    """Give each cluster's copies after the first their own columns. `rows` repeats the copied."""
    copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
    moved, columns = design.dot(own.T), [design.to_array()]
    floor = _NOISE * np.abs(moved).max()
    for code, number in np.unique([codes[copy > 0], copy[copy > 0]], axis=1).T:
        within = (codes == code) & (copy == number)
        _, sizes, shapes = linalg.svd(moved[:, within], full_matrices=False)
        columns.append(np.zeros(((sizes > floor).sum(), len(rows))))
        columns[-1][:, within] = shapes[sizes > floor]
    return Matrix(np.vstack(columns))
