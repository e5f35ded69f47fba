"""Coverage of the default 95% intervals with fe(), in 300 groups whose effects follow x.

Usage: short_groups.py [REPLICATES [MODEL ...]]
"""

import sys
import warnings
from multiprocessing import Pool

import numpy as np
import pandas as pd
from harness import table

import mlereg

GROUPS, LENGTHS = 300, (2, 3, 5, 10, 20)
TRUE = {"x": 0.5, "scale_z": 0.3}


def survival(m, s, g):
    time, end = np.exp(m) * g.weibull(1.5 / s), g.exponential(4, len(m))
    return {"y": np.minimum(time, end), "event": time < end}


# From the location's predictor and a spread near 1 to the response, and the model's keywords.
MODELS = {
    "normal": (lambda m, s, g: g.normal(m, s), {}),
    "lognormal": (lambda m, s, g: g.lognormal(m, s / 2), {"family": "lognormal"}),
    "gamma": (lambda m, s, g: g.gamma(3 / s**2, np.exp(m) * s**2 / 3), {"family": "gamma"}),
    "poisson": (lambda m, s, g: g.poisson(np.exp(m + 1)), {"family": "poisson", "scale": None}),
    "negbin": (
        lambda m, s, g: g.negative_binomial(2 / s, 1 / (1 + np.exp(m + 1.5) * s / 2)),
        {"family": "negbin"},
    ),
    "logit": (lambda m, s, g: g.logistic(m, s) > 0, {"family": "logit"}),
    "probit": (lambda m, s, g: g.normal(m, s) > 0, {"family": "probit"}),
    "ordered": (
        lambda m, s, g: np.digitize(g.normal(m, s), [-1, 0, 1]),
        {"family": "ordered_probit"},
    ),
    "tobit": (lambda m, s, g: g.normal(m + 0.3, s), {"censor": (0, None)}),
    "survival": (survival, {"family": "weibull", "formula": "Surv(y, event) ~ x + fe(g)"}),
    "scale-effects": (lambda m, s, g: g.normal(m, s), {"scale": "~ z + fe(g)"}),
}


def replicate(name, length, seed):
    """Return whether each interval covers; or the error's class, for a refusal."""
    generator, (draw, keywords) = np.random.default_rng([seed, length]), MODELS[name]
    groups = np.repeat(np.arange(GROUPS), length)
    effects = generator.normal(0, 0.5, GROUPS)[groups]
    x, z = generator.normal(effects), generator.normal(size=len(groups))
    y = draw(TRUE["x"] * x + effects, np.exp(TRUE["scale_z"] * z), generator)
    data = pd.DataFrame({"g": groups, "x": x, "z": z} | (y if isinstance(y, dict) else {"y": y}))
    keywords = {"formula": "y ~ x + fe(g)", "scale": "~ z"} | keywords
    try:
        with warnings.catch_warnings(action="ignore"):
            ends = mlereg.regression(data=data, **keywords).fit().conf_int()
    except (mlereg.DataError, mlereg.FitError) as error:
        return type(error)
    return [ends[0][k] <= TRUE[k] <= ends[1][k] for k in TRUE if k in ends.index]


def cell(results):
    covered = [each for each in results if isinstance(each, list)]
    if not covered:
        return "no maximum" if mlereg.FitError in results else "refused"
    lost = len(results) - len(covered)
    shares = " / ".join(f"{100 * share:.1f}" for share in np.mean(covered, axis=0))
    return shares + f" ({lost} refused)" * bool(lost)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 400
    row = table(
        "Coverage in per cent: location / scale", ["model", *(f"{n} rows" for n in LENGTHS)]
    )
    with Pool() as pool:
        for name in sys.argv[2:] or MODELS:
            tasks = ([(name, length, seed) for seed in range(count)] for length in LENGTHS)
            row(name, *(cell(pool.starmap(replicate, each)) for each in tasks))
