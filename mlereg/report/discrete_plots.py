"""Draw the figures that suit counts and ordered answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib import colormaps

from mlereg.derivatives import Array
from mlereg.report.axes import ACCENT, GREY, INK, legend, level_axis, one_axes, plain, tidy


def stacked(
    name: str, grid: Any, shares: Array, labels: Sequence[Any], response: str, title: str, ax: Any
) -> Any:
    """Stack each category's probability along a grid, the lowest category at the bottom."""
    ax = one_axes(ax)
    places = level_axis(ax, grid) if isinstance(grid, list) else grid
    colours, bottoms = (
        colormaps["viridis"](np.linspace(0.1, 0.95, len(labels))),
        shares.cumsum(0) - shares,
    )
    layers = []
    for share, bottom, colour in zip(shares, bottoms, colours, strict=True):
        style = {"color": colour, "edgecolor": "white", "linewidth": 0.5}
        if isinstance(grid, list):
            layers.append(ax.bar(places, share, 0.7, bottom=bottom, **style))
        else:
            layers.append(
                ax.fill_between(
                    places, bottom, bottom + share, facecolor=style.pop("color"), **style
                )
            )
            ax.margins(x=0)
    ax.set_ylim(0, 1)
    entries = {"handles": layers[::-1], "labels": [plain(label) for label in labels][::-1]}
    legend(
        ax,
        "center left",
        bbox_to_anchor=(1, 0.5),
        title=plain(response),
        ncols=1 + len(labels) // 16,
        **entries,
    )
    return tidy(ax, name, "probability", title)


def rootogram(tops: Array, observed: Array, expected: Array, response: str, ax: Any) -> Any:
    """Hang the observed frequencies from the expected, on a root scale (Tukey, 1977).

    Each bin holds the counts up to its one of `tops`.
    """
    ax, step = one_axes(ax), tops[1] - tops[0] if len(tops) > 1 else 1
    places, heights, curve = tops - (step - 1) / 2, np.sqrt(observed), np.sqrt(expected)
    ax.bar(places, heights, 0.85 * step, curve - heights, color=INK, alpha=0.6, label="observed")
    ax.plot(places, curve, ".-", color=ACCENT, linewidth=1, label="expected")
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.locator_params("x", nbins=8, integer=True)
    ax.use_sticky_edges = False
    legend(ax, "best")
    return tidy(ax, response, "root of the frequency", "Rootogram: should end at 0")
