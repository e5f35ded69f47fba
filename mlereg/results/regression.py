"""The results of a regression."""

import pandas as pd

from mlereg.results import (
    curves,
    diagnostics,
    display,
    effects,
    predictions,
    smooths,
    statsmodels_shim,
)
from mlereg.results import random_effects as random
from mlereg.results.base import Results
from mlereg.results.face import figure, method
from mlereg.results.regression_record import RegressionFit
from mlereg.results.survival import plot_survival


class RegressionResults(Results):
    """A fitted regression. `Results` holds what it shares with hand-written likelihoods.

    Every method's ``which``, ``q``, ``y``, ``latent`` and ``effects`` are as in `predict`.
    In the examples, ``turnout`` and ``fit`` are those of `mlereg.regression`'s.
    """

    _record: RegressionFit

    predict = method(predictions.predict)
    get_prediction = method(predictions.get_prediction)
    get_distribution = method(predictions.get_distribution)
    simulate = method(predictions.simulate)
    get_margeff = method(effects.get_margeff)
    margins = method(effects.margins)
    contrast = method(effects.contrast)
    decompose_variance = method(effects.decompose_variance)
    quantile_residuals = method(diagnostics.quantile_residuals)
    evaluate = method(diagnostics.evaluate)
    test_heteroskedasticity = method(diagnostics.test_heteroskedasticity)
    compare_ols = method(diagnostics.compare_ols)
    plot_fit = method(curves.plot_fit)
    plot_effect = method(curves.plot_effect)
    plot_diagnostics = method(display.plot_diagnostics)
    plot_random_effects = method(display.plot_random_effects)
    plot_survival = method(plot_survival)
    plot_smooths = method(smooths.plot_smooths)
    zscores = method(diagnostics.zscores)
    plot_rootogram = method(display.plot_rootogram)

    resid = property(method(diagnostics.resid))
    resid_pearson = property(method(diagnostics.resid_pearson))
    default_model_infos = property(method(statsmodels_shim.default_model_infos))
    reml = figure(lambda fit: fit.restricted, "Whether the restricted likelihood was maximised.")
    correction = figure(
        lambda fit: fit.estimate.correction or None,
        "How estimated effects were corrected for: 'REML', 'Cox-Reid', 'analytic' or None.",
    )
    fixed_effects = property(method(effects.fixed_effects))
    variance_components = property(method(random.variance_components))
    random_effects = property(method(random.random_effects))
    random_effects_se = property(method(random.random_effects_se))
    smooth_terms = property(method(smooths.smooth_terms))
    endog = property(lambda self: self.model.endog, doc="The fitted rows' response.")
    exog = property(lambda self: self.model.exog, doc="The location's design.")

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted rows' means."""
        return self.predict()

    @property
    def resid_quantile(self) -> pd.Series:
        """`quantile_residuals` with the seed 0."""
        return self.quantile_residuals()

    @property
    def llnull(self) -> float:
        """The log-likelihood with only an intercept, and any offset, in each equation."""
        return self._record.null.estimate.llf

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against `llnull`."""
        return self._record.null_test.statistic

    @property
    def llr_pvalue(self) -> float:
        """The p value of `llr`."""
        return self._record.null_test.pvalue

    @property
    def prsquared(self) -> float:
        """A pseudo-R2: McFadden's for a discrete outcome, and otherwise Cox and Snell's."""
        return self._record.pseudo_r2
