import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import mlereg

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def turnout():
    return mlereg.load_turnout()


@pytest.fixture
def fit(turnout):
    return mlereg.regression("income ~ educate + age", turnout, scale="~ educate + race").fit()


@pytest.fixture
def small():
    return pd.DataFrame(
        {
            "x": np.arange(1.0, 9.0),
            "y": [1.2, 1.9, 3.4, 3.7, 5.6, 5.1, 8.3, 6.9],
            "c": [0, 3, 1, 9, 2, 14, 4, 25],
        }
    )


@pytest.fixture(scope="session")
def r_output():
    return json.loads((Path(__file__).parent / "reference" / "r.json").read_text())
