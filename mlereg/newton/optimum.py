"""Where a search ended, and why."""

from dataclasses import dataclass, replace
from enum import Enum

from mlereg.derivatives import Array, Derivatives


class Stop(Enum):
    """Why a search ended."""

    CRITICAL = "zero gradient, negative definite Hessian"
    BOUND = "at a bound of the domain"
    KINK = "at a point where the function is not smooth"
    FLAT = "the function keeps rising towards a limit"
    STALLED = "no step raises the function"
    BEATEN = "the top in sight is no higher than a known one"
    HOPELESS = "the caller saw that no maximum lies ahead"
    ITERATIONS = "the iteration limit was reached"
    NOT_FINITE = "the function is not finite at the start"


@dataclass(frozen=True)
class Optimum:
    """The end of a search.

    Attributes
    ----------
    point, derivatives
        The coefficients, and the objective there.
    step
        The last move; under `Stop.FLAT`, the direction of escape.
    axes
        At a critical point, columns one standard error long: ``axes @ axes.T``
        is the inverse of the negative Hessian.
    decrement
        g' (-H)^-1 g, the squared distance to the maximum in standard errors.
    """

    point: Array
    derivatives: Derivatives
    iterations: int
    stop: Stop
    step: Array
    axes: Array | None = None
    decrement: float = float("nan")

    @property
    def value(self) -> float:
        return float(self.derivatives.value)

    def after(self, iterations: int) -> Optimum:
        """Count the iterations that led to this search's start."""
        return replace(self, iterations=self.iterations + iterations) if iterations else self

    @property
    def is_maximum(self) -> bool:
        return self.stop in (Stop.CRITICAL, Stop.BOUND, Stop.KINK)
