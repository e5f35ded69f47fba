"""Saved fits."""

import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference.make_saved import FORMULA, OPTIONS
from scipy import stats
from support import assert_same_fit

import mlereg
from mlereg import DataError, NotApplicableError, regression, storage


@pytest.fixture
def rich(turnout):
    return regression(FORMULA, turnout[:300], **OPTIONS).fit(cov_type="HC1")


def reloaded(fit, **options):
    file = io.BytesIO()
    fit.save(file, **options)
    file.seek(0)
    return mlereg.load(file)


def assert_same_answers(got, want, new):
    assert_same_fit(got, want)
    assert str(got.summary()) == str(want.summary())
    assert_allclose(
        got.get_prediction(new, "sd").summary_frame(),
        want.get_prediction(new, "sd").summary_frame(),
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    "trip", [reloaded, copy.deepcopy, lambda fit: pickle.loads(pickle.dumps(fit))]
)
def test_round_trips(trip, rich, turnout):
    twin = trip(rich)
    assert_same_answers(twin, rich, turnout[:5])
    pd.testing.assert_series_equal(twin.resid, rich.resid)
    assert twin.llnull == pytest.approx(rich.llnull)
    twin.remove_data()
    assert len(rich.resid) == 300


def test_a_new_process(rich, turnout, tmp_path):
    rich.save(tmp_path / "fit")
    script = (
        "import mlereg as m, sys; print(m.load(sys.argv[1]).predict(m.load_turnout()[:9]).sum())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "fit"], capture_output=True, check=True
    )
    assert float(done.stdout) == pytest.approx(rich.predict(turnout[:9]).sum())


def test_format_one_still_opens(rich, turnout):
    saved = mlereg.load(Path(__file__).parent / "reference" / "format-1.pickle")
    assert_same_fit(saved, rich)
    assert_allclose(saved.predict(turnout[:5], "sd"), rich.predict(turnout[:5], "sd"), rtol=1e-7)
    assert_allclose(saved.resid, rich.resid, atol=1e-7)


def test_the_state_is_plain_data(turnout):
    class NumpyOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.startswith("numpy"), (module, name)
            return super().find_class(module, name)

    when = pd.date_range("2020-01-01", periods=2000, tz="Europe/Paris")
    data = turnout.assign(when=when).set_index([turnout.race.astype(str).rename("r"), when])
    fit, file = regression(f"{FORMULA} + C(when.dt.quarter)", data, **OPTIONS).fit(), io.BytesIO()
    fit.save(file)
    assert NumpyOnly(io.BytesIO(file.getvalue())).load()["mlereg_format"] == 1
    assert list(reloaded(fit).resid.index) == list(data.index)
    assert_allclose(reloaded(fit).resid, fit.resid)


def test_removing_the_data(turnout):
    sizes = []
    for data in (turnout, pd.concat([turnout] * 20)):
        fit = regression(FORMULA, data, freq_weights=np.ones(len(data)), **OPTIONS).fit(
            cov_type="cluster", cov_kwds={"groups": "age"}
        )
        slim = reloaded(fit, remove_data=True)
        assert_same_answers(slim, fit, turnout[:5])
        fit.remove_data()
        sizes.append(len(pickle.dumps(fit)))
    assert sizes[1] < sizes[0] + 10 < 10_000
    with pytest.raises(NotApplicableError, match="removed"):
        slim.predict()


def loglike(params, y):
    return stats.norm.logpdf(y, *params)


@pytest.mark.parametrize("family", ["t", stats.gumbel_r])
def test_other_models(family, turnout):
    fit = regression("income ~ educate", turnout, family=family).fit()
    assert_same_answers(reloaded(fit), fit, turnout[:2])
    arrays = mlereg.ScaleModel(turnout.income, np.column_stack([np.ones(2000), turnout.age])).fit()
    assert_same_answers(reloaded(arrays), arrays, np.array([[1.0, 30.0]]))
    by_hand = mlereg.maximize(
        loglike, [1, 1], args=turnout.income.to_numpy(), bounds={1: (0, None)}
    )
    assert_allclose(reloaded(by_hand).bsejhj, by_hand.bsejhj)


def test_a_failed_save_leaves_the_file(rich, turnout, tmp_path, monkeypatch):
    def halve(x):
        return x / 2

    path = tmp_path / "fit"
    rich.save(path)
    before, local = path.read_bytes(), regression("income ~ halve(age)", turnout).fit()
    with pytest.raises(DataError, match="'halve'"):
        local.save(path)
    assert_allclose(copy.deepcopy(local).predict(turnout[:2]), local.fittedvalues[:2])
    monkeypatch.setattr(storage.os, "fsync", lambda _: (_ for _ in ()).throw(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        rich.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_foreign_and_newer_files_are_refused():
    for contents, message in (
        (pickle.dumps({"mlereg_format": 99}), "newer"),
        (b"a,b\n1,2", "not a saved"),
        (pickle.dumps([1]), "not a saved"),
        (b"", "cut short"),
    ):
        with pytest.raises(DataError, match=message):
            mlereg.load(io.BytesIO(contents))
