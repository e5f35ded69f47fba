"""Three estimators with closed forms, found again by `maximize`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mlereg.handwritten.api import maximize
from mlereg.replicate.verdicts import Check, Section

_SIZE = 500


def closed_forms() -> Iterator[Section]:
    """Compare each estimate and its standard error with the textbook's, on seeded samples."""
    generator, root_n = np.random.default_rng(1992), np.sqrt(_SIZE)

    waits = generator.exponential(1 / 2.5, _SIZE)
    fit, rate = maximize(lambda p: np.log(p[0]) - p[0] * waits, {"rate": 1.0}), 1 / waits.mean()
    yield _section("Exponential rate, 1 / mean", fit, "rate", rate, rate / root_n)

    trials = generator.geometric(0.3, _SIZE)
    fit = maximize(
        lambda p: np.log(p[0]) + (trials - 1) * np.log1p(-p[0]), {"p": 0.5}, bounds={"p": (0, 1)}
    )
    chance = 1 / trials.mean()
    yield _section(
        "Geometric probability, 1 / mean", fit, "p", chance, chance * np.sqrt(1 - chance) / root_n
    )

    y = generator.normal(10, 2, _SIZE)
    fit = maximize(
        lambda p: -0.5 * (np.log(2 * np.pi * p[1]) + (y - p[0]) ** 2 / p[1]),
        {"mean": 1.0, "variance": 1.0},
    )
    yield _section(
        "Normal variance, with divisor n", fit, "variance", y.var(), y.var() * np.sqrt(2) / root_n
    )


def _section(title: str, fit: Any, name: str, estimate: float, se: float) -> Section:
    checks = [
        Check.estimate(name, f"{estimate:.7f}", fit.params[name], se),
        Check.relative("  its SE", f"{se:.9f}", fit.bse[name], 1e-5),
    ]
    return Section(title, "closed form", checks)
