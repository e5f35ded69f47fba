"""Other shapes of data, growth with the rows, memory, and the cost of importing."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import describe_machine, normal_case, regressors, seconds, show, table, terms

import mlereg

ROWS = 100_000


def formula_cases():
    data, formula, scale = normal_case(ROWS, 10, 5, seed=21)
    generator = np.random.default_rng(22)
    yield "200 regressors", *normal_case(50_000, 200, 5, seed=21)
    yield "500 levels", *normal_case(50_000, 5, 3, 500, seed=21)
    coded = data.assign(k=generator.integers(20, size=ROWS), g=generator.choice(list("abcd"), ROWS))
    yield "C(int), 20 levels", coded, "y ~ x0 + x1 + C(k)", "x0 + C(k)"
    yield "interactions", coded, "y ~ (x0 + x1 + x2) * g + x3:x4", "x0 * g"
    yield (
        "splines",
        data,
        "y ~ bs(x0, df=6) + cr(x1, df=4, constraints='center') + x2",
        "bs(x0, df=4)",
    )
    yield "a timestamp", data.assign(x0=1.7e9 + 1e4 * data.x0), formula, scale
    yield "5% missing values", data.mask(generator.uniform(size=data.shape) < 0.05), formula, scale
    yield "nullable dtypes", data.convert_dtypes(), formula, scale
    yield "Arrow dtypes", data.convert_dtypes(dtype_backend="pyarrow"), formula, scale
    yield (
        "300 unused columns",
        pd.concat([data, regressors(ROWS, 300).add_prefix("u")], axis=1),
        formula,
        scale,
    )


def cases():
    """Yield a label, data, and calls for OLS, a constant scale and a scale formula."""
    for label, data, formula, scale in formula_cases():
        yield (
            label,
            data,
            lambda d, f=formula: smf.ols(f, d).fit().bse,
            lambda d, f=formula: mlereg.regression(f, d).fit().bse,
            lambda d, f=formula, s=scale: mlereg.regression(f, d, scale=s).fit().bse,
        )
    data = normal_case(ROWS, 10, 5, seed=21)[0]
    yield (
        "arrays (against sm.OLS)",
        np.ascontiguousarray(np.column_stack([np.ones(ROWS), data])),
        lambda a: sm.OLS(a[:, -1], a[:, :-1]).fit().bse,
        lambda a: mlereg.Regression(a[:, -1], a[:, :-1]).fit().bse,
        lambda a: mlereg.Regression(a[:, -1], a[:, :-1], a[:, :6]).fit().bse,
    )

    def by_group(fit):
        return lambda d: [fit(part).fit().bse for _, part in d.groupby("group")]

    for size in (100, 40):
        yield (
            f"1,000 fits of {size} rows",
            normal_case(1000 * size, 2, 1, seed=21)[0].assign(group=lambda d: d.index % 1000),
            by_group(lambda d: smf.ols(f"y ~ {terms(2)}", d)),
            by_group(lambda d: mlereg.regression(f"y ~ {terms(2)}", d)),
            by_group(lambda d: mlereg.regression(f"y ~ {terms(2)}", d, scale="x0")),
        )


def shapes():
    row = table(
        "Other shapes, as a share of OLS", ["shape", "smf.ols", "constant scale", "scale formula"]
    )
    for label, data, *calls in cases():
        try:
            ols = seconds(calls[0], data)
        except TypeError:  # patsy cannot read every dtype
            ols = seconds(lambda d, call=calls[0]: call(d.astype(float)), data)
        row(label, show(ols), *(f"{seconds(call, data) / ols:.2f}" for call in calls[1:]))


def growth():
    row = table("Growth, with 10 + 5 regressors", ["rows", "time", "peak memory / design matrices"])
    for rows in (1_000_000, 10_000_000):
        data, formula, scale = normal_case(rows, 10, 5, seed=23)

        def fit(frame, formula=formula, scale=scale):
            return mlereg.regression(formula, frame, scale=scale).fit().bse

        tracemalloc.start()
        fit(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(f"{rows:,}", show(seconds(fit, data, budget=4)), f"{peak / (rows * 17 * 8):.2f}")


def imports():
    def once(module):
        script = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        )
        return float(
            subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
        )

    ours, base = np.median(
        [[once("mlereg"), once("statsmodels.base.model")] for _ in range(15)], axis=0
    )
    table("Import", ["mlereg", "statsmodels.base.model", "ratio"])(
        show(ours), show(base), f"{ours / base:.2f}"
    )


if __name__ == "__main__":
    describe_machine()
    shapes()
    growth()
    imports()
