"""The look that all figures share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib import colormaps

from mlereg.derivatives import Array
from mlereg.errors import DataError

INK, ACCENT, GREY = "#1f4e79", "#c0504d", "#595959"


def plain(text: Any) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")


def colours(count: int) -> list[Any]:
    """Return colours that tell so many lines apart, also for the colour-blind."""
    own = [INK, ACCENT, "#009e73", "#e69f00", "#56b4e9", "#cc79a7"]
    return (
        own[:count] if count <= len(own) else list(colormaps["viridis"](np.linspace(0, 0.9, count)))
    )


def tidy(ax: Any, xlabel: str = "", ylabel: str = "", title: str = "") -> Any:
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    ax.set_title(plain(_wrapped(ax, title.splitlines())), loc="left", fontsize="medium")
    return ax.figure


def _wrapped(ax: Any, lines: Sequence[str]) -> str:
    """Break a title to the axes' width, at about 13 letters an inch, and never inside "a = b"."""
    width = max(14, int(13 * ax.bbox.width / ax.figure.dpi))
    joined = (textwrap.fill(line.replace(" = ", "\0=\0"), width) for line in lines)
    return "\n".join(joined).replace("\0", " ")


def legend(ax: Any, place: str, **options: Any) -> None:
    ax.legend(loc=place, frameon=False, fontsize="small", **options)


def figure(width: float, height: float) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('Plots need matplotlib: install mlereg with the extra "plot".') from error
    return pyplot.figure(figsize=(width, height), layout="constrained")


def one_axes(ax: Any) -> Any:
    return ax or figure(6.4, 4.2).subplots()


def panels(ax: Any, count: int) -> list[Any]:
    """Return the user's axes, or new ones that share their scales."""
    if ax is not None and np.size(ax) != count:
        raise DataError(f"This plot has {count} panels, so ax= needs as many axes.")
    if ax is not None or count == 1:
        return [one_axes(each) for each in np.ravel(ax)]
    across = 2 if count in (2, 4) else 3
    down = -(-count // across)
    grid = figure(4.6 * across, 4.0 * down).subplots(down, across, sharex=True, sharey=True).ravel()
    for spare in grid[count:]:
        spare.remove()
    return list(grid[:count])


def level_axis(ax: Any, levels: Sequence[Any]) -> Array:
    places = np.arange(len(levels))
    shown = range(0, len(levels), 1 + len(levels) // 40)
    crowded = sum(len(str(levels[i])) for i in shown) > 60
    ax.set_xticks(shown, [plain(levels[i]) for i in shown], rotation=90 * crowded)
    ax.set_xlim(-0.6, len(levels) - 0.4)
    return places
