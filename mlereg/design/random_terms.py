"""The random effects of a design: their groupings, their columns and their names."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.equations import Equation, build_matrices, code_equation
from mlereg.design.groupings import Grouping
from mlereg.errors import DataError, listing
from mlereg.families.base import Family, prefix_of
from mlereg.formula.factors import Factor
from mlereg.formula.parsing import Formula
from mlereg.likelihood.block import Block
from mlereg.likelihood.mixed.structure import Structure
from mlereg.likelihood.objective import slices_of
from mlereg.linalg.matrix import Indicators

# What ``effects=`` takes.
CONDITIONAL, MARGINAL, NONE = EFFECTS = ("conditional", "marginal", "zero")


@dataclass(frozen=True)
class RandomTerm:
    """Effects of some `columns` in one equation, for each level of the `grouping` at a position."""

    text: str
    equation: str
    grouping: int
    columns: Equation
    correlated: bool


@dataclass(frozen=True)
class RandomDesign:
    """The groupings, the largest first, and the terms in that order."""

    family: Family
    groupings: tuple[Grouping, ...]
    terms: tuple[RandomTerm, ...]

    @cached_property
    def owners(self) -> list[RandomTerm]:
        """Each effect's term."""
        return [term for term in self.terms for _ in term.columns.names]

    @cached_property
    def structure(self) -> Structure:
        blocks: list[range] = []
        spans = slices_of([len(term.columns.names) for term in self.terms])
        for term, span in zip(self.terms, spans, strict=True):
            own = range(span.start, span.stop)
            blocks += [own] if term.correlated else [range(a, a + 1) for a in own]
        return Structure(
            tuple(term.grouping for term in self.owners),
            tuple(self.family.position(term.equation) for term in self.owners),
            tuple(len(each.levels) for each in self.groupings),
            tuple(blocks),
        )

    @cached_property
    def effect_names(self) -> list[str]:
        return [prefix_of(t.equation) + name for t in self.terms for name in t.columns.names]

    @cached_property
    def names(self) -> list[str]:
        """The names of the variance components."""
        own, names = self.effect_names, []
        for a, b in self.structure.components:
            inner = f"sd({own[a]}" if a == b else f"cor({own[a]}, {own[b]}"
            names.append(f"{inner} | {self.groupings[self.owners[a].grouping].name})")
        return names

    def within(self, equations: Collection[int]) -> list[RandomTerm]:
        return [term for term in self.terms if self.family.position(term.equation) in equations]

    def covariates(
        self, values: Mapping[str, Array], equations: Collection[int], rows: int
    ) -> Array:
        """Return (effects, rows) covariates, which are zero outside the `equations`."""
        wanted = set(map(id, self.within(equations)))
        return np.vstack(
            [
                build_matrices([term.columns], values, rows)[0].to_array()
                if id(term) in wanted
                else np.zeros((len(term.columns.names), rows))
                for term in self.terms
            ]
        )


def with_effects_as(block: Block, effects: str) -> Block:
    """Return rows as ``effects=`` describes them: in levels that are new, or without covariates."""
    if effects == NONE:
        return replace(block, covariates=np.zeros_like(block.covariates))
    if effects == MARGINAL:
        new = (
            Indicators(each.codes + len(each.columns), None, each.columns) for each in block.groups
        )
        return replace(block, groups=tuple(new))
    return block


def check_effects(random: RandomDesign | None, effects: str) -> None:
    if effects not in EFFECTS:
        raise DataError(f"effects must be one of {listing(EFFECTS)}, not {effects!r}.")
    if random is None and effects != CONDITIONAL:
        raise DataError(f"effects={effects!r} is for a model with random effects, such as (1 | g).")


def random_groupings(
    formulas: Mapping[str, Formula], bind: Callable[[str], Factor]
) -> tuple[Grouping, ...]:
    found = dict.fromkeys(bar.grouping for each in formulas.values() for bar in each.bars)
    return tuple(Grouping(tuple(map(bind, codes)), ()) for codes in found)


def code_random(
    family: Family,
    formulas: Mapping[str, Formula],
    groupings: Sequence[Grouping],
    factors: Mapping[str, Factor],
    contrasts: Mapping[str, object],
) -> RandomDesign:
    """Code the terms' columns, and put the grouping that has the most effects first."""
    names = [each.name for each in groupings]
    terms = [
        RandomTerm(
            bar.text,
            equation,
            names.index(":".join(bar.grouping)),
            code_equation(bar.effects, False, factors, contrasts),
            bar.correlated,
        )
        for equation, formula in formulas.items()
        for bar in formula.bars
    ]
    counts = np.bincount([t.grouping for t in terms], [len(t.columns.names) for t in terms])
    order = np.argsort(-counts * [len(each.levels) for each in groupings], stable=True).tolist()
    terms = [replace(t, grouping=order.index(f)) for f in order for t in terms if t.grouping == f]
    return RandomDesign(family, tuple(groupings[f] for f in order), tuple(terms))
