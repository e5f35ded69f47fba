"""Fits with random effects, against dense normal algebra, fine grids and statsmodels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import MODELS, assert_same_fit, covariance_of, grouped, panel, slopes

from mlereg import DataError, DataWarning, FitError, NotApplicableError, regression
from mlereg.likelihood.mixed import pieces

DATA = grouped()
TERMS = [
    "(1 | g)",
    "(1 + x | g)",
    "(x || g)",
    "(1 | g) + (1 | t)",
    "(1 | g/t)",
    "(x | t) + (x | g)",
]


def whole(fit):
    return pd.concat([fit.params, fit.variance_components.estimate])


def dense_llf(point, data, reml):
    design = np.column_stack([np.ones(len(data)), data.x])
    noise = np.diag(np.exp(2 * (point.scale_Intercept + point.scale_z * data.z)))
    covariance = covariance_of(point, data) + noise
    value = stats.multivariate_normal(design @ point.iloc[:2], covariance).logpdf(data.y)
    volume = np.linalg.slogdet(design.T @ np.linalg.solve(covariance, design) / (2 * np.pi))[1]
    return value - reml * volume / 2


def assert_is_peak(fit, function, tolerance, errors=True):
    """The slopes vanish, and the curvature gives the standard errors."""
    point, se = whole(fit), pd.concat([fit.bse, fit.variance_components.se])

    def at(move):
        return function(point + se * move)

    zero = np.zeros(len(point))
    assert at(zero) == pytest.approx(fit.llf, abs=tolerance)
    assert_allclose(slopes(at, zero, 0.01), 0, atol=tolerance)
    if errors:
        steps = 0.02 * np.eye(len(point))
        hessian = [[at(a + b) - at(a - b) - at(b - a) + at(-a - b) for a in steps] for b in steps]
        assert_allclose(np.linalg.inv(np.divide(hessian, -0.0016)).diagonal(), 1, atol=0.01)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("terms", TERMS)
def test_normal_effects_are_exact(terms, reml):
    fit = regression(f"y ~ x + {terms}", DATA, scale="z").fit(reml=reml)
    errors = not reml and terms in TERMS[1:4]
    assert_is_peak(fit, lambda point: dense_llf(point, DATA, reml), 1e-5, errors)


def test_reml_equals_statsmodels():
    ours = regression("y ~ x + (1 + x | g)", DATA).fit(reml=True)
    theirs = smf.mixedlm("y ~ x", DATA, groups="g", re_formula="x").fit(method="bfgs", gtol=1e-8)
    assert ours.llf == pytest.approx(theirs.llf, abs=1e-6)
    assert_allclose(ours.random_effects["g"], pd.DataFrame(theirs.random_effects).T, atol=1e-4)
    errors = [np.sqrt(np.diag(each)) for each in theirs.random_effects_cov.values()]
    assert_allclose(ours.random_effects_se["g"], errors, rtol=1e-3)
    design = theirs.model.exog
    covariance = covariance_of(whole(ours), DATA) + theirs.scale * np.eye(len(DATA))
    information = design.T @ np.linalg.solve(covariance, design)
    assert_allclose(ours.cov_params().iloc[:2, :2], np.linalg.inv(information), rtol=1e-3)


def on_grid(logs, data, count):
    """Integrate each level's rows over `count` standard normal effects, by even steps."""
    line = np.linspace(-7, 7, 281 if count == 1 else 71)
    u = np.reshape(np.meshgrid(*[line] * count), (count, -1))
    sums = np.add.reduceat(logs(u), np.flatnonzero(data.g.diff() != 0))
    prior = stats.norm.logpdf(u).sum(axis=0) + count * np.log(line[1] - line[0])
    return special.logsumexp(sums + prior, axis=1).sum()


