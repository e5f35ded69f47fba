"""One suite over every family, link and kind of censoring."""

import doctest
import itertools
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import twins
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from statsmodels.othermod.betareg import BetaModel
from stored import hard_case
from support import assert_same_fit, slopes
from test_outcomes import MODELS

import mlereg
from mlereg import DataError, Family, FitError, NotApplicableError, regression
from mlereg.families import FAMILIES, get_family, link_family
from mlereg.families.base import POSITIVE, SHAPE, Parameter, Support
from mlereg.families.links import IDENTITY, LOG, LOGIT
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.distribution import Distribution

# For each family: typical parameters, and the same distribution in scipy's own terms.
SCIPY = {
    "normal": ((0.6, 0.7), stats.norm),
    "logistic": ((0.6, 0.4), stats.logistic),
    "t": ((0.6, 0.7, 5), lambda m, s, df: stats.t(df, m, s)),
    "lognormal": ((0.6, 0.5), lambda m, s: stats.lognorm(s, scale=np.exp(m))),
    "loglogistic": ((0.6, 0.2), lambda m, s: stats.fisk(1 / s, scale=np.exp(m))),
    "weibull": ((0.6, 0.5), lambda m, s: stats.weibull_min(1 / s, scale=np.exp(m))),
    "gamma": ((0.6, 0.5), lambda m, cv: stats.gamma(cv**-2, scale=m * cv**2)),
    "negbin": ((4, 0.5), lambda m, a: stats.nbinom(1 / a, 1 / (1 + a * m))),
    "beta": ((0.4, 12), lambda m, p: stats.beta(m * p, (1 - m) * p)),
    "probit": ((0.4, 1), lambda m, s: stats.bernoulli(stats.norm.cdf(m / s))),
    "logit": ((0.4, 1), lambda m, s: stats.bernoulli(special.expit(m / s))),
    "exponential": ((0.6,), lambda m: stats.expon(scale=m)),
    "poisson": ((4,), stats.poisson),
    "geometric": ((4,), lambda m: stats.geom(1 / m)),
    "inverse_gaussian": ((0.6, 0.7), twins.inverse_gaussian),
    "tweedie": ((0.6, 0.9, 1.4), twins.Tweedie),
    "gengamma": ((0.6, 0.5, 0.6), twins.gengamma),
    "gev": ((0.6, 0.7, 0.15), lambda m, s, xi: stats.genextreme(-xi, m, s)),
    "gpd": ((0.6, 0.15), lambda s, xi: stats.genpareto(xi, scale=s)),
    "shash": ((0.6, 0.7, 0.4, 0.7), twins.shash),
    "bccg": ((0.6, 0.5, 0.7), twins.box_cox),
    "bct": ((0.6, 0.3, 0.7, 6), twins.box_cox),
}
BINARY = ("probit", "logit")
DISCRETE = (*BINARY, "negbin", "poisson", "geometric")
CONTINUOUS = [name for name in SCIPY if name not in DISCRETE]
KINDS = [
    *[(name, "plain") for name in SCIPY],
    *[(name, "truncate") for name in SCIPY if name not in BINARY],
    *itertools.product(CONTINUOUS, ["censor", "surv", "interval", "both"]),
]
# Their tails are slow, and their shapes need many starts once the tails are hidden. So they are
# fitted under fewer links and kinds of censoring, and to fewer rows.
COSTLY = ("tweedie", "gengamma", "gev", "gpd", "shash", "bccg", "bct")

