"""Starting values, from least squares on each row's own rough guess."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.families.base import LOCATION, SCALE
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.rank import grams
from mlereg.linalg.leverage import row_variances
from mlereg.linalg.roots import inverse_root

# The mean log of a squared standard normal, once a thousandth is added to guard the log.
_MEAN_LOG_SQUARE = -1.19
# Residuals below a trillionth of the response are rounding error.
_PERFECT = 1e-12**2
# A density with an edge may need a log scale this much wider, to cover every row.
WIDER = (1.0, 2.5, 5.0)
# The weight of a row that says nothing of the location.
_SILENT = 1e-6
# Random directions that suffice to tell the leverage in a wide design roughly.
_SKETCH = 32


class Starts:
    """Starting points in working coefficients. Each is made only when it is asked for.

    Attributes
    ----------
    grams, roots, ones, offsets
        For each equation: its cross-product per observation, a root of the inverse of its
        total, and the coefficients that come closest to a constant and to its offset.
    regressed
        The location's coefficients by least squares.
    limited
        Whether any row is censored or truncated.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.layout = likelihood, likelihood.layout
        self.linked, self._location = self.layout.linked, self.layout.position(LOCATION)
        count = len(self.layout.bases)
        first = likelihood.total(partial(_first_sums, self.layout), add_each)
        target, silent, self._size, total, self._squares, self.limited, *sums = first
        self.grams, self.roots = [gram / likelihood.size for gram in sums[:count]], []
        for gram in sums[:count]:
            self.roots.append(gram * np.nan if (root := inverse_root(gram)) is None else root)
        self.ones = [self.regress(i, sums[count + i]) for i in range(count)]
        self.offsets = [self.regress(i, sums[2 * count + i]) for i in range(count)]
        self._mean, i = total / self._size, self._location
        # Rows that say nothing of the location are left out, unless a level has no others.
        root = inverse_root(sums[i] - silent * (1 - _SILENT)) if np.any(silent) else None
        fitted = self.regress(i, target) if root is None else root @ (target @ root)
        self.regressed = fitted - self.offsets[i]

    def regress(self, equation: int, sums: Array) -> Array:
        return self.roots[equation] @ (sums @ self.roots[equation])

    def constant(self, equation: int, natural: float) -> Array:
        """Return the coefficients that come closest to one natural predictor for all rows."""
        level = self.linked.linear(equation, np.float64(natural))
        return level * self.ones[equation] - self.offsets[equation]

    def with_constant(self, point: Array, equation: int, natural: float) -> Array:
        moved = point.copy()
        moved[self.layout.spans[equation]] = self.constant(equation, natural)
        return moved

    @cached_property
    def neutral(self) -> Array:
        """The point at which only the cutpoints are not zero."""
        point = np.zeros(self.layout.width)
        point[self.layout.cuts] = [
            self.linked.family.parameters[i].starts[0] for i in self.linked.family.cuts
        ]
        return point

    def mean_predictor(self, point: Array, equation: int) -> float:
        own = point[self.layout.spans[equation]] + self.offsets[equation]
        return self.ones[equation] @ self.grams[equation] @ own

    def random_move(self, equation: int, generator: np.random.Generator) -> Array:
        """Return coefficients that move the predictor by about 1, in no particular direction."""
        root = self.roots[equation]
        size = np.sqrt(self.likelihood.size / max(len(root), 1))
        return root @ generator.normal(size=len(root)) * size

    def _dispersion(self, location: Array) -> float:
        rows = partial(row_dispersion, self.layout, location)
        return self.likelihood.total(lambda block: block.weigh(rows(block, 0.0)).sum())

    @cached_property
    def fits_perfectly(self) -> bool:
        """Whether the location explains a response that has a spread to within rounding."""
        family = self.linked.family
        if SCALE not in family.equations or family.support.discrete:
            return False
        return bool(self._dispersion(self.regressed) <= _PERFECT * self._squares)

    def greatest_leverage(self) -> float:
        """Return the most that one row decides its own location; roughly, for a wide design."""
        i = self._location
        root = self.roots[i]
        if len(root) > _SKETCH:
            root = root @ np.random.default_rng(0).normal(0, _SKETCH**-0.5, (len(root), _SKETCH))
        return self.likelihood.total(
            lambda block: block.weigh(row_variances(block.matrices[i], root)).max(), max
        )

    @property
    def locations(self) -> list[Array]:
        """The location's coefficients to try, the most promising first."""
        i = self._location
        usual = [self.regressed, self.constant(i, self._mean)]
        # Another link can make the rows' own guesses wild, as the inverse does near zero.
        # Every link takes a predictor of 1, whatever the response's range.
        return (
            [*usual[::-1], self.ones[i] - self.offsets[i]] if i in self.linked.relinked else usual
        )

    def __iter__(self) -> Iterator[Array]:
        for location in self.locations:
            yield from self.completed(location, sloped=location is self.regressed)
        # A shape that is held, or has an offset, may leave rows outside all those starts' support.
        if (equation := self.linked.family.widened_by) is not None:
            i, point = self.layout.position(equation), next(self.completed(self.locations[0]))
            level = self.linked.natural_one(i, self.mean_predictor(point, i))
            yield from (self.with_constant(point, i, float(level) + wider) for wider in WIDER)

    def best_first(self, points: Iterable[Array]) -> list[Array]:
        """Return the points that are in the domain, the highest first."""
        valued = [(self.likelihood(point, 0).value, point) for point in points]
        inside = [each for each in valued if np.isfinite(each[0])]
        return [point for _, point in sorted(inside, key=lambda each: -each[0])]

    def completed(
        self, location: Array, dispersion: float | None = None, sloped: bool = False
    ) -> Iterator[Array]:
        """Yield points with this location, and a scale that suits it or the `dispersion`."""
        family, parts = self.linked.family, {LOCATION: location}
        others = [name for name in family.equations if name not in (LOCATION, SCALE)]
        scales = self._scales(location, dispersion, sloped) if SCALE in family.equations else []
        for naturals in product(*(family.parameter(name).starts for name in others)):
            for name, natural in zip(others, naturals, strict=True):
                parts[name] = self.constant(family.position(name), natural)
            for level, parts[SCALE] in scales or [(-np.inf, np.zeros(0))]:
                shift = family.rough_centre(level) * (self._location not in self.linked.relinked)
                parts[LOCATION] = location - shift * self.ones[self._location]
                yield np.concatenate([parts[name] for name in family.equations])

    def _scales(
        self, location: Array, given: float | None, sloped: bool
    ) -> list[tuple[float, Array]]:
        """Return the scale's typical natural predictors, each with coefficients to try."""
        family, i = self.linked.family, self.layout.position(SCALE)
        dispersion = given or self._dispersion(location) / self._size
        level = family.rough_scale(dispersion)
        levels = [level + wider for wider in (0.0, *WIDER * family.numerical)]
        scales = [(each, self.constant(i, each)) for each in levels]
        if sloped and family.has_role("spread") and len(self.ones[i]) > 1:
            sums = self.likelihood.total(partial(_scale_sums, self.layout, location, dispersion))
            scales.insert(0, (level, self.regress(i, sums) - self.offsets[i]))
        return scales


