"""What every model is: a specification, under a name by which saved files know its class."""

import copy
from typing import Any, Self

from mlereg import storage
from mlereg.loading import restore
from mlereg.results.record import Specification


class Model:
    """The labelled face of a `Specification`."""

    spec: Specification
    saved_name: str

    @classmethod
    def from_spec(cls, spec: Specification) -> Self:
        # statsmodels' constructor is skipped: it would scan the data again, and run an SVD.
        model = cls.__new__(cls)
        model.spec = spec
        return model

    @property
    def weighting(self) -> str | None:
        """'freq_weights', 'prob_weights' or None."""
        return self.spec.weighting

    def state(self) -> storage.State:
        return {"model": self.saved_name} | self.spec.state()

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (storage.portable(self.state()),)

    def __copy__(self) -> Self:
        twin = self.from_spec(self.spec)
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)  # a specification never changes
