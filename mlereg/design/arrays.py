"""Present matrices as a frame with one term per column, so that they take the formulas' path."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlereg.design.design import Design
from mlereg.design.plan import Options, Plan
from mlereg.design.response import SUCCESSES
from mlereg.errors import DataError, counted, listing, warn
from mlereg.families.base import EQUATIONS, LOCATION, TRIALS, ZERO, Family, prefix_of
from mlereg.formula.factors import Factor
from mlereg.formula.parsing import Formula
from mlereg.frames.alignment import FRAMES, Alignment, Frame, as_array
from mlereg.frames.columns import as_floats
from mlereg.frames.foreign import is_foreign_table, native
from mlereg.frames.reading import as_frame

# The keyword that gives each equation's matrix.
EXOG = {name: "exog" if name == LOCATION else f"exog_{name}" for name in (*EQUATIONS, ZERO)}
_RESPONSE = "endog="


def plan_arrays(
    family: Family, endog: Any, designs: Mapping[str, Any], options: Options
) -> tuple[Plan, pd.DataFrame]:
    """Return a plan for `designs` by equation, and a frame that holds only the rows' index."""
    labelled = [x for x in (endog, *designs.values()) if isinstance(x, pd.Series | pd.DataFrame)]
    if not is_foreign_table(endog) and np.ndim(native(endog)) == 0:
        raise DataError(
            f"endog must be an array, not {endog!r}. For a formula, use mlereg.regression."
        )
    if own := [column for column in family.columns if column != TRIALS]:
        raise DataError(f"The {family.name} family reads {listing(own)}. Use mlereg.regression.")
    index = labelled[0].index if labelled else pd.RangeIndex(len(endog))
    names, response = _columns(endog, index, "endog")
    if len(response) != 1:
        hint = f" {SUCCESSES}." if family.support.binary else ""
        raise DataError(f"endog has {len(response)} columns, and must have one.{hint}")
    sources = {_RESPONSE: response[0]}
    formulas, factors = {}, {}
    for equation in EXOG:
        prefix, design = prefix_of(equation), designs.get(equation)
        columns = {} if design is None else _regressors(design, index, EXOG[equation])
        for label, column in columns.items():
            if prefix + label in factors:
                raise DataError(f"Two coefficients would be called {prefix + label!r}. Rename one.")
            sources[prefix + label] = column
            factors[prefix + label] = Factor(label, (prefix + label,))
        terms = ((),) if design is None else tuple((prefix + label,) for label in columns)
        formulas[equation] = Formula(" + ".join(columns) or "1", None, terms)
    factor = Factor(names[0] if names else "y", (_RESPONSE,))
    return Plan(family, formulas, factor, factors, sources, options), pd.DataFrame(index=index)


def _name_columns(columns: Sequence[Any]) -> list[Any]:
    """Name columns as statsmodels does: const, x1, x2 and so on."""
    names, count = [], 0
    for column in map(np.asarray, columns):
        # The first rows rule out most columns without a pass over them.
        same = len(column) and (column[:8] == column[0]).all() and (column == column[0]).all()
        constant = same and column[0] != 0 and "const" not in names
        count += not constant
        names.append("const" if constant else f"x{count}")
    return names


def _is_table(data: Any) -> bool:
    """Whether the data have named columns, of any library."""
    records = isinstance(data, list) and data and isinstance(data[0], Mapping)
    fields = isinstance(data, np.ndarray) and data.dtype.names
    return bool(isinstance(data, (*FRAMES, Mapping)) or is_foreign_table(data) or records or fields)


def _columns(data: Any, index: pd.Index, argument: str) -> tuple[list[str], list[Any]]:
    """Return the columns' names, if they have any, and their values in the order of `index`."""
    by_index = isinstance(data, pd.Series | pd.DataFrame)
    if isinstance(data, Mapping):
        by_index = any(isinstance(column, pd.Series) for column in data.values())
    data = data.toarray() if sparse.issparse(data) else as_frame(data) if _is_table(data) else data
    if len(data) != len(index):
        raise DataError(f"{argument} has {counted(len(data))}, but the others have {len(index):,}.")
    data = Alignment(index=index).select(data, argument) if by_index else data
    if isinstance(data, FRAMES):
        if not (names := list(data.columns)) or all(isinstance(name, str) for name in names):
            if len(twice := data.columns[data.columns.duplicated()]):
                raise DataError(f"{argument} has several columns called {listing(twice)}.")
            return names, [as_array(data[name].array) for name in names]
        return [], [as_array(column.array) for _, column in pd.DataFrame(data).items()]
    matrix = as_array(data.array if isinstance(data, pd.Series) else data)
    if matrix.ndim > 2:
        raise DataError(f"{argument} must be a vector or a matrix, not of shape {matrix.shape}.")
    name = getattr(data, "name", None)
    names = [name] if isinstance(name, str) and name else []
    names = getattr(getattr(data, "design_info", None), "column_names", names)
    return names, [matrix] if matrix.ndim == 1 else list(matrix.T)


