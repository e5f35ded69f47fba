"""A likelihood written anew, and a search of it, which share no code with the package."""

import time
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import linalg
from twins import log_difference

# A step is too long if twice that step changes the curvature by this share.
ROUGH = 2e-3


class Search(NamedTuple):
    """The highest regular interior maximum that was found, and the highest value of any kind."""

    point: np.ndarray | None
    peak: float
    highest: float
    finished: bool


@dataclass
class Judge:
    """One problem's log-likelihood.

    A row lies in (lower, upper], or at both where they are equal, and was sampled
    because it lies in the `window`. The `constants`, such as trials, follow the parameters.
    """

    twin: object
    parameters: list
    designs: list
    offsets: list
    lower: np.ndarray
    upper: np.ndarray
    weights: np.ndarray
    var_weights: np.ndarray | float = 1.0
    window: tuple | None = None
    constants: tuple = ()
    # The step of the differences, as a share of a row's unit.
    step: float = 8e-3

    @property
    def links(self):
        return [each.links[each.link] for each in self.parameters]

    def split(self, point):
        return np.split(point, np.cumsum([x.shape[1] for x in self.designs])[:-1])

    def predictors(self, point):
        parts = zip(self.designs, self.split(point), self.offsets, strict=True)
        return np.array([x @ coefficients + offset for x, coefficients, offset in parts])

    def point_of(self, predictors):
        parts = zip(self.designs, predictors, self.offsets, strict=True)
        return np.concatenate([np.linalg.lstsq(x, e - o, rcond=None)[0] for x, e, o in parts])

    def values(self, predictors):
        """Return each row's parameters, with NaN for any that is out of bounds."""
        found = []
        for link, parameter, eta in zip(self.links, self.parameters, predictors, strict=True):
            value, (low, high) = link.inverse(eta), parameter.bounds
            value = np.where((value > low) & (value < high), value, np.nan)
            found.append(value / np.sqrt(self.var_weights if parameter.equation == "scale" else 1))
        return found

    def rows(self, predictors):
        """Return each row's log-likelihood; the predictors may have leading axes."""
        twin, values = self.twin, self.values(predictors)

        def arguments(rows):
            return [each[..., rows] for each in (*values, *self.constants)]

        def between(lower, upper, own):
            if np.isinf(lower).all():
                return twin.logcdf(upper, *own)
            if np.isinf(upper).all():
                return twin.logsf(lower, *own)
            cdf, sf = (
                [tail(end, *own) for end in (lower, upper)] for tail in (twin.logcdf, twin.logsf)
            )
            return log_difference(*np.where(cdf[0] < sf[1], cdf[::-1], sf))

        exact, total = ~(self.lower < self.upper), np.empty(values[0].shape)
        total[..., exact] = twin.logpdf(self.lower[exact], *arguments(exact))
        left, right = np.isinf(self.lower), np.isinf(self.upper)
        for rows in (left, right & ~left, ~(exact | left | right)):
            if rows.any():
                total[..., rows] = between(self.lower[rows], self.upper[rows], arguments(rows))
        if self.window is not None:
            total -= between(*self.window, arguments(slice(None)))
        return np.where(np.isnan(values).any(axis=0), np.nan, total)

    def on(self, rows):
        """Return a judge whose `rows` method serves only some of the rows."""
        return replace(
            self,
            lower=self.lower[rows],
            upper=self.upper[rows],
            var_weights=np.broadcast_to(self.var_weights, self.lower.shape)[rows],
            window=self.window and tuple(end[rows] for end in self.window),
            constants=tuple(each[rows] for each in self.constants),
        )

    def value(self, point):
        total = self.rows(self.predictors(point)) @ self.weights
        return total if np.isfinite(total) else -np.inf

    def regular(self, point):
        pairs = zip(self.parameters, self.values(self.predictors(point)), strict=True)
        return all(
            v.size and each.regular[0] < v.min() and v.max() < each.regular[1] for each, v in pairs
        )

    def units(self, predictors):
        """Return a change in each row's predictors that matters to its distribution."""
        values, units = self.values(predictors), []
        for link, parameter, eta in zip(self.links, self.parameters, predictors, strict=True):
            value, (low, high) = link.inverse(eta), parameter.bounds
            room = np.minimum(value - low, high - value) if np.isfinite(low) else np.ones_like(eta)
            room = values[1] if parameter.by_scale else room
            units.append(np.minimum(room / link.slope(eta), link.reach(eta)))
        return np.array(units)

    def _differences(self, predictors, directions):
        """Return each row's slopes and curvatures along `directions`, and the units of those."""
        units, count, step = self.units(predictors), len(predictors), self.step
        moves = [0 * directions[:1], *(size * directions for size in (1, -1, 2, -2))]
        moves = step * np.vstack(moves).T[:, :, None]
        slopes, near, far = np.empty((3, len(directions), len(self.lower)))
        rows = np.arange(len(self.lower))
        # Near an end of its support, or between close cutpoints, a row needs shorter steps.
        for shortenings_left in range(4, -1, -1):
            values = self.on(rows).rows(predictors[:, None, rows] + moves * units[:, None, rows])
            ahead, behind, far_ahead, far_behind = np.split(values[1:] - values[0], 4)
            slopes[:, rows] = (8 * (ahead - behind) - (far_ahead - far_behind)) / (12 * step)
            near[:, rows] = (ahead + behind) / step**2
            far[:, rows] = (far_ahead + far_behind) / (2 * step) ** 2
            smooth = np.abs(far - near) < ROUGH * (1 + np.abs(near) + np.abs(slopes))
            rough = ~smooth.all(axis=0)
            if not (rough.any() and shortenings_left):
                break
            only_jointly = rough & smooth[:count].all(axis=0)
            units, rows = np.where(~smooth[:count] | only_jointly, units / 10, units), rough
        return slopes[:count], (4 * near - far) / 3, units

    def derivatives(self, point):
        """Return the gradient and the information along unit-free axes, and those axes."""
        count = len(self.parameters)
        eye, pairs = np.eye(count), list(combinations(range(count), 2))
        directions = np.array([*eye, *(eye[i] + eye[j] for i, j in pairs)])
        slopes, curvatures, units = self._differences(self.predictors(point), directions)
        if not (np.isfinite(units) & (units > 0)).all():
            return None
        slopes, curvatures = slopes * self.weights, curvatures * self.weights
        # The QR basis keeps rows with tiny spreads from costing digits.
        parts = zip(self.designs, units, strict=True)
        bases, roots = zip(*(np.linalg.qr(x / unit[:, None]) for x, unit in parts), strict=True)
        blocks = [[None] * count for _ in range(count)]
        for i, q in enumerate(bases):
            blocks[i][i] = (q.T * curvatures[i]) @ q
        for joint, (i, j) in zip(curvatures[count:], pairs, strict=True):
            blocks[i][j] = (bases[i].T * (joint - curvatures[i] - curvatures[j]) / 2) @ bases[j]
            blocks[j][i] = blocks[i][j].T
        gradient = np.concatenate([row @ q for row, q in zip(slopes, bases, strict=True)])
        information = -np.block(blocks)
        if not (np.isfinite(information).all() and np.isfinite(gradient).all()):
            return None
        try:
            return gradient, information, linalg.block_diag(*map(np.linalg.inv, roots))
        except np.linalg.LinAlgError:
            return None

    def climb(self, point, steps=60, deadline=np.inf):
        """Return the end of a damped Newton ascent, or its place at the `deadline`."""
        value, damping = self.value(point), 1e-3
        for _ in range(steps if np.isfinite(value) else 0):
            if time.process_time() > deadline or (found := self.derivatives(point)) is None:
                break
            curvatures, vectors = np.linalg.eigh(found[1])
            slopes = found[0] @ vectors
            if (slopes**2 / np.abs(curvatures)).sum() < 1e-8:
                break
            for _ in range(25):
                trial = point + found[2] @ vectors @ (slopes / (np.abs(curvatures) + damping))
                if (there := self.value(trial)) > value:
                    point, value, damping = trial, there, damping / 20
                    break
                damping = max(damping, 1e-4) * 5
            else:
                break
        return point

    def peak_axes(self, point):
        """Return axes of one standard error if `point` is an interior maximum, or else None."""
        if (found := self.derivatives(point)) is None:
            return None
        curvatures, vectors = np.linalg.eigh(found[1])
        if not (curvatures[0] > 0 and ((found[0] @ vectors) ** 2 / curvatures).sum() < 1e-6):
            return None
        axes, top = found[2] @ vectors / np.sqrt(curvatures), self.value(point)

        def parabola(axis, reach):
            falls = [top - self.value(point + sign * reach * axis) for sign in (-1, 1)]
            return all(0.5 < fall / (reach**2 / 2) < 2 for fall in falls)

        # On an asymptote the values fall on one side only.
        peaked = all(
            any(parabola(axis, reach) for reach in (0.1, 0.01, 1e-3, 1e-4)) for axis in axes.T
        )
        return axes if peaked else None

    def search(self, starts, seconds=np.inf):
        """Climb from each of the `starts`, but take no step after so many `seconds` of CPU."""
        deadline = time.process_time() + seconds
        ends = [self.climb(start, deadline=deadline) for start in starts]
        finished = time.process_time() <= deadline
        ends.sort(key=self.value, reverse=True)
        peaks = (end for end in ends if self.regular(end) and self.peak_axes(end) is not None)
        best = next(peaks, None)
        peak = -np.inf if best is None else self.value(best)
        return Search(best, peak, self.value(ends[0]), finished)
