"""Hard inputs for trials, zeros, ordered answers, selection and quasi-likelihoods."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import assert_same_fit

import mlereg
from mlereg import DataError, FitError, NotApplicableError, regression

POISSON, BINOMIAL = {"family": "poisson"}, {"family": "binomial", "trials": "n"}
ORDERED, SELECTED = {"family": "ordered_probit"}, {"select": "seen ~ x + z"}


@pytest.fixture(scope="module")
def data():
    generator, rows = np.random.default_rng(0), 400
    x, z, error, own = generator.normal(size=(4, rows))
    d = pd.DataFrame({"x": x, "z": z, "g": generator.choice(list("abc"), rows)})
    d["n"], d["b"], present = generator.integers(1, 12, rows), d.g == "b", own > -0.5
    d["count"] = generator.poisson(np.exp(0.7 + 0.3 * x)) * present
    d["spent"] = generator.gamma(3, np.exp(0.2 * x)) * present
    d["k"], d["latent"] = generator.binomial(d.n, special.expit(x)), x + error
    d["answer"] = np.digitize(d.latent, [-1, 0, 1]) + 1
    d["seen"] = z + x / 2 + error > 0
    return d.assign(y=np.where(d.seen, 1 + x + 0.6 * error + 0.8 * own, np.nan))


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("I(k + 1) ~ x", BINOMIAL, r"more successes than trials in \d+ rows"),
        ("I(k / n) ~ x", BINOMIAL, "successes ~ x.*quasi=True"),
        ("k ~ x", {"family": "binomial"}, "trials='column'"),
        ("k ~ x", {"family": "binomial", "trials": 12.5}, "not a whole number"),
        ("k ~ x", {"family": "betabinomial"}, "needs trials="),
        ("seen ~ x", {"family": "betabinomial", "trials": 1}, "nothing of the precision"),
        ("k ~ x", POISSON | {"trials": "n"}, "has no trials"),
        ("spent ~ x", POISSON, "quasi=True"),
        ("spent ~ x", {"family": "gamma"}, "hurdle='~ 1'"),
        ("spent ~ x", {"family": "gamma", "quasi": True}, "poisson, binomial"),
        ("I(spent - 1) ~ x", {"family": "gamma", "hurdle": "1"}, "outside the two-part gamma"),
        ("I(count + 1) ~ x", POISSON | {"hurdle": "1"}, "no zeros.*truncate"),
        ("I(count * 0) ~ x", POISSON | {"zero": "1"}, "0 in every"),
        ("count ~ x", POISSON | {"zero": "1", "hurdle": "1"}, "Choose one"),
        ("count ~ x", POISSON | {"zero": "1", "truncate": (0, None)}, "no zeros left"),
        ("spent ~ x", {"zero": "1"}, r"censor=\(0, None\)"),
        ("g ~ x", ORDERED, "without an order.*ordered=True"),
        ("x ~ z", ORDERED, "2 to 30 categories, but x has 400"),
        ("I(0 * x) ~ z", ORDERED, "has 1"),
        ("answer ~ x", ORDERED | {"link": "logit"}, "ordered_logit"),
        ("y ~ x", {"select": "~ z"}, "which rows are selected"),
        ("y ~ x", {"select": "g ~ z"}, r"I\(g == 'c'\)"),
        ("y ~ x", {"select": "I(~seen) ~ z"}, "No row with.*missing: y"),
        ("y ~ x", SELECTED | {"subset": "seen"}, "Keep the unselected rows"),
        ("y ~ x", SELECTED | {"family": "t"}, "needs the normal family"),
    ],
)
def test_refused_data(formula, keywords, message, data):
    with pytest.raises(DataError, match=message):
        regression(formula, data, **keywords)


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("np.where(b, n, k) ~ g", BINOMIAL, r"every one succeeds.*g = 'b'.*'g\[T.b\]'"),
        ("I(n * seen) ~ x", {"family": "betabinomial", "trials": "n"}, "count as one"),
        (
            "I(count + b) ~ x",
            POISSON | {"hurdle": "g"},
            r"zeros.*g = 'b'.*of 'zero_g\[T.b\]' would",
        ),
        ("I(count * ~b) ~ x", POISSON | {"zero": "g"}, r"zeros.*g = 'b'.*of 'zero_g\[T.b\]' would"),
        ("I(count * ~b) ~ x + g", {"family": "negbin", "hurdle": "1"}, r"'b'.*of 'g\[T.b\]' would"),
        ("np.where(b, count > 0, count) ~ g", POISSON | {"hurdle": "1"}, "lowest.*g = 'b'"),
        ("I(spent * ~b) ~ g", {"family": "gamma", "hurdle": "1"}, "is zero.*g = 'b'"),
        ("I(spent * ~b / 1e9) ~ g", POISSON | {"quasi": True}, "g = 'b'"),
        ("np.where(g == 'a', 4, answer) ~ x + g", ORDERED, "separation.*g = 'a'"),
        ("np.where(b, 2, answer) ~ g", ORDERED | {"scale": "g"}, r"g = 'b'.*scale_g\[T.b\]"),
        ("answer ~ I(answer > 2)", ORDERED, "splits the categories"),
        ("latent ~ x", {"select": "I(seen | b) ~ g + z"}, r"selection.*g = 'b'.*select_g\[T.b\]"),
        ("latent ~ x", {"select": "I(z > 0) ~ z"}, "selection is predicted perfectly"),
        ("latent ~ x", {"select": "I(latent > 0) ~ x + z"}, "correlation runs to 0.999.*censor="),
    ],
)
def test_no_maximum(formula, keywords, message, data):
    with pytest.raises(FitError, match=message):
        regression(formula, data, **keywords).fit()


@pytest.mark.parametrize("family", ["poisson", "negbin"])
@pytest.mark.parametrize("zero", ["1", "z"])
def test_no_inflation_is_the_plain_model(family, zero, data):
    fit = regression("I(k + 1) ~ x", data, family=family, zero=zero).fit()
    plain = regression("I(k + 1) ~ x", data, family=family).fit()
    assert_allclose(
        [*fit.params[:2], *fit.bse[:2], fit.llf],
        [*plain.params[:2], *plain.bse[:2], plain.llf],
        1e-6,
    )
    assert fit.bse.filter(like="zero_").isna().all()
    assert f"plain {family}" in str(fit.summary())


def test_no_overdispersion_is_the_binomial(data):
    fit = regression("I(n // 2) ~ x", data, family="betabinomial", trials="n").fit()
    plain = regression("I(n // 2) ~ x", data, **BINOMIAL).fit()
    assert_allclose([*fit.bse[:2], fit.llf], [*plain.bse, plain.llf], 1e-7)
    assert_allclose(fit.predict(which="cdf", y=2), plain.predict(which="cdf", y=2), 1e-6)


def test_trials_are_repeated_rows(data):
    rows = data.loc[data.index.repeat(data.n)]
    rows = rows.assign(won=rows.groupby(level=0).cumcount() < rows.k)
    want = regression("won ~ x", rows, family="logit", scale="z").fit()
    idle = pd.concat([data, data[:5].assign(n=0, k=0)])
    fit = regression("k ~ x", idle, family="logit", scale="z", trials="n").fit()
    assert_allclose([*fit.params, *fit.bse, fit.nobs], [*want.params, *want.bse, len(data)], 1e-7)
    assert_allclose(fit.predict(data), data.n * want.predict(data), 1e-7)
    with pytest.raises(DataError, match="how many trials.*'n'"):
        fit.predict(data[["x", "z"]])


def test_cloglog_keeps_its_digits_where_the_probability_rounds_to_one():
    model = regression("y ~ 1", {"y": [0, 1]}, family="binomial", link="cloglog")
    assert_allclose(model.loglikeobs([5.0]), [-np.exp(5), 0], atol=1e-15)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_quasi_likelihood_is_free_of_units(unit, data):
    fit, want = (
        regression("spent ~ x", data.assign(spent=data.spent * each), quasi=True, **POISSON).fit()
        for each in (unit, 1)
    )
    assert_allclose([*(fit.params - [np.log(unit), 0]), *fit.bse], [*want.params, *want.bse], 1e-8)


def test_a_quasi_likelihood_refuses_what_needs_a_likelihood(data):
    fit = regression("spent ~ x", data, quasi=True, **POISSON).fit()
    assert fit.cov_type == "HC0"
    assert fit.get_prediction().summary_frame().isna().mean().tolist() == [0, 0, 0, 0, 1, 1]
    calls = [
        lambda: fit.aic,
        lambda: fit.llr,
        lambda: fit.predict(which="sd"),
        lambda: fit.conf_int(method="profile"),
        lambda: fit.get_robustcov_results("nonrobust"),
        lambda: fit.bootstrap(5, "parametric"),
        *(fit.simulate, fit.evaluate, fit.get_distribution, fit.plot_diagnostics),
    ]
    for call in calls:
        with pytest.raises(NotApplicableError, match="quasi=True"):
            call()


def test_ordered_labels_and_an_empty_category(data):
    labels = ["no", "rather not", "never chosen", "rather", "yes"]
    words = pd.Categorical.from_codes(data.answer - 1 + (data.answer > 2), labels, ordered=True)
    fit = regression("words ~ x", data.assign(words=words), **ORDERED).fit()
    want = regression("answer ~ x", data, **ORDERED).fit()
    assert_same_fit(fit, want)
    assert list(fit.params.index) == ["x", "cut_1", "cut_2", "cut_3"]
    assert "3 is 'rather'" in str(fit.summary())
    shares = fit.predict(which="pmf")
    assert list(shares) == ["no", "rather not", "rather", "yes"]
    assert_allclose(shares.rather, want.predict(which="pmf", y=3))
    assert_allclose(np.log(fit.predict(which="pmf", y="words")).sum(), fit.llf)
    assert_allclose(
        fit.predict(which="sf", y=1.5, latent=True), stats.norm.sf(1.5 - data.x * fit.params["x"])
    )


def test_cutpoints_absorb_a_timestamp(data):
    late = data.assign(x=data.x + 1e9)
    fit, want = (
        regression("answer ~ x + z", d, scale="z", **ORDERED).fit(cov_type="HC0")
        for d in (late, data)
    )
    assert_allclose([*fit.params[:3], *fit.bse[:3]], [*want.params[:3], *want.bse[:3]], 1e-5)
    assert_allclose(*(each.get_prediction().summary_frame() for each in (fit, want)), 1e-4)
    assert_allclose(*(each.get_margeff().margeff_se for each in (fit, want)), 1e-4)
    small = regression("answer ~ z", data, scale="z", **ORDERED).fit()
    assert_allclose(fit.score_test(small), want.score_test(small), 1e-4)


def test_drawn_cutpoints_stay_in_order(data):
    rare = data.assign(answer=data.answer.where(data.index != (data.answer == 3).idxmax(), 2.5))
    draws = regression("answer ~ x", rare, **ORDERED).fit().simulate(data[:50], 400, seed=0)
    assert set(np.unique(draws)) == {1, 2, 2.5, 3, 4}


def test_unselected_rows_need_nothing_of_the_outcome(data):
    def fit(frame, select="seen ~ x + z"):
        formula = "log(wage) ~ x + log(tenure) + g + bs(n, df=3)"
        return regression(formula, frame, scale="center(n)", select=select).fit()

    clean = data.assign(wage=np.exp(data.y), tenure=data.spent + 1)
    hidden = ~data.seen & (data.index % 2 == 0)
    junk = clean.assign(wage=clean.wage.fillna(0), tenure=clean.tenure.mask(hidden, 0))
    absent = clean.assign(n=clean.n.astype("Int64").mask(hidden), g=clean.g.mask(hidden))
    want = fit(clean)
    assert_same_fit(fit(clean, "I(wage.notna()) ~ x + z"), want)
    for frame in (junk, absent, junk.assign(g=junk.g.mask(hidden, "none"))):
        found = fit(frame)
        assert_same_fit(found, want)
        assert_allclose(found.predict(), want.predict().mask(hidden))
        assert_allclose(found.predict(which="select"), want.predict(which="select"))
    assert "1 row dropped" in str(
        fit(clean.assign(g=clean.g.mask(clean.index == data.seen.idxmax()))).summary()
    )


def test_selection_without_correlation_is_two_models(data):
    fit = regression("y ~ x", data, **SELECTED).fit(fixed={"rho_Intercept": 0})
    parts = regression("y ~ x", data).fit(), regression("seen ~ x + z", data, family="probit").fit()
    assert fit.llf == pytest.approx(sum(part.llf for part in parts))
    assert_allclose(fit.predict(latent=True), parts[0].predict(data))
    assert_allclose(fit.compare_ols().ols_se, parts[0].compare_ols().ols_se)


@pytest.mark.parametrize(
    ("index", "angle", "y"), [(0.3, 1, -9), (-7, -0.5, 3), (-7, 2, 6.5), (2, -2, 12)]
)
def test_far_tails_of_a_selected_outcome(index, angle, y):
    rows = {"y": [0.0, 1, 2, 3], "seen": [1, 1, 1, 0]}
    model, rho = regression("y ~ 1", rows, select="seen ~ 1"), np.tanh(angle)

    def density(z):
        given = stats.norm.logcdf((index + rho * z) / np.sqrt(1 - rho**2))
        return np.exp(stats.norm.logpdf(z) + given - stats.norm.logcdf(index))

    for which, ends in (("cdf", (y - 25, y)), ("sf", (y, y + 25))):
        want = integrate.quad(density, *ends, epsabs=0, epsrel=1e-11, limit=200)[0]
        assert_allclose(model.predict([0, 0, index, angle], which=which, y=y), want, rtol=1e-7)


def test_arrays_take_a_hurdle(data):
    want = regression("count ~ 0 + x", data, hurdle="0 + z", **POISSON).fit()
    fit = mlereg.Regression(data["count"], data[["x"]], exog_hurdle=data[["z"]], **POISSON).fit()
    assert_allclose(fit.predict(data[["x"]], exog_zero=data[["z"]]), want.predict())


def test_the_variance_is_linear_under_the_square_link(data):
    fit = regression("latent ~ g", data, scale="0 + g", scale_link="square").fit()
    assert_allclose(fit.params[3:], data.groupby("g").latent.var(ddof=0))


def test_a_rootogram_hangs_the_counts_from_the_fit(data):
    fit = regression("count ~ 1", data, **POISSON).fit()
    ax = fit.plot_diagnostics().axes[-1]
    expected = np.sqrt(
        len(data) * stats.poisson.pmf(np.arange(len(ax.patches)), data["count"].mean())
    )
    assert_allclose([bar.get_y() + bar.get_height() for bar in ax.patches], expected, 1e-7)
    assert_allclose(
        [bar.get_height() ** 2 for bar in ax.patches], np.bincount(data["count"])[: len(expected)]
    )
    pyplot.close("all")


def test_ordered_probabilities_are_stacked(data):
    fit = regression("answer ~ g", data, **ORDERED).fit()
    heights = [bar.get_height() for bar in fit.plot_fit("g").axes[0].patches]
    assert_allclose(heights, fit.predict({"g": list("abc")}, "pmf").to_numpy().T.ravel())
    pyplot.close("all")


@pytest.mark.parametrize(("formula", "keywords"), [("k ~ x", BINOMIAL), ("y ~ x", SELECTED)])
def test_plots_show_the_rows_that_have_an_outcome(formula, keywords, data):
    fit = regression(formula, data, **keywords).fit()
    points = fit.plot_fit("x").axes[0].collections[0].get_offsets()
    assert_allclose(points[:, 1], data.y.dropna() if "select" in keywords else data.k / data.n)
    assert len(fit.plot_diagnostics().axes) == 3 + ("trials" in keywords)
    pyplot.close("all")
