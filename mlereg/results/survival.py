"""Fitted survival curves, over the Kaplan-Meier steps."""

from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError
from mlereg.families.outcome import Outcome
from mlereg.likelihood.block import Block, sample_rows
from mlereg.prediction.quantities import require_distribution
from mlereg.report import survival_plots
from mlereg.results.predictions import fitted_labels
from mlereg.results.regression_record import RegressionFit

# A group's curve is averaged over about so many of its rows.
_ENOUGH_ROWS, _MOST_GROUPS = 5000, 12


def plot_survival(fit: RegressionFit, by: Any = None, ax: Any = None) -> Any:
    """Plot the fitted share that outlasts each time, averaged over rows, over Kaplan and Meier's.

    Both describe the whole lifetime, also with delayed entry. A group with rows that are left- or
    interval-censored has no steps.

    Parameters
    ----------
    by : str or array_like, optional
        Groups of the fitted rows, each of which gets its own curves.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    spec, family = fit.spec, fit.spec.design.family
    require_distribution(spec.design, "A survival curve")
    if family.support.discrete or spec.design.selection:
        raise NotApplicableError(
            f"A survival curve is for durations, not the {family.name} family."
        )
    block = spec.block
    labels = pd.Series(np.zeros(len(block))) if by is None else fitted_labels(spec, by)
    if len(groups := labels.groupby(labels, observed=True).indices) > _MOST_GROUPS:
        raise DataError(
            f"by has {len(groups):,} values, and the plot shows {_MOST_GROUPS}. Use pd.qcut."
        )
    ends = np.concatenate(block.outcome.ends)
    times = np.linspace(min(0.0, block.outcome.y.min()), ends[np.isfinite(ends)].max(), 200)
    curves = {}
    for level, rows in groups.items():
        own = block.take(rows)
        curves[level] = _fitted(fit, own, times), _steps(own.outcome, own.row_weights)
    name = (
        spec.design.response.columns[-2:][0] if spec.design.response.gives_bounds else spec.response
    )
    title = None if by is None else by if isinstance(by, str) else ""
    return survival_plots.survival(times, curves, name, title, ax)


def _fitted(fit: RegressionFit, rows: Block, times: Array) -> Array:
    rows = rows.take(sample_rows(len(rows), 1 + len(rows) // _ENOUGH_ROWS))
    with np.errstate(all="ignore"):
        each = fit.fitted.distribution(fit.fitted.natural(rows), rows.outcome, len(rows), True)
        return np.average(each.sf(times[:, None]), axis=1, weights=rows.weights)


def _steps(outcome: Outcome, weights: Array) -> tuple[Array, Array] | None:
    """Return the times at which the product-limit estimate falls, and its values from those on."""
    (time, upper), events = outcome.ends, outcome.exact
    if np.isfinite(upper[~events]).any():
        return None
    entry = np.broadcast_to(
        -np.inf if outcome.truncate_left is None else outcome.truncate_left, len(time)
    )
    times, places = np.unique(time, return_inverse=True)
    # A row is at risk after its entry, up to and at its exit.
    joining = np.bincount(np.searchsorted(times, entry, "right"), weights, len(times))
    leaving = np.bincount(places, weights)
    at_risk = joining.cumsum() - leaving.cumsum() + leaving
    return times, np.cumprod(1 - np.bincount(places, weights * events) / at_risk)
