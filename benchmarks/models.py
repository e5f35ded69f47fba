"""The models that stress.py draws from: each one's parameters, links, twin and limits."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import twins
from composites import Ordered, Selected, WithZeros
from scipy import special, stats
from twins import OfLog, Scipy


class Link(NamedTuple):
    """`slope` is that of the inverse, and `reach` a step over which that slope changes little."""

    forward: Callable
    inverse: Callable
    slope: Callable
    reach: Callable = np.ones_like


def _odds_link(latent, reach=np.ones_like):
    """Return the link from log odds to the quantile of a latent variable."""
    return Link(
        lambda odds: latent.ppf(special.expit(odds)),
        lambda e: latent.logcdf(e) - latent.logsf(e),
        np.ones_like,
        reach,
    )


LINKS = {
    "identity": Link(np.positive, np.positive, np.ones_like, lambda e: np.inf),
    "log": Link(np.log, np.exp, np.exp),
    "logit": Link(special.logit, special.expit, stats.logistic.pdf),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda e: e**-2, np.abs),
    "sqrt": Link(np.sqrt, lambda e: np.where(e > 0, e * e, np.nan), lambda e: 2 * e, np.abs),
    "square": Link(np.square, np.sqrt, lambda e: e**-0.5 / 2, np.abs),
    "softplus": Link(
        lambda v: v + np.log(-np.expm1(-v)),
        lambda e: np.logaddexp(0, e),
        special.expit,
        lambda e: np.maximum(e / 4, 1.0),
    ),
}
ABOVE_ONE = {"log(mean - 1)": Link(lambda v: np.log(v - 1), lambda e: 1 + np.exp(e), np.exp)}
ODDS_LINKS = {
    "logit": LINKS["identity"],
    "probit": _odds_link(stats.norm),
    "cloglog": _odds_link(stats.gumbel_l),
    "cauchit": _odds_link(stats.cauchy),
    "log": _odds_link(stats.weibull_max(1), np.abs),
    "identity": _odds_link(stats.uniform, lambda e: np.minimum(e, 1 - e)),
}


@dataclass(frozen=True)
class Parameter:
    """One equation. By default its parameter is a free number, whose changes matter from 1 up."""

    equation: str
    typical: tuple
    link: str = "identity"
    links: dict = field(default_factory=lambda: {"identity": LINKS["identity"]})
    bounds: tuple = (-np.inf, np.inf)
    # Outside this range, the curvature at a maximum gives no standard errors.
    regular: tuple = (-np.inf, np.inf)
    # The chance of each number of regressors, and a factor on the size of their slopes.
    terms: tuple = (0.8, 0.2)
    strength: float = 1.0
    intercept: bool = True
    # Whether its changes matter in proportion to the scale.
    by_scale: bool = False
    # The power of the response's unit that it carries.
    power: float = 0


@dataclass(frozen=True)
class Model:
    """`outcome` is "real", "positive", "share", "count", "successes" or "ordered"."""

    family: str
    outcome: str
    twin: object
    parameters: tuple
    limits: tuple
    # 1 is a binary outcome, which is fitted without trials=.
    most_trials: int = 0
    var_weights: bool = False
    # A limit on the left would hide the zeros that an equation of their own needs.
    left_limits: bool = True
    most_rows: int = 3000


CENSORED = (*["whole"] * 3, "censored", "Surv", "Interval")
CONTINUOUS = (*CENSORED, "truncated", "truncated and censored")
DISCRETE, WHOLE = ("whole", "whole", "truncated"), ("whole",)
UP_TO_THREE, UP_TO_TWO, AT_LEAST_ONE = (1 / 4,) * 4, (1 / 3,) * 3, (0, *(1 / 3,) * 3)


def _positive(equation, low, high, **more):
    terms = {"formula": UP_TO_THREE, "scale": UP_TO_TWO}.get(equation, Parameter.terms)
    return Parameter(equation, (low, high), "log", LINKS, (0, np.inf), terms=terms, **more)


def _location(power=0):
    return Parameter(
        "formula", (0.3, 3), links=LINKS, terms=UP_TO_THREE, by_scale=True, power=power
    )


def _model(family, outcome, twin, *parameters, **more):
    limits = {"count": DISCRETE, "successes": DISCRETE}.get(outcome, CONTINUOUS)
    return Model(family, outcome, twin, parameters, **{"limits": limits} | more)


def _shifted(family, twin, *others):
    scale = _positive("scale", 0.1, 2, power=1)
    return _model(family, "real", twin, _location(1), scale, *others, var_weights=True)


def _logged(family, twin, widest, *others):
    scale = _positive("scale", 0.08, widest)
    return _model(family, "positive", OfLog(twin), _location(), scale, *others)


def _box_cox(family, kernel, *others):
    median, scale = _positive("formula", 0.2, 20, power=1), _positive("scale", 0.05, 0.5)
    nu = Parameter("shape", (-1.5, 2))
    return _model(family, "positive", twins.BoxCox(kernel), median, scale, nu, *others)


def _latent(family, latent, **more):
    twin = twins.Binomial(lambda m, s: latent.logcdf(m / s) - latent.logsf(m / s))
    return _model(family, "successes", twin, LATENT, LATENT_SCALE, **more)


def _ordered(family, latent):
    ends = (-2.5, -1.2, -0.4, 0.4, 1.2, 2.5)
    cuts = [Parameter("cut", ends[j : j + 2], terms=(1,), by_scale=True) for j in range(5)]
    location = replace(LATENT, typical=(0, 0), intercept=False)
    return _model(family, "ordered", Ordered(latent), location, LATENT_SCALE, *cuts, limits=WHOLE)


def _with_zeros(keyword, model):
    own_zeros = model.outcome in ("count", "successes") and model.family != "geometric"
    twin = WithZeros(model.twin, len(model.parameters), own_zeros, keyword == "hurdle")
    parameters = (*model.parameters, Parameter(keyword, (-2.5, 0.7), terms=UP_TO_TWO))
    return replace(model, twin=twin, parameters=parameters, left_limits=False)


MEAN, SIZE = _positive("formula", 0.3, 30), _positive("formula", 0.2, 20, power=1)
SHARE = Parameter("formula", (0.15, 0.85), "logit", LINKS, (0, 1), terms=UP_TO_THREE)
CHANCE = Parameter("formula", (-2.5, 1.5), "logit", ODDS_LINKS, terms=UP_TO_THREE)
LATENT = Parameter("formula", (-1, 1), terms=AT_LEAST_ONE, strength=2, by_scale=True)
LATENT_SCALE = replace(_positive("scale", 1, 1), links={"log": LINKS["log"]}, intercept=False)
XI = Parameter("shape", (-0.4, 0.6), regular=(-0.5, np.inf), strength=0.2)
NEARLY_ONE = np.arctanh(0.999)

_PLAIN = [
    _shifted("normal", stats.norm),
    _shifted("logistic", stats.logistic),
    _shifted("t", Scipy(stats.t, lambda m, s, df: (df, m, s)), _positive("shape", 1.2, 30)),
    _shifted("gev", Scipy(stats.genextreme, lambda m, s, xi: (-xi, m, s)), XI),
    _shifted(
        "shash", twins.SinhArcsinh(), Parameter("shape", (-1, 1)), _positive("tail", 0.5, 1.8)
    ),
    _logged("lognormal", stats.norm, 1.2),
    _logged("loglogistic", stats.logistic, 0.7),
    _logged("weibull", stats.gumbel_l, 1.2),
    _logged("gengamma", twins.LogGamma(), 1.0, Parameter("shape", (-1.5, 2), strength=0.5)),
    _box_cox("bccg", stats.norm),
    _box_cox("bct", stats.t, _positive("tail", 2, 30)),
    _model("exponential", "positive", Scipy(stats.expon, lambda m: (0, m)), SIZE),
    _model("gpd", "positive", Scipy(stats.genpareto, lambda s, xi: (xi, 0, s)), SIZE, XI),
    _model(
        "gamma", "positive", twins.Gamma(), SIZE, _positive("scale", 0.1, 1.2), var_weights=True
    ),
    _model(
        "inverse_gaussian",
        "positive",
        Scipy(stats.invgauss, lambda m, s: (m * s**2, 0, s**-2)),
        SIZE,
        _positive("scale", 0.05, 1, power=-0.5),
        var_weights=True,
    ),
    _model(
        "tweedie",
        "positive",
        twins.Tweedie(),
        MEAN,
        _positive("scale", 0.3, 5),
        Parameter("shape", (-1.5, 1.5)),
        most_rows=300,
    ),
    _model("beta", "share", twins.Beta(), SHARE, _positive("scale", 3, 100)),
    _model("poisson", "count", Scipy(stats.poisson), MEAN),
    _model("negbin", "count", twins.NegativeBinomial(), MEAN, _positive("scale", 0.02, 2)),
    _model(
        "geometric",
        "count",
        Scipy(stats.geom, lambda m: (1 / m,)),
        Parameter(
            "formula", (1.3, 10), *ABOVE_ONE, LINKS | ABOVE_ONE, (1, np.inf), terms=UP_TO_THREE
        ),
    ),
    _model("binomial", "successes", twins.Binomial(), CHANCE, most_trials=500),
    _model(
        "betabinomial",
        "successes",
        twins.BetaBinomial(),
        CHANCE,
        _positive("scale", 1, 100),
        most_trials=40,
        most_rows=1000,
    ),
    _latent("probit", stats.norm, most_trials=1, limits=WHOLE),
    _latent("logit", stats.logistic, most_trials=1, limits=WHOLE),
    _ordered("ordered_probit", stats.norm),
    _ordered("ordered_logit", stats.logistic),
]
MODELS = {model.family: model for model in _PLAIN}
MODELS |= {
    "binomial-binary": replace(MODELS["binomial"], most_trials=1, limits=WHOLE),
    "probit-trials": _latent("probit", stats.norm, most_trials=100),
    "logit-trials": _latent("logit", stats.logistic, most_trials=100),
    "select": replace(
        _shifted(
            "normal",
            Selected(),
            Parameter("select", (-0.5, 1.2), terms=AT_LEAST_ONE, strength=2),
            Parameter("rho", (-1.5, 1.5), regular=(-NEARLY_ONE, NEARLY_ONE), terms=(1,)),
        ),
        limits=(*WHOLE * 3, *CENSORED),
        most_rows=1500,
    ),
}
MODELS |= {
    f"{keyword}-{family}": _with_zeros(keyword, MODELS[family])
    for keyword, families in (
        ("zero", "poisson negbin binomial betabinomial weibull"),
        ("hurdle", "poisson negbin binomial geometric gamma lognormal beta"),
    )
    for family in families.split()
}
