"""Predictions on a Dask frame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.new_rows import NewRows, read_new
from mlereg.errors import DataError
from mlereg.frames.alignment import Alignment
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity


class _Predictor:
    def __init__(self, fitted: Fitted, quantities: Sequence[Quantity]) -> None:
        self.fitted, self.quantities = fitted, quantities

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        rows = read_new(self.fitted.design, frame, self.quantities[0].needs)
        columns = [self._column(each, frame, rows) for each in self.quantities]
        return pd.DataFrame(np.transpose(columns), frame.index)

    def _column(self, quantity: Quantity, frame: pd.DataFrame, rows: NewRows) -> Any:
        if isinstance(quantity.argument, str):
            y = Alignment(frame, rows.positions).series(quantity.argument, "y")
            quantity = replace(quantity, argument=y.to_numpy(float, na_value=np.nan))
        with np.errstate(all="ignore"):
            return rows.spread(self.fitted.values(quantity, rows.block))


def predict_lazily(fitted: Fitted, quantities: Sequence[Quantity], data: Any) -> Any:
    """Return a lazy frame, with a numbered column per quantity, that reads only what it needs."""
    design, arguments = fitted.design, [each.argument for each in quantities]
    if design.from_arrays or any(map(np.ndim, arguments)):
        raise DataError(
            "A Dask frame needs a model made from formulas, and y= as a number or a column's name."
        )
    predictor = _Predictor(fitted, quantities)
    predictor(pd.DataFrame(columns=data.columns))  # a missing column is reported now, not later
    named = [each for each in (*design.arguments.values(), *arguments) if isinstance(each, str)]
    wanted = {*design.variables(quantities[0].needs.equations), *named}
    columns = [name for name in data.columns if name in wanted] or list(data.columns[:1])
    return data[columns].map_partitions(predictor, meta=dict.fromkeys(range(len(arguments)), "f8"))
