"""Rebuild models and results from their saved form."""

from typing import Any

from mlereg import storage
from mlereg.storage.values import finding_functions

# The classes of models, by the names that files know them by.
MODELS: dict[str, Any] = {}


def load(fname: Any) -> Any:
    """Read a fit that ``save`` wrote.

    The file is a pickle and holds formulas, and both can run any code: load only
    files that you trust.

    Parameters
    ----------
    fname : path or binary file

    Returns
    -------
    Results

    Raises
    ------
    DataError
        If the file is not a saved fit, or has a newer format.

    Examples
    --------
    >>> fit.save("income.fit")
    >>> mlereg.load("income.fit").params.equals(fit.params)
    True
    """
    saved = storage.read(fname)
    return saved if hasattr(saved, "llf") else restore(saved)


def restore(saved: Any) -> Any:
    """Rebuild what `mlereg.storage` took apart. Pickles name this function, so it stays here."""
    with finding_functions():
        state = storage.current(saved)
        model = MODELS[state["model"]]._from_state(state)
    return model._results(*storage.results_parts(state)) if "estimate" in state else model
