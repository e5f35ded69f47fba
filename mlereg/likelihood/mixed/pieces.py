"""Cut rows into pieces that share no level, so that each has a small integral of its own."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from mlereg.derivatives import Array
from mlereg.families.outcome import Outcome
from mlereg.likelihood.block import BLOCK_ROWS, Block
from mlereg.likelihood.mixed.structure import Structure, units_of
from mlereg.linalg.matrix import Indicators, Runs

# A piece's further effects make a dense matrix, which at this size costs less than its rows.
_BORDER = 256


@dataclass(frozen=True)
class Piece:
    """Whole independent units, with their rows in order of the first grouping.

    Attributes
    ----------
    block, structure
        With the piece's own numbering of levels.
    rows, places
        The positions of its rows and of its effects among all.
    units, effect_units
        The unit of each row, and of each effect.
    """

    block: Block
    structure: Structure
    rows: Array
    places: Array
    units: Runs
    effect_units: Array
    _repeats: dict[int, Outcome] = field(default_factory=dict)

    def repeated(self, times: int) -> Outcome:
        """Return the outcome several times over."""
        if times not in self._repeats:
            self._repeats[times] = self.block.outcome.take(
                np.tile(np.arange(len(self.rows)), times)
            )
        return self._repeats[times]


def cut(block: Block, structure: Structure) -> list[Piece]:
    units, first = units_of(block), block.groups[0].codes
    row_units = units[0][first]
    order = np.argsort(row_units.astype(np.int64) * structure.sizes[0] + first)
    counts = np.bincount(row_units, minlength=max(each.max() for each in units) + 1)
    border = sum(np.bincount(units[f], minlength=len(counts)) for f in structure.groupings if f)
    before = counts.cumsum() - counts
    numbers = before // BLOCK_ROWS + (np.cumsum(border) - border) // _BORDER
    ends = np.unique([0, *before[1:][np.diff(numbers) > 0], len(block)])
    return [_piece(block, structure, row_units, order[a:b]) for a, b in pairwise(ends)]


def _piece(whole: Block, structure: Structure, row_units: Array, rows: Array) -> Piece:
    block, units = whole.take(rows), Runs.of(row_units[rows])
    groups: list[Indicators] = [leading := Runs.of(block.groups[0].codes)]
    levels, firsts = [block.groups[0].codes[leading.starts]], [leading.starts]
    for group in block.groups[1:]:
        present, first, codes = np.unique(group.codes, return_index=True, return_inverse=True)
        groups.append(Indicators(codes, None, np.arange(len(present))))
        levels.append(present)
        firsts.append(first)
    effects = list(zip(structure.groupings, structure.spans, strict=True))
    return Piece(
        replace(block, groups=tuple(groups)),
        replace(structure, sizes=tuple(map(len, levels))),
        rows,
        np.concatenate([levels[f] + span.start for f, span in effects]),
        units,
        np.concatenate([units.codes[firsts[f]] for f, _ in effects]),
    )
