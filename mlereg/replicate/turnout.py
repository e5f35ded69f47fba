"""The four turnout models by formula, against what R printed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mlereg.api import location_model, scale_model
from mlereg.replicate.printed import LM, MAXLIK, TRUE_FOURTH, Lm, MaxLik
from mlereg.replicate.verdicts import Check, Section


def against_r(data: pd.DataFrame) -> Iterator[Section]:
    """Compare the formula fits with what maxLik and lm printed."""
    for number, printed in MAXLIK.items():
        what = "the mean on" if printed.varies == "mean" else "sigma linear in"
        model, title = model_of(printed, data), f"Fit {number}: {what} {printed.terms}"
        if number == len(MAXLIK):
            yield from _failed_fit(title, printed, model)
            continue
        yield _maxlik(title, printed, model.fit())
        if number in LM:
            yield _lm(f"Fit {number} by REML, against lm", LM[number], model)


def model_of(printed: MaxLik, data: pd.DataFrame) -> Any:
    preset = location_model if printed.varies == "mean" else scale_model
    return preset(f"income ~ {printed.terms}", data)


def _maxlik(title: str, printed: MaxLik, fit: Any) -> Section:
    checks, noise = [Check.to_digits("logLik", printed.loglik, fit.llf)], 0.0
    for name, (estimate, se) in printed.coefficients.items():
        checks.append(Check.estimate(name, estimate, fit.params[name], fit.bse[name]))
        checks.append(Check.relative("  its SE", se, fit.bse[name], 0.015))
        noise = max(noise, abs(float(se) / fit.bse[name] - 1))
    remark = (
        f"maxLik's standard errors are off by up to {noise:.1%}, the noise of its "
        "finite-difference Hessian. Ours come from the exact Hessian."
    )
    return Section(title, "R maxLik", checks, remark)


def _lm(title: str, printed: Lm, model: Any) -> Section:
    fit, checks = model.fit(reml=True, use_t=True), list[Check]()
    table = pd.concat([fit.params, fit.bse, fit.tvalues, fit.pvalues], axis=1)
    for name, figures in printed.coefficients.items():
        labels = name, "  its SE", "  its t", "  its p"
        checks += map(Check.to_digits, labels, figures, table.loc[name])
    n, df, slopes = fit.nobs, fit.df_resid_inference, list(printed.coefficients)[1:]
    unexplained = fit.resid.var() / model.endog.var(ddof=1)
    ours = {
        "residual SE": fit.params["scale_Intercept"],
        "df": df,
        "R2": 1 - unexplained,
        "adjusted R2": 1 - unexplained * (n - 1) / df,
        "F": fit.f_test(", ".join(slopes)).statistic,
    }
    checks += map(Check.to_digits, ours.keys(), printed.statistics, ours.values())
    for share, text in zip(np.linspace(0, 1, 5), printed.residual_quantiles, strict=True):
        label = f"residual quantile {share:g}"
        checks.append(Check.to_digits(label, text, fit.resid.quantile(share)))
    exact = model.fit().compare_ols().loc["Intercept"]
    factor, ratio = f"{np.sqrt(df / n):.9f}", exact["se"] / exact["ols_se"]
    checks.append(Check.to_digits("ML SE / lm SE, sqrt((n-p)/n)", factor, ratio))
    remark = (
        "Maximum likelihood divides the squared residuals by n, and lm by n - p, so the "
        f"intercept's exact ML standard error is {exact['se']:.6f}. REML gives lm's."
    )
    return Section(title, "R lm", checks, remark)


def _failed_fit(title: str, printed: MaxLik, model: Any) -> Iterator[Section]:
    for start, label in ((None, "the default start"), (np.ones(4), "a start of all ones")):
        fit = model.fit(start_params=start)
        ours = {"logLik": fit.llf, **fit.params}
        checks = [Check.to_digits(name, figure, ours[name]) for name, figure in TRUE_FOURTH.items()]
        yield Section(f"{title}, from {label}", "the maximum", checks)
    stuck = np.array([float(estimate) for estimate, _ in printed.coefficients.values()])
    slope = model.score(stuck)
    # R printed four decimals, which leaves the log-likelihood there this uncertain.
    rounding = 0.5e-4 * np.abs(slope).sum() + 0.5e-3
    there = model.loglike(stuck)
    check = Check("logLik at R's last point", printed.loglik, there, rounding, "its rounding")
    remark = (
        "R failed here. From all ones, maxLik stopped with return code 3 at mu {:g} and sigma = "
        "{:g} + {:g} educate + {:g} age, with no standard errors for the last three. "
    ).format(*stuck) + (
        f"That is no maximum: the slope in age is {slope[-1]:,.0f}, and the log-likelihood lies "
        f"{fit.llf - check.ours:,.0f} below the top. The age effect printed by R is "
        f"{stuck[-1] / fit.params['scale_age']:.1f} times the true one."
    )
    yield Section("Fit 4 as R left it", "R maxLik", [check], remark)
