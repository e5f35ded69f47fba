"""Dask frames against the same data in memory."""

import io
import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from support import assert_same_fit

import mlereg
from mlereg import DataError, FitError, NotApplicableError, regression
from mlereg.families import FAMILIES
from mlereg.partitioned import rows

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def data():
    generator, n = np.random.default_rng(0), 30_000
    x = np.sort(generator.normal(size=n))
    frame = pd.DataFrame({"x": x, "z": generator.normal(size=n), "w": generator.integers(0, 3, n)})
    frame["g"] = np.array(list("hgfedcba"))[
        np.clip(2 * x + 4 + generator.normal(size=n) / 2, 0, 7).astype(int)
    ]
    frame["state"], frame["unused"] = generator.integers(40, size=n), "text"
    frame["town"] = generator.choice([f"t{i}" for i in range(50)], n)
    frame["y"] = 1 + x + np.exp(0.3 * frame.z) * generator.standard_t(8, n)
    frame.loc[5000:9999, "z"] = np.nan  # so that one partition has no complete row
    return frame


@pytest.fixture(scope="module")
def parquet(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for i, part in enumerate(
        [data[:0], *(data[start : start + 5000] for start in range(0, 30_000, 5000))]
    ):
        part.to_parquet(folder / f"part{i}.parquet", schema=pa.Schema.from_pandas(data))
    return dd.read_parquet(folder)


@pytest.fixture
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_cluster_matches_memory_even_when_a_worker_is_lost(client, data, parquet, tmp_path):
    options, fitting = (
        {"scale": "z + g", "freq_weights": "w"},
        {"cov_type": "cluster", "cov_kwds": {"groups": "state"}},
    )
    formula = (
        "y ~ center(standardize(z)**2) + bs(x, knots=[-1, 1]) + C(g, Treatment('c')) + halve(z)"
    )
    scope = {"halve": lambda values: values / 2}
    want = regression(formula, data, eval_env=scope, **options).fit(**fitting)
    armed = tmp_path / "armed"

    def die_once(frame):
        try:
            armed.unlink()
        except FileNotFoundError:
            return frame
        os._exit(1)

    model = regression(
        formula, parquet.map_partitions(die_once, meta=parquet.head(0)), eval_env=scope, **options
    )
    assert_same_fit(model.fit(**fitting), want, 1e-6)
    workers = set(client.nthreads())
    armed.touch()
    assert_same_fit(model.fit(**fitting), want, 1e-6)
    assert not armed.exists()
    assert workers - set(client.nthreads())
    with pytest.raises(DataError, match=r"log\(x\) is infinite or undefined"):
        regression("y ~ log(x)", parquet)


COUNT = "np.floor(exp(y / 2))"
VARIANTS = {
    "trials": (f"np.minimum({COUNT}, w + 2)", {"family": "betabinomial", "trials": "n"}),
    "inflated": (f"I({COUNT} * (w > 0))", {"family": "poisson", "zero": "~ z"}),
    "two-part": ("I(exp(y / 3) * (w > 0))", {"family": "gamma", "hurdle": "~ z"}),
    "quasi": ("exp(y / 3)", {"family": "poisson", "quasi": True}),
    # The first partition has no selected row.
    "selected": ("center(y)", {"select": "I((w > 0) & (x > -0.3)) ~ z"}),
}


def plain_case(family):
    support = FAMILIES[family].support
    if support.categories:
        response = "np.clip(np.round(y), -1, 2)"
    elif support.upper == 1:
        response = "I(y > 1)" if support.discrete else "I(1 / (1 + exp(-y / 3)))"
    elif support.discrete:
        response = f"I({COUNT} + 1)"
    else:
        response = "y" if np.isinf(support.lower) else "exp(y / 3)"
    response = f"I({response} * (w > 0))" if support.atom else response
    return response, {
        "family": family,
        "scale": "z" if "scale" in FAMILIES[family].equations else "1",
    }


@pytest.mark.parametrize("case", [*sorted(FAMILIES.keys() - {"betabinomial"}), *VARIANTS])
def test_every_family(case, data):
    response, keywords = VARIANTS.get(case) or plain_case(case)
    few = data[::10].assign(n=lambda rows: rows.w + 2)
    models = [
        regression(f"{response} ~ x", each, **keywords) for each in (dd.from_pandas(few, 3), few)
    ]
    assert_same_fit(*(model.fit() for model in models), 1e-6)


@pytest.mark.parametrize(
    ("options", "fitting"),
    [
        ({"censor": (0, None), "truncate": (-50, None)}, {"cov_type": "HC1"}),
        ({"prob_weights": "w", "subset": "state < 30"}, {}),
        ({"var_weights": "w"}, {"reml": True}),
        ({}, {"cov_type": "cluster", "cov_kwds": {"groups": ["state", "town"]}}),
        ({}, {"cov_type": "expected", "fixed": {"x": 1}}),
    ],
)
def test_options(options, fitting, data, parquet):
    got, want = (
        regression("y ~ x + g", each, scale="z", **options).fit(**fitting)
        for each in (parquet, data)
    )
    free = want.bse > 0
    assert_allclose(
        [got.params[free], got.bse[free]], [want.params[free], want.bse[free]], rtol=1e-6
    )
    assert str(got.summary()).split("Converged")[0] == str(want.summary()).split("Converged")[0]


def test_after_the_fit(data, parquet):
    got, want = (
        regression("y ~ I(x + 1e6) + g", each, scale="z").fit() for each in (parquet, data)
    )
    assert_allclose(
        got.test_heteroskedasticity().statistic, want.test_heteroskedasticity().statistic, rtol=1e-6
    )
    assert got.llr == pytest.approx(want.llr)
    lazy = got.predict(parquet, "quantile", q=0.9)
    assert dask.is_dask_collection(lazy)
    assert_allclose(lazy.compute(), want.predict(data, "quantile", q=0.9), atol=1e-6)
    file = io.BytesIO()
    got.save(file)
    assert_allclose(
        mlereg.load(io.BytesIO(file.getvalue())).predict(data[:5]), want.predict(data[:5])
    )
    assert_allclose(
        got.get_margeff("sd", at=data).margeff, want.get_margeff("sd").margeff, atol=1e-6
    )
    for pulls in (
        lambda: got.resid,
        got.predict,
        got.bootstrap,
        got.plot_diagnostics,
        lambda: got.get_prediction(parquet),
        lambda: got.model.exog,
    ):
        with pytest.raises(NotApplicableError, match="Dask"):
            pulls()


def test_passes_are_few_and_read_only_the_needed_columns(parquet, monkeypatch):
    seen, apply = [], rows.Builder.apply
    monkeypatch.setattr(
        rows.Builder,
        "apply",
        lambda self, f, frame: seen.append(set(frame)) or apply(self, f, frame),
    )
    regression("y ~ x", parquet, scale="z").fit()
    assert set.union(*seen) == {"x", "y", "z"}
    assert len(seen) <= 2 + 5 * parquet.npartitions


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ I(x - x.mean())", {}, r"center\(x\)"),
        ("y ~ bs(x, df=5)", {}, r"knots=\["),
        ("y ~ bs(x, knots=np.quantile(x, [0.5]))", {}, r"knots=\["),
        ("y ~ x", {"subset": "x > x.mean()"}, "@limit"),
        ("y ~ x", {"subset": "x > @np.mean(x)"}, "@limit"),
        ("y ~ x", {"subset": "w in state"}, "@limit"),
        ("y ~ x", {"subset": "w.isin(state)"}, "@limit"),
        ("y ~ x", {"subset": "x > x.values[0]"}, "@limit"),
        ("y ~ np.where(w == 1, x.median(), x)", {}, "other rows"),
        ("y ~ xx", {}, "Did you mean 'x'"),
        ("y ~ x", {"freq_weights": np.ones(30_000)}, "column's name"),
        ("y ~ x", {"family": "gamma"}, "support"),
        ("y ~ center(x)", {"subset": "x > 99"}, "No rows"),
    ],
)
def test_refusals(formula, options, message, parquet):
    with pytest.raises(DataError, match=message):
        regression(formula, parquet, **options).fit()


