"""Per-row arguments: weights, limits, trials and a family's own columns."""

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import DataError, listing
from mlereg.families.base import TRIALS
from mlereg.frames.columns import Table, is_numeric

WEIGHTS = ("freq_weights", "var_weights", "prob_weights")
CENSOR = ("censor left", "censor right")
TRUNCATE = ("truncate left", "truncate right")
LIMITS = (*CENSOR, *TRUNCATE)
_COLUMN = "column "


def constant_name(column: str) -> str:
    """Return the name of the argument that gives one of a family's `columns`."""
    return column if column == TRIALS else _COLUMN + column


def argument_key(name: str) -> str:
    """Return the name under which a table holds a per-row argument."""
    return f"{name}="


def table_arguments(table: Table) -> dict[str, Array]:
    """Return a table's per-row arguments, as floats."""
    found = {}
    for key, column in table.columns.items():
        name = key.removesuffix("=")
        if name != key and (name in (*WEIGHTS, *LIMITS, TRIALS) or name.startswith(_COLUMN)):
            if len(column) and not is_numeric(column):
                example = listing(table.series(key).iloc[:1])
                raise DataError(f"{name} must be numbers, but holds {example}. Use pd.to_numeric.")
            found[name] = column.astype(float) if is_numeric(column) else np.zeros(0)
    return found


def with_whole_trials(table: Table) -> Table:
    """Round the trials of made-up rows, such as those at the means."""
    key = argument_key(TRIALS)
    return table.assign({key: table.numbers(key).round()}) if key in table.columns else table
