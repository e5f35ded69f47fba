"""Estimated random effects: their covariance, their modes, and what is uncertain about those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from mlereg.derivatives import Array
from mlereg.likelihood.mixed.marginal import Marginal
from mlereg.linalg.bordered import Cross, Inverse, times_blocks

_MOST_MOVES = 4_000_000  # held at once


@dataclass(frozen=True)
class RandomEffects:
    """In the terms of `mlereg.likelihood.mixed.structure`, for the design's own columns.

    Attributes
    ----------
    moves
        How the `loadings` move along each of the estimate's axes.
    values, response, inverse
        The likeliest u; their slopes in the coefficients; and their covariance, were those known.
    nodes
        For each effect; 0 where the integral is exact.
    error
        Where only Laplace's approximation is possible, about how many standard errors it is off.
    """

    loadings: Array
    moves: Array
    values: Array
    response: Array
    inverse: Inverse
    nodes: int
    error: float = 0.0

    @classmethod
    def of(cls, marginal: Marginal, point: Array, axes: Array) -> RandomEffects:
        """Gather the pieces' results at a working point."""
        modes, layout = marginal.modes(point) or [], marginal.layout
        absorbed, back = marginal.structure.absorbed, linalg.inv(marginal.triangle)
        leading, size = len(absorbed.leading), len(absorbed.free)
        blocks = np.zeros((leading, leading, marginal.structure.sizes[0]))
        response, lead, border = np.zeros((size, layout.width)), [], []
        for mode in modes:
            places, (count, levels) = mode.given.piece.places, mode.inverse.blocks.shape[1:]
            blocks[..., places[:levels]], response[places] = mode.inverse.blocks, mode.profile[0]
            lead.append(places[: count * levels])
            border.append(places[count * levels :] - absorbed.split)
        rows, columns = np.argsort(np.concatenate(lead)), np.argsort(np.concatenate(border))
        reach = _joined([mode.inverse.reach for mode in modes])[rows][:, columns]
        root = _joined([mode.inverse.root for mode in modes])[columns]
        return cls(
            back @ marginal.split(point)[1],
            back @ axes[layout.width :].T.reshape(-1, *back.shape),
            marginal.effects(point),
            response @ layout.to_working(np.eye(layout.width)),
            Inverse(blocks, reach, root),
            0 if marginal.exact else marginal.nodes,
        )

    @cached_property
    def _whole_blocks(self) -> Cross:
        return times_blocks(self.inverse.blocks, sparse.eye_array(self.inverse.reach.shape[0]))

    def shared_moves(self, combinations: Cross) -> Cross:
        """Return how each of the root's columns moves some sparse rows of combinations of u."""
        split = self.inverse.reach.shape[0]
        apart = combinations[:, split:] - combinations[:, :split] @ sparse.csr_array(
            self.inverse.reach
        )
        return apart @ self.inverse.root

    def covariances(self, combinations: Sequence[Cross]) -> Array:
        """Return the covariance between the same rows of each pair of sparse `combinations`."""
        split, root, rows = self.inverse.reach.shape[0], self.inverse.root, combinations[0].shape[0]
        own = [each[:, :split] for each in combinations]
        found = np.array([[((a @ self._whole_blocks) * b).sum(axis=1) for a in own] for b in own])
        size = rows if sparse.issparse(root) else _MOST_MOVES // max(len(root), 1)
        for start in range(0, rows if root.shape[0] else 0, max(size, 1)):
            moves = [self.shared_moves(each[start : start + size]) for each in combinations]
            found[..., start : start + size] += [
                [(a * b).sum(axis=1) for a in moves] for b in moves
            ]
        return found


def _joined(parts: list[Cross]) -> Cross:
    return (
        parts[0]
        if len(parts) == 1
        else sparse.block_diag(list(map(sparse.coo_array, parts)), "csr")
    )
