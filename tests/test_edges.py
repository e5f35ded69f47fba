"""Densities whose support has an edge, and advice that suits the model in hand."""

import numpy as np
import pytest
from scipy import stats

from mlereg import DataError, Family, FitError, regression

EXCESS = stats.genpareto.rvs(0.2, scale=0.3, size=300, random_state=0)


@pytest.mark.parametrize("scipy", [stats.genpareto, stats.lomax, stats.expon])
@pytest.mark.parametrize("y", [EXCESS, EXCESS.round(1)], ids=["positive", "with zeros"])
def test_a_threshold_that_is_held_leaves_a_regular_fit(scipy, y):
    want = scipy.logpdf(y, *scipy.fit(y, floc=0)).sum()
    data = {"y": y, "above": y + 4, "u": np.full(len(y), 4.0)}
    fits = [
        regression("y ~ 0", data, family=scipy).fit(),
        regression("above ~ 0 + offset(u)", data, family=scipy).fit(),
        regression("above ~ 1", data, family=scipy).fit(fixed={"Intercept": 4}),
    ]
    assert [fit.llf for fit in fits] == pytest.approx([want] * 3, abs=1e-4)


def threshold_gamma(y, threshold, scale, shape):
    return stats.gamma.logpdf(y, shape, threshold, scale)


@pytest.mark.parametrize(
    ("formula", "scipy", "shape", "family"),
    [
        ("y ~ 1", stats.weibull_min, 1.2, stats.weibull_min),
        ("y ~ 0", stats.genpareto, -0.7, stats.genpareto),
        (
            "y ~ 1",
            stats.gamma,
            1.4,
            Family.from_logpdf(threshold_gamma, ["identity", "log", "log"], start=[-1, 1, 2]),
        ),
    ],
)
def test_a_steep_edge_that_moves_is_not_regular(formula, scipy, shape, family):
    y = scipy.rvs(shape, size=200, random_state=1)
    with pytest.raises(FitError, match="not regular"):
        regression(formula, {"y": y}, family=family).fit()


def angular(y, centre, concentration):
    return stats.vonmises.logpdf(y, concentration, centre)


@pytest.mark.parametrize("own", [stats.vonmises, Family.from_logpdf(angular, ["identity", "log"])])
def test_a_circular_density_is_refused(own, small):
    with pytest.raises(DataError, match="circular"):
        regression("y ~ x", small, family=own)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"family": "bernoulli"}, "'binomial', 'logit' or 'probit'"),
        ({"family": "negative_binomial"}, "'negbin'"),
        ({"family": "lognormal2"}, "The choices are"),
        ({"family": "beta", "link": "loglog"}, "The choices are"),
    ],
)
def test_no_model_is_suggested_by_its_spelling(keywords, message, small):
    with pytest.raises(DataError, match=message) as error:
        regression("y ~ x", small, **keywords)
    assert "Did you mean" not in str(error.value)


@pytest.mark.parametrize(
    ("low", "high"),
    [([0, 0, 1, 1, 1], [1, 1, 2, 2, 2]), ([0, -9, 1, 0.5], [3, 1, np.inf, 2])],
)
@pytest.mark.parametrize("right", ["1", "x"])
def test_brackets_that_share_a_point(low, high, right):
    data = {"low": low, "high": high, "x": np.arange(len(low)) % 2}
    with pytest.raises(FitError, match="every interval.*touches 1") as error:
        regression(f"Interval(low, high) ~ {right}", data).fit()
    assert "term" not in str(error.value)


def test_a_constant_scale_is_not_told_to_be_simpler():
    with pytest.raises(FitError, match="unbounded.*tied") as error:
        regression("y ~ 1", {"y": [1] * 12 + [2, 5, -3, 9]}, family="t").fit()
    assert "scale formula" not in str(error.value)


@pytest.mark.parametrize(
    ("y", "keywords", "default"),
    [
        ([0, 0, 0, 0, 1, 3, 8, 20], {"family": "poisson", "link": "identity"}, 'link="log"'),
        ([1, 1, 1, 1, 2, 3, 8, 20], {"family": "geometric", "link": "identity"}, "mean - 1"),
        ([2, 4, 6, 8, 10, 12, 14, 16], {"scale_link": "identity"}, 'scale_link="log"'),
    ],
)
def test_a_failure_under_another_link_offers_the_default(y, keywords, default):
    with pytest.raises(FitError, match=default):
        regression("y ~ x", {"y": y, "x": range(8)}, **keywords).fit()


@pytest.mark.parametrize("outlier", [3e5, 1e6, 1e9])
def test_a_far_row_costs_a_scipy_family_no_digits(outlier):
    generator = np.random.default_rng(0)
    x = generator.normal(size=200)
    data = {"x": x, "y": np.r_[outlier, 1 + x[1:] + generator.standard_cauchy(199)]}
    want = regression("y ~ x", data, family="t").fit(fixed={"shape_Intercept": 0})
    got = regression("y ~ x", data, family=stats.cauchy).fit()
    assert got.bse.tolist() == pytest.approx(want.bse[:3].tolist(), rel=1e-5)


def test_a_scipy_family_over_many_orders_of_magnitude():
    y = stats.lognorm.rvs(4.5, size=1000, random_state=5)
    fit = regression("y ~ 0", {"y": y}, family=stats.lognorm).fit()
    assert fit.bse.scale_Intercept == pytest.approx(np.log(y).std() / np.sqrt(1000), rel=1e-5)
    assert np.shape(fit.get_distribution().crps(1.0)) == (1000,)


@pytest.mark.parametrize(("formula", "fixed"), [("y ~ 0", None), ("y ~ 1", {"Intercept": 0})])
def test_the_null_model_holds_a_held_threshold(formula, fixed):
    data = {"y": EXCESS, "z": np.arange(len(EXCESS)) % 2}
    fit = regression(formula, data, scale="z", family=stats.expon).fit(fixed=fixed)
    assert fit.llnull == pytest.approx(stats.expon.logpdf(EXCESS, 0, EXCESS.mean()).sum())
    assert fit.llr == pytest.approx(2 * (fit.llf - fit.llnull))