def test_the_default_is_the_exact_maximum_where_laplace_is_not():
    data = grouped(150, 3, sd=3.0)
    x, sign = data.x.to_numpy()[:, None], 2 * data.yes.to_numpy()[:, None] - 1

    def exact(b):
        return on_grid(lambda u: special.log_expit(sign * (b[0] + b[1] * x + b[2] * u)), data, 1)

    model = regression("yes ~ x + (1 | g)", data, family="logit")
    assert_is_peak(model.fit(quadrature=61), lambda b: exact(b.to_numpy()), 1e-4)
    best, fit = optimize.minimize(lambda b: -exact(b), [0, 0, 1]).x, model.fit()
    se = np.append(fit.bse, fit.variance_components.se)
    assert_allclose((whole(fit) - best) / se, 0, atol=0.05)
    assert np.abs((whole(model.fit(quadrature=1)) - best) / se).max() > 0.3


def test_effects_in_the_mean_and_the_spread():
    data = grouped(15, 5, sd=0.7)
    x, y = data.x.to_numpy()[:, None], data.uneven.to_numpy()[:, None]

    def exact(point):
        a, b, c, level, spread = point
        return on_grid(
            lambda u: stats.norm.logpdf(y, a + b * x + level * u[0], np.exp(c + spread * u[1])),
            data,
            2,
        )

    fit = regression("uneven ~ x + (1 | g)", data, scale="~ (1 | g)").fit(quadrature=31)
    assert_is_peak(fit, exact, 2e-3, errors=False)


def test_laplace_with_crossed_factors():
    design = np.hstack([pd.get_dummies(DATA[name], dtype=float) for name in "gt"])

    def laplace(point):
        columns = (
            design * np.repeat(point.iloc[2:], [DATA.g.nunique(), DATA.t.nunique()]).to_numpy()
        )
        fixed, u = (point.Intercept + point.x * DATA.x).to_numpy(), np.zeros(design.shape[1])
        for _ in range(25):
            mean = np.exp(fixed + columns @ u)
            information = columns.T * mean @ columns + np.eye(len(u))
            u += np.linalg.solve(information, (DATA["count"] - mean) @ columns - u).clip(-1, 1)
        density = stats.poisson.logpmf(DATA["count"], mean).sum() - u @ u / 2
        return density - np.linalg.slogdet(information)[1] / 2

    fit = regression("count ~ x + (1 | g) + (1 | t)", DATA, family="poisson").fit()
    assert_is_peak(fit, laplace, 1e-5)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"quasi"}))
def test_every_family_integrates_its_own_rows(name):
    """The model without effects gives the rows' likelihood, at any shift of the location."""
    (y, keywords), data = MODELS[name], panel(8, 40).assign(nine=9)
    y = "I(size**3)" if name == "gpd" else y  # a light tail would end, and defeat the grid
    keywords = {k: x.format("C") if isinstance(x, str) else x for k, x in keywords.items()}
    keywords = {key: x for key, x in keywords.items() if key != "scale"}
    fit = regression(f"{y} ~ x + (1 | g)", data, **keywords).fit(quadrature=11)
    plain = regression(f"{y} ~ x", data, **keywords)

    def exact(point):
        step = np.zeros(len(fit.params))
        cuts = fit.params.index.str.startswith("cut_")
        step[cuts if cuts.any() else 0] = -1 if cuts.any() else 1
        params, sd = point.iloc[:-1].to_numpy(), point.iloc[-1]
        line = np.linspace(-5.5, 5.5, 67)
        logs = np.transpose([plain.loglikeobs(params + sd * u * step) for u in line])
        sums = logs.reshape(8, 40, -1).sum(axis=1) + stats.norm.logpdf(line) + np.log(1 / 6)
        return special.logsumexp(sums, axis=1).sum()

    point, se = whole(fit), pd.concat([fit.bse, fit.variance_components.se]).fillna(0)
    move = 0.02 * se * np.resize([1, -0.7, 0.4], len(se))
    assert exact(point) == pytest.approx(fit.llf, abs=2e-3)
    assert (exact(point + move) - exact(point - move)) / 0.04 == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(("y", "family"), [("y", "normal"), ("count", "poisson")])
