"""A fit's summary and plots: this gathers the numbers, and `mlereg.report` renders them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.new_rows import Needs
from mlereg.design.random_terms import CONDITIONAL, MARGINAL, check_effects
from mlereg.errors import DataError, NotApplicableError, counted
from mlereg.families.base import EQUATIONS, LOCATION, SCALE, SELECT, TRIALS, ZERO, prefix_of
from mlereg.inference.covariance import why_blind
from mlereg.prediction.quantities import Quantity, require_distribution
from mlereg.prediction.scoring import frequencies
from mlereg.prediction.section import Section, section_along
from mlereg.prediction.uncertainty import Prediction
from mlereg.report import discrete_plots, plots
from mlereg.report.summary import Summary, coefficient_table
from mlereg.results.diagnostics import quantile_residuals
from mlereg.results.intervals import conf_int, profile, profile_interval
from mlereg.results.mixed_record import MixedFit
from mlereg.results.predictions import predict
from mlereg.results.random_effects import levels_with_intervals
from mlereg.results.record import Fit
from mlereg.results.regression_record import RegressionFit

_INTERCEPTS = [
    prefix_of(each) + name for each in (*EQUATIONS, ZERO, SELECT) for name in ("Intercept", "const")
]


def summary(
    fit: Fit,
    yname: str | None = None,
    xname: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float = 0.05,
) -> Summary:
    """Summarise the fit.

    Parameters
    ----------
    yname, xname, title : optional
        Other names for the response and the coefficients, and another title.
    alpha : float, default 0.05

    Returns
    -------
    Summary
        It prints, renders in notebooks, and has ``as_text``, ``as_html``,
        ``as_latex`` and ``as_csv``.
    """
    if xname is not None and len(xname) != len(fit.places):
        raise DataError(f"xname needs {len(fit.places)} names, but has {len(xname)}.")
    names = np.array([str(name) for name in fit.index], object)
    names[fit.places] = names[fit.places] if xname is None else [str(name) for name in xname]
    tests = [fit.estimate.params, fit.errors, fit.statistics, fit.pvalues]
    columns = np.column_stack([*tests, fit.intervals(alpha)])
    letter, lacking = "t" if fit.use_t else "z", fit.covariance.lacking
    marks = zip(fit.estimate.status, lacking, strict=True)
    status = np.array([mark or "not estimable" * bool(lacks) for mark, lacks in marks], object)
    blocks = [
        coefficient_table(caption, names[own], columns[own], status[own], letter, alpha)
        for caption, span in fit.sections()
        if len(own := np.intersect1d(np.arange(len(names))[span], fit.places))
    ]
    if isinstance(fit, MixedFit):
        own = np.arange(len(names))[fit.components]
        columns[own, 0] = fit.component_values
        blocks.append(
            coefficient_table("Random effects", names[own], columns[own], status[own], "", alpha)
        )
    heading, facts, notes = fit.describe()
    facts = [(name, yname if yname and name == "Response" else value) for name, value in facts]
    facts.append(("Covariance", f"{fit.covariance.kind} ({fit.covariance.description})"))
    if lacking.any():
        why = why_blind(fit.covariance.kind)
        notes.append(f"Not estimable: the sandwich gives these no standard error (NaN). {why}")
    if fit.use_t:
        notes.append(f"Tests and intervals use t on {fit.df_inference:,} degrees of freedom.")
    return Summary(title or heading, facts, blocks, notes)


def plot_coefficients(
    fit: Fit, alpha: float = 0.05, intercepts: bool = False, fig: Any = None
) -> Any:
    """Plot the estimates with their intervals, in one panel per equation.

    Parameters
    ----------
    alpha : float, default 0.05
    intercepts : bool, default False
        Whether to show intercepts beside slopes, whose scale they would swamp.
    fig : matplotlib.figure.Figure, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    estimate = fit.shown.estimate
    table = conf_int(fit, alpha).assign(estimate=estimate.params)[~estimate.irregular]
    is_intercept = table.index.isin(_INTERCEPTS)
    table = table if intercepts or is_intercept.all() else table[~is_intercept]
    panels = {caption: table[table.index.isin(fit.index[span])] for caption, span in fit.sections()}
    return plots.coefficients({k: v for k, v in panels.items() if len(v)}, alpha, fig)


def plot_profile(fit: Fit, name: str, alpha: float = 0.05, ax: Any = None) -> Any:
    """Plot a coefficient's profile log-likelihood beside Wald's quadratic.

    Parameters
    ----------
    name : str
    alpha : float, default 0.05
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    position = fit.position(name)
    estimate, ends = fit.estimate, profile_interval(fit, position, alpha)
    table, se = profile(fit, name), np.linalg.norm(estimate.axes[position])
    table["llf"] -= estimate.llf
    if se > 0 and not estimate.irregular[position]:
        table["wald"] = -0.5 * ((table["value"] - estimate.params[position]) / se) ** 2
    return plots.profile(table, fit.index[position], ends, alpha, ax)


def plot_random_effects(
    fit: Fit, grouping: str | None = None, alpha: float = 0.05, fig: Any = None
) -> Any:
    """Draw a caterpillar plot: each level's effects with their intervals, in order of the first.

    Parameters
    ----------
    grouping : str, optional
        By default, the one that has the most effects.
    alpha : float, default 0.05
    fig : matplotlib.figure.Figure, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    return plots.caterpillar(*levels_with_intervals(fit, grouping, alpha), alpha, fig)


