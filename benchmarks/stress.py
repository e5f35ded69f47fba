"""Seeded random problems of every kind, each judged by a likelihood written anew.

Usage: stress.py [COUNT [FIRST_SEED [MODEL ...]]]. The models, by default all in models.py, take
the seeds in turn. `stress.py 1 SEED MODEL` repeats the problem that is listed as MODEL:SEED.
It exits with 1 on a wrong answer or a foreign exception.
"""

import sys
import time
import warnings
from collections import defaultdict
from dataclasses import replace
from multiprocessing import Pool

import numpy as np
from models import MODELS
from problems import problem

import mlereg

STARTS, SECONDS = 8, 10
# Log-likelihoods that are closer than this count as equal.
TIE = 1e-4
CONFIRMED = "a confirmed maximum, and the judge finds none higher"
REFUSED = "refused, and the judge finds no regular interior maximum"
LOWER = "lower peak: a confirmed maximum, but the judge finds a higher one"
PASSED = "a confirmed maximum; the judge climbs higher, but to no regular interior maximum"
MISSED = "false refusal: the highest point that the judge finds is a regular interior maximum"
LOCAL = "refused: the judge finds a regular interior maximum, but climbs higher elsewhere"
STOPPED = f"the judge's own search was stopped after {SECONDS} s"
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


def fault_of(fit, case):
    """Say what is wrong with a fit, if the judge does not confirm it."""
    # A coefficient that the package left out as collinear is zero.
    judge, change = case.judge, case.change[fit.params.index].to_numpy()
    point = change @ fit.params.to_numpy()
    if not abs(judge.value(point) - fit.llf) < 1e-5 + 1e-8 * abs(fit.llf):
        return "another log-likelihood"
    if not judge.regular(point):
        return "an irregular maximum"
    if fit.convergence.kind == "bound":
        return "not a maximum" if judge.value(judge.climb(point, 5)) > fit.llf + TIE else None
    fault, claimed = "not a maximum", np.sqrt(np.diag(fit.normalized_cov_params))
    # Along a ridge, the least curvature is lost in the error of a long step.
    for step in judge.step / np.array([1, 4, 16]):
        if (axes := replace(judge, step=step).peak_axes(point)) is None:
            continue
        if change.shape[0] != change.shape[1]:
            return None
        errors = np.linalg.norm(np.linalg.solve(change, axes), axis=1)
        if np.allclose(errors, claimed, 0.01, 0):
            return None
        fault = "other standard errors"
    return fault


def verdict_on(fit, case, search):
    if isinstance(fit, mlereg.FitError | mlereg.DataError):
        if search.point is not None:
            return LOCAL if search.highest > search.peak + TIE else MISSED
        return REFUSED if search.finished else f"refused; {STOPPED}"
    if isinstance(fit, Exception):
        return f"{FOREIGN}: {type(fit).__name__}"
    if fault := fault_of(fit, case):
        return f"{WRONG}: {fault}"
    if search.peak > fit.llf + TIE:
        return LOWER
    if search.highest > fit.llf + TIE:
        return PASSED
    return CONFIRMED if search.finished else f"a maximum; {STOPPED}"


def verdict(task):
    """Return what became of one model's problem, and the package's seconds."""
    name, seed = task
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        case = problem(name, seed)
        fit, seconds = attempt(case)
        search = case.judge.search(case.starts(np.random.default_rng(seed), STARTS), SECONDS)
        return verdict_on(fit, case, search), seconds


def main(count=1000, first=0, *names):
    if unknown := [name for name in names if name not in MODELS]:
        return f"Unknown model {unknown[0]!r}. The choices are {', '.join(MODELS)}."
    names, found = names or list(MODELS), defaultdict(dict)
    tasks = [(names[seed % len(names)], seed) for seed in range(first, first + count)]
    with Pool() as pool:
        for task, (outcome, seconds) in zip(tasks, pool.imap(verdict, tasks), strict=True):
            found[outcome]["{}:{}".format(*task)] = seconds
    for outcome in sorted(found, key=lambda each: -len(found[each])):
        times = list(found[outcome].values())
        print(f"{len(times):>6}  {outcome}")
        print(f"        median {np.median(times):.3f} s, longest {max(times):.1f} s")
        if outcome not in (CONFIRMED, REFUSED):
            print("        seeds", *list(found[outcome])[:40])
    return any(outcome.startswith((WRONG, FOREIGN)) for outcome in found)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
