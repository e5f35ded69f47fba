"""From a regression's search to its `Estimate`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.sample import Sample
from mlereg.errors import FitError, NotApplicableError
from mlereg.estimation.climb import Request
from mlereg.estimation.ends import End
from mlereg.estimation.messages import explain
from mlereg.estimation.search import search
from mlereg.families.base import LOCATION
from mlereg.inference.estimate import BOUNDARY, FIXED, FREE, Convergence, Estimate
from mlereg.likelihood.objective import Likelihood
from mlereg.likelihood.restricted import separate_axes
from mlereg.newton.methods import describe_method

# A coefficient that moves by less than this share of the others does not move.
_ROUNDING = 1e-9


class Maximum(NamedTuple):
    """A checked maximum, with the likelihood and the information that refits start from."""

    estimate: Estimate
    likelihood: Likelihood
    information: Array | None


def fit(sample: Sample, likelihood: Likelihood, request: Request) -> Maximum:
    """Return the checked maximum, or raise a `FitError` that names the cause."""
    if request.reml:
        _require_plain_normal(sample, likelihood, request)
    solution = search(likelihood, request)
    if not solution.found:
        with np.errstate(all="ignore"):
            last = pd.Series(solution.params, sample.design.names)
            raise FitError(explain(sample, solution, request), last)
    whole = not (solution.freed or request.fixed)
    information = -solution.optimum.derivatives.hessian if whole else None
    return Maximum(_estimate(solution, request), solution.likelihood, information)


def refit(
    likelihood: Likelihood,
    start: Array,
    fixed: Mapping[int, float],
    reml: bool,
    information: Array | None,
) -> Estimate | None:
    """Return the maximum near a fit's own, or None if there is none."""
    request = Request(start, fixed, reml=reml, refit=True, information=information)
    solution = search(likelihood, request)
    return _estimate(solution, request) if solution.found else None


def _require_plain_normal(sample: Sample, likelihood: Likelihood, request: Request) -> None:
    design, layout = sample.design, likelihood.layout
    location = layout.position(LOCATION)
    obstacles = {
        f"the {design.family.name} family": not design.family.least_squares,
        "censoring or truncation": design.limited or design.response.gives_bounds,
        "a link on the mean": location in layout.linked.relinked,
        "prob_weights": design.weighting == "prob_weights",
        "fixed location coefficients": any(
            i in range(layout.width)[layout.spans[location]] for i in request.fixed
        ),
    }
    if found := [name for name, present in obstacles.items() if present]:
        raise NotApplicableError(
            f"REML is for the uncensored normal family with a linear mean, and not for {found[0]}."
        )


def _estimate(solution: End, request: Request) -> Estimate:
    layout, end, params = solution.likelihood.layout, solution.optimum, solution.params
    axes = np.asarray(end.axes)
    if request.reml:
        axes = separate_axes(axes, layout.spans[layout.position(LOCATION)])
    axes, status = layout.to_raw(axes), [FREE] * len(params)
    kind, message = "critical", end.stop.value
    if solution.freed:
        loadings = np.abs(layout.to_raw(np.hstack(list(solution.freed.values()))))
        moved = (loadings > _ROUNDING * loadings.max(axis=0)).any(axis=1)
        status = [BOUNDARY if each else FREE for each in moved]
        models = " and ".join(layout.linked.family.limits[i].model for i in solution.freed)
        kind, message = "bound", f"at the boundary where the family is {models}"
    for position, value in request.fixed.items():
        params[position], axes[position], status[position] = value, 0.0, FIXED
    convergence = Convergence(
        describe_method(request.method), end.iterations, kind, message, end.decrement
    )
    return Estimate(
        params,
        end.value,
        axes,
        tuple(status),
        len(params) - len(request.fixed),
        convergence,
        request.reml,
    )
