"""The bootstrap. A resample is a set of row weights, so all per-row arrays move together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, FitError, warn
from mlereg.inference.estimate import BOUNDARY, Estimate, Problem
from mlereg.inference.sandwich import Clusters, in_memory, whole_frequencies
from mlereg.inference.wald import critical_value
from mlereg.progress import progress

Replicator = Callable[[np.random.Generator], Estimate | None]


@dataclass(frozen=True, repr=False)
class Bootstrap:
    """Bootstrap replicates. It unpacks as statsmodels' does, to (mean, bse, replicates).

    Attributes
    ----------
    params : pandas.Series
        The original estimate.
    replicates : pandas.DataFrame
        One row for each replicate that had a maximum.
    failed : int
        The number that had none, as when a resample loses a rare level.
    """

    params: pd.Series
    replicates: pd.DataFrame
    kind: str
    failed: int
    irregular: Array

    @property
    def bse(self) -> pd.Series:
        """Standard deviations; NaN for a coefficient that ran to infinity in some replicate."""
        return self.replicates.std().where(~self.irregular)

    def cov_params(self) -> pd.DataFrame:
        """Return the replicates' covariance."""
        return self.replicates.cov().where(~(self.irregular | self.irregular[:, None]))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return percentile intervals."""
        critical_value(alpha, None)
        return self.replicates.quantile([alpha / 2, 1 - alpha / 2]).T.set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the estimate, bias, standard error and percentile interval."""
        lower, upper = self.conf_int(alpha).to_numpy().T
        bias = (self.replicates.mean() - self.params).where(~self.irregular)
        columns = {"estimate": self.params, "bias": bias, "se": self.bse}
        return pd.DataFrame(columns | {"ci_lower": lower, "ci_upper": upper})

    def __iter__(self) -> Iterator[Any]:
        return iter((self.replicates.mean(), self.bse, self.replicates))

    def __repr__(self) -> str:
        count = f"{len(self.replicates):,} replicates, {self.failed:,} failed"
        return f"Bootstrap ({self.kind}): {count}\n{self.summary_frame()}"


def resampler(problem: Problem, estimate: Estimate, clusters: Clusters | None) -> Replicator:
    """Return a function that refits a resample of rows, or of whole clusters."""
    block = in_memory(problem.scores(estimate), "bootstrap()")
    weights = block.row_weights
    if clusters is not None and (clusters.ways > 1 or clusters.codes[0][1] < 2):
        raise DataError("The cluster bootstrap needs one column of groups, with several clusters.")
    if clusters is None and problem.weighting == "freq_weights":
        total = int(whole_frequencies(block, "The pairs bootstrap").sum())

        def draw(generator: np.random.Generator) -> Array:
            return generator.multinomial(total, weights / total).astype(float)

    else:
        codes, count = (slice(None), len(block)) if clusters is None else clusters.codes[0]

        def draw(generator: np.random.Generator) -> Array:
            return (
                np.bincount(generator.integers(count, size=count), minlength=count)[codes] * weights
            )

    return lambda generator: problem.refit(estimate.params, estimate.fixed, draw(generator))


def run_bootstrap(
    replicate: Replicator, params: pd.Series, nrep: int, kind: str, seed: Any
) -> Bootstrap:
    """Run `nrep` replicates."""
    if not (isinstance(nrep, int | np.integer) and nrep >= 2):
        raise DataError(f"nrep must be a whole number from 2 up, not {nrep!r}.")
    generator = np.random.default_rng(seed)
    with progress("bootstrap", "replicate", range(nrep)) as rounds:
        results = (replicate(generator) for _ in rounds)
        rows = [(each.params, each.status) for each in results if each is not None]
    failed = nrep - len(rows)
    if len(rows) < 2:
        raise FitError(f"{failed:,} of {nrep:,} bootstrap replicates have no maximum.", params)
    if failed:
        warn(
            f"{failed:,} of {nrep:,} bootstrap replicates have no maximum and are left out, "
            "which can make the spread too small. A rare level is the usual cause."
        )
    irregular = (np.array([status for _, status in rows]) == BOUNDARY).any(axis=0)
    replicates = pd.DataFrame([values for values, _ in rows], columns=params.index)
    return Bootstrap(params, replicates, kind, failed, irregular)
