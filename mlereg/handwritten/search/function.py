"""A function to maximise, of which only the value is sure to be known."""

from collections.abc import Callable
from dataclasses import dataclass

from mlereg.derivatives import Array
from mlereg.newton.subspace import Subspace


@dataclass(frozen=True)
class Function:
    """A total, which is -inf outside its domain; and optionally its terms and derivatives."""

    value: Callable[[Array], float]
    terms: Callable[[Array], Array] | None = None
    gradient: Callable[[Array], Array] | None = None
    hessian: Callable[[Array], Array] | None = None

    def within(self, space: Subspace) -> "Function":
        """Return the function of a subspace's coordinates."""
        at, along = space.point, space.directions
        terms, gradient, hessian = self.terms, self.gradient, self.hessian
        return Function(
            lambda x: self.value(at(x)),
            terms and (lambda x: terms(at(x))),
            gradient and (lambda x: gradient(at(x)) @ along),
            hessian and (lambda x: along.T @ hessian(at(x)) @ along),
        )
