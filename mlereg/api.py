"""The formula interface."""

from collections.abc import Mapping
from typing import Any

from mlereg.formula.binding import scope_of
from mlereg.models import Regression
from mlereg.presets import LocationModel, ScaleModel


def regression(
    formula: str,
    data: Any,
    *,
    scale: str | None = None,
    shape: str | None = None,
    tail: str | None = None,
    zero: str | None = None,
    hurdle: str | None = None,
    select: str | None = None,
    family: Any = "normal",
    trials: Any = None,
    quasi: bool = False,
    link: str | None = None,
    scale_link: str | None = None,
    shape_link: str | None = None,
    tail_link: str | None = None,
    censor: Any = None,
    truncate: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    prob_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    eval_env: Any = 0,
    **unknown: Any,
) -> Regression:
    """Model a response's location, scale, shape and tail, each by its own formula.

    Parameters
    ----------
    formula : str
        The response and its location, as in ``"income ~ educate + age"``.
    data : DataFrame
        A pandas, polars, Arrow or Dask table, or a dict of columns.
    scale, shape, tail : str, default "~ 1"
        The other parameters' formulas.
    zero, hurdle : str, optional
        A formula for the logit of an extra zero, beside the family's own; or for the logit
        of any zero, with the family describing the rest.
    select : str, optional
        Heckman's probit of being observed, as in ``"works ~ kids + age"``.
    family : str, scipy distribution or Family, default "normal"
    trials : optional
        The trials that the response counts successes out of: a number, or one per row.
    quasi : bool, default False
        Whether to model only the mean, of any number from 0 up under "poisson" or of any
        share under "binomial". Standard errors are then a sandwich's.
    link, scale_link, shape_link, tail_link : str, optional
        "identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "sqrt", "square"
        or "softplus"; by default the family's. Latent models, such as "logit", take no ``link``.
    censor, truncate : (left, right), optional
        Each limit is a number, None, or one value per row.
    freq_weights, var_weights, prob_weights : optional
        Counts of repeated rows, inverse variances, or survey weights. Like anything
        per row: a column's name, a Series (aligned by index) or an array.
    subset : optional
        A mask, index labels or a ``DataFrame.query`` string.
    missing : {"drop", "raise"}, default "drop"
    eval_env : int, dict or patsy.EvalEnvironment, default 0
        Where formulas find other names; by default, the caller's scope.

    Returns
    -------
    Regression
        Call its ``fit()``.

    Raises
    ------
    DataError
        If the input cannot be modelled as given.

    Examples
    --------
    >>> import mlereg
    >>> turnout = mlereg.load_turnout()
    >>> fit = mlereg.regression("income ~ educate + age", turnout, scale="~ educate").fit()
    >>> fit.params.filter(like="educate").round(3).to_dict()
    {'educate': 0.299, 'scale_educate': 0.067}
    """
    return _make(Regression, locals(), scope_of(eval_env))


def location_model(
    formula: str,
    data: Any,
    *,
    shape: str | None = None,
    tail: str | None = None,
    zero: str | None = None,
    hurdle: str | None = None,
    select: str | None = None,
    family: Any = "normal",
    trials: Any = None,
    quasi: bool = False,
    link: str | None = None,
    scale_link: str | None = None,
    shape_link: str | None = None,
    tail_link: str | None = None,
    censor: Any = None,
    truncate: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    prob_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    eval_env: Any = 0,
    **unknown: Any,
) -> LocationModel:
    """Model the mean by `formula`, with a constant sigma.

    The arguments are those of `regression`, without ``scale``.

    Returns
    -------
    LocationModel
        For the normal family, ``scale_Intercept`` is sigma itself.

    Examples
    --------
    >>> mlereg.location_model("income ~ educate", turnout).fit().params.round(2).to_dict()
    {'Intercept': -0.65, 'educate': 0.38, 'scale_Intercept': 2.53}
    """
    return _make(LocationModel, locals(), scope_of(eval_env))


def scale_model(
    formula: str,
    data: Any,
    *,
    shape: str | None = None,
    tail: str | None = None,
    zero: str | None = None,
    hurdle: str | None = None,
    select: str | None = None,
    family: Any = "normal",
    trials: Any = None,
    quasi: bool = False,
    link: str | None = None,
    scale_link: str | None = None,
    shape_link: str | None = None,
    tail_link: str | None = None,
    censor: Any = None,
    truncate: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    prob_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    eval_env: Any = 0,
    **unknown: Any,
) -> ScaleModel:
    """Model sigma by `formula`, with a constant mean.

    The arguments are those of `regression`, without ``scale``.

    Returns
    -------
    ScaleModel
        For the normal family, sigma is linear in the regressors.

    Examples
    --------
    >>> round(mlereg.scale_model("income ~ educate + age", turnout).fit().llf, 2)
    -4843.15
    """
    return _make(ScaleModel, locals(), scope_of(eval_env))


def _make[Model: Regression](
    kind: type[Model], arguments: dict[str, Any], scope: Mapping[str, Any]
) -> Model:
    """Pass on a call's arguments with the unknown ones, which the model refuses with advice."""
    known = {name: x for name, x in arguments.items() if name not in ("unknown", "eval_env")}
    return kind.from_formula(**known, **arguments["unknown"], eval_env=scope)
