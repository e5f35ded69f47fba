"""Random effects, from frame to standard errors, beside gpboost, lme4 and glmmTMB.

Usage: mixed.py [--no-peers] [--no-growth]
"""

import sys
import tempfile
import tracemalloc
from pathlib import Path

import gpboost
import numpy as np
from harness import describe_machine, predictor, regressors, run_r, seconds, show, table, terms

import mlereg

X = terms(5)
# Each case's keywords, its nodes, and gpboost's likelihood if it has the model.
CASES = {
    "slopes": ({"formula": f"y ~ {X} + (1 + x0 || g)"}, None, "gaussian"),
    "correlated": ({"formula": f"y ~ {X} + (1 + x0 | g)"}, None, None),
    "scale": ({"formula": f"y ~ {X} + (1 + x0 | g)", "scale": "~ x1 + x2"}, None, None),
    "crossed": ({"formula": f"z ~ {X} + (1 | a) + (1 | b)"}, None, "gaussian"),
    "logit": ({"formula": f"yes ~ {X} + (1 | g)", "family": "logit"}, 1, "bernoulli_logit"),
    "negbin": ({"formula": f"count ~ {X} + (1 | g)", "family": "negbin"}, 1, "negative_binomial"),
    "logit-default": ({"formula": f"yes ~ {X} + (1 | g)", "family": "logit"}, None, None),
    "location-scale": ({"formula": f"v ~ {X} + (1 | g)", "scale": "~ x1 + (1 | g)"}, None, None),
}


def grouped(rows):
    """Return rows in no order, with 20 in a level of g; of 100,000, a has 3,000 and b 1,000."""
    data, generator = regressors(rows, 5, seed=61), np.random.default_rng(62)
    sizes = {
        "g": max(rows // 20, 18),
        "a": max(rows * 3 // 100, 18),
        "b": min(max(rows // 100, 6), 1000),
    }
    g, a, b = (generator.integers(size, size=rows) for size in sizes.values())
    level, slope, spread = generator.normal(size=(3, sizes["g"]))[:, g]
    fixed = predictor(data, 5, 0.6)
    mean, crossed = fixed + 0.7 * level, [generator.normal(size=sizes[name]) for name in "ab"]
    return data.assign(
        g=g,
        a=a,
        b=b,
        y=generator.normal(mean + 0.4 * slope * data.x0, np.exp(0.2 * (data.x1 - 1))),
        z=generator.normal(fixed + 0.7 * crossed[0][a] + 0.5 * crossed[1][b]),
        v=generator.normal(mean, np.exp(0.2 * data.x1 + 0.3 * spread)),
        yes=(generator.logistic(mean) > 0) * 1,
        count=generator.negative_binomial(2, 1 / (1 + np.exp(mean) / 2)),
    )


def fit(case, data):
    keywords, nodes, _ = CASES[case]
    found = mlereg.regression(data=data, **keywords).fit(quadrature=nodes)
    return found.llf, found.bse


def by_gpboost(case, data):
    keywords, _, likelihood = CASES[case]
    slopes = {"group_rand_coef_data": data[["x0"]], "ind_effect_group_rand_coef": [1]}
    model = gpboost.GPModel(
        group_data=data[["a", "b"] if case == "crossed" else ["g"]].to_numpy(),
        likelihood=likelihood,
        **slopes if case == "slopes" else {},
    )
    design = data[X.split(" + ")].assign(one=1.0)
    model.fit(y=data[keywords["formula"].split()[0]].to_numpy(float), X=design)
    return -model.get_current_neg_log_likelihood(), model.get_coef(std_err=True)


def beside_peers(sizes, folder):
    header = ["case", "rows", "mlereg", "fastest peer", "times faster", "llf less the peer's"]
    row = table("Random effects", header)
    for rows in sizes:
        data, peers = grouped(rows), {case: [] for case in CASES}
        if "--no-peers" not in sys.argv:
            data.to_csv(folder / "data.csv", index=False)
            for case, name, time, llf in run_r("mixed.R", folder / "data.csv"):
                peers[case].append((float(time), name, float(llf)))
            for case in (case for case in CASES if CASES[case][2]):
                time = seconds(lambda frame, case=case: by_gpboost(case, frame), data)
                peers[case].append((time, "gpboost", by_gpboost(case, data)[0]))
        for case in CASES:
            ours, beside = seconds(lambda frame, case=case: fit(case, frame), data), ["-"] * 3
            for time, name, llf in sorted(peers[case])[:1]:
                beside = (
                    f"{name}, {show(time)}",
                    f"{time / ours:.1f}",
                    f"{fit(case, data)[0] - llf:.0e}",
                )
            row(case, f"{rows:,}", show(ours), *beside)


def growth(sizes):
    row = table("Growth", ["case", "rows", "time", "peak memory"])
    for case in ("correlated", "logit-default"):
        for rows in sizes:
            data = grouped(rows)
            time = seconds(lambda frame, case=case: fit(case, frame), data)
            tracemalloc.start()
            fit(case, data)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            row(case, f"{rows:,}", show(time), f"{peak / 1e6:.0f} MB")


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as place:
        beside_peers([180, 100_000], Path(place))
    if "--no-growth" not in sys.argv:
        growth([100_000, 1_000_000])
