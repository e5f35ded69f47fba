"""Maximise any hand-written log-likelihood, as R's maxLik does."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from mlereg.coefficients import by_position, in_order, position_of
from mlereg.derivatives import Array
from mlereg.errors import DataError, listing
from mlereg.handwritten.blocks import blocks_of, names_in, spread
from mlereg.handwritten.model import (
    HandwrittenFit,
    HandwrittenModel,
    HandwrittenResults,
    HandwrittenSpecification,
)
from mlereg.handwritten.problem import HandwrittenProblem
from mlereg.handwritten.search.constrained import Region
from mlereg.handwritten.search.strategies import Tactics
from mlereg.inference.covariance import Choice, Covariance
from mlereg.newton.methods import checked_maxiter, method_name, print_iteration


def maximize(
    loglike: Callable[..., Any],
    start: Any,
    *,
    args: Any = (),
    grad: Callable[..., Any] | None = None,
    hess: Callable[..., Any] | None = None,
    bounds: Any = None,
    constraints: Any = None,
    fixed: Any = None,
    method: str | None = None,
    maxiter: int | None = None,
    nobs: float | None = None,
    disp: bool = False,
) -> HandwrittenResults:
    """Find and check the maximum of a log-likelihood.

    Parameters
    ----------
    loglike : callable
        ``loglike(params, *args)`` takes an array in the order of `start`, and returns
        a total or one value per observation. Outside its domain it may give NaN or -inf.
    start : dict, Series or sequence
        Starting values. A sequence's parameters are named ``par0``, ``par1`` and so on. If a dict
        holds an array or a Series, the functions get a dict of that shape, and the parameters are
        named as in ``beta[0]``. `bounds` and `fixed` then take a block's name too.
    args : tuple, optional
    grad, hess : callable, optional
        Derivatives, called as `loglike` is. They speed the search, and are checked.
    bounds : dict, sequence or scipy.optimize.Bounds, optional
        ``(lower, upper)`` pairs by name or position, with None for no bound.
    constraints : scipy.optimize.LinearConstraint or list of them, optional
    fixed : dict or list, optional
        Values by name or position; or the names or positions to hold at their start.
    method : {"Newton-Raphson", "BFGS", "BHHH", "Nelder-Mead"}, optional
        The method to try first, under maxLik's or statsmodels' spellings.
    maxiter : int, optional
    nobs : int, optional
        For the BIC, where `loglike` returns a total.
    disp : bool, default False

    Returns
    -------
    HandwrittenResults
        ``convergence.kind`` says whether the maximum is a critical point, a bound or a kink.

    Raises
    ------
    FitError
        If no maximum was found, or a supplied derivative is wrong.

    Examples
    --------
    >>> waits = np.array([0.2, 0.9, 0.4, 0.5])
    >>> found = mlereg.maximize(lambda p: np.log(p[0]) - p[0] * waits, {"rate": 1.0})
    >>> print(f"{found.params.rate:.3f} ({found.bse.rate:.3f})")
    2.000 (1.000)
    """
    if blocks := blocks_of(start):
        start, bounds = spread(blocks, start), spread(blocks, bounds, whole=True)
        if fixed is not None and not isinstance(fixed, Mapping | pd.Series):
            held_names = np.atleast_1d(np.array(fixed, object)).tolist()
            fixed = [
                name for x in held_names for name in (names_in(blocks, x) if x in blocks else [x])
            ]
        fixed = spread(blocks, fixed)
    labelled = isinstance(start, Mapping | pd.Series)
    names = list(start.keys()) if labelled else [f"par{i}" for i in range(np.size(start))]
    if not names or len(set(names)) < len(names):
        raise DataError(
            f"start needs one value for each parameter, under distinct names; got {start!r}."
        )
    point = in_order(start, names, "start")
    region = _region(bounds, constraints, names)
    pinned = np.flatnonzero(region.lower == region.upper).tolist()
    held = _fixed(fixed, names, point) | {i: float(region.lower[i]) for i in pinned}
    point[list(held)] = list(held.values())
    if (outside := (point < region.lower) | (point > region.upper)).any():
        named = listing(np.array(names, object)[outside])
        raise DataError(f"The start or fixed value of {named} is outside its bounds.")
    report, args = print_iteration if disp else None, args if isinstance(args, tuple) else (args,)
    tactics = Tactics(method_name(method), checked_maxiter(maxiter), report)
    problem = HandwrittenProblem(loglike, args, grad, hess, names, region, blocks)
    estimate = problem.solve(point, held, tactics)
    problem.nobs = (problem.rows or np.nan) if nobs is None else nobs
    name = str(getattr(loglike, "__name__", "loglike"))
    spec = HandwrittenSpecification(names, problem.nobs, name, problem)
    fit = HandwrittenFit(spec, estimate, Covariance(estimate.axes), Choice())
    return HandwrittenResults(HandwrittenModel.from_spec(spec), fit)


def _fixed(fixed: Any, names: list[Any], start: Array) -> dict[int, float]:
    if fixed is None or isinstance(fixed, Mapping | pd.Series):
        return {} if fixed is None else by_position(fixed, names, "fixed")
    chosen = np.atleast_1d(np.array(fixed, object)).tolist()
    if len(chosen) == len(names) and all(isinstance(each, bool | np.bool_) for each in chosen):
        chosen = np.flatnonzero(chosen).tolist()
    return {i: float(start[i]) for i in (position_of(name, names) for name in chosen)}


def _region(bounds: Any, constraints: Any, names: list[Any]) -> Region:
    count = len(names)
    ends = np.tile([-np.inf, np.inf], (count, 1))
    if isinstance(bounds, optimize.Bounds):
        lows, highs = np.broadcast_to(bounds.lb, count), np.broadcast_to(bounds.ub, count)
        bounds = list(zip(lows, highs, strict=True))
    if bounds is not None and not isinstance(bounds, Mapping):
        lone_pair = count == 1 and len(bounds) == 2
        if len(bounds) != count and not lone_pair:
            raise DataError(f"bounds needs {count} (lower, upper) pairs, or a dict by name.")
        bounds = dict(zip(names, [bounds] if lone_pair else bounds, strict=True))
    for name, pair in (bounds or {}).items():
        if pair is not None and np.shape(pair) != (2,):
            raise DataError(f"The bounds of {name!r} must be a pair (lower, upper), not {pair!r}.")
        i = position_of(name, names)
        low, high = (None, None) if pair is None else pair
        ends[i] = ends[i, 0] if low is None else low, ends[i, 1] if high is None else high
        if not ends[i, 0] <= ends[i, 1]:
            raise DataError(f"The bounds of {name!r} are {pair!r}; the lower one must come first.")
    rows, lower, upper = np.zeros((0, count)), np.zeros(0), np.zeros(0)
    constraints = [] if constraints is None else constraints
    for each in constraints if isinstance(constraints, list | tuple) else [constraints]:
        if not isinstance(each, optimize.LinearConstraint) or each.A.shape[1] != count:
            raise DataError(
                f"constraints takes scipy.optimize.LinearConstraint with {count} columns. maxLik's "
                "ineqA and ineqB are LinearConstraint(A, lb=-B), and eqA and eqB are "
                "LinearConstraint(A, -B, -B)."
            )
        rows = np.vstack([rows, sparse.csr_array(each.A).toarray()])
        lower, upper = np.append(lower, each.lb), np.append(upper, each.ub)
    equal = lower == upper
    limits = np.append(-lower[~equal], upper[~equal])
    sides = np.vstack([-rows[~equal], rows[~equal]])
    return Region(ends[:, 0], ends[:, 1], sides, limits, rows[equal], lower[equal])
