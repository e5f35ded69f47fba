"""What follows a fit with random effects: predictions, effects, tests and resampling."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import covariance_of, grouped, slopes

from mlereg import DataError, NotApplicableError, compare, regression

DATA = grouped(30, 6)
NEW = pd.DataFrame({"x": [-1.0, 0.5, 2.0], "z": 0.0, "g": [3, 77, 77], "t": 1})
SLOPES = regression("y ~ x + (1 + x | g)", DATA).fit()
COUNTS = regression("count ~ x + (1 | g)", DATA, family="poisson").fit()


def over_effects(function):
    return integrate.quad_vec(lambda u: function(u) * stats.norm.pdf(u), -10, 10, epsabs=1e-11)[0]


def test_known_levels_get_the_best_linear_prediction_and_its_error():
    fit = regression("y ~ x + (x || g) + (1 | t)", DATA).fit(
        reml=True, fixed={"scale_Intercept": 0}
    )
    between = covariance_of(fit.variance_components.estimate, DATA)
    whole = between + np.exp(2 * fit.params.scale_Intercept) * np.eye(len(DATA))
    gain, design = np.linalg.solve(whole, between).T, fit.model.exog
    fixed, rest = design @ fit.params[:2], design - gain @ design
    covariance = between - gain @ between + rest @ fit.cov_params().to_numpy()[:2, :2] @ rest.T
    assert_allclose(fit.predict(), fixed + gain @ (DATA.y - fixed), atol=1e-8)
    assert_allclose(fit.predict(effects="zero"), fixed)
    assert_allclose(fit.get_prediction().se, np.sqrt(covariance.diagonal()), rtol=1e-3)
    draws = fit.simulate(DATA[:8], 40_000, seed=1).T.cov()
    noise = whole[:8, :8] - between[:8, :8]
    assert_allclose(draws, covariance[:8, :8] + noise, atol=0.04)


def test_a_new_level_gets_the_wider_distribution():
    between = covariance_of(SLOPES.variance_components.estimate, NEW)
    noise = np.exp(2 * SLOPES.params.scale_Intercept)
    assert_allclose(SLOPES.predict(NEW, "var"), noise + between.diagonal() * [0, 1, 1])
    marginal = SLOPES.predict(NEW[["x"]], "var", effects="marginal")
    assert_allclose(marginal, noise + between.diagonal())
    assert_allclose(SLOPES.predict(NEW, "scale"), np.sqrt(noise))
    draws = SLOPES.simulate(NEW, 40_000, seed=2, uncertainty=False, effects="marginal").T
    assert_allclose(draws.cov(), between + noise * np.eye(3), atol=0.08)


def test_marginal_counts():
    (a, b), sd = COUNTS.params, COUNTS.variance_components.estimate.item()
    location, found = (a + b * NEW.x).to_numpy(), COUNTS.get_distribution(NEW, effects="marginal")
    mean = np.exp(location + sd**2 / 2)
    assert_allclose(COUNTS.predict(NEW, effects="marginal"), mean)
    assert_allclose(found.var(), mean + mean**2 * np.expm1(sd**2), rtol=1e-6)
    assert_allclose(found.expect(np.square), found.var() + mean**2, rtol=1e-5)
    y = np.arange(80)[:, None]
    cdf = over_effects(lambda u: stats.poisson.cdf(y, np.exp(location + sd * u)))
    assert_allclose(found.cdf(y), cdf, atol=1e-6)
    assert_allclose(found.ppf(0.9), (cdf < 0.9).sum(axis=0))
    assert_allclose(found.rvs((40_000, 3), 1).mean(axis=0), mean, rtol=0.03)
    scored = COUNTS.evaluate(NEW.assign(g=-1, count=2))
    assert scored.log_score == pytest.approx(np.log(cdf[2] - cdf[1]).mean(), abs=1e-5)


@pytest.mark.parametrize("keywords", [{}, {"censor": (None, 3)}, {"truncate": (0.2, None)}])
def test_marginal_quantiles_of_a_positive_outcome(keywords):
    data = DATA.assign(y=np.exp(DATA.uneven / 2)).query("y > 0.2")
    fit = regression("y ~ x + (1 | g)", data, family="lognormal", **keywords).fit()
    (a, b, c), sd = fit.params, fit.variance_components.estimate.item()
    y, left = (
        fit.predict(NEW, "quantile", q=0.4, effects="marginal"),
        0.2 * ("truncate" in keywords),
    )

    def above(u):
        given = stats.lognorm(np.exp(c), scale=np.exp(a + b * NEW.x + sd * u))
        return np.exp(given.logsf(y) - given.logsf(left))

    assert_allclose(over_effects(above), 0.6, atol=1e-6)


def test_marginal_effects_and_their_errors():
    fit = regression("yes ~ x + (1 | g)", DATA, family="logit").fit(quadrature=15)

    def effect(b):
        return over_effects(
            lambda u: b[1] * stats.logistic.pdf(b[0] + b[1] * DATA.x + b[2] * u).mean()
        )

    point, record = np.append(fit.params, fit.variance_components.estimate), fit._record
    found, gradient = fit.get_margeff(effects="marginal"), slopes(effect, point)
    assert found.margeff.item() == pytest.approx(effect(point), rel=1e-5)
    assert found.margeff_se.item() ** 2 == pytest.approx(
        gradient @ record.covariance.matrix @ gradient, rel=1e-3
    )
    at_zero = special.expit(point[0] + point[1]) - special.expit(point[0])
    assert fit.contrast({"x": 1}, {"x": 0}, effects="zero").estimate.item() == pytest.approx(
        at_zero
    )


def test_effects_pass_through_random_slopes():
    own = SLOPES.random_effects["g"].x.mean()
    assert SLOPES.get_margeff().margeff.item() == pytest.approx(SLOPES.params.x + own)
    level, slope, cor = SLOPES.variance_components.estimate
    on_variance = 2 * cor * level * slope + 2 * slope**2 * DATA.x.mean()
    for at in ("overall", "mean"):
        found = SLOPES.get_margeff(which="var", effects="marginal", at=at)
        assert found.margeff.item() == pytest.approx(on_variance)


def test_the_share_between_groups():
    fit = regression("y ~ (1 | g)", DATA).fit()
    table, (sd, se, *_) = fit.decompose_variance(), fit.variance_components.iloc[0]
    within = np.exp(2 * fit.params.scale_Intercept)
    assert table.share["groups"] == pytest.approx(sd**2 / (sd**2 + within))
    assert table.se["groups"] == pytest.approx(2 * sd * se, rel=1e-4)


def test_intervals_of_components():
    table = SLOPES.variance_components
    profile = SLOPES.conf_int(cols=table.index, method="profile")
    assert_allclose(
        table[["ci_lower", "ci_upper"]].sub(profile.to_numpy()).div(table.se, axis=0), 0, atol=0.4
    )
    for name, end in profile[0].items():
        held = SLOPES.model.fit(fixed={name: end})
        assert held.variance_components.estimate[name] == end
        covariance = covariance_of(held.variance_components.estimate, DATA)
        covariance += np.exp(2 * held.params.scale_Intercept) * np.eye(len(DATA))
        llf = stats.multivariate_normal(held.predict(effects="zero"), covariance).logpdf(DATA.y)
        assert 2 * (SLOPES.llf - llf) == pytest.approx(3.841459, abs=1e-4)


def test_likelihood_ratios_allow_for_the_boundary():
    terms = ["", "+ (1 | g)", "+ (1 + z | g)"]
    fits = [regression(f"y ~ x {each}", DATA).fit() for each in terms]
    table = compare(*fits)
    first, second = table.lr_stat[1:]
    tails = stats.chi2.sf(first, 1) / 2, stats.chi2.sf(second, [1, 2]).mean()
    assert_allclose(table.lr_pvalue[1:], tails)
    apart = regression("y ~ x + (x || g)", DATA).fit()
    test = SLOPES.compare_lr_test(apart)
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1))
    with pytest.raises(NotApplicableError, match="not nested"):
        SLOPES.compare_lr_test(regression("y ~ x + (1 | t)", DATA).fit())


def test_clusters_and_bootstraps_on_a_balanced_mean():
    fit, means = regression("y ~ (1 | g)", DATA).fit(), DATA.groupby("g").y.mean()
    plain = fit.get_robustcov_results("cluster", groups="g", use_correction=False)
    assert plain.bse.Intercept == pytest.approx(means.sem(ddof=0), rel=1e-4)
    for keywords in ({"kind": "parametric"}, {"kind": "cluster", "groups": "g"}):
        found = fit.bootstrap(100, seed=1, **keywords)
        assert found.bse.Intercept == pytest.approx(means.sem(), rel=0.2)
    with pytest.raises(NotApplicableError, match="kind='cluster', groups='g'"):
        fit.bootstrap()


def test_saved_fits_predict_without_their_rows():
    fit = regression("y ~ x + (1 + x | g) + (1 | g:t)", DATA, scale="z").fit()
    loaded = pickle.loads(pickle.dumps(fit))
    assert_allclose(
        loaded.conf_int(cols="x", method="profile"),
        fit.conf_int(cols="x", method="profile"),
        atol=1e-5,
    )
    loaded.remove_data()
    loaded = pickle.loads(pickle.dumps(loaded))
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(
        loaded.get_prediction(NEW).summary_frame(), fit.get_prediction(NEW).summary_frame()
    )


def test_new_rows_that_could_be_misread():
    with pytest.raises(DataError, match="effects='marginal'"):
        SLOPES.predict(NEW[["x"]])
    with pytest.raises(DataError, match="astype"):
        SLOPES.predict(NEW.astype({"g": str}))
    with pytest.raises(DataError, match="random effects"):
        regression("y ~ x", DATA).fit().predict(effects="zero")
    assert SLOPES.predict(NEW.assign(g=[3.0, np.nan, 3.0])).isna().tolist() == [False, True, False]


def test_the_caterpillar_shows_each_level():
    axes = SLOPES.plot_random_effects().axes
    table = SLOPES.random_effects["g"].sort_values("Intercept")
    assert [ax.get_title("left") for ax in axes] == ["Intercept", "x"]
    assert_allclose(axes[1].lines[-1].get_xdata(), table.x)
    assert [each.get_text() for each in axes[0].get_yticklabels()] == list(map(str, table.index))
