"""Partitions as the engine's rows."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from mlereg.design.design import Design
from mlereg.design.frames import Reading
from mlereg.design.plan import Plan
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

    def apply(self, function: Callable[[Block], T], frame: pd.DataFrame) -> T | None:
        reading = self.plan.read(frame)
        return function(self.block(reading)) if len(reading.table) else None


@dataclass(frozen=True)
class Partitions:
    """See `mlereg.likelihood.block.Rows`. `parts` holds only the `columns` of `data`."""

    data: Any
    columns: list[str]
    parts: Sequence[Any]
    builder: Builder
    samples: dict[int, Any] = field(default_factory=dict)

    def total(
        self, function: Callable[[Block], T], combine: Callable[[T, T], T] = operator.add
    ) -> T:
        within = partial(Block.total, function=function, combine=combine)
        summed = lazily(partial(self.builder.apply, within))
        return run(fold([summed(part) for part in self.parts], combine))

    def on_sample(self, function: Callable[[Block], T], step: int) -> T:
        # The sample is gathered on one worker, and stays there for the next use.
        if step not in self.samples:
            thinned = lazily(partial(_thinned, step))
            self.samples[step] = lazily(stack)(*map(thinned, self.parts)).persist()
        whole = partial(Block.on_sample, function=function, step=1)
        return run(lazily(partial(self.builder.apply, whole))(self.samples[step]))

    def map(self, change: Callable[[Block], Block]) -> "Partitions":
        return replace(self, builder=replace(self.builder, changes=(*self.builder.changes, change)))


def _thinned(step: int, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.take(sample_rows(len(frame), step))


def stack(*frames: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1])
