"""Factors of positive definite matrices."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from mlereg.derivatives import Array

# A smaller Cholesky pivot of a matrix with unit diagonal is within rounding of zero.
_SMALLEST_PIVOT = 1e-7
# A squared pivot that sums over many rows cannot tell from zero.
_NULL = 1e-12


def inverse_root(matrix: Array) -> Array | None:
    """Return A with ``A @ A.T`` the inverse of `matrix`, or None unless it is positive definite."""
    if not len(matrix):
        return matrix
    root, failed = lapack.dpotrf(matrix)
    if failed or not (root.diagonal() > _SMALLEST_PIVOT * np.sqrt(matrix.diagonal())).all():
        return None
    return lapack.dtrtri(root)[0]


def inflation(matrix: Array, root: Array) -> float:
    """Return the largest variance inflation factor, a unit-free condition number."""
    return float((matrix.diagonal() * (root * root).sum(axis=1)).max(initial=1.0))


def null_directions(matrix: Array, sizes: Array) -> Array:
    """Return columns that a semidefinite matrix takes to zero, beside a diagonal of `sizes`."""
    if not len(matrix):
        return matrix
    units = np.sqrt(np.where(sizes > 0, sizes, 1.0))
    scaled = matrix / units / units[:, None]
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=_NULL)
    # LAPACK holds only the later pivots to the tolerance.
    rank = rank if scaled.diagonal().max() > _NULL else 0
    kept, loose = order[:rank] - 1, order[rank:] - 1
    directions = np.eye(len(matrix))[:, loose]
    directions[kept] = -linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank:])
    return directions / units[:, None] * units[loose]
