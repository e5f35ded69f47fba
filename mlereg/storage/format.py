"""The keys of the current format, and the records that they are read from and into.

A key never changes. A new one needs no new format if its field's default describes the fits
that were saved without it.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

from scipy import stats

from mlereg.design.design import Design
from mlereg.design.equations import Equation, Piece
from mlereg.design.sample import Sample
from mlereg.errors import DataError, listing, warn
from mlereg.families import EQUATIONS, FAMILIES, get_family
from mlereg.families.base import Family
from mlereg.families.catalogue.from_logpdf import LogDensityFamily
from mlereg.families.catalogue.from_scipy import ScipyFamily
from mlereg.families.linked import LinkedFamily
from mlereg.families.links import get_link
from mlereg.formula.factors import Factor
from mlereg.formula.functions import HELPERS, Center, Moments
from mlereg.formula.portable import revive, stateful
from mlereg.formula.splines import BSpline, CyclicSpline, NaturalSpline, TensorProduct
from mlereg.frames.columns import Coded, Table
from mlereg.inference.covariance import Covariance
from mlereg.inference.estimate import Convergence, Estimate
from mlereg.linalg.basis import Basis
from mlereg.storage.constants import Reduced, reduce, refuse_rows

State = dict[str, Any]

_SPLINE = {"knots": "knots", "lower_bound": "lower_bound", "upper_bound": "upper_bound"}
# For each record, the file's keys and the attributes that they hold as they are.
KEYS: dict[type, dict[str, str]] = {
    Basis: {"width": "width", "triangle": "triangle", "dense_only": "dense_only"},
    BSpline: _SPLINE | {"degree": "degree"},
    Coded: {
        "codes": "codes",
        "levels": "levels",
        "declared": "declared",
        "intended": "intended",
        "ordered": "ordered",
    },
    Convergence: {
        "method": "method",
        "iterations": "iterations",
        "kind": "kind",
        "message": "message",
        "decrement": "decrement",
        "evaluations": "evaluations",
    },
    Covariance: {
        "axes": "axes",
        "core": "core",
        "kind": "kind",
        "description": "description",
        "df": "df",
        "blind": "blind",
    },
    CyclicSpline: _SPLINE | {"constraints": "constraints"},
    Design: {"arguments": "arguments", "weight_unit": "weight_unit", "from_arrays": "from_arrays"},
    Equation: {
        "formula": "formula",
        "offsets": "offsets",
        "names": "names",
        "kept": "kept",
        "aliases": "aliases",
        "anchored": "anchored",
        "anchor_added": "anchor_added",
    },
    Estimate: {
        "params": "params",
        "llf": "llf",
        "axes": "axes",
        "status": "status",
        "df": "df",
        "reml": "reml",
    },
    Factor: {
        "code": "code",
        "columns": "columns",
        "bare": "bare",
        "levels": "levels",
        "width": "width",
        "rowwise": "rowwise",
        "dtypes": "dtypes",
    },
    Moments: {"count": "count", "mean": "mean", "squares": "squares"},
    NaturalSpline: _SPLINE | {"constraints": "constraints"},
    Piece: {"term": "term", "factors": "factors", "codings": "codings", "widths": "widths"},
    Sample: {"count": "count", "size": "size", "dropped": "dropped", "censored": "censored"},
    Table: {"index": "index"},
    TensorProduct: {"constraints": "constraints"},
}
KEYS[Reduced] = KEYS[Factor] | {"expression": "expression"}
# The attributes that the functions below take apart.
NESTED: dict[type, set[str]] = {
    Design: {"family", "response", "factors", "equations"},
    Equation: {"pieces"},
    Estimate: {"convergence"},
    Factor: {"constants", "functions", "transforms"},
    Reduced: {"constants", "functions", "transforms"},
    Sample: {"design", "bases", "table"},
    Table: {"columns", "single"},
}
# The attributes that a loaded fit computes again, or does without.
DERIVED: dict[type, set[str]] = {
    Coded: {"contrast"},
    Sample: {"rows", "frame", "positions"},
    Table: {"finite"},
}


def fields_of(record: Any, **nested: Any) -> State:
    return {key: getattr(record, name) for key, name in KEYS[type(record)].items()} | nested


def record_of(kind: type, state: State, **nested: Any) -> Any:
    return kind(**{name: state[key] for key, name in KEYS[kind].items() if key in state} | nested)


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
    design, family = sample.design, _family_state(sample.design.family)
    if sample.rows is None:
        refuse_rows("the family", family.get("logpdf", family), sample.count)
    names = design.family.equations
    equations = zip(names, design.equations, linked.links, sample.bases, strict=True)
    return fields_of(
        sample,
        family=family,
        design=fields_of(design),
        response=_factor_state(design.response, sample),
        factors={code: _factor_state(each, sample) for code, each in design.factors.items()},
        equations={
            name: fields_of(
                each,
                pieces=list(map(fields_of, each.pieces)),
                link=link.name,
                basis=fields_of(basis),
            )
            for name, each, link, basis in equations
        },
        table=None if sample.table is None else _table_state(sample.table),
    )


def restore_sample(state: State) -> tuple[Sample, LinkedFamily]:
    if unknown := state["equations"].keys() - EQUATIONS:
        raise DataError(f"The fit has an equation for {listing(unknown)}. Upgrade mlereg.")
    family = _family(state["family"])
    equations = [state["equations"][name] for name in family.equations]
    design = record_of(
        Design,
        state["design"],
        family=family,
        response=_factor(state["response"]),
        factors={code: _factor(factor) for code, factor in state["factors"].items()},
        equations=tuple(
            record_of(Equation, each, pieces=tuple(record_of(Piece, p) for p in each["pieces"]))
            for each in equations
        ),
    )
    table = state["table"] and _table(state["table"])
    bases = tuple(record_of(Basis, each["basis"]) for each in equations)
    try:
        rows = None if table is None else design.block(table)
    except DataError as error:
        warn(f"The fit opens without its rows, which cannot be read as they were: {error}")
        rows = table = None
    sample = record_of(Sample, state, design=design, bases=bases, rows=rows, table=table)
    # A saved fit keeps its links, even those that a new model would be refused.
    pairs = zip(family.parameters, (each["link"] for each in equations), strict=True)
    links = tuple(own.link if name == own.link.name else get_link(name) for own, name in pairs)
    return sample, LinkedFamily(family, links)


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


def _factor_state(factor: Factor, sample: Sample) -> State:
    expression, constants, functions = reduce(factor, sample.count)
    transforms = [factor.transforms.get(site) for site in factor.transform_classes()]
    references = {name: found for name, f in functions.items() if (found := _reference(f))}
    functions = {name: each for name, each in functions.items() if name not in references}
    if sample.rows is None:
        refuse_rows(factor.code, constants | functions, sample.count)
        for each in transforms:
            if not (each is None or isinstance(each, Center) or type(each) in KEYS):
                refuse_rows(factor.code, {type(each).__name__: vars(each)}, sample.count)
    return fields_of(
        factor,
        expression=expression,
        constants=constants,
        functions=functions,
        references=references,
        transforms=[None if each is None else _transform_state(each) for each in transforms],
    )


def _factor(state: State) -> Factor:
    functions = {name: _referent(*each) for name, each in state["references"].items()}
    factor: Factor = record_of(
        Factor if state["expression"] == state["code"] else Reduced,
        state,
        constants=state["constants"],
        functions=state["functions"] | functions,
    )
    sites = zip(factor.transform_classes().items(), state["transforms"], strict=True)
    factor.transforms = {site: _transform(kind, s) for (site, kind), s in sites if s is not None}
    return factor


def _reference(function: Any) -> tuple[str, Any] | None:
    """Say how to find a function that pickle cannot name, or would name by our internals."""
    if isinstance(function, ModuleType):
        return "module", function.__name__
    if helper := next((name for name, each in HELPERS.items() if each is function), None):
        return "helper", helper
    kind = getattr(function, "__patsy_stateful_transform__", None)
    # As a decorator, patsy's stateful_transform takes over the name of the class.
    if kind and getattr(import_module(kind.__module__), kind.__name__, None) is kind:
        return "stateful", kind
    return None


def _referent(kind: str, name: Any) -> Any:
    finders: State = {"module": import_module, "helper": HELPERS.get, "stateful": stateful}
    return finders[kind](name)


def _transform_state(transform: Any) -> State:
    if isinstance(transform, Center):
        return fields_of(transform.moments)
    return fields_of(transform) if type(transform) in KEYS else dict(vars(transform))


def _transform(kind: type, state: State) -> Any:
    if issubclass(kind, Center):
        transform = kind()
        transform.moments = record_of(Moments, state)
        return transform
    return record_of(kind, state) if kind in KEYS else revive(kind, state)


def _table_state(table: Table) -> State:
    columns = {k: fields_of(v) if isinstance(v, Coded) else v for k, v in table.columns.items()}
    return fields_of(table, columns=columns, single=list(table.single))


def _table(state: State) -> Table:
    saved = state["columns"]
    columns = {k: record_of(Coded, v) if isinstance(v, dict) else v for k, v in saved.items()}
    return record_of(Table, state, columns=columns, single=frozenset(state["single"]))
