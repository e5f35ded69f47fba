"""The derivative of a quantity in one numeric variable, through every term that uses it."""

from functools import cached_property
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Values
from mlereg.errors import DataError
from mlereg.families.numerics.differences import secant
from mlereg.formula.factors import Factor
from mlereg.frames.columns import Table
from mlereg.prediction.averaging import Chunk, Terms, users_of
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.variables import Variable

# In the variable's standard deviations: near the cube root of rounding, as suits a secant.
_STEP = 1e-5
# Secants whose steps differ twofold agree this well on a smooth term, and this badly on a jump.
_SMOOTH, _JUMP = 1e-5, 0.01
# Relative to a term's values: their rounding, and a gap that would show in no printed digit.
_ROUNDING, _NEGLIGIBLE = 1e-14, 1e-6


class Slope:
    """A `Summand`. `seen` holds the variable's fitted values, which set the step."""

    def __init__(self, fitted: Fitted, variable: Variable, seen: Array) -> None:
        self.keys, self.factors = variable.keys, users_of(fitted, variable.keys)
        self.terms = {code: Terms(fitted, [code]) for code in self.factors}
        self.seen = seen

    @cached_property
    def _range(self) -> tuple[float, float, float]:
        return self.seen.min(), self.seen.max(), self.seen.std() or 1.0

    def __call__(self, chunk: Chunk, span: slice) -> Any:
        if any(factor.levels is not None for factor in self.factors.values()):
            return np.nan  # a step, such as I(x > 0)
        if chunk.design.arguments_from(self.keys):
            return self._through_limits(chunk)
        pairs = self.terms.items()
        total = sum(chunk.slope(each, code, self._derivative(chunk, code)) for code, each in pairs)
        if not chunk.design.omitted:
            return total
        halfway = (chunk.table.numbers(self.keys[0]) + self._range[0] + self._range[2] / 3) / 2
        return total * chunk.determined(self._moved(chunk.table, halfway))

    def _through_limits(self, chunk: Chunk) -> Array:
        """Difference the whole quantity, for a variable that is also a limit."""
        x, step = chunk.table.numbers(self.keys[0]), 10 * _STEP * self._range[2]
        terms = Terms(chunk.fitted, self.factors)

        def level(move: Values) -> Array:
            return chunk.level(terms, self.factors, dict.fromkeys(self.keys, x + move))

        return secant(level, -step, step)

    def _moved(self, table: Table, values: Array) -> Table:
        return table.assign(dict.fromkeys(self.keys, values))

    def _derivative(self, chunk: Chunk, code: str) -> Array:
        """Differentiate one factor; NaN if it moves in jumps."""
        factor, x = self.factors[code], chunk.table.numbers(self.keys[0])
        if factor.bare:
            return np.ones(len(x))
        low, _, sd = self._range
        # A positive variable may be logged, which calls for a step relative to its size.
        step: Any = _STEP * (np.minimum(np.abs(x), sd) if low > 0 else sd)
        values = chunk.values([code])[code].reshape(len(x), -1)
        for _ in range(3):
            fine, coarse = (self._difference(factor, chunk.table, times * step) for times in (1, 2))
            gaps, sizes = np.abs([fine - coarse, fine]).reshape(2, len(x), -1).sum(axis=2)
            rough = gaps > _SMOOTH * sizes + _ROUNDING * np.abs(values).sum(axis=1) / step
            if not rough.any():
                break
            step = np.where(rough, step / 200, step)
        on_a_jump = gaps.sum() > _JUMP * sizes.sum() + _NEGLIGIBLE * np.abs(values).sum() / sd
        between_jumps = not fine.any() and np.ptp(values, axis=0).any()
        return fine * np.nan if on_a_jump or between_jumps else fine

    def _difference(self, factor: Factor, table: Table, step: Any) -> Array:
        def at(values: Any) -> Any:
            return factor.evaluate(self._moved(table, values))

        x, (low, high, _) = table.numbers(self.keys[0]), self._range
        try:
            return secant(at, x - step, x + step)
        except DataError:  # a spline or a root ends where the data do
            return secant(at, np.maximum(x - step, low), np.minimum(x + step, high))
