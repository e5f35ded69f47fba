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
from mlereg.estimation.correction import ADJUSTED, REML, Correction, choose
from mlereg.estimation.ends import End
from mlereg.estimation.lost_rows import FAR, least_progress
from mlereg.estimation.messages import explain
from mlereg.estimation.rounds import corrected_search
from mlereg.estimation.smoothing.search import smooth_search
from mlereg.families.base import LOCATION
from mlereg.families.predictive.distribution import Distribution
from mlereg.inference.covariance import Choice, sandwich_meat
from mlereg.inference.effects import Effects
from mlereg.inference.estimate import BOUNDARY, FIXED, FREE, Convergence, Estimate, Levels, Scores
from mlereg.inference.leveraged import Widening
from mlereg.inference.row_scores import RowScores
from mlereg.inference.sandwich import in_memory, repeated, whole_frequencies
from mlereg.inference.score import ChiSquared, score_statistic
from mlereg.inference.smooth_fit import penalised_of, resumed, smooth_estimate, smoothed_end
from mlereg.inference.smoothing import Smoothing
from mlereg.likelihood.block import Block
from mlereg.likelihood.expected import expected_information
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.profiled import Profiled
from mlereg.likelihood.restricted import separate_axes
from mlereg.linalg.matrix import Indicators
from mlereg.linalg.roots import inverse_root
from mlereg.newton.methods import describe_method
from mlereg.newton.subspace import Subspace

# A coefficient that moves by less than this share of the others does not move.
_ROUNDING = 1e-9
_NO_EFFECTS = np.zeros(0), np.zeros((0, 0))


