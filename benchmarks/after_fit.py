"""Every post-estimation method, as a multiple of the fit's own time."""

import io

import matplotlib
import numpy as np
import statsmodels.formula.api as smf
from harness import describe_machine, normal_case, seconds, show, table
from matplotlib import pyplot

import mlereg


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png")
    pyplot.close(figure)


def saved(fit):
    fit.save(file := io.BytesIO())
    return mlereg.load(io.BytesIO(file.getvalue()))


def fresh(fit):
    """Return the same results without anything that they have cached."""
    return fit.get_robustcov_results("nonrobust")


METHODS = {
    "summary": lambda fit, d: str(fit.summary()),
    "wald_test_terms": lambda fit, d: fit.wald_test_terms(),
    "delta": lambda fit, d: fit.delta(lambda p: p.x0 / p.x1),
    "HC1": lambda fit, d: fit.get_robustcov_results("HC1"),
    "expected": lambda fit, d: fit.get_robustcov_results("expected"),
    "cluster, 1,000 groups": lambda fit, d: fit.get_robustcov_results("cluster", groups="state"),
    "cluster, groups of 10": lambda fit, d: fit.get_robustcov_results("cluster", groups="family"),
    "HAC, 4 lags": lambda fit, d: fit.get_robustcov_results("HAC", maxlags=4),
    "fit(reml=True)": lambda fit, d: fit.model.fit(reml=True),
    "llr_pvalue": lambda fit, d: fresh(fit).llr_pvalue,
    "score_test": lambda fit, d: fit.score_test({"x1": -0.3}),
    "test_heteroskedasticity": lambda fit, d: fit.test_heteroskedasticity(),
    "compare_ols": lambda fit, d: fit.compare_ols(),
    "one profile interval": lambda fit, d: fit.conf_int(cols="scale_x0", method="profile"),
    "10 bootstrap replicates": lambda fit, d: fit.bootstrap(10, seed=0),
    "predict": lambda fit, d: fit.predict(d),
    "predict a quantile": lambda fit, d: fit.predict(d, "quantile", q=0.9),
    "get_prediction": lambda fit, d: fit.get_prediction(d).summary_frame(),
    "get_prediction of sd": lambda fit, d: fit.get_prediction(d, "sd").summary_frame(),
    "get_margeff": lambda fit, d: fit.get_margeff().summary_frame(),
    "get_margeff of a quantile": lambda fit, d: fit.get_margeff("quantile", q=0.9).summary_frame(),
    "margins, 10 cells": lambda fit, d: fit.margins(at={"x0": np.linspace(-2, 2, 10)}),
    "contrast": lambda fit, d: fit.contrast({"x0": 1}, {"x0": 0}, "sd"),
    "10 simulations": lambda fit, d: fit.simulate(d, 10, 0),
    "decompose_variance": lambda fit, d: fit.decompose_variance(),
    "resid_quantile": lambda fit, d: fit.resid_quantile,
    "evaluate": lambda fit, d: fit.evaluate(d),
    "plot_fit": lambda fit, d: drawn(fit.plot_fit("x0")),
    "plot_effect": lambda fit, d: drawn(fit.plot_effect("x0", "sd")),
    "plot_diagnostics": lambda fit, d: drawn(fit.plot_diagnostics()),
    "save and load": lambda fit, d: saved(fit),
}


def timings(rows):
    data, formula, scale = normal_case(rows, 10, 5, seed=51)
    generator = np.random.default_rng(52)
    data = data.assign(
        state=generator.integers(1000, size=rows), family=generator.permutation(rows) // 10
    )
    base = seconds(lambda d: mlereg.regression(formula, d, scale=scale).fit().bse, data)
    fit = mlereg.regression(formula, data, scale=scale).fit()
    times = {"the fit": base} | {
        name: seconds(lambda m=method: m(fit, data), budget=0.4) for name, method in METHODS.items()
    }
    return {name: (show(time), f"{time / base:.2g}") for name, time in times.items()}


if __name__ == "__main__":
    matplotlib.use("Agg")
    describe_machine()
    row = table("After the fit", ["method", "2,000 rows", "fits", "1,000,000 rows", "fits"])
    small, large = timings(2_000), timings(1_000_000)
    for name in small:
        row(name, *small[name], *large[name])
    turnout = mlereg.load_turnout()
    fit = mlereg.regression("income ~ educate + age", turnout, scale="educate + age").fit()
    ols = seconds(lambda d: smf.ols("income ~ educate + age", d).fit().bse, turnout)
    row = table("Resampling on turnout", ["method", "time", "smf.ols fits", "target"])
    for name, call, target in (
        ("1,000 bootstrap replicates", lambda: fit.bootstrap(1000, seed=0), 300),
        ("all profile intervals", lambda: fit.conf_int(method="profile"), 20),
    ):
        row(name, show(time := seconds(call)), f"{time / ols:.0f}", target)
