"""Read polars, Arrow and masked data as pandas would hold them, one column at a time."""

import sys
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals.stable.v2 as nw


def _is_from(library: str, data: Any, *classes: str) -> bool:
    """Test a class without importing its library."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, c) for c in classes))


def is_dask(data: Any) -> bool:
    return _is_from("dask.dataframe", data, "DataFrame")


def is_foreign_table(data: Any) -> bool:
    arrow = _is_from("pyarrow", data, "Table", "RecordBatch")
    return arrow or _is_from("polars", data, "DataFrame")


class ForeignFrame:
    """A polars or Arrow table that converts a column when it is asked for by name."""

    def __init__(self, table: Any) -> None:
        self.index: pd.Index = pd.RangeIndex(len(table))
        if _is_from("polars", table, "DataFrame"):
            self.table, self.columns = table.clone(), pd.Index(table.columns)
            return
        self.table, self.columns = table, pd.Index(table.column_names)
        # A table made from a pandas frame remembers its index, by which Series are aligned.
        if levels := (table.schema.pandas_metadata or {}).get("index_columns"):
            stored = [level for level in levels if level in table.column_names]
            index = table.select(stored).to_pandas().index
            if len(index) == len(table):
                self.index, self.columns = index, self.columns.drop(stored)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, name: Any) -> Any:
        """Return a Series, or as pandas does a frame for a list or a repeated name."""
        if isinstance(name, list):
            return pd.DataFrame({each: self[each].array for each in name}, self.index)
        if (copies := self.columns[self.columns == name]).size > 1:
            return pd.DataFrame(columns=copies)
        return pd.Series(native(self.table[name]), self.index, name=name, copy=False)

    def head(self, rows: int) -> pd.DataFrame:
        return ForeignFrame(self.table[:rows])[list(self.columns.drop_duplicates(keep=False))]

    def copy(self, deep: bool) -> ForeignFrame:
        return self  # its table cannot be edited


def native(values: Any) -> Any:
    """Return a polars, Arrow or masked vector as a NumPy or pandas array; anything else as it is.

    Integers stay exact beside missing values, and categories with no declared order are sorted.
    """
    if isinstance(values, list | tuple):
        return _from_list(values)
    if np.ma.isMA(values):
        return _with_gaps(values.data, np.ma.getmaskarray(values))
    if _is_from("pyarrow", values, "Array", "ChunkedArray"):
        return _from_arrow(values)
    return _from_polars(values) if _is_from("polars", values, "Series") else values


def _from_list(values: Any) -> Any:
    """Hold long integers beside a gap as objects: pandas would make floats, which merge them."""
    if pd.api.types.infer_dtype(values) not in ("integer", "integer-na"):
        return values
    missing = pd.isna(objects := np.array(values, object))
    return objects if missing.any() and np.abs(objects[~missing]).max() > 2**53 else values


def _with_gaps(values: Any, missing: Any) -> Any:
    if not missing.any():
        return values
    if values.dtype.kind in "iub" and values.ndim == 1:
        kind = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
        return kind(values, missing)
    if values.dtype.kind == "f":
        return np.where(missing, values.dtype.type("nan"), values)
    return np.where(missing, None, values.astype(object))


def _from_arrow(values: Any) -> Any:
    types = sys.modules["pyarrow"].types
    if types.is_dictionary(values.type) and not values.type.ordered:
        return pd.Categorical(_from_arrow(values.cast(values.type.value_type)))
    if values.null_count and (types.is_integer(values.type) or types.is_boolean(values.type)):
        return pd.arrays.ArrowExtensionArray(values)
    return unwrapped(values.to_pandas())


def _from_polars(values: Any) -> Any:
    series = nw.from_native(values, series_only=True)
    dtype: Any = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        declared = dtype.categories if dtype == nw.Enum else None
        return pd.Categorical(series.to_numpy(), declared, ordered=declared is not None)
    if dtype in (nw.Int128, nw.UInt128) or dtype.is_nested():
        return pd.Series(series.to_list(), dtype=object).to_numpy()
    if dtype.is_integer() or dtype == nw.Boolean:
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return _with_gaps(filled.to_numpy(), series.is_null().to_numpy())
    if dtype == nw.Datetime and dtype.time_zone:
        return pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(dtype.time_zone).array
    return series.to_numpy()


def unwrapped(labelled: pd.Series | pd.Index) -> Any:
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def without_dictionary(series: pd.Series) -> pd.Series:
    """Return a Series that holds an Arrow dictionary as a Categorical, and any other as it is."""
    if not hasattr(getattr(series.dtype, "pyarrow_dtype", None), "ordered"):
        return series
    return pd.Series(_from_arrow(sys.modules["pyarrow"].array(series.array)), series.index)
