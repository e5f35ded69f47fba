"""A marginal likelihood as a `Problem`, and its search's end as an `Estimate`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.design.random_terms import RandomDesign
from mlereg.design.sample import Sample
from mlereg.errors import DataError, FitError, NotApplicableError, warn
from mlereg.estimation.climb import Request
from mlereg.estimation.correction import REML, require_plain_normal
from mlereg.estimation.mixed.loadings import components_of
from mlereg.estimation.mixed.messages import explain_mixed
from mlereg.estimation.mixed.nodes import MOST_POINTS, is_adaptive, laplace_error
from mlereg.estimation.mixed.search import MixedEnd, mixed_search
from mlereg.estimation.smoothing.penalised import PenalisedMixed
from mlereg.estimation.smoothing.search import smooth_search
from mlereg.families.outcome import Outcome
from mlereg.inference.covariance import Choice
from mlereg.inference.estimate import BOUNDARY, FIXED, FREE, Convergence, Estimate, Scores
from mlereg.inference.problem import RegressionProblem, limit_status
from mlereg.inference.random_effects import RandomEffects
from mlereg.inference.resampled_effects import with_copies
from mlereg.inference.sandwich import in_memory
from mlereg.inference.score import ChiSquared
from mlereg.inference.smooth_fit import penalised_of, resumed, smooth_estimate, smoothed_end
from mlereg.likelihood.block import Block
from mlereg.likelihood.mixed.marginal import Marginal
from mlereg.likelihood.objective import Likelihood
from mlereg.likelihood.restricted import separate_axes
from mlereg.linalg.matrix import Matrix
from mlereg.newton.methods import NEWTON

# Laplace's approximation is worth a warning from this many standard errors up.
NOTABLE_ERROR = 0.2


@dataclass(frozen=True, kw_only=True)
class MixedProblem(RegressionProblem):
    """The coefficients are the design's own, and then the variance components."""

    marginal: Marginal

    def bounds(self, position: int) -> tuple[float, float]:
        if (own := position - self.likelihood.layout.width) < 0:
            return -np.inf, np.inf
        first, second = self.marginal.structure.components[own]
        return (0.0, np.inf) if first == second else (-1.0, 1.0)

    def refit(
        self, start: Array, fixed: Mapping[int, float], weights: Array | None = None
    ) -> Estimate | None:
        marginal = self.marginal
        if weights is not None:
            block = in_memory(self.likelihood.rows, "bootstrap()")
            block = with_copies(block, weights, [True] * len(block.groups))
            sizes = tuple(len(group.columns) for group in block.groups)
            marginal = marginal.on(block, replace(marginal.structure, sizes=sizes))
        request = Request(start, fixed, refit=True)
        if self.smoothing:
            plain = resumed(self.sample, marginal.likelihood, request, self.smoothing)
            penalised = PenalisedMixed(**vars(plain), marginal=marginal, nodes=marginal.nodes)
            with np.errstate(all="ignore"):
                last = smooth_search(
                    penalised, marginal.layout.to_working(start), self.smoothing.weights
                )
                return (
                    smooth_estimate(penalised, last, partial(_estimate, request=request))
                    if last.axes is not None
                    else None
                )
        if not (end := mixed_search(marginal, request, marginal.nodes)).found:
            return None
        found, width = _estimate(end, request), self.likelihood.layout.width
        for position, value in fixed.items():
            if self.bounds(position)[0] == -1 and found.params[position] * value < 0:
                # The loadings' signs let the correlation flip, where it is best that one sd be 0.
                pairs, rest = (
                    marginal.structure.components,
                    {i: x for i, x in fixed.items() if i != position},
                )
                ends = (
                    self.refit(start, rest | {width + pairs.index((a, a)): 0.0}, weights)
                    for a in pairs[position - width]
                )
                return max(filter(None, ends), key=lambda each: each.llf, default=None)
        return found

    def on(self, block: Block) -> MixedProblem:
        marginal = self.marginal.on(block)
        return replace(self, likelihood=marginal.likelihood, marginal=marginal)

    def simulated_predictors(
        self, estimate: Estimate, block: Block, generator: np.random.Generator
    ) -> list[Array]:
        assert estimate.random is not None
        predictors, structure = (
            super().simulated_predictors(estimate, block, generator),
            self.marginal.structure,
        )
        draws = structure.on_rows(generator.standard_normal(len(structure.absorbed.free)), block)
        columns = estimate.random.loadings.T @ block.covariates
        for i, column, own in zip(structure.equations, columns, draws, strict=True):
            predictors[i] = predictors[i] + column * own
        return predictors

    def point_of(self, estimate: Estimate) -> Array:
        assert estimate.random is not None
        loadings = self.marginal.triangle @ estimate.random.loadings
        return np.append(self.likelihood.layout.to_working(estimate.params), loadings)

    def scores(self, estimate: Estimate) -> Scores:
        """Share the slopes along the axes out among the rows. Only whole units' sums are scores."""
        assert estimate.random is not None
        marginal, layout = self.marginal.afresh(), self.likelihood.layout
        axes, moves = (
            layout.split(layout.to_working(estimate.axes)),
            marginal.triangle @ estimate.random.moves,
        )
        shares = np.empty((len(moves), self.likelihood.count))
        with np.errstate(all="ignore"):
            for piece, _, slopes in marginal.by_pieces(self.point_of(estimate), 1):
                assert slopes is not None
                own = np.einsum("kca,cn,an->kn", moves, piece.block.covariates, slopes.columns)
                for matrix, part, each in zip(
                    piece.block.matrices, axes, slopes.predictors, strict=True
                ):
                    own += matrix.dot(part.T) * each
                shares[:, piece.rows] = own
        groups = in_memory(self.likelihood.rows, "A sandwich").groups
        rows = Block(Outcome(), (Matrix(shares),), (None,), groups=groups)
        return Scores(rows, _as_they_are, lambda _: np.eye(len(moves)), self.sample.size)

    def score_test_at(
        self, point: Array, null: Array, kept: Mapping[int, float], choice: Choice | None
    ) -> ChiSquared:
        raise NotApplicableError(
            "There is no score test with random effects. Use compare_lr_test or wald_test."
        )


