"""Results that regressions and hand-written likelihoods share: the labelled face of a `Fit`."""

import copy
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import pandas as pd

from mlereg import storage
from mlereg.inference.estimate import Convergence
from mlereg.loading import load, restore
from mlereg.results import hypotheses, intervals, pictures, summaries
from mlereg.results.model import Model
from mlereg.results.record import Fit
from mlereg.results.statsmodels_shim import StatsmodelsResults

F = TypeVar("F", bound=Fit)
T = TypeVar("T")
P = ParamSpec("P")


def method(function: Callable[Concatenate[F, P], T]) -> Callable[Concatenate[Any, P], T]:
    """Make a function of the record a method of the results, with its signature and docstring."""

    @wraps(function)
    def on_record(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return function(self._record, *args, **kwargs)

    return on_record


class Results(StatsmodelsResults):
    """A checked maximum with its inference."""

    def __init__(self, model: Model, record: Fit) -> None:
        self.model, self._record = model, record

    summary = method(summaries.summary)
    t_test = method(hypotheses.t_test)
    wald_test = method(hypotheses.wald_test)
    wald_test_terms = method(hypotheses.wald_test_terms)
    compare_lr_test = method(hypotheses.compare_lr_test)
    score_test = method(hypotheses.score_test)
    conf_int = method(intervals.conf_int)
    profile = method(intervals.profile)
    delta = method(intervals.delta)
    bootstrap = method(intervals.bootstrap)
    plot_coefficients = method(pictures.plot_coefficients)
    plot_profile = method(pictures.plot_profile)
    load = staticmethod(load)

    @cached_property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._record.series(self._record.estimate.params)

    @cached_property
    def bse(self) -> pd.Series:
        """Standard errors: 0 if fixed; NaN at a boundary or a kink, or where a sandwich fails."""
        return self._record.series(self._record.errors)

    @property
    def tvalues(self) -> pd.Series:
        """The estimates over their standard errors."""
        return self._record.series(self._record.statistics)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p values, from the normal or with ``use_t`` from Student's t."""
        return self._record.series(self._record.pvalues)

    @property
    def llf(self) -> float:
        """The log-likelihood, with every constant."""
        return self._record.estimate.llf

    @property
    def nobs(self) -> float:
        """The number of observations."""
        return self._record.spec.nobs

    @property
    def df_model(self) -> float:
        """The coefficients estimated: for a regression the location's, less the constant."""
        return self._record.location_df - self.k_constant

    @property
    def df_resid(self) -> float:
        """Observations less coefficients estimated."""
        return self.nobs - self._record.estimate.df

    @property
    def df_resid_inference(self) -> float:
        """Student's degrees of freedom: clusters less one, or n less location coefficients."""
        return self._record.df_inference

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's t."""
        return self._record.use_t

    @use_t.setter
    def use_t(self, value: bool) -> None:
        self._record = self._record.using_t(bool(value))

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._record.criteria()[0]

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; under REML, on n - p observations, as in nlme."""
        return self._record.criteria()[1]

    @property
    def convergence(self) -> Convergence:
        """The method, its iterations, and the kind of maximum."""
        return self._record.estimate.convergence

    @property
    def cov_type(self) -> str:
        """The kind of covariance behind every standard error, test and interval."""
        return self._record.covariance.kind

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
        return type(self)(self.model, self._record.robust(cov_type, keywords, use_t))

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write the fit, for `mlereg.load`. If that fails, an existing file stays as it was.

        Parameters
        ----------
        fname : path or binary file
        remove_data : bool, default False
            Whether to leave the rows out of the file. This object keeps them.

        Raises
        ------
        DataError
            If the fit uses a function that cannot be found again, or if with
            `remove_data` a formula or the family still needs the rows of a table.
        """
        saved = copy.copy(self) if remove_data else self
        if remove_data:
            saved.remove_data()
        storage.write(saved, fname)

    def remove_data(self) -> None:
        """Forget the rows. The fit still summarises, tests by Wald, and predicts new rows."""
        self._record = self._record.without_rows()
        self.model = self.model.from_spec(self._record.spec)

    def __reduce__(self) -> tuple[Any, ...]:
        own = storage.results_state(self._record.estimate, self._record.covariance)
        return restore, (storage.portable(self.model.state() | own),)

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Only the labelled outputs can be edited; the record never changes.
        twin = copy.copy(self)
        for name in ("params", "bse"):
            twin.__dict__.pop(name, None)
        twin.model = copy.deepcopy(self.model, memo)
        return twin

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with llf {self.llf:.6g}; print its summary()>"
