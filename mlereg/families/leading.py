"""A family that models its first parameters alone, as a latent outcome's does."""

from collections.abc import Callable, Sequence
from typing import Any

from mlereg.derivatives import Array, Orders, Predictors
from mlereg.families.base import Family
from mlereg.families.numerics import jets


def on_leading(
    method: Callable[..., Orders], y: Array, u: Sequence[jets.Jet], *rest: Any
) -> jets.Jet:
    """Apply another family's ``log_density`` or ``log_tail`` to the predictors that are its own."""
    return jets.through(lambda *own: method(y, own, *rest), *u)


class Leading(Family):
    """The `inner` family, on the predictors of a `whole` one that has more."""

    def __init__(self, inner: Family, whole: Family) -> None:
        self.inner, self.count = inner, len(inner.parameters)
        self.name, self.support = inner.name, inner.support
        self.parameters = (*inner.parameters, *whole.parameters[self.count :])

    @jets.differentiated
    def log_tail(self, y: Array, u: Sequence[jets.Jet], upper: bool) -> jets.Jet:
        return on_leading(self.inner.log_tail, y, u[: self.count], upper)

    def distribution(self, *parameters: Any, **named: Any) -> Any:
        return self.inner.distribution(*parameters[: self.count])

    def units(self, u: Predictors) -> Predictors:
        return [*self.inner.units(u[: self.count]), *[1.0] * (len(u) - self.count)]
