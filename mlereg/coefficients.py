"""Coefficients given by name or by position."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, listing, nearest


def position_of(name: Any, names: Sequence[Any]) -> int:
    """Find a coefficient by its name or its position."""
    if name in names:
        return list(names).index(name)
    if isinstance(name, int | np.integer) and -len(names) <= name < len(names):
        return int(name) % len(names)
    raise DataError(f"There is no coefficient {name!r}. {nearest(name, names)}")


def by_position(values: Any, names: Sequence[Any], argument: str) -> dict[int, float]:
    """Resolve a dict of finite values for some coefficients."""
    if not isinstance(values, Mapping | pd.Series):
        raise DataError(f"{argument} must be a dict such as {{{names[-1]!r}: 0}}, not {values!r}.")
    numbers = _finite([value for _, value in values.items()], argument)
    return {
        position_of(name, names): float(x) for name, x in zip(values.keys(), numbers, strict=True)
    }


def in_order(values: Any, names: Sequence[Any], argument: str) -> Array:
    """Resolve one value for each coefficient: by name where they have names."""
    if isinstance(values, Mapping | pd.Series):
        given = by_position(values, names, argument)
        if absent := [name for i, name in enumerate(names) if i not in given]:
            raise DataError(f"{argument} lacks {listing(absent)}.")
        return np.array([given[i] for i in range(len(names))])
    array = _finite(values, argument)
    if array.shape != (len(names),):
        raise DataError(
            f"{argument} needs {len(names)} values, for {listing(names, 8)}; got {array.size}."
        )
    return array


def _finite(values: Any, argument: str) -> Array:
    try:
        array = np.atleast_1d(np.array(values, float))
    except (TypeError, ValueError) as error:
        raise DataError(f"{argument} must hold numbers: {error}.") from error
    if (bad := array[~np.isfinite(array)]).size:
        raise DataError(f"{argument} must be finite, but holds {listing(bad)}.")
    return array
