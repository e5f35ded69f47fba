"""A regression with its data, as models and fits share it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from mlereg import storage
from mlereg.design.design import Design
from mlereg.design.sample import Sample
from mlereg.errors import NotApplicableError
from mlereg.families.base import LOCATION
from mlereg.families.linked import LinkedFamily
from mlereg.frames.alignment import ways_of
from mlereg.frames.columns import Table
from mlereg.inference.sandwich import Clustering, Clusters
from mlereg.likelihood.block import Block
from mlereg.likelihood.objective import Layout, Likelihood
from mlereg.likelihood.rank import spans_constant
from mlereg.results.record import Specification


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

    names = property(lambda self: self.design.names)
    terms = property(lambda self: self.design.terms)
    response = property(lambda self: self.design.response.code)
    weighting = property(lambda self: self.design.weighting)
    row_labels = property(lambda self: None if self.sample.table is None else self.table.index)

    @property
    def nobs(self) -> float:  # type: ignore[override]
        return int(self.sample.size) if self.sample.size.is_integer() else self.sample.size

    @cached_property
    def k_constant(self) -> int:  # type: ignore[override]
        if self.saved_constant is not None:
            return self.saved_constant
        if any(not piece.factors for piece in self.design.equation(LOCATION).pieces):
            return 1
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
        return range(len(self.names))[self.spans.get(equation, slice(0))]

    @property
    def likelihood(self) -> Likelihood:
        sample = self.sample
        if sample.rows is None:
            raise NotApplicableError("This needs the fitted rows, which were removed or not saved.")
        return Likelihood(sample.rows, self.layout, sample.count, sample.size)

    @property
    def block(self) -> Block:
        """The fitted rows, where they are in memory."""
        rows = self.likelihood.rows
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

    def clusters(self, groups: object) -> Clustering:
        rows, ways = self.likelihood.rows, ways_of(groups)
        if self.sample.table is None:
            from mlereg.partitioned.clusters import PartitionClusters

            return PartitionClusters.of(rows, ways)
        return Clusters.of([self.sample.alignment.series(way, "groups") for way in ways])

    def without_rows(self) -> Self:
        sample = replace(self.sample, rows=None, table=None, frame=None, positions=None)
        return replace(self, sample=sample, saved_constant=self.k_constant)

    def state(self) -> storage.State:
        return {"k_constant": self.k_constant} | storage.sample_state(self.sample, self.linked)
