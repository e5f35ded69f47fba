"""What random effects add to a prediction, and to its uncertainty.

A level that was fitted has its likeliest effects. A new one has none, and instead gives its rows
further predictors: for each equation with effects, the standard deviation that those add to it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mlereg.derivatives import Array
from mlereg.estimation.mixed.loadings import covariance_slopes, loadings_of
from mlereg.inference.random_effects import RandomEffects
from mlereg.likelihood.block import Block
from mlereg.likelihood.mixed.structure import Structure
from mlereg.linalg.bordered import Cross, dense


@dataclass(frozen=True)
class RandomLevels:
    """See `FittedLevels`. A gradient in the effects ends with their covariance's entries."""

    structure: Structure
    effects: RandomEffects
    components: Array

    @property
    def size(self) -> int:
        return len(self.effects.values) + len(self.structure) ** 2

    @cached_property
    def _covariance_slopes(self) -> Array:
        return covariance_slopes(self.structure, self.components)

    def _is_new(self, block: Block) -> Array:
        return np.array(
            [block.groups[f].codes >= self.structure.sizes[f] for f in self.structure.groupings]
        )

    def _known(self, block: Block) -> dict[int, Cross]:
        """Return, by equation, the sparse (rows, effects) design of the fitted levels' u."""
        structure, shape = self.structure, (len(block), len(self.effects.values))
        columns = self.effects.loadings.T @ block.covariates * ~self._is_new(block)
        places = np.array(structure.on_rows(np.arange(shape[1]), block))
        found = {}
        for i in structure.varied:
            own = np.equal(structure.equations, i)
            starts = own.sum() * np.arange(shape[0] + 1)
            found[i] = sparse.csr_array(
                (columns[own].T.ravel(), places[own].T.ravel(), starts), shape
            )
        return found

    def _unknown(self, block: Block) -> list[Array]:
        """Return, for each varied equation, its covariates in new levels; nothing without any."""
        if not block.groups or not (covariates := block.covariates * self._is_new(block)).any():
            return []
        return [
            covariates * np.equal(self.structure.equations, i)[:, None]
            for i in self.structure.varied
        ]

    def applied(self, block: Block) -> Block:
        known = self._known(block) if block.groups else {}
        return block.shifted({i: design @ self.effects.values for i, design in known.items()})

    def spreads(self, block: Block) -> list[Array]:
        return [np.linalg.norm(self.effects.loadings.T @ z, axis=0) for z in self._unknown(block)]

    def _scaled(self, block: Block) -> list[Array]:
        """Return each w with which the slope of a spread in the effects' covariance is w w'."""
        pairs = zip(self._unknown(block), self.spreads(block), strict=True)
        return [z / np.sqrt(np.where(sd > 0, 2 * sd, np.inf)) for z, sd in pairs]

    def sums(self, block: Block, weights: Array) -> Array:
        known = sum(weights[i] @ design for i, design in self._known(block).items())
        pairs = zip(self._scaled(block), weights[len(block.matrices) :], strict=False)
        unknown = sum((w * own @ w.T for w, own in pairs), np.zeros((len(self.structure),) * 2))
        return np.append(known, unknown)

    def following(self, block: Block, moves: Array) -> dict[int, Array]:
        width, count = self.effects.response.shape[1], len(self.structure)
        found = {
            i: (design @ self.effects.response @ moves[:width]).T
            for i, design in self._known(block).items()
        }
        changes = (self._covariance_slopes @ moves[width:]).T
        for i, w in enumerate(self._scaled(block), len(block.matrices)):
            found[i] = changes @ (w * w[:, None]).reshape(count**2, -1)
        return found

    def covariance(self, block: Block) -> Array:
        count, varied = len(block.matrices) + len(self._unknown(block)), self.structure.varied
        found = np.zeros((count, count, len(block)))
        found[np.ix_(varied, varied)] = self.effects.covariances([*self._known(block).values()])
        return found

    def noise(self, block: Block, generator: np.random.Generator, count: int) -> dict[int, Array]:
        inverse, known = self.effects.inverse, self._known(block)
        shared = generator.standard_normal((inverse.root.shape[1], count))
        levels = np.unique(np.minimum(block.groups[0].codes, self.structure.sizes[0] - 1))
        roots = np.linalg.cholesky(inverse.blocks[..., levels].T)
        own = (roots @ generator.standard_normal((*roots.shape[:2], count))).transpose(1, 0, 2)
        places = (levels + self.structure.sizes[0] * np.arange(len(own))[:, None]).ravel()
        return {
            i: (
                design[:, places] @ own.reshape(-1, count)
                + dense(self.effects.shared_moves(design) @ shared)
            ).T
            for i, design in known.items()
        }

    def new_effects(
        self, block: Block, generator: np.random.Generator, count: int, moves: Array | None
    ) -> dict[int, Array]:
        """Draw (count, rows) effects by equation, which the rows of a new level share."""
        structure, loadings = self.structure, self.effects.loadings[None]
        if not self._unknown(block):
            return {}
        if moves is not None:
            drawn = self.components + moves[-len(self.components) :].T
            loadings = np.array(
                [loadings_of(structure, np.eye(len(structure)), each) for each in drawn]
            )
        covariates = block.covariates * self._is_new(block)
        found: dict[int, Array] = {}
        for a, (f, i) in enumerate(zip(structure.groupings, structure.equations, strict=True)):
            levels, places = np.unique(block.groups[f].codes, return_inverse=True)
            own = generator.standard_normal((count, len(levels)))[:, places]
            found[i] = found.get(i, 0.0) + own * (loadings[:, :, a] @ covariates)
        return found

    def folded(self, gradients: Array) -> tuple[Array, Array]:
        width = self.effects.response.shape[1] + len(self.components)
        own, effects, unknown = np.split(gradients, [width, -(len(self.structure) ** 2)], axis=-1)
        variances = [each @ self.effects.inverse.solve(each) for each in effects]
        through = np.hstack([effects @ self.effects.response, unknown @ self._covariance_slopes])
        return own + through, np.array(variances)
