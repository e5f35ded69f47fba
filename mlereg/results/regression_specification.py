"""What a regression is, before it is fitted: its rows, design and likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from mlereg import storage
from mlereg.derivatives import Array
from mlereg.design.design import Design
from mlereg.design.new_rows import NewRows, described_rows
from mlereg.design.sample import Sample
from mlereg.errors import NotApplicableError
from mlereg.estimation.within import with_effects
from mlereg.families.base import LOCATION
from mlereg.families.linked import LinkedFamily
from mlereg.frames.alignment import Alignment, ways_of
from mlereg.frames.columns import Table
from mlereg.inference.sandwich import Clustering, Clusters
from mlereg.inference.survey import in_memory_survey
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.profiled import Profiled
from mlereg.likelihood.rank import spans_constant
from mlereg.results.record import Specification
lazy from mlereg.partitioned.clusters import PartitionClusters, partition_survey


@dataclass(frozen=True, eq=False)
class RegressionSpecification(Specification):
    """See `Specification`.

    Attributes
    ----------
    exog_equation
        The equation that a lone matrix ``exog`` belongs to.
    saved_constant
        `k_constant`, for when the rows that tell it are gone.
    """

    sample: Sample
    linked: LinkedFamily
    exog_equation: str = LOCATION
    saved_constant: int | None = None

    @property
    def design(self) -> Design:
        return self.sample.design

    all_names = property(
        lambda self: [*self.design.names, *(self.design.random.names if self.design.random else ())]
    )
    response = property(lambda self: self.design.response.code)
    weighting = property(lambda self: self.design.weighting)
    pseudo = property(lambda self: self.design.pseudo)
    row_labels = property(lambda self: None if self.sample.table is None else self.table.index)

    @cached_property
    def shown(self) -> Array:  # type: ignore[override]
        hidden = [i for term in self.design.smooths for i in term.positions]
        return np.delete(np.arange(len(self.design.names)), hidden)

    names = property(lambda self: [self.design.names[i] for i in self.shown])
    terms = property(lambda self: np.array(self.design.terms, object)[self.shown].tolist())

    @property
    def nobs(self) -> float:  # type: ignore[override]
        return int(self.sample.size) if self.sample.size.is_integer() else self.sample.size

    @cached_property
    def k_constant(self) -> int:  # type: ignore[override]
        if self.saved_constant is not None:
            return self.saved_constant
        own = self.design.equation(LOCATION)
        if any(not piece.factors for piece in own.pieces):
            return int(self.design.family.parameter(LOCATION).intercept)
        return int(spans_constant(self.likelihood, self.design.family.position(LOCATION)))

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.linked, self.sample.bases)

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The positions of each equation's coefficients."""
        return dict(zip(self.design.family.equations, self.layout.spans, strict=True))

    def positions(self, equation: str) -> range:
        """Return `spans` as a range, which is empty for an equation that the family lacks."""
        return range(self.layout.width)[self.spans.get(equation, slice(0))]

    @property
    def plain_likelihood(self) -> Likelihood:
        """The rows' likelihood without any fixed effects."""
        sample = self.sample
        if sample.rows is None:
            raise NotApplicableError("This needs the fitted rows, which were removed or not saved.")
        return Likelihood(sample.rows, self.layout, sample.count, sample.size)

    @cached_property
    def _profiled(self) -> Profiled:
        return with_effects(self.plain_likelihood, self.design.absorbed)

    @property
    def likelihood(self) -> Likelihood:
        if not self.design.groupings:
            return self.plain_likelihood
        return replace(self._profiled, known=list(self._profiled.known))  # each fit starts afresh

    def effects_in(self, equation: str) -> int:
        """Return how many fixed effects are estimated in an equation."""
        family, absorbed = self.design.family, self.design.absorbed
        return (
            int(absorbed.only(family.position(equation)).free.sum())
            if equation in family.equations
            else 0
        )

    @property
    def block(self) -> Block:
        """The fitted rows, where they are in memory."""
        rows = self.plain_likelihood.rows
        if not isinstance(rows, Block):
            raise NotApplicableError(
                "This would bring every row of the Dask frame into memory. Pass a pandas frame "
                "of the rows wanted, such as data.sample(frac=0.01).compute(), where the method "
                "takes one; predict() also takes a Dask frame."
            )
        return rows

    @property
    def table(self) -> Table:
        """The variables of `block`, which refuses where there are none."""
        assert self.block is not None
        assert self.sample.table is not None
        return self.sample.table

    @cached_property
    def own_rows(self) -> NewRows:
        """The fitted rows, as predictions read them."""
        if self.design.selection is not None:
            return described_rows(self.design, self.table)
        block = self.block
        if self.design.response.gives_bounds and block.outcome.truncate_left is not None:
            # Predictions describe the whole lifetime, whenever Surv says that a row entered.
            limits = self.design.limits(self.table)
            left, right = limits.truncate_left, limits.truncate_right
            block = replace(
                block, outcome=replace(block.outcome, truncate_left=left, truncate_right=right)
            )
        return NewRows(self.table, block, self.table.index)

    def clusters(self, groups: object) -> Clustering:
        rows, ways = self.plain_likelihood.rows, ways_of(groups)
        if self.sample.table is None:
            return PartitionClusters.of(rows, ways)
        return Clusters.of([self.sample.alignment.series(way, "groups") for way in ways])

    def survey(self, given: Mapping[str, object]) -> Clustering:
        sample, rows = self.sample, self.plain_likelihood.rows
        if sample.table is None:
            return partition_survey(rows, given)
        if sample.frame is None:
            raise NotApplicableError(
                "A survey's design takes in rows that were not fitted, which a loaded fit lacks. "
                "Make the model from the data again."
            )
        labels = {name: Alignment(sample.frame).series(x, name).array for name, x in given.items()}
        return in_memory_survey(
            pd.DataFrame(labels, pd.RangeIndex(len(sample.frame))), sample.positions
        )

    def without_rows(self) -> Self:
        sample = replace(self.sample, rows=None, table=None, frame=None, positions=None)
        return replace(self, sample=sample, saved_constant=self.k_constant)

    def state(self) -> storage.State:
        return {"k_constant": self.k_constant} | storage.sample_state(self.sample, self.linked)
