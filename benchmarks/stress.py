"""Seeded random normal problems, each judged by scipy on a likelihood written anew.

Usage: stress.py [COUNT [FIRST_SEED]]
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy import optimize

import mlereg


def problem(seed):
    """Return standardised data, the same in wild units, and the model."""
    generator = np.random.default_rng(seed)
    n, link = (
        int(np.exp(generator.uniform(np.log(15), np.log(5000)))),
        ("log", "identity")[seed % 2],
    )
    p, q = generator.integers(0, 4), generator.integers(1, 3)
    draws = [
        generator.normal,
        generator.uniform,
        generator.lognormal,
        lambda size: generator.permutation(size) % 3 == 0,
    ]
    x = np.column_stack([draws[i](size=n) for i in generator.integers(4, size=3)])
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    sigma = np.exp(np.clip(x[:, :q] @ generator.normal(0, 0.5, q), -4, 4))
    noise = generator.standard_t(generator.choice([1.5, 3, 10, 1000]), n)
    y = x[:, :p] @ generator.normal(size=p) + sigma * noise
    y = (y - y.mean()) / y.std()
    units, shifts = (
        10 ** generator.uniform(-8, 8, 4),
        generator.normal(size=4) * 10 ** generator.uniform(-1, 4, 4),
    )
    data = pd.DataFrame((np.column_stack([x, y]) + shifts) * units, columns=["a", "b", "c", "y"])
    model = mlereg.regression(
        " + ".join(["y ~ 1", *"abc"[:p]]), data, scale=" + ".join("abc"[:q]), scale_link=link
    )
    ones = np.ones((n, 1))
    return (
        model,
        Judge(y, np.hstack([ones, x[:, :p]]), np.hstack([ones, x[:, :q]]), link),
        units[-1],
        shifts[-1],
    )


class Judge:
    """The negative log-likelihood in standard units."""

    def __init__(self, y, x, z, link):
        self.y, self.x, self.z, self.log = y, x, z, link == "log"

    def sigma(self, point):
        linear = self.z @ point[self.x.shape[1] :]
        return np.exp(linear) if self.log else linear

    def loss(self, point):
        sigma = self.sigma(point)
        if not (sigma > 0).all():
            return np.inf, np.zeros(len(point))
        z = (self.y - self.x @ point[: self.x.shape[1]]) / sigma
        slope = np.append(
            -(z / sigma) @ self.x, ((1 - z * z) / (1 if self.log else sigma)) @ self.z
        )
        return np.sum(np.log(sigma) + z * z / 2), slope

    def is_interior_maximum(self, point):
        sigma = self.sigma(point)
        if not sigma.min() > 1e-12:
            return False
        z, rate = (self.y - self.x @ point[: self.x.shape[1]]) / sigma, 1 if self.log else 1 / sigma
        a, b = self.x.T / sigma, self.z.T * rate
        # In the basis of the expected information, so that a tiny sigma loses no digits.
        a, b = np.linalg.qr(a.T)[0], np.linalg.qr(b.T)[0]
        slope, cross = np.append(z @ a, (z * z - 1) @ b), (a.T * 2 * z) @ b
        bend = (b.T * (2 * z * z if self.log else 3 * z * z - 1)) @ b
        hessian = np.block([[np.eye(a.shape[1]), cross], [cross.T, bend]])
        return np.linalg.eigvalsh(hessian)[0] > 0 and slope @ np.linalg.solve(hessian, slope) < 1e-6

    def best(self, seed):
        """Return the lowest loss at an interior maximum, by BFGS from eight starts."""
        generator, found = np.random.default_rng(seed), [np.inf]
        coefficients = np.linalg.lstsq(self.x, self.y, rcond=None)[0]
        sd = np.std(self.y - self.x @ coefficients)
        centre = np.concatenate(
            [coefficients, [np.log(sd) if self.log else sd], np.zeros(self.z.shape[1] - 1)]
        )
        for attempt in range(8):
            start = centre + 0.3 * sd * generator.normal(size=len(centre)) * (attempt > 0)
            if np.isfinite(self.loss(start)[0]):
                end = optimize.minimize(
                    self.loss, start, jac=True, method="BFGS", options={"gtol": 1e-7}
                )
                found += [end.fun] * bool(self.is_interior_maximum(end.x))
        return min(found)

    def point_of(self, mean, sigma):
        pairs = (self.x, mean), (self.z, np.log(sigma) if self.log else sigma)
        return np.concatenate([np.linalg.lstsq(*pair, rcond=None)[0] for pair in pairs])


def verdict(seed):
    model, judge, unit, shift = problem(seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            fit = model.fit()
    except mlereg.FitError:
        missed = np.isfinite(judge.best(seed))
        return (
            "FAULT: FitError where scipy finds a maximum"
            if missed
            else "FitError, and scipy finds no maximum"
        )
    except Exception as error:
        return f"FAULT: {type(error).__name__}"
    point = judge.point_of(fit.predict() / unit - shift, fit.predict(which="sd") / unit)
    if not judge.is_interior_maximum(point):
        return "FAULT: not a maximum"
    return (
        "FAULT: scipy finds a higher maximum"
        if judge.best(seed) < judge.loss(point)[0] - 1e-5
        else "confirmed maximum"
    )


if __name__ == "__main__":
    count, first = [*map(int, sys.argv[1:]), *[2000, 0][len(sys.argv) - 1 :]]
    warnings.simplefilter("ignore")
    verdicts = {seed: verdict(seed) for seed in range(first, first + count)}
    for name, times in Counter(verdicts.values()).most_common():
        seeds = [
            seed for seed, each in verdicts.items() if each == name and name.startswith("FAULT")
        ]
        print(f"{times:>6}  {name}", *seeds[:40])
    sys.exit(any(name.startswith("FAULT") for name in verdicts.values()))
