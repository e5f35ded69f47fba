"""Predictions on a Dask frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.new_rows import read_new
from mlereg.errors import DataError
from mlereg.frames.alignment import Alignment
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity


def predict_lazily(fitted: Fitted, quantities: Sequence[Quantity], data: Any) -> Any:
    """Return a lazy frame, with a numbered column per quantity, that reads only what it needs."""
    design, arguments = fitted.design, [each.argument for each in quantities]
    if design.from_arrays or any(map(np.ndim, arguments)):
        raise DataError(
            "A Dask frame needs a model made from formulas, and y= as a number or a column's name."
        )

    def predictor(frame: pd.DataFrame) -> pd.DataFrame:
        rows, columns = read_new(design, frame, quantities[0].needs), []
        for quantity in quantities:
            if isinstance(quantity.argument, str):
                y = Alignment(frame, rows.positions).series(quantity.argument, "y")
                quantity = quantity.per_row(design, y)
            with np.errstate(all="ignore"):
                columns.append(rows.spread(fitted.values(quantity, rows.block)))
        return pd.DataFrame(np.transpose(columns), frame.index)

    predictor(pd.DataFrame(columns=data.columns))  # a missing column is reported now, not later
    named = [each for each in (*design.arguments.values(), *arguments) if isinstance(each, str)]
    named += [name for each in design.all_groupings for name in each.columns]
    wanted = {*design.variables(quantities[0].needs.equations), *named}
    columns = [name for name in data.columns if name in wanted] or list(data.columns[:1])
    return data[columns].map_partitions(predictor, meta=dict.fromkeys(range(len(arguments)), "f8"))
