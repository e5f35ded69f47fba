"""Trials, zeros, ordered answers and selection: one suite against scipy, and fits by R."""

import json
import pickle
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import assert_same_fit, slopes

from mlereg import Family, NotApplicableError, regression

R_FITS = json.loads((Path(__file__).parent / "reference" / "outcomes.json").read_text())["fits"]
# `density(y, n, *predictors)` is a probability wherever y has one. `values` are those of a
# discrete outcome; a continuous one has the `span` of its density.
Model = namedtuple("Model", ["keywords", "true", "density", "values", "span"], defaults=[None])
COUNTS, CATEGORIES = np.arange(150.0), np.array([-1, 0.5, 2, 7])
GAUSS = special.roots_legendre(300)


def with_zeros(frozen_of, hurdle):
    def density(y, n, *u):
        frozen, zero = frozen_of(n, *u[:-1]), special.expit(u[-1])
        if not hasattr(frozen.dist, "pmf"):
            return np.where(y == 0, zero, (1 - zero) * frozen.pdf(y))
        rest = frozen.pmf(y) * (y > 0) / frozen.sf(0) if hurdle else frozen.pmf(y)
        return zero * (y == 0) + (1 - zero) * rest

    return density


def ordered(errors):
    def density(y, n, location, scale, *cuts):
        j, ends = np.searchsorted(CATEGORIES, y), np.array([-np.inf, *np.ravel(cuts), np.inf])
        below = [errors.cdf(ends[k], location, np.exp(scale)) for k in (j, j + 1)]
        return below[1] - below[0]

    return density


def binomial(probability):
    return lambda y, n, *u: stats.binom.pmf(y, n, probability(*u))


def negbin(n, m, s):
    return stats.nbinom(np.exp(-s), special.expit(-m - s))


def beta_binomial(n, m, s):
    return stats.betabinom(n, special.expit(m) * np.exp(s), special.expit(-m) * np.exp(s))


def gamma(n, m, s):
    return stats.gamma(np.exp(-2 * s), 0, np.exp(m + 2 * s))


def given_selection(y, n, m, s, index, angle):
    """The normal density times the chance of selection at y, over its chance at any y."""
    rho, z = np.tanh(angle), (y - m) * np.exp(-s)
    chance = stats.norm.sf(-index, rho * z, np.sqrt(1 - rho**2)) / stats.norm.cdf(index)
    return stats.norm.pdf(y, m, np.exp(s)) * chance


def counted(family, true, density, **keywords):
    return Model({"family": family, **keywords}, true, density, COUNTS)


LINE, TRIALS = [0.3, 0.6], {"trials": "n"}
MODELS = {
    **{
        f"binomial {link}": counted("binomial", [line], binomial(inverse), link=link, **TRIALS)
        for link, line, inverse in [
            ("logit", LINE, special.expit),
            ("probit", LINE, stats.norm.cdf),
            ("cloglog", LINE, stats.gumbel_l.cdf),
            ("cauchit", LINE, stats.cauchy.cdf),
            ("log", [-1, 0.3], np.exp),
            ("identity", [0.5, 0.2], np.positive),
        ]
    },
    "probit": counted(
        "probit", [[0.8, 1], [0.4]], binomial(lambda m, s: stats.norm.cdf(m / np.exp(s))),
        scale="z", **TRIALS,
    ),
    "betabinomial": counted(
        "betabinomial", [LINE, [1, 0.5]], lambda y, *u: beta_binomial(*u).pmf(y),
        scale="z", **TRIALS,
    ),
    "inflated negbin": counted(
        "negbin", [[1.3, 0.4], [-1.5, 0.3], LINE], with_zeros(negbin, False), scale="z", zero="z"
    ),
    "hurdle negbin": counted(
        "negbin", [[1.3, 0.4], [-1.5], LINE], with_zeros(negbin, True), hurdle="z"
    ),
    "inflated betabinomial": counted(
        "betabinomial", [LINE, [2], [-1, 0.5]], with_zeros(beta_binomial, False), zero="z", **TRIALS
    ),
    "two-part gamma": Model(
        {"family": "gamma", "scale": "z", "hurdle": "z"},
        [LINE, [-0.7, 0.2], LINE], with_zeros(gamma, True), np.zeros(1), (0, 60),
    ),
    **{
        f"ordered {name}": Model(
            {"family": f"ordered_{name}", "scale": "z"},
            [[1.2], [0.4], [-1], [0.1], [0.9]], ordered(errors), CATEGORIES,
        )
        for name, errors in [("probit", stats.norm), ("logit", stats.logistic)]
    },
    "selected": Model(
        {"scale": "z", "select": "seen ~ z"},
        [LINE, [0.1, 0.2], [0.3, 1.5], [-0.8]], given_selection, np.zeros(0), (-15, 15),
    ),
}  # fmt: skip


