"""Clusters that may span partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from mlereg.derivatives import Array
from mlereg.errors import DataError
from mlereg.frames.alignment import Alignment, column_of
from mlereg.frames.reading import Reading
from mlereg.inference.estimate import Scores
from mlereg.inference.sandwich import Marked, group_sums, missing_labels
from mlereg.likelihood.block import Block
from mlereg.partitioned.rows import Partitions

# The rows without a label, and each cluster's summed scores.
Sums = tuple[int, pd.DataFrame]


@dataclass(frozen=True)
class PartitionClusters:
    """See `mlereg.inference.sandwich.Clustering`. The clusters' sums stay on the workers."""

    names: list[str]

    @classmethod
    def of(cls, rows: Any, ways: list[Any]) -> PartitionClusters:
        for way in ways:
            if not isinstance(way, str):
                raise DataError("With a Dask frame, groups must be one or two columns' names.")
            column_of(make_meta(rows.data), way)
        return cls(ways)

    @property
    def ways(self) -> int:
        return len(self.names)

    def meat(self, scores: Scores, ways: Sequence[int]) -> tuple[Array, int]:
        missing, meat, count = self._fold(scores, ways, _cluster_sums, _add, _products)
        if missing:
            raise missing_labels(missing)
        return meat, count

    def marked(self, scores: Scores, way: int, function: Marked, combine: Any) -> Any:
        return self._fold(scores, [way], partial(_with_marks, function), combine)

    def _fold(
        self, scores: Scores, ways: Sequence[int], function: Any, combine: Any, finish: Any = None
    ) -> Any:
        """Apply `function` to each partition's rows and labels, and combine the results."""
        rows, names = scores.rows, list(dict.fromkeys(self.names[way] for way in ways))
        assert isinstance(rows, Partitions)
        parts = rows.data[list(dict.fromkeys([*rows.columns, *names]))].to_delayed()
        builder, at = rows.builder, scores.at  # only these travel to the workers

        def labelled(frame: pd.DataFrame, reading: Reading) -> Any:
            labels = Alignment(frame, reading.positions).select(frame[names], "groups")
            return function(at, builder.block(reading), labels)

        return rows.fold(partial(builder.visit, labelled), combine, parts, finish=finish)


def _with_marks(function: Marked, at: Any, block: Block, labels: pd.DataFrame) -> Any:
    codes, levels = pd.factorize(labels.iloc[:, 0])
    # A label must hash alike in every partition, though one may hold 7 and another 7.0.
    texts = [str(float(each) if isinstance(each, Real) else each) for each in levels]
    marks = pd.util.hash_array(np.array(texts, object)) / 2.0**63 - 1
    return function(block, marks[codes])


def _cluster_sums(at: Any, block: Block, labels: pd.DataFrame) -> Sums:
    if missing := int(labels.isna().any(axis=1).sum()):
        return missing, pd.DataFrame()
    grouped = labels.reset_index(drop=True).groupby(list(labels), observed=True, sort=False)
    clusters = grouped.size().index.to_flat_index().tolist()
    sums = group_sums(at, block, grouped.ngroup().to_numpy(), len(clusters))
    return 0, pd.DataFrame(sums.T, pd.Index(clusters, tupleize_cols=False))


def _add(one: Sums, other: Sums) -> Sums:
    both = pd.concat([one[1], other[1]])
    sums = both.groupby(pd.factorize(both.index)[0], sort=False).sum()
    return one[0] + other[0], sums.set_axis(both.index.unique())


def _products(sums: Sums) -> tuple[int, Array, int]:
    values = sums[1].to_numpy(float)
    return sums[0], values.T @ values, len(values)
