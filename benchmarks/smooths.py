"""Smooths beside mgcv and gamlss: speed from frame to standard errors, then error and coverage.

Usage: smooths.py [speed | accuracy]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import describe_machine, run_r, seconds, show, table
from scipy import stats

import mlereg

FOUR = " + ".join(f"s(x{i}, k=10)" for i in range(4))
CASES = {
    "mean": {"formula": f"y ~ {FOUR}"},
    "scale": {"formula": f"v ~ {FOUR}", "scale": "~ s(x0, k=10) + s(x1, k=10)"},
    "centiles": {"formula": "size ~ s(x0)", "family": "bct"}
    | dict.fromkeys(["scale", "shape", "tail"], "~ s(x0)"),
}
CURVES = {
    "flat": lambda x: 0 * x,
    "line": lambda x: 2 * x,
    "arch": lambda x: 2 * np.sin(np.pi * x),
    "bump": lambda x: 3 * np.exp(-(((x - 0.4) / 0.08) ** 2)),
    "waves": lambda x: 1.5 * np.sin(6 * np.pi * x),
    "chirp": lambda x: 2 * np.sin(30 * x * x),
    "ripples": lambda x: np.sin(24 * np.pi * x),
}
SPREADS = [lambda x: 0 * x - 0.5, lambda x: x - 1, lambda x: 0.6 * np.sin(2 * np.pi * x) - 0.5]
SIZES, REPEATS = (200, 1000), 15


def additive(rows):
    generator = np.random.default_rng(81)
    x = generator.uniform(size=(4, rows))
    mean = CURVES["arch"](x[0]) + np.exp(2 * x[1]) + CURVES["waves"](x[2] / 2)
    spread = np.exp(SPREADS[2](x[0]) + (x[1] - 0.5) ** 2)
    z = (0.08 + 0.06 * x[0]) * generator.standard_t(10, rows)
    return pd.DataFrame({f"x{i}": each for i, each in enumerate(x)}).assign(
        y=generator.normal(mean),
        v=generator.normal(mean, spread),
        size=(16 + 4 * np.sin(3 * x[0])) * np.exp(z),
    )


def speed(file):
    row = table("Smooths", ["case", "rows", "mlereg", "fastest peer", "times faster"])
    for rows in (200, 100_000, 1_000_000):
        (data := additive(rows)).to_csv(file, index=False)
        peers = sorted(
            (float(time), case, name) for case, name, time in run_r("smooths.R", "speed", file)
        )
        for case in list(CASES)[: 2 if rows > 100_000 else 3]:
            ours = seconds(
                lambda frame, case=case: mlereg.regression(data=frame, **CASES[case]).fit().bse,
                data,
            )
            beside = [
                (f"{name}, {show(time)}", f"{time / ours:.1f}")
                for time, own, name in peers
                if own == case
            ]
            row(case, f"{rows:,}", show(ours), *[*beside, ("-", "-")][0])


def samples():
    generator = np.random.default_rng(82)
    for name, curve in CURVES.items():
        for rows in SIZES:
            for spread in SPREADS * REPEATS:
                x = generator.uniform(size=rows)
                y = generator.normal(curve(x), np.exp(spread(x)))
                yield pd.DataFrame(
                    {"curve": name, "x": x, "y": y, "mean": curve(x), "log_sd": spread(x)}
                )


def judged(data):
    """Return the root mean squared errors, and the shares of rows that the bands cover."""
    fit = mlereg.regression("y ~ s(x)", data, scale="~ s(x)").fit()
    mean, scale = (fit.get_prediction(which=each) for each in ("location", "scale"))
    gaps = mean.predicted - data["mean"], np.log(scale.predicted) - data.log_sd
    errors = mean.se, scale.se / scale.predicted
    covered = [
        (np.abs(gap) < stats.norm.isf(0.025) * se).mean()
        for gap, se in zip(gaps, errors, strict=True)
    ]
    return [*(np.sqrt((gap**2).mean()) for gap in gaps), *covered]


def accuracy(file):
    frames = list(samples())
    pd.concat(frames, keys=range(len(frames)), names=["sample", None]).reset_index(0).to_csv(
        file, index=False
    )
    found = pd.DataFrame(map(judged, frames), [each.curve[0] for each in frames])
    theirs = np.array(run_r("smooths.R", "accuracy", file), float)
    found[[4, 5]] = theirs if theirs.size else np.nan
    header = [
        "curve",
        "error in the mean",
        "mgcv's",
        "error in log sd",
        "mgcv's",
        "mean covered",
        "sd covered",
    ]
    row = table("Error and coverage of the default", header)
    means = found.groupby(level=0, sort=False).mean()
    for name, each in [*means.iterrows(), ("all", means.mean())]:
        row(name, *(f"{each[i]:.3f}" for i in (0, 4, 1, 5)), *(f"{each[i]:.1%}" for i in (2, 3)))


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as place:
        for part in (speed, accuracy):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(place) / "data.csv")
