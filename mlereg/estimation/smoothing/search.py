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
from mlereg.newton.quadratic import Quadratic

# In squared standard errors, a step of the coefficients and of the smoothing that is none.
_SETTLED = 1e-4
# The longest step of a `Criterion`'s phi in one round, and the shortest worth trying.
_LONGEST, _SHORTEST = 2.0, 1e-2
_MOST_ROUNDS = 100
# Another peak of the criterion is followed if it promises this much more.
_BETTER = 0.2


@dataclass(frozen=True)
class Smoothed:
    """The last round. At a checked maximum of the smoothing too, it has `axes` in phi."""

    last: Round
    axes: Array | None = None
    iterations: int = 0

    @property
    def height(self) -> float:
        local = self.last.local
        return -np.inf if self.axes is None or local is None else Criterion(local).height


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
    """Climb from a start, and then from any other peak that the criterion there suggests."""
    last = penalised.climb(start, weights, None)
    for times in (1e2, 1e5, 1e9):
        if last.local is None and not penalised.request.exhausted_by(last.end.optimum):
            last = penalised.climb(start, weights * times, None)
    found = _settle(penalised, last, start)
    if found.axes is None or (local := found.last.local) is None:
        return found
    if (phi := _rival(criterion := Criterion(local))) is None:
        return found
    other = _settle(penalised, _follow(penalised, found.last, criterion, phi, start), start)
    return other if other.height > found.height + _SETTLED else found


def _follow(
    penalised: Penalised, last: Round, criterion: Criterion, phi: Array, first: Array
) -> Round:
    """Climb under new lambdas, from where the criterion expects the maximum."""
    for move in (criterion.move(phi)[0], 0.0):
        start = criterion.local.point + move
        for i in last.end.freed:  # from a limiting model no slope leads back
            span = penalised.likelihood.layout.spans[i]
            start[span] = first[span]
        if (found := penalised.climb(start, criterion.weights(phi), last)).local:
            break
    return found


def _settle(penalised: Penalised, last: Round, first: Array) -> Smoothed:
    """Take Newton's steps in phi. Their reach is halved whenever they turn back."""
    reach, step, iterations = _LONGEST, np.zeros(0), last.end.optimum.iterations
    for _ in range(_MOST_ROUNDS):
        if last.local is None:
            break
        criterion = Criterion(last.local)
        here = criterion.here
        model = Quadratic(criterion(here, 2), metric=partial(np.eye, len(here)))
        if (
            model.decrement < _SETTLED
            and criterion.move(here + model.step_within(np.inf))[1] < _SETTLED
        ):
            return Smoothed(last, model.axes, iterations)
        before, step = (
            step,
            np.abs(_refined(criterion, here + model.step_within(reach), reach)) - here,
        )
        if before.shape == step.shape and before @ step < -(before @ before) / 2:
            reach = float(np.linalg.norm(before)) / 2
            step = model.step_within(reach)
        else:
            reach = min(1.3 * reach, _LONGEST)
        found = _follow(penalised, last, criterion, here + step, first)
        iterations += found.end.optimum.iterations
        if found.local is None:
            reach = float(np.linalg.norm(step)) / 4
        last = found if found.local or reach < _SHORTEST else last
    return Smoothed(last)


def _refined(criterion: Criterion, phi: Array, reach: float) -> Array:
    """Follow a step with Newton's, which need no rows, while they converge within its reach."""
    best, last = phi, np.inf
    while np.linalg.norm(phi - criterion.here) <= reach and (there := criterion(phi, 2)).finite:
        model = Quadratic(there)
        if model.newton_step is None or not model.decrement < last / 2:
            break
        best, phi, last = phi, phi + model.newton_step, model.decrement
        if last < _SETTLED**2:
            break
    return best


def _rival(criterion: Criterion) -> Array | None:
    """Look for a higher place, with one smooth at a time made straighter or suppler."""
    here, penalties = criterion.here, criterion.local.penalties[criterion.active]
    trials = [
        np.where(np.arange(len(here)) == j, phi, here)
        for j, each in enumerate(penalties)
        for phi in np.linspace(0.1, np.log(each.max() / each[each > 0].min()) / 2 + 1, 5)
    ]
    values = np.nan_to_num([criterion(phi, 0).value for phi in (here, *trials)], nan=-np.inf)
    return trials[values.argmax() - 1] if values.max() > values[0] + _BETTER else None
