"""A hand-written log-likelihood as a statsmodels model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mlereg import storage
from mlereg.coefficients import in_order
from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError
from mlereg.frames.alignment import Alignment, ways_of
from mlereg.handwritten.problem import HandwrittenProblem
from mlereg.handwritten.results import HandwrittenResults
from mlereg.handwritten.search.constrained import Region
from mlereg.handwritten.search.numerical import Differences, first_steps, invert_steps, term_slopes
from mlereg.inference.sandwich import Clusters
from mlereg.loading import saved_as
from mlereg.results.labels import NO_ANOVA, Labels

# The saved form's keys, and the attributes that they hold.
_REGION = {key: key for key in ("lower", "upper", "rows", "limits", "equal_rows", "equal_to")}


@saved_as("HandwrittenModel")
class HandwrittenModel:
    """A hand-written log-likelihood, with the names and methods of a statsmodels model."""

    weighting = None
    k_constant = 0
    endog = NO_ANOVA
    _results_class = HandwrittenResults

    def __init__(
        self, names: list[Any], nobs: float, name: str, problem: HandwrittenProblem | None
    ) -> None:
        self.exog_names = self._terms = names
        self.nobs, self.endog_names, self._held = nobs, name, problem
        self.data = Labels(name, names)

    @property
    def _problem(self) -> HandwrittenProblem:
        if self._held is None:
            raise NotApplicableError(
                "This needs the log-likelihood, which was removed with the data."
            )
        return self._held

    def _differences(self, params: Any) -> tuple[Differences, Array]:
        point = in_order(params, self.exog_names, "params")
        return Differences(self._problem.function(), first_steps(point)), point

    def loglike(self, params: Any) -> float:
        """Return the total; -inf outside its domain."""
        objective, point = self._differences(params)
        with np.errstate(all="ignore"):
            return objective.value(point)

    def loglikeobs(self, params: Any) -> Array:
        """Return each observation's log-likelihood."""
        self._problem.require_rows()
        return self._problem.terms(in_order(params, self.exog_names, "params")).ravel()

    def score(self, params: Any) -> Array:
        """Return the gradient."""
        objective, point = self._differences(params)
        with np.errstate(all="ignore"):
            return objective.gradient(point)

    def score_obs(self, params: Any) -> Array:
        """Return each observation's gradient, as (observations, parameters)."""
        self._problem.require_rows()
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

    def _clusters(self, groups: Any) -> Clusters:
        index, ways = pd.RangeIndex(self._problem.require_rows()), ways_of(groups)
        if any(isinstance(way, str) for way in ways):
            raise DataError(
                "A hand-written likelihood has no columns. Pass the labels themselves as groups."
            )
        return Clusters.of([Alignment(index=index).series(np.asarray(w), "groups") for w in ways])

    def _without_rows(self) -> Self:
        return type(self)(self.exog_names, self.nobs, self.endog_names, None)

    def _state(self) -> storage.State:
        held = self._held
        return {
            "model": "HandwrittenModel",
            "names": self.exog_names,
            "nobs": self.nobs,
            "name": self.endog_names,
            "functions": held
            and {
                "loglike": held.loglike,
                "args": held.args,
                "grad": held.grad,
                "hess": held.hess,
                "rows": held.rows,
            },
            "region": held and {key: getattr(held.region, name) for key, name in _REGION.items()},
        }

    @classmethod
    def _from_state(cls, state: storage.State) -> Self:
        names, nobs, functions = state["names"], state["nobs"], state["functions"]
        region = functions and Region(
            **{name: state["region"][key] for key, name in _REGION.items()}
        )
        problem = functions and HandwrittenProblem(
            names=names, nobs=nobs, region=region, **functions
        )
        return cls(names, nobs, state["name"], problem)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(
            self.exog_names, self.nobs, self.endog_names, self._held and replace(self._held)
        )
