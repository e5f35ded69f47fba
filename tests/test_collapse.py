"""Cluster degrees of freedom, and sandwiches and bootstraps with nothing to go on."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from mlereg import DataWarning, maximize, regression

BY_G = {"cov_type": "cluster", "cov_kwds": {"groups": "g", "use_correction": False}}


def panel(clusters=24, size=10):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(clusters), size)
    x, effect = rng.normal(size=len(g)), rng.normal(size=clusters)[g]
    y = x + effect + rng.normal(size=len(g))
    columns = {"g": g, "t": np.tile(np.arange(size), clusters), "x": x, "y": y}
    return pd.DataFrame(columns).assign(
        treated=(g == 3) * 1.0,
        lone=(np.arange(len(g)) == 7) * 1.0,
        count=1 + rng.poisson(np.exp(1 + y / 3)),
    )


def warned(call, *arguments, match="cannot estimate", **keywords):
    with pytest.warns(DataWarning, match=match) as caught:
        result = call(*arguments, **keywords)
    assert len(caught) == 1
    assert "wo-way" not in str(caught[0].message)
    return result


def without_error(fit):
    return list(fit.bse.index[fit.bse.isna()])


def least_squares(formula, data):
    keywords = {"groups": data.g, "use_correction": False}
    return smf.ols(formula, data).fit(cov_type="cluster", cov_kwds=keywords, use_t=True)


def test_clusters_use_t_on_their_number_less_one():
    data = panel(5)
    model, want = regression("y ~ x", data), least_squares("y ~ x", data)
    fit = warned(model.fit, match="only 5 clusters", **BY_G)
    assert (fit.use_t, fit.df_resid_inference) == (True, 4)
    assert "t on 4 degrees" in str(fit.summary())
    assert_allclose(fit.conf_int()[:2], want.conf_int())
    for pvalue in (
        fit.pvalues.x,
        fit.t_test("x").pvalue,
        fit.wald_test("x").pvalue,
        fit.delta(lambda p: p.x).pvalue,
        fit.contrast({"x": 1}, {"x": 0}).pvalue,
        fit.get_margeff().summary_frame().iloc[0, 3],
    ):
        assert_allclose(pvalue, want.pvalues.x, rtol=1e-5)
    rows = want.get_prediction(data[:3])
    ends = stats.t.interval(0.95, 4, rows.predicted, rows.se)
    assert_allclose(fit.get_prediction(data[:3]).conf_int().T, ends)
    normal = warned(model.fit, match="only 5", use_t=False, **BY_G)
    assert_allclose(normal.pvalues, 2 * stats.norm.sf(np.abs(fit.tvalues)))
    assert not fit.get_robustcov_results("HC1").use_t
    plain = regression("y ~ x", panel(30, 22)).fit()
    assert plain.get_robustcov_results("cluster", groups=["g", "t"]).df_resid_inference == 21
    assert plain.get_robustcov_results("cluster", groups="g").use_t


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("clusters", [3, 24])
def test_effects_of_the_clusters_leave_the_slope_its_error(unit, clusters):
    data = panel(clusters)
    data = data.assign(y=data.y * unit, x=data.x / unit)
    fit = warned(regression("y ~ x + C(g) + C(t)", data).fit, **BY_G)
    want = least_squares("y ~ x + C(g) + C(t)", panel(clusters))
    assert without_error(fit) == list(want.params.index[:clusters])
    assert_allclose(fit.bse.x / unit**2, want.bse.x)
    assert_allclose(fit.bse["C(t)[T.1]"] / unit, want.bse["C(t)[T.1]"])
    assert_allclose(fit.get_margeff().summary_frame()["Std. Err."].x, fit.bse.x, rtol=1e-5)
    assert fit.get_prediction(data[:3]).summary_frame().iloc[:, 1:].isna().all(axis=None)
    if clusters == 3:
        table = warned(fit.wald_test_terms, match=r"'C\(t\)' is NaN").table
    else:
        table = fit.wald_test_terms().table
    assert np.isnan(table.pvalue["C(g)"])
    assert_allclose(table.pvalue.x, want.pvalues.x)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("treated", BY_G),
        ("lone", {"cov_type": "HC0"}),
        ("lone", {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
    ],
)
def test_one_cluster_or_row_gives_no_error_anywhere(name, options):
    data = panel()
    fit = warned(regression(f"y ~ x + {name}", data).fit, match=f"error of '{name}':", **options)
    assert without_error(fit) == [name]
    assert fit.cov_params().isna().sum().tolist() == [1, 1, 4, 1]
    assert np.isnan(fit.cov_params(np.eye(4)[1:3])).tolist() == [[False, True], [True, True]]
    assert "not estimable" in str(fit.summary())
    for variable in (name, "x"):
        found = [
            fit.t_test(f"{variable} + Intercept").pvalue,
            fit.wald_test(f"{variable}, Intercept").pvalue,
            fit.delta(lambda p, v=variable: np.exp(p[v])).se[0],
            fit.contrast({variable: 1}, {variable: 0}).se.iloc[0],
        ]
        assert (np.isnan(np.array(found, float)) == (variable == name)).all()
    new = {"x": [0, 0], name: [0, 1]}
    assert_allclose(fit.get_prediction(new).se, [fit.bse.Intercept, np.nan], rtol=1e-6)
    assert fit.get_prediction(new, "sd").se.notna().all()

    def loglike(p):
        return stats.norm.logpdf(data.y, p[0] + p[1] * data.x + p[2] * data[name], np.exp(p[3]))

    keywords = options.get("cov_kwds", {}) | ({"groups": data.g} if name == "treated" else {})
    by_hand = maximize(loglike, np.zeros(4)).get_robustcov_results
    assert_allclose(warned(by_hand, options["cov_type"], **keywords).bse, fit.bse, rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "kept"),
    [
        ("y ~ C(g)", {}, ["scale_Intercept"]),
        ("count ~ C(g)", {"family": "poisson"}, []),
        ("count ~ x + C(g)", {"family": "gamma", "scale": "x + C(g)"}, ["x", "scale_x"]),
        ("y ~ x", {"scale": "C(g)", "censor": (-2, None)}, ["Intercept", "x"]),
        ("y ~ t + C(g):x", {"prob_weights": "count"}, ["Intercept", "t", "scale_Intercept"]),
    ],
)
def test_collapse_in_other_families_and_equations(formula, options, kept):
    fit = warned(regression(formula, panel(8, 30), **options).fit, **BY_G)
    assert list(fit.bse.dropna().index) == kept


def test_both_ways_of_clustering_can_collapse():
    model = regression("y ~ x + C(g) + C(t)", panel(20, 20))
    fit = warned(model.fit, cov_type="cluster", cov_kwds={"groups": ["g", "t"]})
    assert list(fit.bse.dropna().index) == ["x", "scale_Intercept"]


def test_data_centred_within_clusters_have_no_error_for_the_intercept():
    data = panel()
    data[["x", "y"]] -= data.groupby("g")[["x", "y"]].transform("mean")
    assert without_error(warned(regression("y ~ x", data).fit, **BY_G)) == ["Intercept"]


def test_a_singular_or_small_meat_is_no_collapse(turnout):
    share = turnout.vote.mean()
    fit = regression("vote ~ 1", turnout).fit(cov_type="HC0")
    assert_allclose(fit.bse.Intercept, np.sqrt(share * (1 - share) / 2000))
    data = panel()
    quiet = data.assign(y=data.y * np.where(data.treated, 1e-5, 1))
    got = regression("y ~ treated", quiet).fit(cov_type="HC0")
    assert_allclose(got.bse[:2], smf.ols("y ~ treated", quiet).fit(cov_type="HC0").bse)
    wide = "y ~ x + C(t):C(g // 4)"
    assert_allclose(regression(wide, data).fit(**BY_G).bse[:-1], least_squares(wide, data).bse)


@pytest.mark.parametrize(
    ("formula", "options", "reml"),
    [
        ("y ~ x + C(g)", {}, False),
        ("y ~ x + C(g, Sum)", {"scale": "x"}, True),
        ("y ~ x + C(g) + C(g):t", {}, True),
        ("y ~ x", {"scale": "C(g)"}, True),
        ("count ~ x + C(g)", {"family": "gamma", "scale": "x + C(g)"}, False),
    ],
)
def test_a_cluster_drawn_twice_is_two(formula, options, reml):
    data = panel(6, 15)
    fit = regression(formula, data, **options).fit(reml=reml)
    boot = warned(fit.bootstrap, 8, "cluster", 0, groups="g")
    assert boot.failed == 0
    kept = boot.bse.dropna().index
    assert "x" in kept
    assert not kept.str.contains("C(g", regex=False).any()
    assert boot.summary_frame().drop(kept).iloc[:, 1:].isna().all(axis=None)
    generator = np.random.default_rng(0)
    for _, got in boot.replicates.iterrows():
        drawn = enumerate(generator.integers(6, size=6))
        resample = pd.concat([data[data.g == old].assign(g=new) for new, old in drawn])
        want = regression(formula, resample, **options).fit(reml=reml).params
        assert_allclose(got[kept], want[kept], rtol=1e-5)


def test_levels_that_resamples_lose():
    data = panel()
    fit = regression("y ~ x + treated + I(g > 21)", data).fit()
    boot = warned(fit.bootstrap, 40, "cluster", 0, groups="g", match="'treated'.*Some replicates")
    assert (boot.failed, without_error(boot)) == (0, ["treated"])
    assert 0 < boot.replicates["I(g > 21)[T.True]"].isna().sum() < 15
    many = regression("y ~ x + C(g)", panel(60, 3)).fit()
    assert warned(many.bootstrap, 20, seed=0, match="Some replicates").replicates.x.count() == 20

    def loglike(p):
        return stats.norm.logpdf(data.y, p[0] + p[1] * data.treated, np.exp(p[2]))

    boot = warned(maximize(loglike, np.zeros(3)).bootstrap, 10, "cluster", 0, groups=data.g)
    assert (boot.failed, without_error(boot)) == (0, ["par1"])