def test_units_centring_order_and_labels_do_not_matter(y, family):
    fit = regression(f"{y} ~ x + (1 + x | g)", DATA, family=family).fit()
    other = DATA.assign(x=1e6 + 1e3 * DATA.x, g=[f"level {-g}" for g in DATA.g]).sample(
        frac=1, random_state=1
    )
    moved = regression(f"{y} ~ x + (1 + x | g)", other, family=family).fit()
    assert moved.llf == pytest.approx(fit.llf, abs=1e-6)
    assert 1e3 * moved.bse.x == pytest.approx(fit.bse.x, rel=1e-3)
    for effects in ("conditional", "marginal"):
        ours, theirs = (each.get_prediction(effects=effects) for each in (fit, moved))
        assert_allclose(theirs.predicted.sort_index(), ours.predicted, atol=1e-4, rtol=1e-4)
        assert_allclose(theirs.se.sort_index(), ours.se, rtol=1e-3)


@pytest.mark.parametrize("terms", ["(1 + x | g)", "(1 | g/t)"])
def test_pieces_do_not_matter(terms, monkeypatch):
    fit = regression(f"y ~ x + {terms}", DATA).fit(reml=True)
    monkeypatch.setattr(pieces, "BLOCK_ROWS", 25)
    cut = regression(f"y ~ x + {terms}", DATA).fit(reml=True)
    assert_same_fit(cut, fit, 1e-4)
    assert_allclose(
        cut.get_prediction().summary_frame(), fit.get_prediction().summary_frame(), atol=1e-4
    )
    assert_allclose(cut.random_effects_se["g"], fit.random_effects_se["g"], atol=1e-4)


def test_a_pilot_leads_to_the_closed_form():
    data = grouped(3000, 8, seed=3)
    fit, means = regression("y ~ (1 | g)", data).fit(reml=True), data.groupby("g").y.mean()
    within = data.groupby("g").y.var().mean()
    assert np.exp(2 * fit.params.scale_Intercept) == pytest.approx(within)
    assert fit.variance_components.estimate.item() ** 2 == pytest.approx(means.var() - within / 8)
    assert fit.bse.Intercept == pytest.approx(means.sem(), rel=1e-4)


def test_frequencies_are_repeated_rows():
    formula, data = "count ~ x + (1 | g)", DATA.assign(w=1 + DATA.index % 3)
    weighted = regression(formula, data, family="negbin", freq_weights="w").fit()
    repeated = regression(formula, data.loc[data.index.repeat(data.w)], family="negbin").fit()
    assert_same_fit(weighted, repeated, 1e-4)


def test_a_variance_of_zero_is_a_boundary():
    data = DATA.assign(y=DATA.y - 0.95 * DATA.groupby("g").y.transform("mean"))
    fit, plain = regression("y ~ (1 | g)", data).fit(), regression("y ~ 1", data).fit()
    assert_same_fit(fit, plain, 1e-4)
    assert fit.convergence.kind == "bound"
    assert fit.variance_components.estimate.item() == 0
    assert fit.variance_components.se.isna().all()
    assert "at boundary" in str(fit.summary())
    lower, upper = fit.conf_int(cols="sd(Intercept | g)", method="profile").iloc[0]
    held = regression("y ~ (1 | g)", data).fit(fixed={"sd(Intercept | g)": upper})
    assert (lower, 2 * (fit.llf - held.llf)) == (0, pytest.approx(3.841459, abs=1e-4))
    assert fit.compare_lr_test(plain).pvalue == 1


def test_a_correlation_of_one_is_a_boundary():
    means = DATA.groupby("g").x.transform("mean")
    noise = smf.ols("y ~ C(g) * x", DATA).fit().resid
    fit = regression("y ~ x + (1 + x | g)", DATA.assign(y=noise + 4 * means * (1 + DATA.x))).fit()
    table = fit.variance_components
    assert table.estimate.iloc[2] == pytest.approx(1, abs=1e-12)
    assert table.se.isna().tolist() == [False, False, True]


