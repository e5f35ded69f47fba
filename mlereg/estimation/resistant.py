"""Locations that outliers cannot move, in the response or in the regressors.

These are least trimmed squares, by the concentration steps of Rousseeuw and Van Driessen
(2006): fit the rows with the smallest residuals, and repeat.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from mlereg.derivatives import Array
from mlereg.estimation.starts import row_dispersion
from mlereg.families.base import LOCATION
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout
from mlereg.linalg.matrix import Matrix
from mlereg.linalg.roots import inverse_root

# The share of rows that is fitted, so that the rest may be anything.
_KEPT = 0.65
# The square of a standard normal lies below this with that probability.
_KEPT_SQUARE = special.chdtri(1, 1 - _KEPT)
# The pull of least squares, which decides whatever the kept rows leave open, such as a rare level.
_ANCHOR = 1e-8
# Exact fits to a few rows each. With more columns, hardly any such set is free of outliers.
_SUBSETS, _SUBSET_COLUMNS = 100, 20


def rows_needed(width: int) -> int:
    """Return how many rows show the pattern of the majority."""
    return max(500, 20 * width)


def resistant_fits(
    layout: Layout, gram: Array, least_squares: Array, sample: Block
) -> list[tuple[Array, float]]:
    """Return location coefficients, each with the dispersion of the majority about them.

    `gram` is the location's cross-product per observation, over all rows.
    """
    block, linked, i = layout.in_basis(sample), layout.linked, layout.position(LOCATION)
    offset = block.offsets[i]
    target = linked.linear(i, layout.family_on(block).rough_location(block.outcome.y))
    target = target if offset is None else target - offset
    usable = np.flatnonzero(np.isfinite(target) & ~linked.family.silent(block.outcome.y))
    if not 0 < len(gram) < len(usable):
        return []
    block = block.take(usable)
    trimmer = _Trimmer(block.matrices[i], target[usable], block.row_weights, gram, least_squares)
    remoteness = _remoteness(np.vstack([sample.matrices[i].dense[:, usable], target[usable]]))
    # The rows that are central in all the regressors, and those that are so in each variable.
    central = map(trimmer.fit, (remoteness[:-1].sum(axis=0), remoteness.max(axis=0)))
    found = []
    for location in map(trimmer.concentrate, [*central, *trimmer.exact_fit()]):
        squares = row_dispersion(layout, location, block)
        found.append((location, np.quantile(squares, _KEPT, method="higher") / _KEPT_SQUARE))
    return found


def _remoteness(columns: Array) -> Array:
    """Return squared distances from each column's median, in median deviations."""
    deviations = np.abs(columns - np.median(columns, axis=1, keepdims=True))
    units = np.median(deviations, axis=1)
    return (deviations / np.where(units > 0, units, np.inf)[:, None]) ** 2


@dataclass(frozen=True)
class _Trimmer:
    design: Matrix
    target: Array
    weights: Array
    gram: Array
    least_squares: Array

    def fit(self, badness: Array) -> Array:
        """Return least squares on the rows with the least `badness`."""
        order, shares = np.argsort(badness), self.weights / self.weights.sum()
        cut = badness[order[np.searchsorted(shares[order].cumsum(), _KEPT)]]
        kept = shares * (badness <= cut)
        root = inverse_root(self.design.cross(self.design, kept) + _ANCHOR * self.gram)
        sums = self.design.sums(kept * (self.target - self.design.dot(self.least_squares)))
        return self.least_squares + (0.0 if root is None else root @ (sums @ root))

    def concentrate(self, location: Array) -> Array:
        for _ in range(5):
            location = self.fit(np.abs(self.target - self.design.dot(location)))
        return location

    def exact_fit(self) -> list[Array]:
        """Return the best of many fits through as many rows as there are columns."""
        if len(self.gram) > _SUBSET_COLUMNS:
            return []
        columns = self.design.to_array()
        rows = np.random.default_rng(0).integers(len(self.target), size=(_SUBSETS, len(self.gram)))
        few, left = columns.T[rows], self.target - self.least_squares @ columns
        grams, sums = few.swapaxes(1, 2) @ few + _ANCHOR * self.gram, left[rows][:, None] @ few
        try:
            changes = np.linalg.solve(grams, sums.swapaxes(1, 2))[..., 0]
        except np.linalg.LinAlgError:
            return []
        place = int(_KEPT * len(left))
        sizes = np.partition(np.abs(left - changes @ columns), place, axis=1)[:, place]
        return [self.least_squares + changes[sizes.argmin()]]
