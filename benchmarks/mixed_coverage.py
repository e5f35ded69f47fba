"""How often default 95% intervals cover, with 100 groups that have random effects.

Usage: mixed_coverage.py [SAMPLES]
"""

import sys
from multiprocessing import Pool

import numpy as np
import pandas as pd
from harness import table

import mlereg

TRUTH = {"x": 0.5, "w": 0.3, "scale_x": 0.2, "scale_w": -0.2, "sd(Intercept | g)": 0.8}
CASES = {
    "location and scale": ("y ~ x + w + (1 | g)", {"scale": "~ x + w + (1 | g)"}),
    "random slopes": ("sloped ~ x + w + (1 + x | g)", {"scale": "~ x + w"}),
    "logit": ("yes ~ x + w + (1 | g)", {"family": "logit"}),
    "negbin": ("count ~ x + w + (1 | g)", {"family": "negbin", "scale": "~ x + w"}),
}


def covered(task):
    """x varies within the groups of 8 rows, and w only between them."""
    (formula, keywords), generator = CASES[task[0]], np.random.default_rng([71, task[1]])
    g = np.repeat(np.arange(100), 8)
    (w, level, slope, spread), x = generator.normal(size=(4, 100))[:, g], generator.normal(size=800)
    mean, scale = 0.5 * x + 0.3 * w + 0.8 * level, 0.2 * x - 0.2 * w
    data = pd.DataFrame({"g": g, "x": x, "w": w}).assign(
        y=generator.normal(mean, np.exp(scale + 0.4 * spread)),
        sloped=generator.normal(mean + 0.4 * slope * x, np.exp(scale)),
        yes=(generator.logistic(mean) > 0) * 1,
        count=generator.poisson(generator.gamma(2 / np.exp(scale), np.exp(1 + mean + scale) / 2)),
    )
    fit = mlereg.regression(formula, data, **keywords).fit()
    ends = fit.conf_int(cols=[name for name in TRUTH if "scale" in keywords or "scale" not in name])
    truth = pd.Series(TRUTH)[ends.index]
    return (ends[0] <= truth) & (truth <= ends[1])


if __name__ == "__main__":
    samples = int(sys.argv[1]) if sys.argv[1:] else 1000
    row = table("Coverage with random effects", ["model", *(x.replace("|", r"\|") for x in TRUTH)])
    with Pool() as pool:
        for case in CASES:
            shares = pd.DataFrame(pool.map(covered, [(case, i) for i in range(samples)])).mean()
            row(case, *(f"{shares[name]:.1%}" if name in shares else "-" for name in TRUTH))
