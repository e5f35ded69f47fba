"""Covariances, weights, tests, profiles, the bootstrap and REML."""

import inspect

import maketables
import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from stargazer.stargazer import Stargazer
from statsmodels.base.model import GenericLikelihoodModel, GenericLikelihoodModelResults
from statsmodels.iolib.summary2 import summary_col
from statsmodels.stats import diagnostic
from statsmodels.stats.anova import anova_lm
from support import assert_same_fit

import mlereg
from mlereg import DataError, DataWarning, NotApplicableError, regression
from mlereg.inference import sandwich

FORMULA = "income ~ educate + age"


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("HC0", {}),
        ("HAC", {"maxlags": 0}),
        ("HAC", {"maxlags": 5}),
        ("HAC", {"maxlags": 3, "use_correction": True}),
        ("cluster", {"groups": "age"}),
        ("cluster", {"groups": "age", "use_correction": False}),
    ],
)
def test_sandwiches_agree_with_statsmodels(kind, keywords, turnout, monkeypatch):
    monkeypatch.setattr(sandwich, "BLOCK_ROWS", 300)
    monkeypatch.setattr(sandwich, "_MOST_SUMS", 50)
    theirs = keywords | {"groups": turnout.age} if "groups" in keywords else keywords
    want = smf.logit("vote ~ educate + income", turnout).fit(
        disp=0, cov_type=kind, **({"cov_kwds": dict(theirs)} if theirs else {})
    )
    model = regression("vote ~ educate + income", turnout, family="logit")
    got = model.fit(cov_type=kind, cov_kwds=keywords)
    assert_allclose(got.cov_params(), want.cov_params(), rtol=1e-6)
    assert_allclose(model.fit().get_robustcov_results(kind, **keywords).bse, got.bse)
    assert kind in str(got.summary())


def test_sandwiches_agree_with_r(turnout, r_output):
    fit = regression("vote ~ educate + income", turnout, family="logit").fit()
    for groups in (
        ["age", "educate"],
        turnout[["age", "educate"]],
        np.column_stack([turnout.age, turnout.educate]),
    ):
        assert_allclose(
            fit.get_robustcov_results("cluster", groups=groups).bse,
            r_output["logit_two_way"],
            rtol=1e-6,
        )
    assert_allclose(
        fit.get_robustcov_results("HAC", maxlags=4).bse, r_output["logit_newey_west"], rtol=1e-6
    )


def test_cluster_labels_follow_the_rows(turnout):
    data = turnout.assign(income=turnout.income.where(turnout.index % 50 > 0), g=-turnout.age)
    data.loc[0, "g"] = np.nan
    model, kept = regression(FORMULA, data, scale="educate"), data.dropna()
    want = regression(FORMULA, kept, scale="educate").fit(
        cov_type="cluster", cov_kwds={"groups": "age"}
    )
    for groups in (
        "g",
        data.g.sample(frac=1),
        data.g.to_numpy(),
        kept.g,
        kept.g.astype(str).tolist(),
    ):
        assert_same_fit(model.fit(cov_type="cluster", cov_kwds={"groups": groups}), want)
    for groups, message in (
        (data.g.where(data.index > 3), "missing in 3 rows"),
        (np.zeros(2000), "one cluster"),
        ([1, 2, 3, 4], "4 values"),
        ("h", "no column"),
    ):
        with pytest.raises(DataError, match=message):
            model.fit(cov_type="cluster", cov_kwds={"groups": groups})


def test_covariance_refusals(fit):
    for kind, keywords, message in (
        ("HC4", {}, "HC4"),
        (None, {"groups": "age"}, "groups"),
        ("cluster", {"group": "age"}, "'group'"),
        ("HAC", {}, "maxlags"),
    ):
        with pytest.raises(DataError, match=message):
            fit.model.fit(cov_type=kind, cov_kwds=keywords)
    with pytest.warns(DataWarning, match="only 2 clusters"):
        few = fit.get_robustcov_results("cluster", groups="vote")
    with pytest.raises(NotApplicableError, match="singular"):
        few.wald_test("age, educate, scale_educate")


