"""Write the current format's file: saved fits, and in answers.json what was said of them.

Never write a released format's file again. A later format gets a new one.
"""

import io
import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from reference import make_format_1
from reference.make_format_1 import answers
from scipy import stats

import mlereg
from mlereg.storage import FORMAT

# format-1.pickle holds this model of the first 300 rows of turnout, with HC1 errors.
FORMULA = "income ~ bs(age, df=4) + C(race, Sum) * center(educate)"
OPTIONS = {"scale": "cr(educate, df=3, constraints='center')", "censor": (1, None)}


def rows():
    return make_format_1.rows().assign(dose=np.resize(np.float32([0.1, 0.2, 0.3, 0.3]), 90))


def fits():
    def model(formula, data=None, **options):
        return mlereg.regression(formula, rows() if data is None else data, **options)

    zoned = rows().set_axis(pd.date_range("2020-03-01", periods=90, tz="Europe/Paris"))
    with warnings.catch_warnings(action="ignore", category=mlereg.DataWarning):
        collapsed = model("income ~ age + I(k == 2)").fit(
            cov_type="cluster", cov_kwds={"groups": "k"}
        )
    arrays = rows().assign(const=1.0)
    return make_format_1.fits(ddof="standardize(k, ddof=1)") | {
        "censored": model(FORMULA, **OPTIONS).fit(cov_type="HC1"),
        "float32": model("income ~ I(dose <= 0.2) + age:C(dose)").fit(),
        "collapsed": collapsed,
        "zoned": model("income ~ age", zoned).fit(),
        "anchored": model("vote ~ educate", scale="~ I(age / 50)", family="probit").fit(),
        "weighted": model("income ~ age", prob_weights="educate", scale_link="identity").fit(),
        "reml": model("income ~ age + offset(k)").fit(reml=True),
        "scipy": model("income ~ age", family=stats.gumbel_r).fit(fixed={"age": 0}),
        "arrays": mlereg.Regression(arrays.income, arrays[["const", "age"]]).fit(),
        # From format 3 on.
        "trials": model("k ~ age", family="binomial", link="cloglog", trials="age").fit(),
        "quasi": model("income ~ age", family="poisson", quasi=True).fit(),
        "hurdle": model("k ~ age", family="poisson", hurdle="~ educate").fit(),
        "ordered": model("band ~ I(educate + 1e5)", family="ordered_logit").fit(),
        "effects": model("income ~ age + fe(band) + fe(k)", scale="~ educate").fit(),
        "selected": model("educate ~ income", select="vote ~ age + income").fit(),
        "random": model("income ~ age + (1 + vote | k) + (1 | band)").fit(reml=True),
        "quadrature": model("vote ~ age + (1 | k)", family="logit").fit(),
        "smooths": model("income ~ s(age, by=vote)", scale="~ s(educate, k=4)").fit(),
    }


def figures(fit):
    return answers(fit, rows().assign(const=1.0))


if __name__ == "__main__":
    found = fits()
    path = Path(__file__).with_name(f"format-{FORMAT}.zip")
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
        for name, fit in found.items():
            fit.save(file := io.BytesIO(), remove_data=name == "removed")
            archive.writestr(name, file.getvalue())
        archive.writestr("answers.json", json.dumps({k: figures(v) for k, v in found.items()}))
