"""The smooths of a design: where their columns stand, and their penalties on those."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.equations import Equation
from mlereg.errors import DataError
from mlereg.formula.factors import Factor
from mlereg.formula.parsing import Formula
from mlereg.formula.smooth import Call, Smooth
from mlereg.frames.columns import Table


def is_smooth(factor: Factor) -> bool:
    return Smooth in factor.transform_classes().values()


def with_smooths_last(formula: Formula, factors: Mapping[str, Factor]) -> Formula:
    """Of two columns that are collinear the later goes, and that should be a smooth's own line."""
    smooths = [term for term in formula.terms if any(is_smooth(factors[code]) for code in term)]
    random = [
        (code, bar.text)
        for bar in formula.bars
        for code in bar.effects.codes
        if is_smooth(factors[code])
    ]
    for term in (*smooths, *random):
        if (
            len(term) > 1
            or factors[term[0]].head != "s"
            or factors[term[0]].syntax.calls.count("s") > 1
        ):
            raise DataError(
                f"In {formula.text!r}, s() must be a term of its own. Write s(x, by=g) for a curve "
                "in each level, s(x, by=z) for a slope that varies, or s(x, z) for a surface."
            )
    return replace(formula, terms=(*(t for t in formula.terms if t not in smooths), *smooths))


def smooth_of(factor: Factor) -> Smooth:
    smooth = factor.transforms[0]
    assert isinstance(smooth, Smooth)
    return smooth


def penalised_columns(equation: Equation, factors: Mapping[str, Factor]) -> Array:
    """Flag those among all of an equation's columns."""
    flags = [
        smooth_of(factors[piece.factors[0]]).penalties.any(axis=0)
        if piece.factors and is_smooth(factors[piece.factors[0]])
        else np.zeros(piece.width, bool)
        for piece in equation.pieces
    ]
    return np.concatenate([np.zeros(0, bool), *flags])


@dataclass(frozen=True)
class SmoothTerm:
    """The fitted `columns` of a smooth, and their `positions` among all coefficients."""

    name: str
    key: str
    factor: Factor
    equation: int
    columns: Array
    positions: Array

    @property
    def smooth(self) -> Smooth:
        return smooth_of(self.factor)

    @property
    def variables(self) -> list[str]:
        """The code of each variable."""
        call: Any = ast.parse(self.factor.code, mode="eval").body
        return list(map(ast.unparse, call.args))

    @property
    def is_sized(self) -> bool:
        """Whether the user chose its knots."""
        call: Any = ast.parse(self.factor.code, mode="eval").body
        return any(each.arg in ("k", "knots") for each in call.keywords)

    def call(self, table: Table) -> Call:
        """Return its arguments on some rows."""
        reader = SimpleNamespace(transform=Call.of)
        found = replace(self.factor, transforms=self.factor.transforms | {0: reader}).compute(table)
        assert isinstance(found, Call)
        return found


def smooth_terms(
    equations: Sequence[Equation], prefixes: Sequence[str], factors: Mapping[str, Factor]
) -> list[SmoothTerm]:
    found, start = [], 0
    for i, equation in enumerate(equations):
        first = 0
        for piece in equation.pieces:
            if piece.factors and is_smooth(factor := factors[piece.factors[0]]):
                own = np.flatnonzero(
                    (equation.kept >= first) & (equation.kept < first + piece.width)
                )
                found.append(
                    SmoothTerm(
                        prefixes[i] + piece.term,
                        piece.factors[0],
                        factor,
                        i,
                        equation.kept[own] - first,
                        start + own,
                    )
                )
            first += piece.width
        start += len(equation.kept)
    return found


def penalties_of(terms: Sequence[SmoothTerm], width: int) -> Array:
    """Return the (penalties, coefficients) diagonals."""
    parts = []
    for term in terms:
        own = term.smooth.penalties[:, term.columns]
        parts.append(np.zeros((len(own), width)))
        parts[-1][:, term.positions] = own
    return np.vstack(parts)
