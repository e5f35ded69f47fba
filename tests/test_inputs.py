"""Limits, precisions, labels and other libraries' tables, where a misreading would go unseen."""

import io
import subprocess
import sys
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import assert_same_fit

from mlereg import DataError, DataWarning, Regression, regression

SHARES = np.array([0.07] * 4 + [0.25, 0.4, 0.18, 0.7, 0.33, 0.52])
PERCENT = np.array([7.0] * 4 + [25, 40, 18, 70, 33, 52])


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 240))
    return pd.DataFrame(
        {
            "y": 1 + x - z + noise,
            "x": x,
            "z": z,
            "dose": np.resize([0.1, 0.2, 0.3], 240),
            "code": np.resize([101, 102, 103, 104], 240),
            "answer": np.where((x + noise > 0) | (np.arange(240) == 0), "yes", "no"),
            "w": rng.integers(1, 6, 240),
        }
    )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("response", "sign", "shift"),
    [("I(y * 100)", 1, 0), ("I(-y * 100)", -1, 0), ("I(y * 100 - 7)", 1, -7)],
)
@pytest.mark.parametrize("per_row", [False, True])
def test_rounding_does_not_hide_censoring(response, sign, shift, per_row, dtype):
    limit = sign * 7.0 + shift
    censor = (np.full(10, limit) if per_row else limit, None)[::sign]
    fit = regression(f"{response} ~ 1", {"y": SHARES.astype(dtype)}, censor=censor).fit()
    assert fit.params.iloc[0] == pytest.approx(sign * 17.875 + shift, abs=1e-3)


@pytest.mark.parametrize("code", [1.001, 27.3, 2884.61, 99999.99, 999999.99])
def test_a_top_code_in_single_precision(code, data):
    data = data.assign(wage=code * np.exp(data.y - 2).clip(upper=1))
    want = regression("log(wage) ~ x", data, censor=(None, np.log(code))).fit()
    single = data.astype({"wage": "float32"}).assign(logged=lambda d: np.log(d.wage), event=1.0)
    for response, frame, limit in (
        ("log(wage)", single, np.log(code)),
        ("log(wage)", single, np.log(single.wage.max())),
        ("log(wage)", data, np.log(single.wage.max()) if code > 2 else np.log(code)),
        ("Surv(log(wage), event)", single, np.log(code)),
        ("logged", single, np.log(code) if code > 2 else single.logged.max()),
    ):
        got = regression(f"{response} ~ x", frame, censor=(None, limit)).fit()
        assert_allclose(got.params, want.params, atol=1e-5)


def test_distinct_values_stay_off_the_limit(data):
    want = regression("y ~ x", data, censor=(0.5, None)).fit()
    for formula, limit in (("I(y + 1e6) ~ x", 1e6 + 0.5), ("far ~ x", 1e6 + 0.5)):
        got = regression(formula, data.assign(far=data.y + 1e6), censor=(limit, None)).fit()
        assert got.llf == pytest.approx(want.llf, abs=1e-6)
    steps = data.assign(y=(data.y * 2).round() + 5000)
    want = regression("y ~ x", steps, censor=(5000, None)).fit()
    assert_same_fit(regression("np.floor(y) ~ x", steps, censor=(5000, None)).fit(), want)


def test_rounding_does_not_break_truncation():
    got = regression("I(-y * 100) ~ 1", {"y": SHARES[3:]}, truncate=(-100, -7))
    assert got.endog.max() == -7
    with pytest.raises(DataError, match="4 rows"):
        regression("I(y * 100) ~ 1", {"y": SHARES}, truncate=(7, None))
    with pytest.raises(DataError, match="outside the limits"):
        regression("y ~ 1", {"y": PERCENT}, family="poisson", truncate=(7 - 1e-15, None))


@pytest.mark.parametrize("partitions", [0, 3])
def test_a_limit_that_censors_nothing_warns_once(partitions, data):
    data = data.sort_values("y", ignore_index=True).assign(top=50.0, none=np.inf)
    data = dd.from_pandas(data, partitions) if partitions else data
    for censor, words in (((0, 50), "right limit 50"), ((0, "top"), "right limit 'top'")):
        with pytest.warns(DataWarning, match=f"no row at its {words}") as seen:
            regression("y ~ x", data, censor=censor)
        assert len(seen) == 1
    regression("y ~ x", data, censor=(0, "none"))


