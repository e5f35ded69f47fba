"""Forward differentiation against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import slopes

from mlereg.derivatives import collect
from mlereg.families.catalogue import kernels
from mlereg.families.numerics import jets
from mlereg.families.numerics.frozen import Frozen

Y = np.array([0.3, 1.1, 2.0])
# Each formula in jets, and in NumPy.
FORMULAS = {
    "arithmetic": (lambda a, b, c: (Y - a) * (a * b) - c * c + (1 + -b) * Y,) * 2,
    "exp and log": (
        lambda a, b, c: jets.log(jets.exp(a * b) + Y) * jets.softplus(c - a),
        lambda a, b, c: np.log(np.exp(a * b) + Y) * np.log1p(np.exp(c - a)),
    ),
    "mixtures": (
        lambda a, b, c: jets.logaddexp(a * Y, jets.log1mexp(-jets.exp(b + a))),
        lambda a, b, c: np.log(np.exp(a * Y) + 1 - np.exp(-np.exp(b + a))),
    ),
    "a kernel": (
        lambda a, b, c: jets.through(kernels.StudentT().log_density, (Y - a) * b, c + a),
        lambda a, b, c: stats.t.logpdf((Y - a) * b, np.exp(c + a)),
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_derivatives_follow_the_formula(name):
    (in_jets, plain), point = FORMULAS[name], np.array([0.4, -0.7, 1.2])
    found = collect(in_jets(*jets.variables(point)).orders(3), 2, len(Y))

    def gradient(at):
        return slopes(lambda u: plain(*u), at)

    assert_allclose(found.value, plain(*point))
    assert_allclose(found.gradient.T, gradient(point), atol=1e-9)
    assert_allclose(found.hessian.T, slopes(gradient, point), atol=1e-7)


@pytest.mark.parametrize("upper", [False, True])
def test_quantiles_invert_a_tail(upper):
    class Gamma(Frozen):
        def log_tail(self, y, upper):
            return (stats.gamma.logsf if upper else stats.gamma.logcdf)(y, *self.parameters)

        def support(self):
            return 0.0, np.inf

        def bulk(self):
            return np.log(self.parameters[0]), self.parameters[0] ** -0.5

    shapes, q = np.array([0.3, 2.0, 500.0]), np.array([0, 1e-30, 0.01, 0.5, 0.99, 1])[:, None]
    with np.errstate(all="ignore"):
        found = Gamma(shapes).quantile(q, upper)
    assert_allclose(found, (stats.gamma.isf if upper else stats.gamma.ppf)(q, shapes), rtol=1e-10)
