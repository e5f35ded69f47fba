"""Judge the response on all fitted rows together, wherever they are held."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.arguments import CENSOR, TRUNCATE
from mlereg.design.design import Design
from mlereg.errors import DataError, counted, warn
from mlereg.families.base import TRIALS, ZERO
from mlereg.likelihood.block import Block, Rows

# How many of the values next to a truncation limit show what ties are usual.
_NEIGHBOURS = 5


def review_response(design: Design, rows: Rows) -> tuple[float, ...]:
    """Refuse a response that belies its model; count those left-, right- and interval-censored."""
    name, bounded = design.response.code, design.response.gives_bounds
    mistakable = design.family.sounds_binary and not bounded
    if mistakable and rows.total(lambda block: np.isin(block.outcome.y, (0, 1)).all(), min):
        raise DataError(
            f"{name} holds only 0 and 1, but family='logistic' is a continuous regression with "
            "logistic errors. For logistic regression, write family='logit'."
        )
    if TRIALS in design.arguments:
        _require_trials(
            design, rows.total(lambda block: np.max(block.outcome.constants[TRIALS]), max)
        )
    for key in TRUNCATE:
        if key in design.arguments and not design.family.support.discrete:
            _refuse_pile(design, key, rows)
    if not (bounded or design.arguments.keys() & set(CENSOR)):
        return 0.0, 0.0, 0.0
    kinds, limited, reached = np.split(rows.total(partial(_count_censored, design)), [3, 5])
    idle = [_limit(design, key) for i, key in enumerate(CENSOR) if limited[i] and not reached[i]]
    if idle:
        warn(
            f"censor= censors no row at {' or at '.join(idle)}: {name} never reaches it. Check "
            "that the limit is in the response's units, or write None for no limit."
        )
    return tuple(kinds.tolist())


def _require_trials(design: Design, most: float) -> None:
    # One trial tells only a probability, and so no parameter that has a level of its own.
    others = [each.meaning for each in design.family.parameters[1:] if each.intercept]
    if most < 1 + bool(others):
        lacks = f"the {others[0]}. Use family='binomial' alone" if most else "anything"
        raise DataError(f"trials= is at most {most:g}, which says nothing of {lacks}.")


def count_apart(design: Design, rows: Rows, size: float, left_censored: float) -> float:
    """Count the observations that are unselected, or zeros that an equation models."""
    family, name = design.family, design.response.code
    if not (design.selection or ZERO in family.equations):
        return 0.0

    def count(block: Block) -> float:
        y = block.outcome.y
        return float(
            _frequencies(design, block)[np.isnan(y) | (y == 0) & (not design.selection)].sum()
        )

    apart = rows.total(count)
    if design.selection and not apart:
        raise DataError(
            f"{design.selection.indicator.code} is 1 in every fitted row, so there is no selection "
            "to model. Keep the unselected rows, which need only the variables of select=."
        )
    # Without zeros, an inflation is merely at its limit.
    if not (apart or left_censored or family.parameter(ZERO).limit):
        remedy = ", and use truncate=(0, None) if none could occur" * family.support.discrete
        raise DataError(f"{name} has no zeros to model. Drop zero= or hurdle={remedy}.")
    if not design.selection and np.isclose(apart, size, rtol=1e-12):
        raise DataError(f"{name} is 0 in every fitted row. Check its coding, and any subset=.")
    return apart


def _limit(design: Design, key: str) -> str:
    given = design.arguments[key]
    return f"its {key.split()[1]} limit" + ("" if given is None else f" {given!r}")


def _frequencies(design: Design, block: Block) -> Array:
    return block.row_weights if design.weighting == "freq_weights" else np.ones(len(block))


def _refuse_pile(design: Design, key: str, rows: Rows) -> None:
    """Refuse more values on a truncation limit than the data's rounding explains."""
    on_limit = rows.total(partial(_ties, design, key, 0))[0.0]
    if on_limit <= 2:  # no pile by the rule below, whatever is usual
        return
    ties = rows.total(partial(_ties, design, key, _NEIGHBOURS))
    usual = max([1, *(ties[gap] for gap in sorted(ties)[1 : _NEIGHBOURS + 1])])
    # Twice as many allows for a steep density, and the root for chance.
    if on_limit > 2 * usual + 2 * np.sqrt(usual - 1):
        name, sign = design.response.code, ">" if key == TRUNCATE[0] else "<"
        limit = "limit" if design.arguments[key] is None else design.arguments[key]
        example = f", as in subset='{name} {sign} {limit}'" if design.response.bare else ""
        raise DataError(
            f"truncate= allows no pile at {_limit(design, key)}, but {name} equals it in "
            f"{counted(on_limit)}. If they stand for values beyond it, use censor= instead. "
            f"To fit the other rows alone, leave these out with subset={example}."
        )


def _ties(design: Design, key: str, neighbours: int, block: Block) -> Counter[Any]:
    """Count the observations on the limit and at the nearest distances from it."""
    outcome = block.outcome
    limit: Any = design.arguments[key]
    if not isinstance(limit, float):
        limit = outcome.truncate_left if key == TRUNCATE[0] else outcome.truncate_right
    gaps = np.abs(outcome.y - limit)
    chosen = outcome.exact & (np.isfinite(gaps) if neighbours else gaps == 0)
    # Equal distances from different limits differ in their last digits.
    fractions, exponents = np.frexp(gaps[chosen])
    distinct, codes = np.unique(np.ldexp(fractions.round(6), exponents), return_inverse=True)
    counts = np.bincount(codes, _frequencies(design, block)[chosen])
    return Counter(dict(zip(distinct[: neighbours + 1], counts, strict=False)))


def _count_censored(design: Design, block: Block) -> Array:
    """Count each kind of censoring; then flag the sides that have a limit, and that reach it."""
    outcome, counts = block.outcome, np.zeros(7)
    if outcome.censor_left is not None:
        counts[3] = np.isfinite(outcome.censor_left).any()
        counts[4] = np.isfinite(outcome.censor_right).any()
    if outcome.lower is None:
        return counts
    floor = -np.inf if outcome.truncate_left is None else outcome.truncate_left
    ceiling = np.inf if outcome.truncate_right is None else outcome.truncate_right
    right = ~outcome.exact & (outcome.upper >= ceiling)
    left = ~outcome.exact & ~right & (outcome.lower <= floor)
    within = ~(outcome.exact | left | right)
    counts[:3] = np.array([left, right, within]) @ _frequencies(design, block)
    if outcome.censor_left is not None:
        counts[5] = (~outcome.exact & (outcome.upper <= outcome.censor_left)).any()
        counts[6] = (~outcome.exact & (outcome.lower >= outcome.censor_right)).any()
    return counts
