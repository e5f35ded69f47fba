"""Draw figures from numbers that were computed elsewhere."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from matplotlib import colors

from mlereg.derivatives import Array
from mlereg.report.axes import (
    ACCENT,
    GREY,
    INK,
    figure,
    legend,
    level_axis,
    one_axes,
    plain,
    tidy,
    wrapped,
)

# Beyond this many rows, a density is shaded in place of points.
_MOST_POINTS = 5000
# A caterpillar plot draws so many levels, and names so many.
_MOST_LEVELS, _MOST_LABELS = 400, 60


def _interval(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}% interval"


def _cloud(ax: Any, x: Array, y: Array) -> None:
    """Show rows as points, or as a density where points would blot."""
    if len(x) <= _MOST_POINTS:
        alpha, many = float(np.clip(15 / np.sqrt(len(x)), 0.15, 0.8)), len(x) > 1000
        ax.scatter(x, y, s=7, color=GREY, alpha=alpha, linewidths=0, zorder=2, rasterized=many)
        return
    cells, edges = [], []
    for values in (x, y):
        low, high = np.quantile(values[:: len(values) // 50_000 + 1], [0.0005, 0.9995])
        low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
        if high - low < 120 and not (values[:5000] % 1).any():
            edge = np.arange(np.floor(low) - 0.5, high + 1)
        else:
            edge = np.linspace(low, high + 1e-9 * (high - low), 121)
        edges.append(edge)
        cell = np.floor((values - edge[0]) / (edge[1] - edge[0])) + 1
        cells.append(np.clip(cell, 0, len(edge)).astype(int))
    shape = len(edges[0]) + 1, len(edges[1]) + 1
    counts = np.bincount(np.ravel_multi_index(cells, shape), minlength=np.prod(shape))
    shades = colors.LinearSegmentedColormap.from_list("rows", ["#f0f0f0", GREY])
    inner = np.ma.masked_equal(counts.reshape(shape)[1:-1, 1:-1].T, 0)
    ax.pcolormesh(*edges, inner, cmap=shades, norm=colors.PowerNorm(0.5), zorder=0, rasterized=True)


def fan(
    x: pd.Series,
    y: pd.Series,
    exact: Array,
    grid: Any,
    centre: tuple[str, Array],
    bands: Mapping[float, Array],
    title: Sequence[str],
    ax: Any,
) -> Any:
    """Draw data under fitted bands. A list as `grid` holds a factor's levels."""
    ax, by_level = one_axes(ax), isinstance(grid, list)
    across = pd.Index(grid).get_indexer(x).astype(float) if by_level else x.to_numpy(float)
    places = level_axis(ax, grid) if by_level else grid
    distinct = np.unique(across[:_MOST_POINTS])
    if 1 < len(distinct) <= 60 and (by_level or len(x) <= _MOST_POINTS):
        # Rows that share a value are spread sideways, so that their number shows.
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
        across = across + np.diff(distinct).min() * jitter
    if exact.any():
        _cloud(ax, across[exact], y.to_numpy()[exact])
    if not exact.all():
        shown = np.flatnonzero(~exact)[:: 1 + (~exact).sum() // 1000]
        crosses = {"s": 12, "marker": "+", "color": ACCENT, "alpha": 0.6, "linewidths": 0.6}
        ax.scatter(across[shown], y.iloc[shown], label="censored", **crosses)
    for depth, level in enumerate(sorted(bands, reverse=True)):
        lower, upper = bands[level]
        alpha, label = 0.12 + 0.06 * depth, f"middle {level * 100:g}%"
        style = {"color": INK, "alpha": alpha, "linewidth": 0, "label": label, "zorder": 1}
        if by_level:
            ax.bar(places, upper - lower, 0.7, bottom=lower, **style)
        else:
            ax.fill_between(places, lower, upper, **style)
    line = {"color": INK, "linewidth": 2, "label": centre[0], "zorder": 3}
    if by_level:
        ax.hlines(centre[1], places - 0.35, places + 0.35, **line)
    else:
        ax.plot(places, centre[1], **line)
    ax.use_sticky_edges = False
    ax.margins(y=0.08)
    below = 0.5, -0.14 - 0.2 * (by_level and len(grid) > 8)
    legend(ax, "upper center", bbox_to_anchor=below, ncols=5)
    return tidy(ax, x.name, y.name, wrapped(ax, title))


def effect(
    name: str, grid: Any, table: pd.DataFrame, label: str, held: str, alpha: float, ax: Any
) -> Any:
    """Draw a prediction's estimate and interval along a grid."""
    ax = one_axes(ax)
    value, lower, upper = table[["mean", "mean_ci_lower", "mean_ci_upper"]].to_numpy().T
    if isinstance(grid, list):
        margins = [value - lower, upper - value]
        ax.errorbar(level_axis(ax, grid), value, margins, fmt="o", color=INK, capsize=3)
    else:
        ax.fill_between(grid, lower, upper, color=INK, alpha=0.2, linewidth=0)
        ax.plot(grid, value, color=INK, linewidth=2)
    interval = f"Estimate and {_interval(alpha)}"
    return tidy(ax, name, label, wrapped(ax, [f"{interval}, at {held}" if held else interval]))


def coefficients(panels: Mapping[str, pd.DataFrame], alpha: float, fig: Any) -> Any:
    """Draw each table's ``estimate`` between its columns 0 and 1."""
    heights = [len(table) + 1 for table in panels.values()]
    fig = fig or figure(6.4, min(0.3 * sum(heights) + 0.7 * len(panels) + 0.4, 60))
    axes = fig.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for ax, (caption, table) in zip(axes, panels.items(), strict=True):
        places = np.arange(len(table))
        ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        ax.hlines(places, table[0], table[1], color=INK)
        ax.plot(table["estimate"], places, "o", color=INK, markersize=4)
        ax.set_yticks(places, [plain(name) for name in table.index])
        ax.set_ylim(len(table) - 0.4, -0.6)
        tidy(ax, title=caption)
    axes[-1].set_xlabel(f"estimate and {_interval(alpha)}")
    return fig


def caterpillar(
    name: str, effects: pd.DataFrame, margins: pd.DataFrame, alpha: float, fig: Any
) -> Any:
    """Draw each column between its margins. Of very many levels, evenly spaced ranks are shown."""
    order = np.argsort(effects.iloc[:, 0].to_numpy(), stable=True)
    ranks = np.unique(np.linspace(0, len(order) - 1, _MOST_LEVELS).round().astype(int))
    labelled, width = len(order) <= _MOST_LABELS, effects.shape[1]
    fig = fig or figure(1.4 + 3.0 * width, max(0.17 * len(order) + 1.2, 2.4) if labelled else 4.8)
    axes = fig.subplots(1, width, sharey=True, squeeze=False)[0]
    for ax, column in zip(axes, effects, strict=True):
        value, margin = (each[column].to_numpy()[order[ranks]] for each in (effects, margins))
        ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        ax.hlines(
            ranks + 1,
            value - margin,
            value + margin,
            color=INK,
            alpha=0.9 if labelled else 0.3,
            linewidth=1,
        )
        ax.plot(value, ranks + 1, "o", color=INK, markersize=3.5 if labelled else 1.2)
        tidy(ax, f"effect and {_interval(alpha)}", title=column)
    if labelled:
        labels = [
            ":".join(map(str, x)) if isinstance(x, tuple) else x for x in effects.index[order]
        ]
        axes[0].set_yticks(ranks + 1, list(map(plain, labels)), fontsize="small")
    axes[0].set_ylabel(plain(name if labelled else f"{name}, by rank"))
    return fig


def profile(table: pd.DataFrame, name: str, ends: Sequence[float], alpha: float, ax: Any) -> Any:
    """Draw the columns ``llf`` and ``wald``, each less its maximum, and the profile's interval."""
    ax, values = one_axes(ax), table["value"].to_numpy()
    ax.plot(values, table["llf"], color=INK, linewidth=2, label="profile")
    if "wald" in table:
        ax.plot(values, table["wald"], "--", color=GREY, linewidth=1, label="Wald approximation")
    cut = -(special.ndtri(alpha / 2) ** 2) / 2
    shown = np.clip(ends, values[0], values[-1])
    ticks = {"marker": "|", "markersize": 10, "markevery": np.isfinite(ends).tolist()}
    ax.plot(shown, [cut, cut], color=ACCENT, label=_interval(alpha), **ticks)
    ax.set_ylim(min(-6, 1.2 * cut), 0.3)
    legend(ax, "lower center")
    return tidy(ax, name, "log-likelihood, less its maximum")


def diagnostics(
    residuals: Array, weights: Array, size: float, fitted: Array, label: str, fig: Any, spare: bool
) -> Any:
    """Draw three checks of quantile residuals that stand for `size` observations.

    With `spare`, the figure's last axes are left for another check.
    """
    fig = fig or (figure(8.0, 6.4) if spare else figure(10.5, 3.4))
    worm, spread, histogram, *_ = np.ravel(fig.subplots(2, 2) if spare else fig.subplots(1, 3))
    _worm(worm, residuals, weights, size)
    _spread(spread, np.abs(residuals), weights, fitted, label)
    bins = int(np.clip(np.sqrt(size) / 2, 5, 20))
    cell = np.minimum(special.ndtr(residuals) * bins, bins - 1).astype(int)
    density = np.bincount(cell, weights, bins) * bins / weights.sum()
    margin = 1.96 * np.sqrt((bins - 1) / size)
    histogram.bar((np.arange(bins) + 0.5) / bins, density, 0.94 / bins, color=INK, alpha=0.6)
    histogram.axhspan(1 - margin, 1 + margin, color=GREY, alpha=0.25, linewidth=0)
    histogram.axhline(1, color=GREY, linewidth=0.8)
    tidy(histogram, "probability integral transform", "density", "PIT: should be level")
    return fig


def _worm(ax: Any, residuals: Array, weights: Array, size: float) -> None:
    order = np.argsort(residuals)
    shares = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    if len(order) > 1000:
        # Evenly spaced on the normal scale, so that the tails keep their every point.
        low, high = special.ndtri(shares[[0, -1]])
        wanted = special.ndtr(np.linspace(low, high, 1000))
        chosen = np.unique(np.minimum(np.searchsorted(shares, wanted), len(order) - 1))
        order, shares = order[chosen], shares[chosen]
    expected = special.ndtri(shares)
    margin = 1.96 * np.sqrt(2 * np.pi * shares * (1 - shares) / size) * np.exp(expected**2 / 2)
    ax.fill_between(expected, -margin, margin, color=GREY, alpha=0.25, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(expected, residuals[order] - expected, ".", color=INK, markersize=3)
    title = "Worm: should stay in the band"
    tidy(ax, "normal quantile", "residual less its expected value", title)


def _spread(ax: Any, sizes: Array, weights: Array, fitted: Array, label: str) -> None:
    _cloud(ax, fitted, sizes)
    bins = int(np.clip(len(fitted) // 40, 2, 20))
    edges = np.quantile(fitted[:: len(fitted) // 50_000 + 1], np.linspace(0, 1, bins + 1)[1:-1])
    cell = np.searchsorted(edges, fitted)
    totals = np.bincount(cell, weights)
    centres = np.bincount(cell, weights * fitted)[totals > 0] / totals[totals > 0]
    means = np.bincount(cell, weights * sizes)[totals > 0] / totals[totals > 0]
    ax.axhline(np.sqrt(2 / np.pi), color=ACCENT, linewidth=1, linestyle="--", label="expected")
    ax.plot(centres, means, "o-", color=INK, markersize=3, label="mean", zorder=3)
    legend(ax, "upper right")
    tidy(ax, label, "size of the quantile residual", "Spread: should be level")
