"""The results of a regression."""

import inspect
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError
from mlereg.families import EQUATIONS, FAMILIES
from mlereg.inference.covariance import Choice, sandwich
from mlereg.inference.estimate import FIXED
from mlereg.inference.nesting import embed, same_restricted_likelihood
from mlereg.inference.problem import RegressionProblem
from mlereg.inference.resampled_reml import refit_restricted
from mlereg.inference.resampling import Refit, Replicator, resampler
from mlereg.inference.sandwich import Clusters, in_memory
from mlereg.inference.score import ChiSquared
from mlereg.report import wording
from mlereg.results.base import Results
from mlereg.results.heteroskedasticity import heteroskedasticity_tests
from mlereg.results.pictures import Pictures
from mlereg.results.predictions import Predictions


class RegressionResults(Pictures, Predictions, Results):
    """A fitted regression. `Results` holds what it shares with hand-written likelihoods."""

    _problem: RegressionProblem

    def _rebuild_problem(self) -> RegressionProblem:
        return RegressionProblem(self.model._sample, self.model._likelihood, self._estimate.reml)

    def _simulator(self) -> Replicator:
        return partial(self._problem.refit_simulated, self._estimate)

    def _resampler(self, clusters: Clusters | None) -> tuple[Replicator, Array]:
        problem, estimate, choice = self._problem, self._estimate, Choice("HC0", clusters)
        in_memory(problem.scores(estimate), "bootstrap()")
        # Scores sum to zero only at the unrestricted maximum.
        plain = self.reml and replace(problem, reml=False).refit(estimate.params, estimate.fixed)
        cov = sandwich(problem, plain or estimate, choice)
        refit: Refit = problem.refit
        if self.reml:
            nested = cov.lacking[self._fitted.spans[0]].any()
            codes = clusters.codes[0][0] if clusters and nested else None
            refit = partial(refit_restricted, problem, codes, cov.blind_moves)
        working = linalg.block_diag(*problem.free_directions(estimate.fixed))
        free = problem.likelihood.layout.to_raw(working)
        free[list(estimate.fixed)] = 0.0
        return resampler(problem, estimate, clusters, free, refit), cov.lacking

    @property
    def resid(self) -> pd.Series:
        """The response less its mean; NaN where ``Surv`` or ``Interval`` gives only bounds."""
        # stargazer prints the spread of any `resid` as the model's sigma, and has no switch.
        frame, design = inspect.currentframe(), self.model._design
        caller = frame and frame.f_back
        if caller and caller.f_globals.get("__name__", "").startswith("stargazer."):
            varies = (
                design.arguments
                or design.response.gives_bounds
                or design.codes(design.every_equation[1:])
            )
            if design.family != FAMILIES["normal"] or varies or self._estimate.fixed:
                raise NotApplicableError("The residuals' spread is not this model's sigma.")
        return super().resid

    @property
    def default_model_infos(self) -> dict[str, Any]:
        """The rows that statsmodels' ``summary_col`` adds: the family, and each equation's link."""
        links = {
            f"{equation.capitalize()} link": partial(_link_name, i)
            for i, equation in enumerate(EQUATIONS[: len(self.model._linked.links)])
        }
        return {"Family": lambda fit: fit.model.family.name} | links

    @property
    def reml(self) -> bool:
        """Whether the restricted likelihood was maximised."""
        return self._estimate.reml

    @property
    def endog(self) -> Any:
        """The fitted rows' response."""
        return self.model.endog

    @property
    def exog(self) -> Any:
        """The location's design."""
        return self.model.exog

    @property
    def _location_df(self) -> int:
        width = self.model._sample.bases[0].width
        return width - self._estimate.status[:width].count(FIXED)

    @property
    def df_model(self) -> float:
        """The number of location coefficients estimated, less the constant."""
        return self._location_df - self.k_constant

    @property
    def df_resid_inference(self) -> float:
        """Student's degrees of freedom: clusters less one, or n less location coefficients."""
        return self._covariance.df or self.nobs - self._location_df

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; under REML, on n - p observations, as in nlme."""
        return self._criterion(np.log(self.df_resid_inference if self.reml else self.nobs))

    def compare_ols(self) -> pd.DataFrame:
        """Set the location's coefficients beside those of statsmodels' least squares.

        Least squares gets the same rows, offset and weights, and no scale equation.

        Returns
        -------
        pandas.DataFrame
            ``coef``, ``ols_coef``, ``se`` and ``ols_se``.
        """
        from statsmodels.regression.linear_model import WLS

        model, block = self.model, self.model._block
        family, link = model.family, model._linked.links[0]
        if link.name != "identity" or np.isfinite(family.support.lower):
            raise NotApplicableError(
                f"The location of the {family.name} family under the {link.name} link is not "
                "on the scale of least squares, so their coefficients cannot be compared."
            )
        basis, span = model._sample.bases[0], self._fitted.spans[0]
        if any(i < span.stop for i in self._estimate.fixed):
            raise NotApplicableError(
                "Least squares cannot hold a coefficient at its value in fixed=. "
                "Write that term as an offset()."
            )
        y = block.outcome.y - (0.0 if block.offsets[0] is None else block.offsets[0])
        weights = block.weigh(
            1.0 if block.outcome.var_weights is None else block.outcome.var_weights
        )
        # Fitting in the working basis keeps statsmodels' pseudo-inverse from dropping digits.
        design = basis.apply(block.matrices[0]).to_array().T
        least = WLS(y, design, weights * np.ones(len(y)), hasconst=False)
        least.df_resid = self.nobs - basis.width
        ols = least.fit(
            method="qr", cov_type="HC0" if model.weighting == "prob_weights" else "nonrobust"
        )
        back = basis.to_raw(np.eye(basis.width))
        columns = {
            "coef": self.params.iloc[span],
            "ols_coef": basis.to_raw(ols.params),
            "se": self.bse.iloc[span],
            "ols_se": np.sqrt((back @ ols.cov_params() * back).sum(axis=1)),
        }
        return pd.DataFrame(columns)

    def _constant_in(self, equations: Any, reml: bool = False) -> "RegressionResults":
        """Fit the model with only an intercept, and any offset, in some equations."""
        model = self.model._like(self.model._sample.with_constant(equations))
        emptied = {i for e in equations for i in range(len(self._index))[self._fitted.spans[e]]}
        fixed = {
            self._index[i]: value for i, value in self._estimate.fixed.items() if i not in emptied
        }
        return model.fit(fixed=fixed or None, reml=reml)

    @cached_property
    def _null(self) -> "RegressionResults":
        if self.reml:
            raise NotApplicableError(
                "REML likelihoods of different location designs cannot be compared, so there "
                "is no null model. Fit with reml=False."
            )
        return self._constant_in(self.model._design.every_equation)

    @property
    def llnull(self) -> float:
        """The log-likelihood with only an intercept, and any offset, in each equation."""
        return self._null.llf

    @cached_property
    def _null_test(self) -> ChiSquared:
        self._refuse_sampling_weights("A likelihood-ratio test")
        if self._null.df_modelwc == self.df_modelwc and abs(self.llf - self.llnull) < 1e-6:
            return ChiSquared(0.0, np.nan, 0)
        nested = self._nesting(self._null)
        if nested is None:
            raise NotApplicableError(
                "The null model is no special case of this one, which lacks an intercept or "
                "fixes a coefficient away from zero. Compare llf with llnull directly."
            )
        return self._likelihood_ratio(*nested[:2])

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against `llnull`."""
        return self._null_test.statistic

    @property
    def llr_pvalue(self) -> float:
        """The p value of `llr`."""
        return self._null_test.pvalue

    def _nesting(self, other: "RegressionResults") -> tuple[Any, Any, Any] | None:
        if self.reml != other.reml:
            raise NotApplicableError("REML and ML likelihoods cannot be compared. Fit both alike.")
        if self.model.family.support.discrete != other.model.family.support.discrete:
            raise NotApplicableError(
                "One likelihood is a probability and the other a density; they cannot be compared."
            )
        small, large = sorted([other, self], key=lambda fit: fit.df_modelwc)
        width = max(len(self._index), len(other._index))
        inner, outer = (fit._problem.span(fit._estimate, width) for fit in (small, large))
        if self.model.weighting != other.model.weighting or not inner.sketch.same_outcome(
            outer.sketch
        ):
            raise NotApplicableError(
                f"The fits have different rows or responses ({self.nobs:,} observations of "
                f"{self.model.endog_names} and {other.nobs:,} of {other.model.endog_names}), or "
                "differ in their order, weights or limits. Drop rows with missing "
                "values beforehand, and fit both to the same frame."
            )
        bases = [fit._problem.likelihood.layout.bases[0] for fit in (small, large)]
        if self.reml and not same_restricted_likelihood(inner.sketch, outer.sketch, bases):
            raise NotApplicableError(
                "REML fits with different location designs cannot be compared. Use reml=False."
            )
        placed = embed(inner, outer) if small.df_modelwc < large.df_modelwc else None
        return None if placed is None else (large, small, placed)

    def _score_test(self, restricted: Any, placed: Any) -> ChiSquared:
        point, null = placed
        return self._problem.score_test_at(point, null, self._estimate.fixed, self._score_choice())

    def test_heteroskedasticity(self) -> pd.DataFrame:
        """Test that the scale is constant.

        Returns
        -------
        pandas.DataFrame
            ``statistic``, ``df`` and ``pvalue`` of four chi-squared tests. "LR" and
            "Score" (Breusch-Pagan) trust the family's shape, and are NaN with
            ``prob_weights``. "Wald" uses this fit's covariance, and under ``use_t`` the F
            distribution; it is NaN at a boundary. "Robust score"
            (Koenker's, for the normal family) holds under any kurtosis.
        """
        return heteroskedasticity_tests(self)

    def _sections(self) -> list[tuple[str, slice]]:
        captions = wording.equation_captions(self.model._linked, self.model._design)
        return list(zip(captions, self._fitted.spans, strict=True))

    @property
    def _label(self) -> str:
        design = self.model._design
        pairs = list(zip(EQUATIONS, design.equations, strict=False))
        others = [f"{name} {each.formula}" for name, each in pairs[1:] if each.codes]
        family = [design.family.name] * (design.family != FAMILIES["normal"])
        return ", ".join([design.equations[0].formula, *others, *family])

    def _describe(self) -> tuple[str, list[tuple[str, str]], list[str]]:
        return wording.describe_regression(self, self.model._sample)


def _link_name(equation: int, fit: Any) -> str:
    links = fit.model._linked.links
    return links[equation].name if equation < len(links) else ""
