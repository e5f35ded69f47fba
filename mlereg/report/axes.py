"""The look that all figures share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlereg.derivatives import Array

INK, ACCENT, GREY = "#1f4e79", "#c0504d", "#595959"


def plain(text: Any) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")


def tidy(ax: Any, xlabel: str = "", ylabel: str = "", title: str = "") -> Any:
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    ax.set_title(plain(title), loc="left", fontsize="medium")
    return ax.figure


def wrapped(ax: Any, lines: Sequence[str]) -> str:
    """Break a title to the axes' width, at about 14 letters an inch, and never inside "a = b"."""
    width = max(30, int(14 * ax.bbox.width / ax.figure.dpi))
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


def level_axis(ax: Any, levels: Sequence[Any]) -> Array:
    places = np.arange(len(levels))
    shown = range(0, len(levels), 1 + len(levels) // 40)
    crowded = sum(len(str(levels[i])) for i in shown) > 60
    ax.set_xticks(shown, [plain(levels[i]) for i in shown], rotation=90 * crowded)
    ax.set_xlim(-0.6, len(levels) - 0.4)
    return places
