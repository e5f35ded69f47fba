"""A regression's likelihood as a `Problem`, and its search's end as an `Estimate`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.design.sample import Sample
from mlereg.errors import FitError, NotApplicableError
from mlereg.estimation.climb import Request
from mlereg.estimation.ends import End
from mlereg.estimation.lost_rows import FAR, least_progress
from mlereg.estimation.messages import explain
from mlereg.estimation.search import search
from mlereg.families.base import LOCATION
from mlereg.families.predictive.distribution import Distribution
from mlereg.inference.covariance import Choice, sandwich_meat
from mlereg.inference.estimate import BOUNDARY, FIXED, FREE, Convergence, Estimate, Scores
from mlereg.inference.sandwich import in_memory, repeated, whole_frequencies
from mlereg.inference.score import ChiSquared, score_statistic
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood, sum_hessian
from mlereg.likelihood.restricted import separate_axes
from mlereg.linalg.roots import inverse_root
from mlereg.newton.methods import describe_method
from mlereg.newton.subspace import Subspace

# A coefficient that moves by less than this share of the others does not move.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class RegressionProblem:
    """See `mlereg.inference.estimate.Problem`."""

    sample: Sample
    likelihood: Likelihood
    reml: bool = False
    information: Array | None = None

    def bounds(self, position: int) -> tuple[float, float]:
        return -np.inf, np.inf

    def refit(
        self, start: Array, fixed: Mapping[int, float], weights: Array | None = None
    ) -> Estimate | None:
        likelihood, block = self.likelihood, self.likelihood.rows
        if weights is not None and isinstance(block, Block):
            drawn = replace(block, weights=weights).take(np.flatnonzero(weights))
            likelihood = likelihood.on(drawn)
        request = Request(start, fixed, reml=self.reml, refit=True, information=self.information)
        solution = search(likelihood, request)
        return _estimate(solution, request) if solution.found else None

    def scores(self, estimate: Estimate) -> Scores:
        return self._scores_at(self.likelihood.layout.to_working(estimate.params))

    def _scores_at(self, point: Array) -> Scores:
        rows, layout, sample = self.likelihood.rows, self.likelihood.layout, self.sample
        at = partial(row_slopes, layout, point)
        return Scores(rows, at, layout.to_working, sample.size, sample.design.weighting)

    def _refuse_unmodelled(self, what: str, remedy: str) -> None:
        if unmodelled := self.sample.design.unmodelled:
            raise NotApplicableError(f"{what} depends on {unmodelled}. {remedy}")

    def expected_information(self, params: Array) -> Array:
        self._refuse_unmodelled("The expected information", "Use cov_type='nonrobust'.")
        return expected_information(self.likelihood, self.likelihood.layout.to_working(params))

    def free_directions(self, fixed: Collection[int]) -> list[Array]:
        """Return, for each equation, working directions that leave `fixed` as they are."""
        layout, directions = self.likelihood.layout, []
        if any(basis.centre is not None for basis in layout.bases) and set(fixed) & set(
            layout.cuts
        ):
            raise NotApplicableError(
                "With a cutpoint in fixed=, this needs regressors near zero. Write center(x)."
            )
        for basis, span in zip(layout.bases, layout.spans, strict=True):
            identity = np.eye(basis.width)
            own = [i - span.start for i in fixed if span.start <= i < span.stop]
            rows = basis.to_raw(identity)[own]
            zero, ones = np.zeros(basis.width), np.ones(basis.width)
            space = Subspace.solving(rows, zero[: len(rows)], zero, ones) if len(rows) else None
            directions.append(identity if space is None else space.directions)
        return directions

    def score_test(
        self, restricted: Estimate, kept: Mapping[int, float], choice: Choice | None
    ) -> ChiSquared:
        point = self.likelihood.layout.to_working(restricted.params)
        null = linalg.block_diag(*self.free_directions(restricted.fixed))
        return self.score_test_at(point, null, kept, choice)

    def score_test_at(
        self, point: Array, null: Array, kept: Mapping[int, float], choice: Choice | None
    ) -> ChiSquared:
        """Test a restricted maximum, given as a working point and its own free directions."""
        if self.reml:
            raise NotApplicableError("There is no score test for REML. Fit with reml=False.")
        likelihood = self.likelihood
        here, free = likelihood(point, 2), linalg.block_diag(*self.free_directions(kept))
        information = -here.hessian
        free, null = self._without_limit(point, free, null)
        # The expected information is the textbook's; it is skipped where it needs quadrature.
        design = self.sample.design
        plain = likelihood.layout.linked.family.has_information and not design.limited
        known = not design.unmodelled
        if known and (plain or inverse_root(free.T @ information @ free) is None):
            information = expected_information(likelihood, point)
        scores, df = self._scores_at(point), free.shape[1]
        meat = sandwich_meat(scores, choice, df).total if choice else None
        return score_statistic(here.gradient, information, free, null, meat)

    def _without_limit(self, point: Array, free: Array, null: Array) -> tuple[Array, Array]:
        """Hold each untested equation that is at its limit, where its derivatives are all noise."""
        layout = self.likelihood.layout
        for position in layout.linked.family.limits:
            span = layout.spans[position]
            less_free, less_null = (m[:, np.delete(m, span, 0).any(axis=0)] for m in (free, null))
            untested = free.shape[1] - less_free.shape[1] == null.shape[1] - less_null.shape[1]
            if untested and least_progress(self.likelihood, point, position) > FAR:
                free, null = less_free, less_null
        return free, null

    def refit_simulated(
        self, estimate: Estimate, generator: np.random.Generator
    ) -> Estimate | None:
        """Draw each observation's response from the fit, and fit those."""
        self._refuse_unmodelled("The parametric bootstrap", "Use kind='pairs'.")
        if pseudo := self.sample.design.pseudo:
            raise NotApplicableError(
                f"The parametric bootstrap draws from a likelihood, and with {pseudo} there is "
                "none. Use kind='pairs' or kind='cluster'."
            )
        block, layout = in_memory(self.likelihood.rows, "bootstrap()"), self.likelihood.layout
        if block.weights is not None:
            what = "The parametric bootstrap"
            order = repeated(whole_frequencies(block, what), what, "Use kind='pairs'.")
            block = replace(block, weights=None).take(order)
        linked, limits = layout.linked, block.outcome
        u = linked.natural(block.predictors(layout.split(estimate.params)), limits.var_weights)
        y = Distribution(linked.family, u, limits, len(block)).rvs(random_state=generator)
        simulated = replace(block, outcome=limits.seeing(y.astype(float)))
        problem = replace(self, likelihood=self.likelihood.on(simulated))
        return problem.refit(estimate.params, estimate.fixed)


