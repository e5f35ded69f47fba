"""Learn a design from the rows, and keep the rows that were fitted."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.absorbing import absorb, in_order_of_size, recoded, without_idle_levels
from mlereg.design.arguments import table_arguments
from mlereg.design.categories import settle_response
from mlereg.design.design import Design
from mlereg.design.equations import Equation, code_equation, refuse_wide
from mlereg.design.groupings import Grouping
from mlereg.design.identified import review_random
from mlereg.design.plan import RESPONSE, Plan, describe_missing
from mlereg.design.random_terms import code_random
from mlereg.design.review import count_apart, review_response
from mlereg.design.smooths import penalised_columns
from mlereg.errors import DataError, counted, listing, warn
from mlereg.families.base import LOCATION, SCALE, TRIALS
from mlereg.formula.factors import Value
from mlereg.formula.functions import Bounds
from mlereg.formula.levels import Tally, warn_of_lookalikes
from mlereg.formula.parsing import parse_formula
from mlereg.formula.syntax import CATEGORICAL
from mlereg.formula.transforms import learn_at_once
from mlereg.frames.alignment import Alignment, Frame
from mlereg.frames.columns import Coded, Column, Table, is_numeric
from mlereg.frames.columns import code as as_labels
from mlereg.frames.reading import Reading
from mlereg.likelihood.block import Block, Rows
from mlereg.likelihood.rank import analyse
from mlereg.linalg.basis import Basis
from mlereg.linalg.matrix import Matrix

# A plain factor counts as fixed effects from this many levels up, with this few rows in each.
MANY_GROUPS, SHORT_GROUP = 30, 25


@dataclass(frozen=True)
class Survey:
    """What some rows say about the design. Surveys of separate rows add.

    `shapes` holds a `Tally` for each categorical factor, and for the others a width.
    `levels` holds the labels of each grouping. `checksum` is for rows that will be read again.
    """

    count: int
    weight: float
    dropped: int
    missing: Counter[str]
    shapes: dict[str, Tally | int]
    across_rows: frozenset[str]
    levels: dict[str, pd.Index]
    checksum: int = 0

    def __add__(self, other: Survey) -> Survey:
        shapes = self.shapes | other.shapes
        for code in self.shapes.keys() & other.shapes.keys():
            mine, theirs = self.shapes[code], other.shapes[code]
            if isinstance(mine, Tally) and isinstance(theirs, Tally):
                shapes[code] = mine + theirs
            elif mine != theirs:
                raise DataError(f"{code} is not of one type throughout. Convert it with astype().")
        return Survey(
            self.count + other.count,
            self.weight + other.weight,
            self.dropped + other.dropped,
            self.missing + other.missing,
            shapes,
            self.across_rows | other.across_rows,
            self.levels
            | other.levels
            | {k: x.union(other.levels[k]) for k, x in self.levels.items() if k in other.levels},
            self.checksum + other.checksum,
        )


@dataclass(frozen=True)
class Sample:
    """A design with its fitted rows.

    Attributes
    ----------
    count, size
        The number of rows, and of observations: the sum of any frequency weights.
    censored
        How many observations are left-, right- and interval-censored.
    rows
        None once the data are removed.
    table
        The rows' own variables, where they are in memory.
    frame, positions
        The user's frame and the fitted rows' places in it, for arguments that come later.
    apart
        How many observations are unselected, or zeros that an equation models.
    idle
        How many rows were left out with the levels of ``fe()`` that carry no information.
    """

    design: Design
    bases: tuple[Basis, ...]
    count: int
    size: float
    dropped: int
    censored: tuple[float, ...]
    rows: Rows | None = None
    table: Table | None = None
    frame: Frame | None = None
    positions: Array | None = None
    apart: float = 0.0
    idle: int = 0

    @cached_property
    def observations(self) -> float:
        """`size`, with each trial counted."""
        if TRIALS not in self.design.arguments or self.rows is None:
            return self.size
        return self.rows.total(
            lambda block: (block.row_weights * block.outcome.constants[TRIALS]).sum()
        )

    @cached_property
    def _short_terms(self) -> list[tuple[int, str]]:
        """The plain factors that have many short groups, each with its equation."""
        return [
            (i, piece.term)
            for i, equation in enumerate(self.design.equations)
            for piece in equation.pieces
            if piece.width + 1 >= MANY_GROUPS
            and all(coding is not None for coding in piece.codings)
            and self.observations <= SHORT_GROUP * (piece.width + 1)
        ]

    @property
    def short_groups(self) -> list[str]:
        """The names of all that has effects to correct for."""
        plain = (term.removeprefix("C(").removesuffix(")") for _, term in self._short_terms)
        return [*(each.name for each in self.design.groupings), *plain]

    @cached_property
    def dummies(self) -> Array:
        """Flags for the coefficients of plain short groups, with the intercept that they need."""
        flags = []
        for i, equation in enumerate(self.design.equations):
            own = [term for j, term in self._short_terms if j == i]
            terms, own = equation.terms, own + ["Intercept"] * bool(own)
            flags += [terms[column] in own for column in equation.kept]
        return np.array(flags, bool)

    @property
    def alignment(self) -> Alignment:
        index = None if self.table is None else self.table.index
        return Alignment(self.frame, self.positions, index)

    def with_constant(self, chosen: Collection[int]) -> Sample:
        """Return the same rows with only an intercept and any offset in the `chosen` equations."""
        design, equations, bases = self.design, list(self.design.equations), list(self.bases)
        for i in chosen:
            equations[i] = equations[i].constant()
            bases[i] = Basis(len(equations[i].kept))

        def change(block: Block) -> Block:
            matrices = list(block.matrices)
            for i in chosen:
                matrices[i] = Matrix.intercept(len(block)).select(equations[i].kept)
            return replace(block, matrices=tuple(matrices))

        rows = None if self.rows is None else self.rows.map(change)
        design = replace(design, equations=tuple(equations))
        return replace(self, design=design, bases=tuple(bases), rows=rows)


def survey(plan: Plan, reading: Reading) -> tuple[Survey, dict[str, Any]]:
    """Evaluate every expression once; return what that shows, and the values."""
    table, arguments = reading.table, table_arguments(reading.table)
    factors, tables, values = plan.expressions, plan.tables(table), {}
    refuse_wide_terms(plan, tables)
    for code, rows in tables.items():
        frequencies = (arguments if rows is table else table_arguments(rows)).get("freq_weights")
        values[code] = factors[code].evaluate(rows, partial(learn_at_once, frequencies))
    shapes = {code: _shape(code, value) for code, value in values.items()}
    if plan.family.support.categories and is_numeric(y := values.get(RESPONSE)) and y.ndim == 1:
        shapes[RESPONSE] = Tally.of(as_labels(y))
    weights = arguments.get("freq_weights", arguments.get("prob_weights"))
    groupings = (*plan.groupings, *plan.random_groupings)
    labels = {each.key: each.labels(table) for each in groupings if len(table)}
    found = Survey(
        len(table),
        float(len(table) if weights is None else weights.sum()),
        reading.dropped,
        Counter(reading.missing),
        shapes,
        frozenset(k for k, v in values.items() if factors[k].looks_across_rows(tables[k], v)),
        {key: levels for key, (_, levels) in labels.items()},
    )
    return found, values | labels


def refuse_wide_terms(plan: Plan, tables: Mapping[str, Table]) -> None:
    """Refuse splines and the like that make too many columns, before any is computed."""
    widths = {k: f.foreseen_width(tables[k]) if k in tables else 1 for k, f in plan.factors.items()}
    if max(widths.values(), default=1) > 1:
        factors = {code: replace(plan.factors[code], width=n) for code, n in widths.items()}
        for formula in plan.formulas.values():
            refuse_wide(formula.terms, factors)


def _shape(code: str, value: Value) -> Tally | int:
    if isinstance(value, Bounds):
        if code != RESPONSE:
            raise DataError(f"{code} describes a response, so it belongs left of the ~.")
        return 1
    return Tally.of(value) if isinstance(value, Coded) else value.reshape(len(value), -1).shape[1]


def learn(plan: Plan, found: Survey, from_arrays: bool = False) -> Design:
    """Settle the levels and the coding. Collinear columns are still in."""
    if not found.count:
        causes = f"Values are missing: {describe_missing(found.missing)}." if found.missing else ""
        causes = causes or "Check subset= and the weights."
        raise DataError(f"No rows are left to fit (0 rows). {causes}")
    if plan.selection and RESPONSE not in found.shapes:
        name, causes = plan.selection.indicator.code, describe_missing(found.missing)
        causes = f"Values are missing: {causes}." if causes else "Check its coding."
        raise DataError(f"No row with {name} = 1 is left to show the outcome. {causes}")
    family = settle_response(plan.response, plan.family, found.shapes[RESPONSE])
    plan.response.rowwise = RESPONSE not in found.across_rows
    offsets = {code for formula in plan.formulas.values() for code in formula.offsets}
    contrasts = {}
    for code, factor in plan.factors.items():
        shape, factor.rowwise = found.shapes[code], code not in found.across_rows
        if isinstance(shape, Tally):
            factor.levels = shape.settle(code, asked=factor.head in CATEGORICAL)
            contrasts[code] = shape.contrast(code, factor.levels)
        else:
            factor.width = shape
        if code in offsets and (factor.levels is not None or factor.width != 1):
            raise DataError(f"{code} must be one number per row.")
    equations = []
    for name, parameter in zip(family.equations, family.parameters, strict=True):
        formula = plan.formulas.get(name) or parse_formula("~ 1", SCALE)
        grouped = any(name in each.equations for each in plan.groupings)
        equation = code_equation(
            formula, grouped or not parameter.intercept, plan.factors, contrasts
        )
        equations.append(_unprefixed(equation, plan) if from_arrays else equation)
    # Shared limits come first, since the summary lists these in order.
    given = sorted(plan.arguments.items(), key=lambda item: not isinstance(item[1], float))
    arguments = {k: v if isinstance(v, str | float) else None for k, v in given}
    unit = found.weight / found.count if "prob_weights" in arguments else 1.0
    parts = plan.response, plan.factors, tuple(equations), arguments, unit, from_arrays
    groupings, random = (
        tuple(_with_levels(each, found) for each in own)
        for own in (plan.groupings, plan.random_groupings)
    )
    if groupings:
        groupings = in_order_of_size(groupings, sum(len(each.names) for each in equations))
    coded = code_random(family, plan.formulas, random, plan.factors, contrasts) if random else None
    return Design(family, *parts, plan.selection, groupings, random=coded)


def _with_levels(grouping: Grouping, found: Survey) -> Grouping:
    levels = found.levels[grouping.key]
    for i, factor in enumerate(grouping.factors):
        if (labels := levels.get_level_values(i)).dtype.kind == "O":
            warn_of_lookalikes(factor.code, labels.unique().tolist())
    return replace(grouping, levels=levels)


def _unprefixed(equation: Equation, plan: Plan) -> Equation:
    """Name a matrix's columns as the user did; their keys carry the equation's prefix."""
    label = {key: factor.code for key, factor in plan.factors.items()}
    pieces = tuple(replace(each, term=label.get(each.term, each.term)) for each in equation.pieces)
    return replace(equation, pieces=pieces, names=tuple(piece.term for piece in pieces))


def with_ranks(design: Design, wide: Rows, count: int) -> tuple[Design, list[Basis]]:
    """Leave out collinear columns, and choose bases. A penalised column needs no data to stay."""
    free = [np.flatnonzero(~penalised_columns(each, design.factors)) for each in design.equations]
    plain = replace(
        design,
        equations=tuple(
            replace(e, kept=own) for e, own in zip(design.equations, free, strict=True)
        ),
    )
    layouts = [
        (len(own), np.flatnonzero(np.isin(own, e.dense_positions[1])))
        for e, own in zip(design.equations, free, strict=True)
    ]
    ranks, equations, bases = analyse(wide.map(plain.narrow), count, layouts), [], []
    for i, equation in enumerate(design.equations):
        rank = ranks[i].among(free[i], len(equation.names))
        kept = rank.kept[1:] if equation.anchored else rank.kept
        equations.append(replace(equation, kept=kept, aliases=rank.aliases))
        # Cutpoints or effects make up for a constant, and a latent scale has neither.
        centred = design.family.parameters[i].intercept or design.family.equations[i] == LOCATION
        bases.append(rank.basis.without_first(centred) if equation.anchored else rank.basis)
    return replace(design, equations=tuple(equations)), bases


def _review_smooths(design: Design) -> None:
    for term in design.smooths:
        if design.groupings:
            name = design.groupings[0].name
            raise DataError(
                f"fe({name}) cannot stand beside {term.name}. Write (1 | {name}) or C({name})."
            )
        if design.family.quasi:
            raise DataError(
                f"{term.name} chooses its flexibility by a likelihood, and with quasi=True there "
                "is none. Use 'negbin', 'tweedie' or 'beta', or a fixed spline such as bs(x, df=5)."
            )


def finish(design: Design, found: Survey, wide: Rows, idle: int) -> Sample:
    """Leave out collinear columns, and check what remains."""
    size = found.weight if "freq_weights" in design.arguments else float(found.count)
    width = sum(
        (~penalised_columns(e, design.factors)).sum() - e.anchored for e in design.equations
    )
    if size < width:
        lost = f" after {found.dropped:,} with missing values were dropped" if found.dropped else ""
        raise DataError(
            f"The model has {counted(width, 'coefficient')} but only {counted(size)}{lost}. "
            "Use fewer terms, or merge levels."
        )
    censored = review_response(design, wide)
    apart = count_apart(design, wide, size, censored[0])
    design, bases = with_ranks(design, wide, found.count)
    _review_smooths(design)
    if design.random:
        assert isinstance(wide, Block)
        review_random(design, bases, design.narrow(wide))
    if design.groupings:
        design, bases = absorb(design, bases, wide)
    if spanned := design.spanned:
        warn(f"Left out, as absorbed by the fixed effects: {listing(spanned, 10)}.")
    if len(set(design.names)) < len(design.names):
        twice = [name for name, count in Counter(design.names).items() if count > 1]
        raise DataError(f"Two coefficients would be called {listing(twice)}. Rename that column.")
    if omitted := design.omitted:
        cubic = any("cr(" in name or "cc(" in name for name in omitted)
        spline = " Give cr() and cc() constraints='center'." * cubic
        warn(f"Left out, as collinear with earlier columns: {listing(omitted, 10)}.{spline}")
    rows = wide.map(design.narrow)
    return Sample(
        design,
        tuple(bases),
        found.count,
        size,
        found.dropped,
        censored,
        rows,
        apart=apart,
        idle=idle,
    )


def prepare(plan: Plan, frame: Frame, from_arrays: bool = False) -> Sample:
    """Clean rows that are in memory, and build their block."""
    reading = plan.read(frame)
    table = reading.table
    found, known = survey(plan, reading)
    design = learn(plan, found, from_arrays)
    wide = design.observed(table, known)
    if design.groupings and not design.random:
        before, (design, count, weight) = design, without_idle_levels(design, wide)
        wide, kept = recoded(before, design, wide)
        reading = reading if kept is None else reading.keep(kept)
        found = replace(found, count=count, weight=weight)
    sample, table = finish(design, found, wide, len(table) - found.count), reading.table
    table = _detached(table, design, wide, copy=reading.positions is None)
    return replace(sample, table=table, frame=frame.copy(deep=False), positions=reading.positions)


def _detached(table: Table, design: Design, wide: Block, copy: bool) -> Table:
    """Free a table from the user's frame, copying only what the block does not hold unchanged."""
    built = {}
    if design.response.bare and wide.outcome.lower is None:
        built[design.response.columns[0]] = wide.outcome.y
    for equation, matrix in zip(design.equations, wide.matrices, strict=True):
        start = 0
        for piece in equation.dense_pieces:
            if len(piece.factors) == 1 and (factor := design.factors[piece.factors[0]]).bare:
                built[factor.columns[0]] = matrix.dense[start]
            start += piece.width
    columns: dict[str, Column] = {}
    for name, column in table.columns.items():
        # Under selection, the block lacks the unselected rows' values.
        if name in built and getattr(column, "dtype", None) == np.float64 and not design.selection:
            columns[name] = built[name]
        else:
            columns[name] = column.copy() if copy else column
    return replace(table, columns=columns)
