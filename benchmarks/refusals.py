"""How long a fit that has no maximum takes to say so, beside one of its size that has."""

import contextlib

import numpy as np
import pandas as pd
from harness import describe_machine, seconds, show, table
from scipy import stats

import mlereg


def cases(generator):
    """Yield a name, a call's keywords, and two samples: one with a maximum, and one without."""
    for rows, levels in ((300, 10), (15_000, 1500), (200_000, 20)):
        data = pd.DataFrame({"x": generator.normal(size=rows), "g": np.arange(rows) % levels})
        data["y"] = generator.poisson(np.exp(1.5 + 0.3 * data.x))
        keywords = {"formula": "y ~ x + C(g)", "family": "poisson"}
        yield (
            f"a level of zeros among {levels:,}",
            keywords,
            data,
            data.assign(y=data.y * (data.g != 3)),
        )
    for rows in (300, 100_000):
        x, noise = generator.normal(size=(2, rows))
        data = pd.DataFrame({"x": x, "g": np.arange(rows) % 4, "y": x + noise})
        lone = data.assign(g=data.g.where(data.index > 0, 4))
        both = {"formula": "y ~ x + C(g)", "scale": "C(g)"}
        yield "a level of one row in both formulas", both, data, lone
        shares = data.assign(y=stats.norm.cdf(data.y / 3))
        yield "the same, beta", both | {"family": "beta"}, shares, lone.assign(y=shares.y)
        binary = {"formula": "I(y > 0) ~ x", "family": "logit"}
        yield "complete separation", binary, data, data.assign(y=x)
        truncated = {"formula": "y ~ x", "truncate": (0, None)}
        above = data.assign(y=np.abs(2 + noise))
        yield (
            "a truncated normal with a heavy tail",
            truncated,
            above,
            above.assign(y=np.exp(noise)),
        )
        counts = data.assign(y=1 + generator.negative_binomial(2, 0.3, rows))
        zipf = counts.assign(y=generator.zipf(2.5, rows))
        yield "a truncated negbin on a power law", truncated | {"family": "negbin"}, counts, zipf
    regular = pd.DataFrame({"y": stats.gumbel_r.rvs(size=14, random_state=3)})
    tied = pd.DataFrame({"y": [1.0] * 8 + [2, 2, 2, 3, 3, 5]})
    yield "a GEV on tied rows", {"formula": "y ~ 1", "family": stats.genextreme}, regular, tied


def refused(keywords, data):
    with contextlib.suppress(mlereg.FitError):
        mlereg.regression(data=data, **keywords).fit()
        raise AssertionError("The sample has a maximum.")


if __name__ == "__main__":
    describe_machine()
    row = table("Refusals", ["cause", "rows", "a fit", "the refusal", "fits"])
    for name, keywords, good, bad in cases(np.random.default_rng(0)):
        fit = seconds(lambda d, k=keywords: mlereg.regression(data=d, **k).fit(), good, 0.3)
        refusal = seconds(lambda d, k=keywords: refused(k, d), bad, 0.3)
        row(name, f"{len(bad):,}", show(fit), show(refusal), f"{refusal / fit:.1f}")
