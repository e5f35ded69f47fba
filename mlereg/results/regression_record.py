"""A regression's fit: its estimate, and the refits that tests and resampling need."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from mlereg.coefficients import by_position
from mlereg.derivatives import Array
from mlereg.design.design import Design
from mlereg.design.regrowing import regrown
from mlereg.errors import FitError, NotApplicableError
from mlereg.estimation.climb import Request
from mlereg.estimation.correction import ANALYTIC, choose
from mlereg.families.base import LOCATION, SCALE
from mlereg.inference.bootstrap import Refit, Replicator, Reweigher, reweigher
from mlereg.inference.covariance import Choice, Covariance, sandwich
from mlereg.inference.estimate import FIXED, Estimate
from mlereg.inference.nesting import Sketch, embed, same_restricted_likelihood
from mlereg.inference.problem import RegressionProblem, fit, grouping_of
from mlereg.inference.resampled_effects import refit_with_effects
from mlereg.inference.resampled_reml import refit_restricted
from mlereg.inference.sandwich import Clusters, in_memory, lies_within
from mlereg.inference.score import ChiSquared
from mlereg.inference.smooth_fit import larger_bases
from mlereg.likelihood.block import Block
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.levels import FittedLevels
from mlereg.prediction.random_levels import RandomLevels
from mlereg.report import wording
from mlereg.results.record import Fit, Nested
from mlereg.results.regression_specification import RegressionSpecification

# Two searches that end at one maximum agree on its log-likelihood to this.
_SAME_MAXIMUM = 1e-6


@dataclass(frozen=True, eq=False)
class RegressionFit(Fit):
    """See `Fit`. A fit that was not loaded holds its problem as the search left it, `solved`."""

    spec: RegressionSpecification
    solved: RegressionProblem | None = None

    @classmethod
    def of(
        cls,
        spec: RegressionSpecification,
        request: Request,
        reml: bool | None,
        nodes: int | None = None,
    ) -> Self:
        """Find and check the maximum, and give it the observed information's covariance.

        Where a smooth's default basis binds, the fit is of a model with a larger one.
        """
        estimate, problem = cls._solve(spec, request, reml, nodes)
        found = cls(spec, estimate, Covariance.of(estimate), Choice(), problem)
        if not (
            estimate.smoothing and (calls := larger_bases(spec.sample, estimate, found.row_slopes))
        ):
            return found
        larger = RegressionSpecification(
            regrown(spec.sample, calls), spec.linked, spec.exog_equation
        )
        fixed = by_position(
            {spec.all_names[i]: x for i, x in request.fixed.items()}, larger.all_names, "fixed"
        )
        return cls.of(larger, replace(request, fixed=fixed), reml, nodes)

    @staticmethod
    def _solve(
        spec: RegressionSpecification, request: Request, reml: bool | None, nodes: int | None
    ) -> tuple[Estimate, RegressionProblem]:
        if nodes is not None:
            raise NotApplicableError(
                "quadrature= is for a model with random effects, such as (1 | g)."
            )
        return fit(spec.sample, spec.likelihood, request, reml)

    @cached_property
    def problem(self) -> RegressionProblem:
        if self.solved is not None:
            return self.solved
        spec, likelihood = self.spec, self.spec.likelihood
        if smoothing := self.estimate.smoothing:
            return RegressionProblem(spec.sample, likelihood, smoothing=smoothing)
        correction = choose(spec.sample, spec.linked, self.corrected, self.estimate.fixed)
        return RegressionProblem(spec.sample, likelihood, correction)

    @property
    def corrected(self) -> bool:
        estimate = self.estimate
        return bool(
            estimate.reml
            or estimate.correction
            or (estimate.smoothing and estimate.smoothing.restricted)
        )

    def row_slopes(self, block: Block) -> Array:
        """Return the rows' slopes in their linear predictors, given any effects."""
        return self.spec.linked.log_likelihood(
            block.outcome, self.fitted.predictors(block), 1
        ).gradient

    @property
    def location_df(self) -> float:
        return self._estimated(LOCATION)

    def _estimated(self, equation: str) -> float:
        estimate, positions = self.estimate, self.spec.positions(equation)
        own = sum(estimate.status[i] != FIXED for i in positions)
        if estimate.smoothing:
            return own - (1 - estimate.smoothing.edf(estimate.axes)[positions]).sum()
        return own + self.spec.effects_in(equation)

    @cached_property
    def fitted(self) -> Fitted:
        spec, estimate, spent = self.spec, self.estimate, 0.0
        if (scales := self._estimated(SCALE)) and not spec.design.family.support.discrete:
            # One scale coefficient is accounted for by Student's t, and REML has no location bias.
            spent = scales - 1 + (0 if self.corrected else self.location_df)
        shrinkage, cov = max(spec.nobs - spent, 1) / spec.nobs, self.covariance
        return Fitted(spec.design, spec.linked, estimate.params, cov, shrinkage, self.levels)

    @property
    def levels(self) -> FittedLevels | RandomLevels | None:
        effects = self.estimate.effects
        return FittedLevels(self.spec.design.absorbed, effects) if effects else None

    def sections(self) -> list[tuple[str, slice]]:
        captions = wording.equation_captions(self.spec.linked, self.spec.design)
        found: dict[str, slice] = {}
        for caption, span in zip(captions, self.spec.layout.spans, strict=True):
            found[caption] = slice(found.get(caption, span).start, span.stop)  # cutpoints share one
        return list(found.items())

    @property
    def label(self) -> str:
        return wording.label_regression(self.spec.design)

    def describe(self) -> wording.Description:
        spec = self.spec
        return wording.describe_regression(spec.sample, spec.nobs, self.estimate, self.criteria)

    def require_profile(self, position: int) -> None:
        super().require_profile(position)
        if self.estimate.reml and position in self.spec.positions(LOCATION):
            raise NotApplicableError(
                "REML's likelihood says nothing about location coefficients. Use Wald "
                "intervals for them, or fit with reml=False."
            )

    def simulator(self) -> Replicator:
        return partial(self.problem.refit_simulated, self.estimate)

    def reweigher(self, clusters: Clusters | None) -> Reweigher:
        problem, estimate, design = self.problem, self.estimate, self.spec.design
        in_memory(problem.likelihood.rows, "bootstrap()")
        cov = sandwich(problem, estimate, Choice("HC0", clusters))
        refit: Refit = problem.refit
        if design.groupings and clusters is not None:
            scores, own = problem.scores(estimate), range(len(design.groupings))
            within = [lies_within(clusters, scores, partial(grouping_of, i)) for i in own]
            refit = partial(refit_with_effects, problem, within)
        elif design.groupings or estimate.correction == ANALYTIC:
            name = self.spec.sample.short_groups[0]
            raise NotApplicableError(
                f"This resampling would bias the effects of {name}. Write fe({name}), and resample "
                f"whole groups with kind='cluster', groups={name!r}."
            )
        elif estimate.reml:
            nested = cov.lacking[self.spec.spans[LOCATION]].any()
            codes = clusters.codes[0][0] if clusters and nested else None
            refit = partial(refit_restricted, problem, codes, cov.blind_moves)
        return reweigher(problem, estimate, cov, problem.free_moves(estimate.fixed), refit)

    def constant_in(self, equations: Collection[str], reml: bool = False) -> RegressionFit:
        """Fit the model with only an intercept, and any offset, in some equations."""
        old = self.spec
        sample = old.sample.with_constant(list(map(old.design.family.position, equations)))
        spec = RegressionSpecification(sample, old.linked)
        emptied = {i for equation in equations for i in old.positions(equation)}
        kept = {
            old.all_names[i]: value for i, value in self.estimate.fixed.items() if i not in emptied
        }
        fixed = by_position(kept, spec.all_names, "fixed")
        random = self.estimate.random
        return self.of(spec, Request(fixed=fixed), reml, max(random.nodes, 1) if random else None)

    @cached_property
    def null(self) -> RegressionFit:
        self.refuse_analytic("A null model")
        if self.estimate.reml:
            raise NotApplicableError(
                "REML likelihoods of different location designs cannot be compared, so there "
                "is no null model. Fit with reml=False."
            )
        family = self.spec.design.family
        # A location that is held may be a threshold, and freeing that gives no regular maximum.
        held = family.numerical and set(self.spec.positions(LOCATION)) <= set(self.estimate.fixed)
        return self.constant_in([e for e in family.equations if not (held and e == LOCATION)])

    @cached_property
    def null_test(self) -> ChiSquared:
        self.refuse_pseudo("A likelihood-ratio test")
        if self.estimate.smoothing:
            self.require_likelihood("A likelihood-ratio test")
        own, null = self.estimate, self.null.estimate
        if null.df == own.df and abs(own.llf - null.llf) < _SAME_MAXIMUM:
            return ChiSquared(0.0, np.nan, 0)
        if (nested := self.nesting(self.null)) is None:
            raise NotApplicableError(
                "The null model is no special case of this one, which lacks an intercept or "
                "fixes a coefficient away from zero. Compare llf with llnull directly."
            )
        return nested.large.likelihood_ratio(nested.small)

    @property
    def pseudo_r2(self) -> float:
        """A density has units, on which McFadden's ratio of log-likelihoods would depend."""
        self.refuse_pseudo("A pseudo-R2")
        own, null = self.estimate.llf, self.estimate.null_llf or self.null.estimate.llf
        if self.spec.design.family.support.discrete:
            return 1 - own / null
        return float(-np.expm1(2 * (null - own) / self.spec.nobs))

    @property
    def has_pseudo_r2(self) -> bool:
        """Whether a summary shows it. That starts no pass over Dask, nor over fixed effects."""
        design = self.spec.design
        if self.spec.sample.table is None:
            return self.estimate.null_llf is not None
        with suppress(NotApplicableError, FitError):
            return bool(
                design.codes(design.every_equation)
                and not design.groupings
                and np.isfinite(self.pseudo_r2)
            )
        return False

    def without_rows(self) -> Self:
        bare = super().without_rows()
        if not self.has_pseudo_r2 or self.estimate.null_llf is not None:
            return bare
        return replace(bare, estimate=replace(self.estimate, null_llf=self.null.estimate.llf))

    def sketch(self, width: int) -> Sketch:
        free = self.problem.free_directions(self.estimate.fixed)
        return Sketch.of(self.problem.likelihood, self.estimate.params, free, width)

    @property
    def variances(self) -> dict[frozenset[str], bool]:
        """The variance components that are not held at zero, with flags for standard deviations."""
        return {}

    def integrated_as(self, other: RegressionFit) -> RegressionFit:
        """Return this fit under the other's nodes, so that their errors of quadrature cancel."""
        return self

    def likelihood_ratio(self, restricted: Fit) -> ChiSquared:
        """A variance of zero is a boundary, where half the time the test has one degree fewer.

        That is exact for one variance with its correlations (Stram and Lee, 1994), and for more it
        is an upper bound on the p value.
        """
        assert isinstance(restricted, RegressionFit)
        found = super().likelihood_ratio(restricted.integrated_as(self))
        if not any(sd for key, sd in self.variances.items() if key not in restricted.variances):
            return found
        fewer = ChiSquared.of(found.statistic, found.df - 1).pvalue if found.df > 1 else 0.0
        return found._replace(
            pvalue=(found.pvalue + fewer) / 2 if found.statistic > _SAME_MAXIMUM else 1.0
        )

    def nesting(self, other: RegressionFit) -> Nested | None:
        own, theirs, reml = self.spec, other.spec, self.estimate.reml
        other.refuse_analytic("A comparison of likelihoods")
        if reml != other.estimate.reml:
            raise NotApplicableError("REML and ML likelihoods cannot be compared. Fit both alike.")
        if own.design.family.support.discrete != theirs.design.family.support.discrete:
            raise NotApplicableError(
                "One likelihood is a probability and the other a density; they cannot be compared."
            )
        small, large = sorted([other, self], key=lambda each: each.estimate.df)
        width = max(len(own.all_names), len(theirs.all_names))
        inner, outer = small.sketch(width), large.sketch(width)
        if own.weighting != theirs.weighting or not inner.same_outcome(outer):
            raise NotApplicableError(
                f"The fits have different rows or responses ({own.nobs:,} observations of "
                f"{own.response} and {theirs.nobs:,} of {theirs.response}), or "
                "differ in their order, weights or limits. Drop rows with missing "
                "values beforehand, and fit both to the same frame."
            )
        few, many = (_effects_of(each.spec.design) for each in (small, large))
        differ = {x for x in few ^ many if x[0] == LOCATION}
        if reml and (differ or not same_restricted_likelihood(inner, outer)):
            raise NotApplicableError(
                "REML fits with different location designs cannot be compared. Use reml=False."
            )
        if (
            small.estimate.df == large.estimate.df
            or self.estimate.smoothing
            or other.estimate.smoothing
            or few - many
            or small.variances.keys() - large.variances.keys()
            or (placed := embed(inner, outer)) is None
        ):
            return None
        score_test = partial(large.problem.score_test_at, *placed, large.estimate.fixed)
        return Nested(large, small, _no_score_test if many - few else score_test)


def _effects_of(design: Design) -> set[tuple[str, str]]:
    return {(equation, each.name) for each in design.groupings for equation in each.equations}


def _no_score_test(choice: Choice | None) -> ChiSquared:
    raise NotApplicableError("There is no score test of fixed effects. Use compare_lr_test.")
