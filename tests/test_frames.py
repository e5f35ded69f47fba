"""Data frames and formulas as users really have them."""

import io
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import assert_same_fit

import mlereg
from mlereg import DataError, DataWarning, regression

FORMULA, SCALE = "income ~ race + vote + age + I(age**2)", "~ educate + C(vote)"


def fit_to(data, formula=FORMULA, scale=SCALE, **keywords):
    return regression(formula, data, scale=scale, **keywords).fit()


CONVERSIONS = {
    "nullable": lambda t: t.astype({"race": object}).convert_dtypes(),
    "arrow": lambda t: t.astype({"race": object}).convert_dtypes(dtype_backend="pyarrow"),
    "arrow dictionary": lambda t: pa.Table.from_pandas(t).to_pandas(types_mapper=pd.ArrowDtype),
    "int8": lambda t: t.astype({"age": "int8", "vote": "uint8"}),
    "float32": lambda t: t.astype({"age": "float32", "educate": "float32"}),
    "objects": lambda t: t.astype(object),
    "decimals": lambda t: t.assign(educate=t.educate.map(Decimal)),
    "sparse": lambda t: t.astype({"vote": "Sparse[int]", "age": "Sparse[float]"}),
    "boolean": lambda t: t.astype({"vote": "boolean"}),
    "dict": lambda t: {name: column.tolist() for name, column in t.items()},
    "polars": lambda t: pl.from_pandas(t.astype({"race": object})),
    "arrow table": pa.Table.from_pandas,
    "duplicate index": lambda t: t.set_axis(t.index // 7),
    "multi-index": lambda t: t.set_index([t.age, t.race]),
    "unused category": lambda t: t.assign(
        race=t.race.cat.set_categories(["none", "others", "white"])
    ),
    "unused junk": lambda t: t.assign(when=pd.Timestamp(0), lists=[[1]] * len(t), empty=None),
}


@pytest.mark.parametrize("change", CONVERSIONS.values(), ids=CONVERSIONS)
def test_every_dtype_gives_the_clean_result(change, turnout):
    want, got = fit_to(turnout), fit_to(change(turnout))
    coefficients = np.sort(np.asarray(got.params)), np.sort(np.asarray(want.params))
    assert_allclose(*coefficients, rtol=1e-9)
    assert_allclose(got.predict(change(turnout), "sd"), want.predict(which="sd"))
    assert_allclose(want.predict(change(turnout)), want.fittedvalues)


@pytest.mark.parametrize("name", ["nullable", "arrow", "objects", "polars", "duplicate index"])
def test_missing_values_leave_one_shared_sample(name, turnout):
    data = turnout.assign(w=1 + turnout.vote).astype({"age": float, "w": float})
    for row, column in enumerate(["income", "race", "age", "educate", "w"]):
        data.loc[10 * row, column] = np.nan
    data = data.reindex(range(2003))
    got = fit_to(CONVERSIONS[name](data), freq_weights="w")
    assert_same_fit(got, fit_to(data.dropna(), freq_weights="w"))
    assert "8 rows dropped" in str(got.summary())
    assert np.isnan(got.predict(CONVERSIONS[name](data), "sd")).sum() == 6
    with pytest.raises(DataError, match="age in 4 rows"):
        fit_to(CONVERSIONS[name](data), missing="raise")


def test_residuals_keep_the_index(turnout):
    data = turnout.sample(frac=1, random_state=1)
    data.iloc[3, 3] = np.nan
    assert fit_to(data).resid.index.equals(data.dropna().index)


@pytest.mark.parametrize(
    "term",
    [
        "center(age)",
        "standardize(age)",
        "bs(age, df=5)",
        "I(age > 40)",
        "cr(age, df=3, constraints='center')",
    ],
)
def test_a_missing_value_under_a_transform(term, turnout):
    data = turnout.assign(age=turnout.age.where(turnout.index != 5))
    data.loc[data.age == data.age.max(), "income"] = np.nan
    fit = fit_to(data, f"income ~ {term}", term)
    assert_same_fit(fit, fit_to(data.dropna(), f"income ~ {term}", term))
    assert_allclose(fit.predict(data.dropna()[:3]), fit.fittedvalues[:3])


@pytest.mark.parametrize(
    "right",
    [
        "race * educate + age",
        "0 + race:C(vote) + age:race",
        "C(age // 20, Sum) * vote",
        "C(race, Treatment('white')) + C(age // 10, Poly)",
        "C(age // 10) * race + C(age // 10):educate",
        "C(age // 10, levels=[9, 8, 7, 6, 5, 4, 3, 2, 1], contrast=Helmert)",
        "bs(age, df=4):race + np.log1p(educate) + Q('vote')",
        "(age + educate + vote)**2 - age:vote",
        "race / center(standardize(age, ddof=1)**2)",
        "te(cr(age, df=3), cr(educate, df=3), constraints='center')",
    ],
)
def test_designs_equal_patsys(right, turnout):
    data = turnout.astype({"age": int})
    want = patsy.dmatrix(right, data, return_type="dataframe")
    model = regression(f"income ~ {right}", data)
    assert model.exog_names[:-1] == list(want.columns)
    assert_allclose(model.exog, want, atol=1e-10)


def test_a_level_that_vanishes_is_left_out(turnout):
    data = turnout.assign(g=np.resize(["a", "b", "c"], 2000))
    data.loc[data.g == "a", "income"] = np.nan
    fit = regression("income ~ g", data.astype({"g": "category"})).fit()
    assert list(fit.params.index) == ["Intercept", "g[T.c]", "scale_Intercept"]


@pytest.mark.parametrize("value", ["n/a", "1,5", "1 234", "$12"])
@pytest.mark.parametrize(
    "formula", ["income ~ age", "age ~ income", "income ~ log(age)", "income ~ I(age * 2)"]
)
def test_numbers_as_text_are_refused(value, formula, turnout):
    data = turnout.astype({"age": str})
    data.loc[1500, "age"] = value
    with pytest.raises(DataError, match=r"'age'.*pd\.to_numeric.*C\(age\)") as error:
        regression(formula, data)
    assert value in str(error.value)


@pytest.mark.parametrize("twin", ["White ", "white.", "\uff57hite", "white\u200b", "\xa0white"])
def test_lookalike_levels_warn(twin, turnout):
    race = turnout.race.astype(str).where(turnout.index % 9 > 0, twin)
    with pytest.warns(DataWarning, match=re.escape(repr(twin))):
        regression("income ~ race", turnout.assign(race=race))
    named = turnout.race.astype(str).replace({"others": "Nan"})
    assert regression("income ~ race", turnout.assign(race=named)).nobs == 2000


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("income ~ when", "when holds dates"),
        ("income ~ span", "span holds dates or durations"),
        ("race ~ age", "probit"),
        ("income ~ Educate", "Did you mean 'educate'"),
        ("income ~ log(agee)", "Did you mean 'age'"),
        ("income ~ type", "no column 'type'"),
        ("income ~ endless", "endless is infinite or undefined in 1 row"),
        ("log(income) ~ age", r"log\(income\) is infinite or undefined in 2 rows"),
        ("income ~ log(age - 95.5)", "in 2,000 rows"),
        ("income ~ age^2", r"I\(age\*\*2\)"),
        ("income ~ I(age^2)", r"I\(age\*\*2\)"),
        ("income ~ age**2", r"I\(age\*\*2\)"),
        ("income ~ age + log(age) ** 2", r"\*\*2\)"),
        ("income ~ age * age", r"\*\*2\)"),
        ("income ~ age | educate", "scale="),
        ("income ~ .", "List them"),
        ("income - age ~ educate", r"I\(income - age\)"),
        ("income ~ age - educate", r"I\(a - b\)"),
        ("income ~ age / 100", r"I\(x / 100\)"),
        ("income ~ poly(age, 2)", r"I\(x\*\*2\)"),
        ("income ~ as.factor(age)", r"C\(x\)"),
        ("income ~ food.exp", r"Q\('food.exp'\)"),
        ("income ~ my age", r"Q\('my age'\)"),
        ("income ~ offset(age):vote", "term of its own"),
        ("income ~ same", "same is 'a' in every fitted row"),
        ("income ~ twice", "2 columns are called 'twice'"),
        ("income ~ scale_Intercept", "Two coefficients"),
        ("income ~ C(race, Treatment('green'))", "green"),
        ("~ age", "no response"),
        ("income ~ (age", "cannot be read"),
    ],
)
def test_bad_formulas_and_columns_name_the_cause(formula, message, turnout):
    data = turnout.assign(
        when=pd.date_range("2020-01-01", periods=2000),
        span=pd.to_timedelta(turnout.age, unit="D"),
        endless=np.where(turnout.index != 3, turnout.age, np.inf),
        same="a",
        scale_Intercept=turnout.age,
        **{"food.exp": 1.0, "my age": turnout.age},
    )
    data = pd.concat([data, data[["age", "vote"]].set_axis(["twice"] * 2, axis=1)], axis=1)
    with pytest.raises(DataError, match=message):
        regression(formula, data)


