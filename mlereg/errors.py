"""The errors and the warning that users see."""

import inspect
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any, SupportsFloat


class DataError(ValueError):
    """The input cannot be modelled as given."""


class FitError(RuntimeError):
    """No maximum was found, or none exists.

    Attributes
    ----------
    params : pandas.Series or None
        The last iterate. It is not an estimate.
    """

    def __init__(self, message: str, params: Any = None) -> None:
        super().__init__(message)
        self.params = params


class NotApplicableError(DataError, NotImplementedError, AttributeError):
    """A method has no valid answer for this fit.

    It is an AttributeError too, so that table makers, which probe results with
    ``hasattr``, leave the statistic out.
    """


class DataWarning(UserWarning):
    """The result is right for the data as read, but the data may not be as meant."""


def warn(message: str) -> None:
    """Issue a `DataWarning` that points at the user's line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] == "mlereg":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


def listing(items: Iterable[Any], most: int = 5) -> str:
    """Quote the first few items for a message, and count the others. Pass them all."""
    items = items if isinstance(items, Collection) else list(items)
    shown = [repr(item.item() if hasattr(item, "item") else item) for item in islice(items, most)]
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(shown) + more


def counted(count: SupportsFloat, noun: str = "row") -> str:
    """Write a count with its noun: '1 row', '2,000 rows'."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def nearest(name: Any, known: Iterable[Any]) -> str:
    """Suggest the known name that is closest to a misspelt one."""
    folded = {str(each).strip().casefold(): each for each in known}
    close = get_close_matches(str(name).strip().casefold(), folded, n=1)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    return f"The choices are {listing(folded.values(), 16)}." if folded else "There are none."
