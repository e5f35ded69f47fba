"""Partitions as the engine's rows."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from mlereg.design.design import Design
from mlereg.design.plan import Plan
from mlereg.errors import DataError
from mlereg.frames.columns import Coded, Table
from mlereg.frames.reading import Reading
from mlereg.likelihood.block import Block, sample_rows
from mlereg.partitioned.tasks import fold, lazily, run

T = TypeVar("T")


@dataclass(frozen=True)
class Builder:
    """Turns one partition into a block."""

    plan: Plan
    design: Design
    changes: tuple[Callable[[Block], Block], ...] = ()

    def block(self, reading: Reading) -> Block:
        block = self.design.block(reading.table)
        for change in self.changes:
            block = change(block)
        return block

    def apply(self, function: Callable[[Block], T], frame: pd.DataFrame) -> tuple[T, int] | None:
        return self.visit(lambda _, reading: function(self.block(reading)), frame)

    def visit(
        self, function: Callable[[pd.DataFrame, Reading], T], frame: pd.DataFrame
    ) -> tuple[T, int] | None:
        """Return the function of a partition's usable rows, and their checksum."""
        reading = self.plan.read(frame)
        return (function(frame, reading), checksum(reading.table)) if len(reading.table) else None


@dataclass(frozen=True)
class Partitions:
    """See `mlereg.likelihood.block.Rows`. `parts` holds only the `columns` of `data`."""

    data: Any
    columns: list[str]
    parts: Sequence[Any]
    builder: Builder
    checksum: int
    samples: dict[int, Any] = field(default_factory=dict)

    def total(
        self, function: Callable[[Block], T], combine: Callable[[T, T], T] = operator.add
    ) -> T:
        return self.fold(partial(_total, self.builder, function, combine), combine, self.parts)

    def numbered_total(self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """Do as `total`, but count each block's `first` from the start of the whole frame.

        Dask fuses files by the columns read, so one frame's partitions differ between models.
        """
        plan = self.builder.plan
        sizes = run(fold(lambda frame: [len(plan.read(frame).table)], operator.add, self.parts))
        total = partial(_total, self.builder, function, combine)
        return self.fold(total, combine, self.parts, accumulate([0, *sizes]))

    def fold(
        self,
        function: Callable[..., tuple[T, int] | None],
        combine: Callable[[T, T], T],
        *parts: Iterable[Any],
        finish: Callable[[T], Any] | None = None,
    ) -> Any:
        """Make one pass, and check that it saw the rows that the model was made from."""
        both = fold(function, lambda a, b: (combine(a[0], b[0]), a[1] + b[1]), *parts)
        return run(lazily(partial(_verified, self.checksum, finish))(both))

    def on_sample(self, function: Callable[[Block], T], step: int) -> T:
        # The sample is gathered on one worker, and stays there for the next use.
        if step not in self.samples:
            thinned = lazily(lambda frame: frame.take(sample_rows(len(frame), step)))
            self.samples[step] = lazily(stack)(*map(thinned, self.parts)).persist()
        whole = partial(Block.on_sample, function=function, step=1)
        found = run(lazily(partial(self.builder.apply, whole))(self.samples[step]))
        return found and found[0]

    def map(self, change: Callable[[Block], Block]) -> "Partitions":
        return replace(self, builder=replace(self.builder, changes=(*self.builder.changes, change)))


def _total(
    builder: Builder, function: Any, combine: Any, frame: pd.DataFrame, first: int = 0
) -> Any:
    return builder.apply(lambda block: replace(block, first=first).total(function, combine), frame)


def checksum(table: Table) -> int:
    """Sum the values' bits, which gives the same total in any order of rows or partitions."""
    total = len(table)
    for column in table.columns.values():
        if isinstance(column, Coded):
            bits = pd.util.hash_array(np.array(list(map(str, column.levels)), object))[column.codes]
        elif isinstance(column, np.ndarray):
            bits = column.astype(float, copy=False).view(np.uint64)
        else:
            bits = pd.util.hash_array(column)
        total += int(bits.sum())
    return total


def _verified(expected: int, finish: Callable[[Any], Any] | None, found: Any) -> Any:
    if found is None or (found[1] - expected) % 2**64:
        raise DataError(
            "The Dask frame's rows have changed since the model was made: its files were "
            "rewritten, or it draws new values on each pass. Make the model again, from files "
            "or a persisted frame that stay as they are."
        )
    return finish(found[0]) if finish else found[0]


def stack(*frames: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1])
