"""Resolve the rows and per-row arguments that a prediction is asked for, and label its answer."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.arrays import EXOG, new_frame
from mlereg.design.new_rows import Needs, NewRows, read_new
from mlereg.errors import DataError, NotApplicableError, nearest
from mlereg.families.base import LOCATION, SCALE
from mlereg.frames.alignment import Alignment
from mlereg.frames.reading import as_frame, is_dask
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import LISTS, Quantity


def rows_for(model: Any, new: Any, needs: Needs, **arrays: Any) -> NewRows:
    """Read new rows, or for None take the fitted ones."""
    design, arrays = model._design, arrays | {EXOG[LOCATION]: new}
    given = {name: x for name, key in EXOG.items() if (x := arrays.pop(key, None)) is not None}
    for name in arrays:
        raise TypeError(
            f"Unknown keyword {name!r}. "
            + nearest(name, ["which", "q", "y", "latent", *EXOG.values()])
        )
    if np.isscalar(new):
        raise DataError(
            f"The first argument, exog, is a table of new rows, not {new!r}. Pass other "
            "arguments by name, such as which=, nsim=, seed= or alpha=."
        )
    if not given:
        block, table = model._block, model._sample.table
        return NewRows(table, block, table.index)
    if not design.from_arrays:
        if given.keys() - {LOCATION}:
            raise DataError("A formula model takes all its variables from one frame.")
        return read_new(design, as_frame(new), needs)
    if needs.response:
        raise NotApplicableError("Scoring new rows needs a model made from formulas.")
    if model._exog_is_scale and SCALE not in given:
        given[SCALE] = given.pop(LOCATION, None)
    return read_new(design, new_frame(design, given, needs.equations), needs)


def on_rows(values: Any, name: str, model: Any, new: Any, rows: NewRows) -> Any:
    """Align a column's name, a Series or an array with the usable rows."""
    if new is None:
        return model._sample.alignment.series(values, name)
    frame = as_frame(new) if isinstance(values, str) else pd.DataFrame(index=rows.index)
    return Alignment(frame, rows.positions).series(values, name)


def per_row(quantity: Quantity, model: Any, new: Any, rows: NewRows) -> Quantity:
    """Resolve a ``y=`` that has one value per row."""
    y = quantity.argument
    if y is None or (np.ndim(y) == 0 and not isinstance(y, str)):
        return quantity
    return replace(
        quantity, argument=on_rows(y, "y", model, new, rows).to_numpy(float, na_value=np.nan)
    )


def predict(
    model: Any,
    fitted: Fitted,
    new: Any,
    which: Any,
    *,
    q: Any = None,
    y: Any = None,
    latent: bool = False,
    **arrays: Any,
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
        return (
            lazy.rename(columns=dict(enumerate(map(str, values))))
            if several
            else lazy[0].rename(None)
        )
    rows = rows_for(model, new, quantities[0].needs, **arrays)
    with np.errstate(all="ignore"):
        columns = [
            rows.spread(fitted.values(per_row(each, model, new, rows), rows.block))
            for each in quantities
        ]
    if several:
        return pd.DataFrame(np.transpose(columns), rows.index, values)
    return pd.Series(columns[0], rows.index, copy=False)
