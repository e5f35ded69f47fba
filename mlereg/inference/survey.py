"""Taylor linearisation for a stratified sample of primary units.

With n units in a stratum, of which a share f of its population, the variance of its total score
is (1 - f) n / (n - 1) times the squared deviations of the units' totals from their mean. Units
without fitted rows count, with totals of zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, listing
from mlereg.inference.estimate import RowSlopes, Scores
from mlereg.inference.labelled import Sums, add_sums, cluster_sums, with_marks
from mlereg.inference.sandwich import Marked, missing_labels
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import sum_hessian

STRATA, PSU, FPC = KEYWORDS = ("strata", "psu", "fpc")
# Totals a function of the scores' `at`, a block and its rows' labels, with a way to combine.
type Visit = Callable[[Scores, Callable[..., Any], Callable[..., Any]], Any]


def tally(labels: pd.DataFrame) -> pd.Series:
    """Count the rows under each combination of some of `KEYWORDS`. Partitions' tallies stack."""
    labels = _stratified(labels)
    return labels.groupby(list(labels), observed=True, sort=False, dropna=False).size()


def _stratified(labels: pd.DataFrame) -> pd.DataFrame:
    return labels if STRATA in labels else labels.assign(**{STRATA: 0})


@dataclass(frozen=True)
class Survey:
    """A `Clustering` by primary units. `strata` holds ``size``, in units, and ``factor``."""

    strata: pd.DataFrame
    has_units: bool
    visit: Visit
    ways = 1

    @classmethod
    def of(cls, tallies: pd.Series, visit: Visit) -> Survey:
        table = tallies.rename("rows").reset_index()
        table = table.dropna(subset=[name for name in (STRATA, PSU) if name in table])
        grouped = table.groupby(STRATA, observed=True)
        size = grouped[PSU].nunique() if PSU in table else grouped["rows"].sum()
        rest = 1 - _sampled_shares(grouped[FPC], size) if FPC in table else 1.0
        # A stratum that is wholly sampled has no variance, even with one unit.
        factor = (rest * size / (size - 1)).where((size > 1) | (rest != 0), 0.0)
        return cls(pd.DataFrame({"size": size, "factor": factor}), PSU in table, visit)

    def meat(self, scores: Scores, ways: Sequence[int]) -> tuple[Array, int]:
        """Return the total score's variance, and one more than the design's degrees of freedom."""
        if scores.weighting == "freq_weights" and not self.has_units:
            raise DataError(
                "With freq_weights, a row is several units. Give psu=, or use prob_weights."
            )
        sums = partial(_sums, None if self.has_units else self.strata["factor"])
        (missing, units), squares, rows = self.visit(scores, sums, _add)
        if missing:
            raise missing_labels(missing)
        names = pd.Index([each[0] for each in units.index] if self.has_units else units.index)
        totals = units.groupby(names).sum()
        size, factor = self.strata.loc[totals.index].to_numpy(float).T
        if (lonely := np.isinf(factor)).any():
            raise DataError(
                f"The stratum {listing(totals.index[lonely])} has only one primary unit, which "
                "gives no variance. Merge it with a similar stratum."
            )
        if self.has_units:
            squares = (
                units.to_numpy().T * self.strata["factor"].loc[names].to_numpy() @ units.to_numpy()
            )
        if (df := (len(units) if self.has_units else rows) - len(totals)) < 1:
            raise DataError(
                "The fitted rows lie in one primary unit of each stratum, which leaves no test."
            )
        return squares - totals.to_numpy().T * (factor / size) @ totals.to_numpy(), df + 1

    def marked(self, scores: Scores, way: int, function: Marked, combine: Any) -> Any:
        return self.visit(scores, partial(_marked, function), combine)


def _sampled_shares(fpc: Any, size: pd.Series) -> pd.Series:
    """As in R's survey, values up to 1 are shares, and otherwise populations of units."""
    least, most = fpc.min(), fpc.max()
    if not pd.api.types.is_numeric_dtype(least):
        raise DataError(f"fpc must be numbers, but holds {listing(least, 1)}. Use pd.to_numeric.")
    shares = most if most.max() <= 1 else size / most
    for flags, cause in (
        (~(least == most), "is missing or varies"),
        (~shares.between(0, 1), "is below the sample's units"),
    ):
        if flags.any():
            raise DataError(
                f"fpc {cause} in stratum {listing(size.index[flags])}. It is each stratum's number "
                "of primary units in the population, or in all strata the share sampled."
            )
    return shares


def _units(labels: pd.DataFrame) -> pd.DataFrame:
    return _stratified(labels)[[STRATA, PSU] if PSU in labels else [STRATA]]


def _sums(
    factors: pd.Series | None, at: RowSlopes, rows: Block, labels: pd.DataFrame
) -> tuple[Sums, Array, int]:
    """Sum by unit; or given the strata's `factors`, by stratum, with the rows' own products."""
    labels, squares = _units(labels), np.zeros(())
    if factors is not None:
        each = factors.to_numpy(float)[factors.index.get_indexer(labels[STRATA])]
        for span in rows.spans:
            with np.errstate(all="ignore"):
                block, slopes = at(rows.take(span))
                weighted = block.weigh(slopes)
                squares = squares + sum_hessian(
                    block.matrices, weighted * (weighted * each[span])[:, None]
                )
    return cluster_sums(at, rows, labels), squares, len(rows)


def _add(one: tuple[Sums, Array, int], other: tuple[Sums, Array, int]) -> tuple[Sums, Array, int]:
    return add_sums(one[0], other[0]), one[1] + other[1], one[2] + other[2]


def _marked(function: Marked, at: RowSlopes, rows: Block, labels: pd.DataFrame) -> Any:
    if PSU in labels:
        return with_marks(function, at, rows, _units(labels))
    return function(rows, np.random.default_rng(0).uniform(-1, 1, len(rows)))


def in_memory_survey(whole: pd.DataFrame, positions: Array | None) -> Survey:
    """Take the labels of all rows, and the positions of the fitted ones."""
    own = whole if positions is None else whole.iloc[positions]
    return Survey.of(tally(whole), partial(_visit, own))


def _visit(labels: pd.DataFrame, scores: Scores, function: Callable[..., Any], combine: Any) -> Any:
    return function(scores.at, scores.rows, labels)
