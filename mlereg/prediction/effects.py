"""Sample-averaged effects and variances, through all formulas at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.arguments import LIMITS, with_whole_trials
from mlereg.design.new_rows import Needs, NewRows, build
from mlereg.families.predictive.distribution import Distribution
from mlereg.families.predictive.mixture import Mixed
from mlereg.frames.columns import Column, Table
from mlereg.inference.wald import estimate_table
from mlereg.likelihood.block import Block
from mlereg.prediction.averaging import Chunk, Slope, Summand, Terms, average, users_of
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity, Which
from mlereg.prediction.variables import Variable, means_of

# Some variables, each with the value that it is set to.
Scenario = Sequence[tuple[Variable, Any]]


class Margins:
    """Marginal effects, as ``get_margeff`` returns them.

    Attributes
    ----------
    margeff, margeff_se : ndarray
    """

    def __init__(self, fitted: Fitted, quantity: Quantity, effects: Mapping[str, Array]) -> None:
        """Take, under each effect's name, its estimate followed by its gradient."""
        self._names, self._df = list(effects), fitted.covariance.df
        sums = np.reshape(list(effects.values()), (len(effects), fitted.width + 1))
        if undefined := [name for name, each in effects.items() if not np.isfinite(each[0])]:
            quantity.warn(
                f"The effect is NaN for {', '.join(undefined)}. The causes are a term that jumps "
                "(use contrast()), a column left out as collinear or absorbed, a link that puts a "
                "parameter out of range on some row, or a moment that does not exist."
            )
        self.margeff, self.margeff_se = sums[:, 0], fitted.errors(sums[:, 1:])

    def _table(self, alpha: float) -> pd.DataFrame:
        return estimate_table(self.margeff, self.margeff_se, self._names, alpha, self._df)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the effects under statsmodels' column names, misspelling included."""
        columns = ["dy/dx", "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        return self._table(alpha).set_axis(columns, axis=1)

    summary = summary_frame

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the intervals' ends, one row per effect."""
        return self.summary_frame(alpha).to_numpy()[:, -2:]

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def _setting(fitted: Fitted, table: Table, values: Scenario) -> Summand:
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
) -> Margins:
    """Average each number's slope, and each level's change from its reference."""
    rows = _at_means(fitted, rows, variables, quantity.needs.effects) if at_mean else rows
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
                for level in variable.levels[1:]:
                    effects[f"{variable.name}[T.{level}]"] = next(totals) - first
    return Margins(fitted, quantity, effects)


def _at_means(
    fitted: Fitted, rows: NewRows, variables: Sequence[Variable], effects: str
) -> NewRows:
    """Set every number to its mean. Factors keep their rows, and enter at their shares."""
    means, weights = (
        means_of(fitted.design, rows.table, variables, rows.block.weights),
        rows.block.weights,
    )
    table = rows.table.assign({name: mean.repeat(len(rows.table)) for name, mean in means.items()})
    table = with_whole_trials(table)
    block = build(
        fitted.design, table, Needs(fitted.design.every_equation, limits=True, effects=effects)
    )[0]
    return replace(rows, table=table, block=replace(block, weights=weights))


def first_difference(
    fitted: Fitted, quantity: Quantity, rows: NewRows, scenarios: Sequence[Scenario], alpha: float
) -> pd.DataFrame:
    """Average the quantity under the first scenario less that under the second."""
    summands = [_setting(fitted, rows.table, scenario) for scenario in scenarios]
    first, second = average(fitted, quantity, rows, False, summands)
    with np.errstate(invalid="ignore"):
        difference = first - second
    # Name the limits that differ by row, on which the average depends.
    limits = [
        f"{key} limit" + (f" ({source})" if source else "")
        for key, source in fitted.design.arguments.items()
        if quantity.needs.limits and key in LIMITS and not isinstance(source, float)
    ]
    given = f", given each row's {' and '.join(limits)}" if limits else ""
    return Margins(fitted, quantity, {quantity.label + given: difference})._table(alpha)


def decompose(fitted: Fitted, block: Block, mean: Quantity) -> dict[str, Array]:
    """Return Var(E[y|x]), E[Var(y|x)] and their sum, each followed by its gradient.

    With random effects, the second is split into what those add and what is left given them.
    """
    names: list[Which] = ["var", _variance_within] if fitted.design.random else ["var"]
    variances = [
        replace(Quantity.of(fitted.design, each, latent=mean.latent), warn=mean.warn)
        for each in names
    ]
    size = block.row_weights.sum()
    centre = block.row_weights @ fitted.values(mean, block) / size
    sums = np.zeros((1 + len(names), fitted.width + 1))
    for span in fitted.chunks(len(block)):
        rows = block.take(span)
        predictors = fitted.predictors(rows)
        level, slopes = fitted.derivatives(mean, predictors, rows, 1).parts
        # The centre's own movement drops out, because deviations from it sum to zero.
        parts = [[(level - centre) ** 2, 2 * (level - centre) * slopes]]
        parts += [fitted.derivatives(each, predictors, rows, 1).parts for each in variances]
        for total, (value, gradient) in zip(sums, parts, strict=True):
            total += np.append(rows.weigh(value).sum(), fitted.gradient(rows, rows.weigh(gradient)))
    between, given, within = sums[[0, 1, -1]] / size
    groups = {"groups": given - within} if fitted.design.random else {}
    return {"between": between, **groups, "within": within, "total": between + given}


def _variance_within(distribution: Distribution) -> Array:
    return distribution.var_within() if isinstance(distribution, Mixed) else distribution.var()
