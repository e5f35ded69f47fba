"""A regression's predictions, effects and residuals."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.new_rows import Needs, NewRows
from mlereg.errors import DataError, counted
from mlereg.families.linked import Outcome
from mlereg.families.predictive.distribution import Distribution
from mlereg.inference.covariance import Covariance
from mlereg.inference.estimate import Estimate
from mlereg.inference.wald import critical_value, estimate_table
from mlereg.likelihood.objective import slices_of
from mlereg.prediction import effects, scoring, spread
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.uncertainty import Prediction
from mlereg.prediction.variables import Variable, find_variable, variables_of
from mlereg.results.requests import on_rows, per_row, predict, rows_for

_STATSMODELS_AT = ("overall", "mean", "median", "zero", "all")


class _WithoutWeights(Prediction):
    """A quantity that needs no var_weights, on rows that lack them."""

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the quantity; a new observation's interval is unknown."""
        return super().summary_frame(alpha).assign(obs_ci_lower=np.nan, obs_ci_upper=np.nan)


class Predictions:
    """A part of `mlereg.results.regression.RegressionResults`.

    Wherever a method takes ``which``, it is "mean", "sd", "var", "median", "quantile"
    with ``q=``, "cdf" or "sf" with ``y=``, "location", "scale", "shape", or a function
    of the predictive `Distribution`. It describes the observed outcome, with censoring
    and truncation applied; ``latent=True`` describes the one beneath.
    """

    model: Any
    nobs: Any
    _df: Any
    _location_df: Any
    _estimate: Estimate
    _covariance: Covariance

    @cached_property
    def _fitted(self) -> Fitted:
        model, estimate = self.model, self._estimate
        spans = slices_of([basis.width for basis in model._sample.bases])
        spent, size = 0, self.nobs
        scales = set(range(spans[1].start, spans[1].stop) if spans[1:] else ()) - set(
            estimate.fixed
        )
        if scales and not model.family.support.discrete:
            # One scale coefficient is accounted for by Student's t, and REML has no location bias.
            spent = len(scales) - 1 + (0 if estimate.reml else self._location_df)
        shrinkage = max(size - spent, 1) / size
        return Fitted(
            model._design, model._linked, estimate.params, self._covariance, self._df, shrinkage
        )

    def _rows(
        self, new: Any, latent: bool = False, response: bool = False, **arrays: Any
    ) -> NewRows:
        needs = Needs(self.model._design.every_equation, not latent, response, weights=response)
        return rows_for(self.model, new, needs, **arrays)

    def predict(self, exog: Any = None, which: Any = "mean", **keywords: Any) -> Any:
        """Predict a quantity.

        Parameters
        ----------
        exog : DataFrame, optional
            New rows; by default, the fitted ones. A Dask frame gives a lazy Series.
        which : str or callable, default "mean"
        q : float or list of float, optional
            For "quantile". A list gives a frame with one column each.
        y : float, list, str or array_like, optional
            For "cdf" and "sf". A list gives a frame with one column each; an array,
            a Series or a column's name gives each row its own value.
        latent : bool, default False
        exog_scale, exog_shape : array_like, optional
            For a model made from arrays.

        Returns
        -------
        pandas.Series
            One value per input row, in order; NaN where a needed value is missing.
        """
        return predict(self.model, self._fitted, exog, which, **keywords)

    def get_distribution(
        self, exog: Any = None, latent: bool = False, **arrays: Any
    ) -> Distribution:
        """Return the rows' predictive distributions, at the estimates.

        Parameters
        ----------
        exog, latent, **arrays
            As in `predict`.

        Returns
        -------
        Distribution
            With scipy's ``pdf``, ``cdf``, ``sf``, ``ppf``, ``isf``, ``rvs``, ``mean``,
            ``var``, ``std``, ``median``, ``interval`` and ``expect``.
        """
        fitted, rows = self._fitted, self._rows(exog, latent, **arrays)

        def whole(values: Any) -> Any:
            return None if values is None else rows.spread(np.broadcast_to(values, len(rows.block)))

        with np.errstate(all="ignore"):
            fitted.warn_out_of_range(rows.block, fitted.design.every_equation)
            u, limits = fitted.natural(rows.block), rows.block.outcome
        if rows.positions is not None:
            u, limits = list(map(whole, u)), Outcome(*map(whole, limits.parts))
        return fitted.distribution(u, limits, len(rows.index), latent)

    def get_prediction(
        self,
        exog: Any = None,
        which: Any = "mean",
        *,
        q: Any = None,
        y: Any = None,
        latent: bool = False,
        **arrays: Any,
    ) -> Prediction:
        """Predict a quantity with its interval, and an interval for a new observation.

        Parameters
        ----------
        exog, which, q, y, latent, **arrays
            As in `predict`.

        Returns
        -------
        Prediction
            Call its ``summary_frame(alpha)``.
        """
        quantity, rows = (
            Quantity.of(self.model._design, which, q, y, latent),
            self._rows(exog, latent, **arrays),
        )
        quantity, outcome = per_row(quantity, self.model, exog, rows), rows.block.outcome
        unknown = outcome.var_weights is not None and np.isnan(outcome.var_weights).any()
        if unknown and not quantity.needs.var_weights:
            block = replace(rows.block, outcome=replace(outcome, var_weights=None))
            return _WithoutWeights(self._fitted, quantity, replace(rows, block=block))
        return Prediction(self._fitted, quantity, rows)

    def get_margeff(
        self,
        quantity: Any = None,
        /,
        at: Any = None,
        *,
        which: Any = None,
        q: Any = None,
        y: Any = None,
        latent: bool = False,
    ) -> effects.Margins:
        """Return each variable's effect on a quantity, through all formulas at once.

        A number gets its derivative, and each level of a factor its change from the reference.

        Parameters
        ----------
        quantity
            `which` by position. Alone, it cannot be a word that statsmodels reads as `at`
            there, such as "mean" or "median".
        which, q, y, latent
            As in `predict`.
        at : {"overall", "mean"} or DataFrame, default "overall"
            Average over the fitted rows; evaluate with numbers at their means and
            factors at their shares; or average over these rows.

        Returns
        -------
        Margins
            Call its ``summary_frame(alpha)``.
        """
        if quantity is not None and which is not None:
            raise TypeError("get_margeff() got which twice: by position and by name.")
        if at is None and isinstance(quantity, str) and quantity.lower() in _STATSMODELS_AT:
            raise DataError(
                f"get_margeff({quantity!r}) is ambiguous: statsmodels reads it as at=, and mlereg "
                "as which=. Name the keyword: which='mean' or 'median' is the quantity affected, "
                "and at='overall' or 'mean' is where the effect is taken."
            )
        which = next(each for each in (quantity, which, "mean") if each is not None)
        at = "overall" if at is None else at
        named = isinstance(at, str)
        if named and at not in ("overall", "mean"):
            raise DataError(f"at must be 'overall', 'mean' or a frame of rows, not {at!r}.")
        quantity, rows, variables = self._scene(which, q, y, latent, None if named else at)
        if named and at == "mean" and np.ndim(quantity.argument):
            raise DataError("at='mean' is one row, so y= must be one number.")
        seen = self.model._sample.table or rows.table
        found = effects.marginal_effects(
            self._fitted, quantity, rows, list(variables.values()), seen, named and at == "mean"
        )
        return effects.Margins(self._fitted, found)

    def _scene(
        self, which: Any, q: Any, y: Any, latent: bool, new: Any
    ) -> tuple[Quantity, NewRows, Any]:
        design = self.model._design
        quantity = Quantity.of(design, which, q, y, latent)
        needs = replace(
            quantity.needs, equations=design.every_equation, limits=not latent, weights=True
        )
        rows = rows_for(self.model, new, needs)
        quantity = per_row(quantity, self.model, new, rows)
        return quantity, rows, variables_of(design, self.model._sample.table or rows.table)

    def contrast(
        self,
        first: Mapping[str, Any],
        second: Mapping[str, Any],
        which: Any = "mean",
        *,
        q: Any = None,
        y: Any = None,
        latent: bool = False,
        at: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Average a quantity with some variables set one way, less with them set another.

        Parameters
        ----------
        first, second : dict
            For each variable a value, or a function of its column, such as
            ``lambda x: x + 1``. Other variables keep each row's own values.
        which, q, y, latent
            As in `predict`.
        at : DataFrame, optional
            The rows to average over; by default, the fitted ones.
        alpha : float, default 0.05

        Returns
        -------
        pandas.DataFrame
            One row, with the columns of `delta`. Its label names any limits that differ
            by row, which ``latent=True`` sets aside.
        """
        quantity, rows, variables = self._scene(which, q, y, latent, at)

        def setting(name: str, value: Any) -> tuple[Variable, Any]:
            variable = find_variable(variables, name)
            return variable, on_rows(value, name, self.model, at, rows) if np.ndim(value) else value

        scenarios = [[setting(*item) for item in each.items()] for each in (first, second)]
        found = effects.first_difference(self._fitted, quantity, rows, scenarios)
        return estimate_table(
            found.sums[:, 0], self._fitted.errors(found.sums[:, 1:]), found.names, alpha, self._df
        )

    def simulate(
        self,
        exog: Any = None,
        nsim: int = 1000,
        seed: Any = None,
        *,
        uncertainty: bool = True,
        latent: bool = False,
        **arrays: Any,
    ) -> pd.DataFrame:
        """Draw outcomes.

        Parameters
        ----------
        exog, latent, **arrays
            As in `predict`.
        nsim : int, default 1000
        seed : int or numpy.random.Generator, optional
        uncertainty : bool, default True
            Whether each simulation first draws the coefficients, as Zelig does.

        Returns
        -------
        pandas.DataFrame
            One row per input row, and one column per simulation.
        """
        if not (isinstance(nsim, int | np.integer) and nsim > 0):
            raise DataError(f"nsim must be a whole number from 1 up, not {nsim!r}.")
        rows = self._rows(exog, latent, **arrays)
        with np.errstate(all="ignore"):
            self._fitted.warn_out_of_range(rows.block, self.model._design.every_equation)
            draws = spread.simulate(self._fitted, rows.block, nsim, seed, uncertainty, latent)
        return pd.DataFrame(rows.spread(draws).T, rows.index, copy=False)

    def decompose_variance(
        self, by: Any = None, *, latent: bool = False, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Split the outcome's variance into that between and within covariate patterns.

        Parameters
        ----------
        by : str or array_like, optional
            Groups of rows, each of which is split on its own.
        latent : bool, default False
        alpha : float, default 0.05

        Returns
        -------
        pandas.DataFrame
            The rows "between" (the variance of the fitted means), "within" (the mean of
            the fitted variances) and "total", under each group. The columns are
            ``variance``, ``share``, ``se``, ``ci_lower`` and ``ci_upper``.
        """
        sample, block = self.model._sample, self.model._block
        mean = Quantity.of(self.model._design, latent=latent)

        def split(rows: Any) -> pd.DataFrame:
            with np.errstate(all="ignore"):
                sums = spread.decompose(self._fitted, block.take(rows), mean)
                variance, se = sums[:, 0], self._fitted.errors(sums[:, 1:])
                # On the log scale, so that the interval stays positive.
                factor = np.exp(
                    critical_value(alpha, self._df) * np.where(variance > 0, se / variance, 0)
                )
                columns = {"variance": variance, "share": variance / variance[-1], "se": se}
                columns |= {"ci_lower": variance / factor, "ci_upper": variance * factor}
            return pd.DataFrame(columns, spread.COMPONENTS)

        if by is None:
            return split(slice(None))
        own = isinstance(by, str) and by in sample.table.columns
        labels = pd.Series(
            sample.table.series(by).array if own else sample.alignment.series(by, "by")
        )
        if missing := labels.isna().sum():
            raise DataError(f"by is missing in {counted(missing)} of the fit.")
        groups = labels.groupby(labels, observed=True).indices
        return pd.concat(
            {level: split(rows) for level, rows in groups.items()},
            names=[by if isinstance(by, str) else None, None],
        )

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted rows' means."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response less its mean; NaN where ``Surv`` or ``Interval`` gives only bounds."""
        return scoring.observed(self.model._block.outcome) - self.fittedvalues

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over each row's standard deviation."""
        mean = Quantity.of(self.model._design)
        sd = replace(Quantity.of(self.model._design, "sd"), warn=mean.warn)
        rows = self._rows(None)
        with np.errstate(all="ignore"):
            centre, unit = (self._fitted.values(each, rows.block) for each in (mean, sd))
            # Over an infinite deviation, every residual would look like a perfect fit.
            unit = np.where(np.isinf(unit), np.nan, unit)
            return pd.Series((scoring.observed(rows.block.outcome) - centre) / unit, rows.index)

    @property
    def resid_quantile(self) -> pd.Series:
        """`quantile_residuals` with the seed 0."""
        return self.quantile_residuals()

    def quantile_residuals(self, seed: Any = 0) -> pd.Series:
        """Return residuals that are standard normal if the model is right.

        Parameters
        ----------
        seed : int or numpy.random.Generator, default 0
            Discrete and censored rows get a random place within their probability.

        Returns
        -------
        pandas.Series
        """
        rows = self._rows(None)
        with np.errstate(all="ignore"):
            return pd.Series(scoring.quantile_residuals(self._fitted, rows.block, seed), rows.index)

    def evaluate(self, exog: Any = None, alpha: float = 0.05) -> pd.Series:
        """Score the predictive distributions on rows that have a response.

        Parameters
        ----------
        exog : DataFrame, optional
            Held-out rows; by default, the fitted ones.
        alpha : float, default 0.05

        Returns
        -------
        pandas.Series
            The mean ``log_score`` (the log-likelihood; higher is better) and ``crps``
            (lower is better), the ``coverage`` and mean ``width`` of the intervals for
            new observations, and ``nobs``. Where ``Surv`` or ``Interval`` gives only
            bounds, there is no CRPS or coverage.
        """
        block = self._rows(exog, response=True).block
        if not len(block):
            raise DataError("There are no complete rows to evaluate.")
        count = block.row_weights.sum() if self.model.weighting == "freq_weights" else len(block)
        with np.errstate(all="ignore"):
            return pd.Series(scoring.scores(self._fitted, block, alpha) | {"nobs": count})
