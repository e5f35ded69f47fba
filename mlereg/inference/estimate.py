"""A checked maximum, and what inference may ask of the likelihood behind it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from mlereg.derivatives import Array
from mlereg.inference.effects import Effects
from mlereg.inference.random_effects import RandomEffects
from mlereg.inference.smoothing import Smoothing
from mlereg.likelihood.block import Block, Rows
from mlereg.linalg.matrix import Indicators

# What a summary prints in place of a standard error.
FREE, FIXED, BOUNDARY, BOUND, KINK = "", "fixed", "at boundary", "at bound", "not smooth"
# A restricted fit may exceed a maximum by this much, from the searches' tolerances alone.
SAME_LLF = 1e-4

type RowSlopes = Callable[[Block], tuple[Block, Array]]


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
        The number of coefficients and effects estimated; with smooths, the effective number.
    reml, correction
        Whether `llf` is a restricted likelihood; and the kind of any correction for effects.
    widening
        Factors for the model's own standard errors, where the information understates them.
    null_llf
        The null model's log-likelihood, kept from before the rows were removed.
    """

    params: Array
    llf: float
    axes: Array
    status: tuple[str, ...]
    df: float
    convergence: Convergence
    reml: bool = False
    correction: str = ""
    effects: Effects | None = None
    widening: Array | None = None
    random: RandomEffects | None = None
    smoothing: Smoothing | None = None
    null_llf: float | None = None

    @property
    def fixed(self) -> dict[int, float]:
        return {i: float(self.params[i]) for i, status in enumerate(self.status) if status == FIXED}

    def moved(self, move: Array) -> Estimate:
        """Return it a little way off, with any fixed effects following."""
        effects = self.effects and replace(
            self.effects, values=self.effects.values + self.effects.response @ move
        )
        return replace(self, params=self.params + move, effects=effects)

    @property
    def irregular(self) -> Array:
        """Flag the coefficients for which Wald theory fails."""
        return np.array([status not in (FREE, FIXED) for status in self.status], bool)


class Levels(NamedTuple):
    """How many effects a factor has in an equation, and how to find rows' `levels`."""

    levels: Callable[[Block], Indicators]
    equation: int
    size: int


@dataclass(frozen=True)
class Scores:
    """Row scores that are never held whole.

    `at` gives a block in the working basis and its (equations, rows) derivatives in
    the linear predictors. A row's score is each derivative times that design's row.
    Small-sample factors leave out the `uncounted` coefficients, and `effects` within clusters.
    """

    rows: Rows
    at: RowSlopes
    to_working: Callable[[Array], Array]
    nobs: float
    weighting: str | None = None
    uncounted: int = 0
    effects: tuple[Levels, ...] = ()


class Problem(Protocol):
    """A likelihood that can be examined and maximised again."""

    def refit(
        self, start: Array, fixed: Mapping[int, float], weights: Array | None = None
    ) -> Estimate | None:
        """Maximise again, perhaps with other row weights. None if no maximum is found."""

    def scores(self, estimate: Estimate) -> Scores:
        """Return the row scores at the estimate."""

    def leveraged(self, estimate: Estimate, power: float) -> Scores:
        """Return `scores`, each divided by this power of one less its row's leverage."""

    def under(self, rows: Array, values: Array) -> Problem:
        """Return the problem with the restrictions ``rows @ params == values``."""

    def expected_information(self, params: Array) -> Array:
        """Return the expected information in the working basis."""

    def bounds(self, position: int) -> tuple[float, float]:
        """Return one coefficient's range."""
