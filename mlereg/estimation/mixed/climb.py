"""Climb a marginal likelihood, whose Hessian comes from differences of its exact gradient."""

from dataclasses import dataclass, replace

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.likelihood.block import add_each
from mlereg.likelihood.mixed.marginal import Marginal
from mlereg.likelihood.rank import grams
from mlereg.newton.ascent import Settings, newton
from mlereg.newton.optimum import Optimum
from mlereg.newton.subspace import Subspace

# In standard errors: the step of a one-sided difference, and of a central one on noisy slopes.
_STEP, _NOISY_STEP = 1e-4, 3e-2
# An eigenvalue of a matrix with a unit diagonal is at least this, for choosing steps.
_LEAST = 1e-12


@dataclass
class Curved:
    """A marginal likelihood on a subspace, with its Hessian.

    A `rough` one takes the location's own block from the effects' profile. That is exact for a
    normal model, and elsewhere steers as well at a fraction of the cost.
    """

    marginal: Marginal
    space: Subspace
    rough: bool
    guess: Array | None = None
    _last: tuple[Array, Derivatives] | None = None

    def _sloped(self, coordinates: Array) -> Derivatives:
        if self._last is None or not np.array_equal(coordinates, self._last[0]):
            self._last = coordinates, self.space.restrict(self.marginal)(coordinates, 1)
        return self._last[1]

    def __call__(self, coordinates: Array, order: int) -> Derivatives:
        marginal, along = self.marginal, self.space.directions
        if not order:
            return marginal(self.space.point(coordinates), 0)
        here = self._sloped(coordinates)
        if order == 1 or not here.finite:
            return here
        marginal.rebase(point := self.space.point(coordinates))
        information = marginal.rough_information(point)
        hessian = -along.T @ information @ along
        if not np.isfinite(hessian).all():
            return replace(here, hessian=hessian)
        self.guess = along.T @ _near_limits(marginal, information) @ along
        known = ~np.delete(along, marginal.location, axis=0).any(axis=0)
        rest = np.flatnonzero(~(known & (self.rough or marginal.exact)))
        root = _absolute_root(self.guess[np.ix_(rest, rest)])
        steps = np.zeros((len(rest), len(coordinates)))
        steps[:, rest] = np.linalg.inv(root).T * (_NOISY_STEP if marginal.noisy else _STEP)
        changes = np.reshape([self._change(coordinates, each, here) for each in steps], steps.shape)
        columns = changes.T @ root / (_NOISY_STEP if marginal.noisy else _STEP)
        hessian[:, rest], hessian[rest] = columns, columns.T
        hessian[np.ix_(rest, rest)] = (columns[rest] + columns[rest].T) / 2
        return replace(here, hessian=hessian)

    def _change(self, coordinates: Array, step: Array, here: Derivatives) -> Array:
        ahead = self._sloped(coordinates + step).gradient
        if self.marginal.noisy:
            return (ahead - self._sloped(coordinates - step).gradient) / 2
        return ahead - here.gradient

    def metric(self, coordinates: Array) -> Array | None:
        root = None if self.guess is None else _absolute_root(self.guess)
        return None if root is None else root.T @ root


def _near_limits(marginal: Marginal, information: Array) -> Array:
    """Keep a standard error within one unit of a predictor that may be near a limiting model."""
    layout, likelihood = marginal.layout, marginal.likelihood
    if limits := layout.linked.family.limits:
        products = likelihood.total(grams, add_each)
        for i in limits:
            information[layout.spans[i], layout.spans[i]] += products[i] / likelihood.size
    return information


def _absolute_root(matrix: Array) -> Array:
    """Return R, where R'R is the matrix with its eigenvalues' sizes."""
    units = np.sqrt(np.fmax(np.abs(matrix.diagonal()), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(matrix / units / units[:, None])
    return (vectors * np.sqrt(np.abs(values) + _LEAST)).T * units


def climb(
    marginal: Marginal,
    space: Subspace,
    settings: Settings,
    information: Array | None = None,
    rough: bool = False,
) -> Optimum:
    """Climb from the origin of `space`. The end's derivatives stay in that space's coordinates."""
    objective = Curved(marginal, space, rough)
    if not marginal.exact:
        marginal.rebase(space.origin)
    settings = replace(settings, trial_order=1, strides=True, metric=objective.metric)
    return space.lift(newton(objective, space.zero, settings, information))
