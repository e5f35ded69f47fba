"""`maximize` beside iminuit, a GenericLikelihoodModel subclass and R's maxLik."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import describe_machine, normal_case, run_r, seconds, show, table
from iminuit import Minuit
from statsmodels.base.model import GenericLikelihoodModel

import mlereg


class Rows:
    """The normal log-likelihood of each row, counting its calls."""

    def __init__(self, model, link):
        self.y, self.x, self.z = (
            np.array(each) for each in (model.endog, model.exog, model.exog_scale)
        )
        self.link, self.calls = link, 0

    def __call__(self, params):
        self.calls += 1
        split = self.x.shape[1]
        sigma = np.exp(self.z @ params[split:]) if self.link == "log" else self.z @ params[split:]
        return (
            -np.log(sigma)
            - 0.5 * ((self.y - self.x @ params[:split]) / sigma) ** 2
            - 0.5 * np.log(2 * np.pi)
        )


def by_mlereg(rows, start):
    return mlereg.maximize(rows, start).llf


def by_iminuit(rows, start):
    minuit = Minuit(lambda params: np.nan_to_num(-rows(params).sum(), nan=1e300), start)
    minuit.errordef = Minuit.LIKELIHOOD
    return -minuit.migrad().hesse().fval


def by_subclass(rows, start):
    class Model(GenericLikelihoodModel):
        def loglikeobs(self, params):
            return rows(params)

    return Model(rows.y, rows.x).fit(start, method="bfgs", disp=0).llf


def cases():
    turnout = mlereg.load_turnout()
    for right in ("educate", "educate + age"):
        for name, preset in (("mean", mlereg.location_model), ("sigma", mlereg.scale_model)):
            yield (
                f"turnout, {name} on {right}",
                preset(f"income ~ {right}", turnout),
                "identity",
                1.0,
            )
    data, formula, scale = normal_case(100_000, 10, 5, seed=41)
    yield "100,000 rows, 17 parameters", mlereg.regression(formula, data, scale=scale), "log", 0.0


def main(folder):
    row = table(
        "Hand-written likelihoods: time (evaluations)",
        ["case", "maximize", "iminuit", "subclass, BFGS", "R maxLik"],
    )
    for label, model, link, value in cases():
        rows, start, top, results = (
            Rows(model, link),
            np.full(model.nparams, value),
            model.fit().llf,
            [],
        )
        for solver in (by_mlereg, by_iminuit, by_subclass):
            rows.calls = 0
            llf, calls = solver(rows, start), rows.calls
            results.append((seconds(lambda s=solver, r=rows, x=start: s(r, x)), calls, llf))
        pd.DataFrame(np.column_stack([rows.y, rows.x, rows.z])).to_csv(
            folder / "data.csv", index=False
        )
        results += [
            tuple(map(float, line))
            for line in run_r("handwritten.R", folder / "data.csv", rows.x.shape[1], link, value)
        ]
        cells = [
            f"{show(time)} ({calls:,.0f}){', missed' * (not llf > top - 0.01)}"
            for time, calls, llf in results
        ]
        row(label, *cells, *["absent"] * (4 - len(cells)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    describe_machine()
    np.ones(3_000_000).sum()  # lifts malloc's mmap threshold, which would slow whoever runs first
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
