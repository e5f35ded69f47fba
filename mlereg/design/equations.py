"""How one formula's terms become columns: patsy chooses the coding, and this applies it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np
import patsy

from mlereg.derivatives import Array
from mlereg.errors import DataError, listing
from mlereg.formula.factors import Factor
from mlereg.formula.levels import MOST_COLUMNS, too_wide
from mlereg.formula.parsing import Formula
from mlereg.linalg.matrix import Indicators, Matrix

# From this many dummies up, summing by codes beats a dense product.
_SPARSE_FROM = 6
# Columns are built in chunks, so that a row-major source is read from memory once.
_CHUNK_ROWS = 32768
_SOURCE = attrgetter("factors", "widths")  # what decides a piece's columns


@dataclass(frozen=True)
class Piece:
    """Adjacent columns: every product of one column from each factor, the first varying fastest.

    A factor's coding is None for numbers; a (levels, columns) contrast matrix; or for
    plain dummies each level's column, with -1 for the reference.
    """

    term: str
    factors: tuple[str, ...]
    codings: tuple[Array | None, ...]
    widths: tuple[int, ...]

    @cached_property
    def width(self) -> int:
        return prod(self.widths)

    @cached_property
    def sparse(self) -> bool:
        return self.width >= _SPARSE_FROM and all(
            width == 1 if coding is None else coding.ndim == 1
            for coding, width in zip(self.codings, self.widths, strict=True)
        )

    def columns(self, values: Mapping[str, Array], rows: slice) -> Any:
        """Return (width, rows) numbers, or what broadcasts to them."""
        product: Any = 1.0
        for i, (name, coding) in enumerate(zip(self.factors, self.codings, strict=True)):
            value = values[name][rows]
            if coding is None:
                own = value[None] if value.ndim == 1 else value.T
            elif coding.ndim == 1:
                own = coding[value] == np.arange(self.widths[i])[:, None]
            else:
                own = coding.T[:, value]
            if i:
                own = np.multiply(own[:, None], product, dtype=float)
                own = own.reshape(prod(self.widths[: i + 1]), -1 if own.size else 0)
            product = own
        return product

    def indicators(self, values: Mapping[str, Array], start: int) -> Indicators:
        codes: Any = 0
        numbers, stride = None, 1
        for name, coding, width in zip(self.factors, self.codings, self.widths, strict=True):
            if coding is None:
                numbers = values[name] * (1.0 if numbers is None else numbers)
            else:
                codes = codes + np.where(coding < 0, self.width, coding * stride)[values[name]]
            stride *= width
        return Indicators(np.minimum(codes, self.width), numbers, start + np.arange(self.width))


@dataclass(frozen=True)
class Equation:
    """One parameter's design.

    Attributes
    ----------
    names
        All columns, of which those at `kept` are fitted.
    aliases
        (kept, left out) weights that give the other columns from the kept ones.
    anchored
        Whether the first column is a constant that only serves to find columns
        that span it, because the equation must not have one.
    anchor_added
        Whether that constant is absent from the user's formula.
    absorbed, relation
        The positions of the columns that fixed effects span, and this equation's part of
        `Design.relation`.
    """

    formula: str
    pieces: tuple[Piece, ...]
    offsets: tuple[str, ...]
    names: tuple[str, ...]
    kept: Array
    aliases: Array
    anchored: bool = False
    anchor_added: bool = False
    absorbed: Array = field(default_factory=lambda: np.zeros(0, int))
    relation: Array | None = None

    @property
    def codes(self) -> list[str]:
        used = [code for piece in self.pieces for code in piece.factors]
        return list(dict.fromkeys([*used, *self.offsets]))

    @property
    def fitted_names(self) -> list[str]:
        return [self.names[i] for i in self.kept]

    @property
    def left_out(self) -> Array:
        """The positions of collinear columns."""
        if len(self.kept) + len(self.absorbed) + self.anchored == len(self.names):
            return np.zeros(0, int)
        return np.setdiff1d(np.arange(self.anchored, len(self.names)), [*self.kept, *self.absorbed])

    @property
    def collinear_names(self) -> list[str]:
        """The left-out columns, less one that stands for an anchored equation's constant."""
        names = [self.names[i] for i in self.left_out]
        if self.anchor_added and names and self.aliases[0].any():
            del names[np.flatnonzero(self.aliases[0])[0]]
        return names

    @property
    def terms(self) -> list[str]:
        """The term of each column."""
        return [piece.term for piece in self.pieces for _ in range(piece.width)]

    @property
    def dense_pieces(self) -> list[Piece]:
        return [piece for piece in self.pieces if not piece.sparse]

    @property
    def dense_positions(self) -> tuple[int, Array]:
        """The number of columns, and the positions of the ordinary ones."""
        sparse = [piece.sparse for piece in self.pieces for _ in range(piece.width)]
        return len(sparse), np.flatnonzero(np.logical_not(sparse))

    def constant(self) -> Equation:
        """Return this equation with only an intercept, which an anchored one does not fit."""
        kept, pieces = np.arange(0 if self.anchored else 1), (Piece("Intercept", (), (), ()),)
        names, aliases = ("Intercept",), np.zeros((1, 0))
        return Equation("~ 1", pieces, self.offsets, names, kept, aliases, self.anchored)

    def offset(self, values: Mapping[str, Array]) -> Array | None:
        return sum((values[code] for code in self.offsets), np.zeros(())) if self.offsets else None


