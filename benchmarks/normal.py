"""The normal fit, from frame to standard errors, beside OLS and the Python peers."""

import contextlib
import io
import sys
import warnings

import numpy as np
import patsy
import statsmodels.formula.api as smf
from harness import describe_machine, normal_case, peer_seconds, seconds, show, table
from statsmodels.base.model import GenericLikelihoodModel

import mlereg

CASES = [
    ("2,000 rows, 2 + 2", (2_000, 2, 2), 0.35),
    ("100,000 rows, 10 + 5", (100_000, 10, 5), 0.41),
    ("1,000,000 rows, 10 + 5", (1_000_000, 10, 5), 0.31),
    ("200,000 rows, 5 + 3, 50 levels", (200_000, 5, 3, 50), 0.18),
]


class Plain(GenericLikelihoodModel):
    """What a statsmodels user would write."""

    def loglikeobs(self, params):
        split = self.exog.shape[1]
        log_sd = self.z @ params[split:]
        return -log_sd - 0.5 * ((self.endog - self.exog @ params[:split]) / np.exp(log_sd)) ** 2


def plain(data, formula, scale):
    y, x = patsy.dmatrices(formula, data)
    z = np.asarray(patsy.dmatrix(scale, data))
    model = Plain(y, x, z=z, extra_params_names=[f"s{i}" for i in range(z.shape[1])])
    start = np.append(np.linalg.lstsq(x, y, rcond=None)[0], np.zeros(z.shape[1]))
    return model.fit(start, method="bfgs", disp=0).bse


def pypi_gamlss(data, formula, scale, family="NO"):
    import gamlss

    with contextlib.redirect_stdout(io.StringIO()):
        return gamlss.vcov(
            gamlss.gamlss(formula, sigma_formula=scale, family=getattr(gamlss, family)(), data=data)
        )


def main(peers):
    row = table(
        "Normal fit",
        ["case", "mlereg", "smf.ols", "share", "target", "plain subclass", "PyPI gamlss"],
    )
    for label, shape, target in CASES:
        data, formula, scale = normal_case(*shape, seed=11)
        ours = seconds(
            lambda d, f=formula, s=scale: mlereg.regression(f, d, scale=s).fit().bse, data
        )
        ols = seconds(lambda d, f=formula: smf.ols(f, d).fit().bse, data)
        others = [
            peer_seconds(lambda d, p=peer, f=formula, s=scale: p(d, f, s), data, 40)
            if peers
            else np.nan
            for peer in (plain, pypi_gamlss)
        ]
        row(label, show(ours), show(ols), f"{ours / ols:.2f}", target, *map(show, others))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    describe_machine()
    main(peers="--no-peers" not in sys.argv)
