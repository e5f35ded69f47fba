"""The results' tests."""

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
from mlereg.inference.covariance import SANDWICHES, Choice, Covariance
from mlereg.inference.estimate import Estimate, Problem
from mlereg.inference.score import ChiSquared


class Hypotheses:
    """Wald, likelihood-ratio and score tests; a part of `mlereg.results.base.Results`."""

    model: Any
    use_t: bool
    df_resid_inference: Any
    _estimate: Estimate
    _covariance: Covariance
    _choice: Choice | None
    _problem: Any

    def _require_likelihood(self, what: str) -> None:
        raise NotImplementedError

    def _constraints(self, hypothesis: Any) -> tuple[Array, Array]:
        return parse_hypothesis(hypothesis, [str(name) for name in self.model.exog_names])

    def _covariance_or(self, cov_p: Any) -> Covariance:
        if cov_p is None:
            return self._covariance
        matrix = np.asarray(cov_p, float)
        sd = np.sqrt(matrix.diagonal())
        units = np.where(sd > 0, sd, 1.0)
        return Covariance(np.diag(sd), matrix / units / units[:, None])

    def t_test(
        self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None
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
        (rows, values), covariance = self._constraints(r_matrix), self._covariance_or(cov_p)
        effect, se = (
            rows @ self._estimate.params,
            wald.root(covariance.variances(rows @ covariance.axes)),
        )
        se[rows[:, self._estimate.irregular].any(axis=1)] = np.nan
        statistic, common = wald.ratio(effect - values, se), {"effect": effect, "sd": se}
        if self.use_t if use_t is None else use_t:
            return ContrastResults(t=statistic, df_denom=self.df_resid_inference, **common)
        return ContrastResults(statistic=statistic, distribution="norm", **common)

    def wald_test(
        self, r_matrix: Any, cov_p: Any = None, use_f: bool | None = None, scalar: bool = True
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
        """
        rows, values = self._constraints(r_matrix)
        found = wald.joint_statistic(self._estimate, self._covariance_or(cov_p), rows, values)
        return self._joint_result(*found, use_f)

    def _joint_result(self, statistic: float, df: int, use_f: bool | None) -> ContrastResults:
        if self.use_t if use_f is None else use_f:
            return ContrastResults(F=statistic / df, df_num=df, df_denom=self.df_resid_inference)
        return ContrastResults(statistic=statistic, df_denom=df, distribution="chi2")

    def _wald_tests(self, hypotheses: Sequence[tuple[str, Any]]) -> list[ContrastResults]:
        """Test named hypotheses, so that one which the covariance cannot bear spoils no other."""
        tests, singular = [], []
        for name, hypothesis in hypotheses:
            try:
                tests.append(self.wald_test(hypothesis))
            except wald.SingularError as error:
                singular.append(name)
                tests.append(self._joint_result(np.nan, error.df, None))
        if singular:
            warn(
                f"The Wald test of {listing(singular)} is NaN: its covariance is singular, as "
                "happens with fewer clusters than constraints."
            )
        return tests

    def f_test(self, r_matrix: Any, cov_p: Any = None) -> ContrastResults:
        """Run `wald_test` against the F distribution."""
        return self.wald_test(r_matrix, cov_p, use_f=True)

    def wald_test_terms(
        self,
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
        terms, identity = np.array(self.model._terms, object), np.eye(len(self._estimate.params))
        free = np.array([not status for status in self._estimate.status], bool)
        groups = [(term, (terms == term) & free) for term in dict.fromkeys(terms)]
        groups = [(term, mask) for term, mask in groups if mask.sum() > skip_single]
        groups += [(part, free & [part in term for term in terms]) for part in combine_terms or ()]
        hypotheses = [(name, identity[mask]) for name, mask in groups] + list(
            extra_constraints or ()
        )
        tests = self._wald_tests(hypotheses)
        columns = {
            "statistic": [test.statistic for test in tests],
            "pvalue": [float(test.pvalue) for test in tests],
            "df_constraint": [test.df_num if self.use_t else test.df_denom for test in tests],
        }
        table = pd.DataFrame(columns, [name for name, _ in hypotheses])
        table = table.assign(df_denom=self.df_resid_inference) if self.use_t else table
        return WaldTestResults(None, "F" if self.use_t else "chi2", None, table=table)

    def t_test_pairwise(self, *args: Any, **kwargs: Any) -> None:
        """Refuse; see `t_test`."""
        raise NotApplicableError(
            "Compare two levels with t_test('g[T.b] = g[T.c]') or contrast({'g': 'b'}, {'g': 'c'})."
        )

    def _nesting(self, other: Any) -> tuple[Any, Any, Any] | None:
        """Return the larger fit, the smaller one and its place in the larger; None if not nested.

        Fits whose likelihoods are not on one scale are refused.
        """
        raise NotImplementedError

    def _score_test(self, restricted: Any, placed: Any) -> ChiSquared:
        raise NotImplementedError

    def _nested(self, other: Any) -> tuple[Any, Any, Any]:
        if type(other) is not type(self):
            raise NotApplicableError(
                f"A {type(self).__name__} cannot be tested against a {type(other).__name__}."
            )
        found = self._nesting(other)
        if found is None:
            raise NotApplicableError(
                "The fits are not nested: neither is the other with some coefficients held at "
                "interior values. (The Poisson and the normal lie on the boundary of negbin and t, "
                "where the test fails.) Compare their AIC or BIC with mlereg.compare."
            )
        return found

    @staticmethod
    def _likelihood_ratio(large: Any, small: Any) -> ChiSquared:
        if small.llf > large.llf + 1e-4:
            raise FitError(
                "The restricted fit has the higher likelihood, so the larger one is at a local "
                "maximum. Fit that again with start_params near the restricted estimates."
            )
        return ChiSquared.of(
            max(2 * (large.llf - small.llf), 0.0), large.df_modelwc - small.df_modelwc
        )

    def compare_lr_test(self, restricted: Any) -> ChiSquared:
        """Test a nested fit by the likelihood ratio.

        Parameters
        ----------
        restricted : Results
            A special case of this model, fitted to the same rows.

        Returns
        -------
        (statistic, pvalue, df)
        """
        self._require_likelihood("A likelihood-ratio test")
        return self._likelihood_ratio(*self._nested(restricted)[:2])

    def score_test(self, restricted: Any = None) -> ChiSquared:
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
            problem: Problem = self._problem
            fixed = self._estimate.fixed | by_position(
                restricted, self.model.exog_names, "The restriction"
            )
            found = problem.refit(self._estimate.params, fixed)
            if found is None:
                raise FitError(f"There is no maximum under the restriction {dict(restricted)}.")
            return problem.score_test(found, self._estimate.fixed, self._score_choice())
        if restricted is None:
            if not self._estimate.fixed:
                raise DataError(
                    "score_test needs a nested fit, a dict of values, or a fit with fixed=."
                )
            return self._problem.score_test(self._estimate, {}, self._score_choice())
        large, small, placed = self._nested(restricted)
        return large._score_test(small, placed)

    def _score_choice(self) -> Choice | None:
        """Return the covariance that a score test should share with the fit."""
        if self._choice is None and self._covariance.kind in SANDWICHES:
            raise NotApplicableError(
                "A loaded fit does not hold its clusters or lags. Call get_robustcov_results first."
            )
        return self._choice
