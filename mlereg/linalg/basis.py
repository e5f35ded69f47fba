"""A basis in which a design's columns are well conditioned.

Normal equations square a design's condition number. Where that would cost
digits, the engine works with Q = X R^-1 and solves for R times the coefficients.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.linalg.matrix import Matrix

# A column is collinear if the others explain it to within the rounding of that sum.
COLLINEAR = 1e-13


@dataclass(frozen=True)
class Basis:
    """One equation's working basis.

    Attributes
    ----------
    triangle
        R, or None where the columns serve as they are.
    dense_only
        Whether R leaves the dummy columns alone, so that they can stay sparse.
    centre
        What is taken from the columns first, where cutpoints or effects can make up for it.
    """

    width: int
    triangle: Array | None = None
    dense_only: bool = False
    centre: Array | None = None

    @property
    def log_volume(self) -> float:
        """The log of |det R|."""
        return 0.0 if self.triangle is None else np.log(np.abs(self.triangle.diagonal())).sum()

    def apply(self, matrix: Matrix) -> Matrix:
        if self.triangle is None:
            return matrix
        if self.dense_only:
            columns = matrix.dense_columns
            dense = self._centred(matrix.dense, columns)
            return Matrix(_solve(self.triangle[np.ix_(columns, columns)], dense), matrix.sparse)
        return Matrix(_solve(self.triangle, self._centred(matrix.to_array(), slice(None))))

    def _centred(self, values: Array, columns: Array | slice) -> Array:
        return values if self.centre is None else values - self.centre[columns, None]

    def without_first(self, centred: bool = False) -> Basis:
        """Return a basis for the columns after the constant; if `centred`, less their means."""
        if self.triangle is None or self.width == 1:
            return Basis(self.width - 1)
        if centred:
            means = self.triangle[0, 1:] / self.triangle[0, 0]
            return Basis(self.width - 1, self.triangle[1:, 1:], self.dense_only, means)
        return Basis(self.width - 1, upper_triangle(self.triangle[:, 1:]))

    def select(self, kept: Array) -> Basis:
        """Return a basis for the columns that are flagged."""
        if self.triangle is None or not kept.any():
            return Basis(int(kept.sum()))
        triangle = upper_triangle(self.triangle[:, kept])
        triangle *= np.sign(triangle.diagonal())[:, None]  # so that dummies stay as they are
        return Basis(
            len(triangle),
            triangle,
            self.dense_only,
            None if self.centre is None else self.centre[kept],
        )

    def to_working(self, coefficients: Array) -> Array:
        return coefficients if self.triangle is None else self.triangle @ coefficients

    def to_raw(self, coefficients: Array) -> Array:
        if self.triangle is None:
            return coefficients
        return linalg.solve_triangular(self.triangle, coefficients, check_finite=False)


def upper_triangle(matrix: Array) -> Array:
    """Return R of the QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _solve(triangle: Array, columns: Array) -> Array:
    """Return (X R^-1)' by substitution, which unlike a product with the inverse is stable."""
    if not len(columns):
        return columns
    # The first column, usually the constant, goes alone, so that a mean is subtracted exactly.
    solved = np.multiply(triangle[0, :, None], columns[0] / -triangle[0, 0])
    solved[0] = 0.0
    solved += columns
    for j, row in enumerate(solved):
        if j > 1:
            row -= triangle[1:j, j] @ solved[1:j]
        row *= 1 / triangle[j, j]
    return solved


def independent_columns(whole: Array) -> tuple[Array, Array, Array]:
    """From a square R, return the kept positions, their own R, and the others in their terms."""
    norms = np.linalg.norm(whole, axis=0)
    kept = np.flatnonzero(norms > 0)
    triangle, checked = upper_triangle(whole[:, kept]), 0
    while checked < len(kept):
        head = triangle[:checked, :checked]
        weights = linalg.solve_triangular(head, triangle[:checked, checked], check_finite=False)
        rounding = norms[kept[checked]] + np.abs(weights) @ norms[kept[:checked]]
        if abs(triangle[checked, checked]) > COLLINEAR * rounding:
            checked += 1
            continue
        kept = np.delete(kept, checked)
        if len(kept):
            triangle = linalg.qr_delete(np.eye(len(triangle)), triangle, checked, which="col")[1]
    dropped = np.setdiff1d(np.arange(len(whole)), kept)
    both = upper_triangle(whole[:, np.concatenate([kept, dropped])])[: len(kept)]
    triangle = both[:, : len(kept)]
    aliases = linalg.solve_triangular(triangle, both[:, len(kept) :])
    # Weights that are mere rounding would blur the test of whether new rows are estimable.
    shares = np.abs(aliases) * norms[kept, None]
    return kept, triangle, np.where(shares > 1e-11 * shares.sum(axis=0), aliases, 0.0)