def test_a_pile_at_a_truncation_limit(data):
    piled = data.assign(y=data.y.clip(lower=0), floor=0.0)
    count = (piled.y == 0).sum()
    grouped = pd.concat([piled[piled.y > 0].assign(w=1), piled[piled.y == 0][:1].assign(w=count)])
    for formula, frame, keywords in (
        ("y ~ x", piled, {"truncate": (0, None)}),
        ("y ~ x", piled, {"truncate": ("floor", None)}),
        ("y ~ x", dd.from_pandas(piled, 3), {"truncate": (0, None)}),
        ("I(-y) ~ x", piled, {"truncate": (None, 0), "family": "t"}),
        ("y ~ x", grouped, {"truncate": (0, None), "freq_weights": "w"}),
    ):
        with pytest.raises(DataError, match=f"{count} rows.*censor=.*subset="):
            regression(formula, frame, **keywords)
    rounded = data.assign(y=data.y.round()).query("y >= 0")
    assert regression("y ~ x", rounded, truncate=(0, None)).nobs == len(rounded)
    assert regression("y ~ x", data, truncate=(data.y.min(), None)).nobs == 240


@pytest.mark.parametrize("argument", ["censor", "truncate"])
def test_a_nan_limit_is_ambiguous(argument, data):
    data["low"] = np.where(data.index < 2, np.nan, 0 if argument == "censor" else -9)
    for limit in ("low", data.low.astype("Float64"), np.ma.masked_invalid(data.low.to_numpy())):
        with pytest.raises(DataError, match=rf"{argument}=.*2 rows.*infinity.*-np\.inf"):
            regression("y ~ x", data, **{argument: (limit, None)})
    data.loc[0, "x"], data.loc[1, "w"] = np.nan, 0
    assert regression("y ~ x", data, prob_weights="w", **{argument: ("low", None)}).nobs == 238


@pytest.mark.parametrize(
    "condition", ["dose <= 0.2", "dose == 0.2", "dose.between(0, 0.2)", "dose * 10 > 3 - 1"]
)
def test_comparisons_in_single_precision_split_as_pandas(condition, data):
    single = data.astype({"dose": "float32"})
    want = regression("y ~ low", single.assign(low=eval(condition, dict(single)))).fit()
    for fitted, new in ((single, data), (data, single), (pl.from_pandas(single), single)):
        fit = regression(f"y ~ I({condition})", fitted).fit()
        assert_same_fit(fit, want)
        assert_allclose(fit.predict(new), want.fittedvalues)
    assert regression("y ~ x", pl.from_pandas(single), subset="dose <= 0.2").nobs == 160


def test_arithmetic_stays_in_double_precision(data):
    single = data.astype({"dose": "float32"})
    wide = single.dose.astype(float)
    model = regression("y ~ 0 + I(dose**2 * (dose <= 0.2)) + dose.pow(3)", single)
    assert_array_equal(model.exog, np.c_[wide**2 * (single.dose <= 0.2), wide**3])


@pytest.mark.parametrize("term", ["C(dose)", "C(dose, Treatment(0.2))"])
def test_a_single_precision_level_is_its_decimal(term, data):
    single, means = data.astype({"dose": "float32"}), data.groupby("dose").y.mean()
    for fitted, new in ((single, data), (data, single)):
        fit = regression(f"y ~ {term}", fitted).fit()
        assert_allclose(fit.predict(new[:3]), means)
        change = fit.contrast({"dose": new.dose[1]}, {"dose": new.dose[0]})
        assert np.ravel(change)[0] == pytest.approx(means[0.2] - means[0.1])
        with pytest.raises(DataError, match="fitted data had only"):
            fit.predict({"dose": 0.2000001})


@pytest.mark.parametrize(
    "term", ["code.astype(str)", "I(code * 2 % 3).astype(str)", "code.map(str).str[-1]"]
)
def test_methods_see_integers(term, data):
    want = patsy.dmatrix(term, data).design_info.column_names
    for frame in (data, data.convert_dtypes(), dd.from_pandas(data, 2)):
        fit = regression(f"y ~ {term}", frame).fit()
        assert list(fit.params.index[:-1]) == want
    assert_allclose(fit.predict(data.astype({"code": float})), fit.predict(data))


