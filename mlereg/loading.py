"""Rebuild models and results from their saved form."""

from typing import Any

from mlereg import storage
from mlereg.handwritten import HandwrittenModel
from mlereg.models import Regression
from mlereg.presets import LocationModel, ScaleModel
from mlereg.results.base import Results
from mlereg.storage.values import finding_functions

_MODELS: dict[str, Any] = {
    "Regression": Regression,
    "LocationModel": LocationModel,
    "ScaleModel": ScaleModel,
    "HandwrittenModel": HandwrittenModel,
}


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
    """
    saved = storage.read(fname)
    return saved if isinstance(saved, Results) else restore(saved)


def restore(saved: Any) -> Any:
    """Rebuild what `mlereg.storage` took apart. Pickles name this function, so it stays here."""
    with finding_functions():
        state = storage.current(saved)
        model = _MODELS[state["model"]]._from_state(state)
    return (
        model._results_class(model, *storage.results_parts(state)) if "estimate" in state else model
    )
