"""Starting values, from least squares on each row's own rough guess."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.estimation.resistant import resistant_fits, rows_needed
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.rank import grams
from mlereg.linalg.leverage import row_variances
from mlereg.linalg.roots import inverse_root

# The mean log of a squared standard normal, once a thousandth is added to guard the log.
_MEAN_LOG_SQUARE = -1.19
# Locations less than half a residual apart, on average, lead to the same peak.
_SAME_LOCATION = 0.5**2


class Starts:
    """Starting points in working coefficients. Each is made only when it is asked for."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.layout = likelihood, likelihood.layout
        self.linked = self.layout.linked
        count = len(self.layout.bases)
        target, mean, self.squares, *sums = likelihood.total(
            partial(_location_sums, self.layout), add_each
        )
        self.grams = [gram / likelihood.size for gram in sums[:count]]
        roots = [inverse_root(gram) for gram in sums[:count]]
        self.roots = [
            np.full_like(gram, np.nan) if root is None else root
            for gram, root in zip(sums, roots, strict=False)
        ]
        self.ones = [self.regress(i, sums[count + i]) for i in range(count)]
        self.offsets = [self.regress(i, sums[2 * count + i]) for i in range(count)]
        self.mean = mean / likelihood.size
        self.regressed = self.regress(0, target) - self.offsets[0]

    def regress(self, equation: int, sums: Array) -> Array:
        return self.roots[equation] @ (sums @ self.roots[equation])

    def constant(self, equation: int, natural: Any) -> Array:
        """Return the coefficients that come closest to one natural predictor for all rows."""
        level = self.linked.linear(equation, np.float64(natural))
        return level * self.ones[equation] - self.offsets[equation]

    def _dispersion(self, location: Array) -> float:
        return self.likelihood.total(partial(_dispersion, self.layout, location))

    def fits_perfectly(self) -> bool:
        """Whether the location explains the response to within rounding."""
        return bool(self._dispersion(self.regressed) <= 1e-24 * self.squares)

    def greatest_leverage(self) -> float:
        """Return the most that one row decides its own location; roughly, for a wide design."""
        root = self.roots[0]
        if len(root) > 32:
            root = root @ np.random.default_rng(0).normal(size=(len(root), 32)) / np.sqrt(32)
        return self.likelihood.total(
            lambda block: block.weigh(row_variances(block.matrices[0], root)).max(), max
        )

    def __iter__(self) -> Iterator[Array]:
        """Yield the most promising point first."""
        locations = [self.regressed, self.constant(0, self.mean)]
        # Another link can make the rows' own guesses wild, as the inverse does near zero.
        if 0 in self.linked.relinked:
            # Every link takes a predictor of 1, whatever the response's range.
            locations = [*reversed(locations), self.ones[0] - self.offsets[0]]
        for location in locations:
            yield from self._completed(location, vary_scale=location is self.regressed)

    def resistant(self, known: list[Array]) -> Iterator[Array]:
        """Yield points that outliers have not moved, if their locations differ from those known."""
        likelihood, span = self.likelihood, self.layout.spans[0]
        anchor = np.nan_to_num(self.regressed)
        step = max(1, likelihood.count // rows_needed(len(anchor)))
        fits = partial(resistant_fits, self.layout, self.grams[0], anchor)
        seen = [point[span] for point in known]
        for location, dispersion in likelihood.rows.on_sample(fits, step) or ():
            gaps = [(location - other) @ self.grams[0] @ (location - other) for other in seen]
            if 0 in self.linked.relinked or min(gaps, default=np.inf) > _SAME_LOCATION * dispersion:
                seen.append(location)
                points = list(self._completed(location, False, dispersion))
                values = np.nan_to_num([likelihood(each, 0).value for each in points], nan=-np.inf)
                yield from points[values.argmax() :][:1] if points else ()

    def off_limit(self, point: Array) -> Iterator[Array]:
        """Yield a point at the family's limit, moved far from that and then less far."""
        limit = self.linked.family.limit
        for distance in (-0.5, 1.5) if limit else ():
            assert limit is not None
            moved = point.copy()
            moved[self.layout.spans[limit.equation]] = self.constant(
                limit.equation, limit.sign * distance
            )
            if self.linked.family.resists_outliers and distance < 0:
                # Very heavy tails go with a narrow core.
                scale = self.layout.spans[1]
                level = self.linked.natural_one(1, self.grams[1] @ self.ones[1] @ point[scale])
                moved[scale] = self.constant(1, level - 3)
            yield moved

    def _completed(
        self, location: Array, vary_scale: bool, dispersion: float | None = None
    ) -> Iterator[Array]:
        family, count = self.linked.family, len(self.ones)
        if not np.isfinite(location).all():
            return
        if count == 1:
            yield location
            return
        dispersion = dispersion or self._dispersion(location) / self.likelihood.size
        scale = family.rough_scale(dispersion)
        scales = [(scale, self.constant(1, scale))]
        if vary_scale and family.scale_is_spread and len(self.ones[1]) > 1:
            sums = self.likelihood.total(partial(_scale_sums, self.layout, location, dispersion))
            scales.insert(0, (scale, self.regress(1, sums) - self.offsets[1]))
        if family.numerical:
            # A density with an edge needs a scale wide enough to cover every row.
            scales += [(scale + wider, self.constant(1, scale + wider)) for wider in (1, 2.5, 5)]
        shapes = [[self.constant(2, s)] for s in family.parameters[2].starts] if count > 2 else [[]]
        for shape in shapes:
            for natural, coefficients in scales:
                shift = 0.0 if 0 in self.linked.relinked else family.rough_centre(natural)
                yield np.concatenate([location - shift * self.ones[0], coefficients, *shape])

    def scattered(self, centre: Array) -> Iterator[Array]:
        """Yield seeded points at which each predictor is off by about one row's uncertainty.

        They come in opposite pairs, so that each slope is tried with either sign.
        """

        def squared_slopes(block: Block) -> Array:
            slopes = self.layout.row_derivatives(centre, 1, block).gradient
            return block.weigh(slopes**2).sum(axis=1)

        size, generator = self.likelihood.size, np.random.default_rng(0)
        spreads = size / np.sqrt(self.likelihood.total(squared_slopes))
        for i in range(1, len(spreads)):
            # A scale or shape of which the rows say little is still not worth moving far.
            slope = self.linked.slopes(
                i, self.grams[i] @ self.ones[i] @ centre[self.layout.spans[i]]
            )[0]
            spreads[i] = np.fmin(spreads[i], 1.5 * np.sqrt(size) / abs(slope))
        for _ in range(50):
            moves = [
                root @ generator.normal(size=len(root)) * spread / np.sqrt(max(len(root), 1))
                for root, spread in zip(self.roots, spreads, strict=True)
            ]
            move = np.concatenate(moves) * generator.uniform(0.3, 1.5)
            for way in (1, -1):
                points = (centre + way * move / 1.5**shrinks for shrinks in range(8))
                yield from islice((p for p in points if self.likelihood(p, 0).finite), 1)

    def other_scales(self) -> Iterator[Array]:
        """Yield a latent scale's slopes with either sign, each with the location that suits it."""
        location, scale = self.layout.spans
        root, generator = self.roots[1], np.random.default_rng(0)
        for _ in range(min(len(root), 2)):
            direction = generator.normal(size=len(root))
            direction = root @ direction * np.sqrt(self.likelihood.size / (direction @ direction))
            for size in (1, -1, 2.5, -2.5):
                point = np.zeros(scale.stop)
                point[scale] = size * direction
                here = self.likelihood(point, 2)
                if (axes := inverse_root(-here.hessian[location, location])) is not None:
                    point[location] = axes @ (here.gradient[location] @ axes)
                    yield point


def _location_sums(layout: Layout, block: Block) -> list[Any]:
    linked, weights = layout.linked, block.row_weights
    guess = linked.family.rough_location(block.outcome.y)
    ones = [matrix.sums(weights) for matrix in block.matrices]
    offsets = [
        np.zeros(matrix.width) if offset is None else matrix.sums(block.weigh(offset))
        for matrix, offset in zip(block.matrices, block.offsets, strict=True)
    ]
    target = block.matrices[0].sums(block.weigh(linked.linear(0, guess)))
    return [target, weights @ guess, weights @ guess**2, *grams(block), *ones, *offsets]


def _row_dispersion(layout: Layout, location: Array, block: Block) -> Array:
    linked, outcome, offset = layout.linked, block.outcome, block.offsets[0]
    fitted = block.matrices[0].dot(location) + (0.0 if offset is None else offset)
    dispersion = linked.family.rough_dispersion(outcome.y, linked.natural_one(0, fitted))
    return dispersion if outcome.var_weights is None else dispersion * outcome.var_weights


def _dispersion(layout: Layout, location: Array, block: Block) -> float:
    return block.weigh(_row_dispersion(layout, location, block)).sum()


def _scale_sums(layout: Layout, location: Array, mean: float, block: Block) -> Array:
    linked = layout.linked
    dispersion = _row_dispersion(layout, location, block) + mean / 1000
    # The constants undo the bias of regressing log |residual|, or |residual| itself.
    unbiased = np.pi / 2 if 1 in linked.relinked else np.exp(-_MEAN_LOG_SQUARE)
    target = linked.linear(1, linked.family.rough_scale(dispersion * unbiased))
    return block.matrices[1].sums(block.weigh(target))
