"""Checks that several test files share."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

# A response and keywords for each kind of model of a `panel`. {0} makes a factor's effects.
RESPONSES = {
    "y": "normal logistic t gev shash",
    "size": "lognormal loglogistic weibull gamma exponential inverse_gaussian",
    "I(2 * size)": "gengamma gpd bccg bct",
    "I(size / (1 + size))": "beta",
    "count": "negbin poisson",
    "I(count + 1)": "geometric",
    "yes": "probit logit binomial",
    "answer": "ordered_probit ordered_logit",
    "I(size * on)": "tweedie",
}
MODELS = {
    family: (y, {"family": family})
    for y, families in RESPONSES.items()
    for family in families.split()
} | {
    "betabinomial": ("np.minimum(count, 9)", {"family": "betabinomial", "trials": "nine"}),
    "tobit": ("y", {"censor": (0, None)}),
    "survival": ("Surv(size, on)", {"family": "weibull"}),
    "zero": ("I(count * on)", {"family": "poisson", "zero": "z"}),
    "hurdle": ("I(size * on)", {"family": "gamma", "hurdle": "z + {0}(t)"}),
    "select": ("y", {"select": "on ~ z + x"}),
    "quasi": ("size", {"family": "poisson", "quasi": True}),
    "frequencies": ("size", {"family": "gamma", "freq_weights": "w"}),
    "variances": ("y", {"var_weights": "w", "scale_link": "identity"}),
    "scale effects": ("y", {"scale": "z + {0}(g)"}),
    "other scale effects": ("size", {"family": "gamma", "scale": "{0}(t)"}),
}


def assert_same_fit(got, want, tolerance=1e-7):
    """Compare coefficients in standard errors, and standard errors relatively."""
    se = np.asarray(want.bse)
    assert_allclose((np.asarray(got.params) - np.asarray(want.params)) / se, 0, atol=tolerance)
    assert_allclose(np.asarray(got.bse), se, rtol=tolerance)
    assert_allclose(got.llf, want.llf, rtol=1e-10)


def slopes(function, point, step=1e-3):
    """Differentiate by fourth-order central differences; the parameters come last."""
    point = np.asarray(point, float)
    steps = np.broadcast_to(step, point.shape)

    def across(move):
        return np.asarray(function(point + move)) - np.asarray(function(point - move))

    columns = [(8 * across(move) - across(2 * move)) / (12 * move.sum()) for move in np.diag(steps)]
    return np.moveaxis(np.array(columns), 0, -1)


def panel(groups, length, seed=0):
    """Return groups g whose effects follow x, with slopes 0.5 for x and 0.2 for z in the scale."""
    generator, g = np.random.default_rng(seed), np.repeat(np.arange(groups), length)
    effects, n = generator.normal(0, 0.4, groups)[g], len(g)
    x, z, t = generator.normal(effects), generator.normal(size=n), generator.integers(4, size=n)
    mean, spread = 0.5 * x + effects, np.exp(0.2 * z)
    y = mean + spread * generator.standard_t(8, n)
    return pd.DataFrame({"g": g, "t": t, "x": x, "z": z, "y": y}).assign(
        size=generator.gamma(3 / spread**2, np.exp(mean) * spread**2 / 3),
        count=generator.negative_binomial(2, 1 / (1 + np.exp(mean + 1) / 2)),
        yes=(generator.normal(mean, spread) > 0) * 1,
        answer=np.digitize(y, [-1, 0, 1]),
        on=generator.normal(z) > -0.8,
        w=generator.integers(1, 4, n),
    )


def grouped(groups=20, length=8, seed=0, sd=0.8):
    """Return sorted groups g, crossed with t, that differ in level, slope and spread."""
    generator, g = np.random.default_rng(seed), np.repeat(np.arange(groups), length)
    level, slope, spread = generator.normal(size=(3, groups))[:, g]
    (x, z), t = generator.normal(size=(2, len(g))), generator.integers(6, size=len(g))
    other = generator.normal(0, 0.6, (2, 6))[:, t]
    mean = 0.5 * x + sd * level + other[0]
    cells = generator.normal(0, 0.6, (groups, 6))[g, t]
    return pd.DataFrame({"g": g, "t": t, "x": x, "z": z}).assign(
        y=generator.normal(mean + cells + (0.6 * slope + other[1]) * x, 0.6 * np.exp(0.2 * z)),
        uneven=generator.normal(mean, np.exp(0.6 * spread)),
        count=generator.poisson(np.exp(0.5 + mean + 0.3 * slope * x)),
        yes=(generator.logistic(mean) > 0) * 1,
    )


def covariance_of(point, data):
    """Return the rows' covariance that named variance components give, from their definition."""
    total, columns = 0.0, {"Intercept": np.ones(len(data)), "x": data.x.to_numpy()}
    for name in point.index[point.index.str.contains("|", regex=False)]:
        effects, levels = name[name.index("(") + 1 : -1].split(" | ")
        codes = data.groupby(levels.split(":")).ngroup().to_numpy()
        first, *others = (point[f"sd({e} | {levels})"] * columns[e] for e in effects.split(", "))
        own = point[name] * np.outer(first, *others) if others else np.outer(first, first) / 2
        total = total + (own + own.T) * (codes == codes[:, None])
    return total
