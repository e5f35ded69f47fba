"""What random effects change in a regression's record."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.random_terms import RandomDesign
from mlereg.errors import DataError, NotApplicableError
from mlereg.estimation.climb import Request
from mlereg.inference.bootstrap import Reweigher, reweigher
from mlereg.inference.covariance import Choice, sandwich
from mlereg.inference.estimate import FIXED, Estimate
from mlereg.inference.mixed_problem import MixedProblem, fit_mixed
from mlereg.inference.problem import RegressionProblem, grouping_of
from mlereg.inference.random_effects import RandomEffects
from mlereg.inference.sandwich import Clustering, Clusters, lies_within
from mlereg.likelihood.mixed.marginal import Marginal
from mlereg.prediction.random_levels import RandomLevels
from mlereg.results.regression_record import RegressionFit
from mlereg.results.regression_specification import RegressionSpecification


@dataclass(frozen=True, eq=False)
class MixedFit(RegressionFit):
    """See `RegressionFit`. The estimate's coefficients end with the variance components."""

    @staticmethod
    def _solve(
        spec: RegressionSpecification, request: Request, reml: bool | None, nodes: int | None
    ) -> tuple[Estimate, MixedProblem]:
        return fit_mixed(spec.sample, spec.likelihood, request, reml, nodes)

    @property
    def random(self) -> RandomDesign:
        assert self.spec.design.random is not None
        return self.spec.design.random

    @property
    def effects(self) -> RandomEffects:
        assert self.estimate.random is not None
        return self.estimate.random

    @property
    def components(self) -> slice:
        return slice(self.spec.layout.width, None)

    @property
    def component_values(self) -> Array:
        """The estimates, with NaN for the correlation of an effect that does not vary."""
        values, (a, b) = (
            self.estimate.params[self.components],
            np.transpose(self.random.structure.components),
        )
        absent = values[a == b] == 0
        return np.where((a != b) & (absent[a] | absent[b]), np.nan, values)

    def intervals(self, alpha: float) -> Array:
        """Keep the variance components' intervals inside their ranges.

        A correlation's is symmetric in atanh. Levels show a variance plus their own noise, and the
        log of that sum is close to normal; its size follows from the variance's standard error.
        """
        ends, structure = super().intervals(alpha), self.random.structure
        value, own = self.estimate.params[self.components, None], ends[self.components]
        a, b = np.transpose(structure.components)
        levels = np.take(structure.sizes, np.take(structure.groupings, a))[:, None]
        with np.errstate(all="ignore"):
            cor = np.tanh(np.arctanh(value) + np.nan_to_num(own - value) / (1 - value**2))
            seen = value * np.fmax(
                value, self.errors[self.components, None] * np.sqrt(2 * levels - 2)
            )
            sd = np.sqrt(np.fmax(value**2 + seen * np.expm1(2 * value * (own - value) / seen), 0))
        ends[self.components] = np.where(
            own == value, value, np.where((a == b)[:, None], sd, cor) + 0 * own
        )
        return ends

    @cached_property
    def problem(self) -> MixedProblem:
        if isinstance(self.solved, MixedProblem):
            return self.solved
        marginal = Marginal.of(self.spec.likelihood, self.random.structure)
        marginal = replace(marginal, nodes=self.effects.nodes or 1, reml=self.estimate.reml)
        return MixedProblem(
            self.spec.sample,
            self.spec.likelihood,
            smoothing=self.estimate.smoothing,
            marginal=marginal,
        )

    @property
    def levels(self) -> RandomLevels:
        return RandomLevels(
            self.random.structure, self.effects, self.estimate.params[self.components]
        )

    @property
    def variances(self) -> dict[frozenset[str], bool]:
        estimate, own, random = self.estimate, self.components, self.random
        parts = zip(
            random.structure.components, estimate.params[own], estimate.status[own], strict=True
        )
        return {
            frozenset({random.effect_names[a], random.effect_names[b], *self._grouped_by(a)}): a
            == b
            for (a, b), value, status in parts
            if value or status != FIXED
        }

    def _grouped_by(self, effect: int) -> list[str]:
        grouping = self.random.groupings[self.random.structure.groupings[effect]]
        return [f"| {factor.code} {len(grouping.levels)}" for factor in grouping.factors]

    def integrated_as(self, other: RegressionFit) -> RegressionFit:
        nodes = other.estimate.random.nodes if other.estimate.random else 0
        if self.effects.nodes in (0, nodes) or not nodes:
            return self
        request = Request(self.estimate.params, self.estimate.fixed)
        return self.of(self.spec, request, self.estimate.reml, nodes)

    def _require_whole_levels(self, clusters: Clustering | None, what: str, remedy: str) -> None:
        outermost = min(self.random.groupings, key=lambda each: len(each.levels)).name
        if clusters is None or clusters.ways > 1:
            raise NotApplicableError(
                f"{what} treats rows as independent, and those in a level of {outermost} are not. "
                f"Use {remedy.format(outermost)}."
            )
        scores = self.problem.scores(self.estimate)
        for i, grouping in enumerate(self.random.groupings):
            if not lies_within(clusters, scores, partial(grouping_of, i)):
                raise DataError(
                    f"Some levels of {grouping.name} lie in several clusters. Cluster by the "
                    "outermost factor, or by groups of its levels. Crossed factors have no "
                    "independent clusters: use bootstrap(kind='parametric')."
                )

    def with_covariance(self, choice: Choice) -> Self:
        if choice.kind != "nonrobust":
            remedy = "cov_type='cluster', cov_kwds={{'groups': {!r}}}"
            self._require_whole_levels(choice.clusters, f"cov_type={choice.kind!r}", remedy)
        return super().with_covariance(choice)

    def reweigher(self, clusters: Clusters | None) -> Reweigher:
        remedy = "kind='parametric', or kind='cluster', groups={!r}"
        self._require_whole_levels(clusters, "This bootstrap", remedy)
        problem, estimate, width = self.problem, self.estimate, self.spec.layout.width
        free = problem.free_moves(estimate.fixed)
        free = np.vstack([free, np.zeros((len(self.index) - width, free.shape[1]))])
        cov = sandwich(problem, estimate, Choice("HC0", clusters))
        # The rows without their effects tell which coefficients a resample can identify.
        return reweigher(
            RegressionProblem(self.spec.sample, problem.likelihood),
            estimate,
            cov,
            free,
            problem.refit,
        )
