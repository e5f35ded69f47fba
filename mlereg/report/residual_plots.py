"""Draw checks of quantile residuals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from mlereg.derivatives import Array
from mlereg.report.axes import (
    ACCENT,
    GREY,
    INK,
    figure,
    legend,
    tidy,
)
from mlereg.report.plots import cloud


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


def worms(groups: Mapping[str, tuple[Array, Array, float]], fig: Any) -> Any:
    """Draw a worm plot of each group's residuals, weights and size."""
    across = 2 if len(groups) in (2, 4) else min(len(groups), 3)
    down = -(-len(groups) // across)
    fig = fig or figure(3.6 * across + 0.4, 2.7 * down + 0.6)
    axes = fig.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for ax, (title, parts) in zip(axes, groups.items(), strict=False):
        _worm(ax, *parts)
        tidy(ax, title=title)
    for spare in axes[len(groups) :]:
        spare.remove()
    fig.suptitle("Worms: each should stay in its band", fontsize="medium")
    fig.supxlabel("normal quantile", fontsize="medium")
    fig.supylabel("residual less its expected value", fontsize="medium")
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
    cloud(ax, fitted, sizes)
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
