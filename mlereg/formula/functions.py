"""The functions that formulas call, and their arithmetic: pandas' own, less any overflow."""

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy.builtins

from mlereg.derivatives import Array
from mlereg.errors import DataError, listing
from mlereg.formula.levels import positions_in
from mlereg.formula.smooth import Smooth
from mlereg.formula.splines import BSpline, CyclicSpline, NaturalSpline, TensorProduct
from mlereg.formula.transforms import Center, Scale, Standardize
from mlereg.frames.columns import Coded, as_floats, code, convert


def C(data: Any, contrast: Any = None, levels: Any = None) -> Coded:  # noqa: N802
    """Mark values as categorical, like patsy's ``C`` but without a Python loop over rows."""
    if not isinstance(data, Coded):
        data = code(convert(data if hasattr(data, "dtype") else np.asarray(data), "C()")[0])
    if levels is not None:
        position = {level: i for i, level in enumerate(levels)}
        found = positions_in(list(position), data.levels)
        codes = np.append(np.where(found < 0, -2, found), -1)[data.codes]
        if (unlisted := codes == -2).any():
            values = [data.levels[i] for i in np.unique(data.codes[unlisted])]
            raise DataError(f"the data hold {listing(values)}, which levels= does not list")
        data = Coded(codes, list(position), declared=True, contrast=data.contrast)
    return replace(data, intended=True, contrast=data.contrast if contrast is None else contrast)


def factor(data: Any, levels: Any = None, labels: Any = None) -> Coded:
    """R's name for `C`, with `labels` for the levels. Levels with one label merge."""
    coded = C(data, levels=levels)
    if labels is None:
        return coded
    if levels is None:
        return replace(coded, contrast=_Labelled(labels))
    codes, merged = pd.factorize(pd.Index(_one_label_each(labels, list(levels))))
    return replace(coded, codes=np.append(codes, -1)[coded.codes], levels=merged.tolist())


def _one_label_each(labels: Any, levels: list[Any]) -> list[Any]:
    labels = [labels] if isinstance(labels, str) else list(labels)
    if len(labels) == 1 < len(levels):
        return [f"{labels[0]}{i + 1}" for i in range(len(levels))]
    if len(labels) != len(levels):
        raise DataError(
            f"labels= holds {listing(labels)}, but the levels are {listing(levels)}. "
            "Give levels=, and one label for each"
        )
    return labels


@dataclass(frozen=True)
class _Labelled:
    """Dummies under other names, for levels that are known only once all rows are read."""

    labels: Any

    def _names(self, levels: list[Any]) -> list[Any]:
        names = _one_label_each(self.labels, levels)
        if len(set(names)) < len(names):
            raise DataError(f"To merge levels under the labels {listing(names)}, give levels= too.")
        return names

    def code_with_intercept(self, levels: list[Any]) -> Any:
        return patsy.Treatment().code_with_intercept(self._names(levels))

    def code_without_intercept(self, levels: list[Any]) -> Any:
        return patsy.Treatment().code_without_intercept(self._names(levels))


def log(x: Any, base: Any = None) -> Any:
    """Return the logarithm, by default the natural one."""
    if base is None:
        return np.log(x)
    # A quotient of logarithms makes log(1000, 10) fall short of 3.
    if np.ndim(base) == 0 and base in (2, 10):
        return np.log2(x) if base == 2 else np.log10(x)
    return np.log(x) / np.log(base)


class Bounds(NamedTuple):
    """A response known to lie between two values, which are equal where it was seen.

    It would have gone unseen at or below `entry`.
    """

    lower: Array
    upper: Array
    entry: Array | float = -np.inf


def _numbers(values: Any, what: str) -> Array:
    series = values if isinstance(values, pd.Series) else pd.Series(np.atleast_1d(values))
    if (column := as_floats(series, what)) is None:
        raise DataError(f"{what} must be numbers, but holds {listing(series.iloc[:1])}")
    return column


def Interval(lower: Any, upper: Any) -> Bounds:  # noqa: N802
    """Declare a response by its bounds. NaN or infinity is an open end."""
    lower, upper = np.broadcast_arrays(_numbers(lower, "lower"), _numbers(upper, "upper"))
    lower = np.where(np.isfinite(lower), lower, -np.inf)
    return Bounds(lower, np.where(np.isfinite(upper), upper, np.inf))


