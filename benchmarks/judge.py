"""A likelihood written anew from scipy.stats, which shares no code with the package."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg, special, stats

# Each link, its inverse, and the slope of that.
LINKS = {
    "identity": (lambda v: v, lambda e: e, np.ones_like),
    "log": (np.log, np.exp, np.exp),
    "logit": (special.logit, special.expit, stats.logistic.pdf),
    "inverse": (lambda v: 1 / v, lambda e: 1 / e, lambda e: -(e**-2)),
    "sqrt": (np.sqrt, lambda e: np.where(e > 0, e * e, np.nan), lambda e: 2 * e),
    "softplus": (lambda v: v + np.log(-np.expm1(-v)), lambda e: np.logaddexp(0, e), special.expit),
    "log(mean - 1)": (lambda v: np.log(v - 1), lambda e: 1 + np.exp(e), np.exp),
}
# Each kind of parameter: its default link, and its range.
KINDS = {
    "real": ("identity", -np.inf, np.inf),
    "positive": ("log", 0, np.inf),
    "share": ("logit", 0, 1),
    "above one": ("log(mean - 1)", 1, np.inf),
}


class NegativeBinomial:
    """scipy's, by mean and alpha. It loses its digits near the Poisson, so a series takes over."""

    def _choose(self, method, y, mean, alpha):
        near = alpha * (1 + mean + y) < 1e-4
        alpha_far = np.where(near, 1.0, alpha)
        value = getattr(stats.nbinom, method)(y, 1 / alpha_far, 1 / (1 + alpha_far * mean))
        if not near.any():
            return value
        poisson = getattr(stats.poisson, method)(y, mean)
        slope = ((y - mean) ** 2 - y) / 2
        if method != "logpmf":
            slope = mean * (mean - y) / 2 * np.exp(stats.poisson.logpmf(y, mean) - poisson)
            slope = np.nan_to_num(slope) * (1 if method == "logcdf" else -1)
        return np.where(near, poisson + alpha * slope, value)

    def logpmf(self, *arguments):
        return self._choose("logpmf", *arguments)

    def logcdf(self, *arguments):
        return self._choose("logcdf", *arguments)

    def logsf(self, *arguments):
        return self._choose("logsf", *arguments)

    def rvs(self, mean, alpha, random_state):
        return random_state.poisson(random_state.gamma(1 / alpha, alpha * mean))


class Gamma:
    """scipy's, with tails from Kummer's functions where its own underflow."""

    logpdf, rvs = stats.gamma.logpdf, stats.gamma.rvs

    def _tail(self, method, series, y, shape, _, scale):
        value, x = method(y, shape, 0, scale), y / scale
        if (lost := np.isinf(value) & (x > 0) & np.isfinite(x)).any():
            a, x = shape[lost], x[lost]
            value[lost] = a * np.log(x) - x - special.gammaln(a) + np.log(series(a, x))
        return value

    def logcdf(self, *rest):
        return self._tail(stats.gamma.logcdf, lambda a, x: special.hyp1f1(1, 1 + a, x) / a, *rest)

    def logsf(self, *rest):
        return self._tail(stats.gamma.logsf, lambda a, x: special.hyperu(1, 1 + a, x), *rest)


class Latent:
    """An outcome that is 1 where a symmetric variable is positive."""

    def __init__(self, latent):
        self.latent = latent

    def logpmf(self, y, location, scale):
        return self.latent.logcdf((2 * y - 1) * location / scale)

    def rvs(self, location, scale, random_state):
        return self.latent.rvs(location, scale, random_state=random_state) > 0


class FarTails:
    """A scipy distribution of log y, whose tails keep digits that those of y lose."""

    def __init__(self, of_log):
        self.of_log = of_log

    def logpdf(self, y, *parameters):
        return self.of_log.logpdf(np.log(y), *parameters) - np.log(y)

    def logcdf(self, y, *parameters):
        return self.of_log.logcdf(np.log(np.maximum(y, 0)), *parameters)

    def logsf(self, y, *parameters):
        return self.of_log.logsf(np.log(np.maximum(y, 0)), *parameters)

    def rvs(self, *parameters, random_state):
        return np.exp(self.of_log.rvs(*parameters, random_state=random_state))


