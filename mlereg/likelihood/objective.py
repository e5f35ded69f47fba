"""The log-likelihood as a sum over blocks."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.families.base import LOCATION, Family
from mlereg.families.linked import LinkedFamily
from mlereg.likelihood.block import Block, Rows
from mlereg.linalg.basis import Basis
from mlereg.linalg.matrix import Matrix


def slices_of(widths: Sequence[int]) -> list[slice]:
    """Return the position of each equation among the coefficients."""
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def sum_gradient(matrices: Sequence[Matrix], gradient: Array) -> Array:
    """Sum row derivatives in the predictors into a gradient in the coefficients."""
    return np.concatenate([m.sums(row) for m, row in zip(matrices, gradient, strict=True)])


def sum_hessian(matrices: Sequence[Matrix], hessian: Array) -> Array:
    """Sum (equations, equations, rows) weights into a matrix over the coefficients."""
    spans = slices_of([matrix.width for matrix in matrices])
    total = np.empty((spans[-1].stop,) * 2)
    for i, matrix in enumerate(matrices):
        for j in range(i + 1):
            product = matrix.cross(matrices[j], hessian[i, j])
            total[spans[j], spans[i]] = product.T
            total[spans[i], spans[j]] = product
    return total


@dataclass(frozen=True)
class Layout:
    """Everything but the rows: what travels to wherever a block is."""

    linked: LinkedFamily
    bases: tuple[Basis, ...]

    @cached_property
    def spans(self) -> list[slice]:
        return slices_of([basis.width for basis in self.bases])

    @property
    def width(self) -> int:
        return self.spans[-1].stop

    def position(self, equation: str) -> int:
        return self.linked.family.position(equation)

    def family_on(self, block: Block) -> Family:
        return self.linked.family.given(block.outcome.constants)

    def predictors(self, point: Array, block: Block) -> list[Array]:
        """Return the linear predictors, for a block in the basis."""
        return block.predictors(self.split(point))

    def split(self, coefficients: Array) -> list[Array]:
        return [coefficients[span] for span in self.spans]

    def to_raw(self, working: Array) -> Array:
        """Map working coefficients, or columns of them, to the design's own."""
        raw = np.concatenate(list(map(Basis.to_raw, self.bases, self.split(working), strict=True)))
        return self._shifted(raw, +1)

    def to_working(self, raw: Array) -> Array:
        return np.concatenate(
            list(map(Basis.to_working, self.bases, self.split(self._shifted(raw, -1)), strict=True))
        )

    @cached_property
    def cuts(self) -> list[int]:
        """The positions of the cutpoints among the coefficients."""
        return [self.spans[i].start for i in self.linked.family.cuts]

    def _shifted(self, raw: Array, sign: int) -> Array:
        """Move the cutpoints by what a basis that centres the location takes from it."""
        i = self.position(LOCATION)
        if (centre := self.bases[i].centre) is None:
            return raw
        moved = raw.copy()
        moved[self.cuts] += sign * (centre @ raw[self.spans[i]])
        return moved

    def in_basis(self, block: Block) -> Block:
        if all(basis.triangle is None for basis in self.bases):
            return block
        return replace(
            block, matrices=tuple(map(Basis.apply, self.bases, block.matrices, strict=True))
        )

    def row_derivatives(self, point: Array, order: int, block: Block) -> Derivatives:
        """Return unweighted derivatives in the linear predictors, for a block in the basis."""
        return self.linked.log_likelihood(block.outcome, self.predictors(point, block), order)

    def sums(self, point: Array, order: int, block: Block) -> Derivatives:
        rows = block.weigh(self.row_derivatives(point, order, block))
        return Derivatives(
            rows.value.sum(),
            sum_gradient(block.matrices, rows.gradient) if order > 0 else None,
            sum_hessian(block.matrices, rows.hessian) if order > 1 else None,
        )

    def outer_product(self, point: Array, block: Block) -> Derivatives:
        """Return `sums` with the scores' products in place of the Hessian, as BHHH has it."""
        rows = self.row_derivatives(point, 1, block)
        value, slopes = block.weigh(rows).parts
        products = sum_hessian(block.matrices, slopes * rows.gradient[:, None])
        return Derivatives(value.sum(), sum_gradient(block.matrices, slopes), -products)

    def plain_information(self, point: Array, block: Block) -> Array:
        """Sum the family's own information, which ignores censoring and truncation."""
        rows = self.linked.information(block.outcome, self.predictors(point, block))
        return sum_hessian(block.matrices, block.weigh(rows))

    def within[T](self, function: Callable[[Block], T], block: Block) -> T:
        return function(self.in_basis(block))


@dataclass(frozen=True)
class Likelihood:
    """An objective over working coefficients.

    Attributes
    ----------
    count, size
        The number of rows, and the sum of their weights.
    """

    rows: Rows
    layout: Layout
    count: int
    size: float

    def __call__(self, point: Array, order: int) -> Derivatives:
        return self.total(partial(self.layout.sums, point, order))

    def total[T](
        self, function: Callable[[Block], T], combine: Callable[[T, T], T] = operator.add
    ) -> T:
        """Sum `function` over the blocks, which it sees in the working basis."""
        return self.rows.total(partial(self.layout.within, function), combine)

    def at(self, point: Array) -> Likelihood:
        """Return a likelihood whose rows hold, as offsets, any effects that follow the point."""
        return self

    def holding(self, effects: Array) -> Likelihood:
        """Return a likelihood whose rows hold these effects as offsets, if it has any."""
        return self

    def metric(self, point: Array) -> Array | None:
        """Return the expected information, which shortens steps near an edge, if it is at hand."""
        return self.total(partial(self.layout.plain_information, point))

    def on(self, block: Block) -> Likelihood:
        """Return the same model's likelihood on other rows."""
        size = len(block) if block.weights is None else float(block.weights.sum())
        return replace(self, rows=block, count=len(block), size=size)

    def dispersed(self, dispersion: float) -> Likelihood:
        """Return this likelihood with another `LinkedFamily.dispersion`."""
        if dispersion == (linked := self.layout.linked).dispersion:
            return self
        return replace(
            self, layout=Layout(replace(linked, dispersion=dispersion), self.layout.bases)
        )
