"""What a summary adds to the coefficients: ratios, constant parameters and the overall fit."""

from contextlib import suppress

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import NotApplicableError
from mlereg.families.base import LOCATION, RHO, SELECT
from mlereg.families.links import IDENTITY, Link
from mlereg.inference.estimate import FREE
from mlereg.results.hypotheses import wald_test
from mlereg.results.record import Fit
from mlereg.results.regression_record import RegressionFit

# Under these links, a coefficient's exponential is a ratio: of parameters, of odds or of hazards.
_RATIO_LINKS = ("log", "logit", "cloglog")


def through(link: Link, columns: Array) -> Array:
    """Carry rows of estimate, error, test and interval through a link's inverse."""
    found = columns.copy()
    with np.errstate(all="ignore"):
        found[:, 0], found[:, 4:] = (
            link.inverse(columns[:, 0]),
            np.sort(link.inverse(columns[:, 4:])),
        )
        found[:, 1] *= np.abs(link.slopes(columns[:, 0])[0])
    return found


def ratio_positions(fit: Fit) -> list[int]:
    """Return the coefficients whose exponentials are ratios. Hand-written, any may be."""
    if not isinstance(fit, RegressionFit):
        return list(range(len(fit.index)))
    family = fit.spec.design.family
    found: list[int] = []
    for name, link in zip(family.equations, fit.spec.linked.links, strict=True):
        if link.name in _RATIO_LINKS or (link is IDENTITY and family.parameter(name).is_log):
            found += fit.spec.positions(name)
    if not found:
        raise NotApplicableError(
            f"No equation of this {family.name} model has a link under which exp(coef) is a ratio. "
            "Use contrast(..., ratio=True)."
        )
    return found


def constants_of(fit: Fit, columns: Array) -> dict[str, Array]:
    """Return the rows of further parameters that no term moves, in their own units."""
    if not isinstance(fit, RegressionFit):
        return {}
    design, found = fit.spec.design, {}
    for i, (name, link) in enumerate(
        zip(design.family.equations, fit.spec.linked.links, strict=True)
    ):
        own, random = fit.spec.positions(name), design.random and design.random.within([i])
        lone = (
            len(own) == 1
            and not (design.codes([i]) or random)
            and fit.estimate.status[own[0]] == FREE
        )
        if (
            lone
            and link is not IDENTITY
            and name not in (LOCATION, SELECT, RHO)
            and fit.errors[own[0]] > 0
        ):
            found[design.family.parameters[i].meaning] = through(link, columns[own])[0]
    return found


def overall_facts(fit: Fit) -> list[tuple[str, str]]:
    """Test all slopes with the fit's own covariance, and give the pseudo-R2."""
    if not isinstance(fit, RegressionFit):
        return []
    design, shown, facts = fit.spec.design, fit.shown, []
    intercepts = {
        own[0]
        for name, each in zip(design.family.equations, design.equations, strict=True)
        if (own := fit.spec.positions(name)) and not each.pieces[0].factors and not each.anchored
    }
    slopes = [
        j
        for j, i in enumerate(fit.places)
        if i not in intercepts and shown.estimate.status[j] == FREE
    ]
    if slopes and not fit.estimate.smoothing:
        with suppress(NotApplicableError):
            test = wald_test(fit, np.eye(len(shown.index))[slopes])
            name = (
                f"F({test.df_num}, {test.df_denom:,.0f})" if fit.use_t else f"chi2({test.df_denom})"
            )
            facts = [
                ("All slopes zero", f"Wald {name} = {test.statistic:.2f}, p = {test.pvalue:.3g}")
            ] * bool(np.isfinite(test.statistic))
    if fit.has_pseudo_r2:
        kind = "McFadden" if design.family.support.discrete else "Cox-Snell"
        facts.append(("Pseudo R2", f"{fit.pseudo_r2:.4f} ({kind})"))
    return facts
