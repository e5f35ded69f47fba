"""What models and results are made of: a labelled face on a frozen record."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Self, cast

from mlereg import storage
from mlereg.loading import MODELS, restore
from mlereg.results.record import Fit, Specification


class Model:
    """The labelled face of a `Specification`. Saved files know its class by `saved_name`."""

    spec: Specification
    saved_name: str

    def __init_subclass__(cls, saved_as: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if saved_as:
            MODELS[saved_as], cls.saved_name = cls, saved_as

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


def method[F: Fit, **P, T](
    function: Callable[Concatenate[F, P], T],
) -> Callable[Concatenate[Any, P], T]:
    """Make a function of the record a method of the results, with its signature and docstring."""

    @wraps(function)
    def on_record(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return function(self._record, *args, **kwargs)

    return on_record


def figure[T](read: Callable[[Fit], T], doc: str) -> T:
    """Make a value of the record a read-only attribute of the results, with its type."""
    return cast("T", property(lambda self: read(self._record), doc=doc))
