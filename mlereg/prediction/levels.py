"""What fixed effects add to a prediction, and to its uncertainty."""

from dataclasses import dataclass

import numpy as np

from mlereg.derivatives import Array
from mlereg.inference.effects import Effects
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.block import Block


@dataclass(frozen=True)
class FittedLevels:
    """The effects move with the coefficients, and have noise of their own besides."""

    absorbed: Absorbed
    effects: Effects

    @property
    def size(self) -> int:
        return len(self.absorbed.free)

    def applied(self, block: Block) -> Block:
        return self.absorbed.applied(self.effects.values, block) if block.groups else block

    def spreads(self, block: Block) -> list[Array]:
        """Return the further predictors of levels whose effects are unknown."""
        return []

    def sums(self, block: Block, weights: Array) -> Array:
        """Sum the rows' slopes in their predictors into a gradient in the effects."""
        return self.absorbed.sums(block, weights)

    def following(self, block: Block, moves: Array) -> dict[int, Array]:
        """Return how each column of coefficient `moves` shifts the predictors through effects."""
        response, absorbed = self.effects.response, self.absorbed
        return {i: (absorbed.lookup(response, block, i) @ moves).T for i in absorbed.equations}

    def covariance(self, block: Block) -> Array:
        """Return the noise's (equations, equations, rows) covariance in the linear predictors."""
        equations = range(len(block.matrices))
        return self.absorbed.row_covariances(self.effects.inverse, block, [], equations)

    def noise(self, block: Block, generator: np.random.Generator, count: int) -> dict[int, Array]:
        """Draw (count, rows) noise by equation, which the rows of one level share."""
        absorbed, inverse = self.absorbed, self.effects.inverse
        shared = generator.standard_normal((count, inverse.root.shape[1]))
        found = {i: shared @ absorbed.row_moves(inverse, block, [], i) for i in absorbed.equations}
        levels, places = np.unique(block.groups[0].codes, return_inverse=True)
        values, vectors = np.linalg.eigh(inverse.blocks.take(levels, 2, mode="clip").T)
        draws = generator.standard_normal((count, *values.shape)) * np.sqrt(values.clip(0))
        for a, term in enumerate(absorbed.leading):
            found[term.equation] += (draws * vectors[:, a]).sum(axis=2)[:, places]
        return found

    def new_effects(
        self, block: Block, generator: np.random.Generator, count: int, moves: Array | None
    ) -> dict[int, Array]:
        return {}

    def folded(self, gradients: Array) -> tuple[Array, Array]:
        """Split gradients in the coefficients and then the effects.

        Return their whole slopes in the coefficients, and the variances from the noise.
        """
        own, effects = np.split(gradients, [self.effects.response.shape[1]], axis=-1)
        variances = [each @ self.effects.inverse.solve(each) for each in effects]
        return own + effects @ self.effects.response, np.array(variances)
