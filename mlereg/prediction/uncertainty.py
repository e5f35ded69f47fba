"""Intervals for a predicted quantity and for a new observation, and simulated outcomes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mlereg.derivatives import Array, symmetric
from mlereg.design.new_rows import Needs, NewRows
from mlereg.errors import counted, warn
from mlereg.families.base import LOCATION, Predictors
from mlereg.families.links import IDENTITY, LOG, OF_PROBABILITY, SOFTPLUS
from mlereg.families.modifiers import modified
from mlereg.families.outcome import Outcome
from mlereg.families.predictive.limited import as_generator
from mlereg.inference.collapse import loads
from mlereg.inference.wald import critical_value
from mlereg.likelihood.block import Block
from mlereg.linalg.matrix import Matrix
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import UNITLESS, Quantity

_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]
# Past this natural predictor, a parameter with a limit only stands in for infinity.
_AT_LIMIT = 9
_BOUNDING = (LOG, SOFTPLUS, *OF_PROBABILITY)
# From a quantity, rows and alpha to the ends of profile intervals.
type Profiler = Callable[[Quantity, Block, float], Array]


class Prediction:
    """A predicted quantity with its uncertainty, one row per input row."""

    def __init__(
        self,
        fitted: Fitted,
        quantities: Mapping[Any, Quantity],
        rows: NewRows,
        profiler: Profiler | None = None,
    ) -> None:
        self._fitted, self._quantities, self._rows, self._profiler = (
            fitted,
            quantities,
            rows,
            profiler,
        )
        self._frames: dict[tuple[float, bool], pd.DataFrame] = {}
        self._first, head = next(iter(quantities.values())), rows.block.take(slice(0, 1000))
        with np.errstate(all="ignore"):
            fitted.warn_out_of_range(rows.block, fitted.design.every_equation)
            fitted.require_smooth(self._first.on(slice(0, 1000)), fitted.natural(head), head)

    def _table(self, quantity: Quantity, alpha: float, observations: bool) -> pd.DataFrame:
        fitted, block, columns = (
            self._fitted,
            self._rows.block,
            _COLUMNS[: 6 if observations else 4],
        )
        table, weights = np.full((len(columns), len(block)), np.nan), block.outcome.var_weights
        if weights is not None and np.isnan(weights).any() and not quantity.needs.var_weights:
            # The quantity needs no variance, and a new observation's interval is unknown.
            block, observations = (
                replace(block, outcome=replace(block.outcome, var_weights=None)),
                False,
            )
        with np.errstate(all="ignore"):
            for span in fitted.chunks(len(block)):
                found = _summarise(fitted, quantity.on(span), block.take(span), alpha, observations)
                table[: len(found), span] = found
            if self._profiler:
                table[2:4] = self._profiler(quantity, block, alpha)
        if self._profiler and (
            lost := (np.isnan(table[2:4]) & ~np.isnan(table[0])).any(axis=0).sum()
        ):
            warn(f"The profile does not close for {counted(lost)}, so that end is NaN.")
        return pd.DataFrame(self._rows.spread(table).T, self._rows.index, columns, copy=False)

    def _frame(self, alpha: float, observations: bool) -> pd.DataFrame:
        if (alpha, observations) not in self._frames:
            tables = {
                key: self._table(each, alpha, observations)
                for key, each in self._quantities.items()
            }
            (first, *_), listed = (
                tables,
                {x: table for key, table in tables.items() for _, x in key},
            )
            self._frames[alpha, observations] = (
                pd.concat(listed, names=[first[0][0]]) if listed else tables[()]
            )
        return self._frames[alpha, observations].copy()

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the quantity and its intervals.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the intervals' level.

        Returns
        -------
        pandas.DataFrame
            ``mean`` holds the quantity, whichever it is, and ``mean_se``,
            ``mean_ci_lower`` and ``mean_ci_upper`` its uncertainty. ``obs_ci_lower``
            and ``obs_ci_upper`` bound a new observation, unless the quantity is a probability
            or a rate. A list for ``q`` or ``y`` adds an outer level to the index.
        """
        return self._frame(alpha, self._first.which not in UNITLESS)

    @property
    def predicted(self) -> pd.Series:
        """The quantity."""
        return self._frame(0.05, False)["mean"]

    @property
    def se(self) -> pd.Series:
        """Its standard error."""
        return self._frame(0.05, False)["mean_se"]

    predicted_mean, se_mean = predicted, se

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Return the ends of the quantity's interval, or with `obs`, a new observation's."""
        return self._frame(alpha, obs).to_numpy()[:, -2:]

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def _summarise(
    fitted: Fitted, quantity: Quantity, block: Block, alpha: float, observations: bool
) -> list[Array]:
    u, limits = fitted.natural(block), block.outcome
    alone = next(iter(quantity.needs.equations)) if len(quantity.needs.equations) == 1 else None
    covariance = predictor_covariance(fitted, block, latent=quantity.latent or alone is not None)
    value, slopes = fitted.natural_derivatives(quantity, u, block, 1).parts
    se, direction = _steepest(covariance, slopes)
    if quantity.has_kinks(fitted.design.family, limits) and (se == 0).any():
        # A quantile that rests on a limit may still leave it, as the uncensored one moves.
        uncensored = replace(block, outcome=limits.uncensored)
        unclipped = fitted.natural_derivatives(quantity, u, uncensored, 1).gradient
        direction = np.where(se == 0, _steepest(covariance, unclipped)[1], direction)
    # The interval's ends are the quantity itself at the predictors' least favourable
    # values, so they cannot leave its range.
    reach = critical_value(alpha, fitted.covariance.df) * direction
    family, linked = fitted.design.family, fitted.linked
    # The chosen link may bound a location that the family leaves free.
    at = family.position(LOCATION)
    bounded = family.parameters[at].link is IDENTITY and linked.links[at] in _BOUNDING
    if alone is None:
        extremes = [fitted.displaced(u, list(sign * reach)) for sign in (-1, 1)]
    elif alone == at and bounded:
        predictor = fitted.predictors(block)[alone]
        move = reach[alone] / linked.slopes(alone, predictor)[0]
        locations = (linked.natural_one(alone, predictor + sign * move) for sign in (-1, 1))
        extremes = [family.replacing(u, LOCATION, location) for location in locations]
    else:
        extremes = [list(map(np.add, u, sign * reach, strict=True)) for sign in (-1, 1)]
    ends = [fitted.at(quantity, extreme, block) for extreme in extremes]
    interval = [se, np.minimum.reduce([*ends, value]), np.maximum.reduce([*ends, value])]
    lacks = np.zeros(len(block), bool)
    if alone in family.limits:
        lacks |= family.limits[alone].sign * u[alone] > _AT_LIMIT
    if family.cuts:
        covariance = predictor_covariance(fitted, block, latent=quantity.latent)
    observation = (
        observation_interval(fitted, block, covariance, alpha, quantity.latent)
        if observations
        else []
    )
    if (cov := fitted.covariance).blind is not None:
        part, whole = (predictor_covariance(fitted, block, x) for x in (cov.blind_moves, cov.axes))
        lacks |= loads(*(_steepest(each, slopes)[0] ** 2 for each in (part, whole)))
        in_any = loads(part.diagonal(), whole.diagonal()).any(axis=1)
        observation = [np.where(in_any, np.nan, each) for each in observation]
    return [value, *np.where(lacks, np.nan, interval), *observation]


def _steepest(covariance: Array, slopes: Array) -> tuple[Array, Array]:
    """Return a quantity's standard error, and the predictors' likeliest move that adds one."""
    pull = (covariance * slopes).sum(axis=1)
    se = np.sqrt(np.maximum((pull * slopes).sum(axis=0), 0.0))
    return se, np.where(se == 0, 0.0, pull / se)


def predictor_covariance(
    fitted: Fitted, block: Block, root: Array | None = None, latent: bool = False
) -> Array:
    """Return each row's (equations, equations) covariance of the natural predictors.

    `root` stands in for the root of the coefficients' covariance. Unless `latent`, a location
    and its cutpoints are measured from the cutpoints' mean, since only their gaps matter.
    """
    moves = fitted.natural_moves(block, fitted.covariance.root if root is None else root)
    if (family := fitted.design.family).cuts and not latent:
        origin = sum(moves[i] for i in family.cuts) / len(family.cuts)
        for i in (family.position(LOCATION), *family.cuts):
            moves[i] = moves[i] - origin
    triangle = [np.einsum("kn,kn->n", a, b) for i, a in enumerate(moves) for b in moves[: i + 1]]
    covariance = symmetric(triangle, len(moves), len(block))
    if fitted.levels is not None and root is None:
        slopes = np.array(
            [np.broadcast_to(each, len(block)) for each in fitted.natural_slopes(block)]
        )
        covariance += fitted.levels.covariance(block) * slopes * slopes[:, None]
    return covariance


def observation_interval(
    fitted: Fitted, block: Block, covariance: Array, alpha: float, latent: bool = False
) -> list[Array]:
    """Return the ends of an interval for a new observation, widened for every equation.

    Uncertainty about the scale and shape raises the normal quantile to Student's, with
    Satterthwaite's degrees of freedom; uncertainty about the location moves each end
    outwards. For the normal family with a constant scale, this is lm's exact interval.
    """
    if fitted.design.family.quasi:
        return [np.full(len(block), np.nan)] * 2
    u, count, z = fitted.natural(block), len(block), critical_value(alpha, None)
    limits = block.outcome.unlimited if latent else block.outcome
    uncensored = replace(limits.uncensored, var_weights=None)
    family, at = fitted.design.family, fitted.design.family.position(LOCATION)
    plain, ends = fitted.distribution(u, uncensored, count, latent), []
    for sign, end in zip((-1, 1), plain.interval(1 - alpha), strict=True):
        slopes = _probit_slopes(fitted, u, uncensored, end, latent)
        whole = ((covariance * slopes).sum(axis=1) * slopes).sum(axis=0)
        location = np.minimum(covariance[at, at] * slopes[at] ** 2, whole)
        inverse_df = 2 * (whole - location) / (z * z * fitted.shrinkage)
        if fitted.covariance.df and fitted.covariance.cluster_df:
            # With clusters, the location's own variance is known only from a few sums.
            inverse_df += (location / (1 + location)) ** 2 / fitted.covariance.df
        widened = _student_quantile(z, alpha, inverse_df) / np.sqrt(fitted.shrinkage)
        # For the normal family this turns z * sigma into z * sqrt(sigma^2 + se^2).
        shift = widened * np.sqrt(covariance[at, at] * location) / (np.sqrt(1 + location) + 1)
        moved = family.replacing(u, LOCATION, u[at] - sign * np.sign(slopes[at]) * shift)
        distribution = fitted.distribution(moved, limits, count, latent)
        tail = np.maximum(special.ndtr(-widened), 1e-15 if plain.discrete else 1e-300)
        ends.append(distribution.ppf(tail) if sign < 0 else distribution.isf(tail))
    return ends


def _probit_slopes(fitted: Fitted, u: Predictors, limits: Outcome, y: Array, latent: bool) -> Array:
    """Return the slopes of the normal score of P(Y <= y) in the natural predictors."""
    family = fitted.family(latent)
    if fitted.is_mixed(u):
        score = Quantity(lambda each: special.ndtri(each.cdf(y)), 0, Needs(range(len(u))), latent)
        rows = Block(limits, (Matrix.intercept(len(y)),), (None,))
        return np.nan_to_num(
            fitted.natural_derivatives(score, u, rows, 1).gradient, posinf=0, neginf=0
        )
    below = replace(limits, y=y).between(-np.inf, np.where(y >= family.support.upper, np.inf, y))
    log, slopes = modified(family, below).log_interval(below, u, 1).parts
    score = special.ndtri(np.exp(log))
    in_score = slopes * np.exp(log + score**2 / 2) * np.sqrt(2 * np.pi)
    return np.nan_to_num(in_score, posinf=0, neginf=0)


def _student_quantile(z: float, alpha: float, inverse_df: Any) -> Array:
    """Use Fisher's expansion where it is good to 1e-8, since scipy's quantile is slow."""
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    quantile = np.polynomial.polynomial.polyval(inverse_df, (z, *terms))
    few = inverse_df * z * z > 0.08
    quantile[few] = -special.stdtrit(np.maximum(1 / inverse_df[few], 1.0), alpha / 2)
    return quantile


def draw_outcomes(
    fitted: Fitted, block: Block, nsim: int, seed: Any, uncertainty: bool, latent: bool
) -> Array:
    """Return (nsim, rows) draws. Each simulation's rows share one draw of the coefficients."""
    generator, root = as_generator(seed), fitted.covariance.root
    moves = root @ generator.standard_normal((root.shape[1], nsim)) if uncertainty else None
    noise = fitted.levels.noise(block, generator, nsim) if fitted.levels and uncertainty else {}
    new = fitted.levels.new_effects(block, generator, nsim, moves) if fitted.levels else {}
    draws, size, count = np.empty((nsim, len(block))), max(1, 500_000 // nsim), len(fitted.spans)
    for start in range(0, len(block), size):
        rows = block.take(slice(start, start + size))
        shape, predictors = (nsim, len(rows)), fitted.predictors(rows)[:count]
        for i, own in new.items():
            predictors[i] = predictors[i] + own[:, start : start + size]
        u = fitted.linked.natural(predictors, rows.outcome.var_weights)
        if moves is not None:
            shifts = fitted.natural_moves(rows, moves)[:count]
            for i, own in noise.items():
                shifts[i] = (
                    shifts[i] + own[:, start : start + size] * fitted.natural_slopes(rows)[i]
                )
            u = fitted.displaced(u, shifts, fold=True)
        flat = [np.broadcast_to(v, shape).ravel() if np.ndim(v) else v for v in u]
        limits = rows.outcome.take(np.tile(np.arange(len(rows)), nsim))
        distribution = fitted.distribution(flat, limits, nsim * len(rows), latent)
        draws[:, start : start + size] = distribution.rvs(random_state=generator).reshape(shape)
    return draws
