"""A learnt design: all that is needed to turn rows into a block, and none of the rows."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.arguments import LIMITS, table_arguments
from mlereg.design.equations import Equation, build_matrices
from mlereg.design.groupings import Grouping
from mlereg.design.plan import RESPONSE
from mlereg.design.random_terms import RandomDesign
from mlereg.design.response import limits_of, observe, snapped
from mlereg.design.selection import OF_OUTCOME, Selection, joined
from mlereg.design.smooths import SmoothTerm, smooth_terms
from mlereg.errors import DataError, listing
from mlereg.families.base import Family, prefix_of
from mlereg.families.linked import Outcome
from mlereg.formula.factors import Factor, Value
from mlereg.formula.functions import Bounds
from mlereg.formula.levels import recode
from mlereg.frames.columns import Coded, Table, code
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.block import Block
from mlereg.linalg.matrix import Indicators, Matrix

# A collinear relation holds in a new row to this share of its terms, which allows for the QR.
_ALIAS_ROUNDING = 1e-10
# One with fixed effects has terms of size 1 and more, and comes from normal equations.
_SPAN_ROUNDING = 1e-4


@dataclass(frozen=True)
class Design:
    """The response, factors and equations of a model.

    Attributes
    ----------
    arguments
        Each weight, limit and constant in use: a number for all rows, a column's name, or
        None if it came as an array.
    weight_unit
        The mean probability weight, by which those weights are divided.
    from_arrays
        Whether the model was given matrices, whose columns are the factors.
    groupings, absorbed
        The factors of ``fe()``, the largest first, and their effects.
    relation
        Values for the effects that, with each equation's own, add up to zero on the fitted rows.
    """

    family: Family
    response: Factor
    factors: dict[str, Factor]
    equations: tuple[Equation, ...]
    arguments: dict[str, float | str | None]
    weight_unit: float = 1.0
    from_arrays: bool = False
    selection: Selection | None = None
    groupings: tuple[Grouping, ...] = ()
    absorbed: Absorbed = field(default_factory=Absorbed)
    relation: Array | None = None
    random: RandomDesign | None = None

    def equation(self, name: str) -> Equation:
        return self.equations[self.family.position(name)]

    def _prefixed(self, labels: Callable[[Equation], Iterable[str]]) -> list[str]:
        """A cutpoint is a lone constant, and so takes its equation's name."""
        names, cuts = self.family.equations, self.family.cuts
        return [
            names[i] if i in cuts else prefix_of(names[i]) + label
            for i, equation in enumerate(self.equations)
            for label in labels(equation)
        ]

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return self._prefixed(lambda equation: equation.fitted_names)

    @property
    def omitted(self) -> list[str]:
        """The collinear columns. A smooth gives up its line or its constant without remark."""
        own = tuple(f"{term.name}[" for term in self.smooths)
        return [
            x for x in self._prefixed(lambda each: each.collinear_names) if not x.startswith(own)
        ]

    @cached_property
    def smooths(self) -> list[SmoothTerm]:
        prefixes = list(map(prefix_of, self.family.equations))
        return smooth_terms(self.equations, prefixes, self.factors)

    @property
    def spanned(self) -> list[str]:
        """The columns that the fixed effects absorb."""
        return self._prefixed(lambda equation: [equation.names[i] for i in equation.absorbed])

    @property
    def incomplete(self) -> bool:
        """Whether some combinations of the regressors and levels are not determined."""
        return bool(self.omitted or self.spanned)

    @property
    def terms(self) -> list[str]:
        """The term of each coefficient."""
        return self._prefixed(lambda equation: np.array(equation.terms, object)[equation.kept])

    @property
    def weighting(self) -> str | None:
        """The kind of weights that multiply the rows' log-likelihoods."""
        return next((w for w in ("freq_weights", "prob_weights") if w in self.arguments), None)

    @property
    def pseudo(self) -> str | None:
        """The keyword under which the sum that is maximised is no likelihood, if there is one."""
        sampled = "prob_weights" if self.weighting == "prob_weights" else None
        return "quasi=True" if self.family.quasi else sampled

    @property
    def limited(self) -> bool:
        """Whether the outcome is censored or truncated at known limits."""
        return any(key in self.arguments for key in LIMITS)

    @property
    def unmodelled(self) -> str | None:
        """What the model does not say of how rows come to be seen, so that it cannot draw them."""
        if self.selection is not None:
            return "the outcome's regressors on the unselected rows, which select= does not read"
        if self.response.gives_bounds:
            return f"how rows come to be censored, which {self.response.code} does not say"
        return None

    @property
    def labels(self) -> dict[Hashable, float]:
        """The number that stands for each of the response's categories."""
        levels, numbers = self.response.levels, self.family.support.categories
        if not (levels or numbers or self.family.support.binary):
            return {}
        numbers = numbers or (0.0, 1.0)
        plain = [int(x) if x.is_integer() else x for x in numbers]
        return dict(zip(levels or plain, numbers, strict=True))

    @property
    def every_equation(self) -> range:
        return range(len(self.equations))

    def codes(self, equations: Collection[int]) -> list[str]:
        own = [self.equations[i] for i in equations]
        own += [term.columns for term in self.random.within(equations)] if self.random else []
        return list(dict.fromkeys(code for each in own for code in each.codes))

    def variables(self, equations: Collection[int]) -> list[str]:
        """Return the data's variables that these equations read."""
        used = (name for code in self.codes(equations) for name in self.factors[code].columns)
        return list(dict.fromkeys(used))

    def values(
        self, table: Table, codes: Collection[str], known: Mapping[str, Value] | None = None
    ) -> dict[str, Array]:
        """Evaluate factors as they were fitted: numbers, or positions in the levels."""
        if not len(table):
            return {code: _no_values(self.factors[code]) for code in codes}
        known = known or {code: self.factors[code].evaluate(table) for code in codes}
        return {code: _conform(self.factors[code], known[code]) for code in codes}

    def arguments_from(self, columns: Collection[str]) -> dict[str, str]:
        """Return the limits, constants and variance weights that come from these columns."""
        named = {key: source for key, source in self.arguments.items() if isinstance(source, str)}
        named.pop(self.weighting or "", None)
        return {key: source for key, source in named.items() if source in columns}

    def limits(self, table: Table) -> Outcome:
        shared = {key: value for key, value in self.arguments.items() if isinstance(value, float)}
        return limits_of(shared | table_arguments(table), self.family)

    def outcome(self, table: Table, value: Value | None = None) -> Outcome:
        """Return the checked response with its limits."""
        if not len(table):
            return replace(self.limits(table), y=np.zeros(0))
        value = self.response.evaluate(table) if value is None else value
        name = self.response.code
        if isinstance(value, Bounds):
            if (family := self.family).support.discrete:
                raise DataError(f"{name} needs a continuous family, and {family.name} is discrete.")
        elif isinstance(value, Coded) and value.levels == [False, True]:
            value = value.codes.astype(float)
        elif self.response.levels:
            value = np.array([*self.labels.values()], float)[_conform(self.response, value)]
        else:
            value = _conform(self.response, value).astype(float)
        limits = self.limits(table)
        return observe(name, snapped(self.response, table, value, limits), limits, self.family)

    def weights(self, table: Table) -> Array | None:
        given = table_arguments(table)
        if "prob_weights" in given:
            return given["prob_weights"] / self.weight_unit
        return given.get("freq_weights")

    def wide_block(
        self,
        table: Table,
        outcome: Outcome,
        values: Mapping[str, Array],
        equations: Collection[int],
    ) -> Block:
        """Return a block with every column of the chosen `equations`; the others are zero."""
        chosen = [self.equations[i] for i in equations]
        built = dict(zip(equations, build_matrices(chosen, values, len(table)), strict=True))
        empty = Matrix(np.broadcast_to(0.0, (0, len(table))))
        matrices = tuple(built.get(i, empty) for i in self.every_equation)
        offsets = (e.offset(values) if i in built else None for i, e in enumerate(self.equations))
        covariates = self.random and self.random.covariates(values, equations, len(table))
        return Block(outcome, matrices, tuple(offsets), self.weights(table), covariates=covariates)

    @property
    def all_groupings(self) -> tuple[Grouping, ...]:
        """Those of a block's `groups`. A model has fixed effects or random ones."""
        return self.random.groupings if self.random else self.groupings

    def needed_groupings(self, equations: Collection[int]) -> list[Grouping]:
        if self.random:
            return [self.random.groupings[t.grouping] for t in self.random.within(equations)]
        names = {self.family.equations[i] for i in equations}
        return [each for each in self.groupings if names & set(each.equations)]

    def grouped(
        self,
        block: Block,
        table: Table,
        equations: Collection[int],
        known: Mapping[str, Any] | None = None,
    ) -> Block:
        """Give a block its rows' levels; any, where they are not needed or not given."""
        if not self.all_groupings:
            return block
        needed, groups = [each.name for each in self.needed_groupings(equations)], []
        for each in self.all_groupings:
            codes = np.arange(len(table)) if self.random else np.zeros(len(table), np.intp)
            if each.name in needed and len(table) and table.columns.keys() >= set(each.columns):
                codes = each.codes(table, (known or {}).get(each.key))
            groups.append(Indicators(codes, None, np.arange(len(each.levels))))
        return replace(block, groups=tuple(groups))

    def has_effects(self, table: Table) -> Array:
        """Flag the rows none of whose levels was dropped."""
        flags = (
            each.codes(table) < len(each.levels) for each in self.groupings if len(each.dropped)
        )
        return np.logical_and.reduce([np.ones(len(table), bool), *flags])

    def narrow(self, block: Block) -> Block:
        """Leave out the columns that are not fitted."""
        pairs = zip(block.matrices, self.equations, strict=True)
        return replace(block, matrices=tuple(m.select(e.kept) if m.width else m for m, e in pairs))

    def block(self, table: Table) -> Block:
        """Return complete rows, with their response, as the likelihood reads them."""
        return self.narrow(self.observed(table))

    def observed(self, table: Table, known: Mapping[str, Value] | None = None) -> Block:
        """Return `block` with every column. `known` holds the expressions' values on `table`."""
        if self.selection is None:
            block = self._with_response(table, self.every_equation, known)
            return self.grouped(block, table, self.every_equation, known)
        seen, own = self.selection.flags(table), list(map(self.family.position, OF_OUTCOME))
        rest = [i for i in self.every_equation if i not in own]
        every_row = self.wide_block(table, Outcome(), self.values(table, self.codes(rest)), rest)
        every_row = self.grouped(every_row, table, self.every_equation, known)
        return joined(
            self._with_response(table.take(np.flatnonzero(seen)), own), seen, every_row, own
        )

    def _with_response(
        self, table: Table, equations: Collection[int], known: Mapping[str, Value] | None = None
    ) -> Block:
        outcome = self.outcome(table, known[RESPONSE] if known else None)
        values = self.values(table, self.codes(equations), known)
        return self.wide_block(table, outcome, values, equations)

    def estimable(self, wide: Block) -> Array:
        """Flag rows whose left-out columns follow from the others as they did in the fit."""
        estimable = np.ones(len(wide), bool)
        for matrix, equation in zip(wide.matrices, self.equations, strict=True):
            if matrix.width and len(left_out := equation.left_out):
                relations = np.zeros((len(left_out), matrix.width))
                relations[:, np.setdiff1d(np.arange(matrix.width), left_out)] = equation.aliases.T
                relations[np.arange(len(left_out)), left_out] = -1.0
                sizes = matrix.absolute().dot(np.abs(relations))
                estimable &= (np.abs(matrix.dot(relations)) <= _ALIAS_ROUNDING * sizes).all(axis=0)
        for group in wide.groups if self.groupings else ():
            estimable &= group.codes < len(group.columns)
        for i in self.absorbed.equations:
            matrix, relation = wide.matrices[i], self.equations[i].relation
            if matrix.width and relation is not None and self.relation is not None:
                gaps = np.abs(matrix.dot(relation) + self.absorbed.lookup(self.relation, wide, i))
                estimable &= gaps <= _SPAN_ROUNDING + _ALIAS_ROUNDING * matrix.absolute().dot(
                    np.abs(relation)
                )
        return estimable


def _no_values(factor: Factor) -> Array:
    return np.zeros(0, int) if factor.levels else np.zeros((0, factor.width)).squeeze()


def _conform(factor: Factor, value: Value) -> Array:
    if factor.levels is not None:
        return recode(factor.code, code(value), factor.levels)
    if isinstance(value, Coded):
        present = [value.levels[i] for i in np.unique(value.codes)]
        if text := [level for level in present if not isinstance(level, int | float)]:
            raise DataError(
                f"{factor.code} was fitted as a number, but here holds {listing(text, 3)}. "
                "Convert it with pd.to_numeric."
            )
        numbers = [x if isinstance(x, int | float) else np.nan for x in value.levels]
        return np.array(numbers, float)[value.codes]
    value = np.asarray(value)
    if (width := prod(value.shape[1:])) != factor.width:
        fitted = factor.width
        raise DataError(f"{factor.code} had {fitted} columns in the fit, but has {width} here.")
    return value
