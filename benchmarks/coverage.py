"""Seeded simulations of how often 95% intervals cover, and 5% tests reject.

Usage: coverage.py [REPLICATIONS]
"""

import sys

import numpy as np
import pandas as pd
from harness import table

import mlereg

TRUTH = pd.Series({"Intercept": 1.0, "x": 0.5, "scale_Intercept": 0.2, "scale_x": 0.3})
SLOPES = ["x", "scale_x"]


def fit_to(x, noise, slope=TRUTH.scale_x):
    y = TRUTH.Intercept + TRUTH.x * x + np.exp(TRUTH.scale_Intercept + slope * x) * noise
    return mlereg.regression("y ~ x", {"x": x, "y": y}, scale="x").fit()


def covers(interval):
    return ((interval[0] <= TRUTH[interval.index]) & (TRUTH[interval.index] <= interval[1]))[SLOPES]


def intervals(generator, rows=1000):
    x, groups = generator.normal(size=rows), np.arange(rows) // 5
    normal = fit_to(x, generator.normal(size=rows))
    shared = generator.normal(size=(2, rows // 5))[:, groups]
    clustered = fit_to(*(np.sqrt(0.5) * (shared + generator.normal(size=(2, rows)))))
    skewed = fit_to(x, (generator.gamma(4, size=rows) - 4) / 2)
    return {
        "normal errors, Wald": covers(normal.conf_int()),
        "normal errors, profile": covers(normal.conf_int(cols=SLOPES, method="profile")),
        "200 clusters, cluster": covers(
            clustered.get_robustcov_results("cluster", groups=groups).conf_int()
        ),
        "200 clusters, nonrobust": covers(clustered.conf_int()),
        "gamma(4) errors, HC1": covers(skewed.get_robustcov_results("HC1").conf_int()),
        "gamma(4) errors, nonrobust": covers(skewed.conf_int()),
    }


def rejections(generator, rows=1000):
    fit = fit_to(generator.normal(size=rows), (generator.gamma(4, size=rows) - 4) / 2, slope=0.0)
    return fit.test_heteroskedasticity().pvalue < 0.05


def new_observations(generator, rows=200):
    x = generator.uniform(-3, 3, rows + 300)
    fit, new = fit_to(x[:rows], generator.normal(size=rows)), x[rows:]
    y = generator.normal(
        TRUTH.Intercept + TRUTH.x * new, np.exp(TRUTH.scale_Intercept + TRUTH.scale_x * new)
    )
    ends = fit.get_prediction({"x": new}).summary_frame()
    return ((ends.obs_ci_lower < y) & (y < ends.obs_ci_upper)).groupby((new + 3) // 2).mean()


if __name__ == "__main__":
    count, generator = int(sys.argv[1]) if sys.argv[1:] else 4000, np.random.default_rng(61)
    runs = [intervals(generator) for _ in range(count)]
    row = table(
        f"Coverage at 1,000 rows, {count:,} samples",
        ["errors and interval", "mean's slope", "scale's slope"],
    )
    for name in runs[0]:
        row(name, *(f"{share:.1%}" for share in np.mean([run[name] for run in runs], axis=0)))
    for title, simulation, labels in (
        ("Rejections of a true constant scale, gamma(4) errors", rejections, None),
        (
            "New observations covered at 200 rows, by third of x",
            new_observations,
            ["low", "middle", "high"],
        ),
    ):
        shares = pd.DataFrame([simulation(generator) for _ in range(count)]).mean()
        table(title, labels or list(shares.index))(*(f"{share:.1%}" for share in shares))
