"""Penalised smooths, against mgcv, scipy's splines and dense algebra."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, stats
from support import MODELS, assert_same_fit, panel

from mlereg import DataError, DataWarning, NotApplicableError, compare, regression
from mlereg.formula.cubic import Cubic

MGCV = json.loads((Path(__file__).parent / "reference" / "smooths.json").read_text())["fits"]


def curve(rows=400, waves=1.0, seed=0):
    generator = np.random.default_rng(seed)
    x, z = generator.uniform(size=(2, rows))
    truth = np.sin(2 * np.pi * waves * x)
    g = generator.choice(["a", "b"], rows)
    return pd.DataFrame(
        {"x": x, "z": z, "g": g, "truth": truth, "y": generator.normal(truth, 0.2 + 0.3 * z)}
    )


DATA = curve()
FIT = regression("y ~ s(x)", DATA, scale="s(z)").fit()


@pytest.mark.parametrize("cyclic", [False, True])
def test_columns_are_splines_with_a_diagonal_penalty(cyclic):
    knots = np.array([0, 0.05, 0.3, 0.4, 0.9, 1])
    cubic, x = Cubic.through(knots, cyclic), np.linspace(-0.5, 1.5, 81)
    values = np.vstack([cubic.values[:-1], cubic.values[0 if cyclic else -1]])
    theirs = interpolate.CubicSpline(knots, values, bc_type="periodic" if cyclic else "natural")
    inside = x if cyclic else np.clip(x, 0, 1)
    assert_allclose(
        cubic.weights(x) @ cubic.table,
        theirs(inside) + (x - inside)[:, None] * theirs(inside, 1),
        atol=1e-10,
    )
    products = integrate.quad_vec(
        lambda t: np.outer(theirs(t, 2), theirs(t, 2)), 0, 1, points=knots
    )[0]
    assert_allclose(products, np.diag(cubic.roughness), atol=1e-6)


@pytest.mark.parametrize("name", MGCV)
def test_agrees_with_mgcv(name, turnout):
    want = MGCV[name]
    fit = regression(want["formula"], turnout, **want["options"]).fit()
    found = fit.get_prediction(turnout.iloc[want["rows"]], "location")
    assert_allclose((found.predicted - want["location"]) / want["se"], 0, atol=0.02)
    # mgcv's errors leave out the uncertainty of the smoothing.
    assert ((found.se / want["se"]).between(0.995, 1.25)).all()
    if name != "random":
        assert fit.df_modelwc - (name not in ("logit", "scale")) == pytest.approx(
            want["edf"], abs=0.05
        )


def test_the_marginal_likelihood_is_that_of_a_mixed_model():
    fit = regression("y ~ s(x, k=8)", DATA).fit()
    smoothing, design = fit._record.estimate.smoothing, fit.model.exog
    random, variance = smoothing.diagonal[:-1] > 0, np.exp(2 * fit.params.scale_Intercept)
    fixed = design[:, ~random]

    def restricted(times, noise):
        whole = design[:, random] / smoothing.diagonal[:-1][random] @ design[:, random].T * times
        whole += noise * variance * np.eye(len(DATA))
        information = fixed.T @ np.linalg.solve(whole, fixed)
        mean = fixed @ np.linalg.solve(information, np.linalg.solve(whole, DATA.y) @ fixed)
        return (
            stats.multivariate_normal(mean, whole).logpdf(DATA.y)
            - np.linalg.slogdet(information / (2 * np.pi))[1] / 2
        )

    assert restricted(1, 1) == pytest.approx(smoothing.marginal, abs=1e-5)
    assert all(
        restricted(*each) < smoothing.marginal
        for each in [(1.03, 1), (0.97, 1), (1, 1.003), (1, 0.997)]
    )


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"quasi"}))
def test_every_family_balances_its_score_with_the_penalty(name):
    (y, keywords), data = MODELS[name], panel(8, 100).assign(nine=9)
    keywords = {k: x.format("C") if isinstance(x, str) else x for k, x in keywords.items()}
    data["bent"] = np.tanh(data.x / 1.5)
    fit = regression(f"{y} ~ s(bent, k=6)", data, **keywords).fit()
    estimate, columns = fit._record.estimate, fit.model.exog[:, -5:]
    data[list("abcde")] = columns
    plain = regression(f"{y} ~ a + b + c + d + e", data, **keywords)
    assert plain.loglike(estimate.params) == pytest.approx(fit.llf)
    slopes = plain.score(estimate.params) - estimate.smoothing.diagonal * estimate.params
    own = fit.model.exog.shape[1]
    assert_allclose((slopes * np.linalg.norm(estimate.axes, axis=1))[:own], 0, atol=1e-4)
    assert fit.smooth_terms.pvalue.item() < 1e-6


def test_a_line_is_a_boundary():
    data = DATA.assign(y=DATA.x + np.resize([-1, 1], 400)[DATA.x.argsort().argsort()])
    fit, line = regression("y ~ s(x)", data).fit(), regression("y ~ x", data).fit(reml=True)
    assert fit.smooth_terms.loc["s(x)", "at_boundary"]
    assert fit.smooth_terms.edf.item() == pytest.approx(1, abs=1e-3)
    assert fit.smooth_terms.statistic.item() == pytest.approx(line.tvalues.x**2, rel=1e-3)
    assert_allclose(
        fit.get_prediction().summary_frame(), line.get_prediction().summary_frame(), atol=1e-3
    )


@pytest.mark.parametrize("waves", [4, 15])
def test_the_default_basis_grows(waves):
    data = curve(1500, waves)
    fit = regression("y ~ s(x)", data).fit()
    assert fit.smooth_terms.k.item() >= 6 * waves
    assert (fit.predict() - data.truth).std() < 0.11
    assert regression("y ~ s(x, k=10)", data).fit().smooth_terms.k.item() == 10


def test_each_equation_grows_apart_and_noise_does_not():
    fit = regression("y ~ s(x)", curve(1500, 6), scale="s(x)").fit()
    assert fit.smooth_terms.k["s(x)"] > fit.smooth_terms.k["scale_s(x)"] == 10
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(DATA, "sd"), fit.predict(DATA, "sd"))


def test_a_basis_that_cannot_grow_enough_warns():
    with pytest.warns(DataWarning, match="may be too small for 's.x.'"):
        regression("y ~ s(x)", curve(5000, 200)).fit()


def test_the_scale_does_not_take_up_the_means_shape():
    data = curve(150, 3).assign(
        y=lambda d: d.truth * (d.x > 0.3) * 20 + (d.y - d.truth) * (0.1 + 9 * d.x)
    )
    fit = regression("y ~ s(x)", data, scale="s(x)").fit()
    assert (fit.predict() - 20 * data.truth * (data.x > 0.3)).std() < 1.5


def test_units_order_and_a_repeated_line_do_not_matter():
    data = DATA.assign(x=1e9 + 1e4 * DATA.x, y=1e-6 * DATA.y).sample(frac=1, random_state=1)
    moved = regression("y ~ s(x) + x", data, scale="s(z)").fit()
    assert_allclose(1e6 * moved.predict().sort_index(), FIT.predict(), atol=1e-3)
    assert_allclose(
        1e6 * moved.get_prediction().se.sort_index(), FIT.get_prediction().se, rtol=0.01
    )
    assert list(moved.params.index) == ["Intercept", "x", "scale_Intercept"]
    assert_allclose(moved.smooth_terms.edf + [1, 0], FIT.smooth_terms.edf, atol=0.02)


def test_frequencies_are_repeated_rows():
    data = DATA.assign(w=1 + DATA.index % 3)
    weighted = regression("y ~ s(x, k=8)", data, freq_weights="w").fit()
    assert_same_fit(
        weighted, regression("y ~ s(x, k=8)", data.loc[data.index.repeat(data.w)]).fit(), 1e-3
    )


def test_few_values_and_levels_with_few_rows():
    assert regression("y ~ s(round(3 * x))", DATA).fit().smooth_terms.k.item() == 4
    data = DATA.assign(g=np.where(DATA.index < 3, "rare", DATA.g))
    assert regression("y ~ s(x, by=g)", data).fit().predict(DATA.assign(g="rare")).notna().all()


def test_effects_and_sandwiches():
    step = FIT.contrast({"x": lambda x: x + 1e-4}, {"x": lambda x: x - 1e-4}).iloc[0] / 2e-4
    slope = FIT.get_margeff()
    assert_allclose([slope.margeff[0], slope.margeff_se[0]], [step.estimate, step.se], rtol=1e-4)
    flat = regression("y ~ s(x)", DATA).fit()
    robust, resampled = flat.get_robustcov_results("HC1"), flat.bootstrap(100, seed=1)
    assert robust.get_prediction().se.mean() == pytest.approx(
        flat.get_prediction().se.mean(), rel=0.1
    )
    assert_allclose(robust.bse, resampled.bse, rtol=0.2)


def test_information_criteria_count_effective_coefficients():
    assert FIT.llf == pytest.approx(FIT.get_distribution().logpdf(DATA.y).sum())
    assert FIT.aic == pytest.approx(-2 * FIT.llf + 2 * (2 + FIT.smooth_terms.edf.sum()))
    assert compare(regression("y ~ x", DATA).fit(), FIT).lr_stat.isna().all()


def test_dask_needs_knots():
    formula, frame = "y ~ s(x, by=g, knots=[0, 0.2, 0.4, 0.6, 0.8, 1])", dd.from_pandas(DATA, 3)
    fit, whole = regression(formula, frame).fit(), regression(formula, DATA).fit()
    assert_allclose(fit.predict(DATA), whole.predict(), atol=1e-4)
    with pytest.raises(DataError, match="all knots"):
        regression("y ~ s(x)", frame)


def test_the_users_own_s():
    def s(x):
        return x**2

    assert_same_fit(
        regression("y ~ s(x)", DATA).fit(), regression("y ~ s", DATA.assign(s=DATA.x**2)).fit()
    )
    assert (
        len(regression("y ~ s(s)", DATA.assign(s=DATA.x), eval_env={"s": stats}).fit().smooth_terms)
        == 1
    )


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(g)", "by=g"),
        ("s(x, k=2)", "from 3 up"),
        ("s(x, bs='cr')", "takes one or two"),
        ("s(round(x))", "plain term"),
        ("s(round(5 * x), k=9)", "Lower k"),
        ("s(x):g", "term of its own"),
        ("(s(x) | g)", "term of its own"),
        ("s(x, period=(1, 0))", "ascends"),
        ("s(x) + fe(g)", r"\(1 \| g\)"),
    ],
)
def test_refused_terms(term, message):
    with pytest.raises(DataError, match=message):
        regression(f"y ~ {term}", DATA)


def test_refused_methods():
    for call in (
        lambda: FIT.profile("Intercept"),
        lambda: FIT.compare_lr_test(FIT),
        lambda: FIT.llr,
    ):
        with pytest.raises(NotApplicableError, match="smooth_terms"):
            call()


def test_z_scores():
    new = curve(5, seed=1).assign(x=[0.1, 0.2, np.nan, 0.4, 0.5])
    assert_allclose(FIT.zscores(new), (new.y - FIT.predict(new)) / FIT.predict(new, "sd"))
    counts = regression("n ~ 1", {"n": [1, 3]}, family="poisson").fit()
    assert_allclose(
        counts.zscores(), stats.norm.ppf(stats.poisson.cdf([[0, 1], [2, 3]], 2).mean(1))
    )


def test_plots():
    mean, _ = FIT.plot_smooths().axes
    x, drawn = mean.lines[-1].get_data()
    assert_allclose(drawn + FIT.params.Intercept, FIT.predict({"x": x}), atol=1e-10)
    fit = regression("y ~ s(x, by=g)", DATA).fit()
    for ax, level in zip(
        fit.plot_fit("x", quantiles=[0.03, 0.5, 0.91], by="g").axes, "ab", strict=True
    ):
        x, drawn = ax.lines[0].get_data()
        assert_allclose(drawn, fit.predict(pd.DataFrame({"x": x, "g": level}), "quantile", q=0.03))
        assert [each.get_text() for each in ax.texts] == ["3rd", "50th", "91st"]
        assert ax.get_title("left") == f"g = {level}"
    assert [len(ax.lines[-1].get_xdata()) for ax in fit.plot_diagnostics(by="z").axes] == [100] * 4
    assert len(regression("y ~ s(x, z)", DATA).fit().plot_smooths().axes) == 2
