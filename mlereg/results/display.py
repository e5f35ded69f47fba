"""A fit's summary and plots: this gathers the numbers, and `mlereg.report` renders them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError
from mlereg.families.base import EQUATIONS, LOCATION, SCALE, SELECT, ZERO, prefix_of
from mlereg.families.links import LOG
from mlereg.inference.covariance import why_blind
from mlereg.prediction.quantities import require_distribution
from mlereg.prediction.scoring import frequencies
from mlereg.prediction.section import short
from mlereg.report import discrete_plots, plots, residual_plots
from mlereg.report.summary import Summary, coefficient_table, smooth_table
from mlereg.results.diagnostics import quantile_residuals
from mlereg.results.intervals import conf_int, profile, profile_interval
from mlereg.results.mixed_record import MixedFit
from mlereg.results.overview import constants_of, overall_facts, ratio_positions, through
from mlereg.results.predictions import fitted_labels, predict
from mlereg.results.random_effects import levels_with_intervals
from mlereg.results.record import Fit
from mlereg.results.regression_record import RegressionFit
from mlereg.results.smooths import smooth_terms

_MOST_WORMS = 24
_INTERCEPTS = [
    prefix_of(each) + name for each in (*EQUATIONS, ZERO, SELECT) for name in ("Intercept", "const")
]


def summary(
    fit: Fit,
    yname: str | None = None,
    xname: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float = 0.05,
    *,
    exp: bool = False,
) -> Summary:
    """Summarise the fit.

    Parameters
    ----------
    yname, xname, title : optional
        Other names for the response and the coefficients, and another title.
    alpha : float, default 0.05
    exp : bool, default False
        Whether to show coefficients as ratios, in each equation whose link makes them that.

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
    blocks, ratios = [], ratio_positions(fit) if exp else []
    for caption, span in fit.sections():
        if len(own := np.intersect1d(np.arange(len(names))[span], fit.places)):
            heading, rows = (
                ("exp(coef)", through(LOG, columns[own]))
                if own[0] in ratios
                else ("coef", columns[own])
            )
            blocks.append(
                coefficient_table(caption, names[own], rows, status[own], letter, alpha, heading)
            )
    if natural := constants_of(fit, columns):
        labels, rows = np.array(list(natural), object), np.array(list(natural.values()))
        blocks.append(
            coefficient_table(
                "Constant parameters", labels, rows, np.full(len(rows), ""), "", alpha, "value"
            )
        )
    if isinstance(fit, MixedFit):
        own = np.arange(len(names))[fit.components]
        columns[own, 0] = fit.component_values
        blocks.append(
            coefficient_table("Random effects", names[own], columns[own], status[own], "", alpha)
        )
    if isinstance(fit, RegressionFit) and fit.estimate.smoothing:
        blocks.append(smooth_table(smooth_terms(fit)))
    heading, facts, notes = fit.describe()
    facts = [(name, yname if yname and name == "Response" else value) for name, value in facts]
    facts += overall_facts(fit)
    facts.append(("Covariance", f"{fit.covariance.kind} ({fit.covariance.description})"))
    if lacking.any():
        why = why_blind(fit.covariance.kind)
        notes.append(f"Not estimable: the sandwich gives these no standard error (NaN). {why}")
    if fit.use_t:
        notes.append(
            f"Tests and intervals use t on {round(fit.df_inference, 1):,} degrees of freedom."
        )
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


def plot_diagnostics(fit: RegressionFit, seed: Any = 0, fig: Any = None, *, by: Any = None) -> Any:
    """Plot the quantile residuals: a worm plot, their size against the fit, and the PIT.

    Counts also get `plot_rootogram`.

    Parameters
    ----------
    seed : int or numpy.random.Generator, default 0
    fig : matplotlib.figure.Figure, optional
    by : str or array_like, optional
        Draw only worm plots: one for each level, or for ranges of a number that hold equal rows.

    Returns
    -------
    matplotlib.figure.Figure
    """
    design, block, residuals = fit.spec.design, fit.spec.block, quantile_residuals(fit, seed)
    seen = ~np.isnan(block.outcome.y)
    if by is not None:
        places = {name: rows[seen[rows]] for name, rows in _ranges(fit, by).items()}
        parts = {
            k: (residuals.to_numpy()[x], block.row_weights[x]) for k, x in places.items() if len(x)
        }
        return residual_plots.worms({k: (*x, _size(fit, x[1])) for k, x in parts.items()}, fig)
    scale_varies = SCALE in design.family.equations and design.equation(SCALE).codes
    # With a constant location, only the scale sets the rows apart.
    shown = SCALE if scale_varies and not design.equation(LOCATION).codes else LOCATION
    against, weights = predict(fit, which=shown).to_numpy()[seen], block.row_weights[seen]
    label = f"fitted {design.family.parameter(shown).meaning}"
    size = _size(fit, weights)
    counts = design.family.support.discrete and not design.labels
    fig = residual_plots.diagnostics(
        residuals.to_numpy()[seen], weights, size, against, label, fig, counts
    )
    return plot_rootogram(fit, fig.axes[-1]) if counts else fig


def _size(fit: RegressionFit, weights: Array) -> float:
    """Return how many observations some rows stand for."""
    return (
        weights.sum()
        if fit.spec.weighting == "freq_weights"
        else weights.sum() ** 2 / (weights**2).sum()
    )


def _ranges(fit: RegressionFit, by: Any) -> dict[str, Array]:
    """Return the fitted rows in each level or range, under its title."""
    labels, name = fitted_labels(fit.spec, by), by if isinstance(by, str) else "by"
    count = int(np.clip(np.sqrt(len(labels) / 100), 2, 3)) ** 2
    if is_numeric_dtype(labels) and labels.nunique() > count:
        ranges = labels.groupby(
            pd.qcut(labels, count, labels=False, duplicates="drop")
        ).indices.values()
        return {f"{name} {short(labels[x].min())} to {short(labels[x].max())}": x for x in ranges}
    if labels.nunique() > _MOST_WORMS:
        raise DataError(
            f"{name} has {labels.nunique():,} levels, and the plot shows {_MOST_WORMS}."
        )
    return {f"{name} = {k}": x for k, x in labels.groupby(labels, observed=True).indices.items()}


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
