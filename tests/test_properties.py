"""Seeded properties of the whole path from frame to maximum."""

import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_same_fit

import mlereg
from mlereg.families import FAMILIES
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
        assert len(got.model._block.pieces) > 1
    assert_same_fit(got, want)


values = st.one_of(st.integers(-3, 3).map(float), st.floats(-50, 50, width=16), st.just(np.nan))
terms = st.lists(
    st.sampled_from(["x", "z", "g", "x:g", "I(x**2)", "log(z + 4)", "I(x > 0)", "0"]),
    max_size=2,
    unique=True,
)


@st.composite
def frames(draw):
    n = draw(st.integers(1, 25))
    columns = {name: draw(st.lists(values, min_size=n, max_size=n)) for name in "xyz"}
    return pd.DataFrame(
        columns | {"g": draw(st.lists(st.sampled_from("aabbc"), min_size=n, max_size=n))}
    )


def attempt(data, response, location, scale, **keywords):
    """Return a fit, or None for one of the two errors. Any NumPy warning fails the test."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mlereg.DataWarning)
        try:
            formula, scale = (" + ".join(["1", *each]) for each in (location, scale))
            return mlereg.regression(f"{response} ~ {formula}", data, scale=scale, **keywords).fit()
        except (mlereg.DataError, mlereg.FitError):
            return None


def assert_peak(loglike, fit):
    """The likelihood, written anew, falls as a quadratic does along every axis."""
    top = loglike(fit.params.to_numpy())
    assert top == pytest.approx(fit.llf, abs=1e-6)
    for axis in fit._estimate.axes.T:
        for way in (-1e-3, 1e-3):
            assert (top - loglike(fit.params.to_numpy() + way * axis)) / 5e-7 == pytest.approx(
                1, abs=0.3
            )


@settings(max_examples=200)
@given(frames(), terms, terms, links)
def test_a_confirmed_maximum_or_a_named_error(data, location, scale, link):
    fit = attempt(data, "y", location, scale, scale_link=link)
    if fit is not None:
        model, p = fit.model, fit.model.exog.shape[1]

        def loglike(params):
            linear = model.exog_scale @ params[p:]
            sigma = np.exp(linear) if link == "log" else linear
            return stats.norm.logpdf(model.endog, model.exog @ params[:p], sigma).sum()

        assert_peak(loglike, fit)


@settings(max_examples=150)
@given(frames(), terms, terms, st.sampled_from(sorted(FAMILIES)))
def test_every_family_on_any_small_frame(data, location, scale, family):
    support = FAMILIES[family].support
    response = "np.ceil(abs(y))" if support.discrete else "I(abs(y) + 0.5)"
    response = {1.0: "I(y > 0)" if support.discrete else "I(1 / (2 + y**2))"}.get(
        support.upper, response
    )
    fit = attempt(
        data, response, location, scale * (len(FAMILIES[family].parameters) > 1), family=family
    )
    if fit is not None and fit.convergence.kind == "critical":
        assert_peak(fit.model.loglike, fit)