Link = namedtuple("Link", ["forward", "inverse"])
LINKS = {
    "identity": Link(lambda value: value, lambda eta: eta),
    "log": Link(np.log, np.exp),
    "logit": Link(lambda p: np.log(p / (1 - p)), lambda eta: 1 / (1 + np.exp(-eta))),
    "inverse": Link(lambda value: 1 / value, lambda eta: 1 / eta),
    "sqrt": Link(np.sqrt, np.square),
    "softplus": Link(lambda value: np.log(np.exp(value) - 1), lambda eta: np.log(1 + np.exp(eta))),
}
# The default links, from the table in docs/families.md. Those that are not listed are the log.
DEFAULT_LINKS = {
    "link": {
        **dict.fromkeys(["normal", "logistic", "t", *BINARY, "gev", "shash"], LINKS["identity"]),
        **dict.fromkeys(["lognormal", "loglogistic", "weibull", "gengamma"], LINKS["identity"]),
        "beta": LINKS["logit"],
        "geometric": Link(lambda mean: np.log(mean - 1), lambda eta: 1 + np.exp(eta)),
    },
    "scale_link": {},
    "shape_link": {
        **dict.fromkeys(["gengamma", "gev", "gpd", "shash", "bccg", "bct"], LINKS["identity"]),
        "tweedie": Link(lambda p: special.logit(p - 1), lambda eta: 1 + special.expit(eta)),
    },
    "tail_link": {},
}


def link_keywords(name):
    """Return the keyword of each parameter's link."""
    keys = [key for key in DEFAULT_LINKS if (name, key) != ("gpd", "scale_link")]
    return keys[: len(SCIPY[name][0])]


def default_links(name):
    return [DEFAULT_LINKS[key].get(name, LINKS["log"]) for key in link_keywords(name)]


def further_formulas(name):
    return {key.removesuffix("_link"): "x" for key in link_keywords(name)[1:]}


class Case:
    """Simulated data, the model, its true coefficients, and its likelihood by scipy."""

    def __init__(self, name, kind="plain", n=300, **links):
        generator, (typical, self.scipy) = np.random.default_rng(7), SCIPY[name]
        self.links = [
            LINKS[links[key]] if key in links else default
            for key, default in zip(link_keywords(name), default_links(name), strict=True)
        ]
        growths = (1.3, 1.3, 1.05 if name == "tweedie" else 1.3, 1.3)  # its power stays below 2
        ends = [
            link.forward(np.array([1.0, growth]) * value)
            for link, value, growth in zip(self.links, typical, growths, strict=False)
        ]
        self.true = np.ravel([(low, high - low) for low, high in ends])
        self.true[1] *= 8 if name in BINARY else 1
        self.free = np.arange(len(self.true)) != 2 if name in BINARY else slice(None)
        self.x = generator.uniform(-1, 1, n)
        y = self.frozen(self.true[self.free]).rvs(random_state=generator)
        low, left, right, high = np.quantile(y, [0.1, 0.3, 0.8, 0.97])
        self.window, options = (-np.inf, np.inf), {}
        if kind in ("truncate", "both"):
            inside = (y > low) & (y < high)
            self.x, y, options["truncate"] = self.x[inside], y[inside], (low, high)
            self.window = low, np.ceil(high) - 1 if name in DISCRETE else high
        self.lower, self.upper, response = y.astype(float), y.astype(float), "y"
        if kind in ("censor", "both"):
            options["censor"] = left, "right"
        limit = right * generator.uniform(0.97, 1.0, len(y))
        if kind != "plain" and kind != "truncate":
            self.lower[y >= limit], self.upper[y >= limit] = limit[y >= limit], np.inf
        if kind in ("censor", "both", "interval"):
            self.lower[y <= left], self.upper[y <= left] = -np.inf, left
        if kind == "interval":
            middle = (self.lower == self.upper) & (np.arange(len(y)) % 3 > 0)
            self.lower[middle], self.upper[middle] = (
                np.floor(y[middle] * 20) / 20,
                np.ceil(y[middle] * 20) / 20,
            )
        response = {
            "surv": "Surv(lower, lower == upper)",
            "interval": "Interval(lower, upper)",
        }.get(kind, "y")
        self.data = pd.DataFrame(
            {"x": self.x, "y": y, "lower": self.lower, "upper": self.upper, "right": limit}
        )
        self.model = regression(
            f"{response} ~ x", self.data, family=name, **further_formulas(name), **links, **options
        )
        self.true = self.true[self.free]

    def frozen(self, params):
        whole = np.zeros(2 * len(self.links))
        whole[self.free] = params
        return self.scipy(
            *(
                link.inverse(a + b * self.x)
                for link, (a, b) in zip(self.links, whole.reshape(-1, 2), strict=True)
            )
        )

    def loglikeobs(self, params):
        frozen = self.frozen(params)
        density = frozen.pmf if hasattr(frozen.dist, "pmf") else frozen.pdf
        between = frozen.cdf(np.minimum(self.upper, self.window[1])) - frozen.cdf(
            np.maximum(self.lower, self.window[0])
        )
        seen = np.where(self.lower == self.upper, density(self.data.y), between)
        return np.log(seen / (frozen.cdf(self.window[1]) - frozen.cdf(self.window[0])))

    def check_derivatives(self):
        model, point = self.model, self.true * 1.02
        assert_allclose(model.loglikeobs(point), self.loglikeobs(point), rtol=1e-8, atol=1e-10)
        assert_allclose(
            model.score_obs(point), slopes(self.loglikeobs, point, 3e-4), rtol=1e-5, atol=1e-6
        )
        want = slopes(model.score, point, 3e-4)
        assert_allclose(model.hessian(point), want, rtol=1e-6, atol=1e-7 * np.abs(want).max())


