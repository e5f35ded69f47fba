"""Every family with 10 + 5 regressors, beside the fastest peer that is installed.

Usage: families.py [CASE ...]. RSCRIPT names the R to use.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import statsmodels.formula.api as smf
from harness import (
    describe_machine,
    peer_seconds,
    predictor,
    regressors,
    run_r,
    seconds,
    show,
    table,
    terms,
)
from normal import pypi_gamlss
from scipy.special import expit

import mlereg

# From the location's predictor, a spread near 1 and a generator, to the response.
DRAWS = {
    "normal": lambda m, s, g: g.normal(m, s),
    "logistic": lambda m, s, g: g.logistic(m, s),
    "t": lambda m, s, g: m + s * g.standard_t(5, len(m)),
    "lognormal": lambda m, s, g: g.lognormal(m, s / 2),
    "loglogistic": lambda m, s, g: np.exp(g.logistic(m, s / 3)),
    "weibull": lambda m, s, g: np.exp(m) * g.weibull(2 / s),
    "gamma": lambda m, s, g: g.gamma(4 / s**2, np.exp(m) * s**2 / 4),
    "negbin": lambda m, s, g: g.negative_binomial(2 / s, 1 / (1 + np.exp(m + 1) * s / 2)),
    "beta": lambda m, s, g: g.beta(expit(m) * 20 * s, expit(-m) * 20 * s).clip(1e-9, 1 - 1e-9),
    "probit": lambda m, s, g: (g.normal(2 * m, s) > 0) * 1,
    "logit": lambda m, s, g: (g.logistic(3 * m, s) > 0) * 1,
    "exponential": lambda m, s, g: g.exponential(np.exp(m)),
    "poisson": lambda m, s, g: g.poisson(np.exp(m + 1)),
    "geometric": lambda m, s, g: g.geometric(expit(-m)),
    "tobit": lambda m, s, g: g.normal(m + 0.5, s).clip(0),
    "survival": lambda m, s, g: np.exp(m) * g.weibull(2 / s),
}
OPTIONS = {"tobit": {"family": "normal", "censor": (0, None)}, "survival": {"family": "weibull"}}
PYPI = {
    "normal": "NO",
    "logistic": "LO",
    "t": "TF",
    "lognormal": "LOGNO",
    "weibull": "WEI",
    "gamma": "GA",
    "negbin": "NBI",
    "beta": "BE",
    "poisson": "PO",
}


# A name that ends in * fits a constant scale, which is an easier model.
STATSMODELS = {
    "probit": ("statsmodels*", lambda f, d: smf.probit(f, d).fit(disp=0).bse),
    "logit": ("statsmodels*", lambda f, d: smf.logit(f, d).fit(disp=0).bse),
    "poisson": ("statsmodels", lambda f, d: smf.poisson(f, d).fit(disp=0).bse),
}


def compare(case, rows, folder):
    data, generator = regressors(rows, 10, seed=31), np.random.default_rng(32)
    data["y"] = DRAWS[case](predictor(data, 10, 0.5), np.exp(predictor(data, 5, 0.25)), generator)
    formula = ours = f"y ~ {terms(10)}"
    scale = "~ 1" if case in ("exponential", "poisson", "geometric") else f"~ {terms(5)}"
    if case == "survival":
        end = generator.exponential(3, rows)
        data, ours = (
            data.assign(event=(data.y < end) * 1, y=np.minimum(data.y, end)),
            f"Surv(y, event) ~ {terms(10)}",
        )
    data.to_csv(folder / "data.csv", index=False)
    peers = {
        f"R {name}": float(time)
        for name, time, _ in run_r("families.R", folder / "data.csv", case, formula, scale, 15)
        if time != "NaN"
    }
    if case in PYPI:
        try:
            peers["PyPI gamlss"] = peer_seconds(
                lambda d: pypi_gamlss(d, formula, scale, PYPI[case]), data, 12
            )
        except (ImportError, AttributeError) as error:
            print(f"PyPI gamlss skipped: {error}", file=sys.stderr)
    if case in STATSMODELS:
        name, fit = STATSMODELS[case]
        peers[name] = seconds(lambda d: fit(formula, d), data, 0.7)
    options, fastest = (
        OPTIONS.get(case, {"family": case}),
        min(peers, key=peers.get, default="none"),
    )
    # Against a peer that has no scale formula, time the same, easier model as well.
    times = [
        seconds(
            lambda d, s=each: mlereg.regression(ours, d, scale=s, **options).fit().bse, data, 0.7
        )
        for each in [scale, *["~ 1"] * fastest.endswith("*")]
    ]
    peer = peers.get(fastest, np.nan)
    return (
        " / ".join(map(show, times)),
        f"{show(peer)}, {fastest}",
        " / ".join(f"{peer / each:.1f}" for each in times),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    describe_machine()
    row = table(
        "Families",
        [
            "case",
            "2,000 rows",
            "fastest peer",
            "times faster",
            "100,000 rows",
            "fastest peer",
            "times faster",
        ],
    )
    with tempfile.TemporaryDirectory() as folder:
        for case in sys.argv[1:] or DRAWS:
            row(case, *compare(case, 2_000, Path(folder)), *compare(case, 100_000, Path(folder)))
