"""Row mathematics: densities, tails, links and censoring. Nothing here sees a design matrix."""

import re
from collections.abc import Sequence
from typing import Any

from scipy import stats

from mlereg.errors import DataError, listing
from mlereg.families.base import EQUATIONS, LOCATION, Family
from mlereg.families.catalogue import (
    binomial,
    box_cox,
    counts,
    extremes,
    gengamma,
    inverse_gaussian,
    location_scale,
    ordered,
    shash,
    skewed,
    tweedie,
)
from mlereg.families.catalogue.from_scipy import ScipyFamily
from mlereg.families.linked import LinkedFamily
from mlereg.families.links import Link, get_link

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        location_scale.Normal(),
        location_scale.Logistic(),
        location_scale.StudentT(),
        location_scale.LogNormal(),
        location_scale.LogLogistic(),
        location_scale.Weibull(),
        skewed.Gamma(),
        counts.NegativeBinomial(),
        skewed.Beta(),
        binomial.Probit(),
        binomial.Logit(),
        binomial.Binomial(),
        binomial.BetaBinomial(),
        ordered.OrderedProbit(),
        ordered.OrderedLogit(),
        location_scale.Exponential(),
        counts.Poisson(),
        counts.Geometric(),
        inverse_gaussian.InverseGaussian(),
        tweedie.Tweedie(),
        gengamma.GeneralisedGamma(),
        extremes.GeneralisedExtremeValue(),
        extremes.GeneralisedPareto(),
        shash.SinhArcsinh(),
        box_cox.BoxCoxNormal(),
        box_cox.BoxCoxT(),
    )
}

_ORDERED = "Write 'ordered_probit' or 'ordered_logit'."
# Other programs' names. A near spelling is never suggested, since it may be another model.
_ELSEWHERE = {
    **dict.fromkeys(["bernoulli", "binary"], "Write 'binomial', 'logit' or 'probit'."),
    **dict.fromkeys(["ordered", "ordinal", "ologit", "oprobit", "polr", "cumulative"], _ORDERED),
    **dict.fromkeys(["zip", "zinb"], "Use family='poisson' or 'negbin', with zero='~ 1'."),
    "heckman": "Use the normal family, with select='seen ~ z'.",
    "quasibinomial": "Use family='binomial', with quasi=True.",
    **dict.fromkeys(["negativebinomial", "nbinom", "nbinom2", "nbreg", "nb"], "Write 'negbin'."),
    **dict.fromkeys(["student", "studentt"], "Write 't'."),
    "tobit": "Use the normal family, with censor=(0, None).",
    "quasipoisson": "Use family='poisson', with quasi=True.",
}


def get_family(family: Any) -> Family:
    """Resolve the ``family=`` keyword."""
    if isinstance(family, Family):
        named = tuple(name for name in EQUATIONS if name == LOCATION or name in family.equations)
        links = (each.link for each in family.parameters)
        if named == family.equations and all(isinstance(link, Link) for link in links):
            return family
        raise DataError(
            f"The {family.name} family's parameters need a link each, such as mlereg.links.LOG, "
            f"and equations in the order {listing(EQUATIONS)}, from the first; "
            f"got {family.parameters}."
        )
    if isinstance(family, stats.rv_continuous):
        return ScipyFamily(family)
    if not isinstance(family, str):
        raise DataError(
            "family must be a name, an unfrozen continuous scipy distribution such as "
            f"scipy.stats.gumbel_r, or a mlereg.Family; got {family!r}."
        )
    name = {"gaussian": "normal"}.get(family.lower(), family.lower())
    if name not in FAMILIES:
        letters = re.sub(r"[\W_]", "", name)
        hint = _ELSEWHERE.get(letters, f"The choices are {listing(FAMILIES, 99)}.")
        raise DataError(f"Unknown family {family!r}. {hint}")
    return FAMILIES[name]


def link_family(family: Family, names: Sequence[str | None]) -> LinkedFamily:
    """Give each parameter its named link, or its default for None. `names` follows `EQUATIONS`."""
    links = dict(zip(family.equations, (each.link for each in family.parameters), strict=True))
    for equation, name in zip(EQUATIONS, names, strict=False):
        if name is not None and equation not in links:
            raise DataError(f"The {family.name} family has no {equation}; drop {equation}_link=.")
        if name is not None and name != links[equation].name:
            links[equation] = get_link(str(name))
    return LinkedFamily(family, tuple(links.values()))
