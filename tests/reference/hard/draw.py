"""Write the hard cases beside this script. Run: python tests/reference/hard/draw.py

A case is hard for its exact values, and NumPy's generators may change, so a file that exists is
left alone.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import default_rng
from scipy import optimize, stats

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

    peaks = []
    for kind, seed, n, errors, scale, link in SEVERAL_ENDS:
        generator = default_rng(seed)
        x, z = generator.normal(size=(2, n))
        error = generator.normal(size=n) if errors == "normal" else generator.standard_t(2, n)
        data = pd.DataFrame({"x": x, "z": z, "y": 1 + x + np.exp(0.5 * z) * error}).round(3)
        yield f"{kind}-{seed}", data
        peaks.append((f"{kind}-{seed}", scale, link, highest_peak(data, scale, link)))
    yield "peaks", pd.DataFrame(peaks, columns=["name", "scale", "link", "llf"])


def highest_peak(data, scale, link):
    """Return the highest stationary end of scipy's climbs for y ~ x; a spike is not stationary."""
    x, y = data.x.to_numpy(), data.y.to_numpy()
    design = np.column_stack([np.ones(len(data)), data[scale.split(" + ")]])

    def loss(params):
        sigma = np.exp(design @ params[2:]) if link == "log" else design @ params[2:]
        if not sigma.min() > 0:
            return 1e10
        return -stats.norm.logpdf(y, params[0] + params[1] * x, sigma).sum()

    generator, peaks = default_rng(0), []
    for _ in range(40):
        start = generator.normal(1, 1, 2 + design.shape[1])
        start[3:] -= 1
        if link == "identity":
            start[2] = 0.5 + np.abs(design[:, 1:] @ start[3:]).max()
        with np.errstate(all="ignore"):
            end = optimize.minimize(loss, start, jac="3-point", options={"maxiter": 100})
        if np.abs(end.jac).max() < 1e-3 and end.fun < 1e10:
            peaks.append(-end.fun)
    return round(max(peaks), 7)


# The usual starts end in a spike, or on a lower peak; about half of all scattered starts do better.
SEVERAL_ENDS = [
    ("spike", 179, 18, "normal", "x + z", "identity"),
    ("spike", 612, 10, "normal", "z", "identity"),
    ("spike", 164, 14, "t", "x + z", "identity"),
    ("spike", 283, 20, "t", "x", "identity"),
    ("lower", 1393, 12, "normal", "x + z", "log"),
    ("lower", 4508, 12, "t", "x + z", "log"),
    ("lower", 6825, 10, "t", "x + z", "log"),
    ("lower", 7641, 12, "t", "x + z", "log"),
]

for name, columns in cases():
    path = Path(__file__).with_name(f"{name}.csv")
    if not path.exists():
        pd.DataFrame(columns).to_csv(path, index=False)
