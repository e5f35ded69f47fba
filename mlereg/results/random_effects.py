"""A fit's variance components and random effects, as tables."""

import numpy as np
import pandas as pd
from scipy import sparse

from mlereg.derivatives import Array
from mlereg.errors import DataError, NotApplicableError, nearest
from mlereg.inference.wald import critical_value
from mlereg.results.mixed_record import MixedFit
from mlereg.results.record import Fit


def as_mixed(fit: Fit, what: str) -> MixedFit:
    if not isinstance(fit, MixedFit):
        raise NotApplicableError(f"{what} needs a model with random effects, such as (1 | g).")
    return fit


def variance_components(fit: Fit) -> pd.DataFrame:
    """The random effects' standard deviations and correlations, with 95% intervals.

    One that is at a boundary has no standard error; ``conf_int(method="profile")`` takes its name.
    """
    mixed = as_mixed(fit, "variance_components")
    own, (lower, upper) = mixed.components, mixed.intervals(0.05)[mixed.components].T
    columns = {"estimate": mixed.component_values, "se": mixed.errors[own]}
    return pd.DataFrame(columns | {"ci_lower": lower, "ci_upper": upper}, mixed.index[own])


def random_effects(fit: Fit) -> dict[str, pd.DataFrame]:
    """For each grouping, its levels' likeliest effects, with a column for each effect."""
    mixed = as_mixed(fit, "random_effects")
    return _by_grouping(mixed, _combinations(mixed) @ mixed.effects.values)


def random_effects_se(fit: Fit) -> dict[str, pd.DataFrame]:
    """The standard deviations of `random_effects`, given the data and the estimates."""
    mixed = as_mixed(fit, "random_effects_se")
    return _by_grouping(mixed, np.sqrt(mixed.effects.covariances([_combinations(mixed)])[0, 0]))


def _combinations(fit: MixedFit) -> sparse.csr_array:
    """Return the matrix that takes all u to the effects themselves."""
    structure, loadings = fit.random.structure, fit.effects.loadings
    parts = (
        sparse.kron(
            loadings[np.ix_(own, own)],
            sparse.eye_array(structure.sizes[structure.groupings[own[0]]]),
        )
        for own in structure.blocks
    )
    return sparse.block_diag(list(parts), "csr")


def _by_grouping(fit: MixedFit, values: Array) -> dict[str, pd.DataFrame]:
    random, tables = fit.random, {}
    effects = list(
        zip(random.effect_names, random.structure.groupings, random.structure.spans, strict=True)
    )
    for i, grouping in enumerate(random.groupings):
        columns = {name: values[span] for name, f, span in effects if f == i}
        tables[grouping.name] = pd.DataFrame(columns, grouping.named_levels)
    return tables


def levels_with_intervals(
    fit: Fit, grouping: str | None, alpha: float
) -> tuple[str, pd.DataFrame, pd.DataFrame]:
    """Return a grouping's name, its effects, and their intervals' half widths."""
    tables = random_effects(fit)
    name = next(iter(tables)) if grouping is None else grouping
    if name not in tables:
        raise DataError(f"{name!r} has no random effects. {nearest(name, tables)}")
    return name, tables[name], random_effects_se(fit)[name] * critical_value(alpha, None)
