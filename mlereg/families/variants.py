"""What a model's keywords, and the categories of its response, make of a family."""

from copy import copy
from typing import Any

from mlereg.errors import DataError
from mlereg.families.base import TRIALS, Family
from mlereg.families.catalogue import binomial, counts
from mlereg.families.catalogue.location_scale import Normal
from mlereg.families.catalogue.ordered import Ordered
from mlereg.families.selected import Selected
from mlereg.families.zeros import WithZeros


def vary(plain: Family, **variant: Any) -> Family:
    """Return the family that `_varied` makes. It remembers how, for when it is saved."""
    variant = {key: value for key, value in variant.items() if value}
    family = _varied(plain, **variant)
    if family is not plain:
        family = copy(family)
        family.origin = plain, variant
    return family


def _varied(
    family: Family,
    link: str | None = None,
    trials: bool = False,
    quasi: bool = False,
    zero: bool = False,
    hurdle: bool = False,
    select: bool = False,
    categories: Any = None,
) -> Family:
    """`categories` are an ordered response's values and their counts."""
    asked = {"quasi=True": quasi, "zero=": zero, "hurdle=": hurdle, "select=": select}
    if len(chosen := [name for name, given in asked.items() if given]) > 1:
        raise DataError(f"{' and '.join(chosen)} are different models. Choose one.")
    _refuse_stacked_link(family, link)
    if isinstance(family, binomial.Successes):
        family = _with_trials(family, link, trials, quasi)
    elif trials and TRIALS not in family.columns:
        raise DataError(
            f"The {family.name} family has no trials. Use family='binomial' or 'betabinomial'; "
            "for a rate, write offset(log(exposure)) in the formula of a count."
        )
    elif quasi and isinstance(family, counts.Poisson):
        family = counts.QuasiPoisson()
    elif categories and isinstance(family, Ordered):
        family = type(family)(*categories)
    if quasi and not family.quasi:
        raise DataError(
            f"quasi=True is for the poisson, binomial, logit and probit families, not {family.name}"
            ". For robust standard errors in any family, use fit(cov_type='HC1')."
        )
    if select and not isinstance(family, Normal):
        raise DataError(
            f"select= needs the normal family, not {family.name}. Transform the outcome, as in "
            "log(wage) ~ x; or if unselected rows are true zeros, use hurdle=."
        )
    if zero or hurdle:
        _require_room_for_zeros(family, *chosen)
        return WithZeros(family, hurdle)
    return Selected() if select else family


def _refuse_stacked_link(family: Family, link: str | None) -> None:
    if link is not None and isinstance(family, binomial.Latent | Ordered):
        remedy = f"For that link, use family='binomial', link={link!r}"
        if isinstance(family, Ordered):
            remedy = "Choose family='ordered_probit' or family='ordered_logit'"
        raise DataError(
            f"family={family.name!r} takes no link={link!r}: it is a latent model, and a link is "
            f"never stacked on that. {remedy}."
        )


def _with_trials(family: Family, link: str | None, trials: bool, quasi: bool) -> Family:
    kind: Any = type(family)
    if isinstance(family, binomial.BetaBinomial):
        if not trials:
            raise DataError("The betabinomial family needs trials=, such as trials='column'.")
        quasi = False
    native = {"link": link} if link in binomial.KERNELS else {}
    return kind(trials, quasi, **native) if trials or quasi or native else family


def _require_room_for_zeros(family: Family, keyword: str) -> None:
    support = family.support
    if support.binary or support.categories or support.lower < 0:
        raise DataError(
            f"{keyword} needs a family of counts, of positive numbers or of shares, and "
            f"{family.name} is not one. Use 'poisson', 'negbin', 'binomial' with trials=, 'gamma', "
            "'lognormal' or 'beta'; for a normal outcome that piles up at 0, use censor=(0, None)."
        )
