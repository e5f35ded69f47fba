"""Seeded samples that are built to have several peaks, judged as in stress.py.

Usage: peaks.py [FIRST_SEED]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import table
from judge import Judge
from models import MODELS

import mlereg


def plain_judge(name, designs, y):
    model, ones = MODELS[name], np.ones(len(y))
    offsets, trials = [0.0] * len(designs), [ones] * model.most_trials
    return Judge(model.twin, model.parameters, designs, offsets, y, y, ones, constants=trials)


def bad_leverage(generator, rows):
    """Return a t regression with 5% to 20% of bad leverage points, and a start at the truth."""
    columns = generator.choice([1, 1, 2, 5, 10])
    x, slopes = generator.normal(size=(rows, columns)), generator.normal(size=columns)
    slopes *= generator.choice([0.3, 1, 3])
    y = 1 + x @ slopes + generator.normal(size=rows)
    count = int(rows * generator.choice([0.05, 0.1, 0.15, 0.2, 0.2]))
    bad = generator.permutation(rows)[:count] if generator.integers(2) else np.arange(count)
    spread = generator.choice([0.1, 1, 5])
    x[bad, 0] = generator.normal(generator.choice([4, 10, 100]), spread, count)
    y[bad] = generator.normal(generator.choice([-100, -30, -10, 0, 20]), spread, count)
    data, ones = pd.DataFrame(x).add_prefix("x"), np.ones((rows, 1))
    model = mlereg.regression(f"y ~ {' + '.join(data)}", data.assign(y=y), family="t")
    judge = plain_judge("t", [np.hstack([ones, x]), ones, ones], y)
    return model, judge, [np.r_[1, slopes, 0, 0.3]]


def weak_mean(generator, rows):
    """Return a logit whose mean is weak and whose scale varies, and starts over that slope."""
    x, z = generator.normal(size=(2, rows))
    z = z if generator.integers(3) else x
    level, slope = generator.uniform(0, 0.3, 2) * [generator.integers(2), 1]
    y = 1.0 * (level + slope * x + np.exp(0.3 * z) * generator.logistic(size=rows) > 0)
    model = mlereg.regression("y ~ x", {"x": x, "y": y, "z": z}, scale="z", family="logit")
    judge = plain_judge("logit", [np.c_[np.ones(rows), x], z[:, None]], y)
    slopes = (-3, -1.5, -0.5, 0.5, 1.5, 3)
    return model, judge, [np.array([a, a, slope]) for a in (-0.02, 0.02) for slope in slopes]


def misses(draw, rows, seeds):
    """Count the samples in which the judge finds a peak that the fit does not reach."""
    count = 0
    for seed in seeds:
        model, judge, starts = draw(np.random.default_rng(seed), rows)
        try:
            llf = model.fit().llf
        except mlereg.FitError:
            llf = -np.inf
        count += judge.search(starts).peak > llf + 1e-4
    return count


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    first = int(sys.argv[1]) if sys.argv[1:] else 0
    row = table("Several peaks", ["samples", "rows", "seeds", "highest peak missed"])
    for name, draw, rows, count in (
        ("t, up to 20% bad leverage points", bad_leverage, 100, 500),
        ("the same", bad_leverage, 100_000, 40),
        ("logit with a weak mean and a scale formula", weak_mean, 500, 200),
    ):
        row(name, f"{rows:,}", count, misses(draw, rows, range(first, first + count)))
