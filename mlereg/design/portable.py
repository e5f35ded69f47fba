"""patsy's contrasts refuse to be pickled, so they travel as plain data."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import patsy

_KEY = "patsy class"


def freeze(value: Any) -> Any:
    """Return one of patsy's objects as a dict, and anything else as it is."""
    kind = type(value)
    if getattr(patsy, kind.__name__, None) is not kind:
        return value
    return {_KEY: kind.__name__, "state": dict(vars(value))}


def thaw(value: Any) -> Any:
    """Undo `freeze`."""
    if not (isinstance(value, dict) and _KEY in value):
        return value
    return revive(getattr(patsy, value[_KEY]), value["state"])


def revive(kind: Any, state: dict[str, Any]) -> Any:
    """Make an object from its attributes, as pickle would."""
    instance = kind.__new__(kind)
    vars(instance).update(state)
    return instance


def snapshot(value: Any) -> Any:
    """Copy a container of the caller's, so that editing it later does not change the model."""
    plain = isinstance(value, list | dict | set | np.ndarray | pd.Series | pd.DataFrame)
    return copy.deepcopy(value) if plain else value