def test_the_suite_covers_every_family():
    assert {*SCIPY, *(model.keywords.get("family", "normal") for model in MODELS.values())} == set(
        FAMILIES
    )
    assert len(FAMILIES) == 26


@pytest.mark.parametrize(("name", "kind"), KINDS)
def test_density_and_derivatives(name, kind):
    Case(name, kind).check_derivatives()


@pytest.mark.parametrize(
    ("name", "kind"),
    [each for each in KINDS if each[0] not in COSTLY or each[1] in ("plain", "surv")],
)
def test_simulated_coefficients_are_recovered(name, kind):
    case = Case(name, kind, n=1000 if name in COSTLY else 6000)
    fit = case.model.fit()
    assert fit.llf >= case.loglikeobs(case.true).sum()
    assert 2 * (fit.llf - case.loglikeobs(case.true).sum()) < stats.chi2.isf(1e-4, len(case.true))


@pytest.mark.parametrize(
    ("name", "key", "link"),
    [
        (name, key, link)
        for name, (typical, _) in SCIPY.items()
        for key, value in zip(link_keywords(name), typical, strict=True)
        for link in LINKS
        if (link != "logit" or value < 0.75) and name not in BINARY
        if name not in COSTLY or link == "sqrt"
    ],
)
def test_every_link(name, key, link):
    case = Case(name, n=500 if name in COSTLY else 1500, **{key: link})
    case.check_derivatives()
    assert case.model.fit().llf >= case.loglikeobs(case.true).sum()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        (name, kind)
        for name, kind in KINDS
        if kind == "plain" or (kind in ("both", "truncate") and name not in COSTLY)
    ],
)
def test_the_distribution_and_expected_information(name, kind):
    case = Case(name, kind, n=300 if name in COSTLY else 3000)
    # A shape's score has heavy tails, so its square needs more draws to settle.
    model, copies = case.model, 1000 if name in COSTLY else 20
    held = dict(zip(model.exog_names[1:], case.true[1:], strict=True)) if name in COSTLY else None
    fit = model.fit(fixed=held)
    row = case.data[:1]
    predictive, frozen = (
        fit.get_distribution(row),
        case.scipy(*(each[0] for each in fit.get_distribution(row).parameters)),
    )
    low, high = case.window
    clip = (np.quantile(case.upper, 0), row.right[0]) if kind == "both" else (-np.inf, np.inf)

    def expect(function):
        if name in BINARY:
            return frozen.pmf([0, 1]) @ function(np.array([0, 1]))
        cuts = (
            [low, *clip, high]
            if kind == "both"
            else [max(low + predictive.discrete, frozen.support()[0]), high]
        )
        pieces = (
            frozen.expect(lambda y: function(np.clip(y, *clip)), lb=a, ub=b)
            for a, b in itertools.pairwise(cuts)
        )
        return sum(pieces) / (frozen.cdf(high) - frozen.cdf(low))

    mean = expect(lambda y: y)
    assert_allclose(
        [predictive.mean()[0], predictive.var()[0]],
        [mean, expect(lambda y: (y - mean) ** 2)],
        rtol=1e-6,
    )
    median = predictive.median()
    assert predictive.cdf(median) >= 0.5 - 1e-12 and predictive.cdf(median - 1e-6) < 0.5  # noqa: PT018
    assert abs(predictive.rvs((20_000, 1), 0).mean() - mean) < 4 * predictive.std() / np.sqrt(
        20_000
    )
    # The information identity, averaged over fresh draws from the fit.
    y = fit.simulate(nsim=copies, seed=0, uncertainty=False).to_numpy().T.ravel()
    draws = {key: np.tile(case.data[key], copies) for key in ("x", "right")} | {"y": y}
    options = {"truncate": (low, high + predictive.discrete)} if kind != "plain" else {}
    options |= {"censor": (clip[0], "right")} if kind == "both" else {}
    scores = regression("y ~ x", draws, family=name, **further_formulas(name), **options).score_obs(
        fit.params
    )
    expected = model.information(fit.params)
    units = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose((scores.T @ scores / copies - expected) / units, 0, atol=0.12)


