"""Second-order forward differentiation, so that a density is written once, as its formula.

Every operation is a generator of `Orders`, like a family's own, and `Jet` is the chain rule
through it. Derivatives are found only when they are asked for, and zeros are never stored.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, wraps
from typing import Any, ClassVar

import numpy as np

from mlereg.derivatives import Array, Orders, Predictors, Values, next_entries, next_value
from mlereg.families import links
from mlereg.families.numerics import tails

type Operand = "Jet | Values"


class Jet:
    """A function's `value`, with its derivatives in the predictors, by their positions.

    `orders` are those of the function in its `inputs`, of which plain numbers are constants.
    """

    # So that an array on the left leaves the operation to this class.
    __array_ufunc__: ClassVar[None] = None

    def __init__(self, orders: Orders, *inputs: Operand) -> None:
        self.value, self._orders, self._inputs = next_value(orders), orders, inputs

    @cached_property
    def _slopes(self) -> list[tuple[Values, Jet]]:
        pairs = zip(next_entries(self._orders), self._inputs, strict=True)
        return [(slope, each) for slope, each in pairs if isinstance(each, Jet)]

    @cached_property
    def gradient(self) -> dict[int, Values]:
        return _summed(
            (i, _times(slope, own)) for slope, x in self._slopes for i, own in x.gradient.items()
        )

    @cached_property
    def hessian(self) -> dict[tuple[int, int], Values]:
        """The lower triangle."""
        carried = [
            (key, _times(slope, own)) for slope, x in self._slopes for key, own in x.hessian.items()
        ]
        return _summed([*carried, *self._curvatures()])

    def _curvatures(self) -> Iterator[tuple[tuple[int, int], Values]]:
        entries = iter(next_entries(self._orders))
        for a, left in enumerate(self._inputs):
            for b, right in enumerate(self._inputs[: a + 1]):
                curvature = next(entries)
                if _is(curvature, 0.0) or not (isinstance(left, Jet) and isinstance(right, Jet)):
                    continue
                for i, first in left.gradient.items():
                    scaled = _times(curvature, first)
                    for j, second in right.gradient.items():
                        if a != b or j <= i:
                            # The entry above the diagonal of the inputs counts too.
                            term = _times(scaled, second)
                            yield (max(i, j), min(i, j)), 2 * term if a != b and i == j else term

    def orders(self, count: int) -> Orders:
        """Yield the value and the derivatives in `count` predictors."""
        yield self.value
        yield [self.gradient.get(i, 0.0) for i in range(count)]
        yield [self.hessian.get((i, j), 0.0) for i in range(count) for j in range(i + 1)]

    def __add__(self, other: Operand) -> Jet:
        return _linear(self.value + value_of(other), (1.0, 1.0), self, other)

    def __sub__(self, other: Operand) -> Jet:
        return _linear(self.value - value_of(other), (1.0, -1.0), self, other)

    def __rsub__(self, other: Values) -> Jet:
        return _linear(other - self.value, (-1.0,), self)

    def __neg__(self) -> Jet:
        return _linear(-self.value, (-1.0,), self)

    def __mul__(self, other: Operand) -> Jet:
        factor = value_of(other)
        return Jet(iter([self.value * factor, (factor, self.value), (0.0, 1.0, 0.0)]), self, other)

    __radd__, __rmul__ = __add__, __mul__


def value_of(x: Operand) -> Values:
    return x.value if isinstance(x, Jet) else x


def _is(x: Values, constant: float) -> bool:
    return type(x) is float and x == constant


def _times(a: Values, b: Values) -> Values:
    return b if _is(a, 1.0) else a if _is(b, 1.0) else a * b


def _summed[Key](terms: Iterable[tuple[Key, Values]]) -> dict[Key, Values]:
    total: dict[Key, Values] = {}
    for key, term in terms:
        total[key] = total[key] + term if key in total else term
    return total


def _linear(value: Values, slopes: tuple[float, ...], *inputs: Operand) -> Jet:
    return Jet(iter([value, slopes, (0.0, 0.0, 0.0)]), *inputs)


def variables(u: Predictors) -> list[Jet]:
    """Return each predictor as a function of them all."""
    jets = [Jet(iter([value])) for value in u]
    for i, jet in enumerate(jets):
        jet.gradient, jet.hessian = {i: 1.0}, {}
    return jets


def through(function: Callable[..., Orders], *inputs: Operand) -> Jet:
    """Apply a generator of `Orders`, such as a kernel's ``log_density``."""
    return Jet(function(*map(value_of, inputs)), *inputs)


