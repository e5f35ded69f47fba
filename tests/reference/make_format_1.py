"""Wrote format-1-pandas2.zip and format-1-pandas3.zip, with a release that saves in format 1.

Each holds saved fits, and in answers.json what that release said of them. Never write them again.
"""

import io
import json
import zipfile
from datetime import timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
from dateutil import tz

import mlereg


def rows():
    data = mlereg.load_turnout()[:90]
    days = pd.date_range("2020-01-01", periods=3, tz="America/New_York")
    return data.assign(k=np.arange(90) % 6, day=days[np.arange(90) % 3], band=pd.cut(data.age, 3))


def squares(params, y):
    return -np.log(params[1]) - ((y - params[0]) / params[1]) ** 2 / 2


def answers(fit, new=None):
    found = {"llf": fit.llf, "table": np.column_stack([fit.params, fit.bse, fit.pvalues])}
    found["intervals"] = fit.conf_int()
    if isinstance(fit, mlereg.RegressionResults):
        new = rows() if new is None else new
        found["predictions"] = fit.get_prediction(new[:7]).summary_frame()
    return {name: np.asarray(value, float).tolist() for name, value in found.items()}


def fits(ddof="scale(k, ddof=1)"):
    from reference.make_format_1 import squares  # under the name by which the tests find it

    def fit(terms, data=None, scope=(), options=(), **keywords):
        data = rows() if data is None else data
        model = mlereg.regression(f"income ~ {terms}", data, eval_env=dict(scope), **dict(options))
        return model.fit(**keywords)

    def indexed(zone):
        return fit("age", rows().set_axis(pd.date_range("2020-01-01", periods=90, tz=zone)))

    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": "k"}}
    scope = {"coding": patsy.Sum(2), "raw": mlereg.load_turnout()[:95]}
    return {
        "scale": fit(f"scale(age) + scale(educate, center=False) + I({ddof} ** 2)"),
        "cluster": fit("age", **clusters),
        "cluster_t": fit("age", use_t=True, **clusters),
        "removed": fit("bs(age, df=4, degree=2) + C(k, coding)", scope=scope),
        "splines": fit("te(cr(age, df=3), cc(educate, df=3), constraints='center')"),
        "text": fit("C(k.astype(str))"),
        "shape": fit("age", options={"family": "t", "scale": "~ race"}),
        "dates": fit("C(day) + band"),
        "tzutc": indexed(tz.tzutc()),
        "tzoffset": indexed(tz.tzoffset(None, -12600)),
        "offset": indexed(timezone(timedelta(hours=5.5))),
        "table": fit("I(age - raw.age.mean())", scope=scope),
        "maximize": mlereg.maximize(squares, [1, 1], args=rows().income.to_numpy()),
    }


if __name__ == "__main__":
    found = fits()
    path = Path(__file__).with_name(f"format-1-pandas{pd.__version__[0]}.zip")
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
        for name, fit in found.items():
            fit.save(file := io.BytesIO(), remove_data=name == "removed")
            archive.writestr(name, file.getvalue())
        archive.writestr("answers.json", json.dumps({k: answers(v) for k, v in found.items()}))