@pytest.mark.parametrize("options", [{}, {"censor": (1, None)}, {"family": "t"}])
def test_frequency_weights_equal_repeated_rows(options, turnout):
    data = turnout[:500].assign(w=np.random.default_rng(0).integers(0, 4, 500))
    formula = "income ~ center(educate) + bs(age, df=5)"
    models = (
        regression(formula, data, scale="educate", freq_weights="w", **options),
        regression(formula, data.loc[data.index.repeat(data.w)], scale="educate", **options),
    )
    for kind, keywords in (
        ("HC1", {}),
        ("opg", {}),
        ("expected", {}),
        ("cluster", {"groups": "age"}),
        ("HAC", {"maxlags": 3}),
        ("HAC", {"maxlags": 2}),
        ("HAC", {"maxlags": 0}),
    ):
        assert_same_fit(*(model.fit(cov_type=kind, cov_kwds=keywords) for model in models))
    for statistic in (
        lambda fit: [fit.nobs, fit.df_resid, fit.bic, fit.llnull, fit.llr_pvalue],
        lambda fit: fit.test_heteroskedasticity(),
        lambda fit: fit.compare_ols(),
        lambda fit: fit.get_margeff("sd").summary_frame(),
        lambda fit: fit.get_prediction(data.query("w > 0")[:2]).summary_frame(),
        lambda fit: fit.decompose_variance(),
        lambda fit: fit.evaluate(),
    ):
        assert_allclose(*(statistic(model.fit()) for model in models), rtol=1e-5, atol=1e-9)


def test_variance_and_probability_weights(turnout):
    wls = smf.wls(FORMULA, turnout, weights=turnout.age)
    fit = mlereg.location_model(FORMULA, turnout, var_weights="age").fit(reml=True)
    assert_allclose([*fit.params[:3], *fit.bse[:3]], [*wls.fit().params, *wls.fit().bse])
    one, other = (
        regression(FORMULA, turnout, prob_weights=turnout.age * unit).fit() for unit in (1, 1e6)
    )
    assert_same_fit(one, other)
    assert (one.cov_type, one.nobs) == ("HC0", 2000)
    assert_allclose(one.bse[:3], wls.fit(cov_type="HC0").bse)
    assert "AIC" not in str(one.summary())
    smaller = regression("income ~ educate", turnout, prob_weights="age").fit()
    for refused in (
        lambda: one.compare_lr_test(smaller),
        lambda: one.llr,
        lambda: one.aic,
        lambda: one.bic,
        lambda: mlereg.compare(one),
        lambda: one.profile("age"),
        lambda: one.model.fit(cov_type="nonrobust"),
    ):
        with pytest.raises(NotApplicableError, match="prob_weights"):
            refused()


def test_likelihood_ratio_and_null(turnout):
    large, small = (smf.logit(f"vote ~ {x}", turnout).fit(disp=0) for x in ("educate + age", "age"))
    got, inner = (
        regression(f"vote ~ {x}", turnout, family="logit").fit()
        for x in ("educate + age", "I(2 * age + 1)")
    )
    assert_allclose(
        [got.llnull, got.llr, got.llr_pvalue],
        [large.llnull, large.llr, large.llr_pvalue],
        rtol=1e-5,
    )
    statistic = 2 * (large.llf - small.llf)
    assert_allclose(got.compare_lr_test(inner), [statistic, stats.chi2.sf(statistic, 1), 1])
    want = np.ravel(small.score_test(exog_extra=turnout[["educate"]].to_numpy())[0])[0]
    for test in (
        got.score_test(inner),
        got.score_test({"educate": 0}),
        got.model.fit(fixed={"educate": 0}).score_test(),
    ):
        assert test.statistic == pytest.approx(want, rel=1e-6)


