"""Run a bootstrap, and summarise its replicates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.errors import DataError, FitError, listing, warn
from mlereg.inference.estimate import BOUNDARY
from mlereg.inference.resampling import Replicator
from mlereg.inference.wald import critical_value
from mlereg.progress import progress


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
    replicate: Replicator, params: pd.Series, nrep: int, kind: str, seed: Any, lacking: Array
) -> Bootstrap:
    """Run `nrep` replicates. `lacking` flags coefficients that one cluster or row informs."""
    if not (isinstance(nrep, int | np.integer) and nrep >= 2):
        raise DataError(f"nrep must be a whole number from 2 up, not {nrep!r}.")
    generator = np.random.default_rng(seed)
    with progress("bootstrap", "replicate", range(nrep)) as rounds:
        results = (replicate(generator) for _ in rounds)
        rows = [(each.params, each.status) for each in results if each is not None]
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