def test_a_family_at_its_limit():
    data = DATA.assign(count=np.round(np.exp(1.5 + 0.1 * (DATA.g % 9))) + DATA.index % 2)
    fit, limit = (
        regression("count ~ x + (1 | g)", data, family=f).fit(quadrature=7)
        for f in ("negbin", "poisson")
    )
    assert fit.llf == pytest.approx(limit.llf, abs=1e-3)
    assert_allclose(fit.bse[:2], limit.bse, rtol=1e-3)
    assert np.isnan(fit.bse.scale_Intercept)


def test_thin_levels_under_laplace_are_named():
    with pytest.warns(DataWarning, match="levels of g hold too little"):
        fit = regression(
            "yes ~ x + (1 | g) + (1 | t)", grouped(400, 2, sd=2.0), family="logit"
        ).fit()
    assert "thin for Laplace" in str(fit.summary())


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("y ~ x + (1 | I(g < 0))", {}, r"\(1 \| I\(g < 0\)\) has one level"),
        ("y ~ (1 | x)", {}, r"\(1 \| x\) cannot be told from the rows' own"),
        ("yes ~ (1 | x)", {"family": "logit"}, "rows' own variation"),
        ("y ~ (C(t) | g:t)", {}, r"\(C\(t\) \| g:t\) cannot be told apart"),
        ("y ~ (1 | g) + (1 + x | g)", {}, "cannot be told apart"),
        ("y ~ (1 | g) + (1 | I(2 * g))", {}, "cannot be told apart"),
        ("y ~ (x + I(2 * x) | g)", {}, "collinear"),
        ("y ~ C(g) + (1 | g)", {}, "nothing left to explain"),
        ("y ~ fe(t) + (1 | g)", {}, r"Write C\(t\)"),
        ("y ~ x * (1 | g)", {}, "a term of its own"),
        ("y ~ (0 | g)", {}, "needs effects"),
        ("y ~ (1 | nothing)", {}, "nothing"),
        ("y ~ (1 | g)", {"prob_weights": "count"}, "needs a likelihood"),
        ("count ~ x", {"family": "poisson", "scale": "(1 | g)"}, "no scale parameter"),
    ],
)
def test_refused_models(formula, keywords, message):
    with pytest.raises(DataError, match=message):
        regression(formula, DATA, **keywords)


def test_refused_fits():
    crossed = regression("yes ~ (1 | g) + (1 | t)", DATA, family="logit")
    for keywords, message in [
        ({"quadrature": 5}, "single grouping factor"),
        ({"reml": True}, "logit family"),
        ({"cov_type": "HC1"}, "'groups': 't'"),
        ({"cov_type": "cluster", "cov_kwds": {"groups": "t"}}, "levels of g lie in several"),
        ({"quadrature": 0}, "from 1 up"),
        ({"fixed": {"sd(Intercept | g)": -1}}, "outside"),
    ]:
        with pytest.raises(DataError, match=message):
            crossed.fit(**keywords)
    with pytest.raises(NotApplicableError, match="random effects"):
        regression("y ~ x", DATA).fit(quadrature=3)
    with pytest.raises(DataError, match="partitions"):
        regression("y ~ (1 | g)", dd.from_pandas(DATA, 2))
    for family, y in (("normal", "g"), ("logit", "I(g % 2)")):
        with pytest.raises(FitError, match="hardly varies within the levels of g"):
            regression(f"{y} ~ (1 | g)", DATA, family=family).fit()
    with pytest.raises(FitError, match="separation"):
        regression("I(x > 0) ~ x + (1 | g)", DATA, family="logit").fit()


def test_only_linked_levels_count_towards_the_limit():
    data = grouped(6000, 4).assign(a=lambda d: d.index // 2, b=lambda d: (d.index + 1) // 4)
    assert regression("y ~ (1 | g/a)", data).fit().random_effects["g"].shape == (6000, 1)
    with pytest.raises(DataError, match="'b' has 6,001"):
        regression("y ~ (1 | a) + (1 | b)", data)