@pytest.mark.parametrize(
    "name", [name for name in SCIPY if name not in BINARY and FAMILIES[name].has_information]
)
def test_closed_form_information_equals_quadrature(name):
    case = Case(name)
    idle = regression(
        "y ~ x", case.data, family=name, truncate=(-np.inf, None), **further_formulas(name)
    )
    assert_allclose(
        case.model.information(case.true), idle.information(case.true), rtol=1e-6, atol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "params", "bounds"),
    [
        ("normal", [0, 0], (40, np.inf)),
        ("normal", [0, 0], (-41, -40.9)),
        ("normal", [0, 0], (300, 300.01)),
        ("logistic", [0, 0], (-np.inf, -900)),
        ("t", [0, 0, np.log(5000)], (60, np.inf)),
        ("weibull", [0, -4], (0, 1e-9)),
        ("weibull", [0, 0], (900, 901)),
        ("lognormal", [0, -3], (20, np.inf)),
        ("gamma", [0, -1], (200, np.inf)),
        ("gamma", [0, -3], (0, 0.02)),
        ("beta", [0, 7], (0.99, 1)),
        ("exponential", [0], (1000, np.inf)),
    ],
)
def test_extreme_tails(name, params, bounds):
    model = regression(
        "Interval(a, b) ~ 1", {"a": [bounds[0]] * 3, "b": [bounds[1]] * 3}, family=name
    )
    frozen = SCIPY[name][1](
        *(link.inverse(float(p)) for link, p in zip(default_links(name), params, strict=True))
    )
    low, high = (bounds[0], bounds[1])
    edge = low if low > frozen.median() else high
    top = (
        frozen.logpdf(edge)
        if name != "weibull"
        else stats.gumbel_l.logpdf(np.log(edge), 0, np.exp(params[1])) - np.log(edge)
    )
    if name == "weibull":
        want = np.log(-np.expm1(-1.0)) - 900 if low else np.log(high) * np.exp(4)
    else:
        area = integrate.quad(
            lambda y: np.exp(frozen.logpdf(y) - top),
            max(low, edge - 60),
            min(high, edge + 60),
            epsabs=0,
            epsrel=1e-11,
            limit=500,
        )[0]
        want = top + np.log(area)
    assert model.loglike(params) / 3 == pytest.approx(want, rel=1e-9)
    assert_allclose(model.score(params), slopes(model.loglike, params, 1e-3), rtol=1e-5)
    assert_allclose(model.hessian(params), slopes(model.score, params, 1e-3), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["weibull", "lognormal", "loglogistic", "exponential"])
