"""Aligned rows of everything that the likelihood reads."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Protocol

import numpy as np

from mlereg.derivatives import Array, OptionalArray
from mlereg.families.base import take
from mlereg.families.linked import Outcome
from mlereg.linalg.matrix import Indicators, Matrix

# Small enough that a block's columns and temporaries stay in cache.
BLOCK_ROWS = 16384


class Summable(Protocol):
    """Anything that can be summed block by block."""

    def total[T](
        self, function: Callable[[Block], T], combine: Callable[[T, T], T] = operator.add
    ) -> T:
        """Apply `function` to every block and combine the results in a fixed order."""


class Rows(Summable, Protocol):
    """A model's rows: in memory, or in partitions elsewhere."""

    def on_sample[T](self, function: Callable[[Block], T], step: int) -> T:
        """Apply `function` to one block that holds about one row in `step`."""

    def map(self, change: Callable[[Block], Block]) -> Rows:
        """Return the same rows with `change` applied to every block."""


def sample_step(count: int, width: int) -> int:
    """Return how thinly to sample `count` rows for a first fit; 1 means not at all."""
    wanted = max(min(count // 16, 100_000), 4_000, 150 * width)
    return count // wanted if count >= 5 * wanted else 1


def sample_rows(count: int, step: int) -> Array:
    """Pick about one row in `step`: short runs, each at a place that no periodic order can match.

    A run of 8 numbers costs one read from memory, as a single number would.
    """
    starts = np.arange(0, count, 8 * step)
    starts += np.random.default_rng(0).integers(8 * step - 7, size=len(starts))
    rows = (starts[:, None] + np.arange(8)).ravel()
    return rows[rows < count]


def add_each(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    """Combine blocks' results that are lists of sums."""
    return list(map(operator.add, left, right, strict=True))


@dataclass(frozen=True)
class Block:
    """The outcome, a design and an offset for each equation, and the likelihood's weights.

    `first` is the position of the first row in the block that this one was cut from.
    `groups` are the rows' levels in each factor that has effects, the largest first. Random
    effects multiply the (effects, rows) `covariates`.
    """

    outcome: Outcome
    matrices: tuple[Matrix, ...]
    offsets: tuple[Array | None, ...]
    weights: Array | None = None
    first: int = 0
    groups: tuple[Indicators, ...] = ()
    covariates: OptionalArray = None

    def __len__(self) -> int:
        return self.matrices[0].rows

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    def weigh(self, values: Any) -> Any:
        return values if self.weights is None else values * self.weights

    def take(self, rows: Any) -> Block:
        return Block(
            self.outcome.take(rows),
            tuple(matrix.take(rows) for matrix in self.matrices),
            tuple(take(offset, rows) for offset in self.offsets),
            take(self.weights, rows),
            self.first + (rows.start or 0) if isinstance(rows, slice) else 0,
            tuple(group.take(rows) for group in self.groups),
            take(self.covariates, rows),
        )

    def predictors(self, coefficients: Sequence[Array]) -> list[Any]:
        """Return each equation's linear predictor."""
        parts = zip(self.matrices, self.offsets, coefficients, strict=True)
        return [
            matrix.dot(values) if offset is None else matrix.dot(values) + offset
            for matrix, offset, values in parts
        ]

    def shifted(self, moves: Mapping[int, Array]) -> Block:
        """Return the block with more in some equations' offsets."""
        offsets = list(self.offsets)
        for i, move in moves.items():
            offsets[i] = move if (offset := offsets[i]) is None else move + offset
        return replace(self, offsets=tuple(offsets))

    @cached_property
    def spans(self) -> list[slice]:
        # With many dummies a block's sums outweigh its rows, so blocks grow to match.
        dummies = sum(matrix.width - len(matrix.dense) for matrix in self.matrices)
        size = BLOCK_ROWS * min(1 + dummies // 50, 16)
        size = max([size, *(4 * len(group.columns) for group in self.groups)])
        return [slice(start, start + size) for start in range(0, max(len(self), 1), size)]

    @property
    def pieces(self) -> list[Block]:
        return [self] if len(self) <= BLOCK_ROWS else self._slices

    @cached_property
    def _slices(self) -> list[Block]:
        return [self.take(span) for span in self.spans]

    def total[T](
        self, function: Callable[[Block], T], combine: Callable[[T, T], T] = operator.add
    ) -> T:
        with np.errstate(all="ignore"):
            return reduce(combine, map(function, self.pieces))

    def map(self, change: Callable[[Block], Block]) -> Block:
        return change(self)

    def per_row(self, function: Callable[[Block], Array]) -> Array:
        """Join the blocks' results, which have rows on their last axis."""
        with np.errstate(all="ignore"):
            return np.concatenate([function(piece) for piece in self.pieces], axis=-1)

    def sample(self, step: int) -> Block:
        if step not in self._samples:
            self._samples[step] = self.take(sample_rows(len(self), step))
        return self._samples[step]

    @cached_property
    def _samples(self) -> dict[int, Block]:
        return {}

    def on_sample[T](self, function: Callable[[Block], T], step: int) -> T:
        with np.errstate(all="ignore"):
            return function(self.sample(step))
