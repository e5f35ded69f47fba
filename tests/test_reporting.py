"""Summaries' further figures, named blocks in maximize, and the scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlereg import NotApplicableError, load_turnout, maximize, regression
from mlereg.sklearn import DistributionRegressor

TURNOUT = load_turnout()
X, Y = TURNOUT[["educate", "age"]], TURNOUT.income
OLS = smf.ols("income ~ educate + age", TURNOUT).fit()


def row_of(summary, name):
    return next(row[1:] for table in summary.tables for row in table.rows if row[0] == name)


@pytest.mark.parametrize(
    ("y", "family"), [("vote", "logit"), ("round(income)", "ordered_logit"), ("age", "weibull")]
)
def test_ratios(y, family):
    fit = regression(f"{y} ~ educate", TURNOUT, family=family).fit()
    value, se, z, _, *ends = map(float, row_of(fit.summary(exp=True), "educate"))
    assert_allclose(
        [value, *ends], np.exp([fit.params.educate, *fit.conf_int().loc["educate"]]), atol=1e-4
    )
    assert_allclose([se / value, z], [fit.bse.educate, fit.tvalues.educate], rtol=0.02)


def test_overall_figures_and_natural_units():
    fit = regression("income ~ educate + age", TURNOUT).fit()
    summary = fit.summary()
    assert fit.prsquared == pytest.approx(OLS.rsquared)
    assert float(row_of(summary, "standard deviation")[0]) == round(np.sqrt(OLS.ssr / 2000), 4)
    assert f"= {2000 * OLS.ess / OLS.ssr:.2f}" in row_of(summary, "All slopes zero:")[0]
    assert fit._repr_html_() == summary.as_html()
    logit = regression("vote ~ age", TURNOUT, family="logit").fit()
    assert logit.prsquared == pytest.approx(smf.logit("vote ~ age", TURNOUT).fit(disp=0).prsquared)
    with pytest.raises(NotApplicableError, match="ratio=True"):
        regression("vote ~ age", TURNOUT, family="binomial", link="probit").fit().summary(exp=True)


@pytest.mark.parametrize("unit", [1, 1e3, 1e12])
def test_a_column_has_one_format(unit):
    rows = (
        regression("income ~ educate + I(age * unit)", TURNOUT).fit().summary().tables[1].rows[1:]
    )
    assert len({(len(row[1].split(".")[1]), "e" in row[1]) for row in rows}) == 1
    assert float(rows[2][2]) == pytest.approx(OLS.bse.age / unit, rel=0.05)


def test_titles_fit_inside_subplots():
    fit = regression("income ~ educate + age + race", TURNOUT).fit()
    figure, axes = pyplot.subplots(1, 3, figsize=(8, 3))
    for ax in axes:
        fit.plot_effect("age", ax=ax)
    texts = [
        each for each in axes[0].get_children() if "Estimate" in getattr(each, "get_text", str)()
    ]
    assert texts[0].get_window_extent(figure.canvas.get_renderer()).width < axes[0].bbox.width


def test_scores_of_each_row():
    fit, new = regression("income ~ age", TURNOUT).fit(), TURNOUT[:3].assign(age=[30, np.nan, 50])
    scores = fit.evaluate(new, per_row=True)
    assert_allclose(
        scores.log_score, stats.norm.logpdf(new.income, fit.predict(new), fit.predict(new, "sd"))
    )
    assert_allclose(scores.mean(), fit.evaluate(new)[scores.columns])


def normal(p, x, y):
    return stats.norm.logpdf(y, x @ p["beta"], p["sigma"])


def normal_gradient(p, x, y):
    z = (y - x @ p["beta"]) / p["sigma"]
    return {"beta": x * z[:, None] / p["sigma"], "sigma": (z * z - 1) / p["sigma"]}


def test_named_blocks():
    args = OLS.model.exog, Y.to_numpy()
    found = maximize(
        normal,
        {"beta": np.zeros(3), "sigma": 1},
        args=args,
        grad=normal_gradient,
        bounds={"beta": (-9, 9)},
    )
    assert list(found.params.index) == ["beta[0]", "beta[1]", "beta[2]", "sigma"]
    assert_allclose(found.params[:3], OLS.params, rtol=1e-6)
    assert pickle.loads(pickle.dumps(found)).model.loglike(found.params) == pytest.approx(OLS.llf)
    held = maximize(normal, {"beta": OLS.params / 2, "sigma": 1}, args=args, fixed="beta")
    assert held.params["beta[age]"] == OLS.params.age / 2
    square = maximize(lambda p: -np.sum((p["m"] - np.eye(2, k=1)) ** 2), {"m": np.zeros((2, 2))})
    assert square.params["m[0, 1]"] == pytest.approx(1)


def test_the_estimator_predicts_and_scores():
    model = clone(make_pipeline(StandardScaler(), DistributionRegressor())).fit(X, Y)
    assert_allclose(model.predict(X), OLS.fittedvalues)
    assert model.score(X, Y) == pytest.approx(OLS.llf / 2000)
    whole = DistributionRegressor("income ~ educate + age", scoring="crps").fit(TURNOUT)
    truth = stats.norm(OLS.fittedvalues, np.sqrt(OLS.ssr / 2000))
    assert_allclose(whole.predict_quantiles(X, [0.1, 0.9])[:, 1], truth.ppf(0.9))
    assert_allclose(whole.predict_distribution(X).cdf(2), truth.cdf(2))
    assert whole.score(X, Y, np.ones(2000)) == pytest.approx(whole.score(TURNOUT))
    assert whole.score(TURNOUT) < 0


def test_the_estimator_is_searched_and_validated():
    search = GridSearchCV(
        DistributionRegressor("educate + s(age)"), {"scale": [None, "educate"]}, cv=3
    )
    assert search.fit(X, Y).best_params_ == {"scale": "educate"}
    scores = cross_val_score(DistributionRegressor(), X, pd.Series(Y), cv=2, scoring="r2")
    half = smf.ols("income ~ educate + age", TURNOUT[1000:]).fit()
    assert scores[0] == pytest.approx(
        1 - ((Y - half.predict(X))[:1000] ** 2).mean() / Y[:1000].var(ddof=0)
    )
