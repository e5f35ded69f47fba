"""Any value as plain data, and back.

pandas' pickles do not outlast its versions, so its objects are spelt out, wherever they stand.
Other objects are pickled apart, and their functions and classes found again by name.
"""

import io
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from mlereg.errors import DataError
from mlereg.frames.foreign import unwrapped

PROTOCOL = 4  # that of every released format
# A dict with this key stands for another value: the kind named, built from its "parts".
_KIND = "mlereg_kind"
_SCALARS = {type(None), bool, int, float, str, bytes}
_FOREIGN = ("pandas", "dateutil", "pytz")
_LABELLED = (pd.Series, pd.DataFrame)  # whose subclasses would bring the same internals
UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError, NotImplementedError)


def encode(value: Any, name: Any = "the model") -> Any:
    """Return the value as plain data. `name` is what a message calls it."""
    kind = type(value)
    if kind in _SCALARS or isinstance(value, np.generic) or _is_plain_array(value):
        return value
    if kind in (list, tuple):
        return kind([encode(item, name) for item in value])
    if kind is dict:
        if _KIND not in value and set(map(type, value)) <= _SCALARS:
            return {key: encode(item, key) for key, item in value.items()}
        return _spelt(name, "dict", list(value.items()))
    if parts := _take_apart(value, name):
        return _spelt(name, *parts)
    file = io.BytesIO()
    try:
        _Pickler(file, name).dump(value)
    except UNPICKLABLE as error:
        raise DataError(
            f"The fit cannot be saved, because {name!r} is a local function, a lambda or "
            "another object that cannot be found again. Define it at the top level of a module."
        ) from error
    return _spelt(name, "pickle", file.getvalue())


def decode(saved: Any) -> Any:
    """Undo `encode`."""
    kind = type(saved)
    if kind in (list, tuple):
        return kind(map(decode, saved))
    if kind is not dict:
        return saved
    if _KIND in saved:
        return _BUILDERS[saved[_KIND]](*decode(saved["parts"]))
    return {key: decode(item) for key, item in saved.items()}


def _is_plain_array(value: Any) -> bool:
    array = type(value) is np.ndarray
    return array and (not value.dtype.hasobject or set(map(type, value.flat)) <= _SCALARS)


def _spelt(name: Any, kind: str, *parts: Any) -> dict[str, Any]:
    return {_KIND: kind, "parts": encode(parts, name)}


class _Pickler(pickle.Pickler):
    def __init__(self, file: Any, name: Any) -> None:
        super().__init__(file, PROTOCOL)
        self.name = name

    def persistent_id(self, value: Any) -> Any:
        parts = _take_apart(value, self.name)
        return parts and _spelt(self.name, *parts)


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, saved: Any) -> Any:
        return decode(saved)


@contextmanager
def finding_functions() -> Iterator[None]:
    """Explain a failure to import what the fit uses."""
    try:
        yield
    except DataError:
        raise
    except (AttributeError, ImportError) as error:
        raise DataError(
            f"The saved fit uses a function that is not defined here ({error}). "
            "Define or import it as it was when the fit was saved, then load again."
        ) from error


def _take_apart(value: Any, name: Any) -> tuple[Any, ...] | None:
    """Return the kind and parts of an object of pandas or a time zone; for others, None."""
    library = str(type(value).__module__).partition(".")[0]
    if type(value) is datetime and value.tzinfo:
        return "datetime", pd.Timestamp(value)
    if isinstance(value, type) or not (library in _FOREIGN or isinstance(value, _LABELLED)):
        return None
    match value:
        case _ if value is pd.NA or value is pd.NaT:
            return "missing", value is pd.NaT
        case pd.Timestamp():
            return "timestamp", value.to_datetime64(), value.tz
        case pd.Timedelta():
            return "timedelta", value.to_timedelta64()
        case pd.Period():
            return "period", value.ordinal, value.freqstr
        case pd.Interval():
            return "interval", value.left, value.right, value.closed
        case pd.DateOffset():
            return "offset", type(value).__name__, value.n, value.normalize, value.kwds
        case tzinfo() if zone := _zone_parts(value):
            return zone
        case pd.DataFrame():
            columns = [unwrapped(each) for _, each in value.items()]
            return "frame", columns, value.index, value.columns
        case pd.Series():
            return "series", unwrapped(value), value.index, value.name
        case pd.RangeIndex():
            return "range", value.start, value.stop, value.step, value.name
        case pd.MultiIndex():
            return "levels", list(value.levels), list(map(np.asarray, value.codes)), [*value.names]
        case pd.Index():
            step = value.freq if isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex) else None
            return "index", unwrapped(value), value.name, step and step.freqstr
        case pd.api.extensions.ExtensionArray():
            return _array_parts(value)
        case pd.CategoricalDtype():
            return "categories", value.categories, value.ordered
        case pd.api.extensions.ExtensionDtype():
            return "dtype", str(value)
    raise DataError(
        f"The fit cannot be saved, because {name!r} holds a {type(value).__name__}, which other "
        f"versions of {library} may not read. Compute what the model needs from it beforehand."
    )


