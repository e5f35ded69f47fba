"""Estimated fixed effects: their values, how they follow the coefficients, and their own noise."""

from dataclasses import dataclass

import numpy as np

from mlereg.derivatives import Array
from mlereg.estimation.correction import pearson_dispersion
from mlereg.likelihood.absorbed import Absorbed
from mlereg.likelihood.objective import Layout
from mlereg.likelihood.profiled import Profiled
from mlereg.linalg.bordered import Inverse


@dataclass(frozen=True)
class Effects:
    """The effects, for the design's own columns.

    Attributes
    ----------
    values
        NaN for a level whose rows say nothing of its equation.
    response
        (effects, coefficients): their slopes in the coefficients.
    inverse
        Their covariance, were the coefficients known.
    """

    values: Array
    response: Array
    inverse: Inverse

    @classmethod
    def of(cls, likelihood: Profiled, point: Array) -> Effects:
        found, layout, absorbed = likelihood.solution(point), likelihood.layout, likelihood.absorbed
        assert found.inverse is not None
        inverse, centres = found.inverse, _centres(layout, absorbed)
        if layout.linked.family.quasi:
            spread = pearson_dispersion(likelihood.at(point), point)
            inverse = Inverse(
                inverse.blocks * spread, inverse.reach, inverse.root * np.sqrt(spread)
            )
        own = np.append(inverse.blocks.diagonal().T, np.abs(inverse.root).sum(axis=1))
        values = np.where(absorbed.free & (own == 0), np.nan, found.effects)
        response = found.response @ layout.to_working(np.eye(len(point)))
        for span, centre in centres:
            values[span] -= centre @ layout.to_raw(point)
            response[span] -= centre
        return cls(values, response, inverse)

    def in_basis(self, layout: Layout, absorbed: Absorbed, params: Array) -> tuple[Array, Array]:
        """Return the values and the response for the working columns."""
        values, response = np.nan_to_num(self.values), self.response.copy()
        for span, centre in _centres(layout, absorbed):
            values[span] += centre @ params
            response[span] += centre
        return values, response @ layout.to_raw(np.eye(len(params)))


def _centres(layout: Layout, absorbed: Absorbed) -> list[tuple[slice, Array]]:
    """Return the effects that make up for a basis that centres its columns, with those centres."""
    found = []
    for i in absorbed.equations:
        if (centre := layout.bases[i].centre) is not None and layout.linked.family.parameters[
            i
        ].intercept:
            whole = np.zeros(layout.width)
            whole[layout.spans[i]] = centre
            found.append((absorbed.first(i), whole))
    return found
