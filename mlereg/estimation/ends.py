"""Classify the end of a climb: is it an estimate, and if not, what is it?"""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

import numpy as np

from mlereg.derivatives import Array, Objective
from mlereg.estimation import lost_rows
from mlereg.estimation.climb import Climber
from mlereg.estimation.irregular import irregularity
from mlereg.estimation.lost_rows import FAR, NEGLIGIBLE, Flags, count_of, freed_by
from mlereg.estimation.starts import Starts
from mlereg.families.base import LOCATION, SCALE, SELECT, ZERO, Edge
from mlereg.likelihood.block import add_each
from mlereg.likelihood.objective import Likelihood
from mlereg.likelihood.rank import grams
from mlereg.linalg.roots import null_directions
from mlereg.newton.optimum import Optimum, Stop

# From a good start, Newton's method needs fewer steps than this unless the ground is rough.
LONG_CLIMB = 10
# A true peak is a parabola at some distance, in standard errors: near enough for its shape, and
# far enough for digits. On an asymptote, one side falls by nothing like the predicted amount.
_REACHES, _PARABOLA = (0.1, 0.01, 1e-3, 1e-4, 1.0), 0.4


class Kind(Enum):
    """What a climb can end at. The first two are estimates."""

    MAXIMUM = auto()
    BOUNDARY = auto()  # some rows are at a limiting model, and the rest is a maximum
    SEPARATION = auto()  # an escape, along which some rows become certain
    SPIKE = auto()  # an escape, along which some rows lose all their spread
    RANGE = auto()  # an escape, along which a link takes a parameter out of its range
    RUNAWAY = auto()  # any other escape
    RIDGE = auto()
    EDGE = auto()  # irregular, at the edge of a user's density
    KINK = auto()  # irregular, at a kink of one
    OUTSIDE = auto()  # irregular, with a parameter past one of its family's edges
    EXHAUSTED = auto()
    NO_START = auto()


@dataclass(frozen=True, eq=False)
class End:
    """The end of one climb, in the working basis of `likelihood`.

    Attributes
    ----------
    rows
        The rows that have lost their information.
    freed
        By equation, the directions that this frees, or that a ridge runs in.
    final
        Whether this shows that no start can lead to a maximum.
    edge
        The edge that the `rows` are past, in the one equation of `freed`.
    """

    kind: Kind
    likelihood: Likelihood
    optimum: Optimum
    rows: Flags | None = None
    freed: dict[int, Array] = field(default_factory=dict)
    final: bool = False
    edge: Edge | None = None

    @property
    def found(self) -> bool:
        return self.kind in (Kind.MAXIMUM, Kind.BOUNDARY)

    @property
    def value(self) -> float:
        return self.optimum.value

    @property
    def params(self) -> Array:
        return self.likelihood.layout.to_raw(self.optimum.point)


def classify(climber: Climber, optimum: Optimum, held: dict[int, Array] | None = None) -> End:
    """Say what `optimum` is. `held` has the directions in which limits were already reached."""
    likelihood, request, held = climber.likelihood, climber.request, held or {}
    if optimum.stop is Stop.NOT_FINITE:
        return End(Kind.NO_START, likelihood, optimum)
    if not request.exhausted_by(optimum) and (outside := _outside(climber, optimum)):
        # Where rows have become certain, a shape is free to drift anywhere, and is not the cause.
        escape = None if optimum.is_maximum else _escape(outside.likelihood, optimum)
        return escape if escape and escape.final else outside
    optimum = _confirmed(climber, optimum)
    end, point = partial(End, likelihood=likelihood, optimum=optimum), optimum.point
    if not optimum.is_maximum and (boundary := _boundary(climber, optimum, held)):
        return boundary
    likelihood = likelihood.at(point)
    irregular = irregularity(likelihood, point, request.free_equations(likelihood.layout))
    if optimum.is_maximum and not any(irregular):
        spread = SCALE in likelihood.layout.linked.family.equations
        if spread and lost_rows.any_unresolved(likelihood, point, climber.hessian(optimum)):
            rows = partial(lost_rows.unresolved, likelihood.layout, point)
            return end(Kind.SPIKE, rows=rows)
        return end(Kind.BOUNDARY if held else Kind.MAXIMUM, freed=held)
    if any(irregular):
        return end(Kind.EDGE if irregular.edge else Kind.KINK)
    if request.exhausted_by(optimum):
        return end(Kind.EXHAUSTED, final=True)
    return _escape(likelihood, optimum) or _ridge(climber, optimum) or end(Kind.RUNAWAY)


