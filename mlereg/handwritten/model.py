"""A hand-written log-likelihood's records, and their faces as a model and its results."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from mlereg.coefficients import in_order
from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError, counted, listing
from mlereg.frames.alignment import Alignment, ways_of
from mlereg.handwritten.problem import HandwrittenProblem
from mlereg.handwritten.search.constrained import Region
from mlereg.handwritten.search.numerical import Differences, first_steps
from mlereg.inference.bootstrap import Replicator, Reweigher, reweigher
from mlereg.inference.covariance import Choice, Covariance, sandwich
from mlereg.inference.estimate import BOUND, KINK, Estimate
from mlereg.inference.sandwich import Clusters
from mlereg.inference.survey import Survey, in_memory_survey
from mlereg.report.wording import Description
from mlereg.results.base import Results
from mlereg.results.record import Fit, Nested, Specification
from mlereg.results.statsmodels_shim import StatsmodelsModel
from mlereg.storage import State

# The saved form's keys, and the attributes that they hold.
_REGION = {key: key for key in ("lower", "upper", "rows", "limits", "equal_rows", "equal_to")}
_FUNCTIONS = {key: key for key in ("loglike", "args", "grad", "hess", "rows")}
# One function of the same data gives the same total, up to the order of its sums.
_SAME_TOTAL = 1e-12


@dataclass(frozen=True, eq=False)
class HandwrittenSpecification(Specification):
    """See `Specification`. The `response` is the function's name."""

    names: list[Hashable]
    nobs: float
    response: str
    held: HandwrittenProblem | None

    terms = property(lambda self: self.names)

    @property
    def problem(self) -> HandwrittenProblem:
        if self.held is not None:
            return self.held
        raise NotApplicableError("This needs the log-likelihood, which was removed with the data.")

    def clusters(self, groups: object) -> Clusters:
        rows, ways = Alignment(index=pd.RangeIndex(self.problem.require_rows())), ways_of(groups)
        if any(isinstance(way, str) for way in ways):
            raise DataError(
                "A hand-written likelihood has no columns. Pass the labels themselves as groups."
            )
        return Clusters.of([rows.series(np.asarray(way), "groups") for way in ways])

    def survey(self, given: Mapping[str, object]) -> Survey:
        index = pd.RangeIndex(self.problem.require_rows())
        if any(isinstance(each, str) for each in given.values()):
            raise DataError("A hand-written likelihood has no columns. Pass the labels themselves.")
        labels = {
            k: Alignment(index=index).series(np.asarray(x), k).array for k, x in given.items()
        }
        return in_memory_survey(pd.DataFrame(labels, index), None)

    def without_rows(self) -> Self:
        return replace(self, held=None)

    def state(self) -> State:
        held = self.held
        return {
            "names": self.names,
            "nobs": self.nobs,
            "name": self.response,
            "blocks": held and held.blocks,
            "functions": held and {key: getattr(held, name) for key, name in _FUNCTIONS.items()},
            "region": held and {key: getattr(held.region, name) for key, name in _REGION.items()},
        }


