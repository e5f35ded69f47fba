import numpy as np
import pandas as pd
import pytest
from matplotlib import collections, pyplot
from numpy.testing import assert_allclose

from mlereg import regression


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_curves_hold_the_predictions(fit, turnout):
    figure, (left, right) = pyplot.subplots(1, 2)
    assert (
        fit.plot_fit("educate", ax=left)
        is fit.plot_effect("educate", which="sd", ax=right)
        is figure
    )
    for ax, which in ((left, "median"), (right, "sd")):
        x, y = ax.lines[0].get_data()
        assert_allclose(
            y, fit.predict({"educate": x, "age": turnout.age.mean(), "race": "white"}, which)
        )
    assert len(left.collections[0].get_offsets()) == (turnout.race == "white").sum()
    assert_allclose(fit.plot_coefficients().axes[1].lines[1].get_xdata(), fit.params[-2:])
    ends = fit.plot_profile("age").axes[0].lines[-1].get_xdata()
    assert_allclose(ends, fit.conf_int(method="profile").loc["age"])


@pytest.mark.parametrize("rows", [60, 20_000])
@pytest.mark.parametrize(
    ("response", "family"), [("y", "normal"), ("I(y > 0)", "logit"), ("np.floor(exp(y))", "negbin")]
)
def test_every_plot_draws_with_awkward_names(rows, response, family):
    generator, name = np.random.default_rng(0), r"$\oops_$"
    data = pd.DataFrame(
        {name: generator.normal(size=rows), "g": generator.choice([name, "_b&"], rows)}
    )
    data["y"] = data[name] / 2 + generator.normal(size=rows)
    fit = regression(f"{response} ~ Q({name!r}) + g", data, family=family).fit()
    figures = [
        plot(variable) for plot in (fit.plot_fit, fit.plot_effect) for variable in (name, "g")
    ]
    for figure in [
        *figures,
        fit.plot_coefficients(),
        fit.plot_profile(fit.params.index[2]),
        fit.plot_diagnostics(),
    ]:
        figure.canvas.draw()  # would raise if a name were read as mathematics
        assert all(ax.has_data() for ax in figure.axes)


@pytest.mark.parametrize(
    ("terms", "keywords", "words", "shown"),
    [
        ("age", {}, "age = 45.3", "age > 0"),
        ("race", {}, "race = white", "race == 'white'"),
        ("offset(w)", {}, "w = 2", "w == 2"),
        ("offset(log(age))", {}, "age = 45.3", "age < 0"),
        ("1", {"var_weights": "w"}, "w = 2 (var_weights)", "w == 2"),
        ("1", {"truncate": ("entry", None)}, "entry = -2 (truncate left)", "w == 2"),
        ("1", {"censor": (None, "top")}, "top = inf (censor right)", "w == 2"),
    ],
)
def test_a_plot_says_what_it_holds_and_shows_the_rows_described(
    terms, keywords, words, shown, turnout
):
    data = turnout.assign(
        w=1 + turnout.vote, entry=-1 - turnout.vote, top=np.where(turnout.vote, np.inf, 9)
    )
    fit = regression(f"income ~ educate + {terms}", data, **keywords).fit()
    fan, effect = (plot("educate").axes[0] for plot in (fit.plot_fit, fit.plot_effect))
    assert all(words in ax.get_title("left").replace("\n", " ") for ax in (fan, effect))
    points = [each for each in fan.collections if isinstance(each, collections.PathCollection)]
    assert [y for each in points for _, y in each.get_offsets()] == data.query(
        shown
    ).income.tolist()


def test_a_limit_moves_with_its_regressor(turnout):
    data = turnout.assign(floor=turnout.age / 20)
    fit = regression("income ~ floor", data, censor=("floor", None)).fit()
    x, y = fit.plot_fit("floor").axes[0].lines[0].get_data()
    assert_allclose(y, np.maximum(fit.params.Intercept + fit.params.floor * x, x))
