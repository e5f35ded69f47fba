"""The data's variables, as things that can be set to other values."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.design import Design
from mlereg.errors import DataError, counted, nearest
from mlereg.formula.levels import positions_in
from mlereg.formula.syntax import parse_expression
from mlereg.frames.columns import Coded, Column, Table, code, convert, is_numeric
from mlereg.frames.foreign import native

# A number with so few values is shown at each, and a factor up to so many levels.
_FEW_VALUES, _MOST_SHOWN = 6, 24


@dataclass(frozen=True)
class Variable:
    """A variable, which for a model made from arrays may be a column of several designs.

    Attributes
    ----------
    keys
        Its columns in a table.
    levels
        For a factor, its levels with the reference first.
    dummy
        Whether it is a number that counts as a factor of 0 and 1.
    """

    name: str
    keys: tuple[str, ...]
    levels: list[Any] | None = None
    only_in_offsets: bool = False
    dummy: bool = False

    def set_to(self, value: Any, table: Table) -> dict[str, Column]:
        """Return its columns at one value, one per row, or a function of the present ones."""
        present = table.columns[self.keys[0]]
        value = native(value(table.series(self.keys[0])) if callable(value) else value)
        given = pd.Series([value]) if np.ndim(value) == 0 else pd.Series(value)
        column, missing = convert(given, self.name)
        if len(given) not in (1, len(table)) or (missing is not None and missing.any()):
            rows = counted(len(table))
            raise DataError(f"{self.name} needs one value, or one for each of {rows}.")
        if isinstance(present, Coded) and present.declared and value is not None:
            column = _in_levels_of(present, code(column))
        column = column[np.zeros(len(table), np.intp)] if len(given) == 1 else column
        return dict.fromkeys(self.keys, column)


def _in_levels_of(present: Coded, labels: Coded) -> Coded:
    """Keep a categorical's levels and order, which expressions may compare by."""
    if ((positions := positions_in(present.levels, labels.levels)) < 0).any():
        return labels
    return Coded(positions[labels.codes], present.levels, True, True, present.ordered)


def variables_of(design: Design, table: Table) -> dict[str, Variable]:
    """Return the regressors' variables by name."""
    equations = [
        *design.equations,
        *(t.columns for t in (design.random.terms if design.random else ())),
    ]
    keys = {key for each in equations for piece in each.pieces for key in piece.factors}
    in_terms = {name for key in keys for name in design.factors[key].columns}
    names = design.variables(design.every_equation)
    if design.from_arrays:
        return _array_variables(names, table)
    return {
        name: Variable(name, (name,), _levels(design, name, table), name not in in_terms)
        for name in names
    }


def with_dummies(variables: dict[str, Variable], table: Table) -> dict[str, Variable]:
    """Let each number that is only 0 or 1 count as a factor."""
    return variables | {
        name: replace(each, levels=[0, 1], dummy=True)
        for name, each in variables.items()
        if each.levels is None and np.isin(table.numbers(each.keys[0]), (0, 1)).all()
    }


def find_variable(variables: dict[str, Variable], name: str) -> Variable:
    if name not in variables:
        raise DataError(f"{name!r} is not a regressor of the model. {nearest(name, variables)}")
    return variables[name]


def has_few_values(variable: Variable, table: Table) -> bool:
    return bool(variable.levels) or len(pd.unique(table.numbers(variable.keys[0]))) <= _FEW_VALUES


def shown_values(variable: Variable, table: Table) -> list[Any]:
    """Return the values at which plots set a variable: all of a few, or else its quartiles."""
    if variable.levels and len(variable.levels) > _MOST_SHOWN:
        raise DataError(
            f"{variable.name} has {len(variable.levels):,} levels, and a plot shows {_MOST_SHOWN}."
        )
    if variable.levels:
        return variable.levels
    column = table.numbers(variable.keys[0])
    return np.unique(
        column if has_few_values(variable, table) else np.quantile(column, [0.25, 0.5, 0.75])
    ).tolist()


def _array_variables(names: list[str], table: Table) -> dict[str, Variable]:
    """Treat equal columns of different designs as one variable, and leave constants out."""
    groups: dict[str, list[str]] = {}
    for name in names:
        column = table.numbers(name)
        if len(column) > 1 and column.min() == column.max():
            continue
        # A few rows tell most columns apart.
        alike = (first for first in groups if (table.numbers(first)[:8] == column[:8]).all())
        same = (first for first in alike if (table.numbers(first) == column).all())
        groups.setdefault(next(same, name), []).append(name)
    return {name: Variable(name, tuple(keys)) for name, keys in groups.items()}


def _levels(design: Design, name: str, table: Table) -> list[Any] | None:
    column = table.columns[name]
    users = [factor for factor in design.factors.values() if name in factor.columns]
    coded = [factor for factor in users if factor.levels is not None]
    direct = [factor for factor in coded if factor.bare or parse_expression(factor.code).labelled]
    if not direct:
        if is_numeric(column) and column.dtype != bool:
            return None
        labels = code(column)
        present = [labels.levels[i] for i in np.unique(labels.codes)]
        return present if labels.declared else sorted(present, key=str)
    levels = list(direct[0].levels or ())
    for piece in (piece for equation in design.equations for piece in equation.pieces):
        coding = piece.codings[0] if piece.factors == (direct[0].code,) else None
        if coding is not None and coding.ndim == 1 and (coding < 0).any():
            return [levels.pop(int(coding.argmin())), *levels]
    return levels


def means_of(
    design: Design, table: Table, variables: Collection[Variable], weights: Any
) -> dict[str, Array]:
    """Return the mean of each column of numbers that is not a factor."""
    factors = {key for variable in variables if variable.levels for key in variable.keys}
    factors |= {name for each in design.groupings for name in each.columns}
    regressors = {key for variable in variables for key in variable.keys}
    factors |= {name for each in design.all_groupings for name in each.columns} - regressors
    return {
        name: np.array([np.average(column, weights=weights)])
        for name, column in table.columns.items()
        if is_numeric(column) and name not in factors
    }


def typical_row(design: Design, table: Table, weights: Array | None) -> Table:
    """Return one row with each number at its mean, and each factor at its commonest level."""

    def commonest(column: Column) -> Column:
        codes = code(column).codes
        return column[np.flatnonzero(codes == np.bincount(codes, weights).argmax())[:1]]

    means = means_of(design, table, variables_of(design, table).values(), weights)
    columns = {k: means[k] if k in means else commonest(v) for k, v in table.columns.items()}
    if design.groupings:
        # Levels that occur together are sure to be linked.
        codes = design.groupings[0].codes(table)
        row = np.flatnonzero(codes == np.bincount(codes, weights).argmax())[:1]
        columns |= {
            name: table.columns[name][row] for each in design.groupings for name in each.columns
        }
    return Table(columns, pd.RangeIndex(1))
