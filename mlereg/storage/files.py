"""Write and read the file that holds a state."""

import os
import pickle
import secrets
from pathlib import Path
from typing import Any

from mlereg.errors import DataError
from mlereg.storage.migrations import unpickle
from mlereg.storage.values import PROTOCOL, finding_functions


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
