"""Which random effects a model has.

Each of K effects has a covariate z, an equation, and a value b in each level of a grouping. A row's
predictor gains z b. With b = L u for `loadings` L and standard normal u, that is (L'z) u.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import linalg, sparse

from mlereg.derivatives import Array
from mlereg.likelihood.absorbed import Absorbed, Term
from mlereg.likelihood.block import Block
from mlereg.linalg.basis import upper_triangle


@dataclass(frozen=True)
class Structure:
    """Each effect's grouping and equation. Those of grouping 0, the largest, come first.

    Attributes
    ----------
    sizes
        Each grouping's number of levels.
    blocks
        The runs of effects that are correlated with one another.
    """

    groupings: tuple[int, ...]
    equations: tuple[int, ...]
    sizes: tuple[int, ...]
    blocks: tuple[range, ...]

    def __len__(self) -> int:
        return len(self.groupings)

    @cached_property
    def absorbed(self) -> Absorbed:
        """The layout of all values, in which each effect stands as an equation of its own."""
        terms = tuple(Term(f, a, self.sizes[f]) for a, f in enumerate(self.groupings))
        return Absorbed(terms, np.ones(sum(term.size for term in terms), bool))

    @cached_property
    def spans(self) -> list[slice]:
        return list(self.absorbed.spans.values())

    @cached_property
    def varied(self) -> list[int]:
        """The equations that have effects."""
        return sorted(set(self.equations))

    @cached_property
    def components(self) -> list[tuple[int, int]]:
        """The effects of each standard deviation, which are one and the same, or correlation."""
        return [
            pair
            for block in self.blocks
            for pair in (*zip(block, block, strict=True), *combinations(block, 2))
        ]

    def on_rows(self, values: Array, block: Block) -> list[Array]:
        """Return each effect's values in the rows' levels; for a new level, any."""
        return [
            values[span].take(block.groups[f].codes, 0, mode="clip")
            for f, span in zip(self.groupings, self.spans, strict=True)
        ]

    def triangle(self, covariates: Array) -> Array:
        """Return R, with which each block's covariates z become the orthonormal R^-T z."""
        unit = np.sqrt(covariates.shape[1])
        own = (upper_triangle(covariates[block].T) / unit for block in self.blocks)
        return linalg.block_diag(*(each * np.sign(each.diagonal())[:, None] for each in own))


def units_of(block: Block) -> list[Array]:
    """Number the sets of levels that share no row with the rest; give each grouping's levels'."""
    sizes = [len(group.columns) for group in block.groups]
    if len(sizes) == 1:
        return [np.arange(sizes[0])]
    first, *further = (group.codes for group in block.groups)
    starts = np.cumsum(sizes)
    others = np.concatenate([codes + start for codes, start in zip(further, starts, strict=False)])
    links = np.ones(len(others), bool), (np.tile(first, len(further)), others)
    graph = sparse.coo_array(links, (starts[-1],) * 2)
    return np.split(sparse.csgraph.connected_components(graph, directed=False)[1], starts[:-1])
