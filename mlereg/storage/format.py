"""The records of a fit as the dicts of the current format, and back.

A key never changes, whatever its attribute is called: the tests hold frozen files to that. A
new one needs a new format number, and no migration if its field's default describes older fits.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from math import isclose
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse, stats

from mlereg.design.design import Design
from mlereg.design.equations import Equation, Piece
from mlereg.design.groupings import Grouping, terms_of
from mlereg.design.random_terms import RandomDesign, RandomTerm
from mlereg.design.sample import Sample
from mlereg.design.selection import Selection
from mlereg.errors import DataError, listing, warn
from mlereg.estimation.correction import choose, corrected_value
from mlereg.families import FAMILIES, get_family
from mlereg.families.base import SELECT, Family
from mlereg.families.catalogue.from_logpdf import LogDensityFamily
from mlereg.families.catalogue.from_scipy import ScipyFamily
from mlereg.families.linked import LinkedFamily
from mlereg.families.links import get_link
from mlereg.families.variants import vary
from mlereg.formula.factors import Factor
from mlereg.formula.functions import HELPERS
from mlereg.formula.transforms import Transform, revive, stateful
from mlereg.frames.columns import Coded, Table
from mlereg.inference.covariance import Covariance
from mlereg.inference.effects import Effects
from mlereg.inference.estimate import SAME_LLF, Convergence, Estimate
from mlereg.inference.random_effects import RandomEffects
from mlereg.inference.smoothing import Smoothing
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.mixed.marginal import Marginal
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.linalg.basis import Basis
from mlereg.linalg.bordered import Inverse
from mlereg.storage.constants import reduce, refuse_rows

State = dict[str, Any]

# The keys of each record. "key=attribute" keeps a key when its attribute takes another name.
_KEYS: dict[type, str] = {
    Basis: "width triangle dense_only centre",
    Coded: "codes levels declared intended ordered",
    Convergence: "method iterations kind message decrement evaluations",
    Covariance: "axes core kind description blind df=cluster_df",
    Design: "arguments weight_unit from_arrays relation",
    Equation: "formula pieces offsets names kept aliases anchored anchor_added absorbed relation",
    Estimate: "params llf axes status df convergence reml correction widening null_llf",
    Effects: "values response",
    Grouping: "equations levels dropped",
    Inverse: "blocks",
    RandomEffects: "loadings moves values response nodes error",
    RandomTerm: "text equation grouping correlated",
    Factor: "code columns bare constants functions transforms levels width rowwise dtypes "
    "expression",
    Piece: "term factors codings widths",
    Sample: "count size dropped censored table apart idle",
    Smoothing: "weights diagonal extra marginal integrated restricted",
    Table: "columns index single",
}
# How to find each kind of `_reference`.
_FINDERS: State = {"module": import_module, "helper": HELPERS.get, "stateful": stateful}


def _keys(kind: type) -> list[tuple[str, str]]:
    return [(each.split("=")[0], each.split("=")[-1]) for each in _KEYS[kind].split()]


def fields_of(record: Any, **nested: Any) -> State:
    return {key: getattr(record, name) for key, name in _keys(type(record))} | nested


def record_of[Record](kind: type[Record], state: State, **nested: Any) -> Record:
    return kind(**{name: state[key] for key, name in _keys(kind) if key in state} | nested)


def results_state(estimate: Estimate, covariance: Covariance) -> State:
    return {
        "estimate": fields_of(
            estimate,
            convergence=fields_of(estimate.convergence),
            effects=estimate.effects and _effects_state(estimate.effects),
            random=estimate.random and _effects_state(estimate.random),
            smoothing=estimate.smoothing and fields_of(estimate.smoothing),
        ),
        "covariance": fields_of(covariance),
        "use_t": covariance.df is not None,
    }


def results_parts(state: State) -> tuple[Estimate, Covariance, bool]:
    convergence = record_of(Convergence, state["estimate"]["convergence"])
    effects, random = (
        (saved := state["estimate"].get(key)) and _effects(kind, saved)
        for key, kind in (("effects", Effects), ("random", RandomEffects))
    )
    nested = {"convergence": convergence, "effects": effects, "random": random}
    if smoothing := state["estimate"].get("smoothing"):
        nested["smoothing"] = record_of(Smoothing, smoothing)
    estimate = record_of(Estimate, state["estimate"], **nested)
    return estimate, record_of(Covariance, state["covariance"]), state["use_t"]


def _effects_state(effects: Effects | RandomEffects) -> State:
    parts = {"reach": effects.inverse.reach, "root": effects.inverse.root}
    for key, matrix in parts.items():
        if sparse.issparse(matrix):
            parts[key] = (own := matrix.tocsr()).data, own.indices, own.indptr, own.shape
    return fields_of(effects, inverse=fields_of(effects.inverse, **parts))


def _effects(kind: type, state: State) -> Any:
    parts = {key: state["inverse"][key] for key in ("reach", "root")}
    parts = {
        k: sparse.csr_array(x[:3], x[3]) if isinstance(x, tuple) else x for k, x in parts.items()
    }
    return record_of(kind, state, inverse=record_of(Inverse, state["inverse"], **parts))


def _equation_state(equation: Equation, **nested: Any) -> State:
    return fields_of(equation, pieces=list(map(fields_of, equation.pieces)), **nested)


def _equation(state: State) -> Equation:
    return record_of(Equation, state, pieces=tuple(record_of(Piece, p) for p in state["pieces"]))


def sample_state(sample: Sample, linked: LinkedFamily) -> State:
    design, family = sample.design, _family_state(sample.design.family)
    if sample.rows is None:
        plain = family.get("plain", family)
        refuse_rows("the family", plain.get("logpdf", plain), sample.count)
    equations = {}
    parts = zip(design.family.equations, design.equations, linked.links, sample.bases, strict=True)
    for name, each, link, basis in parts:
        equations[name] = _equation_state(each, link=link.name, basis=fields_of(basis))
    terms = design.random.terms if design.random else ()
    return fields_of(
        sample,
        family=family,
        design=fields_of(design),
        response=_factor_state(design.response, sample),
        selection=design.selection and _factor_state(design.selection.indicator, sample),
        groupings=[
            fields_of(each, factors=[_factor_state(factor, sample) for factor in each.factors])
            for each in design.all_groupings
        ],
        random_terms=[fields_of(each, columns=_equation_state(each.columns)) for each in terms],
        free_effects=design.absorbed.free,
        factors={code: _factor_state(each, sample) for code, each in design.factors.items()},
        equations=equations,
        table=None if sample.table is None else _table_state(sample.table),
    )


def restore_sample(state: State) -> tuple[Sample, LinkedFamily]:
    family = _family(state["family"])
    if unknown := state["equations"].keys() - family.equations:
        raise DataError(f"The fit has an equation for {listing(unknown)}. Upgrade mlereg.")
    equations = [state["equations"][name] for name in family.equations]
    design = record_of(
        Design,
        state["design"],
        family=family,
        response=_factor(state["response"]),
        factors={code: _factor(factor) for code, factor in state["factors"].items()},
        equations=tuple(map(_equation, equations)),
    )
    if saved := state.get("groupings"):
        own = tuple(
            record_of(Grouping, each, factors=tuple(map(_factor, each["factors"])))
            for each in saved
        )
        if random := state.get("random_terms"):
            terms = tuple(record_of(RandomTerm, t, columns=_equation(t["columns"])) for t in random)
            design = replace(design, random=RandomDesign(family, own, terms))
        else:
            absorbed = Absorbed(terms_of(own, family), state["free_effects"])
            design = replace(design, groupings=own, absorbed=absorbed)
    if indicator := state.get("selection"):
        selection = Selection.of(
            _factor(indicator), design.equation(SELECT).codes, design.all_groupings
        )
        design = replace(design, selection=selection)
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
    linked = LinkedFamily(family, links)
    if rows is not None and "estimate" in state:
        _check_rows(
            sample, Likelihood(rows, Layout(linked, bases), sample.count, sample.size), state
        )
    return sample, linked


def _check_rows(sample: Sample, likelihood: Likelihood, state: State) -> None:
    """Warn unless the rows, as they are read here, give the log-likelihood that was saved."""
    estimate, llf, layout = results_parts(state)[0], np.nan, likelihood.layout
    with np.errstate(all="ignore"), suppress(Exception):  # a broken density spares the summary
        point, absorbed = layout.to_working(estimate.params), sample.design.absorbed
        if estimate.effects is not None:
            effects = estimate.effects.in_basis(layout, absorbed, estimate.params)[0]
            likelihood = replace(
                likelihood, rows=likelihood.rows.map(partial(absorbed.applied, effects))
            )
        if (random := estimate.random) and sample.design.random:
            marginal = Marginal.of(likelihood, sample.design.random.structure)
            marginal = replace(marginal, nodes=random.nodes or 1, reml=estimate.reml)
            llf = marginal(np.append(point, marginal.triangle @ random.loadings), 0).value
        else:
            correction = choose(sample, layout.linked, estimate.reml, estimate.fixed)
            llf = corrected_value(likelihood, point, estimate.fixed, correction)
    if not isclose(llf, estimate.llf, abs_tol=SAME_LLF):
        warn(
            "This release, or a function that the model calls, reads its rows differently than "
            f"when the fit was saved: its log-likelihood of {estimate.llf:.4f} is {llf:.4f} here. "
            "Sandwiches, bootstraps and profiles would disagree with it. Fit it again."
        )


def _family_state(family: Family) -> State:
    if family.origin is not None:
        return {"plain": _family_state(family.origin[0]), "variant": family.origin[1]}
    if FAMILIES.get(family.name) == family:
        return {"name": family.name}
    if isinstance(family, ScipyFamily):
        own, name = family.kernel.scipy, str(family.kernel.scipy.name)
        return {"scipy": name} if getattr(stats, name, None) is own else {"object": own}
    if isinstance(family, LogDensityFamily):
        return {"logpdf": family.arguments}
    return {"object": family}


def _family(state: State) -> Family:
    if "variant" in state:
        return vary(_family(state["plain"]), **state["variant"])
    if "logpdf" in state:
        return LogDensityFamily(**state["logpdf"])
    if "scipy" in state:
        return get_family(getattr(stats, state["scipy"]))
    return get_family(state.get("name") or state["object"])


def _factor_state(factor: Factor, sample: Sample) -> State:
    expression, constants, functions = reduce(factor, sample.count)
    references = {name: found for name, f in functions.items() if (found := _reference(f))}
    functions = {name: each for name, each in functions.items() if name not in references}
    if sample.rows is None:
        refuse_rows(factor.code, constants | functions, sample.count)
    transforms = dict.fromkeys(factor.transform_classes())
    for site, each in factor.transforms.items():
        transforms[site] = each.learnt() if isinstance(each, Transform) else dict(vars(each))
        if sample.rows is None and not isinstance(each, Transform):
            refuse_rows(factor.code, {type(each).__name__: vars(each)}, sample.count)
    return fields_of(
        factor,
        expression=expression,
        constants=constants,
        functions=functions,
        references=references,
        transforms=list(transforms.values()),
    )


def _factor(state: State) -> Factor:
    functions = {name: _FINDERS[how](key) for name, (how, key) in state["references"].items()}
    factor = record_of(Factor, state, functions=state["functions"] | functions)
    sites = zip(factor.transform_classes().items(), state["transforms"], strict=True)
    factor.transforms = {site: revive(kind, s) for (site, kind), s in sites if s is not None}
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


def _table_state(table: Table) -> State:
    columns = {k: fields_of(v) if isinstance(v, Coded) else v for k, v in table.columns.items()}
    return fields_of(table, columns=columns, single=list(table.single))


def _table(state: State) -> Table:
    saved = state["columns"]
    columns = {k: record_of(Coded, v) if isinstance(v, dict) else v for k, v in saved.items()}
    return record_of(Table, state, columns=columns, single=frozenset(state["single"]))