def row_slopes(layout: Layout, point: Array, rows: Block) -> tuple[Block, Array]:
    block = layout.in_basis(rows)
    return block, layout.row_derivatives(point, 1, block).gradient


def fit(
    sample: Sample, likelihood: Likelihood, request: Request
) -> tuple[Estimate, RegressionProblem]:
    """Return the checked maximum and the problem to refit, or raise a `FitError` with the cause."""
    if request.reml:
        _require_plain_normal(sample, likelihood, request)
    solution = search(likelihood, request)
    if not solution.found:
        with np.errstate(all="ignore"):
            last = pd.Series(solution.params, sample.design.names)
            raise FitError(explain(sample, solution, request), last)
    whole = not (solution.freed or request.fixed)
    information = -solution.optimum.derivatives.hessian if whole else None
    problem = RegressionProblem(
        sample, solution.likelihood.dispersed(1.0), request.reml, information
    )
    return _estimate(solution, request), problem


def _require_plain_normal(sample: Sample, likelihood: Likelihood, request: Request) -> None:
    design, layout = sample.design, likelihood.layout
    location = layout.position(LOCATION)
    positions = range(layout.width)[layout.spans[location]]
    obstacles = {
        f"the {design.family.name} family": not design.family.least_squares,
        "censoring or truncation": design.limited or design.response.gives_bounds,
        "a link on the mean": location in layout.linked.relinked,
        "prob_weights": design.weighting == "prob_weights",
        "fixed location coefficients": any(i in positions for i in request.fixed),
    }
    if found := [name for name, present in obstacles.items() if present]:
        raise NotApplicableError(
            f"REML is for the uncensored normal family with a linear mean, and not for {found[0]}."
        )


def _estimate(solution: End, request: Request) -> Estimate:
    layout, end, params = solution.likelihood.layout, solution.optimum, solution.params
    dispersion = layout.linked.dispersion
    axes = np.asarray(end.axes) / np.sqrt(dispersion)
    if request.reml:
        axes = separate_axes(axes, layout.spans[layout.position(LOCATION)])
    axes, status = layout.to_raw(axes), [FREE] * len(params)
    kind, message = "critical", end.stop.value
    if solution.freed:
        loadings = np.abs(layout.to_raw(np.hstack(list(solution.freed.values()))))
        moved = (loadings > _ROUNDING * loadings.max(axis=0)).any(axis=1)
        status = [BOUNDARY if each else FREE for each in moved]
        models = " and ".join(layout.linked.family.limits[i].model for i in solution.freed)
        kind, message = "bound", f"at the boundary where the family is {models}"
    for position, value in request.fixed.items():
        params[position], axes[position], status[position] = value, 0.0, FIXED
    method, df = describe_method(request.method), len(params) - len(request.fixed)
    convergence = Convergence(method, end.iterations, kind, message, end.decrement)
    return Estimate(
        params, end.value * dispersion, axes, tuple(status), df, convergence, request.reml
    )


def expected_information(likelihood: Likelihood, point: Array) -> Array:
    """Return the Fisher information: rows' score products, averaged over their distributions."""
    return likelihood.total(partial(_block_information, likelihood.layout, point))


def _block_information(layout: Layout, point: Array, block: Block) -> Array:
    linked, limits, count = layout.linked, block.outcome, len(block)
    family, predictors = linked.family, block.predictors(layout.split(point))
    u = linked.natural(predictors, limits.var_weights)
    if family.has_information and limits.censor_left is None and limits.truncate_left is None:
        return layout.plain_information(point, block)
    total = np.zeros((len(u), len(u), count))
    for nodes in Distribution(family, u, limits, count).nodes():
        # Nodes that round onto the edge of the support carry no weight to speak of.
        node, row = np.nonzero((nodes.weight > 1e-30) & family.support.holds(nodes.y))
        seen = limits.take(row).seeing(nodes.y[node, row])
        at = [each[row] if np.ndim(each) else each for each in predictors]
        slopes = np.nan_to_num(linked.log_likelihood(seen, at, 1).gradient, posinf=0, neginf=0)
        for i, j in np.ndindex(len(u), len(u)):
            total[i, j] += np.bincount(row, nodes.weight[node, row] * slopes[i] * slopes[j], count)
    return sum_hessian(block.matrices, block.weigh(total))
