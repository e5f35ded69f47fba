"""Trials, zeros, ordered answers, selection, skew and extremes, beside the fastest peer.

Usage: outcomes.py [CASE ...]. RSCRIPT names the R to use. Each model has 5 regressors in its first
equation, and 2 in its second if it has one.
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import (
    describe_machine,
    peer_seconds,
    predictor,
    regressors,
    run_r,
    seconds,
    show,
    table,
    terms,
)
from models import MODELS
from patsy import dmatrix
from scipy.special import expit, xlogy
from statsmodels.discrete.truncated_model import TruncatedLFNegativeBinomialP

import mlereg

# The second equation shares x4 with the first, and has x5 alone, as a selection model should.
FIRST, SECOND = f"y ~ {terms(5)}", "~ x4 + x5"
SIZES, LIMIT = (2_000, 100_000), 20
# A peer that takes this many times as long as the fastest is not run on more rows.
OUTRUN = 2.5
# Log-likelihoods that are closer than this count as the same.
TIE = 0.01


class Case(NamedTuple):
    """The model in models.py that draws it, its parameters from two predictors, and its call."""

    model: str
    parameters: object
    keywords: dict


def _scaled(family, parameters, **more):
    return Case(family, parameters, {"family": family, "scale": SECOND, **more})


def _zeros(keyword, family, *scale):
    return Case(
        f"{keyword}-{family}",
        lambda m, s: (np.exp(m + 1), *scale, 2 * s - 1),
        {"family": family, keyword: SECOND},
    )


def _binomial(link):
    keywords = {"family": "binomial", "link": link, "trials": "n"}
    return Case(
        "binomial",
        lambda m, s: [MODELS["binomial"].parameters[0].links[link].inverse(m - 0.5)],
        keywords,
    )


CASES = {
    "binomial_logit": _binomial("logit"),
    "binomial_cloglog": _binomial("cloglog"),
    "quasi_poisson": Case(
        "gamma", lambda m, s: (np.exp(m), np.exp(s)), {"family": "poisson", "quasi": True}
    ),
    "quasi_binomial": Case(
        "beta", lambda m, s: (expit(m), 5), {"family": "binomial", "quasi": True}
    ),
    "betabinomial": _scaled("betabinomial", lambda m, s: (m, 6 * np.exp(s)), trials="n"),
    "zero_poisson": _zeros("zero", "poisson"),
    "zero_negbin": _zeros("zero", "negbin", 0.5),
    "hurdle_negbin": _zeros("hurdle", "negbin", 0.5),
    "two_part_gamma": _zeros("hurdle", "gamma", 0.5),
    "ordered_probit": _scaled("ordered_probit", lambda m, s: (m, np.exp(s), -1.2, -0.4, 0.4, 1.2)),
    "ordered_logit": _scaled("ordered_logit", lambda m, s: (2 * m, np.exp(s), -2, -0.7, 0.7, 2)),
    "heckman": Case("select", lambda m, s: (m, 1, 0.4 + 3 * s, 0.5), {"select": f"seen {SECOND}"}),
    "inverse_gaussian": _scaled("inverse_gaussian", lambda m, s: (np.exp(m), np.exp(s) / 2)),
    "shash": _scaled("shash", lambda m, s: (m, np.exp(s), 0.4, 0.8)),
    "bccg": _scaled("bccg", lambda m, s: (np.exp(m), np.exp(s) / 5, 0.5)),
    "bct": _scaled("bct", lambda m, s: (np.exp(m), np.exp(s) / 7, 0.5, 6)),
    "tweedie": _scaled("tweedie", lambda m, s: (np.exp(m), 1.5 * np.exp(s), 0)),
    "gengamma": _scaled("gengamma", lambda m, s: (m, np.exp(s) / 2, 0.5)),
    "gev": _scaled("gev", lambda m, s: (m, np.exp(s), 0.1)),
    "gpd": Case("gpd", lambda m, s: (np.exp(m), 0.2 + s / 5), {"family": "gpd", "shape": SECOND}),
}


def sample(case, rows):
    data, generator = regressors(rows, 6, seed=41), np.random.default_rng(42)
    model, second = MODELS[case.model], 0.2 * (data.x4 - data.x5 + 1).to_numpy()
    parameters = list(np.broadcast_arrays(*case.parameters(predictor(data, 5, 0.5), second)))
    if model.most_trials:
        data["n"] = generator.integers(5, 31, rows)
        parameters.append(data.n.to_numpy())
    data["y"] = model.twin.rvs(*parameters, random_state=generator)
    return data.assign(seen=data.y.notna() * 1)


def quasi_loglike(y, mean, share):
    return (xlogy(y, mean) + (xlogy(1 - y, 1 - mean) if share else -mean)).sum()


def fit_statsmodels(name, data):
    """Return statsmodels' fits of a case, whose log-likelihoods add up."""
    if name.startswith("binomial"):
        link = sm.families.links.CLogLog() if name.endswith("cloglog") else None
        return [
            smf.glm(f"y + I(n - y) ~ {terms(5)}", data, family=sm.families.Binomial(link)).fit()
        ]
    if name.startswith("quasi"):
        family = sm.families.Poisson() if name.endswith("poisson") else sm.families.Binomial()
        return [smf.glm(FIRST, data, family=family).fit(cov_type="HC0")]
    first, second = (np.asarray(dmatrix(each, data)) for each in (terms(5), SECOND))
    y, options = data.y.to_numpy(), {"disp": 0, "maxiter": 500}
    if name == "hurdle_negbin":
        # Its own hurdle model has no logit part.
        counts = TruncatedLFNegativeBinomialP(y[y > 0], first[y > 0])
        return [sm.Logit(y == 0, second).fit(**options), counts.fit(**options)]
    model = sm.ZeroInflatedPoisson if name == "zero_poisson" else sm.ZeroInflatedNegativeBinomialP
    return [model(y, first, exog_infl=second).fit(**options)]