def test_local_names_work_and_are_frozen(turnout):
    def halve(x):
        return x / 2

    shift, knots, outside = 40, [30, 50], turnout.vote.to_numpy()
    fit = regression(
        "income ~ halve(educate) + bs(age, knots=knots) + outside", turnout, scale="I(age - shift)"
    ).fit()
    before = fit.predict(turnout.assign(outside=outside), "sd")
    knots[0], shift = 20, 0
    assert_allclose(fit.predict(turnout.assign(outside=outside), "sd"), before)
    assert_allclose(before, fit.predict(which="sd"))
    with pytest.raises(DataError, match="no column 'outside'"):
        fit.predict(turnout)
    assert halve(shift) == 0


def test_columns_do_not_shadow_helpers(turnout):
    data = turnout.rename(columns={"age": "exp", "vote": "C", "educate": "I"})
    got = regression("income ~ log(exp) + C(C) + I(I**2) + exp(-exp / 50)", data).fit()
    assert_same_fit(
        got,
        regression(
            "income ~ log(age) + factor(vote) + I(educate**2) + np.exp(-age / 50)", turnout
        ).fit(),
    )


def test_offsets_in_every_formula(turnout):
    got = regression(
        "income ~ educate + offset(age / 10)", turnout, scale="offset(-log(age) / 2)"
    ).fit()
    assert_same_fit(
        got, regression("I(income - age / 10) ~ educate", turnout, var_weights="age").fit()
    )
    assert_allclose(got.predict(turnout[:2]), got.fittedvalues[:2])


