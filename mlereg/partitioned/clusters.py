"""Clusters that may span partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from dask.dataframe.utils import make_meta

from mlereg.derivatives import Array
from mlereg.errors import DataError
from mlereg.frames.alignment import Alignment, column_of
from mlereg.frames.reading import Reading
from mlereg.inference.estimate import Scores
from mlereg.inference.labelled import Sums, add_sums, cluster_sums, with_marks
from mlereg.inference.sandwich import Marked, missing_labels
from mlereg.inference.survey import Survey, tally
from mlereg.partitioned.rows import Partitions, fold, run


@dataclass(frozen=True)
class PartitionClusters:
    """See `mlereg.inference.sandwich.Clustering`. The clusters' sums stay on the workers."""

    names: list[str]

    @classmethod
    def of(cls, rows: Any, ways: list[Any]) -> PartitionClusters:
        for way in ways:
            if not isinstance(way, str):
                raise DataError(
                    "With a Dask frame, groups, strata and the like must be columns' names."
                )
            column_of(make_meta(rows.data), way)
        return cls(ways)

    @property
    def ways(self) -> int:
        return len(self.names)

    def meat(self, scores: Scores, ways: Sequence[int]) -> tuple[Array, int]:
        missing, meat, count = visit(self._columns(ways), scores, cluster_sums, add_sums, _products)
        if missing:
            raise missing_labels(missing)
        return meat, count

    def marked(self, scores: Scores, way: int, function: Marked, combine: Any) -> Any:
        return visit(self._columns([way]), scores, partial(with_marks, function), combine)

    def _columns(self, ways: Sequence[int]) -> dict[str, str]:
        return {self.names[way]: self.names[way] for way in ways}


def visit(
    names: Mapping[str, str], scores: Scores, function: Any, combine: Any, finish: Any = None
) -> Any:
    """Apply `function` to each partition's rows and labels, which `names` gives by column."""
    rows = scores.rows
    assert isinstance(rows, Partitions)
    parts = rows.data[list(dict.fromkeys([*rows.columns, *names.values()]))].to_delayed()
    builder, at = rows.builder, scores.at  # only these travel to the workers

    def labelled(frame: pd.DataFrame, reading: Reading) -> Any:
        labels = Alignment(frame, reading.positions).select(_renamed(names, frame), "groups")
        return function(at, builder.block(reading), labels)

    return rows.fold(partial(builder.visit, labelled), combine, parts, finish=finish)


def _renamed(names: Mapping[str, str], frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({key: frame[column] for key, column in names.items()}, frame.index)


def partition_survey(rows: Any, given: Mapping[str, Any]) -> Survey:
    """Count the design's units on all rows, fitted or not."""
    columns = PartitionClusters.of(rows, list(given.values())).names or rows.columns[:1]
    parts = rows.data[list(dict.fromkeys(columns))].to_delayed()
    tallies = run(
        fold(lambda frame: tally(_renamed(given, frame)), lambda *both: pd.concat(both), parts)
    )
    return Survey.of(tallies, partial(visit, given))


def _products(sums: Sums) -> tuple[int, Array, int]:
    values = sums[1].to_numpy(float)
    return sums[0], values.T @ values, len(values)