class Case:
    """Rows drawn from a model without the package, and their likelihood by scipy."""

    def __init__(self, name, rows=1500):
        self.model, generator = MODELS[name], np.random.default_rng(3)
        self.true, self.selects = np.concatenate(self.model.true), name == "selected"
        x, z = generator.uniform(-1, 1, (2, rows))
        self.data = pd.DataFrame({"x": x, "z": z, "n": generator.integers(1, 15, rows)})
        u = self.predictors(self.true, self.data)
        if self.selects:
            own, other = generator.normal(size=(2, rows))
            error = np.tanh(u[3]) * other + own / np.cosh(u[3])
            self.data["seen"] = u[2] + other > 0
            y = np.where(self.data.seen, u[0] + np.exp(u[1]) * error, np.nan)
        elif self.model.span:
            y = gamma(0, *u[:2]).rvs(random_state=generator)
            y *= generator.logistic(size=rows) > u[2]
        else:
            masses = self.model.density(self.model.values[:, None], self.data.n.to_numpy(), *u)
            y = self.model.values[
                (masses.cumsum(axis=0) < generator.uniform(size=rows)).sum(axis=0)
            ]
        self.data["y"] = y

    def predictors(self, params, data):
        """Only the location's slope is in x. Ordered and latent equations have no intercept."""
        found, family = [], self.model.keywords.get("family", "")
        parts = np.split(
            np.asarray(params), np.cumsum([len(each) for each in self.model.true])[:-1]
        )
        for i, part in enumerate(parts):
            column = (data.z if i else data.x).to_numpy()
            anchored = (family.startswith("ordered") and i < 2) or (family == "probit" and i == 1)
            found.append(part[0] * column if anchored else np.polyval(part[::-1], column))
        cuts = family.startswith("ordered")
        return [each[0] if cuts and i > 1 else each for i, each in enumerate(found)]

    def loglikeobs(self, params):
        u, data = self.predictors(params, self.data), self.data
        log = np.log(self.model.density(data.y.to_numpy(), data.n.to_numpy(), *u))
        if not self.selects:
            return log
        return np.where(data.seen, log + stats.norm.logcdf(u[2]), stats.norm.logsf(u[2]))

    def nodes(self, params, row, up_to=np.inf):
        """Return one row's outcomes up to some, with their weights in an expectation."""
        y = self.model.values[self.model.values <= up_to]
        widths = np.ones(len(y))
        if self.model.span:
            low, high = np.minimum(self.model.span, up_to)
            y = np.append(y, low + (high - low) * (GAUSS[0] + 1) / 2)
            widths = np.append(widths, (high - low) * GAUSS[1] / 2)
        return y, widths * self.model.density(y, row.n.item(), *self.predictors(params, row))

    def expect(self, function, params, row, up_to=np.inf):
        y, weights = self.nodes(params, row, up_to)
        return function(y) @ weights

    def made(self, data=None, **keywords):
        data = self.data if data is None else data
        return regression("y ~ x", data, **self.model.keywords, **keywords)


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    found = Case(request.param)
    found.fit = found.made().fit()
    return found


def test_density_and_derivatives(case):
    model, point = case.fit.model, case.true * 1.02
    assert_allclose(model.loglikeobs(point), case.loglikeobs(point), rtol=1e-9, atol=1e-11)
    assert_allclose(model.score_obs(point), slopes(case.loglikeobs, point), rtol=1e-6, atol=1e-7)
    assert_allclose(model.hessian(point), slopes(model.score, point), rtol=1e-7, atol=1e-6)


def test_the_coefficients_are_recovered(case):
    gain = case.fit.llf - case.loglikeobs(case.true).sum()
    assert 0 <= 2 * gain < stats.chi2.isf(1e-4, len(case.true))


