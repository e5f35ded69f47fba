"""Present matrices as a frame with one term per column, so that they take the formulas' path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlereg.design.columns import convert, is_numeric
from mlereg.design.design import PREFIXES, Design
from mlereg.design.factors import Factor
from mlereg.design.formula import Formula
from mlereg.design.frames import align
from mlereg.design.plan import Options, Plan
from mlereg.errors import DataError, counted, listing
from mlereg.families.base import Family

ARGUMENTS = ("exog", "exog_scale", "exog_shape")
_RESPONSE = "endog="


def plan_arrays(
    family: Family, endog: Any, designs: Sequence[Any], options: Options
) -> tuple[Plan, pd.DataFrame]:
    """Return a plan, and a frame that holds only the rows' index."""
    labelled = [each for each in (endog, *designs) if isinstance(each, pd.Series | pd.DataFrame)]
    if np.ndim(endog) == 0:
        raise DataError(
            f"endog must be an array, not {endog!r}. For a formula, use mlereg.regression."
        )
    index = labelled[0].index if labelled else pd.RangeIndex(len(endog))
    response = _columns(endog, index, "endog")
    if len(response) != 1:
        raise DataError(f"endog has {len(response)} columns, and must have one.")
    ((name, values),) = response.items()
    sources = {_RESPONSE: values}
    formulas, factors = [], {}
    for prefix, argument, design in zip(PREFIXES, ARGUMENTS, designs, strict=True):
        columns = {} if design is None else _columns(design, index, argument, _name_columns)
        for label, column in columns.items():
            if prefix + label in factors:
                raise DataError(f"Two coefficients would be called {prefix + label!r}. Rename one.")
            sources[prefix + label] = column
            factors[prefix + label] = Factor(label, (prefix + label,))
        terms = ((),) if design is None else tuple((prefix + label,) for label in columns)
        formulas.append(Formula(" + ".join(columns) or "1", None, terms))
    factor = Factor("y" if name is None else name, (_RESPONSE,))
    return Plan.of(family, formulas, factor, factors, sources, options, {}), pd.DataFrame(
        index=index
    )


def _name_columns(matrix: Any) -> list[Any]:
    """Name columns as statsmodels does: const, x1, x2 and so on."""
    names, count = [], 0
    for column in matrix.T:
        # The first rows rule out most columns without a pass over them.
        same = len(column) and (column[:8] == column[0]).all() and (column == column[0]).all()
        constant = same and column[0] != 0 and "const" not in names
        count += not constant
        names.append("const" if constant else f"x{count}")
    return names


def _columns(data: Any, index: pd.Index, argument: str, name_columns: Any = None) -> dict[Any, Any]:
    data = data.toarray() if sparse.issparse(data) else data
    if len(data) != len(index):
        raise DataError(f"{argument} has {counted(len(data))}, but the others have {len(index):,}.")
    if isinstance(data, pd.Series | pd.DataFrame):
        data = align(data, index, argument)
        frame = data.to_frame() if isinstance(data, pd.Series) else data
        if all(isinstance(label, str) for label in frame.columns):
            if not frame.columns.is_unique:
                twice = frame.columns[frame.columns.duplicated()]
                raise DataError(f"{argument} has several columns called {listing(twice)}.")
            names = list(frame.columns)
        else:
            names = name_columns(frame.to_numpy()) if name_columns else [None] * frame.shape[1]
        columns = [column.set_axis(index) for _, column in frame.items()]
    else:
        matrix = np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)
        if matrix.ndim > 2:
            raise DataError(
                f"{argument} must be a vector or a matrix, not of shape {matrix.shape}."
            )
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        names = getattr(getattr(data, "design_info", None), "column_names", [])
        names = names or (name_columns(matrix) if name_columns else [None] * matrix.shape[1])
        columns = list(matrix.T)
    if not name_columns:
        return dict(zip(names if len(names) == 1 else range(len(names)), columns, strict=True))
    return {
        name: _numbers(column, name, argument) for name, column in zip(names, columns, strict=True)
    }


def _numbers(values: Any, name: str, argument: str) -> Any:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu":
        return values
    column, missing = convert(values, name)
    if not is_numeric(column):
        raise DataError(
            f"Column {name!r} of {argument} holds {listing(np.asarray(values)[:1])}, not numbers. "
            "Convert it with pd.to_numeric, or use a formula, which makes dummies."
        )
    return column.astype(float) if missing is None else np.where(missing, np.nan, column)


def new_frame(design: Design, designs: Sequence[Any], equations: Sequence[int]) -> pd.DataFrame:
    """Present new matrices under the fitted columns' names, for the `equations` needed."""
    columns: dict[str, Any] = {}
    index = None
    for i in equations:
        keys = design.equations[i].codes
        labels = [design.factors[key].code for key in keys]
        # A labelled exog may carry the other equations' columns too.
        named = [d for d in (designs[i], designs[0]) if isinstance(d, pd.DataFrame)]
        data = designs[i]
        if named and (data is None or data is named[0]) and set(labels) <= set(named[0].columns):
            data = named[0][labels]
        elif isinstance(data, pd.DataFrame) and set(labels) & set(data.columns):
            raise DataError(f"{ARGUMENTS[i]} lacks {listing(set(labels) - set(data.columns))}.")
        if not keys:
            continue
        if data is None:
            raise DataError(f"This quantity needs {ARGUMENTS[i]}= for the new rows.")
        if not isinstance(data, pd.DataFrame) and np.ndim(data) < 2 and len(keys) > 1:
            data = np.atleast_2d(data)
        if index is None:
            index = (
                data.index
                if isinstance(data, pd.Series | pd.DataFrame)
                else pd.RangeIndex(len(data))
            )
        given = _columns(data, index, ARGUMENTS[i], lambda matrix: list(range(matrix.shape[1])))
        if len(given) != len(keys):
            raise DataError(f"{ARGUMENTS[i]} needs {len(keys)} columns, but has {len(given)}.")
        columns |= {
            key: np.asarray(column) for key, column in zip(keys, given.values(), strict=True)
        }
    if index is None:
        first = next(data for data in designs if data is not None)
        index = (
            first.index
            if isinstance(first, pd.Series | pd.DataFrame)
            else pd.RangeIndex(len(first))
        )
    return pd.DataFrame(columns, index, copy=False)