def operation(function: Callable[..., Orders]) -> Callable[..., Jet]:
    """Make a generator of `Orders` into a function of jets."""
    return wraps(function)(lambda *inputs: through(function, *inputs))


def differentiated(method: Callable[..., Jet]) -> Callable[..., Orders]:
    """Make a family's method from one that takes its predictors as jets, and returns a jet."""

    @wraps(method)
    def orders(family: Any, y: Array, u: Predictors, *others: Any, **named: Any) -> Orders:
        return method(family, y, variables(u), *others, **named).orders(len(u))

    return orders


@operation
def exp(x: Values) -> Orders:
    value = np.exp(x)
    yield from (value, (value,), (value,))


@operation
def log(x: Values) -> Orders:
    yield np.log(x)
    yield (slope := 1 / x,)
    yield (-slope * slope,)


@operation
def cosh(x: Values) -> Orders:
    yield from (np.cosh(x), (np.sinh(x),), (np.cosh(x),))


@operation
def sinh(x: Values) -> Orders:
    yield from (np.sinh(x), (np.cosh(x),), (np.sinh(x),))


@operation
def softplus(x: Values) -> Orders:
    value = links.softplus(x)
    yield value
    yield (slope := np.exp(x - value),)
    yield (slope * np.exp(-value),)


@operation
def log1mexp(x: Values) -> Orders:
    """Return log(1 - exp(x))."""
    yield tails.log1mexp(x)
    yield (slope := -1 / np.expm1(-x),)
    yield (slope * (1 - slope),)


@operation
def logaddexp(a: Values, b: Values) -> Orders:
    value = np.maximum(a, b) + np.log1p(np.exp(-np.abs(a - b)))
    yield value
    first, second = np.exp(a - value), np.exp(b - value)
    yield first, second
    both = first * second
    yield both, -both, both


@operation
def expm1(x: Values) -> Orders:
    yield np.expm1(x)
    yield from [(np.exp(x),)] * 2


class _Chosen(Jet):
    """One of two jets on each row. The other may be infinite there, or NaN."""

    def __init__(self, condition: Array, first: Jet, second: Jet) -> None:
        self.value = np.where(condition, first.value, second.value)
        self._condition, self._first, self._second = condition, first, second

    def _merged[Key](
        self, first: dict[Key, Values], second: dict[Key, Values]
    ) -> dict[Key, Values]:
        return {
            key: np.where(self._condition, first.get(key, 0.0), second.get(key, 0.0))
            for key in first | second
        }

    @cached_property
    def gradient(self) -> dict[int, Values]:
        return self._merged(self._first.gradient, self._second.gradient)

    @cached_property
    def hessian(self) -> dict[tuple[int, int], Values]:
        return self._merged(self._first.hessian, self._second.hessian)


def constant(value: Values) -> Jet:
    jet = Jet(iter([value]))
    jet.gradient, jet.hessian = {}, {}
    return jet


def choose(condition: Array, first: Callable[[], Jet], second: Callable[[], Jet]) -> Jet:
    """Return `first` where a condition holds and else `second`, making only what some row needs."""
    if np.all(condition):
        return first()
    return _Chosen(condition, first(), second()) if np.any(condition) else second()


def on_rows(rows: Array, function: Callable[..., Jet], *inputs: Jet) -> Jet:
    """Apply a costly function to the flagged `rows` alone. It is zero on the others."""
    if not rows.any():
        return constant(0.0)
    if rows.all():
        return function(*inputs)

    def spread(part: Values) -> Array:
        whole = np.zeros(rows.shape)
        whole[rows] = part
        return whole

    def orders(*values: Values) -> Orders:
        own = [np.asarray(each)[rows] if np.ndim(each) else each for each in values]
        found = function(*variables(own)).orders(len(own))
        yield spread(next_value(found))
        for _ in range(2):
            yield list(map(spread, next_entries(found)))

    return through(orders, *inputs)
