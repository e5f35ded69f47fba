"""Every name that exists for statsmodels' sake, and for the table makers that read its results.

Nothing that statsmodels' classes compute is used. Each inherited name is answered here,
refused here, or part of this package's own interface.
"""

import copy
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModel, GenericLikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError
from mlereg.families.base import LOCATION, SCALE
from mlereg.inference.covariance import Covariance
from mlereg.results.face import Model, figure
from mlereg.results.record import Fit
from mlereg.results.regression_record import RegressionFit
from mlereg.results.regression_specification import RegressionSpecification


def refusal(message: str) -> Callable[..., Any]:
    """Return a method that only says what to use instead."""

    def refuse(self: object, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotApplicableError(message)

    refuse.__doc__ = f"Refuse. {message}"
    return refuse


NO_ANOVA = property(
    refusal(
        "A likelihood model has no sums of squares for anova_lm. Test each term with "
        "fit.wald_test_terms(), and nested fits with mlereg.compare(small, large) or "
        "large.compare_lr_test(small)."
    )
)


class Labels:
    """A model's ``data``: the names of its response, coefficients and rows."""

    design_info = model_spec = NO_ANOVA

    def __init__(self, response: str, names: list[Hashable], rows: pd.Index | None) -> None:
        self.ynames, self.row_labels = response, rows
        self.xnames = self.param_names = self.cov_names = names


class StatsmodelsModel(Model):
    """The names that statsmodels' tools look for on any model."""

    endog = NO_ANOVA

    @cached_property
    def data(self) -> Labels:
        """The labels of the response, coefficients and rows."""
        return Labels(self.endog_names, self.exog_names, self.spec.row_labels)

    @property
    def endog_names(self) -> str:
        """The response's name."""
        return self.spec.response

    @property
    def exog_names(self) -> list[Hashable]:
        """The names of all coefficients, in order."""
        return list(self.spec.names)

    @property
    def nobs(self) -> float:
        """The number of rows, or the sum of the frequency weights."""
        return self.spec.nobs

    @property
    def k_constant(self) -> int:
        """1 if the location's columns span a constant, and otherwise 0."""
        return self.spec.k_constant


class StatsmodelsRegression(StatsmodelsModel, GenericLikelihoodModel):
    """The names that a regression inherits."""

    spec: RegressionSpecification
    hessian_factor = refusal("This model has several equations. Use hessian(params).")
    expandparams = reduceparams = refusal("Hold coefficients with fit(fixed={'name': value}).")

    @property
    def nparams(self) -> int:
        """The number of coefficients."""
        return len(self.spec.names)

    @property
    def k_extra(self) -> int:
        """The number of coefficients outside the location."""
        return int(np.isin(self.spec.shown, self.spec.positions(LOCATION), invert=True).sum())

    @property
    def df_model(self) -> float:
        """The number of location coefficients, less the constant."""
        return self.nparams - self.k_extra - self.k_constant

    @property
    def df_resid(self) -> float:
        """Observations less coefficients."""
        return self.nobs - self.nparams

    def nloglike(self, params: Any) -> float:
        """Return the negative log-likelihood."""
        return -self.loglike(params)

    def initialize(self) -> None:
        """Do nothing: a model is complete once made, and never changes."""


class StatsmodelsResults(GenericLikelihoodModelResults, ResultsWrapper):
    """The names that results inherit.

    Everything is labelled already. `ResultsWrapper` is a base class only because
    table makers recognise labelled statsmodels results by it.
    """

    _record: Fit
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__
    _results = property(lambda self: self)
    converged = True  # otherwise there would be no results
    scale = 1.0  # statsmodels' factor on the covariance; not a parameter of the model

    ssr = NO_ANOVA
    get_nlfun = refusal("Use delta(function) for a function of the coefficients.")
    initialize = refusal("Results cannot be initialised again. Fit the model anew.")
    predict = get_prediction = refusal(
        "A hand-written likelihood makes no predictions. Use delta(function)."
    )
    summary2 = refusal(
        "Use summary(), which has as_text, as_html, as_latex and as_csv; for numbers, "
        "params, bse, pvalues and conf_int()."
    )
    t_test_pairwise = refusal(
        "Compare two levels with t_test('g[T.b] = g[T.c]') or contrast({'g': 'b'}, {'g': 'c'})."
    )

    covjac = property(lambda self: self.get_robustcov_results("opg").cov_params(), doc="By 'opg'.")
    covjhj = property(lambda self: self.get_robustcov_results("HC0").cov_params(), doc="By 'HC0'.")
    bsejac = property(lambda self: self.get_robustcov_results("opg").bse, doc="By 'opg'.")
    bsejhj = property(lambda self: self.get_robustcov_results("HC0").bse, doc="By 'HC0'.")

    k_constant = figure(
        lambda fit: fit.spec.k_constant, "1 if the location spans a constant, or 0."
    )
    df_modelwc = figure(lambda fit: fit.estimate.df, "The number of coefficients estimated.")

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """``convergence``, as the dict that statsmodels has."""
        return {"converged": True, **vars(self._record.estimate.convergence)}

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """The inverse of the observed information, whatever ``cov_type`` is."""
        return self._record.square(Covariance.of(self._record.estimate))

    @property
    def cov_params_default(self) -> Array:
        """The covariance as an array."""
        return self.cov_params().to_numpy()

    @property
    def hessv(self) -> Array:
        """The Hessian of the log-likelihood at the estimate."""
        return self.model.hessian(self._record.estimate.params)

    @property
    def score_obsv(self) -> Array:
        """The rows' scores at the estimate."""
        return self.model.score_obs(self._record.estimate.params)

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Return the covariance as a frame; with statsmodels' arguments, the part they select."""
        cov, irregular = (shown := self._record.shown).covariance, shown.estimate.irregular
        if all(each is None for each in (r_matrix, column, scale, cov_p, other)):
            return shown.square(cov)
        if r_matrix is None or cov_p is not None:
            return super().cov_params(r_matrix, column, scale, cov_p, other)
        # A NaN in the matrix would spread to the combinations that do not involve it.
        found = super().cov_params(r_matrix, column, scale, cov.matrix, other)
        left, right = (
            cov.lacks(rows @ cov.axes) | rows[..., irregular].any(axis=-1)
            for rows in map(np.asarray, (r_matrix, r_matrix if other is None else other))
        )
        return np.where(np.logical_or.outer(left, right), np.nan, found)[()]

    def f_test(self, r_matrix: Any, cov_p: Any = None) -> Any:
        """Run ``wald_test`` against the F distribution."""
        return self.wald_test(r_matrix, cov_p, use_f=True)


def default_model_infos(fit: RegressionFit) -> dict[str, Callable[[Any], str]]:
    """The rows that statsmodels' ``summary_col`` adds: the family, and each equation's link."""
    equations = fit.spec.design.family.equations
    links = {f"{name.capitalize()} link": partial(_link_name, name) for name in equations}
    return {"Family": lambda results: results.model.family.name} | links


def _link_name(equation: str, results: Any) -> str:
    family, links = results.model.family, results.model.spec.linked.links
    return links[family.position(equation)].name if equation in family.equations else ""


def _resid_is_sigma(fit: Fit) -> bool:
    """Whether the residuals' spread estimates a parameter of the model."""
    if not isinstance(fit, RegressionFit) or fit.estimate.fixed:
        return False
    design = fit.spec.design
    plain = design.family.least_squares and not (
        design.arguments or design.response.gives_bounds or design.all_groupings or design.smooths
    )
    return plain and not design.equation(SCALE).codes


def _for_stargazer(results: StatsmodelsResults) -> dict[str, Any]:
    """Hand over a fit without its rows, unless its residuals' spread may be printed as sigma."""
    if not _resid_is_sigma(results._record):
        results = copy.copy(results)
        results.remove_data()
    return translators.statsmodels.extract_model_data(results)


with suppress(ImportError):
    # isort: off
    import stargazer.stargazer  # noqa: F401  (its translators cannot be imported first)
    from stargazer import translators

    translators.register_class(StatsmodelsResults, _for_stargazer)
