"""What a summary says about a regression, in words."""

import re
from collections.abc import Callable

import numpy as np

from mlereg.design.design import Design
from mlereg.design.sample import Sample
from mlereg.errors import counted
from mlereg.estimation.correction import ADJUSTED, ANALYTIC, REML
from mlereg.families.base import EQUATIONS, LOCATION, SELECT, Family
from mlereg.families.linked import LinkedFamily
from mlereg.families.zeros import WithZeros
from mlereg.inference.estimate import BOUNDARY, Estimate
from mlereg.inference.mixed_problem import NOTABLE_ERROR
from mlereg.likelihood.objective import slices_of

Description = tuple[str, list[tuple[str, str]], list[str]]
_CORRECTIONS = {
    REML: "REML",
    ADJUSTED: "Cox and Reid's adjustment",
    ANALYTIC: "analytic, to first order",
}


def equation_captions(linked: LinkedFamily, design: Design) -> list[str]:
    """Say what each equation models, and through which link."""
    family, captions = linked.family, []
    # Under limits the parameters are those of the latent outcome, not of the one observed.
    latent = "latent " * (design.limited or design.response.gives_bounds)
    for equation, own, link in zip(family.equations, family.parameters, linked.links, strict=True):
        subject = f"{latent}{own.meaning} of {design.response.code}{_part(family)}"
        subject = subject if equation in EQUATIONS else own.meaning
        caption = f"{equation.capitalize()}: {subject} ({link.name} link)"
        captions.append("Cutpoints" if own.role == "cut" else caption)
    return captions


def _part(family: Family) -> str:
    """Say which part of a model with zeros the family's own parameters describe."""
    if not isinstance(family, WithZeros):
        return ""
    if family.inflated:
        return ", without extra zeros"
    return ", before the hurdle" if family.hurdle else " above zero"


def label_regression(design: Design) -> str:
    """Write the formulas in one line, with the family unless it is that of least squares."""
    pairs = zip(design.family.equations, design.equations, strict=True)
    others = [
        f"{name} {each.formula}"
        for name, each in pairs
        if name != LOCATION and each.formula.strip("~ 1")
    ]
    family = [] if design.family.least_squares else [design.family.name]
    return ", ".join([design.equation(LOCATION).formula, *others, *family])


