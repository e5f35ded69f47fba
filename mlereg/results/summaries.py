"""Gather a fit's summary, which `mlereg.report.summary` renders."""

from collections.abc import Sequence

import numpy as np

from mlereg.errors import DataError
from mlereg.inference.covariance import why_blind
from mlereg.report.summary import Summary, coefficient_table
from mlereg.results.record import Fit


def summary(
    fit: Fit,
    yname: str | None = None,
    xname: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float = 0.05,
) -> Summary:
    """Summarise the fit.

    Parameters
    ----------
    yname, xname, title : optional
        Other names for the response and the coefficients, and another title.
    alpha : float, default 0.05

    Returns
    -------
    Summary
        It prints, renders in notebooks, and has ``as_text``, ``as_html``,
        ``as_latex`` and ``as_csv``.
    """
    names = [str(name) for name in (fit.index if xname is None else xname)]
    if len(names) != len(fit.index):
        raise DataError(f"xname needs {len(fit.index)} names, but has {len(names)}.")
    tests = [fit.estimate.params, fit.errors, fit.statistics, fit.pvalues]
    columns = np.column_stack([*tests, fit.intervals(alpha)])
    letter, lacking = "t" if fit.use_t else "z", fit.covariance.lacking
    status = [
        mark or "not estimable" * bool(lacks)
        for mark, lacks in zip(fit.estimate.status, lacking, strict=True)
    ]
    blocks = [
        coefficient_table(caption, names[span], columns[span], status[span], letter, alpha)
        for caption, span in fit.sections()
        if names[span]
    ]
    heading, facts, notes = fit.describe()
    facts = [(name, yname if yname and name == "Response" else value) for name, value in facts]
    facts.append(("Covariance", f"{fit.covariance.kind} ({fit.covariance.description})"))
    if lacking.any():
        notes.append(
            "Not estimable: the sandwich gives these no standard error (NaN). "
            + why_blind(fit.covariance.kind)
        )
    if fit.use_t:
        notes.append(f"Tests and intervals use t on {fit.df_inference:,} degrees of freedom.")
    return Summary(title or heading, facts, blocks, notes)
