"""Find a regression's maximum: choose starts, climb from them, and keep the best checked end."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Derivatives, Objective
from mlereg.estimation import checks
from mlereg.estimation.starts import Starts
from mlereg.likelihood.block import Block, sample_step
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.rank import triangular_factor
from mlereg.likelihood.restricted import Restricted
from mlereg.linalg.basis import Basis, independent_columns
from mlereg.linalg.matrix import Matrix
from mlereg.linalg.roots import inflation
from mlereg.newton.ascent import Settings, newton
from mlereg.newton.methods import NELDER_MEAD, NEWTON, approach
from mlereg.newton.optimum import Optimum, Stop
from mlereg.newton.quadratic import Quadratic
from mlereg.newton.subspace import Subspace

# Per row; the Hessian's relative error is about its root. The coefficients get one more step.
_TOLERANCE, _TOLERANCE_AFTER_PILOT = 1e-17, 1e-15
_ILL_CONDITIONED = 1e8
_HARD_CLIMB = 10
_RIVAL_STARTS = 8


@dataclass(frozen=True)
class Request:
    """What to maximise and how. `start` and `fixed` are in the design's own coefficients.

    A `refit` follows a known maximum, so it tries only its own start and the first automatic one.
    It may bring that maximum's working `information`, which spares a large fit some Hessians.
    """

    start: Array | None = None
    fixed: Mapping[int, float] = field(default_factory=dict)
    method: str | None = None
    maxiter: int | None = None
    reml: bool = False
    refit: bool = False
    rough: bool = False
    information: Array | None = None
    report: Callable[[int, float, float], None] | None = None

    def objective(self, likelihood: Likelihood) -> Objective:
        return Restricted(likelihood) if self.reml else likelihood

    def free(self, likelihood: Likelihood) -> list[int]:
        """Return the equations that have a coefficient to estimate."""
        positions = [set(range(span.start, span.stop)) for span in likelihood.layout.spans]
        return [i for i, own in enumerate(positions) if own - set(self.fixed)]

    def exhausted_by(self, end: Optimum) -> bool:
        """Whether the user's own limit on iterations stopped a climb."""
        limit = np.inf if self.maxiter is None else self.maxiter
        return end.stop is Stop.ITERATIONS and end.iterations >= limit


@dataclass(frozen=True)
class Solution:
    """The end of one climb, in the working basis of `likelihood`.

    Attributes
    ----------
    flaw
        Why a stationary point is no estimate.
    at_limit
        Directions in which the family has reached its limiting model.
    """

    likelihood: Likelihood
    optimum: Optimum
    flaw: str | None = None
    at_limit: Array | None = None

    @property
    def found(self) -> bool:
        return self.optimum.is_maximum and self.flaw is None

    @property
    def value(self) -> float:
        return self.optimum.value

    @property
    def params(self) -> Array:
        return self.likelihood.layout.to_raw(self.optimum.point)


def search(likelihood: Likelihood, request: Request) -> Solution:
    """Return the highest checked maximum, or failing any, the highest dead end."""
    with np.errstate(all="ignore"):
        explorer = _Explorer(likelihood, request)
        explorer.run()
    return explorer.best


