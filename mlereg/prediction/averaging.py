"""Average an effect over rows, rebuilding only the columns that it changes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Derivatives, Values
from mlereg.design.arguments import argument_key
from mlereg.design.equations import build_matrices
from mlereg.design.new_rows import Needs, NewRows, build, require_rowwise
from mlereg.errors import DataError
from mlereg.families.base import TRIALS
from mlereg.families.numerics.differences import secant
from mlereg.formula.factors import Factor
from mlereg.frames.columns import Column, Table
from mlereg.likelihood.block import Block
from mlereg.linalg.matrix import Matrix
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.variables import Variable

# In the variable's standard deviations: near the cube root of rounding, as suits a secant.
_STEP = 1e-5
# Secants whose steps differ twofold agree this well on a smooth term, and this badly on a jump.
_SMOOTH, _JUMP = 1e-5, 0.01
# Relative to a term's values: their rounding, and a gap that would show in no printed digit.
_ROUNDING, _NEGLIGIBLE = 1e-14, 1e-6


class Terms:
    """The columns and offsets that involve some factors, so that only they are rebuilt."""

    def __init__(self, fitted: Fitted, codes: Collection[str]) -> None:
        self.fitted, self.equations, self.kept, self.positions = fitted, [], [], []
        for equation, span in zip(fitted.design.equations, fitted.spans, strict=True):
            chosen = [bool(set(piece.factors) & set(codes)) for piece in equation.pieces]
            columns = np.flatnonzero(np.repeat(chosen, [piece.width for piece in equation.pieces]))
            pieces = tuple(p for p, wanted in zip(equation.pieces, chosen, strict=True) if wanted)
            offsets = tuple(code for code in equation.offsets if code in codes)
            self.equations.append(replace(equation, pieces=pieces, offsets=offsets))
            self.kept.append(np.flatnonzero(np.isin(columns, equation.kept)))
            self.positions.append(span.start + np.flatnonzero(np.isin(equation.kept, columns)))
        self.codes = list(dict.fromkeys(code for each in self.equations for code in each.codes))

    def block(self, values: Mapping[str, Array], like: Block) -> Block:
        built = build_matrices(self.equations, values, len(like))
        matrices = tuple(map(Matrix.select, built, self.kept, strict=True))
        offsets = tuple(equation.offset(values) for equation in self.equations)
        return Block(like.outcome, matrices, offsets, like.weights)

    def predictors(self, block: Block) -> list[Any]:
        return block.predictors([self.fitted.params[positions] for positions in self.positions])


class Chunk:
    """Some rows, over which effects are summed; with `collapse`, their mean row."""

    def __init__(
        self, fitted: Fitted, quantity: Quantity, table: Table, block: Block, collapse: bool
    ) -> None:
        self.fitted, self.design, self.quantity = fitted, fitted.design, quantity
        self.table, self.rows, self.collapse = table, block, collapse
        self.block = self._reduced(block)
        self.predictors = fitted.predictors(self.block)
        if collapse:
            self.predictors += [
                np.average(each, 0, block.weights, keepdims=True) for each in fitted.spreads(block)
            ]
        self._values: dict[str, Array] = {}

    def _reduced(self, block: Block) -> Block:
        if not self.collapse:
            return block
        total, block = block.row_weights.sum(), self.fitted.with_effects(block)
        shares = block.row_weights / total
        matrices = tuple(Matrix(matrix.sums(shares)[:, None]) for matrix in block.matrices)
        offsets = tuple(None if x is None else np.array([x @ shares]) for x in block.offsets)
        return Block(block.outcome.take(slice(0, 1)), matrices, offsets, np.array([total]))

    def _gradient(self, slopes: Array) -> Array:
        """Sum slopes in the predictors. A mean row passes its own on to every row's effects."""
        gradient = self.fitted.gradient(self.block, slopes)
        if self.collapse and self.fitted.levels:
            shares = self.rows.row_weights / self.rows.row_weights.sum()
            gradient[len(self.fitted.params) :] = self.fitted.levels.sums(
                self.rows, slopes * shares
            )
        return gradient

    def values(self, codes: Collection[str]) -> dict[str, Array]:
        self._values |= self.design.values(self.table, [c for c in codes if c not in self._values])
        return self._values

    @cached_property
    def here(self) -> Derivatives:
        rows = self.fitted.derivatives(self.quantity, self.predictors, self.block, 2)
        return self.block.weigh(rows)

    def slope(self, terms: Terms, key: str, derivative: Array) -> Array:
        """Sum the effect that passes through one factor, whose own derivative is given."""
        change = self._reduced(terms.block(self.values(terms.codes) | {key: derivative}, self.rows))
        moves, (_, slopes, curvatures) = terms.predictors(change), self.here.parts
        effect = sum((slope * move).sum() for slope, move in zip(slopes, moves, strict=False))
        turns: Any = sum(each * move for each, move in zip(curvatures, moves, strict=False))
        gradient = self._gradient(turns)
        gradient += self.fitted.gradient(change, slopes, terms.positions)
        return np.append(effect, gradient)

    def level(self, terms: Terms, changed: Collection[str], columns: dict[str, Column]) -> Array:
        """Sum the quantity with some variables set to other values."""
        values, table, rows = self.values(terms.codes), self.table.assign(columns), self.rows
        if moved := self.design.arguments_from(columns):
            # A regressor that is also a limit takes the limit with it.
            limits = {argument_key(name): columns[source] for name, source in moved.items()}
            table = table.assign(limits)
            rows = replace(rows, outcome=self.design.limits(table))
        if self.has_random_slopes(changed):
            built = build(self.design, table, self._needs)[0]
            rows = replace(
                rows, matrices=built.matrices, offsets=built.offsets, covariates=built.covariates
            )
            return Chunk(
                self.fitted, self.quantity, table, rows, self.collapse
            ).total() * self.determined(table)
        old = self._reduced(terms.block(values, self.rows))
        new = self._reduced(terms.block(values | self.design.values(table, changed), self.rows))
        parts = zip_longest(
            self.predictors, terms.predictors(old), terms.predictors(new), fillvalue=0.0
        )
        predictors = [whole - before + after for whole, before, after in parts]
        block = self._reduced(rows) if moved else self.block
        value, slopes = block.weigh(
            self.fitted.derivatives(self.quantity, predictors, block, 1)
        ).parts
        gradient = self._gradient(slopes)
        before, after = (self.fitted.gradient(each, slopes, terms.positions) for each in (old, new))
        gradient += after - before
        return np.append(value.sum(), gradient) * self.determined(table)

    def total(self) -> Array:
        """Sum the quantity as the rows are."""
        rows = self.fitted.derivatives(self.quantity, self.predictors, self.block, 1)
        value, slopes = self.block.weigh(rows).parts
        return np.append(value.sum(), self._gradient(slopes))

    @property
    def _needs(self) -> Needs:
        return Needs(self.design.every_equation, effects=self.quantity.needs.effects)

    def has_random_slopes(self, codes: Collection[str]) -> bool:
        terms = self.design.random.terms if self.design.random else ()
        return any(code in term.columns.codes for term in terms for code in codes)

    def determined(self, table: Table) -> float:
        """Return 1, or NaN if the changed rows need a column that was left out as collinear."""
        if not self.design.incomplete:
            return 1.0
        _, estimable = build(self.design, table, self._needs)
        return 1.0 if estimable.all() else np.nan


