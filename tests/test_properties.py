"""Seeded properties of the whole path from frame to maximum."""

import inspect
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import patsy
import pytest
import twins
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from support import assert_same_fit

import mlereg
from mlereg.likelihood import block

seeds, links = st.integers(0, 10**6), st.sampled_from(["log", "identity"])


def simulate(seed, n=200):
    generator = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": generator.integers(-9, 10, n), "g": generator.choice(list("abcdefg"), n)}
    )
    return data.assign(y=data.x + (3 + 0.1 * data.x) * generator.normal(size=n))


def fit_to(data, link):
    return mlereg.regression("y ~ x + g", data, scale="x", scale_link=link).fit()


@given(seeds, links, st.floats(-9, 9), st.floats(-9, 9))
def test_units(seed, link, y_power, x_power):
    data = simulate(seed)
    got = fit_to(data.assign(y=data.y * 10**y_power, x=data.x * 10**x_power), link)
    want = fit_to(data, link)
    assert_allclose(
        got.tvalues.drop("scale_Intercept"), want.tvalues.drop("scale_Intercept"), atol=1e-6
    )


@given(
    seeds,
    links,
    st.sampled_from(["int8", "Int64", "float32", "object", "int16[pyarrow]"]),
    st.sampled_from(["category", "string", "object"]),
)
def test_row_order_dtype_and_index(seed, link, number, text):
    data = simulate(seed)
    changed = data.sample(frac=1, random_state=seed).astype({"x": number, "g": text})
    assert_same_fit(fit_to(changed.set_axis(changed.index % 5), link), fit_to(data, link))


@given(seeds, links, st.integers(7, 150))
def test_block_size(seed, link, size):
    want = fit_to(simulate(seed), link)
    with mock.patch.object(block, "BLOCK_ROWS", size):
        got = fit_to(simulate(seed), link)
        assert len(got.model.spec.block.pieces) > 1
    assert_same_fit(got, want)


values = st.one_of(st.integers(-3, 3).map(float), st.floats(-50, 50, width=16), st.just(np.nan))
TERMS = ["x", "z", "g", "x:g", "I(x**2)", "log(z + 4)", "I(x > 0)", "0"]
terms = st.lists(st.sampled_from(TERMS), max_size=2, unique=True)


@st.composite
def awkward_frames(draw):
    n = draw(st.integers(1, 25))
    columns = {name: draw(st.lists(values, min_size=n, max_size=n)) for name in "xyz"}
    return pd.DataFrame(
        columns | {"g": draw(st.lists(st.sampled_from("aabbc"), min_size=n, max_size=n))}
    )


def ordinary_terms(seed):
    generator = np.random.default_rng(seed)
    return [
        generator.permutation(TERMS)[:count].tolist() for count in generator.integers(3, size=2)
    ]


def ordinary_frame(seed):
    generator = np.random.default_rng(seed)
    n = generator.integers(15, 80)
    x, z = generator.uniform(-3, 3, (2, n))
    y = 0.3 * x + 3 * generator.standard_t(5, n)
    return pd.DataFrame({"x": x, "y": y, "z": z, "g": generator.choice(list("aabbc"), n)})


