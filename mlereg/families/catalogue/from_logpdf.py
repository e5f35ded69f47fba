"""The user's own family, from any log density."""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Orders, Predictors
from mlereg.errors import DataError, NotApplicableError
from mlereg.families.base import EQUATIONS, LOCATION, REAL, SCALE, Family, Parameter, Support
from mlereg.families.links import IDENTITY, LOG, OF_PROBABILITY, get_link
from mlereg.families.numerics.differences import differences
from mlereg.families.numerics.integrated import Integrated, distinct_rows

# The methods of a frozen scipy distribution, and their names on a random variable such as
# scipy.stats.Normal(mu=0, sigma=1).
_RENAMED = {"sf": "ccdf", "logsf": "logccdf", "ppf": "icdf", "isf": "iccdf", "var": "variance"}
_KEPT = ("logpdf", "logpmf", "cdf", "logcdf", "mean", "support")
# Links whose predictors have no units, so that a change of 1 matters.
_UNITLESS = (LOG, *OF_PROBABILITY)
# Within a factor of 20 of 1, or of even odds, no usual formula loses its digits.
_MODERATE = np.array([-3.0, 3.0])
_SPELLING = (
    "distribution= must be a function from the parameters to a scipy distribution, such as "
    "lambda mean, sd: scipy.stats.Normal(mu=mean, sigma=sd)"
)


