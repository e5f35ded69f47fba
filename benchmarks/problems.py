"""Seeded random regressions over every family, link, limit, weight and offset."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from judge import KINDS, LINKS, TWINS, Judge

# The range of each parameter's typical value.
TYPICAL = {
    "normal": [(0.3, 3), (0.1, 2)],
    "logistic": [(0.3, 3), (0.1, 1)],
    "t": [(0.3, 3), (0.1, 2), (1.2, 30)],
    "lognormal": [(0.3, 3), (0.1, 1.2)],
    "loglogistic": [(0.3, 3), (0.05, 0.7)],
    "weibull": [(0.3, 3), (0.1, 1.2)],
    "gamma": [(0.2, 20), (0.1, 1.2)],
    "beta": [(0.15, 0.85), (3, 100)],
    "negbin": [(0.5, 30), (0.02, 2)],
    "probit": [(0.05, 1), (1, 1)],
    "logit": [(0.05, 1.5), (1, 1)],
    "exponential": [(0.2, 20)],
    "poisson": [(0.3, 30)],
    "geometric": [(1.3, 10)],
}
BINARY, COUNTS = ("probit", "logit"), ("negbin", "poisson", "geometric")
SHIFTED = ("normal", "logistic", "t")
EQUATIONS = ("formula", "scale", "shape")


@dataclass
class Problem:
    """The call that fits a problem, its judge, and the parameters that drew it."""

    data: pd.DataFrame
    keywords: dict
    judge: Judge
    truth: list
    traits: list

    def starts(self, generator, count):
        """Return the truth, constant parameters, and points scattered about both."""
        judge = self.judge
        links = [LINKS[link][0] for link in judge.links]
        varying = [link(value) for link, value in zip(links, self.truth, strict=True)]
        constant = [np.full(len(each), np.nanmedian(each)) for each in varying]
        varying = np.where(np.isfinite(varying), varying, constant)
        centres = [judge.point_of(np.nan_to_num(each, nan=0.5)) for each in (varying, constant)]
        found = list(centres)
        for i in range(count - 2):
            centre = centres[i % 2]
            units = np.nan_to_num(np.nanmedian(judge.units(judge.predictors(centre)), axis=1))
            move = np.repeat(units, [x.shape[1] for x in judge.designs])
            move = move * generator.normal(0, 0.7, len(centre))
            tries = (centre + move / 1.5**k for k in range(8))
            found.append(next((each for each in tries if np.isfinite(judge.value(each))), centre))
        return found


def problem(seed):
    """Draw one problem. Regressors reach the package in wild units, and the judge standardised."""
    generator = np.random.default_rng(seed)
    family = list(TWINS)[seed % len(TWINS)]
    rows = int(np.exp(generator.uniform(np.log(20), np.log(3000))))
    x = _regressors(generator, rows)
    counts = [generator.integers(family in BINARY, 4), generator.integers(3)]
    counts = [*counts, int(generator.uniform() < 0.2)][: len(TYPICAL[family])]
    used = [list(generator.permutation(3)[:count]) for count in counts]
    truth, links = _parameters(generator, family, x, used)
    weights, keywords = _weights(generator, family, rows)
    _, twin, arguments = TWINS[family]
    spread = [truth[1] / np.sqrt(weights["var_weights"])] if len(truth) > 1 else []
    y = twin.rvs(*arguments(truth[0], *spread, *truth[2:]), random_state=generator).astype(float)
    trouble = generator.choice(["clean", "outliers", "bad leverage"], p=[0.6, 0.2, 0.2])
    x, y = _contaminated(generator, family, trouble, x, y, used[0])
    limits = generator.choice(_limits_of(family))
    columns, response, sampled, lower, upper, window, more = _observed(generator, family, limits, y)
    wild = x + generator.normal(size=3) * 10 ** generator.uniform(-1, 4, 3) * (family not in BINARY)
    data = pd.DataFrame(wild * 10 ** generator.uniform(-8, 8, 3), columns=["a", "b", "c"])
    data = data.assign(**columns, **{name: weights[name] for name in keywords})
    designs, offsets, traits = [], [], [family, limits, trouble, *keywords]
    for i, (name, link) in enumerate(zip(EQUATIONS, links, strict=False)):
        terms, offset = ["1", *("abc"[j] for j in used[i])], np.zeros(rows)
        if i < 2 and generator.uniform() < 0.12:
            size = 1.0 if link in ("log", "logit") else np.median(np.abs(LINKS[link][0](truth[i])))
            data[f"o{i}"] = offset = 0.1 * np.nan_to_num(size, nan=1) * generator.uniform(size=rows)
            terms.append(f"offset(o{i})")
            traits.append("offset")
        keywords[name] = f"{response * (i == 0)} ~ {' + '.join(terms)}"
        if link != KINDS[TWINS[family][0][i]][0]:
            keywords[f"{name}_link" if i else "link"] = link
            traits.append(f"{link} link")
        constant = [np.ones(rows)] * (not (i and family in BINARY))
        designs.append(np.array([*constant, *x.T[used[i]]]).reshape(-1, rows).T[sampled])
        offsets.append(offset[sampled])
    counted = (weights["freq_weights"] * weights["prob_weights"])[sampled]
    counted = counted / counted.mean() if "prob_weights" in keywords else counted
    ends = lower[sampled], upper[sampled]
    window = window and tuple(np.broadcast_to(end, rows)[sampled] for end in window)
    judge = Judge(
        family, links, designs, offsets, *ends, window, counted, weights["var_weights"][sampled]
    )
    truth = [each[sampled] for each in truth]
    return Problem(data[sampled], keywords | more | {"family": family}, judge, truth, traits)


def _regressors(generator, rows):
    draws = [
        generator.normal,
        generator.uniform,
        generator.lognormal,
        lambda size: generator.permutation(size) % 3 == 0,
    ]
    x = np.column_stack([draws[i](size=rows) for i in generator.integers(4, size=3)])
    return (x - x.mean(axis=0)) / x.std(axis=0)


def _parameters(generator, family, x, used):
    """Return each row's parameters, and the links to fit them by."""
    truth, links = [], []
    for kind, ends, columns in zip(TWINS[family][0], TYPICAL[family], used, strict=True):
        default, typical = KINDS[kind][0], np.exp(generator.uniform(*np.log(ends)))
        others = [name for name in list(LINKS)[:-1] if name != "logit" or typical < 0.6]
        fixed = family in BINARY or generator.uniform() < 0.7
        links.append(default if fixed else str(generator.choice(others)))
        # A link that keeps the parameter positive gets a truth that is so.
        forward, inverse, _ = LINKS["log" if kind == "real" and links[-1] != default else default]
        strength = generator.choice([0.1, 0.3, 0.6]) * (2 if family in BINARY and not truth else 1)
        slope = x[:, columns] @ generator.normal(0, strength, len(columns))
        truth.append(inverse(forward(typical) + np.clip(slope, -3, 3)))
    unit = 1.0
    if family in (*SHIFTED, "gamma", "exponential") and not {"logit", "softplus"} & set(links):
        unit = 10 ** generator.uniform(-6, 6)
    return [v * unit if i < 1 + (family in SHIFTED) else v for i, v in enumerate(truth)], links


