"""Fit a model that has smooths, whose default bases grow until they no longer bind."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.sample import Sample
from mlereg.design.selection import OF_OUTCOME
from mlereg.design.smooths import penalties_of
from mlereg.errors import FitError, NotApplicableError, listing, warn
from mlereg.estimation.climb import Request
from mlereg.estimation.correction import REML, choose, require_plain_normal
from mlereg.estimation.ends import End
from mlereg.estimation.messages import explain
from mlereg.estimation.mixed.messages import explain_mixed
from mlereg.estimation.mixed.search import MixedEnd
from mlereg.estimation.smoothing.binding import full_margins, leaves_pattern
from mlereg.estimation.smoothing.criterion import Criterion
from mlereg.estimation.smoothing.penalised import Penalised
from mlereg.estimation.smoothing.search import Smoothed, first_round, smooth_search
from mlereg.families.base import LOCATION
from mlereg.families.numerics.special import LOG_ROOT_2PI
from mlereg.formula.smooth import Call
from mlereg.inference.estimate import Estimate
from mlereg.inference.smoothing import Smoothing
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Likelihood
from mlereg.linalg.roots import inverse_root
from mlereg.newton.methods import NEWTON


def penalised_of(
    sample: Sample, likelihood: Likelihood, request: Request, reml: bool | None
) -> Penalised:
    design, layout = sample.design, likelihood.layout
    integrated, at = {term.equation for term in design.smooths}, layout.position(LOCATION)
    if request.method not in (None, NEWTON):
        raise NotApplicableError("Smooths are fitted by Newton's method. Leave method= out.")
    if reml:
        require_plain_normal(sample, layout.linked, ())
    if (
        sample.short_groups
        and not design.random
        and (correction := choose(sample, layout.linked, reml, ()))
    ):
        if correction.kind != REML or integrated - {at}:
            name = sample.short_groups[0]
            raise NotApplicableError(
                f"The many short groups of {name} would bias this model, and beside smooths there "
                f"is no correction. Write (1 | {name}), or accept the bias with reml=False."
            )
        reml = True
    penalties = penalties_of(design.smooths, layout.width)
    if held := [
        design.names[i] for i in request.fixed if i < layout.width and penalties[:, i].any()
    ]:
        raise NotApplicableError(f"{listing(held)} is penalised, and cannot be held by fixed=.")
    integrated |= {at} if reml else set()
    return Penalised(
        likelihood, replace(request, start=None), penalties, integrated, reml is not False
    )


def resumed(
    sample: Sample, likelihood: Likelihood, request: Request, smoothing: Smoothing
) -> Penalised:
    penalties = penalties_of(sample.design.smooths, likelihood.layout.width)
    return Penalised(likelihood, request, penalties, smoothing.integrated, smoothing.restricted)


def smoothed_end(sample: Sample, penalised: Penalised) -> Smoothed:
    """Return a checked maximum, or raise a `FitError` with the cause."""
    found = smooth_search(penalised, *first_round(penalised))
    if found.axes is not None:
        return found
    end, layout = found.last.end, penalised.likelihood.layout
    terms = " and ".join(term.name for term in sample.design.smooths)
    message = (
        f"The smoothing of {terms} does not settle. That happens when the rows are too few for so "
        "many curves, or when a scale can shrink to zero on some. Use fewer smooths, or a lower k."
    )
    if not end.found:
        words = explain_mixed if isinstance(end, MixedEnd) else explain
        message = words(sample, end, penalised.request)  # type: ignore[arg-type]
    raise FitError(message, pd.Series(layout.to_raw(end.optimum.point), sample.design.names))


def smooth_estimate[E: (End, MixedEnd)](
    penalised: Penalised, found: Smoothed, estimate_of: Callable[[E], Estimate]
) -> Estimate:
    """Return the estimate, with further axes for the uncertainty of the smoothing."""
    local, end = found.last.local, found.last.end
    assert local is not None
    criterion, layout = Criterion(local), penalised.likelihood.layout
    extra = np.hstack(
        [criterion.response(criterion.here) @ np.asarray(found.axes), penalised.shortfall(local)]
    )
    optimum = replace(
        end.optimum,
        iterations=found.iterations,
        axes=np.hstack([np.asarray(end.optimum.axes), extra]),
    )
    estimate = estimate_of(replace(end, optimum=optimum))  # type: ignore[arg-type]
    diagonal, own = local.weights @ local.penalties, criterion.columns
    root = np.asarray(inverse_root(local.information[np.ix_(local.integrated, local.integrated)]))
    llf = penalised.log_likelihood(end)
    marginal = llf + (np.log(diagonal[own]).sum() - diagonal[own] @ local.point[own] ** 2) / 2
    marginal += np.log(root.diagonal()).sum() + (len(root) - len(own)) * LOG_ROOT_2PI
    marginal -= sum(layout.bases[i].log_volume for i in penalised.integrated)
    smoothing = Smoothing(
        local.weights,
        diagonal,
        extra.shape[1],
        float(marginal),
        tuple(sorted(penalised.integrated)),
        penalised.restricted,
    )
    df = (
        estimate.df
        - (1 - smoothing.edf(estimate.axes)).sum()
        - (np.count_nonzero(diagonal) - len(own))
    )
    return replace(estimate, llf=llf, df=df, reml=False, correction="", smoothing=smoothing)


def larger_bases(
    sample: Sample, estimate: Estimate, row_slopes: Callable[[Block], Array]
) -> dict[tuple[int, str], Call]:
    """Return new arguments for the default smooths that bind."""
    design, block, stuck = sample.design, sample.rows, []
    found: dict[tuple[int, str], Call] = {}
    assert estimate.smoothing is not None
    if sample.table is None or not isinstance(block, Block):
        return {}
    growing = [
        term
        for term in design.smooths
        if not (term.is_sized or estimate.irregular[term.positions].any())
    ]
    edf, slopes = (
        estimate.smoothing.edf(estimate.axes),
        block.per_row(row_slopes) if growing else np.zeros(0),
    )
    for term in growing:
        if found and term.equation not in {i for i, _ in found}:
            break  # an earlier equation's misfit shows in the later ones' scores
        seen = np.arange(len(block))
        if design.selection is not None and design.family.equations[term.equation] in OF_OUTCOME:
            seen = np.flatnonzero(~np.isnan(block.outcome.y))
        call = term.call(sample.table.take(seen))
        weights = block.row_weights[seen]
        scores = slopes[term.equation, seen]
        if design.weighting == "prob_weights":
            scores, weights = scores * weights, np.ones(len(seen))
        with np.errstate(all="ignore"):
            binding = full_margins(term, edf)
            if not any(binding):
                binding = [leaves_pattern(term, call, scores, weights)] * len(binding)
        if any(binding) and (sizes := term.smooth.larger(call, binding)):
            found[term.equation, term.key] = call._replace(k=sizes)
        elif any(
            flag and len(call.distinct(i)) > len(term.smooth.cubics[i].knots)
            for i, flag in enumerate(binding)
        ):
            stuck.append(term.name)
    if stuck and not found:
        warn(
            f"The largest default basis may be too small for {listing(stuck)}. Give a higher k=, "
            "or check for a jump, or for rows that are correlated along that variable."
        )
    return found
