"""The likeliest effects of one piece, given the coefficients and the loadings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.likelihood.mixed.pieces import Piece
from mlereg.likelihood.objective import Layout, sum_hessian
from mlereg.linalg.bordered import Elimination, Inverse
from mlereg.linalg.matrix import Matrix

# Newton decrements: at the first, differences of the gradient keep their digits; and below the
# second, one that has stopped falling is rounding.
_TOLERANCE, _ROUNDING = 1e-16, 1e-7
# An effect's step, in its standard deviations, is at most this plus its distance from zero.
_REACH = 4.0
_MOST_STEPS = 80


class Given:
    """A piece's log density as a function of its standardised effects u.

    Attributes
    ----------
    fixed
        The predictors without any effects.
    columns
        (effects, rows): what multiplies each u.
    """

    def __init__(self, piece: Piece, layout: Layout, coefficients: Array, loadings: Array) -> None:
        self.piece, self.block, self.structure = piece, piece.block, piece.structure
        self.linked, self.fixed = layout.linked, layout.predictors(coefficients, piece.block)
        self.columns = np.dot(loadings.T, piece.block.covariates)

    def shifted(self, predictors: Sequence[Any], on_rows: Sequence[Array] | Array) -> list[Any]:
        """Add the effects, given for each row, to some predictors."""
        moved = list(predictors)
        for i, column, values in zip(self.structure.equations, self.columns, on_rows, strict=True):
            moved[i] = moved[i] + column * values
        return moved

    def rows(self, predictors: Sequence[Any]) -> Derivatives:
        return self.block.weigh(self.linked.log_likelihood(self.block.outcome, predictors, 2))

    def sums(self, slopes: Array) -> Array:
        """Turn the rows' slopes in the predictors into slopes in the effects."""
        own = [z * slopes[i] for z, i in zip(self.columns, self.structure.equations, strict=True)]
        return self.structure.absorbed.sums(self.block, own)

    def invert(self, hessian: Array) -> tuple[Inverse, float]:
        """Return the inverse of the effects' information, and the log of its determinant."""
        absorbed, equations = self.structure.absorbed, self.structure.equations

        @cache
        def weights(a: int, b: int) -> Array:
            if a < b:
                return weights(b, a)
            return -self.columns[a] * self.columns[b] * hessian[equations[a], equations[b]]

        matrix = absorbed.products(self.block, [], weights)
        matrix.blocks[...] += np.eye(len(matrix.blocks))[:, :, None]
        matrix.corner[np.diag_indices_from(matrix.corner)] += 1
        eliminated = Elimination.of(matrix, absorbed.free[: absorbed.split])
        return eliminated.over(absorbed.free[absorbed.split :])


@dataclass(frozen=True)
class Mode:
    """The peak of a piece's density.

    Attributes
    ----------
    on_rows, predictors, rows
        Each row's effects, predictors and weighted derivatives there.
    heights
        Each unit's log density, less the normal's constant.
    slopes
        What is left of the slopes in the effects.
    """

    given: Given
    effects: Array
    on_rows: list[Array]
    predictors: list[Any]
    rows: Derivatives
    heights: Array
    slopes: Array
    inverse: Inverse
    log_det: float

    @cached_property
    def profile(self) -> tuple[Array, Array]:
        """How the effects follow the coefficients, and the information that those keep."""
        given, hessian = self.given, self.rows.hessian
        block, structure, crosses = given.block, given.structure, []
        for z, f, i in zip(given.columns, structure.groupings, structure.equations, strict=True):
            levels = Matrix(np.empty((0, len(block))), (block.groups[f],))
            parts = zip(block.matrices, hessian[i], strict=True)
            crosses.append(np.hstack([levels.cross(matrix, z * each) for matrix, each in parts]))
        response = self.inverse.solve(cross := np.vstack(crosses))
        return response, -sum_hessian(block.matrices, hessian) - cross.T @ response


def find_mode(given: Given, start: Array, quadratic: bool) -> Mode | None:
    """Use Newton's method, in which each unit shortens its own step until its density rises."""
    piece, structure, units = given.piece, given.structure, given.piece.effect_units
    base, step, floor, last, inverse = np.zeros_like(start), start, -np.inf, np.inf, None
    for _ in range(_MOST_STEPS):
        effects = base + step
        on_rows = structure.on_rows(effects, piece.block)
        rows = given.rows(predictors := given.shifted(given.fixed, on_rows))
        heights = piece.units.sums(rows.value) - np.bincount(units, effects**2) / 2
        if (fell := ~(heights > floor)).any():
            if not np.abs(step[fell[units]]).max() > _ROUNDING:
                return None
            step = np.where(fell[units], step / 4, step)
            continue
        if inverse is None or not quadratic:
            inverse, log_det = given.invert(rows.hessian)
        slopes = given.sums(rows.gradient) - effects
        step = inverse.solve(slopes)
        if not np.isfinite(decrement := slopes @ step):
            return None
        if decrement < _TOLERANCE or last / 4 < decrement < _ROUNDING:
            parts = on_rows, predictors, rows, heights, slopes, inverse, log_det
            return Mode(given, effects, *parts) if np.isfinite(log_det) else None
        # Close to its peak, a unit's rise is lost in rounding.
        base, last, floor = effects, decrement, heights - _ROUNDING * (1 + np.abs(heights))
        if not quadratic and np.abs(step).max() > _REACH:
            excess = np.ones(len(heights))
            np.maximum.at(excess, units, np.abs(step) / (_REACH + np.abs(effects)))
            step = step / excess[units]
    return None
