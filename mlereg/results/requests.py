"""Resolve the rows and per-row arguments that a prediction is asked for, and label its answer."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.arrays import ARGUMENTS, new_frame
from mlereg.design.frames import aligned, as_frame, is_dask
from mlereg.design.groups import labels_of
from mlereg.design.new_rows import Needs, NewRows, read_new
from mlereg.errors import DataError, NotApplicableError, nearest
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity


def rows_for(model: Any, new: Any, needs: Needs, **arrays: Any) -> NewRows:
    """Read new rows, or for None take the fitted ones."""
    design, given = model._design, [new, *(arrays.pop(name, None) for name in ARGUMENTS[1:])]
    for name in arrays:
        raise TypeError(
            f"Unknown keyword {name!r}. {nearest(name, ['which', 'q', 'y', 'latent', *ARGUMENTS])}"
        )
    if all(each is None for each in given):
        block, table = model._block, model._sample.table
        return NewRows(table, block, table.index)
    if not design.from_arrays:
        if any(each is not None for each in given[1:]):
            raise DataError("A formula model takes all its variables from one frame.")
        return read_new(design, as_frame(new), needs)
    if needs.response:
        raise NotApplicableError("Scoring new rows needs a model made from formulas.")
    if model._exog_is_scale and given[1] is None:
        given[:2] = None, new
    return read_new(design, new_frame(design, given, needs.equations), needs)


def on_rows(values: Any, name: str, model: Any, new: Any, rows: NewRows) -> Any:
    """Align a column's name, a Series or an array with the usable rows."""
    if new is None:
        return labels_of(values, model._sample.frame, model._sample.positions, rows.index, name)
    frame = as_frame(new) if isinstance(values, str) else pd.DataFrame(index=rows.index)
    values = pd.Series(aligned(values, frame, name)).array
    return values if rows.positions is None else values[rows.positions]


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
    if np.ndim(q) == 1:
        columns = {
            each: predict(model, fitted, new, which, q=each, latent=latent, **arrays) for each in q
        }
        if is_dask(new):
            return new.assign(**{str(key): value for key, value in columns.items()})[
                list(map(str, columns))
            ]
        return pd.DataFrame(
            {key: value.to_numpy() for key, value in columns.items()}, columns[q[0]].index
        )
    quantity = Quantity.of(fitted.design, which, q, y, latent)
    if is_dask(new):
        from mlereg.partitioned.predict import predict_lazily

        return predict_lazily(fitted, quantity, new)
    rows = rows_for(model, new, quantity.needs, **arrays)
    with np.errstate(all="ignore"):
        values = fitted.values(per_row(quantity, model, new, rows), rows.block)
    return pd.Series(rows.spread(values), rows.index, copy=False)