def Surv(time: Any, time2: Any = None, event: Any = None) -> Bounds:  # noqa: N802
    """Declare durations, right-censored where `event` is 0 or False.

    As in R, that is ``Surv(time, event)``, or with delayed entry ``Surv(entry, exit, event)``.
    """
    entry: Any = -np.inf
    if time2 is not None and event is not None:
        entry, time = _numbers(time, "entry"), time2
    elif event is None:
        event = 1 if time2 is None else time2
    time, event = np.broadcast_arrays(_numbers(time, "time"), _numbers(event, "event"))
    if (wrong := (event != 0) & (event != 1)).any():
        raise DataError(
            f"event must be 0 or 1, but holds {listing(np.unique(event[wrong]))}. "
            "Write the condition out, as in Surv(time, status == 2), or for the two ends of "
            "an interval write Interval(lower, upper)"
        )
    if not np.isfinite(time).all():
        raise DataError(f"time is not finite in {(~np.isfinite(time)).sum():,} of the rows")
    if (early := ~(entry < time)).any():
        raise DataError(
            f"the exit is not after the entry in {early.sum():,} of the rows, with exits such as "
            f"{listing(time[early], 3)}. Correct them, or leave them out with subset="
        )
    return Bounds(time, np.where(event == 1, time, np.inf), entry)


HELPERS: dict[str, Any] = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
HELPERS |= {
    "np": np,
    "log": log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "offset": patsy.builtins.I,
    "C": C,
    "factor": factor,
    "Surv": Surv,
    "Interval": Interval,
    "center": Center,
    "standardize": Standardize,
    "scale": Scale,
    "bs": BSpline,
    "cr": NaturalSpline,
    "cc": CyclicSpline,
    "te": TensorProduct,
    "s": Smooth,
}

BINOMIAL = "successes ~ x, with family='binomial' and trials='column'"
# What to write for R functions that have no namesake here.
R_SPELLINGS = {
    "poly": "x + I(x**2), or bs(x, df=4)",
    "ns": "cr(x, df=4, constraints='center'), whose default knots may differ",
    "pb": "s(x)",
    "ifelse": "np.where(condition, a, b)",
    "relevel": "C(x, Treatment('level'))",
    "cbind": f"Interval(lower, upper) for bounds; or {BINOMIAL}",
    "strata": "scale='~ C(g)' beside the formula, which gives each stratum its own scale",
    "cluster": "fit(cov_type='cluster', cov_kwds={'groups': 'g'}), and leave the term out",
    "c": "a list, [1, 2]",
}


def operate(name: str, left: Any, right: Any) -> Any:
    """Apply an arithmetic operator, given by its name in `operator`."""
    if name in ("add", "sub") and getattr(left, "dtype", None) == np.bool_:
        left = left.astype(np.int64)  # NumPy adds booleans as a logical or
    return _without_overflow(getattr(operator, name), left, right)


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of the first argument, or a function of a module."""
    return _without_overflow(lambda owner, *rest: getattr(owner, name)(*rest, **kwargs), *args)


def widened(value: Any) -> Any:
    """Return an array of integers as floats, and anything else as it is."""
    return value.astype(float) if _holds_integers(value) and np.ndim(value) else value


def _holds_integers(value: Any) -> bool:
    return isinstance(dtype := getattr(value, "dtype", None), np.dtype) and dtype.kind in "iu"


def _without_overflow(function: Callable[..., Any], *args: Any) -> Any:
    """Return the result on integers, or that on floats where integers cannot hold it."""
    if not any(map(_holds_integers, args)):
        return function(*args)
    try:
        result = function(*args)
    except ValueError, OverflowError:  # such as a negative power
        return function(*map(widened, args))
    if _holds_integers(result):
        with suppress(TypeError, ValueError, LookupError):  # it takes integers only
            rough, span = function(*map(widened, args)), np.iinfo(result.dtype)
            if np.min(rough) < span.min or np.max(rough) >= span.max + 1.0:
                return rough
    return result
