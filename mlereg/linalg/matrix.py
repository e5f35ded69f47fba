"""A design matrix whose dummy columns are stored as codes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlereg.derivatives import Array

# BLAS multiplies narrow matrices fastest when both fit in the second-level cache.
_PRODUCT_ROWS = 4096
# From this many columns up, that saves more than the weights' roots cost.
_WIDE = 16


def _weighted_product(left: Array, right: Array, weights: Array | None) -> Array:
    if weights is None:
        return left @ right.T
    # A matrix times its own transpose takes half the work, where the weights have one sign.
    sign = (
        0
        if left is not right or len(left) < _WIDE or not len(weights)
        else int(weights.min() >= 0) - int(weights.max() <= 0)
    )
    total, factors = np.zeros((len(right), len(left))), np.sqrt(sign * weights) if sign else weights
    for start in range(0, len(weights), _PRODUCT_ROWS):
        scaled = left[:, start : start + _PRODUCT_ROWS] * factors[start : start + _PRODUCT_ROWS]
        total += (scaled if sign else right[:, start : start + _PRODUCT_ROWS]) @ scaled.T
    return total.T * (sign or 1)


@dataclass(frozen=True, slots=True)
class Indicators:
    """Columns of which each row fills at most one.

    Row i has ``values[i]``, or 1, in column ``columns[codes[i]]``. A code of
    ``len(columns)`` fills none.
    """

    codes: Array
    values: Array | None
    columns: Array

    def take(self, rows: Any) -> Indicators:
        values = None if self.values is None else self.values[rows]
        return Indicators(self.codes[rows], values, self.columns)

    def weighted(self, weights: Any) -> Any:
        if self.values is None:
            return weights
        return self.values if weights is None else self.values * weights

    def sums(self, weights: Any) -> Array:
        return np.bincount(self.codes, self.weighted(weights), len(self.columns) + 1)[:-1]

    def cross_dense(self, dense: Array, weights: Any) -> Array:
        sums = [self.sums(column if weights is None else column * weights) for column in dense]
        return np.reshape(sums, (len(dense), len(self.columns)))

    def cross(self, other: Indicators, weights: Any) -> Array:
        if other is self:
            return np.diag(self.sums(self.weighted(weights)))
        shape = len(self.columns) + 1, len(other.columns) + 1
        cells = self.codes * shape[1] + other.codes
        sums = np.bincount(cells, other.weighted(self.weighted(weights)), shape[0] * shape[1])
        return sums.reshape(shape)[:-1, :-1]


@dataclass(frozen=True, slots=True)
class Runs(Indicators):
    """Plain dummies whose rows lie together from their `starts`, which makes sums faster."""

    starts: Array

    @classmethod
    def of(cls, labels: Array) -> Runs:
        """Number the runs of equal labels."""
        first = np.append(True, labels[1:] != labels[:-1])
        starts = np.flatnonzero(first)
        return cls(first.cumsum() - 1, None, np.arange(len(starts)), starts)

    def sums(self, weights: Any) -> Array:
        return np.add.reduceat(weights, self.starts, axis=-1)


@dataclass(frozen=True, slots=True)
class Matrix:
    """Some rows of one equation's design.

    Attributes
    ----------
    dense
        The ordinary columns, one per row of this array, so that each is contiguous.
    sparse
        Groups of dummy columns. Ordinary columns fill the other positions, in order.
    constant
        Whether the design is a lone intercept, so that its predictor can stay a scalar.
    """

    dense: Array
    sparse: tuple[Indicators, ...] = ()
    constant: bool = False

    @classmethod
    def intercept(cls, rows: int) -> Matrix:
        return cls(np.broadcast_to(1.0, (1, rows)), constant=True)

    @classmethod
    def of_groups(cls, codes: Array, count: int, values: Array | None = None) -> Matrix:
        """Return one dummy column for each of `count` groups."""
        return cls(np.empty((0, len(codes))), (Indicators(codes, values, np.arange(count)),))

    @property
    def rows(self) -> int:
        return self.dense.shape[1]

    @property
    def width(self) -> int:
        return len(self.dense) + sum(len(group.columns) for group in self.sparse)

    @property
    def dense_columns(self) -> Array:
        ordinary = np.ones(self.width, bool)
        for group in self.sparse:
            ordinary[group.columns] = False
        return np.flatnonzero(ordinary)

    def take(self, rows: Any) -> Matrix:
        sparse = tuple(group.take(rows) for group in self.sparse)
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(rows, axis=1)
        return Matrix(dense, sparse, self.constant)

    def select(self, kept: Array) -> Matrix:
        """Keep the columns at the ascending positions `kept`."""
        if len(kept) == self.width:
            return self
        position = np.full(self.width, -1)
        position[kept] = np.arange(len(kept))
        sparse = []
        for group in self.sparse:
            stays = np.append(position[group.columns] >= 0, False)
            recode = np.where(stays, stays.cumsum() - 1, stays.sum())
            columns = position[group.columns[stays[:-1]]]
            sparse.append(replace(group, codes=recode[group.codes], columns=columns))
        return Matrix(self.dense[position[self.dense_columns] >= 0], tuple(sparse))

    def absolute(self) -> Matrix:
        sparse = (
            g if g.values is None else replace(g, values=np.abs(g.values)) for g in self.sparse
        )
        return Matrix(np.abs(self.dense), tuple(sparse))

    def to_array(self) -> Array:
        """Return every column, as (width, rows)."""
        if not self.sparse:
            return self.dense
        full = np.zeros((self.width, self.rows))
        full[self.dense_columns] = self.dense
        for group in self.sparse:
            rows = np.flatnonzero(group.codes < len(group.columns))
            values = 1.0 if group.values is None else group.values[rows]
            full[group.columns[group.codes[rows]], rows] = values
        return full

    def dot(self, coefficients: Array) -> Any:
        """Return the predictor for (width,) or (m, width) coefficients: (rows,) or (m, rows)."""
        if coefficients.ndim == 1 and (self.constant or not len(coefficients)):
            return coefficients.sum()
        if not self.sparse:
            return coefficients @ self.dense
        total = coefficients[..., self.dense_columns] @ self.dense
        none = np.zeros((*coefficients.shape[:-1], 1))
        for group in self.sparse:
            lookup = np.concatenate([coefficients[..., group.columns], none], axis=-1)
            total += group.weighted(lookup.take(group.codes, axis=-1))
        return total

    def sums(self, weights: Array) -> Array:
        """Return X' w."""
        if self.constant:
            return weights.sum(keepdims=True)
        if not self.sparse:
            return self.dense @ weights
        total = np.empty(self.width)
        total[self.dense_columns] = self.dense @ weights
        for group in self.sparse:
            total[group.columns] = group.sums(weights)
        return total

    def cross(self, other: Matrix, weights: Array | None = None) -> Array:
        """Return X' diag(w) Z."""
        if self.constant:
            return other.sums(np.ones(self.rows) if weights is None else weights)[None]
        if other.constant or len(other.dense) < len(self.dense):
            return other.cross(self, weights).T
        product = _weighted_product(self.dense, other.dense, weights)
        if not (self.sparse or other.sparse):
            return product
        total = np.empty((self.width, other.width))
        mine, theirs = self.dense_columns, other.dense_columns
        total[mine[:, None], theirs] = product
        for group in other.sparse:
            total[mine[:, None], group.columns] = group.cross_dense(self.dense, weights)
        for group in self.sparse:
            if other is self:
                total[group.columns[:, None], mine] = total[mine[:, None], group.columns].T
            else:
                total[group.columns[:, None], theirs] = group.cross_dense(other.dense, weights).T
            for partner in other.sparse:
                total[group.columns[:, None], partner.columns] = group.cross(partner, weights)
        return total