def _weights(generator, family, rows):
    drawn = {
        "freq_weights": generator.integers(1, 6, rows).astype(float),
        "prob_weights": generator.lognormal(3, 0.6, rows),
        "var_weights": generator.lognormal(0, 0.6, rows),
    }
    allowed = list(drawn)[: 2 + (family in (*SHIFTED, "gamma"))]
    chosen = [str(generator.choice(allowed))] * (generator.uniform() < 0.3)
    weights = {name: values if name in chosen else np.ones(rows) for name, values in drawn.items()}
    return weights, {name: name for name in chosen}


def _contaminated(generator, family, trouble, x, y, columns):
    """Move up to a fifth of the responses far away, and for bad leverage a regressor with them."""
    bad = generator.uniform(size=len(y)) < generator.uniform(0.01, 0.2) * (trouble != "clean")
    size = generator.choice([-1, 1]) * generator.uniform(3, 10) + generator.normal(size=len(y))
    if family in SHIFTED:
        moved = y + size * y.std()
    elif family in BINARY:
        moved = 1 - y
    elif family == "beta":
        moved = 1 / (1 + (1 / y - 1) * np.exp(size / 2))
    else:
        moved = np.ceil(y * np.exp(size / 2)) if family in COUNTS else y * np.exp(size / 2)
    if trouble == "bad leverage" and columns:
        x = x.copy()
        x[bad, columns[0]] += generator.uniform(3, 8)
    y = np.where(bad, moved, y)
    return x, y.clip(1e-12, 1 - 1e-12) if family == "beta" else y