@pytest.mark.parametrize(
    "term",
    [
        "I(a**2)",
        "a.pow(2)",
        "(a * a).abs()",
        "1e12 * a.abs() ** -1",
        "I(np.square(a) > 1.05e24)",
        "I(square(a) > 1.05e24)",
        "I(-a < -1.025e12)",
    ],
)
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integers_do_not_overflow(term, dtype, data):
    def square(a):
        return a * a

    got = regression(f"y ~ I({term})", data.assign(a=(data.code * 10**10).astype(dtype)))
    want = eval(term, {"a": data.code * 1e10, "I": patsy.builtins.I, "np": np, "square": square})
    assert_allclose(got.exog[:, 1], want.astype(float))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Int128])
def test_large_identifiers_with_nulls_stay_distinct(dtype, data):
    data = data.assign(g=data.index % 60, y=data.y.where(data.index > 0))
    ids = pl.Series("id", [None, *(2**60 + data.g[1:]).tolist()], dtype)
    frame = pl.from_pandas(data).with_columns(ids)
    want = regression("y ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": "g"})
    for table in [frame] if dtype == pl.Int128 else [frame, frame.to_arrow()]:
        for groups in ("id", table["id"]):
            got = regression("y ~ x", table).fit(cov_type="cluster", cov_kwds={"groups": groups})
            assert_same_fit(got, want)
        assert regression("y ~ C(id)", table).nparams == 61


def test_only_a_declared_order_of_categories_counts(data):
    plain = pl.from_pandas(data)
    encoded = pa.array(data.answer.tolist()).dictionary_encode()
    ordered = pa.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary, ordered=True)
    want = sm.Logit(data.answer == "yes", sm.add_constant(data.x)).fit(disp=False).params
    for column, sign, level in (
        (plain["answer"].cast(pl.Categorical), 1, "yes"),
        (encoded, 1, "yes"),
        (plain["answer"].cast(pl.Enum(["yes", "no"])), -1, "no"),
        (ordered, -1, "no"),
    ):
        frames = [{"answer": column, "x": data.x}]
        if isinstance(column, pl.Series):
            frames.append(plain.with_columns(column))
        else:
            table = pa.table({"answer": column, "x": data.x})
            frames += [table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)]
        for frame in frames:
            got = regression("answer ~ x", frame, family="logit").fit().params
            assert_allclose(got, sign * want, rtol=1e-6)
            assert regression("x ~ answer", frame).exog_names[1] == f"answer[T.{level}]"
        got = Regression(column, sm.add_constant(data.x), family="logit").fit().params
        assert_allclose(got, sign * want, rtol=1e-6)


def test_labelled_arrays_are_matched_by_name(data):
    data = data.assign(one=1.0).set_axis(data.index[::-1])
    exog = data[["one", "x", "z"]]
    want = sm.OLS(data.y, exog).fit().fittedvalues
    new = data[["z", "answer", "one", "x"]]
    for given in (exog, pl.from_pandas(exog)):
        fit = Regression(data.y, given).fit()
        assert list(fit.params.index[:3]) == ["one", "x", "z"]
        for frame in (pl.from_pandas(new), pa.table(new), new.to_dict("list"), new.to_records()):
            assert_allclose(fit.predict(frame), want)
        for row in (new.iloc[0], new.iloc[0].to_dict()):
            assert fit.predict(row).item() == pytest.approx(want.iloc[0])
        with pytest.raises(DataError, match="lacks 'x'"):
            fit.predict(pl.from_pandas(new).rename({"x": "X"}))
        with pytest.warns(DataWarning, match="by position"):
            fit.predict(exog.add_prefix("new_"))


def test_labels_on_a_duplicated_index_are_ambiguous(data):
    data = data.set_axis(data.index // 2)
    with pytest.raises(DataError, match=r"ambiguous.*mask"):
        regression("y ~ x", data, subset=data.index[data.x > 0])
    assert regression("y ~ x", data, subset=slice(0, 9)).nobs == 20


def test_index_levels_are_aligned_by_name(data):
    data = data[:225].set_axis(pd.MultiIndex.from_product([range(15)] * 2, names=["i", "t"]))
    data = data.assign(g=np.arange(225) % 31, keep=data.z > -1)
    swapped = data.swaplevel().sort_index()
    want = regression("y ~ x", data, var_weights="w", subset="keep")
    want = want.fit(cov_type="cluster", cov_kwds={"groups": "g"})
    for frame in (data, pa.Table.from_pandas(data)):
        for subset in (swapped.keep, swapped.index[swapped.keep]):
            got = regression("y ~ x", frame, var_weights=swapped.w, subset=subset)
            assert_same_fit(got.fit(cov_type="cluster", cov_kwds={"groups": swapped.g}), want)
    assert_array_equal(Regression(data.y, swapped[["x"]]).exog, data[["x"]])


def test_masked_values_are_missing(data):
    gone = data.index < 7
    want = regression("y ~ 0 + x", data[~gone], freq_weights="w").fit()
    y, x, w, keep = (np.ma.array(each, mask=gone) for each in (data.y, data.x, data.w, data.w > 0))
    for model in (
        regression("y ~ 0 + x", data, freq_weights=w),
        regression("y ~ 0 + x", data, freq_weights="w", subset=keep),
        regression("y ~ 0 + x", {"y": y, "x": data.x, "w": data.w}, freq_weights="w"),
        Regression(data.y.to_numpy(), x[:, None], freq_weights=data.w),
    ):
        assert_same_fit(model.fit(), want)
    assert np.isnan(model.fit().predict(x[:, None])).sum() == 7
    with pytest.raises(DataError, match="7 rows"):
        regression("y ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": w})
    with pytest.raises(DataError, match="undefined"):
        regression("y ~ np.ma.log(x.values)", data)


