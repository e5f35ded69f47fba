"""Predictions on a Dask frame."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.frames import column_of
from mlereg.design.new_rows import read_new
from mlereg.errors import DataError
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity


class _Predictor:
    def __init__(self, fitted: Fitted, quantity: Quantity) -> None:
        self.fitted, self.quantity = fitted, quantity

    def __call__(self, frame: pd.DataFrame) -> pd.Series:
        rows, quantity = read_new(self.fitted.design, frame, self.quantity.needs), self.quantity
        if isinstance(quantity.argument, str):
            y = column_of(frame, quantity.argument).to_numpy(float, na_value=np.nan)
            quantity = replace(
                quantity, argument=y if rows.positions is None else y[rows.positions]
            )
        with np.errstate(all="ignore"):
            return pd.Series(rows.spread(self.fitted.values(quantity, rows.block)), frame.index)


def predict_lazily(fitted: Fitted, quantity: Quantity, data: Any) -> Any:
    """Return a lazy Series that reads only the columns it needs."""
    design = fitted.design
    if design.from_arrays or np.ndim(quantity.argument):
        raise DataError(
            "A Dask frame needs a model made from formulas, and y= as a number or a column's name."
        )
    predictor = _Predictor(fitted, quantity)
    predictor(pd.DataFrame(columns=data.columns))  # a missing column is reported now, not later
    named = [
        each for each in (*design.arguments.values(), quantity.argument) if isinstance(each, str)
    ]
    wanted = {*design.variables(quantity.needs.equations), *named}
    columns = [name for name in data.columns if name in wanted] or list(data.columns[:1])
    return data[columns].map_partitions(predictor, meta=(None, "f8"))
