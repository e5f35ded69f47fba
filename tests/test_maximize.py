"""Hand-written likelihoods."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import assert_same_fit

import mlereg
from mlereg import DataError, FitError, NotApplicableError, maximize

Y = np.array([1.2, 1.9, 3.4, 3.7, 5.6, 5.1, 8.3, 6.9])
METHODS = [None, "NR", "Newton-Raphson", "newton", "BFGS", "BHHH", "NM", "Nelder-Mead"]


def normal(p, y=Y):
    return -np.log(p[1]) - 0.5 * ((y - p[0]) / p[1]) ** 2 - 0.5 * np.log(2 * np.pi)


def normal_scores(p, y=Y):
    z = (y - p[0]) / p[1]
    return np.column_stack([z, z * z - 1]) / p[1]


def normal_hessian(p, y=Y):
    z = (y - p[0]) / p[1]
    return -np.array([[len(y), 2 * z.sum()], [2 * z.sum(), (3 * z * z - 1).sum()]]) / p[1] ** 2


def assert_normal(fit, y):
    assert_allclose(fit.params, [y.mean(), y.std()], rtol=1e-7)
    assert_allclose(fit.bse, y.std() / np.sqrt([len(y), 2 * len(y)]), rtol=1e-5)
    assert fit.convergence.kind == "critical"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("unit", "start"), [(1, (0, 1)), (1e6, (4e6, 2e6)), (1e-6, (0, 1e-6))])
def test_units_and_methods(method, unit, start):
    assert_normal(maximize(normal, start, args=(Y * unit,), method=method), Y * unit)


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1e3, 1e9])
def test_a_start_in_the_wrong_units(unit):
    assert_normal(maximize(lambda p: normal(p, Y * unit).sum(), [1, 1]), Y * unit)


def test_the_results(capsys):
    fit = maximize(normal, pd.Series({"mu": 1, "sigma": 1}), disp=True)
    assert "Iteration 1" in capsys.readouterr().out
    assert (fit.nobs, fit.bic) == (
        8,
        pytest.approx(-2 * normal([Y.mean(), Y.std()]).sum() + 2 * np.log(8)),
    )
    for word in (
        "Newton-Raphson",
        "Iterations",
        "zero gradient",
        "Log-likelihood",
        "Free parameters",
        "sigma",
    ):
        assert word in str(fit.summary())
    assert fit.t_test("mu = 4").tvalue == pytest.approx((Y.mean() - 4) / fit.bse.mu)
    assert_allclose(fit.model.score_obs([4, 2]), normal_scores([4, 2]), atol=1e-6)
    total = maximize(lambda p: normal(p).sum(), [1, 1])
    assert np.isnan(total.bic)
    with pytest.raises(NotApplicableError, match="one value per observation"):
        total.get_robustcov_results("HC0")
    with pytest.raises(NotApplicableError, match="one value per observation"):
        maximize(lambda p: normal(p).sum(), [1, 1], method="BHHH")


def bernoulli(p, y):
    return y * np.log(p[0]) + (1 - y) * np.log(1 - p[0])


@pytest.mark.parametrize("start", [0.5, 0.999, 1e-9])
@pytest.mark.parametrize("method", [None, "bfgs", "nm", "bhhh"])
def test_bernoulli(start, method):
    options = {"bounds": {"p": (0, 1)}, "method": method}
    fit = maximize(bernoulli, {"p": start}, args=np.eye(8)[0], **options)
    assert_allclose([fit.params.p, fit.bse.p], [0.125, np.sqrt(0.125 * 0.875 / 8)], rtol=1e-5)
    for value in (0, 1):
        edge = maximize(bernoulli, {"p": start}, args=np.full(8, value), **options)
        assert (edge.params.p, edge.convergence.kind) == (value, "bound")
        assert np.isnan(edge.bse.p)
        assert "at bound" in str(edge.summary())


def test_a_profile_interval_at_a_bound():
    fit = maximize(bernoulli, [0.5], args=np.zeros(8), bounds=[(0, 1)])
    assert_allclose(
        fit.conf_int(method="profile").iloc[0],
        [0, 1 - np.exp(-stats.chi2.ppf(0.95, 1) / 16)],
        atol=1e-7,
    )


def test_uniform():
    fit = maximize(
        lambda p: stats.uniform.logpdf(Y, 0, p[0]), {"theta": 20}, bounds={"theta": (Y.max(), None)}
    )
    assert (fit.params.theta, fit.convergence.kind) == (Y.max(), "bound")
    unbounded = maximize(lambda p: stats.uniform.logpdf(Y, p[0], p[1] - p[0]), [0, 20])
    assert_allclose(unbounded.params, [Y.min(), Y.max()], rtol=1e-6)
    assert unbounded.convergence.kind == "kink"


@pytest.mark.parametrize("count", [7, 8, 501])
def test_laplace(count):
    y = Y[:count] if count < 9 else np.random.default_rng(0).laplace(3, 1, count)
    fit = maximize(lambda p: stats.laplace.logpdf(y, *p), [0, 1])
    assert np.abs(y - fit.params.iloc[0]).sum() == pytest.approx(
        np.abs(y - np.median(y)).sum(), abs=1e-6
    )
    assert fit.convergence.kind == "kink"
    assert fit.bse.isna().all()
    assert "not smooth" in str(fit.summary())


def test_least_absolute_deviations_reach_the_linear_programs_optimum():
    generator = np.random.default_rng(3)
    x = np.column_stack([np.ones(60), generator.normal(size=(60, 3))])
    y = x.sum(axis=1) + generator.laplace(size=60)
    program = optimize.linprog(
        [0] * 4 + [1] * 120,
        A_eq=np.hstack([x, np.eye(60), -np.eye(60)]),
        b_eq=y,
        bounds=[(None, None)] * 4 + [(0, None)] * 120,
    )
    assert maximize(lambda b: -np.abs(y - x @ b), np.zeros(4)).llf == pytest.approx(
        -program.fun, abs=1e-5
    )


def test_the_ends_are_compared_with_the_interior():
    def cubic(p):
        return p[0] ** 3 - 3 * p[0] - (p[1] - p[0]) ** 2

    assert_allclose(maximize(cubic, [-0.5, 0], bounds={0: (-3, 1.9)}).params, [-1, -1], atol=1e-6)
    fit = maximize(cubic, [-0.5, 0], bounds={0: (-3, 2.5)})
    assert_allclose(fit.params, [2.5, 2.5], atol=1e-6)
    assert_allclose(fit.bse, [np.nan, np.sqrt(0.5)], rtol=1e-5)


@pytest.mark.parametrize("start", [[0, 0], [0, 1], [0.3, 0]])
def test_a_saddle_or_a_minimum_is_left(start):
    fit = maximize(lambda p: -((p[0] ** 2 - 1) ** 2) - (p[1] ** 2 - 1) ** 2, start)
    assert_allclose(np.abs(fit.params), 1, atol=1e-6)


def test_fixed_values_and_constraints():
    sd = np.sqrt(np.mean((Y - 4) ** 2))
    for options in (
        {"fixed": {"mu": 4}},
        {"fixed": ["mu"]},
        {"fixed": [True, False]},
        {"fixed": 0},
    ):
        fit = maximize(normal, {"mu": 4, "sigma": 1}, **options)
        assert_allclose([*fit.params, *fit.bse, fit.df_modelwc], [4, sd, 0, sd / 4, 1], rtol=1e-5)
    counts = np.array([10, 30, 60])
    shares = maximize(
        lambda p: counts @ np.log(p),
        [0.2, 0.2, 0.2],
        constraints=optimize.LinearConstraint([1, 1, 1], 1, 1),
    )
    assert_allclose(shares.params, counts / 100, rtol=1e-6)
    assert_allclose(shares.bse, np.sqrt(counts * (100 - counts) / 100**3), rtol=1e-5)
    assert shares.df_modelwc == 2


@pytest.mark.parametrize("seed", range(12))
def test_inequalities_agree_with_slsqp(seed):
    generator = np.random.default_rng(seed)
    root, centre = generator.normal(size=(6, 4)), 2 * generator.normal(size=4)
    rule = optimize.LinearConstraint(generator.normal(size=(2, 4)), ub=[0.5, 1])

    def loss(p):
        return np.sum((root @ (p - centre)) ** 2)

    want = optimize.minimize(
        loss, np.zeros(4), method="SLSQP", bounds=[(-1, 1)] * 4, constraints=rule, tol=1e-13
    )
    fit = maximize(
        lambda p: -loss(p), np.full(4, seed % 2), bounds=optimize.Bounds(-1, 1), constraints=rule
    )
    assert fit.llf == pytest.approx(-want.fun, abs=1e-6)


def test_supplied_derivatives():
    for options in (
        {"grad": normal_scores},
        {"grad": lambda p: normal_scores(p).sum(0), "hess": normal_hessian},
    ):
        assert_normal(maximize(normal, [1, 1], **options), Y)
    with pytest.raises(FitError, match="gradient.*'sigma'") as error:
        maximize(normal, {"mu": 1, "sigma": 1}, grad=lambda p: normal_scores(p) * [1, 1.01])
    assert "'mu'" not in str(error.value)
    with pytest.raises(FitError, match="Hessian"):
        maximize(normal, [1, 1], hess=lambda p: normal_hessian(p) * 1.3)


@pytest.mark.parametrize(
    ("loglike", "start", "message"),
    [
        (lambda p: np.log(Y - p[0]), {"a": 2}, "not finite at the start.*2 observations.*0, 1"),
        (
            lambda p: normal([p[0] + p[1], p[2]]),
            {"a": 1, "b": 1, "s": 1},
            "'a', 'b' are not identified",
        ),
        (
            lambda p: normal([p[0] * p[1], p[2]]),
            {"a": 1, "b": 2, "s": 1},
            "'a', 'b' are not identified",
        ),
        (lambda p: -np.abs(Y[:7] - p[0] - p[1]), {"a": 1, "b": 1}, "'a', 'b' are not identified"),
        (normal, {"m": 1, "s": 1, "spare": 1}, "does not depend on 'spare'"),
        (lambda p: -normal(p), [4, 2], "negative log-likelihood"),
        (lambda p: -bernoulli(p, np.eye(8)[0]), [0.5], "negative log-likelihood"),
        (lambda p: np.sum((Y - p[0]) ** 2), [0], "negative log-likelihood"),
        (lambda p: stats.logistic.logcdf(p[0] * Y), {"b": 0}, "'b' runs to infinity"),
        (lambda p: normal(p, np.full(5, 2.0)), {"m": 1, "s": 1}, "unbounded"),
    ],
)
def test_no_maximum(loglike, start, message):
    with pytest.raises(FitError, match=message):
        maximize(loglike, start)


def test_errors():
    def broken(p):
        if p[0] > 2:
            raise ZeroDivisionError("mine")
        return normal(p)

    with pytest.raises(ZeroDivisionError, match="^mine$"):
        maximize(broken, [1, 1])
    with pytest.raises(FitError, match="maxiter=1"):
        maximize(normal, [100, 1], maxiter=1)
    for options in (
        {"bounds": {"x": (0, 1)}},
        {"bounds": [(2, 3), None]},
        {"method": "SANN"},
        {"constraints": {}},
        {"fixed": {5: 1}},
    ):
        with pytest.raises(DataError):
            maximize(normal, [1, 1], **options)


def test_a_curved_valley():
    """NIST's BoxBOD, from its far start."""
    x, y = np.array([1, 2, 3, 5, 7, 10]), np.array([109, 149, 149, 191, 213, 224])
    fit = maximize(lambda p: normal([p[0] * (1 - np.exp(-p[1] * x)), p[2]], y), [1, 1, 176])
    assert_allclose(fit.params, [213.80940889, 0.54723748542, np.sqrt(1168.0088766 / 6)], rtol=1e-6)