def build_matrices(
    equations: Sequence[Equation], values: Mapping[str, Array], rows: int
) -> list[Matrix]:
    """Build all columns. An equation that repeats the first one's leading columns shares them."""
    matrices: list[Matrix] = []
    for equation in equations:
        pieces = equation.dense_pieces
        width = sum(piece.width for piece in pieces)
        if [piece.factors for piece in equation.pieces] == [()]:
            matrices.append(Matrix.intercept(rows))
            continue
        leading = equations[0].dense_pieces[: len(pieces)]
        repeats = list(map(_SOURCE, pieces)) == list(map(_SOURCE, leading))
        if repeats and matrices and not matrices[0].constant:
            dense = matrices[0].dense[:width]
        else:
            dense = np.empty((width, rows))
            for first in range(0, rows, _CHUNK_ROWS):
                span, start = slice(first, first + _CHUNK_ROWS), 0
                for piece in pieces:
                    dense[start : start + piece.width, span] = piece.columns(values, span)
                    start += piece.width
        sparse, start = [], 0
        for piece in equation.pieces:
            if piece.sparse:
                sparse.append(piece.indicators(values, start))
            start += piece.width
        matrices.append(Matrix(dense, tuple(sparse)))
    return matrices


def code_equation(
    formula: Formula, anchored: bool, factors: Mapping[str, Factor], contrasts: Mapping[str, object]
) -> Equation:
    """Order the terms, choose the contrasts and name the columns."""
    if all(factors[code].levels is None and factors[code].width == 1 for code in formula.codes):
        return _plain_equation(formula, anchored)
    return _ask_patsy(formula, anchored, factors, contrasts)


@lru_cache(maxsize=256)
def _plain_equation(formula: Formula, anchored: bool) -> Equation:
    """With one number per factor, the columns follow from the formula's text alone."""
    return _ask_patsy(formula, anchored, {code: Factor(code, ()) for code in formula.codes}, {})


def _ask_patsy(
    formula: Formula, anchored: bool, factors: Mapping[str, Factor], contrasts: Mapping[str, object]
) -> Equation:
    """Have patsy code one made-up row."""
    terms = ((), *filter(None, formula.terms)) if anchored else formula.terms
    refuse_wide(terms, factors)
    row, lookups = {}, {}
    for code in dict.fromkeys(code for term in terms for code in term):
        levels, lookups[code] = factors[code].levels, patsy.LookupFactor(code)
        if levels is None:
            row[code] = np.zeros((1, factors[code].width))
        elif len(levels) < 2:
            raise DataError(
                f"{code} is {listing(levels)} in every fitted row, so it has no effect to "
                "estimate. Drop the term, or check subset= and the missing values."
            )
        else:
            row[code] = patsy.builtins.C(None, contrasts.get(code), levels)
    wanted = [patsy.Term([lookups[code] for code in term]) for term in terms]
    try:
        [info] = patsy.design_matrix_builders([wanted], lambda: [row], patsy.EvalEnvironment([]))
    except (patsy.PatsyError, ValueError, IndexError, TypeError) as error:
        coded = {code: factors[code].levels for code in row if contrasts.get(code) is not None}
        raise DataError(f"A contrast does not suit the fitted levels {coded}: {error}") from error
    pieces = tuple(
        _piece(term.name(), subterm, factors)
        for term, subterms in info.term_codings.items()
        for subterm in subterms
    )
    names, added = tuple(info.column_names), anchored and () not in formula.terms
    kept, aliases = np.arange(len(names)), np.zeros((len(names), 0))
    return Equation(formula.text, pieces, formula.offsets, names, kept, aliases, anchored, added)


def refuse_wide(terms: Sequence[tuple[str, ...]], factors: Mapping[str, Factor]) -> None:
    """Count columns before anything is allocated; a margin that is absent adds its columns."""

    def width(term: tuple[str, ...], code: str) -> int:
        levels = factors[code].levels
        margin = any(set(other) == set(term) - {code} for other in terms) if levels else False
        return factors[code].width if levels is None else len(levels) - margin

    widths = {":".join(term): prod(width(term, code) for code in term) for term in terms}
    if sum(widths.values()) > MOST_COLUMNS:
        widest = max(widths, key=lambda name: widths[name])
        raise too_wide(f"{widest} needs {widths[widest]:,} columns")


def _piece(term: str, subterm: Any, factors: Mapping[str, Factor]) -> Piece:
    codes = tuple(factor.name() for factor in subterm.factors)
    codings, widths = [], []
    for code, factor in zip(codes, subterm.factors, strict=True):
        contrast = subterm.contrast_matrices.get(factor)
        matrix = None if contrast is None else contrast.matrix
        widths.append(factors[code].width if matrix is None else matrix.shape[1])
        if matrix is not None:
            if len(matrix) != len(levels := factors[code].levels or ()):
                has = f"The contrast of {code} has {len(matrix)} rows"
                raise DataError(f"{has}, but the fitted levels are {listing(levels)}.")
            filled = np.count_nonzero(matrix, axis=1)
            if (filled <= 1).all() and (matrix.sum(axis=1) == filled).all():
                matrix = np.where(filled, matrix.argmax(axis=1), -1)
        codings.append(matrix)
    return Piece(term, codes, tuple(codings), tuple(widths))
