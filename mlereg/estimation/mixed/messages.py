"""Put the dead end of a model with random effects into the user's terms."""

from dataclasses import replace

from mlereg.design.sample import Sample
from mlereg.estimation.climb import Request
from mlereg.estimation.messages import explain
from mlereg.estimation.mixed.search import MixedEnd
from mlereg.estimation.search import search
from mlereg.newton.methods import out_of_iterations


def explain_mixed(sample: Sample, end: MixedEnd, request: Request) -> str:
    """Return the message of the `FitError`. Most causes show without the effects, or given them."""
    marginal, random, point = end.marginal, sample.design.random, end.optimum.point
    assert random is not None
    if request.exhausted_by(end.optimum):
        return out_of_iterations(request.maxiter)
    fixed = {i: value for i, value in request.fixed.items() if i < marginal.layout.width}
    request = replace(request, start=None, fixed=fixed, maxiter=None, report=None)
    if not (plain := search(marginal.likelihood, request)).found:
        return explain(sample, plain, request)
    terms = " and ".join(dict.fromkeys(term.text for term in random.terms))
    within = (
        f"when {sample.design.response.code} hardly varies within the levels of "
        f"{random.groupings[0].name}"
    )
    if end.optimum.is_maximum:
        return (
            f"The integral over {terms} does not settle as nodes are added. That happens {within}, "
            "and under a link or a support with an edge. Use one row for each level, or another "
            "family or link; fit(quadrature=n) accepts n nodes as they are."
        )
    given = marginal.holding(point, range(len(marginal.structure)))
    if end.optimum.derivatives.finite and (held := search(given, request)).edge:
        return explain(sample, held, request)
    return (
        f"No maximum was found with {terms}: the likelihood is flat or still rising. That happens "
        f"{within}, and when the levels are too few for their effects. Simplify the term."
    )
