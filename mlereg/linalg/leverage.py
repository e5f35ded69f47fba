"""How much each row decides its own fitted value."""

from mlereg.derivatives import Array
from mlereg.linalg.matrix import Matrix


def row_variances(design: Matrix, root: Array) -> Array:
    """Return x' V x for each row x, where V is ``root @ root.T``.

    With V the inverse of X' W X, a row's leverage is this times its weight.
    """
    return (design.dot(root.T) ** 2).sum(axis=0)