def test_the_predictive_distribution(case):
    fit, row = case.fit, case.data[case.data.n > 8][:1]
    predictive, y = fit.get_distribution(row), 2.0
    mean = case.expect(lambda y: y, fit.params, row)
    variance = case.expect(lambda y: (y - mean) ** 2, fit.params, row)
    below = case.expect(np.ones_like, fit.params, row, up_to=y)
    found = [predictive.mean(), predictive.var(), predictive.cdf(y), 1 - predictive.sf(y)]
    assert_allclose(np.ravel(found), [mean, variance, below, below], rtol=1e-8)
    assert_allclose(predictive.expect(np.cos), case.expect(np.cos, fit.params, row), rtol=1e-6)
    for value in case.model.values[:4]:
        mass = case.expect(lambda y, value=value: 1.0 * (y == value), fit.params, row)
        assert_allclose(fit.predict(row, "pmf", y=value), mass, rtol=1e-9)
    for q in (0.05, 0.5, 0.97):
        end = predictive.ppf(q)
        assert predictive.cdf(end - 1e-6) < q <= predictive.cdf(end) + 1e-12
    draws = fit.simulate(row, 4000, seed=0, uncertainty=False).to_numpy()
    assert abs(draws.mean() - mean) < 4 * np.sqrt(variance / 4000)
    assert abs((draws <= y).mean() - below) < 4 * np.sqrt(below * (1 - below) / 4000)


def test_effects_pass_through_every_equation(case):
    fit, row = case.fit, case.data[case.data.n > 8][:1]

    def mean(params):
        return case.expect(lambda y: y, params, row)

    def moved(values):
        return case.expect(lambda y: y, fit.params, row.assign(x=values[0], z=values[1]))

    effects = fit.get_margeff(at=row).margeff
    assert_allclose(effects, slopes(moved, row[["x", "z"]].iloc[0])[: len(effects)], 1e-6, 1e-10)
    gradient = slopes(mean, fit.params)
    want = np.sqrt(gradient @ fit.cov_params() @ gradient)
    assert_allclose(fit.get_prediction(row).se, want, rtol=1e-6)


def test_residuals_and_scores(case):
    fit = case.fit
    assert stats.kstest(fit.resid_quantile.dropna(), "norm").pvalue > 1e-3
    assert fit.resid.isna().equals(case.data.y.isna())
    few = case.data[:60]
    scores = fit.evaluate(few)
    assert scores.log_score == pytest.approx(case.loglikeobs(fit.params)[:60].mean())
    draws = fit.simulate(few.dropna(), 600, seed=1, uncertainty=False).to_numpy()
    crps = np.abs(draws - few.dropna()[["y"]].to_numpy()).mean() - np.abs(np.diff(draws)).mean() / 2
    assert scores.crps == pytest.approx(crps, rel=0.04)


def test_weights_units_and_saving(case):
    data = case.data.assign(w=np.arange(len(case.data)) % 3)
    repeated = data.loc[data.index.repeat(data.w)]
    assert_same_fit(
        *(m.fit(cov_type="HC1") for m in (case.made(data, freq_weights="w"), case.made(repeated))),
        1e-6,
    )
    wild = case.made(data.assign(x=data.x * 1e-6 + 1e-1, z=data.z * 1e9)).fit()
    assert wild.llf == pytest.approx(case.fit.llf, abs=1e-6)
    assert_allclose(wild.tvalues["x"], case.fit.tvalues["x"], rtol=1e-6)
    loaded = pickle.loads(pickle.dumps(case.fit))
    assert str(loaded.summary()) == str(case.fit.summary())
    assert_allclose(loaded.predict(which="sd"), case.fit.predict(which="sd"))


