"""Third derivatives of the rows' log-likelihoods, which the slope of a log determinant needs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlereg.derivatives import Array, Derivatives
from mlereg.families.base import Family
from mlereg.families.outcome import Outcome

# Steps, in the predictor's standard deviations: where the second derivatives are exact, and where
# they come from differences themselves.
_STEP, _NOISY_STEP = 1e-4, 2e-2


def is_noisy(family: Family, outcome: Outcome) -> bool:
    """Whether derivatives may come from differences, as those of many tails do."""
    tails = outcome.lower is not None or outcome.truncate_left is not None
    return family.numerical or (tails and not family.least_squares)


def curvature_slopes(
    rows: Callable[[Sequence[Any]], Derivatives],
    predictors: Sequence[Any],
    covariances: Mapping[tuple[int, int], Array],
    noisy: bool,
) -> Array:
    """Return the slopes of tr(C l'') / 2 in each predictor, for the rows' `covariances` C.

    A third derivative is symmetric, so only the predictors that C covers have to move.
    """
    varied, total = sorted({i for i, _ in covariances}), np.zeros(())
    for i in varied:
        step = (_NOISY_STEP if noisy else _STEP) * np.sqrt(np.abs(covariances[i, i]))
        low, high = predictors[i] - step, predictors[i] + step
        below, above = (
            rows([*predictors[:i], x, *predictors[i + 1 :]]).hessian for x in (low, high)
        )
        width = np.fmax(2 * (high - low), np.finfo(float).tiny ** 0.5)
        for j in varied:
            total = total + (above[j] - below[j]) * (covariances[i, j] / width)
    return total
