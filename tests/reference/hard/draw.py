"""Write the hard cases beside this script. Run: python tests/reference/hard/draw.py

A case is hard for its exact values, and NumPy's generators may change, so a file that exists is
left alone.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import default_rng
from scipy import stats

import mlereg


def cases():
    x = np.linspace(-9, -3, 82)
    yield "polynomial", {"x": x, "y": np.sin(x) + 0.01 * default_rng(0).normal(size=82)}
    yield "three-groups", {"g": np.repeat([0, 1, 2], 50), "error": default_rng(1).normal(size=150)}

    generator = default_rng(2)
    x = generator.uniform(-1, 1, 500)
    yield "six-orders", {"x": x, "y": 1 + x + np.exp(7 * x) * generator.normal(size=500)}

    turnout = mlereg.load_turnout()
    rows = {f"sample{seed}": turnout.sample(30, random_state=seed).index for seed in range(30)}
    yield "turnout-rows", rows

    generator = default_rng(0)
    x = generator.normal(size=300)
    yield "light-tails", {"x": x, "y": x + generator.uniform(-1, 1, 300)}
    yield "overdispersed", {"c": default_rng(0).negative_binomial(2, 0.3, 100)}
    yield "zipf", {f"c{seed}": default_rng(seed).zipf(2.5, 300) for seed in [*range(1, 8), 17, 25]}

    generator = default_rng(5)
    x = generator.normal(size=40_000)
    rare = generator.choice(40_000, 5, replace=False)
    y = x + generator.standard_t(4, 40_000)
    y[rare[0]] += 100
    yield "rare-level", {"row": rare, "x": x[rare], "y": y[rare]}

    yield "beta-single-row", {"y": default_rng(1).beta(5, 5, 50), "g": ["r"] + 49 * ["a"]}

    for seed in (37, 121):
        generator = default_rng(seed)
        n = int(generator.choice([40, 100, 300]))
        x, z = generator.normal(size=(2, n))
        y = generator.poisson(np.exp(1 + 0.3 * x) * generator.gamma(20, 0.05, n))
        yield f"nearly-poisson-{seed}", {"x": x, "z": z, "y": y}

    generator = default_rng(0)
    counts = generator.binomial(6, 0.4, 300)
    yield "underdispersed", {"c": counts, "z": generator.uniform(size=300)}

    for seed in range(2):
        yield f"uniform-{seed}", {"y": default_rng(seed).uniform(size=60)}
    for seed in (1, 11, 20):
        yield f"laplace-{seed}", {"y": stats.laplace.rvs(size=6, random_state=seed)}

    for name, (seed, n) in SEVERAL_PEAKS.items():
        x, z, error = default_rng(seed).normal(size=(3, n))
        yield name, pd.DataFrame({"x": x, "z": z, "y": 1 + x + np.exp(0.5 * z) * error}).round(3)


SEVERAL_PEAKS = {}

for name, columns in cases():
    path = Path(__file__).with_name(f"{name}.csv")
    if not path.exists():
        pd.DataFrame(columns).to_csv(path, index=False)
