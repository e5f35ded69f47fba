"""A cubic spline in one variable, in columns on which its penalty is diagonal.

Values v at the knots give the second derivatives c there by B c = D v, and the integrated squared
second derivative is c' B c (Green and Silverman, 1994, section 2.1).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from mlereg.derivatives import Array


class Cubic(NamedTuple):
    """Each column's `values` and second derivatives at the `knots`, and its `roughness`.

    The first column is constant. Unless the spline is `cyclic`, the second is straight.
    """

    knots: Array
    values: Array
    bends: Array
    roughness: Array
    cyclic: bool

    @classmethod
    def through(cls, knots: Array, cyclic: bool) -> Cubic:
        gaps, count = np.diff(knots) / np.ptp(knots), len(knots)
        # Each interval's share of B and of D, with the last knot of a cycle standing for the first.
        left, right = np.eye(count)[:-1], np.eye(count)[1:]
        own = np.eye(count)[:, : count - cyclic]
        own[-1, 0] = cyclic
        curved = own if cyclic else own[:, 1:-1]
        b = (left + right).T * gaps @ (left + right) / 6 + (
            left.T * gaps @ left + right.T * gaps @ right
        ) / 6
        d = curved.T @ -((right - left).T / gaps @ (right - left)) @ own
        root = linalg.cholesky(curved.T @ b @ curved, lower=True)
        turns, sizes, rough = linalg.svd(linalg.solve_triangular(root, d, lower=True))
        rank = len(sizes) - cyclic
        order = np.arange(rank)[::-1]
        straight = np.vander((knots - knots.mean()) / knots.std(), 2 - cyclic, increasing=True)
        values = np.hstack([straight, own @ rough[order].T * np.sqrt(count)])
        bends = linalg.solve_triangular(root.T, turns[:, order] * sizes[order] * np.sqrt(count))
        bends = np.hstack([0 * straight, curved @ bends])
        return cls(
            knots, values, bends, np.append(0 * straight[0], count * sizes[order] ** 2), cyclic
        )

    def wrapped(self, x: Array) -> Array:
        return self.knots[0] + (x - self.knots[0]) % np.ptp(self.knots) if self.cyclic else x

    @property
    def table(self) -> Array:
        return np.vstack([self.values, self.bends])

    def weights(self, x: Array) -> sparse.csr_array:
        """Return each row's weights on the `table`. Beyond the knots a spline goes straight on."""
        knots, count = self.knots, len(self.knots)
        x = self.wrapped(x)
        first = np.searchsorted(knots[1:-1], x)
        gaps = np.diff(knots)
        along = (x - knots[first]) / gaps[first]
        inside, scale = np.clip(along, 0, 1), (gaps / np.ptp(knots))[first] ** 2 / 6
        weights = np.empty((len(x), 4))
        weights[:, 0], weights[:, 1], beyond = 1 - along, along, along - inside
        for i, (share, sign) in enumerate([(1 - inside, -1), (inside, 1)]):
            square = share * share
            weights[:, 2 + i] = scale * (share * (square - 1) + sign * beyond * (3 * square - 1))
        places = first[:, None] + np.array([0, 1, count, count + 1])
        parts = weights.ravel(), places.ravel(), 4 * np.arange(len(x) + 1)
        return sparse.csr_array(parts, (len(x), 2 * count))