def _outside(climber: Climber, optimum: Optimum) -> End | None:
    likelihood, layout = climber.likelihood.at(optimum.point), climber.likelihood.layout
    for i, parameter in enumerate(layout.linked.family.parameters):
        for edge in parameter.edges:
            if count_of(
                likelihood, rows := partial(lost_rows.past, layout, optimum.point, i, edge)
            ):
                freed = {i: freed_by(likelihood, i, rows)}
                if edge.strict or freed[i].size or not optimum.is_maximum:
                    return End(Kind.OUTSIDE, likelihood, optimum, rows, freed, edge=edge)
    return None


def _escape(likelihood: Likelihood, optimum: Optimum) -> End | None:
    layout, point = likelihood.layout, optimum.point
    if spike := lost_rows.spike(likelihood, point):
        return End(Kind.SPIKE, likelihood, optimum, spike.rows, final=spike.final)
    for i in layout.linked.relinked:
        if count_of(likelihood, rows := partial(lost_rows.at_edge, layout, point, i)):
            return End(Kind.RANGE, likelihood, optimum, rows, {i: freed_by(likelihood, i, rows)})
    return _separation_in_part(likelihood, optimum) or _separation(likelihood, optimum)


def _separation(likelihood: Likelihood, optimum: Optimum) -> End | None:
    layout = likelihood.layout
    rows = partial(lost_rows.certain, layout, optimum.point, optimum.step)
    if not count_of(likelihood, rows):
        return None
    freed = freed_by(likelihood, location := layout.position(LOCATION), rows)
    final = _keeps_gaining(likelihood, optimum, freed)
    return End(Kind.SEPARATION, likelihood, optimum, rows, {location: freed}, final)


def _separation_in_part(likelihood: Likelihood, optimum: Optimum) -> End | None:
    """In a model of two parts, find rows that have become certain in one of them."""
    layout, family, point = likelihood.layout, likelihood.layout.linked.family, optimum.point
    parts = [name for name in (ZERO, SELECT) if name in family.equations]
    for i in map(family.position, [*parts, LOCATION] * bool(parts)):
        # Rows at a limit are no trouble, and an escape from it may have rivals.
        if i in family.limits and lost_rows.least_progress(likelihood, point, i) > -FAR:
            continue
        if (
            freed := freed_by(likelihood, i, partial(lost_rows.indifferent, layout, point, i))
        ).size:
            final = not family.limits and _keeps_gaining(likelihood, optimum, freed)
            # Where the rows never had information, the last step says nothing of them.
            escape = replace(optimum, step=freed.sum(axis=1))
            rows = partial(lost_rows.moved_by, layout, escape.step, i)
            return End(Kind.SEPARATION, likelihood, escape, rows, {i: freed}, final)
    return None


def _keeps_gaining(likelihood: Likelihood, optimum: Optimum, freed: Array) -> bool:
    """A move that certain rows alone feel, and that goes on gaining, does so from any point."""
    move = freed @ np.linalg.lstsq(freed, optimum.step, rcond=None)[0]
    far = optimum.point + 30 * move
    return bool(move.any() and likelihood(far, 0).value > optimum.value - NEGLIGIBLE)