# From a chunk and its place among all rows, to the sum of an effect and of its gradient.
Summand = Callable[[Chunk, slice], Any]


class Slope:
    """The `Summand` of a slope in one number, whose fitted values, `seen`, set the step.

    A `relative` one is in the number's log.
    """

    def __init__(self, fitted: Fitted, variable: Variable, seen: Array, relative: bool) -> None:
        self.keys, self.factors = variable.keys, users_of(fitted, variable.keys)
        self.terms = {code: Terms(fitted, [code]) for code in self.factors}
        self.seen, self.relative = seen, relative

    @cached_property
    def _range(self) -> tuple[float, float, float]:
        return self.seen.min(), self.seen.max(), self.seen.std() or 1.0

    def __call__(self, chunk: Chunk, span: slice) -> Any:
        if any(factor.levels is not None for factor in self.factors.values()):
            return np.nan  # a step, such as I(x > 0)
        if TRIALS in (moved := chunk.design.arguments_from(self.keys)):
            return np.nan  # trials move in steps
        if moved or chunk.has_random_slopes(self.factors):
            return self._by_levels(chunk)
        pairs, unit = (
            self.terms.items(),
            chunk.table.numbers(self.keys[0]) if self.relative else 1.0,
        )
        total = sum(
            chunk.slope(each, code, (self._derivative(chunk, code).T * unit).T)
            for code, each in pairs
        )
        if not chunk.design.incomplete:
            return total
        halfway = (chunk.table.numbers(self.keys[0]) + self._range[0] + self._range[2] / 3) / 2
        return total * chunk.determined(self._moved(chunk.table, halfway))

    def _by_levels(self, chunk: Chunk) -> Array:
        """Difference the whole quantity, for a variable that is a limit or has a random slope."""
        x, step = chunk.table.numbers(self.keys[0]), 10 * _STEP * self._range[2]
        terms, unit = Terms(chunk.fitted, self.factors), x if self.relative else 1.0
        step = 10 * _STEP if self.relative else step

        def level(move: Values) -> Array:
            return chunk.level(terms, self.factors, dict.fromkeys(self.keys, x + move * unit))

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


def users_of(fitted: Fitted, keys: Collection[str]) -> dict[str, Factor]:
    """Return the factors that read any of these variables."""
    factors = {code: f for code, f in fitted.design.factors.items() if set(f.columns) & set(keys)}
    require_rowwise(factors.values())
    return factors


def average(
    fitted: Fitted, quantity: Quantity, rows: NewRows, collapse: bool, summands: Sequence[Summand]
) -> Array:
    """Average each function of a chunk and its span over the rows."""
    if not len(rows.block):
        raise DataError("There are no complete rows to average over.")
    total = np.zeros((len(summands), fitted.width + 1))
    with np.errstate(all="ignore"):
        for span in [slice(None)] if collapse else fitted.chunks(len(rows.block)):
            table, block = rows.table.take(span), rows.block.take(span)
            chunk = Chunk(fitted, quantity.on(span), table, block, collapse)
            for i, summand in enumerate(summands):
                total[i] += summand(chunk, span)
    return total / rows.block.row_weights.sum()
