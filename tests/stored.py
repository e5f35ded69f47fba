"""Data that the tests keep in files."""

from pathlib import Path

import numpy as np
import pandas as pd


def hard_case(name):
    """Read one of the samples that reference/hard/draw.py drew, to the last bit."""
    path = Path(__file__).parent / "reference" / "hard" / f"{name}.csv"
    return pd.DataFrame(np.genfromtxt(path, None, delimiter=",", names=True, encoding="utf-8"))
