"""The functions of a formula that keep what they learn from the fitted rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import patsy

from mlereg.derivatives import Array
from mlereg.errors import DataError, counted

# A user's transform can learn frequencies only from repeated rows.
_MOST_REPEATS = 5e7
# Gives the function that a formula calls for a class of stateful transforms.
stateful = patsy.stateful_transform


class Learnt(Protocol):
    """A `Transform`, or one of the user's stateful transforms, that has seen the fitted rows."""

    def transform(self, *args: Any, **kwargs: Any) -> Any: ...


class Transform:
    """One of the package's own. Both `learn` and `transform` take the formula's arguments."""

    @classmethod
    def learn(cls, frequencies: Array | None, /, *args: Any, **kwargs: Any) -> Learnt:
        """Learn from rows as if they were repeated by their `frequencies`."""
        raise NotImplementedError

    def learnt(self) -> dict[str, object]:
        """Return the attributes that the formula's arguments do not give again."""
        return dict(vars(self))


@dataclass(frozen=True)
class Center(Transform):
    """Subtract the fitted rows' mean. The moments of separate rows add."""

    count: float
    mean: Array
    squares: Array

    @classmethod
    def learn(cls, frequencies: Array | None, /, *args: Any, **kwargs: Any) -> Self:
        x = np.asarray(args[0], float)
        count = float(len(x) if frequencies is None else frequencies.sum())
        mean = np.average(x, axis=0, weights=frequencies)
        return cls(count, mean, count * np.average((x - mean) ** 2, axis=0, weights=frequencies))

    def __add__(self, other: Self) -> Self:
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / count
        squares = self.squares + other.squares + gap**2 * self.count * share
        return type(self)(count, self.mean + gap * share, squares)

    def transform(self, x: Any) -> Any:
        return x - self.mean


class Standardize(Center):
    """patsy's ``standardize``, whose standard deviation divides by n."""

    def transform(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Any:
        x = super().transform(x) if center else x
        return x / np.sqrt(self.squares / (self.count - ddof)) if rescale else x


class Scale(Center):
    """R's ``scale``: subtract `center`, then divide by the root mean square on n - 1.

    Either argument may be False, to skip its step, or the number to use.
    """

    def transform(self, x: Any, center: Any = True, scale: Any = True) -> Any:
        if isinstance(center, bool | np.bool_):
            center = self.mean if center else 0.0
        if isinstance(scale, bool | np.bool_):
            about_center = self.squares + self.count * (self.mean - center) ** 2
            scale = np.sqrt(about_center / (self.count - 1)) if scale else 1.0
        return (x - center) / scale


def transform_class(function: object) -> type | None:
    if isinstance(function, type) and issubclass(function, Transform):
        return function
    return getattr(function, "__patsy_stateful_transform__", None)


def repeats_of(frequencies: Array | None) -> Array | None:
    """Return the frequencies if they are whole, so that they stand for repeated rows."""
    return None if frequencies is None or (frequencies % 1).any() else frequencies


def learn_at_once(
    frequencies: Array | None, site: int, kind: type, args: Sequence[Any], kwargs: dict[str, Any]
) -> Learnt:
    """Make any transform from rows that are all at hand; see `mlereg.formula.factors.Learner`."""
    if issubclass(kind, Transform):
        return kind.learn(frequencies, *args, **kwargs)
    if (repeats := repeats_of(frequencies)) is not None:
        if repeats.sum() > _MOST_REPEATS:
            raise DataError(
                f"it would learn from the {counted(repeats.sum())} that freq_weights stand "
                "for. Compute its columns beforehand"
            )
        rows = np.repeat(np.arange(len(repeats)), repeats.astype(int))
        args = [np.asarray(a)[rows] if np.shape(a)[:1] == repeats.shape else a for a in args]
    transform: Any = kind()
    transform.memorize_chunk(*args, **kwargs)
    transform.memorize_finish()
    return transform


def revive(kind: Any, state: dict[str, Any]) -> Any:
    """Make an object from its attributes, as pickle would."""
    instance = kind.__new__(kind)
    vars(instance).update(state)
    return instance
