"""Maximise a likelihood under given penalties, with or without random effects."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.estimation.climb import Climber, Request
from mlereg.estimation.ends import End, classify
from mlereg.estimation.mixed.search import MixedEnd, mixed_search
from mlereg.estimation.smoothing.criterion import Local
from mlereg.families.base import LOCATION, SCALE
from mlereg.likelihood.block import Block, sample_step
from mlereg.likelihood.mixed.marginal import Marginal
from mlereg.likelihood.objective import Layout, Likelihood, sum_gradient
from mlereg.likelihood.third import curvature_slopes, is_noisy
from mlereg.linalg.roots import inverse_root
from mlereg.newton.ascent import Settings
from mlereg.newton.optimum import Optimum

# The Newton decrement at which a climb takes its last step, and its most iterations.
_TOLERANCE, _MOST_STEPS = 1e-8, 60


@dataclass(frozen=True)
class Round:
    """A climb's end. At a maximum it has a `local` model, and the `tilt` that suits it."""

    end: End | MixedEnd
    local: Local | None = None
    tilt: Array | float = 0.0


@dataclass(frozen=True)
class Penalised:
    """What stays the same from round to round.

    Attributes
    ----------
    integrated
        The equations whose coefficients the marginal likelihood integrates over.
    restricted
        Whether a scale outside those maximises that likelihood too, as under REML.
    """

    likelihood: Likelihood
    request: Request
    penalties: Array
    integrated: Collection[int]
    restricted: bool

    def _local(self, end: Optimum, directions: Array, weights: Array) -> Local:
        spans, zero = self.likelihood.layout.spans, np.zeros(directions.shape[1])
        flags = np.any([directions[spans[i]].any(axis=0) for i in self.integrated], axis=0)
        return Local(
            end.point,
            end.value,
            directions,
            -end.derivatives.hessian,
            self.penalties,
            weights,
            flags,
            zero,
            zero,
        )

    def climb(self, start: Array, weights: Array, last: Round | None) -> Round:
        tilt, likelihood = np.zeros(len(start)) + (last.tilt if last else 0.0), self.likelihood
        request = replace(
            self.request,
            adjust=partial(_Objective, weights @ self.penalties, tilt),
            refit=True,
            method=None,
        )
        most = _MOST_STEPS if request.maxiter is None else request.maxiter
        climber = Climber(
            likelihood, request, Settings(most, _TOLERANCE, strides=True, report=request.report)
        )
        known = None
        if last and last.local and last.local.directions.shape[1] == len(start):
            known = last.local.information + np.diag(
                (weights - last.local.weights) @ self.penalties
            )
            climber = replace(climber, settings=replace(climber.settings, trial_order=1))
        if not (end := classify(climber, climber.ascend(start, known))).found:
            return Round(end)
        point, layout = end.optimum.point, likelihood.layout
        space = climber.free_space(
            point, np.hstack(list(end.freed.values())) if end.freed else None
        )
        directions = np.eye(len(point)) if space is None else space.directions
        local = self._local(end.optimum, directions, weights)
        own = inverse_root(local.information[np.ix_(local.integrated, local.integrated)])
        root = directions[:, local.integrated] @ np.asarray(own)
        slopes, wanted = (
            likelihood.total(partial(_determinant_slopes, layout, point, root)),
            0 * tilt,
        )
        wanted[self._tilted] = slopes[self._tilted]
        drift, pull = (slopes - wanted) @ directions, (wanted - tilt) @ directions
        return Round(
            end, replace(local, value=local.value - tilt @ point, drift=drift, pull=pull), wanted
        )

    def shortfall(self, local: Local) -> Array:
        """Return, as a column, the bias of a smooth scale: fitted curves shrink the residuals."""
        layout, family = self.likelihood.layout, self.likelihood.layout.linked.family
        if SCALE not in family.equations or (i := family.position(SCALE)) not in self.integrated:
            return local.directions[:, :0]
        own = local.directions[layout.spans[i]].any(axis=0)
        move, span = np.zeros((len(local.point), 1)), layout.spans[i]
        move[span, 0] = (local.directions @ np.linalg.solve(local.information, local.drift * own))[
            span
        ]
        return move

    def pilot(self) -> Penalised | None:
        """Return the same problem on a sample of the rows, if they are many."""
        rows, step = (
            self.likelihood.rows,
            sample_step(self.likelihood.count, self.likelihood.layout.width),
        )
        if step == 1 or not isinstance(rows, Block):
            return None
        return replace(
            self,
            likelihood=self.likelihood.on(rows.sample(step)),
            request=Request(fixed=self.request.fixed),
        )

    def log_likelihood(self, end: End | MixedEnd) -> float:
        return float(self.likelihood(end.optimum.point, 0).value)

    @property
    def _tilted(self) -> slice:
        layout = self.likelihood.layout
        family = layout.linked.family
        if not (self.restricted and SCALE in family.equations):
            return slice(0)
        # A tilt could hold a scale away from its limiting model for ever.
        i, scale = family.position(SCALE), family.parameter(SCALE)
        return (
            slice(0)
            if i in self.integrated or scale.limit or not scale.intercept
            else layout.spans[i]
        )


@dataclass(frozen=True)
class PenalisedMixed(Penalised):
    """With random effects, the information counts as free of the coefficients."""

    marginal: Marginal
    nodes: int | None

    def climb(self, start: Array, weights: Array, last: Round | None) -> Round:
        at = self.likelihood.layout.position(LOCATION)
        reml = self.restricted and self.marginal.exact and at in self.integrated
        marginal = replace(self.marginal, penalty=weights @ self.penalties, reml=reml)
        if not (end := mixed_search(marginal, self.request, self.nodes, start)).found:
            return Round(end)
        return Round(
            end,
            self._local(end.optimum, end.directions, weights),
        )

    def pilot(self) -> None:
        """Each climb has a pilot of its own."""

    def log_likelihood(self, end: End | MixedEnd) -> float:
        assert isinstance(end, MixedEnd)
        return float(replace(end.marginal, penalty=None, reml=False)(end.optimum.point, 0).value)


@dataclass(frozen=True)
class _Objective:
    diagonal: Array
    tilt: Array
    likelihood: Likelihood

    def __call__(self, point: Array, order: int) -> Derivatives:
        slopes = self.tilt - self.diagonal * point
        return self.likelihood(point, order) + Derivatives(
            (self.tilt + slopes) @ point / 2, slopes, -np.diag(self.diagonal)
        )


def _determinant_slopes(layout: Layout, point: Array, root: Array, block: Block) -> Array:
    """Return the slopes of -log det A / 2, where ``root @ root.T`` inverts A."""
    varied = [i for i, span in enumerate(layout.spans) if root[span].any()]
    covariance, covariances = root @ root.T, {}
    for i in varied:
        for j in (j for j in varied if j <= i):
            own = block.matrices[i].dot(covariance[layout.spans[j], layout.spans[i]])
            covariances[i, j] = covariances[j, i] = np.einsum(
                "kn,kn->n", own, block.matrices[j].to_array()
            )

    def rows(predictors: Collection[Array]) -> Derivatives:
        return block.weigh(layout.linked.log_likelihood(block.outcome, list(predictors), 2))

    noisy = is_noisy(layout.linked.family, block.outcome)
    return sum_gradient(
        block.matrices, curvature_slopes(rows, layout.predictors(point, block), covariances, noisy)
    )
