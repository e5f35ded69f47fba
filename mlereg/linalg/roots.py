"""Factors of positive definite matrices."""

import numpy as np
from scipy.linalg import lapack

from mlereg.derivatives import Array

# A smaller Cholesky pivot of a matrix with unit diagonal is within rounding of zero.
_SMALLEST_PIVOT = 1e-7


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
