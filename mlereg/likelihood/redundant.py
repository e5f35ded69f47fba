"""Find the effects, and the columns, that other effects span."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from mlereg.derivatives import Array
from mlereg.families.base import SELECT, Family
from mlereg.likelihood.absorbed import Absorbed, Term
from mlereg.likelihood.block import Block, Rows
from mlereg.likelihood.profiled import respond
from mlereg.linalg.basis import Basis
from mlereg.linalg.bordered import Bordered, Elimination
from mlereg.linalg.roots import inverse_root

# A column is absorbed if this share of its sum of squares is left, which is near its rounding.
_ABSORBED = 1e-11


class Redundancy(NamedTuple):
    """The free effects and, by equation, flags for the columns that stay.

    The working `relations` and the `effects` make a random combination that is zero on every
    fitted row. So a new row is determined if it is zero there too.
    """

    absorbed: Absorbed
    columns: dict[int, Array]
    relations: dict[int, Array]
    effects: Array


def find_redundant(
    rows: Rows, terms: tuple[Term, ...], bases: Sequence[Basis], family: Family
) -> Redundancy:
    size = sum(term.size for term in terms)
    found = Redundancy(Absorbed(terms, np.ones(size, bool)), {}, {}, np.zeros(size))
    for i in found.absorbed.equations:
        own = found.absorbed.only(i)
        gram = rows.total(partial(_gram, own, bases[i], i, family))
        eliminated = Elimination.of(gram, own.free[: own.split])
        free, further = own.free, own.free[own.split :]
        # As for dummies, a further factor's first level is its reference.
        free[[span.start for span in list(own.spans.values())[1:]]] = False
        further &= _independent(eliminated, further)
        inverse = eliminated.over(further)[0]
        columns = _leading_independent(
            respond(eliminated, inverse)[1], eliminated.sizes[len(further) :]
        )
        kept = np.append(further, columns)
        sizes = np.where(eliminated.sizes > 0, eliminated.sizes, 1.0)
        border = (
            np.random.default_rng(0).uniform(1, 2, len(kept))
            * ~kept
            * np.sqrt(sizes.max(initial=1) / sizes)
        )
        root = eliminated.over(kept)[0].root
        border -= root @ (root.T @ (eliminated.schur @ border))
        effects = np.append(-(eliminated.reach @ border), border[: len(further)])
        # Without an intercept to stand in for, the first effect is a reference too.
        free[0] = family.parameters[i].intercept
        for term, span in own.spans.items():
            whole = found.absorbed.spans[term]
            found.absorbed.free[whole], found.effects[whole] = free[span], effects[span]
        found.columns[i], found.relations[i] = columns, border[len(further) :]
    return found


def _gram(own: Absorbed, basis: Basis, equation: int, family: Family, block: Block) -> Bordered:
    weights = block.row_weights
    if SELECT in family.equations and family.equations[equation] != SELECT:
        weights = weights * ~family.silent(block.outcome.y)
    design = basis.apply(block.matrices[equation])
    return own.products(block, [(equation, design)], lambda *_: weights)


def _independent(eliminated: Elimination, candidates: Array) -> Array:
    """Flag as many further effects as are independent: fewer, where levels are not linked."""
    places, flags = np.flatnonzero(candidates), np.zeros(len(candidates), bool)
    units = np.sqrt(np.where(eliminated.sizes[places] > 0, eliminated.sizes[places], 1.0))
    scaled = eliminated.schur[np.ix_(places, places)] / units / units[:, None]
    if scaled.diagonal().max(initial=0) > _ABSORBED:
        _, order, rank, _ = lapack.dpstrf(scaled, tol=_ABSORBED)
        flags[places[order[:rank] - 1]] = True
    return flags


def _leading_independent(gram: Array, sizes: Array) -> Array:
    """Flag the columns that the effects and earlier columns do not span."""
    root, flags = inverse_root(gram), np.ones(len(gram), bool)
    if root is not None and (root.diagonal() ** -2.0 > _ABSORBED * sizes).all():
        return flags
    left = gram.copy()
    for j in range(len(gram)):
        flags[j] = left[j, j] > _ABSORBED * sizes[j]
        if flags[j]:
            left[j:, j:] -= np.outer(left[j, j:], left[j, j:] / left[j, j])
    return flags
