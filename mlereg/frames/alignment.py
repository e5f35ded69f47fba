"""How a column's name, a Series or an array meets the rows of the user's data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from mlereg.derivatives import Array
from mlereg.errors import DataError, counted, listing, nearest
from mlereg.frames.columns import refuse_stata_missing
from mlereg.frames.foreign import ForeignFrame, is_foreign_table, native, without_dictionary

type Frame = pd.DataFrame | ForeignFrame
FRAMES = pd.DataFrame, ForeignFrame  # for isinstance


@dataclass(frozen=True)
class Alignment:
    """The rows at `positions` (None: all) of a `frame`, which a loaded fit lacks.

    Where their own `index` is given, values may be for these rows alone, or for the whole frame.
    """

    frame: Frame | None = None
    positions: Array | None = None
    index: pd.Index | None = None

    def select(self, values: Any, argument: str) -> Any:
        """Return these rows of a Series or frame by its index, or of an array by position."""
        labelled = isinstance(values, pd.Series | pd.DataFrame)
        index: pd.Index = self.index
        frame, positions = self.frame, None
        if frame is not None:
            whole = values.index.equals(frame.index) if labelled else len(values) == len(frame)
            if whole or index is None:
                index, positions = frame.index, self.positions
        if labelled:
            values = _by_index(values, index, argument)
        elif len(values) != len(index):
            raise DataError(
                f"{argument} has {counted(len(values), 'value')}, but needs one value for each of "
                f"{counted(len(index))}. A column's name is the safest way to give it."
            )
        return values if positions is None else values.take(positions)

    def column(self, given: Any, argument: str) -> pd.Series | Array | ExtensionArray:
        """Resolve an argument that has one value per row, and may be a column's name."""
        if not isinstance(given, str):
            return self.select(_one_column(given, argument), argument)
        if self.frame is None:
            raise DataError(
                f"A loaded fit holds only the model's columns. Pass data[{given!r}] as {argument}."
            )
        column = column_of(self.frame, given)
        return column if self.positions is None else column.take(self.positions)

    def series(self, given: Any, argument: str) -> pd.Series:
        """Return `column` as a Series that is indexed by position."""
        values = pd.Series(self.column(given, argument), copy=False).reset_index(drop=True)
        if values.dtype == object and pd.api.types.infer_dtype(values).startswith("mixed"):
            refuse_stata_missing(values, argument)
        return without_dictionary(values)


def _one_column(given: Any, argument: str) -> Any:
    if is_foreign_table(given) and given.shape[1] == 1:
        given = given[ForeignFrame(given).columns[0]]
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if isinstance(given, pd.Series):
        return given
    # NumPy would make text of every label in a list, and so of its NaN.
    flat = isinstance(given, list | tuple) and given and not isinstance(given[0], list | np.ndarray)
    array = as_array(pd.Series(native(given)).array if flat else given)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise DataError(f"{argument} needs one value for each row, but has shape {array.shape}.")
    return array if array.ndim == 1 else array[:, 0]


def as_array(values: Any) -> Any:
    """Return values that have no index as an array, keeping their gaps and categories."""
    values = native(values.to_flat_index().array if isinstance(values, pd.Index) else values)
    plain = isinstance(values, pd.arrays.NumpyExtensionArray)
    return values if isinstance(values, ExtensionArray) and not plain else np.asarray(values)


def in_level_order(labels: pd.Index, index: pd.Index, argument: str) -> pd.Index:
    """Put a MultiIndex's levels in the order that their names have in `index`."""
    mine, theirs = list(labels.names), list(index.names)
    shared = [name for name in mine if name is not None and name in theirs]
    if len(mine) != len(theirs) or all(mine.index(name) == theirs.index(name) for name in shared):
        return labels
    if len(set(shared)) < len(mine):
        raise DataError(
            f"{argument} has the index levels {mine}, but the data have {theirs}. Name them alike."
        )
    return labels.reorder_levels(theirs)


def _by_index(values: Any, index: pd.Index, argument: str) -> Any:
    """Order a Series or frame by `index`."""
    if (labels := in_level_order(values.index, index, argument)) is not values.index:
        values = values.set_axis(labels)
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
            f"such as {listing(index[absent], 3)}. Pass an array to match by position."
        )
    return values.iloc[positions]


def no_such_column(name: str, frame: Frame) -> DataError:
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


def column_of(frame: Frame, name: str) -> pd.Series:
    """Return the one column called `name`."""
    if name not in frame.columns:
        raise no_such_column(name, frame)
    column = frame[name]
    if column.ndim > 1:
        copies = column.shape[1]
        raise DataError(f"{copies} columns are called {name!r}. Rename or drop the copies.")
    return column


def ways_of(groups: Any) -> list[Any]:
    """Split ``groups`` into one or two columns, each a name or labels."""
    few = isinstance(groups, list | tuple) and len(groups) <= 3  # more are taken for rows
    if isinstance(groups, pd.DataFrame):
        ways = [column for _, column in groups.items()]
    elif is_foreign_table(groups):
        ways = [groups[name] for name in ForeignFrame(groups).columns]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        ways = list(groups.T)
    elif few and all(isinstance(way, str) or np.ndim(native(way)) for way in groups):
        ways = list(groups)
    else:
        ways = [groups]
    if not 1 <= len(ways) <= 2:
        raise DataError(f"groups must be one column or two, not {len(ways)}.")
    return [native(way) for way in ways]
