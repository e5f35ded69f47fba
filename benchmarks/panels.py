"""Two-way fixed effects with clustered errors, beside R's fixest; and growth with the rows."""

import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from harness import describe_machine, predictor, regressors, run_r, seconds, show, table, terms

import mlereg

ROWS_PER_UNIT, YEARS = 10, 20
EFFECTS = f"{terms(5)} + fe(unit) + fe(year)"
CASES = {
    "normal": {"formula": f"y ~ {EFFECTS}"},
    "poisson": {"formula": f"count ~ {EFFECTS}", "family": "poisson"},
    "scale formula": {"formula": f"y ~ {EFFECTS}", "scale": "~ x0 + x1"},
}


def panel(rows):
    """Return an unbalanced panel in no order, whose units' effects follow x0."""
    data, generator = regressors(rows, 5, seed=51), np.random.default_rng(52)
    unit, year = (generator.integers(n, size=rows) for n in (rows // ROWS_PER_UNIT, YEARS))
    effects = generator.normal(0, 0.5, rows // ROWS_PER_UNIT)[unit]
    data["x0"] += effects
    mean = predictor(data, 5, 0.5) + effects + 0.02 * year
    y, count = generator.normal(mean, np.exp(0.2 * data.x1)), generator.poisson(np.exp(mean))
    return data.assign(unit=unit, year=2000 + year, y=y, count=count)


def fit(case, data):
    model = mlereg.regression(data=data, **CASES[case])
    found = model.fit(cov_type="cluster", cov_kwds={"groups": "unit"})
    return found.params["x0"], found.bse["x0"]


def beside_fixest(sizes, folder):
    header = ["case", "rows", "mlereg", "fixest", "times faster", "gap in estimate, in its error"]
    row = table("Fixed effects", header)
    for rows in sizes:
        data = panel(rows)
        data.to_csv(folder / "data.csv", index=False)
        peers = {
            case: list(map(float, rest)) for case, *rest in run_r("panels.R", folder / "data.csv")
        }
        for case in CASES:
            ours = seconds(lambda frame, case=case: fit(case, frame), data)
            (estimate, se), (time, their_estimate, their_se) = (
                fit(case, data),
                peers.get(case, [np.nan] * 3),
            )
            gaps = f"{abs(their_estimate - estimate) / se:.0e}, {abs(their_se / se - 1):.0e}"
            beside = (show(time), f"{time / ours:.1f}", gaps) if case in peers else ("-",) * 3
            row(case, f"{rows:,}", show(ours), *beside)


def growth(sizes):
    row = table("Growth of the normal fit", ["rows", "time", "peak memory / frame"])
    for rows in sizes:
        data = panel(rows).drop(columns="count")
        time = seconds(lambda frame: fit("normal", frame), data, budget=5)
        tracemalloc.start()
        fit("normal", data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(f"{rows:,}", show(time), f"{peak / data.memory_usage().sum():.1f}")


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as place:
        beside_fixest([2000, 100_000, 1_000_000], Path(place))
    if "--no-growth" not in sys.argv:
        growth([1_000_000, 10_000_000])
