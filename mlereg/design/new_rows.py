"""Read the rows that a prediction is for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.arguments import LIMITS, WEIGHTS, argument_key
from mlereg.design.design import Design
from mlereg.design.observed import read_observed
from mlereg.design.random_terms import CONDITIONAL, MARGINAL, NONE, with_effects_as
from mlereg.design.selection import COMPLETE
from mlereg.errors import DataError, counted, warn
from mlereg.families.base import SCALE, TRIALS
from mlereg.formula.factors import Factor
from mlereg.frames.columns import Table
from mlereg.frames.reading import read
from mlereg.likelihood.block import Block


@dataclass(frozen=True)
class Needs:
    """What a prediction reads: some equations, and perhaps the limits, response and weights."""

    equations: Sequence[int]
    limits: bool = False
    response: bool = False
    weights: bool = False
    var_weights: bool = True
    constants: bool = True
    effects: str = CONDITIONAL


@dataclass(frozen=True)
class NewRows:
    """The usable rows, and their `positions` among all the rows in `index` (None: all)."""

    table: Table
    block: Block
    index: pd.Index
    positions: Array | None = None

    def spread(self, values: Array) -> Array:
        """Return one value per input row along the last axis, with NaN for unusable rows."""
        if self.positions is None:
            return values
        whole = np.full((*values.shape[:-1], len(self.index)), np.nan)
        whole[..., self.positions] = values
        return whole


def read_new(design: Design, frame: pd.DataFrame, needs: Needs) -> NewRows:
    """Apply the fitted design to `frame`."""
    sources: dict[str, Any] = {name: name for name in design.variables(needs.equations)}
    grouped = [name for each in design.needed_groupings(needs.equations) for name in each.columns]
    if needs.effects == CONDITIONAL:
        _require_groups(design, grouped, frame)
    if needs.effects != NONE:
        # Even integrated over, the effects of one level are shared by its simulated rows.
        optional = needs.effects == MARGINAL
        sources |= {name: name for name in grouped if not optional or _is_whole(frame, name)}
    scaled = needs.var_weights and SCALE in (design.family.equations[i] for i in needs.equations)
    for name, source in design.arguments.items():
        if name in WEIGHTS:
            wanted = scaled if name == "var_weights" else needs.weights
            if wanted and isinstance(source, str) and source in frame.columns:
                sources[argument_key(name)] = source
        elif (needs.limits if name in LIMITS else needs.constants) and not isinstance(
            source, float
        ):
            sources[argument_key(name)] = _column_for(name, source, frame)
    if needs.response:
        indicator = design.selection.indicator.columns if design.selection else ()
        sources |= {name: name for name in (*design.response.columns, *indicator)}
        reading = read_observed(frame, sources, design.response, design.factors, design.selection)
    else:
        reading = read(frame, sources)
    # A row can count once in an average, but its variance has no default.
    if scaled and "var_weights" in design.arguments and argument_key("var_weights") not in sources:
        column = design.arguments["var_weights"]
        cause = f"have no column {column!r}" if column else "have none of the array given"
        remedy = "Add that column." if column else "Fit with a column's name, and add that column."
        effect = "so whatever needs their variance is NaN"
        warn(f"The new rows {cause} for var_weights, {effect}. {remedy}")
        unknown = {argument_key("var_weights"): np.full(len(reading.table), np.nan)}
        reading = replace(reading, table=reading.table.assign(unknown))
    block, estimable = build(design, reading.table, needs)
    if not estimable.all():
        warn(
            f"The prediction is NaN for {counted((~estimable).sum())} that the fit cannot "
            f"determine, because {_why_undetermined(design)}."
        )
        reading, block = reading.keep(estimable), block.take(np.flatnonzero(estimable))
    return NewRows(reading.table, block, frame.index, reading.positions)


def _is_whole(frame: pd.DataFrame, name: str) -> bool:
    return name in frame.columns and not frame[name].isna().any()


def _require_groups(design: Design, names: list[str], frame: pd.DataFrame) -> None:
    if design.random and (absent := [name for name in names if name not in frame.columns]):
        raise DataError(
            f"The new rows have no column {absent[0]!r}, which gives each its own random effects. "
            "Add it, or pass effects='marginal' for levels at large, or 'zero' for a typical one."
        )


def _why_undetermined(design: Design) -> str:
    causes = {
        f"it left out {', '.join(design.omitted)} as collinear": design.omitted,
        f"its effects absorb {', '.join(design.spanned)}": design.spanned,
        "it dropped their levels": any(len(each.dropped) for each in design.groupings),
        "no fitted rows link their levels": len(design.groupings) > 1,
    }
    return ", or ".join(cause for cause, applies in causes.items() if applies)


def _column_for(name: str, source: str | None, frame: pd.DataFrame) -> str:
    """Return the column of new rows that holds a limit or a constant."""
    if name in LIMITS and source is None:
        raise DataError(
            f"The fit took its {name} limit from an array, so new rows have none. "
            "Fit with a column's name as the limit, or pass latent=True."
        )
    if name == TRIALS and source not in frame.columns:
        remedy = f"Add the column {source!r}" if source else "Fit with a column's name as trials="
        raise DataError(
            f"The new rows do not say how many trials they have. {remedy}; with 1 trial, the mean "
            "is the probability. which='location' needs no trials."
        )
    return str(source)


def described_rows(design: Design, table: Table) -> NewRows:
    """Under ``select=``, return those of the fitted rows whose outcome the fit can describe."""
    positions = np.flatnonzero(table.numbers(COMPLETE))
    part = table.take(positions)
    defined = [factor.defined_on(part) for factor in design.factors.values()]
    positions = positions[np.all([np.ones(len(part), bool), *defined], axis=0)]
    block, estimable = build(design, table.take(positions), Needs(design.every_equation, True))
    kept = np.flatnonzero(estimable)
    return NewRows(table.take(positions[kept]), block.take(kept), table.index, positions[kept])


def build(design: Design, table: Table, needs: Needs) -> tuple[Block, Array]:
    """Return the block for a table of complete rows, and which of them the fit determines."""
    codes = design.codes(needs.equations)
    require_rowwise([design.factors[code] for code in codes] + [design.response] * needs.response)
    if needs.response:
        wide = design.observed(table)
    else:
        limits = design.limits(table) if needs.limits else design.limits(table).unlimited
        wide = design.wide_block(table, limits, design.values(table, codes), needs.equations)
        wide = design.grouped(wide, table, needs.equations)
    return with_effects_as(design.narrow(wide), needs.effects), design.estimable(wide)


def require_rowwise(factors: Iterable[Factor]) -> None:
    for factor in factors:
        if not factor.rowwise:
            raise DataError(
                f"{factor.code} depends on the other rows, so on other rows it would change its "
                "meaning. Fit with center(x) or standardize(x), or compute the column beforehand."
            )
