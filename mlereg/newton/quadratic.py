"""The quadratic model of an objective at a point, free of the coefficients' units."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.linalg.roots import inverse_root


class Quadratic:
    """Steps that maximise a second-order expansion.

    Lengths are in standard errors. They come from `metric`, such as the expected
    information, which is called only if a step has to be bounded. Without one they
    come from `units`, the root of each coefficient's own curvature.
    """

    def __init__(
        self,
        here: Derivatives,
        earlier_units: Array | None = None,
        metric: Callable[[], Array | None] | None = None,
    ) -> None:
        self.gradient: Array = here.gradient
        self.information: Array = -here.hessian
        # Where the function is all but straight, its slope sets the unit instead.
        slope_units = np.abs(self.gradient) / np.sqrt(1e3 * (abs(here.value) + 10))
        self.units = np.maximum(np.sqrt(np.abs(self.information.diagonal())), slope_units)
        if earlier_units is not None:
            # A curvature that passes through zero would allow an enormous step.
            self.units = np.maximum(self.units, earlier_units / 2)
        self.axes, self._metric = inverse_root(self.information), metric
        self.decrement = np.inf
        self.newton_step: Array | None = None
        if self.axes is not None:
            whitened = self.gradient @ self.axes
            self.decrement = float(whitened @ whitened)
            self.newton_step = self.axes @ whitened

    @cached_property
    def _frame(self) -> tuple[Array, Array]:
        """The matrix that measures lengths, and columns of unit length under it."""
        metric = self._metric and self._metric()
        root = None if metric is None else inverse_root(metric)
        if metric is not None and root is not None:
            return metric, root
        units = np.where(self.units > 1e-150, self.units, 1.0)
        return np.diag(units**2), np.diag(1 / units)

    def length(self, step: Array) -> float:
        return float(np.sqrt(abs(step @ self._frame[0] @ step)))

    def gain(self, step: Array) -> float:
        return float(step @ (self.gradient - self.information @ step / 2))

    def agrees_with(self, information: Array) -> bool:
        """Whether another curvature is close to this one in every direction.

        Along an asymptote or at a degenerate maximum, each Newton step divides
        the curvature by more than 2.
        """
        if self.axes is None:
            return False
        change = self.axes.T @ information @ self.axes - np.eye(len(information))
        if np.vdot(change, change) < 0.16:
            return True
        extremes = np.linalg.eigvalsh(change)
        return bool(extremes[0] > -0.45 and extremes[-1] < 0.8)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        root = self._frame[1]
        curvatures, vectors = np.linalg.eigh(np.nan_to_num(root.T @ self.information @ root))
        directions = root @ vectors
        return curvatures, directions, self.gradient @ directions

    def natural_radius(self) -> float:
        """Return a first trust radius where there is no Newton step."""
        curvatures, _, slopes = self._spectrum
        return max(1.0, float(np.linalg.norm(slopes / np.maximum(np.abs(curvatures), 0.5))))

    def correction(self, surplus: Array, radius: float) -> Array:
        """Return a step that removes a `surplus` of gradient in the steep directions alone."""
        curvatures, directions, _ = self._spectrum
        slopes = surplus @ directions
        return directions @ (slopes / (np.abs(curvatures) + np.linalg.norm(slopes) / radius / 30))

    def step_within(self, radius: float) -> Array:
        """Solve the trust-region problem (More and Sorensen, 1983)."""
        if self.newton_step is not None and (
            np.isinf(radius) or self.length(self.newton_step) <= radius
        ):
            return self.newton_step
        curvatures, directions, slopes = self._spectrum
        lowest = curvatures[0]
        shifted = curvatures - min(lowest, 0.0) + 1e-14
        move = slopes / shifted
        if move @ move < radius**2 and lowest < -1e-10:
            # At a saddle the gradient gives no lead, so follow the upward curve.
            move[0] += np.copysign(np.sqrt(radius**2 - move @ move), slopes[0])
            return directions @ move
        for _ in range(50):
            length = np.sqrt(move @ move)
            if not length > 1.01 * radius:
                break
            shifted = shifted + (length / radius - 1) * length**2 / (move @ (move / shifted))
            move = slopes / shifted
        return directions @ move
