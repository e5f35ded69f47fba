"""Search under a correction, in rounds where that depends on the estimate."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlereg.derivatives import Array, Derivatives, Objective
from mlereg.estimation.climb import Request
from mlereg.estimation.correction import ANALYTIC, Correction, corrected_value
from mlereg.estimation.ends import End, Kind
from mlereg.estimation.search import search
from mlereg.families.base import SCALE
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.profiled import Profiled

# In standard errors: a round that moves less has settled; and one that moves less than `_NEAR`,
# which is also the step of a difference, leaves a correction's curvature as it was.
_SETTLED, _NEAR = 1e-5, 0.2
_MOST_ROUNDS = 200


def corrected_search(
    likelihood: Likelihood, request: Request, correction: Correction | None
) -> End:
    """Return the maximum of the likelihood plus the correction that holds at that maximum."""
    if correction is None:
        return search(likelihood, request)
    if correction.curved and not correction.follows:
        adjusted = partial(correction.restricted, request, None)
        return search(likelihood, replace(request, adjust=adjusted))
    latent = _latent_scale(likelihood.layout) if correction.kind == ANALYTIC else []
    # Uncorrected, a latent scale runs off to separate each short group.
    level = dict.fromkeys(latent if request.start is None else (), 0.0)
    last = search(likelihood, replace(request, fixed={**level, **request.fixed}))
    bend, move, settled = np.zeros((likelihood.layout.width,) * 2), np.inf, False
    for _ in range(_MOST_ROUNDS):
        if not last.found:
            return last
        # From a limiting model no slope leads back.
        start = last.params if last.kind is Kind.MAXIMUM else request.start
        again = replace(
            request, start=start, refit=start is not None, method=None, information=None
        )
        likelihood, point, pull = last.likelihood, last.optimum.point, None
        adjust: Callable[[Likelihood], Objective] = partial(correction.restricted, request, last)
        if not correction.curved:
            slopes, pull = correction.tilt(likelihood, point, request.fixed)
            if latent and move > _NEAR:
                bend = _bend(correction, likelihood, point, slopes, latent)
            adjust = partial(_Tilted, likelihood.layout, slopes, bend, point)
        if isinstance(likelihood, Profiled):
            likelihood = replace(likelihood, pull=pull)
        end = search(likelihood, replace(again, adjust=adjust))
        end = replace(end, optimum=end.optimum.after(last.optimum.iterations))
        if end.found and (settled := settled or (move := _distance(last, end)) < _SETTLED):
            if not bend.any():
                return end if correction.curved else _untilted(end, correction, request.fixed)
            # The bend only steadies the rounds. Standard errors that count it are too small.
            bend = np.zeros_like(bend)
        last = end
    return replace(last, kind=Kind.RUNAWAY)


def _latent_scale(layout: Layout) -> list[int]:
    """Return the coefficients of a scale that has no intercept, as a binary outcome's has none."""
    family = layout.linked.family
    if SCALE not in family.equations or family.parameter(SCALE).intercept:
        return []
    return list(range(layout.width)[layout.spans[family.position(SCALE)]])


def _bend(
    correction: Correction, likelihood: Likelihood, point: Array, slopes: Array, chosen: list[int]
) -> Array:
    """Return the correction's curvature where it involves some coefficients, by differences."""
    bend = np.zeros((len(point),) * 2)
    steps = np.diag(_NEAR / np.sqrt(np.abs(likelihood(point, 2).hessian.diagonal())))
    for i in chosen:
        bend[:, i] = (correction.tilt(likelihood, point + steps[i], ())[0] - slopes) / steps[i, i]
    bend[chosen] /= 2
    return bend + bend.T


@dataclass(frozen=True)
class _Tilted:
    """A likelihood plus a parabola through `origin`, which is in the basis of `layout`."""

    layout: Layout
    slopes: Array
    bend: Array
    origin: Array
    likelihood: Likelihood

    def __call__(self, point: Array, order: int) -> Derivatives:
        whole, turn = self.likelihood(point, order), np.eye(len(point))
        if (own := self.likelihood.layout).bases is not self.layout.bases:
            turn = self.layout.to_working(own.to_raw(turn))
        move = turn @ point - self.origin
        slopes = self.slopes + self.bend @ move
        added = (self.slopes + slopes) @ move / 2, slopes @ turn, turn.T @ self.bend @ turn
        return Derivatives(*map(np.add, whole.parts, added, strict=False))


def _distance(last: End, end: End) -> float:
    likelihood, point = end.likelihood, end.optimum.point
    move, hessian = (
        point - likelihood.layout.to_working(last.params),
        end.optimum.derivatives.hessian,
    )
    hessian = hessian if len(hessian) == len(point) else likelihood(point, 2).hessian
    return float(np.sqrt(abs(move @ hessian @ move)))


def _untilted(end: End, correction: Correction, fixed: Collection[int]) -> End:
    """Give an end the value of its likelihood in place of the tilted one."""
    point = end.optimum.point
    value = corrected_value(end.likelihood.at(point), point, fixed, correction)
    derivatives = replace(end.optimum.derivatives, value=value)
    return replace(end, optimum=replace(end.optimum, derivatives=derivatives))
