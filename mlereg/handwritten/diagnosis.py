"""Say why a hand-written log-likelihood has no maximum, or why its derivatives are wrong."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from mlereg.derivatives import Array
from mlereg.errors import counted, listing
from mlereg.handwritten.search import numerical
from mlereg.handwritten.search.constrained import Region, constrained_maximum
from mlereg.handwritten.search.kinks import level_directions, reaches, rounding_wall, widths
from mlereg.handwritten.search.numerical import Function, Line, first_steps, fit_line
from mlereg.handwritten.search.strategies import Tactics
from mlereg.newton.optimum import Optimum, Stop
from mlereg.newton.subspace import Subspace

_Names = Sequence[Hashable]
SIGN = " If loglike is a negative log-likelihood, as minimisers take, change its sign."


def wrong_gradient(
    function: Function, point: Array, names: _Names, free: Array, region: Region
) -> str | None:
    """Compare a supplied gradient with differences, component by component."""
    if function.gradient is None:
        return None
    inside, wrong = region.confine(function.value), []
    value, gradient = inside.value(point), function.gradient(point)
    for i in np.flatnonzero(free).tolist():
        wide = fit_line(inside, point, value, first_steps(point)[i])
        narrow = Line.through(inside, point, value, wide.step / 2)
        slope, claimed = (8 * narrow.slope - wide.slope) / 3, gradient[i] * wide.step[i]
        # At a kink the two curvatures are not as 1 to 4, and the gradient may be either side's.
        slope_gap = abs(wide.slope - 2 * narrow.slope)
        doubt = 5 * (slope_gap + abs(wide.curvature - 4 * narrow.curvature))
        noise = 1e-4 * abs(slope) + 1e-2 * abs(wide.curvature) + 1e-12 * abs(value)
        if wide.step[i] and abs(claimed - slope) > doubt + noise:
            true = slope / wide.step[i]
            wrong.append(f"for {names[i]!r} it gives {gradient[i]:.6g}, not {true:.6g}")
    if not wrong:
        return None
    return (
        f"The supplied gradient does not match loglike: {'; '.join(wrong[:5])}. "
        "Correct grad, or leave it out."
    )


def wrong_hessian(function: Function, end: Optimum, names: _Names) -> str | None:
    """Compare a supplied Hessian with the one that was measured at the maximum."""
    if function.hessian is None or end.axes is None or not end.axes.size:
        return None
    gap = end.axes.T @ function.hessian(end.point) @ end.axes + np.eye(end.axes.shape[1])
    if np.abs(gap).max() < 1e-2:
        return None
    sizes = np.linalg.norm(end.axes, axis=1, keepdims=True)
    back = np.linalg.pinv(end.axes / np.where(sizes > 0, sizes, 1.0))
    misses = np.nan_to_num(np.abs(back.T @ gap @ back), nan=np.inf)
    row, column = np.unravel_index(misses.argmax(), misses.shape)
    return (
        f"The supplied Hessian does not match loglike, least of all for {names[row]!r} and "
        f"{names[column]!r}. Correct hess, or leave it out."
    )


def interior_minimum(function: Function, start: Array, region: Region) -> float:
    """Return the value at a smooth minimum, the mark of a wrong sign; NaN if there is none."""
    negated = Function(lambda x: -value if np.isfinite(value := function.value(x)) else -np.inf)
    lowest = constrained_maximum(negated, start, region, Tactics(quick=True)).optimum
    return -lowest.value if lowest.stop is Stop.CRITICAL else np.nan


def explain(
    function: Function, start: Array, end: Optimum, region: Region, names: _Names, wall: str | None
) -> str:
    """Return the message of the `FitError`. `wall` is that for a rounding wall at the end."""
    plain, point = Function(function.value), end.point
    first = plain.value(start)
    soaring = end.value - first > 1e3 * (abs(first) + 1) or end.value > 1e15
    lowest = interior_minimum(function, start, region)
    if lowest > 0 or (soaring and np.isfinite(lowest)):
        return f"The function has no maximum, but it has a minimum of {lowest:.6g}.{SIGN}"
    free = region.movable()
    inside = region.confine(function.value)
    if soaring:
        moved = np.abs(np.log(np.abs(point / np.where(start == 0, 1.0, start)) + 1e-300)) * free
        return (
            f"The function is unbounded: it reached {end.value:.3g} as "
            f"{names[int(moved.argmax())]!r} ran to {point[moved.argmax()]:.3g}.{SIGN}"
        )
    far = free & (np.abs(point) > 1e8 * np.maximum(np.abs(start), 1.0))
    if wall and not far.any():
        return wall
    boxed = Function(lambda x: plain.value(np.clip(x, region.lower, region.upper)))
    idle, sizes = free & np.isinf(reaches(boxed, point)).all(axis=1), widths(inside, point)
    far &= ~idle
    narrow = free & ~((sizes > 1e-12 * np.abs(point)) & (sizes > 1e-30))
    if narrow.any() and not far.any():
        return (
            f"The likelihood is unbounded: it has a spike in {_named(names, narrow)}, as when a "
            "scale shrinks to zero around one value, or loglike loses its digits at extreme "
            f"values. Try another start, or bound that parameter.{SIGN}"
        )
    if idle.any():
        return (
            f"The log-likelihood does not depend on {_named(names, idle)} here, so that is not "
            "identified. Fix or drop it, or try another start."
        )
    endless = free & np.isinf(sizes)
    if endless.any() or (far.any() and _ridge(inside, point, free).sum() < 2):
        endless = endless if endless.any() else far
        return (
            f"The log-likelihood has no maximum: it keeps rising or levels off as "
            f"{_named(names, endless)} runs to infinity, as under separation. Bound or drop that "
            f"parameter, or try another start.{SIGN}"
        )
    if (ridge := _ridge(inside, point, free)).sum() > 1:
        return (
            f"The parameters {_named(names, ridge)} are not identified: they can move together "
            "without lowering the log-likelihood. Fix one with fixed=, or try another start."
        )
    return (
        f"No maximum was found: the search stalled at a log-likelihood of {end.value:.6g}, where "
        "the curvature is zero, unsteady or noisy. Try another start, or another parametrisation."
    )


def _named(names: _Names, mask: Array) -> str:
    return listing([names[i] for i in np.flatnonzero(mask).tolist()], 10)


def _ridge(function: Function, point: Array, free: Array) -> Array:
    """Flag the parameters that take part in a direction without curvature."""
    value, involved = function.value(point), np.zeros(len(point), bool)
    lines = [fit_line(function, point, value, step) for step in first_steps(point)[free]]
    matrix = -numerical.second_differences(function, point, value, lines)
    units = np.sqrt(np.abs(matrix.diagonal()))
    if np.isfinite(matrix).all() and units.all():
        curvatures, vectors = np.linalg.eigh(matrix / units / units[:, None])
        involved[free] = (np.abs(vectors[:, np.abs(curvatures) < 1e-5]) > 0.01).any(axis=1)
    if not involved.any():  # kinks hide a ridge from second differences
        local = function.within(Subspace(point, np.diag(widths(function, point))[:, free]))
        involved[free] = (np.abs(level_directions(local, len(lines))) > 0.01).any(axis=0)
    return involved


def not_finite(terms: Array, names: _Names, point: Array) -> str:
    where = ", ".join(map("{} = {:g}".format, names[:8], point, strict=False))
    return (
        f"The log-likelihood is not finite at the start ({where}): it is {_bad_terms(terms)}. "
        "Choose a start at which every observation is possible, and check the data for missing "
        "values."
    )


def wall_message(
    function: Function, terms: Callable[[Array], Array], end: Optimum, region: Region
) -> str | None:
    """Return a message if the search was held back by rounding, and not by the model."""
    if end.stop not in (Stop.KINK, Stop.STALLED):
        return None
    directions = region.face([], end.point).directions

    def confined(point: Array) -> Array:
        return terms(point) if (region.slack(point) >= 0).all() else np.zeros(1)

    lost = rounding_wall(region.confine(function.value), confined, end.point, directions)
    if lost is None:
        return None
    return (
        "The search ended at a wall that rounding makes: just beyond it, loglike is not finite"
        f"{_observations(lost)}, because a probability or density rounds to 0 or 1 before its log "
        "is taken. Compute the logs directly: norm.logcdf(z) and norm.logsf(z) for log(p) and "
        "log(1 - p), scipy.special.log_expit, logpdf or logpmf; and write y * log(p) as "
        "scipy.special.xlogy(y, p). If the data are separated, there is no maximum at all."
    )


def _observations(positions: Array) -> str:
    rows = f" for {counted(len(positions), 'observation')}, at positions {listing(positions, 8)}"
    return rows * bool(len(positions))


def _bad_terms(terms: Array) -> str:
    bad = np.flatnonzero(~np.isfinite(terms))
    value = terms.ravel()[bad[0]] if len(bad) else "too large"
    return f"{value}{_observations(bad) * (terms.size > 1)}"
