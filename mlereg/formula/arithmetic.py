"""The operations of a formula's expressions: pandas' own, except that nothing overflows."""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np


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
    except (ValueError, OverflowError):  # such as a negative power
        return function(*map(widened, args))
    if _holds_integers(result):
        with suppress(TypeError, ValueError, LookupError):  # it takes integers only
            rough, span = function(*map(widened, args)), np.iinfo(result.dtype)
            if np.min(rough) < span.min or np.max(rough) >= span.max + 1.0:
                return rough
    return result
