"""Partitions as the engine's rows, and a pass over them on the active Dask scheduler."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from mlereg.design.design import Design
from mlereg.design.plan import Plan
from mlereg.errors import DataError
from mlereg.frames.columns import Coded, Table
from mlereg.frames.reading import Reading
from mlereg.likelihood.block import Block, sample_rows
from mlereg.progress import BAR, watched

_FAN_IN = 8  # few enough results for one worker to hold, in a shallow tree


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

    def apply[T](self, function: Callable[[Block], T], frame: pd.DataFrame) -> tuple[T, int] | None:
        return self.visit(lambda _, reading: function(self.block(reading)), frame)

    def total(self, function: Any, combine: Any, frame: pd.DataFrame, first: int = 0) -> Any:
        return self.apply(lambda block: replace(block, first=first).total(function, combine), frame)

    def visit[T](
        self, function: Callable[[pd.DataFrame, Reading], T], frame: pd.DataFrame
    ) -> tuple[Any, int] | None:
        """Return the function of a partition's usable rows, if any are left, and a checksum."""
        reading = self.plan.read(frame)
        if not len(reading.table):
            return None
        kept = reading.keep(self.design.has_effects(reading.table))
        return function(frame, kept) if len(kept.table) else None, checksum(reading.table)

    def count(self, frame: pd.DataFrame) -> list[int]:
        return [int(self.design.has_effects(self.plan.read(frame).table).sum())]


@dataclass(frozen=True)
class Partitions:
    """See `mlereg.likelihood.block.Rows`. `parts` holds only the `columns` of `data`."""

    data: Any
    columns: list[str]
    parts: Sequence[Any]
    builder: Builder
    checksum: int
    samples: dict[int, Any] = field(default_factory=dict)

    def total[T](
        self, function: Callable[[Block], T], combine: Callable[[T, T], T] = operator.add
    ) -> T:
        return self.fold(partial(self.builder.total, function, combine), combine, self.parts)

    def numbered_total[T](self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """Do as `total`, but count each block's `first` from the start of the whole frame.

        Dask fuses files by the columns read, so one frame's partitions differ between models.
        """
        sizes = run(fold(self.builder.count, operator.add, self.parts))
        total = partial(self.builder.total, function, combine)
        return self.fold(total, combine, self.parts, accumulate([0, *sizes]))

    def fold[T](
        self,
        function: Callable[..., tuple[T, int] | None],
        combine: Callable[[T, T], T],
        *parts: Iterable[Any],
        finish: Callable[[T], Any] | None = None,
    ) -> Any:
        """Make one pass, and check that it saw the rows that the model was made from."""

        def joined(a: tuple[Any, int], b: tuple[Any, int]) -> tuple[T, int]:
            return b[0] if a[0] is None else a[0] if b[0] is None else combine(a[0], b[0]), a[
                1
            ] + b[1]

        both = fold(function, joined, *parts)
        return run(lazily(partial(_verified, self.checksum, finish))(both))

    def on_sample[T](self, function: Callable[[Block], T], step: int) -> T:
        # The sample is gathered on one worker, and stays there for the next use.
        if step not in self.samples:
            thinned = lazily(lambda frame: frame.take(sample_rows(len(frame), step)))
            self.samples[step] = lazily(stack)(*map(thinned, self.parts)).persist()
        whole = partial(Block.on_sample, function=function, step=1)
        found = run(lazily(partial(self.builder.apply, whole))(self.samples[step]))
        return found and found[0]

    def map(self, change: Callable[[Block], Block]) -> Partitions:
        return replace(self, builder=replace(self.builder, changes=(*self.builder.changes, change)))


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


def lazily(function: Callable[..., Any]) -> Callable[..., Delayed]:
    # A closure hides the function's bound arguments from Dask, which takes dataclasses apart.
    def task(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except DataError as error:
            error.add_note("Any count of rows in this message is for one partition.")
            raise

    return dask.delayed(task, name="mlereg", pure=False, traverse=False)


def fold(
    function: Callable[..., Any], combine: Callable[[Any, Any], Any], *parts: Iterable[Any]
) -> Delayed:
    """Map over partitions, and combine in a fixed tree so that sums repeat. None is no rows."""

    def combine_present(*results: Any) -> Any:
        present = [result for result in results if result is not None]
        return reduce(combine, present) if present else None

    results, step = list(map(lazily(function), *parts, strict=False)), lazily(combine_present)
    while len(results) > 1:
        results = [step(*results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
    return results[0]


def run(result: Delayed) -> Any:
    """Compute a pass, showing its progress where someone is watching."""
    if not watched():
        return result.compute()
    client = getattr(dask.base.get_scheduler(collections=[result]), "__self__", None)
    if hasattr(client, "scheduler_info"):
        from distributed import progress

        result = result.persist()
        progress(result, notebook=False)
        return result.compute()
    from tqdm.dask import TqdmCallback
    from tqdm.std import tqdm

    with TqdmCallback(tqdm_class=tqdm, desc="pass over the data", unit="task", **BAR):
        return result.compute()
