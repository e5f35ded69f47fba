"""The default correction for many estimated effects."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import assert_same_fit, panel

from mlereg import NotApplicableError, compare, regression


def test_reml_with_a_scale_formula_is_the_textbooks():
    data = panel(25, 3)
    design = smf.ols("y ~ x + C(g)", data).exog

    def loss(point):
        sd = np.exp(point[0] + point[1] * data.z.to_numpy())
        x, y = design / sd[:, None], data.y / sd
        residuals = y - x @ np.linalg.lstsq(x, y, rcond=None)[0]
        return np.log(sd).sum() + (residuals @ residuals + np.linalg.slogdet(x.T @ x)[1]) / 2

    best = optimize.minimize(loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-8})
    fit = regression("y ~ x + fe(g)", data, scale="z").fit()
    assert (fit.correction, fit.reml) == ("REML", True)
    assert_allclose(fit.params[1:], best.x, atol=1e-6)
    assert fit.llf == pytest.approx(-best.fun - (75 - 26) * np.log(2 * np.pi) / 2)


def test_the_gammas_adjustment_is_cox_and_reids():
    data = panel(40, 2)
    mean = data.groupby("g")["size"].transform("mean")

    def loss(log_sd):
        shape = np.exp(-2 * log_sd)
        return (
            40 * np.log(shape) / 2 - stats.gamma.logpdf(data["size"], shape, 0, mean / shape).sum()
        )

    fit = regression("size ~ fe(g)", data, family="gamma").fit()
    assert fit.correction == "Cox-Reid"
    assert fit.params.scale_Intercept == pytest.approx(optimize.minimize_scalar(loss).x, abs=1e-6)


def test_a_corrected_logit_is_close_to_the_conditional_logit():
    data = panel(300, 10)
    model = regression("yes ~ x + fe(g)", data, family="logit")
    fit, plain = model.fit(), model.fit(reml=False)
    x, y = (data[name].to_numpy().reshape(300, 10) for name in ("x", "yes"))
    patterns = np.arange(1024)[:, None] >> np.arange(10) & 1
    as_many = patterns.sum(axis=1) == y.sum(axis=1, keepdims=True)

    def loss(slope):
        total = special.logsumexp(slope * x @ patterns.T, b=as_many, axis=1)
        return total.sum() - slope * (x * y).sum()

    conditional = optimize.minimize_scalar(loss, (0, 1)).x
    assert abs(fit.params.x - conditional) < 0.2 * fit.bse.x
    assert abs(plain.params.x - conditional) > 1.5 * fit.bse.x
    assert "analytic, to first order, for the effects of g" in str(fit.summary())


@pytest.mark.parametrize(
    ("y", "keywords", "length", "true"),
    [
        ("size", {"family": "gamma", "scale": "z"}, 2, {"scale_Intercept": -np.log(3) / 2}),
        ("count", {"family": "negbin"}, 3, {"x": 0.5, "scale_Intercept": -np.log(2)}),
        ("yes", {"family": "probit", "scale": "z"}, 10, {"x": 0.5, "scale_z": 0.2}),
    ],
)
def test_the_correction_removes_a_plain_bias(y, keywords, length, true):
    model = regression(f"{y} ~ x + fe(g)", panel(1500, length), **keywords)
    errors = [
        max(abs(fit.params[name] - value) / fit.bse[name] for name, value in true.items())
        for fit in (model.fit(), model.fit(reml=False))
    ]
    assert errors[0] < 2.5 < 3.5 < errors[1]


@pytest.mark.parametrize(
    ("y", "family", "length"), [("y", "normal", 2), ("size", "gamma", 3), ("y", "logistic", 12)]
)
def test_a_plain_factor_of_short_groups_is_corrected_alike(y, family, length):
    data = panel(40, length)
    plain, absorbed = (
        regression(f"{y} ~ x + {way}(g)", data, scale="z", family=family).fit()
        for way in ("C", "fe")
    )
    assert plain.correction == absorbed.correction is not None
    assert_allclose(plain.params[absorbed.params.index], absorbed.params, atol=1e-6)
    assert_allclose(plain.bse[absorbed.params.index], absorbed.bse, rtol=1e-5)


@pytest.mark.parametrize(("groups", "length"), [(29, 3), (30, 26)])
def test_few_or_long_groups_stay_plain(groups, length):
    model = regression("y ~ x + C(g)", panel(groups, length))
    assert model.fit().correction is None
    assert_same_fit(model.fit(), model.fit(reml=False))


def test_poisson_needs_no_correction():
    model = regression("count ~ x + fe(g)", panel(100, 2), family="poisson")
    assert_same_fit(model.fit(), model.fit(reml=False))


def test_estimated_weights_widen_the_locations_errors():
    data = panel(50, 7)
    fit = regression("y ~ x + fe(g)", data, scale="fe(g)").fit()
    known = smf.wls("y ~ x + C(g)", data, weights=fit.predict(which="var") ** -1).fit()
    assert fit.params.x == pytest.approx(known.params.x)
    assert fit.bse.x > np.sqrt(6 / 4) * known.bse.x


@pytest.mark.parametrize(
    ("y", "keywords"),
    [
        ("yes", {"family": "logit"}),
        ("answer", {"family": "ordered_probit"}),
        ("y", {"censor": (0, None)}),
        ("Surv(size, on)", {"family": "weibull"}),
        ("Surv(size, on)", {"family": "exponential"}),
        ("size", {"family": "weibull"}),
        ("y", {"scale": "fe(g)"}),
    ],
)
def test_groups_too_short_to_correct_are_refused(y, keywords):
    with pytest.raises(NotApplicableError, match=r"\(1 \| g\).*reml=False"):
        regression(f"{y} ~ x + fe(g)", panel(200, 3), **keywords).fit()


def test_an_analytic_correction_has_no_likelihood_to_compare():
    data = panel(30, 12)
    small, large = (
        regression(f"yes ~ {x}fe(g)", data, family="logit").fit() for x in ("z + ", "z + x + ")
    )
    for call in (
        lambda: large.compare_lr_test(small),
        lambda: compare(small, large),
        lambda: large.aic,
    ):
        with pytest.raises(NotApplicableError, match="reml=False"):
            call()
