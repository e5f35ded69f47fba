"""Refuse random effects that the rows cannot tell apart, or that are too many."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.absorbing import MOST_RESPONSES
from mlereg.design.design import Design
from mlereg.design.random_terms import RandomDesign
from mlereg.errors import DataError, counted, listing
from mlereg.families.base import LOCATION, SCALE, TRIALS
from mlereg.formula.levels import MOST_COLUMNS
from mlereg.likelihood.block import Block
from mlereg.likelihood.mixed.structure import units_of
from mlereg.linalg.basis import Basis, independent_columns, upper_triangle
from mlereg.linalg.matrix import Matrix
from mlereg.linalg.roots import inverse_root, null_directions

# Columns span an effect if they leave this share of its sum of squares.
_SPANNED = 1e-9


def review_random(design: Design, bases: Sequence[Basis], block: Block) -> None:
    random = design.random
    assert random is not None
    if design.groupings:
        name = design.groupings[0].name
        raise DataError(
            f"fe({name}) cannot stand beside random effects. Write C({name}) or (1 | {name})."
        )
    if design.pseudo:
        raise DataError(
            f"{random.terms[0].text} needs a likelihood, and with {design.pseudo} there is none. "
            "Drop the term, and cluster the errors by its groups."
        )
    _require_room(random, block, len(design.names))
    _require_variation(random, block)
    structure = random.structure
    covariates = Basis(len(structure), structure.triangle(block.covariates)).apply(
        Matrix(block.covariates)
    )
    for i in structure.varied:
        _require_distinct(design, i, block, covariates.dense)
        _refuse_spanned(random, i, bases[i], block, covariates.dense)


def _require_room(random: RandomDesign, block: Block, width: int) -> None:
    structure, (first, *further) = random.structure, random.groupings
    if (effects := len(structure.absorbed.free)) * width > MOST_RESPONSES:
        raise DataError(
            f"{counted(effects, 'random effect')} times {counted(width, 'coefficient')} pass the "
            f"limit of {MOST_RESPONSES:,}. Use fewer terms, or coarser groups than {first.name}."
        )
    if effects - structure.absorbed.split > MOST_COLUMNS:
        units = units_of(block)
        most = np.bincount(np.concatenate([units[f] for f in structure.groupings if f])).max()
        if most > MOST_COLUMNS:
            raise DataError(
                f"Only one of crossed factors may have any number of levels, here {first.name}. "
                f"The others may have {MOST_COLUMNS:,} effects that are linked through it, and "
                f"{listing(each.name for each in further)} has {most:,}. Use coarser groups."
            )


def _require_variation(random: RandomDesign, block: Block) -> None:
    for own in random.structure.blocks:
        term = random.owners[own.start]
        if len((grouping := random.groupings[term.grouping]).levels) < 2:
            raise DataError(
                f"{term.text} has one level, {listing(grouping.levels)}, so there is no variance "
                "between levels to estimate. Drop the term, or check subset= and missing values."
            )
        padded = np.vstack([block.covariates[own].T, np.zeros((len(own),) * 2)])
        if lost := set(range(len(own))) - set(independent_columns(upper_triangle(padded))[0]):
            name = random.effect_names[own[min(lost)]]
            raise DataError(
                f"In {term.text}, {name!r} is zero or collinear with the other columns. Drop it."
            )


def _residual(design: Design, equation: int, block: Block) -> Array | None:
    """Return the rows' shares of a variance that an effect of each row could stand in for."""
    family = design.family
    if family.equations[equation] != LOCATION:
        return None
    if family.support.discrete:
        single = np.all(block.outcome.constants.get(TRIALS, family.support.upper) == 1)
        return np.ones(len(block)) if single or family.cuts else None
    if SCALE not in family.equations or not (scale := design.equation(SCALE)).kept.size:
        return None
    weights = block.outcome.var_weights
    return None if scale.offsets else np.ones(len(block)) / (1 if weights is None else weights)


def _require_distinct(design: Design, equation: int, block: Block, covariates: Array) -> None:
    """Each variance and covariance must add a pattern of its own to the rows' covariance."""
    random, weights = design.random, block.row_weights
    assert random is not None
    structure, residual = random.structure, _residual(design, equation, block)
    own = [a for a, i in enumerate(structure.equations) if i == equation]
    pairs = [pair for pair in structure.components if pair[0] in own]
    # The sums of z_a z_b over the rows that share both their levels.
    cells, sums = {}, {}
    for a, b in product(own, own):
        if (key := (structure.groupings[a], structure.groupings[b])) not in cells:
            left, right = (block.groups[f].codes for f in sorted(key))
            mixed = left * structure.sizes[max(key)] + right
            cells[key] = cells[key[::-1]] = left if key[0] == key[1] else pd.factorize(mixed)[0]
        sums[a, b] = np.bincount(cells[key], weights * covariates[a] * covariates[b])
    gram = np.array(
        [[sums[a, c] @ sums[b, d] + sums[a, d] @ sums[b, c] for a, b in pairs] for c, d in pairs]
    )
    if residual is not None:
        edge = np.array(
            [[2 * (weights * residual) @ (covariates[a] * covariates[b]) for a, b in pairs]]
        )
        gram = np.block([[gram, edge.T], [edge, 2 * weights @ residual**2]])
    loose = null_directions(gram, gram.diagonal())
    shares = np.abs(loose).sum(axis=1) * np.sqrt(gram.diagonal())
    involved = shares > 1e-4 * shares.max()
    terms = {
        random.owners[a].text: None for (a, _), flag in zip(pairs, involved, strict=False) if flag
    }
    if terms and not (residual is not None and involved[-1]):
        raise DataError(
            f"The variances in {' and '.join(terms)} cannot be told apart: terms repeat one "
            "another, or a slope's variable has too few values. Simplify them."
        )
    for term in random.within([equation]) if residual is not None else ():
        effects = len(term.columns.names) * structure.sizes[term.grouping]
        if term.text in terms or effects >= weights.sum():
            raise DataError(
                f"{term.text} cannot be told from the rows' own variation: it has "
                f"{counted(effects, 'effect')} for {counted(weights.sum(), 'observation')}. It "
                "needs more rows than effects in its levels. Drop a slope, or use coarser groups."
            )


def _refuse_spanned(
    random: RandomDesign, equation: int, basis: Basis, block: Block, covariates: Array
) -> None:
    structure = random.structure
    for a, (f, i) in enumerate(zip(structure.groupings, structure.equations, strict=True)):
        if i != equation or structure.sizes[f] > basis.width:
            continue
        design = basis.apply(block.matrices[i])
        effects = Matrix.of_groups(block.groups[f].codes, structure.sizes[f], covariates[a])
        root, whole = inverse_root(design.cross(design)), covariates[a] @ covariates[a]
        if (
            root is not None
            and whole - np.sum((effects.cross(design) @ root) ** 2) < _SPANNED * whole
        ):
            raise DataError(
                f"The formula's other terms already give each level of {random.groupings[f].name} "
                f"its own {random.effect_names[a]}, so {random.owners[a].text} has nothing left to "
                "explain. Keep one or the other."
            )