def _first_sums(layout: Layout, block: Block) -> list[Any]:
    i, weights, outcome = layout.position(LOCATION), block.row_weights, block.outcome
    guess = layout.family_on(block).rough_location(outcome.y)
    linear, design, silent, own = (
        layout.linked.linear(i, guess),
        block.matrices[i],
        np.zeros(()),
        weights,
    )
    if (rows := _silent(layout, block)).any():
        guess, linear = np.where(rows, 0.0, guess), np.where(rows, 0.0, linear)
        silent, own = design.cross(design, weights * rows), weights * ~rows
    location = [design.sums(block.weigh(linear)), silent, own.sum(), own @ guess, own @ guess**2]
    limited = np.array(outcome.lower is not None or outcome.truncate_left is not None)
    ones = [matrix.sums(weights) for matrix in block.matrices]
    offsets = [
        np.zeros(matrix.width) if offset is None else matrix.sums(block.weigh(offset))
        for matrix, offset in zip(block.matrices, block.offsets, strict=True)
    ]
    return [*location, limited, *grams(block), *ones, *offsets]


def _silent(layout: Layout, block: Block) -> Array:
    return layout.linked.family.silent(block.outcome.y)


def row_dispersion(layout: Layout, location: Array, block: Block, silent: float = np.nan) -> Array:
    """Return each row's squared residual from a location, per unit of its variance weight.

    A row that says nothing of the location gets `silent`.
    """
    i, linked, outcome = layout.position(LOCATION), layout.linked, block.outcome
    offset = block.offsets[i]
    fitted = block.matrices[i].dot(location) + (0.0 if offset is None else offset)
    dispersion = layout.family_on(block).rough_dispersion(outcome.y, linked.natural_one(i, fitted))
    dispersion = dispersion if outcome.var_weights is None else dispersion * outcome.var_weights
    return (
        np.where(rows, silent, dispersion) if (rows := _silent(layout, block)).any() else dispersion
    )


def _scale_sums(layout: Layout, location: Array, mean: float, block: Block) -> Array:
    i, linked = layout.position(SCALE), layout.linked
    dispersion = (
        row_dispersion(layout, location, block, mean * np.exp(_MEAN_LOG_SQUARE)) + mean / 1000
    )
    # The constants undo the bias of regressing log |residual|, or |residual| itself.
    unbiased = np.pi / 2 if i in linked.relinked else np.exp(-_MEAN_LOG_SQUARE)
    target = linked.linear(i, linked.family.rough_scale(dispersion * unbiased))
    return block.matrices[i].sums(block.weigh(target))
