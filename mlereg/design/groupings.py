"""The factors that have effects, fixed or random: given their levels, and coded."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mlereg.derivatives import Array
from mlereg.errors import DataError, counted, listing
from mlereg.families.base import Family
from mlereg.formula.factors import Factor
from mlereg.formula.parsing import Formula
from mlereg.formula.syntax import parse_expression
from mlereg.frames.columns import Coded, Table
from mlereg.likelihood.absorbed import Term

# Each row's position among some labels, and those labels.
Labels = tuple[Array, pd.Index]


@dataclass(frozen=True)
class Grouping:
    """One variable, or the combinations of several, with fixed effects in some `equations`.

    Attributes
    ----------
    levels, dropped
        The labels that have effects, and those whose rows were left out for lack of information.
    """

    factors: tuple[Factor, ...]
    equations: tuple[str, ...]
    levels: pd.Index = field(default_factory=lambda: pd.Index([]))
    dropped: pd.Index = field(default_factory=lambda: pd.Index([]))

    @property
    def name(self) -> str:
        return ":".join(factor.code for factor in self.factors)

    @property
    def key(self) -> str:
        """Its place beside the codes of expressions."""
        return f"fe({self.name})"

    @property
    def named_levels(self) -> pd.Index:
        return self.levels.set_names([factor.code for factor in self.factors])

    @property
    def columns(self) -> list[str]:
        return [name for factor in self.factors for name in factor.columns]

    def labels(self, table: Table) -> Labels:
        """Return the labels that occur, in order."""
        parts = [_labels(factor, table) for factor in self.factors]
        codes, levels = parts[0]
        for more, others in parts[1:]:
            codes, cells = pd.factorize(codes * len(others) + more, sort=True)
            left, right = levels[cells // len(others)], others[cells % len(others)]
            levels = pd.MultiIndex.from_arrays(
                [*map(left.get_level_values, range(left.nlevels)), right]
            )
        return codes, levels

    def codes(self, table: Table, labels: Labels | None = None) -> Array:
        """Return each row's level. From the number of levels up, they were dropped or are new."""
        codes, found = labels or self.labels(table)
        if found is self.levels:
            return codes
        places = self.levels.get_indexer(found)
        if not self.equations:
            self._refuse_retyped(found[places < 0])
            return np.where(places < 0, len(self.levels) + np.arange(len(found)), places)[codes]
        if len(unseen := np.flatnonzero((places < 0) & ~found.isin(self.dropped))):
            rows = counted(np.isin(codes, unseen).sum())
            raise DataError(
                f"{self.name} is {listing(found[unseen])} in {rows}, for which the fit has no "
                "effect. Recode or drop those rows."
            )
        return np.where(places < 0, len(self.levels), places)[codes]

    def _refuse_retyped(self, new: pd.Index) -> None:
        """A label that only changed its type would silently lose its own random effect."""
        for i, factor in enumerate(self.factors if len(new) else ()):
            ours, theirs = self.levels.get_level_values(i), new.get_level_values(i)
            if is_numeric_dtype(ours) != is_numeric_dtype(theirs) and not theirs.isin(ours).any():
                numbers = [
                    pd.to_numeric(each.astype(str), errors="coerce") for each in (ours, theirs)
                ]
                if numbers[1].dropna().isin(numbers[0]).any():
                    raise DataError(
                        f"{factor.code} was fitted with labels such as {listing(ours[:1])}, but "
                        f"here has {listing(theirs[:1])}. Convert it with astype()."
                    )


def _labels(factor: Factor, table: Table) -> Labels:
    value: Any = table.columns[factor.columns[0]] if factor.bare else factor.evaluate(table)
    if isinstance(value, Coded):
        codes, present = pd.factorize(value.codes, sort=True)
        levels = pd.Index(value.levels, tupleize_cols=False)[present]
        if value.declared:
            return codes, levels
        order, levels = pd.factorize(levels, sort=True)
        return order[codes], levels
    if np.ndim(value) != 1:
        raise DataError(f"To give groups, {factor.code} must be one label per row.")
    codes, levels = pd.factorize(value, sort=True)
    return codes, pd.Index(levels)


def take_groupings(
    formulas: Mapping[str, Formula], scope: Mapping[str, Any], bind: Callable[[str], Factor]
) -> tuple[dict[str, Formula], tuple[Grouping, ...]]:
    """Return the formulas without their ``fe()`` terms, and those. The user's own ``fe`` stays."""
    found: dict[tuple[str, ...], list[str]] = {}
    rest = dict(formulas)
    for equation, formula in formulas.items() if not callable(scope.get("fe")) else ():
        own = [t for t in formula.terms if any("fe" in parse_expression(code).calls for code in t)]
        rest[equation] = replace(formula, terms=tuple(t for t in formula.terms if t not in own))
        for term in own:
            found.setdefault(_variables(term), []).append(equation)
    groupings = (Grouping(tuple(map(bind, codes)), tuple(names)) for codes, names in found.items())
    return rest, tuple(groupings)


def _variables(term: tuple[str, ...]) -> tuple[str, ...]:
    call: Any = ast.parse(term[0], mode="eval").body
    if len(term) > 1 or parse_expression(term[0]).head != "fe" or call.keywords or not call.args:
        raise DataError(
            f"In {':'.join(term)!r}, fe() must be a term of its own: + fe(g), or + fe(g, h) for "
            "each pair of levels. For a slope in each level, write x:C(g)."
        )
    return tuple(map(ast.unparse, call.args))


def terms_of(groupings: Sequence[Grouping], family: Family) -> tuple[Term, ...]:
    """Lay out the effects of groupings that have their levels."""
    return tuple(
        Term(i, family.position(name), len(each.levels))
        for i, each in enumerate(groupings)
        for name in each.equations
    )