def _ridge(climber: Climber, optimum: Optimum) -> End | None:
    # The scores' products are singular all along a ridge; the Hessian is so only on top.
    likelihood, space = climber.likelihood.at(optimum.point), climber.free_space(optimum.point)
    free = np.eye(len(optimum.point)) if space is None else space.directions
    products = -likelihood.total(partial(likelihood.layout.outer_product, optimum.point)).hessian
    products = products if space is None else free.T @ products @ free
    if optimum.stop is Stop.ITERATIONS or not np.isfinite(products).all():
        return None
    level = free @ null_directions(products, products.diagonal())[:, :1]
    if not level.size:
        return None
    return End(Kind.RIDGE, likelihood, replace(optimum, step=level[:, 0]))


def _boundary(climber: Climber, optimum: Optimum, held: dict[int, Array]) -> End | None:
    """Where rows have run to a limiting model, hold them there and classify the rest."""
    likelihood, layout = climber.likelihood.at(optimum.point), climber.likelihood.layout
    for i in layout.linked.family.limits.keys() - held.keys():
        # Under another link, such as the identity, the limit lies at a finite coefficient.
        onward = optimum.stop is Stop.FLAT and i not in layout.linked.relinked
        ahead = optimum.point + FAR * optimum.step * onward
        rows = partial(lost_rows.at_limit, layout, ahead, i)
        if not (count_of(likelihood, rows) and (freed := freed_by(likelihood, i, rows)).size):
            continue
        reached = held | {i: freed}
        rest = climber.by_newton().ascend(optimum.point, held=np.hstack(list(reached.values())))
        end = classify(climber, rest.after(optimum.iterations), reached)
        if end.found and not _is_beaten(end, i, climber.request.objective(end.likelihood)):
            return end
    return None


def _is_beaten(end: End, equation: int, objective: Objective) -> bool:
    """Whether a fit at a limit loses to a constant, or sends rows to the opposite extreme."""
    likelihood, point = end.likelihood, end.optimum.point
    starts, sign = Starts(likelihood), likelihood.layout.linked.family.limits[equation].sign
    trials = (starts.with_constant(point, equation, sign * u) for u in range(1, int(FAR)))
    return lost_rows.least_progress(likelihood.at(point), point, equation) < -FAR or any(
        objective(trial, 0).value > end.value + NEGLIGIBLE for trial in trials
    )


def _confirmed(climber: Climber, end: Optimum) -> Optimum:
    """Test a peak by the function's own values, wherever rounding may have made it.

    Far out on an asymptote the derivatives are all rounding, which can mimic a peak.
    """
    likelihood, request = climber.likelihood, climber.request
    doubtful = (
        climber.retry
        or end.iterations >= LONG_CLIMB
        or end.decrement >= climber.settings.tolerance
        or likelihood.layout.linked.family.numerical
        or (request.start is not None and not request.refit)
    )
    if end.axes is None or not doubtful:
        return end
    objective, axes = request.objective(likelihood), end.axes
    top = objective(end.point, 0).value

    def falls(axis: Array, reach: float) -> Array:
        values = np.array([objective(end.point + by * axis, 0).value for by in (-reach, reach)])
        return np.nan_to_num((top - values) / (reach**2 / 2), nan=np.inf)

    # The axes tried are those that move each predictor the most.
    pairs = zip(likelihood.layout.spans, likelihood.total(grams, add_each), strict=True)
    moves = [(axes[span] * (gram @ axes[span])).sum(axis=0) for span, gram in pairs]
    for axis in axes.T[np.unique([np.argsort(move)[-4:] for move in moves])]:
        if not any((np.abs(falls(axis, reach) - 1) < _PARABOLA).all() for reach in _REACHES):
            behind, ahead = falls(axis, _REACHES[0])
            outward = ahead < behind if abs(ahead - behind) > 0.1 else axis @ end.point > 0
            step = axis * (1 if outward else -1) / np.abs(axis).max()
            return replace(end, stop=Stop.FLAT, step=step, axes=None)
    return end