class _Explorer:
    """Climbs from one start after another, for as long as there is cause."""

    def __init__(self, likelihood: Likelihood, request: Request) -> None:
        self.likelihood, self.request = likelihood, request
        self.layout, self.family = likelihood.layout, likelihood.layout.linked.family
        self.ends: list[Solution] = []
        width = self.layout.spans[-1].stop
        self.step = sample_step(likelihood.count, width)
        # Further starts cost a small fit little, and a large one that has no maximum a lot.
        self.spare = int(np.clip(3e7 // (likelihood.count * (width + 10) ** 2), 2, 48))

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.likelihood)

    @property
    def best(self) -> Solution:
        best = self.ends[0]
        for end in self.ends[1:]:
            higher = end.optimum.derivatives.finite and not end.value <= best.value + 1e-7
            if end.found > best.found or (end.found == best.found and higher):
                best = end
        return best

    @property
    def found(self) -> bool:
        return any(end.found for end in self.ends)

    @property
    def stopped(self) -> bool:
        return not self.found and any(self.request.exhausted_by(end.optimum) for end in self.ends)

    def climb(self, start: Array, request: Request | None = None, **options: Any) -> bool:
        """Climb, and return whether the start was in the domain."""
        to_beat = self.best.value if self.found else -np.inf
        self.ends.append(
            climb(self.likelihood, start, request or self.request, to_beat=to_beat, **options)
        )
        return self.ends[-1].optimum.derivatives.finite

    def run(self) -> None:
        request, likelihood = self.request, self.likelihood
        if request.start is not None:
            known = request.information if self.step > 1 else None
            self.climb(self.layout.to_working(request.start), information=known)
        if request.refit:
            for start in () if self.found else islice(self.starts, 1):
                self.climb(start)
            return
        if self.step > 1 and not self.stopped and (not self.found or self._has_peaks()):
            pilot = partial(_pilot, self.layout, request.fixed)
            for start, information in likelihood.rows.on_sample(pilot, self.step) or ():
                self.climb(start, information=information * likelihood.size)
            if self.found and self.best.at_limit is None:
                return
        centre, climbed = None, 0
        for start in () if self.found or self.stopped else self.starts:
            if self.climb(start):
                centre, climbed = start if climbed < 2 else centre, climbed + 1
            if self.found or self.stopped or climbed > self.spare:
                break
        if not self.ends or not self.best.optimum.derivatives.finite:
            self.climb(np.zeros(self.layout.spans[-1].stop))
        if self.stopped:
            self.ends = [end for end in self.ends if request.exhausted_by(end.optimum)]
        else:
            self._seek_rivals(centre)

    def _seek_rivals(self, centre: Array | None) -> None:
        """Try the starts that the family calls for, and scattered ones on any sign of trouble."""
        request, limit = replace(self.request, method=None), self.family.limit
        if self.family.resists_outliers:
            for start in self.starts.resistant(
                [self.point(end) for end in self.ends if end.found and end.at_limit is None]
            ):
                self.climb(start, request)
        if limit and centre is not None and not self.found:
            self.ends += _whole_limit(self.likelihood, self.starts, centre, limit, request)
        if self.found and self.best.at_limit is not None:
            for start in self.starts.off_limit(self.point(self.best)):
                self.climb(start, request)
        if not self._has_peaks() or (self.found and not self._in_doubt(self.best)):
            return
        centre = next(iter(self.starts), None) if centre is None else centre
        if centre is None or not self.likelihood(centre, 0).finite:
            return
        if not self.found:
            # Short steps follow the slope, and so cannot leap a low ridge into a spike.
            self.climb(centre, request, longest=0.5)
        brief = replace(request, maxiter=min(request.maxiter or 30, 30))
        count = min(self.spare, _RIVAL_STARTS) if self.found else self.spare
        for start in self.starts.other_scales() if self.family.latent_scale else ():
            self.climb(start, brief)
        for start in islice(
            self.starts.scattered(centre), 0 if self.family.latent_scale and self.found else count
        ):
            self.climb(start, brief, longest=np.sqrt(self.likelihood.size) / 4)

    def point(self, end: Solution) -> Array:
        return self.layout.to_working(end.params)

    def _rough_equations(self) -> list[int]:
        """Return the equations in whose coefficients the likelihood need not be concave."""
        relinked, bases = self.layout.linked.relinked, self.layout.bases
        bent = self.family.resists_outliers or 0 in relinked
        slopes = [
            basis.width - 1 + (i == 1 and self.family.latent_scale) for i, basis in enumerate(bases)
        ]
        return [i for i, count in enumerate(slopes) if (i > 0 or bent) and (count > 0 or i == 2)]

    def _has_peaks(self) -> bool:
        return bool(self._rough_equations()) or self.family.resists_outliers or not self.found

    def _in_doubt(self, end: Solution) -> bool:
        """Whether the way to a peak, or the ground around it, is far from a parabola."""
        if end.at_limit is not None:
            return (
                len(self._rough_equations()) > 0 and max(b.width for b in self.layout.bases[1:]) > 1
            )
        if end.optimum.iterations >= _HARD_CLIMB or (len(self.ends) > 1 and not self.ends[0].found):
            return True
        return checks.departs_from_parabola(
            end.likelihood,
            self.request.objective(end.likelihood),
            end.optimum,
            self._rough_equations(),
        )


def _whole_limit(
    likelihood: Likelihood, starts: Starts, centre: Array, limit: Any, request: Request
) -> Iterator[Solution]:
    """Yield the limiting model for all rows, if no part of the design pulls away from it."""
    span, start = likelihood.layout.spans[limit.equation], centre.copy()
    start[span] = starts.constant(limit.equation, limit.sign * 22.0)
    held, settings = np.eye(len(start))[:, span], Settings(tolerance=_TOLERANCE * likelihood.size)
    end = _ascend(likelihood, start, replace(request, method=None), settings, held=held)
    end = _confirmed(likelihood, end, request, settings)
    if end.is_maximum and not checks.pulls_from_limit(starts, end.point):
        yield Solution(likelihood, end, at_limit=held)


def _pilot(layout: Layout, fixed: Mapping[int, float], sample: Block) -> list[tuple[Array, Array]]:
    """Fit a sample; return the peaks that all rows may prefer, with their information per row."""
    likelihood = Likelihood(sample, layout, len(sample), float(sample.row_weights.sum()))
    explorer = _Explorer(likelihood, Request(fixed=fixed, maxiter=20, rough=True))
    explorer.step = 1
    # A sample that holds only the outlier of a rare level would lead to a maximum at that outlier.
    if explorer.family.resists_outliers and not explorer.starts.greatest_leverage() < 0.1:
        return []
    explorer.run()
    if not explorer.found or explorer.best.at_limit is not None:
        return []
    peaks: list[Solution] = []
    for end in sorted((end for end in explorer.ends if end.found), key=lambda end: -end.value):
        distinct = all(peak.value - end.value > 0.01 for peak in peaks)
        close = explorer.best.value - end.value < 3 * np.sqrt(likelihood.size)
        peaks += [end] * bool(distinct and close and end.at_limit is None)
    points = list(map(explorer.point, peaks))
    return [
        (
            point,
            -(
                peak.optimum.derivatives
                if peak.likelihood is likelihood and not fixed
                else likelihood(point, 2)
            ).hessian
            / likelihood.size,
        )
        for peak, point in zip(peaks, points, strict=True)
    ]


def climb(
    likelihood: Likelihood,
    start: Array,
    request: Request,
    information: Array | None = None,
    longest: float = np.inf,
    to_beat: float = -np.inf,
) -> Solution:
    """Climb from one working point, and check the end."""
    in_memory = isinstance(likelihood.rows, Block)
    settings = Settings(
        maxiter=200 if request.maxiter is None else request.maxiter,
        tolerance=1e-3
        if request.rough
        else (_TOLERANCE if information is None else _TOLERANCE_AFTER_PILOT) * likelihood.size,
        # Where a pass is dominated by reading the data, each may as well bring a Hessian.
        trial_order=1 if information is not None and in_memory and not request.reml else 2,
        longest=longest,
        to_beat=to_beat,
        report=request.report,
    )
    end = _ascend(likelihood, start, request, settings, information)
    for _ in range(2):
        rebased = _rebase(likelihood, end) if _needs_new_basis(likelihood, end, request) else None
        if rebased is None:
            break
        again = _ascend(*rebased, replace(request, method=None), settings)
        likelihood, end = rebased[0], replace(again, iterations=end.iterations + again.iterations)
    end = _confirmed(likelihood, end, request, settings)
    end, at_limit = _settle_at_limit(likelihood, end, request, settings)
    if not end.is_maximum:
        return Solution(likelihood, end)
    hessian = end.derivatives.hessian
    if len(hessian) < len(end.point):
        hessian = likelihood(end.point, 2).hessian
    return Solution(
        likelihood,
        end,
        checks.flaw(likelihood, end.point, hessian, request.free(likelihood)),
        at_limit,
    )


def _confirmed(
    likelihood: Likelihood, end: Optimum, request: Request, settings: Settings
) -> Optimum:
    """Test a peak by the function's values, wherever rounding may have made it."""
    doubtful = (
        end.iterations >= _HARD_CLIMB
        or end.decrement >= settings.tolerance
        or likelihood.layout.linked.family.numerical
        or (request.start is not None and not request.refit)
    )
    if not (end.is_maximum and doubtful):
        return end
    level = checks.level_direction(likelihood, request.objective(likelihood), end)
    return end if level is None else replace(end, stop=Stop.FLAT, step=level, axes=None)


def _settle_at_limit(
    likelihood: Likelihood, end: Optimum, request: Request, settings: Settings
) -> tuple[Optimum, Array | None]:
    """Where rows have run to the family's limiting model, hold them there and fit the rest."""
    linked = likelihood.layout.linked
    limit, asymptote = linked.family.limit, end.stop is Stop.FLAT
    # Under a link such as the identity, the limit lies at a finite coefficient.
    if limit is None or not (
        asymptote or (limit.equation in linked.relinked and end.derivatives.finite)
    ):
        return end, None
    held = checks.limit_directions(likelihood, end.point, end.step)
    if not held.size:
        return end, None
    rest = _ascend(likelihood, end.point, replace(request, method=None), settings, held=held)
    rest = _confirmed(likelihood, rest, request, settings)
    if not rest.is_maximum or checks.limit_is_beaten(likelihood, rest):
        return end, None
    if not asymptote:
        here, inward = (
            likelihood(rest.point, 2),
            held @ np.linalg.lstsq(held, rest.point, rcond=None)[0],
        )
        if here.gradient @ inward > 1e-12 or abs(inward @ here.hessian @ inward) > 1e-6:
            return end, None
    return replace(rest, iterations=end.iterations + rest.iterations), held


def _ascend(
    likelihood: Likelihood,
    start: Array,
    request: Request,
    settings: Settings,
    information: Array | None = None,
    held: Array | None = None,
) -> Optimum:
    """Run the optimiser with the fixed coefficients and the `held` directions kept still."""
    objective = request.objective(likelihood)

    def scoring(point: Array, order: int) -> Derivatives:
        return likelihood.total(partial(likelihood.layout.outer_product, point))

    outer: Objective = scoring
    space = _free_space(likelihood, start, request.fixed, held)
    if space is not None:
        objective, outer, start = space.restrict(objective), space.restrict(outer), space.zero
        if information is not None:
            information = space.directions.T @ information @ space.directions
    iterations = 0
    if request.method not in (None, NEWTON) and (here := objective(start, 2)).finite:
        model = Quadratic(here)
        units = np.where(model.units > 0, model.units, 1.0)
        axes = np.diag(1 / units) if model.axes is None else model.axes
        patient = request.maxiter is None and request.method == NELDER_MEAD
        limit = replace(settings, maxiter=200 * len(start)) if patient else settings
        start, iterations = approach(
            str(request.method), objective, start, axes, limit, lambda point: outer(point, 2)
        )
    end = newton(
        objective, start, replace(settings, metric=partial(_metric, likelihood, space)), information
    )
    end = replace(end, iterations=end.iterations + iterations) if iterations else end
    return end if space is None else space.lift(end)


def _metric(likelihood: Likelihood, space: Subspace | None, point: Array) -> Array | None:
    """Measure steps by the expected information.

    That is blind to the design's basis, and shortens steps as a sigma nears zero.
    """
    if not likelihood.layout.linked.family.has_information:
        return None
    at = point if space is None else space.point(point)
    information = likelihood.total(partial(likelihood.layout.plain_information, at))
    return information if space is None else space.directions.T @ information @ space.directions


def _free_space(
    likelihood: Likelihood, start: Array, fixed: Mapping[int, float], held: Array | None
) -> Subspace | None:
    if not fixed and held is None:
        return None
    rows = likelihood.layout.to_raw(np.eye(len(start)))[list(fixed)]
    values = np.array(list(fixed.values()), float)
    if held is not None:
        rows, values = np.vstack([rows, held.T]), np.concatenate([values, start @ held])
    return Subspace.solving(rows, values, start, np.ones(len(start)))


def _needs_new_basis(likelihood: Likelihood, end: Optimum, request: Request) -> bool:
    """Whether rows' weights, such as 1 / sigma^2, differ enough to spoil the conditioning."""
    if end.stop in (Stop.FLAT, Stop.NOT_FINITE):
        return False
    if request.exhausted_by(end):
        return False
    hessian = end.derivatives.hessian
    if len(hessian) < len(end.point):
        hessian = likelihood(end.point, 2).hessian
    elif end.axes is not None and inflation(-hessian, end.axes) < _ILL_CONDITIONED:
        return False
    for span in likelihood.layout.spans:
        own = np.abs(np.linalg.eigvalsh(_unit_diagonal(hessian[span, span])))
        if own.min(initial=1.0) < 1 / _ILL_CONDITIONED:
            return True
    return False


def _unit_diagonal(matrix: Array) -> Array:
    units = np.sqrt(np.abs(matrix.diagonal()))
    return np.nan_to_num(matrix / units / units[:, None], posinf=0, neginf=0)


def _rebase(likelihood: Likelihood, end: Optimum) -> tuple[Likelihood, Array] | None:
    """Orthogonalise each equation's columns under their rows' curvature; move the point along."""
    layout, bases, points = likelihood.layout, [], []

    def weighted(equation: int, block: Block) -> tuple[Matrix, Array]:
        rows = layout.row_derivatives(end.point, 2, block)
        return block.matrices[equation], block.weigh(np.abs(rows.hessian[equation, equation]))

    for i, (old, point) in enumerate(zip(layout.bases, layout.split(end.point), strict=True)):
        whole = triangular_factor(likelihood, partial(weighted, i)) if old.width > 1 else None
        if (
            whole is not None
            and np.isfinite(whole).all()
            and len(independent_columns(whole)[0]) == old.width
        ):
            old, point = (
                Basis(old.width, whole if old.triangle is None else whole @ old.triangle),
                whole @ point,
            )
        bases.append(old)
        points.append(point)
    if all(map(operator.is_, bases, layout.bases)):
        return None
    return replace(likelihood, layout=Layout(layout.linked, tuple(bases))), np.concatenate(points)
