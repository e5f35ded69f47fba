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
    colours,
    figure,
    legend,
    level_axis,
    one_axes,
    plain,
    tidy,
)

# Beyond this many rows, a density is shaded in place of points.
_MOST_POINTS = 5000
# A caterpillar plot draws so many levels, and names so many.
_MOST_LEVELS, _MOST_LABELS = 400, 60


def _interval(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}% interval"


def cloud(ax: Any, x: Array, y: Array) -> None:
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


def _rows(ax: Any, x: pd.Series, y: pd.Series, exact: Array, grid: Any) -> Array:
    """Draw the data, and return the grid's places."""
    by_level = isinstance(grid, list)
    across = pd.Index(grid).get_indexer(x).astype(float) if by_level else x.to_numpy(float)
    places = level_axis(ax, grid) if by_level else grid
    distinct = np.unique(across[:_MOST_POINTS])
    if 1 < len(distinct) <= 60 and (by_level or len(x) <= _MOST_POINTS):
        # Rows that share a value are spread sideways, so that their number shows.
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
        across = across + np.diff(distinct).min() * jitter
    if exact.any():
        cloud(ax, across[exact], y.to_numpy()[exact])
    if not exact.all():
        shown = np.flatnonzero(~exact)[:: 1 + (~exact).sum() // 1000]
        crosses = {"s": 12, "marker": "+", "color": ACCENT, "alpha": 0.6, "linewidths": 0.6}
        ax.scatter(across[shown], y.iloc[shown], label="censored", **crosses)
    return places


def centiles(
    x: pd.Series,
    y: pd.Series,
    exact: Array,
    grid: Any,
    lines: Mapping[float, Array],
    title: Sequence[str],
    ax: Any,
) -> Any:
    """Draw data under a line for each quantile, labelled at its right end."""
    places, shares = _rows(ax, x, y, exact, grid), list(lines)
    for low, high in zip(shares[: len(shares) // 2], shares[::-1], strict=False):
        ax.fill_between(places, lines[low], lines[high], color=INK, alpha=0.06, linewidth=0)
    for share, line in lines.items():
        style = {"linewidth": 2.0 if share == 0.5 else 1.0, "marker": "o" * isinstance(grid, list)}
        ax.plot(places, line, color=INK, zorder=3, **style)
    # Labels keep a line's height apart, around the middle one.
    ends = np.array([line[-1] for line in lines.values()])
    gaps = np.fmax(
        np.diff(ends), 11 * np.ptp(ax.get_ylim()) * ax.figure.dpi / (72 * ax.bbox.height)
    )
    heights = np.append(0, gaps.cumsum())
    for share, height in zip(
        shares, heights - heights[len(ends) // 2] + ends[len(ends) // 2], strict=True
    ):
        words = {"color": INK, "fontsize": "small", "va": "center", "annotation_clip": False}
        ax.annotate(
            _ordinal(100 * share), (places[-1], height), (4, 0), textcoords="offset points", **words
        )
    ax.set_xlim(right=places[-1] + 0.1 * np.ptp(places))
    ax.grid(color=GREY, alpha=0.15, linewidth=0.5)
    return tidy(ax, x.name, y.name, "\n".join(title))


def _ordinal(number: float) -> str:
    text = f"{number:g}"
    return text + (
        "th" if text[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(text[-1], "th")
    )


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
    places, by_level = _rows(ax, x, y, exact, grid), isinstance(grid, list)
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
    return tidy(ax, x.name, y.name, "\n".join(title))


def effect(
    name: str,
    grid: Any,
    tables: Mapping[Any, pd.DataFrame],
    label: str,
    held: str,
    by: str | None,
    alpha: float,
    ax: Any,
) -> Any:
    """Draw each prediction's estimate and interval along a grid."""
    ax = one_axes(ax)
    shifts = 0.5 * (np.arange(len(tables)) + 0.5) / len(tables) - 0.25
    for (key, table), colour, shift in zip(
        tables.items(), colours(len(tables)), shifts, strict=True
    ):
        value, lower, upper = table[["mean", "mean_ci_lower", "mean_ci_upper"]].to_numpy().T
        style = {"color": colour, "label": plain(key)}
        if isinstance(grid, list):
            margins = [value - lower, upper - value]
            ax.errorbar(level_axis(ax, grid) + shift, value, margins, fmt="o", capsize=3, **style)
        else:
            ax.fill_between(grid, lower, upper, color=colour, alpha=0.2, linewidth=0)
            ax.plot(grid, value, linewidth=2, **style)
    if by is not None:
        legend(ax, "best", title=plain(by))
    interval = f"Estimate and {_interval(alpha)}"
    return tidy(ax, name, label, f"{interval}, at {held}" if held else interval)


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