@pytest.mark.parametrize("extra", ["", " + race + vote + I(age**2)"])
def test_inference_equals_the_regressions(extra, turnout):
    model = mlereg.regression(f"income ~ educate + age{extra}", turnout, scale="educate")
    y, x, z = model.endog, model.exog, model.exog_scale

    def loglike(p):
        return normal([x @ p[:-2], np.exp(z @ p[-2:])], y)

    start = dict.fromkeys(model.exog_names, 0.0)
    got, want = maximize(loglike, start), model.fit()
    assert_same_fit(got, want, 1e-5)
    for kind, keywords in (
        ("HC1", {}),
        ("opg", {}),
        ("HAC", {"maxlags": 2}),
        ("cluster", {"groups": turnout.age}),
    ):
        assert_allclose(
            *(fit.get_robustcov_results(kind, **keywords).bse for fit in (got, want)), rtol=1e-5
        )
    assert_allclose(*(fit.conf_int(cols="age", method="profile") for fit in (got, want)), rtol=1e-5)
    assert_allclose(*(fit.bootstrap(5, seed=1).bse for fit in (got, want)), rtol=1e-4)
    held = maximize(loglike, start, fixed=["age"])
    assert_allclose(
        got.compare_lr_test(held), want.compare_lr_test(model.fit(fixed={"age": 0})), rtol=1e-6
    )
    slope, bend = model.score(held.params), model.hessian(held.params)
    for test in (held.score_test(), got.score_test(held), got.score_test({"age": 0})):
        assert test.statistic == pytest.approx(-slope @ np.linalg.solve(bend, slope), rel=1e-4)
    with pytest.raises(NotApplicableError, match="different functions"):
        got.compare_lr_test(maximize(lambda p: 2 * loglike(p), start, fixed=["age"]))