def test_rowwise_queries_keep_their_values(data, parquet):
    states = [1, 2, 3]
    query = "state in @states & x.abs() < 2 and g.str.len() == 1 and w.isin([1, 2])"
    got = regression("y ~ x", parquet, subset=query).fit()
    want = regression("y ~ x", data, subset=query).fit()
    states.append(9)
    assert got.llr == pytest.approx(want.llr)


@pytest.mark.parametrize(
    "change", [{"y": lambda d: d.y * 3}, {"g": lambda d: d.g.where(d.x < 2, "a")}]
)
def test_rewritten_files_are_noticed(change, data, tmp_path):
    data.to_parquet(path := tmp_path / "one.parquet")
    fit = regression("y ~ x + g", dd.read_parquet(path)).fit()
    data.assign(**change).to_parquet(path)
    for options in ({"cov_type": "HC0"}, {"cov_type": "cluster", "groups": "state"}):
        with pytest.raises(DataError, match="have changed"):
            fit.get_robustcov_results(**options)


def test_a_term_that_looks_across_constant_partitions(data):
    parts = dd.from_map(lambda w: data[data.w == w], range(3))
    with pytest.raises(DataError, match=r"center\(x\)"):
        regression("y ~ I(w - w.mean())", parts)
    with pytest.raises(FitError, match="separation.*'x'"):
        regression("I(x > 0) ~ x", dd.from_pandas(data[::100], 2), family="logit").fit()


def test_nested_fits_compare_however_they_are_partitioned(data):
    data, options = data.dropna(), {"subset": "state < 30"}
    large, small = (regression(f"y ~ {x}", data, **options).fit() for x in ("x + z + g", "x"))
    fits = [
        regression(f"y ~ {x}", dd.from_pandas(data, parts), **options).fit()
        for x, parts in (("x + z + g", 5), ("x", 2))
    ]
    want = 2 * (large.llf - small.llf)
    for pair in (fits, (fits[0], small)):
        assert pair[0].compare_lr_test(pair[1]).statistic == pytest.approx(want)
    other = regression("y ~ x", dd.from_pandas(data.assign(y=-data.y), 2), **options).fit()
    with pytest.raises(DataError, match="different rows"):
        fits[0].compare_lr_test(other)


@pytest.mark.parametrize(
    "options", [{"cov_type": "HC1"}, {"cov_type": "cluster", "groups": "state"}]
)
def test_a_sandwich_collapses_across_partitions(options, data):
    data = data.dropna().reset_index(drop=True)
    data = data.assign(treated=data.state == data.state[0], lone=data.index == 7)
    errors = []
    for each in (dd.from_pandas(data, 3), data):
        with pytest.warns(UserWarning, match="cannot estimate"):
            errors.append(
                regression("y ~ treated + lone", each).fit().get_robustcov_results(**options).bse
            )
    assert errors[0].isna().tolist() == [False, "groups" in options, True, False]
    assert_allclose(*errors, rtol=1e-6)
