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
from mlereg.errors import DataError, NotApplicableError, listing, nearest
from mlereg.families.base import LOCATION, SCALE, Family, take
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
}
QUANTILES = ("median", "quantile")

# Several values of y=. Anything else with a length has one value per row.
LISTS = (list, tuple, range)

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
    """

    which: Which
    argument: ArrayLike
    needs: Needs
    latent: bool
    category: str | None = None
    warn: Once = field(default_factory=Once, compare=False)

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
        if isinstance(y, LISTS):
            raise DataError(
                f"y= takes one value here, not a list such as {listing(y, 3)}; only predict() "
                "gives a column for each. For a value per row, pass an array, a Series or a "
                "column's name."
            )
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
            name = getattr(self.which, "__name__", "<lambda>")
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
            method: Callable[..., Array] = getattr(distribution, _METHODS[self.which][0])
            return method() if self.argument is None else method(self.argument)
        value = np.asarray(self.which(distribution), float)
        if value.shape != np.broadcast(*distribution.parameters).shape:
            raise DataError(
                f"A function for which= must return one value per row, not shape {value.shape}."
            )
        return value

    def has_kinks(self, family: Family, limits: Outcome) -> bool:
        """Whether this may be a quantile, which stops moving at an atom or a censoring limit."""
        censored = family.support.atom or (limits.censor_left is not None and not self.latent)
        return censored and (callable(self.which) or self.which in QUANTILES)
