"""Tables of averaged quantities, which table makers take as they take a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mlereg.derivatives import Array
from mlereg.inference.wald import estimate_table
from mlereg.prediction.fitted import Fitted
from mlereg.prediction.quantities import Cell


@dataclass(frozen=True)
class Estimates:
    """Labelled estimates of what `title` says. For ratios, the errors are those of their `logs`."""

    title: str
    index: pd.Index
    values: Array
    errors: Array
    df: float | None
    nobs: float
    logs: bool = False

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        cells: Sequence[tuple[Cell, Array]],
        title: str,
        nobs: float,
        logs: bool = False,
    ) -> Estimates:
        """Take each cell's estimate followed by its gradient."""
        sums = np.reshape([each for _, each in cells], (len(cells), fitted.width + 1))
        names, labels = (
            [name for name, _ in cells[0][0]] if cells else [None],
            [[x for _, x in key] for key, _ in cells],
        )
        index = (
            pd.MultiIndex.from_tuples(map(tuple, labels), names=names)
            if names[1:]
            else pd.Index([x for (x,) in labels], name=names[0])
        )
        return cls(
            title, index, sums[:, 0], fitted.errors(sums[:, 1:]), fitted.covariance.df, nobs, logs
        )

    def frame(self, alpha: float) -> pd.DataFrame:
        table = estimate_table(self.values, self.errors, self.index, alpha, self.df)
        if self.logs:
            table[["estimate", "ci_lower", "ci_upper"]] = np.exp(
                table[["estimate", "ci_lower", "ci_upper"]]
            )
            table["se"] *= table["estimate"]
        return table

    @property
    def flat(self) -> pd.DataFrame:
        """The frame with each row's labels in one text."""

        def text(labels: Any) -> str:
            pairs = zip(
                self.index.names, labels if self.index.nlevels > 1 else [labels], strict=True
            )
            return ", ".join(str(x) if name is None else f"{name} = {x}" for name, x in pairs)

        return self.frame(0.05).set_axis(list(map(text, self.index)))


class _AsFit:
    """The names that statsmodels' ``summary_col`` and maketables read."""

    _estimates: Estimates
    params = property(lambda self: self._estimates.flat["estimate"])
    bse = property(lambda self: self._estimates.flat["se"])
    tvalues = property(lambda self: self._estimates.flat["statistic"])
    pvalues = property(lambda self: self._estimates.flat["pvalue"])
    nobs = property(lambda self: self._estimates.nobs)
    __maketables_depvar__ = property(lambda self: self._estimates.title)

    @property
    def model(self) -> SimpleNamespace:
        return SimpleNamespace(
            endog_names=self._estimates.title, exog_names=list(self._estimates.flat.index)
        )

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        return self._estimates.flat.set_axis(["b", "se", "t", "p", "ci95l", "ci95u"], axis=1)

    def __maketables_stat__(self, key: str) -> Any:
        return self._estimates.nobs if key == "N" else None

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the intervals' ends, one row per estimate."""
        return self._estimates.frame(alpha).to_numpy()[:, -2:]


class EstimateFrame(_AsFit, pd.DataFrame):
    """A frame with the columns of ``delta``. Whatever is made from it is a plain frame."""

    _metadata: ClassVar[list[str]] = ["_estimates"]

    @classmethod
    def of(cls, estimates: Estimates, alpha: float) -> EstimateFrame:
        frame = cls(estimates.frame(alpha))
        frame._estimates = estimates
        return frame

    @property
    def _constructor(self) -> type:
        return pd.DataFrame


class Margins(_AsFit):
    """Marginal effects, as ``get_margeff`` returns them.

    Attributes
    ----------
    margeff, margeff_se : ndarray
    """

    def __init__(self, estimates: Estimates, heading: str) -> None:
        self._estimates, self._heading = estimates, heading
        self.margeff, self.margeff_se = estimates.values, estimates.errors

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the effects under statsmodels' column names, misspelling included."""
        columns = [self._heading, "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        return self._estimates.frame(alpha).set_axis(columns, axis=1)

    summary = summary_frame

    def _tidy(self) -> pd.DataFrame:
        return self._estimates.frame(0.05).rename(columns={"estimate": self._heading})

    def __repr__(self) -> str:
        formats: Mapping[str, Any] = {"statistic": "{:.3f}".format, "pvalue": "{:.3f}".format}
        return f"{self._estimates.title}\n{self._tidy().to_string(formatters=formats)}"

    def _repr_html_(self) -> str:
        return str(self._tidy().to_html())
