"""Run each page's Python blocks in order. A text block holds the output of the code before it."""

import contextlib
import doctest
import inspect
import io
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

import mlereg
from mlereg.design.arrays import EXOG
from mlereg.models import FORMULAS, KEYWORDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def output_of(code, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    pyplot.close("all")
    return printed.getvalue()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code, expected in BLOCK.findall(page.read_text()):
        printed = output_of(code, namespace)
        assert not expected or printed.split() == expected.split()


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
                assert anchor in [each.lower().replace(" ", "-") for each in headings], (
                    page.name,
                    anchor,
                )


def test_the_reference_names_the_whole_interface():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "reference.md").read_text()))
    names = {name for name in dir(mlereg.RegressionResults) if not name.startswith("_")}
    assert (names | set(mlereg.__all__)) - words <= {"cov_params_default"}


def documented():
    """Yield each public function and method."""
    for owner in (mlereg, mlereg.Regression, mlereg.RegressionResults):
        for name, member in inspect.getmembers(owner, inspect.isfunction):
            if not name.startswith("_"):
                yield member


def test_docstring_examples(turnout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = mlereg.regression("income ~ educate + age", turnout, scale="~ educate").fit()
    names = {"mlereg": mlereg, "np": np, "turnout": turnout, "fit": fit}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    for each in documented():
        text = each.__doc__ or ""
        runner.run(doctest.DocTestParser().get_doctest(text, dict(names), each.__name__, None, 0))
    assert runner.failures == 0
    assert runner.tries >= 20


def keywords_of(function):
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def test_signatures_spell_out_their_keywords():
    without_scale = {name: x for name, x in FORMULAS.items() if name != "scale"}
    for function, formulas in [
        (mlereg.regression, FORMULAS),
        (mlereg.Regression.from_formula, FORMULAS),
        (mlereg.location_model, without_scale),
        (mlereg.scale_model, without_scale),
        (mlereg.Regression, {}),
        (mlereg.LocationModel, {}),
        (mlereg.ScaleModel, {}),
    ]:
        assert keywords_of(function).items() >= (KEYWORDS | formulas).items(), function
    results = mlereg.RegressionResults
    predictors = results.predict, results.get_prediction, results.get_distribution, results.simulate
    for function in (mlereg.Regression, mlereg.Regression.predict, *predictors):
        assert keywords_of(function).keys() >= set(EXOG.values()), function
