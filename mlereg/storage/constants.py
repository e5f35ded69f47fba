"""Keep the tables of the caller's scope out of a saved fit.

A formula's ``raw.x.mean()`` is saved as the number that it yields, and ``raw`` is left behind.
Of ``id.isin(raw.id)``, only that column is saved.
"""

import ast
import io
import pickle
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from scipy import stats

from mlereg.errors import DataError
from mlereg.formula.factors import Factor
from mlereg.formula.levels import freeze
from mlereg.formula.syntax import parse_expression
from mlereg.frames.columns import Table
from mlereg.storage.values import PROTOCOL, UNPICKLABLE

# A lookup or a list of knots has at most this many values. More are taken for data.
MOST_VALUES = 100
# Calls that describe a table. What else is taken from one may be its rows, however few.
_SUMMARIES = {
    *("mean", "average", "median", "sum", "std", "var", "min", "max", "cov", "corr", "len"),
    *("quantile", "percentile", "describe", "agg", "count", "size", "value_counts", "unique"),
    *("histogram_bin_edges", "polyfit"),
}
# Objects whose insides are no data.
_SINGLE = (np.generic, np.random.RandomState, pd.Timestamp, pd.Timedelta, pd.Period, pd.Interval)
# Rows are saved in these. What else holds them, such as a groupby, is computed again on loading.
_CONTAINERS = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, ExtensionArray, list, set, dict)
# Ends the name of a part that holds rows, since its size alone may not tell a later save so.
_ROWS = " (rows)"
_UNKNOWN = object()


def reduce(factor: Factor, count: int) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return the expression with its constant parts computed, and its constants and functions."""
    expression = factor.expression or factor.code
    if not (factor.constants or factor.functions):
        return expression, {}, {}
    folder = _Folder(factor, count)
    tree = folder.visit(ast.parse(expression, mode="eval").body)
    labels = factor.syntax.head == "C" and "C" not in factor.functions
    if labels and tree.args and _with_rows(_used(folder.constants, tree), count):
        tree.args, tree.keywords = tree.args[:1], []  # the fit keeps its own levels and coding
    if ast.dump(tree) != ast.dump(ast.parse(expression, mode="eval").body):
        expression = ast.unparse(tree)
    return expression, _used(folder.constants, tree), _used(factor.functions, tree)


def _used(values: Mapping[str, Any], tree: ast.AST) -> dict[str, Any]:
    syntax = parse_expression(ast.unparse(tree))
    return {k: v for k, v in values.items() if k in (*syntax.variables, *syntax.calls)}


class _Folder(ast.NodeTransformer):
    """Replace each largest part that reads no column by ``Q('its text')``."""

    def __init__(self, factor: Factor, count: int) -> None:
        self.factor, self.count, self.constants = factor, count, dict(factor.constants)
        syntax = factor.syntax
        stateful = {syntax.calls[site] for site in factor.transform_classes()}
        self.fixed = {*syntax.variables, *syntax.calls} - {*factor.columns, *stateful}
        own = factor.constants | factor.functions
        self.own = {name for name, value in own.items() if not isinstance(value, ModuleType)}

    def visit(self, node: Any) -> Any:
        value, text = self._value(node), ast.unparse(node)
        unwrapped = text.removesuffix("[0]") if text.startswith("Q(") else text
        if value is _UNKNOWN or callable(value) or parse_expression(unwrapped).bare:
            return self.generic_visit(node)
        name, selected = text, _length(value) and self._selects_rows(node)
        if selected or holds_rows(freeze(value), self.count):
            name, inner = text + _ROWS, self.generic_visit(node)
            # A grid between a column's ends is made again from the ends, which are no rows.
            needs_rows = _with_rows(_used(self.constants, inner), self.count)
            if not (needs_rows and isinstance(value, _CONTAINERS)):
                return inner
        # An index anywhere in an expression keeps its integer columns whole, so one must stay.
        indexed = parse_expression(text).keeps_integers and freeze(value) is value
        self.constants[name] = (value,) if indexed else freeze(value)
        return ast.parse(f"Q({name!r})" + "[0]" * indexed, mode="eval").body

    def _value(self, node: ast.AST) -> Any:
        """Compute a part that depends on the caller's objects and nothing else."""
        if not isinstance(node, ast.expr) or isinstance(node, ast.Starred | ast.FormattedValue):
            return _UNKNOWN
        part = Factor(ast.unparse(node), (), False, self.factor.constants, self.factor.functions)
        with suppress(DataError):  # a slice, or a branch that is never taken
            names = {*part.syntax.variables, *part.syntax.calls}
            if names <= self.fixed and names & self.own:
                return part.compute(Table({}, pd.RangeIndex(0)))
        return _UNKNOWN

    def _selects_rows(self, node: Any) -> bool:
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func).rpartition(".")[2]
            if called.removeprefix("nan") in _SUMMARIES:
                return False
        within = map(self._selects_rows, ast.iter_child_nodes(node))
        return _is_table(self._value(node), self.count) or any(within)


def _length(value: Any) -> int:
    """Count the values that an object holds directly. A long string may be a file's text."""
    if isinstance(value, np.ndarray):
        return value.size
    if isinstance(value, str | bytes):
        return len(value) // (64 if isinstance(value, str) else 8)
    return len(value) if isinstance(value, Collection) else 0


def _is_table(value: Any, count: int) -> bool:
    records = isinstance(value, np.ndarray) and value.dtype.names is not None
    long = _length(value) > min(MOST_VALUES, count - 1)
    return records or long or hasattr(type(value), "columns")


class _Counter(pickle.Pickler):
    """Count the values in all that pickle would write."""

    def __init__(self, count: int) -> None:
        super().__init__(io.BytesIO(), PROTOCOL)
        self.count, self.total = count, 0.0

    def persistent_id(self, value: Any) -> Any:
        """Return what to look into in place of the value, or None to look into the value."""
        self.total += np.inf if _is_table(value, self.count) else _length(value)
        if self.total > MOST_VALUES or isinstance(value, _SINGLE) or _is_scipys(value):
            return []
        if isinstance(value, np.ndarray | pd.Series | pd.Index | pd.Categorical):
            objects = np.ravel(value).tolist() if value.dtype == object else []
            return [*objects, getattr(value.dtype, "categories", None)]
        return None


def _is_scipys(value: Any) -> bool:
    """Whether it is a distribution that scipy defines, and not one made from data."""
    distribution = isinstance(value, stats.rv_continuous | stats.rv_discrete)
    return distribution and type(value) is type(getattr(stats, value.name, None))


def holds_rows(value: Any, count: int) -> bool:
    """Whether a value holds a table, one value for each of `count` rows, or very many."""
    counter = _Counter(count)
    try:
        counter.dump(value)
    except UNPICKLABLE:
        return not callable(value)  # a function is refused by name when it is written
    return counter.total > MOST_VALUES


def _with_rows(values: Mapping[str, Any], count: int) -> list[str]:
    return [name for name, each in values.items() if _ROWS in name or holds_rows(each, count)]


def refuse_rows(user: str, values: Mapping[str, Any], count: int) -> None:
    """Refuse to save, without the data, `values` that would bring rows along."""
    if names := _with_rows(values, count):
        raise DataError(
            f"The fit cannot be saved without its data, because {user} needs "
            f"'{names[0].replace(_ROWS, '')}' and that may hold the rows of a table. Make that a "
            f"column of the data, or keep only a number, or a list or dict of up to "
            f"{min(MOST_VALUES, count - 1)} values. Otherwise save without remove_data."
        )
