"""Sample-averaged effects of the data's variables, through all formulas at once."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.design.columns import Column, Table, is_numeric
from mlereg.design.equations import build_matrices
from mlereg.design.factors import Factor
from mlereg.design.new_rows import Needs, NewRows, build, require_rowwise
from mlereg.errors import DataError, warn
from mlereg.likelihood.block import Block
from mlereg.likelihood.matrix import Matrix
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.variables import Variable


@dataclass(frozen=True)
class Effects:
    """Named estimates with their gradients in the coefficients."""

    names: list[str]
    sums: Array  # one row each: the estimate, then its gradient


class _Terms:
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
        matrices = tuple(map(Matrix.select, built, self.kept))
        offsets = tuple(equation.offset(values) for equation in self.equations)
        return Block(like.outcome, matrices, offsets, like.weights)

    def predictors(self, block: Block) -> list[Any]:
        return block.predictors([self.fitted.params[positions] for positions in self.positions])

    def gradient(self, block: Block, weights: Array) -> Array:
        total = np.zeros(len(self.fitted.params))
        for positions, matrix, row in zip(self.positions, block.matrices, weights, strict=True):
            total[positions] = matrix.sums(row)
        return total


class _Chunk:
    """Some rows, over which effects are summed; with `collapse`, their mean row."""

    def __init__(
        self, fitted: Fitted, quantity: Quantity, table: Table, block: Block, collapse: bool
    ) -> None:
        self.fitted, self.design, self.quantity = fitted, fitted.design, quantity
        self.table, self.rows, self.collapse = table, block, collapse
        self.block = self._reduced(block)
        self.predictors = fitted.predictors(self.block)
        self._values: dict[str, Array] = {}

    def _reduced(self, block: Block) -> Block:
        if not self.collapse:
            return block
        total = block.row_weights.sum()
        shares = block.row_weights / total
        return Block(
            block.outcome.take(slice(0, 1)),
            tuple(Matrix(matrix.sums(shares)[:, None]) for matrix in block.matrices),
            tuple(
                None if offset is None else np.array([offset @ shares]) for offset in block.offsets
            ),
            np.array([total]),
        )

    def values(self, codes: Collection[str]) -> dict[str, Array]:
        self._values |= self.design.values(self.table, [c for c in codes if c not in self._values])
        return self._values

    @cached_property
    def here(self) -> Derivatives:
        return self.block.weigh(
            self.fitted.derivatives(self.quantity, self.predictors, self.block, 2)
        )

    def slope(self, terms: _Terms, key: str, derivative: Array) -> Array:
        """Sum the effect that passes through one factor, whose own derivative is given."""
        change = self._reduced(terms.block(self.values(terms.codes) | {key: derivative}, self.rows))
        moves, slopes, bends = terms.predictors(change), self.here.gradient, self.here.hessian
        effect = sum((slope * move).sum() for slope, move in zip(slopes, moves, strict=True))
        bent = sum(bend * move for bend, move in zip(bends, moves, strict=True))
        return np.append(
            effect, self.fitted.gradient(self.block, bent) + terms.gradient(change, slopes)
        )

    def level(self, terms: _Terms, changed: Collection[str], columns: dict[str, Column]) -> Array:
        """Sum the quantity with some variables set to other values."""
        values, table = self.values(terms.codes), self.table.assign(columns)
        old = self._reduced(terms.block(values, self.rows))
        new = self._reduced(terms.block(values | self.design.values(table, changed), self.rows))
        parts = zip(self.predictors, terms.predictors(old), terms.predictors(new), strict=True)
        predictors = [whole - before + after for whole, before, after in parts]
        value, slopes = self.block.weigh(
            self.fitted.derivatives(self.quantity, predictors, self.block, 1)
        ).parts
        gradient = self.fitted.gradient(self.block, slopes)
        gradient += terms.gradient(new, slopes) - terms.gradient(old, slopes)
        return np.append(value.sum(), gradient) * self.determined(table)

    def determined(self, table: Table) -> float:
        """Return 1, or NaN if the changed rows need a column that was left out as collinear."""
        if not self.design.omitted:
            return 1.0
        return (
            1.0 if build(self.design, table, Needs(self.design.every_equation))[1].all() else np.nan
        )


def _users(fitted: Fitted, keys: Collection[str]) -> dict[str, Factor]:
    factors = {code: f for code, f in fitted.design.factors.items() if set(f.columns) & set(keys)}
    require_rowwise(factors.values())
    return factors


def _average(
    fitted: Fitted, quantity: Quantity, rows: NewRows, collapse: bool, summands: Sequence[Any]
) -> Array:
    """Average each function of a chunk and its span over the rows."""
    if not len(rows.block):
        raise DataError("There are no complete rows to average over.")
    total = np.zeros((len(summands), len(fitted.params) + 1))
    with np.errstate(all="ignore"):
        for span in [slice(None)] if collapse else fitted.chunks(len(rows.block)):
            chunk = _Chunk(
                fitted, quantity.on(span), rows.table.take(span), rows.block.take(span), collapse
            )
            for i, summand in enumerate(summands):
                total[i] += summand(chunk, span)
    return total / rows.block.row_weights.sum()


def _setting(fitted: Fitted, table: Table, values: Sequence[tuple[Variable, Any]]) -> Any:
    """Return the summand of the quantity with each variable set to its value."""
    changed = _users(fitted, [key for variable, _ in values for key in variable.keys])
    terms = _Terms(fitted, changed)
    per_row = {v.name: v.set_to(x, table) for v, x in values if callable(x) or np.ndim(x)}

    def summand(chunk: _Chunk, span: slice) -> Array:
        columns: dict[str, Column] = {}
        for variable, value in values:
            if variable.name in per_row:
                columns |= {key: column[span] for key, column in per_row[variable.name].items()}
            else:
                columns |= variable.set_to(value, chunk.table)
        return chunk.level(terms, changed, columns)

    return summand


def _slope(fitted: Fitted, variable: Variable, seen: Array) -> Any:
    """Return the summand of the quantity's derivative in a variable with the values `seen`."""
    factors = _users(fitted, variable.keys)
    terms = {code: _Terms(fitted, [code]) for code in factors}
    plain = all(factor.bare for factor in factors.values()) and not fitted.design.omitted
    low, high, sd = (0.0, 0.0, 1.0) if plain else (seen.min(), seen.max(), seen.std())

    def summand(chunk: _Chunk, span: slice) -> Array:
        x = chunk.table.columns[variable.keys[0]]
        # A positive variable may be logged, which calls for a step relative to its size.
        step = (
            0.0 if plain else 2e-5 * (np.minimum(np.abs(x), sd or np.inf) if low > 0 else sd or 1.0)
        )
        total = sum(
            chunk.slope(terms[code], code, _derivative(chunk, code, variable, step, (low, high)))
            for code in factors
        )
        return total * (
            1.0
            if plain
            else chunk.determined(
                chunk.table.assign(
                    dict.fromkeys(variable.keys, (x + seen.mean()) / 2 if sd else x + 1.0)
                )
            )
        )

    return summand