@pytest.mark.parametrize(
    "term", ["I(age - age.mean())", "I(age > age.median())", "age.rank()", "pd.qcut(age, 3)"]
)
def test_terms_that_look_across_rows_refuse_new_data(term, turnout):
    fit = regression(f"income ~ {term}", turnout).fit()
    assert len(fit.fittedvalues) == 2000
    with pytest.raises(DataError, match=r"center\(x\)"):
        fit.predict(turnout[:10])


def test_subsets(turnout):
    limit, mask = 40, turnout.age > 40
    want = fit_to(turnout[mask])
    for subset in (
        mask,
        mask.to_numpy(),
        mask[::-1],
        mask.astype("boolean"),
        turnout.index[mask],
        "age > @limit",
    ):
        assert_same_fit(regression(FORMULA, turnout, scale=SCALE, subset=subset).fit(), want)
    for subset, message in (
        ("agee > 1", "agee"),
        ([5000], "not in the index"),
        (mask.to_numpy()[:5], "2,000 rows"),
        (f"age > {limit * 9}", "0 rows"),
    ):
        with pytest.raises(DataError, match=message):
            fit_to(turnout, subset=subset)


def test_collinear_columns_are_left_out(turnout):
    data = turnout.assign(twin=0.1 * turnout.age + 0.3)
    with pytest.warns(DataWarning, match="'twin', 'scale_twin'"):
        fit = fit_to(data, "income ~ age + twin + educate", "age + twin")
    assert_same_fit(fit, fit_to(data, "income ~ age + educate", "age"))
    assert "collinear: twin, scale_twin" in str(fit.summary())
    with pytest.warns(DataWarning, match="NaN for 1 row"):
        predicted = fit.predict(data[:3].assign(twin=data.twin[:3] + [0, 0.5, 0]))
    assert predicted.isna().tolist() == [False, True, False]


