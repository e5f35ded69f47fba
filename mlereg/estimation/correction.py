"""Choose how to correct for many estimated effects, and evaluate that correction."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from mlereg.derivatives import Array, Objective
from mlereg.design.sample import Sample
from mlereg.errors import NotApplicableError
from mlereg.estimation.climb import Request
from mlereg.estimation.ends import End
from mlereg.families.base import LOCATION, SCALE
from mlereg.families.linked import LinkedFamily
from mlereg.families.numerics import jets
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.bias import ScoreBias
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout, Likelihood, sum_gradient
from mlereg.likelihood.profiled import Profiled
from mlereg.likelihood.restricted import Leverage, Restricted
from mlereg.linalg.bordered import Inverse

REML, ADJUSTED, ANALYTIC = "REML", "Cox-Reid", "analytic"
# With this many observations for each effect, a first-order correction is good enough for 300
# groups. It takes more where the outcomes themselves stand for their distributions.
_LONG_ENOUGH, _LONG_IF_OBSERVED, _GROUPS = 9, 30, 300
# Numbers held for the exact curvature of a restricted likelihood, which only adds precision.
_AFFORDABLE = 1e8
# With fewer degrees of freedom for each level's scale, its weight has no finite variance.
_LEAST_FOR_A_SCALE = 3.9


@dataclass(frozen=True)
class Correction:
    """What is added to the log-likelihood.

    Attributes
    ----------
    dummies
        Flags for the coefficients of plain factors with many short groups.
    curved
        Whether the restricted likelihood is climbed as it is. Otherwise the correction is a
        straight tilt, renewed in rounds. So is a weight that `follows` the mean.
    shared, observed, sampled
        As in `Restricted` and `ScoreBias`.
    scale_df
        The degrees of freedom behind each of the scale's effects.
    """

    kind: str
    absorbed: Absorbed
    dummies: Array
    curved: bool = False
    follows: bool = False
    shared: bool = False
    observed: bool = False
    sampled: bool = False
    scale_df: float = np.inf

    def _own(self, layout: Layout, fixed: Collection[int]) -> tuple[Absorbed, Array]:
        """Return the location's effects, and flags for its further effects and its columns."""
        own = self.absorbed.only(at := layout.position(LOCATION))
        free = [i not in fixed for i in range(layout.width)[layout.spans[at]]]
        return own, np.append(own.free[own.split :], np.array(free, bool))

    def leverage(self, layout: Layout, point: Array, fixed: Collection[int]) -> Leverage:
        return Leverage(layout, *self._own(layout, fixed), point)

    def restricted(self, request: Request, last: End | None, likelihood: Likelihood) -> Objective:
        """Return the objective, with weights at the means of the `last` round."""
        layout, frozen = likelihood.layout, likelihood
        location = layout.split(np.zeros(layout.width) if last is None else last.params)
        if last is not None and isinstance(likelihood, Profiled):
            frozen = last.likelihood.at(last.optimum.point)
        held = location[layout.position(LOCATION)]
        return Restricted(likelihood, frozen, held, *self._own(layout, request.fixed), self.shared)

    def tilt(
        self, likelihood: Likelihood, point: Array, fixed: Collection[int]
    ) -> tuple[Array, Array | None]:
        """Return the correction's slopes in the working coefficients and in the effects."""
        rows = likelihood.at(point)
        if self.kind != ANALYTIC:
            leverage = self.leverage(rows.layout, point, fixed)
            sums = partial(self._tilt_sums, leverage, leverage.inverse(rows)[0])
            on_coefficients, on_effects = rows.total(sums, add_each)
            return on_coefficients, on_effects
        likelihood, dispersion = rows.dispersed(1.0), 1.0
        if rows.layout.linked.family.quasi:
            dispersion = pearson_dispersion(likelihood, point) / rows.layout.linked.dispersion
        bias = ScoreBias(
            likelihood.layout, self.absorbed, point, self.dummies, self.observed, self.sampled
        )
        return bias.shortfall(likelihood) * dispersion, None

    def _tilt_sums(self, leverage: Leverage, inverse: Inverse, block: Block) -> list[Array]:
        slopes = block.weigh(self.row_slopes(leverage, inverse, block))
        return [sum_gradient(block.matrices, slopes), self.absorbed.sums(block, slopes)]

    def row_slopes(self, leverage: Leverage, inverse: Inverse, block: Block) -> Array:
        """Return each row's share of a restricted likelihood's slopes."""
        slopes = leverage.slopes(inverse, block)
        return block.weigh(slopes) if self.sampled else slopes


def pearson_dispersion(likelihood: Likelihood, point: Array) -> float:
    """Return the variance of the location's scores, over what the likelihood expects."""

    def sums(block: Block) -> Array:
        rows = layout.row_derivatives(point, 2, block)
        return np.array([rows.gradient[at] ** 2, -rows.hessian[at, at]]) @ block.row_weights

    layout, at = likelihood.layout, likelihood.layout.position(LOCATION)
    return float(np.divide(*likelihood.total(sums)))


