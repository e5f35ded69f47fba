"""Read the rows and columns that a model needs from the user's frame."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError, listing
from mlereg.frames.alignment import FRAMES, Alignment, Frame, in_level_order
from mlereg.frames.columns import Column, Table, convert, is_numeric, number_type
from mlereg.frames.foreign import ForeignFrame, is_dask, is_foreign_table, native


def as_frame(data: Any) -> Frame:
    """Accept a pandas, polars or Arrow table, a dict of columns, or one row."""
    if isinstance(data, FRAMES):
        return data
    if is_foreign_table(data):
        return ForeignFrame(data)
    if is_dask(data):
        raise NotApplicableError(
            "This would bring every row of the Dask frame into memory. Pass a pandas frame of "
            "the rows wanted, such as data.sample(frac=0.01).compute()."
        )
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
    if isinstance(data, pd.Series):
        one_row = all(isinstance(label, str) for label in data.index)
        return pd.DataFrame([data.to_dict()], [data.name]) if one_row else data.to_frame()
    if fields := getattr(getattr(data, "dtype", 0), "names", None):
        data = {name: data[name] for name in fields}
    if isinstance(data, Mapping) and all(np.ndim(native(value)) == 0 for value in data.values()):
        data = [data]
    index = None
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        index, names = pd.RangeIndex(len(data)), dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name, np.nan) for row in data] for name in names}
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame({name: native(column) for name, column in data.items()}, index)
        except ValueError as error:
            raise DataError(f"The data do not form a table: {error}.") from error
    raise DataError(
        f"data must be a DataFrame or a dict of columns, not a {type(data).__name__}. Read a "
        "file with pandas first, and pass arrays to mlereg.Regression(endog, exog)."
    )


def columns_in(query: str, columns: pd.Index) -> list[str]:
    """Return the columns that a query may refer to."""
    words = {a or b for a, b in re.findall(r"`([^`]*)`|(\w+)", query)}
    return [name for name in columns if name in words]


def select_rows(frame: Frame, subset: Any, scope: Mapping[str, Any]) -> Array:
    """Return the positions that a mask, index labels or a query string select."""
    subset = _query(frame, subset, scope) if isinstance(subset, str) else native(subset)
    if isinstance(subset, pd.MultiIndex):
        subset = in_level_order(subset, frame.index, "subset")
    elif not isinstance(subset, slice):
        subset = list(subset) if isinstance(subset, set | range) else subset
        if is_foreign_table(subset) or (np.ndim(subset) == 2 and np.shape(subset)[1] == 1):
            subset = Alignment(frame).column(subset, "subset")
        if pd.api.types.infer_dtype(subset if np.ndim(subset) else [subset]) == "boolean":
            mask, missing = convert(Alignment(frame).column(subset, "subset"), "subset")
            return np.flatnonzero(np.asarray(mask) & (True if missing is None else ~missing))
        if np.ndim(subset) == 1 and len(subset) == len(frame) > 2 and set(subset) == {0, 1}:
            raise DataError("subset holds only 0 and 1. For a mask, use subset.astype(bool).")
    try:
        rows = np.atleast_1d(pd.Series(np.arange(len(frame)), frame.index).loc[subset])
    except (KeyError, TypeError) as error:
        raise DataError(f"subset names rows that are not in the index: {error}.") from error
    if not (isinstance(subset, slice) or frame.index.is_unique):
        repeated = frame.index[rows[frame.index.duplicated(keep=False)[rows]]].unique()
        if len(repeated):
            raise DataError(
                f"subset is ambiguous, because the index has duplicates of {listing(repeated, 3)}. "
                "Pass a boolean mask, or make the labels unique with data.reset_index()."
            )
    return rows


def _query(frame: Frame, query: str, scope: Mapping[str, Any]) -> pd.Series:
    used = frame if isinstance(frame, pd.DataFrame) else frame[columns_in(query, frame.columns)]
    try:
        mask = used.eval(query, local_dict=dict(scope))
    except Exception as error:
        stata = re.search(r"[<>=]\s*\.[a-z]?(?!\w)|\b(missing|mi)\(", query)
        hint = " Here Stata's missing values are all NaN: write 'x.notna()'." if stata else ""
        raise DataError(f"subset={query!r} failed: {error}.{hint}") from error
    if not (isinstance(mask, pd.Series) and pd.api.types.is_bool_dtype(mask)):
        raise DataError(f"subset={query!r} must be a condition, such as 'age > 30'.")
    return mask


@dataclass(frozen=True)
class Reading:
    """A table, where its rows stand in the frame (None: all, in order), and what was missing."""

    table: Table
    positions: Array | None
    missing: dict[str, int]
    dropped: int

    def keep(self, mask: Array, missing_in: str | None = None) -> Reading:
        """Drop further rows, as missing if `missing_in` names a cause."""
        if mask.all():
            return self
        lost = int((~mask).sum()) if missing_in else 0
        positions = np.flatnonzero(mask) if self.positions is None else self.positions[mask]
        missing = self.missing | ({missing_in: lost} if missing_in else {})
        return Reading(self.table.take(mask), positions, missing, self.dropped + lost)


def read(
    frame: Frame,
    sources: Mapping[str, Any],
    rows: Array | None = None,
    optional: Collection[str] = (),
    unchecked: Collection[str] = (),
) -> Reading:
    """Read the per-row `sources` on `rows`, less those missing any.

    An `optional` number may be missing, and is then NaN. An `unchecked` value is then arbitrary.
    """
    columns: dict[str, Column] = {}
    finite, single, counts, incomplete = set(), set(), {}, None
    for name, source in sources.items():
        values = Alignment(frame).column(source, name)
        columns[name], missing = convert(values, name)
        if values.dtype.kind == "f" and number_type(values) == "float32":
            single.add(name)
        if missing is None:
            finite.add(name)
            continue
        if name in optional and is_numeric(numbers := columns[name]):
            columns[name] = np.where(missing, np.nan, numbers)
            continue
        if name in unchecked:
            continue
        missing = missing if rows is None else missing[rows]
        if count := np.count_nonzero(missing):
            counts[source if isinstance(source, str) else name] = int(count)
            incomplete = missing if incomplete is None else incomplete | missing
    dropped = 0 if incomplete is None else int(incomplete.sum())
    if incomplete is not None:
        rows = np.flatnonzero(~incomplete) if rows is None else rows[~incomplete]
    table = Table(columns, frame.index, frozenset(finite), frozenset(single))
    return Reading(table if rows is None else table.take(rows), rows, counts, dropped)
