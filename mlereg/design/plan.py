"""A model's specification, checked and bound to a frame's columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real

import numpy as np

from mlereg.design.arguments import (
    CENSOR,
    LIMITS,
    TRUNCATE,
    WEIGHTS,
    argument_key,
    constant_name,
    table_arguments,
)
from mlereg.design.groupings import Grouping, take_groupings
from mlereg.design.observed import read_observed
from mlereg.design.random_terms import random_groupings
from mlereg.design.selection import Selection
from mlereg.design.smooths import with_smooths_last
from mlereg.errors import DataError, counted, listing
from mlereg.families.base import LOCATION, SELECT, TRIALS, ZERO, Family
from mlereg.formula.binding import bind, snapshot
from mlereg.formula.factors import Factor
from mlereg.formula.parsing import Formula
from mlereg.frames.alignment import Frame
from mlereg.frames.columns import Table
from mlereg.frames.reading import Reading, select_rows

RESPONSE = "~"  # the response's key beside the factors' codes


@dataclass(frozen=True)
class Options:
    """The model keywords that concern rows."""

    trials: object = None
    censor: object = None
    truncate: object = None
    freq_weights: object = None
    var_weights: object = None
    prob_weights: object = None
    subset: object = None
    missing: str = "drop"


@dataclass(frozen=True)
class Plan:
    """What to read, and how to tell which rows count.

    Attributes
    ----------
    formulas
        By equation. One that is absent is a constant.
    variables
        For each of the factors' columns: a column's name, a Series or an array.
    scope
        What a ``subset`` query takes from the caller.
    """

    family: Family
    formulas: Mapping[str, Formula]
    response: Factor
    factors: dict[str, Factor]
    variables: Mapping[str, object]
    options: Options
    scope: Mapping[str, object] = field(default_factory=dict)
    selection: Selection | None = None
    groupings: tuple[Grouping, ...] = ()
    random_groupings: tuple[Grouping, ...] = ()

    def __post_init__(self) -> None:
        for equation, formula in self.formulas.items():
            grouped = any(equation in each.equations for each in self.groupings)
            if equation not in self.family.equations and (grouped or not formula.is_constant):
                raise DataError(
                    f"The {self.family.name} family has no {equation} parameter for "
                    f"{formula.text!r} to model. Choose a family that has one."
                )

    @classmethod
    def from_formulas(
        cls,
        family: Family,
        formulas: Mapping[str, Formula],
        frame: Frame,
        options: Options,
        scope: Mapping[str, object],
    ) -> Plan:
        variables: dict[str, object] = {}
        response = bind(str(formulas[LOCATION].response), frame, scope, variables)
        own = partial(bind, frame=frame, scope=scope, sources=variables)
        formulas, groupings = take_groupings(formulas, scope, own)
        codes = dict.fromkeys(code for formula in formulas.values() for code in formula.codes)
        factors = {code: bind(code, frame, scope, variables) for code in codes}
        formulas = {name: with_smooths_last(each, factors) for name, each in formulas.items()}
        # Keep only the names that a query refers to, since the scope may have to travel.
        names = re.findall(r"@(\w+)", options.subset) if isinstance(options.subset, str) else ()
        queried = {name: snapshot(scope[name]) for name in names if name in scope}
        selection, random = None, random_groupings(formulas, own)
        if chooser := formulas.get(SELECT):
            indicator = bind(str(chooser.response), frame, scope, variables)
            selection = Selection.of(indicator, chooser.codes, (*groupings, *random))
        parts = family, formulas, response, factors, variables, options, queried
        return cls(*parts, selection, groupings, random)

    @property
    def expressions(self) -> dict[str, Factor]:
        return {RESPONSE: self.response, **self.factors}

    def tables(self, table: Table) -> dict[str, Table]:
        """Return the rows that each expression is evaluated on, if there are any."""
        tables = dict.fromkeys(self.expressions, table)
        if self.selection is not None:
            seen = table.take(np.flatnonzero(self.selection.flags(table)))
            tables |= {code: seen for code in tables if code not in self.selection.codes}
        return {code: rows for code, rows in tables.items() if len(rows)}

    @cached_property
    def arguments(self) -> dict[str, object]:
        """The weights, limits and constants that were given."""
        options, family = self.options, self.family
        given = {name: getattr(options, name) for name in WEIGHTS}
        for name, keys in (("censor", CENSOR), ("truncate", TRUNCATE)):
            pair = (None, None) if getattr(options, name) is None else getattr(options, name)
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise DataError(f"{name} must be a pair (left, right), as in {name}=(0, None).")
            for key, limit in zip(keys, pair, strict=True):
                if isinstance(limit, Real) and np.isnan(float(limit)):
                    raise DataError(f"A limit of {name} is NaN. Use None for no limit.")
                given[key] = float(limit) if isinstance(limit, Real) else limit
        given |= {constant_name(column): column for column in family.columns}
        if (trials := options.trials) is not None:
            given[TRIALS] = float(trials) if isinstance(trials, Real) else trials
        given = {key: value for key, value in given.items() if value is not None}
        if options.missing not in ("drop", "raise", "none"):
            raise DataError(f"missing must be 'drop' or 'raise', not {options.missing!r}.")
        if "freq_weights" in given and "prob_weights" in given:
            raise DataError("Give freq_weights or prob_weights, not both.")
        if "var_weights" in given and not family.has_role("spread"):
            raise DataError(
                f"var_weights divide the variance, which the {family.name} family cannot do "
                "alone. Use freq_weights, or an offset() in the formula."
            )
        if family.support.discrete and given.keys() & set(CENSOR):
            raise DataError(f"censor= needs a continuous family, and {family.name} is discrete.")
        if given.keys() & set(TRUNCATE):
            _refuse_truncation(family, TRUNCATE[0] in given)
        return given

    @cached_property
    def sources(self) -> dict[str, object]:
        """What gives each column of the table. A limit that is one number needs no column."""
        given = self.arguments.items()
        per_row = {argument_key(k): v for k, v in given if k in WEIGHTS or not isinstance(v, float)}
        return {**self.variables, **per_row}

    def read(self, frame: Frame) -> Reading:
        """Return the rows of `frame` that enter the likelihood."""
        subset = self.options.subset
        rows = None if subset is None else select_rows(frame, subset, self.scope)
        limits = [key for key in map(argument_key, LIMITS) if key in self.sources]
        parts = self.sources, self.response, self.factors, self.selection
        reading = read_observed(frame, *parts, rows, limits)
        if limits and (table := self.tables(reading.table).get(RESPONSE)):
            self._require_limits(table)
        if reading.missing and self.options.missing != "drop":
            raise DataError(
                f"Values are missing: {describe_missing(reading.missing)}. "
                "Pass missing='drop' to leave those rows out."
            )
        return reading

    def _require_limits(self, table: Table) -> None:
        for name, limit in table_arguments(table).items():
            if len(rows := table.index[np.isnan(limit)]):
                (argument, side), source = name.split(), self.sources[argument_key(name)]
                column = f" {source!r}" if isinstance(source, str) else ""
                raise DataError(
                    f"The {side} limit{column} of {argument}= is NaN in {counted(len(rows))} "
                    f"({listing(rows, 3)}), which could mean no limit or an unknown one. Write "
                    f"infinity for no limit, as in .fillna({'-' * (side == 'left')}np.inf), or "
                    "leave those rows out with subset=."
                )


def _refuse_truncation(family: Family, from_left: bool) -> None:
    causes = {
        "has too few outcomes; use subset=": family.support.binary or family.support.categories,
        "has no likelihood under quasi=True, which truncation needs": family.quasi,
        "would lose selected rows alone. Use censor=, or no limit": SELECT in family.equations,
        "has no zeros left to model. Drop zero= or hurdle=": ZERO in family.equations and from_left,
    }
    for cause in (cause for cause, applies in causes.items() if applies):
        raise DataError(f"The {family.name} family cannot be truncated: it {cause}.")


def describe_missing(missing: Mapping[str, int]) -> str:
    return ", ".join(f"{name} in {counted(count)}" for name, count in missing.items())
