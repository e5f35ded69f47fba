"""`mlereg.regression` as a scikit-learn estimator. It needs the extra "sklearn"."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import narwhals
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from mlereg.api import regression
from mlereg.derivatives import Array
from mlereg.errors import DataError
from mlereg.families.predictive.distribution import Distribution

_TARGET = "_target"
_SIGNS = {"log_score": 1, "crps": -1}


class DistributionRegressor(RegressorMixin, BaseEstimator):
    """A regression that predicts whole distributions.

    Parameters
    ----------
    formula : str, optional
        The location's terms, such as ``"x + s(z)"``, with the response passed as `y`; or a whole
        formula, whose response is in `X`. By default, every column. An array's columns are
        ``x0``, ``x1`` and so on.
    scale, shape, tail, zero, hurdle, family
        As in `mlereg.regression`.
    scoring : {"log_score", "crps"}, default "log_score"
        What `score` gives: the mean log-likelihood, or minus the mean CRPS. Higher is better.
    options, fit_options : dict, optional
        Further keywords for `mlereg.regression`, and for its ``fit``.

    Attributes
    ----------
    results_ : RegressionResults
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        scale: str | None = None,
        shape: str | None = None,
        tail: str | None = None,
        zero: str | None = None,
        hurdle: str | None = None,
        family: Any = "normal",
        scoring: str = "log_score",
        options: Mapping[str, Any] | None = None,
        fit_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.scale, self.shape, self.tail = formula, scale, shape, tail
        self.zero, self.hurdle, self.family, self.scoring = zero, hurdle, family, scoring
        self.options, self.fit_options = options, fit_options

    def _parts(self) -> tuple[str, str]:
        left, _, right = (self.formula or "").rpartition("~")
        return left.strip(), right.strip()

    def _frame(self, rows: Any, y: Any = None) -> Any:
        """Return a frame. A `y` is taken by position, and as the response if that is one name."""
        if isinstance(rows, np.ndarray | list):
            rows = pd.DataFrame(rows).add_prefix("x")
        frame, name = (
            rows if isinstance(rows, pd.DataFrame) else narwhals.from_native(rows).to_pandas(),
            self._parts()[0] or _TARGET,
        )
        if y is None or not name.isidentifier():
            return frame
        return frame.assign(**{name: y.array if isinstance(y, pd.Series) else np.ravel(y)})

    def fit(self, X: Any, y: Any = None) -> Self:  # noqa: N803
        """Fit the model to a table, with the response in `y` unless the formula names it."""
        left, right = self._parts()
        if self.scoring not in _SIGNS:
            raise DataError(f"scoring must be 'log_score' or 'crps', not {self.scoring!r}.")
        if y is None and not left:
            raise DataError("Pass y, or give the formula a response, as in 'y ~ x'.")
        columns = self._frame(X).columns
        right = right or " + ".join(f"Q({name!r})" for name in columns if name != left)
        others = {
            name: getattr(self, name)
            for name in ("scale", "shape", "tail", "zero", "hurdle", "family")
        }
        model = regression(
            f"{left or _TARGET} ~ {right}",
            self._frame(X, y),
            **{"eval_env": -1, **others, **(self.options or {})},
        )
        self.results_ = model.fit(**self.fit_options or {})
        self.n_features_in_, self.feature_names_in_ = len(columns), np.array(columns, object)
        return self

    def predict(self, X: Any) -> Array:  # noqa: N803
        """Return each row's mean."""
        check_is_fitted(self)
        return np.array(self.results_.predict(self._frame(X)))

    def predict_quantiles(self, X: Any, q: float | Sequence[float] = (0.05, 0.5, 0.95)) -> Array:  # noqa: N803
        """Return each row's quantile, or for a list a column of each."""
        check_is_fitted(self)
        return np.array(self.results_.predict(self._frame(X), "quantile", q=q))

    def predict_distribution(self, X: Any) -> Distribution:  # noqa: N803
        """Return the rows' distributions, with the methods of scipy's."""
        check_is_fitted(self)
        return self.results_.get_distribution(self._frame(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:  # noqa: N803
        """Return the mean of `scoring` over the complete rows."""
        check_is_fitted(self)
        frame = self._frame(X, y)
        if sample_weight is None:
            return _SIGNS[self.scoring] * float(self.results_.evaluate(frame)[self.scoring])
        scores = self.results_.evaluate(frame, per_row=True)
        kept = scores["log_score"].notna().to_numpy()
        return _SIGNS[self.scoring] * float(
            np.average(scores[self.scoring][kept], weights=np.asarray(sample_weight)[kept])
        )