def choose(
    sample: Sample, linked: LinkedFamily, reml: bool | None, fixed: Collection[int]
) -> Correction | None:
    """Return the correction that `reml` asks for; for None, the one that short groups need."""
    design, family, absorbed = sample.design, linked.family, sample.design.absorbed
    at, dummies = family.position(LOCATION), sample.dummies
    spans = Layout(linked, sample.bases).spans
    grouped = {*absorbed.equations, *(i for i, span in enumerate(spans) if dummies[span].any())}
    if not (reml or (grouped and reml is None)):
        return None
    if not grouped:
        require_plain_normal(sample, linked, fixed)
    sampled = design.weighting == "prob_weights"
    weight = family.log_weight(jets.variables([0.0] * len(spans)))
    if weight is None or design.limited or at in linked.relinked:
        observed = bool(design.unmodelled)
        _require_long_groups(sample, _LONG_IF_OBSERVED if observed else _LONG_ENOUGH)
        df = _scale_df(sample, linked)
        return Correction(
            ANALYTIC, absorbed, dummies, observed=observed, sampled=sampled, scale_df=df
        )
    exact = family.least_squares and not design.unmodelled
    rough = design.unmodelled or (grouped - {at} and not exact)
    _require_long_groups(sample, _LONG_ENOUGH if rough else family.least_group)
    if len(spans) == 1:
        return None  # effects bias only a spread, and this family has none
    others, follows = [i for i in design.every_equation if i != at], at in weight.gradient
    shared = not (follows or design.codes(others)) and all(
        sample.bases[i].width == 1 for i in others
    )
    border = sample.bases[at].width + len(absorbed.free) - absorbed.split
    changes = (len(dummies) - sample.bases[at].width) * border**2
    curved = not (sampled or set(absorbed.equations) - {at}) and (
        changes < _AFFORDABLE or not grouped
    )
    kind, df = REML if exact else ADJUSTED, _scale_df(sample, linked)
    return Correction(kind, absorbed, dummies, curved, follows, shared, False, sampled, df)


def _scale_df(sample: Sample, linked: LinkedFamily) -> float:
    """Return the observations that the location leaves for each effect in the scale, if enough."""
    spans, absorbed = Layout(linked, sample.bases).spans, sample.design.absorbed
    effects = {
        name: absorbed.only(i).free.sum() + sample.dummies[spans[i]].sum()
        for i, name in enumerate(linked.family.equations)
    }
    if not effects.get(SCALE):
        return np.inf
    df = float((sample.observations - effects[LOCATION]) / effects[SCALE])
    if df < _LEAST_FOR_A_SCALE:
        raise NotApplicableError(
            f"Each of the scale's effects has {df:.1f} observations to itself, and needs 4 to "
            f"weight its rows. Take the factor out of the scale, or use a random effect (1 | "
            f"{sample.short_groups[0]}). fit(reml=False) gives the biased "
            "estimates."
        )
    return df


def require_plain_normal(sample: Sample, linked: LinkedFamily, fixed: Collection[int]) -> None:
    design, location = sample.design, linked.family.position(LOCATION)
    obstacles = {
        f"the {design.family.name} family": not design.family.least_squares,
        "censoring or truncation": design.limited or design.response.gives_bounds,
        "a link on the mean": location in linked.relinked,
        "random effects outside the mean": design.random
        and design.random.structure.varied != [location],
        "prob_weights": design.weighting == "prob_weights",
        "fixed location coefficients": any(i < sample.bases[location].width for i in fixed),
    }
    if found := [name for name, present in obstacles.items() if present]:
        raise NotApplicableError(
            "Without fixed effects, REML is for the uncensored normal family with a linear mean, "
            f"and not for {found[0]}."
        )


def _require_long_groups(sample: Sample, enough: int) -> None:
    effects = sample.design.absorbed.free.sum() + sample.dummies.sum()
    length = sample.observations / max(effects, 1)
    # In standard errors, the bias that is left goes as the root of groups / length**3.
    if length < enough and effects / length**3 > _GROUPS / enough**3:
        name, family = sample.short_groups[0], sample.design.family.name
        raise NotApplicableError(
            f"With {length:.1f} observations for each effect of {name}, this {family} model's "
            f"estimates are biased, and its correction needs {enough}. Use coarser groups, or "
            f"a random effect (1 | {name}). A normal or Poisson model of "
            "the mean needs no long groups. fit(reml=False) gives the biased estimates."
        )


def corrected_value(
    rows: Likelihood, point: Array, fixed: Collection[int], correction: Correction | None
) -> float:
    """Return the log-likelihood, restricted where it is, on rows that hold their effects."""
    value = float(rows(point, 0).value)
    if correction is None or correction.kind == ANALYTIC:
        return value
    return value + correction.leverage(rows.layout, point, fixed).inverse(rows)[1]