def test_a_pandas_sum_does_not_hide_impossible_rows(turnout):
    def loglike(p):
        sigma = p[1] + p[2] * turnout.educate
        return np.sum(
            -np.log(sigma * np.sqrt(2 * np.pi)) - (turnout.income - p[0]) ** 2 / (2 * sigma**2)
        )

    assert maximize(loglike, [1, 1, 1]).llf == pytest.approx(-4861.963536, abs=1e-5)


@pytest.mark.parametrize(
    ("loglike", "start", "bounds", "message"),
    [
        (
            lambda p: normal([p[0] + p[1], p[2]]),
            [1, 1, 1],
            [(0, None)] * 3,
            "'par0', 'par1' are not identified",
        ),
        (
            lambda p: normal([p[0], np.sqrt(p[1] + p[2])]),
            [1, 1, 1],
            [(0, None)] * 3,
            "'par1', 'par2' are not identified",
        ),
        (normal, [1, 1, 0.5], {2: (0, 1)}, "does not depend on 'par2'"),
        (normal, [1, 1, 0], {2: (0, None)}, "does not depend on 'par2'"),
        (lambda p: -normal(p), [1, 1], [(-10, 10), (0.01, 10)], "negative log-likelihood"),
        (lambda p: p[0] ** 3, [-1], None, "maximum|unbounded"),
    ],
)
def test_no_maximum_within_bounds(loglike, start, bounds, message):
    with pytest.raises(FitError, match=message):
        maximize(loglike, start, bounds=bounds)


