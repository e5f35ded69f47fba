"""Say why a regression has no maximum, in the user's terms. Only a failed fit comes here."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import islice

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.sample import Sample
from mlereg.errors import counted, listing
from mlereg.estimation import checks
from mlereg.estimation.search import Request, Solution
from mlereg.estimation.starts import Starts
from mlereg.families import EQUATIONS
from mlereg.frames.columns import Coded, Table, code, is_numeric
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout
from mlereg.newton.methods import out_of_iterations
from mlereg.newton.optimum import Stop

Flagger = Callable[[Block], Array]


def diagnose(sample: Sample, solution: Solution, request: Request) -> str:
    """Return the message of the `FitError`."""
    case = _Case(sample, solution, request)
    causes = (
        case.wholly_censored,
        case.shared_point,
        case.perfect_fit,
        case.uncentred_scale,
        case.no_start,
        case.out_of_iterations,
        case.shape_at_its_limit,
        case.irregular_density,
        case.collapsed_scale,
        case.edge_of_range,
        case.separation,
        case.not_identified,
    )
    message = next(filter(None, (cause() for cause in causes)), None) or case.runaway()
    if request.exhausted_by(solution.optimum):
        return message
    links = [link for i in case.linked.relinked if (link := case.default_link(i)) not in message]
    return message + f" The default {' and '.join(links)} may also have a maximum." * bool(links)


class _Case:
    """One dead end. Each cause returns its message if it applies."""

    def __init__(self, sample: Sample, solution: Solution, request: Request) -> None:
        self.sample, self.solution, self.request = sample, solution, request
        self.design, self.likelihood, self.end = (
            sample.design,
            solution.likelihood,
            solution.optimum,
        )
        self.layout = self.likelihood.layout
        self.linked, self.family = self.layout.linked, self.design.family
        self.has_spread = len(self.linked.links) > 1 and not self.family.support.discrete

    def wholly_censored(self) -> str | None:
        if max(self.sample.censored[:2]) < self.sample.size:
            return None
        return (
            f"The likelihood has no maximum: the response is censored on one side in all "
            f"{counted(self.sample.count)}. Check the limits, or the event's coding."
        )

    def perfect_fit(self) -> str | None:
        if not (self.has_spread and Starts(self.likelihood).fits_perfectly()):
            return None
        return (
            f"The likelihood is unbounded: the location formula fits all "
            f"{counted(self.sample.count)} of {self.design.response.code} perfectly, so the spread "
            "shrinks to zero. Check that the response varies, that no regressor is computed "
            "from it, and that there are more rows than coefficients."
        )

    def shared_point(self) -> str | None:
        if not (self.has_spread and any(self.sample.censored)):
            return None
        lowest, highest = self.likelihood.total(_tightest_bounds, _both_bounds)
        if lowest > highest:
            return None
        return (
            f"The likelihood has no maximum: every interval of {self.design.response.code} holds "
            f"or touches {lowest if np.isfinite(lowest) else highest:g}, so the data do not say "
            "how wide the spread is. That needs brackets that do not meet, or exact values; for "
            "two brackets, use family='probit' or family='logit'."
        )

    def uncentred_scale(self, ratio: float = 300) -> str | None:
        if not self.family.latent_scale:
            return None
        mean, sd = (each[self.layout.spans[1]] for each in self._column_moments)
        names = np.array(self.design.equations[1].fitted_names, object)[np.abs(mean) > ratio * sd]
        if not len(names):
            return None
        return (
            f"No maximum was found: {listing(names)} in the scale formula is far from zero, and a "
            f"{self.family.name} model's scale has no intercept to absorb that. "
            f"Write center({names[0]}) in the scale formula."
        )

    def no_start(self) -> str | None:
        if self.end.stop is not Stop.NOT_FINITE:
            return None
        for start in islice(Starts(self.likelihood), self.family.numerical):
            # The tails of a density that lacks its constant are nowhere finite, and it says so.
            self.likelihood.total(partial(_try_distribution, self.layout, start))
        causes = [
            f"With the {self.linked.links[i].name} link, the {EQUATIONS[i]} formula may be unable "
            f"to keep the {self.family.parameters[i].meaning} in range on every row: add an "
            f"intercept, or use {self.default_link(i)}."
            for i in self.linked.relinked
        ]
        causes += ["The values in fixed= may be impossible."] * bool(self.request.fixed)
        remedy = (
            " ".join(causes) or "Check any offset, and the family's support; or pass start_params."
        )
        return f"The log-likelihood is not finite at any starting point. {remedy}"

    def out_of_iterations(self) -> str | None:
        if not self.request.exhausted_by(self.end):
            return None
        return out_of_iterations(self.request.maxiter)

    def shape_at_its_limit(self) -> str | None:
        # Only a parameter without units can be called extreme.
        last = len(self.linked.links) - 1
        unitless = last == 2 or (last == 1 and self.family.support.discrete)
        if not (self.family.numerical and unitless and self.linked.links[last].name == "log"):
            return None
        coefficients = self.layout.split(self.end.point)[last]
        mean = self.likelihood.total(lambda block: block.matrices[last].sums(block.row_weights))
        if abs(level := mean @ coefficients / self.likelihood.size) < 12:
            return None
        end = "infinity" if level > 0 else "zero"
        return (
            f"The likelihood of {self.family.name} has no maximum: its "
            f"{self.family.parameters[last].meaning} runs to {end}, "
            "where the density becomes a simpler one. Fit that family, or hold the parameter "
            "with fixed=."
        )

    def irregular_density(self) -> str | None:
        flaw = self.solution.flaw or checks.irregularity(
            self.likelihood, self.end.point, self.request.free(self.likelihood)
        )
        place = {
            checks.KINK: "at a kink, where the density is not smooth (as for the Laplace)",
            checks.EDGE: "by the edge of the support (as for the uniform, or a steep threshold)",
        }.get(flaw or "")
        if place is None:
            return None
        return (
            f"The likelihood of {self.family.name} peaks {place}. That maximum is not regular, so "
            "standard errors from its curvature would be wrong. Choose a smooth density whose "
            "support does not move, or hold the threshold with 'y ~ 0' or fixed=."
        )

    def collapsed_scale(self) -> str | None:
        if not self.has_spread:
            return None
        heights = partial(_log_heights, self.layout, self.end.point)
        highest = self.likelihood.total(lambda block: heights(block).max(initial=-np.inf), max)
        count, total, squares = self.likelihood.total(_response_sums)
        spread = np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
        if not (highest + np.log(spread) > 7 or self.solution.flaw == checks.SPIKE):
            return None
        rows = self._describe(lambda block: heights(block) >= highest - 4, (1, 0))
        remedy = "Merge or drop that level, or take its term out of the scale formula"
        if not self.design.equations[1].codes:
            remedy = (
                "Too many rows are tied, or lie on one line, for this family. Choose one with "
                "lighter tails, give rounded values as Interval(lower, upper), or drop a term"
            )
        elif 1 in self.linked.relinked:
            remedy = f"Try {self.default_link(1)}, a simpler scale formula, or more rows"
        elif " = " not in rows:
            remedy = "Use a simpler scale formula, or more rows"
        meaning = self.family.parameters[1].meaning
        fate = "grows without bound" if meaning == "precision" else "shrinks to zero"
        return (
            f"The likelihood is unbounded: the {meaning} {fate} "
            f"at {rows}, which the location fits exactly, and no interior maximum was found. "
            f"{remedy}."
        )

    def separation(self) -> str | None:
        flag = partial(_certain, self.layout, self.end.point, self.end.step)
        if not self.likelihood.total(lambda block: flag(block).sum()):
            return None
        what = "the outcome is predicted perfectly (separation)"
        if not self.family.support.discrete:
            what = "every response is censored, or in a bracket that the fit is sure of,"
        elif not self.family.latent_scale:
            what = "every count is the lowest possible, such as zero (separation)"
        remedy = "Drop that term or those rows, or merge the level with another."
        if not self.design.codes(self.design.every_equation):
            remedy = "The response must vary more: check how it is coded, and any subset=."
        return (
            f"The likelihood has no maximum: {what} at {self._describe(flag, (0, 1))}, so "
            f"{self._moving()} would have to be infinite. {remedy}"
        )

    def edge_of_range(self) -> str | None:
        for i in self.linked.relinked:
            flag = partial(_at_edge, self.layout, self.end.point, i)
            if self.likelihood.total(lambda block, flag=flag: flag(block).sum()):  # type: ignore[misc]
                return (
                    f"No interior maximum was found: under the {self.linked.links[i].name} link, "
                    f"the {self.family.parameters[i].meaning} reaches the end of its range at "
                    f"{self._describe(flag, (i,))}. Try {self.default_link(i)}."
                )
        return None

    def not_identified(self) -> str | None:
        # The scores' products are singular all along a ridge; the Hessian is so only on top.
        information = -self.likelihood.total(
            partial(self.layout.outer_product, self.end.point)
        ).hessian
        units = np.sqrt(information.diagonal())
        if self.request.fixed or self.design.limited or not np.isfinite(information).all():
            return None
        units[units == 0] = 1.0
        values, vectors = np.linalg.eigh(information / units / units[:, None])
        if values[0] > 1e-12 or self.end.stop is Stop.ITERATIONS:
            return None
        hint = " A scale term needs a location that varies within it." * self.family.latent_scale
        if self.family.numerical:
            hint = " The density may also have a kink or an edge, as the Laplace and uniform do."
        remedy = "Drop a term" if self.design.codes(self.design.every_equation) else "Fix one"
        return (
            f"The likelihood has no single maximum: {self._moving(vectors[:, 0] / units)} can "
            f"change without changing it, so the model is not identified. {remedy}.{hint}"
        )

    def runaway(self) -> str:
        hint = ""
        if any(key.startswith("truncate") for key in self.design.arguments):
            hint = (
                " A truncated model has none when the data pile up at the limit: the negbin then "
                "tends to a log-series distribution, and the normal to an exponential."
            )
        elif any(self.sample.censored):
            hint = " A level whose rows are all censored has no scale of its own."
        if self.family.numerical:
            hint = " The density must be smooth: a kink or an edge of the support gives no maximum."
        return self.uncentred_scale(ratio=20) or (
            f"No maximum was found: the log-likelihood is flat or still rising as {self._moving()} "
            f"keeps moving. Try a simpler model or another family.{hint}"
        )

    def default_link(self, equation: int) -> str:
        keyword = "link" if equation == 0 else f"{EQUATIONS[equation]}_link"
        return f'{keyword}="{self.family.parameters[equation].link.name}"'

    @cached_property
    def _column_moments(self) -> tuple[Array, Array]:
        """The mean and standard deviation of each of the design's own columns."""
        rows, count = self.likelihood.rows, self.sample.count
        mean, squares = (total / count for total in rows.total(_column_sums, add_each))
        return mean, np.sqrt(np.maximum(squares - mean**2, 1e-16 * mean**2))

    def _moving(self, direction: Array | None = None) -> str:
        """Name the coefficients that move most along a working direction."""
        direction = self.end.step if direction is None else direction
        mean, sd = self._column_moments
        intercept = sd < 2e-8 * np.abs(mean)
        effect = np.abs(self.layout.to_raw(direction)) * np.where(intercept, np.abs(mean), sd)
        if (effect * ~intercept).max(initial=0) > 1e-6 * effect.max():
            effect[intercept] = 0.0
        order = [i for i in np.argsort(-effect) if effect[i] >= 0.02 * effect.max()]
        return f"the coefficient of {listing(self.design.names[i] for i in order)}"

    def _describe(self, flag: Flagger, equations: tuple[int, ...]) -> str:
        """Name flagged rows by the levels that they make up, and by their labels."""
        rows, table = self.likelihood.rows, self.sample.table
        if table is None or not isinstance(rows, Block):
            count = self.likelihood.total(lambda block: flag(block).sum())
            return f"{counted(count)} (see {self._moving()})"
        flagged = rows.per_row(partial(self.layout.within, flag))
        if flagged.all():
            return f"all {counted(len(flagged))}"
        count = int(flagged.sum())
        labels = f"row{'s' * (count > 1)} {listing(table.index[flagged], 3)}"
        for key in self.design.codes([i for i in equations if i < len(self.linked.links)]):
            if levels := self._levels_within(key, table, flagged):
                return f"{self.design.factors[key].code} = {listing(levels)} ({labels})"
        return labels

    def _levels_within(self, key: str, table: Table, flagged: Array) -> list[object]:
        """Return a factor's levels, if the flagged rows are just the rows of some of them."""
        value = self.design.factors[key].evaluate(table)
        if is_numeric(value) and (value.ndim > 1 or len(np.unique(value[:2000])) > 2):
            return []
        labels: Coded = code(value)
        inside = np.bincount(labels.codes[flagged], minlength=len(labels.levels))
        whole = (inside > 0) & (inside == np.bincount(labels.codes, minlength=len(inside)))
        if inside[whole].sum() < 0.9 * flagged.sum():
            return []
        return [labels.levels[i] for i in np.flatnonzero(whole)]


