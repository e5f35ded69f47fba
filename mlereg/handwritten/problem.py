"""A hand-written log-likelihood as a `Problem`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, FitError, NotApplicableError, warn
from mlereg.families.linked import Outcome
from mlereg.handwritten import diagnosis
from mlereg.handwritten.blocks import Blocks, as_dict, flat_gradient
from mlereg.handwritten.search import numerical
from mlereg.handwritten.search.constrained import Constrained, Region, constrained_maximum, value_at
from mlereg.handwritten.search.numerical import Function
from mlereg.handwritten.search.strategies import Tactics
from mlereg.inference.covariance import Choice, sandwich_meat
from mlereg.inference.estimate import BOUND, FIXED, FREE, KINK, Convergence, Estimate, Scores
from mlereg.inference.score import ChiSquared, score_statistic
from mlereg.likelihood.block import Block
from mlereg.linalg.matrix import Matrix
from mlereg.newton.methods import BHHH, out_of_iterations
from mlereg.newton.optimum import Optimum, Stop
from mlereg.newton.subspace import Subspace

_KINDS = {Stop.CRITICAL: "critical", Stop.BOUND: "bound", Stop.KINK: "kink"}


@dataclass
class HandwrittenProblem:
    """The user's functions with their arguments. See `mlereg.inference.estimate.Problem`.

    `rows` is the number of terms that `loglike` returns, or None for a total.
    """

    loglike: Callable[..., Any]
    args: tuple[Any, ...]
    grad: Callable[..., Any] | None
    hess: Callable[..., Any] | None
    names: list[Any]
    region: Region
    blocks: Blocks | None = None
    nobs: float = np.nan
    rows: int | None = None
    evaluations: int = field(default=0, compare=False)
    skipped = guards_skips = False

    def _note_invalid(self, *details: Any) -> None:
        """Notice a NaN made inside a pandas object, whose ``sum`` would silently skip it."""
        frame = inspect.currentframe()
        caller = frame and frame.f_back
        self.skipped |= bool(caller and caller.f_globals.get("__name__", "").startswith("pandas."))

    def terms(self, point: Array) -> Array:
        self.evaluations += 1
        self.skipped = False
        with np.errstate(invalid="call", call=self._note_invalid):
            result = self.loglike(self._given(point), *self.args)
        if self.skipped and self.guards_skips and np.ndim(result) == 0:
            return np.array(np.nan)
        if result is None or np.iscomplexobj(result):
            raise DataError(f"loglike must return real numbers, but returned {result!r}.")
        return np.asarray(result, float)

    def _unwatched(self, point: Array) -> Array:
        """Return the terms under the caller's own handling of floating-point events."""
        return np.asarray(self.loglike(self._given(point), *self.args), float)

    def function(self, weights: Array | None = None) -> Function:
        """Return the total; with `weights`, of a resample."""
        chosen = None if weights is None else np.flatnonzero(weights)

        def terms(point: Array) -> Array:
            values = self.terms(point).ravel()
            return values if weights is None else values[chosen] * weights[chosen]

        def value(point: Array) -> float:
            total = terms(point).sum() if np.isfinite(point).all() else np.nan
            return total if np.isfinite(total) else -np.inf

        if weights is not None:
            return Function(value, terms)
        gradient, hessian = self.grad and self._gradient, self.hess and self._hessian
        return Function(value, terms if self.rows else None, gradient, hessian)

    def _given(self, point: Array) -> Any:
        return as_dict(self.blocks, point.copy()) if self.blocks else point.copy()

    def _gradient(self, point: Array) -> Array:
        found = self.grad and self.grad(self._given(point), *self.args)
        listed = (
            flat_gradient(self.blocks, found)
            if self.blocks and isinstance(found, Mapping)
            else found
        )
        gradient = np.asarray(listed, float)
        if gradient.size == len(point):
            return gradient.ravel()
        if gradient.shape[-1] != len(point) > 1:
            raise DataError(
                f"grad must return {len(point)} values, or one row of them per observation, "
                f"but returned shape {gradient.shape}."
            )
        return gradient.reshape(-1, len(point)).sum(axis=0)

    def _hessian(self, point: Array) -> Array:
        hessian = np.asarray(self.hess and self.hess(self._given(point), *self.args), float)
        if hessian.size != len(point) ** 2:
            raise DataError(
                f"hess must return a {len(point)} by {len(point)} matrix, not {hessian.shape}."
            )
        return hessian.reshape(len(point), len(point))

    def fixing(self, fixed: Mapping[int, float]) -> Region:
        region, held = self.region, list(fixed)
        lower, upper = region.lower.copy(), region.upper.copy()
        # A value fixed at its bound is no maximum at that bound.
        inside = [i for i in held if lower[i] <= fixed[i] <= upper[i]]
        lower[inside], upper[inside] = -np.inf, np.inf
        rows = np.vstack([region.equal_rows, np.eye(len(self.names))[held]])
        values = np.append(region.equal_to, list(fixed.values()))
        return replace(region, lower=lower, upper=upper, equal_rows=rows, equal_to=values)

    def solve(self, start: Array, fixed: Mapping[int, float], tactics: Tactics) -> Estimate:
        """Return the checked maximum, or raise a `FitError` that names the cause."""
        region = self.fixing(fixed)
        point = region.enter(start)
        if point is None:
            raise DataError("No point satisfies the bounds, the constraints and fixed= together.")
        with np.errstate(all="ignore"):
            first = self.terms(point)
            # A function that makes NaNs at its start may mask them on purpose, with np.where.
            self.guards_skips = not self.skipped
            self.rows = first.size if first.size > 1 else None
            function = self.function()
            if tactics.method == BHHH:
                self.require_rows()
            if not np.isfinite(value_at(function, point, region)):
                raise self._error(diagnosis.not_finite(first, self.names, point), point)
            free = region.movable()
            if message := diagnosis.wrong_gradient(function, point, self.names, free, region):
                raise self._error(message, point)
            found = constrained_maximum(function, point, region, tactics)
            end = found.optimum
            message = diagnosis.wrong_gradient(function, end.point, self.names, free, region)
            wall = diagnosis.wall_message(function, self._unwatched, end, region)
            if end.is_maximum and not (message or wall):
                message = diagnosis.wrong_hessian(function, end, self.names)
                message = message or self._doubts(point, end, region)
            elif not message and end.stop is Stop.ITERATIONS:
                message = out_of_iterations(tactics.maxiter)
            elif not message:
                message = diagnosis.explain(function, point, end, region, self.names, wall)
        if message:
            raise self._error(message, end.point)
        return self._estimate(found, fixed, region)

    def _doubts(self, start: Array, end: Optimum, region: Region) -> str | None:
        """Warn of a maximum that may not be the one meant; return a message if it surely is not."""
        if not self.guards_skips and self.terms(end.point).size == 1 and self.skipped:
            warn(
                "At the maximum, loglike makes NaNs in a pandas object, and pandas' sum skips "
                "those rows. Return one value per observation, or use NumPy arrays."
            )
        if end.stop is not Stop.BOUND:
            return None
        lowest = diagnosis.interior_minimum(self.function(), start, region)
        message = f"The maximum is on the bounds, and inside them lies a minimum of {lowest:.6g}."
        if self.rows and np.isfinite(lowest):
            return message + diagnosis.SIGN
        if lowest > 1:
            warn(message + diagnosis.SIGN)
        return None

    def _error(self, message: str, point: Array) -> FitError:
        return FitError(message, pd.Series(point, self.names))

    def _estimate(self, found: Constrained, fixed: Mapping[int, float], region: Region) -> Estimate:
        end = found.optimum
        status = np.full(len(self.names), KINK if end.stop is Stop.KINK else FREE, object)
        status[found.binding.any(axis=0)] = BOUND
        status[list(fixed)] = FIXED
        axes = np.zeros((len(status), 0)) if end.axes is None else end.axes
        kind, df = _KINDS[end.stop], region.face([], end.point).directions.shape[1]
        convergence = Convergence(
            found.method, end.iterations, kind, end.stop.value, end.decrement, self.evaluations
        )
        return Estimate(end.point, end.value, axes, tuple(status), df, convergence)

    def bounds(self, position: int) -> tuple[float, float]:
        return self.region.lower[position], self.region.upper[position]

    def refit(
        self, start: Array, fixed: Mapping[int, float], weights: Array | None = None
    ) -> Estimate | None:
        region, function = self.fixing(fixed), self.function(weights)
        point = region.enter(start)
        with np.errstate(all="ignore"):
            if point is None or not np.isfinite(value_at(function, point, region)):
                return None
            found = constrained_maximum(function, point, region, Tactics(quick=True))
            end = found.optimum
            if not end.is_maximum or diagnosis.wall_message(function, self._unwatched, end, region):
                return None
        return self._estimate(found, fixed, region)

    def require_rows(self) -> int:
        if self.rows is None:
            raise NotApplicableError(
                "This needs each observation's own log-likelihood, and loglike returns a total. "
                "Return one value per observation instead."
            )
        return self.rows

    def scores(self, estimate: Estimate) -> Scores:
        """Return the scores along the estimate's axes, which serve as the working basis."""
        steps = estimate.axes * np.sqrt(numerical.target_curvature(estimate.llf)) / 10
        return self._scores_along(estimate.params, steps)

    def _scores_along(self, point: Array, steps: Array) -> Scores:
        count = self.require_rows()
        with np.errstate(all="ignore"):
            slopes = numerical.term_slopes(self.function(), point, steps).reshape(-1, count)
        sizes = np.abs(steps).max(axis=1, initial=0.0)[:, None]
        sizes[sizes == 0] = 1.0

        def to_working(directions: Array) -> Array:
            return np.linalg.lstsq(steps / sizes, directions / sizes, rcond=1e-15)[0]

        block = Block(Outcome(), (Matrix(slopes),), (None,))
        return Scores(block, lambda rows: (rows, np.ones((1, len(rows)))), to_working, self.nobs)

    def leveraged(self, estimate: Estimate, power: float) -> Scores:
        raise NotApplicableError(
            "A hand-written likelihood has no design to give leverage. Use cov_type='HC1', or "
            "'jackknife' with each observation as a group."
        )

    def under(self, rows: Array, values: Array) -> HandwrittenProblem:
        own = self.region
        more = {
            "equal_rows": np.vstack([own.equal_rows, rows]),
            "equal_to": np.append(own.equal_to, values),
        }
        return replace(self, region=replace(own, **more))

    def expected_information(self, params: Array) -> Array:
        raise NotApplicableError(
            "A hand-written likelihood does not say how the data are distributed, so there is "
            "no expected information. Use cov_type='nonrobust' or 'opg'."
        )

    def score_test(
        self,
        restricted: Estimate,
        kept: Mapping[int, float],
        choice: Choice | None,
        null: Array | None = None,
    ) -> ChiSquared:
        params = restricted.params
        tested = [i for i in restricted.fixed if i not in kept]
        if restricted.irregular.any() or any(params[i] in self.bounds(i) for i in tested):
            raise NotApplicableError("A score test is not valid at a bound or a kink.")
        free = self.fixing(kept).face([], params).directions
        null = self.fixing(restricted.fixed).face([], params).directions if null is None else null
        space, inverse = Subspace(params, free), np.linalg.pinv(free)
        first = inverse @ numerical.first_steps(params) @ free
        objective = numerical.Differences(self.function().within(space), first)
        with np.errstate(all="ignore"):
            objective(space.zero, 2)  # the first pass only aligns the steps
            here = objective(space.zero, 2)
        steps, meat = objective.steps, None
        if choice is not None:
            meat = sandwich_meat(self._scores_along(params, free @ steps), choice, len(steps)).total
        gradient, information = here.gradient @ steps, -steps.T @ here.hessian @ steps
        inner = np.linalg.solve(steps, inverse @ null)
        return score_statistic(gradient, information, np.eye(len(steps)), inner, meat)
