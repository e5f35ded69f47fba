"""Plots of a regression along one variable, with all else held."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.new_rows import Needs
from mlereg.design.random_terms import CONDITIONAL, MARGINAL, check_effects
from mlereg.errors import DataError, NotApplicableError, counted
from mlereg.families.base import TRIALS
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.section import Section, section_along, short
from mlereg.prediction.uncertainty import Prediction
from mlereg.prediction.variables import find_variable, shown_values, variables_of
from mlereg.report import discrete_plots, plots
from mlereg.report.axes import panels
from mlereg.results.regression_record import RegressionFit


def _along(
    fit: RegressionFit, name: str, limits: bool, effects: str | None, by: str | None
) -> dict[Any, Section]:
    """Return a section for each level of `by`, or one under None."""
    spec = fit.spec
    if spec.design.random and effects == CONDITIONAL:
        raise DataError("The plot's rows belong to no level. Pass effects='marginal' or 'zero'.")
    effects = effects or (MARGINAL if spec.design.random else CONDITIONAL)
    check_effects(spec.design.random, effects)
    needs = Needs(spec.design.every_equation, limits, effects=effects)
    table, weights = spec.own_rows.table, spec.own_rows.block.weights
    along = partial(section_along, spec.design, table, weights, name, needs)
    if by is None:
        return {None: along()}
    if by == name:
        raise DataError(f"by= needs another variable than {name!r}.")
    variable = find_variable(variables_of(spec.design, table), by)
    return {value: along((variable, value)) for value in shown_values(variable, table)}


def plot_fit(
    fit: RegressionFit,
    variable: str,
    levels: Sequence[float] = (0.5, 0.8, 0.95),
    ax: Any = None,
    *,
    quantiles: Sequence[float] | None = None,
    by: str | None = None,
) -> Any:
    """Plot the data against one variable, under a fan of fitted quantiles.

    Other numbers are held at their means, and factors at their commonest levels.
    Offsets, variance weights and limits that differ by row are held at a value that a
    tenth of the rows share, or else at their means. The title gives all these values.
    Only rows with those levels, offsets, weights and limits are drawn as points.
    Random effects are integrated over.
    Successes are drawn as shares of their trials, and ordered answers as stacked probabilities.

    Parameters
    ----------
    variable : str
    levels : sequence of float, default (0.5, 0.8, 0.95)
        The probability inside each band.
    ax : matplotlib.axes.Axes, optional
        With `by`, one for each panel.
    quantiles : sequence of float, optional
        Draw a centile chart, with a labelled line for each, in place of the bands.
    by : str, optional
        A regressor that gets a panel for each level; or if it has many numbers, for its quartiles.

    Returns
    -------
    matplotlib.figure.Figure
    """
    for name, shares in (
        ("levels", levels),
        ("quantiles", [0.5] if quantiles is None else quantiles),
    ):
        if np.ndim(shares) != 1 or not all(0 < share < 1 for share in shares):
            raise DataError(f"{name} must lie between 0 and 1; got {shares!r}.")
    design = fit.spec.design
    if quantiles is not None and (design.labels or design.family.quasi):
        raise NotApplicableError(
            f"This {design.family.name} model has no centiles to chart. Leave quantiles= out."
        )
    sections = _along(fit, variable, True, None, by)
    for section, own in zip(sections.values(), panels(ax, len(sections)), strict=True):
        found = _draw_fit(fit, variable, section, levels, quantiles, by, own)
    return found


def _draw_fit(
    fit: RegressionFit,
    variable: str,
    section: Section,
    levels: Sequence[float],
    quantiles: Sequence[float] | None,
    by: str | None,
    ax: Any,
) -> Any:
    rows, shown, fitted = section.rows, section.described, fit.fitted
    own, family, labels = fit.spec.own_rows, fit.spec.design.family, fit.spec.design.labels
    with np.errstate(all="ignore"):
        u = fitted.natural(rows.block)
        curves = fitted.distribution(u, rows.block.outcome, len(rows.block), False)
    others = section.held_apart_from(by)
    title = [section.words[by]] if by in section.words else []
    title += [f"Fitted at {others}"] if others else []
    if family.cuts:
        shares = rows.spread(curves.pmf(np.array([*labels.values()])[:, None]))
        parts = variable, section.grid, shares, list(labels), fit.spec.response
        return discrete_plots.stacked(*parts, ". ".join(title), ax)
    only_mean, trials = (
        family.support.binary or family.quasi,
        rows.block.outcome.constants.get(TRIALS, 1),
    )
    bands = {
        level: rows.spread(np.array(curves.interval(level)) / trials)
        for level in (() if only_mean or quantiles is not None else levels)
    }
    if only_mean or TRIALS in family.columns:
        centre = "mean" if family.quasi else "probability", curves.mean() / trials
    else:
        centre = "median", curves.median()
    outcome = fit.spec.block.outcome.take(slice(None) if own.positions is None else own.positions)
    x = own.table.series(section.variable.keys[0]).rename(variable)
    name = fit.spec.response + " per trial" * (TRIALS in family.columns)
    y, exact = pd.Series(outcome.y / outcome.constants.get(TRIALS, 1), name=name), outcome.exact
    x, y, exact, shown = (each[~np.isnan(outcome.y)] for each in (x, y, exact, shown))
    if not shown.all() and section.conditions != [by]:
        same = f"with the same {', '.join(section.conditions)}"
        some = f"Points: {shown.sum():,} of {counted(len(shown))}, those {same}"
        title.append(some if shown.any() else f"No points: there is no row {same}")
    if quantiles is not None:
        lines = {q: rows.spread(curves.ppf(q) / trials) for q in sorted(quantiles)}
        return plots.centiles(x[shown], y[shown], exact[shown], section.grid, lines, title, ax)
    line = centre[0], rows.spread(centre[1])
    return plots.fan(x[shown], y[shown], exact[shown], section.grid, line, bands, title, ax)


def plot_effect(
    fit: RegressionFit,
    variable: str,
    which: Any = "mean",
    *,
    q: Any = None,
    y: Any = None,
    latent: bool = False,
    effects: str | None = None,
    by: str | None = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Plot a quantity against one variable, with its confidence band.

    Other variables are held as in `plot_fit`.

    Parameters
    ----------
    variable : str
    which, q, y, latent
        As in ``predict``.
    effects : {"marginal", "zero"}, optional
        By default, random effects are integrated over.
    by : str, optional
        A regressor that gets a curve for each level; or if it has many numbers, for its quartiles.
    alpha : float, default 0.05
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    quantities = Quantity.listed(fit.spec.design, which, q, y, latent, CONDITIONAL)
    first, sections = (
        next(iter(quantities.values())),
        _along(fit, variable, not latent, effects, by),
    )
    if np.ndim(first.argument) or isinstance(first.argument, str):
        raise DataError("The plot's rows are not the data's, so y= must be one number or a list.")
    tables = {}
    for (key, quantity), (level, section) in product(quantities.items(), sections.items()):
        label = ", ".join(map(short, [*(x for _, x in key), *[level] * (by is not None)]))
        tables[label] = Prediction(fit.fitted, {(): quantity}, section.rows).summary_frame(alpha)
    title = ", ".join([*(str(name) for name, _ in key), *[by or ""] * (by is not None)]) or None
    label = f"{which if key else first.label} of {'latent ' * latent}{fit.spec.response}"
    return plots.effect(
        variable, section.grid, tables, label, section.held_apart_from(by), title, alpha, ax
    )
