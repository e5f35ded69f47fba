"""Leave out the levels of ``fe()`` that say nothing, and the columns that the effects absorb."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.design import Design
from mlereg.design.groupings import Grouping, terms_of
from mlereg.errors import DataError, counted
from mlereg.families.base import LOCATION, SCALE, SELECT, TRIALS, ZERO, Family
from mlereg.families.outcome import Outcome
from mlereg.formula.levels import MOST_COLUMNS
from mlereg.likelihood.block import Block, Rows
from mlereg.likelihood.redundant import find_redundant
from mlereg.linalg.basis import Basis

# The most effects times other coefficients, whose table of how they follow is held whole.
MOST_RESPONSES = 200_000_000


def in_order_of_size(groupings: Sequence[Grouping], columns: int) -> tuple[Grouping, ...]:
    """Put the largest first, and refuse the rest if with the other `columns` they are too many."""
    first, *further = sorted(groupings, key=lambda each: -len(each.levels) * len(each.equations))
    sizes = [len(each.levels) * len(each.equations) for each in (first, *further)]
    if sum(sizes[1:]) + columns > MOST_COLUMNS and further:
        raise DataError(
            f"Only one factor of fe() may have any number of levels, here {first.name}. The others "
            f"count towards the limit of {MOST_COLUMNS:,} columns, and {further[0].name} has "
            f"{counted(len(further[0].levels), 'level')}. Use coarser groups for it."
        )
    if sum(sizes) * columns > MOST_RESPONSES:
        raise DataError(
            f"{counted(sum(sizes), 'effect')} times {counted(columns, 'other column')} pass the "
            f"limit of {MOST_RESPONSES:,}. Move the other factors into fe()."
        )
    return first, *further


def without_idle_levels(design: Design, rows: Rows) -> tuple[Design, int, float]:
    """Drop levels that carry no information until none is left.

    Return the design without them, and the rows that remain with their total weight.
    """
    alive = [np.ones(len(each.levels), bool) for each in design.groupings]
    while True:
        count, weight, *tallies = rows.total(partial(_tallies, design, alive), _combine)
        useful = [_is_useful(*pair) for pair in zip(design.groupings, tallies, strict=True)]
        if all((new == old).all() for new, old in zip(useful, alive, strict=True)):
            break
        alive = useful
    if not count:
        names = " and ".join(each.name for each in design.groupings)
        raise DataError(
            f"No level of {names} carries information: each has a single row, or outcomes that are "
            "all zero, all one or all censored. Use coarser groups."
        )
    groupings = (
        each if kept.all() else replace(each, levels=each.levels[kept], dropped=each.levels[~kept])
        for each, kept in zip(design.groupings, alive, strict=True)
    )
    return replace(design, groupings=tuple(groupings)), int(count), float(weight)


def _tallies(design: Design, alive: list[Array], block: Block) -> list[Array]:
    """For each level, count the observations, and give the range of each sign of variation."""
    kept = np.logical_and.reduce(
        [flags[g.codes] for flags, g in zip(alive, block.groups, strict=True)]
    )
    block = block if kept.all() else block.take(np.flatnonzero(kept))
    counts = block.weights if design.weighting == "freq_weights" else None
    found = [np.array(len(block)), block.row_weights.sum()]
    for grouping, group in zip(design.groupings, block.groups, strict=True):
        rows = [group.sums(counts)]
        rows += [group.sums(flags) for flags in _escapes(design.family, block.outcome, grouping)]
        ends = np.full((2, len(group.columns)), -np.inf)
        if {LOCATION, SCALE} <= set(grouping.equations):
            for end, bound, sign in zip(ends, block.outcome.ends, (-1, 1), strict=True):
                np.fmax.at(end, group.codes, sign * bound)
        else:
            ends[:] = np.inf
        found.append(np.vstack([ends, rows]))
    return found


def _combine(one: list[Array], other: list[Array]) -> list[Array]:
    return [
        a + b if np.ndim(a) == 0 else np.vstack([np.maximum(a[:2], b[:2]), a[2:] + b[2:]])
        for a, b in zip(one, other, strict=True)
    ]


def _is_useful(grouping: Grouping, tally: Array) -> Array:
    """A level needs more observations than it has effects; and with a scale, some that differ."""
    minus_least, most, counts, *others = tally
    useful = (counts > len(grouping.equations)) & (most != -minus_least)
    return np.logical_and.reduce([useful, *(each > 0 for each in others)])


def _escapes(family: Family, outcome: Outcome, grouping: Grouping) -> list[Array]:
    """For each way that an effect can run off, flag the rows that this would not make certain."""
    y, support, own = outcome.y, family.support, grouping.equations
    if SELECT in family.equations:
        return [~np.isnan(y)] * (SELECT in own)
    if ZERO in family.equations:
        inflated = family.parameter(ZERO).limit is not None
        return [y != 0] * (ZERO in own or (inflated and LOCATION in own))
    if LOCATION not in own or not (support.weighs_lower or outcome.lower is not None):
        return []
    window = outcome.truncate_left, outcome.truncate_right
    left, right = (-np.inf, np.inf) if outcome.truncate_left is None else window
    if support.discrete:
        highest = np.minimum(outcome.constants.get(TRIALS, support.upper), right)
        return [y > np.maximum(support.lower, left + 1), y < highest]
    lower, upper = outcome.ends
    low = np.where(outcome.exact, support.has_mass(y), lower <= left)
    return [~low, outcome.exact | (upper < right)]


def recoded(before: Design, after: Design, block: Block) -> tuple[Block, Array | None]:
    """Return a block in the levels that are left, and which of its rows stay, unless all do."""
    if all(new is old for new, old in zip(after.groupings, before.groupings, strict=True)):
        return block, None
    pairs = zip(before.groupings, after.groupings, block.groups, strict=True)
    groups = tuple(
        replace(
            g, codes=new.levels.get_indexer(old.levels)[g.codes], columns=np.arange(len(new.levels))
        )
        for old, new, g in pairs
    )
    kept = np.logical_and.reduce([group.codes >= 0 for group in groups])
    return replace(block, groups=groups).take(np.flatnonzero(kept)), kept


def absorb(design: Design, bases: Sequence[Basis], wide: Rows) -> tuple[Design, list[Basis]]:
    """Settle which effects are free, and leave out the columns that they span."""
    family, equations, bases = design.family, list(design.equations), list(bases)
    found = find_redundant(
        wide.map(design.narrow), terms_of(design.groupings, family), bases, family
    )
    for i, columns in found.columns.items():
        own, relation = equations[i], np.zeros(len(equations[i].names))
        relation[own.kept] = bases[i].to_raw(found.relations[i])
        if (centre := bases[i].centre) is not None:
            relation[0] = -centre @ relation[own.kept]
        equations[i] = replace(
            own, kept=own.kept[columns], absorbed=own.kept[~columns], relation=relation
        )
        bases[i] = bases[i].select(columns)
    design = replace(design, equations=tuple(equations), absorbed=found.absorbed)
    return replace(design, relation=found.effects), bases
