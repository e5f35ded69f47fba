"""Teach stateful transforms, and foresee how wide they will be."""

import inspect
from contextlib import suppress
from dataclasses import replace
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import DataError, counted
from mlereg.formula.factors import Factor
from mlereg.formula.functions import HELPERS, Center, Moments
from mlereg.formula.levels import MOST_COLUMNS
from mlereg.frames.columns import Table

BS, CR, CC, TE = (HELPERS[name].__patsy_stateful_transform__ for name in ("bs", "cr", "cc", "te"))
# A user's transform can learn frequencies only from repeated rows.
_MOST_REPEATS = 5e7


def teach_at_once(
    frequencies: Array | None, factor: Factor, site: int, transform: Any, args: Any, kwargs: Any
) -> None:
    """Teach a transform from rows that are all at hand, as if repeated by their frequencies."""
    if isinstance(transform, Center):
        transform.moments = Moments.of(args[0], frequencies)
    else:
        if frequencies is not None and not (frequencies % 1).any():
            args, kwargs = _weighted(transform, args, kwargs, frequencies)
        _memorize(transform, args, kwargs)
    factor.transforms[site] = transform


def _memorize(transform: Any, args: Any, kwargs: Any) -> Any:
    transform.memorize_chunk(*args, **kwargs)
    transform.memorize_finish()
    return transform


def _named(transform: Any, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """Split a spline's arguments into its data and its options, with their defaults."""
    if isinstance(transform, TE):
        return args, kwargs
    bound = inspect.signature(transform.memorize_chunk).bind(*args, **kwargs)
    bound.apply_defaults()
    return [bound.arguments.pop("x")], dict(bound.arguments)


def _weighted(transform: Any, args: Any, kwargs: Any, frequencies: Array) -> tuple[Any, Any]:
    """Return arguments that teach what the repeated rows would."""
    if not isinstance(transform, (BS, CR, CC, TE)):
        if frequencies.sum() > _MOST_REPEATS:
            raise DataError(
                f"it would learn from the {counted(frequencies.sum())} that freq_weights stand "
                "for. Compute its columns beforehand"
            )
        rows = np.repeat(np.arange(len(frequencies)), frequencies.astype(int))
        per_row = frequencies.shape
        return [np.asarray(a)[rows] if np.shape(a)[:1] == per_row else a for a in args], kwargs
    data, options = _named(transform, args, kwargs)
    df = options.get("df")
    if isinstance(transform, BS) and df is not None and options["knots"] is None:
        inner = max(df - options["degree"] - options["include_intercept"], 0)
        shares = np.linspace(0, 1, inner + 2)[1:-1]
        return data, options | {"knots": _quantiles(np.ravel(data[0]), frequencies, shares)}
    # The other splines put knots among the distinct values, so only their centring is weighted.
    if isinstance(options.get("constraints"), str) and options["constraints"] == "center":
        free = options | {"constraints": None} | ({} if df is None else {"df": df + 1})
        basis = _memorize(type(transform)(), data, free).transform(*data, **free)
        return data, options | {"constraints": np.average(basis, axis=0, weights=frequencies)}
    return data, options


def _quantiles(x: Array, frequencies: Array, shares: Array) -> Array:
    """Return ``np.quantile(np.repeat(x, frequencies), shares)``."""
    order = np.argsort(x)
    ends = np.cumsum(frequencies[order])
    ranks, fractions = np.divmod(shares * (ends[-1] - 1), 1)
    low, high = (x[order[np.searchsorted(ends[:-1], ranks + i, "right")]] for i in (0, 1))
    return low + fractions * (high - low)


def foreseen_width(factor: Factor, table: Table) -> int:
    """Count a factor's columns on two rows, with zeros for its splines; 1 if that fails."""
    widths = [1]

    def pretend(twin: Factor, site: int, transform: Any, args: Any, kwargs: Any) -> None:
        if not isinstance(transform, (BS, CR, CC, TE)):
            return teach_at_once(None, twin, site, transform, args, kwargs)
        widths.append(_spline_width(transform, *_named(transform, args, kwargs)))
        zeros = np.zeros((2, min(widths[-1], MOST_COLUMNS)))
        twin.transforms[site] = SimpleNamespace(transform=lambda *args, **kwargs: zeros)

    if factor.transform_classes() or factor.calls_unknown_code:
        with suppress(DataError):
            value = replace(factor, transforms={}).evaluate(table.take([0, -1]), pretend)
            return max(widths) if max(widths) > MOST_COLUMNS else _width(value)
    return max(widths)


def _width(value: Any) -> int:
    return prod(getattr(value, "shape", ())[1:])


def _spline_width(transform: Any, data: Any, options: dict[str, Any]) -> int:
    if options.get("df") is not None:
        return int(options["df"])
    constraints = options.get("constraints")
    lost = 0 if constraints is None else len(np.atleast_2d(constraints))
    if isinstance(transform, TE):
        return prod(map(_width, data)) - lost
    if isinstance(transform, BS):
        return len(options["knots"]) + options["degree"] + options["include_intercept"]
    return len(np.unique(options["knots"])) + 2 - isinstance(transform, CC) - lost
