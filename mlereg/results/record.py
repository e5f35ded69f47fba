"""A model and a fit as frozen records, from which every statistic is computed."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mlereg.coefficients import position_of
from mlereg.derivatives import Array
from mlereg.errors import DataError, FitError, NotApplicableError, warn
from mlereg.estimation.correction import ANALYTIC
from mlereg.inference import wald
from mlereg.inference.bootstrap import Replicator, Reweigher
from mlereg.inference.covariance import SANDWICHES, Choice, Covariance, covariance
from mlereg.inference.estimate import SAME_LLF, Estimate
from mlereg.inference.jackknife import jackknife
from mlereg.inference.sandwich import Clustering, Clusters
from mlereg.inference.score import ChiSquared, Testable
from mlereg.report.wording import Description
from mlereg.storage import State


class Specification:
    """A model with its data. It never changes.

    Attributes
    ----------
    names, terms
        The name of each coefficient that is reported, and that of its term.
    all_names, shown
        The names of all that is estimated, and the positions of `names` among those.
    k_constant
        1 if the location's columns span a constant, and otherwise 0.
    """

    names: Sequence[Hashable]
    terms: Sequence[Hashable]
    response: str
    nobs: float
    weighting: str | None = None
    k_constant: int = 0
    row_labels: pd.Index | None = None

    @property
    def all_names(self) -> Sequence[Hashable]:
        return self.names

    @property
    def shown(self) -> Array:
        return np.arange(len(self.names))

    @property
    def pseudo(self) -> str | None:
        """The keyword under which the sum that is maximised is no likelihood, if there is one."""
        return self.weighting if self.weighting == "prob_weights" else None

    def clusters(self, groups: object) -> Clustering:
        """Resolve the user's ``groups`` on the fitted rows."""
        raise NotImplementedError

    def survey(self, given: Mapping[str, object]) -> Clustering:
        """Resolve the user's ``strata``, ``psu`` and ``fpc`` on all rows, fitted or not."""
        raise NotImplementedError

    def without_rows(self) -> Self:
        raise NotImplementedError

    def state(self) -> State:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Fit:
    """A checked maximum with its covariance.

    Attributes
    ----------
    choice
        How the covariance was asked for. It holds rows, so a saved fit has none.
    """

    spec: Specification
    estimate: Estimate
    covariance: Covariance
    choice: Choice | None = None

    @property
    def problem(self) -> Testable:
        raise NotImplementedError

    def describe(self) -> Description:
        raise NotImplementedError

    @property
    def label(self) -> str:
        """The model in one line."""
        raise NotImplementedError

    def nesting(self, other: Self) -> Nested | None:
        """Place the smaller fit in the larger; refuse likelihoods that are not on one scale."""
        raise NotImplementedError

    def reweigher(self, clusters: Clusters | None) -> Reweigher:
        raise NotImplementedError

    def clusters_for(self, groups: object, what: str) -> Clusters:
        """Return these groups, or for None those of the covariance."""
        own = self.choice.clusters if self.choice and self.choice.kind != "survey" else None
        if (clusters := own if groups is None else self.spec.clusters(groups)) is None:
            raise DataError(
                f"{what} needs groups=, or a fit with cov_type='cluster' that holds its clusters, "
                "as a loaded fit does not."
            )
        if not isinstance(clusters, Clusters):
            raise NotApplicableError(
                f"{what} needs the rows in memory, and these are in Dask partitions."
            )
        return clusters

    def simulator(self) -> Replicator:
        raise NotImplementedError

    def sections(self) -> list[tuple[str, slice]]:
        """Return a caption and the positions of each group of coefficients."""
        return [("Coefficients", slice(None))]

    def require_profile(self, position: int) -> None:
        self.require_likelihood("A profile")

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index(self.spec.all_names)

    @property
    def places(self) -> Array:
        """The positions of the coefficients that are reported."""
        return self.spec.shown

    @cached_property
    def shown(self) -> Fit:
        """This fit with the reported coefficients alone, as Wald's tests and tables read it."""
        if len(places := self.places) == len(self.index):
            return self
        estimate, cov = self.estimate, self.covariance
        status = tuple(estimate.status[i] for i in places)
        estimate = replace(
            estimate, params=estimate.params[places], axes=estimate.axes[places], status=status
        )
        return _Shown(self.spec, estimate, replace(cov, axes=cov.axes[places]), whole=self)

    def position(self, name: object) -> int:
        """Find any estimate by its name, or a reported coefficient by its position."""
        if isinstance(name, str) and name not in self.spec.names:
            return position_of(name, self.spec.all_names)
        return int(self.places[position_of(name, self.spec.names)])

    def series(self, values: Array) -> pd.Series:
        return pd.Series(values[self.places], self.shown.index)

    def square(self, cov: Covariance) -> pd.DataFrame:
        invalid = self.estimate.irregular | cov.lacking
        values = np.where(invalid | invalid[:, None], np.nan, cov.matrix)
        return pd.DataFrame(
            values[np.ix_(self.places, self.places)], self.shown.index, self.shown.index
        )

    @cached_property
    def errors(self) -> Array:
        errors = wald.root(self.covariance.variances(self.covariance.axes))
        return np.where(self.estimate.irregular, np.nan, errors)

    @property
    def statistics(self) -> Array:
        return wald.ratio(self.estimate.params, self.errors)

    @property
    def pvalues(self) -> Array:
        return wald.two_sided(self.statistics, self.covariance.df)

    def intervals(self, alpha: float) -> Array:
        """Return Wald's intervals as (coefficients, 2)."""
        margin = wald.critical_value(alpha, self.covariance.df) * self.errors
        return self.estimate.params[:, None] + np.outer(margin, [-1, 1])

    @property
    def location_df(self) -> float:
        """The coefficients that Student's t discounts: the location's, or without one, all."""
        return self.estimate.df

    @property
    def df_inference(self) -> float:
        """The degrees of freedom that Student's t has, whether or not tests use it."""
        return self.covariance.cluster_df or self.spec.nobs - self.location_df

    @property
    def restricted(self) -> bool:
        smoothing = self.estimate.smoothing
        return smoothing.restricted if smoothing else self.estimate.reml

    @property
    def use_t(self) -> bool:
        return self.covariance.df is not None

    def using_t(self, use_t: bool | None) -> Self:
        """Return this fit with tests by Student's t or by the normal; for None, t with clusters."""
        use_t = self.covariance.cluster_df is not None if use_t is None else use_t
        if use_t and not self.df_inference > 0:
            raise NotApplicableError("use_t needs more observations than location coefficients.")
        df = self.df_inference if use_t else None
        return replace(self, covariance=replace(self.covariance, df=df))

    def with_covariance(self, choice: Choice) -> Self:
        if choice.kind == "jackknife":
            clusters = replace(self, choice=choice).clusters_for(None, "The jackknife")
            found = jackknife(
                self.reweigher(clusters), self.estimate, clusters, self.spec.all_names
            )
        else:
            found = covariance(self.problem, self.estimate, choice, self.spec.all_names)
        return replace(self, covariance=found, choice=choice)

    def robust(self, kind: str, keywords: Mapping[str, object], use_t: bool | None) -> Self:
        """Change the covariance. A `use_t` that departs from the default outlasts it."""
        choice = Choice.of(kind, keywords, self.spec.pseudo, self.spec.clusters, self.spec.survey)
        if use_t is None and self.use_t != (self.covariance.cluster_df is not None):
            use_t = self.use_t
        return self.with_covariance(choice).using_t(use_t)

    def without_rows(self) -> Self:
        return type(self)(self.spec.without_rows(), self.estimate, self.covariance)

    def criteria(self) -> tuple[float, float]:
        """Return the AIC and the BIC; under REML that is on n - p observations, as in nlme."""
        self.refuse_pseudo("An information criterion (AIC or BIC)")
        deviance, df = -2 * self.estimate.llf, self.estimate.df
        size = self.df_inference if self.estimate.reml else self.spec.nobs
        return float(deviance + 2 * df), float(deviance + np.log(size) * df)

    def refuse_analytic(self, what: str) -> None:
        if self.estimate.correction == ANALYTIC:
            raise NotApplicableError(
                f"{what} is not valid after a bias correction, which moves the estimates off the "
                "likelihood's maximum. Use wald_test or conf_int(), or fit with reml=False."
            )

    def refuse_pseudo(self, what: str) -> None:
        self.refuse_analytic(what)
        if self.spec.pseudo:
            raise NotApplicableError(
                f"{what} is not valid with {self.spec.pseudo}, under which the sum maximised is no "
                "likelihood. Use wald_test or conf_int(), which rest on the sandwich."
            )

    def require_likelihood(self, what: str) -> None:
        """Refuse, or warn of, inference that trusts the likelihood's shape."""
        if self.estimate.smoothing:
            raise NotApplicableError(
                f"{what} is not valid with smooths, whose estimates maximise no likelihood. Use "
                "smooth_terms, wald_test or conf_int(), or compare the fits' AIC."
            )
        self.refuse_pseudo(what)
        if (kind := self.covariance.kind) in SANDWICHES:
            warn(f"{what} assumes that the model is right, and ignores cov_type={kind!r}.")

    def score_choice(self) -> Choice | None:
        """Return the sandwich that a score test should share with the fit, if that has one."""
        if self.covariance.kind not in SANDWICHES:
            return None
        if self.choice is None:
            raise NotApplicableError(
                "A loaded fit does not hold its clusters or lags. Call get_robustcov_results first."
            )
        if self.choice.kind in ("HC2", "HC3", "jackknife"):
            raise NotApplicableError(
                f"There is no score test with cov_type={self.choice.kind!r}. Use wald_test or "
                "wild_test."
            )
        return self.choice

    def likelihood_ratio(self, restricted: Fit) -> ChiSquared:
        large, small = self.estimate, restricted.estimate
        if small.llf > large.llf + SAME_LLF:
            raise FitError(
                "The restricted fit has the higher likelihood, so the larger one is at a local "
                "maximum. Fit that again with start_params near the restricted estimates."
            )
        return ChiSquared.of(max(2 * (large.llf - small.llf), 0.0), large.df - small.df)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Shown(Fit):
    whole: Fit

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index(self.spec.names)

    @property
    def places(self) -> Array:
        return np.arange(len(self.index))

    @property
    def location_df(self) -> float:
        return self.whole.location_df


class Nested(NamedTuple):
    """A fit, a special case of it, and the score test of that under a given covariance."""

    large: Fit
    small: Fit
    score_test: Callable[[Choice | None], ChiSquared]
