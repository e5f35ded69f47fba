"""Rows along one variable with all else held fixed, as the plots draw them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.arguments import LIMITS, WEIGHTS, argument_key, with_whole_trials
from mlereg.design.design import Design
from mlereg.design.new_rows import Needs, NewRows, build
from mlereg.families.base import TRIALS
from mlereg.frames.columns import Table, is_numeric
from mlereg.prediction.variables import (
    Variable,
    find_variable,
    has_few_values,
    typical_row,
    variables_of,
)

# A caption has room for this many numbers that are held at their means.
_MOST_LISTED = 12


@dataclass(frozen=True)
class Section:
    """A variable's `grid`, and the `rows` on it.

    Attributes
    ----------
    words
        By name, words for every value that is held fixed.
    conditions, described
        The factors, offsets, weights and limits that are held, and flags for the data's
        rows that share their values.
    """

    variable: Variable
    grid: Any
    rows: NewRows
    words: dict[str, str]
    conditions: list[str]
    described: Array

    def held_apart_from(self, name: str | None) -> str:
        return ", ".join(text for key, text in self.words.items() if key != name)

    @property
    def held(self) -> str:
        return self.held_apart_from(None)


def section_along(
    design: Design,
    table: Table,
    weights: Array | None,
    name: str,
    needs: Needs,
    setting: tuple[Variable, Any] | None = None,
) -> Section:
    """Vary the variable `name` over its range in the fitted `table`, perhaps with another set."""
    variables, typical = (
        variables_of(design, table),
        with_whole_trials(typical_row(design, table, weights)),
    )
    variable, chosen = (
        find_variable(variables, name),
        setting[0].set_to(setting[1], typical) if setting else {},
    )
    typical = typical.assign(chosen)
    others = {each.keys[0]: each for each in variables.values() if each is not variable}
    # A limit or weight that comes from a regressor moves with it.
    follows = design.arguments_from(variables)
    own = {
        argument_key(key): source or key
        for key, source in design.arguments.items()
        if not isinstance(source, float)
        and key not in follows
        and (key == "var_weights" or key not in WEIGHTS)
        and (needs.limits or key not in LIMITS)
    }
    offsets = [design.factors[key] for each in design.equations for key in each.offsets]
    exact = {column for factor in offsets for column in factor.columns} | set(follows.values())
    exact |= {key for key, each in others.items() if each.levels}
    exact |= {key for key in chosen if setting and has_few_values(setting[0], table)}
    exact |= {name for each in design.groupings[:1] for name in each.columns}
    grouped = {
        name: name
        for each in design.groupings
        for name in each.columns
        if name not in variable.keys
    }
    labels = {key: each.name for key, each in others.items()} | own | grouped
    # Successes are drawn as shares, so that rows with any number of trials can be shown.
    trials = {argument_key(TRIALS), follows.get(TRIALS)}
    conditions = [key for key in labels if (key in exact or key in own) and key not in trials]

    described = np.ones(len(table), bool)
    for key in conditions:
        column = table.columns[key]
        free = is_numeric(column) and key not in (*grouped, *chosen)
        if key in own or (free and not others[key].levels):
            typical = typical.assign({key: _usual(table.numbers(key), weights)})
        described &= (table.series(key) == typical.series(key).iloc[0]).to_numpy()

    column = table.numbers(variable.keys[0])
    grid = variable.levels or np.linspace(column.min(), column.max(), 200)
    rows = typical.take(np.zeros(len(grid), int))
    rows = replace(rows.assign(variable.set_to(grid, rows)), index=pd.RangeIndex(len(grid)))
    rows = rows.assign({argument_key(key): rows.columns[source] for key, source in follows.items()})
    on_grid, estimable = build(design, with_whole_trials(rows), needs)
    positions = np.flatnonzero(estimable)
    new = NewRows(rows, on_grid.take(positions), rows.index, positions)

    words = {key: f"{labels[key]} = {short(typical.series(key).iloc[0])}" for key in labels}
    for key in own.keys() - set(map(argument_key, own.values())):
        words[key] += f" ({key.removesuffix('=')})"
    if len(labels) - len(conditions) > _MOST_LISTED:
        words = {key: words[key] for key in (*conditions, *chosen)} | {
            "": "other numbers at their means"
        }
    named = [labels[key] for key in conditions]
    return Section(variable, grid, new, words, named, described)


def _usual(column: Array, weights: Array | None) -> Array:
    """Return a value that a tenth of the rows share, or else the mean of the finite ones."""
    codes, values = pd.factorize(column)
    counts = np.bincount(codes, weights)
    if counts.max() >= counts.sum() / 10:
        return values[[counts.argmax()]]
    finite = np.isfinite(values)
    return np.array([np.average(values[finite], weights=counts[finite])])


def short(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    # A year or an income keeps its whole digits.
    return f"{value:.0f}" if 100 <= abs(float(value)) < 1e7 else f"{value:.3g}"
