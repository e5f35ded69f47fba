"""The results of `mlereg.maximize`."""

from typing import Any

import numpy as np

from mlereg.errors import NotApplicableError
from mlereg.inference.score import ChiSquared
from mlereg.report import wording
from mlereg.results.base import Results


class HandwrittenResults(Results):
    """The maximum of a hand-written log-likelihood. `Results` holds its inference."""

    def _rebuild_problem(self) -> Any:
        return self.model._problem

    @property
    def _label(self) -> str:
        held = [f"{self._index[i]} = {value:g}" for i, value in self._estimate.fixed.items()]
        return ", ".join([self.model.endog_names, *held])

    def _describe(self) -> wording.Description:
        return wording.describe_handwritten(self)

    def _nesting(self, other: "HandwrittenResults") -> tuple[Any, Any, Any] | None:
        if self.nobs != other.nobs and self.nobs > 0 and other.nobs > 0:
            raise NotApplicableError(
                f"The fits have different rows: {self.nobs:,} and {other.nobs:,}."
            )
        small, large = sorted([other, self], key=lambda fit: fit.df_modelwc)
        point, outer = small._estimate.params, large.model._problem
        if small.df_modelwc == large.df_modelwc or list(small._index) != list(large._index):
            return None
        # Nested means the same function of the same data, under more restrictions.
        inner, probes = small.model._problem, (point, large._estimate.params)
        same = all(
            np.isclose(small.model.loglike(at), large.model.loglike(at), 1e-12, 0) for at in probes
        )
        if not same:
            raise NotApplicableError(
                "The fits maximise different functions, or use different data."
            )
        free, null = (
            each.fixing(fit._estimate.fixed) for each, fit in ((outer, large), (inner, small))
        )
        moves = null.face([], point).directions
        holds = np.allclose(free.equal_rows @ point, free.equal_to) and np.allclose(
            free.equal_rows @ moves, 0
        )
        return (large, small, moves) if holds and (free.slack(point) > 0).all() else None

    def _score_test(self, restricted: Any, placed: Any) -> ChiSquared:
        problem = self.model._problem
        return problem.score_test(
            restricted._estimate, self._estimate.fixed, self._score_choice(), placed
        )