def _as_they_are(rows: Block) -> tuple[Block, Array]:
    return rows, np.ones((1, len(rows)))


def fit_mixed(
    sample: Sample, likelihood: Likelihood, request: Request, reml: bool | None, nodes: int | None
) -> tuple[Estimate, MixedProblem]:
    """Return the checked maximum and the problem to refit, or raise a `FitError` with the cause."""
    random = sample.design.random
    assert random is not None
    marginal = Marginal.of(likelihood, random.structure)
    marginal = replace(marginal, reml=_restricts(sample, marginal, request, reml))
    problem = MixedProblem(sample, likelihood, marginal=marginal)
    _check_request(problem, random, request, nodes)
    finish = partial(_checked, sample, request, nodes is None)
    nodes = 1 if marginal.exact else nodes
    with np.errstate(all="ignore"):
        if sample.design.smooths:
            plain = penalised_of(sample, likelihood, request, marginal.reml or reml)
            penalised = PenalisedMixed(**vars(plain), marginal=marginal, nodes=nodes)
            estimate = smooth_estimate(penalised, smoothed_end(sample, penalised), finish)
        else:
            estimate = finish(mixed_search(marginal, request, nodes))
    assert estimate.random is not None
    if (error := estimate.random.error) > NOTABLE_ERROR:
        remedy = (
            "Pass quadrature=5 or more"
            if len(random.groupings) == 1
            else "Compare with one factor alone"
        )
        warn(
            f"The levels of {random.groupings[0].name} hold too little information for Laplace's "
            f"approximation, which puts some estimates off by roughly {error:.1f} standard errors "
            f"or more. {remedy}."
        )
    marginal = replace(marginal.afresh(), nodes=estimate.random.nodes or 1, reml=estimate.reml)
    return estimate, replace(problem, marginal=marginal, smoothing=estimate.smoothing)


