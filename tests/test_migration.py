"""Fits that were saved in each format, and are never written again."""

import io
import json
import pickle
import warnings
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from reference.make_format_1 import answers, rows
from reference.make_saved import figures, fits

import mlereg
from mlereg import DataError, DataWarning, NotApplicableError
from mlereg.storage import FORMAT


def member(pandas, name):
    with zipfile.ZipFile(Path(__file__).parent / f"reference/format-1-pandas{pandas}.zip") as files:
        return files.read(name)


def opened(contents):
    return mlereg.load(io.BytesIO(contents))


@pytest.mark.parametrize("pandas", [2, 3])
@pytest.mark.parametrize("name", json.loads(member(2, "answers.json")))
def test_the_figures_are_those_of_the_release_that_saved_them(name, pandas):
    want = json.loads(member(pandas, "answers.json"))[name]
    fit = opened(member(pandas, name))
    assert "Intercept" in str(fit.summary()) or name == "maximize"
    for twin in (fit, pickle.loads(pickle.dumps(fit))):
        for key, got in answers(twin).items():
            assert_allclose(got, want[key], rtol=1e-9, err_msg=key)
        if name != "removed":
            assert twin.model.loglike(twin.params) == pytest.approx(want["llf"], rel=1e-12)


@pytest.mark.parametrize(
    ("name", "first"), [("tzutc", "+00:00"), ("tzoffset", "-03:30"), ("offset", "+05:30")]
)
def test_time_zones(name, first):
    assert opened(member(3, name)).resid.index[0].isoformat() == f"2020-01-01T00:00:00{first}"


def test_a_zone_known_only_by_a_nickname():
    state = pickle.loads(member(2, "offset"))
    state["table"]["index"][0]["zone"] = "IST"
    with pytest.warns(DataWarning, match="'IST'.*UTC"):
        fit = opened(pickle.dumps(state))
    assert fit.resid.index[0].isoformat() == "2019-12-31T18:30:00+00:00"


def test_a_frame_that_does_not_open_spares_the_summary():
    contents = member(2, "table").replace(b"BlockManager", b"GoneManager_")
    with pytest.warns(DataWarning, match="cannot compute I.age - raw"):
        fit = opened(contents)
    assert_allclose(fit.params, opened(member(2, "table")).params)
    assert "raw.age.mean()" in str(fit.summary())
    with pytest.raises(DataError, match="version that wrote it"):
        fit.predict(rows())
    with pytest.raises(NotApplicableError, match="rows"):
        fit.predict()


def test_rows_that_do_not_suit_the_design_are_left_out():
    state = pickle.loads(member(2, "text"))
    state["table"]["columns"]["k"] += 100
    with pytest.warns(DataWarning, match="without its rows"):
        fit = opened(pickle.dumps(state))
    assert_allclose(fit.predict(rows()), opened(member(2, "text")).fittedvalues)


def test_pickles_name_restore():
    class Old:
        def __reduce__(self):
            return mlereg.loading.restore, (pickle.loads(member(2, "scale")),)

    assert pickle.loads(pickle.dumps(Old())).llf == opened(member(2, "scale")).llf


def frozen_in(number, name):
    with zipfile.ZipFile(Path(__file__).parent / f"reference/format-{number}.zip") as files:
        return files.read(name)


def keys(state, path=()):
    """Return the path to every key of a file's nested dicts."""
    if isinstance(state, dict) and "mlereg_kind" not in state:
        items = state.items()
    else:
        items = enumerate(state) if isinstance(state, list | tuple) else ()
    return {path}.union(*(keys(item, (*path, key)) for key, item in items))


@pytest.mark.parametrize(
    ("number", "name"),
    [(n, name) for n in range(2, FORMAT + 1) for name in json.loads(frozen_in(n, "answers.json"))],
)
def test_later_formats_give_the_figures_that_were_saved(number, name):
    fit, want = opened(frozen_in(number, name)), json.loads(frozen_in(number, "answers.json"))[name]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cannot estimate" if name == "collapsed" else "^$")
        assert str(fit.params.index[0]) in str(fit.summary())
        for key, got in figures(fit).items():
            assert_allclose(got, want[key], rtol=1e-9, err_msg=key)
    if name not in ("removed", "reml", "effects", "random", "quadrature", "smooths"):
        assert fit.model.loglike(fit.params) == pytest.approx(want["llf"], rel=1e-12)


@pytest.mark.filterwarnings("ignore:There are only 6 clusters")
def test_new_files_have_the_keys_of_the_current_format():
    class AsState(pickle.Unpickler):
        def find_class(self, module, name):
            return dict if name == "restore" else super().find_class(module, name)

    for name, fit in fits().items():
        fit.save(file := io.BytesIO(), remove_data=name == "removed")
        new, frozen = (
            AsState(io.BytesIO(each)).load() for each in (file.getvalue(), frozen_in(FORMAT, name))
        )
        assert keys(new) == keys(frozen), name


def test_format_2_keeps_a_named_time_zone():
    index = opened(frozen_in(2, "zoned")).resid.index
    assert [each.isoformat()[-6:] for each in index[[0, -1]]] == ["+01:00", "+02:00"]


def test_rows_that_are_read_differently_ask_for_a_new_fit():
    with pytest.warns(DataWarning, match="reads its rows differently.*-44.58.*-33.98.*again"):
        fit = mlereg.load(Path(__file__).parent / "reference/format-1-recensored.pickle")
    with pytest.warns(DataWarning, match="differently"):
        pickle.loads(pickle.dumps(fit))
    exact = mlereg.regression("y ~ 1", {"y": [7] * 4 + [25, 40, 18, 70, 33, 52]}, censor=(7, None))
    assert_allclose(fit.model.fit().params, exact.fit().params)
