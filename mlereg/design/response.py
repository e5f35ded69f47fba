"""Check the response and its limits against the family, and turn them into an `Outcome`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.arguments import CENSOR, TRUNCATE, constant_name
from mlereg.errors import DataError, counted, listing
from mlereg.families.base import REAL, TRIALS, Family
from mlereg.families.linked import Outcome
from mlereg.formula.factors import Factor
from mlereg.formula.functions import BINOMIAL, Bounds
from mlereg.frames.columns import Table, is_numeric

_DIGITS = 9  # a computed limit that is whole to these decimals is meant as whole
SUCCESSES = f"For a count of successes, write {BINOMIAL}"
# Rows further from a limit than this share of the largest response are not worth a closer look.
_NEAR = 1e-3
# A short decimal such as 7 or 0.5 is no sign of single precision.
_SHORT_DECIMALS = 5


def limits_of(values: Mapping[str, Any], family: Family) -> Outcome:
    """Gather the limits, variance weights and constants in `values`: numbers, or one per row."""
    censor, (left, right) = _pair(values, CENSOR), _pair(values, TRUNCATE)
    if left is not None:
        if family.support.discrete:
            # Counts lie strictly between the limits; the engine's intervals are (left, right].
            left, right = np.floor(np.round(left, _DIGITS)), np.ceil(np.round(right, _DIGITS)) - 1
        left, right = _open_ends(left, right, family)
    return Outcome(
        censor_left=censor[0],
        censor_right=censor[1],
        truncate_left=left,
        truncate_right=right,
        var_weights=values.get("var_weights"),
        constants=_constants(values, family),
    )


def _constants(values: Mapping[str, Any], family: Family) -> dict[str, Array]:
    names = {column: constant_name(column) for column in family.columns}
    constants = {column: np.asarray(values[k])[()] for column, k in names.items() if k in values}
    for column, given in constants.items():
        _refuse(names[column], "is not finite", ~np.isfinite(given), given, "Correct those rows")
    if (trials := constants.get(TRIALS)) is not None:
        wrong = (trials < 0) | (trials != np.floor(trials))
        _refuse(TRIALS, "is not a whole number from 0 up", wrong, trials, "It counts the trials")
    return constants


def _pair(values: Mapping[str, Any], keys: tuple[str, str]) -> tuple[Any, Any]:
    if not any(key in values for key in keys):
        return None, None
    left, right = values.get(keys[0], -np.inf), values.get(keys[1], np.inf)
    if np.any(crossed := left >= right):
        where = f"in {counted(np.sum(crossed))}" if np.ndim(crossed) else f"for ({left}, {right})"
        raise DataError(f"{keys[0].split()[0]}= needs left below right, which fails {where}.")
    return left, right


def _open_ends(lower: Any, upper: Any, family: Family) -> tuple[Any, Any]:
    """Treat an end that cuts off nothing as open."""
    support = family.support
    idle = lower < support.lower if support.weighs_lower else lower <= support.lower
    return np.where(idle, -np.inf, lower)[()], np.where(upper >= support.upper, np.inf, upper)[()]


def observe(name: str, value: Any, limits: Outcome, family: Family) -> Outcome:
    """Combine the response, numbers or `Bounds`, with its limits."""
    bounded = isinstance(value, Bounds)
    lower, upper = value[:2] if bounded else (value, value)
    if bounded and np.isfinite(value.entry).any():
        left, right = _open_ends(value.entry, np.inf, family)
        if limits.truncate_left is not None:
            left, right = np.maximum(left, limits.truncate_left), limits.truncate_right
        limits = replace(limits, truncate_left=left, truncate_right=right)
    if bounded and (swapped := lower > upper).any():
        _refuse(name, "has its lower end above its upper", swapped, lower, "Swap or correct them")
    if limits.censor_left is not None:
        left, right = limits.censor_left, limits.censor_right
        below, above = upper <= left, lower >= right
        lower = np.where(below, -np.inf, np.where(above, right, lower))
        upper = np.where(above, np.inf, np.where(below, left, upper))
    elif not bounded:
        _check_exact(name, value, limits, family)
        return replace(limits, y=value)
    exact = lower == upper
    _check_exact(name, lower[exact], limits.take(exact), family)
    if exact.all():
        return replace(limits, y=np.array(lower))
    stated = np.where(np.isfinite(lower), lower, upper)
    window = limits.between(lower, upper)
    lower, upper = window.lower, window.upper
    support = family.support
    empty = ~exact & (np.maximum(lower, support.lower) >= np.minimum(upper, support.upper))
    empty &= ~(support.has_mass(upper) & (lower < upper))
    problem = f"is censored to a range that the {family.name} family or truncate= rules out"
    _refuse(name, problem, empty, stated, "Check the limits")
    opened = _open_ends(lower, upper, family)
    lower, upper = np.where(exact, lower, opened[0]), np.where(exact, upper, opened[1])
    return replace(limits, y=_stand_in(lower, upper), lower=lower, upper=upper)


def _stand_in(lower: Array, upper: Array) -> Array:
    """Return a finite value in each interval, for starting values and plots."""
    low = np.where(np.isfinite(lower), lower, upper)
    high = np.where(np.isfinite(upper), upper, lower)
    known = np.isfinite(low)
    y = np.full(len(low), np.median(low[known]) if not known.all() and known.any() else 0.5)
    y[known] = (low[known] + high[known]) / 2
    return y


def _check_exact(name: str, y: Array, limits: Outcome, family: Family) -> None:
    support = family.support
    if support is not REAL and not (inside := support.holds(y)).all():
        problem = f"is outside the {family.name} family's support ({support.description})"
        remedy = "Choose another family, or leave those rows out with subset="
        if family.support.binary:
            condition = f"For two outcomes, write a condition, as in I({name} == {y.max():g}) ~ x"
            remedy = f"{condition}. {SUCCESSES}"
        remedy = _other_model(y, family) or remedy
        _refuse(name, problem, ~inside, y, remedy)
    if (trials := limits.constants.get(TRIALS)) is not None:
        remedy = "The response counts successes, and trials= counts successes and failures together"
        _refuse(name, "has more successes than trials", y > trials, y, remedy)
    if limits.truncate_left is not None:
        left, right = limits.truncate_left, limits.truncate_right
        outside = (y > right) | np.where(support.has_mass(y), y <= left, y < left)
        remedy = "A truncated sample has no such rows: drop them with subset=, or use censor="
        _refuse(name, "is outside the limits of truncate=", outside, y, remedy)


def _other_model(y: Array, family: Family) -> str | None:
    """Name the keyword that would admit these responses, if there is one."""
    support, shares = family.support, 0 <= y.min() <= y.max() <= 1
    if shares and (support.binary or TRIALS in family.columns):
        return f"{SUCCESSES}. For shares without trials, use family='binomial' with quasi=True"
    if support.discrete and y.min() >= 0 and (y % 1).any() and not support.binary:
        return "To model the mean of any numbers from 0 up, use family='poisson' with quasi=True"
    if support.lower >= 0 and (support.holds(y) | (y == 0)).all():
        return "To model the zeros apart, add hurdle='~ 1'; or leave them out with subset="
    return None


def _refuse(name: str, problem: str, rows: Array, values: Array, remedy: str) -> None:
    """Refuse the flagged `rows`, if there are any."""
    if rows.any():
        rows, values = np.atleast_1d(rows, values)
        found = f"{counted(rows.sum())}, with values such as {listing(np.unique(values[rows]), 3)}"
        raise DataError(f"{name} {problem} in {found}. {remedy}.")


def snapped(response: Factor, table: Table, value: Any, limits: Outcome) -> Any:
    """Put the response's `value`, numbers or `Bounds`, on a limit that it misses by rounding."""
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
