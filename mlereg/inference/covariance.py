"""The covariance of an estimate, by each of the supported methods."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError, listing, warn
from mlereg.inference import survey
from mlereg.inference.collapse import ROUNDING, blind_directions, loads, marked_products, squares
from mlereg.inference.estimate import Estimate, Problem, Scores
from mlereg.inference.sandwich import Clustering, autocorrelated, lies_within, outer_product
from mlereg.likelihood.block import add_each
from mlereg.linalg.roots import inverse_root

DESCRIPTIONS = {
    "nonrobust": "observed information",
    "expected": "expected information",
    "opg": "outer product of the scores",
    "HC0": "sandwich",
    "HC1": "sandwich, times n / (n - k)",
    "HC2": "sandwich, adjusted for leverage",
    "HC3": "sandwich, adjusted twice for leverage",
    "cluster": "cluster sandwich",
    "jackknife": "leaving out one cluster at a time",
    "survey": "Taylor linearisation",
    "HAC": "Newey-West sandwich",
}
SANDWICHES = ("HC0", "HC1", "HC2", "HC3", "cluster", "jackknife", "survey", "HAC")
# The power of one less the leverage that divides the scores.
_POWERS = {"HC2": 0.5, "HC3": 1.0}
# With fewer, even t on G - 1 covers too rarely.
_FEW_CLUSTERS = 20
_KEYWORDS = {"cluster": {"groups", "use_correction"}, "HAC": {"maxlags", "use_correction"}}
_KEYWORDS |= {"jackknife": {"groups"}, "survey": set(survey.KEYWORDS)}


@dataclass(frozen=True)
class Covariance:
    """The matrix ``axes @ core @ axes.T``. A `core` of None is the identity.

    Attributes
    ----------
    cluster_df
        The clusters less one, or a survey's primary units less its strata.
    blind
        Columns of unit length, each a combination of the axes whose variance the
        sandwich cannot estimate; see `mlereg.inference.collapse`. None if there are none.
    df
        The degrees of freedom of its tests and intervals, or None for the normal.
    """

    axes: Array
    core: Array | None = None
    kind: str = "nonrobust"
    description: str = DESCRIPTIONS["nonrobust"]
    cluster_df: int | None = None
    blind: Array | None = None
    df: float | None = None

    @classmethod
    def of(cls, estimate: Estimate) -> Covariance:
        """Return the model's own covariance."""
        factors = estimate.widening
        return cls(estimate.axes if factors is None else estimate.axes * factors[:, None])

    @cached_property
    def matrix(self) -> Array:
        return self.axes @ self.axes.T if self.core is None else self.axes @ self.core @ self.axes.T

    def lacks(self, along: Array) -> Array:
        """Flag the functions without a valid variance, given their slopes along the axes."""
        if self.blind is None:
            return np.zeros(along.shape[:-1], bool)
        return loads(squares(along @ self.blind), squares(along))

    @cached_property
    def lacking(self) -> Array:
        """Flags for the coefficients without a valid variance."""
        return self.lacks(self.axes)

    @cached_property
    def blind_moves(self) -> Array:
        """The blind directions, as changes of the coefficients."""
        return self.axes[:, :0] if self.blind is None else self.axes @ self.blind

    def variances(self, along: Array) -> Array:
        """Return the variance of each function, given its slopes along the axes."""
        found = ((along if self.core is None else along @ self.core) * along).sum(axis=-1)
        return np.where(self.lacks(along), np.nan, found)

    @cached_property
    def root(self) -> Array:
        """A matrix whose product with its transpose is the nearest valid covariance.

        Along blind directions it has the model's own variance, so that draws still vary.
        """
        if self.core is None:
            return self.axes
        core = self.core if self.blind is None else self.core + self.blind @ self.blind.T
        return self.axes @ _nearest_root(core)


def _nearest_root(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0.0))


