"""Cluster labels, which may be given long after the rows were chosen."""

from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, counted
from mlereg.frames.columns import refuse_stata_missing
from mlereg.frames.foreign import is_foreign_table, native, without_dictionary
from mlereg.frames.reading import Frame, align, aligned, as_frame


def ways_of(groups: Any) -> list[Any]:
    """Split ``groups`` into one or two columns, each a name or labels."""
    if isinstance(groups, pd.DataFrame):
        ways = [column for _, column in groups.items()]
    elif is_foreign_table(groups):
        ways = [groups[name] for name in as_frame(groups).columns]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        ways = list(groups.T)
    elif (
        isinstance(groups, list | tuple)
        and len(groups) <= 3
        and all(isinstance(way, str) or np.ndim(native(way)) for way in groups)
    ):
        ways = list(groups)
    else:
        ways = [groups]
    if not 1 <= len(ways) <= 2:
        raise DataError(f"groups must be one column or two, not {len(ways)}.")
    return [native(way) for way in ways]


def labels_of(
    way: Any,
    frame: Frame | None,
    positions: Array | None,
    index: pd.Index,
    argument: str = "groups",
) -> pd.Series:
    """Return one way's labels for the fitted rows, which are at `positions` and have `index`."""
    labels = pd.Series(_on_fitted_rows(way, frame, positions, index, argument), copy=False)
    if labels.dtype == object and pd.api.types.infer_dtype(labels).startswith("mixed"):
        refuse_stata_missing(labels, argument)
    return without_dictionary(labels)


def _on_fitted_rows(
    way: Any, frame: Frame | None, positions: Array | None, index: pd.Index, argument: str
) -> Any:
    if isinstance(way, pd.Series) and (frame is None or not way.index.equals(frame.index)):
        return align(way, index, argument).array
    if frame is None and isinstance(way, str):
        raise DataError(
            f"A loaded fit holds only the model's columns. Pass data[{way!r}] as {argument}."
        )
    if not isinstance(way, str | pd.Series):
        way = pd.Series(native(way)).array
        if len(way) == len(index) and (frame is None or len(way) != len(frame)):
            return way
        if frame is None or len(way) != len(frame):
            raise DataError(
                f"{argument} has {counted(len(way), 'value')}, for {counted(len(index))}. "
                "A column's name is the safest way to give it."
            )
    labels = aligned(way, frame, argument).array if isinstance(way, str | pd.Series) else way
    return labels if positions is None else labels.take(positions)
