"""Sums of products of row scores: the meat of every sandwich."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError, counted
from mlereg.inference.estimate import RowSlopes, Scores
from mlereg.likelihood.block import BLOCK_ROWS, Block, Rows
from mlereg.likelihood.objective import sum_hessian
from mlereg.linalg.matrix import Indicators, Matrix

# The most cluster-by-coefficient sums that are held at once.
_MOST_SUMS = 2**21
# The most rows that frequency weights may add, where they have to be written out.
_MOST_REPEATS = 10_000_000

Marked = Callable[[Block, Array], Any]


def outer_product(scores: Scores) -> Array:
    """Sum each row's score times itself. Sampling weights enter squared, and frequencies not."""
    return scores.rows.total(partial(_outer_product, scores.at, scores.weighting == "prob_weights"))


def _outer_product(at: RowSlopes, squared_weights: bool, rows: Block) -> Array:
    block, slopes = at(rows)
    weighted = block.weigh(slopes)
    other = weighted if squared_weights else slopes
    return sum_hessian(block.matrices, weighted * other[:, None])


def group_sums(at: RowSlopes, rows: Block, codes: Array, count: int) -> Array:
    """Return (coefficients, count) sums of the weighted scores within groups."""
    total, size = np.zeros(()), max(BLOCK_ROWS, 2 * count)
    for start in range(0, len(rows), size):
        span = slice(start, start + size)
        with np.errstate(all="ignore"):
            block, slopes = at(rows.take(span))
        groups = Matrix.of_groups(codes[span], count)
        parts = zip(block.matrices, block.weigh(slopes), strict=True)
        total = total + np.vstack([matrix.cross(groups, weights) for matrix, weights in parts])
    return total


class Clustering(Protocol):
    """One or two ways of grouping the fitted rows."""

    @property
    def ways(self) -> int: ...

    def meat(self, scores: Scores, ways: Sequence[int]) -> tuple[Array, int]:
        """Return the products of scores summed in each intersection of `ways`, and how many."""

    def marked(self, scores: Scores, way: int, function: Marked, combine: Any) -> Any:
        """Total a function of rows and their marks: one between -1 and 1 for each cluster."""


def lies_within(
    clusters: Clustering, scores: Scores, levels: Callable[[Block], Indicators]
) -> bool:
    """Whether each of some levels has all its rows in one cluster, of either way."""

    def ends(block: Block, marks: Array) -> Array:
        group = levels(block)
        found = np.full((2, len(group.columns) + 1), -np.inf)
        for end, sign in zip(found, (-1, 1), strict=True):
            np.maximum.at(end, group.codes, sign * marks)
        return found

    ranges = (
        clusters.marked(scores, way, ends, np.maximum).sum(axis=0) for way in range(clusters.ways)
    )
    return any((each <= 0).all() for each in ranges)


def missing_labels(count: int) -> DataError:
    return DataError(
        f"The label of the cluster or stratum is missing in {counted(count)} of the fit. "
        "Fill it in, or leave those rows out with subset=."
    )


@dataclass(frozen=True)
class Clusters:
    """Cluster codes for rows in memory, as (codes, number of clusters) for each way."""

    codes: list[tuple[Array, int]]
    labels: list[pd.Index]

    @classmethod
    def of(cls, labels: Sequence[pd.Series]) -> Clusters:
        factorized = [pd.factorize(each) for each in labels]
        if missing := np.any([codes < 0 for codes, _ in factorized], axis=0).sum():
            raise missing_labels(missing)
        return cls(
            [(codes, len(levels)) for codes, levels in factorized],
            [pd.Index(x) for _, x in factorized],
        )

    @property
    def ways(self) -> int:
        return len(self.codes)

    def meat(self, scores: Scores, ways: Sequence[int]) -> tuple[Array, int]:
        rows = in_memory(scores.rows, "Clustering by an array")
        codes, count = self.codes[ways[0]]
        for other, other_count in (self.codes[way] for way in ways[1:]):
            codes, levels = pd.factorize(codes * other_count + other)
            count = len(levels)
        step = max(1, _MOST_SUMS // max(1, sum(matrix.width for matrix in rows.matrices)))
        meat = np.zeros(())
        for first in range(0, count, step):
            within = (codes >= first) & (codes < first + step)
            chosen = np.flatnonzero(within) if count > step else slice(None)
            sums = group_sums(scores.at, rows.take(chosen), codes[chosen] - first, min(step, count))
            meat = meat + sums @ sums.T
        return meat, count

    def marked(self, scores: Scores, way: int, function: Marked, combine: Any) -> Any:
        codes, count = self.codes[way]
        marks = np.random.default_rng(0).uniform(-1, 1, count)[codes]
        return function(in_memory(scores.rows, "Clustering by an array"), marks)


def autocorrelated(scores: Scores, lags: int) -> Array:
    """Return Newey and West's sum, with Bartlett weights, over the rows in their order."""
    rows = in_memory(scores.rows, "cov_type='HAC'")
    order, meat = np.arange(len(rows)), np.zeros(())
    if frequencies := scores.weighting == "freq_weights":
        # No lag spans a run of `lags` equal rows. So each further row of it adds only its own
        # product, times the Bartlett weights' sum of lags + 1.
        counts = whole_frequencies(rows, "cov_type='HAC'")
        written = np.minimum(counts, max(lags, 1))
        order = repeated(written, f"HAC with maxlags={lags}", "Use fewer lags.", 1 + lags // 100)
        surplus = replace(rows, weights=(counts - written) * (lags + 1) / 2)
        meat = outer_product(replace(scores, rows=surplus))
    size = max(BLOCK_ROWS, 4 * lags)
    for start in range(0, len(order), size):
        before = min(start, lags)
        with np.errstate(all="ignore"):
            block, slopes = scores.at(rows.take(order[start - before : start + size]))
        series = dense_scores(block, slopes if frequencies else block.weigh(slopes))
        # Each row times its own half and its weighted past; the transpose adds the future.
        past = series[:, before:] / 2
        for lag in range(1, min(lags, series.shape[1] - 1) + 1):
            first = max(lag - before, 0)
            past[:, first:] += (1 - lag / (lags + 1)) * series[:, before + first - lag : -lag]
        meat = meat + series[:, before:] @ past.T
    return meat + meat.T


def dense_scores(block: Block, slopes: Array) -> Array:
    """Return a block's scores as (coefficients, rows)."""
    return np.vstack([m.to_array() * row for m, row in zip(block.matrices, slopes, strict=True)])


def in_memory(rows: Rows, what: str) -> Block:
    if isinstance(rows, Block):
        return rows
    raise NotApplicableError(f"{what} needs the rows in memory, and these are in Dask partitions.")


def whole_frequencies(block: Block, what: str) -> Array:
    """Return the weights as counts; beyond 2**53, floats cannot count."""
    weights = block.row_weights
    if (weights % 1).any() or weights.sum() > 2**53:
        raise NotApplicableError(
            f"{what} repeats rows, so it needs whole numbers as freq_weights, "
            "summing to under 9e15."
        )
    return weights.astype(np.int64)


def repeated(counts: Array, what: str, remedy: str, cost: int = 1) -> Array:
    """Return each row's position `counts` times, unless that is too many at `cost` each."""
    if int(counts.sum() - len(counts)) * cost > _MOST_REPEATS:
        raise NotApplicableError(
            f"{what} repeats rows by their freq_weights, and {counted(counts.sum())} are too "
            f"many. {remedy}"
        )
    return np.repeat(np.arange(len(counts)), counts)
