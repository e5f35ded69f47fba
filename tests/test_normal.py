"""The normal models and their results, against closed forms, statsmodels and R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.base.model import GenericLikelihoodModel
from support import assert_same_fit, slopes

import mlereg

PEERS = json.loads((Path(__file__).parent / "reference" / "peers.json").read_text())["cases"]


@pytest.mark.parametrize("case", PEERS, ids=lambda case: case["id"])
def test_turnout_fits_agree_with_r(case, turnout):
    fit = mlereg.regression(case["formula"], turnout, **case["options"]).fit(**case.get("fit", {}))
    want = pd.Series(case["params"])
    assert set(want.index) == set(fit.params.index)
    assert_allclose((fit.params - want) / fit.bse, 0, atol=5e-3)
    for name, se in case.get("bse", {}).items():
        assert fit.bse[name] == pytest.approx(se, rel=2e-3)
    assert fit.llf == pytest.approx(case["llf"], abs=1e-4)


def test_turnout_data(turnout):
    assert turnout.shape == (2000, 5)
    assert list(turnout.race.cat.categories) == ["others", "white"]


def test_location_model_is_least_squares(turnout):
    fit = mlereg.location_model("income ~ educate + age", turnout).fit()
    ols = smf.ols("income ~ educate + age", turnout).fit()
    sigma = np.sqrt(ols.ssr / 2000)
    assert isinstance(fit.model, GenericLikelihoodModel)
    assert_allclose(fit.params, [*ols.params, sigma], rtol=1e-11)
    assert_allclose(fit.bse, [*ols.bse * np.sqrt(1997 / 2000), sigma / np.sqrt(4000)], rtol=1e-9)
    assert (fit.nobs, fit.df_model, fit.df_resid, fit.df_resid_inference) == (2000, 2, 1996, 1997)
    assert_allclose([fit.llf, fit.aic, fit.bic], [ols.llf, ols.aic + 2, ols.bic + np.log(2000)])
    pd.testing.assert_series_equal(fit.resid, ols.resid)
    pd.testing.assert_series_equal(fit.fittedvalues, ols.fittedvalues)
    table = fit.compare_ols()
    assert_allclose(table[["ols_coef", "ols_se"]].T, [ols.params, ols.bse], rtol=1e-10)


@pytest.mark.parametrize(
    ("formula", "constant"), [("income ~ 0 + age", 0), ("income ~ 0 + race", 1)]
)
def test_degrees_of_freedom_without_an_intercept(formula, constant, turnout):
    fit, ols = mlereg.regression(formula, turnout).fit(), smf.ols(formula, turnout).fit()
    assert (fit.k_constant, fit.df_model) == (constant, ols.df_model)
    assert fit.df_model + fit.k_constant + fit.model.k_extra == len(fit.params)
    assert fit.aic == pytest.approx(ols.aic + 2)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_derivatives_are_exact(link, turnout):
    model = mlereg.regression("income ~ educate", turnout, scale="age", scale_link=link)
    point = np.array([0.3, 0.25, 0.9, 0.01])
    sigma = point[2] + point[3] * turnout.age
    sigma = np.exp(sigma) if link == "log" else sigma
    rows = stats.norm.logpdf(turnout.income, point[0] + point[1] * turnout.educate, sigma)
    assert_allclose(model.loglikeobs(point), rows)
    assert model.loglike(point) == pytest.approx(rows.sum())
    assert_allclose(model.score_obs(point), slopes(model.loglikeobs, point, 1e-5), atol=1e-6)
    assert_allclose(model.score(point), slopes(model.loglike, point, 1e-5), rtol=1e-8)
    assert_allclose(model.hessian(point), slopes(model.score, point, 1e-5), rtol=1e-8)


def test_loglike_is_minus_infinity_for_negative_sigma(turnout):
    assert mlereg.scale_model("income ~ educate", turnout).loglike([3, -1, 0.1]) == -np.inf


@pytest.mark.parametrize("start", [None, np.ones(4), [0, -5, -1, 0], [1e6, 1e-6, 0, 0]])
@pytest.mark.parametrize("method", [None, "NR", "bfgs", "BHHH", "nm"])
def test_the_fit_that_r_missed(start, method, turnout):
    fit = mlereg.scale_model("income ~ educate + age", turnout).fit(start, method)
    assert fit.llf == pytest.approx(-4843.149963, abs=1e-6)


def test_arrays_match_formulas(turnout):
    x = np.column_stack([np.ones(2000), turnout.educate, turnout.age])
    want = mlereg.regression("income ~ educate + age", turnout, scale="educate").fit()
    got = mlereg.Regression(turnout.income.to_numpy(), x, exog_scale=x[:, :2]).fit()
    assert list(got.params.index) == ["const", "x1", "x2", "scale_const", "scale_x1"]
    assert_same_fit(got, want)
    assert_allclose(got.predict(x[:5]), want.predict(turnout[:5]))
    assert_allclose(got.predict(x[:5], "sd", exog_scale=x[:5, :2]), want.predict(turnout[:5], "sd"))
    assert_allclose(got.get_margeff("sd").margeff, want.get_margeff("sd").margeff, atol=1e-12)
    with pytest.raises(mlereg.DataError, match="exog_scale"):
        got.predict(x[:5], which="scale")
    for kind, preset in (
        (mlereg.LocationModel, mlereg.location_model),
        (mlereg.ScaleModel, mlereg.scale_model),
    ):
        got, want = kind(turnout.income, x).fit(), preset("income ~ educate + age", turnout).fit()
        assert_same_fit(got, want)
        assert_allclose(got.predict(x[:3], which="scale"), want.predict(turnout[:3], which="scale"))


def test_labelled_arrays_are_aligned_and_share_one_sample(turnout):
    frame = turnout.assign(const=1.0, age=turnout.age.where(turnout.index != 7))
    shuffled = frame[["const", "age"]].sample(frac=1, random_state=0)
    got = mlereg.Regression(frame.income, frame[["const", "educate"]], shuffled).fit()
    assert_same_fit(got, mlereg.regression("income ~ educate", frame, scale="age").fit())
    assert list(got.params.index) == ["const", "educate", "scale_const", "scale_age"]
    assert np.isnan(got.predict(frame, which="sd")).tolist() == list(frame.index == 7)


def test_keywords_are_checked(turnout):
    for preset in (mlereg.location_model, mlereg.scale_model):
        with pytest.raises(TypeError, match="mlereg.regression"):
            preset("income ~ age", turnout, scale="~ age")
    with pytest.raises(TypeError, match="scale_link"):
        mlereg.regression("income ~ age", turnout, scalelink="log")
    with pytest.raises(TypeError, match="covtype"):
        mlereg.regression("income ~ age", turnout).fit(covtype="HC0")
    with pytest.raises(TypeError, match="freq_weights.*var_weights.*prob_weights"):
        mlereg.regression("income ~ age", turnout, weights="age")


def test_wald_results_match_their_definitions(fit):
    cov, z = fit.cov_params(), fit.params / fit.bse
    assert_allclose(cov, np.linalg.inv(-fit.model.hessian(fit.params)), rtol=1e-7)
    assert_allclose(fit.pvalues, 2 * stats.norm.sf(abs(z)))
    assert_allclose(fit.conf_int(0.1)[1], fit.params + stats.norm.ppf(0.95) * fit.bse)
    test = fit.t_test("educate - scale_educate = 0.2")
    variance = cov.educate.educate + cov.scale_educate.scale_educate - 2 * cov.educate.scale_educate
    assert_allclose(
        test.tvalue, (fit.params.educate - fit.params.scale_educate - 0.2) / np.sqrt(variance)
    )
    names = ["age", "scale_race[T.white]"]
    joint = fit.params[names] @ np.linalg.solve(cov.loc[names, names], fit.params[names])
    assert fit.wald_test(", ".join(names)).statistic == pytest.approx(joint)
    assert fit.wald_test(", ".join(names)).pvalue == pytest.approx(stats.chi2.sf(joint, 2))
    assert "c0" in str(test)


def test_summary_says_what_each_equation_models(fit):
    text = str(fit.summary())
    assert "Location: mean of income (identity link)" in text
    assert "Scale: standard deviation of income (log link)" in text
    assert "Converged" in text
    assert f"{fit.params.scale_educate:.4f}" in text
    assert fit.summary()._repr_html_().count("<table") == 3


def test_large_fits_equal_those_without_a_pilot():
    generator = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": generator.normal(size=60_000), "g": generator.integers(12, size=60_000)}
    )
    data["y"] = data.x + data.g + np.exp(0.4 * data.x) * generator.normal(size=60_000)
    model = mlereg.regression("y ~ x * C(g)", data, scale="x + C(g)")
    fit = model.fit()
    assert_same_fit(fit, model.fit(fit.params * 1.01))
    dense = mlereg.Regression(data.y, model.exog, model.exog_scale)
    assert_allclose(
        dense.hessian(fit.params.to_numpy()), model.hessian(fit.params), rtol=1e-9, atol=1e-8
    )
