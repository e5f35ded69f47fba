"""Saved fits: dicts, lists, strings, numbers and NumPy arrays, under a format number."""

import os
import pickle
import secrets
from pathlib import Path
from typing import Any

from mlereg.errors import DataError
from mlereg.storage.format import State, restore_sample, results_parts, results_state, sample_state
from mlereg.storage.migrations import from_format_1, unpickle
from mlereg.storage.values import PROTOCOL, decode, encode, finding_functions

__all__ = ["State", "restore_sample", "results_parts", "results_state", "sample_state"]

# Format 3 only adds keys, whose defaults describe the fits of format 2.
FORMAT = 3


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


def write(state: Any, target: Any) -> None:
    """Write to a file object, or replace the file at a path in one step."""
    if hasattr(target, "write"):
        pickle.dump(state, target, protocol=PROTOCOL)
        return
    path = Path(target).resolve()
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            pickle.dump(state, file, protocol=PROTOCOL)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(source: Any) -> Any:
    """Return what a path or a file object holds."""
    contents = source.read() if hasattr(source, "read") else Path(source).read_bytes()
    try:
        with finding_functions():
            return unpickle(contents)
    except DataError:
        raise
    except (pickle.UnpicklingError, EOFError, ValueError, IndexError, KeyError) as error:
        raise DataError(f"{source} is not a saved mlereg fit, or is cut short.") from error
