"""Find a regression's maximum: choose starts, climb from them, and keep the best end."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from itertools import islice

import numpy as np

from mlereg.derivatives import Array
from mlereg.estimation import rivals
from mlereg.estimation.climb import Climber, Request, climb
from mlereg.estimation.ends import LONG_CLIMB, End, Kind, classify
from mlereg.estimation.lost_rows import NEGLIGIBLE, spike
from mlereg.estimation.starts import Starts
from mlereg.families.base import SCALE
from mlereg.likelihood.block import Block, sample_step
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.profiled import Profiled
from mlereg.newton.ascent import Settings
from mlereg.newton.optimum import Stop

# The Newton decrement per row at which to stop; the Hessian's relative error is about its root.
# A pilot's information is steady to the larger one, and the coefficients get one more step.
_TOLERANCE, _TOLERANCE_AFTER_PILOT = 1e-17, 1e-15
# A pilot is only a start, so a thirtieth of its standard errors is close enough.
_PILOT_TOLERANCE = 1e-3
# A sample in which a row has this leverage may hold only the outlier of a rare level.
_DECISIVE = 0.1
# Iterations for a climb; and for the most promising unfinished one.
_BRIEF, _PATIENT = 30, 200
# Iterations in which the other parameters adapt to one that is held.
_ADAPTING = 3
# Iterations that a whole search may spend: ten ordinary fits' worth, and more where they are
# cheap. A pass costs as much in overhead as this many rows do.
_LEAST_BUDGET, _SMALL_BUDGET, _OVERHEAD_ROWS = 60, 1500, 200
# Further starts from least squares to try after a failure; scattered ones, once there is a peak.
_USUAL, _RIVALS = 3, 8
# A rough height this far below a peak, and a tenth of its gain more, may yet pass it.
_CLOSE_HEIGHT = 10.0


def search(likelihood: Likelihood, request: Request) -> End:
    """Return the highest checked maximum, or failing any, the most telling dead end."""
    if likelihood.layout.linked.family.quasi:
        mean = likelihood.total(lambda block: block.row_weights @ block.outcome.y) / likelihood.size
        likelihood = likelihood.dispersed(float(mean) or 1.0)
    with np.errstate(all="ignore"):
        return _Search(likelihood, request, _TOLERANCE * likelihood.size).run()


class _Search:
    """Climbs from one start after another, for as long as there is cause."""

    def __init__(self, likelihood: Likelihood, request: Request, tolerance: float) -> None:
        self.likelihood, self.request, self.tolerance = likelihood, request, tolerance
        self.layout, self.family = likelihood.layout, likelihood.layout.linked.family
        self.ends: list[End] = []
        self.spent = 0

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.likelihood)

    @property
    def peaks(self) -> list[End]:
        """The distinct maxima, the highest first; of equal ones, that found first."""
        peaks: list[End] = []
        for end in self.ends:
            known = any(abs(end.value - peak.value) < NEGLIGIBLE + self.tolerance for peak in peaks)
            peaks += [end] * (end.found and not known)
        return sorted(peaks, key=lambda peak: -peak.value)

    @property
    def settled(self) -> bool:
        """Whether there is a maximum, or proof that there is none."""
        return any(end.found or end.final for end in self.ends)

    @property
    def allowance(self) -> float:
        """The iterations that further starts may spend."""
        cost = (1 + self.likelihood.count / _OVERHEAD_ROWS) * (1 + self.layout.width / 20)
        # Tails cost several densities each, and so do numerical derivatives.
        cost *= (4 if self.starts.limited else 1) * (8 if self.family.numerical else 1)
        # And effects that run off take dozens of passes at each point.
        cost *= 40 if isinstance(self.likelihood, Profiled) else 1
        return max(_LEAST_BUDGET, _SMALL_BUDGET / cost)

    def working(self, end: End) -> Array:
        return self.layout.to_working(end.params)

    def attempt(
        self,
        start: Array,
        information: Array | None = None,
        maxiter: float = _BRIEF,
        longest: float = np.inf,
    ) -> None:
        likelihood, request, peaks = self.likelihood, self.request, self.peaks
        # Where a pass is dominated by reading the data, each may as well bring a Hessian.
        reuse = (
            information is not None and isinstance(likelihood.rows, Block) and not request.adjust
        )
        after_pilot = _TOLERANCE_AFTER_PILOT * likelihood.size * (information is not None)
        settings = Settings(
            maxiter=int(maxiter) if request.maxiter is None or peaks else request.maxiter,
            tolerance=max(self.tolerance, after_pilot),
            trial_order=1 if reuse else 2,
            longest=longest,
            strides=True,
            to_beat=peaks[0].value if peaks else -np.inf,
            hopeless=self._is_hopeless,
            report=request.report,
        )
        climber = Climber(likelihood, request, settings, retry=bool(self.ends))
        climber, optimum = climb(climber.by_newton() if peaks else climber, start, information)
        self.spent += optimum.iterations + 1
        if optimum.stop is not Stop.BEATEN:
            self.ends.append(classify(climber, optimum))

    def _is_hopeless(self, point: Array) -> bool:
        found = spike(self.likelihood.at(point), point)
        # Under the log link, a far row of the scale's design can have a tiny spread at a true peak.
        relinked = self.layout.linked.relinked
        return found is not None and (found.final or self.layout.position(SCALE) in relinked)

    def attempt_each(self, starts: Iterable[Array], longest: float = np.inf) -> None:
        """Climb briefly from each start, while the budget lasts and nothing is final."""
        for start in starts:
            if self.spent > self.allowance or any(end.final for end in self.ends):
                return
            if sum(end.kind is Kind.OUTSIDE for end in self.ends) > _RIVALS:
                return  # so many climbs past a family's edges are evidence enough
            self.attempt(start, longest=longest)

    def run(self) -> End:
        request, layout = self.request, self.layout
        if isinstance(self.likelihood, Profiled):
            return self._run_within(self.likelihood.starts)
        step = sample_step(self.likelihood.count, layout.width)
        if request.start is not None:
            known = request.information if step > 1 else None
            self.attempt(layout.to_working(request.start), known, _PATIENT)
        lone = not (rivals.uneven_equations(layout) or self.family.resists_outliers)
        lone &= not any(each.rivals for each in self.family.parameters)
        if request.refit or (lone and self.peaks and self.peaks[0].kind is Kind.MAXIMUM):
            self._try_first_start()
        elif step == 1 or not self._follow_pilot(step):
            self.explore()
        return self.best

    def _run_within(self, starts: Iterable[Array]) -> End:
        """With fixed effects, rows cannot be sampled, and only their own starts suit them."""
        given = [] if self.request.start is None else [self.layout.to_working(self.request.start)]
        for start in [*given, *starts]:
            if not self.settled and self.spent <= self.allowance:
                self.attempt(start, maxiter=_PATIENT // 2)
        if not self.request.refit:
            self._leave_limits()
        return self.best

    def _leave_limits(self) -> None:
        for peak in self.peaks[:1]:
            for equation in peak.freed:
                for start in rivals.off_limit(self.starts, self.working(peak), equation):
                    self.attempt(start)

    @property
    def best(self) -> End:
        return self.peaks[0] if self.peaks else min(self.ends, key=_vagueness)

    def _follow_pilot(self, step: int) -> bool:
        """Search a sample, and finish on all rows from its peaks; return whether that will do."""
        fit_sample = partial(_pilot, self.layout, self.request.fixed)
        pilots, searched_in_vain = self.likelihood.rows.on_sample(fit_sample, step) or ([], False)
        for start, information in pilots:
            self.attempt(start, information * self.likelihood.size)
        if searched_in_vain and not self.settled:
            # If all rows lead nowhere from the likeliest start either, others will fare no better.
            self._try_first_start()
            return not self.peaks
        return bool(pilots and self.peaks) and self.peaks[0].kind is Kind.MAXIMUM

    def _try_first_start(self) -> None:
        """Climb from the first of the usual starts that is in the domain."""
        patient = self.request.refit or self.request.method is not None
        for start in () if self.settled else self.starts:
            self.attempt(start, maxiter=_PATIENT if patient else _BRIEF)
            if self.ends[-1].kind is not Kind.NO_START:
                return

    def explore(self) -> None:
        """Climb from the likeliest start, and from others for as long as there is cause."""
        self._try_first_start()
        if not self.settled and not self.starts.fits_perfectly:
            for start in self.starts.best_first(islice(self.starts, 1, None))[:_USUAL]:
                if not self.settled:
                    self.attempt(start)
        if self.peaks or not (self.settled or self.starts.fits_perfectly):
            self._seek_rivals()
        if all(end.kind is Kind.NO_START for end in self.ends):
            self.attempt(np.zeros(self.layout.width))
        # Only now is it worth following a long way up, which most often leads nowhere.
        floor = self.peaks[0].value if self.peaks else np.inf if self.settled else -np.inf
        unfinished = (end for end in self.ends if end.optimum.stop is Stop.ITERATIONS)
        if higher := [end for end in unfinished if end.value > floor]:
            self.ends.remove(end := max(higher, key=lambda end: end.value))
            self.attempt(self.working(end), maxiter=min(self.allowance / 2, _PATIENT))

    def _seek_rivals(self) -> None:
        """Try the starts that the family calls for, and scattered ones on any sign of trouble."""
        starts, family = self.starts, self.family
        interior = [self.working(peak) for peak in self.peaks if peak.kind is Kind.MAXIMUM]
        for start in rivals.resistant(starts, interior) if family.resists_outliers else ():
            self.attempt(start)
        for end in [self.best] * any(each.rivals for each in family.parameters):
            self._try_levels(self.working(end) if end.found else next(iter(starts)))
        self._leave_limits()
        if self.peaks and not self._in_doubt(self.peaks[0]):
            return
        # A constant scale is the one furthest from every spike.
        level = (each for location in starts.locations for each in starts.completed(location))
        if not (centres := starts.best_first(level)):
            return
        centre = centres[0]
        for equation in () if self.peaks else family.limits:
            self._try_limit(rivals.on_limit(starts, centre, equation), equation)
        if self._has_latent_scale:
            self.attempt_each(start for start, _ in islice(rivals.latent_scales(starts), _RIVALS))
        scattered = islice(rivals.scattered(starts, centre), _RIVALS if self.peaks else None)
        self.attempt_each(scattered, longest=np.sqrt(self.likelihood.size) / 4)
        for peak in self.peaks[:1] if family.resists_outliers else ():
            self.attempt_each(map(self.layout.to_working, islice(rivals.neighbours(peak), _RIVALS)))

    def _try_levels(self, point: Array) -> None:
        """Hold each parameter at its rival values while the others adapt, and then let it go."""
        request = Request(fixed=self.request.fixed)
        climber = Climber(self.likelihood, request, Settings(_ADAPTING, _PILOT_TOLERANCE))
        for i in request.free_equations(self.layout):
            held = np.eye(len(point))[:, self.layout.spans[i]]
            for natural in self.family.parameters[i].rivals:
                start = self.starts.with_constant(point, i, natural)
                self.attempt(climber.ascend(start, held=held).point)

    def _try_limit(self, start: Array, equation: int) -> None:
        """Try a limiting model for all rows, which holds if no part of the design pulls away."""
        climber = Climber(self.likelihood, self.request, Settings(_BRIEF, self.tolerance))
        held = np.eye(len(start))[:, self.layout.spans[equation]]
        end = classify(climber, climber.by_newton().ascend(start, held=held), {equation: held})
        if end.found and not rivals.pulls_from_limit(self.starts, end.optimum.point, equation):
            self.ends.append(end)

    @property
    def _has_latent_scale(self) -> bool:
        uneven = rivals.uneven_equations(self.layout)
        return any(not self.family.parameters[i].intercept for i in uneven)

    def _in_doubt(self, peak: End) -> bool:
        """Whether the way to a peak, or the ground around it, suggests that there are others."""
        if not rivals.uneven_equations(self.layout) and not self.starts.limited:
            return False
        if peak.kind is Kind.BOUNDARY:
            return any(self.layout.bases[i].width > 1 for i in peak.freed)
        if peak.optimum.iterations >= LONG_CLIMB or peak is not self.ends[0]:
            return True
        if not self._has_latent_scale:
            return rivals.departs_from_parabola(peak, self.request.objective(peak.likelihood))
        # A weak location fits about as well under other slopes of the scale.
        gain = peak.value - self.likelihood(self.starts.neutral, 0).value
        close = peak.value - _CLOSE_HEIGHT - gain / 10
        # A height is foreseen from a parabola, which may overshoot.
        return any(
            height > close and self.likelihood(point, 0).value > close
            for point, height in islice(rivals.latent_scales(self.starts), _RIVALS // 2)
        )


def _vagueness(end: End) -> tuple[bool, bool, bool, float]:
    """Order dead ends: a proof first, then the highest of those whose cause is known."""
    vague = end.kind in (Kind.RUNAWAY, Kind.RIDGE)
    return not end.final, end.kind is Kind.NO_START, vague, -np.nan_to_num(end.value, nan=-np.inf)


def _pilot(
    layout: Layout, fixed: Mapping[int, float], sample: Block
) -> tuple[list[tuple[Array, Array]], bool]:
    """Search a sample.

    Return the peaks that all rows may prefer, each with its information per row; and whether
    there is none for a reason that is not confined to some level, which a sample can thin out.
    """
    likelihood = Likelihood(sample, layout, len(sample), float(sample.row_weights.sum()))
    pilot = _Search(likelihood, Request(fixed=fixed), _PILOT_TOLERANCE)
    lacks_level = not all(np.isfinite(root).all() for root in pilot.starts.roots)
    resists = pilot.family.resists_outliers
    if lacks_level or (resists and pilot.starts.greatest_leverage() > _DECISIVE):
        return [], False
    pilot.explore()
    best, found = pilot.best, []
    # Between samples, the gap between two peaks varies by a few times the root of the size.
    chance = 3 * likelihood.size / np.sqrt(len(sample))
    for peak in pilot.peaks if best.kind is Kind.MAXIMUM else ():
        if peak.kind is Kind.MAXIMUM and best.value - peak.value < chance:
            point, same = pilot.working(peak), peak.likelihood is likelihood and not fixed
            here = peak.optimum.derivatives if same else likelihood(point, 2)
            found.append((point, -here.hessian / likelihood.size))
    local = best.kind in (Kind.NO_START, Kind.RIDGE, Kind.SPIKE) or any(
        map(np.size, best.freed.values())
    )
    return found, not (best.found or local)
