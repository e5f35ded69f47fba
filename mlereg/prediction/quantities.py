"""What ``which=`` asks for."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mlereg.derivatives import Array
from mlereg.design.arguments import CENSOR
from mlereg.design.design import Design
from mlereg.design.new_rows import Needs
from mlereg.design.random_terms import CONDITIONAL, check_effects
from mlereg.errors import DataError, NotApplicableError, nearest
from mlereg.families.base import LOCATION, SCALE, SELECT, ZERO, Family, take
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.distribution import Distribution, Once
from mlereg.formula.levels import recode
from mlereg.frames.columns import code

# Each quantity's method of the distribution, and the keyword that it takes.
_METHODS = {
    "mean": ("mean", None),
    "sd": ("std", None),
    "var": ("var", None),
    "median": ("median", None),
    "quantile": ("ppf", "q"),
    "cdf": ("cdf", "y"),
    "sf": ("sf", "y"),
    "pmf": ("mass", "y"),
    "hazard": ("hazard", "y"),
    "cumhaz": ("cumhaz", "y"),
    "rmst": ("rmst", "y"),
}
QUANTILES = ("median", "quantile")
# Probabilities and rates, which are not in the units of a new observation.
UNITLESS = ("cdf", "sf", "pmf", "hazard", "cumhaz", ZERO, SELECT)

# Several values of y=. Anything else with a length has one value per row.
LISTS = (list, tuple, range)

# The names and values that say which estimate a table's row holds.
type Cell = tuple[tuple[str | None, Any], ...]
type Which = str | Callable[[Distribution], Array]


def require_distribution(design: Design, what: str) -> None:
    if design.family.quasi:
        raise NotApplicableError(
            f"{what} needs a distribution, and quasi=True models only the mean. Choose a family "
            "that has one, such as 'negbin', 'gamma', 'tweedie' or 'beta'."
        )


@dataclass(frozen=True)
class Quantity:
    """A function of each row's predictive distribution.

    Attributes
    ----------
    which
        A name, or the user's function.
    argument
        The value of ``q`` or ``y``: one for all rows, or one each.
    category
        The label that ``y`` was given as.
    warn
        Shared by all that one call evaluates, so that it warns once of values that do not exist.
    logged
        Whether `Fitted.derivatives` gives those of its log.
    """

    which: Which
    argument: ArrayLike
    needs: Needs
    latent: bool
    category: str | None = None
    warn: Once = field(default_factory=Once, compare=False)
    logged: bool = False

    @classmethod
    def listed(
        cls, design: Design, which: Which, q: Any, y: Any, latent: bool, effects: str
    ) -> dict[Cell, Quantity]:
        """Return one for each value in a list for `q` or `y`, under that; or else one under ()."""
        if which == "pmf" and y is None and design.labels:
            y = list(design.labels)
        keyword, given = ("y", y) if isinstance(y, LISTS) else ("q", q)
        if keyword == "q" and np.ndim(q) != 1:
            return {(): cls.of(design, which, q, y, latent, effects)}
        if not (len(given) and all(np.ndim(value) == 0 for value in given)):
            raise DataError(
                f"A list for {keyword}= needs one or more single values; got {given!r}."
            )
        common: dict[str, Any] = {"q": q, "y": y, "latent": latent, "effects": effects}
        warn = Once()
        return {
            ((keyword, x),): replace(
                cls.of(design, which, **dict(common, **{keyword: x})), warn=warn
            )
            for x in given
        }

    @classmethod
    def of(
        cls,
        design: Design,
        which: Which = "mean",
        q: Any = None,
        y: Any = None,
        latent: bool = False,
        effects: str = CONDITIONAL,
    ) -> Quantity:
        check_effects(design.random, effects)
        family, every = design.family.latent if latent else design.family, design.every_equation
        parameters = family.equations
        if not callable(which) and which not in (*_METHODS, *parameters):
            hint = nearest(which, [*_METHODS, *parameters])
            raise DataError(f"which={which!r} is no quantity of the {family.name} family. {hint}")
        if which not in ("mean", *parameters):
            require_distribution(design, f"which={which!r}")
        piles = family.support.weighs_lower or (design.arguments.keys() & CENSOR and not latent)
        if which == "pmf" and not piles:
            raise DataError(
                f"which='pmf' is the probability of one value, which is 0 in the {family.name} "
                "family. Use 'cdf' or 'sf', or for the density, which=lambda d: d.pdf(y)."
            )
        wanted = None if callable(which) else _METHODS.get(which, (None, None))[1]
        for keyword, value in (("q", q), ("y", y)):
            if (value is None) == (keyword == wanted):
                verb = "needs" if value is None else "takes no"
                raise DataError(f"which={which!r} {verb} {keyword}=.")
        if q is not None and not (np.ndim(q) == 0 and 0 <= q <= 1):
            raise DataError(f"q must be one probability, such as 0.9; got {q!r}.")
        limited = not latent and design.limited
        # The centre of a symmetric distribution is the same at any variance.
        centre = which in ("mean", "median") and family.has_role("centre")
        needs = Needs(every, limited, var_weights=limited or not centre)
        if which in parameters:
            needs = Needs([family.position(which)], var_weights=which == SCALE, constants=False)
        elif which == "mean" and family.location_is_mean and not limited:
            needs = Needs([family.position(LOCATION)], var_weights=False, constants=False)
        needs = replace(needs, effects=effects)
        if isinstance(y, Hashable) and y in design.labels and not latent:
            return cls(which, design.labels[y], needs, latent, str(y))
        return cls(which, y if q is None else q, needs, latent)

    @property
    def label(self) -> str:
        if callable(self.which):
            function = getattr(self.which, "func", self.which)
            name = getattr(function, "__name__", type(function).__name__)
            return "quantity" if name == "<lambda>" else name
        if self.which == "quantile":
            return f"{np.asarray(self.argument):g} quantile"
        return (
            f"{self.which} at {self.category or self.argument!s}"
            if np.isscalar(self.argument)
            else self.which
        )

    def per_row(self, design: Design, y: pd.Series) -> Quantity:
        """Return this quantity at each row's own `y`, which may be one of the response's labels."""
        if (levels := design.response.levels) and not self.latent and y.isin(levels).any():
            known = y.notna().to_numpy()
            numbers, places = np.full(len(y), np.nan), recode("y", code(y[known].array), levels)
            numbers[known] = np.array([*design.labels.values()])[places]
            return replace(self, argument=numbers)
        return replace(self, argument=y.to_numpy(float, na_value=np.nan))

    def on(self, rows: Array | slice) -> Quantity:
        return replace(self, argument=take(self.argument, rows))

    def __call__(self, distribution: Distribution) -> Array:
        distribution.warn = self.warn
        if not (callable(self.which) or self.which in _METHODS):
            (position,) = self.needs.equations
            return distribution.parameters[position]
        if not callable(self.which):
            return self.of_distribution(distribution)
        value = np.asarray(self.which(distribution), float)
        if value.shape != np.broadcast(*distribution.parameters).shape:
            raise DataError(
                f"A function for which= must return one value per row, not shape {value.shape}."
            )
        return value

    def of_distribution(self, distribution: Any) -> Array:
        if callable(self.which):
            return self.which(distribution)
        method: Callable[..., Array] = getattr(distribution, _METHODS[self.which][0])
        return method() if self.argument is None else method(self.argument)

    def has_kinks(self, family: Family, limits: Outcome) -> bool:
        """Whether this may be a quantile, which stops moving at an atom or a censoring limit."""
        censored = family.support.atom or (limits.censor_left is not None and not self.latent)
        return censored and (callable(self.which) or self.which in QUANTILES)