def loglike(name, data, fits):
    if name.startswith("quasi"):
        return quasi_loglike(data.y, np.asarray(fits[0].predict()), name.endswith("binomial"))
    return sum(fit.llf for fit in fits)


def time_statsmodels(name, data):
    fits = []

    def run(frame):
        fits[:] = fit_statsmodels(name, frame)
        return [fit.bse for fit in fits]

    time = peer_seconds(run, data, LIMIT)
    return time, loglike(name, data, fits) if np.isfinite(time) else np.nan


def time_peers(name, data, folder, chosen):
    """Return the seconds and log-likelihood of the `chosen` peers, or for None of all."""
    peers, in_r = {}, [peer[2:] for peer in chosen or () if peer.startswith("R ")]
    if chosen is None or in_r:
        data.to_csv(folder / "data.csv", index=False)
        lines = run_r("outcomes.R", folder / "data.csv", name, FIRST, SECOND, LIMIT, *in_r)
        peers = {f"R {peer}": (float(time), float(value)) for peer, time, value in lines}
    has_model = name.startswith(("binomial", "quasi", "zero", "hurdle"))
    if has_model and (chosen is None or "statsmodels" in chosen):
        peers["statsmodels"] = time_statsmodels(name, data)
    return peers


def describe(peer, time, gap):
    if np.isnan(time):
        return f"{peer} failed"
    if np.isinf(time):
        return f"over {LIMIT} s, {peer}"
    agreement = "same" if abs(gap) < TIE else f"{gap:+.3g}"
    return f"{show(time)}, {peer} ({agreement})"


def compare(name, folder, sizes=SIZES):
    """Yield a table row for each size."""
    case, chosen = CASES[name], None

    def run(frame):
        fit = mlereg.regression(FIRST, frame, **case.keywords).fit()
        return fit, fit.bse

    for rows in sizes:
        data = sample(case, rows)
        peers = time_peers(name, data, folder, chosen)
        ours, value = seconds(run, data, 0.7), loglike(name, data, run(data)[:1])
        times = {peer: time for peer, (time, _) in peers.items() if not np.isnan(time)}
        order = sorted(times, key=times.get) + [peer for peer in peers if peer not in times]
        cells = [describe(peer, peers[peer][0], peers[peer][1] - value) for peer in order]
        best = min(times.values(), default=np.nan)
        ratio = f"over {LIMIT / ours:.1f}" if np.isinf(best) else f"{best / ours:.1f}"
        yield name, f"{rows:,}", show(ours), *(cells[:1] or ["none"]), ratio, "; ".join(cells[1:])
        chosen = [peer for peer, time in times.items() if time <= OUTRUN * best]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    describe_machine()
    row = table("Outcomes", ["case", "rows", "mlereg", "fastest peer", "times faster", "others"])
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or CASES:
            for cells in compare(name, Path(folder)):
                row(*cells)
    print("\nIn brackets: the peer's log-likelihood, or quasi-log-likelihood, less mlereg's.")