def test_survival_fits_agree_with_survreg(name, turnout, r_output):
    fit = regression(
        "Surv(income, vote) ~ educate + age", turnout, family=name, subset="income > 0"
    ).fit()
    for what in ("params", "bse", "llf"):
        assert_allclose(getattr(fit, what), r_output[f"{name}_{what}"], rtol=1e-7)
    assert f"{(turnout.query('income > 0').vote == 0).sum()} right-censored" in str(fit.summary())


@pytest.mark.parametrize("name", ["probit", "logit", "poisson", "negbin", "beta"])
def test_constant_scales_agree_with_statsmodels(name):
    data = Case(name, n=1000).data
    peer = {"negbin": smf.negativebinomial, "beta": BetaModel.from_formula}.get(name) or getattr(
        smf, name
    )
    want = peer("y ~ x", data).fit(disp=0)
    want = want.model.fit(want.params, method="newton", disp=0)
    got = regression(
        "y ~ x", data, family=name, scale_link="identity" if name == "negbin" else None
    ).fit()
    assert_same_fit(got, want, 1e-5)


def test_rates_through_the_inverse_link(small):
    rate = regression("y ~ 1", small, family="exponential", link="inverse").fit()
    assert_allclose([*rate.params, *rate.bse], np.array([1, 8**-0.5]) / small.y.mean())
    chance, p = regression("x ~ 1", small, family="geometric", link="inverse").fit(), 1 / 4.5
    assert_allclose([*chance.params, *chance.bse], [p, p * np.sqrt((1 - p) / 8)])


@pytest.mark.parametrize("name", ["poisson", "negbin"])
def test_zero_truncation(name):
    case = Case(name, n=2000)
    fit = regression("y ~ x", case.data.query("y > 0"), family=name, truncate=(0, None)).fit()

    def loglike(params):
        frozen = case.frozen([*params, 0][: len(case.true)])
        return (frozen.logpmf(case.data.y) - frozen.logsf(0))[case.data.y > 0].sum()

    assert fit.llf == pytest.approx(loglike(fit.params))
    assert_allclose(slopes(loglike, fit.params) * fit.bse, 0, atol=1e-6)
    with pytest.raises(DataError, match="truncate"):
        regression("y ~ x", case.data, family=name, truncate=(0, None))


def test_binary_responses_and_scale_constants(turnout):
    want = regression("vote ~ educate + age", turnout, scale="race", family="probit").fit()
    words = turnout.assign(vote=turnout.vote.map({0: "no", 1: "yes"}))
    got = regression("vote ~ educate + age", words, scale="0 + race", family="probit").fit()
    assert_same_fit(got, want)
    assert "1 is 'yes'" in str(got.summary())
    dummies = np.column_stack([np.ones(2000), turnout.race == "white"])
    assert_same_fit(
        mlereg.Regression(turnout.vote == 1, want.model.exog, dummies, family="probit").fit(), want
    )
    spline = regression(
        "vote ~ educate + age",
        turnout,
        scale="0 + bs(age, df=4, include_intercept=True)",
        family="logit",
    )
    assert spline.k_extra == 3


