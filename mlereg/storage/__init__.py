"""Saved fits: dicts, lists, strings, numbers and NumPy arrays, under a format number."""

from typing import Any

from mlereg.errors import DataError
from mlereg.storage.files import read, write
from mlereg.storage.format import State, restore_sample, results_parts, results_state, sample_state
from mlereg.storage.migrations import from_format_1
from mlereg.storage.values import decode, encode

__all__ = [
    "FORMAT",
    "State",
    "current",
    "portable",
    "read",
    "restore_sample",
    "results_parts",
    "results_state",
    "sample_state",
    "write",
]

FORMAT = 2


def portable(state: State) -> State:
    """Number the state and make it plain data, or refuse what another process could not find."""
    return {"mlereg_format": FORMAT} | encode(state)


def current(saved: Any) -> State:
    """Undo `portable`, for this format or an earlier one."""
    if not (isinstance(saved, dict) and "mlereg_format" in saved):
        raise DataError("The file is not a saved mlereg fit.")
    if (number := saved["mlereg_format"]) > FORMAT:
        raise DataError(
            f"The fit was saved in format {number}, by a newer mlereg; this one "
            f"reads up to format {FORMAT}. Upgrade mlereg."
        )
    return from_format_1(saved) if number == 1 else decode(saved)
