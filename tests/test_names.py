"""Names are labels: behaviour never follows one, and a message never guesses a model from one."""

import numpy as np
import pytest
from scipy import stats

import mlereg
from mlereg import Family, FitError, NotApplicableError, regression


def named(name, function, links, **options):
    return Family.from_logpdf(function, links, name=name, **options)


def test_a_density_called_normal_is_not_the_normal_family(turnout):
    data = turnout[:300]
    normal, other = (named(n, stats.logistic.logpdf, ["identity", "log"]) for n in ("normal", "b"))
    fit = mlereg.location_model("income ~ educate", data, family=normal).fit()
    scale = regression("income ~ educate", data, family="logistic").fit().params.scale_Intercept
    assert fit.params.scale_Intercept == pytest.approx(scale, rel=1e-6)
    with pytest.raises(NotApplicableError, match="REML"):
        fit.model.fit(reml=True)
    got, want = (
        regression("income ~ educate", data, scale="age", family=each)
        .fit()
        .test_heteroskedasticity()
        for each in (normal, other)
    )
    assert got.statistic.tolist() == pytest.approx(want.statistic.tolist())


def test_a_density_called_gamma_does_not_hold_the_exponential(turnout):
    def lognormal(y, location, scale):
        return stats.lognorm.logpdf(y, scale, scale=np.exp(location))

    own = named("gamma", lognormal, ["identity", "log"], support=(0, None))
    large, small = (regression("age ~ 1", turnout, family=f).fit() for f in (own, "exponential"))
    with pytest.raises(NotApplicableError, match="not nested"):
        large.compare_lr_test(small)


def test_a_list_is_counted_before_it_is_cut():
    y = np.r_[-np.ones(272), np.ones(28)]
    with pytest.raises(FitError, match=r"272 observations.* 7 and 264 more"):
        mlereg.maximize(lambda p: np.log(p[0] * y), [1.0])
