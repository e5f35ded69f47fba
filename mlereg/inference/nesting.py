"""Decide whether two regressions share their rows, and whether one is a case of the other.

Each model is reduced to a sketch: the same few random sums of its rows. A linear
relation between columns holds in the sketch exactly if, and almost surely only if,
it holds in the rows. That works wherever the rows are, however they are partitioned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.families.base import LOCATION, SELECT, Family
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.profiled import Profiled
from mlereg.linalg.matrix import Matrix

# The relative miss that counts as equality: far above rounding, and far below any real term.
_MATCH = 1e-6
# Sums of the same rows agree to this share, whatever the order in which they were added.
_SAME_SUM = 1e-10


@dataclass(frozen=True)
class Sketch:
    """A fit as a set of predictors: its working point and free directions, by equation.

    The rest are random sums: of the outcome, of what is `given` to the family per row, of a
    constant, and of each equation's columns and offset. `grouped` equations have fixed effects.
    """

    layout: Layout
    point: list[Array]
    free: list[Array]
    outcome: Array
    given: Array
    constant: Array
    designs: list[Array]
    offsets: list[Array]
    grouped: Sequence[int] = ()

    @classmethod
    def of(cls, likelihood: Likelihood, params: Array, free: list[Array], width: int) -> Sketch:
        """Sketch a fit, for comparison with one of at most `width` coefficients."""
        layout, count = likelihood.layout, len(likelihood.layout.bases)
        rows: Any = likelihood.rows
        total = rows.total if isinstance(rows, Block) else rows.numbered_total
        sums = partial(layout.within, partial(_sketch, layout.linked.family, 2 * width + 16))
        outcome, given, constant, *rest = total(sums, add_each)
        point = layout.split(layout.to_working(params))
        grouped = likelihood.absorbed.equations if isinstance(likelihood, Profiled) else ()
        return cls(
            layout, point, free, outcome, given, constant, rest[:count], rest[count:], grouped
        )

    def same_outcome(self, other: Sketch) -> bool:
        sizes = np.abs(self.outcome).max(axis=1, keepdims=True)
        return bool((np.abs(self.outcome - other.outcome) <= _SAME_SUM * sizes).all())

    def linear_predictor(self, equation: int) -> Array:
        return (self.designs[equation] @ self.point[equation] + self.offsets[equation])[:, None]


def _mixed(places: Array) -> Array:
    """Scramble row numbers (splitmix64), so that a row's weights do not depend on its block."""
    bits = (places.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(11)).astype(np.int64)


def _sketch(family: Family, size: int, block: Block) -> list[Any]:
    bits, outcome, count = _mixed(block.first + np.arange(len(block))), block.outcome, len(block)
    # Each row enters two sums, so that two rare dummies hardly ever fall together.
    halves = bits >> 27, bits % 2**26
    mixers = [Matrix.of_groups(half % size, size, half / 2**25 - 1) for half in halves]

    def sums(values: Any, default: float = 0.0) -> Array:
        values = np.broadcast_to(default if values is None else values, count)
        return np.concatenate([mixer.sums(values) for mixer in mixers])

    ends: list[Any] = list(outcome.ends)
    window = [outcome.truncate_left, outcome.truncate_right]
    ends += [-np.inf, np.inf] if outcome.truncate_left is None else window
    parts = [sums(np.where(np.isfinite(end), end, 0.0)) for end in ends]
    parts += [sums(1.0 - np.isfinite(end)) for end in ends] + [sums(block.weights, 1.0)]
    # Only the selection's own equation sees the unselected rows.
    seen = 1.0 - np.isnan(outcome.y) if SELECT in family.equations else None
    designs = [
        np.vstack([mixer.cross(matrix, None if name == SELECT else seen) for mixer in mixers])
        for name, matrix in zip(family.equations, block.matrices, strict=True)
    ]
    offsets = [sums(offset) for offset in block.offsets]
    given = [sums(each, 1.0) for each in (outcome.var_weights, *outcome.constants.values())]
    return [np.array(parts), np.array(given), sums(seen, 1.0), *designs, *offsets]


def solve_in_span(columns: Array, targets: Array, rounding: Any = 0.0) -> Array | None:
    """Return the weights on `columns` that give each target, or None if some target needs more."""
    sizes = np.linalg.norm(columns, axis=0)
    sizes[sizes == 0] = 1.0
    weights = np.linalg.lstsq(columns / sizes, targets, rcond=1e-11)[0] / sizes[:, None]
    misses = np.linalg.norm(targets - columns @ weights, axis=0)
    misses[:1] -= rounding  # of the first target, a difference of large predictors
    return weights if (misses <= _MATCH * np.linalg.norm(targets, axis=0)).all() else None


def embed(small: Sketch, large: Sketch) -> tuple[Array, Array] | None:
    """Return the small fit's point and directions in the large model, or None if not nested."""
    own, other = small.layout.linked, large.layout.linked
    if (held := other.family.reduces_to(own.family)) is None:
        return None
    if not np.allclose(small.given, large.given, rtol=_SAME_SUM, atol=0):
        return None
    points, blocks, one = [], [], large.constant[:, None]
    # Free cutpoints make up for a constant `shift` that the large location lacks.
    cuts, shift = large.layout.cuts, np.zeros(1)
    cuts_are_free = bool(cuts) and all(large.free[i].size for i in other.family.cuts)
    for i, (point, free) in enumerate(zip(large.point, large.free, strict=True)):
        if (equation := other.family.equations[i]) in held:
            level, moves = other.linear(i, held[equation]) * one, one[:, :0]
        else:
            j = own.family.position(equation)
            level = small.linear_predictor(j)
            moves = small.designs[j] @ small.free[j]
            both_default = j not in own.relinked and i not in other.relinked
            if not both_default and (held or own.links[j] != other.links[i]):
                # Under different links, only a constant predictor carries over.
                if (value := solve_in_span(one, np.hstack([level, moves]))) is None:
                    return None
                level = other.linear(i, own.natural_one(j, value[0, 0])) * one
        rounding = 1e-13 * np.linalg.norm(np.abs(large.designs[i]) @ np.abs(point))
        targets = np.hstack([level - large.linear_predictor(i), moves])
        by_cuts = equation == LOCATION and cuts_are_free
        absorbed = by_cuts or (i in large.grouped and other.family.parameters[i].intercept)
        columns = np.hstack([large.designs[i] @ free, one[:, : int(absorbed)]])
        if (weights := solve_in_span(columns, targets, rounding)) is None:
            return None
        if absorbed:
            weights, shift = weights[:-1], weights[-1] if by_cuts else shift
        points.append(point + free @ weights[:, 0])
        blocks.append(free @ weights[:, 1:])
    point, directions = np.concatenate(points), linalg.block_diag(*blocks)
    point[cuts] -= shift[0]
    directions[cuts, : len(shift) - 1] -= shift[1:]
    return point, directions


def same_restricted_likelihood(one: Sketch, other: Sketch) -> bool:
    """Whether two location designs give REML the same constant: one span, and one volume."""
    i, j = (each.layout.linked.family.position(LOCATION) for each in (one, other))
    mine, theirs = one.designs[i], other.designs[j]
    change = solve_in_span(mine, theirs) if mine.shape == theirs.shape else None
    if change is None or not np.allclose(one.offsets[i], other.offsets[j]):
        return False
    volumes = other.layout.bases[j].log_volume - one.layout.bases[i].log_volume
    return bool(abs(np.linalg.slogdet(change)[1] + volumes) < _MATCH)
