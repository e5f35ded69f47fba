"""Rebuild models and results from their saved form."""

import pickle
from pathlib import Path
from typing import Any

from mlereg import storage
from mlereg.errors import DataError
from mlereg.handwritten import HandwrittenModel
from mlereg.models import Regression
from mlereg.presets import LocationModel, ScaleModel
from mlereg.results.base import Results

_MODELS: dict[str, Any] = {
    kind.__name__: kind for kind in (Regression, LocationModel, ScaleModel, HandwrittenModel)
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
    contents = fname.read() if hasattr(fname, "read") else Path(fname).read_bytes()
    try:
        state = pickle.loads(contents)
    except DataError:
        raise
    except (AttributeError, ImportError) as error:
        raise DataError(
            f"The saved fit uses a function that is not defined here ({error}). "
            "Define or import it as it was when the fit was saved, then load again."
        ) from error
    except (pickle.UnpicklingError, EOFError, ValueError, IndexError, KeyError) as error:
        raise DataError(f"{fname} is not a saved mlereg fit, or is cut short.") from error
    return state if isinstance(state, Results) else restore(state)


def restore(state: Any) -> Any:
    """Rebuild what `mlereg.storage` took apart. Pickles name this function, so it stays here."""
    if not (isinstance(state, dict) and "mlereg_format" in state):
        raise DataError("The file is not a saved mlereg fit.")
    if state["mlereg_format"] > storage.FORMAT:
        raise DataError(
            f"The fit was saved in format {state['mlereg_format']}, by a newer mlereg; this one "
            f"reads up to format {storage.FORMAT}. Upgrade mlereg."
        )
    model = _MODELS[state["model"]]._from_state(state)
    return (
        model._results_class(model, *storage.results_parts(state)) if "estimate" in state else model
    )
