"""The wild cluster score bootstrap, under the null.

Along the estimate's axes the information is the identity. A replicate multiplies each cluster's
score at the restricted fit by a weight, and takes one Newton step. The clusters' own Hessians give
their scores after that step, from which its variance comes. For least squares that is the wild
cluster bootstrap itself.
"""

from typing import NamedTuple

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError

# Webb's weights. With up to so many clusters, signs alone give too few distinct replicates.
_SIX_POINTS, _FEW = np.sqrt([0.5, 1.0, 1.5]), 12
_MOST_NUMBERS = 4_000_000  # held at once
# Statistics that differ by less than this share are equal, as those of w and -w are.
_TIE = 1e-9


class WildTest(NamedTuple):
    """A wild bootstrap test of `df` restrictions. The statistic is Wald's, and so t squared."""

    statistic: float
    pvalue: float
    df: int


def wild_test(
    scores: Array, tested: Array, bends: Array, nrep: int, generator: np.random.Generator
) -> WildTest:
    """Test along the orthonormal rows of `tested`.

    `scores` is (axes, clusters), and `bends` (tested, axes, clusters) holds each cluster's
    information times the tested directions.
    """
    (df, _), count, own = tested.shape, scores.shape[1], tested @ scores
    if df >= count:
        raise NotApplicableError(
            f"{count} clusters cannot test {df} restrictions. Test fewer at a time."
        )

    def statistics(weights: Array) -> Array:
        steps = weights @ scores.T
        left = weights[:, None] * own - np.tensordot(steps, bends, (1, 1))
        moves = steps @ tested.T
        return (np.linalg.solve(left @ left.mT, moves[..., None])[..., 0] * moves).sum(axis=1)

    points = _SIX_POINTS if count <= _FEW else np.ones(1)
    observed, beyond, size = (
        statistics(np.ones((1, count)))[0],
        0,
        1 + _MOST_NUMBERS // (df * count),
    )
    for start in range(0, nrep, size):
        weights = generator.choice(np.append(points, -points), (min(size, nrep - start), count))
        beyond += int((statistics(weights) >= observed * (1 - _TIE)).sum())
    return WildTest(float(observed), (1 + beyond) / (1 + nrep), df)
