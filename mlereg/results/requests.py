"""Resolve the rows and per-row arguments that a prediction is asked for, and label its answer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.arrays import EXOG, new_frame
from mlereg.design.new_rows import Needs, NewRows, read_new
from mlereg.errors import DataError, NotApplicableError, nearest
from mlereg.families.base import LOCATION
from mlereg.frames.alignment import Alignment
from mlereg.frames.reading import as_frame, is_dask
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import LISTS, Quantity
from mlereg.results.specification import RegressionSpecification

# The keywords that give new rows' further matrices, with their defaults.
MATRICES = dict.fromkeys(key for name, key in EXOG.items() if name != LOCATION)


def rows_for(
    spec: RegressionSpecification, new: Any, needs: Needs, arrays: Mapping[str, Any] | None = None
) -> NewRows:
    """Read new rows, or for None take the fitted ones."""
    design, arrays = spec.design, {**(arrays or {}), EXOG[LOCATION]: new}
    for name in arrays.keys() - EXOG.values():
        known = ["which", "q", "y", "latent", *EXOG.values()]
        raise TypeError(f"Unknown keyword {name!r}. {nearest(name, known)}")
    given = {name: arrays[key] for name, key in EXOG.items() if arrays.get(key) is not None}
    if np.isscalar(new):
        raise DataError(
            f"The first argument, exog, is a table of new rows, not {new!r}. Pass other "
            "arguments by name, such as which=, nsim=, seed= or alpha=."
        )
    if not given:
        return NewRows(spec.table, spec.block, spec.table.index)
    if not design.from_arrays:
        if given.keys() - {LOCATION}:
            raise DataError("A formula model takes all its variables from one frame.")
        return read_new(design, as_frame(new), needs)
    if needs.response:
        raise NotApplicableError("Scoring new rows needs a model made from formulas.")
    if spec.exog_equation not in {LOCATION, *given}:
        given[spec.exog_equation] = given.pop(LOCATION, None)
    return read_new(design, new_frame(design, given, needs.equations), needs)


def whole_rows(
    spec: RegressionSpecification,
    new: Any = None,
    latent: bool = False,
    arrays: Mapping[str, Any] | None = None,
) -> NewRows:
    """Read all that the rows' distributions need."""
    return rows_for(spec, new, Needs(spec.design.every_equation, limits=not latent), arrays)


def on_rows(values: Any, name: str, spec: RegressionSpecification, new: Any, rows: NewRows) -> Any:
    """Align a column's name, a Series or an array with the usable rows."""
    if new is None:
        return spec.sample.alignment.series(values, name)
    frame = as_frame(new) if isinstance(values, str) else pd.DataFrame(index=rows.index)
    return Alignment(frame, rows.positions).series(values, name)


def per_row(quantity: Quantity, spec: RegressionSpecification, new: Any, rows: NewRows) -> Quantity:
    """Resolve a ``y=`` that has one value per row."""
    y = quantity.argument
    if y is None or (np.ndim(y) == 0 and not isinstance(y, str)):
        return quantity
    return replace(
        quantity, argument=on_rows(y, "y", spec, new, rows).to_numpy(float, na_value=np.nan)
    )


def predict_with(
    spec: RegressionSpecification,
    fitted: Fitted,
    new: Any,
    which: Any,
    q: Any,
    y: Any,
    latent: bool,
    arrays: Mapping[str, Any],
) -> Any:
    """Return one labelled value per row; see ``RegressionResults.predict``."""
    keyword, given = ("y", y) if isinstance(y, LISTS) else ("q", q)
    several = keyword == "y" or np.ndim(q) == 1
    values = list(given) if several else [given]
    if several and not (values and all(np.ndim(value) == 0 for value in values)):
        raise DataError(f"A list for {keyword}= needs one or more single values; got {given!r}.")
    quantities = [
        Quantity.of(fitted.design, which, latent=latent, **{"q": q, "y": y, keyword: value})
        for value in values
    ]
    if is_dask(new):
        from mlereg.partitioned.predict import predict_lazily

        lazy = predict_lazily(fitted, quantities, new)
        labels = dict(enumerate(map(str, values)))
        return lazy.rename(columns=labels) if several else lazy[0].rename(None)
    rows = rows_for(spec, new, quantities[0].needs, arrays)
    with np.errstate(all="ignore"):
        columns = [
            rows.spread(fitted.values(per_row(each, spec, new, rows), rows.block))
            for each in quantities
        ]
    if several:
        return pd.DataFrame(np.transpose(columns), rows.index, values)
    return pd.Series(columns[0], rows.index, copy=False)
