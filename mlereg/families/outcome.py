"""What was seen of the response on some rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mlereg.derivatives import Array, OptionalArray, Values
from mlereg.families.base import take


@dataclass(frozen=True)
class Outcome:
    """The response, with all else that a family reads of its rows. Absent parts are None.

    Attributes
    ----------
    y
        The value, or (columns, rows) values; on a censored row, a finite stand-in; and on one
        that was not selected, NaN.
    lower, upper
        The interval that holds the value. They are equal where it was seen exactly.
    censor_left, censor_right, truncate_left, truncate_right
        Limits, per row or shared. Only values in (truncate_left, truncate_right] are sampled.
    var_weights
        Divisors of the variance.
    constants
        Named values, per row or shared, that the family finds in `Family.constants`.
    """

    y: OptionalArray = None
    lower: OptionalArray = None
    upper: OptionalArray = None
    censor_left: OptionalArray = None
    censor_right: OptionalArray = None
    truncate_left: OptionalArray = None
    truncate_right: OptionalArray = None
    var_weights: OptionalArray = None
    constants: Mapping[str, Array] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return self.y.shape[-1]

    def map(self, change: Callable[[Array], Array]) -> Outcome:
        """Apply `change` to each part that is present, and to each constant."""
        parts = {name: getattr(self, name) for name in self.__match_args__}
        constants = {name: change(each) for name, each in parts.pop("constants").items()}
        present = {name: change(part) for name, part in parts.items() if part is not None}
        return Outcome(**present, constants=constants)

    def take(self, rows: Array | slice) -> Outcome:
        return self.map(lambda part: take(part, rows))

    @property
    def limited(self) -> bool:
        return self.censor_left is not None or self.truncate_left is not None

    @property
    def uncensored(self) -> Outcome:
        return replace(self, censor_left=None, censor_right=None)

    @property
    def unlimited(self) -> Outcome:
        """What the latent outcome's distribution needs of these rows."""
        return Outcome(var_weights=self.var_weights, constants=self.constants)

    def seeing(self, y: Array) -> Outcome:
        """Return what these limits would let one see of the values `y`."""
        if self.censor_left is None:
            return replace(self, y=y, lower=None, upper=None)
        y = np.clip(y, self.censor_left, self.censor_right)
        lower = np.where(y == self.censor_left, -np.inf, y)
        return replace(self, y=y).between(lower, np.where(y == self.censor_right, np.inf, y))

    def between(self, lower: Values, upper: Values) -> Outcome:
        """Return these rows as known to lie in (lower, upper], and in the truncation window."""
        if self.truncate_left is not None:
            lower = np.maximum(lower, self.truncate_left)
            upper = np.minimum(upper, self.truncate_right)
        lower, upper = np.broadcast_arrays(lower, upper)
        return replace(self, lower=lower, upper=upper)

    @property
    def ends(self) -> tuple[Array, Array]:
        """`lower` and `upper`, also where no row is censored."""
        return (self.y, self.y) if self.lower is None else (self.lower, self.upper)

    @cached_property
    def memory(self) -> list[Array]:
        """See `Family.remembered`."""
        return []

    @cached_property
    def exact(self) -> Array:
        return np.ones(self.rows, bool) if self.lower is None else self.lower == self.upper
