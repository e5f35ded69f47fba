"""Settle a response that comes in categories: two of them, or several in order."""

from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from mlereg.design.response import SUCCESSES
from mlereg.errors import DataError, listing
from mlereg.families.base import Family
from mlereg.families.catalogue.ordered import MOST_CATEGORIES
from mlereg.families.variants import vary
from mlereg.formula.factors import Factor
from mlereg.formula.levels import Tally, refuse_disguised_numbers


def settle_response(response: Factor, family: Family, shape: Tally | int) -> Family:
    """Give the response its levels, and return the family as they make it."""
    name = response.code
    if family.support.categories and response.gives_bounds:
        raise DataError(f"{name} needs a continuous family, such as the normal.")
    if not isinstance(shape, Tally):
        if shape != 1:
            hint = f" {SUCCESSES}." if family.support.binary else ""
            raise DataError(f"The response {name} has {shape} columns, and must have one.{hint}")
        return family
    if family.support.categories:
        return _in_order(response, family, shape)
    if shape.labels.levels == [False, True]:
        response.levels = [False, True]
        return family
    present = [shape.labels.levels[i] for i in np.flatnonzero(shape.counts)]
    if not family.support.binary:
        refuse_disguised_numbers(name, shape.labels, shape.counts)
        raise DataError(
            f"The response {name} holds labels ({listing(present, 3)}), but the {family.name} "
            "family needs numbers. Convert it with pd.to_numeric; or use family='probit' or "
            "family='logit' for two outcomes, and family='ordered_probit' for several in order."
        )
    response.levels = shape.settle(name, shape.labels.intended)
    if len(present) != 2:
        raise DataError(
            f"The {family.name} family needs two outcomes, but {name} holds {listing(present)}. "
            f"Write a condition, as in I({name} == {present[-1]!r}) ~ x, or if they have an order, "
            "use family='ordered_probit'."
        )
    return family


def _in_order(response: Factor, family: Family, tally: Tally) -> Family:
    name, labels = response.code, tally.labels
    counts: dict[Any, int] = {
        labels.levels[i]: int(tally.counts[i]) for i in np.flatnonzero(tally.counts)
    }
    if not 2 <= len(counts) <= MOST_CATEGORIES:
        remedy = (
            "Merge some, or use a continuous family" if len(counts) > 1 else "Check any subset="
        )
        raise DataError(
            f"The {family.name} family needs 2 to {MOST_CATEGORIES} categories, but {name} has "
            f"{len(counts):,} ({listing(counts, 3)}). {remedy}."
        )
    numbers, declared = all(isinstance(x, Real) for x in counts), labels.ordered and labels.declared
    if not (numbers or declared):
        refuse_disguised_numbers(name, labels, tally.counts)
        raise DataError(
            f"The response {name} holds labels ({listing(counts, 3)}) without an order. Give them "
            f"one, as in pd.Categorical(data[{name!r}], [lowest, ..., highest], ordered=True)."
        )
    levels = tally.settle(name, asked=True) if declared else sorted(counts)
    if numbers and all(low < high for low, high in pairwise(levels)):
        values = list(map(float, levels))
    else:
        values, response.levels = list(map(float, range(1, len(levels) + 1))), levels
    return vary(family, categories=(values, [counts[level] for level in levels]))
