"""The functions of R that formulas know, and what they say to other spellings."""

import re

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from mlereg import DataError, location_model, regression

ROWS = pd.DataFrame({"x": [2, 2, 3, 5], "y": [1.0, 3.0, 2.0, 7.0]})


@pytest.mark.parametrize(
    ("term", "want"),
    [
        # R: x <- c(2, 2, 3, 5), and the same calls.
        ("scale(x)", [-0.7071067812, -0.7071067812, 0, 1.4142135624]),
        ("scale(x, center=False)", [0.5345224838, 0.5345224838, 0.8017837257, 1.3363062096]),
        ("scale(x, center=1)", [0.3692744729, 0.3692744729, 0.7385489459, 1.4770978918]),
        ("scale(x, 1, 4)", [0.25, 0.25, 0.5, 1]),
        ("scale(x, scale=False)", [-1, -1, 0, 2]),
        ("standardize(x)", np.array([-1, -1, 0, 2]) / np.sqrt(1.5)),
        ("log(10**x, 10)", [2, 2, 3, 5]),
        ("log(2**x, base=2)", [2, 2, 3, 5]),
        ("log(9**x, 3)", [4, 4, 6, 10]),
    ],
)
def test_functions_of_r(term, want):
    fit = regression(f"y ~ {term}", ROWS, eval_env={"log": np.log}).fit()
    assert_allclose(fit.model.exog[:, 1], want, atol=1e-10)
    assert_allclose(fit.predict(ROWS[3:]), fit.fittedvalues[3:])


@pytest.mark.parametrize(
    ("term", "names", "means"),
    [
        ("factor(x, levels=[5, 3, 2], labels=['c', 'b', 'a'])", ["b", "a"], [2, 2, 2, 7]),
        ("factor(x, [5, 3, 2], ['a', 'b', 'a'])", ["b"], [11 / 3, 11 / 3, 2, 11 / 3]),
        ("factor(x, labels=['z', 'y', 'x'])", ["y", "x"], [2, 2, 2, 7]),
        ("factor(x, labels='L')", ["L2", "L3"], [2, 2, 2, 7]),
    ],
)
def test_labels(term, names, means):
    fit = regression(f"y ~ {term}", ROWS).fit()
    assert list(fit.params.index[1:-1]) == [f"{term}[T.{name}]" for name in names]
    assert_allclose([fit.predict({"x": [x]}).item() for x in ROWS.x], means)


@pytest.mark.parametrize(
    "term",
    [
        "bs(age, df=6)",
        "bs(age, 4, None, 1, True, 10, 100)",
        "bs(age, knots=[50, 30], degree=2)",
        "cr(age, df=5, lower_bound=25)",
        "cr(age, df=4, constraints='center')",
        "cc(age, df=4, constraints='center')",
        "cc(age, knots=[30, 50], constraints=[1, 2, 3])",
        "te(cr(age, df=3), cc(educate, df=3), constraints='center')",
    ],
)
def test_splines_are_patsys(term, turnout):
    exog = regression(f"income ~ 0 + {term}", turnout).exog
    assert_allclose(exog, patsy.dmatrix(f"0 + {term}", turnout), atol=1e-12)


def test_the_curve_of_ns():
    x = [1, 1, 1, 2, 2, 3, 5, 8, 13, 21, 22, 30]
    y = [1.2, 1.9, 3.4, 3.7, 5.6, 5.1, 8.3, 6.9, 9, 7, 12, 10]
    fit = location_model("y ~ cr(x, knots=[1.75, 4, 15], constraints='center')", {"x": x, "y": y})
    # R: fitted(lm(y ~ splines::ns(x, 4)))[c(1, 6, 12)]
    assert_allclose(fit.fit().fittedvalues[[0, 5, 11]], [2.17221323, 5.86771698, 10.21316357])


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("won + lost ~ x", "family='binomial' and trials="),
        ("won / (won + lost) ~ x", "trials="),
        ("cbind(won, lost) ~ x", "family='binomial' and trials="),
        ("won | trials(lost) ~ x", "trials="),
        ("y ~ x + strata(g)", "scale='~ C(g)'"),
        ("y ~ x + cluster(g)", "cov_type='cluster'"),
        ('Surv(x, y, type="interval2") ~ 1', "Interval(x, y)"),
        ("Surv(time=x, time2=y, type='interval2') ~ 1", "Interval(x, y)"),
        ("Surv(x, y, g, type='interval') ~ 1", "Interval(lower, upper)"),
        ("Surv(y, g, type='left') ~ 1", "Interval(np.where(g, y, np.nan), y)"),
        ("Surv(y, g, type='right') ~ 1", "Write Surv(y, g)"),
        ("Surv(x, y, g, type='counting') ~ 1", "Surv(x, y, g)"),
        ("Surv(x, y) ~ 1", "Interval(lower, upper)"),
        ("y ~ g##won", "C(a) * C(b) for a##b"),
        ("y ~ i.g#c.x", "C(a):C(b) for a#b"),
        ("y ~ i.g", "Write C(g)."),
        ("y ~ ib2.g", "Write C(g, Treatment(2))."),
        ("y ~ g:c.x", "Write x."),
        ("y ~ Pop15.64", "Q('Pop15.64')"),
        ("log(Pop15.64) ~ x", "Q('Pop15.64')"),
        ("y ~ x + I(GDP..US. / 1.5)", "Q('GDP..US.')"),
        ("y ~ 2019Q1", "Q('2019Q1')"),
        ("y ~ scale(x, scale=FALSE)", "Write False"),
        ("y ~ factor(x, labels=['a', 'b'])", "one label for each"),
    ],
)
def test_other_spellings_are_translated(formula, advice):
    data = ROWS.assign(g=[0, 1, 0, 1], won=2, lost=3, **{"Pop15.64": 1.0})
    with pytest.raises(DataError, match=re.escape(advice)):
        regression(formula, data, eval_env={"i": 3})
