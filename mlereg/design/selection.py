"""Rows under ``select=``, of which the unselected need nothing that only the outcome reads."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.groupings import Grouping
from mlereg.errors import DataError, listing
from mlereg.families.base import LOCATION, SCALE
from mlereg.families.outcome import Outcome
from mlereg.formula.factors import Factor
from mlereg.frames.columns import Coded, Table, is_numeric
from mlereg.likelihood.block import Block
from mlereg.linalg.matrix import Matrix

# The equations that only the selected rows enter.
OF_OUTCOME = (LOCATION, SCALE)
# A table's flags for the rows that have every regressor. The others hold stand-ins.
COMPLETE = "complete="


@dataclass(frozen=True)
class Selection:
    """The `indicator` left of the ~ in ``select=``, and the `codes` of the factors right of it.

    Every row needs those, and the `columns` of any groupings.
    """

    indicator: Factor
    codes: tuple[str, ...]
    columns: tuple[str, ...]

    @classmethod
    def of(
        cls, indicator: Factor, codes: Iterable[str], groupings: Iterable[Grouping]
    ) -> Selection:
        return cls(
            indicator, tuple(codes), tuple(name for each in groupings for name in each.columns)
        )

    def flags(self, table: Table) -> Array:
        """Flag the rows whose outcome is seen."""
        value, name = (
            self.indicator.evaluate(table) if len(table) else np.zeros(0),
            self.indicator.code,
        )
        if isinstance(value, Coded) and set(value.levels) <= {0, 1}:
            value = np.array(value.levels, float)[value.codes]
        if is_numeric(value) and value.ndim == 1 and ((value == 0) | (value == 1)).all():
            return value == 1
        found = (
            sorted(value.levels, key=str)
            if isinstance(value, Coded)
            else np.unique(np.asarray(value)).tolist()
        )
        raise DataError(
            "Left of its ~, select= needs 1 or True where the outcome is seen, and 0 or False "
            f"elsewhere, but {name} holds {listing(found, 3)}. Write a condition, as in "
            f"I({name} == {found[-1]!r}) ~ z."
        )


def joined(outcome_part: Block, seen: Array, rest: Block, equations: list[int]) -> Block:
    """Put the selected rows' outcome and its `equations` among all rows; y is NaN on the others."""
    positions = np.flatnonzero(seen)

    def spread(values: Array, filler: float = 0.0) -> Array:
        if not np.ndim(values):
            return values
        whole = np.full((*values.shape[:-1], len(seen)), filler, values.dtype)
        whole[..., positions] = values
        return whole

    matrices, offsets = list(rest.matrices), list(rest.offsets)
    for i in equations:
        own, offset = outcome_part.matrices[i], outcome_part.offsets[i]
        sparse = tuple(
            replace(
                group,
                codes=spread(group.codes, len(group.columns)),
                values=None if group.values is None else spread(group.values),
            )
            for group in own.sparse
        )
        matrices[i] = (
            Matrix.intercept(len(seen)) if own.constant else Matrix(spread(own.dense), sparse)
        )
        offsets[i] = None if offset is None else spread(offset)
    # Any valid weight will do for the others, and equal ends mark them as not censored.
    outcome: Outcome = outcome_part.outcome.map(lambda part: spread(part, 1.0))
    outcome = replace(outcome, y=spread(outcome_part.outcome.y, np.nan))
    if rest.covariates is not None:
        rest = replace(rest, covariates=rest.covariates + spread(outcome_part.covariates))
    return replace(rest, outcome=outcome, matrices=tuple(matrices), offsets=tuple(offsets))
