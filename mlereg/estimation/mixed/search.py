"""Start, climb and classify a model with random effects."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.estimation import lost_rows
from mlereg.estimation.climb import Climber, Request
from mlereg.estimation.lost_rows import FAR, NEGLIGIBLE, freed_by
from mlereg.estimation.mixed.climb import climb
from mlereg.estimation.mixed.loadings import free_loadings, loadings_of
from mlereg.estimation.mixed.nodes import LADDER, enough_nodes, is_adaptive
from mlereg.estimation.mixed.starts import first_point, thinned, with_loadings
from mlereg.likelihood.block import Block
from mlereg.likelihood.mixed.marginal import Marginal
from mlereg.likelihood.objective import Layout
from mlereg.newton.ascent import Settings
from mlereg.newton.optimum import Optimum, Stop
from mlereg.newton.subspace import Subspace

# Newton decrements: for a climb that only gives a start, and for the last, which adds one step.
_ROUGH, _TOLERANCE = 1e-2, 1e-7
# Iterations in all, and before the order of the effects is chosen anew.
_MOST_STEPS, _STAGE = 80, 10
# A loading within this many standard errors of zero is zero.
_ZERO = 2e-3
# With so many levels, a variance's likelihood is too close to a parabola for a second peak.
_MANY_LEVELS = 500


@dataclass(frozen=True)
class MixedEnd:
    """Where a search ended.

    Attributes
    ----------
    directions
        Those of the coordinates in which the optimum has its derivatives.
    freed
        By equation, the directions in which rows have reached a limiting model.
    settled
        False if no rule of quadrature was confirmed by the next.
    """

    marginal: Marginal
    optimum: Optimum
    directions: Array
    freed: dict[int, Array] = field(default_factory=dict)
    settled: bool = True

    @property
    def found(self) -> bool:
        return self.optimum.is_maximum and self.settled

    @property
    def height(self) -> float:
        return self.optimum.value if self.found else -np.inf


def mixed_search(
    marginal: Marginal, request: Request, nodes: int | None, start: Array | None = None
) -> MixedEnd:
    """Return the highest checked maximum, or else a dead end. None for `nodes` finds enough.

    The request's coefficients are the design's own and then the variance components.
    A working `start`, with or without its loadings, is the only one tried.
    """
    search = _Search(
        replace(marginal, nodes=nodes or 1), request, nodes is None and is_adaptive(marginal)
    )
    with np.errstate(all="ignore"):
        if start is None:
            return search.run()
        return search.attempt(
            with_loadings(marginal, start) if len(start) == marginal.layout.width else start
        )


@dataclass(frozen=True)
class _Search:
    marginal: Marginal
    request: Request
    adaptive: bool

    def _fixed(self, components: bool) -> Mapping[int, float]:
        width = self.marginal.layout.width
        own = self.request.fixed.items()
        return {i - width * components: x for i, x in own if (i >= width) == components}

    def space(self, point: Array, freed: Mapping[int, Array]) -> Subspace:
        marginal, (coefficients, near) = self.marginal, self.marginal.split(point)
        climber = Climber(marginal.likelihood, Request(fixed=self._fixed(False)), Settings())
        own = climber.free_space(coefficients, np.hstack(list(freed.values())) if freed else None)
        own = own or Subspace(coefficients, np.eye(len(coefficients)))
        rest = free_loadings(marginal.structure, marginal.triangle, near, self._fixed(True))
        directions = linalg.block_diag(own.directions, rest.directions)
        return Subspace(np.append(own.origin, rest.origin), directions)

    def climb(
        self,
        marginal: Marginal,
        space: Subspace,
        information: Array | None,
        freed: Mapping[int, Array] | None = None,
    ) -> tuple[Optimum, Subspace]:
        """Return the end and its last space. Without `freed`, a rough end will do."""
        most, done = _MOST_STEPS if self.request.maxiter is None else self.request.maxiter, 0
        while True:
            tolerance = _ROUGH if freed is None else _TOLERANCE
            settings = Settings(min(_STAGE, most - done), tolerance, report=self.request.report)
            end = climb(marginal, space, settings, information, freed is None).after(done)
            if end.stop is not Stop.ITERATIONS or end.iterations >= most:
                return end, space
            space, information, done = self.space(end.point, freed or {}), None, end.iterations

    def run(self) -> MixedEnd:
        marginal, request, width = self.marginal, self.request, self.marginal.layout.width
        ends = []
        if request.start is not None and len(request.start) > width:
            loadings = loadings_of(marginal.structure, marginal.triangle, request.start[width:])
            ends.append(
                self.attempt(np.append(marginal.layout.to_working(request.start), loadings))
            )
            if ends[0].found:
                return ends[0]
        start, floor = first_point(marginal, replace(request, fixed=self._fixed(False)))
        ends.append(first := self.attempt(start))
        if request.exhausted_by(first.optimum):
            return first
        # A few unbalanced groups can give one peak with no variance, and another with much.
        for times in (3.0, 0.1):
            beaten = first.height < floor - NEGLIGIBLE and not (marginal.reml or request.fixed)
            if not first.found or beaten or (times > 1 and self._may_have_rival(first)):
                ends.append(self.attempt(np.append(start[:width], times * start[width:])))
                first = max(
                    first, ends[-1], key=lambda end: end.height - NEGLIGIBLE * (end is not first)
                )
        return first

    def _may_have_rival(self, end: MixedEnd) -> bool:
        absent = ~end.marginal.split(end.optimum.point)[1].any(axis=0)
        structure = end.marginal.structure
        return bool((absent & (np.take(structure.sizes, structure.groupings) < _MANY_LEVELS)).any())

    def attempt(self, start: Array) -> MixedEnd:
        """Approach cheaply, on a sample of the units if they are many, and then finish."""
        marginal, information = self.marginal.afresh(), None
        sample, share = thinned(marginal)
        rough, space = self.climb(sample, self.space(start, {}), None)
        if rough.is_maximum:
            start, information = rough.point, -rough.derivatives.hessian / share
            if self.adaptive:
                axes = np.asarray(rough.axes) * np.sqrt(share)
                marginal = replace(marginal, nodes=enough_nodes(marginal, start, axes) or LADDER[4])
        elif self.adaptive:
            marginal = replace(marginal, nodes=LADDER[3])  # Laplace's may lack the maximum
        elif sample is marginal:
            start = rough.point
        space = replace(space, origin=start) if rough.is_maximum else self.space(start, {})
        end = self.finish(marginal, space, information, {})
        return replace(end, optimum=end.optimum.after(rough.iterations))

    def finish(
        self,
        marginal: Marginal,
        space: Subspace,
        information: Array | None,
        freed: dict[int, Array],
    ) -> MixedEnd:
        end, space = self.climb(marginal, space, information, freed)
        if limited := self._at_limit(marginal, end, freed):
            return limited
        if not end.is_maximum:
            return MixedEnd(marginal, end, space.directions)
        nodes = (
            enough_nodes(marginal, end.point, np.asarray(end.axes))
            if self.adaptive
            else marginal.nodes
        )
        if nodes in (None, marginal.nodes):
            return MixedEnd(
                marginal, _snapped(marginal, end), space.directions, freed, nodes is not None
            )
        finer, space = replace(marginal, nodes=int(nodes or 1)), replace(space, origin=end.point)
        last = self.finish(finer, space, -end.derivatives.hessian, freed)
        return replace(last, optimum=last.optimum.after(end.iterations))

    def _at_limit(
        self, marginal: Marginal, end: Optimum, freed: dict[int, Array]
    ) -> MixedEnd | None:
        """Where rows are on their way to a limiting model, put them there and fit the rest."""
        layout, likelihood, width = marginal.layout, marginal.likelihood, marginal.layout.width
        for i in (
            layout.linked.family.limits.keys() - freed.keys() if end.derivatives.finite else ()
        ):
            point, span = end.point.copy(), layout.spans[i]
            own = freed_by(likelihood, i, partial(_halfway, layout, point[:width], i))
            if not own.size:
                continue
            point[span] += _onward(marginal, i, own)
            space = self.space(point, reached := freed | {i: own})
            last = self.finish(marginal, space, None, reached)
            if last.found and last.optimum.value > end.value - _ROUGH**2:
                return replace(last, optimum=last.optimum.after(end.iterations))
        return None


def _halfway(layout: Layout, coefficients: Array, equation: int, block: Block) -> Array:
    return lost_rows.progress(layout, coefficients, equation, block) > FAR / 2


def _onward(marginal: Marginal, equation: int, freed: Array) -> Array:
    """Return coefficients that take the rows that `freed` moves towards the limit by `FAR` / 2."""
    layout, rows = marginal.layout, marginal.likelihood
    own, sign = freed[layout.spans[equation]], layout.linked.family.limits[equation].sign
    gram = rows.total(lambda block: block.matrices[equation].cross(block.matrices[equation]))
    sums = rows.total(lambda block: block.matrices[equation].sums(np.ones(len(block))))
    return own @ np.linalg.solve(own.T @ gram @ own, sums @ own) * sign * FAR / 2


def _snapped(marginal: Marginal, end: Optimum) -> Optimum:
    """Set to zero the loadings that only the search's tolerance keeps from it."""
    width, axes = marginal.layout.width, np.asarray(end.axes)
    point, errors = end.point.copy(), np.linalg.norm(axes[width:], axis=1)
    loadings = marginal.split(point)[1]
    small = (np.abs(point[width:]) <= _ZERO * errors).reshape(loadings.shape)
    loadings[:, small.all(axis=0)] = 0.0
    return replace(end, point=point)
