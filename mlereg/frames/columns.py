"""One representation for each kind of column, whatever its dtype."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeGuard, cast

import numpy as np
import pandas as pd
from pandas.api import types

from mlereg.derivatives import Array
from mlereg.errors import DataError, counted
from mlereg.frames.foreign import without_dictionary

# Squares of larger numbers overflow.
LARGEST = 1e150
# Positions, a mask or a slice.
type Selection = Array | list[int] | slice


@dataclass(frozen=True)
class Coded:
    """Labels as positions in `levels`, or -1 where missing.

    Attributes
    ----------
    declared
        Whether the levels come in an order that the user chose.
    intended
        Whether the user asked for categories, with a dtype or ``C()``.
    """

    codes: Array
    levels: list[Hashable]
    declared: bool = False
    intended: bool = False
    ordered: bool = False
    contrast: object = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Selection) -> Coded:
        return replace(self, codes=self.codes[rows])

    def copy(self) -> Coded:
        return self  # codes are always this package's own

    def to_pandas(self) -> pd.Categorical | Array:
        if self.declared:
            return pd.Categorical.from_codes(self.codes, pd.Index(self.levels), self.ordered)
        return pd.Series([*self.levels, None], dtype=object).to_numpy()[self.codes]


# An array of float64, int64 or bool; labels; or a pandas array of dates.
type Column = Array | Coded | pd.api.extensions.ExtensionArray


def code(values: Any) -> Coded:
    """Turn any values into labels."""
    if isinstance(values, Coded):
        return values
    if isinstance(values, np.ndarray) and values.dtype == bool:
        return Coded(values.astype(np.intp), [False, True], intended=True)
    codes, levels = pd.factorize(values)
    return Coded(codes, levels.tolist())


def convert(values: Any, name: object) -> tuple[Column, Array | None]:
    """Return a Series or array as a column, and a mask of its missing rows.

    The mask is None only if every value is present and finite.
    """
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        array = np.asarray(values)
        if array.dtype.kind != "f":
            narrow = array.dtype.kind != "b" and array.dtype.itemsize < 8
            return array.astype(np.int64) if narrow else array, None
        array = array.astype(float, copy=False)
        return array, None if is_tame(array) else np.isnan(array)
    series = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
    series = without_dictionary(series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        labels = series.array
        codes = labels.codes.astype(np.intp)
        return Coded(codes, labels.categories.tolist(), True, True, labels.ordered), codes < 0
    kind = _kind(series)
    if kind in "fiub":
        missing = series.isna().to_numpy()
        filler = False if kind == "b" else 0
        dtype = {"f": float, "b": bool, "u": np.uint64}.get(kind, np.int64)
        with suppress(OverflowError):  # integers beyond 64 bits can only be labels
            if series.dtype == object:
                array = np.where(missing, filler, series.to_numpy()).astype(dtype)
            else:
                array = series.to_numpy(dtype, na_value=filler)
            return array, (missing | np.isnan(array)) if kind == "f" else missing
    if kind in "mM":
        return series.array, series.isna().to_numpy()
    if kind == "c":
        raise DataError(f"{name!r} holds complex numbers. Use their real part or their modulus.")
    try:
        coded = code(series.array)
    except (TypeError, NotImplementedError) as error:
        refuse_stata_missing(series, name)
        raise DataError(f"{name!r} holds values that are neither numbers nor labels.") from error
    return coded, coded.codes < 0


def as_floats(values: Any, name: object) -> Array | None:
    """Return a Series or array as floats, with NaN where missing; None if it is not numbers."""
    column, missing = convert(values, name)
    if not is_numeric(column):
        return None
    return column.astype(float) if missing is None else np.where(missing, np.nan, column)


def refuse_stata_missing(values: Any, name: object) -> None:
    if marks := [str(each) for each in values if type(each).__name__ == "StataMissingValue"]:
        raise DataError(
            f"{name!r} holds Stata's missing values, such as {max(marks)}, in "
            f"{counted(len(marks))}. Here a missing value is NaN: read the file with "
            "pd.read_stata(..., convert_missing=False)."
        )


def number_type(values: Any) -> str | None:
    """Return 'int64', or the name of the precision in which floats are stored; else None."""
    kind = _kind(values) if isinstance(values, pd.Series) else values.dtype.kind
    if kind != "f":
        return "int64" if kind in "iu" else None
    return {2: "float16", 4: "float32"}.get(getattr(values.dtype, "itemsize", 8), "float64")


def _kind(series: pd.Series) -> str:
    """Return NumPy's letter for the kind of value that a Series holds."""
    if isinstance(series.dtype, pd.PeriodDtype):
        return "M"
    if series.dtype != object:
        number = series.dtype.kind not in "iubc" and types.is_numeric_dtype(series.dtype)
        return "f" if number else series.dtype.kind
    inferred = types.infer_dtype(series, skipna=True)
    if inferred.startswith("mixed"):  # such as numbers beside pd.NaT
        inferred = types.infer_dtype(series.dropna())
    if inferred in ("floating", "mixed-integer-float", "integer-na", "decimal", "empty"):
        return "f"
    if inferred.startswith(("date", "time", "period")):
        return "M"
    return {"integer": "i", "boolean": "b", "complex": "c"}.get(inferred, "O")


def is_tame(values: Array) -> bool:
    """Whether all numbers are finite and of a size that can be squared; one fast pass."""
    flat = values if values.ndim == 1 else values.ravel(order="K")
    with np.errstate(all="ignore"):
        return bool(flat @ flat < LARGEST**2)


def is_numeric(column: object) -> TypeGuard[Array]:
    return isinstance(column, np.ndarray) and column.dtype.kind in "fiub"


@dataclass(frozen=True)
class Table:
    """The columns that a model uses, on its complete rows.

    `finite` names the columns that are known to hold no infinity, and `single` those that
    came as float32.
    """

    columns: Mapping[str, Column]
    index: pd.Index
    finite: frozenset[str] = frozenset()
    single: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Selection) -> Table:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Table(columns, self.index[rows], self.finite, self.single)

    def assign(self, columns: Mapping[str, Column]) -> Table:
        new = set(columns)
        return Table({**self.columns, **columns}, self.index, self.finite - new, self.single - new)

    def numbers(self, name: str) -> Array:
        """Return a column that is known to be numeric."""
        return cast(Array, self.columns[name])

    def series(self, name: str) -> pd.Series:
        column = self.columns[name]
        values = column.to_pandas() if isinstance(column, Coded) else column
        return pd.Series(values, index=self.index, name=name, copy=False)
