"""Run a bootstrap, and summarise its replicates.

Rows or clusters are resampled as row weights, so that all per-row arrays move together.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.errors import DataError, FitError, listing, warn
from mlereg.inference.collapse import loads, null_directions, squares
from mlereg.inference.covariance import Covariance
from mlereg.inference.estimate import BOUNDARY, Estimate, Problem
from mlereg.inference.sandwich import Clusters, in_memory, whole_frequencies
from mlereg.inference.wald import critical_value
from mlereg.likelihood.block import Block
from mlereg.likelihood.rank import grams
from mlereg.linalg.roots import inverse_root
from mlereg.progress import progress

Replicator = Callable[[np.random.Generator], Estimate | None]
Refit = Callable[[Array, Mapping[int, float], Array], Estimate | None]
# A resample lacks a direction if it holds this share of the data's sum of squares there.
_ABSENT = 1e-9


@dataclass(frozen=True, repr=False)
class Bootstrap:
    """Bootstrap replicates. It unpacks as statsmodels' does, to (mean, bse, replicates).

    Attributes
    ----------
    params : pandas.Series
        The original estimate.
    replicates : pandas.DataFrame
        One row for each replicate that had a maximum; NaN for a coefficient that it
        cannot estimate.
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


def run_bootstrap(
    replicate: Replicator,
    params: pd.Series,
    places: Array,
    nrep: int,
    kind: str,
    seed: Any,
    lacking: Array,
) -> Bootstrap:
    """Run `nrep` replicates, and keep the coefficients at `places`.

    `lacking` flags those of them that one cluster or row informs.
    """
    if not (isinstance(nrep, int | np.integer) and nrep >= 2):
        raise DataError(f"nrep must be a whole number from 2 up, not {nrep!r}.")
    generator = np.random.default_rng(seed)
    with progress("bootstrap", "replicate", range(nrep)) as rounds:
        results = (replicate(generator) for _ in rounds)
        rows = [
            (each.params[places], np.array(each.status)[places])
            for each in results
            if each is not None
        ]
    whole = [row for row in rows if not np.isnan(row[0]).any()]
    # Where resampled rows seldom lose a level, the model is the one with every level.
    rows = whole if kind == "pairs" and 2 * len(whole) > nrep else rows
    failed, flaws = nrep - len(rows), []
    if len(rows) < 2:
        raise FitError(f"{failed:,} of {nrep:,} bootstrap replicates have no maximum.", params)
    if failed:
        flaws.append(
            f"{failed:,} of {nrep:,} bootstrap replicates have no maximum and are left out, "
            "which can make the spread too small. A rare level is the usual cause."
        )
    irregular = (np.array([status for _, status in rows]) == BOUNDARY).any(axis=0)
    replicates = pd.DataFrame([values for values, _ in rows], columns=params.index)
    replicates.loc[:, lacking] = np.nan
    if lacking.any():
        flaws.append(
            f"The bootstrap cannot estimate the standard error of {listing(params.index[lacking])}"
            f", which only one {'cluster' if kind == 'cluster' else 'row'} informs: it is NaN."
        )
    if (patchy := replicates.isna().any().to_numpy() & ~lacking).any():
        flaws.append(
            f"Some replicates lack the rows to estimate {listing(params.index[patchy])}. The "
            "spread is that of the others, and can be too small."
        )
    if flaws:
        warn(" ".join(flaws))
    return Bootstrap(params, replicates, kind, failed, irregular)


class Reweigher(NamedTuple):
    """Refits under other row `weights`, and the clusters' `sandwich`, which shows what they lack.

    `refit` also flags the coefficients that those rows cannot identify.
    """

    refit: Callable[[Array], tuple[Estimate | None, Array]]
    rows: Block
    sandwich: Covariance

    @property
    def weights(self) -> Array:
        return self.rows.row_weights

    def replicator(self, clusters: Clusters | None, frequencies: bool) -> Replicator:
        draw = _weights(self.rows, clusters, frequencies)

        def replicate(generator: np.random.Generator) -> Estimate | None:
            found, lost = self.refit(draw(generator))
            return found and replace(found, params=np.where(lost, np.nan, found.params))

        return replicate


def reweigher(
    problem: Problem, estimate: Estimate, cov: Covariance, free: Array, refit: Refit
) -> Reweigher:
    """The columns of `free` span the directions in which the coefficients may move."""
    scores = problem.scores(estimate)
    rows = in_memory(scores.rows, "Resampling")
    with np.errstate(all="ignore"):
        design, working = scores.at(rows)[0], scores.to_working(free)

    def gram(weights: Array | None) -> Array:
        return linalg.block_diag(*grams(replace(design, weights=weights)))

    root = inverse_root(working.T @ gram(rows.weights) @ working)
    # A hand-written likelihood has only its scores for a design, and they may be singular.
    free, working = (each[:, :0] if root is None else each @ root for each in (free, working))
    sizes = np.sqrt(squares(free))
    shares = free / np.where(sizes > 0, sizes, 1.0)[:, None]

    def identified(weights: Array) -> tuple[Estimate | None, Array]:
        absent = shares @ null_directions(working.T @ gram(weights) @ working, _ABSENT)
        # Holding one coefficient for each absent direction leaves the same model on these rows.
        held = (
            linalg.qr(absent.T, mode="r", pivoting=True)[1][: absent.shape[1]]
            if absent.size
            else []
        )
        fixed = estimate.fixed | {int(i): estimate.params[i] for i in held}
        return refit(estimate.params, fixed, weights), loads(squares(absent), np.ones(()))

    return Reweigher(identified, rows, cov)


def _weights(
    block: Block, clusters: Clusters | None, frequencies: bool
) -> Callable[[np.random.Generator], Array]:
    """Return a function that draws a resample's row weights."""
    weights = block.row_weights
    if clusters is None and frequencies:
        total = whole_frequencies(block, "The pairs bootstrap").sum()
        return lambda generator: generator.multinomial(total, weights / total).astype(float)
    if clusters is not None and (clusters.ways > 1 or clusters.codes[0][1] < 2):
        raise DataError("The cluster bootstrap needs one column of groups, with several clusters.")
    codes, count = (slice(None), len(block)) if clusters is None else clusters.codes[0]
    return lambda generator: (
        np.bincount(generator.integers(count, size=count), minlength=count)[codes] * weights
    )