@pytest.mark.parametrize("seed", [*range(3), 9, 11, 12])
def test_rounding_noise_is_no_kink(seed):
    counts = np.random.default_rng(seed).binomial(6, 0.4, 300)
    with pytest.raises(FitError, match="'par1'"):
        maximize(lambda p: stats.nbinom.logpmf(counts, p[1], p[1] / (p[0] + p[1])), [1, 1])


def naive_negbin(mean, size, counts):
    rising = np.append(0, np.cumsum(np.log(size + np.arange(6))))[counts]
    return rising + size * np.log(size / (size + mean)) + counts * np.log(mean / (size + mean))


@pytest.mark.parametrize("seed", [0, 11, 16, 23])
@pytest.mark.parametrize(
    "loglike",
    [
        pytest.param(lambda p, y: naive_negbin(*np.abs(p), y), id="teeth"),
        pytest.param(lambda p, y: naive_negbin(*np.exp(p - 1), y), id="overflow"),
        pytest.param(lambda p, y: stats.betabinom.logpmf(y, 6, *p), id="faint noise"),
    ],
)
def test_floating_point_makes_no_maximum_of_an_asymptote(loglike, seed):
    underdispersed = 2 + np.random.default_rng(seed).binomial(2, 0.5, 30)
    with pytest.raises(FitError):
        maximize(loglike, [1, 1], args=(underdispersed,))


