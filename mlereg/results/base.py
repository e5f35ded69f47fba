"""Results that regressions and hand-written likelihoods share: coefficients and their intervals."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper

from mlereg.coefficients import position_of
from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError, warn
from mlereg.inference import wald
from mlereg.inference.covariance import SANDWICHES, Choice, Covariance, covariance, why_blind
from mlereg.inference.estimate import Convergence, Estimate, Problem
from mlereg.results.hypotheses import Hypotheses
from mlereg.results.intervals import Intervals
from mlereg.results.labels import NO_ANOVA
from mlereg.results.stored import Stored


class Results(Stored, Hypotheses, Intervals, GenericLikelihoodModelResults, ResultsWrapper):
    """A checked maximum with its inference.

    Everything is labelled already. `ResultsWrapper` is a base class only because
    table makers recognise labelled statsmodels results by it.

    Attributes
    ----------
    params, bse, tvalues, pvalues : pandas.Series
        A coefficient at a boundary or a kink has a NaN standard error, as has one that
        a sandwich cannot estimate. A fixed one has 0.
    llf, aic, bic, nobs, df_model, df_resid : float
    convergence : Convergence
        The method, its iterations, and the kind of maximum.
    cov_type : str
    """

    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__
    converged = True  # otherwise there would be no results
    scale = 1.0  # statsmodels' factor on the covariance; not a parameter of the model

    def __init__(
        self,
        model: Any,
        estimate: Estimate,
        cov: Covariance,
        use_t: bool | None = None,
        problem: Problem | None = None,
        choice: Choice | None = None,
    ) -> None:
        self.model, self._estimate, self._covariance = model, estimate, cov
        self._use_t = cov.df is not None if use_t is None else bool(use_t)
        self._solved, self._choice = problem, choice
        if self._use_t and not self.df_resid_inference > 0:
            raise NotApplicableError("use_t needs more observations than location coefficients.")

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.model.exog_names)

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._index, copy=True)

    def _square(self, cov: Covariance) -> pd.DataFrame:
        invalid = self._estimate.irregular | cov.lacking
        values = np.where(invalid | invalid[:, None], np.nan, cov.matrix)
        return pd.DataFrame(values, self._index, self._index)

    def _position(self, name: str | int) -> int:
        return position_of(name, self.model.exog_names)

    @property
    def _problem(self) -> Problem:
        if self._solved is None:
            self._solved = self._rebuild_problem()
        return self._solved

    def _rebuild_problem(self) -> Problem:
        raise NotImplementedError

    @property
    def _df(self) -> float | None:
        return self.df_resid_inference if self.use_t else None

    @property
    def _results(self) -> Self:
        return self

    @cached_property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._series(self._estimate.params)

    @cached_property
    def _errors(self) -> Array:
        errors = wald.root(self._covariance.variances(self._covariance.axes))
        return np.where(self._estimate.irregular, np.nan, errors)

    @cached_property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return self._series(self._errors)

    @property
    def tvalues(self) -> pd.Series:
        """The estimates over their standard errors."""
        return self._series(wald.ratio(self._estimate.params, self._errors))

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p values, from the normal or with ``use_t`` from Student's t."""
        return self._series(wald.two_sided(self.tvalues.to_numpy(), self._df))

    @property
    def llf(self) -> float:
        """The log-likelihood, with every constant."""
        return self._estimate.llf

    @property
    def nobs(self) -> float:
        """The number of observations."""
        return self.model.nobs

    @property
    def k_constant(self) -> int:
        """1 if the location spans a constant, and otherwise 0."""
        return self.model.k_constant

    @property
    def df_modelwc(self) -> int:
        """The number of coefficients estimated."""
        return self._estimate.df

    @property
    def df_model(self) -> float:
        """The number of coefficients estimated."""
        return self._estimate.df

    @property
    def df_resid(self) -> float:
        """Observations less coefficients estimated."""
        return self.nobs - self._estimate.df

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom under ``use_t``: with clusters, their number less one."""
        return self._covariance.df or self.df_resid

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self._criterion(np.log(self.nobs))

    def _criterion(self, penalty: float) -> float:
        self._refuse_sampling_weights("An information criterion (AIC or BIC)")
        return float(-2 * self.llf + penalty * self._estimate.df)

    @property
    def convergence(self) -> Convergence:
        """How the maximum was found."""
        return self._estimate.convergence

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """`convergence`, as the dict that statsmodels has."""
        return {"converged": True, **vars(self.convergence)}

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind every standard error, test and interval."""
        return self._covariance.kind

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """The inverse of the observed information, whatever `cov_type` is."""
        return self._square(Covariance(self._estimate.axes))

    @property
    def cov_params_default(self) -> Array:
        """The covariance as an array."""
        return self._square(self._covariance).to_numpy()

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Return the covariance as a frame; with statsmodels' arguments, the part they select."""
        cov = self._covariance
        if all(each is None for each in (r_matrix, column, scale, cov_p, other)):
            return self._square(cov)
        if r_matrix is None or cov_p is not None:
            return super().cov_params(r_matrix, column, scale, cov_p, other)
        # A NaN in the matrix would spread to the combinations that do not involve it.
        found = super().cov_params(r_matrix, column, scale, cov.matrix, other)
        left, right = (
            cov.lacks(rows @ cov.axes) | rows[..., self._estimate.irregular].any(axis=-1)
            for rows in map(np.asarray, (r_matrix, r_matrix if other is None else other))
        )
        return np.where(np.logical_or.outer(left, right), np.nan, found)[()]

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any
    ) -> Self:
        """Return the same fit with another covariance.

        Parameters
        ----------
        cov_type : {"nonrobust", "expected", "opg", "HC0", "HC1", "cluster", "HAC"}
        use_t : bool, optional
            By default t with clusters and otherwise z, unless this fit departs from that.
        **cov_kwds
            ``groups`` for "cluster", ``maxlags`` for "HAC", and for either ``use_correction``.
        """
        keywords = dict(cov_kwds.pop("cov_kwds", None) or {}, **cov_kwds)
        choice = Choice.of(cov_type, keywords, self._problem.weighting, self.model._clusters)
        found = covariance(self._problem, self._estimate, choice, self.model.exog_names)
        if use_t is None and self.use_t != (self._covariance.df is not None):
            use_t = self.use_t
        return type(self)(self.model, self._estimate, found, use_t, self._problem, choice)

    def _covariance_of(self, kind: str) -> pd.DataFrame:
        return self.get_robustcov_results(kind).cov_params()

    @property
    def covjac(self) -> pd.DataFrame:
        """The "opg" covariance."""
        return self._covariance_of("opg")

    @property
    def covjhj(self) -> pd.DataFrame:
        """The "HC0" covariance."""
        return self._covariance_of("HC0")

    @property
    def bsejac(self) -> pd.Series:
        """The "opg" standard errors."""
        return self.get_robustcov_results("opg").bse

    @property
    def bsejhj(self) -> pd.Series:
        """The "HC0" standard errors."""
        return self.get_robustcov_results("HC0").bse

    @property
    def hessv(self) -> Array:
        """The Hessian of the log-likelihood at the estimate."""
        return self.model.hessian(self._estimate.params)

    @property
    def score_obsv(self) -> Array:
        """The rows' scores at the estimate."""
        return self.model.score_obs(self._estimate.params)

    def _refuse_sampling_weights(self, what: str) -> None:
        if self.model.weighting == "prob_weights":
            raise NotApplicableError(
                f"{what} is not valid with prob_weights, under which the weighted sum is no "
                "likelihood. Use wald_test or conf_int(), which rest on the sandwich."
            )

    def _require_likelihood(self, what: str) -> None:
        """Refuse, or warn of, inference that trusts the likelihood's shape."""
        self._refuse_sampling_weights(what)
        if self.cov_type in SANDWICHES:
            warn(f"{what} assumes that the model is right, and ignores cov_type={self.cov_type!r}.")

    def plot_coefficients(
        self, alpha: float = 0.05, intercepts: bool = False, fig: Any = None
    ) -> Any:
        """Plot the estimates with their intervals, in one panel per equation.

        Parameters
        ----------
        alpha : float, default 0.05
        intercepts : bool, default False
            Whether to show intercepts beside slopes, whose scale they would swamp.
        fig : matplotlib.figure.Figure, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        from mlereg.report import plots

        table = self.conf_int(alpha).assign(estimate=self.params)[~self._estimate.irregular]
        is_intercept = table.index.str.fullmatch("(scale_|shape_)?(Intercept|const)")
        table = table if intercepts or is_intercept.all() else table[~is_intercept]
        panels = {
            caption: table[table.index.isin(self._index[span])]
            for caption, span in self._sections()
        }
        return plots.coefficients({k: v for k, v in panels.items() if len(v)}, alpha, fig)

    def _sections(self) -> list[tuple[str, slice]]:
        """Return a caption and the positions of each group of coefficients."""
        return [("Coefficients", slice(None))]

    @property
    def _label(self) -> str:
        """The model in one line."""
        raise NotImplementedError

    def _describe(self) -> tuple[str, list[tuple[str, str]], list[str]]:
        """Return a summary's title, facts and notes."""
        raise NotImplementedError

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Any:
        """Summarise the fit.

        Parameters
        ----------
        yname, xname, title : optional
            Other names for the response and the coefficients, and another title.
        alpha : float, default 0.05

        Returns
        -------
        Summary
            It prints, renders in notebooks, and has ``as_text``, ``as_html``,
            ``as_latex`` and ``as_csv``.
        """
        from mlereg.report.summary import Summary, coefficient_table

        names = [str(name) for name in (self._index if xname is None else xname)]
        if len(names) != len(self._index):
            raise DataError(f"xname needs {len(self._index)} names, but has {len(names)}.")
        columns = np.column_stack(
            [self.params, self.bse, self.tvalues, self.pvalues, self.conf_int(alpha)]
        )
        letter, lacking = "t" if self.use_t else "z", self._covariance.lacking
        status = [
            mark or "not estimable" * bool(lacks)
            for mark, lacks in zip(self._estimate.status, lacking, strict=True)
        ]
        blocks = [
            coefficient_table(caption, names[span], columns[span], status[span], letter, alpha)
            for caption, span in self._sections()
            if names[span]
        ]
        heading, facts, notes = self._describe()
        facts = [(name, yname if yname and name == "Response" else value) for name, value in facts]
        facts.append(("Covariance", f"{self.cov_type} ({self._covariance.description})"))
        if lacking.any():
            notes.append(
                "Not estimable: the sandwich gives these no standard error (NaN). "
                + why_blind(self.cov_type)
            )
        if self.use_t:
            notes.append(
                f"Tests and intervals use t on {self.df_resid_inference:,} degrees of freedom."
            )
        return Summary(title or heading, facts, blocks, notes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with llf {self.llf:.6g}; print its summary()>"

    def summary2(self, *args: Any, **kwargs: Any) -> None:
        """Refuse; see `summary`."""
        raise NotApplicableError(
            "Use summary(), which has as_text, as_html, as_latex and as_csv; for numbers, "
            "params, bse, pvalues and conf_int()."
        )

    ssr = NO_ANOVA

    def get_nlfun(self, fun: Any) -> None:
        """Refuse; see `delta`."""
        raise NotApplicableError("Use delta(function) for a function of the coefficients.")

    def get_prediction(self, *args: Any, **kwargs: Any) -> Any:
        """Refuse, unless the fit is a regression."""
        raise NotApplicableError(
            "A hand-written likelihood makes no predictions. Use delta(function)."
        )

    predict = get_prediction

    def initialize(self, *args: Any, **kwargs: Any) -> None:
        """Refuse, since results never change."""
        raise NotApplicableError("Results cannot be initialised again. Fit the model anew.")
