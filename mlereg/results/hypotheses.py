"""A fit's Wald, likelihood-ratio and score tests."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from mlereg.coefficients import by_position
from mlereg.derivatives import Array
from mlereg.errors import DataError, FitError, NotApplicableError, listing, warn
from mlereg.formula.parsing import parse_hypothesis
from mlereg.inference import wald
from mlereg.inference.covariance import Covariance
from mlereg.inference.score import ChiSquared
from mlereg.results.record import Fit, Nested


def _constraints(fit: Fit, hypothesis: Any) -> tuple[Array, Array]:
    return parse_hypothesis(hypothesis, [str(name) for name in fit.spec.names])


def _covariance_or(fit: Fit, cov_p: Any) -> Covariance:
    if cov_p is None:
        return fit.covariance
    matrix = np.asarray(cov_p, float)
    sd = np.sqrt(matrix.diagonal())
    units = np.where(sd > 0, sd, 1.0)
    return Covariance(np.diag(sd), matrix / units / units[:, None])


def t_test(
    fit: Fit, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None
) -> ContrastResults:
    """Test linear hypotheses one at a time.

    Parameters
    ----------
    r_matrix : str, array_like or tuple
        As in statsmodels: ``"educate = 0.3"``, a matrix R, or ``(R, q)``.
    cov_p : array_like, optional
        Another covariance.
    use_t : bool, optional
    """
    fit = fit.shown
    (rows, values), covariance = _constraints(fit, r_matrix), _covariance_or(fit, cov_p)
    effect, se = rows @ fit.estimate.params, wald.root(covariance.variances(rows @ covariance.axes))
    se[rows[:, fit.estimate.irregular].any(axis=1)] = np.nan
    statistic, common = wald.ratio(effect - values, se), {"effect": effect, "sd": se}
    if fit.use_t if use_t is None else use_t:
        return ContrastResults(t=statistic, df_denom=fit.df_inference, **common)
    return ContrastResults(statistic=statistic, distribution="norm", **common)


def wald_test(
    fit: Fit, r_matrix: Any, cov_p: Any = None, use_f: bool | None = None, scalar: bool = True
) -> ContrastResults:
    """Test linear hypotheses jointly.

    Parameters
    ----------
    r_matrix, cov_p
        As in `t_test`.
    use_f : bool, optional
        Whether to refer to the F distribution; by default, as ``use_t``.
    scalar : bool
        Accepted as in statsmodels. The statistic is always a scalar.

    Examples
    --------
    >>> print(round(fit.wald_test("educate = 0, scale_educate = 0").statistic))
    799
    """
    fit = fit.shown
    rows, values = _constraints(fit, r_matrix)
    found = wald.joint_statistic(fit.estimate, _covariance_or(fit, cov_p), rows, values)
    return _joint_result(fit, *found, use_f)


def _joint_result(fit: Fit, statistic: float, df: int, use_f: bool | None) -> ContrastResults:
    if fit.use_t if use_f is None else use_f:
        return ContrastResults(F=statistic / df, df_num=df, df_denom=fit.df_inference)
    return ContrastResults(statistic=statistic, df_denom=df, distribution="chi2")


def wald_tests(fit: Fit, hypotheses: Sequence[tuple[str, Any]]) -> list[ContrastResults]:
    """Test named hypotheses, so that one which the covariance cannot bear spoils no other."""
    tests, singular = [], []
    for name, hypothesis in hypotheses:
        try:
            tests.append(wald_test(fit, hypothesis))
        except wald.SingularError as error:
            singular.append(name)
            tests.append(_joint_result(fit, np.nan, error.df, None))
    if singular:
        warn(
            f"The Wald test of {listing(singular)} is NaN: its covariance is singular, as "
            "happens with fewer clusters than constraints."
        )
    return tests


def wald_test_terms(
    fit: Fit,
    skip_single: bool = False,
    extra_constraints: Sequence[tuple[str, Any]] | None = None,
    combine_terms: Sequence[str] | None = None,
    scalar: bool = True,
) -> WaldTestResults:
    """Test each term of every equation; NaN for one that a sandwich cannot test.

    Parameters
    ----------
    skip_single : bool, default False
        Whether to leave out terms of one column.
    extra_constraints : list of (name, hypothesis), optional
    combine_terms : list of str, optional
        For each string, a joint test of all terms whose names hold it.
    scalar : bool
        As in `wald_test`.
    """
    fit = fit.shown
    terms, identity = np.array(fit.spec.terms, object), np.eye(len(fit.estimate.params))
    free = np.array([not status for status in fit.estimate.status], bool)
    groups = [(term, (terms == term) & free) for term in dict.fromkeys(terms)]
    groups = [(term, mask) for term, mask in groups if mask.sum() > skip_single]
    groups += [(part, free & [part in term for term in terms]) for part in combine_terms or ()]
    hypotheses = [(name, identity[mask]) for name, mask in groups] + list(extra_constraints or ())
    tests = wald_tests(fit, hypotheses)
    columns = {
        "statistic": [test.statistic for test in tests],
        "pvalue": [float(test.pvalue) for test in tests],
        "df_constraint": [test.df_num if fit.use_t else test.df_denom for test in tests],
    }
    table = pd.DataFrame(columns, [name for name, _ in hypotheses])
    table = table.assign(df_denom=fit.df_inference) if fit.use_t else table
    return WaldTestResults(None, "F" if fit.use_t else "chi2", None, table=table)


def _nested(fit: Fit, results: Any) -> Nested:
    other = getattr(results, "_record", None)
    if not (isinstance(other, Fit) and isinstance(other.spec, type(fit.spec))):
        raise NotApplicableError(
            f"This fit cannot be tested against a {type(results).__name__}. Pass the results of "
            "the same kind of model."
        )
    if (found := fit.nesting(other)) is None:
        raise NotApplicableError(
            "The fits are not nested: neither is the other with some coefficients held at "
            "interior values. (A limit, such as negbin's Poisson or no inflation of zeros, is a "
            "boundary, where the test fails.) Compare their AIC or BIC with mlereg.compare."
        )
    return found


def compare_lr_test(fit: Fit, restricted: Any) -> ChiSquared:
    """Test a nested fit by the likelihood ratio.

    Parameters
    ----------
    restricted : Results
        A special case of this model, fitted to the same rows.

    Returns
    -------
    (statistic, pvalue, df)
    """
    fit.require_likelihood("A likelihood-ratio test")
    large, small, _ = _nested(fit, restricted)
    return large.likelihood_ratio(small)


def score_test(fit: Fit, restricted: Any = None) -> ChiSquared:
    """Test a restriction by the slope of the likelihood at the restricted fit.

    With a sandwich `cov_type`, the test is robust in the same way.

    Parameters
    ----------
    restricted : Results or dict, optional
        A nested fit, or values to fix. By default, this fit's own ``fixed=`` is tested.

    Returns
    -------
    (statistic, pvalue, df)
    """
    if isinstance(restricted, Mapping):
        fixed = fit.estimate.fixed | by_position(restricted, fit.spec.all_names, "The restriction")
        if (found := fit.problem.refit(fit.estimate.params, fixed)) is None:
            raise FitError(f"There is no maximum under the restriction {dict(restricted)}.")
        return fit.problem.score_test(found, fit.estimate.fixed, fit.score_choice())
    if restricted is not None:
        nested = _nested(fit, restricted)
        return nested.score_test(nested.large.score_choice())
    if not fit.estimate.fixed:
        raise DataError("score_test needs a nested fit, a dict of values, or a fit with fixed=.")
    return fit.problem.score_test(fit.estimate, {}, fit.score_choice())
