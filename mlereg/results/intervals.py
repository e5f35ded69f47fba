"""The results' intervals: Wald, profile, delta method and bootstrap."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, FitError, NotApplicableError, warn
from mlereg.inference import wald
from mlereg.inference.bootstrap import Bootstrap, run_bootstrap
from mlereg.inference.covariance import Choice, Covariance, sandwich
from mlereg.inference.estimate import FIXED, Estimate
from mlereg.inference.profile import Profile
from mlereg.inference.resampling import Replicator, resampler
from mlereg.inference.sandwich import Clusters


class Intervals:
    """A part of `mlereg.results.base.Results`."""

    model: Any
    params: Any
    llf: Any
    normalized_cov_params: Any
    _choice: Choice | None
    _covariance: Covariance
    _estimate: Estimate
    _df: Any
    _errors: Any
    _index: Any
    _position: Any
    _problem: Any
    _require_likelihood: Any
    _series: Any

    def conf_int(self, alpha: float = 0.05, cols: Any = None, method: str = "wald") -> pd.DataFrame:
        """Return confidence intervals, in the columns 0 and 1.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the level.
        cols : list of str or int, optional
            The coefficients wanted; by default, all.
        method : {"wald", "profile"}
            A profile interval holds the values that a likelihood-ratio test accepts.
        """
        wanted = range(len(self._index)) if cols is None else np.atleast_1d(np.array(cols, object))
        positions = [self._position(each) for each in wanted]
        if method == "wald":
            margin = wald.critical_value(alpha, self._df) * self._errors
            ends = (self._estimate.params + np.outer([-1, 1], margin)).T[positions]
        elif method == "profile":
            ends = np.array([self._profile_interval(position, alpha) for position in positions])
        else:
            raise DataError(f"method must be 'wald' or 'profile', not {method!r}.")
        return pd.DataFrame(ends, self._index[positions])

    def _profiler(self, position: int) -> Profile:
        self._require_likelihood("A profile")
        if self._estimate.reml and position < self.model.nparams - self.model.k_extra:
            raise NotApplicableError(
                "REML's likelihood says nothing about location coefficients. Use Wald "
                "intervals for them, or fit with reml=False."
            )
        return Profile(self._problem, self._estimate, position, self._index[position])

    def _profile_interval(self, position: int, alpha: float) -> list[float]:
        if self._estimate.status[position] == FIXED:
            return [self._estimate.params[position]] * 2
        profile, target = self._profiler(position), wald.critical_value(alpha, None)
        try:
            ends = [profile.end(sign, target) for sign in (-1, 1)]
        except FitError as error:
            raise FitError(str(error), self._series(error.params)) from None
        if np.isnan(ends).any():
            warn(
                f"The profile of {profile.name} breaks off inside its interval, so that end is NaN."
            )
        return ends

    def profile(self, name: str, values: Sequence[float] | None = None) -> pd.DataFrame:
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
        position = self._position(name)
        if self._estimate.status[position] == FIXED:
            raise NotApplicableError(f"{name} was fixed, so it has no profile.")
        profile = self._profiler(position)
        grid = (
            profile.grid(wald.critical_value(0.001, None), 20)
            if values is None
            else np.array(values, float)
        )
        llf = np.empty(len(grid))
        for i in np.argsort(np.abs(grid - profile.centre)):
            llf[i] = profile.llf(grid[i])
        z = np.sign(grid - profile.centre) * np.sqrt(2 * np.maximum(self.llf - llf, 0.0))
        return pd.DataFrame({"value": grid, "llf": llf, "z": z})

    def delta(self, function: Callable[[pd.Series], Any], alpha: float = 0.05) -> pd.DataFrame:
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
        """

        def values(params: Array) -> Array:
            result = function(self._series(params))
            return np.ravel(
                np.asarray(list(result.values()) if isinstance(result, Mapping) else result, float)
            )

        labelled, estimate = function(self.params.copy()), values(self._estimate.params)
        index = (
            list(labelled.keys())
            if isinstance(labelled, Mapping | pd.Series)
            else range(len(estimate))
        )
        se = wald.delta_errors(values, self._estimate, self._covariance)
        return wald.estimate_table(estimate, se, index, alpha, self._df)

    def bootstrap(
        self, nrep: int = 200, kind: str = "pairs", seed: Any = None, groups: Any = None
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
        """
        if kind not in ("pairs", "cluster", "parametric"):
            raise DataError(f"kind must be 'pairs', 'cluster' or 'parametric', not {kind!r}.")
        if groups is not None and kind != "cluster":
            raise DataError("groups= goes with kind='cluster'.")
        clusters = None
        if kind == "cluster":
            clusters = (
                self._choice and self._choice.clusters
                if groups is None
                else self.model._clusters(groups)
            )
            if clusters is None:
                raise DataError(
                    "The cluster bootstrap needs groups=, or a fit with cov_type='cluster' that "
                    "holds its clusters, as a loaded fit does not."
                )
        if kind == "parametric":
            replicate, lacking = self._simulator(), np.zeros(len(self._index), bool)
        else:
            replicate, lacking = self._resampler(
                clusters if isinstance(clusters, Clusters) else None
            )
        return run_bootstrap(replicate, self.params, nrep, kind, seed, lacking)

    def _resampler(self, clusters: Clusters | None) -> tuple[Replicator, Array]:
        """Return a replicator, and flags for the coefficients that resampling cannot vary."""
        problem, estimate = self._problem, self._estimate
        replicate = resampler(problem, estimate, clusters, estimate.axes, problem.refit)
        return replicate, sandwich(problem, estimate, Choice("HC0", clusters)).lacking

    def _simulator(self) -> Replicator:
        raise NotApplicableError(
            "A hand-written likelihood cannot draw responses. Use kind='pairs' or kind='cluster'."
        )

    def plot_profile(self, name: str, alpha: float = 0.05, ax: Any = None) -> Any:
        """Plot a coefficient's profile log-likelihood beside Wald's quadratic.

        Parameters
        ----------
        name : str
        alpha : float, default 0.05
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        from mlereg.report import plots

        position = self._position(name)
        se = np.sqrt(self.normalized_cov_params.iloc[position, position])
        ends = self._profile_interval(position, alpha)
        return plots.profile(
            self.profile(name),
            self._index[position],
            self.params.iloc[position],
            se,
            self.llf,
            ends,
            alpha,
            ax,
        )