def _along(fit: RegressionFit, name: str, limits: bool, effects: str | None = None) -> Section:
    spec = fit.spec
    if spec.design.random and effects == CONDITIONAL:
        raise DataError("The plot's rows belong to no level. Pass effects='marginal' or 'zero'.")
    effects = effects or (MARGINAL if spec.design.random else CONDITIONAL)
    check_effects(spec.design.random, effects)
    needs = Needs(spec.design.every_equation, limits, effects=effects)
    return section_along(spec.design, spec.own_rows.table, spec.own_rows.block.weights, name, needs)


def plot_fit(
    fit: RegressionFit, variable: str, levels: Sequence[float] = (0.5, 0.8, 0.95), ax: Any = None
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

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not all(0 < level < 1 for level in levels):
        raise DataError(f"levels must lie between 0 and 1; got {levels!r}.")
    section = _along(fit, variable, limits=True)
    rows, shown, fitted = section.rows, section.described, fit.fitted
    own, family, labels = fit.spec.own_rows, fit.spec.design.family, fit.spec.design.labels
    with np.errstate(all="ignore"):
        u = fitted.natural(rows.block)
        curves = fitted.distribution(u, rows.block.outcome, len(rows.block), False)
    held = f"Fitted at {section.held}" if section.held else ""
    if family.cuts:
        shares = rows.spread(curves.pmf(np.array([*labels.values()])[:, None]))
        parts = variable, section.grid, shares, list(labels), fit.spec.response
        return discrete_plots.stacked(*parts, held, ax)
    only_mean, trials = (
        family.support.binary or family.quasi,
        rows.block.outcome.constants.get(TRIALS, 1),
    )
    bands = {
        level: rows.spread(np.array(curves.interval(level)) / trials)
        for level in (() if only_mean else levels)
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
    title = [held] if held else []
    if not shown.all():
        same = f"with the same {', '.join(section.conditions)}"
        some = f"Points: {shown.sum():,} of {counted(len(shown))}, those {same}"
        title.append(some if shown.any() else f"No points: there is no row {same}")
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
    alpha : float, default 0.05
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    quantity = Quantity.of(fit.spec.design, which, q, y, latent)
    if np.ndim(y) or isinstance(quantity.argument, str):
        raise DataError("The plot's rows are not the data's, so y= must be one number.")
    section = _along(fit, variable, not latent, effects)
    table = Prediction(fit.fitted, quantity, section.rows).summary_frame(alpha)
    label = f"{quantity.label} of {'latent ' * latent}{fit.spec.response}"
    return plots.effect(variable, section.grid, table, label, section.held, alpha, ax)


def plot_diagnostics(fit: RegressionFit, seed: Any = 0, fig: Any = None) -> Any:
    """Plot the quantile residuals: a worm plot, their size against the fit, and the PIT.

    Counts also get `plot_rootogram`.

    Parameters
    ----------
    seed : int or numpy.random.Generator, default 0
    fig : matplotlib.figure.Figure, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    design, block, residuals = fit.spec.design, fit.spec.block, quantile_residuals(fit, seed)
    seen = ~np.isnan(block.outcome.y)
    scale_varies = SCALE in design.family.equations and design.equation(SCALE).codes
    # With a constant location, only the scale sets the rows apart.
    shown = SCALE if scale_varies and not design.equation(LOCATION).codes else LOCATION
    against, weights = predict(fit, which=shown).to_numpy()[seen], block.row_weights[seen]
    label = f"fitted {design.family.parameter(shown).meaning}"
    effective = weights.sum() ** 2 / (weights**2).sum()
    size = weights.sum() if fit.spec.weighting == "freq_weights" else effective
    counts = design.family.support.discrete and not design.labels
    fig = plots.diagnostics(residuals.to_numpy()[seen], weights, size, against, label, fig, counts)
    return plot_rootogram(fit, fig.axes[-1]) if counts else fig


def plot_rootogram(fit: RegressionFit, ax: Any = None) -> Any:
    """Hang each count's observed frequency from its expected one, on a root scale.

    A bar that crosses zero shows a count that is commoner than the fit expects, as with
    excess zeros. A wide range of counts is binned, and the highest 0.5% are left out.

    Parameters
    ----------
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    design = fit.spec.design
    require_distribution(design, "A rootogram")
    if not design.family.support.discrete or design.labels:
        raise NotApplicableError(
            f"A rootogram is for counts, not the {design.family.name} family. Use "
            "plot_diagnostics() or plot_fit()."
        )
    with np.errstate(all="ignore"):
        counts = frequencies(fit.fitted, fit.spec.block)
    return discrete_plots.rootogram(*counts, fit.spec.response, ax)