def test_only_nested_fits_get_a_test(fit, turnout):
    location, scale = (
        mlereg.location_model(FORMULA, turnout).fit(),
        mlereg.scale_model("income ~ educate", turnout).fit(),
    )
    assert fit.compare_lr_test(location).df == 2
    table = mlereg.compare(scale, location, fit)
    assert table.lr_df.isna().tolist() == [True, True, False]
    assert_allclose(table.aic, [scale.aic, location.aic, fit.aic])
    others = [
        scale,
        regression("income ~ vote", turnout).fit(),
        regression("income ~ age", turnout, family="logistic").fit(),
        fit,
    ]
    for other in [*others, regression("income ~ age + offset(vote)", turnout).fit()]:
        with pytest.raises(NotApplicableError, match="not nested"):
            fit.compare_lr_test(other)
    for other, message in (
        (regression("income ~ age", turnout[1:]).fit(), "different rows"),
        (regression("np.log1p(income) ~ age", turnout).fit(), "different rows or responses"),
        (regression("income ~ age", turnout, censor=(1, None)).fit(), "limits"),
        (regression(FORMULA, turnout).fit(reml=True), "REML and ML"),
    ):
        with pytest.raises(NotApplicableError, match=message):
            mlereg.compare(fit, other)
    weibull, exponential = (
        regression(FORMULA, turnout, family=f, subset="income > 0").fit()
        for f in ("weibull", "exponential")
    )
    assert weibull.compare_lr_test(exponential).statistic == pytest.approx(
        2 * (weibull.llf - exponential.llf)
    )


@pytest.mark.parametrize(
    ("scale", "link"),
    [("educate + race", "log"), ("0 + race + educate", "log"), ("educate + race", "identity")],
)
def test_heteroskedasticity_tests(scale, link, turnout):
    fit, ols = (
        regression(FORMULA, turnout, scale=scale, scale_link=link).fit(),
        smf.ols(FORMULA, turnout).fit(),
    )
    table, z = fit.test_heteroskedasticity(), smf.ols("income ~ educate + race", turnout).exog
    treatment = regression(FORMULA, turnout, scale="educate + race", scale_link=link).fit()
    want = [
        2 * (fit.llf - ols.llf),
        treatment.wald_test("scale_educate, scale_race[T.white]").statistic,
        diagnostic.het_breuschpagan(ols.resid, z, robust=False)[0],
        diagnostic.het_breuschpagan(ols.resid, z, robust=True)[0],
    ]
    assert_allclose(table.statistic, want, rtol=1e-6)
    assert_allclose(table.pvalue, stats.chi2.sf(want, 2), rtol=1e-4)


def test_heteroskedasticity_in_other_families(turnout):
    table = (
        regression("vote ~ educate + age", turnout, scale="educate", family="probit")
        .fit()
        .test_heteroskedasticity()
    )
    plain = smf.probit("vote ~ educate + age", turnout).fit(disp=0)
    # Davidson and MacKinnon's artificial regression.
    index, chance = plain.fittedvalues.to_numpy(), plain.predict()
    sd = np.sqrt(chance * (1 - chance))
    columns = (
        np.column_stack([plain.model.exog, index * turnout.educate]).T * stats.norm.pdf(index) / sd
    )
    want = np.sum((np.linalg.qr(columns.T)[0].T @ ((turnout.vote - chance) / sd)) ** 2)
    assert table.statistic["Score"] == pytest.approx(want, rel=1e-5)
    with pytest.raises(NotApplicableError, match="scale formula"):
        regression(FORMULA, turnout).fit().test_heteroskedasticity()


def test_wald_tests_of_terms_cover_every_equation(turnout):
    fit = regression("income ~ C(age // 30) + educate", turnout, scale="C(age // 30)").fit()
    table = fit.wald_test_terms().table
    assert list(table.index) == [
        "Intercept",
        "C(age // 30)",
        "educate",
        "scale_Intercept",
        "scale_C(age // 30)",
    ]
    assert table.statistic.iloc[-1] == pytest.approx(fit.wald_test(np.eye(9)[-3:]).statistic)
    assert fit.wald_test("educate = 0, 2 * educate = 0").df_denom == 1


def test_profile_intervals_agree_with_bbmle(turnout, r_output):
    fit = regression("income ~ educate", turnout[:150], scale="educate").fit()
    gaps = fit.conf_int(method="profile") - np.reshape(r_output["bbmle_profile"], (4, 2))
    assert_allclose(gaps.T / fit.bse, 0, atol=1e-3)


def test_the_profile_of_a_mean(small):
    fit = mlereg.location_model("y ~ 1", small).fit()
    table = fit.profile("Intercept")
    assert_allclose(
        table.llf, fit.llf - 4 * np.log1p((table.value - small.y.mean()) ** 2 / small.y.var(ddof=0))
    )
    assert table.z.iloc[-1] == pytest.approx(stats.norm.isf(0.0005))
    edge = regression("c ~ 1", {"c": [2, 3] * 4}, family="negbin").fit()
    lower, upper = edge.conf_int(method="profile").loc["scale_Intercept"]
    assert lower == -np.inf
    assert edge.model.fit(fixed={"scale_Intercept": upper}).llf == pytest.approx(
        edge.llf - 3.841459 / 2
    )


