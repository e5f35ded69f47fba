"""Wrote format-1.pickle. A later format gets a new file; this one is never written again."""

from pathlib import Path

import mlereg

FORMULA = "income ~ bs(age, df=4) + C(race, Sum) * center(educate)"
OPTIONS = {"scale": "cr(educate, df=3, constraints='center')", "censor": (1, None)}

if __name__ == "__main__":
    fit = mlereg.regression(FORMULA, mlereg.load_turnout()[:300], **OPTIONS).fit(cov_type="HC1")
    fit.save(Path(__file__).with_name("format-1.pickle"))
