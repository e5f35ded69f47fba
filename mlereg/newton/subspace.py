"""Restrict an objective to a line, a plane or any affine subspace."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array, Derivatives, Objective
from mlereg.newton.optimum import Optimum


@dataclass(frozen=True)
class Subspace:
    """The points ``origin + directions @ coordinates``."""

    origin: Array
    directions: Array

    @classmethod
    def solving(cls, rows: Array, values: Array, near: Array, units: Array) -> Subspace:
        """Return the solutions of ``rows @ x = values``, with an origin close to `near`.

        `units` holds a typical size for each coefficient. Coefficients are
        eliminated, not rotated, so that those outside the equations stay unmixed.
        """
        scaled = rows * units
        sizes = np.linalg.norm(scaled, axis=1)
        sizes[sizes == 0] = 1.0
        rotation, triangle, order = linalg.qr(scaled / sizes[:, None], pivoting=True)
        rank = int((np.abs(triangle.diagonal()) > 1e-13).sum())
        bound, free = order[:rank], np.sort(order[rank:])
        head, tail = triangle[:rank, :rank], triangle[:rank, rank:][:, np.argsort(order[rank:])]
        directions = np.eye(len(near))[:, free]
        directions[bound] = -linalg.solve_triangular(head, tail)
        gap = (rotation.T @ ((values - rows @ near) / sizes))[:rank]
        origin = near.copy()
        origin[bound] += units[bound] * linalg.solve_triangular(head, gap)
        return cls(origin, directions * units[:, None] / units[free])

    @property
    def zero(self) -> Array:
        return np.zeros(self.directions.shape[1])

    def point(self, coordinates: Array) -> Array:
        return self.origin + self.directions @ coordinates

    def restrict(self, objective: Objective) -> Objective:
        """Return `objective` as a function of the coordinates."""

        def restricted(coordinates: Array, order: int) -> Derivatives:
            whole, along = objective(self.point(coordinates), order), self.directions
            gradient = whole.gradient @ along if order > 0 else None
            hessian = along.T @ whole.hessian @ along if order > 1 else None
            return Derivatives(whole.value, gradient, hessian)

        return restricted

    def lift(self, optimum: Optimum) -> Optimum:
        """Express a restricted optimum's point, step and axes in the whole space."""
        axes = None if optimum.axes is None else self.directions @ optimum.axes
        step = self.directions @ optimum.step
        return replace(optimum, point=self.point(optimum.point), step=step, axes=axes)
