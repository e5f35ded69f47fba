"""Known answers found again by `maximize`: three closed forms, and the turnout fits."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.handwritten.api import maximize
from mlereg.replicate.printed import MAXLIK
from mlereg.replicate.turnout import model_of
from mlereg.replicate.verdicts import Check, Section

_SIZE = 500


def closed_forms() -> Iterator[Section]:
    """Compare each estimate and its standard error with the textbook's, on seeded samples."""
    generator, root_n = np.random.default_rng(1992), np.sqrt(_SIZE)
    section = partial(Section, source="closed form")

    waits = generator.exponential(1 / 2.5, _SIZE)
    fit, rate = maximize(lambda p: np.log(p[0]) - p[0] * waits, {"rate": 1.0}), 1 / waits.mean()
    yield section("Exponential rate, 1 / mean", checks=_exact(fit, "rate", rate, rate / root_n))

    trials = generator.geometric(0.3, _SIZE)
    start, bounds = {"p": 0.5}, {"p": (0, 1)}
    fit = maximize(lambda p: np.log(p[0]) + (trials - 1) * np.log1p(-p[0]), start, bounds=bounds)
    chance = 1 / trials.mean()
    se = chance * np.sqrt(1 - chance) / root_n
    yield section("Geometric probability, 1 / mean", checks=_exact(fit, "p", chance, se))

    y = generator.normal(10, 2, _SIZE)
    start = {"mean": 1.0, "variance": 1.0}
    fit = maximize(lambda p: -0.5 * (np.log(2 * np.pi * p[1]) + (y - p[0]) ** 2 / p[1]), start)
    se = y.var() * np.sqrt(2) / root_n
    yield section("Normal variance, with divisor n", checks=_exact(fit, "variance", y.var(), se))


def normal_loglike(params: Array, y: Array, location: Array, scale: Array) -> Array:
    """Return each row's normal log density, with a mean and a sigma that are both linear."""
    mean, sigma = location @ params[: location.shape[1]], scale @ params[location.shape[1] :]
    return -np.log(sigma) - 0.5 * ((y - mean) / sigma) ** 2 - 0.5 * np.log(2 * np.pi)


def by_hand(data: pd.DataFrame) -> Iterator[Section]:
    """Maximise the turnout likelihoods with `maximize`, from starts of all ones."""
    for number, printed in MAXLIK.items():
        model = model_of(printed, data)
        exact, arrays = model.fit(), (model.endog, model.exog, model.exog_scale)
        fit = maximize(normal_loglike, dict.fromkeys(model.exog_names, 1.0), args=arrays)
        checks = [Check.to_digits("logLik", f"{exact.llf:.5f}", fit.llf)]
        for name, se in exact.bse.items():
            checks += _exact(fit, name, exact.params[name], se)
        yield Section(f"Fit {number} written by hand, from all ones", "formula fit", checks)


def _exact(fit: Any, name: str, estimate: float, se: float) -> list[Check]:
    return [
        Check.estimate(name, f"{estimate:.7f}", fit.params[name], se),
        Check.relative("  its SE", f"{se:.9f}", fit.bse[name], 1e-5),
    ]