def _checked(sample: Sample, request: Request, by_default: bool, end: MixedEnd) -> Estimate:
    """Return the estimate with its effects, and with the error of a default approximation."""
    marginal, point, random = end.marginal, end.optimum.point, sample.design.random
    assert random is not None
    if not end.found:
        last = pd.Series(marginal.layout.to_raw(point), sample.design.names)
        raise FitError(explain_mixed(sample, end, request), last)
    estimate, error = _estimate(end, request), 0.0
    if flipped := [i for i, x in request.fixed.items() if estimate.params[i] * x < 0]:
        name = [*sample.design.names, *random.names][flipped[0]]
        raise FitError(f"With {name} held, one of its effects has no variance. Drop that effect.")
    if by_default and not (marginal.exact or is_adaptive(marginal)):
        shifts = estimate.axes @ laplace_error(marginal, point, _axes(end))
        error = float(np.nanmax(np.abs(shifts) / np.linalg.norm(estimate.axes, axis=1), initial=0))
    return replace(
        estimate, random=replace(RandomEffects.of(marginal, point, _axes(end)), error=error)
    )


def _restricts(sample: Sample, marginal: Marginal, request: Request, reml: bool | None) -> bool:
    if reml is False or not (reml or sample.short_groups):
        return False
    if not (reml or marginal.exact):
        name = sample.short_groups[0]
        raise NotApplicableError(
            f"The many short groups of {name} would bias this model, and beside random effects "
            f"there is no correction. Write (1 | {name}), or accept the bias with reml=False."
        )
    require_plain_normal(sample, marginal.layout.linked, request.fixed)
    return True


def _check_request(
    problem: MixedProblem, random: RandomDesign, request: Request, nodes: int | None
) -> None:
    if request.method not in (None, NEWTON):
        raise NotApplicableError("Random effects are fitted by Newton's method. Leave method= out.")
    for position, value in request.fixed.items():
        if not (ends := problem.bounds(position))[0] <= value <= ends[1]:
            name = random.names[position - problem.likelihood.layout.width]
            raise DataError(f"fixed holds {name} at {value:g}, outside {ends}.")
    if nodes is None or nodes == 1 or problem.marginal.exact:
        return
    if len(random.groupings) > 1:
        raise NotApplicableError(
            f"quadrature={nodes} needs a single grouping factor, and this model has "
            f"{len(random.groupings)}. Leave it out, for Laplace's approximation."
        )
    if nodes > 300 or nodes ** len(random.structure) > 10 * MOST_POINTS:
        raise NotApplicableError(
            f"quadrature={nodes} passes the limit of 300 nodes for an effect, or of "
            f"{10 * MOST_POINTS:,} for all {len(random.structure)} together. Use fewer."
        )


def _axes(end: MixedEnd) -> Array:
    axes = np.asarray(end.optimum.axes)
    return (
        separate_axes(axes, end.marginal.location)
        if end.marginal.reml and end.marginal.penalty is None
        else axes
    )


def _estimate(end: MixedEnd, request: Request) -> Estimate:
    marginal, optimum, axes = end.marginal, end.optimum, _axes(end)
    layout, structure, back = marginal.layout, marginal.structure, linalg.inv(marginal.triangle)
    loadings = back @ marginal.split(optimum.point)[1]
    moves = back @ axes[layout.width :].T.reshape(-1, *back.shape)
    components, slopes = components_of(structure, loadings, moves)
    params = np.append(layout.to_raw(optimum.point), components)
    axes, (status, limits) = (
        np.vstack([layout.to_raw(axes), slopes]),
        limit_status(layout, end.freed),
    )
    singular = {a: not loadings[:, own].any(axis=0).all() for own in structure.blocks for a in own}
    for (a, b), value in zip(structure.components, components, strict=True):
        status.append(BOUNDARY if (value == 0 if a == b else singular[a]) else FREE)
    bound = [*limits, *["the random effects' covariance is singular"] * any(singular.values())]
    for position, value in request.fixed.items():
        flipped = params[position] * value < 0
        params[position], axes[position], status[position] = (
            -value if flipped else value,
            0.0,
            FIXED,
        )
    message = f"at the boundary where {' and '.join(bound)}" if bound else optimum.stop.value
    kind = "bound" if bound else "critical"
    convergence = Convergence(NEWTON, optimum.iterations, kind, message, optimum.decrement)
    parts = (
        params,
        optimum.value,
        axes,
        tuple(status),
        len(params) - len(request.fixed),
        convergence,
    )
    return Estimate(*parts, marginal.reml, REML * marginal.reml)
