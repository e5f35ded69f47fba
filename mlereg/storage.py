"""The saved form of a fit: dicts, lists, strings, numbers and NumPy arrays, under a format number.

Every key is spelt out here, so that renaming an attribute cannot change the format.
The caller's own functions and objects are the exception; pickle stores those by name.
"""

import os
import pickle
import secrets
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mlereg.design.columns import Coded, Table
from mlereg.design.design import Design
from mlereg.design.equations import Equation, Piece
from mlereg.design.factors import Factor
from mlereg.design.helpers import Center, Moments
from mlereg.design.sample import Sample
from mlereg.errors import DataError
from mlereg.families import FAMILIES, get_family, link_family
from mlereg.families.base import Family
from mlereg.families.custom import LogDensityFamily
from mlereg.families.linked import LinkedFamily
from mlereg.families.scipy_family import ScipyFamily
from mlereg.inference.covariance import Covariance
from mlereg.inference.estimate import Convergence, Estimate
from mlereg.likelihood.basis import Basis
from mlereg.optimize.constrained import Region

FORMAT = 1
# Under protocol 5, arrays that NumPy 2 wrote do not open in NumPy 1.26.
_PROTOCOL = 4
State = dict[str, Any]

_KEYS: dict[type, tuple[str, ...]] = {
    Basis: ("width", "triangle", "dense_only"),
    Coded: ("codes", "levels", "declared", "intended", "ordered"),
    Convergence: ("method", "iterations", "kind", "message", "decrement", "evaluations"),
    Covariance: ("axes", "core", "kind", "description"),
    Design: ("arguments", "weight_unit", "from_arrays"),
    Equation: ("formula", "offsets", "names", "kept", "aliases", "anchored", "anchor_added"),
    Estimate: ("params", "llf", "axes", "status", "df", "reml"),
    Factor: ("code", "columns", "bare", "constants", "levels", "width", "rowwise"),
    Moments: ("count", "mean", "squares"),
    Piece: ("term", "factors", "codings", "widths"),
    Region: ("lower", "upper", "rows", "limits", "equal_rows", "equal_to"),
    Sample: ("count", "size", "dropped", "censored"),
}


def fields_of(record: Any, **nested: Any) -> State:
    return {key: getattr(record, key) for key in _KEYS[type(record)]} | nested


def record_of(kind: type, state: State, **nested: Any) -> Any:
    return kind(**{key: state[key] for key in _KEYS[kind]}, **nested)


def results_state(results: Any) -> State:
    estimate, covariance, use_t = results._parts()
    return results.model._state() | {
        "estimate": fields_of(estimate, convergence=fields_of(estimate.convergence)),
        "covariance": fields_of(covariance),
        "use_t": use_t,
    }


def results_parts(state: State) -> tuple[Estimate, Covariance, bool]:
    convergence = record_of(Convergence, state["estimate"]["convergence"])
    estimate = record_of(Estimate, state["estimate"], convergence=convergence)
    return estimate, record_of(Covariance, state["covariance"]), state["use_t"]


def sample_state(sample: Sample, linked: LinkedFamily) -> State:
    design = sample.design
    return fields_of(
        sample,
        family=_family_state(design.family),
        links=[link.name for link in linked.links],
        design=fields_of(
            design,
            response=_factor_state(design.response),
            factors={code: _factor_state(factor) for code, factor in design.factors.items()},
            equations=[
                fields_of(each, pieces=list(map(fields_of, each.pieces)))
                for each in design.equations
            ],
        ),
        bases=list(map(fields_of, sample.bases)),
        table=None if sample.table is None else _table_state(sample.table),
    )


def restore_sample(state: State) -> tuple[Sample, LinkedFamily]:
    family, saved = _family(state["family"]), state["design"]
    design = record_of(
        Design,
        saved,
        family=family,
        response=_factor(saved["response"]),
        factors={code: _factor(factor) for code, factor in saved["factors"].items()},
        equations=tuple(
            record_of(
                Equation, each, pieces=tuple(record_of(Piece, piece) for piece in each["pieces"])
            )
            for each in saved["equations"]
        ),
    )
    table = state["table"] and _table(state["table"])
    bases = tuple(record_of(Basis, basis) for basis in state["bases"])
    rows = None if table is None else design.block(table)
    sample = record_of(Sample, state, design=design, bases=bases, rows=rows, table=table)
    return sample, link_family(family, state["links"])