def _regressors(data: Any, index: pd.Index, argument: str) -> dict[str, Any]:
    names, columns = _columns(data, index, argument)
    pairs = zip(names or range(len(columns)), columns, strict=True)
    columns = [_numbers(column, name, argument) for name, column in pairs]
    return dict(zip(names or _name_columns(columns), columns, strict=True))


def _numbers(values: Any, name: Any, argument: str) -> Any:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu":
        return values
    if (column := as_floats(values, name)) is None:
        raise DataError(
            f"Column {name!r} of {argument} holds {listing(np.asarray(values)[:1])}, not numbers. "
            "Convert it with pd.to_numeric, or use a formula, which makes dummies."
        )
    return column


def new_frame(design: Design, designs: Mapping[str, Any], equations: Sequence[int]) -> pd.DataFrame:
    """Present new matrices under the fitted columns' names, for the `equations` needed."""
    known = {factor.code for factor in design.factors.values()}
    designs = {name: _new_design(data, known) for name, data in designs.items() if data is not None}
    columns: dict[str, Any] = {}
    index = None
    for i in equations:
        if not (keys := design.equations[i].codes):
            continue
        name, labels = design.family.equations[i], [design.factors[key].code for key in keys]
        data, exog = designs.get(name), designs.get(LOCATION)
        # A labelled exog may carry the other equations' columns too.
        if data is None and isinstance(exog, FRAMES) and set(labels) <= set(exog.columns):
            data = exog
        if data is None:
            raise DataError(f"This quantity needs {EXOG[name]}= for the new rows.")
        if isinstance(data, FRAMES):
            positional = not isinstance(data, pd.DataFrame)
            data = _by_name(data, labels, EXOG[name])
            if positional and index is not None and len(data) == len(index):
                data = data.set_axis(index)
        elif np.ndim(data) < 2 and len(keys) > 1:
            data = np.atleast_2d(data)
        index = _index_of(data) if index is None else index
        given = _regressors(data, index, EXOG[name])
        if len(given) != len(keys):
            raise DataError(f"{EXOG[name]} needs {len(keys)} columns, but has {len(given)}.")
        columns |= dict(zip(keys, given.values(), strict=True))
    if index is None:
        index = _index_of(next(iter(designs.values())))
    return pd.DataFrame(columns, index, copy=False)


def _index_of(data: Any) -> pd.Index:
    return data.index if isinstance(data, (pd.Series, *FRAMES)) else pd.RangeIndex(len(data))


def _new_design(data: Any, known: set[str]) -> Any:
    """Return whatever names its columns as a frame. A Series does so if it is one row."""
    if isinstance(data, pd.Series) and not known.isdisjoint(data.index):
        return pd.DataFrame([data.tolist()], [data.name or 0], data.index)
    return as_frame(data) if _is_table(data) else native(data)


def _by_name(frame: Frame, labels: list[str], argument: str) -> pd.DataFrame:
    """Select the fitted columns, or all if the frame shares no name with them."""
    absent = [label for label in labels if label not in frame.columns]
    if not absent:
        return frame[labels]
    if len(absent) < len(labels):
        raise DataError(f"{argument} lacks {listing(absent)}.")
    own_names = not all(re.fullmatch(r"const|x\d+", label) for label in labels)
    if own_names and frame.columns.inferred_type == "string" and len(frame.columns) == len(labels):
        warn(
            f"{argument} has none of the fitted columns {listing(labels)}, so its columns "
            f"{listing(frame.columns)} are matched by position. Rename them, or pass an array."
        )
    return frame if isinstance(frame, pd.DataFrame) else frame[list(frame.columns)]
