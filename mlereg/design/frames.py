"""Read the rows and columns that a model needs from the user's frame."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.columns import Column, Table, convert
from mlereg.errors import DataError, NotApplicableError, counted, listing, nearest


def is_dask(data: Any) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def as_frame(data: Any) -> pd.DataFrame:
    """Accept a pandas, polars or Arrow table, a dict of columns, or one row."""
    if isinstance(data, pd.DataFrame):
        return data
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
    if isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values()):
        return pd.DataFrame([data])
    records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    if isinstance(data, Mapping) or records or getattr(getattr(data, "dtype", 0), "names", None):
        try:
            return pd.DataFrame(data)
        except ValueError as error:
            raise DataError(f"The data do not form a table: {error}.") from error
    raise DataError(
        f"data must be a DataFrame or a dict of columns, not a {type(data).__name__}. Read a "
        "file with pandas first, and pass arrays to mlereg.Regression(endog, exog)."
    )


def no_such_column(name: str, frame: pd.DataFrame) -> DataError:
    """Explain a missing column, including the usual ways in which a file is misread."""
    headers = [str(column) for column in frame.columns]
    wanted = name.strip().casefold()
    start = f"There is no column {name!r}."
    if any(header.strip().casefold() == wanted for header in headers):
        return DataError(f"{start} {nearest(name, frame.columns)} Rename it, or quote it with Q().")
    for header in headers:
        for separator in ";\t|,":
            if separator in header and wanted in header.casefold():
                return DataError(
                    f"{start} The header {header!r} holds several names, so the file was "
                    f"split wrongly: read it with pd.read_csv(..., sep={separator!r})."
                )
    top = frame.head(8)
    cells = [*top.to_numpy(dtype=object).ravel(), *top.index.to_flat_index()]
    if any(wanted in str(cell).casefold() for cell in cells if len(wanted) > 2):
        return DataError(
            f"{start} That name appears in the first rows, so the header is not the file's "
            "first line: read it with pd.read_csv(..., skiprows=...)."
        )
    if not headers:
        return DataError(f"{start} Without a frame, pass the values themselves.")
    if name in frame.index.names:
        return DataError(f"{start} It is in the index: use data.reset_index().")
    return DataError(f"{start} {nearest(name, frame.columns)}")


def column_of(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the one column called `name`."""
    if name not in frame.columns:
        raise no_such_column(name, frame)
    column = frame[name]
    if column.ndim > 1:
        raise DataError(
            f"{column.shape[1]} columns are called {name!r}. Rename or drop the copies."
        )
    return column


def aligned(values: Any, frame: pd.DataFrame, argument: str) -> Any:
    """Resolve a per-row argument: a column name, a Series by its index, or an array."""
    if isinstance(values, str):
        return column_of(frame, values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return align(values, frame.index, argument)
    array = np.asarray(values)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.shape != (len(frame),):
        raise DataError(
            f"{argument} needs one value for each of the data's {counted(len(frame))}, "
            f"but has shape {array.shape}. A column name is the safest way to give it."
        )
    return array


def align(values: Any, index: pd.Index, argument: str) -> Any:
    """Order a Series or frame by `index`."""
    if values.index.equals(index):
        return values
    if not values.index.is_unique:
        raise DataError(
            f"{argument} cannot be aligned with the data: its index differs from theirs and "
            "repeats labels. Make it a column of the data, or pass an array in their order."
        )
    positions = values.index.get_indexer(index)
    if (absent := positions < 0).any():
        raise DataError(
            f"{argument} is aligned by index, and lacks {counted(absent.sum())} of the data, "
            f"such as {listing(index[absent][:3])}. Pass an array to match by position."
        )
    return values.iloc[positions]


def select_rows(frame: pd.DataFrame, subset: Any, scope: Mapping[str, Any]) -> Array:
    """Return the positions that a mask, index labels or a query string select."""
    if isinstance(subset, str):
        try:
            mask = frame.eval(subset, local_dict=dict(scope))
        except Exception as error:
            raise DataError(f"subset={subset!r} failed: {error}.") from error
        if not (isinstance(mask, pd.Series) and pd.api.types.is_bool_dtype(mask)):
            raise DataError(f"subset={subset!r} must be a condition, such as 'age > 30'.")
        subset = mask
    if not isinstance(subset, slice):
        subset = list(subset) if isinstance(subset, set | range) else subset
        if pd.api.types.infer_dtype(subset if np.ndim(subset) else [subset]) == "boolean":
            mask, missing = convert(aligned(subset, frame, "subset"), "subset")
            return np.flatnonzero(mask if missing is None else mask & ~missing)
        zero_one = np.ndim(subset) == 1 and len(subset) == len(frame) > 2 and set(subset) == {0, 1}
        if zero_one:
            raise DataError("subset holds only 0 and 1. For a mask, use subset.astype(bool).")
    try:
        return np.atleast_1d(pd.Series(np.arange(len(frame)), frame.index).loc[subset])
    except (KeyError, TypeError) as error:
        raise DataError(f"subset names rows that are not in the index: {error}.") from error


@dataclass(frozen=True)
class Reading:
    """A table, where its rows stand in the frame (None: all, in order), and what was missing."""

    table: Table
    positions: Array | None
    missing: dict[str, int]
    dropped: int

    def keep(self, mask: Array, missing_in: str | None = None) -> "Reading":
        """Drop further rows, as missing if `missing_in` names a cause."""
        if mask.all():
            return self
        lost = int((~mask).sum()) if missing_in else 0
        positions = np.flatnonzero(mask) if self.positions is None else self.positions[mask]
        missing = self.missing | ({missing_in: lost} if missing_in else {})
        return Reading(self.table.take(mask), positions, missing, self.dropped + lost)


def read(
    frame: pd.DataFrame,
    sources: Mapping[str, Any],
    rows: Array | None = None,
    optional: Collection[str] = (),
) -> Reading:
    """Read the per-row `sources` on `rows`, less those missing any but the `optional` ones."""
    columns: dict[str, Column] = {}
    finite, counts, incomplete = set(), {}, None
    for name, source in sources.items():
        columns[name], missing = convert(aligned(source, frame, name), name)
        if missing is None:
            finite.add(name)
            continue
        if name in optional and isinstance(columns[name], np.ndarray):
            columns[name] = np.where(missing, np.nan, columns[name])
            continue
        missing = missing if rows is None else missing[rows]
        if count := np.count_nonzero(missing):
            counts[source if isinstance(source, str) else name] = int(count)
            incomplete = missing if incomplete is None else incomplete | missing
    dropped = 0
    if incomplete is not None:
        dropped = int(incomplete.sum())
        rows = np.flatnonzero(~incomplete) if rows is None else rows[~incomplete]
    table = Table(columns, frame.index, frozenset(finite))
    return Reading(table if rows is None else table.take(rows), rows, counts, dropped)
