"""Likelihoods with several peaks. Each is judged by scipy, from starts of the test's own."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from mlereg import FitError, regression


def t_peak(x, y, start):
    """Climb a t regression's likelihood from (intercept, slopes, log scale, log df)."""

    def loss(p):
        return -stats.t.logpdf(y, np.exp(p[-1]), p[0] + x @ p[1:-2], np.exp(p[-2])).mean()

    return -optimize.minimize(loss, start, method="BFGS").fun * len(y)


def test_t_resists_a_run_of_outliers():
    # Calls from Belgium, 1950 to 1973; six years counted minutes (Rousseeuw and Leroy, 1987).
    calls = [4.4, 4.7, 4.7, 5.9, 6.6, 7.3, 8.1, 8.8, 10.6, 12, 13.5, 14.9, 16.1, 21.2]
    calls += [119, 124, 142, 159, 182, 212, 43, 24, 27, 29]
    data = {"x": np.arange(50, 74), "y": calls}
    for family in ("t", stats.t):
        fit = regression("y ~ x", data, family=family).fit()
        assert (fit.llf, fit.params.x) == pytest.approx((-93.181, 1.126), abs=1e-3)


@pytest.mark.parametrize(
    ("rows", "columns", "seed"),
    [*((100, p, seed) for p in (1, 3, 8) for seed in range(4)), (3000, 2, 0), (100_000, 1, 1)],
)
def test_t_resists_bad_leverage_points(rows, columns, seed):
    generator, bad = np.random.default_rng(seed), rows // (5, 10)[seed % 2]
    x = generator.normal(size=(rows, columns))
    y = 1 + 2 * x.sum(axis=1) + generator.normal(size=rows)
    x[:bad, 0], y[:bad] = generator.normal(10, 1, bad), generator.normal(-80, 20, bad)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    fit = regression("y ~ " + " + ".join(data.columns[:-1]), data, family="t").fit()
    assert fit.llf >= t_peak(x, y, [1, *[2] * columns, 0, 0]) - 1e-6
    assert fit.params.x0 == pytest.approx(2, abs=0.6)


@pytest.mark.parametrize("seed", [62, 63, 95, 100])
def test_very_heavy_tails_split_the_resistant_peak(seed):
    generator = np.random.default_rng(seed)
    x, slopes = generator.normal(size=(100, 10)), generator.normal(size=10)
    y = 1 + x @ slopes + generator.normal(size=100)
    x[:15, 0], y[:15] = generator.normal(10, 0.1, 15), generator.normal(-100, 0.1, 15)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    fit = regression("y ~ " + " + ".join(data.columns[:-1]), data, family="t").fit()
    assert fit.llf >= t_peak(x, y, [1, *slopes, 0, 0.3]) - 1e-6


def test_the_normal_limit_is_challenged():
    # A tight core within wide, light shoulders: the normal limit is a peak, and a lower one.
    y = np.r_[np.linspace(-0.002, 0.002, 14), np.linspace(-1, -0.8, 8), np.linspace(0.8, 1, 8)]
    fit = regression("y ~ 1", {"y": y}, family="t").fit()
    assert fit.convergence.kind == "critical"
    assert fit.llf == pytest.approx(t_peak(np.zeros((30, 0)), y, [0, -6, -1]), abs=1e-5)
    assert fit.llf > stats.norm.logpdf(y, 0, y.std()).sum() + 1


@pytest.mark.parametrize("seed", [21, 24, 27, 55, 69, 73, 104, 141])
def test_a_weak_mean_leaves_the_sign_of_a_scale_slope_open(seed):
    generator = np.random.default_rng(seed)
    x, z = generator.normal(size=(2, 500))
    z = z if seed % 3 else x
    level = generator.uniform(0, 0.3) * generator.integers(2)
    latent = level + generator.uniform(0, 0.3) * x + np.exp(0.3 * z) * generator.logistic(size=500)

    def loss(p):
        return -special.log_expit(np.sign(latent) * (p[0] + p[1] * x) / np.exp(p[2] * z)).sum()

    starts = [(a, a, slope) for a in (-0.01, 0.01) for slope in (-2, -0.5, 0.5, 2)]
    heights = [-optimize.minimize(loss, start, method="Nelder-Mead").fun for start in starts]
    assert np.ptp(heights) > 0.01
    fit = regression("y ~ x", {"x": x, "y": latent > 0, "z": z}, scale="z", family="logit").fit()
    assert fit.llf >= max(heights) - 1e-6


def test_a_large_fit_counts_the_steps_that_it_took():
    generator = np.random.default_rng(0)
    x = generator.normal(size=50_000)
    data = {"x": x, "y": x + np.exp(0.3 * x) * generator.normal(size=len(x))}
    fit = regression("y ~ x", data, scale="x").fit()
    assert fit.convergence.iterations >= 2
    assert f"in {fit.convergence.iterations} iterations" in str(fit.summary())


@pytest.mark.parametrize("seed", [8, 48, 88])
def test_a_shape_formula_at_the_normal_limit_under_another_link(seed):
    generator = np.random.default_rng(seed)
    x, z = generator.normal(size=(2, 60))
    y = x + (generator.uniform(-2, 2, 60) if seed % 3 else generator.normal(size=60))
    data = {"x": x, "y": y, "z": z}
    fit = regression("y ~ x", data, family="t", shape="z", shape_link="inverse").fit()
    residuals = y - np.polyval(np.polyfit(x, y, 1), x)
    assert fit.llf == pytest.approx(stats.norm.logpdf(residuals, 0, residuals.std()).sum())


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [("I(c * (g > 0)) ~ x + C(g)", {"family": "poisson"}), ("c ~ C(lone)", {"scale": "C(lone)"})],
)
def test_a_proof_that_there_is_no_maximum_ends_the_search(formula, keywords, capsys):
    generator, rows = np.random.default_rng(0), np.arange(300)
    data = {"x": generator.normal(size=300), "c": generator.poisson(4, 300)}
    model = regression(formula, data | {"g": rows % 10, "lone": rows == 0}, **keywords)
    with pytest.raises(FitError):
        model.fit(disp=True)
    assert capsys.readouterr().out.count("Iteration 0:") == 1
