"""A fit's wild bootstrap test."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.errors import DataError, FitError, NotApplicableError
from mlereg.families.predictive.limited import as_generator
from mlereg.formula.parsing import parse_hypothesis
from mlereg.inference import wald, wild
from mlereg.inference.covariance import Choice, Covariance, sandwich
from mlereg.inference.estimate import Estimate
from mlereg.inference.sandwich import Clusters, group_sums, in_memory
from mlereg.results.record import Fit

# In standard errors: the step of a difference of the clusters' scores.
_STEP = 1e-3


def wild_test(
    fit: Fit, hypothesis: Any, groups: Any = None, nrep: int = 9999, seed: Any = None
) -> wild.WildTest:
    """Test linear restrictions by the wild cluster score bootstrap, which suits few clusters.

    Parameters
    ----------
    hypothesis : str, array_like or tuple
        As in `wald_test`.
    groups : str or array_like, optional
        The clusters; by default, those of the fit's covariance.
    nrep : int, default 9999
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    (statistic, pvalue, df)

    Examples
    --------
    >>> print(fit.wild_test("scale_educate = 0", groups="age", seed=1).pvalue)
    0.0001
    """
    estimate, generator = fit.estimate, as_generator(seed)
    if estimate.random or estimate.smoothing:
        raise NotApplicableError(
            "wild_test is not for random effects or smooths. Use cov_type='jackknife'."
        )
    if not (isinstance(nrep, int | np.integer) and nrep > 0):
        raise DataError(f"nrep must be a whole number from 1 up, not {nrep!r}.")
    rows, values = parse_hypothesis(hypothesis, [str(name) for name in fit.spec.names])
    clusters = fit.clusters_for(groups, "wild_test")
    if clusters.ways > 1:
        raise DataError("wild_test needs one column of groups.")
    df = wald.joint_statistic(estimate, Covariance(estimate.axes), rows, values)[1]
    along = rows @ estimate.axes
    tested = linalg.svd(along / np.fmax(np.linalg.norm(along, axis=1, keepdims=True), 1e-300))[2][
        :df
    ]
    if sandwich(fit.problem, estimate, Choice("HC0", clusters)).lacks(tested).any():
        raise NotApplicableError(
            "Only one cluster informs this hypothesis, as when one is treated, so no reweighting "
            "of clusters can test it."
        )
    start = (
        estimate.params - estimate.axes @ np.linalg.lstsq(along, rows @ estimate.params - values)[0]
    )
    if (null := fit.problem.under(rows, values).refit(start, estimate.fixed)) is None:
        raise FitError(f"There is no maximum under the hypothesis {hypothesis!r}.")
    here = _sums(fit, clusters, estimate)
    bends = [
        (here - _sums(fit, clusters, estimate.moved(estimate.axes @ (_STEP * each)))) / _STEP
        for each in tested
    ]
    return wild.wild_test(
        _sums(fit, clusters, replace(null, axes=estimate.axes)),
        tested,
        np.array(bends),
        nrep,
        generator,
    )


def _sums(fit: Fit, clusters: Clusters, at: Estimate) -> Array:
    """Return the clusters' scores along the fit's axes."""
    scores = fit.problem.scores(at)
    return scores.to_working(at.axes).T @ group_sums(
        scores.at, in_memory(scores.rows, "wild_test"), *clusters.codes[0]
    )
