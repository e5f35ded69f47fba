"""What penalties change in an estimate: its degrees of freedom, its covariance and its tests."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from mlereg.derivatives import Array


@dataclass(frozen=True)
class Smoothing:
    """The penalties' part of an estimate.

    Attributes
    ----------
    weights, diagonal
        The lambdas, and the penalty that they give each coefficient.
    extra
        How many of the estimate's axes, the last, stand for the lambdas' noise and a scale's bias.
    marginal
        The log of the marginal likelihood that those maximise.
    integrated, restricted
        As in `Penalised`.
    """

    weights: Array
    diagonal: Array
    extra: int
    marginal: float
    integrated: tuple[int, ...]
    restricted: bool

    def given(self, axes: Array) -> Array:
        """Return the design's coefficients' axes, were the lambdas known."""
        return axes[: len(self.diagonal), : axes.shape[1] - self.extra]

    def edf(self, axes: Array) -> Array:
        """Return the share of each coefficient that the data decide."""
        return 1 - self.diagonal * (self.given(axes) ** 2).sum(axis=1)

    def core(self, axes: Array) -> Array:
        """Return the part of a sandwich's core that the smoothing's bias and noise give."""
        own, core = self.given(axes), np.eye(axes.shape[1])
        core[: own.shape[1], : own.shape[1]] = own.T * self.diagonal @ own
        return core

    def test(
        self, axes: Array, covariance: Array, params: Array, own: Array
    ) -> tuple[float, float]:
        """Test that the coefficients at `own` are zero; return the statistic and its p value.

        As in Wood (2013), only as many directions count as the data decide, since the penalty holds
        the others near zero whatever the truth.
        """
        given = self.given(axes)[own]
        root = np.linalg.qr(given.T, mode="r").T
        shrunk, turns = np.linalg.eigh(root.T * self.diagonal[own] @ root)
        rank = int(np.clip(np.ceil((1 - shrunk**2).sum() - 0.05), 1, len(own)))
        rows = np.linalg.solve(root.T, turns[:, :rank]).T
        values = rows @ params[own]
        statistic = float(
            values @ np.linalg.solve(rows @ covariance[np.ix_(own, own)] @ rows.T, values)
        )
        return statistic, float(special.chdtrc(rank, statistic))
