"""Several fits in one table."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from mlereg.errors import DataError, NotApplicableError
from mlereg.results.base import Results


def compare(*fits: Results, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Compare fits of one response on the same rows.

    Parameters
    ----------
    *fits : Results
    names : list of str, optional
        The rows' labels; by default, the models' formulas.

    Returns
    -------
    pandas.DataFrame
        ``llf``, ``df``, ``aic`` and ``bic``; and ``lr_stat``, ``lr_df`` and
        ``lr_pvalue`` against the fit above, where one is nested in the other.

    Examples
    --------
    >>> small = mlereg.regression("income ~ educate + age", turnout).fit()
    >>> mlereg.compare(small, fit, names=["constant", "varying"]).aic.round(1).to_dict()
    {'constant': 9389.6, 'varying': 9211.9}
    """
    if not fits or not all(isinstance(fit, Results) for fit in fits):
        raise DataError("compare takes fits, as in compare(model_a.fit(), model_b.fit()).")
    if names is not None and len(names) != len(fits):
        raise DataError(f"names needs {len(fits)} labels, one per fit, but has {len(names)}.")
    tests = [(np.nan,) * 3]
    for above, fit in pairwise(results._record for results in fits):
        if type(above) is not type(fit):
            raise NotApplicableError(
                "A regression cannot be compared with a hand-written likelihood."
            )
        fit.require_likelihood("A comparison of likelihoods")
        found = fit.nesting(above)
        tests.append((np.nan,) * 3 if found is None else found.likelihood_ratio())
    statistic, pvalue, df = np.array(tests).T
    columns = {
        "llf": [fit.llf for fit in fits],
        "df": [fit.df_modelwc for fit in fits],
        "aic": [fit.aic for fit in fits],
        "bic": [fit.bic for fit in fits],
    }
    index = names or [f"{i}: {fit._record.label}" for i, fit in enumerate(fits, 1)]
    return pd.DataFrame(columns | {"lr_stat": statistic, "lr_df": df, "lr_pvalue": pvalue}, index)
