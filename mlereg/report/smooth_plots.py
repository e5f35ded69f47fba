"""Draw smooths."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlereg.derivatives import Array
from mlereg.report.axes import GREY, INK, colours, figure, legend, plain, tidy

_MOST_MARKS = 1000


class Curve(NamedTuple):
    values: Array
    margins: Array


class Panel(NamedTuple):
    """One term's `curves` by level, on a grid of its variables' `lines`, and the rows `seen`."""

    title: str
    variables: list[str]
    label: str
    lines: list[Array]
    curves: Mapping[Hashable, Curve]
    seen: list[Array]


def smooths(panels: Sequence[Panel], alpha: float, fig: Any) -> Any:
    """Draw a panel for each term, and for a surface one for each level."""
    drawn = [
        each
        for panel in panels
        for each in (
            [panel._replace(curves={k: x}) for k, x in panel.curves.items()]
            if panel.lines[1:]
            else [panel]
        )
    ]
    across = min(len(drawn), 2 if len(drawn) == 4 else 3)
    down = -(-len(drawn) // across)
    fig = fig or figure(max(4.0 * across, 5.5), 3.3 * down + 0.3)
    for i, panel in enumerate(drawn):
        ax = fig.add_subplot(down, across, i + 1)
        seen = [each[:: 1 + len(each) // _MOST_MARKS] for each in panel.seen]
        (_surface if panel.lines[1:] else _curves)(ax, panel._replace(seen=seen))
    if any(len(panel.lines) == 1 for panel in drawn):
        fig.supxlabel(
            f"Bands are pointwise {100 * (1 - alpha):g}% intervals.", fontsize="small", color=GREY
        )
    return fig


def _curves(ax: Any, panel: Panel) -> None:
    (line,), pairs = panel.lines, zip(panel.curves.items(), colours(len(panel.curves)), strict=True)
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    for (level, (values, margins)), colour in pairs:
        ax.fill_between(
            line, values - margins, values + margins, color=colour, alpha=0.2, linewidth=0
        )
        ax.plot(line, values, color=colour, linewidth=2, label=plain(level))
    for x in panel.seen:
        ax.vlines(
            x, 0, 0.03, transform=ax.get_xaxis_transform(), color=GREY, alpha=0.4, linewidth=0.6
        )
    if len(panel.curves) > 1:
        legend(ax, "best", ncols=1 + len(panel.curves) // 7)
    tidy(ax, panel.variables[0], panel.label, panel.title)


def _surface(ax: Any, panel: Panel) -> None:
    ((level, curve),) = panel.curves.items()
    heights = curve.values.reshape(len(panel.lines[1]), -1)
    most = np.abs(heights).max()
    filled = ax.contourf(*panel.lines, heights, 12, cmap="RdBu_r", vmin=-most, vmax=most)
    ax.figure.colorbar(filled, ax=ax, label=plain(panel.label))
    if panel.seen:
        ax.scatter(*panel.seen, s=2, color=INK, alpha=0.3, linewidths=0)
    tidy(
        ax,
        panel.variables[0],
        panel.variables[1],
        panel.title + ("" if level is None else f": {level}"),
    )