@dataclass(frozen=True)
class Choice:
    """A covariance type with its checked keywords."""

    kind: str = "nonrobust"
    clusters: Clustering | None = None
    lags: int = 0
    corrected: bool = False

    @classmethod
    def of(
        cls,
        cov_type: str | None,
        keywords: Mapping[str, Any] | None,
        pseudo: str | None,
        cluster: Callable[[Any], Clustering],
        sampled: Callable[[Mapping[str, Any]], Clustering],
    ) -> Choice:
        """Check a choice. `pseudo` is any keyword under which there is no likelihood."""
        keywords, asked = dict(keywords or {}), cov_type or ("HC0" if pseudo else "nonrobust")
        kind = {name.lower(): name for name in DESCRIPTIONS}.get(str(asked).lower())
        if kind is None:
            raise NotApplicableError(
                f"cov_type={cov_type!r} is not supported. Choose {listing(DESCRIPTIONS, 11)}."
            )
        if unknown := keywords.keys() - _KEYWORDS.get(kind, set()):
            raise DataError(
                f"cov_type={kind!r} takes no cov_kwds called {listing(sorted(unknown))}. "
                "'groups' goes with cov_type='cluster' or 'jackknife', 'maxlags' with 'HAC', and "
                "'strata', 'psu' and 'fpc' with 'survey'."
            )
        if pseudo and kind not in SANDWICHES:
            raise NotApplicableError(
                f"cov_type={kind!r} is not valid with {pseudo}. Choose a sandwich: "
                f"{listing(SANDWICHES, 8)}."
            )
        corrected = bool(keywords.get("use_correction", kind in ("HC1", "cluster")))
        if kind == "survey":
            return cls(kind, sampled({k: x for k, x in keywords.items() if x is not None}))
        if kind in ("cluster", "jackknife"):
            if keywords.get("groups") is None:
                raise DataError(f"cov_type={kind!r} needs cov_kwds={{'groups': 'column'}}.")
            return cls(kind, cluster(keywords["groups"]), corrected=corrected)
        lags = keywords.get("maxlags")
        if kind == "HAC" and not (isinstance(lags, Integral) and int(lags) >= 0):
            raise DataError(
                "cov_type='HAC' needs cov_kwds={'maxlags': m}, a whole number from 0 up."
            )
        return cls(kind, lags=int(lags or 0), corrected=corrected)


def covariance(
    problem: Problem, estimate: Estimate, choice: Choice, names: Sequence[Hashable] = ()
) -> Covariance:
    """Compute the chosen covariance, and warn of its flaws by the coefficients' `names`."""
    if (kind := choice.kind) == "nonrobust":
        return Covariance.of(estimate)
    if kind in SANDWICHES:
        return _checked(sandwich(problem, estimate, choice), choice, names)
    if estimate.smoothing:
        raise NotApplicableError(
            f"cov_type={kind!r} leaves out the smooths' penalties. Use 'nonrobust' or a sandwich."
        )
    if estimate.reml:
        raise NotApplicableError(
            f"cov_type={kind!r} rests on independent rows' scores, which REML's likelihood "
            "does not have. Use a sandwich such as 'HC1', or fit with reml=False."
        )
    scores = problem.scores(estimate)
    axes = scores.to_working(estimate.axes)
    if kind == "expected":
        information = problem.expected_information(estimate.params)
    else:
        information = outer_product(scores)
    root = inverse_root(axes.T @ information @ axes)
    if root is None:
        raise NotApplicableError(
            f"The {DESCRIPTIONS[kind]} is singular here, as when a level has too few rows. "
            "Use cov_type='nonrobust'."
        )
    return Covariance(estimate.axes @ root, None, kind, DESCRIPTIONS[kind])


def sandwich(problem: Problem, estimate: Estimate, choice: Choice) -> Covariance:
    """Return a sandwich with the directions in which it collapses."""
    power, clusters = _POWERS.get(choice.kind), choice.clusters
    scores = problem.leveraged(estimate, power) if power else problem.scores(estimate)
    axes = scores.to_working(estimate.axes)
    meat = sandwich_meat(scores, choice, estimate.df)
    if smoothing := estimate.smoothing:
        axes[:, axes.shape[1] - smoothing.extra :] = 0.0
    cores = [axes.T @ part @ axes for part in meat.parts]
    cores[0] += smoothing.core(estimate.axes) if smoothing else 0.0
    # A likelihood's core is near the identity; a sum of squares' has the size of its terms.
    unit = min(1.0, abs(estimate.llf) / scores.nobs)
    if clusters is None:
        products = [partial(scores.rows.total, partial(marked_products, scores.at), add_each)]
    else:
        products = [
            partial(clusters.marked, scores, way, partial(marked_products, scores.at), add_each)
            for way in range(clusters.ways)
        ]
    ways = zip(meat.parts, cores, products, strict=False)
    blind = np.hstack([blind_directions(axes, part, core, unit, each) for part, core, each in ways])
    counts = " and ".join(f"{count:,}" for count in meat.counts)
    detail = f", {counts} clusters" if counts else f", {choice.lags} lags" * (choice.kind == "HAC")
    detail = f", {meat.counts[0] - 1:,} degrees of freedom" if choice.kind == "survey" else detail
    core, description = sum(cores[1:], cores[0]), DESCRIPTIONS[choice.kind] + detail
    df = min(meat.counts) - 1 if meat.counts else None
    found = Covariance(estimate.axes, core, choice.kind, description, df)
    found = replace(found, blind=blind) if blind.size else found
    # The data too can zero every cluster's sum, as when they are centred within clusters.
    lengths = squares(estimate.axes)
    flat = np.abs(found.variances(estimate.axes)) < ROUNDING * unit * lengths
    blind = np.hstack([blind, estimate.axes[flat].T / np.sqrt(lengths[flat])])
    return replace(found, blind=blind) if flat.any() else found


