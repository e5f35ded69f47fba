"""Put a response on its limit where only rounding parts the two."""

from contextlib import suppress
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import DataError
from mlereg.families.linked import Outcome
from mlereg.formula.factors import Factor
from mlereg.formula.functions import Bounds
from mlereg.frames.columns import Table, is_numeric

# Rows further from a limit than this share of the largest response are not worth a closer look.
_NEAR = 1e-3
# A short decimal such as 7 or 0.5 is no sign of single precision.
_SHORT_DECIMALS = 5


def snapped(response: Factor, table: Table, value: Any, limits: Outcome) -> Any:
    """Return the response's `value`, numbers or `Bounds`, with such rows on their limit."""
    pairs = limits.censor_left, limits.censor_right, limits.truncate_left, limits.truncate_right
    finite = [limit for limit in pairs if limit is not None and np.isfinite(limit).any()]
    if not finite:
        return value
    ends = np.atleast_2d(value)
    with np.errstate(all="ignore"):
        reach = _NEAR * np.abs(ends).max(where=np.isfinite(ends), initial=0.0)
        for limit in finite:
            gaps = np.abs(ends - limit)
            if len(rows := np.flatnonzero(((gaps > 0) & (gaps < reach)).any(axis=0))):
                at = np.broadcast_to(limit, len(table))[rows]
                slack = _rounding(at, _is_single(limit) & ~_is_short(at))
                slack = slack + _inherited(response, table, rows)
                ends = ends.copy()
                ends[:, rows] = np.where(gaps[:, rows] < slack, at, ends[:, rows])
    return Bounds(*ends) if isinstance(value, Bounds) else ends[0]


def _is_single(values: Any) -> Any:
    """Whether the values passed through float32, whatever their dtype is by now."""
    return np.all((np.asarray(values, np.float32) == np.asarray(values)) | np.isnan(values))


def _is_short(values: Array) -> Array:
    return np.round(values, _SHORT_DECIMALS) == values


def _rounding(values: Array, single: Any) -> Array:
    """Bound the error: half a last digit if merely stored, and a few if perhaps computed."""
    coarse = np.spacing(np.abs(values).astype(np.float32)) * np.where(_is_short(values), 0.5, 2)
    return np.where(single, coarse, 8 * np.spacing(np.abs(values)))


def _inherited(response: Factor, table: Table, rows: Array) -> Any:
    """Return how far the rounding of its columns can move the response on these rows."""
    part, within = (table.take(rows), slice(None)) if response.rowwise else (table, rows)
    total: Any = 0.0
    for name in response.columns:
        if not is_numeric(x := part.columns[name]) or x.dtype != np.float64:
            continue
        step = np.nan_to_num(np.sign(x) * _rounding(x, _is_single(table.columns[name])))
        with suppress(DataError):  # a column that cannot move, such as Surv's event
            moved = [response.evaluate(part.assign({name: x - i * step})) for i in range(3)]
            if isinstance(moved[0], np.ndarray | Bounds):
                # The smaller of two steps, since one of them may cross a jump.
                change = np.abs(np.diff(np.array(moved), axis=0)).min(axis=0)
                total = total + np.nan_to_num(change[..., within], posinf=0.0)
    return total
