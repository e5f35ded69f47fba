"""What a summary says about a fit, in words."""

from typing import Any

from mlereg.design.design import Design
from mlereg.design.sample import Sample
from mlereg.errors import counted, listing
from mlereg.families import EQUATIONS
from mlereg.families.linked import LinkedFamily
from mlereg.inference.estimate import BOUND, BOUNDARY, KINK

Description = tuple[str, list[tuple[str, str]], list[str]]


def equation_captions(linked: LinkedFamily, design: Design) -> list[str]:
    """Say what each equation models, and through which link."""
    parts = zip(EQUATIONS, linked.family.parameters, linked.links, strict=False)
    # Under limits the parameters are those of the outcome beneath, not of the one observed.
    latent = "latent " * (design.limited or design.response.gives_bounds)
    return [
        f"{equation.capitalize()}: {latent}{parameter.meaning} of {design.response.code} "
        f"({link.name} link)"
        for equation, parameter, link in parts
    ]


def describe_regression(fit: Any, sample: Sample) -> Description:
    """Return the title, facts and notes of a regression's summary."""
    design, family = sample.design, sample.design.family
    response, levels = design.response.code, design.response.levels
    if family.latent_scale and levels:
        response += f" (1 is {levels[1]!r}, 0 is {levels[0]!r})"
    observations = f"{fit.nobs:,}" + f" in {counted(sample.count)}" * (sample.size != sample.count)
    if sample.dropped:
        observations += f" ({counted(sample.dropped)} dropped for missing values)"
    facts = [("Response", response), ("Observations", observations)]
    if any(sample.censored) or any(key.startswith("censor") for key in design.arguments):
        kinds = zip(
            sample.censored, ("left-censored", "right-censored", "interval-censored"), strict=True
        )
        facts.append(("Censored", ", ".join(f"{n:,.0f} {kind}" for n, kind in kinds if n) or "0"))
    for key, source in design.arguments.items():
        facts.append(
            (
                key.capitalize().replace("_", " "),
                "given per row" if source is None else f"{source}".removesuffix(".0"),
            )
        )
    facts += [
        ("Offset", f"{code} in the {name}")
        for name, each in zip(EQUATIONS, design.equations, strict=False)
        for code in each.offsets
    ]
    kind = "Restricted log-likelihood" if fit.reml else "Log-likelihood"
    if design.weighting == "prob_weights":
        facts.append(("Pseudo log-likelihood", f"{fit.llf:.3f}"))
    else:
        criteria = f"{fit.aic:.2f}, {fit.bic:.2f} ({counted(fit.df_modelwc, 'coefficient')})"
        facts += [(kind, f"{fit.llf:.3f}"), ("AIC, BIC", criteria)]
    facts += [
        (
            "Converged",
            f"in {counted(fit.convergence.iterations, 'iteration')} of {fit.convergence.method}",
        ),
        ("Maximum", fit.convergence.message),
    ]
    notes = []
    if design.omitted:
        notes.append(f"Left out as collinear: {', '.join(design.omitted)}.")
    if family.limit and BOUNDARY in fit._estimate.status:
        meaning = family.parameters[family.limit.equation].meaning
        notes.append(
            f"At boundary: the {meaning} runs to {'infinity' if family.limit.sign > 0 else 'zero'} "
            f"for the rows concerned, where the model is the {family.limit.model} one. The marked "
            "values only stand in for that limit; the other standard errors are the limit's."
        )
    method = "restricted maximum likelihood (REML)" if fit.reml else "maximum likelihood"
    name = (
        family.name.capitalize() if family.name.isalpha() and len(family.name) > 1 else family.name
    )
    return f"{name} regression by {method}", facts, notes


def describe_handwritten(fit: Any) -> Description:
    """Return the title, facts and notes of a hand-written likelihood's summary."""
    convergence, status = fit.convergence, fit._estimate.status
    facts = [
        ("Method", convergence.method),
        (
            "Iterations",
            f"{convergence.iterations:,} ({counted(convergence.evaluations, 'evaluation')})",
        ),
        ("Stopped", convergence.message),
        ("Log-likelihood", f"{fit.llf:.3f}"),
        ("Free parameters", f"{fit.df_modelwc}"),
    ]
    if fit.nobs > 0:
        facts.append(("Observations", f"{fit.nobs:,}"))
    notes = []
    if at_bound := [
        name for name, mark in zip(fit.params.index, status, strict=True) if mark == BOUND
    ]:
        notes.append(
            f"At a bound: {listing(at_bound, 20)}. A Wald standard error is not valid there; "
            "the others treat the bound as known."
        )
    if KINK in status:
        notes.append(
            "The function is not smooth at its maximum, so Wald standard errors are not valid. "
            "Use bootstrap() or conf_int(method='profile')."
        )
    return "Maximum likelihood estimation", facts, notes
