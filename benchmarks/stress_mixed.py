"""Seeded random problems with random effects, judged by an integral on a fine grid.

Usage: stress_mixed.py [COUNT [FIRST_SEED]].
It exits with 1 on a wrong answer or a foreign exception.
"""

import sys
import time
import warnings
from collections import defaultdict
from multiprocessing import Pool

import numpy as np
import pandas as pd
from scipy import special, stats

import mlereg

# For each family, the frozen distribution at a location and a log scale.
FAMILIES = {
    "normal": lambda m, s: stats.norm(m, np.exp(s)),
    "logistic": lambda m, s: stats.logistic(m, np.exp(s)),
    "lognormal": lambda m, s: stats.lognorm(np.exp(s), scale=np.exp(m)),
    "gamma": lambda m, s: stats.gamma(np.exp(-2 * s), scale=np.exp(m + 2 * s)),
    "poisson": lambda m, s: stats.poisson(np.exp(m)),
    "negbin": lambda m, s: stats.nbinom(np.exp(-s), special.expit(-m - s)),
    "logit": lambda m, s: stats.bernoulli(special.expit(m)),
    "probit": lambda m, s: stats.bernoulli(special.ndtr(m)),
}
DISCRETE = ("poisson", "negbin", "logit", "probit")
KINDS = ("intercept", "intercept", "slope", "spread")
# The default promises the exact maximum to 0.05 standard errors, a gain of half that squared.
GAIN, GAP, STEP = 0.05**2 / 2, 0.05, 0.003


def problem(seed):
    generator = np.random.default_rng(seed)
    family, kind = list(FAMILIES)[seed % len(FAMILIES)], generator.choice(KINDS)
    kind = "intercept" if kind == "spread" and family in ("poisson", "logit", "probit") else kind
    levels = generator.choice([4, 10, 30])
    g = np.repeat(np.arange(levels), 1 + generator.poisson(generator.choice([2, 5, 10]), levels))
    sd = generator.choice([0, 0.1, 0.5, 1.5], 2) * [1, 0.5]
    first, second = (sd[:, None] * generator.normal(size=(2, levels)))[:, g]
    x = generator.normal(size=len(g))
    mean = 0.5 + 0.5 * x + first + second * x * (kind == "slope")
    y = FAMILIES[family](mean, -0.5 + second * (kind == "spread")).rvs(random_state=generator)
    return family, kind, pd.DataFrame({"g": g, "x": x, "y": y})


def log_terms(family, kind, rows, point, u):
    """Return a level's log density at effects u, for a point that ends with their loadings."""
    (intercept, slope, scale), (first, mixed, second) = point[:3], point[3:]
    x, y, other = (
        rows.x.to_numpy()[:, None],
        rows.y.to_numpy()[:, None],
        mixed * u[0] + second * u[1],
    )
    location = intercept + slope * x + first * u[0] + other * x * (kind == "slope")
    given = FAMILIES[family](location, scale + other * (kind == "spread"))
    logs = (given.logpmf if family in DISCRETE else given.logpdf)(y).sum(axis=0)
    return np.fmax(logs, -1e300) + stats.norm.logpdf(u[: 1 + (kind != "intercept")]).sum(axis=0)


def exact(family, kind, data, points):
    """Return the log-likelihood at some points close to the first."""
    total, single = np.zeros(len(points)), kind == "intercept"
    for _, rows in data.groupby("g"):
        # Each round centres the grid on the last one's mean, and fits it to its covariance.
        centre, root = np.zeros((2, 1)), np.eye(2) / 1.5
        for size in (25, 25, 25, 25, 81):
            line = np.linspace(-10, 10, 10 * size if single else size)
            grid = np.reshape(np.meshgrid(line, [0.0] if single else line), (2, -1))
            u, step = centre + root @ grid, root.diagonal() * (line[1] - line[0])
            shares = special.softmax(log_terms(family, kind, rows, points[0], u))
            centre = u @ shares[:, None]
            root = np.linalg.cholesky(
                (u - centre) * shares @ (u - centre).T + np.diag(step**2) / 12
            )
        total += [special.logsumexp(log_terms(family, kind, rows, each, u)) for each in points]
        total += np.log(step[: 2 - single]).sum()
    return total


def verdict(seed):
    family, kind, data = problem(seed)
    formula = f"y ~ x + ({'1 + x' if kind == 'slope' else 1} | g)"
    start = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", mlereg.DataWarning)
        try:
            scale = "~ 1 + (1 | g)" if kind == "spread" else None
            fit = mlereg.regression(formula, data, family=family, scale=scale).fit()
        except (mlereg.FitError, mlereg.DataError) as error:
            return f"refused: {' '.join(str(error).split()[:5])}", time.process_time() - start
        except Exception as error:
            return f"FOREIGN EXCEPTION: {type(error).__name__}", 0.0
        seconds = time.process_time() - start
    sd, other, cor = np.nan_to_num([*fit.variance_components.estimate, 0, 0][:3])
    own = [*fit.params, 0.0][:3]
    # scipy's negative binomial loses its digits near the Poisson limit.
    family = (
        "poisson"
        if family == "negbin" and own[2] < -10 and not other * (kind == "spread")
        else family
    )
    point = np.array([*own, sd, other * cor, other * np.sqrt(1 - cor**2)])
    free = np.flatnonzero([1, 1, len(fit.params) > 2, 1, kind == "slope", kind != "intercept"])

    steps = STEP * np.eye(6)[free]
    with np.errstate(all="ignore"):
        here, *around = exact(family, kind, data, [point, *(point + steps), *(point - steps)])
    ahead, behind = np.reshape(around, (2, -1)) - here
    if not abs(here - fit.llf) < GAP:
        return "WRONG ANSWER: another log-likelihood", seconds
    if ((ahead - behind) ** 2 / 8 > GAIN * np.maximum(-ahead - behind, 1e-6)).any():
        return "WRONG ANSWER: not the exact maximum", seconds
    return "confirmed" + " at a boundary" * (fit.convergence.kind == "bound"), seconds


def main(count=400, first=0):
    found, seeds = defaultdict(dict), range(first, first + count)
    with Pool() as pool:
        for seed, (outcome, seconds) in zip(seeds, pool.imap(verdict, seeds), strict=True):
            found[outcome][seed] = seconds
    for outcome, times in sorted(found.items(), key=lambda item: -len(item[1])):
        print(f"{len(times):>6}  {outcome}")
        middle, most = np.quantile([*times.values()], [0.5, 1])
        print(f"        median {middle:.3f} s, longest {most:.1f} s")
        if not outcome.startswith("confirmed"):
            print("        seeds", *list(times)[:40])
    return any(outcome.startswith(("WRONG", "FOREIGN")) for outcome in found)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3])))
