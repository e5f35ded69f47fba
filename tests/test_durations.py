"""Delayed entry, hazards, survival curves and profile intervals of predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from statsmodels.duration.survfunc import SurvfuncRight
from support import assert_same_fit

from mlereg import DataError, NotApplicableError, regression


def lifetimes(rows=600):
    generator = np.random.default_rng(0)
    arm, entry = generator.integers(2, size=rows), generator.uniform(-2, 3, rows).clip(0)
    time, end = (
        5 * np.exp(0.4 * arm) * generator.weibull(1.5, rows),
        entry + generator.uniform(2, 9, rows),
    )
    data = pd.DataFrame(
        {"arm": arm, "entry": entry, "exit": np.minimum(time, end), "died": time < end}
    )
    return data[time > entry]


DATA = lifetimes()
FIT = regression("Surv(entry, exit, died) ~ arm", DATA, family="weibull").fit()
A, B, C = FIT.params
TRUTH = stats.weibull_min(np.exp(-C), scale=np.exp(A + B * DATA.arm))


def test_delayed_entry_is_truncation_that_predictions_set_aside():
    truncated = regression(
        "Surv(exit, died) ~ arm", DATA, family="weibull", truncate=("entry", None)
    ).fit()
    assert_same_fit(FIT, truncated)
    for fit in (FIT, pickle.loads(pickle.dumps(FIT))):
        assert_allclose(fit.predict(), TRUTH.mean())
        assert_allclose(fit.predict(DATA[["arm"]], "median"), TRUTH.median())
    assert_allclose(FIT.resid_quantile, truncated.resid_quantile)
    with pytest.raises(DataError, match="exit is not after the entry in 1"):
        regression("Surv(a, b, 1) ~ 1", {"a": [0, 2, 1], "b": [1, 2, 3]}, family="weibull")


def test_hazards_and_restricted_means():
    assert_allclose(FIT.predict(which="hazard", y=3), TRUTH.pdf(3) / TRUTH.sf(3))
    assert_allclose(FIT.predict(which="cumhaz", y=3), -TRUTH.logsf(3))
    assert_allclose(
        FIT.predict(which="rmst", y=6), integrate.quad_vec(TRUTH.sf, 0, 6)[0], rtol=1e-7
    )
    ratios = FIT.contrast({"arm": 1}, {"arm": 0}, "hazard", y=[1, 5], ratio=True)
    assert_allclose(ratios.estimate, np.exp(-B * np.exp(-C)))
    pooled = FIT.margins("hazard", y=3, pooled=True).estimate.item()
    assert pooled == pytest.approx(TRUTH.pdf(3).mean() / TRUTH.sf(3).mean())
    counts = regression("n ~ 1", {"n": [1, 2, 6]}, family="geometric").fit()
    assert_allclose(counts.predict(which="hazard", y=[1, 4]), 1 / 3)


def test_a_probability_has_no_interval_in_years_beside_it():
    assert "obs_ci_lower" not in FIT.get_prediction(which="sf", y=3).summary_frame()
    assert "obs_ci_lower" in FIT.get_prediction(which="median").summary_frame()


def test_the_survival_plot():
    steps, curve = FIT.plot_survival("arm").axes[0].lines[2:]
    own, (x, y) = DATA[DATA.arm == 1], curve.get_data()
    assert_allclose(y, stats.weibull_min.sf(x, np.exp(-C), scale=np.exp(A + B)))
    theirs = SurvfuncRight(own.exit, own.died, own.entry)
    assert_allclose(np.interp(theirs.surv_times, *steps.get_data()), theirs.surv_prob)


def test_the_profile_of_a_return_level():
    y = stats.genextreme.rvs(-0.1, 10, 2, 60, random_state=1)
    fit = regression("y ~ 1", {"y": y}, family="gev").fit()
    found = fit.get_prediction(pd.DataFrame(index=[0]), "quantile", q=0.99, method="profile")

    def fall(level):
        def loss(point):
            location = level - stats.genextreme.ppf(0.99, -point[1], 0, np.exp(point[0]))
            return -stats.genextreme.logpdf(y, -point[1], location, np.exp(point[0])).sum()

        return 2 * (
            fit.llf + optimize.minimize(loss, [1.0, 0.2], method="Nelder-Mead", tol=1e-9).fun
        )

    assert_allclose(list(map(fall, found.conf_int()[0])), 3.841459, atol=1e-3)
    with pytest.raises(NotApplicableError, match="method='wald'"):
        regression("y ~ 1", {"y": y}).fit(reml=True).get_prediction(method="profile")
