"""The covariance of an estimate, by each of the supported methods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError, listing, warn
from mlereg.inference.estimate import Estimate, Problem, Scores
from mlereg.inference.sandwich import Clustering, autocorrelated, outer_product
from mlereg.optimize.quadratic import inverse_root

DESCRIPTIONS = {
    "nonrobust": "observed information",
    "expected": "expected information",
    "opg": "outer product of the scores",
    "HC0": "sandwich",
    "HC1": "sandwich, times n / (n - k)",
    "cluster": "cluster sandwich",
    "HAC": "Newey-West sandwich",
}
SANDWICHES = ("HC0", "HC1", "cluster", "HAC")
_KEYWORDS = {"cluster": {"groups", "use_correction"}, "HAC": {"maxlags", "use_correction"}}


@dataclass(frozen=True)
class Covariance:
    """The matrix ``axes @ core @ axes.T``. A `core` of None is the identity."""

    axes: Array
    core: Array | None = None
    kind: str = "nonrobust"
    description: str = DESCRIPTIONS["nonrobust"]

    @cached_property
    def matrix(self) -> Array:
        return self.of(np.eye(len(self.axes)))

    def of(self, rows: Array) -> Array:
        """Return the covariance of ``rows @ params``."""
        along = rows @ self.axes
        return along @ along.T if self.core is None else along @ self.core @ along.T

    def variances(self, along: Array) -> Array:
        """Return the variance of each function, given its slopes along the axes."""
        return ((along if self.core is None else along @ self.core) * along).sum(axis=-1)

    @cached_property
    def root(self) -> Array:
        """A matrix whose product with its transpose is the nearest valid covariance."""
        if self.core is None:
            return self.axes
        values, vectors = np.linalg.eigh(self.core)
        return self.axes @ (vectors * np.sqrt(np.maximum(values, 0.0)))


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
        weighting: str | None,
        cluster: Callable[[Any], Clustering],
    ) -> "Choice":
        keywords, sampled = dict(keywords or {}), weighting == "prob_weights"
        asked = cov_type or ("HC0" if sampled else "nonrobust")
        kind = {name.lower(): name for name in DESCRIPTIONS}.get(str(asked).lower())
        if kind is None:
            raise NotApplicableError(
                f"cov_type={cov_type!r} is not supported. Choose {listing(DESCRIPTIONS, 7)}."
            )
        if unknown := keywords.keys() - _KEYWORDS.get(kind, set()):
            raise DataError(
                f"cov_type={kind!r} takes no cov_kwds called {listing(sorted(unknown))}. "
                "'groups' goes with cov_type='cluster', and 'maxlags' with cov_type='HAC'."
            )
        if sampled and kind not in SANDWICHES:
            raise NotApplicableError(
                f"cov_type={kind!r} is not valid with prob_weights, which need a sandwich: "
                f"{listing(SANDWICHES)}."
            )
        corrected = bool(keywords.get("use_correction", kind in ("HC1", "cluster")))
        if kind == "cluster":
            if keywords.get("groups") is None:
                raise DataError("cov_type='cluster' needs cov_kwds={'groups': 'column'}.")
            return cls(kind, cluster(keywords["groups"]), corrected=corrected)
        lags = keywords.get("maxlags")
        if kind == "HAC" and not (isinstance(lags, Integral) and int(lags) >= 0):
            raise DataError(
                "cov_type='HAC' needs cov_kwds={'maxlags': m}, a whole number from 0 up."
            )
        return cls(kind, lags=int(lags or 0), corrected=corrected)


def covariance(problem: Problem, estimate: Estimate, choice: Choice) -> Covariance:
    """Compute the chosen covariance."""
    plain, kind = Covariance(estimate.axes), choice.kind
    if kind == "nonrobust":
        return plain
    if estimate.reml:
        raise NotApplicableError(
            f"cov_type={kind!r} rests on independent rows' scores, which REML's likelihood "
            "does not have. Fit with reml=False."
        )
    scores = problem.scores(estimate)
    axes = scores.to_working(estimate.axes)
    if kind in SANDWICHES:
        meat, detail = sandwich_meat(problem, scores, choice, estimate.df)
        found = Covariance(estimate.axes, axes.T @ meat @ axes, kind, DESCRIPTIONS[kind] + detail)
        if (found.variances(estimate.axes) < 0).any():
            warn("Two-way clustering gave a negative variance; negative eigenvalues were set to 0.")
            return replace(found, axes=found.root, core=None)
        return found
    expected = kind == "expected"
    information = (
        problem.expected_information(estimate.params) if expected else outer_product(scores, False)
    )
    root = inverse_root(axes.T @ information @ axes)
    if root is None:
        raise NotApplicableError(
            f"The {DESCRIPTIONS[kind]} is singular here, as when a level has too few rows. "
            "Use cov_type='nonrobust'."
        )
    return Covariance(estimate.axes @ root, None, kind, DESCRIPTIONS[kind])


def sandwich_meat(problem: Problem, scores: Scores, choice: Choice, df: int) -> tuple[Array, str]:
    """Return the variance of the total score in the working basis, and words for a summary."""
    n, sampled = problem.nobs, problem.weighting == "prob_weights"
    if choice.corrected and n <= df:
        raise NotApplicableError(
            f"cov_type={choice.kind!r} needs more observations than coefficients."
        )
    if choice.clusters is None:
        factor = n / (n - df) if choice.corrected else 1.0
        if choice.kind != "HAC":
            return factor * outer_product(scores, sampled), ""
        frequencies = problem.weighting == "freq_weights"
        return factor * autocorrelated(scores, choice.lags, frequencies), f", {choice.lags} lags"
    meat, counts = np.zeros(()), []
    # Cameron, Gelbach and Miller (2011): add the two ways, and take away their intersection.
    for ways in [(0,)] if choice.clusters.ways == 1 else [(0,), (1,), (0, 1)]:
        part, count = choice.clusters.meat(scores, ways)
        if count < 2:
            raise DataError("All fitted rows are in one cluster. Clustering needs many.")
        factor = count / (count - 1) * (n - 1) / (n - df) if choice.corrected else 1.0
        meat = meat + (factor if len(ways) == 1 else -factor) * part
        counts.append(f"{count:,}")
    return meat, f", {' and '.join(counts[:2])} clusters"
