"""A regression's plots: this gathers the numbers, and `mlereg.report.plots` draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlereg.design.new_rows import Needs
from mlereg.errors import DataError, counted
from mlereg.prediction.quantities import Quantity
from mlereg.prediction.section import Section, section_along
from mlereg.prediction.uncertainty import Prediction


class Pictures:
    """A part of `mlereg.results.regression.RegressionResults`."""

    model: Any
    _fitted: Any
    predict: Any
    quantile_residuals: Any

    def _along(self, name: str, needs: Needs) -> Section:
        model = self.model
        weights = model._block.weights
        return section_along(model._design, model._sample.table, weights, name, needs)

    def plot_fit(
        self, variable: str, levels: Sequence[float] = (0.5, 0.8, 0.95), ax: Any = None
    ) -> Any:
        """Plot the data against one variable, under a fan of fitted quantiles.

        Other numbers are held at their means, and factors at their commonest levels.
        Offsets, variance weights and limits that differ by row are held at a value that a
        tenth of the rows share, or else at their means. The title gives all these values.
        Only rows with those levels, offsets, weights and limits are drawn as points.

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
        section = self._along(variable, Needs(self.model._design.every_equation, limits=True))
        rows, shown, fitted = section.rows, section.described, self._fitted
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
        x = self.model._sample.table.series(section.variable.keys[0]).rename(variable)
        y = pd.Series(self.model._block.outcome.y, name=self.model.endog_names)
        exact = self.model._block.outcome.exact
        title = [f"Fitted at {section.held}"] if section.held else []
        if not shown.all():
            same = f"with the same {', '.join(section.conditions)}"
            some = f"Points: {shown.sum():,} of {counted(len(shown))}, those {same}"
            title.append(some if shown.any() else f"No points: there is no row {same}")
        line = centre[0], rows.spread(centre[1])
        return plots.fan(x[shown], y[shown], exact[shown], section.grid, line, bands, title, ax)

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

        quantity = Quantity.of(self.model._design, which, q, y, latent)
        if np.ndim(y) or isinstance(y, str):
            raise DataError("The plot's rows are not the data's, so y= must be one number.")
        section = self._along(variable, Needs(self.model._design.every_equation, not latent))
        table = Prediction(self._fitted, quantity, section.rows).summary_frame(alpha)
        label = f"{quantity.label} of {'latent ' * latent}{self.model.endog_names}"
        return plots.effect(variable, section.grid, table, label, section.held, alpha, ax)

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
