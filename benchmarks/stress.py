"""Seeded random problems of every kind, each judged by a likelihood written anew.

Usage: stress.py [COUNT [FIRST_SEED]]. It exits with 1 on a wrong answer or a foreign exception.
"""

import sys
import time
import warnings
from collections import Counter, defaultdict
from multiprocessing import Pool

import numpy as np
from problems import problem
from scipy import linalg

import mlereg

STARTS = 8
CONFIRMED = "a confirmed maximum, and the judge finds none higher"
REFUSED = "refused, and the judge finds no interior maximum"
LOWER = "lower peak: a confirmed maximum, but the judge finds a higher one"
MISSED = "false refusal: the judge finds an interior maximum"
WRONG, FOREIGN = "WRONG ANSWER", "FOREIGN EXCEPTION"


def attempt(case):
    """Return the fit or the exception, and the seconds that it took."""
    start = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", mlereg.DataWarning)
        try:
            outcome = mlereg.regression(data=case.data, **case.keywords).fit()
        except Exception as error:
            outcome = error
    return outcome, time.process_time() - start


def fault_of(fit, judge):
    """Say what is wrong with a fit, if the judge does not confirm it."""
    model = fit.model
    designs = [model.exog, model.exog_scale, model.exog_shape][: len(judge.designs)]
    # The package's coefficients are in wild units; both designs span the same predictors.
    blocks = [
        np.linalg.lstsq(x, z, rcond=None)[0] for x, z in zip(judge.designs, designs, strict=True)
    ]
    change = linalg.block_diag(*blocks)
    point = change @ fit.params.to_numpy()
    if not abs(judge.value(point) - fit.llf) < 1e-5 + 1e-8 * abs(fit.llf):
        return "another log-likelihood"
    if fit.convergence.kind == "bound":
        return "not a maximum" if judge.value(judge.climb(point, 5)) > fit.llf + 1e-4 else None
    if (axes := judge.peak_axes(point)) is None:
        return "not a maximum"
    if change.shape[0] == change.shape[1]:
        errors = np.linalg.norm(np.linalg.solve(change, axes), axis=1)
        if not np.allclose(errors, np.sqrt(np.diag(fit.normalized_cov_params)), 0.01, 0):
            return "other standard errors"
    return None


def verdict(seed):
    """Return what became of one problem, and the package's seconds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        case = problem(seed)
        fit, seconds = attempt(case)
        if isinstance(fit, Exception) and not isinstance(fit, mlereg.FitError | mlereg.DataError):
            return f"{FOREIGN}: {type(fit).__name__}", seconds
        best = case.judge.highest_peak(case.starts(np.random.default_rng(seed), STARTS))[1]
        if isinstance(fit, Exception):
            return MISSED if np.isfinite(best) else REFUSED, seconds
        if fault := fault_of(fit, case.judge):
            return f"{WRONG}: {fault}", seconds
        return LOWER if best > fit.llf + 1e-4 else CONFIRMED, seconds


def main(count=1000, first=0):
    seeds, found = range(first, first + count), defaultdict(dict)
    with Pool() as pool:
        for seed, (name, seconds) in zip(seeds, pool.imap(verdict, seeds, 5), strict=True):
            found[name][seed] = seconds
    for name, _ in Counter({name: len(each) for name, each in found.items()}).most_common():
        times = list(found[name].values())
        print(f"{len(times):>6}  {name}")
        print(f"        median {np.median(times):.3f} s, longest {max(times):.1f} s")
        if name not in (CONFIRMED, REFUSED):
            print("        seeds", *list(found[name])[:40])
    return any(name.startswith((WRONG, FOREIGN)) for name in found)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