def _column_sums(block: Block) -> list[Array]:
    ones = np.ones(len(block))
    return [
        np.concatenate([matrix.sums(ones) for matrix in block.matrices]),
        np.concatenate([matrix.cross(matrix).diagonal() for matrix in block.matrices]),
    ]


def _response_sums(block: Block) -> Array:
    return np.array([len(block), block.outcome.y.sum(), block.outcome.y @ block.outcome.y])


def _tightest_bounds(block: Block) -> tuple[float, float]:
    outcome = block.outcome
    lower, upper = (outcome.y,) * 2 if outcome.lower is None else (outcome.lower, outcome.upper)
    return lower.max(), upper.min()


def _both_bounds(one: tuple[float, float], other: tuple[float, float]) -> tuple[float, float]:
    return max(one[0], other[0]), min(one[1], other[1])


def _try_distribution(layout: Layout, point: Array, block: Block) -> int:
    linked = layout.linked
    if block.outcome.lower is not None or block.outcome.truncate_left is not None:
        u = linked.natural(block.take(slice(0, 5)).predictors(layout.split(point)))
        linked.family.distribution(*linked.family.natural_parameters(u))
    return 0


def _log_heights(layout: Layout, point: Array, block: Block) -> Array:
    value = layout.row_derivatives(point, 0, block).value
    return np.where(block.outcome.exact, value, -np.inf)


def _certain(layout: Layout, point: Array, step: Array, block: Block) -> Array:
    """Flag rows whose outcome has probability 1, and was still gaining on it."""
    now = layout.row_derivatives(point, 0, block).value
    before = layout.row_derivatives(point - step, 0, block).value
    probability = layout.linked.family.support.discrete | ~block.outcome.exact
    return probability & (now > -1e-6) & (before <= 1.2 * now)


def _at_edge(layout: Layout, point: Array, equation: int, block: Block) -> Array:
    """Flag rows that a tiny change of the linear predictor would put out of range."""
    linear = np.broadcast_to(block.predictors(layout.split(point))[equation], len(block))
    nudge = 1e-5 * np.abs(linear).mean() + 1e-9 * (np.ptp(linear) == 0)
    beside = [layout.linked.natural_one(equation, linear + way * nudge) for way in (-1, 1)]
    return np.isnan(beside[0]) | np.isnan(beside[1])
