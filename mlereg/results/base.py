"""The results that regressions and hand-written likelihoods share, and a table of several."""

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from mlereg import storage
from mlereg.errors import DataError, NotApplicableError
from mlereg.loading import load, restore
from mlereg.results import display, hypotheses, intervals, wild
from mlereg.results.face import Model, figure, method
from mlereg.results.record import Fit
from mlereg.results.statsmodels_shim import StatsmodelsResults


class Results(StatsmodelsResults):
    """A checked maximum with its inference."""

    def __init__(self, model: Model, record: Fit) -> None:
        self.model, self._record = model, record

    summary = method(display.summary)
    t_test = method(hypotheses.t_test)
    wald_test = method(hypotheses.wald_test)
    wald_test_terms = method(hypotheses.wald_test_terms)
    compare_lr_test = method(hypotheses.compare_lr_test)
    score_test = method(hypotheses.score_test)
    wild_test = method(wild.wild_test)
    conf_int = method(intervals.conf_int)
    profile = method(intervals.profile)
    delta = method(intervals.delta)
    bootstrap = method(intervals.bootstrap)
    plot_coefficients = method(display.plot_coefficients)
    plot_profile = method(display.plot_profile)
    load = staticmethod(load)

    llf = figure(lambda fit: fit.estimate.llf, "The log-likelihood, with every constant.")
    nobs = figure(lambda fit: fit.spec.nobs, "The number of observations.")
    aic = figure(lambda fit: fit.criteria()[0], "Akaike's information criterion.")
    bic = figure(lambda fit: fit.criteria()[1], "The BIC; under REML, on n - p observations.")
    cov_type = figure(lambda fit: fit.covariance.kind, "The covariance behind all standard errors.")
    convergence = figure(lambda fit: fit.estimate.convergence, "How the maximum was found.")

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

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any
    ) -> Self:
        """Return the same fit with another covariance.

        Parameters
        ----------
        cov_type : str
            As in ``fit``.
        use_t : bool, optional
            By default t with clusters and otherwise z, unless this fit departs from that.
        **cov_kwds
            As in ``fit``.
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

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with llf {self.llf:.6g}; print its summary()>"


def compare(*fits: Results, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Compare fits of one response on the same rows.

    Parameters
    ----------
    *fits : Results
    names : list of str, optional
        The rows' labels; by default, the models' formulas.

    Returns
    -------
    pandas.DataFrame
        ``llf``, ``df``, ``aic`` and ``bic``; and ``lr_stat``, ``lr_df`` and
        ``lr_pvalue`` against the fit above, where one is nested in the other.

    Examples
    --------
    >>> small = mlereg.regression("income ~ educate + age", turnout).fit()
    >>> mlereg.compare(small, fit, names=["constant", "varying"]).aic.round(1).to_dict()
    {'constant': 9389.6, 'varying': 9211.9}
    """
    if not fits or not all(isinstance(fit, Results) for fit in fits):
        raise DataError("compare takes fits, as in compare(model_a.fit(), model_b.fit()).")
    if names is not None and len(names) != len(fits):
        raise DataError(f"names needs {len(fits)} labels, one per fit, but has {len(names)}.")
    tests = [(np.nan,) * 3]
    for above, fit in pairwise(results._record for results in fits):
        if type(above.spec) is not type(fit.spec):
            raise NotApplicableError(
                "A regression cannot be compared with a hand-written likelihood."
            )
        if not fit.estimate.smoothing:
            fit.require_likelihood("A comparison of likelihoods")
        found = fit.nesting(above)
        tests.append((np.nan,) * 3 if found is None else found.large.likelihood_ratio(found.small))
    statistic, pvalue, df = np.array(tests).T
    columns = {
        "llf": [fit.llf for fit in fits],
        "df": [fit.df_modelwc for fit in fits],
        "aic": [fit.aic for fit in fits],
        "bic": [fit.bic for fit in fits],
    }
    index = names or [f"{i}: {fit._record.label}" for i, fit in enumerate(fits, 1)]
    return pd.DataFrame(columns | {"lr_stat": statistic, "lr_df": df, "lr_pvalue": pvalue}, index)