def _limits_of(family):
    if family in BINARY:
        return ["whole"]
    if family in COUNTS:
        return ["whole", "whole", "truncated"]
    return [*["whole"] * 3, "censored", "Surv", "Interval", "truncated", "truncated and censored"]


def _observed(generator, family, limits, y):
    """Return the response's columns and formula, the sampled rows, their bounds and keywords."""
    rows, keywords, columns, response = len(y), {}, {"y": y}, "y"
    sampled, lower, upper, window = np.ones(rows, bool), y.copy(), y.copy(), None

    def pair(name, low, high):
        """Draw limits at some quantiles: on one side or both, shared or per row."""
        sides, ends = [(1, 0), (0, 1), (1, 1)][generator.integers(3)], []
        per_row = generator.uniform() < 0.3
        for side, present, shares in zip(("left", "right"), sides, (low, high), strict=True):
            end = np.quantile(y, generator.uniform(*shares, rows if per_row else None))
            ends.append(end if present else None)
            if present and per_row:
                columns[f"{name}_{side}"] = end
        names = (f"{name}_{side}" for side in ("left", "right"))
        keywords[name] = tuple(n if n in columns else e for n, e in zip(names, ends, strict=True))
        return [
            default if e is None else e for e, default in zip(ends, (-np.inf, np.inf), strict=True)
        ]

    if "truncated" in limits:
        left, right = pair("truncate", (0.02, 0.2), (0.85, 0.98))
        sampled = (y > left) & (y < right)
        window = (np.floor(left), np.ceil(right) - 1) if family in COUNTS else (left, right)
    if "censored" in limits:
        left, right = pair("censor", (0.25, 0.5), (0.55, 0.8))
        lower = np.where(y <= left, -np.inf, np.where(y >= right, right, y))
        upper = np.where(y >= right, np.inf, np.where(y <= left, left, y))
    if limits == "Surv":
        end = np.quantile(y, generator.uniform(0.2, 1, rows))
        lower, upper = np.minimum(y, end), np.where(y <= end, y, np.inf)
        columns, response = {"time": lower, "event": lower == upper}, "Surv(time, event)"
    if limits == "Interval":
        cuts = np.quantile(y, np.linspace(0, 1, generator.integers(4, 12))[1:-1])
        cuts, place = np.r_[-np.inf, cuts, np.inf], np.searchsorted(cuts, y)
        exact = generator.uniform(size=rows) < generator.choice([0, 0.5])
        lower, upper = np.where(exact, y, cuts[place]), np.where(exact, y, cuts[place + 1])
        columns, response = {"low": lower, "high": upper}, "Interval(low, high)"
    if window:
        lower, upper = np.maximum(lower, window[0]), np.minimum(upper, window[1])
    return columns, response, sampled, lower, upper, window, keywords