def _same(*parameters):
    return parameters


# Each family: its parameters' kinds, its twin, and the twin's arguments.
TWINS = {
    "normal": (("real", "positive"), stats.norm, _same),
    "logistic": (("real", "positive"), stats.logistic, _same),
    "t": (("real", "positive", "positive"), stats.t, lambda m, s, df: (df, m, s)),
    "lognormal": (("real", "positive"), FarTails(stats.norm), _same),
    "loglogistic": (("real", "positive"), FarTails(stats.logistic), _same),
    "weibull": (("real", "positive"), FarTails(stats.gumbel_l), _same),
    "gamma": (("positive", "positive"), Gamma(), lambda m, cv: (cv**-2, 0, m * cv**2)),
    "beta": (("share", "positive"), stats.beta, lambda m, p: (m * p, (1 - m) * p)),
    "negbin": (("positive", "positive"), NegativeBinomial(), _same),
    "probit": (("real", "positive"), Latent(stats.norm), _same),
    "logit": (("real", "positive"), Latent(stats.logistic), _same),
    "exponential": (("positive",), stats.expon, lambda m: (0, m)),
    "poisson": (("positive",), stats.poisson, _same),
    "geometric": (("above one",), stats.geom, lambda m: (1 / m,)),
}


@dataclass
class Judge:
    """One problem's log-likelihood.

    A row lies in (lower, upper], or at both where they are equal, and was sampled
    because it lies in the `window`.
    """

    family: str
    links: list
    designs: list
    offsets: list
    lower: np.ndarray
    upper: np.ndarray
    window: tuple | None
    weights: np.ndarray
    var_weights: np.ndarray

    def split(self, point):
        return np.split(point, np.cumsum([x.shape[1] for x in self.designs])[:-1])

    def predictors(self, point):
        parts = zip(self.designs, self.split(point), self.offsets, strict=True)
        return np.array([x @ coefficients + offset for x, coefficients, offset in parts])

    def point_of(self, predictors):
        parts = zip(self.designs, predictors, self.offsets, strict=True)
        return np.concatenate([np.linalg.lstsq(x, e - o, rcond=None)[0] for x, e, o in parts])

    def parameters(self, predictors):
        found = []
        for link, kind, eta in zip(self.links, TWINS[self.family][0], predictors, strict=True):
            value = LINKS[link][1](eta)
            found.append(
                np.where((value > KINDS[kind][1]) & (value < KINDS[kind][2]), value, np.nan)
            )
        return found

    def rows(self, predictors):
        """Return each row's log-likelihood; the predictors may have leading axes."""
        (_, twin, arguments), values = TWINS[self.family], self.parameters(predictors)
        if len(values) > 1:
            values[1] = values[1] / np.sqrt(self.var_weights)

        def between(lower, upper, rows):
            own = arguments(*(value[..., rows] for value in values))
            if np.isinf(lower).all():
                return twin.logcdf(upper, *own)
            if np.isinf(upper).all():
                return twin.logsf(lower, *own)
            cdf, sf = (
                [tail(end, *own) for end in (lower, upper)] for tail in (twin.logcdf, twin.logsf)
            )
            big, small = np.where(cdf[0] < -0.7, cdf[::-1], sf)
            return big + np.log(-np.expm1(small - big))

        exact, total = self.lower == self.upper, np.empty(values[0].shape)
        density = twin.logpmf if hasattr(twin, "logpmf") else twin.logpdf
        total[..., exact] = density(self.lower[exact], *arguments(*(v[..., exact] for v in values)))
        left, right = np.isinf(self.lower), np.isinf(self.upper)
        for rows in (left, right & ~left, ~(exact | left | right)):
            if rows.any():
                total[..., rows] = between(self.lower[rows], self.upper[rows], rows)
        return total if self.window is None else total - between(*self.window, slice(None))

    def value(self, point):
        total = self.rows(self.predictors(point)) @ self.weights
        return total if np.isfinite(total) else -np.inf

    def units(self, predictors):
        """Return a change in each row's predictors that matters to its distribution."""
        values, units = self.parameters(predictors), []
        parts = zip(self.links, TWINS[self.family][0], values, predictors, strict=True)
        for link, kind, value, eta in parts:
            low, high = KINDS[kind][1:]
            room = values[1] if kind == "real" else np.minimum(value - low, high - value)
            if self.family in ("gamma", "beta") and not units:
                room = room * np.minimum(1, values[1] ** (1 if self.family == "gamma" else -0.5))
            slope = np.abs(LINKS[link][2](eta))
            # Nor may a step be so long that the link itself curvatures.
            straight = {"identity": np.inf, "inverse": np.abs(eta), "sqrt": eta}.get(link, 1.0)
            straight = np.maximum(eta / 4, 1.0) if link == "softplus" else straight
            units.append(np.minimum(room / slope, straight))
        return np.array(units)

    def derivatives(self, point, share=8e-3):
        """Return the gradient and the information along unit-free axes, and those axes."""
        predictors = self.predictors(point)
        units, count = self.units(predictors), len(predictors)
        if not (np.isfinite(units) & (units > 0)).all():
            return None
        eye, pairs = np.eye(count), list(combinations(range(count), 2))
        directions = np.array([*eye, *(eye[i] + eye[j] for i, j in pairs)])
        moves = np.vstack(
            [0 * eye[:1], directions, -directions, 2 * directions, -2 * directions]
        ).T[:, :, None]
        values = self.rows(predictors[:, None] + share * moves * units[:, None]) * self.weights
        ahead, behind, far_ahead, far_behind = np.split(values[1:] - values[0], 4)
        slopes = (8 * (ahead - behind) - (far_ahead - far_behind))[:count] / (12 * share)
        curvatures = (16 * (ahead + behind) - (far_ahead + far_behind)) / (12 * share**2)
        # The QR basis keeps rows with tiny spreads from costing digits.
        bases = [
            np.linalg.qr(x / unit[:, None]) for x, unit in zip(self.designs, units, strict=True)
        ]
        blocks = [[None] * count for _ in range(count)]
        for i, (q, _) in enumerate(bases):
            blocks[i][i] = (q.T * curvatures[i]) @ q
        for joint, (i, j) in zip(curvatures[count:], pairs, strict=True):
            blocks[i][j] = (bases[i][0].T * (joint - curvatures[i] - curvatures[j]) / 2) @ bases[j][
                0
            ]
            blocks[j][i] = blocks[i][j].T
        gradient = np.concatenate([row @ q for row, (q, _) in zip(slopes, bases, strict=True)])
        information = -np.block(blocks)
        if not (np.isfinite(information).all() and np.isfinite(gradient).all()):
            return None
        try:
            return gradient, information, linalg.block_diag(*(np.linalg.inv(r) for _, r in bases))
        except np.linalg.LinAlgError:
            return None

    def climb(self, point, steps=60):
        """Return the end of a damped Newton ascent."""
        value, damping = self.value(point), 1e-3
        for _ in range(steps if np.isfinite(value) else 0):
            if (found := self.derivatives(point)) is None:
                break
            curvatures, vectors = np.linalg.eigh(found[1])
            slopes = found[0] @ vectors
            if (slopes**2 / np.abs(curvatures)).sum() < 1e-10:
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

    def highest_peak(self, starts):
        """Return the highest interior maximum that is reached from `starts`, and its value."""
        ends = sorted(map(self.climb, starts), key=self.value, reverse=True)
        best = next((end for end in ends if self.peak_axes(end) is not None), None)
        return best, -np.inf if best is None else self.value(best)