@pytest.mark.parametrize("levels", [3, 12])
def test_an_empty_cell(levels, turnout):
    data = turnout.assign(g=np.resize(list("abcdefghijkl")[:levels], 2000))
    kept = data[(data.g != "b") | (data.race != "white")]
    with pytest.warns(DataWarning, match=r"g\[T.b\]:race\[T.white\]"):
        fit = regression("income ~ g * race", kept).fit()
    with pytest.warns(DataWarning, match="cannot determine"):
        predicted = fit.predict(data)
    assert predicted.notna().sum() == len(kept)
    assert_allclose(
        predicted.dropna(), kept.groupby(["g", "race"], observed=True).income.transform("mean")
    )


def test_an_identifier_is_refused():
    data = pd.DataFrame({"y": np.arange(200_000.0), "id": [f"p{i}" for i in range(200_000)]})
    data = data.assign(a=data.index % 100, b=data.index % 101)
    for formula, name in (
        ("y ~ id", "id has 200,000"),
        ("y ~ C(y)", r"C\(y\)"),
        ("y ~ C(a) * C(b)", r"C\(a\):C\(b\)"),
    ):
        with pytest.raises(DataError, match=f"{name}.*5,000 columns"):
            regression(formula, data)


def test_impossible_samples(small):
    for data, keywords, message in (
        (small.assign(x=np.nan), {}, "No rows.*x in 8 rows"),
        (small[:0], {}, "No rows"),
        (small[:2], {}, "3 coefficients but only 2 rows"),
        (small, {"freq_weights": small.x - 3}, "2 rows.*-2.0"),
        (small, {"family": "poisson"}, "8 rows.*1.2"),
        (small, {"var_weights": np.ones(3)}, "8 rows"),
        (small, {"prob_weights": pd.Series(1.0, range(4))}, "lacks 4 rows"),
    ):
        with pytest.raises(DataError, match=message):
            regression("y ~ x", data, **keywords)


def test_new_data_is_checked(fit, turnout):
    age = turnout.age  # noqa: F841 (a name that prediction must not pick up)
    with pytest.raises(DataError, match="race is 'green' in 1 row"):
        fit.predict({"educate": [1], "age": [30], "race": ["green"]}, "sd")
    with pytest.raises(DataError, match="no column 'age'"):
        fit.predict(turnout.drop(columns="age"))
    with pytest.raises(DataError, match="fitted as a number"):
        fit.predict({"educate": "high", "age": 30})
    one_level = turnout[turnout.race == "white"].assign(
        race=lambda t: t.race.cat.remove_unused_categories()
    )
    assert_allclose(fit.predict(one_level, "sd"), fit.predict(which="sd")[one_level.index])
    assert fit.predict(turnout[:0], "sd").empty
    assert fit.get_prediction(turnout[:2].assign(age=None)).summary_frame().isna().all(axis=None)
    assert fit.predict(turnout.iloc[4]).item() == pytest.approx(fit.fittedvalues[4])


def test_a_negative_sigma_predicts_nan(turnout):
    fit = mlereg.scale_model("income ~ educate", turnout).fit()
    with pytest.warns(DataWarning, match="2 rows"):
        predicted = fit.predict({"educate": [-50, 10, -99]}, which="scale")
    assert predicted.isna().tolist() == [True, False, True]


def test_names_stay_text(turnout):
    name = "=a<b>&_%$x$,"
    data = turnout.assign(g=np.where(turnout.vote, name, "!")).rename(columns={"age": name})
    summary = (
        regression(f"income ~ g + Q({name!r})", data).fit().summary(xname=["a", name, "c", "d"])
    )
    assert "<b>" not in summary.as_html() + summary.tables[1].as_html()
    assert "&lt;b&gt;&amp;" in summary.as_html()
    assert r"\textless{}b\textgreater{}\&\_\%\$x\$" in summary.as_latex()
    assert f'"\'{name}"' in summary.as_csv()