@dataclass(frozen=True)
class RegressionProblem:
    """See `mlereg.inference.estimate.Problem`."""

    sample: Sample
    likelihood: Likelihood
    correction: Correction | None = None
    information: Array | None = None
    smoothing: Smoothing | None = None
    equalities: tuple[Array, Array] | None = None

    def bounds(self, position: int) -> tuple[float, float]:
        return -np.inf, np.inf

    def refit(
        self, start: Array, fixed: Mapping[int, float], weights: Array | None = None
    ) -> Estimate | None:
        likelihood, block = self.likelihood, self.likelihood.rows
        if weights is not None and isinstance(block, Block):
            drawn = replace(block, weights=weights).take(np.flatnonzero(weights))
            likelihood = likelihood.on(drawn)
        request = Request(
            start, fixed, refit=True, information=self.information, equalities=self.equalities
        )
        with np.errstate(all="ignore"):
            if self.smoothing:
                penalised = resumed(self.sample, likelihood, request, self.smoothing)
                found = smooth_search(
                    penalised, likelihood.layout.to_working(start), self.smoothing.weights
                )
                estimate_of = partial(_estimate, request=request, correction=None)
                return (
                    smooth_estimate(penalised, found, estimate_of)
                    if found.axes is not None
                    else None
                )
            solution = corrected_search(likelihood, request, self.correction)
        return _estimate(solution, request, self.correction) if solution.found else None

    def scores(self, estimate: Estimate) -> Scores:
        layout, absorbed = self.likelihood.layout, self.sample.design.absorbed
        point, effects = layout.to_working(estimate.params), estimate.effects
        working = effects.in_basis(layout, absorbed, estimate.params) if effects else _NO_EFFECTS
        at = RowScores(layout, point, absorbed, *working)
        if not (estimate.reml and self.correction):
            return self._scores(at, self.likelihood.layout.linked.family.equations, 0)
        leverage = self.correction.leverage(layout, point, estimate.fixed)
        rows = self.likelihood.holding(at.effects)
        share = partial(self.correction.row_slopes, leverage, leverage.inverse(rows)[0])
        # As in least squares, only the location's coefficients cost degrees of freedom.
        return self._scores(replace(at, share=share), [LOCATION], int(estimate.df) - leverage.rank)

    def leveraged(self, estimate: Estimate, power: float) -> Scores:
        scores, smoothing = self.scores(estimate), estimate.smoothing
        at = scores.at
        assert isinstance(at, RowScores)
        free = np.array([status == FREE for status in estimate.status], bool)
        penalty = smoothing.diagonal if smoothing else np.zeros(len(free))
        sampled = scores.weighting == "prob_weights"
        widening = Widening.of(at, scores.rows, free, penalty, power, sampled)
        return replace(scores, at=replace(at, widening=widening))

    def under(self, rows: Array, values: Array) -> RegressionProblem:
        return replace(self, equalities=(rows, values))

    def _scores_at(self, point: Array) -> Scores:
        likelihood, working = self.likelihood, _NO_EFFECTS
        if isinstance(likelihood, Profiled):
            working = (found := likelihood.solution(point)).effects, found.response
        at = RowScores(likelihood.layout, point, self.sample.design.absorbed, *working)
        return self._scores(at, likelihood.layout.linked.family.equations, 0)

    def _scores(self, at: RowScores, counted: Collection[str], uncounted: int) -> Scores:
        rows, layout, sample = self.likelihood.rows, self.likelihood.layout, self.sample
        equations = layout.linked.family.equations
        effects = tuple(each for each in self.levels if equations[each.equation] in counted)
        return Scores(
            rows, at, layout.to_working, sample.size, sample.design.weighting, uncounted, effects
        )

    @property
    def levels(self) -> list[Levels]:
        """The fixed effects, and those of plain factors that were corrected for."""
        absorbed, spans = self.sample.design.absorbed, self.likelihood.layout.spans
        found = [
            Levels(
                partial(grouping_of, term.grouping), term.equation, int(absorbed.free[span].sum())
            )
            for term, span in absorbed.spans.items()
        ]
        for i, span in enumerate(spans if self.correction else ()):
            if (dummies := np.flatnonzero(self.sample.dummies[span])).size:
                found.append(Levels(partial(_dummies_of, i, dummies), i, len(dummies)))
        return found

    def _refuse_unmodelled(self, what: str, remedy: str) -> None:
        if unmodelled := self.sample.design.unmodelled:
            raise NotApplicableError(f"{what} depends on {unmodelled}. {remedy}")
        if self.sample.design.groupings:
            raise NotApplicableError(f"{what} is not available with fe(). {remedy}")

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

    def free_moves(self, fixed: Collection[int]) -> Array:
        """Return `free_directions` as columns of the design's own coefficients."""
        moves = self.likelihood.layout.to_raw(linalg.block_diag(*self.free_directions(fixed)))
        moves[[i for i in fixed if i < len(moves)]] = 0.0
        return moves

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
        if self.correction or self.smoothing:
            raise NotApplicableError(
                "There is no score test for REML, a correction or smooths. Use wald_test; or "
                "without smooths, reml=False."
            )
        likelihood = self.likelihood
        here, free = likelihood(point, 2), linalg.block_diag(*self.free_directions(kept))
        information = -here.hessian
        free, null = self._without_limit(point, free, null)
        # The expected information is the textbook's; it is skipped where it needs quadrature.
        design = self.sample.design
        plain = likelihood.layout.linked.family.has_information and not design.limited
        known = not (design.unmodelled or design.groupings)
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
            if untested and least_progress(self.likelihood.at(point), point, position) > FAR:
                free, null = less_free, less_null
        return free, null

    def refit_simulated(
        self, estimate: Estimate, generator: np.random.Generator
    ) -> Estimate | None:
        """Draw each observation's response from the fit, and fit those."""
        self._refuse_unmodelled("The parametric bootstrap", "Use kind='pairs' or kind='cluster'.")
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
        u = linked.natural(
            self.simulated_predictors(estimate, block, generator), limits.var_weights
        )
        y = Distribution(linked.family, u, limits, len(block)).rvs(random_state=generator)
        simulated = replace(block, outcome=limits.seeing(y.astype(float)))
        return self.on(simulated).refit(estimate.params, estimate.fixed)

    def on(self, block: Block) -> RegressionProblem:
        return replace(self, likelihood=self.likelihood.on(block))

    def simulated_predictors(
        self, estimate: Estimate, block: Block, generator: np.random.Generator
    ) -> list[Array]:
        return block.predictors(self.likelihood.layout.split(estimate.params))


