"""Saving results, and shedding their rows."""

import copy
from typing import Any, Self

from mlereg import storage
from mlereg.loading import load, restore


class Stored:
    """A part of `mlereg.results.base.Results`."""

    model: Any

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write the fit, for `mlereg.load`. If that fails, an existing file stays as it was.

        Parameters
        ----------
        fname : path or binary file
        remove_data : bool, default False
            Whether to leave the rows out of the file. This object keeps them.

        Raises
        ------
        DataError
            If the fit uses a function that cannot be found again, or if with
            `remove_data` a formula or the family still needs the rows of a table.
        """
        saved = copy.copy(self) if remove_data else self
        if remove_data:
            saved.remove_data()
        storage.write(saved, fname)

    @classmethod
    def load(cls, fname: Any) -> Any:
        """Read a saved fit; see `mlereg.load`."""
        return load(fname)

    def remove_data(self) -> None:
        """Forget the rows. The fit still summarises, tests by Wald, and predicts new rows."""
        model, arguments = self.model._without_rows(), self._parts()
        vars(self).clear()
        type(self).__init__(self, model, *arguments)  # type: ignore[call-arg]

    def _parts(self) -> tuple[Any, ...]:
        """Return the constructor's arguments that hold no rows, after the model."""
        return self._estimate, self._covariance, self.use_t  # type: ignore[attr-defined]

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (storage.portable(storage.results_state(self)),)

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Only the labelled outputs can be edited; what lies beneath never changes.
        twin = copy.copy(self)
        for name in ("params", "bse"):
            vars(twin).pop(name, None)
        twin.model = copy.deepcopy(self.model, memo)
        return twin