def test_delta(fit):
    table = fit.delta(lambda p: {"ratio": p.educate / p.age, "factor": np.exp(p.scale_educate)})
    slope = np.array([1 / fit.params.age, -fit.params.educate / fit.params.age**2])
    cov = fit.cov_params().loc[["educate", "age"], ["educate", "age"]]
    assert_allclose(
        table.se,
        [np.sqrt(slope @ cov @ slope), np.exp(fit.params.scale_educate) * fit.bse.scale_educate],
        rtol=1e-8,
    )


def test_fixed_coefficients_equal_offsets(turnout):
    data = turnout.assign(age=turnout.age + 1e5)
    fit = regression(FORMULA, data, scale="educate").fit(fixed={"age": 0.01, "scale_educate": 0.05})
    want = regression(
        "income ~ educate + offset(0.01 * age)", data, scale="offset(0.05 * educate)"
    ).fit()
    free = want.params.index
    assert_allclose(
        [*fit.params[free], *fit.bse[free], fit.aic], [*want.params, *want.bse, want.aic], rtol=1e-7
    )
    assert (fit.params.age, fit.bse.age) == (0.01, 0)
    assert "fixed" in str(fit.summary())
    assert fit.model.fit(fixed=fit.params).llf == pytest.approx(fit.llf)


