"""A checked maximum, and what inference may ask of the likelihood behind it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from mlereg.derivatives import Array
from mlereg.likelihood.block import Block, Rows

# What a summary prints in place of a standard error.
FREE, FIXED, BOUNDARY, BOUND, KINK = "", "fixed", "at boundary", "at bound", "not smooth"
# A restricted fit may exceed a maximum by this much, from the searches' tolerances alone.
SAME_LLF = 1e-4

RowSlopes: TypeAlias = Callable[[Block], tuple[Block, Array]]


@dataclass(frozen=True)
class Convergence:
    """How a maximum was found.

    Attributes
    ----------
    kind
        "critical" (zero gradient, negative curvature), "bound" (an endpoint of the
        domain) or "kink" (the derivative does not exist).
    message
        Why the search stopped.
    decrement
        The last squared distance to the maximum, in standard errors.
    evaluations
        Calls of a hand-written log-likelihood.
    """

    method: str
    iterations: int
    kind: str
    message: str
    decrement: float
    evaluations: int | None = None


@dataclass(frozen=True)
class Estimate:
    """The coefficients at a maximum.

    Attributes
    ----------
    axes
        (coefficients, free directions), each column one standard error long, so
        that ``axes @ axes.T`` inverts the observed information. Products with
        it lose half as many digits as products with the covariance would.
    status
        For each coefficient, why it has no Wald standard error, if it has none.
    df
        The number of coefficients estimated.
    """

    params: Array
    llf: float
    axes: Array
    status: tuple[str, ...]
    df: int
    convergence: Convergence
    reml: bool = False

    @property
    def fixed(self) -> dict[int, float]:
        return {i: float(self.params[i]) for i, status in enumerate(self.status) if status == FIXED}

    @property
    def irregular(self) -> Array:
        """Flag the coefficients for which Wald theory fails."""
        return np.array([status not in (FREE, FIXED) for status in self.status], bool)


@dataclass(frozen=True)
class Scores:
    """Row scores that are never held whole.

    `at` gives a block in the working basis and its (equations, rows) derivatives in
    the linear predictors. A row's score is each derivative times that design's row.
    """

    rows: Rows
    at: RowSlopes
    to_working: Callable[[Array], Array]
    nobs: float
    weighting: str | None = None


class Problem(Protocol):
    """A likelihood that can be examined and maximised again."""

    def refit(
        self, start: Array, fixed: Mapping[int, float], weights: Array | None = None
    ) -> Estimate | None:
        """Maximise again, perhaps with other row weights. None if no maximum is found."""

    def scores(self, estimate: Estimate) -> Scores:
        """Return the row scores at the estimate."""

    def expected_information(self, params: Array) -> Array:
        """Return the expected information in the working basis."""

    def bounds(self, position: int) -> tuple[float, float]:
        """Return one coefficient's range."""