def test_true_jumps_and_distant_kinks_are_maxima():
    generator = np.random.default_rng(0)
    x, noise = generator.uniform(0, 10, 301), generator.laplace(size=301)
    y = 1 + 6 * (x > 4) + noise
    step = maximize(lambda p: -0.25 * (y - p[0] - p[1] * (x > p[2])) ** 2, [0, 1, 5])
    assert x[x <= 4].max() <= step.params.iloc[2] < x[x > 4].min()
    stamp = maximize(lambda p: -np.abs(1e9 + noise - p[0]), [1e9 + 3])
    assert stamp.params.iloc[0] - 1e9 == pytest.approx(np.median(noise), abs=1e-6)


def test_natural_bounds_do_not_trap_a_mixture():
    generator = np.random.default_rng(0)
    y = np.append(generator.normal(0, 1, 300), generator.normal(4, 0.5, 100))

    def loglike(p):
        return np.log(p[0] * np.exp(normal(p[1:3], y)) + (1 - p[0]) * np.exp(normal(p[3:], y)))

    fit = maximize(loglike, [0.5, 1, 1, 1, 1], bounds={0: (0, 1), 2: (0, None), 4: (0, None)})
    assert fit.llf >= loglike([0.75, 0, 1, 4, 0.5]).sum()


FAR = np.r_[1.0:9.0, 100.0]
MIXED = np.array([0, 0, 1, 0, 1, 0, 1, 1, 1])


def naive_binary(params, cdf, x, y):
    p = cdf(params[0] + params[1] * x)
    return y * np.log(p) + (1 - y) * np.log(1 - p)


@pytest.mark.parametrize("cdf", [special.ndtr, special.expit, lambda z: 1 - np.exp(-np.exp(z))])
@pytest.mark.parametrize("bounds", [None, [(-10, 10), (0, 10)]])
def test_a_probability_that_rounds_to_one_is_no_edge_of_the_domain(cdf, bounds):
    with pytest.raises(FitError, match=r"rounding.*1 observation, at positions 8.*logcdf.*xlogy"):
        maximize(naive_binary, [0, 0], args=(cdf, FAR, MIXED), bounds=bounds)


def test_the_stable_spelling_passes_the_wall():
    fit = maximize(lambda p: special.log_ndtr((2 * MIXED - 1) * (p[0] + p[1] * FAR)), [0, 0])
    assert_allclose(fit.params, [-1.682, 0.374], atol=5e-4)


@pytest.mark.parametrize("y", [FAR[:8] > 4, (FAR[:8] > 4) | (FAR[:8] == 4)])
@pytest.mark.parametrize("total", [np.asarray, np.sum])
def test_separated_data_have_no_maximum_at_a_wall(y, total):
    with pytest.raises(FitError, match="separat"):
        maximize(lambda p: total(naive_binary(p, special.ndtr, FAR[:8], 1 * y)), [0, 0])


@pytest.mark.parametrize("total", [np.asarray, np.sum])
def test_a_density_that_underflows_is_no_edge_of_the_domain(total):
    y = np.r_[np.random.default_rng(0).normal(size=3000), 200.0]
    with pytest.raises(FitError, match="rounding.*logpdf"):
        maximize(lambda p: total(np.log(np.exp(-0.5 * ((y - p[0]) / p[1]) ** 2) / p[1])), [0, 10])


def test_the_log_of_an_impossible_value_is_an_edge():
    fit = maximize(lambda p: np.log((p[0] >= Y) / p[0]), [20])
    assert fit.params.iloc[0] == pytest.approx(Y.max())


def silenced(params):
    with np.errstate(all="ignore"):
        return naive_binary(params, special.ndtr, FAR, MIXED)


@pytest.mark.parametrize(
    "guard",
    [
        np.asarray,
        np.sum,
        lambda terms: terms if np.isfinite(terms).all() else -np.inf,
        lambda terms: np.where(np.isfinite(terms), terms, -np.inf),
        lambda terms: np.nan_to_num(terms, nan=-1e10),
    ],
)
def test_a_wall_is_seen_through_the_users_own_guards(guard):
    with pytest.raises(FitError, match="wall that rounding makes"):
        maximize(lambda p: guard(silenced(p)), [0, 0])


@pytest.mark.parametrize("total", [np.asarray, np.sum])
def test_a_true_edge_in_two_parameters_is_a_maximum(total):
    fit = maximize(lambda p: total(np.sqrt(1 - p[0] - p[1]) * 0 - (p - 1) ** 2), [0, 0])
    assert_allclose(fit.params, [0.5, 0.5], atol=1e-2)
