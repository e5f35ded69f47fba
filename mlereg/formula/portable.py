"""patsy's contrasts refuse to be pickled, so they travel as plain data."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import patsy

_KEY = "patsy contrast"
# Each contrast's constructor arguments, which it keeps under the same names.
_ARGUMENTS = {
    patsy.Treatment: ("reference",),
    patsy.Sum: ("omit",),
    patsy.Poly: ("scores",),
    patsy.Helmert: (),
    patsy.Diff: (),
    patsy.ContrastMatrix: ("matrix", "column_suffixes"),
}
# Gives the function that a formula calls for a class of stateful transforms.
stateful = patsy.stateful_transform


def frozen(kind: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the plain form of the contrast ``patsy.<kind>(**arguments)``."""
    return {_KEY: kind, "arguments": arguments}


def freeze(value: Any) -> Any:
    """Return one of patsy's contrasts as a dict, and anything else as it is."""
    if (kind := type(value)) not in _ARGUMENTS:
        return value
    return frozen(kind.__name__, {name: getattr(value, name) for name in _ARGUMENTS[kind]})


def thaw(value: Any) -> Any:
    """Undo `freeze`."""
    if not (isinstance(value, dict) and _KEY in value):
        return value
    return getattr(patsy, value[_KEY])(**value["arguments"])


def revive(kind: Any, state: dict[str, Any]) -> Any:
    """Make an object from its attributes, as pickle would."""
    instance = kind.__new__(kind)
    vars(instance).update(state)
    return instance


def snapshot(value: Any) -> Any:
    """Copy a container of the caller's, so that editing it later does not change the model."""
    plain = isinstance(value, list | dict | set | np.ndarray | pd.Series | pd.DataFrame)
    return copy.deepcopy(value) if plain else value