def test_open_ends_and_support_on_uncensored_rows(turnout):
    data = turnout.assign(
        low=turnout.income.where(turnout.income > 1),
        high=turnout.income.clip(1).where(turnout.income < 8),
    )
    data = pd.concat([data.assign(low=data.low.clip(upper=8)), pd.DataFrame({"educate": [3]})])
    for name in ("normal", "gamma"):
        got = regression("Interval(low, high) ~ educate", data, family=name).fit()
        assert_same_fit(
            got, regression("income ~ educate", turnout, censor=(1, 8), family=name).fit()
        )
        assert "1 row dropped" in str(got.summary())


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("c ~ x", {"family": "gamma"}, "1 row.*0.0"),
        ("y ~ x", {"family": "beta"}, "between 0 and 1"),
        ("c ~ x", {"family": "geometric"}, "from 1 up"),
        ("c ~ x", {"family": "logit"}, "0 and 1"),
        ("c ~ x", {"family": "poisson", "scale": "x"}, "no scale"),
        ("y ~ x", {"shape": "x"}, "no shape"),
        ("c ~ x", {"family": "poisson", "censor": (None, 9)}, "continuous"),
        ("c ~ x", {"family": "poisson", "var_weights": "x"}, "var_weights"),
        ("y ~ x", {"family": "gama"}, "choices are .*'gamma'"),
        ("y ~ x", {"link": "lg"}, "choices are .*'log'"),
        ("y ~ x", {"censor": (5, 2)}, "left below right"),
        ("y ~ x", {"censor": 0}, "pair"),
        ("c ~ x", {"family": "weibull", "censor": (0, None)}, "rules out"),
        ("Interval(y, x) ~ 1", {}, "lower end above"),
        ("Surv(y, x) ~ 1", {}, "status == 2"),
        ("y ~ x", {"family": stats.beta}, "2 shape parameters"),
        ("y ~ x", {"family": stats.norm(0, 1)}, "unfrozen"),
    ],
)
def test_refusals(formula, keywords, message, small):
    with pytest.raises(DataError, match=message):
        regression(formula, small, **keywords)


def gamma_logpdf(y, mean, cv):
    return stats.gamma.logpdf(y, cv**-2, scale=mean * cv**2)


OWN = [
    ("normal", stats.norm),
    ("t", stats.t),
    ("logistic", Family.from_logpdf(stats.logistic.logpdf, ["identity", "log"])),
    ("gamma", Family.from_logpdf(gamma_logpdf, {"mean": "log", "cv": "log"}, support=(0, None))),
]


@pytest.mark.parametrize(("name", "own"), OWN)
@pytest.mark.parametrize("censor", [None, (None, 1.4)])
def test_own_families_equal_the_built_in_ones(name, own, censor):
    data = Case(name, n=200).data
    got, want = (
        regression("y ~ x", data, scale="x", family=f, censor=censor).fit(cov_type="HC1")
        for f in (own, name)
    )
    assert_same_fit(got, want, 1e-5)
    for which in ("mean", "sd", "median"):
        assert_allclose(*(fit.predict(data[:2], which) for fit in (got, want)), rtol=1e-5)
    assert_allclose(
        *(
            fit.get_prediction(data[:2]).summary_frame().iloc[:, [0, 1, 4, 5]]
            for fit in (got, want)
        ),
        rtol=1e-4,
    )


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_own_families_are_free_of_units(unit):
    data = Case("logistic").data.assign(y=lambda d: d.y * unit)
    assert_same_fit(
        *(regression("y ~ x", data, scale="x", family=f).fit() for f in (OWN[2][1], "logistic")),
        1e-5,
    )


@pytest.mark.parametrize(
    ("scipy", "shapes"),
    [
        (stats.gumbel_r, ()),
        (stats.skewnorm, (-3,)),
        (stats.genextreme, (0.2,)),
        (stats.gamma, (6,)),
    ],
)
def test_scipy_families_reach_scipys_maximum(scipy, shapes):
    y = scipy.rvs(*shapes, 3, 2, size=800, random_state=0)
    fit = regression("y ~ 1", {"y": y}, family=scipy).fit()
    assert fit.llf == pytest.approx(
        scipy.logpdf(y, *scipy.fit(y, *shapes, loc=3, scale=2)).sum(), abs=1e-4
    )


@pytest.mark.parametrize("n", [7, 8, 400, 20_001])
@pytest.mark.parametrize(
    ("scipy", "message"), [(stats.laplace, "kink"), (stats.uniform, "edge"), (stats.expon, "edge")]
)
def test_irregular_densities_are_refused(scipy, message, n):
    with pytest.raises(FitError, match=message):
        regression("y ~ 1", {"y": scipy.rvs(size=n, random_state=0)}, family=scipy).fit()


