"""What a family supplies.

A family works on *natural predictors* ``u``: each parameter through its default
link, such as the mean and the log of sigma. Each is an array with one value per
row, or a scalar where all rows share it.

Densities and tails are generators. They yield the value, then the gradient in
``u``, then the lower triangle of the Hessian row by row. So each formula is
written once, and a caller that wants only the value pays for no more.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import zip_longest
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from mlereg.derivatives import Array, Orders, Predictors, Values, next_value
from mlereg.families.links import IDENTITY, Link
from mlereg.families.numerics.differences import differences
from mlereg.families.numerics.jets import Jet
from mlereg.families.numerics.shifted import probability_between

# The equations that a family can have. A name is its keyword and its coefficients' prefix.
LOCATION, SCALE, SHAPE, TAIL = EQUATIONS = ("location", "scale", "shape", "tail")
# The equations that zero=, hurdle= and select= add.
ZERO, SELECT, RHO = "zero", "select", "rho"
# The one of a family's `columns` that a keyword gives.
TRIALS = "trials"
# A whole turn changes an angle's log density by rounding alone, which is well below this.
_SAME_DENSITY = 1e-9


def prefix_of(equation: str) -> str:
    """Return what starts an equation's coefficients and its link's keyword."""
    return "" if equation == LOCATION else f"{equation}_"


class Limit(NamedTuple):
    """The simpler model that a family becomes as a natural predictor runs to `sign` infinity."""

    model: str
    sign: int


class Edge(NamedTuple):
    """Where a natural predictor leaves the range in which a maximum is regular.

    That is past `at`, towards `sign` infinity. `advice` says why, and what to do instead. A few
    extreme rows may pass it at a sound maximum, unless it is `strict`.
    """

    at: float
    sign: int
    advice: str
    strict: bool = False


class Parameter(NamedTuple):
    """What one equation models.

    Attributes
    ----------
    meaning, link
        The parameter in words, and its default link.
    equation
        One of `EQUATIONS`. By default, a family's parameters take them in order.
    limit
        The model at one end of the parameter's range, where there is one.
    intercept
        False for a parameter whose level is not identified, such as a latent scale.
    starts
        Natural predictors to try first. The location and the scale start from the data instead.
    role
        "centre" for a location about which the density is symmetric, and "spread" for a scale
        whose square the variance is proportional to, which gives ``var_weights`` a meaning.
        A "cut" is a constant that stands in for the location's intercept.
    edges
        The ends of the range in which a fit is returned.
    rivals
        Natural predictors to climb from even after a maximum is found, since it may have rivals.
    is_log
        Whether it is itself a log or a log odds, so that a coefficient's exponential is a ratio.
    """

    meaning: str
    link: Link
    equation: str | None = None
    limit: Limit | None = None
    intercept: bool = True
    starts: tuple[float, ...] = (0.0,)
    role: Literal["centre", "spread", "cut"] | None = None
    edges: tuple[Edge, ...] = ()
    rivals: tuple[float, ...] = ()
    is_log: bool = False


class Support(NamedTuple):
    """The values that a response can take: an open interval, or whole numbers in a closed one.

    An interval that `holds_lower` may have an `atom` there: a value with a probability of its own.
    A discrete one may list its `categories`, and under a quasi-likelihood need not be `whole`.
    """

    description: str
    lower: float = -np.inf
    upper: float = np.inf
    discrete: bool = False
    holds_lower: bool = False
    atom: bool = False
    categories: tuple[float, ...] = ()
    whole: bool = True

    @property
    def binary(self) -> bool:
        two = self.discrete and self.whole and (self.lower, self.upper) == (0, 1)
        return two and not self.categories

    @property
    def weighs_lower(self) -> bool:
        """Whether the lower end has a probability of its own."""
        return self.discrete or self.atom

    def has_mass(self, y: Array) -> Array:
        """Flag the values that have a probability, and not a density."""
        return self.discrete | (self.atom & (y == self.lower))

    def holds(self, y: Array) -> Array:
        if self.categories:
            return np.isin(y, self.categories)
        if self.discrete:
            return (
                (y >= self.lower) & (y <= self.upper) & (y == np.floor(y) if self.whole else True)
            )
        return (y >= self.lower if self.holds_lower else y > self.lower) & (y < self.upper)


REAL = Support("finite numbers")
POSITIVE = Support("numbers above 0", 0.0)


class Family:
    """A distribution of the response, with up to four parameters.

    Make one with `from_logpdf`, or for speed, write a subclass with exact derivatives.

    Attributes
    ----------
    name, parameters, support
        As shown in summaries and messages.
    location_is_mean
        Whether the location is the response's mean.
    least_squares
        Whether the log density is quadratic in the location, as REML and Koenker's test need.
    numerical
        Whether derivatives come from differences, so that smoothness must be checked.
    least_group
        The observations for each fixed effect that a correction by `log_weight` needs.
    resists_outliers
        Whether a far row may stop pulling on the location, which then can have several maxima.
    sounds_binary
        Whether its name is easily taken for a model of 0 and 1, which is then refused.
    widened_by
        For a support that moves with the parameters, the equation whose increase takes in more.
    special_cases
        The classes of families that this one is at some natural predictors, by equation.
    quasi
        Whether only the mean is modelled, so that the density is no likelihood.
    columns, constants
        The data's columns that the density reads, and their values on the rows in hand.
    origin
        The family and the keywords that this one was made from, if any.

    Examples
    --------
    `log_density` takes each parameter through its default link, and yields the value,
    the gradient and the Hessian's lower triangle.

    >>> import mlereg, numpy as np
    >>> from mlereg.families.base import POSITIVE
    >>> class Rayleigh(mlereg.Family):
    ...     name, support, location_is_mean = "rayleigh", POSITIVE, False
    ...     parameters = (mlereg.Parameter("mode", mlereg.links.LOG),)
    ...     def log_density(self, y, u):
    ...         square = y**2 * np.exp(-2 * u[0])
    ...         yield np.log(y) - 2 * u[0] - square / 2
    ...         yield (square - 2,)
    ...         yield (-2 * square,)
    >>> fit = mlereg.regression("y ~ 1", {"y": [2, 14]}, family=Rayleigh()).fit()
    >>> print(np.exp(2 * fit.params["Intercept"]).round(3))
    50.0
    """

    # Set where that family is defined, since it extends this class.
    from_logpdf: ClassVar[Callable[..., Family]]

    name: str
    parameters: tuple[Parameter, ...]
    support: Support = REAL
    location_is_mean: bool = True
    least_squares: bool = False
    numerical: bool = False
    least_group: int = 1
    resists_outliers: bool = False
    sounds_binary: bool = False
    widened_by: str | None = None
    special_cases: ClassVar[Mapping[type, dict[str, float]]] = {}
    quasi: bool = False
    columns: tuple[str, ...] = ()
    constants: Mapping[str, Array] = MappingProxyType({})
    _memory: list[Array] | None = None
    origin: tuple[Family, dict[str, Any]] | None = None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(type(self))

    @property
    def identity(self) -> Any:
        """What tells this family from others of its class."""
        return self.name, self.columns, [each.link for each in self.parameters]

    @cached_property
    def equations(self) -> tuple[str, ...]:
        """Each parameter's equation. Whatever there is one of per equation comes in this order."""
        return tuple(each.equation or EQUATIONS[i] for i, each in enumerate(self.parameters))

    def position(self, equation: str) -> int:
        """Return where an equation stands among `equations`."""
        return self.equations.index(equation)

    def parameter(self, equation: str) -> Parameter:
        return self.parameters[self.position(equation)]

    @cached_property
    def limits(self) -> dict[int, Limit]:
        """The limiting models, by the positions of the parameters that have one."""
        return {i: each.limit for i, each in enumerate(self.parameters) if each.limit}

    @cached_property
    def cuts(self) -> list[int]:
        """The positions of an ordered response's cutpoints."""
        return [i for i, each in enumerate(self.parameters) if each.role == "cut"]

    def has_role(self, role: str) -> bool:
        return any(each.role == role for each in self.parameters)

    def given(self, constants: Mapping[str, Array], memory: list[Array] | None = None) -> Family:
        """Return this family on rows with these `constants`, and perhaps with their `memory`."""
        if not constants and memory is None:
            return self
        bound = copy(self)
        bound.constants, bound._memory = constants, memory
        return bound

    def remembered(self, constant: Callable[[], Array]) -> Array:
        """Return a log density's costly term in y alone, which rows keep from pass to pass."""
        if self._memory is None:
            return constant()
        if not self._memory:
            self._memory.append(constant())
        return self._memory[0]

    def on(self, rows: Array | slice) -> Family:
        """Return this family on some of its rows."""
        return self.given({name: take(values, rows) for name, values in self.constants.items()})

    def replacing(self, u: Predictors, equation: str, value: Values) -> list[Values]:
        """Return the predictors with one equation's replaced."""
        return [value if name == equation else v for name, v in zip_longest(self.equations, u)]

    def weighted(self, u: Predictors, var_weights: Values) -> list[Values]:
        """Return the natural predictors of rows whose variance is divided by these weights."""
        return self.replacing(u, SCALE, u[self.position(SCALE)] - np.log(var_weights) / 2)

    def reduces_to(self, other: Family) -> dict[str, float] | None:
        """Return interior natural predictors, by equation, at which this family is `other`."""
        return {} if other == self else self.special_cases.get(type(other))

    def log_density(self, y: Array, u: Predictors) -> Orders:
        """Yield the log density or log probability, with its derivatives."""
        raise NotImplementedError

    def distribution(self, *parameters: Any, **named: Any) -> Any:
        """Return the frozen scipy distribution, for moments, quantiles and draws."""
        raise NotImplementedError

    def log_tail_value(self, y: Array, u: Predictors, upper: bool) -> Array:
        """Return log P(Y > y) if `upper`, and otherwise log P(Y <= y)."""
        frozen = self.distribution(*self.natural_parameters(u))
        return frozen.logsf(y) if upper else frozen.logcdf(y)

    def log_tail(self, y: Array, u: Predictors, upper: bool) -> Orders:
        """Yield `log_tail_value` with its derivatives, by differences unless overridden."""
        return differences(lambda *v: self.log_tail_value(y, v, upper), u, self.units(u))

    def partial_mean(self, parameters: Sequence[Any], lower: Any, upper: Any) -> Array | None:
        """Return E[Y; lower < Y <= upper], if it has a closed form.

        For a positive Y, that is the mean times a probability under the density y f(y) / mean.
        """
        biased = self.size_biased(*parameters)
        if biased is None:
            return None
        return self.distribution(*parameters).mean() * probability_between(biased, lower, upper)

    def crps(self, y: Array, u: Predictors, integrate: Callable[..., Array]) -> Array:
        """Return each row's CRPS, by a shorter route than ``integrate(y, u)`` if there is one."""
        return integrate(y, u)

    def size_biased(self, *parameters: Any, **named: Any) -> Any:
        """Return the frozen distribution with the density y f(y) / mean, if it is a known one."""
        return None

    @property
    def circular(self) -> bool:
        """Whether the density repeats itself, as that of an angle does."""
        link = self.parameter(LOCATION).link
        if not self.numerical or self.support.discrete or link is not IDENTITY:
            return False
        family = self.given(dict.fromkeys(self.columns, np.ones(3)))
        y = np.clip([0.3, 0.7, 1.9], self.support.lower, self.support.upper)
        u = [np.float64(each.starts[0]) for each in self.parameters]
        with np.errstate(all="ignore"):
            here, *turned = (
                next_value(family.log_density(y, self.replacing(u, LOCATION, np.float64(turn))))
                for turn in (0, 2 * np.pi, 360, 24)  # radians, degrees and hours
            )
        varies = bool(np.isfinite(here).all() and np.ptp(here))
        return varies and any(np.allclose(here, each, _SAME_DENSITY, 0) for each in turned)

    @property
    def latent(self) -> Family:
        """The family of the latent outcome."""
        return self

    @property
    def has_information(self) -> bool:
        one_row = self.given(dict.fromkeys(self.columns, np.ones(1)))
        return one_row.information([0.0] * len(self.parameters)) is not None

    def information(self, u: Predictors) -> Sequence[Values] | None:
        """Return a row's expected information as a lower triangle, if it has a closed form."""
        return None

    def log_weight(self, u: Sequence[Jet]) -> Jet | None:
        """Return the log of a row's information about its location, less any constant.

        Give it only where effects in the location bias just the other parameters, and a level's
        observed information at its maximum is close to this expected one.
        """
        return None

    def units(self, u: Predictors) -> Predictors:
        """Return, for each natural predictor, a change that matters to the distribution."""
        return [1.0] * len(u)

    def rough_units(self, y: Array, u: Predictors) -> Predictors:
        """Return `units`, or a guess from the rows' responses where those are costly."""
        return self.units(u)

    def natural_parameters(self, u: Predictors) -> list[Array]:
        return [each.link.inverse(value) for each, value in zip(self.parameters, u, strict=True)]

    def silent(self, y: Array) -> Array:
        """Flag the rows that may say nothing of the location, and so give no guess at it."""
        return np.zeros((), bool)

    def rough_location(self, y: Array) -> Array:
        """Return each row's own guess at the natural location."""
        return self.parameter(LOCATION).link.forward(y)

    def rough_dispersion(self, y: Array, location: Any) -> Array:
        """Return a squared residual for each row, given the natural location."""
        return (self.rough_location(y) - location) ** 2

    def rough_scale(self, dispersion: Any) -> Any:
        """Return the natural scale that suits a mean `rough_dispersion`."""
        return np.log(dispersion) / 2

    def rough_centre(self, scale: float) -> float:
        """Return how far `rough_location` lies above the natural location, on average."""
        return 0.0


def take(values: Any, rows: Any) -> Any:
    """Select rows, on the last axis, from a value that may be a shared scalar or None."""
    dimensions = getattr(values, "ndim", 0)
    return values[..., rows] if dimensions > 1 else values[rows] if dimensions else values