POSITIVE, COUNT = "I(abs(y) + 0.5)", "np.floor(y**2)"
# For each family: a response in its support, and the log density by scipy under the default links.
FAMILIES = {
    "normal": ("y", lambda y, m, s: stats.norm.logpdf(y, m, np.exp(s))),
    "logistic": ("y", lambda y, m, s: stats.logistic.logpdf(y, m, np.exp(s))),
    "t": ("y", lambda y, m, s, df: stats.t.logpdf(y, np.exp(df), m, np.exp(s))),
    "lognormal": (POSITIVE, lambda y, m, s: stats.lognorm.logpdf(y, np.exp(s), 0, np.exp(m))),
    "loglogistic": (POSITIVE, lambda y, m, s: stats.fisk.logpdf(y, np.exp(-s), 0, np.exp(m))),
    "weibull": (POSITIVE, lambda y, m, s: stats.weibull_min.logpdf(y, np.exp(-s), 0, np.exp(m))),
    "gamma": (
        POSITIVE,
        lambda y, m, s: stats.gamma.logpdf(y, np.exp(-2 * s), 0, np.exp(m + 2 * s)),
    ),
    "beta": (
        "I(1 / (2 + y**2))",
        lambda y, m, s: stats.beta.logpdf(y, expit(m) * np.exp(s), expit(-m) * np.exp(s)),
    ),
    "negbin": (COUNT, twins.negbin_logpmf),
    "probit": ("I(1 * (y > 0))", lambda y, m, s: stats.norm.logcdf((2 * y - 1) * m / np.exp(s))),
    "logit": ("I(1 * (y > 0))", lambda y, m, s: stats.logistic.logcdf((2 * y - 1) * m / np.exp(s))),
    "binomial": ("I(1 * (y > 0))", lambda y, m: stats.bernoulli.logpmf(y, expit(m))),
    "exponential": (POSITIVE, lambda y, m: stats.expon.logpdf(y, 0, np.exp(m))),
    "poisson": (COUNT, lambda y, m: stats.poisson.logpmf(y, np.exp(m))),
    "geometric": (f"I({COUNT} + 1)", lambda y, m: stats.geom.logpmf(y, expit(-m))),
    "inverse_gaussian": (
        POSITIVE,
        lambda y, m, s: stats.invgauss.logpdf(y, np.exp(m + 2 * s), 0, np.exp(-2 * s)),
    ),
    "tweedie": (
        "np.maximum(y + 1, 0)",
        lambda y, m, s, p: twins.Tweedie(np.exp(m), np.exp(s), 1 + expit(p)).logpdf(y, spare=100),
    ),
    "gengamma": (POSITIVE, twins.gengamma_logpdf),
    "gev": ("y", lambda y, m, s, xi: stats.genextreme.logpdf(y, -xi, m, np.exp(s))),
    "gpd": ("I(y**2)", lambda y, s, xi: stats.genpareto.logpdf(y, xi, 0, np.exp(s))),
    "shash": ("y", lambda y, m, s, nu, t: twins.SHASH.logpdf(y, nu, np.exp(t), m, np.exp(s))),
    "bccg": (
        POSITIVE,
        lambda y, m, s, nu: twins.BOX_COX.logpdf(y, np.exp(s), nu, np.inf, 0, np.exp(m)),
    ),
    "bct": (
        POSITIVE,
        lambda y, m, s, nu, df: twins.BOX_COX.logpdf(y, np.exp(s), nu, np.exp(df), 0, np.exp(m)),
    ),
}
# A few awkward rows hardly ever determine these families' shapes, and a refusal takes many climbs.
SHAPED = ("tweedie", "gengamma", "gev", "gpd", "shash", "bccg", "bct")


def right_side(terms):
    return " + ".join(["1", *terms])