@dataclass(frozen=True, eq=False)
class HandwrittenFit(Fit):
    """See `Fit`."""

    spec: HandwrittenSpecification

    @property
    def problem(self) -> HandwrittenProblem:
        return self.spec.problem

    @property
    def label(self) -> str:
        held = [f"{self.index[i]} = {value:g}" for i, value in self.estimate.fixed.items()]
        return ", ".join([self.spec.response, *held])

    def describe(self) -> Description:
        estimate, names, nobs = self.estimate, self.spec.names, self.spec.nobs
        convergence, status = estimate.convergence, estimate.status
        evaluations = counted(convergence.evaluations or 0, "evaluation")
        facts = [
            ("Method", convergence.method),
            ("Iterations", f"{convergence.iterations:,} ({evaluations})"),
            ("Stopped", convergence.message),
            ("Log-likelihood", f"{estimate.llf:.3f}"),
            ("Free parameters", f"{estimate.df}"),
        ]
        if nobs > 0:
            facts.append(("Observations", f"{nobs:,}"))
        notes = []
        if at_bound := [name for name, mark in zip(names, status, strict=True) if mark == BOUND]:
            notes.append(
                f"At a bound: {listing(at_bound, 20)}. A Wald standard error is not valid there; "
                "the others treat the bound as known."
            )
        if KINK in status:
            notes.append(
                "The function is not smooth at its maximum, so Wald standard errors are not valid. "
                "Use bootstrap() or conf_int(method='profile')."
            )
        return "Maximum likelihood estimation", facts, notes

    def reweigher(self, clusters: Clusters | None) -> Reweigher:
        problem, estimate = self.problem, self.estimate
        cov = sandwich(problem, estimate, Choice("HC0", clusters))
        return reweigher(problem, estimate, cov, estimate.axes, problem.refit)

    def simulator(self) -> Replicator:
        raise NotApplicableError(
            "A hand-written likelihood cannot draw responses. Use kind='pairs' or kind='cluster'."
        )

    def nesting(self, other: HandwrittenFit) -> Nested | None:
        own, theirs = self.spec.nobs, other.spec.nobs
        if own != theirs and own > 0 and theirs > 0:
            raise NotApplicableError(f"The fits have different rows: {own:,} and {theirs:,}.")
        small, large = sorted([other, self], key=lambda fit: fit.estimate.df)
        point, outer = small.estimate.params, large.problem
        if small.estimate.df == large.estimate.df or small.spec.names != large.spec.names:
            return None
        # Nested means the same function of the same data, under more restrictions.
        inner, probes = small.problem, (point, large.estimate.params)
        with np.errstate(all="ignore"):
            mine, yours = ([each.function().value(at) for at in probes] for each in (inner, outer))
        if not np.allclose(mine, yours, _SAME_TOTAL, 0):
            raise NotApplicableError(
                "The fits maximise different functions, or use different data."
            )
        free = outer.fixing(large.estimate.fixed)
        moves = inner.fixing(small.estimate.fixed).face([], point).directions
        rows = free.equal_rows
        holds = np.allclose(rows @ point, free.equal_to) and np.allclose(rows @ moves, 0)
        score_test = partial(outer.score_test, small.estimate, large.estimate.fixed, null=moves)
        return Nested(large, small, score_test) if holds and (free.slack(point) > 0).all() else None


class HandwrittenModel(StatsmodelsModel, saved_as="HandwrittenModel"):
    """A hand-written log-likelihood, with the names and methods of a statsmodels model."""

    spec: HandwrittenSpecification

    def _at[T](self, params: Any, measure: Callable[[Differences, Array], T]) -> T:
        point = in_order(params, self.exog_names, "params")
        with np.errstate(all="ignore"):
            return measure(Differences(self.spec.problem.function(), first_steps(point)), point)

    def loglike(self, params: Any) -> float:
        """Return the total; -inf outside its domain."""
        return self._at(params, Differences.value)

    def loglikeobs(self, params: Any) -> Array:
        """Return each observation's log-likelihood."""
        self.spec.problem.require_rows()
        return self.spec.problem.terms(in_order(params, self.exog_names, "params")).ravel()

    def score(self, params: Any) -> Array:
        """Return the gradient."""
        return self._at(params, Differences.gradient)

    def score_obs(self, params: Any) -> Array:
        """Return each observation's gradient, as (observations, parameters)."""
        self.spec.problem.require_rows()
        return self._at(params, Differences.term_gradients)

    def hessian(self, params: Any) -> Array:
        """Return the Hessian."""
        return self._at(params, Differences.hessian)

    @classmethod
    def _from_state(cls, state: State) -> Self:
        names, nobs, held = state["names"], state["nobs"], None
        if state["functions"]:
            region = Region(**{name: state["region"][key] for key, name in _REGION.items()})
            functions = {name: state["functions"][key] for key, name in _FUNCTIONS.items()}
            held = HandwrittenProblem(
                names=names, nobs=nobs, region=region, blocks=state.get("blocks"), **functions
            )
        return cls.from_spec(HandwrittenSpecification(names, nobs, state["name"], held))

    def _results(self, estimate: Estimate, cov: Covariance, use_t: bool) -> HandwrittenResults:
        return HandwrittenResults(self, HandwrittenFit(self.spec, estimate, cov).using_t(use_t))


class HandwrittenResults(Results):
    """The maximum of a hand-written log-likelihood. `Results` holds its inference."""
