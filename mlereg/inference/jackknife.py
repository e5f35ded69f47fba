"""The cluster jackknife: the spread of the fits that each leave one cluster out."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from mlereg.errors import DataError, FitError, listing, warn
from mlereg.inference.bootstrap import Reweigher
from mlereg.inference.covariance import DESCRIPTIONS, Covariance
from mlereg.inference.estimate import Estimate
from mlereg.inference.sandwich import Clusters
from mlereg.progress import progress


def jackknife(
    reweigher: Reweigher, estimate: Estimate, clusters: Clusters, names: Sequence[Hashable]
) -> Covariance:
    (codes, count), labels = clusters.codes[0], clusters.labels[0]
    if clusters.ways > 1 or count < 2:
        raise DataError("The jackknife needs one column of groups, with several clusters.")
    moves, needed = np.empty((count, len(names))), []
    with progress("jackknife", "cluster", range(count)) as rounds:
        for g in rounds:
            found, lost = reweigher.refit(reweigher.weights * (codes != g))
            if found is None:
                raise FitError(
                    f"Without the cluster {listing(labels[[g]])} the likelihood has no maximum, so "
                    "there is no jackknife. Use wild_test, or a simpler model."
                )
            moves[g] = found.params - estimate.params
            needed += [labels[g]] * bool(lost.any())
    sizes = np.linalg.norm(estimate.axes, axis=1)
    sizes = np.where((sizes > 0) & ~estimate.irregular, sizes, np.inf)[:, None]
    along = np.linalg.lstsq(estimate.axes / sizes, np.nan_to_num(moves.T) / sizes, rcond=1e-15)[0]
    core, description = (
        along @ along.T * (count - 1) / count,
        f"{DESCRIPTIONS['jackknife']}, {count:,} clusters",
    )
    found_cov = replace(reweigher.sandwich, core=core, kind="jackknife", description=description)
    if found_cov.lacking.any():
        lacking = [name for name, flag in zip(names, found_cov.lacking, strict=True) if flag]
        cause = f"Without the cluster {listing(needed)}" if needed else "From one cluster alone"
        warn(
            f"{cause}, {listing(lacking)} cannot be estimated. The jackknife's standard error for "
            "it is NaN, as is that of whatever depends on it. Pool such levels."
        )
    return found_cov
