"""A model's specification, checked and bound to a frame's columns."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.response import CENSOR, TRUNCATE
from mlereg.errors import DataError, counted, listing
from mlereg.families.base import LOCATION, Family
from mlereg.formula.binding import bind, snapshot
from mlereg.formula.factors import Factor
from mlereg.formula.parsing import Formula
from mlereg.frames.alignment import Frame
from mlereg.frames.columns import Table, is_numeric
from mlereg.frames.reading import Reading, read, select_rows

WEIGHTS = ("freq_weights", "var_weights", "prob_weights")
ARGUMENTS = (*WEIGHTS, *CENSOR, *TRUNCATE)
RESPONSE = "~"  # the response's key beside the factors' codes


@dataclass(frozen=True)
class Options:
    """The model keywords that concern rows."""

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

    def __post_init__(self) -> None:
        for equation, formula in self.formulas.items():
            if not (equation in self.family.equations or formula.is_constant):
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
    ) -> "Plan":
        variables: dict[str, object] = {}
        response = bind(str(formulas[LOCATION].response), frame, scope, variables)
        codes = dict.fromkeys(code for formula in formulas.values() for code in formula.codes)
        factors = {code: bind(code, frame, scope, variables) for code in codes}
        # Keep only the names that a query refers to, since the scope may have to travel.
        names = re.findall(r"@(\w+)", options.subset) if isinstance(options.subset, str) else ()
        queried = {name: snapshot(scope[name]) for name in names if name in scope}
        return cls(family, formulas, response, factors, variables, options, queried)

    @property
    def expressions(self) -> dict[str, Factor]:
        return {RESPONSE: self.response, **self.factors}

    @cached_property
    def arguments(self) -> dict[str, object]:
        """The weights and limits that were given, by their keys in a table."""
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
        if family.support.binary and given.keys() & set(TRUNCATE):
            raise DataError(f"The {family.name} family cannot be truncated; use subset=.")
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
        limits = [key for key in map(argument_key, (*CENSOR, *TRUNCATE)) if key in self.sources]
        reading = read_observed(frame, self.sources, self.response, self.factors, rows, limits)
        if limits:
            self._require_limits(reading.table)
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


def read_observed(
    frame: Frame,
    sources: Mapping[str, object],
    response: Factor,
    factors: Mapping[str, Factor],
    rows: Array | None = None,
    optional: Collection[str] = (),
) -> Reading:
    """Read complete rows that have a response and a positive weight."""
    interval = response.head == "Interval"
    regressors = {name for factor in factors.values() for name in factor.columns}
    open_ends = set(response.columns) - regressors if interval else ()
    reading = read(frame, sources, rows, {*open_ends, *optional})
    if interval and len(reading.table):
        ends = np.array(response.evaluate(reading.table))
        reading = reading.keep(np.isfinite(ends[0]) | np.isfinite(ends[1]), response.code)
    weights = {k: v for k, v in table_arguments(reading.table).items() if k in WEIGHTS}
    for name, each in weights.items():
        if (bad := ~((each >= 0) & (each < np.inf))).any():
            raise DataError(
                f"{name} must be finite and not negative, which fails in {counted(bad.sum())}, "
                f"with values such as {listing(np.unique(each[bad]), 3)}."
            )
    return reading.keep(np.minimum.reduce([*weights.values()]) > 0) if weights else reading


def argument_key(name: str) -> str:
    """Return the name under which a table holds a per-row argument."""
    return f"{name}="


def table_arguments(table: Table) -> dict[str, Array]:
    """Return a table's weights and per-row limits, as floats."""
    found = {}
    for name in ARGUMENTS:
        if (column := table.columns.get(argument_key(name))) is not None:
            if len(column) and not is_numeric(column):
                example = listing(table.series(argument_key(name)).iloc[:1])
                raise DataError(f"{name} must be numbers, but holds {example}. Use pd.to_numeric.")
            found[name] = column.astype(float) if is_numeric(column) else np.zeros(0)
    return found


def describe_missing(missing: Mapping[str, int]) -> str:
    return ", ".join(f"{name} in {counted(count)}" for name, count in missing.items())
