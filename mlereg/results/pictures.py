"""A regression's plots: this gathers the numbers, and `mlereg.report.plots` draws them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.new_rows import Needs, NewRows, build
from mlereg.errors import DataError
from mlereg.prediction.intervals import Prediction
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.variables import Variable, find_variable, typical_row, variables_of


class Pictures:
    """A part of `mlereg.results.regression.RegressionResults`."""

    model: Any
    _fitted: Any
    predict: Any
    quantile_residuals: Any

    def _along(self, name: str) -> tuple[Variable, Any, NewRows, str]:
        """Return a variable, its grid, rows on the grid, and words for the values held."""
        block, design, table = self.model._block, self.model._design, self.model._sample.table
        variables = variables_of(design, table)
        variable, typical = (
            find_variable(variables, name),
            typical_row(design, table, block.weights),
        )
        column = table.columns[variable.keys[0]]
        grid = variable.levels or np.linspace(column.min(), column.max(), 200)
        rows = typical.take(np.zeros(len(grid), int))
        rows = replace(rows.assign(variable.set_to(grid, rows)), index=pd.RangeIndex(len(grid)))
        others = [
            (each.name, typical.series(each.keys[0]).iloc[0])
            for each in variables.values()
            if each is not variable
        ]
        held = ", ".join(
            f"{key} = {f'{value:.3g}' if isinstance(value, float) else value}"
            for key, value in others
        )
        if len(held) > 70:
            held = "the other variables' means and commonest levels"
        on_grid, estimable = build(design, rows, Needs(design.every_equation, limits=True))
        positions = np.flatnonzero(estimable)
        return variable, grid, NewRows(rows, on_grid.take(positions), rows.index, positions), held

    def plot_fit(
        self, variable: str, levels: Sequence[float] = (0.5, 0.8, 0.95), ax: Any = None
    ) -> Any:
        """Plot the data against one variable, under a fan of fitted quantiles.

        Other numbers are held at their means, and factors at their commonest levels.

        Parameters
        ----------
        variable : str
        levels : sequence of float, default (0.5, 0.8, 0.95)
            The probability inside each band.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        from mlereg.report import plots

        if not all(0 < level < 1 for level in levels):
            raise DataError(f"levels must lie between 0 and 1; got {levels!r}.")
        (found, grid, rows, held), fitted = self._along(variable), self._fitted
        binary = self.model.family.latent_scale
        with np.errstate(all="ignore"):
            curves = fitted.distribution(
                fitted.natural(rows.block), rows.block.outcome, len(rows.block), False
            )
        bands = (
            {}
            if binary
            else {level: rows.spread(np.array(curves.interval(level))) for level in levels}
        )
        centre = ("probability", curves.mean()) if binary else ("median", curves.median())
        x = self.model._sample.table.series(found.keys[0]).rename(variable)
        y = pd.Series(self.model._block.outcome.y, name=self.model.endog_names)
        exact = self.model._block.outcome.exact
        return plots.fan(x, y, exact, grid, (centre[0], rows.spread(centre[1])), bands, held, ax)

    def plot_effect(
        self,
        variable: str,
        which: Any = "mean",
        *,
        q: Any = None,
        y: Any = None,
        latent: bool = False,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Any:
        """Plot a quantity against one variable, with its confidence band.

        Other variables are held as in `plot_fit`.

        Parameters
        ----------
        variable : str
        which, q, y, latent
            As in ``predict``.
        alpha : float, default 0.05
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        from mlereg.report import plots

        _, grid, rows, held = self._along(variable)
        quantity = Quantity.of(self.model._design, which, q, y, latent)
        table = Prediction(self._fitted, quantity, rows).summary_frame(alpha)
        label = f"{quantity.label} of {'latent ' * latent}{self.model.endog_names}"
        return plots.effect(variable, grid, table, label, held, alpha, ax)

    def plot_diagnostics(self, seed: Any = 0, fig: Any = None) -> Any:
        """Plot the quantile residuals: a worm plot, their size against the fit, and the PIT.

        Parameters
        ----------
        seed : int or numpy.random.Generator, default 0
        fig : matplotlib.figure.Figure, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        from mlereg.report import plots

        equations, block = self.model._design.equations, self.model._block
        # With a constant location, only the scale sets the rows apart.
        shown = int(len(equations) > 1 and not equations[0].codes and bool(equations[1].codes))
        against = self.predict(which=("location", "scale")[shown]).to_numpy()
        label = f"fitted {self.model.family.parameters[shown].meaning}"
        residuals = self.quantile_residuals(seed).to_numpy()
        size = (
            self.model.nobs
            if self.model.weighting == "freq_weights"
            else block.row_weights.sum() ** 2 / (block.row_weights**2).sum()
        )
        return plots.diagnostics(residuals, block.row_weights, size, against, label, fig)
