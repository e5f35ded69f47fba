"""Averaged and pooled quantities, against statsmodels, marginaleffects and brute force."""

import json
from pathlib import Path

import maketables
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.iolib.summary2 import summary_col
from support import grouped, slopes

from mlereg import DataError, DataWarning, NotApplicableError, load_turnout, regression

R = json.loads((Path(__file__).parent / "reference" / "margins.json").read_text())["found"]
TURNOUT = load_turnout().assign(white=lambda d: (d.race == "white") * 1)
VOTE = regression("vote ~ race * educate + age + I(age**2)", TURNOUT, family="logit").fit()
INCOME = regression("income ~ educate + age", TURNOUT, scale="educate").fit()


def test_agrees_with_marginaleffects():
    ratio = VOTE.contrast({"educate": 16}, {"educate": 12}, by="race", ratio=True)
    assert_allclose(ratio.statistic, np.log(ratio.estimate) / ratio.se * ratio.estimate)
    found = {
        "at": VOTE.margins(at={"educate": [8, 16]}),
        "by": VOTE.margins(by="race"),
        "slopes_by": VOTE.get_margeff(variables="age", by="race").summary_frame(),
        "eyex": VOTE.get_margeff(variables="age", method="eyex").summary_frame(),
        "log_ratio": ratio.assign(se=ratio.se / ratio.estimate, estimate=np.log(ratio.estimate)),
    }
    for name, table in found.items():
        assert_allclose(
            table.iloc[:, :2].T, [R[name]["estimate"], R[name]["se"]], rtol=2e-3, err_msg=name
        )


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize(
    ("method", "dummy"), [("dydx", True), ("eyex", False), ("dyex", False), ("eydx", True)]
)
def test_agrees_with_statsmodels(method, dummy, at):
    formula, keywords = "vote ~ educate + age + white", {"at": at, "method": method, "dummy": dummy}
    ours = regression(formula, TURNOUT, family="logit").fit().get_margeff(**keywords)
    theirs = smf.logit(formula, TURNOUT).fit(disp=0).get_margeff(**keywords)
    assert_allclose(ours.margeff, theirs.margeff, rtol=1e-5)
    assert_allclose(ours.margeff_se, theirs.margeff_se, rtol=1e-4)
    assert list(ours.summary_frame().columns) == list(theirs.summary_frame().columns)


def test_cells_combine():
    table = INCOME.margins("quantile", {"educate": [8, 16], "age": 40}, "race", q=[0.1, 0.9])
    assert table.index.names == ["q", "educate", "age", "race"]
    rows = TURNOUT.query("race == 'white'").assign(educate=16, age=40)
    one = INCOME.get_prediction(rows[:1], "quantile", q=[0.1, 0.9]).summary_frame().loc[0.9].iloc[0]
    assert_allclose(table.loc[0.9, 16, 40, "white"].iloc[:2], one.iloc[:2], rtol=1e-6)
    effects = VOTE.get_margeff(at={"age": [30, 60]}).summary_frame().loc[60]
    assert_allclose(effects, VOTE.get_margeff(at=TURNOUT.assign(age=60)).summary_frame())
    assert len(VOTE.margins(by=["race", "white"])) == 2
    assert len(INCOME.plot_effect("age", "quantile", q=[0.1, 0.9], by="educate").axes[0].lines) == 6


def mixture(b, educate=TURNOUT.educate):
    return stats.norm(b[0] + b[1] * educate + b[2] * TURNOUT.age, np.exp(b[3] + b[4] * educate))


def quantile(rows, q):
    return optimize.brentq(lambda y: rows.cdf(y).mean() - q, -50, 50, xtol=1e-13)


@pytest.mark.parametrize(
    ("which", "by_hand"),
    [
        ("sd", lambda rows: np.sqrt(rows.var().mean() + rows.mean().var())),
        ("median", lambda rows: quantile(rows, 0.5)),
        (lambda d: d.ppf(0.9) / d.ppf(0.3), lambda rows: quantile(rows, 0.9) / quantile(rows, 0.3)),
        (
            lambda d: d.cdf(0.6 * d.median()),
            lambda rows: rows.cdf(0.6 * quantile(rows, 0.5)).mean(),
        ),
    ],
)
def test_pooled_quantities_and_their_errors(which, by_hand):
    def change(b):
        return by_hand(mixture(b)) - by_hand(mixture(b, 12))

    found = INCOME.contrast({}, {"educate": 12}, which, pooled=True).iloc[0]
    gradient = slopes(change, INCOME.params, INCOME.bse.to_numpy() / 10)
    assert found.estimate == pytest.approx(change(INCOME.params.to_numpy()), rel=1e-7)
    assert found.se == pytest.approx(np.sqrt(gradient @ INCOME.cov_params() @ gradient), rel=1e-4)


def test_pooled_quantities_agree_with_simulation_and_the_bootstrap():
    fit = regression("income ~ educate", TURNOUT, scale="educate", censor=(1, None)).fit()
    found = fit.margins("quantile", q=[0.05, 0.9], pooled=True)
    assert_allclose(
        found.estimate, np.quantile(fit.simulate(nsim=300, seed=1), [0.05, 0.9]), rtol=5e-3
    )
    x, replicates = TURNOUT.educate, fit.bootstrap(200, "parametric", 1).replicates.to_numpy()
    draws = [quantile(stats.norm(a + b * x, np.exp(c + d * x)), 0.9) for a, b, c, d in replicates]
    assert_allclose(found.se, [0, np.std(draws)], rtol=0.15)


def test_pooling_over_random_effects_gives_the_total_variance():
    fit = regression("count ~ x + (1 | g)", grouped(), family="poisson").fit()
    total = fit.decompose_variance().loc["total"]
    found = fit.margins("var", pooled=True, effects="marginal").iloc[0]
    assert_allclose([found.estimate, found.se], [total.variance, total.se], rtol=1e-4)


def test_what_is_undefined_is_named():
    with pytest.warns(DataWarning, match=r"NaN for race\[T.white\]"):
        VOTE.get_margeff(method="eyex")
    with pytest.warns(DataWarning, match="NaN for educate"):
        INCOME.get_margeff(which="quantile", q=0.01, method="eydx", variables="educate")
    for keywords, message in [
        ({"at": {"agee": 1}}, "Did you mean 'age'"),
        ({"at": {"age": []}}, "no value for 'age'"),
        ({"by": "nothing"}, "nothing"),
        ({"which": "scale", "pooled": True}, "no parameters"),
    ]:
        with pytest.raises(DataError, match=message):
            INCOME.margins(**keywords)
    with pytest.raises(NotApplicableError, match="whole steps"):
        VOTE.margins("median", pooled=True)


def test_margins_stand_beside_fits_in_tables():
    columns = [VOTE, VOTE.get_margeff(), VOTE.margins(by="race")]
    table = summary_col(columns).tables[0]
    assert table.loc["age"].iloc[1] == f"{columns[1].params.age:.4f}"
    assert table.loc["race = white"].iloc[2] == f"{columns[2].estimate['white']:.4f}"
    assert "race = white" in maketables.ETable(columns).make("tex")
    assert "Cont." not in repr(columns[1])
    assert type(columns[2].round(2)) is pd.DataFrame
