"""Keywords: this package's own in signatures, and advice on those of other packages."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from mlereg.errors import DataError, nearest

_CLUSTER = "fit(cov_type='cluster', cov_kwds={'groups': 'column'})"
_ADVICE = {
    "weights weight sample_weight sample_weights": (
        "It is ambiguous: use freq_weights for counts of repeated rows, var_weights for inverse "
        "variances (as in lm and WLS), or prob_weights for survey weights."
    ),
    "fweight fweights": "Give the model freq_weights=.",
    "aweight aweights": "Give the model var_weights=.",
    "pweight pweights": "Give the model prob_weights=.",
    "exposure": "Write it in the formula, as in 'y ~ x + offset(log(exposure))'.",
    "offset offsets": "Write it in the formula, as in 'y ~ x + offset(column)'.",
    "n_trials ntrials size bd": "Give the model trials=, with family='binomial'.",
    "inflate inflation exog_infl zi ziformula": "Give the model zero='~ z'.",
    "selection exog_select": "Use mlereg.regression, with select='seen ~ z'.",
    "groups group cluster clusters cluster_col id": (
        f"For clustered standard errors use {_CLUSTER}; for an effect of each group, add "
        "fe(column) or (1 | column) to the formula."
    ),
    "robust vce vcov se_type": f"Use fit(cov_type='HC1'), or {_CLUSTER}.",
    "cov_type cov_kwds use_t reml fixed start_params method maxiter": "Pass it to fit().",
    "strata": (
        "For a survey, use fit(cov_type='survey', cov_kwds={'strata': 'column'}); for a scale in "
        "each stratum, give the model scale='~ C(column)'."
    ),
    "random re_formula vc_formula": "Add a term such as (1 + x | g) to the formula.",
    "quadrature nAGQ intpoints": "Use fit(quadrature=n).",
    "absorb fe fixef": "Add fe(column) to the formula.",
    "left right ll ul": "Give the model censor=(left, right) or truncate=(left, right).",
    "dist distr": "Give the model family=.",
    "na_action": "Give the model missing='drop' or missing='raise'.",
}


class KeywordError(TypeError, DataError):
    """An unknown keyword, and at the same time input that cannot be modelled as given."""


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """Raise for a keyword that is not `known`, and say what to write instead."""
    for name in given:
        if name not in known:
            advice = next((text for key, text in _ADVICE.items() if name in key.split()), None)
            raise KeywordError(f"Unknown keyword {name!r}. {advice or nearest(name, known)}")


def spelt_out[Function: Callable[..., Any]](
    defaults: Mapping[str, object],
) -> Callable[[Function], Function]:
    """Show a table of keywords in place of a function's ``**``, to help() and completion."""

    def spell(function: Any) -> Any:
        signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        *named, _ = signature.parameters.values()
        new = [name for name in defaults if name not in signature.parameters]
        named += [inspect.Parameter(name, kind, default=defaults[name]) for name in new]
        function.__signature__ = signature.replace(parameters=named)
        return function

    return spell
