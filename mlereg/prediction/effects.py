"""Sample-averaged effects and variances, through all formulas at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.arguments import argument_key, with_whole_trials
from mlereg.design.new_rows import Needs, NewRows, build
from mlereg.errors import DataError
from mlereg.families.predictive.distribution import Distribution
from mlereg.families.predictive.mixture import Mixed
from mlereg.frames.columns import Column, Table
from mlereg.likelihood.block import Block
from mlereg.prediction.averaging import Chunk, Slope, Summand, Terms, average, users_of
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.pooled import Pooled
from mlereg.prediction.quantities import Quantity, Which, require_distribution
from mlereg.prediction.variables import Variable, means_of

# Some variables, each with the value that it is set to.
Scenario = Sequence[tuple[Variable, Any]]


# statsmodels' methods, and their headings.
METHODS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}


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
    method: str,
) -> dict[str, Array]:
    """Average each number's slope, and each level's change from its reference."""
    quantity, relative = replace(quantity, logged=method.startswith("ey")), method.endswith("ex")
    summands: list[Summand] = []
    for variable in variables:
        if variable.levels is None:
            summands.append(Slope(fitted, variable, seen.numbers(variable.keys[0]), relative))
        else:
            summands += [_setting(fitted, rows.table, [(variable, x)]) for x in variable.levels]
    totals, effects = iter(average(fitted, quantity, rows, at_mean, summands)), {}
    for variable in variables:
        first = next(totals)
        if variable.levels is None:
            effects[variable.name] = first
        for level in (variable.levels or ())[1:]:
            name = variable.name if variable.dummy else f"{variable.name}[T.{level}]"
            with np.errstate(invalid="ignore"):
                effects[name] = (next(totals) - first) * (np.nan if relative else 1.0)
    return effects


def rows_under(
    fitted: Fitted,
    quantity: Quantity,
    rows: NewRows,
    scenario: Scenario,
    means: Sequence[Variable] | None = None,
) -> NewRows:
    """Set some variables. Given all variables as `means`, set each number to its mean too.

    Factors then keep their rows, and enter at their shares.
    """
    design, table, weights = fitted.design, rows.table, rows.block.weights
    if not scenario and means is None:
        return rows
    if means is not None:
        centres = means_of(design, table, means, weights)
        table = with_whole_trials(
            table.assign({k: x.repeat(len(table)) for k, x in centres.items()})
        )
    columns = {
        key: x for variable, value in scenario for key, x in variable.set_to(value, table).items()
    }
    # A regressor that is also a limit takes the limit with it.
    table = table.assign(
        columns | {argument_key(k): columns[x] for k, x in design.arguments_from(columns).items()}
    )
    block, estimable = build(
        design, table, Needs(design.every_equation, True, effects=quantity.needs.effects)
    )
    if not estimable.all():
        block = block.shifted(
            dict.fromkeys(design.every_equation, np.where(estimable, 0.0, np.nan))
        )
    return replace(rows, table=table, block=replace(block, weights=weights))


def levels_under(
    fitted: Fitted, quantity: Quantity, rows: NewRows, scenarios: Sequence[Scenario], pooled: bool
) -> Array:
    """Return the averaged or `pooled` quantity under each scenario, followed by its gradient."""
    if not pooled:
        return average(
            fitted, quantity, rows, False, [_setting(fitted, rows.table, x) for x in scenarios]
        )
    design = fitted.design
    if quantity.which != "mean":
        require_distribution(design, "pooled=True")
    if quantity.which in design.family.equations or np.ndim(quantity.argument):
        raise DataError(
            "pooled=True describes one distribution, which has no rows for y= and no parameters."
        )
    if quantity.which != "mean":
        quantity = replace(quantity, needs=replace(quantity.needs, equations=design.every_equation))
    return np.array(
        [
            Pooled(fitted, quantity, rows_under(fitted, quantity, rows, x)).differentiated()
            for x in scenarios
        ]
    )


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
