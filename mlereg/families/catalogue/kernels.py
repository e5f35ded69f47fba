"""Standardised distributions, from which location-scale families are made.

Generators follow `mlereg.families.base`, with derivatives in z and then the shape.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from mlereg.derivatives import Orders, next_entries, next_value
from mlereg.families.links import softplus
from mlereg.families.numerics.differences import differences
from mlereg.families.numerics.special import LOG_ROOT_2PI, log1p_and_excess, stirling_gap
from mlereg.families.numerics.tails import far_beta_tail, log1mexp, log_or_far


class Kernel:
    """A distribution with location 0 and scale 1, with its rough `mean` and `sd` for starts."""

    scipy: Any
    log_density: Callable[..., Orders]
    log_cdf: Callable[..., Orders]
    mean = 0.0
    sd = 1.0

    def information(self, *shape: Any) -> tuple[Any, ...] | None:
        """Return the lower triangle of the expected information at a scale of 1, if known."""
        return None

    def tail_moment(self, z: Any, *shape: Any) -> Any:
        """Return E[Z; Z > z] for finite z and scipy's own shapes, if known."""
        return None

    def log_sf(self, z: Any, *shape: Any) -> Orders:
        """Reflect `log_cdf`; an asymmetric kernel overrides this."""
        lower = self.log_cdf(-z, *shape)
        yield next(lower)
        slope, *in_shape = next_entries(lower)
        yield -slope, *in_shape
        curvature, *in_shape = next_entries(lower)
        yield (curvature, -in_shape[0], in_shape[1]) if in_shape else (curvature,)

    def log_trials(self, z: Any, successes: Any, failures: Any) -> Orders:
        """Yield the log probability of one sequence of trials that each succeed below z."""
        below, above = self.log_cdf(z), self.log_sf(z)
        yield successes * next_value(below) + failures * next_value(above)
        for _ in range(2):
            yield (successes * next_entries(below)[0] + failures * next_entries(above)[0],)


class Normal(Kernel):
    scipy = stats.norm

    def information(self, *shape: Any) -> tuple[Any, ...]:
        return 1.0, 0.0, 2.0

    def tail_moment(self, z: Any, *shape: Any) -> Any:
        return np.exp(next_value(self.log_density(z)))

    def log_density(self, z: Any, *shape: Any) -> Orders:
        slope = -z
        yield 0.5 * slope * z - LOG_ROOT_2PI
        yield (slope,)
        yield (-1.0,)

    def log_cdf(self, z: Any, *shape: Any) -> Orders:
        # log_ndtr takes twice as long, and is needed only in the tails.
        value = np.log(special.ndtr(z))
        if (tails := np.abs(z) > 4).any():
            value[tails] = special.log_ndtr(z[tails])
        yield value
        hazard = np.exp(-0.5 * z * z - LOG_ROOT_2PI - value)
        if (far := z < -20).any():
            hazard[far] = np.sqrt(2 / np.pi) / special.erfcx(-z[far] / np.sqrt(2))
        yield (hazard,)
        yield (-hazard * (z + hazard),)


class Logistic(Kernel):
    scipy = stats.logistic
    sd = np.pi / np.sqrt(3)

    def information(self, *shape: Any) -> tuple[Any, ...]:
        return 1 / 3, 0.0, (np.pi**2 + 3) / 9

    def tail_moment(self, z: Any, *shape: Any) -> Any:
        return np.abs(z) * special.expit(-np.abs(z)) + softplus(-np.abs(z))

    def log_density(self, z: Any, *shape: Any) -> Orders:
        value = z - 2 * softplus(z)
        yield value
        yield (-np.tanh(z / 2),)
        yield (-2 * np.exp(value),)

    def log_cdf(self, z: Any, *shape: Any) -> Orders:
        odds = np.exp(-np.abs(z))
        yield np.minimum(z, 0) - np.log1p(odds)
        rest = 1 / (1 + odds)
        yield (np.maximum(odds, z < 0) * rest,)
        yield (-odds * rest * rest,)

    def log_trials(self, z: Any, successes: Any, failures: Any) -> Orders:
        # One exponential serves both tails: the odds of the less likely outcome.
        odds, trials = np.exp(-np.abs(z)), successes + failures
        unlikely = np.where(z < 0, successes, failures)
        yield -unlikely * np.abs(z) - trials * np.log1p(odds)
        rest = 1 / (1 + odds)
        expected = trials * odds * rest
        yield ((expected - unlikely) * np.where(z < 0, -1.0, 1.0),)
        yield (-expected * rest,)


