"""Families with four equations, or with a shape and no scale, from formulas to saved fits."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from mlereg import DataError, Family, Regression, regression
from mlereg.families.base import SHAPE, Parameter
from mlereg.families.links import IDENTITY


def in_parts(y, location, scale, shape, tail):
    return stats.norm.logpdf(y, location + shape + tail, scale)


class Unscaled(Family):
    """A unit normal, whose mean is the sum of its two parameters."""

    name, location_is_mean = "unscaled", False
    parameters = (Parameter("part", IDENTITY), Parameter("rest", IDENTITY, equation=SHAPE))

    def log_density(self, y, u):
        residual = y - u[0] - u[1]
        yield stats.norm.logpdf(residual)
        yield [residual, residual]
        yield [-1.0, -1.0, -1.0]

    def distribution(self, part, rest):
        return stats.norm(part + rest)


# Each splits the mean of one least-squares fit among its equations.
MODELS = {
    "four": (
        Family.from_logpdf(in_parts, ["identity", "log", "identity", "identity"]),
        {"shape": "a", "tail": "b"},
    ),
    "unscaled": (Unscaled(), {"shape": "a"}),
}


@pytest.fixture(scope="module")
def data():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("xaby"))
    return frame.assign(y=frame.sum(axis=1) + 1, Intercept=1.0)


@pytest.mark.parametrize("source", ["formulas", "arrays", "dask"])
@pytest.mark.parametrize("kind", MODELS)
def test_each_equation_keeps_its_name(kind, source, data):
    family, columns = MODELS[kind]
    if source == "arrays":
        exogs = {f"exog_{equation}": data[[name]] for equation, name in columns.items()}
        model = Regression(data.y, data[["Intercept", "x"]], family=family, **exogs)
    else:
        frame = dd.from_pandas(data, npartitions=2) if source == "dask" else data
        formulas = {equation: f"~ 0 + {name}" for equation, name in columns.items()}
        model = regression("y ~ x", frame, family=family, **formulas)
    want = smf.ols("y ~ x + " + " + ".join(columns.values()), data).fit().params
    fit = model.fit()
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert each.params["x"] == pytest.approx(want["x"], rel=1e-6)
        for equation, name in columns.items():
            assert each.params[f"{equation}_{name}"] == pytest.approx(want[name], rel=1e-6)
            assert_allclose(each.predict(data[:3], equation), want[name] * data[name][:3], 1e-6)


def test_an_equation_that_the_family_lacks_is_refused(data):
    with pytest.raises(DataError, match="no scale parameter"):
        regression("y ~ x", data, scale="~ a", family=Unscaled())
    with pytest.raises(DataError, match="no tail parameter"):
        Regression(data.y, data.x, exog_tail=data.a, family="t")
