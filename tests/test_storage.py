"""Saved fits."""

import copy
import datetime
import functools
import io
import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import patsy
import pytest
from dateutil import tz
from numpy.testing import assert_allclose
from reference.make_saved import FORMULA, OPTIONS
from scipy import stats
from statsmodels.iolib.smpickle import load_pickle
from support import assert_same_fit

import mlereg
from mlereg import DataError, NotApplicableError, regression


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
            if (module, name) == ("mlereg.loading", "restore"):
                return dict
            assert module.startswith("numpy"), (module, name)
            return super().find_class(module, name)

    when = pd.date_range("2020-01-01", periods=2000, tz="Europe/Paris")
    data = turnout.assign(when=when).set_index([turnout.race.astype(str).rename("r"), when])
    fit, file = regression(f"{FORMULA} + C(when.dt.quarter)", data, **OPTIONS).fit(), io.BytesIO()
    fit.save(file)
    assert NumpyOnly(io.BytesIO(file.getvalue())).load()["mlereg_format"] == 3
    assert list(reloaded(fit).resid.index) == list(data.index)
    assert_allclose(reloaded(fit).resid, fit.resid)


def test_statsmodels_loads_a_saved_fit(fit, tmp_path):
    fit.save(tmp_path / "fit.pickle")
    assert_allclose(load_pickle(tmp_path / "fit.pickle").predict(), fit.predict())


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
    monkeypatch.setattr(os, "fsync", lambda _: (_ for _ in ()).throw(OSError("disk full")))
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


