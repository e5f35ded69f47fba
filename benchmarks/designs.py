"""Surveys and few clusters: cost at a million rows, then coverage and size.

Usage: designs.py speed | designs.py coverage [SAMPLES]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import describe_machine, run_r, seconds, show, table
from scipy import special

import mlereg

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4"
DESIGN = {"strata": "stratum", "psu": "unit"}
# Each tests `policy`, which is constant within clusters and has no effect.
CASES = {
    "mean's slope": ({"formula": "y ~ x + policy"}, "policy"),
    "scale slope": ({"formula": "v ~ x", "scale": "~ policy"}, "scale_policy"),
    "logit": ({"formula": "yes ~ x + policy", "family": "logit"}, "policy"),
}


def speed(file):
    generator, rows = np.random.default_rng(91), 1_000_000
    x, unit = generator.normal(size=(5, rows)), generator.integers(0, 2000, rows)
    data = pd.DataFrame({f"x{i}": each for i, each in enumerate(x)}).assign(
        y=generator.normal(x.sum(axis=0) / 5 + generator.normal(size=2000)[unit]),
        w=generator.uniform(1, 9, rows),
        unit=unit,
        stratum=unit % 100,
        state=unit % 50,
    )

    def survey(frame):
        model = mlereg.regression(FORMULA, frame, prob_weights="w")
        return model.fit(cov_type="survey", cov_kwds=DESIGN).bse

    row = table("Beyond the fit", ["family", "fit", "survey", "HC3", "wild_test"])
    for family, frame in (("normal", data), ("logit", data.assign(y=(data.y > 0) * 1))):

        def fit(frame, family=family):
            return mlereg.regression(FORMULA, frame, family=family).fit()

        base, done = seconds(lambda own, fit=fit: fit(own).bse, frame), fit(frame)
        calls = (
            lambda _, done=done: done.get_robustcov_results("survey", **DESIGN).bse,
            lambda _, done=done: done.get_robustcov_results("HC3").bse,
            lambda _, done=done: done.wild_test("x0 = 0.2", "state", seed=1),
        )
        row(family, show(base), *(f"{seconds(call, frame) / base:.1f} fits" for call in calls))
    data.to_csv(file, index=False)
    row = table("Survey", ["mlereg", "svyglm", "times faster", "ratio of errors"])
    for time, error in run_r("designs.R", file):
        ours, ratio = seconds(survey, data), survey(data)["x0"] / float(error)
        row(show(ours), show(float(time)), f"{float(time) / ours:.0f}", f"{ratio:.7f}")


def sample(generator, clusters):
    g = np.repeat(np.arange(clusters), np.geomspace(20, 160, clusters).astype(int))
    policy, shock = generator.normal(size=(2, clusters))[:, g]
    x, noise = generator.normal(size=(2, len(g)))
    return pd.DataFrame({"g": g, "x": x, "policy": policy}).assign(
        y=x + 0.5 * shock + noise,
        v=x + np.exp(0.25 * shock) * noise,
        yes=generator.binomial(1, special.expit(0.5 * x + 0.6 * shock)),
    )


def judged(data, case, generator):
    """Return whether the two intervals cover zero, and whether the wild test rejects it."""
    keywords, name = CASES[case]
    fit = mlereg.regression(data=data, **keywords).fit()
    kinds = ("cluster", "jackknife")
    covers = [fit.get_robustcov_results(kind, groups="g").pvalues[name] > 0.05 for kind in kinds]
    return *covers, fit.wild_test(f"{name} = 0", "g", nrep=999, seed=generator).pvalue <= 0.05


def coverage(samples):
    generator = np.random.default_rng(92)
    header = ["case", "clusters", "cluster covers", "jackknife covers", "wild_test rejects"]
    row = table(f"{samples:,} samples", header)
    for case in CASES:
        for clusters in (6, 10, 30):
            with warnings.catch_warnings(action="ignore"):
                found = [
                    judged(sample(generator, clusters), case, generator) for _ in range(samples)
                ]
            row(case, str(clusters), *(f"{share:.1%}" for share in np.mean(found, axis=0)))


if __name__ == "__main__":
    describe_machine()
    if sys.argv[1:2] == ["coverage"]:
        coverage(int(sys.argv[2]) if sys.argv[2:] else 1000)
    else:
        with tempfile.TemporaryDirectory() as folder:
            speed(Path(folder) / "data.csv")
