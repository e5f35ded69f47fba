"""Parameters in named blocks, which the user's functions get as a dict of arrays."""

from collections.abc import Hashable, Mapping
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array

# For each block's name, its shape, and the labels that it had as a Series.
type Blocks = dict[Hashable, tuple[tuple[int, ...], list[Hashable] | None]]


def blocks_of(start: Any) -> Blocks | None:
    """Return None for a start of plain numbers."""
    if not (isinstance(start, Mapping) and any(map(np.ndim, start.values()))):
        return None
    return {
        k: (np.shape(x), x.index.tolist() if isinstance(x, pd.Series) else None)
        for k, x in start.items()
    }


def names_in(blocks: Blocks, block: Hashable) -> list[Hashable]:
    shape, labels = blocks[block]
    places = labels or [", ".join(map(str, place)) for place in np.ndindex(shape)]
    return [f"{block}[{place}]" for place in places] if shape else [block]


def as_dict(blocks: Blocks, point: Array) -> dict[Hashable, Any]:
    parts = np.split(point, np.cumsum([prod(shape) for shape, _ in blocks.values()])[:-1])
    return {
        name: part.reshape(shape)[()] if labels is None else pd.Series(part, labels)
        for (name, (shape, labels)), part in zip(blocks.items(), parts, strict=True)
    }


def spread(blocks: Blocks | None, given: Any, whole: bool = False) -> Any:
    """Give each parameter of a block that a dict names its own value, or if `whole` all of it."""
    if blocks is None or not isinstance(given, Mapping):
        return given
    found = {}
    for key, value in given.items():
        if key not in blocks:
            found[key] = value
            continue
        (shape, labels), names = blocks[key], names_in(blocks, key)
        value = value.reindex(labels) if labels and isinstance(value, pd.Series) else value
        found |= (
            dict.fromkeys(names, value)
            if whole
            else zip(names, np.broadcast_to(value, shape).ravel(), strict=True)
        )
    return found


def flat_gradient(blocks: Blocks, gradient: Mapping[Hashable, Any]) -> Array:
    """Join the blocks' slopes, which may each have a first axis of observations."""
    parts = ((np.asarray(gradient[name], float), len(shape)) for name, (shape, _) in blocks.items())
    return np.concatenate([x.reshape(*x.shape[: x.ndim - ndim], -1) for x, ndim in parts], axis=-1)