def saved(fit, **options):
    fit.save(file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.parametrize("family", ["logit", "probit", "poisson"])
def test_families_with_fewer_parameters(family, turnout):
    fit = regression("vote ~ age", turnout[:200], family=family).fit()
    assert_same_answers(reloaded(fit), fit, turnout[:2])


def test_a_collapsed_sandwich_and_single_precision_are_kept(turnout):
    data = turnout.assign(dose=np.resize(np.float32([0.1, 0.2, 0.3]), 2000))
    model = regression("income ~ I(dose <= 0.2) + I(age == 40)", data)
    with pytest.warns(mlereg.DataWarning, match="cannot estimate"):
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": "age"})
    twin = reloaded(fit)
    pd.testing.assert_frame_equal(twin.conf_int(), fit.conf_int())
    assert_allclose(twin.fittedvalues, fit.fittedvalues)


# Tables in the caller's scope

SECRETS = np.random.default_rng(0).uniform(17, 96, 400)
RAW = pd.DataFrame({"x": SECRETS, "name": [f"person{i}" for i in range(400)], "g": [0, 1] * 200})


class Ranks:
    """Keeps all that it is given."""

    def __init__(self, values=()):
        self.values = values

    def __call__(self, x):
        return np.searchsorted(np.sort(self.values), x)

    def middle(self):
        return np.median(self.values)

    def memorize_chunk(self, x):
        self.values = np.array(x)

    def memorize_finish(self):
        pass

    transform = __call__


class Peak(Ranks):
    def memorize_chunk(self, x):
        self.values = max(x)

    def transform(self, x):
        return x / self.values


def less_mean(x, table):
    return x - np.mean(table)


def tilted(y, mean, sd, table):
    return stats.norm.logpdf(y, mean + np.mean(table), sd)


SCOPE = {
    "raw": RAW,
    "few": RAW[:12],
    "column": RAW.x,
    "array": SECRETS,
    "listed": SECRETS.tolist(),
    "columns": RAW.to_dict("list"),
    "records": RAW[:60].to_dict("records"),
    "settings": SimpleNamespace(table=RAW, knots=[30, 50]),
    "ranks": Ranks(SECRETS),
    "middle": Ranks(SECRETS).middle,
    "rank": Ranks(SECRETS).transform,
    "less": functools.partial(less_mean, table=RAW.x),
    "less_mean": less_mean,
    "ranked": patsy.stateful_transform(Ranks),
    "peaked": patsy.stateful_transform(Peak),
    "spline": patsy.bs,
    "lookup": {"white": 1.0, "others": 3.0},
    "series": pd.Series({"white": 1.0, "others": 3.0}),
    "by_age": dict(enumerate(SECRETS)),
    "ages": list(range(300)),
    "norm": stats.norm,
    "frozen": stats.norm(40, 20),
}


@pytest.mark.parametrize(
    "formula",
    [
        "income ~ I(age - raw.x.mean())",
        "I(income - np.mean(raw['x'])) ~ I(age / len(raw) - few.x.std())",
        "income ~ I(age - column.mean() - array.mean() - sum(listed) / len(columns['x']))",
        "income ~ I(age - sum(each['x'] for each in records) / 60)",
        "income ~ I(age - settings.table.x.mean() + ranks.middle() - middle())",
        "income ~ I(center(age * len(raw)) + scale(educate - raw.x.mean()))",
        "income ~ bs(age, knots=raw.x.quantile([0.3, 0.6])) + I(raw.x.mean() * educate)",
        "income ~ cr(age, knots=settings.knots, constraints='center')",
        "income ~ I(vote.map(raw.groupby('g').x.mean()))",
        "income ~ I(race.map(lookup)) + age:I(race.map(series))",
        "income ~ norm.cdf(educate / 10) + frozen.cdf(age)",
        "income ~ peaked(educate) + spline(age, df=4)",
        "income ~ C(vote, levels=ages)",
        "income ~ np.digitize(age, np.linspace(raw.x.min() - 1, raw.x.max() + 1, 200))",
    ],
)
def test_a_table_is_reduced_to_what_the_formula_takes_from_it(formula, turnout):
    fit = regression(formula, turnout[:150], eval_env=SCOPE).fit()
    assert_allclose(reloaded(fit).resid, fit.resid)
    contents = [saved(fit, remove_data=True), saved(reloaded(fit), remove_data=True)]
    fit.remove_data()
    for each in (*contents, pickle.dumps(fit)):
        assert b"person" not in each
        assert not any(SECRETS.astype(order)[i].tobytes() in each for order, i in PLACES)
        assert_same_answers(mlereg.load(io.BytesIO(each)), fit, turnout[:5])


PLACES = [(order, slice(i, i + 1)) for order in ("<f8", ">f8") for i in range(12)]


@pytest.mark.parametrize(
    ("term", "name"),
    [
        ("less_mean(age, raw.x)", "raw"),
        ("less_mean(age, few.x)", "few"),
        ("less_mean(age, raw.x[raw.x > raw.x.quantile(0.98)].values)", "raw"),
        ("less_mean(age, array[:9])", "array"),
        ("less_mean(age, listed)", "listed"),
        ("less_mean(age, columns['x'])", "columns"),
        ("less_mean(age, settings.table.x)", "settings"),
        ("I(age.map(by_age))", "by_age"),
        ("ranks(age)", "ranks"),
        ("rank(age)", "rank"),
        ("less(age)", "less"),
        ("ranked(age)", "Ranks"),
    ],
)
def test_rows_that_a_formula_needs_are_not_saved_without_the_data(term, name, turnout, tmp_path):
    fit = regression(f"income ~ {term}", turnout[:80], eval_env=SCOPE).fit()
    assert_same_answers(reloaded(fit), fit, turnout[:5])
    with pytest.raises(DataError, match=f"needs '{name}.*without remove_data"):
        reloaded(fit).save(tmp_path / "fit", remove_data=True)
    fit.remove_data()
    with pytest.raises(DataError, match=f"needs '{name}"):
        pickle.dumps(fit)
    assert not list(tmp_path.iterdir())


def test_rows_in_a_family_limits_and_arguments(turnout):
    density = functools.partial(tilted, table=SECRETS)
    family = mlereg.Family.from_logpdf(density, ["identity", "log"])
    with pytest.raises(DataError, match="the family needs 'function'"):
        saved(regression("income ~ 1", turnout[:50], family=family).fit(), remove_data=True)
    for fit in (
        regression("x ~ g", RAW, censor=(None, SECRETS[::-1]), var_weights=SECRETS).fit(),
        mlereg.maximize(loglike, [50, 20], args=RAW.x),
        mlereg.maximize(functools.partial(loglike, y=SECRETS), [50, 20]),
    ):
        contents = saved(fit, remove_data=True)
        assert not any(SECRETS.astype(order)[i].tobytes() in contents for order, i in PLACES)


# pandas' objects

DAYS = pd.date_range("2020-03-28", periods=3)
LABELS = {
    "tzutc": DAYS.tz_localize(tz.tzutc()),
    "tzoffset": DAYS.tz_localize(tz.tzoffset(None, -12600)),
    "tzlocal": DAYS.tz_localize(tz.tzlocal()),
    "nickname": DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5), "IST")),
    "zoneinfo": DAYS.tz_localize(ZoneInfo("Europe/Paris")),
    "zone": DAYS.tz_localize("Europe/Paris"),
    "timestamps": DAYS,
    "dates": pd.Index(DAYS.date),
    "datetimes": pd.Index(DAYS.tz_localize(tz.tzutc()).to_pydatetime(), dtype=object),
    "periods": pd.period_range("2020", periods=3, freq="Q"),
    "timedeltas": DAYS - DAYS[0],
    "intervals": pd.interval_range(0, 3),
    "spans": pd.CategoricalIndex(pd.cut(DAYS, 3)),
    "text": pd.Index(["a", "b", "c"]),
    "nullable": pd.Index([1, 2, 3], dtype="Int64"),
}


