"""Run each page's Python blocks in order. A text block holds the output of the code before it."""

import contextlib
import io
import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import mlereg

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