def describe_regression(
    sample: Sample, nobs: float, estimate: Estimate, criteria: Callable[[], tuple[float, float]]
) -> Description:
    """Return the title, facts and notes of a regression's summary."""
    design, family, convergence = sample.design, sample.design.family, estimate.convergence
    response, levels = design.response.code, design.response.levels
    if family.support.binary and levels:
        response += f" (1 is {levels[1]!r}, 0 is {levels[0]!r})"
    observations = f"{nobs:,}" + f" in {counted(sample.count)}" * (sample.size != sample.count)
    if sample.dropped:
        observations += f" ({counted(sample.dropped)} dropped for missing values)"
    facts = [("Response", response), ("Observations", observations)]
    if family.cuts:
        numbered = (f"{x:g} is {label!r}" for label, x in design.labels.items())
        facts.append(("Categories", ", ".join(numbered if levels else map(str, design.labels))))
    if design.selection is not None:
        indicator = design.selection.indicator.code
        facts.append(("Selected", f"{nobs - sample.apart:,.0f}, by {indicator}"))
    elif isinstance(family, WithZeros):
        facts.append(("Zeros", f"{sample.apart:,.0f}"))
    if any(sample.censored) or any(key.startswith("censor") for key in design.arguments):
        kinds = zip(sample.censored, ("left", "right", "interval"), strict=True)
        counts = [f"{count:,.0f} {kind}-censored" for count, kind in kinds if count]
        facts.append(("Censored", ", ".join(counts) or "0"))
    for key, source in design.arguments.items():
        value = "given per row" if source is None else f"{source}".removesuffix(".0")
        facts.append((key.capitalize().replace("_", " "), value))
    facts += [
        ("Offset", f"{code} in the {name}")
        for name, each in zip(family.equations, design.equations, strict=True)
        for code in each.offsets
    ]
    facts += _on_effects(sample) + _on_random(design, estimate)
    if estimate.correction and sample.short_groups:
        groups = " and ".join(sample.short_groups)
        facts.append(
            ("Correction", f"{_CORRECTIONS[estimate.correction]}, for the effects of {groups}")
        )
    kind = "Restricted log-likelihood" if estimate.reml else "Log-likelihood"
    if design.pseudo:
        facts.append(("Pseudo log-likelihood", f"{estimate.llf:.3f}"))
    elif estimate.correction == ANALYTIC:
        facts.append((kind, f"{estimate.llf:.3f}, at the corrected estimates"))
    else:
        aic, bic = criteria()
        size = (
            f"{estimate.df:.1f} effective coefficients"
            if estimate.smoothing
            else counted(estimate.df, "coefficient")
        )
        both = f"{aic:.2f}, {bic:.2f} ({size})"
        facts += [(kind, f"{estimate.llf:.3f}"), ("AIC, BIC", both)]
    if estimate.smoothing:
        facts.append(("Smoothing", f"marginal log-likelihood {estimate.smoothing.marginal:.3f}"))
    search = f"in {counted(convergence.iterations, 'iteration')} of {convergence.method}"
    facts += [("Converged", search), ("Maximum", convergence.message)]
    notes = [f"Left out as collinear: {', '.join(design.omitted)}."] if design.omitted else []
    notes += [f"Absorbed by the fixed effects: {', '.join(design.spanned)}."] * bool(design.spanned)
    notes += _on_selection(design, estimate) + _notes_on_random(design, estimate)
    spans = slices_of([basis.width for basis in sample.bases])
    notes += [
        f"At boundary: the {family.parameters[i].meaning} runs to "
        f"{'infinity' if limit.sign > 0 else 'zero'} for the rows concerned, where the model is "
        f"the {limit.model} one. The marked values only stand in for that limit; the other "
        "standard errors are the limit's."
        for i, limit in family.limits.items()
        if BOUNDARY in estimate.status[spans[i]]
    ]
    method = "restricted maximum likelihood (REML)" if estimate.reml else "maximum likelihood"
    method = {ADJUSTED: "adjusted likelihood", ANALYTIC: "bias-corrected likelihood"}.get(
        estimate.correction, method
    )
    method = "penalised likelihood" if estimate.smoothing else method
    method = "quasi-likelihood" if family.quasi else method
    is_word = re.fullmatch(r"[a-z][a-z_ -]+", family.name)
    name = family.name.capitalize().replace("_", " ") if is_word else family.name
    return f"{name} regression by {method}", facts, notes


def _on_effects(sample: Sample) -> list[tuple[str, str]]:
    facts = []
    for each in sample.design.groupings:
        levels = counted(len(each.levels), "level")
        where = "" if each.equations == (LOCATION,) else f" in the {' and '.join(each.equations)}"
        dropped = f"; {len(each.dropped):,} without information dropped" * bool(len(each.dropped))
        facts.append((f"Effects of {each.name}", levels + where + dropped))
    return facts + [("Dropped with levels", counted(sample.idle))] * bool(sample.idle)


def _on_random(design: Design, estimate: Estimate) -> list[tuple[str, str]]:
    if not (design.random and estimate.random):
        return []
    levels = [f"{len(each.levels):,} of {each.name}" for each in design.random.groupings]
    nodes = estimate.random.nodes
    methods = {0: "exact", 1: "Laplace's approximation"}
    return [
        ("Levels", ", ".join(levels)),
        ("Integral", methods.get(nodes, f"adaptive quadrature, {nodes} nodes")),
    ]


def _notes_on_random(design: Design, estimate: Estimate) -> list[str]:
    if not (design.random and estimate.random):
        return []
    notes = []
    if BOUNDARY in estimate.status[len(design.names) :]:
        notes.append(
            "At boundary: a variance is zero, or some effects are perfectly correlated. The "
            "maximum is sound. For an interval, pass that name to conf_int(method='profile')."
        )
    if (error := estimate.random.error) > NOTABLE_ERROR:
        notes.append(
            f"The levels of {design.random.groupings[0].name} are thin for Laplace's "
            f"approximation: some estimates are off by roughly {error:.1f} standard errors or more."
        )
    return notes


def _on_selection(design: Design, estimate: Estimate) -> list[str]:
    if design.selection is None:
        return []
    rho = np.tanh(estimate.params[len(design.names) - 1])
    notes = [f"The errors' correlation is tanh(rho_Intercept) = {rho:.4f}."]
    own, others = (design.variables([design.family.position(name)]) for name in (SELECT, LOCATION))
    if set(own) <= set(others):
        notes.append(
            "Every variable of select= is also in the outcome's formula, so the correction for "
            "selection rests on the normal shape alone."
        )
    return notes