@pytest.mark.parametrize(
    ("contrast", "same"),
    [
        ("Treatment(2)", "Treatment('c')"),
        ("Treatment(reference=-2)", "Treatment('d')"),
        ("Sum(1)", "Sum('b')"),
        ("Poly([0, 1, 3, 7, 9])", "Poly([1, 3, 7])"),
    ],
)
def test_positions_count_unused_categories(contrast, same, data):
    data["o"] = np.resize(list("bcd"), 240)
    want = patsy.dmatrix(f"C(o, {same})", data)
    data["o"] = pd.Categorical(data.o, list("abcde"))
    assert_allclose(regression(f"y ~ C(o, {contrast})", data).exog, want, atol=1e-12)
    with pytest.raises(DataError, match="'a', which no fitted row has"):
        regression("y ~ C(o, Treatment(0))", data)


def test_what_stata_files_bring(data):
    file = io.BytesIO()
    data = data.assign(age=np.resize(np.arange(70, 90), 240), x=data.x.where(data.index > 2))
    data.to_stata(file, value_labels={"age": {89: "89 or older"}})
    labelled, marked = (
        pd.read_stata(io.BytesIO(file.getvalue()), convert_missing=each) for each in (False, True)
    )
    for formula in ("y ~ age", "y ~ log(age)", "y ~ I(age)", "age ~ y"):
        with pytest.raises(DataError, match=r"mostly numbers.*89 or older.*categoricals=False"):
            regression(formula, labelled)
    assert regression("y ~ C(age)", labelled).nparams == 21
    with pytest.raises(DataError, match=r"3 rows.*convert_missing=False"):
        regression("y ~ x", marked)
    with pytest.raises(DataError, match=r"na_values=\['.', '.a'\]"):
        regression("y ~ z", data.assign(z=data.z.astype(str).where(data.index > 0, ".a")))
    with pytest.raises(DataError, match="notna"):
        regression("y ~ z", data, subset="x < .")


def test_binary_outcomes_under_the_wrong_spelling(data):
    data = data.assign(yes=data.answer == "yes", won=data.w - 1)
    for response in ("yes", "I(yes * 1.0)"):
        with pytest.raises(DataError, match="family='logit'"):
            regression(f"{response} ~ x", data, family="logistic")
    for response in ("dose", "won", "np.c_[won, w]"):
        with pytest.raises(DataError, match=r"family='binomial' and trials="):
            regression(f"{response} ~ x", data, family="probit")
    with pytest.raises(DataError, match="and 237 more"):
        regression("y ~ x", data, family="poisson")


def test_conditions_with_nulls(data):
    gone = data.index < 5
    arrow = data.assign(w=data.w.astype("int64[pyarrow]").mask(gone))
    arrow["many"], clean = arrow.w > 2, data[~gone].assign(many=data.w > 2)
    polars = pl.from_pandas(arrow).with_columns(unused=pl.lit(1, pl.Int128))
    for frame in (arrow, polars):
        for formula, family in (("y ~ many", "normal"), ("many ~ x", "logit")):
            got, want = (regression(formula, d, family=family).fit() for d in (frame, clean))
            assert_same_fit(got, want)
        for subset in ("w > 2", "many", arrow.many, polars["many"], polars.select("many")):
            assert regression("y ~ x", frame, subset=subset).nobs == clean.many.sum()
    assert Regression(data.y, arrow.many.rename(None)).nobs == 235


