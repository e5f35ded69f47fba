"""Predictions, effects and diagnostics."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, stats
from support import slopes

import mlereg
from mlereg import DataError, DataWarning, NotApplicableError, regression


def gap(distribution):
    return distribution.ppf(0.9) - distribution.ppf(0.1)


def moments(params, data):
    mean = params[0] + params[1] * data.educate + params[2] * data.age
    return mean, np.exp(params[3] + params[4] * (data.race == "white") + params[5] * data.educate)


def delta_se(function, fit):
    gradient = np.atleast_2d(slopes(function, fit.params, 1e-2 * fit.bse.to_numpy()))
    return np.sqrt(np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T))


@pytest.mark.parametrize(
    ("which", "keywords", "closed_form"),
    [
        ("mean", {}, lambda m, s: m),
        ("location", {}, lambda m, s: m),
        ("median", {}, lambda m, s: m),
        ("scale", {}, lambda m, s: s),
        ("sd", {}, lambda m, s: s),
        ("var", {}, lambda m, s: s**2),
        ("quantile", {"q": 0.9}, lambda m, s: stats.norm.ppf(0.9, m, s)),
        ("cdf", {"y": 2}, lambda m, s: stats.norm.cdf(2, m, s)),
        ("sf", {"y": 15}, lambda m, s: stats.norm.sf(15, m, s)),
        (gap, {}, lambda m, s: 2 * stats.norm.ppf(0.9) * s),
    ],
)
def test_every_quantity_against_its_closed_form(which, keywords, closed_form, fit, turnout):
    fit, new = fit.get_robustcov_results("HC1"), turnout[:4]

    def at(params, data=new, **changes):
        return np.asarray(closed_form(*moments(params, data.assign(**changes))))

    params = fit.params.to_numpy()
    assert_allclose(fit.predict(new, which, **keywords), at(params))
    table = fit.get_prediction(new, which, **keywords).summary_frame()
    assert_allclose(table[["mean", "mean_se"]].T, [at(params), delta_se(at, fit)], rtol=1e-5)
    assert ((table.mean_ci_lower < table["mean"]) & (table["mean"] < table.mean_ci_upper)).all()
    assert (table.mean_ci_lower > 0).all()

    def effects(params):
        slope = at(params, turnout, educate=turnout.educate + 1e-3) - at(
            params, turnout, educate=turnout.educate - 1e-3
        )
        step = at(params, turnout, educate=16) - at(params, turnout, educate=12)
        return np.mean(
            [
                slope / 2e-3,
                at(params, turnout, race="white") - at(params, turnout, race="others"),
                step,
            ],
            axis=1,
        )

    margins = (
        fit.get_margeff(which=which, **keywords).summary_frame().loc[["educate", "race[T.white]"]]
    )
    contrast = fit.contrast({"educate": 16}, {"educate": 12}, which, **keywords)
    assert_allclose([*margins["dy/dx"], *contrast.estimate], effects(params), rtol=1e-5, atol=1e-9)
    assert_allclose(
        [*margins["Std. Err."], *contrast.se], delta_se(effects, fit), rtol=1e-4, atol=1e-9
    )


@pytest.mark.parametrize("reml", [True, False])
def test_observation_intervals_equal_lms(reml, turnout):
    data, new = turnout[:25], pd.DataFrame({"educate": [0, 12, 500], "age": [20, 40, 60]})
    want = smf.ols("income ~ educate + age", data).fit().get_prediction(new).summary_frame(0.1)
    got = (
        regression("income ~ educate + age", data)
        .fit(reml=reml, use_t=True)
        .get_prediction(new)
        .summary_frame(0.1)
    )
    assert list(got.columns) == list(want.columns)
    columns = want.columns if reml else ["obs_ci_lower", "obs_ci_upper"]
    assert_allclose(got[columns], want[columns], rtol=1e-6)


def test_link_scale_intervals_equal_glms(turnout):
    want = (
        smf.glm("vote ~ educate", turnout, family=sm.families.Binomial())
        .fit()
        .get_prediction()
        .summary_frame()
    )
    got = (
        regression("vote ~ educate", turnout, family="logit").fit().get_prediction().summary_frame()
    )
    assert_allclose(got[want.columns], want, rtol=1e-6)


def test_observation_intervals_cover():
    generator, hits = np.random.default_rng(0), []
    for _ in range(150):
        x = generator.uniform(0, 3, 500)
        data = pd.DataFrame({"x": x, "y": x + np.exp(0.5 * x) * generator.normal(size=500)})
        table = (
            regression("y ~ x", data[:200], scale="x")
            .fit()
            .get_prediction(data[200:])
            .summary_frame()
        )
        hits.append(
            data[200:].assign(hit=data.y[200:].between(table.obs_ci_lower, table.obs_ci_upper))
        )
    hits = pd.concat(hits)
    assert hits.groupby(hits.x // 1).hit.mean().between(0.94, 0.96).all()


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize(
    ("name", "response"), [("probit", "vote"), ("logit", "vote"), ("poisson", "age")]
)
def test_marginal_effects_equal_statsmodels(name, response, at, turnout):
    formula = f"{response} ~ race + educate + income"
    want = (
        getattr(smf, name)(formula, turnout)
        .fit(disp=0)
        .get_margeff(at=at, dummy=True)
        .summary_frame()
    )
    got = regression(formula, turnout, family=name).fit().get_margeff(at=at).summary_frame()
    pd.testing.assert_frame_equal(
        got, want, rtol=1e-5, check_index_type=False, check_column_type=False
    )


@pytest.mark.parametrize("link", ["log", "identity"])
def test_effects_through_interactions_splines_and_offsets(link, turnout):
    data = turnout.assign(decade=turnout.age // 10, w=1 + turnout.vote)
    formula = "income ~ bs(educate, df=4) * race + I(age**2) + offset(log(age))"
    formula += " + C(decade, Treatment(4)):vote"
    fit = regression(formula, data, scale="sqrt(age):race", scale_link=link, prob_weights="w").fit()
    rows = data.query("1 < educate < 18")

    def effects(params):
        def at(**changes):
            quantiles = fit.model.predict(params, rows.assign(**changes), "quantile", q=0.8)
            return np.average(quantiles, weights=rows.w)

        return [
            (at(**{name: rows[name] + 1e-3}) - at(**{name: rows[name] - 1e-3})) / 2e-3
            for name in ("educate", "age")
        ]

    table = fit.get_margeff("quantile", rows, q=0.8).summary_frame().loc[["educate", "age"]]
    assert_allclose(table.iloc[:, :2].T, [effects(fit.params), delta_se(effects, fit)], rtol=1e-4)
    overall = fit.get_margeff().summary_frame()["dy/dx"]
    change = fit.predict(data.assign(race="white")) - fit.predict(data.assign(race="others"))
    assert overall["race[T.white]"] == pytest.approx(np.average(change, weights=data.w))
    assert overall.notna().all()


def test_effects_that_do_not_exist(turnout):
    for term in ("I(age > 40)", "np.where(age > 40.5, 1, 0)", "np.floor(age / 10)"):
        fit = regression(f"income ~ {term} + educate", turnout).fit()
        with pytest.warns(DataWarning, match="NaN for age"):
            assert np.isnan(fit.get_margeff().margeff).tolist() == [True, False]
    assert fit.contrast({"age": lambda age: age + 10}, {}).estimate.item() == pytest.approx(
        fit.params.iloc[1]
    )
    with pytest.warns(DataWarning, match="collinear"):
        twins = regression("income ~ age + twin", turnout.assign(twin=2 * turnout.age)).fit()
    with pytest.warns(DataWarning, match="NaN for age, twin"):
        twins.get_margeff()
    with pytest.raises(NotApplicableError, match="whole steps"):
        regression("age ~ educate", turnout, family="poisson").fit().get_margeff(which="median")
    for call, message in (
        (lambda: fit.contrast({"agee": 1}, {}), "Did you mean 'age'"),
        (lambda: fit.predict(which="quantile"), "needs q="),
        (lambda: fit.predict(which="shape"), "no quantity"),
        (lambda: fit.predict(q=0.5), "takes no q="),
    ):
        with pytest.raises(DataError, match=message):
            call()


def test_tobit_quantities(turnout):
    fit = regression(
        "income ~ educate", turnout.assign(floor=2.0), scale="age", censor=("floor", None)
    ).fit()
    mean, sd = fit.predict(latent=True), fit.predict(which="sd", latent=True)
    z = (mean - 2) / sd
    assert_allclose(fit.predict(), 2 + sd * (z * stats.norm.cdf(z) + stats.norm.pdf(z)), rtol=1e-9)
    assert fit.get_margeff().margeff[0] == pytest.approx(
        fit.params.educate * stats.norm.cdf(z).mean()
    )
    assert_allclose(fit.predict(which="cdf", y=2), stats.norm.sf(z))
    assert (fit.get_prediction().summary_frame()[["mean_ci_lower", "obs_ci_lower"]] >= 2).all(
        axis=None
    )
    assert fit.simulate(nsim=3, seed=0).min(axis=None) == 2
    with pytest.raises(DataError, match="'floor'"):
        fit.predict(turnout)
    assert_allclose(fit.predict(turnout, latent=True), mean)


def test_per_row_arguments_and_missing_rows(fit, turnout):
    new = turnout[:4].assign(age=[30, np.nan, 50, 60]).set_axis([5, 5, 2, 2])
    want = stats.norm.cdf(new.income, *moments(fit.params.to_numpy(), new))
    for y in ("income", new.income.to_numpy()):
        assert_allclose(fit.predict(new, "cdf", y=y), want)
    assert_allclose(fit.get_distribution(new).cdf(new.income), want)
    assert fit.predict(new, "quantile", q=[0.1, 0.9]).shape == (4, 2)
    assert fit.simulate(new, 2, 0)[0].isna().tolist() == [False, True, False, False]


def test_simulation(turnout):
    fit, new = regression("income ~ educate", turnout[:40]).fit(), {"educate": [60, 61]}
    table, sd = fit.get_prediction(new).summary_frame(), fit.predict(new, "sd")
    known, unknown = (fit.simulate(new, 40_000, 1, uncertainty=each) for each in (False, True))
    assert_allclose(known.std(axis=1), sd, rtol=0.02)
    assert_allclose(unknown.std(axis=1), np.hypot(sd, table.mean_se), rtol=0.02)
    assert unknown.T.corr().iloc[0, 1] > 0.8
    pd.testing.assert_frame_equal(fit.simulate(new, 5, seed=3), fit.simulate(new, 5, seed=3))


def test_variance_decomposition(fit, turnout):
    def parts(params, data=turnout):
        mean, sd = moments(params, data)
        return [mean.var(ddof=0), (sd**2).mean(), mean.var(ddof=0) + (sd**2).mean()]

    table = fit.decompose_variance()
    assert_allclose(
        table[["variance", "se"]].T, [parts(fit.params.to_numpy()), delta_se(parts, fit)], rtol=1e-6
    )
    by_vote = fit.decompose_variance(by="vote").variance
    assert_allclose(by_vote[1], parts(fit.params.to_numpy(), turnout.query("vote == 1")))
    constant = regression("income ~ educate", turnout).fit().decompose_variance()
    assert constant.share["between"] == pytest.approx(
        smf.ols("income ~ educate", turnout).fit().rsquared
    )


@pytest.mark.parametrize(
    ("response", "keywords"),
    [
        ("y", {}),
        ("y", {"censor": (0, 1)}),
        ("y", {"truncate": (0, None), "subset": "y > 0"}),
        ("count", {"family": "poisson"}),
        ("I(y > 0)", {"family": "probit"}),
        ("Interval(np.floor(y), np.ceil(y))", {}),
    ],
)
def test_quantile_residuals_are_normal(response, keywords):
    generator = np.random.default_rng(4)
    x = generator.normal(size=3000)
    data = pd.DataFrame(
        {"x": x, "y": x + generator.normal(size=3000), "count": generator.poisson(np.exp(x))}
    )
    fit = regression(f"{response} ~ x", data, **keywords).fit()
    assert stats.kstest(fit.resid_quantile, "norm").pvalue > 0.01
    assert_allclose(fit.quantile_residuals(0), fit.resid_quantile)
    if not keywords and response == "y":
        assert_allclose(fit.resid_quantile, fit.resid_pearson, atol=1e-9)


def test_evaluate(fit, turnout):
    new = turnout[:50]
    mean, sd = moments(fit.params.to_numpy(), new)
    z = (new.income - mean) / sd
    crps = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    table = fit.get_prediction(new).summary_frame(0.2)
    covered = new.income.between(table.obs_ci_lower, table.obs_ci_upper)
    want = [stats.norm.logpdf(new.income, mean, sd).mean(), crps.mean(), covered.mean(), 50]
    assert_allclose(
        fit.evaluate(new, 0.2)[["log_score", "crps", "coverage", "nobs"]], want, rtol=1e-8
    )


@pytest.mark.parametrize(
    ("formula", "keywords"), [("c ~ x", {"family": "negbin"}), ("y ~ 1", {"censor": (2, 7)})]
)
@pytest.mark.parametrize("row", [0, 3, 7])
def test_crps_is_its_integral(formula, keywords, row, small):
    fit, new = regression(formula, small, **keywords).fit(), small[row : row + 1]
    distribution, y = (
        fit.get_distribution(new),
        new.c.item() if "c" in formula else np.clip(new.y.item(), 2, 7),
    )
    if distribution.discrete:
        grid = np.arange(3000)[:, None]
        want = ((distribution.cdf(grid) - (grid >= y)) ** 2).sum()
    else:
        want = integrate.quad(lambda t: (distribution.cdf(t)[0] - (t >= y)) ** 2, 2, 7, points=[y])[
            0
        ]
    assert fit.evaluate(new).crps == pytest.approx(want, rel=1e-7)


@pytest.mark.parametrize(
    "family", ["logistic", "t", "lognormal", "loglogistic", "weibull", "gamma", "exponential"]
)
def test_crps_of_continuous_families(family, turnout):
    scale = "1" if family == "exponential" else "educate"
    fit, new = regression("age ~ vote", turnout, scale=scale, family=family).fit(), turnout[5:6]
    distribution, y = fit.get_distribution(new), new.age.item()
    below = integrate.quad(lambda t: distribution.cdf(t)[0] ** 2, -400, y, points=[0])[0]
    above = integrate.quad(lambda t: distribution.sf(t)[0] ** 2, y, np.inf)[0]
    assert fit.evaluate(new).crps == pytest.approx(below + above, rel=1e-7)


def test_an_identity_linked_interval_stays_positive(turnout):
    table = (
        mlereg.scale_model("income ~ educate", turnout)
        .fit()
        .get_prediction({"educate": [-13]}, "sd")
        .summary_frame()
    )
    assert 0 < table.mean_ci_lower[0] < table["mean"][0] < 2 * table.mean_se[0]


def test_draws_stay_sensible_when_a_parameter_is_barely_determined(turnout):
    generator = np.random.default_rng(2)
    x = generator.normal(size=300)
    data = pd.DataFrame(
        {"x": x, "y": x + generator.normal(size=300), "c": generator.poisson(np.exp(1 + 0.3 * x))}
    )
    for formula, family in (("y ~ x", "t"), ("c ~ x", "negbin")):
        fit = regression(formula, data, family=family).fit()
        assert fit.simulate(data[:1], 4000, 0).std(axis=1)[0] == pytest.approx(
            fit.predict(which="sd")[0], rel=0.1
        )
        assert (
            fit.get_prediction(data[:1], "sd").summary_frame().mean_ci_upper[0]
            < 1.3 * fit.predict(which="sd")[0]
        )
    edge = mlereg.scale_model("income ~ educate", turnout).fit()
    assert edge.simulate({"educate": -13.29}, 4000, 0).std(axis=1)[0] < 0.5


def test_a_regressor_that_is_also_a_limit(turnout):
    data = turnout.assign(floor=turnout.age / 20)
    fit = regression("income ~ educate + floor", data, censor=("floor", None)).fit()

    def change(high, low):
        return (fit.predict(data.assign(floor=high)) - fit.predict(data.assign(floor=low))).mean()

    assert fit.contrast({"floor": 3}, {"floor": 1}).estimate.item() == pytest.approx(change(3, 1))
    assert fit.get_margeff().margeff[1] == pytest.approx(
        change(data.floor + 1e-4, data.floor - 1e-4) / 2e-4, rel=1e-5
    )


def test_effects_follow_the_rows_and_their_weights(turnout):
    data = turnout.assign(
        w=np.where(turnout.educate > 12, 20, 1), age=turnout.age.where(turnout.index > 4)
    )
    fit = regression("income ~ educate * age + I(educate**2)", data, freq_weights="w").fit()
    assert_allclose(fit.get_margeff(at=data).margeff, fit.get_margeff().margeff)
    for at in (None, data):
        assert fit.contrast(
            {"educate": data.educate.sort_values()}, {}, at=at
        ).estimate.item() == pytest.approx(0, abs=1e-12)
    with pytest.warns(DataWarning, match="no column .w."):
        regression("income ~ educate", data, var_weights="w").fit().predict({"educate": 1}, "sd")


def test_the_slope_of_a_log_of_an_income_with_zeros():
    generator = np.random.default_rng(0)
    v = np.where(generator.uniform(size=500) < 0.3, 0, generator.lognormal(10, 1, 500))
    fit = regression(
        "y ~ np.log1p(v)", {"v": v, "y": np.log1p(v) + generator.normal(size=500)}
    ).fit()
    assert fit.get_margeff().margeff[0] == pytest.approx(
        fit.params.iloc[1] * np.mean(1 / (1 + v)), rel=1e-5
    )


@pytest.mark.parametrize("seed", [11, 13])
def test_a_truncated_negbin_at_its_boundary_answers_as_the_poisson(seed):
    generator = np.random.default_rng(seed)
    x = generator.uniform(-1, 1, 150)
    data = pd.DataFrame({"x": x, "y": generator.binomial(6, stats.logistic.cdf(0.4 * x))})
    got, want = (
        regression("y ~ x", data[data.y > 0], family=family, truncate=(0, 7)).fit()
        for family in ("negbin", "poisson")
    )
    assert_allclose(*(fit.get_margeff(at="mean").margeff_se for fit in (got, want)), rtol=1e-4)
    assert_allclose(*(fit.score_test({"x": 0.2}).statistic for fit in (got, want)), rtol=1e-4)


def test_a_censored_median_allows_for_crossing_the_limit(turnout):
    fit = regression("income ~ educate + age", turnout, scale="educate", censor=(4, None)).fit()
    draws = np.random.default_rng(0).multivariate_normal(fit.params, fit.cov_params(), 2000)[:, :3]
    above = draws @ [np.ones(2000), turnout.educate, turnout.age] > 4
    spread = (draws[:, 1] * above.mean(axis=1)).std()
    assert fit.get_margeff(which="median").margeff_se[0] == pytest.approx(spread, rel=0.2)
    row = {"educate": (3.95 - fit.params.Intercept) / fit.params.educate, "age": 0}
    lower, upper = fit.get_prediction(row, "median", latent=True).conf_int()[0]
    assert fit.predict(row, "median").item() == 4 < upper
    assert_allclose(fit.get_prediction(row, "median").conf_int()[0], [max(lower, 4), upper])


def test_limited_moments_that_barely_exist(turnout):
    model = regression("income ~ 1", turnout, family="t", censor=(None, 12))
    with pytest.warns(mlereg.DataWarning, match="barely exists"):
        assert model.fit(fixed={"shape_Intercept": np.log(2.05)}).predict(which="var").isna().all()
    with pytest.warns(mlereg.DataWarning, match="does not exist"):
        assert (model.fit(fixed={"shape_Intercept": np.log(0.9)}).predict() == -np.inf).all()


def test_intervals_respect_a_known_sigma_and_a_chosen_link(turnout):
    known = regression("income ~ educate", turnout[:10]).fit(fixed={"scale_Intercept": 0})
    row = known.get_prediction({"educate": 12}).summary_frame().iloc[0]
    half = stats.norm.ppf(0.975) * np.hypot(1, row.mean_se)
    assert row.obs_ci_upper - row["mean"] == pytest.approx(half)
    logged = regression("vote ~ educate", turnout[:60], link="log").fit()
    want = np.exp(logged.conf_int().loc["Intercept"])
    assert_allclose(logged.get_prediction({"educate": 0}).conf_int()[0], want)


def test_a_word_that_statsmodels_reads_as_at_is_ambiguous(turnout):
    fit = regression("vote ~ educate", turnout, family="logit").fit()
    for word in ("mean", "median", "overall", "zero", "all"):
        with pytest.raises(DataError, match="at=.*which="):
            fit.get_margeff(word)
    want = smf.logit("vote ~ educate", turnout).fit(disp=0).get_margeff
    assert_allclose(fit.get_margeff(which="mean").margeff, want("overall").margeff)
    assert_allclose(fit.get_margeff("mean", at="mean").margeff, want("mean").margeff)


def test_a_list_for_y_gives_a_column_each(fit, turnout):
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    new, values = turnout[:3], [3, 6, 9]
    want = stats.norm.sf(np.c_[values], *moments(fit.params.to_numpy(), new)).T
    pd.testing.assert_frame_equal(
        fit.predict(new, "sf", y=values), pd.DataFrame(want, columns=values)
    )
    assert_allclose(fit.predict(new, "sf", y=np.array(values)), np.diag(want))
    lazy = dd.from_pandas(new, 2)
    assert_allclose(fit.predict(lazy, "sf", y=values).compute()[["3", "6", "9"]], want)
    listed = fit.get_prediction(new, "sf", y=values).predicted.unstack(0)
    assert_allclose(listed[list(values)], fit.predict(new, "sf", y=values))


def test_arguments_in_the_wrong_place(fit, turnout):
    new = turnout[["educate", "age"]][:3]
    for call in (
        fit.quantile_residuals,
        fit.plot_diagnostics,
        lambda rows: fit.simulate(seed=rows),
        lambda rows: fit.get_distribution().rvs(None, rows),
    ):
        for rows in (new, new.to_numpy(), {"age": 3}, 0.5):
            with pytest.raises(TypeError, match="whole number or a numpy.random.Generator"):
                call(rows)
    arrays = mlereg.Regression(turnout.income, turnout[["age"]]).fit()
    for call in (fit.simulate, fit.evaluate, fit.predict, arrays.predict):
        with pytest.raises(DataError, match="exog, is a table of new rows, not 100"):
            call(100)


@pytest.mark.parametrize("family", ["normal", "t", "gamma"])
@pytest.mark.parametrize("by_name", [True, False])
def test_rows_without_their_variance_weights(family, by_name, turnout):
    data = turnout.query("income > 0")[:300].assign(w=lambda rows: 1000 + rows.age)
    fit = regression(
        "income ~ educate", data, family=family, var_weights="w" if by_name else data.w
    ).fit()
    new, want = data[:3].drop(columns="w"), fit.get_prediction().summary_frame()[:3]

    def warned(call):
        with pytest.warns(DataWarning, match="'w'" if by_name else "var_weights") as caught:
            result = call()
        assert len(caught) == 1
        return result

    for call in (
        lambda: fit.predict(new, "sd"),
        lambda: fit.predict(new, "quantile", q=[0.1, 0.9]),
        lambda: fit.simulate(new, 2),
        lambda: fit.evaluate(new)[:4],
    ):
        assert warned(call).isna().all(axis=None)
    assert_allclose(warned(lambda: fit.get_distribution(new).mean()), want["mean"])
    table = warned(lambda: fit.get_prediction(new).summary_frame())
    assert table.iloc[:, 4:].isna().all(axis=None)
    assert_allclose(table.iloc[:, :4], want.iloc[:, :4], rtol=1e-6)
    assert_allclose(fit.predict(new), want["mean"])
    assert np.isfinite(fit.get_margeff(at=new).margeff_se).all()


def test_a_contrast_names_the_limits_that_it_is_given(turnout):
    data = turnout.assign(entry=turnout.age / 100).query("income > entry")
    fit = regression("income ~ educate", data, truncate=("entry", None)).fit()
    given, latent = (
        fit.contrast({"educate": 13}, {"educate": 12}, latent=x) for x in (False, True)
    )
    assert given.index.item() == "mean, given each row's truncate left limit (entry)"
    assert latent.estimate["mean"] == pytest.approx(fit.params.educate)
