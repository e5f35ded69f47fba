"""Progress bars, for long runs that someone is watching."""

import sys
from collections.abc import Iterable
from typing import Any

lazy from tqdm import tqdm

# A bar appears after a second, and goes when the run ends.
BAR: dict[str, Any] = {"delay": 1.0, "leave": False}


def watched() -> bool:
    """Whether this is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def progress(label: str, unit: str, steps: Iterable[Any]) -> Any:
    return tqdm(steps, desc=label, unit=unit, disable=not watched(), **BAR)
