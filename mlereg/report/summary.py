"""A fit's summary, as text, HTML, LaTeX or CSV. Users' names stay text in each."""

import csv
import html
import io
import textwrap
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib import summary, table

from mlereg.derivatives import Array

_MOST_DECIMALS = 8
_SYMBOLS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_SYMBOLS |= {"<": "less", ">": "greater", "|": "bar"}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: rf"\text{name}{{}}" for character, name in _SYMBOLS.items()}
    | {"[": "{[}", "]": "{]}"}
)


def _format_for(sizes: Array) -> Callable[[float], str]:
    """Return one format for a table, which shows two digits of the least of its rows' `sizes`."""
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    decimals = max(4, 1 - int(np.floor(np.log10(sizes.min(initial=1.0)))))
    spec = f".{decimals}f" if decimals <= _MOST_DECIMALS and sizes.max(initial=0.0) < 1e7 else ".3e"
    return lambda value: "" if np.isnan(value) else format(value, spec)


def _html(text: str) -> str:
    # A notebook would typeset whatever lies between two dollar signs in one element.
    return html.escape(text).replace("$", "<span>$</span>")


def _csv(rows: Sequence[Sequence[str]]) -> str:
    def inert(cell: str) -> str:
        """Keep a spreadsheet from running a name as a formula."""
        is_number = cell[1:].replace(".", "").replace("e-", "").replace("e+", "").isdigit()
        return f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) and not is_number else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(inert, row) for row in rows])
    return text.getvalue()


class Table(table.SimpleTable):
    """Rows of text under a caption. The first column holds names, and is aligned left."""

    def __init__(self, rows: list[list[str]], caption: str, has_header: bool = True) -> None:
        super().__init__(rows)
        self.rows, self.caption, self.has_header = rows, caption, has_header

    def widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(*self.rows, strict=True)]

    def lines(self, widths: Sequence[int]) -> list[str]:
        pad = str.rjust if self.has_header else str.ljust
        return [
            "  ".join([name.ljust(widths[0]), *map(pad, cells, widths[1:], strict=True)]).rstrip()
            for name, *cells in self.rows
        ]

    def as_text(self, **formats: Any) -> str:
        return "\n".join([self.caption, *self.lines(self.widths())])

    def as_csv(self, **formats: Any) -> str:
        return _csv([[self.caption], *self.rows])

    def as_html(self, **formats: Any) -> str:
        left = ' style="text-align: left"'
        rows, align = [], "" if self.has_header else left
        for i, (name, *cells) in enumerate(self.rows):
            tag = "th" if self.has_header and i == 0 else "td"
            body = "".join(f"<{tag}{align}>{_html(cell)}</{tag}>" for cell in cells)
            rows.append(f"<tr><th{left}>{_html(name)}</th>{body}</tr>")
        caption = f"<caption{left}>{_html(self.caption)}</caption>"
        return "\n".join(['<table class="simpletable">', caption, *rows, "</table>"])

    def as_latex_tabular(self, center: bool = True, **formats: Any) -> str:
        count = len(self.rows[0])
        rows = [" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in self.rows]
        begin = rf"\begin{{tabular}}{{l{('r' if self.has_header else 'l') * (count - 1)}}}"
        caption = rf"\multicolumn{{{count}}}{{l}}{{{self.caption.translate(_LATEX)}}} \\ \hline"
        return "\n".join([begin, caption, *rows, r"\hline \end{tabular}"])


class Summary(summary.Summary):
    """Facts about a fit, one table of coefficients per equation, and notes."""

    def __init__(
        self, title: str, facts: list[tuple[str, str]], blocks: list[Table], notes: list[str]
    ) -> None:
        super().__init__()
        self.tables = [Table([[f"{name}:", value] for name, value in facts], title, False), *blocks]
        self.notes = list(notes)

    def as_text(self) -> str:
        """Return plain text."""
        facts, *blocks = self.tables
        widths = [max(each) for each in zip_longest(*(block.widths() for block in blocks))]
        width = max(78, sum(widths) + 2 * len(widths) - 2)
        if widths:
            widths[0] = width - sum(widths[1:]) - 2 * len(widths) + 2
        lines = [facts.caption, "=" * width, *facts.lines(facts.widths())]
        for block in blocks:
            lines += ["", block.caption, "-" * width, *block.lines(widths)]
        notes = [textwrap.fill(note, width, break_on_hyphens=False) for note in self.notes]
        return "\n".join([*lines, "=" * width, *notes])

    def as_html(self) -> str:
        """Return HTML."""
        notes = [f"<p>{_html(note)}</p>" for note in self.notes]
        return "\n".join([*(each.as_html() for each in self.tables), *notes])

    def as_latex(self) -> str:
        """Return LaTeX that needs no packages."""
        notes = [note.translate(_LATEX) for note in self.notes]
        tables = [rf"\noindent{each.as_latex_tabular()}\medskip" for each in self.tables]
        return "\n\n".join([*tables, *notes])

    def as_csv(self) -> str:
        """Return comma-separated values."""
        notes = _csv([[note] for note in self.notes])
        return "\n".join([*(each.as_csv() for each in self.tables), notes])

    def __repr__(self) -> str:
        return self.as_text()


def coefficient_table(
    caption: str,
    names: Array,
    columns: Array,
    status: Array,
    letter: str,
    alpha: float,
    heading: str = "coef",
) -> Table:
    """Format (estimate, error, statistic, p value, lower, upper); without `letter`, no test."""
    levels = f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"
    rows = [["", heading, "std err", letter, letter and f"P>|{letter}|", *levels]]
    number = _format_for(
        np.append(
            np.where(columns[:, 1] > 0, columns[:, 1], np.abs(columns[:, 0])),
            np.fmax(np.abs(columns[:, 0]), 1),
        )
    )
    huge = (np.abs(columns[:, 2]) >= 1e6).any()
    for name, (value, se, statistic, p, *ends), mark in zip(names, columns, status, strict=True):
        if mark or not se > 0:
            rows.append([name, number(value), mark or "constrained", "", "", "", ""])
        else:
            test = [f"{statistic:.2e}" if huge else f"{statistic:.3f}", f"{p:.3f}"]
            rows.append(
                [
                    name,
                    number(value),
                    number(se),
                    *(test if letter else [""] * 2),
                    *map(number, ends),
                ]
            )
    return Table(rows, caption)


def smooth_table(terms: pd.DataFrame) -> Table:
    """Format ``smooth_terms``, in as many columns as the coefficients' tables."""
    rows = [["", "edf", "knots", "chi2", "P>chi2", "", ""]]
    for name, (edf, statistic, p, knots, straight) in terms.iterrows():
        test = (
            ["", ""]
            if np.isnan(p)
            else [f"{statistic:.3f}" if statistic < 1e6 else f"{statistic:.2e}", f"{p:.3f}"]
        )
        rows.append([str(name), f"{edf:.2f}", str(knots), *test, "", "smoothest" * straight])
    return Table(rows, "Smooths")