def assert_no_foreign_objects(contents):
    assert not any(library in contents for library in (b"pandas", b"dateutil", b"pytz"))


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_every_kind(kind, turnout):
    labels = LABELS[kind][np.arange(30) % 3]
    for index in (labels, pd.MultiIndex.from_arrays([labels, range(30)], names=["a", None])):
        data = turnout[:30].assign(g=pd.Series(labels, dtype=labels.dtype)).set_axis(index)
        scope = {"weights": pd.Series([1.0, 2.0, 4.0], LABELS[kind])}
        formula = "income ~ C(g) + age:I(g.map(weights).astype(float))"
        fit = regression(formula, data, eval_env=scope).fit()
        assert_no_foreign_objects(saved(fit))
        twin = reloaded(fit)
        assert (list(twin.resid.index), twin.resid.index.names) == (list(index), index.names)
        assert_allclose(twin.resid, fit.resid)
        assert_same_answers(reloaded(fit, remove_data=True), fit, data[:3])


def in_frame(params, frame, extras):
    return loglike(params, frame.y)


def test_frames_among_the_arguments_of_maximize():
    gaps = {kind: pd.Series(LABELS[kind]).where([True, False, True]) for kind in ("text", "zone")}
    frame = pd.DataFrame(gaps | {k: LABELS[k] for k in ("periods", "spans", "nullable", "dates")})
    frame = frame.assign(y=[1.0, 2.0, 4.0]).set_axis(DAYS)
    extras = SimpleNamespace(frame=frame, step=pd.DateOffset(months=1), none={pd.NaT: pd.NA})
    fit = mlereg.maximize(in_frame, [1, 1], args=(frame, extras))
    assert_no_foreign_objects(saved(fit))
    got, got_extras = reloaded(fit).model.spec.problem.args
    pd.testing.assert_frame_equal(got, frame)
    pd.testing.assert_frame_equal(got_extras.frame, frame)
    assert (got_extras.step, got_extras.none) == (extras.step, extras.none)
    with pytest.raises(DataError, match="DataFrameGroupBy"):
        saved(mlereg.maximize(in_frame, [1, 1], args=(frame, frame.groupby("y"))))


@pytest.mark.parametrize("ids", ["tr.id", "tr['id'].values", "set(tr.id)", "tr[tr.id < 40].id"])
def test_only_the_column_that_a_formula_takes_is_saved(ids, turnout):
    scope = {"tr": pd.DataFrame({"id": 2 * np.arange(500), "unused": "private"})}
    fit = regression(f"income ~ I(age.isin({ids}))", turnout[:150], eval_env=scope).fit()
    assert b"private" not in saved(fit)
    assert_same_answers(reloaded(fit), fit, turnout[:5])
    with pytest.raises(DataError, match="without remove_data"):
        saved(reloaded(fit), remove_data=True)


@pytest.mark.parametrize("family", ["t", "negbin"])
def test_a_fit_at_its_boundary_loads_without_a_warning(family):
    data = {"y": [2, 3] * 20, "x": 1e9 + np.arange(40)}
    fit = regression("y ~ x", data, family=family).fit()
    assert reloaded(fit).llf == fit.llf


def test_a_density_that_fails_on_loading_spares_the_summary(turnout, monkeypatch):
    family = mlereg.Family.from_logpdf(functools.partial(tilted, table=0), ["identity", "log"])
    fit = regression("income ~ 1", turnout[:50], family=family).fit()
    contents = saved(fit)
    monkeypatch.delitem(globals(), "stats")
    with pytest.warns(mlereg.DataWarning, match="function that the model calls"):
        assert mlereg.load(io.BytesIO(contents)).llf == fit.llf
