"""A fit's intervals: Wald, profile, delta method and bootstrap."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, FitError, NotApplicableError, warn
from mlereg.inference import wald
from mlereg.inference.bootstrap import Bootstrap, run_bootstrap
from mlereg.inference.estimate import FIXED
from mlereg.inference.profile import Profile
from mlereg.results.record import Fit


def conf_int(fit: Fit, alpha: float = 0.05, cols: Any = None, method: str = "wald") -> pd.DataFrame:
    """Return confidence intervals, in the columns 0 and 1.

    Parameters
    ----------
    alpha : float, default 0.05
        One minus the level.
    cols : list of str or int, optional
        The coefficients or variance components wanted; by default, all coefficients.
    method : {"wald", "profile"}
        A profile interval holds the values that a likelihood-ratio test accepts.
    """
    wanted = range(len(fit.places)) if cols is None else np.atleast_1d(np.array(cols, object))
    positions = list(map(fit.position, wanted))
    if method == "wald":
        ends = fit.intervals(alpha)[positions]
    elif method == "profile":
        ends = np.array([profile_interval(fit, position, alpha) for position in positions])
    else:
        raise DataError(f"method must be 'wald' or 'profile', not {method!r}.")
    return pd.DataFrame(ends, fit.index[positions])


def _profiler(fit: Fit, position: int) -> Profile:
    fit.require_profile(position)
    return Profile(fit.problem, fit.estimate, position, fit.index[position])


def profile_interval(fit: Fit, position: int, alpha: float) -> list[float]:
    if fit.estimate.status[position] == FIXED:
        return [fit.estimate.params[position]] * 2
    profile, target = _profiler(fit, position), wald.critical_value(alpha, None)
    try:
        ends = [profile.end(sign, target) for sign in (-1, 1)]
    except FitError as error:
        raise FitError(str(error), fit.series(error.params)) from None
    if np.isnan(ends).any():
        warn(f"The profile of {profile.name} breaks off inside its interval, so that end is NaN.")
    return ends


def profile(fit: Fit, name: str, values: Sequence[float] | None = None) -> pd.DataFrame:
    """Maximise over the other coefficients at each value of one.

    Parameters
    ----------
    name : str
    values : sequence of float, optional
        By default, 41 values that span the 99.9% interval.

    Returns
    -------
    pandas.DataFrame
        ``value``, ``llf``, and ``z``, the signed root of the likelihood-ratio statistic.
    """
    position = fit.position(name)
    if fit.estimate.status[position] == FIXED:
        raise NotApplicableError(f"{name} was fixed, so it has no profile.")
    profile = _profiler(fit, position)
    grid = profile.grid(wald.critical_value(0.001, None), 20) if values is None else values
    grid = np.array(grid, float)
    llf = np.empty(len(grid))
    for i in np.argsort(np.abs(grid - profile.centre)):
        llf[i] = profile.llf(grid[i])
    z = np.sign(grid - profile.centre) * np.sqrt(2 * np.maximum(fit.estimate.llf - llf, 0.0))
    return pd.DataFrame({"value": grid, "llf": llf, "z": z})


def delta(fit: Fit, function: Callable[[pd.Series], Any], alpha: float = 0.05) -> pd.DataFrame:
    """Apply the delta method to a smooth function of the coefficients.

    Parameters
    ----------
    function : callable
        Takes a Series like `params`; returns a number, a sequence, a Series or a dict.
    alpha : float, default 0.05

    Returns
    -------
    pandas.DataFrame
        One row per value: ``estimate``, ``se``, ``statistic``, ``pvalue``,
        ``ci_lower`` and ``ci_upper``.

    Examples
    --------
    >>> fit.delta(lambda b: {"sd ratio": np.exp(4 * b.scale_educate)})[["estimate", "se"]].round(3)
              estimate     se
    sd ratio     1.306  0.026
    """

    def values(params: Array) -> Array:
        result = function(fit.series(params))
        numbers = list(result.values()) if isinstance(result, Mapping) else result
        return np.asarray(numbers, float).ravel()

    labelled, estimate = function(fit.series(fit.estimate.params)), values(fit.estimate.params)
    index = labelled.keys() if isinstance(labelled, Mapping | pd.Series) else range(len(estimate))
    se = wald.delta_errors(values, fit.estimate, fit.covariance)
    return wald.estimate_table(estimate, se, list(index), alpha, fit.covariance.df)


def bootstrap(
    fit: Fit, nrep: int = 200, kind: str = "pairs", seed: Any = None, groups: Any = None
) -> Bootstrap:
    """Refit on resamples, starting each from this fit.

    Parameters
    ----------
    nrep : int, default 200
    kind : {"pairs", "cluster", "parametric"}
        Resample rows, resample whole clusters, or draw responses from the fit.
    seed : int or numpy.random.Generator, optional
    groups : str or array_like, optional
        The clusters; by default, those of ``cov_type="cluster"``.

    Returns
    -------
    Bootstrap
        With ``bse``, ``conf_int()``, ``replicates`` and ``failed``. A coefficient that
        only one cluster or row informs is NaN in all of them.

    Examples
    --------
    >>> fit.bootstrap(50, seed=1).bse[["educate", "scale_educate"]].round(2).to_dict()
    {'educate': 0.01, 'scale_educate': 0.01}
    """
    if kind not in ("pairs", "cluster", "parametric"):
        raise DataError(f"kind must be 'pairs', 'cluster' or 'parametric', not {kind!r}.")
    if groups is not None and kind != "cluster":
        raise DataError("groups= goes with kind='cluster'.")
    clusters = fit.clusters_for(groups, "The cluster bootstrap") if kind == "cluster" else None
    if kind == "parametric":
        replicate, lacking = fit.simulator(), np.zeros(len(fit.index), bool)
    else:
        refits = fit.reweigher(clusters)
        replicate, lacking = (
            refits.replicator(clusters, fit.spec.weighting == "freq_weights"),
            refits.sandwich.lacking,
        )
    params, places = fit.series(fit.estimate.params), fit.places
    return run_bootstrap(replicate, params, places, nrep, kind, seed, lacking[places])