def grouping_of(grouping: int, block: Block) -> Indicators:
    return block.groups[grouping]


def _dummies_of(equation: int, columns: Array, block: Block) -> Indicators:
    """Return the widest group of dummies among some columns; where they are dense, one level."""
    own = [each for each in block.matrices[equation].sparse if np.isin(each.columns, columns).all()]
    whole = Indicators(np.zeros(len(block), np.intp), None, columns[:1])
    return max(own, key=lambda each: len(each.columns), default=whole)


def fit(
    sample: Sample, likelihood: Likelihood, request: Request, reml: bool | None
) -> tuple[Estimate, RegressionProblem]:
    """Return the checked maximum and the problem to refit, or raise a `FitError` with the cause."""
    if sample.design.smooths:
        with np.errstate(all="ignore"):
            found = smoothed_end(
                sample, penalised := penalised_of(sample, likelihood, request, reml)
            )
            estimate = smooth_estimate(
                penalised, found, partial(_estimate, request=request, correction=None)
            )
        return estimate, RegressionProblem(sample, likelihood, smoothing=estimate.smoothing)
    correction = choose(sample, likelihood.layout.linked, reml, request.fixed)
    with np.errstate(all="ignore"):
        solution = corrected_search(likelihood, request, correction)
        if not solution.found:
            last = pd.Series(solution.params, sample.design.names)
            raise FitError(explain(sample, solution, request), last)
    whole = not (solution.freed or request.fixed)
    information = -solution.optimum.derivatives.hessian if whole else None
    problem = RegressionProblem(sample, solution.likelihood.dispersed(1.0), correction, information)
    return _estimate(solution, request, correction), problem


def limit_status(layout: Layout, freed: Mapping[int, Array]) -> tuple[list[str], list[str]]:
    """Mark the coefficients that only stand in for limiting models, and name any such models."""
    if not freed:
        return [FREE] * layout.width, []
    loadings = np.abs(layout.to_raw(np.hstack(list(freed.values()))))
    moved = (loadings > _ROUNDING * loadings.max(axis=0)).any(axis=1)
    models = " and ".join(layout.linked.family.limits[i].model for i in freed)
    return [BOUNDARY if each else FREE for each in moved], [f"the family is {models}"]


def _estimate(solution: End, request: Request, correction: Correction | None) -> Estimate:
    layout, end, params = solution.likelihood.layout, solution.optimum, solution.params
    dispersion = layout.linked.dispersion
    axes = np.asarray(end.axes) / np.sqrt(dispersion)
    location, name = layout.spans[layout.position(LOCATION)], correction.kind if correction else ""
    # Where each short group has a scale of its own, the cross terms are no mere chance.
    if correction and name == REML and not np.delete(correction.dummies, location).any():
        axes = separate_axes(axes, location)
    axes, (status, limits) = layout.to_raw(axes), limit_status(layout, solution.freed)
    kind = "bound" if limits else "critical"
    message = f"at the boundary where {limits[0]}" if limits else end.stop.value
    for position, value in request.fixed.items():
        params[position], axes[position], status[position] = value, 0.0, FIXED
    method, df = describe_method(request.method), len(params) - len(request.fixed)
    convergence = Convergence(method, end.iterations, kind, message, end.decrement)
    effects, likelihood = None, solution.likelihood
    if isinstance(likelihood, Profiled):
        with np.errstate(all="ignore"):
            effects = Effects.of(likelihood, end.point)
        df += int((likelihood.absorbed.free & ~np.isnan(effects.values)).sum())
    widening = None
    if correction and np.isfinite(correction.scale_df):
        # Weights that are estimated on so few degrees of freedom add to the location's variance.
        widening = np.ones(len(params))
        widening[location] = (1 - 2 / correction.scale_df) ** -0.5
    parts = params, end.value * dispersion, axes, tuple(status), df, convergence
    return Estimate(*parts, name in (REML, ADJUSTED), name, effects, widening)
