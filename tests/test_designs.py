"""Surveys, leverage, the jackknife and the wild bootstrap, against their definitions."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import mlereg
from mlereg import DataError, NotApplicableError


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(19)
    g = np.repeat(np.arange(14), rng.integers(12, 50, 14))
    x, z = rng.normal(size=(2, len(g)))
    y = 1 + 0.1 * x + rng.normal(size=14)[g] + np.exp(0.3 * z) * rng.normal(size=len(g))
    stratum = np.array(["north", "south", "west"])[g % 3]
    columns = {"y": y, "x": x, "z": z, "g": g, "stratum": stratum, "unit": g // 3}
    return pd.DataFrame(columns).assign(w=rng.uniform(1, 5, len(g)), yes=(y > 1) * 1, size=20)


def fitted(formula, data, cov_type=None, cov_kwds=None, **keywords):
    return mlereg.regression(formula, data, **keywords).fit(cov_type=cov_type, cov_kwds=cov_kwds)


def linearised(frame, scores, bread, units, share=0.0):
    meat = 0
    for _, rows in frame.groupby("stratum"):
        totals = pd.DataFrame(scores[rows.index]).groupby(np.asarray(units)[rows.index]).sum()
        meat += (1 - share * len(totals)) * len(totals) * np.cov(totals.T)
    return np.sqrt(np.diag(bread @ meat @ bread))


@pytest.mark.parametrize(
    ("psu", "fpc", "domain"),
    [("unit", None, False), ("unit", "size", False), ("unit", None, True), (None, None, True)],
)
@pytest.mark.parametrize("partitions", [0, 3])
def test_survey_is_the_linearised_variance(frame, psu, fpc, domain, partitions):
    data = frame.assign(y=frame.y.where((frame.g > 1) | (not domain)))
    weights, design = (data.w * data.y.notna()).to_numpy(), np.c_[np.ones(len(data)), data.x]
    residuals = (data.y - smf.wls("y ~ x", data, weights=data.w).fit().predict(data)).fillna(0)
    expected = linearised(
        data,
        design * (weights * residuals.to_numpy())[:, None],
        np.linalg.inv(design.T * weights @ design),
        data[psu] if psu else data.index,
        1 / 20 if fpc else 0,
    )
    given = {"strata": "stratum", "psu": psu, "fpc": fpc}
    source = dd.from_pandas(data, partitions) if partitions else data
    fit = fitted("y ~ x", source, prob_weights="w", cov_type="survey", cov_kwds=given)
    assert_allclose(fit.bse[:2], expected, rtol=1e-6)


def test_survey_intervals_use_the_designs_degrees_of_freedom(frame):
    given = {"strata": "stratum", "psu": "unit"}
    fit = fitted("yes ~ x", frame, family="logit", cov_type="survey", cov_kwds=given)
    assert_allclose(fit.conf_int().iloc[:, 1], fit.params + stats.t.ppf(0.975, 11) * fit.bse)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(stratum=d.stratum.where(d.g > 0, "isle")), "isle"),
        (lambda d: d.assign(size=3), "below the sample"),
        (lambda d: d.assign(size=20 + d.g), "varies"),
        (lambda d: d.assign(unit=d.unit.where(d.index > 0)), "missing"),
    ],
)
def test_faulty_designs_are_named(frame, change, message):
    given = {"strata": "stratum", "psu": "unit", "fpc": "size"}
    with pytest.raises(DataError, match=message):
        fitted("y ~ x", change(frame), cov_type="survey", cov_kwds=given)


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
@pytest.mark.parametrize(
    ("ours", "theirs"), [("y ~ x", "y ~ x"), ("y ~ x + fe(g)", "y ~ x + C(g)")]
)
def test_leverage_corrections_are_those_of_least_squares(frame, kind, ours, theirs):
    expected = smf.ols(theirs, frame).fit(cov_type=kind).bse["x"]
    assert_allclose(fitted(ours, frame, cov_type=kind).bse["x"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "peer"),
    [
        ("yes ~ x", "logit", lambda d: smf.logit("yes ~ x", d).fit(disp=0)),
        ("y ~ x + fe(g)", "normal", lambda d: smf.ols("y ~ x + C(g)", d).fit()),
        ("y ~ x + (1 | g)", "normal", lambda d: fitted("y ~ x + (1 | g)", d)),
    ],
)
def test_jackknife_is_the_spread_of_separate_fits(frame, formula, family, peer):
    moves = [peer(frame[frame.g != g]).params["x"] for g in range(14)] - peer(frame).params["x"]
    fit = fitted(formula, frame, family=family, cov_type="jackknife", cov_kwds={"groups": "g"})
    assert_allclose(fit.bse["x"], np.sqrt(13 / 14 * moves @ moves), rtol=1e-4)


def test_jackknife_names_the_cluster_that_a_coefficient_needs(frame):
    data = frame.assign(treated=(frame.g == 11) * 1.0)
    with pytest.warns(UserWarning, match="11.*treated"):
        fit = fitted("y ~ x + treated", data, cov_type="jackknife", cov_kwds={"groups": "g"})
    assert np.isnan(fit.bse["treated"])
    assert fit.bse["x"] > 0
    with pytest.raises(NotApplicableError, match="one cluster"):
        fit.wild_test("treated = 0")


@pytest.mark.parametrize("tested", [["x"], ["x", "z"]])
def test_wild_test_is_the_enumerated_wild_bootstrap_of_least_squares(frame, tested):
    design, member = np.c_[frame[tested], np.ones(len(frame))], np.eye(14)[frame.g]
    solver, k = np.linalg.pinv(design), len(tested)

    def statistic(y):
        slopes = solver @ y
        sums = solver[:k] * (y - design @ slopes) @ member
        return slopes[:k] @ np.linalg.solve(sums @ sums.T, slopes[:k])

    residuals = (frame.y - frame.y.mean()).to_numpy()
    signs = product([1], *[[-1, 1]] * 13)
    every = np.array([statistic(residuals * (member @ each)) for each in signs])
    fit = fitted("y ~ " + " + ".join(tested), frame)
    found = fit.wild_test(", ".join(f"{name} = 0" for name in tested), "g", nrep=99_999, seed=1)
    assert_allclose(found.statistic, statistic(residuals), rtol=1e-4)
    assert found.pvalue == pytest.approx(np.mean(every >= every[-1] * (1 - 1e-9)), abs=0.005)


@pytest.mark.parametrize("kind", ["survey", "jackknife"])
def test_a_handwritten_likelihood_gets_the_formulas_answers(frame, kind):
    def loglik(p):
        return stats.norm.logpdf(frame.y, p[0] + p[1] * frame.x, np.exp(p[2] + p[3] * frame.z))

    given = (
        {"strata": frame.stratum, "psu": frame.unit} if kind == "survey" else {"groups": frame.g}
    )
    own = mlereg.maximize(loglik, np.zeros(4)).get_robustcov_results(kind, **given)
    fit = fitted("y ~ x", frame, scale="z", cov_type=kind, cov_kwds=given)
    assert_allclose(own.bse, fit.bse, rtol=1e-4)
    tests = [each.wild_test([0, 0, 0, 1], frame.g, seed=3) for each in (own, fit)]
    assert_allclose(*tests, rtol=1e-3)
