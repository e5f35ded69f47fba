"""Draw survival curves."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.report.axes import colours, legend, one_axes, plain, tidy


def survival(
    times: Array,
    curves: Mapping[Hashable, tuple[Array, tuple[Array, Array] | None]],
    name: str,
    by: str | None,
    ax: Any,
) -> Any:
    """Draw each group's fitted curve, over any steps."""
    ax = one_axes(ax)
    for (level, (fitted, steps)), colour in zip(curves.items(), colours(len(curves)), strict=True):
        if steps is not None:
            x, y = np.append(times[0], steps[0]), np.append(1.0, steps[1])
            ax.step(x, y, where="post", color=colour, linewidth=0.9, alpha=0.7)
        ax.plot(times, fitted, color=colour, linewidth=2, label=plain(level))
    if by is not None:
        legend(ax, "best", title=plain(by))
    ax.set_ylim(0, 1.02)
    stepped = any(steps is not None for _, steps in curves.values())
    return tidy(
        ax, name, "share surviving", "Fitted survival" + ", over the Kaplan-Meier steps" * stepped
    )
