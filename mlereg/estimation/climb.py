"""Climb from one start, in a basis that keeps its digits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mlereg.derivatives import Array, Derivatives, Objective
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.profiled import Profiled
from mlereg.likelihood.rank import triangular_factor
from mlereg.linalg.basis import Basis, independent_columns
from mlereg.linalg.matrix import Matrix
from mlereg.linalg.roots import inflation, inverse_root
from mlereg.newton.ascent import Settings, newton
from mlereg.newton.methods import NELDER_MEAD, NEWTON, approach
from mlereg.newton.optimum import Optimum, Stop
from mlereg.newton.quadratic import Quadratic
from mlereg.newton.subspace import Subspace

# From this variance inflation up, the Hessian has lost half of its digits.
_ILL_CONDITIONED = 1e8


@dataclass(frozen=True)
class Request:
    """What to maximise and how. `start` and `fixed` are in the design's own coefficients.

    A `refit` follows a known maximum, so it tries only its own start and the first automatic one.
    It may bring that maximum's working `information`, which spares a large fit some Hessians.
    `adjust` makes another objective of the likelihood, such as REML's. `equalities` are further
    restrictions, as the R and q of R b = q.
    """

    start: Array | None = None
    fixed: Mapping[int, float] = field(default_factory=dict)
    method: str | None = None
    maxiter: int | None = None
    adjust: Callable[[Likelihood], Objective] | None = None
    refit: bool = False
    information: Array | None = None
    report: Callable[[int, float, float], None] | None = None
    equalities: tuple[Array, Array] | None = None

    def objective(self, likelihood: Likelihood) -> Objective:
        return likelihood if self.adjust is None else self.adjust(likelihood)

    def exhausted_by(self, end: Optimum) -> bool:
        """Whether the user's own limit on iterations stopped a climb."""
        limit = np.inf if self.maxiter is None else self.maxiter
        return end.stop is Stop.ITERATIONS and end.iterations >= limit

    def free_equations(self, layout: Layout) -> list[int]:
        """Return the equations that have a coefficient to estimate."""
        positions = [set(range(span.start, span.stop)) for span in layout.spans]
        return [i for i, own in enumerate(positions) if own - set(self.fixed)]


@dataclass(frozen=True)
class Climber:
    """A likelihood in one working basis, and the way to climb it. A `retry` follows other ends."""

    likelihood: Likelihood
    request: Request
    settings: Settings
    retry: bool = False

    def ascend(
        self, start: Array, information: Array | None = None, held: Array | None = None
    ) -> Optimum:
        """Run the optimiser with the fixed coefficients and the `held` directions kept still."""
        likelihood, request, settings = self.likelihood, self.request, self.settings
        # A start that a link cannot give has no subspace; the optimiser reports it as not finite.
        space = self.free_space(start, held) if np.isfinite(start).all() else None

        def scoring(point: Array, order: int) -> Derivatives:
            return likelihood.at(point).total(partial(likelihood.layout.outer_product, point))

        def metric(point: Array) -> Array | None:
            whole = likelihood.metric(lift(point))
            if whole is None or space is None:
                return whole
            return space.directions.T @ whole @ space.directions

        objective: Objective = request.objective(likelihood)
        outer: Objective = scoring
        lift = (lambda point: point) if space is None else space.point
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
        hopeless = settings.hopeless
        settings = replace(settings, metric=metric, hopeless=lambda point: hopeless(lift(point)))
        end = newton(objective, start, settings, information).after(iterations)
        return end if space is None else space.lift(end)

    def free_space(self, start: Array, held: Array | None = None) -> Subspace | None:
        """Return the points that meet ``fixed=``, and differ from `start` in nothing `held`."""
        fixed, equalities = self.request.fixed, self.request.equalities
        if not (fixed or equalities) and held is None:
            return None
        raw = self.likelihood.layout.to_raw(np.eye(len(start)))
        rows, values = raw[list(fixed)], np.array(list(fixed.values()), float)
        if equalities:
            rows, values = np.vstack([rows, equalities[0] @ raw]), np.append(values, equalities[1])
        if held is not None:
            rows, values = np.vstack([rows, held.T]), np.concatenate([values, start @ held])
        return Subspace.solving(rows, values, start, np.ones(len(start)))

    def by_newton(self) -> Climber:
        return replace(self, request=replace(self.request, method=None))

    def hessian(self, end: Optimum) -> Array:
        """Return the Hessian in all coefficients, also those that the climb held."""
        whole = len(end.derivatives.hessian) == len(end.point)
        return end.derivatives.hessian if whole else self.likelihood(end.point, 2).hessian

    def rebased(self, end: Optimum) -> tuple[Climber, Array] | None:
        """Return a better basis and the point in it, if rows' weights spoil the conditioning.

        Each equation's columns are made orthogonal under their rows' curvature, as 1 / sigma^2 is.
        """
        if isinstance(self.likelihood, Profiled):
            return None  # the rows' own curvature says nothing of what the effects leave
        layout, information = self.likelihood.layout, -self.hessian(end)
        whole = end.axes is not None and end.axes.shape == information.shape
        if whole and inflation(information, np.asarray(end.axes)) < _ILL_CONDITIONED:
            return None
        bases, points = list(layout.bases), layout.split(end.point)
        for i, span in enumerate(layout.spans):
            own = information[span, span]
            root = inverse_root(own)
            if len(own) < 2 or (root is not None and inflation(own, root) < _ILL_CONDITIONED):
                continue
            factor = triangular_factor(self.likelihood, partial(_curved, layout, end.point, i))
            if np.isfinite(factor).all() and len(independent_columns(factor)[0]) == len(own):
                old = bases[i].triangle
                bases[i] = Basis(
                    len(own), factor if old is None else factor @ old, False, bases[i].centre
                )
                points[i] = factor @ points[i]
        if all(new is old for new, old in zip(bases, layout.bases, strict=True)):
            return None
        likelihood = replace(self.likelihood, layout=Layout(layout.linked, tuple(bases)))
        return replace(self.by_newton(), likelihood=likelihood), np.concatenate(points)


def _curved(layout: Layout, point: Array, equation: int, block: Block) -> tuple[Matrix, Array]:
    curvature = layout.row_derivatives(point, 2, block).hessian[equation, equation]
    return block.matrices[equation], block.weigh(np.abs(curvature))


def climb(climber: Climber, start: Array, information: Array | None) -> tuple[Climber, Optimum]:
    """Return the end of one climb, with the climber in whose basis it is."""
    end = climber.ascend(start, information)
    # A second new basis can follow, since the first was made at a point with few digits.
    for _ in range(2):
        better = climber.rebased(end) if end.stop in (Stop.CRITICAL, Stop.STALLED) else None
        if better is None:
            break
        climber, end = better[0], better[0].ascend(better[1]).after(end.iterations)
    return climber, end