def _checked(found: Covariance, choice: Choice, names: Sequence[Hashable]) -> Covariance:
    """Give one warning of all that is wrong with a sandwich, and mend negative variances."""
    flaws = []
    if found.blind is not None:
        named = listing([name for name, lacks in zip(names, found.lacking, strict=True) if lacks])
        named = named or "some combination of the coefficients"
        flaws.append(
            f"The sandwich cannot estimate the standard error of {named}: it is NaN, as is that "
            f"of any test, effect or prediction that depends on it. {why_blind(found.kind)} "
            "Pool such levels, or use cov_type='nonrobust' for them."
        )
    if (
        found.kind == "cluster"
        and found.cluster_df is not None
        and found.cluster_df + 1 < _FEW_CLUSTERS
    ):
        flaws.append(
            f"There are only {found.cluster_df + 1} clusters. With fewer than {_FEW_CLUSTERS}, "
            "cluster standard errors tend to be too small, and tests reject too often. Use "
            "cov_type='jackknife', or wild_test()."
        )
    two_way = choice.clusters is not None and choice.clusters.ways == 2
    if two_way and found.core is not None and (found.variances(found.axes) < 0).any():
        flaws.append(
            "Two-way clustering gave a negative variance; negative eigenvalues were set to 0."
        )
        root = _nearest_root(found.core)
        found = replace(found, core=root @ root.T)
    if flaws:
        warn(" ".join(flaws))
    return found


def why_blind(kind: str) -> str:
    """Say how a sandwich of this kind comes to collapse."""
    if kind in ("cluster", "jackknife", "survey"):
        return "Scores sum to zero where only one cluster informs a coefficient."
    return "Scores are zero where a level has only one row, or is fitted exactly."


class Meat(NamedTuple):
    """The variance of the total score in the working basis.

    `parts` add up to it, and begin with one for each way of clustering, which has `counts`.
    """

    total: Array
    parts: list[Array]
    counts: list[int]


def sandwich_meat(scores: Scores, choice: Choice, df: float) -> Meat:
    """Sum the scores' products as `choice` says, for a fit of `df` coefficients."""
    n, df = scores.nobs, df - scores.uncounted
    if choice.corrected and choice.clusters is not None:
        nested = (
            each for each in scores.effects if lies_within(choice.clusters, scores, each.levels)
        )
        # As in fixest and reghdfe, effects within clusters count as one constant in each equation.
        within: Counter[int] = Counter()
        for each in nested:
            within[each.equation] += each.size
        df -= within.total() - len(within)
    if choice.corrected and n <= df:
        raise NotApplicableError(
            f"cov_type={choice.kind!r} needs more observations than coefficients."
        )
    if choice.clusters is None:
        factor = n / (n - df) if choice.corrected else 1.0
        serial = choice.kind == "HAC"
        meat = factor * (autocorrelated(scores, choice.lags) if serial else outer_product(scores))
        return Meat(meat, [meat], [])
    parts, counts = [], []
    # Cameron, Gelbach and Miller (2011): add the two ways, and take away their intersection.
    for ways in [(0,)] if choice.clusters.ways == 1 else [(0,), (1,), (0, 1)]:
        part, count = choice.clusters.meat(scores, ways)
        if count < 2:
            raise DataError("All fitted rows are in one cluster. Clustering needs many.")
        factor = count / (count - 1) * (n - 1) / (n - df) if choice.corrected else 1.0
        parts.append((factor if len(ways) == 1 else -factor) * part)
        counts.append(count)
    return Meat(sum(parts[1:], parts[0]), parts, counts[:2])