def _zone_parts(zone: tzinfo) -> tuple[Any, ...] | None:
    if (offset := zone.utcoffset(None)) is not None:
        return "fixed zone", offset.total_seconds()
    if key := getattr(zone, "zone", None):
        return "named zone", key
    return zone_file(repr(zone))


def zone_file(text: str) -> tuple[str, str] | None:
    """Return the parts of one of dateutil's zones, which show their source only in their repr."""
    found = re.fullmatch(r"tzfile\('(?:.*zoneinfo[/\\]+)?(.*)'\)|tzlocal\(\)", text)
    return ("zone file", found[1]) if found else None


def _array_parts(values: Any) -> tuple[Any, ...]:
    match values.dtype:
        case pd.CategoricalDtype():
            return "categorical", values.codes, values.dtype
        case pd.DatetimeTZDtype():
            return "times", np.asarray(values.tz_convert(None)), values.tz
        case pd.PeriodDtype():
            return "periods", values.astype("int64"), str(values.dtype)
        case pd.IntervalDtype():
            return "intervals", values.left, values.right, values.closed
    if isinstance(values.dtype, np.dtype) or type(values) is pd.arrays.NumpyExtensionArray:
        return "array", np.asarray(values)
    return "nullable", values.to_numpy(dtype=object, na_value=None), str(values.dtype)


def _nullable(values: Any, dtype: str) -> Any:
    with suppress(ImportError, TypeError, NotImplementedError):  # Arrow may be absent
        return pd.array(values, dtype)
    return pd.Series(np.where(pd.isna(values), np.nan, values)).array


def _dtype(values: Any) -> Any:
    """Keep pandas from taking an array of objects for text."""
    return values.dtype if isinstance(values, np.ndarray) else None


def _series(values: Any, index: Any = None, name: Any = None) -> pd.Series:
    return pd.Series(values, index, _dtype(values), name)


def _index(values: Any, name: Any, step: str | None) -> pd.Index:
    index = pd.Index(values, _dtype(values), name=name, tupleize_cols=False)
    if step:
        with suppress(ValueError):  # a calendar of holidays is not in the name
            index.freq = step
    return index


def _frame(columns: list[Any], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_series, columns))), pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(names, axis=1)


def read_zone_file(key: str | None) -> tzinfo:
    return pd.DatetimeTZDtype(tz=f"dateutil/{key}" if key else "tzlocal()").tz


def _in_zone(utc: Any, zone: tzinfo | None) -> Any:
    return utc if zone is None else utc.tz_localize("UTC").tz_convert(zone)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "dict": dict,
    "pickle": lambda contents: _Unpickler(io.BytesIO(contents)).load(),
    "missing": lambda time: pd.NaT if time else pd.NA,
    "datetime": lambda stamp: stamp.to_pydatetime(),
    "timestamp": lambda utc, zone: _in_zone(pd.Timestamp(utc), zone),
    "timedelta": pd.Timedelta,
    "period": lambda ordinal, step: pd.Period(ordinal=ordinal, freq=step),
    "interval": pd.Interval,
    "offset": lambda kind, n, normalize, named: getattr(pd.offsets, kind)(n, normalize, **named),
    "fixed zone": lambda seconds: timezone(timedelta(seconds=seconds)),
    "named zone": lambda key: pd.DatetimeTZDtype(tz=key).tz,
    "zone file": read_zone_file,
    "frame": _frame,
    "series": _series,
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": _index,
    "categories": pd.CategoricalDtype,
    "dtype": pd.api.types.pandas_dtype,
    "categorical": lambda codes, dtype: pd.Categorical.from_codes(codes, dtype=dtype),
    "times": lambda utc, zone: _in_zone(pd.DatetimeIndex(utc), zone).array,
    "periods": lambda ordinals, dtype: pd.arrays.PeriodArray(ordinals, dtype),
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "array": lambda values: _series(values).array,
    "nullable": _nullable,
}
