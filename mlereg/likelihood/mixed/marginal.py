"""The marginal likelihood, at a point that holds the working coefficients and then the loadings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array, Derivatives
from mlereg.families.base import LOCATION
from mlereg.families.numerics.special import LOG_ROOT_2PI
from mlereg.likelihood.block import Block
from mlereg.likelihood.mixed.integral import Slopes, integrate
from mlereg.likelihood.mixed.modes import Given, Mode, find_mode
from mlereg.likelihood.mixed.pieces import Piece, cut
from mlereg.likelihood.mixed.structure import Structure
from mlereg.likelihood.objective import Layout, Likelihood, sum_gradient
from mlereg.likelihood.third import is_noisy
from mlereg.linalg.basis import Basis
from mlereg.linalg.matrix import Matrix
from mlereg.linalg.roots import inverse_root


@dataclass
class _Memory:
    """What only saves time: the modes at the last `point`, and at the last `base` of a Hessian."""

    point: Array | None = None
    modes: list[Mode] | None = None
    base: Array | None = None
    known: list[tuple[Array, Array]] = field(default_factory=list)

    def start(self, piece: int, coefficients: Array, size: int) -> Array:
        """Return a piece's effects as they follow the coefficients from the base."""
        if self.base is None:
            return np.zeros(size)
        effects, response = self.known[piece]
        return effects + np.clip(response @ (coefficients - self.base), -1, 1)