def _family_state(family: Family) -> State:
    if FAMILIES.get(family.name) == family:
        return {"name": family.name}
    if isinstance(family, ScipyFamily):
        own, name = family.kernel.scipy, str(family.kernel.scipy.name)
        return {"scipy": name} if getattr(stats, name, None) is own else {"object": own}
    return (
        {"logpdf": family.arguments} if isinstance(family, LogDensityFamily) else {"object": family}
    )


def _family(state: State) -> Family:
    if "logpdf" in state:
        return LogDensityFamily(**state["logpdf"])
    return get_family(
        getattr(stats, state["scipy"]) if "scipy" in state else state.get("name") or state["object"]
    )


def _factor_state(factor: Factor) -> State:
    modules = {
        name: value.__name__
        for name, value in factor.functions.items()
        if isinstance(value, ModuleType)
    }
    return fields_of(
        factor,
        modules=modules,
        functions={name: value for name, value in factor.functions.items() if name not in modules},
        transforms={
            site: {"moments": fields_of(state["moments"])} if _has_moments(factor, site) else state
            for site, state in factor.learnt().items()
        },
    )


def _has_moments(factor: Factor, site: int) -> bool:
    return issubclass(factor.transform_classes()[site], Center)


def _factor(state: State) -> Factor:
    modules = {name: import_module(module) for name, module in state["modules"].items()}
    factor: Factor = record_of(Factor, state, functions=state["functions"] | modules)
    factor.relearn(
        {
            site: {"moments": record_of(Moments, saved["moments"])}
            if _has_moments(factor, site)
            else saved
            for site, saved in state["transforms"].items()
        }
    )
    return factor


def _array_state(values: Any) -> State:
    """Spell out a pandas array, whose pickles do not outlast pandas versions."""
    if isinstance(values.dtype, np.dtype) or isinstance(values, pd.arrays.NumpyExtensionArray):
        return {"values": np.asarray(values), "dtype": None}
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return {"values": np.asarray(values.tz_convert(None)), "zone": str(values.dtype.tz)}
    if isinstance(values.dtype, pd.PeriodDtype):
        return {"values": np.asarray(values.astype(str), object), "dtype": str(values.dtype)}
    return {"values": values.to_numpy(dtype=object, na_value=None), "dtype": None}


def _array(state: State) -> pd.Index:
    if "zone" in state:
        return pd.DatetimeIndex(state["values"], tz="UTC").tz_convert(state["zone"])
    return pd.Index(state["values"], dtype=state["dtype"], tupleize_cols=False)


def _table_state(table: Table) -> State:
    def column(values: Any) -> Any:
        if isinstance(values, np.ndarray):
            return values
        return {"labels": fields_of(values)} if isinstance(values, Coded) else _array_state(values)

    index = table.index
    return {
        "columns": {name: column(values) for name, values in table.columns.items()},
        "index": [_array_state(index.get_level_values(i).array) for i in range(index.nlevels)],
        "index_names": list(index.names),
    }


def _table(state: State) -> Table:
    def column(saved: Any) -> Any:
        if isinstance(saved, np.ndarray):
            return saved
        return record_of(Coded, saved["labels"]) if "labels" in saved else _array(saved).array

    levels = list(map(_array, state["index"]))
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    columns = {name: column(saved) for name, saved in state["columns"].items()}
    return Table(columns, index.set_names(state["index_names"]))


def portable(state: State) -> State:
    """Number the state, after checking that another process could find its functions."""
    _require_importable(state, "the model")
    return {"mlereg_format": FORMAT} | state


def _require_importable(value: Any, name: Any) -> None:
    if isinstance(value, dict | list | tuple):
        for key, item in (
            value.items() if isinstance(value, dict) else ((name, each) for each in value)
        ):
            _require_importable(item, key)
    elif not (value is None or isinstance(value, np.ndarray | np.generic | str | int | float)):
        try:
            pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise DataError(
                f"The fit cannot be saved, because {name!r} is a local function, a lambda or "
                "another object that cannot be found again. Define it at the top level of a module."
            ) from error


def write(state: State, target: Any) -> None:
    """Write to a file object, or replace the file at a path in one step."""
    if hasattr(target, "write"):
        pickle.dump(state, target, protocol=_PROTOCOL)
        return
    path = Path(target).resolve()
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            pickle.dump(state, file, protocol=_PROTOCOL)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
