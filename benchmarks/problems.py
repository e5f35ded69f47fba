"""Seeded random regressions over every model, link, limit, weight and offset."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from judge import Judge
from limits import observed
from models import LINKS, MODELS

REGRESSORS = ["a", "b", "c"]


@dataclass
class Problem:
    """The call that fits a problem, its judge, and the parameters that drew it.

    `change` turns the package's coefficients, which name its columns, into the judge's.
    """

    data: pd.DataFrame
    keywords: dict
    judge: Judge
    change: pd.DataFrame
    truth: list
    traits: list

    def starts(self, generator, count):
        """Return the truth, constant parameters, and points scattered about both."""
        judge = self.judge
        varying = [link.forward(value) for link, value in zip(judge.links, self.truth, strict=True)]
        constant = [np.full(len(each), np.nanmedian(each)) for each in varying]
        varying = np.where(np.isfinite(varying), varying, constant)
        # With a free shape at zero, a support that moves with it holds every outlier.
        for values, each in zip(constant, judge.parameters, strict=True):
            values *= not (each.equation == "shape" and np.isfinite(each.regular[0]))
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


@dataclass
class Equation:
    """A parameter under the link to fit it by, its regressors, and its true value in each row."""

    parameter: object
    used: list
    truth: np.ndarray


def problem(name, seed):
    """Draw one problem. Regressors reach the package in wild units, and the judge standardised."""
    model, generator = MODELS[name], np.random.default_rng(seed)
    rows = int(np.exp(generator.uniform(np.log(20), np.log(model.most_rows))))
    x = _regressors(generator, rows)
    equations = _equations(generator, model, x)
    weights, weighted = _weights(generator, model, rows)
    trials = _trials(generator, model, rows)
    roots = {"scale": np.sqrt(weights["var_weights"])}
    truth = [each.truth / roots.get(each.parameter.equation, 1) for each in equations]
    y = model.twin.rvs(*truth, *trials, random_state=generator).astype(float)
    trouble = str(generator.choice(["clean", "outliers", "bad leverage"], p=[0.6, 0.2, 0.2]))
    x, y = _contaminated(generator, model, trouble, x, y, trials, equations[0].used)
    if model.outcome == "ordered":
        y, equations = _merged(generator, y, equations)
    limits = str(generator.choice(model.limits))
    columns, response, sampled, lower, upper, window, keywords = observed(
        generator, model, limits, y
    )
    wild, change = _wild_units(generator, x, equations)
    data = wild.assign(**columns, **{each: weights[each] for each in weighted}, seen=~np.isnan(y))
    keywords |= {"family": model.family} | {each: each for each in weighted}
    if model.most_trials > 1:
        data["n"], keywords["trials"] = trials[0], "n"
    designs, offsets = [], []
    for equation, default in zip(equations, model.parameters, strict=False):
        parameter, name = equation.parameter, equation.parameter.equation
        design = np.c_[np.ones((rows, int(parameter.intercept))), x[:, equation.used]]
        terms, offset = ["1", *(REGRESSORS[j] for j in equation.used)], np.zeros(rows)
        if len(parameter.terms) > 1:
            if generator.uniform() < 0.12:
                data[f"{name}_offset"] = offset = _offset(generator, equation)
                terms.append(f"offset({name}_offset)")
            left = {"formula": response, "select": "seen"}.get(name, "")
            keywords[name] = f"{left} ~ {' + '.join(terms)}"
        if parameter.link != default.link:
            keywords["link" if name == "formula" else f"{name}_link"] = parameter.link
        if name in ("formula", "scale"):
            # An unselected row must not bound these parameters, so it repeats a selected one.
            like = np.where(data.seen, np.arange(rows), data.seen.argmax())
            design, offset = design[like], offset[like]
        designs.append(design[sampled])
        offsets.append(offset[sampled])
    counted = (weights["freq_weights"] * weights["prob_weights"])[sampled]
    judge = Judge(
        model.twin,
        [each.parameter for each in equations],
        designs,
        offsets,
        lower[sampled],
        upper[sampled],
        weights=counted / counted.mean() if "prob_weights" in weighted else counted,
        var_weights=weights["var_weights"][sampled],
        window=window and tuple(np.broadcast_to(end, rows)[sampled] for end in window),
        constants=tuple(each[sampled] for each in trials),
    )
    truth = [each.truth[sampled] for each in equations]
    return Problem(data[sampled], keywords, judge, change, truth, [limits, trouble])


def _regressors(generator, rows):
    draws = [
        generator.normal,
        generator.uniform,
        generator.lognormal,
        lambda size: generator.permutation(size) % 3 == 0,
    ]
    x = np.column_stack([draws[i](size=rows) for i in generator.integers(4, size=3)])
    return (x - x.mean(axis=0)) / x.std(axis=0)


def _equations(generator, model, x):
    equations = []
    for parameter in model.parameters:
        used = list(
            generator.permutation(3)[: generator.choice(len(parameter.terms), p=parameter.terms)]
        )
        if parameter.typical[0] > 0:
            typical = np.exp(generator.uniform(*np.log(parameter.typical)))
        else:
            typical = generator.uniform(*parameter.typical)
        link, drawn_by = parameter.link, parameter.links[parameter.link]
        if generator.uniform() < (0.7 if model.outcome == "successes" and not equations else 0.3):
            # The link must reach well past the typical value.
            fitting = (
                n for n, each in parameter.links.items() if np.isfinite(each.forward(typical + 0.4))
            )
            link = str(generator.choice(list(fitting)))
        if parameter.by_scale and link != parameter.link:
            drawn_by = LINKS["log"]  # a link that keeps a location positive gets a truth that is so
        strength = generator.choice([0.1, 0.3, 0.6]) * parameter.strength
        slope = np.clip(x[:, used] @ generator.normal(0, strength, len(used)), -3, 3)
        truth = drawn_by.inverse(drawn_by.forward(typical) + slope)
        equations.append(Equation(replace(parameter, link=link), used, truth))
    if not {"logit", "softplus"} & {each.parameter.link for each in equations}:
        unit = 10 ** generator.uniform(-6, 6)
        for each in equations:
            each.truth = each.truth * unit**each.parameter.power
    return equations


def _offset(generator, equation):
    parameter, size = equation.parameter, 1.0
    if parameter.link not in ("log", "logit") and (parameter.power or len(parameter.links) > 1):
        size = np.median(np.abs(parameter.links[parameter.link].forward(equation.truth)))
    return 0.1 * np.nan_to_num(size, nan=1) * generator.uniform(size=len(equation.truth))


def _weights(generator, model, rows):
    drawn = {
        "freq_weights": generator.integers(1, 6, rows).astype(float),
        "prob_weights": generator.lognormal(3, 0.6, rows),
        "var_weights": generator.lognormal(0, 0.6, rows),
    }
    allowed = list(drawn)[: 2 + model.var_weights]
    chosen = [str(generator.choice(allowed))] * (generator.uniform() < 0.3)
    return {name: each if name in chosen else np.ones(rows) for name, each in drawn.items()}, chosen


def _trials(generator, model, rows):
    """Return the twin's constants: the trials, equal or not, if the model has any."""
    if model.most_trials <= 1:
        return [np.ones(rows)] * model.most_trials
    most = int(np.exp(generator.uniform(np.log(4), np.log(model.most_trials))))
    return [generator.integers(generator.choice([1, most]), most + 1, rows).astype(float)]


