"""Read the rows that enter the likelihood."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.arguments import WEIGHTS, argument_key, table_arguments
from mlereg.design.selection import COMPLETE, Selection
from mlereg.errors import DataError, counted, listing
from mlereg.families.base import TRIALS
from mlereg.formula.factors import Factor
from mlereg.frames.alignment import Frame
from mlereg.frames.reading import Reading, read

_ROW_WEIGHTS = ("freq_weights", "prob_weights")


def read_observed(
    frame: Frame,
    sources: Mapping[str, object],
    response: Factor,
    factors: Mapping[str, Factor],
    selection: Selection | None,
    rows: Array | None = None,
    optional: Collection[str] = (),
) -> Reading:
    """Read the rows that have all they need, and count for something."""
    regressors = {name for factor in factors.values() for name in factor.columns}
    own = set(response.columns) - regressors

    def with_response(rows: Array | None) -> Reading:
        interval = response.head == "Interval"
        reading = read(frame, sources, rows, {*optional, *(own if interval else ())})
        if interval and len(reading.table):
            ends = np.array(response.evaluate(reading.table))
            reading = reading.keep(np.isfinite(ends[0]) | np.isfinite(ends[1]), response.code)
        return _counting(reading, (*WEIGHTS, TRIALS))

    if selection is None:
        return with_response(rows)
    # The indicator may ask whether the response is missing, as I(wage.notna()) does.
    everywhere = set(selection.indicator.columns) - own
    everywhere |= {name for code in selection.codes for name in factors[code].columns}
    everywhere |= {*map(argument_key, _ROW_WEIGHTS), *selection.columns}
    reading = read(frame, sources, rows, {*optional, *own}, unchecked=sources.keys() - everywhere)
    reading = _counting(reading, _ROW_WEIGHTS)
    places = np.arange(len(frame)) if reading.positions is None else reading.positions
    seen = selection.flags(reading.table)
    whole = with_response(places[seen])
    described = read(frame, {k: x for k, x in sources.items() if k not in own}, places)
    table = reading.table.assign({COMPLETE: np.isin(places, np.asarray(described.positions))})
    missing = Counter(reading.missing) + Counter(whole.missing)
    reading = replace(
        reading, table=table, missing=missing, dropped=reading.dropped + whole.dropped
    )
    return reading.keep(~seen | np.isin(places, np.asarray(whole.positions)))


def _counting(reading: Reading, names: Collection[str]) -> Reading:
    """Leave out the rows where one of these arguments is zero."""
    weights = {k: v for k, v in table_arguments(reading.table).items() if k in names}
    for name, each in weights.items():
        if (bad := ~((each >= 0) & (each < np.inf))).any():
            raise DataError(
                f"{name} must be finite and not negative, which fails in {counted(bad.sum())}, "
                f"with values such as {listing(np.unique(each[bad]), 3)}."
            )
    return reading.keep(np.minimum.reduce([*weights.values()]) > 0) if weights else reading
