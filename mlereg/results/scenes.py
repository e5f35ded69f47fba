"""What an average is taken over: quantities, rows, groups of those, and values that are set."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.design.new_rows import NewRows
from mlereg.errors import DataError, counted, listing
from mlereg.frames.columns import Table
from mlereg.prediction.effects import Scenario
from mlereg.prediction.quantities import Cell, Quantity
from mlereg.prediction.variables import Variable, find_variable, variables_of
from mlereg.results.predictions import fitted_labels, on_rows, per_row, rows_for
from mlereg.results.regression_record import RegressionFit


@dataclass(frozen=True)
class Scene:
    """One or more `quantities`, on the fitted rows or on `new` ones."""

    fit: RegressionFit
    quantities: dict[Cell, Quantity]
    rows: NewRows
    new: Any
    settings: Mapping[str, Any]

    @classmethod
    def of(
        cls, fit: RegressionFit, which: Any, q: Any, y: Any, latent: bool, effects: str, at: Any
    ) -> Scene:
        """Read ``at=``: None, a dict of values for some variables, or a table of rows."""
        design, new = fit.spec.design, None if isinstance(at, Mapping) else at
        quantities = Quantity.listed(design, which, q, y, latent, effects)
        needs = next(iter(quantities.values())).needs
        needs = replace(needs, equations=design.every_equation, limits=not latent, weights=True)
        rows = rows_for(fit.spec, new, needs, {})
        quantities = {key: per_row(each, fit.spec, new, rows) for key, each in quantities.items()}
        return cls(fit, quantities, rows, new, at if isinstance(at, Mapping) else {})

    @property
    def quantity(self) -> Quantity:
        return next(iter(self.quantities.values()))

    @property
    def seen(self) -> Table:
        """The fitted rows' variables, or where those are not at hand, these rows'."""
        return (
            self.rows.table if self.fit.spec.sample.table is None else self.fit.spec.own_rows.table
        )

    @property
    def variables(self) -> dict[str, Variable]:
        return variables_of(self.fit.spec.design, self.seen)

    @property
    def nobs(self) -> float:
        weighted = self.fit.spec.weighting == "freq_weights"
        return self.rows.block.row_weights.sum() if weighted else len(self.rows.block)

    def scenario(self, values: Mapping[str, Any]) -> Scenario:
        """Resolve values for some variables: one, one per row, or a function of the column."""
        variables = self.variables
        return [
            (
                find_variable(variables, name),
                on_rows(x, name, self.fit.spec, self.new, self.rows) if np.ndim(x) else x,
            )
            for name, x in values.items()
        ]

    def cells(self, by: Any) -> Iterator[tuple[Cell, Quantity, NewRows, Array | slice, Scenario]]:
        """Yield each combination, with its rows, their positions among all, and what is set."""
        lists = {k: list(x) if np.ndim(x) else [x] for k, x in self.settings.items()}
        if empty := [name for name, values in lists.items() if not values]:
            raise DataError(f"at= gives no value for {listing(empty)}.")
        groups = [(key, self._some(places), places) for key, places in self._groups(by).items()]
        for (first, quantity), values in product(self.quantities.items(), product(*lists.values())):
            chosen = dict(zip(lists, values, strict=True))
            named = tuple((k, getattr(x, "__name__", x)) for k, x in chosen.items())
            for last, rows, places in groups:
                yield (
                    (*first, *named, *last),
                    quantity.on(places),
                    rows,
                    places,
                    self.scenario(chosen),
                )

    def _some(self, places: Array | slice) -> NewRows:
        return NewRows(
            table := self.rows.table.take(places), self.rows.block.take(places), table.index
        )

    def _groups(self, by: Any) -> dict[Cell, Array | slice]:
        if by is None:
            return {(): slice(None)}
        several = (
            isinstance(by, list | tuple)
            and all(isinstance(each, str) for each in by)
            and len(by) != len(self.rows.block)
        )
        ways = list(by) if several else [by]
        labels = [self._labels(each) for each in ways]
        found = labels[0].groupby(labels, observed=True).indices
        names = [
            each if isinstance(each, str) else getattr(each, "name", None) or "by" for each in ways
        ]
        return {
            tuple(zip(names, key if ways[1:] else [key], strict=True)): rows
            for key, rows in found.items()
        }

    def _labels(self, by: Any) -> pd.Series:
        if self.new is None:
            return fitted_labels(self.fit.spec, by, self.rows)
        labels = pd.Series(on_rows(by, "by", self.fit.spec, self.new, self.rows).array)
        if missing := labels.isna().sum():
            raise DataError(f"by is missing in {counted(missing)}.")
        return labels
