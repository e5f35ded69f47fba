"""The marginal likelihood of the smoothing parameters, around one penalised maximum.

With a diagonal penalty P = sum of lambda_j S_j and the penalised information A, it is Laplace's
l - b'Pb / 2 + log det P / 2 - log det A / 2, where the last covers the `integrated` coefficients.
Taking l as a parabola, and A's change with the coefficients as linear, leaves its gradient exact
at the maximum in hand, and needs no rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.linalg.roots import inverse_root

# The degrees of freedom that a penalty leaves at most, in its smoothest direction, at its boundary.
_FLOOR = 1e-7


@dataclass(frozen=True)
class Local:
    """A penalised maximum, in the coordinates of its free `directions`.

    Attributes
    ----------
    value
        The penalised log-likelihood.
    weights
        The lambdas, with which `penalties` gave this `information`.
    drift
        The slopes of -log det A / 2 in the coefficients, which follow the lambdas.
    pull
        What the next climb will add to the likelihood's slopes, beyond what this one did.
    """

    point: Array
    value: float
    directions: Array
    information: Array
    penalties: Array
    weights: Array
    integrated: Array
    drift: Array
    pull: Array


@dataclass(frozen=True)
class Criterion:
    """An objective over phi, where lambda = unit / (sinh(phi)^2 + a floor).

    Large values are logs. An infinite lambda is phi = 0, where it is an ordinary maximum.
    """

    local: Local

    @cached_property
    def columns(self) -> Array:
        """The penalised coefficients that are free."""
        local = self.local
        return np.flatnonzero(
            local.penalties.any(axis=0) & local.directions[: local.penalties.shape[1]].any(axis=1)
        )

    @cached_property
    def active(self) -> Array:
        return self.local.penalties[:, self.columns].any(axis=1)

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array]:
        """The active penalties on those columns, the columns' directions, and their diagonal."""
        local = self.local
        penalties = local.penalties[np.ix_(self.active, self.columns)]
        return penalties, local.directions[self.columns], local.weights[self.active] @ penalties

    @cached_property
    def units(self) -> Array:
        """The lambda at which each penalty equals the data's information, where it is weakest."""
        penalties, along, diagonal = self._parts
        own = np.abs(
            np.einsum("qa,ab,qb->q", along, self.local.information, along, optimize=True) - diagonal
        )
        return np.divide(own, penalties, where=penalties > 0, out=np.zeros(penalties.shape)).max(
            axis=1, initial=1e-300
        )

    @property
    def here(self) -> Array:
        return np.arcsinh(
            np.sqrt(np.fmax(self.units / self.local.weights[self.active] - _FLOOR, 0))
        )

    @property
    def height(self) -> float:
        """The criterion at the maximum in hand, but for a constant."""
        return self.local.value + self(self.here, 0).value

    def weights(self, phi: Array) -> Array:
        found = self.local.weights.copy()
        found[self.active] = self.units / (np.sinh(phi) ** 2 + _FLOOR)
        return found

    def _solve(self, phi: Array) -> tuple[Array, Array | None, Array, Array]:
        """Return each penalty's diagonal, a root of A's inverse, A, and the first slopes."""
        (penalties, along, before), local = self._parts, self.local
        parts = self.weights(phi)[self.active, None] * penalties
        change = parts.sum(axis=0) - before
        information = local.information + along.T * change @ along
        slopes = local.pull - change * local.point[self.columns] @ along
        return parts, inverse_root(information), information, slopes

    def move(self, phi: Array) -> tuple[Array, float]:
        """Return how the point moves, and its squared length in standard errors."""
        _, root, _, slopes = self._solve(phi)
        if root is None:
            return 0 * self.local.point, np.inf
        return self.local.directions @ root @ (slopes @ root), float(np.sum((slopes @ root) ** 2))

    def response(self, phi: Array) -> Array:
        """Return the slopes of the point in each phi."""
        (parts, root, _, _), along = self._solve(phi), self._parts[1]
        assert root is not None
        in_logs = root @ (-(parts * self.local.point[self.columns]) @ along @ root).T
        return self.local.directions @ in_logs * _log_slopes(phi)[0]

    def __call__(self, phi: Array, order: int) -> Derivatives:
        (parts, root, information, slopes), local = self._solve(phi), self.local
        _, along, before = self._parts
        inner = (
            root
            if local.integrated.all()
            else inverse_root(information[np.ix_(local.integrated, local.integrated)])
        )
        if root is None or inner is None:
            return Derivatives(np.nan, np.nan * phi, np.nan * np.outer(phi, phi))
        step, diagonal, start = root @ (slopes @ root), parts.sum(axis=0), local.point[self.columns]
        value = step @ (slopes / 2 + local.drift) - (diagonal - before) @ start**2 / 2
        value += np.log(diagonal).sum() / 2 + np.log(inner.diagonal()).sum()
        if not order:
            return Derivatives(value)
        spread, own = along @ root, along[:, local.integrated] @ inner
        b, w, shares = start + along @ step, spread @ (local.drift @ root), parts / diagonal
        gradient = (shares.sum(axis=1) - parts @ (b * b + 2 * b * w + (own * own).sum(axis=1))) / 2
        pulled, drifted = parts * b @ spread, parts * w @ spread
        hessian = np.diag(gradient) + pulled @ (pulled + drifted).T + drifted @ pulled.T
        hessian += (parts @ (own @ own.T) ** 2 @ parts.T - shares @ shares.T) / 2
        first, second = _log_slopes(phi)
        return Derivatives(
            value, gradient * first, hessian * np.outer(first, first) + np.diag(gradient * second)
        )


def _log_slopes(phi: Array) -> tuple[Array, Array]:
    """Return the first two derivatives of log lambda."""
    size = np.sinh(phi) ** 2 + _FLOOR
    first = -np.sinh(2 * phi) / size
    return first, first**2 - 2 * np.cosh(2 * phi) / size
