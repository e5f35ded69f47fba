"""The turnout models against what R printed, and known answers found again by `maximize`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlereg.api import location_model, scale_model
from mlereg.derivatives import Array
from mlereg.handwritten.api import maximize
from mlereg.replicate.printed import LM, MAXLIK, TRUE_FOURTH, Lm, MaxLik
from mlereg.replicate.verdicts import Check, Section

_SIZE = 500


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
        checks += map(Check.to_digits, labels, figures, table.loc[name], strict=False)
    n, df, slopes = fit.nobs, fit.df_resid_inference, list(printed.coefficients)[1:]
    unexplained = fit.resid.var() / model.endog.var(ddof=1)
    ours = {
        "residual SE": fit.params["scale_Intercept"],
        "df": df,
        "R2": 1 - unexplained,
        "adjusted R2": 1 - unexplained * (n - 1) / df,
        "F": fit.f_test(", ".join(slopes)).statistic,
    }
    checks += map(Check.to_digits, ours.keys(), printed.statistics, ours.values(), strict=False)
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


def closed_forms() -> Iterator[Section]:
    """Compare each estimate and its standard error with the textbook's, on seeded samples."""
    generator, root_n = np.random.default_rng(1992), np.sqrt(_SIZE)
    section = partial(Section, source="closed form")

    waits = generator.exponential(1 / 2.5, _SIZE)
    fit, rate = maximize(lambda p: np.log(p[0]) - p[0] * waits, {"rate": 1.0}), 1 / waits.mean()
    yield section("Exponential rate, 1 / mean", checks=_exact(fit, "rate", rate, rate / root_n))

    trials = generator.geometric(0.3, _SIZE)
    start, bounds = {"p": 0.5}, {"p": (0, 1)}
    fit = maximize(lambda p: np.log(p[0]) + (trials - 1) * np.log1p(-p[0]), start, bounds=bounds)
    chance = 1 / trials.mean()
    se = chance * np.sqrt(1 - chance) / root_n
    yield section("Geometric probability, 1 / mean", checks=_exact(fit, "p", chance, se))

    y = generator.normal(10, 2, _SIZE)
    start = {"mean": 1.0, "variance": 1.0}
    fit = maximize(lambda p: -0.5 * (np.log(2 * np.pi * p[1]) + (y - p[0]) ** 2 / p[1]), start)
    se = y.var() * np.sqrt(2) / root_n
    yield section("Normal variance, with divisor n", checks=_exact(fit, "variance", y.var(), se))


def normal_loglike(params: Array, y: Array, location: Array, scale: Array) -> Array:
    """Return each row's normal log density, with a mean and a sigma that are both linear."""
    mean, sigma = location @ params[: location.shape[1]], scale @ params[location.shape[1] :]
    return -np.log(sigma) - 0.5 * ((y - mean) / sigma) ** 2 - 0.5 * np.log(2 * np.pi)


def by_hand(data: pd.DataFrame) -> Iterator[Section]:
    """Maximise the turnout likelihoods with `maximize`, from starts of all ones."""
    for number, printed in MAXLIK.items():
        model = model_of(printed, data)
        exact, arrays = model.fit(), (model.endog, model.exog, model.exog_scale)
        fit = maximize(normal_loglike, dict.fromkeys(model.exog_names, 1.0), args=arrays)
        checks = [Check.to_digits("logLik", f"{exact.llf:.5f}", fit.llf)]
        for name, se in exact.bse.items():
            checks += _exact(fit, name, exact.params[name], se)
        yield Section(f"Fit {number} written by hand, from all ones", "formula fit", checks)


def _exact(fit: Any, name: str, estimate: float, se: float) -> list[Check]:
    return [
        Check.estimate(name, f"{estimate:.7f}", fit.params[name], se),
        Check.relative("  its SE", f"{se:.9f}", fit.bse[name], 1e-5),
    ]