class Cauchy(Kernel):
    scipy = stats.cauchy

    def log_density(self, z: Any, *shape: Any) -> Orders:
        inverse = 1 / (1 + z * z)
        yield np.log(inverse / np.pi)
        yield (-2 * z * inverse,)
        yield (2 * (z * z - 1) * inverse**2,)

    def log_cdf(self, z: Any, *shape: Any) -> Orders:
        angle, inverse = np.arctan2(1, -z), 1 / (1 + z * z)
        yield np.log(angle / np.pi)
        yield (hazard := inverse / angle,)
        yield (-hazard * (2 * z * inverse + hazard),)


class ExtremeValue(Kernel):
    """The distribution of the log of a unit exponential."""

    scipy = stats.gumbel_l
    mean = -np.euler_gamma
    sd = np.pi / np.sqrt(6)

    def information(self, *shape: Any) -> tuple[Any, ...]:
        return 1.0, 1 - np.euler_gamma, np.pi**2 / 6 + (1 - np.euler_gamma) ** 2

    def log_density(self, z: Any, *shape: Any) -> Orders:
        hazard = np.exp(z)
        yield z - hazard
        yield (1 - hazard,)
        yield (-hazard,)

    def log_cdf(self, z: Any, *shape: Any) -> Orders:
        # Past z = 7 the probability is 1 to rounding; the cap keeps 0 * inf out.
        hazard = np.exp(np.minimum(z, 7.0))
        value = np.where(z < -30, z - hazard / 2, log1mexp(-hazard))
        yield value
        slope = np.exp(np.minimum(z, 7.0) - hazard - value)
        yield (slope,)
        yield (slope * (1 - hazard - slope),)

    def log_sf(self, z: Any, *shape: Any) -> Orders:
        value = -np.exp(z)
        yield value
        yield (value,)
        yield (value,)


class StudentT(Kernel):
    """Student's t, whose shape predictor is the log of the degrees of freedom."""

    scipy = stats.t
    sd = 1.3

    def information(self, *shape: Any) -> tuple[Any, ...]:
        df = np.exp(shape[0])
        both = (df + 1) * (df + 3)
        trigammas = special.polygamma(1, df / 2) - special.polygamma(1, (df + 1) / 2)
        # The exact form cancels as the df grow, and the series takes over.
        exact = df * df * trigammas / 4 - df * (df + 5) / (2 * both)
        in_shape = np.where(df < 1000, exact, (3.5 - 13 / df + 39.5 / df**2) / df**2)
        return (df + 1) / (df + 3), 0.0, 2 * df / (df + 3), 0.0, -2 * df / both, in_shape

    def tail_moment(self, z: Any, *shape: Any) -> Any:
        df = np.where(shape[0] > 1, shape[0], np.nan)
        return (df + z * z) / (df - 1) * np.exp(next_value(self.log_density(z, np.log(df))))

    def log_density(self, z: Any, *shape: Any) -> Orders:
        df = np.exp(shape[0])
        half, x = df / 2, 1 / df
        gaps = stirling_gap(half + 0.5, half)
        gap, excess = next(gaps), log1p_and_excess(x, 1 + x)[1]
        square = z * z
        inverse = 1 / (df + square)
        share = square * inverse
        log_rest, share_excess = log1p_and_excess(-share, df * inverse)
        yield half * excess + gap - LOG_ROOT_2PI + (half + 0.5) * log_rest
        gap_slope = next(gaps)
        constant_slope = half * (excess + x * x / (1 + x) + gap_slope)
        yield -(df + 1) * z * inverse, constant_slope + half * share_excess + share / 2
        gap_curvature = next(gaps)
        constant_curvature = constant_slope - half / (df + 1) ** 2 + half**2 * gap_curvature
        yield (
            (df + 1) * (square - df) * inverse**2,
            df * z * (1 - square) * inverse**2,
            constant_curvature + half * (share_excess + share**2) - share * (1 - share) / 2,
        )

    def log_cdf(self, z: Any, *shape: Any) -> Orders:
        def far(df: Any, z: Any) -> Any:
            return far_beta_tail(df / 2, 0.5, np.log(df) - 2 * np.log(-z)) - np.log(2)

        def at(log_df: Any) -> Any:
            df = np.exp(log_df)
            return log_or_far(special.stdtr(df, z), far, df, z)

        in_shape, density = differences(at, shape, [2.0], adapt=False), self.log_density(z, *shape)
        value = next_value(in_shape)
        yield value
        hazard, (shape_slope,) = np.exp(next_value(density) - value), next_entries(in_shape)
        yield hazard, shape_slope
        by_z, by_shape = next_entries(density)
        yield hazard * (by_z - hazard), hazard * (by_shape - shape_slope), *next_entries(in_shape)
