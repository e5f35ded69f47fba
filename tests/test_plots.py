import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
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
    assert len(left.collections[0].get_offsets()) == 2000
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