def _derivative(
    chunk: _Chunk, code: str, variable: Variable, step: Any, ends: tuple[float, float]
) -> Array:
    """Differentiate one factor in a variable; NaN if it jumps."""
    factor, x = chunk.design.factors[code], chunk.table.columns[variable.keys[0]]
    if factor.bare:
        return np.ones(len(x))

    def across(low: Array, high: Array) -> Array:
        below, above = (
            factor.evaluate(chunk.table.assign(dict.fromkeys(variable.keys, at)))
            for at in (low, high)
        )
        return ((above - below).T / (high - low)).T

    def central(step: Any) -> Array:
        try:
            return across(x - step, x + step)
        except DataError:  # a spline or a root ends where the data do
            return across(np.maximum(x - step, ends[0]), np.minimum(x + step, ends[1]))

    fine, coarse = central(step / 2), central(step)
    smooth = np.abs(fine - coarse).sum() <= 0.01 * np.abs(fine).sum() + 1e-6 * np.abs(
        chunk.values([code])[code]
    ).sum() / (np.ptp(ends) or 1.0)
    return fine if smooth else fine * np.nan


def marginal_effects(
    fitted: Fitted,
    quantity: Quantity,
    rows: NewRows,
    variables: Sequence[Variable],
    seen: Table,
    at_mean: bool,
) -> Effects:
    """Average each number's slope, and each level's change from its reference."""
    if at_mean:
        rows = _at_means(fitted, rows, variables)
    names, summands, signs = [], [], []
    for variable in variables:
        if variable.only_in_offsets:
            continue
        if variable.levels is not None:
            reference = len(summands)
            summands += [
                _setting(fitted, rows.table, [(variable, level)]) for level in variable.levels
            ]
            names += [f"{variable.name}[T.{level}]" for level in variable.levels[1:]]
            signs += [(i, reference) for i in range(reference + 1, len(summands))]
            continue
        stepped = any(
            factor.levels is not None for factor in _users(fitted, variable.keys).values()
        )
        names.append(variable.name)
        signs.append((len(summands), None))
        summands.append(
            (lambda chunk, span: np.nan)
            if stepped
            else _slope(fitted, variable, seen.columns[variable.keys[0]])
        )
    totals = _average(fitted, quantity, rows, at_mean, summands)
    sums = np.array([totals[i] - (0.0 if j is None else totals[j]) for i, j in signs])
    return _checked(Effects(names, sums.reshape(len(names), len(fitted.params) + 1)))


def _at_means(fitted: Fitted, rows: NewRows, variables: Sequence[Variable]) -> NewRows:
    """Set every number to its mean. Factors keep their rows, and enter at their shares."""
    factors = {key for variable in variables if variable.levels for key in variable.keys}
    table, weights = rows.table, rows.block.weights
    means = {
        name: np.full(len(table), np.average(column, weights=weights))
        for name, column in table.columns.items()
        if is_numeric(column) and name not in factors
    }
    table = table.assign(means)
    block = build(fitted.design, table, Needs(fitted.design.every_equation, limits=True))[0]
    return replace(rows, table=table, block=replace(block, weights=weights))


def first_difference(
    fitted: Fitted,
    quantity: Quantity,
    rows: NewRows,
    scenarios: Sequence[Sequence[tuple[Variable, Any]]],
) -> Effects:
    """Average the quantity under the first scenario less that under the second."""
    summands = [_setting(fitted, rows.table, scenario) for scenario in scenarios]
    first, second = _average(fitted, quantity, rows, False, summands)
    return _checked(Effects([quantity.label], (first - second)[None]))


def _checked(effects: Effects) -> Effects:
    undefined = [
        name
        for name, row in zip(effects.names, effects.sums, strict=True)
        if not np.isfinite(row[0])
    ]
    if undefined:
        warn(
            f"The effect is NaN for {', '.join(undefined)}. The causes are a term that jumps "
            "(use contrast()), a column left out as collinear, a link that puts a parameter out "
            "of range on some row, or a moment that does not exist."
        )
    return effects
