"""Open files of format 1, which held pandas' pickles and patsy's private attributes."""

import io
import pickle
import re
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

import pandas as pd

from mlereg.errors import DataError, warn
from mlereg.formula.levels import frozen
from mlereg.formula.syntax import parse_expression
from mlereg.storage.format import State
from mlereg.storage.values import read_zone_file, zone_file

# Format 1 lists equations in this order, without their names.
_EQUATIONS = ("location", "scale", "shape")
# pandas 3 does not install pytz.
_PYTZ = {
    "_p": lambda key, *offsets: ZoneInfo(key),
    "_UTC": lambda: UTC,
    "FixedOffset": lambda minutes: timezone(timedelta(minutes=minutes)),
}
_SCALARS = re.compile(
    r"pandas\.(_libs\.(tslibs|interval|missing).*|Timestamp|Timedelta|Period|Interval|NaT?|NA)"
)
_UNREADABLE = (
    "it holds a pandas object that this version of pandas cannot read. Load it under the "
    "version that wrote it, and save it again"
)


class _Lost:
    """Stands for any of pandas' containers, in a file that holds one which does not open."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    def __reduce__(self) -> NoReturn:
        raise DataError(_UNREADABLE)


def unreadable() -> NoReturn:
    """Stand for a term that needs a lost object."""
    raise DataError(_UNREADABLE)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _PYTZ[name] if module == "pytz" else super().find_class(module, name)


class _Salvager(_Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(("pandas", "pyarrow")) and not _SCALARS.fullmatch(f"{module}.{name}"):
            return _Lost
        return super().find_class(module, name)


def unpickle(contents: bytes) -> Any:
    """Unpickle a file of any format, if need be without the pandas objects in it."""
    try:
        return _Unpickler(io.BytesIO(contents)).load()
    except DataError:
        raise
    except Exception:  # pandas fails on other versions' pickles in many ways
        return _Salvager(io.BytesIO(contents)).load()


def _is_lost(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except DataError:
        return True
    return False


def from_format_1(state: State) -> State:
    """Return the state as format 2 has it once decoded."""
    if "design" not in state:
        if not _is_lost(state["functions"]):
            return state
        warn(f"The fit opens without its log-likelihood, because {_UNREADABLE}.")
        return state | {"functions": None, "region": None}
    if _is_lost(state["family"]):
        raise DataError(f"The fit's family cannot be rebuilt, because {_UNREADABLE}.")
    design = state["design"]
    parts = zip(_EQUATIONS, design["equations"], state["links"], state["bases"], strict=False)
    equations = {name: each | {"link": link, "basis": basis} for name, each, link, basis in parts}
    response = _factor(design["response"])
    factors = {code: _factor(factor) for code, factor in design["factors"].items()}
    lost = [f["code"] for f in (response, *factors.values()) if f["expression"] != f["code"]]
    for code in lost:
        warn(f"The fit opens without its rows, and cannot compute {code}, because {_UNREADABLE}.")
    state = state | {"response": response, "factors": factors, "equations": equations}
    return state | {"table": None if lost else state["table"] and _table(state["table"])}


def _factor(state: State) -> State:
    if _is_lost([state["constants"], state["functions"], state["transforms"]]):
        nothing: State = {"constants": {}, "references": {}, "transforms": []}
        return state | nothing | {"expression": "term()", "functions": {"term": unreadable}}
    calls = () if state["bare"] else parse_expression(state["code"]).calls
    references = {name: ("module", module) for name, module in state["modules"].items()}
    # In format 1, scale() is another name for standardize().
    if "scale" in calls and "scale" not in state["functions"]:
        references["scale"] = ("helper", "standardize")
    return state | {
        "expression": state["code"],
        "references": references,
        "constants": {name: _constant(value) for name, value in state["constants"].items()},
        "transforms": [
            saved if calls[site] in state["functions"] else _transform(calls[site], saved)
            for site, saved in sorted(state["transforms"].items())
        ],
    }


def _constant(value: Any) -> Any:
    contrast = isinstance(value, dict) and "patsy class" in value
    return frozen(value["patsy class"], value["state"]) if contrast else value


def _transform(name: str, saved: State) -> State:
    if "moments" in saved:
        return saved["moments"]
    if name == "te":
        return {"constraints": saved["_constraints"]}
    knots = saved["_all_knots"]
    ends = {"lower_bound": knots[0], "upper_bound": knots[-1]}
    if name != "bs":
        return ends | {"knots": knots[1:-1], "constraints": saved["_constraints"]}
    repeats = saved["_degree"] + 1
    return ends | {"knots": knots[repeats:-repeats], "degree": saved["_degree"]}


def _table(state: State) -> State | None:
    def column(saved: Any) -> Any:
        if not isinstance(saved, dict):
            return saved
        return saved["labels"] if "labels" in saved else _array(saved).array

    # Without its zone an index still labels the same instants, but a column's hours would shift.
    for saved in state["columns"].values():
        if isinstance(saved, dict) and "zone" in saved and _zone(saved["zone"]) is None:
            warn(f"The fit opens without its rows: their time zone {saved['zone']!r} is unknown.")
            return None
    levels = list(map(_array, state["index"]))
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    columns = {name: column(saved) for name, saved in state["columns"].items()}
    return {"columns": columns, "index": index.set_names(state["index_names"]), "single": []}


def _array(state: State) -> pd.Index:
    if "zone" not in state:
        return pd.Index(state["values"], dtype=state["dtype"], tupleize_cols=False)
    if (zone := _zone(state["zone"])) is None:
        warn(f"The time zone {state['zone']!r} is unknown, so the rows are labelled in UTC.")
    return pd.DatetimeIndex(state["values"], tz="UTC").tz_convert(zone or UTC)


def _zone(text: str) -> tzinfo | None:
    """Read a time zone from what ``str`` made of it."""
    fixed = r"tzutc\(\)|tzoffset\(.*, (-?\d+)\)|pytz.FixedOffset\((-?\d+)\)"
    if found := re.fullmatch(fixed, text):
        return timezone(timedelta(seconds=int(found[1] or 0), minutes=int(found[2] or 0)))
    try:
        parts = zone_file(text)
        return read_zone_file(parts[1]) if parts else pd.DatetimeTZDtype(tz=text).tz
    except KeyError, ValueError, TypeError:
        return None
