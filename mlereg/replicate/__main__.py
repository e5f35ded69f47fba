"""Print each fit beside R's figures, and exit with 1 if any disagrees."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mlereg.api import regression
from mlereg.datasets import load_turnout
from mlereg.replicate.sections import against_r, by_hand, closed_forms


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


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the replication; return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m mlereg.replicate", description=__doc__)
    parser.add_argument("--plots", type=Path, metavar="DIR", help="also write the figures to DIR")
    options, data = parser.parse_args(arguments), load_turnout()
    sections = [*against_r(data), *by_hand(data), *closed_forms()]
    print(*sections, sep="\n\n", end="\n\n")
    verdicts = [check.agrees for section in sections for check in section.checks]
    print(f"{sum(verdicts)} of {len(verdicts)} figures agree.")
    if options.plots:
        try:
            print("Wrote", *write_figures(data, options.plots), sep="\n  ")
        except (ImportError, OSError) as error:
            parser.exit(2, f"The figures were not written. {error}\n")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
