"""Learn levels and contrasts, notice text that is not what it seems, and recode new rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import patsy

from mlereg.derivatives import Array
from mlereg.errors import DataError, counted, listing, warn
from mlereg.frames.columns import Coded

# Beyond this, a dense Hessian takes gigabytes and minutes.
MOST_COLUMNS = 5000
# So many labels show whether a column is numbers; a few numbers among them may be codes.
_LABELS_READ, _FEW_NUMBERS = 2000, 5

_NUMBER = re.compile(r"[\s(]*[-+\u2212]?[$€£]?\s*[.,]?\d[\d\s.,']*([eE][-+]?\d+)?\s*[%$€£]?[)\s]*")
_MARKERS = {"", ".", "..", "-", "--", "?", "n/a", "n.a.", "n.a", "#n/a", "missing", "null"}
_STATA_MARKERS = {f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"}
_MARKERS |= _STATA_MARKERS
# patsy's contrasts refuse to be pickled, so they travel as dicts with this key.
_KEY = "patsy contrast"
# Each contrast's constructor arguments, which it keeps under the same names.
_ARGUMENTS = {
    patsy.Treatment: ("reference",),
    patsy.Sum: ("omit",),
    patsy.Poly: ("scores",),
    patsy.Helmert: (),
    patsy.Diff: (),
    patsy.ContrastMatrix: ("matrix", "column_suffixes"),
}


@dataclass(frozen=True)
class Tally:
    """How often each label of a `Coded` occurs. Tallies of separate rows add."""

    labels: Coded
    counts: Array

    @classmethod
    def of(cls, labels: Coded) -> Tally:
        counts = np.bincount(labels.codes, minlength=len(labels.levels))
        return cls(replace(labels[[]], contrast=freeze(labels.contrast)), counts)

    def __add__(self, other: Tally) -> Tally:
        if len(self.counts) > 10 * MOST_COLUMNS and np.count_nonzero(self.counts) > MOST_COLUMNS:
            return self  # it will be refused; do not gather an identifier's every value
        counts = dict(zip(self.labels.levels, self.counts, strict=True))
        for level, count in zip(other.labels.levels, other.counts, strict=True):
            counts[level] = counts.get(level, 0) + count
        # Parts that list different levels do not agree on an order.
        declared = self.labels.declared and self.labels.levels == other.labels.levels
        labels = replace(self.labels, levels=list(counts), declared=declared)
        return Tally(labels, np.array(list(counts.values()), int))

    def settle(self, name: str, asked: bool = False) -> list[Any]:
        """Return the levels that occur, in order. Unless `asked` for, they may not be numbers."""
        labels = self.labels
        if not asked:
            refuse_disguised_numbers(name, labels, self.counts)
        present = np.flatnonzero(self.counts)
        if len(present) > MOST_COLUMNS:
            raise too_wide(f"{name} has {len(present):,} distinct values")
        levels = [labels.levels[i] for i in present]
        warn_of_lookalikes(name, levels)
        if labels.declared:
            return levels
        try:
            return sorted(levels)
        except TypeError:
            return sorted(levels, key=str)

    def contrast(self, name: str, levels: list[Any]) -> Any:
        """Return the contrast for the settled `levels`. Its positions count unused categories."""
        contrast = thaw(self.labels.contrast)
        listed = self.labels.levels if self.labels.declared else levels
        if isinstance(contrast, patsy.Poly) and np.shape(contrast.scores) == (len(listed),):
            return type(contrast)(np.asarray(contrast.scores)[positions_in(listed, levels)])
        if not isinstance(contrast, patsy.Treatment | patsy.Sum):
            return contrast
        chosen = contrast.reference if isinstance(contrast, patsy.Treatment) else contrast.omit
        if isinstance(chosen, Hashable) and (found := positions_in(listed, [chosen])[0]) >= 0:
            chosen = listed[found]
        elif isinstance(chosen, int) and -len(listed) <= chosen < len(listed):
            chosen = listed[chosen]
        else:
            return contrast
        if chosen not in levels:
            raise DataError(
                f"{name} singles out the level {chosen!r}, which no fitted row has. "
                f"Choose one of {listing(levels, 8)}."
            )
        return type(contrast)(chosen)


def too_wide(cause: str) -> DataError:
    return DataError(
        f"{cause}, which takes the design past the limit of {MOST_COLUMNS:,} columns. "
        "If it is an identifier, write fe(id), leave it out, or use it to cluster the errors. "
        "If it is a spline, give it fewer df or knots."
    )


def refuse_disguised_numbers(name: str, labels: Coded, counts: Array) -> None:
    """Refuse labels that are mostly numbers, which would otherwise get one dummy per value."""
    words = [level for level in labels.levels if isinstance(level, str)] if labels.intended else []
    # Categories were meant as such, unless a file's value labels replaced only some numbers.
    if labels.intended and not (words and any(isinstance(each, Real) for each in labels.levels)):
        return
    levels, counts = labels.levels[:_LABELS_READ], counts[:_LABELS_READ]
    text = [str(level) for level in levels]
    numeric = np.array([bool(_NUMBER.fullmatch(each)) for each in text], bool) & (counts > 0)
    marker = np.array([each.strip().lower() in _MARKERS for each in text], bool)
    by_rows = 2 * counts[numeric].sum() > counts[~marker].sum()
    by_values = numeric.sum() > _FEW_NUMBERS and 2 * numeric.sum() > np.count_nonzero(counts)
    if not (by_rows or by_values):
        return
    if words:
        raise DataError(
            f"{name!r} is a Categorical of mostly numbers and the label {listing(words, 3)}. "
            "Read the file with convert_categoricals=False in pd.read_stata or pd.read_spss, or "
            f"replace the label and use pd.to_numeric. For one dummy per value, write C({name})."
        )
    plain = np.array([bool(re.fullmatch(r"-?\d*\.?\d+", each)) for each in text], bool)
    culprits = next(m for m in (~numeric & (counts > 0), numeric & ~plain, numeric) if m.any())
    examples = listing([levels[i] for i in np.flatnonzero(culprits)], 3)
    stata = sorted(_STATA_MARKERS.intersection(map(str.strip, text)))
    hint = f" For Stata's extended missing values, that is na_values={['.', *stata]}." * bool(stata)
    raise DataError(
        f"{name!r} is text that is mostly numbers, with values such as {examples}. Convert it "
        "with pd.to_numeric(..., errors='coerce'), or read the file with pd.read_csv's decimal=, "
        f"thousands= or na_values=.{hint} For one dummy per value, write C({name})."
    )


def _plain_spelling(level: str) -> str:
    """Remove the differences that a reader would overlook."""
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", level)))
    plain = " ".join(visible.casefold().split())
    return plain.rstrip(".") or plain


def warn_of_lookalikes(name: str, levels: list[Any]) -> None:
    spellings = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            spellings[_plain_spelling(level)].append(level)
    if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
        warn(
            f"Levels of {name} differ only in case, spaces, a final period or how a letter is "
            f"encoded, and are fitted as distinct: {listing(alike, 8)}. To merge them, use "
            '.str.normalize("NFKC").str.strip(" .").str.lower(), or .replace().'
        )
    if markers := [level for key in spellings if key in _MARKERS for level in spellings[key]]:
        warn(
            f"{name} has the level {listing(markers)}, which is fitted as a category. "
            "If it marks missing values, read the file with pd.read_csv(..., na_values=...)."
        )


def _as_written(level: Any) -> Any:
    """Return a fraction that came as float32 as the decimal that it stood for."""
    if isinstance(level, float | np.floating) and abs(float(level)) < 2**23 and level % 1:
        return float(str(np.float32(level))) if float(np.float32(level)) == level else level
    return level


def positions_in(levels: list[Any], wanted: list[Any]) -> Array:
    """Return each wanted label's position in `levels`, or -1. A float32 0.2 is 0.2."""
    exact = {level: i for i, level in enumerate(levels)}
    if all(label in exact for label in wanted):
        return np.array([exact[label] for label in wanted], np.intp)
    written = {_as_written(level): i for level, i in exact.items()}
    return np.array([exact.get(x, written.get(_as_written(x), -1)) for x in wanted], np.intp)


def recode(name: str, labels: Coded, levels: list[Any]) -> Array:
    """Return each row's position in the fitted `levels`."""
    if labels.levels == levels:
        return labels.codes
    codes = positions_in(levels, labels.levels)[labels.codes]
    if (unseen := codes < 0).any():
        values = [labels.levels[i] for i in np.unique(labels.codes[unseen])]
        raise DataError(
            f"{name} is {listing(values)} in {counted(unseen.sum())}, but the fitted data had "
            f"only {listing(levels, 8)}. Recode or drop those rows."
        )
    return codes


def frozen(kind: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the plain form of the contrast ``patsy.<kind>(**arguments)``."""
    return {_KEY: kind, "arguments": arguments}


def freeze(value: Any) -> Any:
    """Return one of patsy's contrasts as a dict, and anything else as it is."""
    if (kind := type(value)) not in _ARGUMENTS:
        return value
    return frozen(kind.__name__, {name: getattr(value, name) for name in _ARGUMENTS[kind]})


def thaw(value: Any) -> Any:
    """Undo `freeze`."""
    if not (isinstance(value, dict) and _KEY in value):
        return value
    return getattr(patsy, value[_KEY])(**value["arguments"])
