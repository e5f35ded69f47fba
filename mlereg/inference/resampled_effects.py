"""A fit with fixed effects on a resample of clusters, in which each copy has its own effects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.estimation.within import with_effects
from mlereg.inference.estimate import Estimate
from mlereg.inference.problem import RegressionProblem
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Likelihood
from mlereg.likelihood.redundant import find_redundant
from mlereg.linalg.matrix import Indicators


def with_copies(block: Block, weights: Array, nested: Sequence[bool]) -> Block:
    """Repeat rows as their new `weights` say. In `nested` groupings, copies are new levels."""
    rows = np.repeat(np.arange(len(block)), np.rint(weights / block.row_weights).astype(int))
    block, copy = block.take(rows), np.arange(len(rows)) - np.searchsorted(rows, rows)
    groups = []
    for group, within in zip(block.groups, nested, strict=True):
        codes, levels = pd.factorize(group.codes + within * copy * len(group.columns))
        groups.append(Indicators(codes, None, np.arange(len(levels))))
    return replace(block, groups=tuple(groups))


def refit_with_effects(
    problem: RegressionProblem,
    nested: Sequence[bool],
    start: Array,
    fixed: Mapping[int, float],
    weights: Array,
) -> Estimate | None:
    """Refit with row `weights`. `nested` flags the groupings whose levels lie within clusters."""
    block, layout = problem.likelihood.rows, problem.likelihood.layout
    assert isinstance(block, Block)
    block, old = with_copies(block, weights, nested), problem.sample.design.absorbed
    terms = tuple(t._replace(size=len(block.groups[t.grouping].columns)) for t in old.terms)
    absorbed = find_redundant(block, terms, layout.bases, layout.linked.family).absorbed
    likelihood = with_effects(Likelihood(block, layout, 0, 0.0).on(block), absorbed)
    correction = problem.correction and replace(problem.correction, absorbed=absorbed)
    return replace(problem, likelihood=likelihood, correction=correction).refit(start, fixed)
