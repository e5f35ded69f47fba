"""What is particular to the families for skew, heavy tails, extremes and an atom at zero."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import twins
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import slopes

from mlereg import DataError, DataWarning, FitError, regression
from mlereg.derivatives import collect
from mlereg.families import FAMILIES
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.distribution import Distribution

R = json.loads((Path(__file__).parent / "reference" / "skewed.json").read_text())["cases"]


def one_row(name, *parameters, **limits):
    family = FAMILIES[name]
    u = family.natural_predictors(np.array(parameters, float))
    return Distribution(family, u, Outcome(**limits), 1)


def rows_of(name, y, u, upper=None):
    """Return a log density, or a log tail, with its derivatives."""
    family, y, u = FAMILIES[name], np.array(y, float), np.array(u, float)
    with np.errstate(all="ignore"):
        orders = family.log_density(y, u) if upper is None else family.log_tail(y, u, upper)
        return collect(orders, 2, len(y))


@pytest.mark.parametrize("name", R)
def test_fits_agree_with_r(name, turnout):
    case = R[name]
    fit = regression(case["formula"], turnout, family=name, **case["options"]).fit()
    assert_allclose((fit.params - case["params"]) / fit.bse, 0, atol=2e-3)
    assert fit.llf == pytest.approx(case["llf"], abs=1e-5)


# At a shape of zero: the simpler distribution, and the log density's two derivatives in the shape,
# from its Taylor series. The location is 0 and the scale 1, and t is log y.
AT_ZERO = {
    "gpd": (stats.expon, lambda y, t: (y**2 / 2 - y, y**2 - 2 * y**3 / 3)),
    "gev": (
        stats.gumbel_r,
        lambda y, t: (
            y**2 / 2 * (1 - np.exp(-y)) - y,
            y**2 - 2 * y**3 / 3 * (1 - np.exp(-y)) - y**4 / 4 * np.exp(-y),
        ),
    ),
    "gengamma": (stats.lognorm(1), lambda y, t: (-(t**3) / 6, -(t**4) / 12 - 1 / 6)),
    "bccg": (stats.lognorm(1), lambda y, t: (t - t**3 / 2, -7 * t**4 / 12)),
}


@pytest.mark.parametrize("shape", [0.0, 1e-300, -1e-14, 1e-13])
@pytest.mark.parametrize("name", AT_ZERO)
def test_nothing_cancels_at_a_shape_of_zero(name, shape):
    (simpler, series), y = AT_ZERO[name], np.array([0.05, 0.7, 1.0, 6.0])
    u = [0.0, 0.0, shape][-len(FAMILIES[name].parameters) :]
    got = rows_of(name, y, u)
    want = [simpler.logpdf(y), *series(y, np.log(y))]
    assert_allclose([got.value, got.gradient[-1], got.hessian[-1, -1]], want, 1e-10, 1e-12)
    assert_allclose(rows_of(name, y, u, True).value, simpler.logsf(y), 1e-10)
    assert_allclose(rows_of(name, y, u, False).value, simpler.logcdf(y), 1e-10)
    own = one_row(name, *FAMILIES[name].natural_parameters(u))
    assert_allclose(own.ppf(np.array([1e-9, 0.3, 0.9])), simpler.ppf([1e-9, 0.3, 0.9]), 1e-10)
    if name != "bccg" or shape >= 0:
        assert_allclose([*own.mean(), *own.var()], [simpler.mean(), simpler.var()], 1e-10)


@pytest.mark.parametrize("upper", [None, False, True])
@pytest.mark.parametrize("shape", [0.0, 0.02, -0.1])
@pytest.mark.parametrize("name", AT_ZERO)
def test_derivatives_where_series_meet_formulas(name, shape, upper):
    y, u = [0.05, 0.4, 2.0, 6.0], [0.0, 0.0, shape][-len(FAMILIES[name].parameters) :]
    got = rows_of(name, y, u, upper)
    want = slopes(lambda v: rows_of(name, y, v, upper).value, u, 1e-4)
    assert_allclose(got.gradient.T, want, 1e-8, 1e-9)
    want = slopes(lambda v: rows_of(name, y, v, upper).gradient.T, u, 1e-4)
    assert_allclose(got.hessian.T, want, 1e-6, 1e-7)


@pytest.mark.parametrize(
    ("name", "parameters", "twin", "y", "end"),
    [
        ("inverse_gaussian", (1, 0.5), twins.inverse_gaussian, 500, 900),
        ("inverse_gaussian", (1, 0.5), twins.inverse_gaussian, 1e-3, 9e-4),
        ("inverse_gaussian", (1, 1e3), twins.inverse_gaussian, 1e8, 2e8),
        ("gengamma", (0, 0.5, 0.08), twins.gengamma, 1e5, 2e5),
        ("gengamma", (0, 0.5, -2), twins.gengamma, 0.1, 0.09),
        ("gengamma", (0, 0.5, 3), twins.gengamma, 1e-60, 0),
        ("shash", (0, 1, 0.5, 2), twins.shash, 6, 7),
        ("bccg", (1, 0.5, 2), twins.box_cox, 1e-9, 0),
        ("bccg", (1, 0.1, 0.5), twins.box_cox, 12, 14),
        ("bct", (1, 0.5, 1, 4), twins.box_cox, 1e-12, 0),
        ("tweedie", (1, 1, 1.5), twins.Tweedie, 200, 240),
    ],
)
def test_far_tails(name, parameters, twin, y, end):
    u, frozen, upper = FAMILIES[name].natural_predictors(parameters), twin(*parameters), end > y
    options = {"spare": 200} if name == "tweedie" else {}
    top = frozen.logpdf(y, **options)
    area, _ = integrate.quad(
        lambda x: np.exp(frozen.logpdf(x, **options) - top), y, end, epsabs=0, epsrel=1e-11
    )
    got = rows_of(name, [y], u, upper)
    assert got.value[0] == pytest.approx(top + np.log(abs(area)), rel=1e-10)
    want = slopes(lambda v: rows_of(name, [y], v, upper).value[0], u, 1e-4)
    assert_allclose(got.gradient[:, 0], want, 1e-6, 1e-6)
    want = slopes(lambda v: rows_of(name, [y], v, upper).gradient[:, 0], u, 1e-4)
    assert_allclose(got.hessian[..., 0], want, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("inverse_gaussian", (2, 1e-3)),
        ("inverse_gaussian", (2, 100)),
        ("gengamma", (1, 0.3, -5)),
        ("gengamma", (1, 0.3, 0.01)),
        ("gev", (1, 2, 0.8)),
        ("shash", (1, 2, -1, 0.3)),
        ("bccg", (2, 0.8, 2)),
        ("bct", (2, 0.5, -1, 3)),
        ("tweedie", (50, 0.1, 1.02)),
        ("tweedie", (2, 0.1, 1.95)),
        ("tweedie", (1e9, 1e-3, 1.3)),
    ],
)
def test_quantiles_invert_the_tails(name, parameters):
    own, shares = one_row(name, *parameters), np.array([1e-30, 1e-6, 0.2, 0.5, 0.9])
    assert_allclose(own.cdf(own.ppf(shares)), shares, 1e-7)
    assert_allclose(own.sf(own.isf(shares)), shares, 1e-7)


@pytest.mark.parametrize(
    ("name", "parameters", "twin"),
    [
        ("bccg", (2, 0.1, -3), twins.box_cox),
        ("bccg", (2, 1.5, 2), twins.box_cox),
        ("bct", (2, 0.3, 1, 4), twins.box_cox),
        ("gengamma", (1, 0.3, -1), twins.gengamma),
        ("shash", (1, 2, -1, 0.5), twins.shash),
        ("gev", (1, 2, -0.3), lambda m, s, xi: stats.genextreme(-xi, m, s)),
    ],
)
def test_moments(name, parameters, twin):
    own, frozen = one_row(name, *parameters), twin(*parameters)
    lower, upper = frozen.support()

    def moment(power):
        pieces = ((lower, frozen.median()), (frozen.median(), upper))
        return sum(integrate.quad(lambda y: y**power * frozen.pdf(y), *ends)[0] for ends in pieces)

    mean = moment(1)
    assert_allclose([*own.mean(), *own.var()], [mean, moment(2) - mean**2], 1e-7)


@pytest.mark.parametrize(
    ("name", "without_mean", "without_variance"),
    [
        ("gev", (0, 1, 1.0), (0, 1, 0.5)),
        ("gpd", (1, 1.5), (1, 0.7)),
        ("gengamma", (0, 1, -1), (0, 0.5, -1.5)),
        ("bccg", (1, 0.1, -0.5), (1, 0.1, -1.5)),
        ("bct", (1, 0.1, 0.0, 30), (1, 0.1, 0.5, 3)),
    ],
)
def test_moments_that_do_not_exist(name, without_mean, without_variance):
    with pytest.warns(DataWarning, match="mean is inf"):
        assert one_row(name, *without_mean).mean() == np.inf
    assert np.isfinite(one_row(name, *without_variance).mean())
    with pytest.warns(DataWarning, match="variance is inf"):
        assert one_row(name, *without_variance).var() == np.inf


@pytest.mark.parametrize("phi", [1e9, 30, 1, 0.05, 1e-3, 3e-5, 3e-6, 1e-8])
def test_the_tweedie_series_against_its_bessel_function(phi):
    # At p = 1.5 the amounts are exponential, and with a mean of 1 their rate is the count's.
    rate, y = 2 / phi, np.exp(np.array([-3, 0.1, 2]) * min(np.sqrt(phi), 1))
    bessel = special.i1e(2 * rate * np.sqrt(y))
    want = np.log(rate * bessel / np.sqrt(y)) - rate * (np.sqrt(y) - 1) ** 2
    u, units = np.array([0, np.log(phi), 0]), np.array([min(np.sqrt(phi), 1), 1, 1])
    got = rows_of("tweedie", y, u)
    assert_allclose(got.value, want, 1e-10)

    def moved(by):
        """Move the mean in standard deviations, so that all derivatives are of one size."""
        return rows_of("tweedie", y, u + by * units)

    want = slopes(lambda by: moved(by).value, np.zeros(3), 4e-3)
    assert_allclose(got.gradient.T * units, want, 1e-7, 1e-8)
    want = slopes(lambda by: moved(by).gradient.T * units, np.zeros(3), 4e-3)
    assert_allclose(got.hessian.T * np.outer(units, units), want, 1e-7, 1e-7)


def test_the_tweedie_series_is_the_same_in_batches():
    y = np.tile([0.5, 1.0, 4.0], 15_000)
    many, few = (rows_of("tweedie", each, [0, -3, 0.5]) for each in (y, y[:3]))
    assert_allclose(many.hessian[..., -3:], few.hessian, 1e-12)


@pytest.mark.parametrize("power", [1.05, 1.4, 1.7])
def test_the_atom_at_zero(power):
    own, twin = one_row("tweedie", 1.5, 2, power), twins.Tweedie(1.5, 2, power)
    atom, y = np.exp(-twin.rate), np.array([-1, 0, 0.3, 4])
    assert_allclose(own.cdf(y), twin.cdf(y), 1e-12)
    assert_allclose(own.pdf(y[1:]), twin.pdf(y[1:]), 1e-12)
    assert own.ppf(atom * 0.999) == 0 < own.ppf(atom * 1.001)
    assert_allclose(
        own.expect(lambda y: np.exp(-y)),
        np.exp(twin.rate * ((1 + twin.scale) ** -twin.shape - 1)),
        1e-6,
    )
    assert_allclose(own.expect(lambda y: y == 0), atom, 1e-6)
    assert stats.binomtest(int((own.rvs((4000, 1), 0) == 0).sum()), 4000, atom).pvalue > 1e-3
    for seen in (0.0, 2.5):
        below = integrate.quad(lambda x: twin.cdf(x) ** 2, 0, seen)[0]
        want = below + integrate.quad(lambda x: (1 - twin.cdf(x)) ** 2, seen, 80, limit=200)[0]
        u = FAMILIES["tweedie"].natural_predictors([1.5, 2, power])
        short = FAMILIES["tweedie"].crps(np.array([seen]), u, lambda y, u: own.crps(y))
        assert_allclose(short, want, 1e-7 if power > 1.1 else 1e-3)


def test_the_atom_under_censoring_and_truncation():
    twin = twins.Tweedie(1.5, 2, 1.4)
    capped = one_row("tweedie", 1.5, 2, 1.4, censor_left=-np.inf, censor_right=3.0)
    mean, square = (
        integrate.quad(lambda y, k=k: k * y ** (k - 1) * (1 - twin.cdf(y)), 0, 3)[0] for k in (1, 2)
    )
    assert_allclose([*capped.mean(), *capped.var()], [mean, square - mean**2], 1e-7)
    above = one_row("tweedie", 1.5, 2, 1.4, truncate_left=0.0, truncate_right=np.inf)
    assert_allclose(above.mean(), 1.5 / -np.expm1(-twin.rate), 1e-12)
    assert_allclose(twin.cdf(above.median()), (1 + np.exp(-twin.rate)) / 2, 1e-12)


def test_a_tweedie_fit_reports_its_power_and_has_normal_residuals():
    generator = np.random.default_rng(0)
    x = generator.uniform(-1, 1, 1500)
    y = twins.Tweedie(np.exp(x), 2, 1.4).rvs(generator)
    fit = regression("y ~ x", {"x": x, "y": y}, family="tweedie").fit()
    assert_allclose(fit.predict(which="shape"), 1 + special.expit(fit.params["shape_Intercept"]))
    assert stats.kstest(fit.quantile_residuals(seed=1), "norm").pvalue > 0.05


@pytest.mark.parametrize(
    ("small", "large", "held"),
    [
        ("weibull", "gengamma", {"shape_Intercept": 1}),
        ("lognormal", "gengamma", {"shape_Intercept": 0}),
        ("exponential", "gengamma", {"scale_Intercept": 0, "shape_Intercept": 1}),
        ("exponential", "gpd", {"shape_Intercept": 0}),
        ("normal", "shash", {"shape_Intercept": 0, "tail_Intercept": 0}),
        ("lognormal", "bccg", {"shape_Intercept": 0}),
    ],
)
def test_nesting(small, large, held, turnout):
    null, model = (
        regression("income ~ educate", turnout[:600], family=name, subset="income > 0")
        for name in (small, large)
    )
    null, fit = null.fit(), model.fit()
    assert model.fit(fixed=held).llf == pytest.approx(null.llf, abs=1e-8)
    statistic, _, df = fit.compare_lr_test(null)
    assert (statistic, df) == (pytest.approx(2 * (fit.llf - null.llf)), len(held))


def evenly(frozen, n=60):
    """Return a sample without any chance in it."""
    return frozen.ppf((np.arange(n) + 0.5) / n)


def test_bct_at_its_limit_is_bccg():
    data = {"y": evenly(stats.beta(4, 6, 1))}
    got, want = (regression("y ~ 1", data, family=name).fit() for name in ("bct", "bccg"))
    assert_allclose([got.params[:3], got.bse[:3]], [want.params, want.bse], 1e-5)
    assert np.isnan(got.bse["tail_Intercept"])
    assert "bccg" in str(got.summary())


@pytest.mark.parametrize(
    ("name", "y", "message"),
    [
        ("gev", evenly(stats.genextreme(0.7)), "xi runs to -0.5 at all 60 rows.*upper end"),
        ("gpd", evenly(stats.uniform), "xi runs to -0.5"),
        ("gpd", np.maximum(evenly(stats.norm), 0), "xi runs to 10.*ties"),
        ("gengamma", evenly(stats.pareto(2)), "Q runs to -12.*Pareto"),
        ("shash", evenly(stats.expon), "nu runs to 10.*threshold"),
        ("tweedie", evenly(stats.poisson(2)), "p runs to 1.*poisson"),
        ("tweedie", evenly(stats.lognorm(1)), "p runs to 2.*gamma"),
        ("tweedie", np.zeros(60), "would have to be infinite"),
    ],
)
def test_refusals(name, y, message):
    with pytest.raises(FitError, match=message):
        regression("y ~ 1", {"y": y}, family=name).fit()


def test_an_excess_may_be_zero_but_not_negative():
    y = np.append(0.0, evenly(stats.genpareto(0.2)))
    xi, _, sigma = stats.genpareto.fit(y, floc=0)
    fit = regression("y ~ 1", {"y": y}, family="gpd").fit()
    assert_allclose(fit.params, [np.log(sigma), xi], atol=1e-3)
    with pytest.raises(DataError, match="from 0 up"):
        regression("y ~ 1", {"y": y - 0.01}, family="gpd")


@pytest.mark.parametrize(("name", "twin"), [("gpd", stats.genpareto), ("gev", stats.genextreme)])
def test_a_held_shape_whose_usual_starts_are_outside_the_support(name, twin):
    y = evenly(stats.lognorm(1))
    fit = regression("y ~ 1", {"y": y}, family=name).fit(fixed={"shape_Intercept": -0.4})
    held = {"f0": -0.4, "floc": 0} if name == "gpd" else {"f0": 0.4}
    assert fit.llf == pytest.approx(twin.logpdf(y, *twin.fit(y, **held, scale=20)).sum(), abs=1e-5)


def test_a_gev_with_a_tail_too_heavy_for_least_squares():
    y = np.append(evenly(stats.gumbel_r), 1e9)
    fit = regression("y ~ 1", {"y": y}, family="gev").fit()
    want = stats.genextreme.fit(y, -1, loc=0, scale=1)
    assert fit.llf == pytest.approx(stats.genextreme.logpdf(y, *want).sum(), abs=1e-5)


@pytest.mark.parametrize(("name", "unit"), list(zip(R, [1e-9, 1e9] * 4, strict=True)))
def test_units_and_shifts(name, unit, turnout):
    data = pd.DataFrame({"y": (turnout.income - 2).clip(0), "x": turnout.educate})[:500]
    data = data if name == "tweedie" else data[data.y > 0]
    moved = data.assign(y=data.y * unit, x=data.x + 1e9)
    got, want = (regression("y ~ x", each, family=name).fit() for each in (moved, data))
    assert got.llf + (data.y > 0).sum() * np.log(unit) == pytest.approx(want.llf, abs=1e-4)
    assert got.tvalues["x"] == pytest.approx(want.tvalues["x"], rel=1e-5)