class LogDensityFamily(Family):
    """Make a family from a log density.

    Parameters
    ----------
    function : callable
        ``function(y, location, [scale, [shape, [tail]]])`` returns one log density per row.
    links : sequence of str, or dict
        One link for each parameter; a dict's keys name the parameters in summaries.
    support : (float, float), optional
        The range of the response; by default, all numbers.
    discrete : bool, default False
        Whether `function` is the log probability of whole numbers.
    start : sequence of float, optional
        A plausible value of each parameter.
    distribution : callable, optional
        From the parameters to a frozen scipy distribution. Without it, tails,
        moments and quantiles come from integrating `function`.
    name : str, optional
    columns : sequence of str, optional
        Columns of the data that `function` and `distribution` also take, as keywords.

    Examples
    --------
    >>> import mlereg
    >>> from scipy import stats
    >>> gumbel = mlereg.Family.from_logpdf(stats.gumbel_r.logpdf, ["identity", "log"])
    >>> fit = mlereg.regression("income ~ educate", mlereg.load_turnout(), family=gumbel).fit()
    >>> print(round(fit.llf, 1))
    -4502.0
    """

    numerical = resists_outliers = True
    location_is_mean = False

    def __init__(
        self,
        function: Callable[..., Array],
        links: Sequence[str] | Mapping[str, str],
        *,
        support: tuple[float | None, float | None] = (None, None),
        discrete: bool = False,
        start: Sequence[float] | None = None,
        distribution: Callable[..., Any] | None = None,
        name: str | None = None,
        columns: Sequence[str] = (),
    ) -> None:
        self.columns = (columns,) if isinstance(columns, str) else tuple(columns)
        links = [links] if isinstance(links, str) else links
        if not 1 <= len(links) <= len(EQUATIONS):
            raise DataError(
                f"A family has 1 to {len(EQUATIONS)} parameters, but {len(links)} links were given."
            )
        if start is not None and len(start) != len(links):
            raise DataError(f"start needs {len(links)} values, one per link; got {start!r}.")
        is_function = callable(distribution) and not hasattr(distribution, "icdf")
        if distribution is not None and not is_function:
            raise DataError(f"{_SPELLING}; got {distribution!r}.")
        named = links if isinstance(links, Mapping) else dict(zip(EQUATIONS, links, strict=False))
        self.function, self.frozen, self.start = function, distribution, start
        self.name = name or str(getattr(function, "__name__", "custom"))
        starts = [None] * len(named) if start is None else start
        self.parameters = tuple(
            map(_parameter, EQUATIONS, named, named.values(), starts, strict=False)
        )
        lower = -np.inf if support[0] is None else float(support[0])
        upper = np.inf if support[1] is None else float(support[1])
        words = f"{'whole ' if discrete else ''}numbers between {lower:g} and {upper:g}"
        self.support = Support(words, lower, upper, discrete)
        if self.support[1:] == REAL[1:]:
            self.support = REAL
        self.arguments = {
            "function": function,
            "links": dict(named),
            "support": tuple(support),
            "discrete": discrete,
            "start": start,
            "distribution": distribution,
            "name": self.name,
            "columns": self.columns,
        }

    @property
    def identity(self) -> Any:
        return self.function, [(each.meaning, each.link) for each in self.parameters]

    def _given(self, u: Predictors) -> list[Any]:
        """Return the parameters followed by the constants, which is how both travel."""
        return [*self.natural_parameters(u), *self._constants]

    @property
    def _constants(self) -> list[Array]:
        return [self.constants[name] for name in self.columns]

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        split = len(arguments) - len(self.columns)
        named = dict(zip(self.columns, arguments[split:], strict=True))
        return function(*arguments[:split], **named)

    def _log_density(self, y: Array, *given: Any) -> Array:
        value = np.asarray(self._call(self.function, y, *given), float)
        if value.shape != np.broadcast(y, *given).shape:
            raise DataError(
                f"The log density {self.name!r} must return one value per row, "
                f"but returned shape {value.shape}. Do not sum it."
            )
        return value

    def log_density(self, y: Array, u: Predictors) -> Orders:
        def at(*v: Any) -> Array:
            return self._log_density(y, *self._given(v))

        # A parameter in unknown units starts from a long step, which then shrinks.
        size = np.abs(y).max(initial=0.0) or 1.0
        units = [
            1.0 if each.link in _UNITLESS else np.abs(v) + size
            for each, v in zip(self.parameters, u, strict=True)
        ]
        return differences(at, u, units)

    def units(self, u: Predictors, found: Any = None) -> Predictors:
        """`found` is the distribution at `u`, if that is at hand."""
        units = [
            1.0 if each.link in _UNITLESS else np.where(v == 0, 1.0, np.abs(v))
            for each, v in zip(self.parameters, u, strict=True)
        ]
        if not self._shifts:
            return units
        found = found or self._unchecked(self._given(u))
        width = found.ppf(0.75) - found.ppf(0.25) if self.frozen else found.width
        return self.replacing(units, LOCATION, width)

    @property
    def _shifts(self) -> bool:
        """Whether the location is taken to be in the response's units."""
        return self.parameter(LOCATION).link is IDENTITY and self.support is REAL

    def rough_units(self, y: Array, u: Predictors) -> Predictors:
        units = []
        for equation, each, v in zip(self.equations, self.parameters, u, strict=True):
            v = y - v if equation == LOCATION and self._shifts else v
            # A shape may pass through zero, where its size says nothing.
            least = 0.0 if equation in (LOCATION, SCALE) else 1.0
            units.append(1.0 if each.link in _UNITLESS else max(np.abs(v).mean(), least) or 1.0)
        return units

    def log_tail(self, y: Array, u: Predictors, upper: bool) -> Orders:
        if self.frozen is not None:
            return super().log_tail(y, u, upper)
        # Factors and a common limit leave few distinct rows.
        (ends, *rest), places = distinct_rows([y, *u, *self._constants])
        distinct, constants = rest[: len(u)], rest[len(u) :]
        # To a search, a point at which the mass is not 1 is merely outside the domain.
        found = self._unchecked([*self.natural_parameters(distinct), *constants])

        def at(*v: Any) -> Array:
            # Finding the nodes costs most, and one set serves all the differences.
            return found.log_tail(ends, upper, [*self.natural_parameters(v), *constants])

        orders = differences(at, distinct, self.units(distinct, found))
        return (np.asarray(entries)[..., places] for entries in orders)

    def distribution(self, *parameters: Any) -> Any:
        parameters = (*parameters, *self._constants)
        found = self._unchecked(parameters)
        if self.frozen is not None or not len(found.wrong_masses):
            return found
        # Refuse a density only if its mass is wrong at moderate parameters too. At the
        # extreme ones that a search tries, rounding spoils a correct formula.
        moderate = list(parameters)
        for i, each in enumerate(self.parameters):
            if each.link in _UNITLESS:
                moderate[i] = np.clip(parameters[i], *each.link.inverse(_MODERATE))
        for mass in self._unchecked(moderate).wrong_masses:
            raise NotApplicableError(
                f"The density {self.name!r} integrates to {mass:.8g}, not 1, so its tails, "
                "moments and quantiles are unknown. Include every constant, and give support=, "
                "discrete= or distribution= to Family.from_logpdf."
            )
        return found

    def _unchecked(self, parameters: Sequence[Any]) -> Any:
        if self.frozen is not None:
            return _as_frozen(self._call(self.frozen, *parameters))
        if self.support.discrete:
            raise NotApplicableError(
                f"Tails, moments and quantiles of the discrete family {self.name!r} need "
                "distribution= in Family.from_logpdf. which='location' works without it."
            )
        return Integrated(self._log_density, parameters, self.support[1:3])

    def rough_location(self, y: Array) -> Array:
        if self.start is not None:
            return np.full(len(y), self.parameter(LOCATION).starts[0])
        link = self.parameter(LOCATION).link
        guess = y if link is IDENTITY else link.forward(0.9 * y + 0.1 * y.mean())
        return np.where(np.isfinite(guess), guess, 0.0)

    def rough_dispersion(self, y: Array, location: Any) -> Array:
        if self.start is None:
            return super().rough_dispersion(y, location)
        return (y - self.parameter(LOCATION).link.inverse(location)) ** 2

    def rough_scale(self, dispersion: Any) -> Any:
        if self.start is not None:
            return self.parameter(SCALE).starts[0]
        guess = self.parameter(SCALE).link.forward(np.sqrt(dispersion))
        return np.where(np.isfinite(guess), guess, 0.0)[()]


def _parameter(equation: str, meaning: str, link_name: str, start: float | None) -> Parameter:
    link = get_link(link_name)
    if start is not None:
        return Parameter(meaning, link, starts=(float(link.forward(np.float64(start))),))
    if equation in (LOCATION, SCALE):
        return Parameter(meaning, link)
    return Parameter(meaning, link, starts=(1.0, 0.1, 2.0, -1.0))


def _as_frozen(given: Any) -> Any:
    if hasattr(given, "ppf"):
        return given
    if not hasattr(given, "icdf"):
        raise DataError(f"{_SPELLING}; it returned a {type(given).__name__}.")
    names = _RENAMED | {name: name for name in _KEPT}
    return SimpleNamespace(**{old: getattr(given, new, None) for old, new in names.items()})


Family.from_logpdf = LogDensityFamily
