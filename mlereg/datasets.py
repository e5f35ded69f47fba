"""The data that ship with the package."""

from pathlib import Path

import pandas as pd


def load_turnout() -> pd.DataFrame:
    """Load 2,000 respondents of the 1992 American National Election Study.

    Returns
    -------
    pandas.DataFrame
        ``race`` (categorical), ``age``, ``educate``, ``income`` and ``vote``.
    """
    package = Path(__file__).parent
    # The wheel carries a copy of the folder that a checkout keeps beside the package.
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return pd.read_csv(folder / "turnout.csv", dtype={"race": "category"})
