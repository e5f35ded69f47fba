"""Alternate between the penalised maximum and the smoothing parameters, until both stand still."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlereg.derivatives import Array
from mlereg.estimation.climb import Request
from mlereg.estimation.search import search
from mlereg.estimation.smoothing.criterion import Criterion
from mlereg.estimation.smoothing.penalised import Penalised, Round
from mlereg.estimation.starts import Starts
from mlereg.families.base import LOCATION
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.newton.ascent import Settings, newton
from mlereg.newton.optimum import Optimum

# In squared standard errors, a step of the coefficients and of the smoothing that is none.
_SETTLED = 1e-4
# The longest step of a `Criterion`'s phi in one round, and the shortest worth trying.
_LONGEST, _SHORTEST = 2.0, 1e-3
_MOST_ROUNDS = 100
# Another peak of the criterion is followed if it promises this much more.
_BETTER = 0.2
_SETTINGS = Settings(50, 1e-10, longest=5.0)


@dataclass(frozen=True)
class Smoothed:
    """The last round. With a checked maximum in the smoothing too, that is its `peak`."""

    last: Round
    peak: Optimum | None = None
    iterations: int = 0


def straight_fit(penalised: Penalised) -> tuple[Likelihood, Request, Array]:
    """Return the model without any penalised column, and its coefficients' places."""
    likelihood, layout = penalised.likelihood, penalised.likelihood.layout
    free = ~penalised.penalties.any(axis=0)
    kept, places = [free[span] for span in layout.spans], np.flatnonzero(free)

    def narrowed(block: Block) -> Block:
        pairs = zip(block.matrices, kept, strict=True)
        return replace(block, matrices=tuple(m.select(np.flatnonzero(own)) for m, own in pairs))

    bases = tuple(basis.select(own) for basis, own in zip(layout.bases, kept, strict=True))
    fixed = {
        j: penalised.request.fixed[i]
        for j, i in enumerate(places.tolist())
        if i in penalised.request.fixed
    }
    straight = replace(
        likelihood, rows=likelihood.rows.map(narrowed), layout=Layout(layout.linked, bases)
    )
    return straight, Request(fixed=fixed, refit=True), places


def first_round(penalised: Penalised) -> tuple[Array, Array]:
    """Return a start and lambdas that leave the location supple and all else stiff.

    A supple scale could take up the location's shape before the location had the chance to.
    """
    likelihood, layout, penalties = (
        penalised.likelihood,
        penalised.likelihood.layout,
        penalised.penalties,
    )
    # A penalty is a prior on the curve, and so suits a sample as it does all rows.
    if (pilot := penalised.pilot()) and (
        local := smooth_search(pilot, *first_round(pilot)).last.local
    ):
        return local.point, local.weights
    straight, request, places = straight_fit(penalised)
    # Under a location that is too stiff, a shape only tells of the misfit.
    family, start = layout.linked.family, np.zeros(layout.width)
    first, shapes = (
        next(iter(Starts(straight))),
        [i for i, each in enumerate(family.parameters) if each.limit or each.edges],
    )
    point = first
    if not shapes and (end := search(straight, request)).found:
        point = straight.layout.to_working(end.params)
    start[places] = straight.layout.to_raw(point)
    start = layout.to_working(start)
    information = likelihood.total(partial(layout.plain_information, start)).diagonal()
    location = layout.spans[layout.position(LOCATION)]
    weights = []
    for each in penalties:
        ratios = np.fmax(information[each > 0], 1e-8 * information[each > 0].max()) / each[each > 0]
        weights.append(np.quantile(ratios, 0.3) if each[location].any() else ratios.max())
    return start, np.fmax(weights, np.finfo(float).tiny ** 0.5)


def smooth_search(penalised: Penalised, start: Array, weights: Array) -> Smoothed:
    last, first = penalised.climb(start, weights, None), start
    for times in (1e2, 1e5, 1e9):
        if last.local is None and not penalised.request.exhausted_by(last.end.optimum):
            last = penalised.climb(start, weights * times, None)
    reach, step, explored = _LONGEST, np.zeros(()), False
    iterations = last.end.optimum.iterations
    for _ in range(_MOST_ROUNDS):
        if last.local is None or reach < _SHORTEST:
            break
        criterion = Criterion(last.local)
        here = criterion.here
        peak = newton(criterion, here, _SETTINGS)
        if _is_settled(criterion, peak):
            rival = None if explored else _rival(criterion, peak)
            if rival is None:
                return Smoothed(last, peak, iterations)
            peak, explored, reach = rival, True, np.inf
        move = np.abs(peak.point) - here
        if step.shape == move.shape and move @ step < 0:
            reach = (
                min(reach, np.abs(step).max()) / 2
                if np.abs(move).max() > np.abs(step).max() / 2
                else reach
            )
        step = move / max(np.abs(move).max(initial=0.0) / reach, 1.0)
        start = last.local.point + criterion.move(here + step)[0]
        for i in last.end.freed:  # from a limiting model no slope leads back
            span = penalised.likelihood.layout.spans[i]
            start[span] = first[span]
        found = penalised.climb(start, criterion.weights(here + step), last)
        if found.local is None:
            found = penalised.climb(last.local.point, criterion.weights(here + step), last)
        iterations += found.end.optimum.iterations
        reach = min(reach, _LONGEST) if found.local else np.abs(step).max(initial=0.0) / 4
        last = found if found.local or reach < _SHORTEST else last
    return Smoothed(last)


def _is_settled(criterion: Criterion, peak: Optimum) -> bool:
    gain = peak.value - criterion(criterion.here, 0).value
    return (
        peak.is_maximum and 2 * gain < _SETTLED and criterion.move(np.abs(peak.point))[1] < _SETTLED
    )


def _rival(criterion: Criterion, peak: Optimum) -> Optimum | None:
    """Look for a higher peak, with one smooth at a time made straight or supple."""
    found, penalties = [peak], criterion.local.penalties[criterion.active]
    for j, each in enumerate(penalties):
        supple = np.log(each.max() / each[each > 0].min()) / 2
        trials = [
            np.where(np.arange(len(penalties)) == j, phi, peak.point)
            for phi in np.linspace(0.1, supple + 1, 7)
        ]
        values = np.nan_to_num([criterion(phi, 0).value for phi in trials], nan=-np.inf)
        if values.max() > peak.value:
            found.append(newton(criterion, trials[values.argmax()], _SETTINGS))
    best = max((each for each in found if each.is_maximum), key=lambda each: each.value)
    return best if best.value > peak.value + _BETTER else None
