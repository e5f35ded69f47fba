"""The turnout figures."""

from pathlib import Path

import pandas as pd

from mlereg.api import regression


def write_figures(data: pd.DataFrame, folder: Path) -> list[Path]:
    """Plot the model in which education moves both the mean and the spread of income."""
    fit = regression("income ~ educate + age", data, scale="~ educate + age").fit()
    figures = {
        "fit": fit.plot_fit("educate"),
        "effect": fit.plot_effect("educate", which="sd"),
        "coefficients": fit.plot_coefficients(),
        "profile": fit.plot_profile("scale_educate"),
        "diagnostics": fit.plot_diagnostics(),
    }
    from matplotlib import pyplot

    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"turnout-{name}.png" for name in figures]
    for path, figure in zip(paths, figures.values(), strict=True):
        figure.savefig(path, dpi=130)
        pyplot.close(figure)
    return paths