def test_columns_of_a_polars_frame_named_later(data):
    data = data.assign(g=data.index % 24, h=data.index % 25)
    data["when"] = pd.date_range("2020-01-01", periods=240, freq="h", tz="Asia/Tokyo")
    frame = pl.from_pandas(data)
    want = regression("y ~ when.dt.hour", data)
    want = want.fit(cov_type="cluster", cov_kwds={"groups": ["g", "h"]})
    for groups in (["g", "h"], frame.select("g", "h"), [frame["g"], frame["h"]]):
        got = regression("y ~ when.dt.hour", frame)
        got = got.fit(cov_type="cluster", cov_kwds={"groups": groups})
        assert_same_fit(got, want)
    assert_allclose(got.predict(frame, "cdf", y="z"), want.predict(data, "cdf", y="z"))
    with pytest.raises(DataError, match="Did you mean 'dose'"):
        regression("y ~ doze", frame)


@pytest.mark.filterwarnings("error")
def test_text_held_as_objects_gives_no_warning(data):
    data = data.assign(g=(data.index % 30).map("g{}".format)).astype(
        {"g": object, "answer": object}
    )
    fit = regression("y ~ answer", data).fit(cov_type="cluster", cov_kwds={"groups": "g"})
    assert_allclose(fit.fittedvalues, data.groupby("answer").y.transform("mean"))


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import mlereg, polars as pl
frame = pl.DataFrame({"y": [1, 2, 4, 7, None], "g": list("babab"), "k": [True] * 4 + [None]})
frame = frame.with_columns(c=pl.col("g").cast(pl.Categorical))
for term in "gc":
    fit = mlereg.regression("y ~ " + term, frame, subset="k").fit()
    assert fit.predict(frame).round(9).tolist() == [2.5, 4.5, 2.5, 4.5, 2.5]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "term",
    [
        "bs(x, df=6000)",
        "bs(x, df=10**9)",
        "bs(x, knots=np.linspace(-1, 1, 6000))",
        "center(cr(x, 6000, constraints='center'))",
        "te(cr(x, df=80), cc(z, df=80))",
        "bs(x, df=3000) + bs(z, df=3000)",
        "bs(x, df=80):bs(z, df=80)",
        "np.vander(x / 9, 6000)",
    ],
)
def test_wide_terms_are_refused_before_they_are_computed(term, data):
    data = pd.concat([data] * 10, ignore_index=True)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="5,000 columns"):
            regression(f"y ~ {term}", data)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "term",
    [
        "bs(x, df=6)",
        "bs(x, 5, degree=2)",
        "cr(x, df=4, constraints='center')",
        "cc(x, knots=[-1, 0, 1], constraints='center')",
        "te(cr(x, df=3), cr(z, df=3), constraints='center')",
    ],
)
def test_splines_learn_from_frequencies_without_repeating_rows(term, data):
    repeated = patsy.dmatrix(term, data.loc[data.index.repeat(data.w)])
    (want,) = patsy.build_design_matrices([repeated.design_info], data)
    assert_allclose(regression(f"y ~ {term}", data, freq_weights="w").exog, want, atol=1e-10)
    huge = regression(f"y ~ {term}", data, freq_weights=data.w * 1e10)
    assert_allclose(huge.exog, want, atol=0.01)


def test_per_row_arguments_meet_fitted_and_new_rows_alike(data):
    data.loc[3, "x"] = np.nan
    fit, y = regression("y ~ x", data).fit(), data.y
    want = stats.norm.cdf(y, fit.predict(data), fit.predict(data, "sd"))
    for given in ("y", y, y.sample(frac=1), y.to_frame(), y.to_numpy(), y.to_numpy()[:, None]):
        assert_allclose(fit.predict(data, "cdf", y=given), want)
        assert_allclose(fit.predict(None, "cdf", y=given), np.delete(want, 3))
    with pytest.raises(DataError, match="239 values.*240 rows"):
        fit.predict(data, "cdf", y=y.drop(3).to_numpy())
    with pytest.raises(DataError, match="missing in 1 row"):
        fit.get_robustcov_results("cluster", groups=[np.nan, *map(str, range(239))])


def test_the_summary_lists_shared_limits_before_columns(data):
    fit = regression("y ~ x", data.assign(n=2), freq_weights="n", censor=(0, None)).fit()
    text = str(fit.summary())
    assert text.index("Censor left") < text.index("Freq weights")