@pytest.mark.parametrize(
    ("kind", "cov_type"), [("pairs", "HC0"), ("parametric", "nonrobust"), ("cluster", "cluster")]
)
def test_the_bootstrap_matches_its_analytic_twin(kind, cov_type, fit, turnout):
    keywords = {"groups": turnout.index // 5} if kind == "cluster" else {}
    twin = fit.get_robustcov_results(cov_type, **keywords)
    boot = twin.bootstrap(500, kind=kind, seed=0)
    assert_allclose(boot.bse, twin.bse, rtol=0.15)
    assert_allclose((boot.replicates.mean() - fit.params) / twin.bse, 0, atol=0.3)
    assert_allclose(twin.bootstrap(3, kind, 0).replicates, boot.replicates[:3])


def test_failed_replicates_are_reported(turnout):
    fit = regression("income ~ rare", turnout[:100].assign(rare=np.arange(100) < 2)).fit()
    with pytest.warns(DataWarning, match="of 100 bootstrap replicates"):
        boot = fit.bootstrap(100, seed=0)
    assert 3 < boot.failed == 100 - len(boot.replicates) < 30


def test_reml(turnout, r_output):
    fit = regression(FORMULA, turnout, scale="educate").fit(reml=True)
    assert_allclose(fit.params, r_output["gls_params"], rtol=1e-6)
    assert_allclose(fit.bse[:3], r_output["gls_bse"], rtol=1e-6)
    assert_allclose([fit.llf, fit.aic, fit.bic], r_output["gls_llf_aic_bic"], rtol=1e-10)
    constant, ols = (
        mlereg.location_model(FORMULA, turnout).fit(reml=True, use_t=True),
        smf.ols(FORMULA, turnout).fit(),
    )
    for what in ("bse", "tvalues", "pvalues"):
        assert_allclose(getattr(constant, what)[:3], getattr(ols, what), rtol=1e-7)
    assert_allclose(constant.conf_int()[:3], ols.conf_int())
    assert constant.params.scale_Intercept == pytest.approx(np.sqrt(ols.scale))
    assert fit.compare_lr_test(constant).statistic == pytest.approx(
        fit.test_heteroskedasticity().statistic["LR"]
    )
    held = fit.params.scale_educate + 0.01 * fit.bse.scale_educate
    assert fit.llf - fit.model.fit(reml=True, fixed={"scale_educate": held}).llf == pytest.approx(
        5e-5, rel=1e-2
    )
    for formula in ("income ~ educate", "income ~ educate + I(2 * age)"):
        with pytest.raises(NotApplicableError, match="location designs"):
            fit.compare_lr_test(regression(formula, turnout).fit(reml=True))
    with pytest.raises(NotApplicableError, match="censoring"):
        regression(FORMULA, turnout, censor=(1, None)).fit(reml=True)


def test_table_makers(fit, turnout):
    by_hand = mlereg.maximize(lambda p: -0.5 * (turnout.income - p[0]) ** 2, {"mu": 1})
    fits = [fit, regression(FORMULA, turnout).fit(reml=True), by_hand]
    assert f"{fit.bse.scale_educate:.4f}" in str(summary_col(fits, stars=True))
    assert f"{fit.params.scale_educate:.3f}" in Stargazer(fits).render_html()
    assert f"{fit.params.scale_educate:.3f}" in maketables.ETable(fits).make(type="tex")


def test_tables_show_each_column_s_link(turnout):
    fits = [
        mlereg.location_model(FORMULA, turnout).fit(),
        regression(FORMULA, turnout).fit(),
        regression("educate ~ age", turnout.round(), family="poisson").fit(),
        smf.ols(FORMULA, turnout).fit(),
    ]
    table = summary_col(fits).tables[0]
    assert table.loc["Scale link"].tolist() == ["identity", "log", "", ""]
    assert table.loc["Location link"].tolist() == ["identity", "identity", "log", ""]


@pytest.mark.parametrize(
    ("response", "options", "caption"),
    [
        ("income", {"censor": (1, None)}, "latent mean of income"),
        ("income", {"truncate": (-1, None)}, "latent mean of income"),
        ("Surv(income, vote)", {}, "latent mean of Surv"),
        ("vote", {"family": "probit"}, "latent mean of vote"),
        ("income", {"scale": "age"}, "mean of income"),
        ("income", {"var_weights": "age"}, "mean of income"),
    ],
)
def test_only_a_plain_normal_fit_has_a_residual_error(response, options, caption, turnout):
    fit = regression(f"{response} ~ age", turnout, **options).fit()
    assert f"Location: {caption}" in str(fit.summary())
    assert "Residual Std" not in Stargazer([fit]).render_html()
    assert len(fit.resid) == 2000
    assert "Residual Std" in Stargazer([regression(FORMULA, turnout).fit()]).render_html()


def test_least_squares_tools_are_refused_with_our_spelling(fit, turnout):
    by_hand = mlereg.maximize(lambda p: -0.5 * (turnout.income - p[0]) ** 2, {"mu": 1})
    for fits in ([fit], [fit, fit], [by_hand]):
        with pytest.raises(NotApplicableError, match="wald_test_terms.*compare"):
            anova_lm(*fits)
    with pytest.raises(NotApplicableError, match=r"summary\(\)"):
        fit.summary2()


@pytest.mark.parametrize("family", ["logit", "Probit"])
@pytest.mark.parametrize("link", ["logit", "log", "identity", "cloglog"])
def test_no_link_is_stacked_on_a_latent_model(family, link, turnout):
    with pytest.raises(DataError, match=f"never stacked.*family='binomial', link='{link}'"):
        regression("vote ~ age", turnout, family=family, link=link)


@pytest.mark.parametrize(
    ("keyword", "spelling"),
    [
        ("exposure", r"offset\(log\("),
        ("offset", r"offset\(column"),
        ("n_trials", "trials="),
        ("groups", "cov_kwds"),
        ("cluster", "cov_type='cluster'"),
    ],
)
def test_other_packages_keywords_get_our_spelling(keyword, spelling, fit, turnout):
    for call in (
        lambda **given: regression(FORMULA, turnout, **given),
        lambda **given: mlereg.LocationModel(turnout.income, **given),
        fit.model.fit,
    ):
        with pytest.raises(TypeError, match=spelling):
            call(**{keyword: "age"})


def test_heteroskedasticity_at_a_family_s_limit():
    data = {"x": np.arange(40), "g": [0] * 20 + [1] * 20, "c": [2, 3] * 20}
    with pytest.raises(NotApplicableError, match="Poisson limit"):
        regression("c ~ 1", data, family="negbin", scale="x").fit().test_heteroskedasticity()
    data["c"] = [5, 6] * 10 + [0, 1, 20, 3] * 5
    partly = regression("c ~ 1", data, family="negbin", scale="C(g)").fit()
    assert partly.test_heteroskedasticity().pvalue.isna().tolist() == [False, True, False, False]
    data["y"] = np.tile([-1, 1, -0.5, 0.5], 10) * np.exp(data["x"] / 100)
    light, normal = (
        regression("y ~ 1", data, family=family, scale="x").fit().test_heteroskedasticity()
        for family in ("t", "normal")
    )
    assert_allclose(light.statistic[:2], normal.statistic[:2], rtol=1e-4)


def test_frequency_weights_too_many_to_write_out(small):
    fit = regression("y ~ x", small.assign(w=1.25e9), freq_weights="w").fit()
    plain = smf.ols("y ~ x", small).fit(cov_type="HC0").bse / np.sqrt(1.25e9)
    # In runs this long, all but a few rows have 3 equal rows on each side.
    assert_allclose(fit.get_robustcov_results("HAC", maxlags=3).bse[:2], 2 * plain, rtol=1e-7)
    assert_allclose(fit.bootstrap(100, seed=0).bse[:2], plain, rtol=0.25)
    with pytest.raises(NotApplicableError, match="10,000,000,000 rows.*pairs"):
        fit.bootstrap(kind="parametric")
    with pytest.raises(NotApplicableError, match="fewer lags"):
        fit.get_robustcov_results("HAC", maxlags=10**6)


def public(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


def test_nothing_inherited_is_left_to_chance(fit):
    """Each inherited name is overridden by this package, or known to be right as it is."""
    for instance, base in (
        (fit, GenericLikelihoodModelResults),
        (fit.model, GenericLikelihoodModel),
    ):
        for name in set(public(base)) - {"use_t"}:
            owner = next(kind for kind in type(instance).__mro__ if name in vars(kind))
            assert owner.__module__.startswith("mlereg"), name
    refusing = {
        "get_nlfun": fit,
        "t_test_pairwise": fit,
        "initialize": fit,
        "hessian_factor": fit.model,
        "expandparams": fit.model,
    }
    for name, instance in refusing.items():
        with pytest.raises(NotImplementedError):
            getattr(instance, name)(None)
    scores, inverse = fit.score_obsv, np.linalg.inv(-fit.hessv)
    assert_allclose(fit.covjac, np.linalg.inv(scores.T @ scores), rtol=1e-6)
    assert_allclose(fit.covjhj, inverse @ scores.T @ scores @ inverse, rtol=1e-6)
    assert_allclose([fit.bsejac**2, fit.bsejhj**2], [np.diag(fit.covjac), np.diag(fit.covjhj)])
    assert_allclose(fit.cov_params(column=[1, 2]), inverse[1:3, 1:3], rtol=1e-6)
    assert fit.f_test("age, educate").statistic == pytest.approx(
        fit.wald_test("age, educate").statistic / 2
    )
    for name in public(type(fit)):
        member = inspect.getattr_static(fit, name)
        assert not callable(member) or member.__doc__, name


def test_a_fourth_equation_has_its_keywords():
    """Johnson's SU has four parameters; scipy's own fit is the reference."""

    def johnson(y, location, scale, skew, tail):
        return stats.johnsonsu.logpdf(y, skew, tail, location, scale)

    family = mlereg.Family.from_logpdf(johnson, ["identity", "log", "identity", "log"])
    y = stats.johnsonsu.rvs(0.5, 1.2, size=400, random_state=1)
    data, design = {"y": y, "x": np.arange(400) % 2}, np.c_[np.ones(400), np.arange(400) % 2]
    small = regression("y ~ 1", data, family=family).fit()
    assert small.llf == pytest.approx(stats.johnsonsu.logpdf(y, *stats.johnsonsu.fit(y)).sum())
    large = regression("y ~ 1", data, family=family, tail="~ x", tail_link="softplus").fit()
    arrays = mlereg.Regression(y, exog_tail=design, family=family).fit()
    assert arrays.llf == pytest.approx(large.llf)
    assert_allclose(arrays.model.exog_tail, design)
    assert_allclose(
        arrays.predict(exog_tail=design, which="tail"), large.predict(which="tail"), 1e-4
    )
    assert large.compare_lr_test(small).df == 1
    assert "Tail:" in str(large.summary())
    assert large.default_model_infos["Tail link"](large) == "softplus"
