"""Likelihoods without a maximum must say why, and hard ones with a maximum must find it."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from stored import hard_case
from support import assert_same_fit

import mlereg
from mlereg import FitError, regression


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize(
    ("column", "factor"), [(c, f) for c in ("income", "educate") for f in (1e-9, 1e9)]
)
def test_units_do_not_matter(link, column, factor, turnout):
    def fit_to(data):
        return regression("income ~ educate + age", data, scale="educate", scale_link=link).fit()

    want, got = fit_to(turnout), fit_to(turnout.assign(**{column: turnout[column] * factor}))
    slopes = ["educate", "age", "scale_educate"]
    assert_allclose(got.tvalues[slopes], want.tvalues[slopes], rtol=1e-7)
    assert got.wald_test(", ".join(slopes)).statistic == pytest.approx(
        want.wald_test(", ".join(slopes)).statistic
    )
    assert got.llf == pytest.approx(want.llf - 2000 * np.log(factor) * (column == "income"))


@pytest.mark.parametrize("right", ["age", "0 + race + age", "age + C(educate // 2)"])
@pytest.mark.parametrize("column", ["age", "income"])
def test_a_shift_of_a_billion(right, column, turnout):
    data = turnout.assign(income=(turnout.income * 64).round() / 64)
    shifted = data.assign(**{column: data[column] + 1e9})
    want, got = (
        regression(f"income ~ {right}", each, scale=right).fit(cov_type="HC1")
        for each in (data, shifted)
    )
    slopes = ["age", "scale_age"]
    assert_allclose(got.params[slopes], want.params[slopes], rtol=1e-5)
    assert_allclose(got.bse[slopes], want.bse[slopes], rtol=1e-5)
    assert_allclose(got.get_prediction().se, want.get_prediction().se, rtol=1e-4)
    assert_allclose(
        got.test_heteroskedasticity().statistic, want.test_heteroskedasticity().statistic, rtol=1e-4
    )


def test_an_ill_conditioned_polynomial_is_not_collinear():
    data = hard_case("polynomial")
    powers = " + ".join(f"I(x**{k})" for k in range(1, 11))
    fit = mlereg.location_model(f"y ~ {powers}", data).fit()
    # The exact least-squares solution, by elimination in rational numbers.
    design = np.array([[Fraction(value) for value in row] for row in fit.model.exog])
    system = design.T @ np.column_stack([design, [Fraction(value) for value in data.y]])
    for i in range(11):
        system[i] /= system[i, i]
        system -= np.outer(system[:, i] * (np.arange(11) != i), system[i])
    assert_allclose(fit.params[:11], system[:, -1].astype(float), rtol=1e-6)


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize("sigmas", [(1e3, 1e-3, 1), (1e-3, 1e3, 1), (1e4, 1e-4, 1e-4)])
def test_sigma_over_many_orders_of_magnitude(link, sigmas):
    data = hard_case("three-groups")
    data["y"] = 5 + np.take(sigmas, data.g.to_numpy()) * data.error
    fit = regression("y ~ C(g)", data, scale="C(g)", scale_link=link).fit()
    sd = data.groupby("g").y.std(ddof=0).to_numpy()
    table = fit.get_prediction({"g": [0, 1, 2]}).summary_frame()
    assert_allclose(fit.predict({"g": [0, 1, 2]}, "sd"), sd, rtol=1e-6)
    assert_allclose(table.mean_se, sd / np.sqrt(50), rtol=1e-6)


def test_a_smooth_scale_over_six_orders_and_an_outlier(turnout):
    fit = regression("y ~ x", hard_case("six-orders"), scale="x").fit()
    assert_allclose((fit.params - [1, 1, 0, 7]) / fit.bse, 0, atol=3.5)
    data = turnout.assign(income=turnout.income.where(turnout.index != 9, 1e7))
    fit = regression("income ~ educate", data, scale="educate").fit()
    assert_allclose(fit.model.score(fit.params) * fit.bse, 0, atol=1e-6)


def with_level(turnout, incomes):
    data = turnout[:200].assign(g="common")
    data.loc[: len(incomes) - 1, ["g", "income"]] = [["rare", value] for value in incomes]
    return data


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize("incomes", [[3.3], [0.0], [2.5, 2.5, 2.5]])
@pytest.mark.parametrize("right", ["g", "0 + g", "C(g, Treatment('rare'))"])
def test_a_level_without_spread_is_unbounded(link, incomes, right, turnout):
    with pytest.raises(FitError, match="unbounded.*'rare'") as error:
        regression(
            f"income ~ {right}", with_level(turnout, incomes), scale=right, scale_link=link
        ).fit()
    assert len(pickle.loads(pickle.dumps(error.value)).params) == 4


@pytest.mark.parametrize("response", ["I(2 * x + 0.1)", "I(0 * x + 3)", "I(0 * x)"])
@pytest.mark.parametrize("scale", ["1", "x"])
def test_a_perfect_fit_is_unbounded(response, scale, small):
    with pytest.raises(FitError, match="unbounded.*all 8 rows"):
        regression(f"{response} ~ x", small, scale=scale).fit()


def test_a_rare_level(turnout):
    two = regression("income ~ g", with_level(turnout, [1.0, 4.0]), scale="g").fit()
    assert two.predict({"g": "rare"}, "sd").item() == pytest.approx(1.5)
    data = with_level(turnout, [9.0])
    one = regression("income ~ 1", data, scale="g").fit()
    assert one.predict({"g": "rare"}, "sd").item() == pytest.approx(9 - one.params.Intercept)
    assert one.params.Intercept == pytest.approx(data.income[1:].mean(), abs=0.1)
    with pytest.raises(FitError, match="'rare'"):
        regression(
            "income ~ 1", with_level(turnout, [data.income[1:].mean() + 0.01]), scale="g"
        ).fit()


def test_identity_links_give_a_maximum_or_name_the_row(turnout):
    failures = []
    for _, rows in hard_case("turnout-rows").items():
        model = mlereg.scale_model("income ~ educate + age", turnout.loc[rows.to_numpy()])
        try:
            fit = model.fit()
        except FitError as error:
            failures.append(str(error))
            continue
        assert fit.predict(which="sd").min() > 1e-3
        assert_allclose(model.score(fit.params) * fit.bse, 0, atol=1e-6)
    assert 0 < len(failures) < 15
    assert all(" row" in message and 'scale_link="log"' in message for message in failures)


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("b ~ I(x > 4)", {"family": "probit"}, r"separation.*I\(x > 4\) = True"),
        ("b ~ I(x <= 4)", {"family": "logit"}, r"separation.*I\(x <= 4\) = False"),
        ("I(x > 4) ~ x", {"family": "logit"}, "separation.*'x'"),
        ("I(x > 0) ~ 1", {"family": "probit"}, "separation.*all 8 rows"),
        ("y ~ I(x > 6)", {"censor": (None, 6)}, r"censored.*I\(x > 6\) = True"),
        ("Surv(y, x < 7) ~ I(x > 6)", {"family": "weibull"}, r"censored.*I\(x > 6\) = True"),
        ("y ~ x", {"censor": (10, None)}, "censored.*all 8 rows"),
        ("I(c * (x > 2)) ~ I(x > 2)", {"family": "poisson"}, r"zero.*I\(x > 2\) = False"),
        ("I(c * (x < 7)) ~ I(x > 6)", {"family": "negbin"}, r"zero.*I\(x > 6\) = True"),
        (
            "I(c * (x > 2)) ~ I(x > 2)",
            {"family": "poisson", "link": "identity"},
            "I\\(x > 2\\) = False",
        ),
    ],
)
def test_separation_names_the_term_and_level(formula, keywords, message, small):
    with pytest.raises(FitError, match=message):
        regression(formula, small.assign(b=[0, 1, 0, 1, 1, 1, 1, 1]), **keywords).fit()


def test_a_start_deep_in_separation_is_not_a_maximum(small):
    model = regression("b ~ I(x > 4)", small.assign(b=[0, 1, 0, 1, 1, 1, 1, 1]), family="logit")
    with pytest.raises(FitError, match="separation"):
        model.fit([0, 200])


def test_binary_scale_problems(turnout):
    with pytest.raises(FitError, match=r"center\(stamp\)"):
        regression(
            "vote ~ educate + income",
            turnout.assign(stamp=turnout.age + 1e9),
            scale="stamp",
            family="probit",
        ).fit()
    with pytest.raises(FitError, match="not identified"):
        regression("vote ~ race", turnout, scale="race", family="probit").fit()


@pytest.mark.parametrize("link", [None, "identity", "sqrt"])
def test_negbin_at_the_poisson_boundary(link):
    data = pd.DataFrame({"c": [2, 3] * 4})
    fit, want = (
        regression("c ~ 1", data, family="negbin", scale_link=link).fit(),
        smf.poisson("c ~ 1", data).fit(disp=0),
    )
    assert_allclose(
        [fit.params.Intercept, fit.bse.Intercept, fit.llf],
        [np.log(2.5), want.bse.Intercept, want.llf],
        rtol=1e-6,
    )
    assert np.isnan(fit.bse.scale_Intercept)
    assert "at boundary" in str(fit.summary())
    assert fit.predict(which="var")[0] == pytest.approx(2.5)


@pytest.mark.parametrize("keywords", [{}, {"censor": (-0.9, None)}, {"shape": "x"}])
def test_t_at_the_normal_boundary(keywords):
    data = hard_case("light-tails")
    fit = regression("y ~ x", data, scale="x", family="t", **keywords).fit()
    want = regression("y ~ x", data, scale="x", censor=keywords.get("censor")).fit()
    assert_allclose(fit.params[:4], want.params, atol=1e-6)
    assert_allclose(fit.bse[:4], want.bse, rtol=1e-6)
    assert fit.bse[4:].isna().all()


@pytest.mark.parametrize("levels", [["over", "under"], ["under", "over"]])
def test_one_group_at_the_boundary(levels):
    over = hard_case("overdispersed").c
    data = pd.DataFrame(
        {"c": [*over, *[2, 3] * 50], "g": pd.Categorical(np.repeat(["over", "under"], 100), levels)}
    )
    fit = regression("c ~ g", data, scale="g", family="negbin").fit()
    want = (
        regression("c ~ 1", data[:100], family="negbin").fit().llf
        + smf.poisson("c ~ 1", data[100:]).fit(disp=0).llf
    )
    assert fit.llf == pytest.approx(want, abs=1e-6)
    assert fit.get_prediction({"g": "under"}).se.item() == pytest.approx(
        np.sqrt(2.5 / 100), rel=1e-6
    )


def test_extreme_but_regular_fits(small):
    got, want = (regression(f"c ~ {x}", small, family="negbin").fit() for x in ("I(x * 1e6)", "x"))
    assert_allclose(got.tvalues, want.tvalues, rtol=1e-7)
    far = pd.DataFrame({"y": [*stats.norm.ppf(np.arange(0.5, 20_000) / 20_000), 45.0]})
    fit = regression("y ~ 1", far, censor=(None, 45)).fit()
    assert (45 - fit.params.Intercept) / np.exp(fit.params.scale_Intercept) > 40
    assert_same_fit(fit, regression("I(-y) ~ 0 + I(0 * y - 1)", far, censor=(-45, None)).fit())
    assert_allclose(fit.model.score(fit.params) * fit.bse, 0, atol=1e-7)


@pytest.mark.parametrize("method", [None, "bfgs", "nm", "bhhh"])
def test_too_few_iterations_raise(method, turnout):
    with pytest.raises(FitError, match="maxiter=1"):
        mlereg.scale_model("income ~ educate + age", turnout).fit(np.ones(4), method, maxiter=1)


@pytest.mark.parametrize("seed", [*range(1, 8), 17, 25])
def test_a_truncated_negbin_on_its_way_to_the_log_series(seed):
    counts = hard_case("zipf")[f"c{seed}"]
    with pytest.raises(FitError, match="log-series"):
        regression("c ~ 1", {"c": counts}, family="negbin", truncate=(0, None)).fit()


def test_a_rare_level_does_not_settle_on_its_outlier():
    # What makes it hard is where the level's five rows stand; the other rows only fill the frame.
    order, rare = np.arange(40_000), hard_case("rare-level")
    x = stats.norm.ppf((order + 0.5) * np.sqrt(2) % 1)
    data = pd.DataFrame({"x": x, "y": x + stats.t.ppf((order + 0.5) * np.sqrt(3) % 1, 4), "g": "a"})
    data.loc[rare.row, ["x", "y"]] = rare[["x", "y"]].to_numpy()
    data.loc[rare.row, "g"] = "r"
    assert abs(regression("y ~ x + g", data, family="t").fit().params["g[T.r]"]) < 2


def test_a_beta_level_of_one_row():
    data = hard_case("beta-single-row")
    with pytest.raises(FitError, match=r"precision grows without bound at g = 'r' \(row 0\)"):
        regression("y ~ g", data, scale="g", family="beta").fit()


@pytest.mark.parametrize("fives", range(61, 67))
def test_rounding_far_out_on_an_asymptote_is_no_peak(fives):
    # Shares that rise with the count are beyond any geometric distribution.
    counts = np.repeat([1, 2, 3, 4, 5], [60, 60, 60, 60, fives])
    with pytest.raises(FitError, match="No maximum|no maximum"):
        regression("c ~ 1", {"c": counts}, family="geometric", truncate=(None, 6)).fit()


@pytest.mark.parametrize("seed", [37, 121])
def test_a_boundary_fit_that_a_constant_scale_beats_is_refused(seed):
    data = hard_case(f"nearly-poisson-{seed}")
    with pytest.raises(FitError, match="scale_z"):
        regression("y ~ x", data, family="negbin", scale="z").fit()


@pytest.mark.parametrize("link", ["log", "identity", "sqrt"])
def test_underdispersion_with_a_scale_formula_is_poisson(link):
    data = hard_case("underdispersed")
    fit = regression("c ~ 1", data, family="negbin", scale="z", scale_link=link).fit()
    assert fit.llf == pytest.approx(smf.poisson("c ~ 1", data).fit(disp=0).llf, abs=1e-6)
    assert fit.bse[1:].isna().all()


@pytest.mark.parametrize("case", list(hard_case("peaks").itertuples()), ids=lambda case: case.name)
def test_the_highest_peak_beyond_a_spike_or_a_lower_one(case):
    fit = regression("y ~ x", hard_case(case.name), scale=case.scale, scale_link=case.link).fit()
    assert fit.llf == pytest.approx(case.llf, abs=1e-6)