@dataclass(frozen=True)
class Marginal:
    """The log-likelihood with the effects integrated out by so many `nodes` each.

    Attributes
    ----------
    likelihood
        That of the rows without any effects.
    triangle
        `Structure.triangle`. The point's loadings are this times those of the raw covariates.
    penalty
        The diagonal of any smooths' penalty on the coefficients.
    """

    likelihood: Likelihood
    structure: Structure
    triangle: Array
    pieces: list[Piece]
    nodes: int = 1
    reml: bool = False
    penalty: Array | None = None
    _memory: _Memory = field(default_factory=_Memory)

    @classmethod
    def of(
        cls, likelihood: Likelihood, structure: Structure, triangle: Array | None = None
    ) -> Self:
        block = likelihood.rows
        assert isinstance(block, Block)
        triangle = structure.triangle(block.covariates) if triangle is None else triangle
        covariates = Basis(len(triangle), triangle).apply(Matrix(block.covariates)).dense
        block = replace(likelihood.layout.in_basis(block), covariates=covariates)
        return cls(likelihood, structure, triangle, cut(block, structure))

    def on(self, block: Block, structure: Structure | None = None) -> Marginal:
        """Return the same model's likelihood on other rows."""
        other = self.of(self.likelihood.on(block), structure or self.structure, self.triangle)
        return replace(other, nodes=self.nodes, reml=self.reml)

    def afresh(self) -> Marginal:
        return replace(self, _memory=_Memory())

    @property
    def layout(self) -> Layout:
        return self.likelihood.layout

    @property
    def location(self) -> slice:
        return self.layout.spans[self.layout.position(LOCATION)]

    @cached_property
    def exact(self) -> bool:
        """Whether the density is normal in the effects, so that one node is exact."""
        linked, outcome = self.layout.linked, self.pieces[0].block.outcome
        at = self.layout.position(LOCATION)
        limited = outcome.lower is not None or outcome.truncate_left is not None
        linear = self.structure.varied == [at] and at not in linked.relinked
        return linked.family.least_squares and linear and not limited

    @cached_property
    def noisy(self) -> bool:
        return is_noisy(self.layout.linked.family, self.pieces[0].block.outcome)

    def split(self, point: Array) -> tuple[Array, Array]:
        """Return the coefficients and the loadings."""
        return point[: self.layout.width], point[self.layout.width :].reshape(self.triangle.shape)

    def modes(self, point: Array) -> list[Mode] | None:
        memory = self._memory
        if memory.point is None or not np.array_equal(point, memory.point):
            memory.point, memory.modes, found = point.copy(), None, []
            coefficients, loadings = self.split(point)
            for i, piece in enumerate(self.pieces):
                given = Given(piece, self.layout, coefficients, loadings)
                start = memory.start(i, coefficients, len(piece.places))
                if (mode := find_mode(given, start, self.exact)) is None:
                    return None
                found.append(mode)
            memory.modes = found
        return memory.modes

    def _information(self, modes: list[Mode]) -> Array:
        """Return what the effects leave of the coefficients' information."""
        total = np.sum([mode.profile[1] for mode in modes], axis=0)
        return total if self.penalty is None else total + np.diag(self.penalty)

    def _restriction(self, modes: list[Mode]) -> tuple[Array | None, float]:
        """Return a root of the location's covariance, and what REML adds to the value."""
        if not self.reml:
            return None, 0.0
        span, basis = self.location, self.layout.bases[self.layout.position(LOCATION)]
        own = inverse_root(self._information(modes)[span, span])
        if own is None:
            return None, np.nan
        root = np.zeros((self.layout.width, len(own)))
        root[span] = own
        return root, np.log(own.diagonal()).sum() + len(own) * LOG_ROOT_2PI - basis.log_volume

    def by_pieces(self, point: Array, order: int) -> Iterator[tuple[Piece, float, Slopes | None]]:
        """Yield each piece's value and slopes; nothing, outside the domain."""
        root, added = self._restriction(modes := self.modes(point) or [])
        for mode in modes:
            value, slopes = integrate(mode, self.nodes, order, self.noisy, root)
            yield mode.given.piece, value + added / len(modes), slopes

    def __call__(self, point: Array, order: int) -> Derivatives:
        """Return the value, and for any `order` above 0 the gradient."""
        if self.modes(point) is None:
            return Derivatives(np.nan, np.nan * point)
        total, gradient = 0.0, np.zeros(len(point))
        for piece, value, slopes in self.by_pieces(point, min(order, 1)):
            total += value
            if slopes is not None:
                in_loadings = piece.block.covariates @ slopes.columns.T
                gradient += np.append(
                    sum_gradient(piece.block.matrices, slopes.predictors), in_loadings
                )
        if self.penalty is not None:
            gradient[: len(self.penalty)] -= (
                slopes_of_penalty := self.penalty * self.split(point)[0]
            )
            total -= slopes_of_penalty @ self.split(point)[0] / 2
        return Derivatives(total, gradient if order else None)

    def rebase(self, point: Array) -> None:
        """Start later modes from those at this point."""
        if modes := self.modes(point):
            self._memory.base = self.split(point)[0].copy()
            self._memory.known = [(mode.effects, mode.profile[0]) for mode in modes]

    def rough_information(self, point: Array) -> Array:
        """Return an information of about the right size; for an `exact` location, the right one.

        A level shows its effects through noise, and so tells of their covariance plus that noise's.
        """
        modes, structure = self.modes(point), self.structure
        assert modes is not None
        kept = self._information(modes)
        precision, levels = np.zeros((2, len(structure)))
        for mode in modes:
            curvatures = np.abs(mode.rows.hessian[structure.equations, structure.equations])
            precision += (mode.given.block.covariates**2 * curvatures).sum(axis=1)
            levels += [mode.given.structure.sizes[f] for f in structure.groupings]
        loadings = self.split(point)[1]
        seen = (loadings @ loadings.T + np.diag(levels / precision)) / levels
        return linalg.block_diag(kept, np.kron(np.linalg.inv(seen), np.eye(len(structure))))

    def effects(self, point: Array) -> Array:
        """Return the likeliest u of all levels."""
        values = np.zeros(len(self.structure.absorbed.free))
        for mode in self.modes(point) or ():
            values[mode.given.piece.places] = mode.effects
        return values

    def holding(self, point: Array, chosen: Iterable[int]) -> Likelihood:
        """Return the rows' likelihood with the `chosen` effects at their modes, as offsets."""
        block = self.likelihood.rows
        assert isinstance(block, Block)
        loadings = linalg.solve_triangular(self.triangle, self.split(point)[1])
        columns, on_rows = (
            loadings.T @ block.covariates,
            self.structure.on_rows(self.effects(point), block),
        )
        for a in chosen:
            block = block.shifted({self.structure.equations[a]: columns[a] * on_rows[a]})
        return replace(self.likelihood, rows=block)
