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
from mlereg.inference.estimate import FREE, Estimate
from mlereg.inference.problem import RegressionProblem
from mlereg.likelihood.block import Block
from mlereg.likelihood.rank import analyse
from mlereg.linalg.matrix import Matrix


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
    width = block.matrices[0].width
    if min(fixed, default=width) >= width and codes is None:
        return problem.refit(start, fixed, weights)
    if codes is None:
        block = replace(block, weights=weights).take(np.flatnonzero(weights))
    else:
        block = _with_copies(block, codes, np.rint(weights / block.row_weights), own[:width])
    design = block.matrices[0]
    rank = analyse(block, len(block), [(design.width, design.dense_columns)])[0]
    block = replace(block, matrices=(design.select(rank.kept), *block.matrices[1:]))
    layout = replace(likelihood.layout, bases=(rank.basis, *likelihood.layout.bases[1:]))
    count = len(rank.kept)
    found = RegressionProblem(
        problem.sample, replace(likelihood.on(block), layout=layout), reml=True
    ).refit(
        np.append(
            np.append(start[:width], np.zeros(design.width - width))[rank.kept], start[width:]
        ),
        {i - width + count: value for i, value in fixed.items() if i >= width},
    )
    if found is None:
        return None
    location = np.zeros(design.width)
    location[rank.kept] = found.params[:count]
    params = np.append(location[:width], found.params[count:])
    return replace(found, params=params, status=(FREE,) * len(params))


def _with_copies(block: Block, codes: Array, draws: Array, own: Array) -> Block:
    """Repeat the rows, and give each cluster's copies after the first their own columns."""
    rows = np.repeat(np.arange(len(block)), draws.astype(int))
    copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
    block, codes = block.take(rows), codes[rows]
    moved, columns = block.matrices[0].dot(own.T), [block.matrices[0].to_array()]
    floor = 1e-6 * np.abs(moved).max()
    for code, number in np.unique([codes[copy > 0], copy[copy > 0]], axis=1).T:
        within = (codes == code) & (copy == number)
        _, sizes, shapes = linalg.svd(moved[:, within], full_matrices=False)
        columns.append(np.zeros(((sizes > floor).sum(), len(rows))))
        columns[-1][:, within] = shapes[sizes > floor]
    return replace(block, matrices=(Matrix(np.vstack(columns)), *block.matrices[1:]))