def test_the_frame_and_the_fit_are_independent(turnout):
    data = turnout.astype({"age": float}).assign(w=2.0)
    before = data.copy(deep=True)
    fit = fit_to(data, "income ~ center(age) + educate", "age", var_weights="w")
    pd.testing.assert_frame_equal(data, before)
    want = fit_to(before, "income ~ center(age) + educate", "age", var_weights="w")
    data.loc[:, ["age", "income", "educate", "w"]] = 1.0
    assert_allclose(fit.resid_pearson, want.resid_pearson)
    assert_allclose(fit.get_margeff("sd").margeff, want.get_margeff("sd").margeff)
    y, x = before.income.to_numpy(copy=True), before[["w", "age"]].to_numpy(copy=True)
    from_arrays = mlereg.Regression(y, x).fit()
    residuals = from_arrays.resid
    y[:], x[:] = 0, 0
    assert_allclose(from_arrays.resid, residuals)


def saved_as(turnout):
    text = turnout.to_csv(index=False)
    header, body = text.split("\n", 1)
    european = turnout.to_csv(index=False, sep=";", decimal=",")
    return {
        "semicolons": (european, {}, "sep=';'"),
        "decimal commas": (european, {"sep": ";"}, "decimal="),
        "title row": (f"Turnout in 1992,,,,\n{text}", {}, "skiprows"),
        "bare title row": (f"Turnout in 1992\n{text}", {}, "skiprows"),
        "empty rows": (f"{header}\n,,,,\n\n{body},,,,\n", {}, None),
        "padded header": (f"{header.replace(',', ', ')}\n{body}", {}, "Did you mean ' income'"),
        "recased header": (f"{header.title()}\n{body}", {}, "Did you mean 'Income'"),
        "known marker": (f"{text}white,NA,12,3,1\n", {}, None),
        "text marker": (f"{text}white,.,12,3,1\n", {}, r"'\.'.*na_values"),
        "repeated header": (f"{text}{header}\n", {}, "values such as 'age'"),
    }


@pytest.mark.parametrize("name", saved_as(mlereg.load_turnout()[:2]))
def test_files_as_people_save_them(name, turnout):
    text, keywords, message = saved_as(turnout)[name]
    data = pd.read_csv(io.StringIO(text), **keywords)
    if message is None:
        assert_same_fit(fit_to(data), fit_to(turnout))
    else:
        with pytest.raises(DataError, match=message):
            fit_to(data)


def test_single_precision_keeps_its_censoring(turnout):
    data = turnout.assign(income=turnout.income.clip(1.1, 7.3))
    want = regression("income ~ educate", data, censor=(1.1, 7.3)).fit()
    single = regression("income ~ educate", data.astype({"income": "float32"}), censor=(1.1, 7.3))
    limits = regression(
        "income ~ educate",
        data,
        censor=(np.full(2000, 1.1, "float32"), np.full(2000, 7.3, "float32")),
    )
    for model in (single, limits):
        assert_allclose(model.fit().params, want.params, rtol=1e-5)


def test_booleans_add_as_numbers(turnout):
    data = turnout.assign(old=turnout.age > 50, voted=turnout.vote == 1)
    want = regression("income ~ total", data.assign(total=data.old * 1 + data.vote)).fit()
    for term in ("I(old + voted)", "I((age > 50) + (vote == 1))"):
        assert_same_fit(regression(f"income ~ {term}", data).fit(), want)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_long_ids_in_lists_stay_exact_beside_a_gap(gap):
    ids = [gap] + [2**53 + i // 10 for i in range(1, 600)]
    y, short = np.random.default_rng(0).normal(size=600), np.arange(600) // 10
    y[0] = np.nan
    model = regression("y ~ 1", {"y": y, "id": ids})
    want = model.fit(cov_type="cluster", cov_kwds={"groups": short})
    for groups in (ids, tuple(ids), [ids], "id"):
        assert_allclose(model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse, want.bse)
    means = pd.Series(y).groupby(short).transform("mean")[1:]
    records = [{"y": value, "id": label} for value, label in zip(y, ids, strict=True)]
    for data in ({"y": y, "id": ids}, records, [{"y": 0.0}, *records[1:]], {"y": y}):
        assert_allclose(regression("y ~ C(id)", data, eval_env={"id": ids}).fit().predict(), means)
