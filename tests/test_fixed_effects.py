"""Absorbed effects: the same fit as with dummies, on data as panels really are."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg
from support import MODELS, assert_same_fit, panel

import mlereg
from mlereg import DataError, NotApplicableError, regression
from mlereg.families import FAMILIES

LONG = panel(8, 40)


def both_ways(name, data=LONG):
    """Return the model with fe(), and with dummies."""
    y, keywords = MODELS[name]
    if "scale" in FAMILIES[keywords.get("family", "normal")].equations:
        keywords = {"scale": "z"} | keywords
    for way in ("fe", "C"):
        own = {k: x.format(way) if isinstance(x, str) else x for k, x in keywords.items()}
        yield regression(f"{y} ~ x + {way}(g) + {way}(t)", data.assign(nine=9), **own)


def assert_as_with(fit, other, tolerance=1e-6):
    assert_allclose(fit.bse, other.bse[fit.params.index], rtol=tolerance)
    gaps = (fit.params - other.params[fit.params.index]) / fit.bse
    assert_allclose(gaps[fit.bse.notna()], 0, atol=tolerance)  # a boundary has no error


def test_every_family_is_listed():
    assert set(FAMILIES) <= set(MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_plain_likelihood_equals_dummies(name):
    absorbed, dummies = (model.fit(reml=False) for model in both_ways(name))
    assert_as_with(absorbed, dummies)
    assert absorbed.llf == pytest.approx(dummies.llf, abs=1e-7)
    assert absorbed.df_resid == dummies.df_resid
    assert_as_with(*(fit.get_robustcov_results("HC1") for fit in (absorbed, dummies)))


@pytest.mark.parametrize("name", ["normal", "scale effects", "negbin", "ordered_probit", "hurdle"])
def test_answers_equal_those_with_dummies(name):
    fits = [model.fit(reml=False) for model in both_ways(name)]
    for answer in [
        lambda fit: fit.get_prediction(LONG[::9], "sd").summary_frame().iloc[:, :2],
        lambda fit: fit.get_margeff().summary_frame().loc["x"].iloc[:2],
        lambda fit: fit.contrast({"z": 1}, {"z": 0}, "sd").iloc[:, :2],
        lambda fit: fit.resid_pearson,
        lambda fit: fit.simulate(seed=1, uncertainty=False),
    ]:
        assert_allclose(*map(answer, fits), rtol=1e-5, atol=1e-7)


def test_the_effects_rebuild_the_fitted_values():
    data = LONG.assign(x=LONG.x + 1e4)
    fit = regression("y ~ x + fe(g) + fe(t)", data, scale="z + fe(g)").fit()
    own = fit.fixed_effects
    mean = fit.params.x * data.x + data.g.map(own["g"]) + data.t.map(own["t"])
    assert_allclose(fit.fittedvalues, mean, atol=1e-8)
    log_sd = fit.params.scale_z * data.z + data.g.map(own["scale_g"])
    assert_allclose(fit.predict(which="sd"), np.exp(log_sd))
    assert list(fit.params.index) == ["x", "scale_z"]


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1"])
def test_a_constant_scale_is_least_squares(cov_type):
    data = panel(60, 3)
    fit = regression("y ~ x + z + fe(g) + fe(t)", data).fit(cov_type=cov_type)
    ols = smf.ols("y ~ x + z + C(g) + C(t)", data).fit(cov_type=cov_type)
    assert_allclose(fit.params[:2], ols.params[-2:])
    assert_allclose(fit.bse[:2], ols.bse[-2:])
    assert np.exp(2 * fit.params.scale_Intercept) == pytest.approx(ols.scale)
    assert fit.df_resid_inference == ols.df_resid


@pytest.mark.parametrize(("groups", "counted"), [("g", 5), ("h", 64)])
def test_effects_within_clusters_are_not_counted(groups, counted):
    data = panel(60, 3).assign(h=np.random.default_rng(1).integers(25, size=180))
    kwds = {"groups": data[groups], "use_correction": False}
    ols = smf.ols("y ~ x + C(g) + C(t)", data).fit(cov_type="cluster", cov_kwds=kwds)
    fit = regression("y ~ x + fe(g) + fe(t)", data).fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )
    count = data[groups].nunique()
    factor = count / (count - 1) * 179 / (180 - counted)
    assert fit.bse.x == pytest.approx(ols.bse.x * np.sqrt(factor))


@pytest.mark.parametrize("seed", range(8))
def test_degrees_of_freedom_of_disconnected_factors(seed):
    generator, data = np.random.default_rng(seed), panel(30, 6, seed)
    island = data.g % (seed % 4 + 1)
    data = data.assign(t=island * 10 + data.t, h=island * 10 + generator.integers(3, size=180))
    fit = regression("y ~ x + fe(g) + fe(t) + fe(h)", data).fit()
    # On collinear dummies, least squares' pseudo-inverse may keep a column of rounding error.
    dummies = linalg.orth(pd.get_dummies(data[["g", "t", "h"]].astype(str), dtype=float))
    ols = sm.OLS(data.y, pd.DataFrame(dummies, data.index).assign(x=data.x)).fit()
    assert fit.df_resid_inference == ols.df_resid
    assert fit.bse.x == pytest.approx(ols.bse.x)


def test_a_level_that_is_never_selected_has_no_effect():
    data = LONG.assign(on=LONG.on & (LONG.g > 0))
    fit = regression("y ~ x + fe(g)", data, select="on ~ z + x").fit(reml=False)
    dummies = regression("y ~ x + C(g)", data, select="on ~ z + x").fit()
    assert fit.df_resid == dummies.df_resid
    assert fit.fixed_effects["g"].isna().tolist() == [True] + [False] * 7


def test_a_further_factor_of_many_levels():
    data = panel(150, 6).assign(t=np.random.default_rng(3).permutation(np.arange(900) // 9))
    absorbed, dummies = (model.fit(reml=True) for model in both_ways("normal", data))
    assert_as_with(absorbed, dummies)
    assert absorbed.llf == pytest.approx(dummies.llf)


def test_pairs_of_levels():
    pairs = regression("y ~ x + fe(g, t)", LONG).fit()
    assert_same_fit(pairs, regression("y ~ x + fe(I(10 * g + t))", LONG).fit())
    assert pairs.fixed_effects["g:t"].index.names == ["g", "t"]


@pytest.mark.parametrize(
    ("y", "keywords", "value"),
    [
        ("count", {"family": "poisson"}, 0),
        ("yes", {"family": "logit"}, 1),
        ("answer", {"family": "ordered_probit"}, 3),
        ("y", {"censor": (0, None)}, 0),
    ],
)
def test_levels_without_information_are_dropped(y, keywords, value):
    # Without group 0, year 9 has one row, and without that so has group 99.
    extra = LONG[:3].assign(g=[0, 99, 99], t=[9, 9, 0]).assign(**{y: [value, 0, 1]})
    data = pd.concat([LONG, extra], ignore_index=True)
    data.loc[data.g == 0, y] = value
    formula = f"{y} ~ x + fe(g) + fe(t)"
    fit = regression(formula, data, **keywords).fit()
    assert_same_fit(fit, regression(formula, LONG[LONG.g > 0], **keywords).fit())
    assert "7 levels; 2 without information dropped" in str(fit.summary())
    with pytest.warns(mlereg.DataWarning, match="dropped their levels"):
        assert fit.predict(data).isna().tolist() == data.g.isin([0, 99]).tolist()


def test_absorbed_regressors_are_named():
    data = LONG.assign(born=1950.1 + LONG.g**2, age=LONG.t - LONG.g**2)
    with pytest.warns(mlereg.DataWarning, match="'born', 'age'"):
        fit = regression("y ~ born + x + age + fe(g) + fe(t)", data).fit()
    assert_same_fit(fit, regression("y ~ x + fe(g) + fe(t)", data).fit())
    assert "Absorbed by the fixed effects: born, age" in str(fit.summary())


@pytest.mark.parametrize(
    "labels",
    [
        lambda g: "unit " + g.astype(str),
        lambda g: g.astype("category").cat.add_categories([77]),
        lambda g: g + 2**60,
        lambda g: g / 3,
        lambda g: g.astype("Int64"),
        lambda g: pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(g, "D"),
    ],
)
def test_any_labels_in_any_order(labels):
    data = LONG.assign(g=labels(LONG.g)).sample(frac=1, random_state=0)
    fit, want = (regression("y ~ x + fe(g)", each, scale="z").fit() for each in (data, LONG))
    assert_same_fit(fit, want)
    fit.save(file := io.BytesIO(), remove_data=True)
    loaded = mlereg.load(io.BytesIO(file.getvalue()))
    assert_allclose(loaded.predict(data.loc[[300, 5]]), want.fittedvalues[[300, 5]])


def test_labels_that_look_alike_are_named():
    data = LONG.assign(g=LONG.g.astype(str).replace({"1": "Ohio", "2": "ohio "}))
    with pytest.warns(mlereg.DataWarning, match="'Ohio', 'ohio '"):
        regression("y ~ x + fe(g, t)", data)


def test_missing_labels_drop_their_rows():
    data = LONG.assign(g=LONG.g.where(LONG.index % 7 > 0))
    assert_same_fit(*(regression("y ~ x + fe(g)", each).fit() for each in (data, data.dropna())))


def test_ones_own_fe_keeps_working():
    def fe(values):
        return values**2

    fit = regression("y ~ fe(x)", LONG).fit()
    assert_same_fit(fit, regression("y ~ I(x**2)", LONG).fit())
    assert_same_fit(regression("y ~ fe", LONG.assign(fe=fe(LONG.x))).fit(), fit)


def test_refusals():
    for formula, message in [
        ("y ~ x:fe(g)", "a term of its own"),
        ("y ~ fe(x)", "No level of x"),
    ]:
        with pytest.raises(DataError, match=message):
            regression(formula, LONG)
    many = panel(6000, 2).assign(t=np.arange(12000) % 5500)
    with pytest.raises(DataError, match="t has 5,500 levels"):
        regression("y ~ x + fe(g) + fe(t)", many)
    with pytest.raises(DataError, match="g is 44 in 1 row"):
        regression("y ~ x + fe(g)", LONG).fit().predict(LONG[:1].assign(g=44))


def test_likelihood_ratios():
    def ratio(way, reml):
        small, large = (regression(f"y ~ x + {way}(g)", LONG, scale=s).fit(reml=reml) for s in "1z")
        return large.compare_lr_test(small)

    for reml in (False, True):
        assert_allclose(ratio("fe", reml), ratio("C", reml))
    with pytest.raises(NotApplicableError, match="reml=False"):
        regression("y ~ x + fe(g)", LONG).fit().compare_lr_test(regression("y ~ fe(g)", LONG).fit())


def test_the_cluster_bootstrap_agrees_with_the_sandwich():
    fit = regression("y ~ x + fe(g)", panel(150, 3), scale="z").fit()
    drawn = fit.bootstrap(150, "cluster", seed=1, groups="g")
    assert_allclose(drawn.bse, fit.get_robustcov_results("cluster", groups="g").bse, rtol=0.25)
    assert_allclose((drawn.replicates.mean() - fit.params) / drawn.bse, 0, atol=0.35)
    with pytest.raises(NotApplicableError, match="kind='cluster'"):
        fit.bootstrap(10, "pairs")


@pytest.mark.filterwarnings("ignore:The prediction is NaN")
@pytest.mark.parametrize(("y", "keywords"), [("y", {"scale": "z"}), ("yes", {"family": "probit"})])
def test_dask(y, keywords):
    data = panel(24, 12).sample(frac=1, random_state=0)
    data.loc[data.g == 3, "yes"] = 0
    frames = dd.from_pandas(data, 3, sort=False), data
    fits = [
        regression(f"{y} ~ x + fe(g) + fe(t)", each, **keywords).fit(
            cov_type="cluster", cov_kwds={"groups": "g"}, use_t=False
        )
        for each in frames
    ]
    assert_same_fit(*fits, 1e-5)
    assert_allclose(fits[0].predict(frames[0]).compute(), fits[1].predict(data), atol=1e-6)