def test_nesting_and_the_information_identity(case):
    fit, small = case.fit, regression("y ~ 1", case.data, **case.model.keywords).fit()
    ratio = fit.compare_lr_test(small)
    assert (ratio.statistic, ratio.df) == pytest.approx((2 * (fit.llf - small.llf), 1))
    if case.selects:
        with pytest.raises(NotApplicableError, match="unselected rows"):
            fit.get_robustcov_results("expected")
        return
    row = case.data[case.data.n > 8][:1]
    weights = case.nodes(fit.params, row)[1]
    scores = slopes(lambda params: np.log(case.nodes(params, row)[1][weights > 0]), fit.params)
    want = scores.T * weights[weights > 0] @ scores
    # A weight that swamps the other rows leaves this row's information alone.
    data = case.data.assign(w=np.where(case.data.index == row.index[0], 1.0, 1e-12))
    found = regression(
        "y ~ x", data.assign(w=data.w * 1e3), freq_weights="w", **case.model.keywords
    )
    assert_allclose(found.information(fit.params) / 1e3, want, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "name", ["betabinomial", "inflated negbin", "hurdle negbin", "probit", "inflated betabinomial"]
)
def test_truncation_from_the_right(name):
    case = Case(name, 400)
    case.data = case.data[case.data.y < 6]
    model = case.made(truncate=(None, 6))

    def loglikeobs(params):
        u = case.predictors(params, case.data)
        inside = case.model.density(COUNTS[:6, None], case.data.n.to_numpy(), *u).sum(axis=0)
        return case.loglikeobs(params) - np.log(inside)

    assert_allclose(model.loglikeobs(case.true), loglikeobs(case.true), atol=1e-10)
    assert_allclose(model.score_obs(case.true), slopes(loglikeobs, case.true), atol=1e-7)


@pytest.mark.parametrize("name", ["two-part gamma", "selected"])
def test_censoring(name):
    case = Case(name, 40)
    whole, y = case.loglikeobs(case.true), case.data.y
    found = case.made(censor=(0.5, 1.5)).loglikeobs(case.true)
    assert_allclose(found[~((y <= 0.5) | (y >= 1.5))], whole[~((y <= 0.5) | (y >= 1.5))])
    for i, limit in ((y.idxmin(), 0.5), (y.idxmax(), 1.5)):
        row = case.data.loc[[i]]
        below = case.expect(np.ones_like, case.true, row, up_to=limit)
        chance = stats.norm.cdf(case.predictors(case.true, row)[2]) if case.selects else 1
        assert_allclose(np.exp(found[i]), chance * (below if limit < 1 else 1 - below), rtol=1e-8)


@pytest.mark.parametrize("name", R_FITS)
def test_fits_agree_with_r(name, turnout):
    n, want = turnout.age // 4, R_FITS[name]
    data = turnout.assign(
        college=(turnout.educate - 12).clip(0).round(),
        band=np.digitize(turnout.income, [1.5, 3, 6]),
        n=n,
        k=np.minimum(np.floor(turnout.income), n),
        spent=turnout.income * turnout.vote,
    )
    fit = regression(want["formula"], data, **want["options"]).fit(cov_type=want.get("cov_type"))
    assert_allclose((fit.params - want["params"]) / fit.bse, 0, atol=1e-3)
    assert_allclose(fit.bse, want["bse"], rtol=1e-3)
    assert want["llf"] is None or fit.llf == pytest.approx(want["llf"], abs=1e-5)


def with_known_error(y, mean, sd, *, se):
    return stats.norm.logpdf(y, mean, np.hypot(sd, se))


def test_a_family_reads_its_own_columns():
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"se": generator.uniform(0.2, 2, 80)})
    data["y"] = generator.normal(1, np.hypot(0.8, data.se))
    family = Family.from_logpdf(with_known_error, ["identity", "log"], columns=["se"])
    fit = pickle.loads(pickle.dumps(regression("y ~ 1", data, family=family).fit()))
    variances = np.exp(2 * fit.params.iloc[1]) + data.se**2
    assert fit.params.iloc[0] == pytest.approx(np.average(data.y, weights=1 / variances))
    assert_allclose(fit.predict(data[::-7], "var"), variances[::-7], rtol=1e-6)
    for kind in ("pairs", "parametric"):
        ratio = fit.bootstrap(40, kind, seed=0).bse.iloc[0] / fit.bse.iloc[0]
        assert 0.7 < ratio < 1.4
    censored = regression("y ~ 1", data, family=family, censor=(0, None))
    below = stats.norm.logcdf(0, fit.params.iloc[0], np.sqrt(variances))
    assert_allclose(censored.loglikeobs(fit.params)[data.y < 0], below[data.y < 0], rtol=1e-6)
