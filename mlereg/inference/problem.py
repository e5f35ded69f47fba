"""A regression's likelihood as a `Problem`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.design.sample import Sample
from mlereg.errors import NotApplicableError
from mlereg.estimation.lost_rows import FAR, least_progress
from mlereg.families.predictive.distribution import Distribution
from mlereg.inference.covariance import SANDWICHES, Choice, sandwich_meat
from mlereg.inference.estimate import Estimate, Scores
from mlereg.inference.expected import expected_information
from mlereg.inference.fitting import refit
from mlereg.inference.nesting import Sketch, Span
from mlereg.inference.sandwich import in_memory, repeated, whole_frequencies
from mlereg.inference.score import ChiSquared, score_statistic
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.linalg.roots import inverse_root
from mlereg.newton.subspace import Subspace


@dataclass(frozen=True)
class RegressionProblem:
    """See `mlereg.inference.estimate.Problem`."""

    sample: Sample
    likelihood: Likelihood
    reml: bool = False
    information: Array | None = None

    @property
    def nobs(self) -> float:
        return self.sample.size

    @property
    def weighting(self) -> str | None:
        return self.sample.design.weighting

    def bounds(self, position: int) -> tuple[float, float]:
        return -np.inf, np.inf

    def refit(
        self, start: Array, fixed: Mapping[int, float], weights: Array | None = None
    ) -> Estimate | None:
        likelihood, block = self.likelihood, self.likelihood.rows
        if weights is not None and isinstance(block, Block):
            likelihood = likelihood.on(
                replace(block, weights=weights).take(np.flatnonzero(weights))
            )
        return refit(likelihood, start, fixed, self.reml, self.information)

    def scores(self, estimate: Estimate) -> Scores:
        layout = self.likelihood.layout
        at = partial(row_slopes, layout, layout.to_working(estimate.params))
        return Scores(self.likelihood.rows, at, layout.to_working)

    @property
    def _bounded(self) -> bool:
        return self.sample.design.response.gives_bounds

    def _refuse_unknown_censoring(self, what: str, remedy: str) -> None:
        response = self.sample.design.response
        if self._bounded:
            raise NotApplicableError(
                f"{what} depends on how rows come to be censored, which {response.code} "
                f"does not say. {remedy}"
            )

    def expected_information(self, params: Array) -> Array:
        self._refuse_unknown_censoring("The expected information", "Use cov_type='nonrobust'.")
        return expected_information(self.likelihood, self.likelihood.layout.to_working(params))

    def free_directions(self, fixed: Collection[int]) -> list[Array]:
        """Return, for each equation, working directions that leave `fixed` as they are."""
        layout, directions = self.likelihood.layout, []
        for basis, span in zip(layout.bases, layout.spans, strict=True):
            identity = np.eye(basis.width)
            rows = basis.to_raw(identity)[
                [i - span.start for i in fixed if span.start <= i < span.stop]
            ]
            zero, ones = np.zeros(basis.width), np.ones(basis.width)
            space = Subspace.solving(rows, zero[: len(rows)], zero, ones) if len(rows) else None
            directions.append(identity if space is None else space.directions)
        return directions

    def span(self, estimate: Estimate, width: int) -> Span:
        """Describe the fit for comparison with one of at most `width` coefficients."""
        layout = self.likelihood.layout
        point = layout.split(layout.to_working(estimate.params))
        return Span(Sketch.of(self.likelihood, width), point, self.free_directions(estimate.fixed))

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
        likelihood, layout = self.likelihood, self.likelihood.layout
        here, free = likelihood(point, 2), linalg.block_diag(*self.free_directions(kept))
        information = -here.hessian
        free, null = self._without_limit(point, free, null)
        # The expected information is the textbook's; it is skipped where it needs quadrature.
        plain = layout.linked.family.has_information and not self.sample.design.limited
        if not self._bounded and (plain or inverse_root(free.T @ information @ free) is None):
            information = expected_information(likelihood, point)
        meat = None
        if choice is not None and choice.kind in SANDWICHES:
            scores = Scores(likelihood.rows, partial(row_slopes, layout, point), layout.to_working)
            meat = sandwich_meat(self, scores, choice, free.shape[1])[0]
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
        self._refuse_unknown_censoring("The parametric bootstrap", "Use kind='pairs'.")
        if self.weighting == "prob_weights":
            raise NotApplicableError(
                "The parametric bootstrap ignores the sampling design behind prob_weights. "
                "Use kind='pairs' or kind='cluster'."
            )
        block, layout = in_memory(self.scores(estimate), "bootstrap()"), self.likelihood.layout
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
