"""Expectations, moments that do not exist, integrated densities and draws."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import assert_same_fit, slopes

from mlereg import DataError, DataWarning, Family, NotApplicableError, regression
from mlereg.families import FAMILIES
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.distribution import Distribution


def inverse_gaussian(y, mean, shape):
    return np.log(shape / (2 * np.pi * y**3)) / 2 - shape * (y - mean) ** 2 / (2 * mean**2 * y)


def frozen_inverse_gaussian(mean, shape):
    return stats.invgauss(mean / shape, scale=shape)


def box_cox(y, location, scale):
    return stats.norm.logpdf(special.boxcox(y, -0.2), location, scale) - 1.2 * np.log(y)


def student(y, location, scale, df):
    constant = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(np.pi * df) / 2
    return constant - np.log(scale) - (df + 1) / 2 * np.log1p(((y - location) / scale) ** 2 / df)


INVERSE_GAUSSIAN = Family.from_logpdf(inverse_gaussian, ["log", "log"], support=(0, None))
BOX_COX = Family.from_logpdf(box_cox, ["identity", "log"], support=(0, None))
STUDENT = Family.from_logpdf(student, ["identity", "log", "log"])


def distribution(family, *parameters, **limits):
    family = FAMILIES.get(family, family)
    u = [
        each.link.forward(np.asarray(x, float))
        for each, x in zip(family.parameters, parameters, strict=True)
    ]
    return Distribution(family, u, Outcome(**limits), np.broadcast(*u).size)


def warned_once(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    assert [each.category for each in caught] == [DataWarning]
    return result


TWO = np.array([3.0, 4.0])


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (distribution("normal", TWO, 0.8), stats.norm(TWO, 0.8)),
        (distribution("t", TWO, 1, 0.7), stats.t(0.7, TWO)),
        (distribution("weibull", np.log(TWO), 0.7), stats.weibull_min(1 / 0.7, scale=TWO)),
        (distribution("gamma", TWO, 4), stats.gamma(1 / 16, scale=16 * TWO)),
        (distribution("poisson", TWO / 4), stats.poisson(TWO / 4)),
        (distribution(INVERSE_GAUSSIAN, TWO, 2), frozen_inverse_gaussian(TWO, 2)),
    ],
)
def test_jumps_windows_and_far_tails(got, want):
    window = want.sf(3.5) - want.sf(3.5001)
    for function, exact in [
        (lambda y: y > 3.5, want.sf(3.5)),
        (lambda y: y > TWO + 0.5, want.sf(TWO + 0.5)),
        (lambda y: y > 25, want.sf(25)),
        (lambda y: (y > 3.5) & (y < 3.5001), window),
        (lambda y: np.digitize(y, [3.5, 3.5001]) == 1, window),
        (lambda y: np.abs(y - 3.50005) < 0.00005, window),
        (lambda y: np.digitize(y, [0.5, 2.5, 4.5]), want.sf([[0.5], [2.5], [4.5]]).sum(axis=0)),
    ]:
        assert_allclose(got.expect(function), exact, rtol=1e-7)


def test_expectations_under_limits_and_at_infinite_densities():
    limits = {"censor_left": 1.0, "censor_right": 5.0, "truncate_left": 0.0, "truncate_right": 9.0}
    got, want = distribution("normal", 3, 2, **limits), stats.truncnorm(-1.5, 3, 3, 2)
    assert_allclose(got.expect(lambda y: y == 5), want.sf(5), rtol=1e-8)
    assert_allclose(got.expect(lambda y: np.minimum(y, 4)), 1 + integrate.quad(want.sf, 1, 4)[0])
    assert_allclose(
        distribution("beta", 0.5, 0.4).expect(lambda y: y > 0.9), stats.beta.sf(0.9, 0.2, 0.2)
    )
    assert_allclose(distribution("exponential", 5).expect(np.floor), 1 / np.expm1(0.2))
    assert_allclose(
        distribution("normal", 1e9, 100).expect(lambda y: y > 1e9 + 100), stats.norm.sf(1)
    )


def test_standard_errors_of_a_kink_and_a_jump(turnout):
    fit = regression("age ~ educate", turnout[:60], family="weibull").fit()

    def restricted_mean(d):
        return d.expect(lambda y: np.minimum(y, 50))

    def exact(params):
        scale, power = np.exp(params[0] + 12 * params[1]), np.exp(params[2])
        return (
            scale * special.gamma(1 + power) * special.gammainc(power, (50 / scale) ** (1 / power))
        )

    gradient = slopes(exact, fit.params, 1e-4)
    got = fit.get_prediction({"educate": 12}, restricted_mean).summary_frame().iloc[0, :2]
    se = np.sqrt(gradient @ fit.cov_params() @ gradient)
    assert_allclose(got, [exact(fit.params.to_numpy()), se], rtol=1e-6)
    jump = fit.get_margeff(lambda d: d.expect(lambda y: y > 50)).summary_frame()
    assert_allclose(
        jump.iloc[:, :2], fit.get_margeff("sf", y=50).summary_frame().iloc[:, :2], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("rows", "function"),
    [
        (distribution("t", 0, 1, 0.46), np.abs),
        (distribution("t", 0, 1, 1), np.positive),
        (distribution("t", 0, 1, 4), lambda y: y**4),
        (distribution("lognormal", 0, 1), np.exp),
        (distribution("exponential", 1), np.reciprocal),
        (distribution("normal", 0, 1), np.reciprocal),
        (distribution("geometric", 5), np.exp),
        (distribution("normal", 0, 1), np.vectorize(lambda y: 0.3 < y < 0.30001)),
    ],
)
def test_expectations_that_cannot_be_had(rows, function):
    assert not np.isfinite(warned_once(lambda: rows.expect(function))).any()


@pytest.mark.parametrize("limits", [{}, {"censor": (0.5, None)}, {"truncate": (0.01, None)}])
@pytest.mark.parametrize(
    ("family", "fixed"),
    [
        ("t", {"shape_Intercept": np.log(0.46)}),
        ("loglogistic", {"scale_Intercept": np.log(2.3)}),
        (stats.invweibull, {"Intercept": 0, "x": 0, "shape_Intercept": np.log(0.4)}),
        (BOX_COX, {"scale_Intercept": np.log(0.5)}),
    ],
)
def test_moments_that_do_not_exist_warn_once(family, fixed, limits):
    data = pd.DataFrame({"x": np.arange(12) % 2, "y": np.exp(np.linspace(-1.5, 2, 12))})
    fit = regression("y ~ x", data, family=family, **limits).fit(fixed=fixed)
    for call in (
        lambda: fit.predict(which="sd"),
        lambda: fit.fittedvalues,
        lambda: fit.resid,
        lambda: fit.resid_pearson,
        lambda: fit.get_prediction(data[:2]).predicted,
        lambda: fit.get_margeff().margeff,
        lambda: fit.contrast({"x": 1}, {"x": 0}).estimate,
        lambda: fit.evaluate(data[:1]).crps,
        lambda: fit.decompose_variance(by="x").variance,
        lambda: fit.get_distribution().std(),
    ):
        assert not np.isfinite(warned_once(call)).any()


def test_a_heavy_tail_spares_what_exists():
    rows = distribution("loglogistic", 0, [0.4, 0.7])
    assert_allclose(rows.mean(), stats.fisk.mean([1 / 0.4, 1 / 0.7]))
    assert np.isfinite(warned_once(rows.var)).tolist() == [True, False]
    assert_allclose(distribution(STUDENT, 1, 2, 2.5).var(), 20, rtol=1e-7)
    capped = distribution("loglogistic", 0, 1.3, censor_left=-np.inf, censor_right=9.0)
    assert_allclose(capped.mean(), integrate.quad(stats.fisk(1 / 1.3).sf, 0, 9)[0], rtol=1e-7)
    for df in (0.7, 1.0):
        want = (
            2
            * integrate.quad(lambda s, df=df: stats.t.sf(np.exp(s), df) ** 2 * np.exp(s), -40, 90)[
                0
            ]
        )
        assert_allclose(distribution("t", 0, 1, df).crps(np.zeros(1)), want, rtol=1e-6)
    assert np.isnan(warned_once(lambda: distribution("t", 0, 1, 0.55).crps(np.zeros(1))))


@pytest.mark.parametrize("limits", [{}, {"truncate": (3, None)}])
def test_a_skewed_density_fits_censored_durations(limits):
    generator = np.random.default_rng(1)
    x = np.arange(120) % 2
    y = frozen_inverse_gaussian(300 * (1 + x), 150).rvs(random_state=generator)
    data = pd.DataFrame({"x": x, "time": np.minimum(y, 700), "ended": y < 700}).query("time > 3")
    twin = Family.from_logpdf(
        inverse_gaussian, ["log", "log"], support=(0, None), distribution=frozen_inverse_gaussian
    )
    got, want = (
        regression("Surv(time, ended) ~ x", data, family=f, **limits).fit()
        for f in (INVERSE_GAUSSIAN, twin)
    )
    assert_same_fit(got, want, 1e-4)


def test_only_a_missing_constant_is_refused(small):
    model = regression("y ~ 1", small, family=STUDENT, censor=(None, 7))
    # Rounding spoils this formula's constant at 1e13 degrees of freedom.
    assert not model.loglike([4, 1, 30]) > -np.inf
    # Here some of the mass lies within rounding of 1.
    beta = Family.from_logpdf(stats.beta.logpdf, ["log", "log"], support=(0, 1))
    assert np.isnan(warned_once(distribution(beta, 2.7, 0.3).median))
    short = Family.from_logpdf(
        lambda *a: inverse_gaussian(*a) + 1e-5, ["log", "log"], support=(0, None)
    )
    with pytest.raises(NotApplicableError, match=r"integrates to 1\.00001, not 1"):
        regression("y ~ x", small, family=short, censor=(None, 7)).fit()


def test_scipys_random_variables_serve_as_distributions(small):
    def family(given):
        return Family.from_logpdf(stats.norm.logpdf, ["identity", "log"], distribution=given)

    own = family(lambda mean, sd: stats.Normal(mu=mean, sigma=sd))
    got, want = (
        regression("y ~ x", small, family=f, censor=(2, None)).fit() for f in (own, "normal")
    )
    assert_same_fit(got, want, 1e-5)
    for latent in (False, True):
        tables = (
            fit.get_prediction(which="sd", latent=latent).summary_frame() for fit in (got, want)
        )
        assert_allclose(*tables, rtol=1e-4)
    assert got.simulate(nsim=5, seed=0).min(axis=None) == 2
    for wrong in (stats.Normal, stats.Normal(mu=0, sigma=1), stats.norm(0, 1)):
        with pytest.raises(DataError, match="lambda mean, sd"):
            family(wrong)


@pytest.mark.parametrize("truncated", [False, True])
@pytest.mark.parametrize(
    "family", ["poisson", "negbin", "geometric", "gamma", "lognormal", "weibull", INVERSE_GAUSSIAN]
)
def test_a_row_that_overflows_is_drawn_as_nan(family, truncated, small):
    limits = {"truncate": (1, None)} if truncated else {}
    fit = regression("I(c + 2) ~ x", small, family=family, **limits).fit()
    counts = fit.model.family.support.discrete
    rows = np.array([1, 1000, 50 if counts else 2000]) / fit.params.x
    draws = fit.simulate({"x": rows}, 4, 0, uncertainty=False)
    assert draws.isna().sum(axis=1).tolist() == [0, 4, 4]
    assert np.isnan(fit.get_distribution({"x": rows}).rvs()).tolist() == [False, True, True]


def test_equal_censored_rows_share_one_integral():
    sizes = []

    def counted(y, *parameters):
        sizes.append(y.size)
        return inverse_gaussian(y, *parameters)

    family = Family.from_logpdf(counted, ["log", "log"], support=(0, None))
    model = regression("y ~ 1", {"y": [1, 2] + [5] * 500}, family=family, censor=(None, 5))

    def exact(params):
        frozen = frozen_inverse_gaussian(*np.exp(params))
        return frozen.logpdf([1, 2]).sum() + 500 * frozen.logsf(5)

    assert_allclose(model.score([1.0, 0.5]), slopes(exact, np.array([1.0, 0.5]), 1e-4), rtol=1e-7)
    assert sum(sizes) < 20_000
