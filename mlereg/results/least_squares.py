"""A regression beside least squares."""

import numpy as np
import pandas as pd

from mlereg.errors import NotApplicableError
from mlereg.families.base import LOCATION
from mlereg.results.regression_record import RegressionFit


def compare_ols(fit: RegressionFit) -> pd.DataFrame:
    """Set the location's coefficients beside those of statsmodels' least squares.

    Least squares gets the same rows, offset and weights, and no scale equation.

    Returns
    -------
    pandas.DataFrame
        ``coef``, ``ols_coef``, ``se`` and ``ols_se``.
    """
    from statsmodels.regression.linear_model import WLS

    spec, block, family = fit.spec, fit.spec.block, fit.spec.design.family
    location, span = family.position(LOCATION), spec.spans[LOCATION]
    link, basis, offset = (
        spec.linked.links[location],
        spec.sample.bases[location],
        block.offsets[location],
    )
    if link.name != "identity" or np.isfinite(family.support.lower):
        raise NotApplicableError(
            f"The location of the {family.name} family under the {link.name} link is not "
            "on the scale of least squares, so their coefficients cannot be compared."
        )
    if any(i in spec.positions(LOCATION) for i in fit.estimate.fixed):
        raise NotApplicableError(
            "Least squares cannot hold a coefficient at its value in fixed=. "
            "Write that term as an offset()."
        )
    y = block.outcome.y - (0.0 if offset is None else offset)
    weights = block.weigh(1.0 if block.outcome.var_weights is None else block.outcome.var_weights)
    # Fitting in the working basis keeps statsmodels' pseudo-inverse from dropping digits.
    design = basis.apply(block.matrices[location]).to_array().T
    least = WLS(y, design, weights * np.ones(len(y)), hasconst=False)
    least.df_resid = fit.spec.nobs - basis.width
    ols = least.fit(
        method="qr", cov_type="HC0" if spec.weighting == "prob_weights" else "nonrobust"
    )
    back = basis.to_raw(np.eye(basis.width))
    columns = {
        "coef": fit.estimate.params[span],
        "ols_coef": basis.to_raw(ols.params),
        "se": fit.errors[span],
        "ols_se": np.sqrt((back @ ols.cov_params() * back).sum(axis=1)),
    }
    return pd.DataFrame(columns, fit.index[span])