def attempt(data, response, location, scale, **keywords):
    """Return a fit, or None for one of the two errors. Any NumPy warning fails the test."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mlereg.DataWarning)
        try:
            formula = f"{response} ~ {right_side(location)}"
            return mlereg.regression(formula, data, scale=right_side(scale), **keywords).fit()
        except mlereg.DataError, mlereg.FitError:
            return None


def plainly_has_a_maximum(data, response, equations, logpdf, binary=False):
    """Whether patsy builds a sound design on which scipy climbs to a sharp interior peak."""
    if len(data) < 15 or data.isna().any(axis=None) or data.z.min() <= -4 or data.g.nunique() < 2:
        return False
    names = patsy.EvalEnvironment([{"np": np, "log": np.log}])
    y = np.asarray(patsy.dmatrix(f"0 + {response}", data, names))[:, 0]
    designs = [np.asarray(patsy.dmatrix(right_side(each), data, names)) for each in equations]
    if any("0" in each for each in equations) or len(y) < 5 * sum(x.shape[1] for x in designs):
        return False
    if any(np.linalg.cond(x) > 1e4 for x in designs):
        return False
    # Orthogonal columns of unit size, of which the first is the constant 1.
    bases = [q * np.sign(q[0, 0]) * np.sqrt(len(y)) for q, _ in map(np.linalg.qr, designs)]
    if binary:
        bases[1] = designs[1][:, 1:]
    cuts = np.cumsum([basis.shape[1] for basis in bases])

    def predictors(point):
        return [basis @ part for basis, part in zip(bases, np.split(point, cuts), strict=False)]

    def loss(point):
        return -logpdf(y, *predictors(point)).mean()

    start = np.zeros(cuts[-1])
    if not binary:
        start[cuts[:-1]] = 1
    with warnings.catch_warnings(action="ignore"):
        end = optimize.minimize(loss, start, method="BFGS", options={"gtol": 1e-4, "maxiter": 60})
        if not end.success or np.abs(predictors(end.x)).max() > 8:
            return False
        hessian = optimize.approx_fprime(
            end.x, lambda p: optimize.approx_fprime(p, loss, 1e-5), 1e-5
        )
    curvatures = np.linalg.eigvalsh(np.atleast_2d(np.nan_to_num(hessian)))
    return curvatures.min() > 0.01 and curvatures.max() < 100


def assert_peak(logpdf, fit):
    """The likelihood, written anew, falls as a quadratic does along every axis."""
    model, params = fit.model, fit.params.to_numpy()
    count = len(inspect.signature(logpdf).parameters) - 1
    one = np.ones((len(model.endog), 1))
    designs = [model.exog, one if model.exog_scale is None else model.exog_scale, one, one][:count]
    cuts = np.cumsum([x.shape[1] for x in designs])

    def loglike(point):
        parts = zip(designs, np.split(point, cuts), strict=False)
        return logpdf(model.endog, *(x @ part for x, part in parts)).sum()

    top = loglike(params)
    assert top == pytest.approx(fit.llf, abs=1e-6)
    for axis in fit._record.estimate.axes.T:
        for way in (-1e-3, 1e-3):
            assert (top - loglike(params + way * axis)) / 5e-7 == pytest.approx(1, abs=0.3)


def check_small_frames(family, logpdf, examples, awkward=True, **keywords):
    """Every fit is a peak, no plain peak is refused, and a good share of the frames is fitted."""
    response, count = FAMILIES[family][0], len(inspect.signature(logpdf).parameters) - 1
    has_scale = count > 1 and family != "gpd"

    def is_fitted(data, location, scale):
        scale = scale * has_scale
        fit = attempt(data, response, location, scale, family=family, **keywords)
        if fit is None:
            equations, binary = [location, scale, [], []][:count], family in ("probit", "logit")
            assert not plainly_has_a_maximum(data, response, equations, logpdf, binary)
        elif fit.convergence.kind == "critical" or family == "normal":
            assert_peak(logpdf, fit)
        return fit is not None

    @settings(max_examples=examples)
    @given(awkward_frames(), terms, terms)
    def check(data, location, scale):
        is_fitted(data, location, scale)

    if awkward:
        check()
    # Drawn here, since hypothesis's draws change with the constants in the source.
    fitted = [is_fitted(ordinary_frame(i), *ordinary_terms(i)) for i in range(examples)]
    assert np.mean(fitted) > 0.25


@pytest.mark.parametrize(("link", "inverse"), [("log", np.exp), ("identity", np.positive)])
def test_a_confirmed_maximum_or_a_named_error(link, inverse):
    check_small_frames(
        "normal", lambda y, m, s: stats.norm.logpdf(y, m, inverse(s)), 50, scale_link=link
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_on_any_small_frame(family):
    if family in SHAPED:
        check_small_frames(family, FAMILIES[family][1], 8, awkward=False)
    else:
        check_small_frames(family, FAMILIES[family][1], 15)
