"""A fit's smooths, as a table and as curves."""

from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.smooths import SmoothTerm
from mlereg.errors import NotApplicableError
from mlereg.families.base import SELECT
from mlereg.inference.wald import critical_value, root
from mlereg.report import smooth_plots
from mlereg.report.smooth_plots import Curve, Panel
from mlereg.results.regression_record import RegressionFit

# A smooth whose penalised part has fewer degrees of freedom is at its boundary.
_STRAIGHT = 0.01


def smooth_terms(fit: RegressionFit) -> pd.DataFrame:
    """Each smooth's effective degrees of freedom, its knots, and a test that it is zero."""
    estimate, smoothing, rows = fit.estimate, fit.estimate.smoothing, {}
    if smoothing is None:
        raise NotApplicableError("smooth_terms needs a model with a smooth, such as s(x).")
    edf = smoothing.edf(estimate.axes) * ~estimate.irregular[: len(smoothing.diagonal)]
    for term in fit.spec.design.smooths:
        own, test = term.positions, (np.nan, np.nan)
        if not (estimate.irregular[own] | fit.covariance.lacking[own]).any():
            test = smoothing.test(estimate.axes, fit.covariance.matrix, estimate.params, own)
        knots = np.prod([len(each.knots) for each in term.smooth.cubics])
        straight = edf[own][smoothing.diagonal[own] > 0].sum() < _STRAIGHT
        rows[term.name] = edf[own].sum(), *test, knots, straight
    columns = ["edf", "statistic", "pvalue", "k", "at_boundary"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns)


def plot_smooths(fit: RegressionFit, alpha: float = 0.05, fig: Any = None) -> Any:
    """Plot each smooth's part of its linear predictor, with a pointwise band and a rug.

    A smooth of two variables is drawn as contours, over the rows' places.

    Parameters
    ----------
    alpha : float, default 0.05
    fig : matplotlib.figure.Figure, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    edf, critical = smooth_terms(fit).edf, critical_value(alpha, fit.covariance.df)
    panels = [_panel(fit, term, edf[term.name], critical) for term in fit.spec.design.smooths]
    return smooth_plots.smooths(panels, alpha, fig)


def _panel(fit: RegressionFit, term: SmoothTerm, edf: float, critical: float) -> Panel:
    smooth, spec, curves = term.smooth, fit.spec, {}
    lines = [
        np.linspace(
            each.knots[0], each.knots[-1], 60 if smooth.margins[1:] else 10 * len(each.knots) + 100
        )
        for each in smooth.cubics
    ]
    columns = smooth.curve([each.ravel() for each in np.meshgrid(*lines)])
    for i, level in enumerate(smooth.levels or [None]):
        rows = _in_all_coefficients(fit, term, columns, i)
        margin = critical * root(fit.covariance.variances(rows @ fit.covariance.axes))
        curves[level] = Curve(rows @ fit.estimate.params, margin)
    seen = []
    if spec.sample.table is not None:
        selecting = spec.design.family.equations[term.equation] == SELECT
        seen = term.call(spec.table if selecting else spec.own_rows.table).variables
    meaning, link = (
        spec.design.family.parameters[term.equation].meaning,
        spec.linked.links[term.equation].name,
    )
    label = f"effect on {meaning}" if link == "identity" else f"effect on {link}({meaning})"
    return Panel(f"{term.name}, edf {edf:.1f}", term.variables, label, lines, curves, seen)


def _in_all_coefficients(fit: RegressionFit, term: SmoothTerm, columns: Array, level: int) -> Array:
    """Return one curve's design. It lacks any line that another term has taken."""
    equation, width = fit.spec.design.equations[term.equation], columns.shape[1]
    wide = np.zeros((len(columns), len(equation.names)))
    start = (
        equation.kept[term.positions[0] - fit.spec.layout.spans[term.equation].start]
        - term.columns[0]
    )
    wide[:, start + level * width : start + (level + 1) * width] = columns
    rows = np.zeros((len(columns), len(fit.index)))
    rows[:, fit.spec.layout.spans[term.equation]] = wide[:, equation.kept]
    return rows