@pytest.mark.parametrize("seed", range(2))
def test_own_family_with_its_shape_at_infinity_is_refused(seed):
    y = hard_case(f"uniform-{seed}").y
    with pytest.raises(FitError, match="shape df runs to infinity"):
        regression("y ~ 1", {"y": y}, family=stats.t).fit()


@pytest.mark.parametrize("seed", [1, 11, 20])
def test_the_level_stretch_between_two_kinks_is_refused(seed):
    y = hard_case(f"laplace-{seed}").y
    with pytest.raises(FitError, match="kink"):
        regression("y ~ 1", {"y": y}, family=stats.laplace).fit()


def test_an_unnormalised_density_predicts_no_moments(small):
    family = Family.from_logpdf(
        lambda y, m, s: -np.log(s) - 0.5 * ((y - m) / s) ** 2, ["identity", "log"]
    )
    fit = regression("y ~ x", small, family=family).fit()
    assert_allclose(fit.predict(which="location"), smf.ols("y ~ x", small).fit().fittedvalues)
    with pytest.raises(NotApplicableError, match="integrates to 2.5066"):
        fit.predict(which="sd")


class Binomial(Family):
    name = "binomial"
    support = Support("counts", 0.0, discrete=True)
    parameters = (Parameter("probability", LOGIT),)
    location_is_mean = False

    def log_density(self, y, u):
        trials, p = self.constants["trials"], special.expit(u[0])
        yield np.log(special.comb(trials, y)) + y * u[0] + trials * special.log_expit(-u[0])
        yield (y - trials * p,)
        yield (-trials * p * (1 - p),)

    def information(self, u):
        return (self.constants["trials"] * special.expit(u[0]) * special.expit(-u[0]),)

    def distribution(self, probability):
        return stats.binom(self.constants["trials"], probability)


def test_constants_follow_their_rows():
    rows, trials, p = np.array([3, 0, 2]), np.array([5, 6, 9, 12]), np.array([0.6, 0.2, 0.4])
    y, left = np.array([1.0, 2, 4, 7]), np.array([0.0, 0, -np.inf, 2])
    limits = Outcome(y, truncate_left=left, truncate_right=np.inf, constants={"trials": trials})
    outcome, want = limits.take(rows), stats.binom(trials[rows], p)
    linked, kept = link_family(Binomial(), ["identity"]), want.sf(left[rows])
    assert_allclose(linked.log_likelihood(outcome, [p], 2).value, np.log(want.pmf(y[rows]) / kept))
    assert_allclose(
        linked.log_likelihood(outcome.between(2.0, 4.0), [p], 0).value,
        np.log((want.cdf(4) - want.cdf(2)) / kept),
    )
    assert_allclose(linked.information(outcome, [p])[0, 0], trials[rows] / (p * (1 - p)))
    got = Distribution(Binomial(), [special.logit(p)], outcome, 3)
    assert_allclose(got.sf(3), want.sf(3) / kept)
    latent = Distribution(Binomial(), [np.array([0, np.nan, 0])], outcome.unlimited, 3)
    assert np.nanmax(latent.rvs((5000, 3), 0)[:, [0, 2]], axis=0).tolist() == [12, 9]


def test_a_response_of_two_columns():
    class Pair(Family):
        name, parameters = "pair", (Parameter("mean", IDENTITY),)

        def log_density(self, y, u):
            yield stats.norm.logpdf(y, u[0]).sum(axis=0)
            yield ((y - u[0]).sum(axis=0),)
            yield (-2.0,)

    outcome = Outcome(np.arange(8.0).reshape(2, 4)).take(slice(1, 4))
    rows = link_family(Pair(), []).log_likelihood(outcome, [1.0], 2)
    want = stats.multivariate_normal([1, 1]).logpdf([[1, 5], [2, 6], [3, 7]])
    assert_allclose(rows.value, want)
    assert rows.hessian.tolist() == [[[-2, -2, -2]]]


def test_rough_information_is_a_diagonal_in_the_linear_predictors():
    linked = link_family(get_family(stats.laplace), [None, "identity"])
    information = linked.information(Outcome(np.ones(2)), [0.0, np.array([3.0, 0.5])])
    assert_allclose(information.T, [np.eye(2) / 9, np.eye(2) * 4])