def _contaminated(generator, model, trouble, x, y, trials, columns):
    """Move up to a fifth of the responses far away, and for bad leverage a regressor with them."""
    bad = generator.uniform(size=len(y)) < generator.uniform(0.01, 0.2) * (trouble != "clean")
    size = generator.choice([-1, 1]) * generator.uniform(3, 10) + generator.normal(size=len(y))
    moved = {
        "real": lambda: y + size * np.nanstd(y),
        "positive": lambda: y * np.exp(size / 2),
        "count": lambda: np.ceil(y * np.exp(size / 2)),
        "share": lambda: 1 / (1 + (1 / y - 1) * np.exp(size / 2)),
        "successes": lambda: trials[0] - y,
        "ordered": lambda: y.max() - y,
    }[model.outcome]()
    if trouble == "bad leverage" and columns:
        x = x.copy()
        x[bad, columns[0]] += generator.uniform(3, 8)
    y = np.where(bad, moved, y)
    if model.outcome == "share":
        y = np.where((y == 0) & (len(model.parameters) > 2), 0, y.clip(1e-12, 1 - 1e-12))
    return x, y


def _merged(generator, y, equations):
    """Merge some ordered categories. Return those that occur as 0, 1, ..., with their cutpoints."""
    cuts = equations[2:]
    tops = np.flatnonzero(np.r_[generator.uniform(size=len(cuts)) < 0.75, True])
    present, codes = np.unique(tops[np.searchsorted(tops, y)], return_inverse=True)
    return codes.astype(float), [*equations[:2], *(cuts[j] for j in present[:-1])]


def _wild_units(generator, x, equations):
    """Return the regressors in other origins and units, and `Problem.change` for them."""
    shifts = generator.normal(size=3) * 10 ** generator.uniform(-1, 4, 3)
    units = 10 ** generator.uniform(-8, 8, 3)
    # Nothing absorbs a shift in a scale that has no intercept.
    for each in equations[1:]:
        shifts[each.used] *= each.parameter.intercept
    names, slopes, cuts = [], [], []
    for each in equations:
        name = each.parameter.equation
        if name == "cut":
            cuts.append(f"cut_{len(cuts) + 1}")
            continue
        prefix = {"formula": "", "hurdle": "zero_"}.get(name, f"{name}_")
        intercept = [f"{prefix}Intercept"] * each.parameter.intercept
        names += intercept + [prefix + REGRESSORS[j] for j in each.used]
        slopes += [(prefix + REGRESSORS[j], j, intercept) for j in each.used]
    change = pd.DataFrame(np.eye(len(names + cuts)), names + cuts, names + cuts)
    for name, j, intercept in slopes:
        change.loc[name, name] = units[j]
        change.loc[intercept or cuts, name] = shifts[j] * units[j] * (1 if intercept else -1)
    return pd.DataFrame((x + shifts) * units, columns=REGRESSORS), change
