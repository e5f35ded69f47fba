"""Evaluate one expression of a formula, on fitted rows or new ones."""

import builtins
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, counted, listing
from mlereg.formula.functions import HELPERS, Bounds, call, operate, widened
from mlereg.formula.levels import MOST_COLUMNS, positions_in, refuse_disguised_numbers, thaw
from mlereg.formula.splines import Spline
from mlereg.formula.syntax import STORED, WIDE, Syntax, parse_expression
from mlereg.formula.transforms import Learnt, learn_at_once, revive, transform_class
from mlereg.frames.columns import LARGEST, Coded, Table, code, convert, is_numeric, is_tame
from mlereg.frames.foreign import native

# A row's value may differ by so much when taken apart: BLAS rounds by the number of rows.
_RELATIVE, _ABSOLUTE = 1e-9, 1e-13
# Numbers as (rows,) or (rows, columns); labels; or a response's bounds.
type Value = Array | Coded | Bounds
# Makes a stateful transform from its call site, its class and the call's arguments.
type Learner = Callable[[int, type, tuple[Any, ...], dict[str, Any]], Learnt]


@dataclass
class Factor:
    """An expression, with all that it needs to be evaluated again.

    Attributes
    ----------
    columns
        The data's variables that it reads.
    constants, functions
        What it takes from the caller's scope, as of the fit.
    transforms
        By call site, the stateful transforms that have learnt from the fitted rows.
    levels
        Its categories; None if it is numeric, with `width` columns.
    rowwise
        Whether each row's value depends on that row alone.
    dtypes
        The `number_type` that its numeric columns had in the fit.
    expression
        What is computed, where saving has put the values of its constant parts into `code`.
    """

    code: str
    columns: tuple[str, ...]
    bare: bool = True
    constants: dict[str, object] = field(default_factory=dict)
    functions: dict[str, object] = field(default_factory=dict)
    transforms: dict[int, Learnt] = field(default_factory=dict)
    levels: list[Hashable] | None = None
    width: int = 1
    rowwise: bool = True
    dtypes: dict[str, str] = field(default_factory=dict)
    expression: str = ""

    @property
    def syntax(self) -> Syntax:
        return parse_expression(self.expression or self.code)

    @property
    def head(self) -> str | None:
        """The outermost call."""
        return None if self.bare else parse_expression(self.code).head

    @property
    def gives_bounds(self) -> bool:
        return self.head in ("Surv", "Interval")

    def function(self, name: str) -> object:
        return self.functions.get(name) or HELPERS.get(name) or getattr(builtins, name)

    def transform_classes(self) -> dict[int, type]:
        """Return the stateful transforms by call site."""
        calls = () if self.bare else self.syntax.calls
        found = {site: transform_class(self.function(name)) for site, name in enumerate(calls)}
        return {site: kind for site, kind in found.items() if kind}

    def __getstate__(self) -> dict[str, Any]:
        # Transforms travel as their attributes, since patsy's refuse to be pickled.
        return vars(self) | {"transforms": {k: vars(each) for k, each in self.transforms.items()}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        classes = self.transform_classes()
        self.transforms = {k: revive(classes[k], each) for k, each in state["transforms"].items()}

    def compute(self, table: Table, learn: Learner | None = None) -> object:
        """Return whatever the expression gives. `learn` makes the transforms that are lacking."""
        try:
            with np.errstate(all="ignore"):
                return eval(self.syntax.program, self._namespace(table, learn))
        except Exception as error:
            self._refuse_text(table)
            raise DataError(f"{self.code} cannot be computed: {_explain(error)}") from error

    def evaluate(self, table: Table, learn: Learner | None = None) -> Value:
        """Return the checked value."""
        if self.bare:
            name = self.columns[0]
            return self._checked(table.columns[name], table, name in table.finite)
        value = self._as_value(self.compute(table, learn), table)
        if isinstance(value, Coded) and not value.intended:
            self._refuse_text(table)  # arithmetic on text can succeed: "1" * 2
            # Numbers that the formula itself turns into text are meant as categories.
            made = not any(isinstance(table.columns[name], Coded) for name in self.columns)
            value = replace(value, intended=made)
        return self._checked(value, table, False)

    def defined_on(self, table: Table) -> Array:
        """Flag the rows whose value is finite, or one of the fitted levels."""
        column = table.columns[self.columns[0]] if self.bare else self.compute(table)
        value: Any = column if self.bare else self._as_value(column, table)
        if self.levels is None:
            return np.isfinite(value).reshape(len(table), -1).all(axis=1)
        labels = code(value)
        return np.append(positions_in(self.levels, labels.levels), -1)[labels.codes] >= 0

    def _refuse_text(self, table: Table) -> None:
        for name in self.columns:
            if isinstance(column := table.columns[name], Coded):
                counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.levels))
                refuse_disguised_numbers(name, column, counts)

    def _namespace(self, table: Table, learn: Learner | None) -> dict[str, Any]:
        syntax = self.syntax
        namespace: dict[str, Any] = {"_operate": operate, "_call": call}
        for i, name in enumerate(syntax.variables):
            for form in syntax.variables[name]:
                if name in self.constants:
                    value = thaw(self.constants[name])
                elif name not in self.columns:
                    value = self.function(name)
                elif i == 0 and syntax.labelled:
                    value = table.columns[name]
                else:
                    value = self._column(table, name, form)
                namespace[f"{form}{i}"] = value
        namespace |= {f"_f{site}": self.function(name) for site, name in enumerate(syntax.calls)}
        for site, kind in self.transform_classes().items():
            namespace[f"_f{site}"] = partial(self._transform, site, kind, learn)
        return namespace

    def _column(self, table: Table, name: str, form: str) -> pd.Series:
        """Return a column in a form from `Syntax.variables`, alike for fitted rows and new ones."""
        value, fitted = table.series(name), self.dtypes.get(name)
        if fitted and value.dtype.kind in "fiu":
            if fitted in ("float16", "float32") and (form == STORED or self.levels is not None):
                return value.astype(fitted).astype(fitted if form == STORED else float)
            if form == STORED and name in table.single:
                return value.astype("float32")
            if form != WIDE and fitted != "int64":
                return value.astype(float)
            if form != WIDE:
                whole = value.dtype != fitted and ((value % 1 == 0) & (abs(value) < 2**63)).all()
                return value.astype(fitted) if whole else value
        return value if self.syntax.keeps_integers else widened(value)

    def _transform(self, site: int, kind: type, learn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if site not in self.transforms:
            self.transforms[site] = learn(site, kind, args, kwargs)
        return self.transforms[site].transform(*args, **kwargs)

    def _as_value(self, result: Any, table: Table) -> Value:
        if isinstance(result, Bounds):
            return Bounds(*(np.broadcast_to(end, len(table)) for end in result))
        result = native(result)
        if not isinstance(result, Coded | pd.Series | pd.api.extensions.ExtensionArray):
            result = np.asarray(result)
        if getattr(result, "ndim", 1) not in (1, 2) or len(result) != len(table):
            raise DataError(
                f"{self.code} must give one value for each of the {counted(len(table))}, "
                f"but has shape {getattr(result, 'shape', len(result))}."
            )
        if isinstance(result, Coded):
            return result
        # patsy's transforms and users' functions may return a fresh RangeIndex.
        index = result.index if isinstance(result, pd.Series) else table.index
        if not (index.equals(table.index) or isinstance(index, pd.RangeIndex)):
            raise DataError(f"{self.code} reorders the rows. Make it a column of the data.")
        if result.ndim == 2:
            return result[:, 0].astype(float) if result.shape[1] == 1 else result.astype(float)
        column, missing = convert(result, self.code)
        if missing is not None and missing.any() and is_numeric(column):
            return np.where(missing, np.nan, column)
        return column

    def _checked(self, value: Value, table: Table, known_finite: bool) -> Value:
        if isinstance(value, Bounds):
            return value
        if isinstance(value, Coded):
            if not self.bare:
                self._refuse("is missing", value.codes < 0, table)
            return value
        if not is_numeric(value):
            raise DataError(
                f"{self.code} holds dates or durations, such as {listing(value[:1])}. Make it a "
                "number, as in (date - date.min()).dt.days, or write C(date) for one level each."
            )
        if value.dtype == bool:
            return code(value)
        if value.dtype.kind == "f" and not (known_finite or is_tame(value)):
            self._refuse("is infinite or undefined", ~np.isfinite(value), table)
            self._refuse(f"is beyond {LARGEST:g}", np.abs(value) > LARGEST, table)
        return value

    def _refuse(self, problem: str, bad: Array, table: Table) -> None:
        if not len(rows := np.nonzero(bad)[0]):
            return
        first, count = table.take(rows[:1]), len(np.unique(rows))
        where = ", ".join(f"{name} = {listing(first.series(name))}" for name in self.columns)
        raise DataError(
            f"{self.code} {problem} in {counted(count)}, first in row {listing(first.index)} "
            f"({where}). Correct those rows, leave them out with subset=, or change the term."
        )

    def looks_across_rows(self, table: Table, value: Value) -> bool:
        """Whether some rows get other values when taken apart from the rest."""
        if not (self.calls_unknown_code and len(table)):
            return False
        seen = _comparable(value)
        ranked = value.codes if isinstance(value, Coded) else seen[:, 0]
        # A code for missing values, which a term may impute, is usually an input's extreme.
        inputs = [x for name in self.columns if is_numeric(x := table.columns[name])]
        ends = {end for each in (ranked, *inputs) for end in (each.argmin(), each.argmax())}
        halves = np.array_split(np.arange(len(table)), 2) if len(table) > 3 else []
        for rows in (*(np.array([end, end]) for end in ends), *halves):
            try:
                alone = _comparable(self.evaluate(table.take(rows)))
            except DataError:
                return True
            if not _agree(alone, seen[rows]):
                return True
        return False

    @property
    def calls_unknown_code(self) -> bool:
        """Whether it uses more than arithmetic, NumPy's elementwise functions and the helpers."""
        if self.bare:
            return False
        return bool(self.functions or self.syntax.opaque or set(self.syntax.calls) - set(HELPERS))

    def foreseen_width(self, table: Table) -> int:
        """Count the columns on two rows, with zeros for any splines; 1 if that fails."""
        widths = [1]

        def pretend(site: int, kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if not issubclass(kind, Spline):
                return learn_at_once(None, site, kind, args, kwargs)
            spline, data = kind.called(*args, **kwargs)
            widths.append(spline.width(*data))
            zeros = np.zeros((2, min(widths[-1], MOST_COLUMNS)))
            return SimpleNamespace(transform=lambda *args, **kwargs: zeros)

        if self.transform_classes() or self.calls_unknown_code:
            with suppress(DataError):
                value = replace(self, transforms={}).evaluate(table.take([0, -1]), pretend)
                if max(widths) <= MOST_COLUMNS:
                    return prod(getattr(value, "shape", ())[1:])
        return max(widths)


def _agree(one: Array, other: Array) -> bool:
    if one.shape != other.shape or object in (one.dtype, other.dtype):
        return np.array_equal(one, other)
    size = np.abs(other, where=np.isfinite(other), out=np.zeros(other.shape)).max()
    return np.allclose(one, other, _RELATIVE, _ABSOLUTE * size, equal_nan=True)


def _comparable(value: Value) -> Array:
    if isinstance(value, Coded):
        return pd.Series(value.levels, dtype=object).to_numpy()[value.codes]
    return np.column_stack(value) if isinstance(value, Bounds) else value.reshape(len(value), -1)


def _explain(error: Exception) -> str:
    if "outside the outermost knots" in str(error):
        return (
            "some values lie outside the range that the spline was fitted on. Give bs() a wider "
            "lower_bound and upper_bound, or use cr(), which extrapolates."
        )
    return f"{error}." if isinstance(error, DataError) else f"{type(error).__name__}: {error}"