def test_a_density_with_four_parameters():
    def johnson(y, location, scale, skew, tail):
        z = (y - location) / scale
        score = skew + tail * np.arcsinh(z)
        return np.log(tail / scale) - (np.log(2 * np.pi * (1 + z * z)) + score**2) / 2

    def twin(location, scale, skew, tail):
        return stats.johnsonsu(skew, tail, location, scale)

    x, generator = np.linspace(-1, 1, 800), np.random.default_rng(0)
    y = twin(x, 1, -0.5, np.exp(0.2 + 0.3 * x)).rvs(random_state=generator)
    family = Family.from_logpdf(johnson, ["identity", "log", "identity", "log"], distribution=twin)
    fit = regression("y ~ x", {"x": x, "y": y}, family=family, tail="~ x").fit()

    def frozen(b):
        return twin(b[0] + b[1] * x, np.exp(b[2]), b[3], np.exp(b[4] + b[5] * x))

    params = fit.params.to_numpy()
    assert list(fit.params.index[-2:]) == ["tail_Intercept", "tail_x"]
    assert_allclose(slopes(lambda b: frozen(b).logpdf(y).sum(), params, 1e-4), 0, atol=1e-4)
    assert_allclose(fit.predict(which="tail"), np.exp(params[4] + params[5] * x))
    assert_allclose(fit.get_prediction(which="median").predicted, frozen(params).median())
    assert "tail_x" in str(fit.summary())


class Lomax(Family):
    """A location and a shape, and no scale."""

    name, support, location_is_mean = "lomax", POSITIVE, False
    parameters = (Parameter("size", LOG), Parameter("power", LOG, equation=SHAPE))

    def log_density(self, y, u):
        power, log, share = np.exp(u[1]), np.log1p(y * np.exp(-u[0])), y / (y + np.exp(u[0]))
        yield u[1] - u[0] - (power + 1) * log
        yield (power + 1) * share - 1, 1 - power * log
        yield -(power + 1) * share * (1 - share), power * share, -power * log

    def distribution(self, size, power):
        return stats.lomax(power, scale=size)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_family_with_a_shape_and_no_scale(link, tmp_path):
    x, generator = np.arange(600) % 2, np.random.default_rng(0)
    data = pd.DataFrame({"x": x, "y": stats.lomax(2.0 + x).rvs(random_state=generator)})
    fit = regression("y ~ x", data, family=Lomax(), shape="~ x", shape_link=link).fit()
    assert list(fit.params.index) == ["Intercept", "x", "shape_Intercept", "shape_x"]
    power, _, size = np.transpose([stats.lomax.fit(data.y[x == i], floc=0) for i in (0, 1)])
    assert_allclose(fit.predict(data[:2], which="shape"), power, rtol=1e-3)
    median = fit.get_prediction(data[:2], "median").predicted
    assert_allclose(median, stats.lomax.median(power, scale=size), rtol=1e-3)
    assert "shape_x" in str(fit.summary())
    fit.save(tmp_path / "fit")
    assert_same_fit(mlereg.load(tmp_path / "fit"), fit, 1e-12)
    with pytest.raises(DataError, match="has no scale"):
        regression("y ~ x", data, family=Lomax(), scale="~ x")


@pytest.mark.parametrize(
    "parameters",
    [(Parameter("mean", "log"),), (Parameter("mean", LOG), Parameter("kurtosis", LOG, "fourth"))],
)
def test_a_subclass_needs_links_and_known_equations(parameters, small):
    family = type("Wrong", (Lomax,), {"parameters": parameters})()
    with pytest.raises(DataError, match="need a link each"):
        regression("y ~ x", small, family=family)


@pytest.mark.parametrize("documented", [Family, Family.from_logpdf])
def test_docstring_examples(documented):
    (examples,) = doctest.DocTestFinder(recurse=False).find(documented)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > failed == 0
