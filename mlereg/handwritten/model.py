"""A hand-written log-likelihood as a statsmodels model, with its results."""

from typing import Any, Self

import numpy as np

from mlereg import storage
from mlereg.coefficients import in_order
from mlereg.derivatives import Array
from mlereg.handwritten.record import HandwrittenFit, HandwrittenSpecification
from mlereg.handwritten.search.numerical import Differences, first_steps, invert_steps, term_slopes
from mlereg.inference.covariance import Covariance
from mlereg.inference.estimate import Estimate
from mlereg.loading import saved_as
from mlereg.results.base import Results
from mlereg.results.statsmodels_shim import StatsmodelsModel


@saved_as("HandwrittenModel")
class HandwrittenModel(StatsmodelsModel):
    """A hand-written log-likelihood, with the names and methods of a statsmodels model."""

    spec: HandwrittenSpecification

    def _differences(self, params: Any) -> tuple[Differences, Array]:
        point = in_order(params, self.exog_names, "params")
        return Differences(self.spec.problem.function(), first_steps(point)), point

    def loglike(self, params: Any) -> float:
        """Return the total; -inf outside its domain."""
        objective, point = self._differences(params)
        with np.errstate(all="ignore"):
            return objective.value(point)

    def loglikeobs(self, params: Any) -> Array:
        """Return each observation's log-likelihood."""
        self.spec.problem.require_rows()
        return self.spec.problem.terms(in_order(params, self.exog_names, "params")).ravel()

    def score(self, params: Any) -> Array:
        """Return the gradient."""
        objective, point = self._differences(params)
        with np.errstate(all="ignore"):
            return objective.gradient(point)

    def score_obs(self, params: Any) -> Array:
        """Return each observation's gradient, as (observations, parameters)."""
        self.spec.problem.require_rows()
        objective, point = self._differences(params)
        with np.errstate(all="ignore"):
            objective.lines(point)
            steps = objective.steps / 30
            return term_slopes(objective.function, point, steps).T @ invert_steps(steps)

    def hessian(self, params: Any) -> Array:
        """Return the Hessian."""
        objective, point = self._differences(params)
        with np.errstate(all="ignore"):
            return objective.hessian(point)

    @classmethod
    def _from_state(cls, state: storage.State) -> Self:
        return cls.from_spec(HandwrittenSpecification.from_state(state))

    def _results(self, estimate: Estimate, cov: Covariance, use_t: bool) -> "HandwrittenResults":
        return HandwrittenResults(self, HandwrittenFit(self.spec, estimate, cov).using_t(use_t))


class HandwrittenResults(Results):
    """The maximum of a hand-written log-likelihood. `Results` holds its inference."""
