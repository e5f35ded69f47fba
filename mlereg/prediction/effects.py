"""Sample-averaged effects of the data's variables, through all formulas at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.new_rows import Needs, NewRows, build
from mlereg.design.plan import WEIGHTS
from mlereg.frames.columns import Column, Table
from mlereg.inference.wald import estimate_table
from mlereg.prediction.averaging import Chunk, Summand, Terms, average, users_of
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.slopes import Slope
from mlereg.prediction.variables import Variable, means_of


@dataclass(frozen=True)
class Effects:
    """Named estimates with their gradients in the coefficients."""

    names: list[str]
    sums: Array  # one row each: the estimate, then its gradient


class Margins:
    """Marginal effects, as ``get_margeff`` returns them.

    Attributes
    ----------
    margeff, margeff_se : ndarray
    """

    def __init__(self, fitted: Fitted, found: Effects) -> None:
        self._names, self._df = found.names, fitted.covariance.df
        self.margeff, self.margeff_se = found.sums[:, 0], fitted.errors(found.sums[:, 1:])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the effects under statsmodels' column names, misspelling included."""
        table = estimate_table(self.margeff, self.margeff_se, self._names, alpha, self._df)
        return table.set_axis(
            ["dy/dx", "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."], axis=1
        )

    summary = summary_frame

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the intervals' ends, one row per effect."""
        return self.summary_frame(alpha).to_numpy()[:, -2:]

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def _setting(fitted: Fitted, table: Table, values: Sequence[tuple[Variable, Any]]) -> Summand:
    """Return the summand of the quantity with each variable set to its value."""
    changed = users_of(fitted, [key for variable, _ in values for key in variable.keys])
    terms = Terms(fitted, changed)
    per_row = {v.name: v.set_to(x, table) for v, x in values if callable(x) or np.ndim(x)}

    def summand(chunk: Chunk, span: slice) -> Array:
        columns: dict[str, Column] = {}
        for variable, value in values:
            if variable.name in per_row:
                columns |= {key: column[span] for key, column in per_row[variable.name].items()}
            else:
                columns |= variable.set_to(value, chunk.table)
        return chunk.level(terms, changed, columns)

    return summand


def marginal_effects(
    fitted: Fitted,
    quantity: Quantity,
    rows: NewRows,
    variables: Sequence[Variable],
    seen: Table,
    at_mean: bool,
) -> Effects:
    """Average each number's slope, and each level's change from its reference."""
    rows = _at_means(fitted, rows, variables) if at_mean else rows
    variables = [variable for variable in variables if not variable.only_in_offsets]
    summands: list[Summand] = []
    for variable in variables:
        if variable.levels is None:
            summands.append(Slope(fitted, variable, seen.numbers(variable.keys[0])))
        else:
            summands += [_setting(fitted, rows.table, [(variable, x)]) for x in variable.levels]
    totals, effects = iter(average(fitted, quantity, rows, at_mean, summands)), {}
    for variable in variables:
        first = next(totals)
        if variable.levels is None:
            effects[variable.name] = first
        else:
            with np.errstate(invalid="ignore"):
                effects |= {
                    f"{variable.name}[T.{x}]": next(totals) - first for x in variable.levels[1:]
                }
    sums = np.reshape(list(effects.values()), (len(effects), len(fitted.params) + 1))
    return _checked(Effects(list(effects), sums), quantity)


def _at_means(fitted: Fitted, rows: NewRows, variables: Sequence[Variable]) -> NewRows:
    """Set every number to its mean. Factors keep their rows, and enter at their shares."""
    means, weights = means_of(rows.table, variables, rows.block.weights), rows.block.weights
    table = rows.table.assign({name: mean.repeat(len(rows.table)) for name, mean in means.items()})
    block = build(fitted.design, table, Needs(fitted.design.every_equation, limits=True))[0]
    return replace(rows, table=table, block=replace(block, weights=weights))


def first_difference(
    fitted: Fitted,
    quantity: Quantity,
    rows: NewRows,
    scenarios: Sequence[Sequence[tuple[Variable, Any]]],
) -> Effects:
    """Average the quantity under the first scenario less that under the second."""
    summands = [_setting(fitted, rows.table, scenario) for scenario in scenarios]
    first, second = average(fitted, quantity, rows, False, summands)
    with np.errstate(invalid="ignore"):
        difference = (first - second)[None]
    return _checked(Effects([quantity.label + _given(fitted, quantity)], difference), quantity)


def _given(fitted: Fitted, quantity: Quantity) -> str:
    """Name the limits that differ by row, on which the average depends."""
    limits = [
        f"{key} limit" + (f" ({source})" if source else "")
        for key, source in fitted.design.arguments.items()
        if quantity.needs.limits and key not in WEIGHTS and not isinstance(source, float)
    ]
    return f", given each row's {' and '.join(limits)}" if limits else ""


def _checked(effects: Effects, quantity: Quantity) -> Effects:
    undefined = list(compress(effects.names, ~np.isfinite(effects.sums[:, 0])))
    if undefined:
        quantity.warn(
            f"The effect is NaN for {', '.join(undefined)}. The causes are a term that jumps "
            "(use contrast()), a column left out as collinear, a link that puts a parameter out "
            "of range on some row, or a moment that does not exist."
        )
    return effects
