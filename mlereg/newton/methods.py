"""Other optimisers. They only approach the maximum; Newton's method finishes and checks it."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real

import numpy as np
from scipy import optimize

from mlereg.derivatives import Array, Derivatives, Objective
from mlereg.errors import DataError
from mlereg.newton.ascent import Settings, newton

NEWTON, BFGS, BHHH, NELDER_MEAD = "Newton-Raphson", "BFGS", "BHHH", "Nelder-Mead"

_SPELLINGS = {
    NEWTON: ("nr", "newton", "newton-raphson", "maxnr", "ncg"),
    BFGS: ("bfgs", "bfgsr", "bfgs-r", "maxbfgs", "maxbfgsr", "lbfgs"),
    BHHH: ("bhhh", "maxbhhh"),
    NELDER_MEAD: ("nm", "nelder-mead", "maxnm"),
}


def method_name(method: str | None) -> str | None:
    """Resolve maxLik's and statsmodels' spellings. None is the automatic choice."""
    if method is None:
        return None
    for name, spellings in _SPELLINGS.items():
        if str(method).lower() in spellings:
            return name
    raise DataError(
        f"Unknown method {method!r}. Leave it out, or choose 'Newton-Raphson' ('NR', "
        "'newton'), 'BFGS', 'BHHH' or 'Nelder-Mead' ('NM')."
    )


def approach(
    method: str,
    objective: Objective,
    start: Array,
    axes: Array,
    settings: Settings,
    outer_product: Callable[[Array], Derivatives],
) -> tuple[Array, int]:
    """Run one method; return where it ended and its iterations.

    scipy's optimisers move along `axes`, about a standard error each, which frees
    them of units. `outer_product` is the objective with BHHH's stand-in for the Hessian.
    """
    if method == BHHH:

        def scoring(point: Array, order: int) -> Derivatives:
            return outer_product(point) if order == 2 else objective(point, order)

        end = newton(scoring, start, replace(settings, tolerance=1e-6, trial_order=0))
        return end.point, end.iterations
    origin = np.zeros(axes.shape[1])
    if not len(origin):
        return start, 0

    def loss(move: Array) -> float:
        value = objective(start + axes @ move, 0).value
        return -value if np.isfinite(value) else np.inf

    def slope(move: Array) -> Array:
        return np.nan_to_num(-objective(start + axes @ move, 1).gradient @ axes)

    with np.errstate(all="ignore"):
        if method == BFGS:
            options: dict[str, object] = {"maxiter": settings.maxiter, "gtol": 1e-3}
            found = optimize.minimize(loss, origin, jac=slope, method="BFGS", options=options)
        else:
            simplex = np.vstack([origin, np.eye(len(origin))])
            options = {"maxiter": settings.maxiter, "initial_simplex": simplex, "adaptive": True}
            found = optimize.minimize(loss, origin, method="Nelder-Mead", options=options)
    return (start + axes @ found.x if np.isfinite(found.fun) else start), int(found.nit)


def describe_method(method: str | None) -> str:
    return NEWTON if method in (None, NEWTON) else f"{method}, finished by {NEWTON}"


def checked_maxiter(maxiter: int | None) -> int | None:
    if maxiter is not None and not (isinstance(maxiter, Real) and maxiter >= 0):
        raise DataError(f"maxiter must be a whole number from 0 up, not {maxiter!r}.")
    return maxiter and int(maxiter)


def out_of_iterations(maxiter: int | None) -> str:
    return f"No maximum was reached within maxiter={maxiter} iterations. Raise it, or leave it out."


def print_iteration(iteration: int, value: float, decrement: float) -> None:
    shape = f"Newton decrement {decrement:.2e}" if np.isfinite(decrement) else "not concave"
    shape = "quasi-Newton step" if np.isnan(decrement) else shape
    print(f"Iteration {iteration}: log-likelihood {value:.10g}, {shape}")
