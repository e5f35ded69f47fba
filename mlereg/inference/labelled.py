"""Sums of scores under labels, which add across partitions."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mlereg.inference.estimate import RowSlopes
from mlereg.inference.sandwich import Marked, group_sums
from mlereg.likelihood.block import Block

# The rows without a label, and each cluster's summed scores.
type Sums = tuple[int, pd.DataFrame]


def _clusters(labels: pd.DataFrame) -> tuple[Any, list[Any]]:
    grouped = labels.reset_index(drop=True).groupby(list(labels), observed=True, sort=False)
    return grouped.ngroup().to_numpy(), grouped.size().index.to_flat_index().tolist()


def with_marks(function: Marked, at: RowSlopes, block: Block, labels: pd.DataFrame) -> Any:
    """Call `function` with a mark for each combination of the labels."""
    codes, clusters = _clusters(labels)
    # A label must hash alike in every partition, though one may hold 7 and another 7.0.
    keys = (each if labels.shape[1] > 1 else [each] for each in clusters)
    texts = [str([float(x) if isinstance(x, Real) else x for x in key]) for key in keys]
    marks = pd.util.hash_array(np.array(texts, object)) / 2.0**63 - 1
    return function(block, marks[codes])


def cluster_sums(at: RowSlopes, block: Block, labels: pd.DataFrame) -> Sums:
    if missing := int(labels.isna().any(axis=1).sum()):
        return missing, pd.DataFrame()
    codes, clusters = _clusters(labels)
    sums = group_sums(at, block, codes, len(clusters))
    return 0, pd.DataFrame(sums.T, pd.Index(clusters, tupleize_cols=False))


def add_sums(one: Sums, other: Sums) -> Sums:
    both = pd.concat([one[1], other[1]])
    sums = both.groupby(pd.factorize(both.index)[0], sort=False).sum()
    return one[0] + other[0], sums.set_axis(both.index.unique())
