"""Put a dead end into the user's terms. Only a failed fit comes here."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np

from mlereg.derivatives import Array
from mlereg.design.sample import Sample
from mlereg.errors import counted, listing
from mlereg.estimation.climb import Request
from mlereg.estimation.ends import End, Kind
from mlereg.estimation.lost_rows import FAR, count_of
from mlereg.estimation.starts import Starts
from mlereg.families.base import LOCATION, SCALE, SELECT, TRIALS, ZERO, Family, prefix_of
from mlereg.families.links import LOG
from mlereg.formula.factors import Value
from mlereg.frames.columns import code, is_numeric
from mlereg.likelihood.block import Block, add_each
from mlereg.likelihood.objective import Layout
from mlereg.newton.methods import out_of_iterations

# A mean of this many standard deviations defeats a latent scale; and one of these may.
_FAR_FROM_ZERO, _AWAY_FROM_ZERO = 300, 20
# A coefficient is named if it moves the predictor by this share of the most that any does.
_NOTABLE = 0.02
# Levels are named if they hold this share of the rows concerned, and those this share of them.
_MOST = 0.9


def explain(sample: Sample, end: End, request: Request) -> str:
    """Return the message of the `FitError`."""
    if end.kind is Kind.EXHAUSTED:
        return out_of_iterations(request.maxiter)
    words = _Words(sample, end, request)
    by_kind = {
        Kind.NO_START: words.no_start,
        Kind.EDGE: words.irregular,
        Kind.KINK: words.irregular,
        Kind.OUTSIDE: words.outside,
        Kind.SPIKE: words.spike,
        Kind.RANGE: words.out_of_range,
        Kind.SEPARATION: words.separation,
        Kind.RIDGE: words.ridge,
        Kind.RUNAWAY: words.runaway,
    }
    # These causes lie in the data as a whole, wherever the search may have ended.
    cause = words.uninformative() or words.uncentred(_FAR_FROM_ZERO) or words.degenerate_shape()
    message = cause or by_kind[end.kind]()
    links = [link for link in words.default_links if link not in message]
    return message + f" The default {' and '.join(links)} may also have a maximum." * bool(links)


@dataclass(frozen=True)
class _Words:
    sample: Sample
    end: End
    request: Request

    @property
    def layout(self) -> Layout:
        return self.end.likelihood.layout

    @property
    def family(self) -> Family:
        return self.sample.design.family

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.end.likelihood)

    @property
    def default_links(self) -> list[str]:
        return [self._default_link(i) for i in self.layout.linked.relinked]

    def _default_link(self, i: int) -> str:
        return f'{prefix_of(self.family.equations[i])}link="{self.family.parameters[i].link.name}"'

    def _has_terms(self, *equations: str) -> bool:
        return bool(self.sample.design.codes(list(map(self.family.position, equations))))

    def uninformative(self) -> str | None:
        sample, response = self.sample, self.sample.design.response.code
        left, right, _ = sample.censored
        if max(left, right) >= sample.size:
            return (
                f"The likelihood has no maximum: the response is censored on one side in all "
                f"{counted(sample.count)}. Check the limits, or the event's coding."
            )
        if SCALE in self.family.equations and any(sample.censored):
            lowest, highest = self.end.likelihood.total(_tightest_bounds, _both_bounds)
            if lowest <= highest:
                return (
                    f"The likelihood has no maximum: every interval of {response} holds or touches "
                    f"{lowest if np.isfinite(lowest) else highest:g}, so the data do not say how "
                    "wide the spread is. That needs brackets that do not meet, or exact values; "
                    "for two brackets, use family='probit' or family='logit'."
                )
        if not self.starts.fits_perfectly:
            return None
        return (
            f"The likelihood is unbounded: the location formula fits all {counted(sample.count)} "
            f"of {response} perfectly, so the spread shrinks to zero. Check that the response "
            "varies, that no regressor is computed from it, and that there are more rows than "
            "coefficients."
        )

    def uncentred(self, ratio: float) -> str | None:
        for i, parameter in enumerate(self.family.parameters):
            if parameter.intercept or self.family.equations[i] == LOCATION:
                continue
            mean, sd = (each[self.layout.spans[i]] for each in self._column_moments)
            names = np.array(self.sample.design.equations[i].fitted_names, object)
            if len(names := names[np.abs(mean) > ratio * sd]):
                equation = self.family.equations[i]
                return (
                    f"No maximum was found: {listing(names)} in the {equation} formula is far from "
                    f"zero, and the {self.family.name} model's {equation} has no intercept to "
                    f"absorb that. Write center({names[0]}) in the {equation} formula."
                )
        return None

    def degenerate_shape(self) -> str | None:
        for i, parameter in enumerate(self.family.parameters if self.family.numerical else ()):
            # Only a parameter without units can be called extreme.
            with_units = (LOCATION,) if self.family.support.discrete else (LOCATION, SCALE)
            if self.family.equations[i] in with_units or self.layout.linked.links[i] is not LOG:
                continue
            if abs(level := self.starts.mean_predictor(self.end.optimum.point, i)) > FAR - 2:
                return (
                    f"The likelihood of {self.family.name} has no maximum: its {parameter.meaning} "
                    f"runs to {'infinity' if level > 0 else 'zero'}, where the density becomes a "
                    "simpler one. Fit that family, or hold the parameter with fixed=."
                )
        return None

    def no_start(self) -> str:
        linked = self.layout.linked
        for start in islice(self.starts, int(self.family.numerical and self.starts.limited)):
            # The tails of a density that lacks its constant are nowhere finite, and it says so.
            self.end.likelihood.total(partial(_try_distribution, self.layout, start))
        causes = [
            f"With the {linked.links[i].name} link, the {self.family.equations[i]} formula may be "
            f"unable to keep the {self.family.parameters[i].meaning} in range on every row: add an "
            f"intercept, or use {self._default_link(i)}."
            for i in linked.relinked
        ]
        causes += ["The values in fixed= may be impossible."] * bool(self.request.fixed)
        causes += [
            "The effects of fe() may have no maximum, as when the location fits all rows exactly, "
            "or all rows of a level that has a scale of its own. Check that no regressor is "
            "computed from the response, and take fe() out of the scale."
        ] * bool(self.sample.design.groupings)
        usual = "Check any offset, and the family's support; or pass start_params."
        return (
            f"The log-likelihood is not finite at any starting point. {' '.join(causes) or usual}"
        )

    def irregular(self) -> str:
        place = "at a kink, where the density is not smooth (as for the Laplace)"
        if self.end.kind is Kind.EDGE:
            place = "by the edge of the support (as for the uniform, or a steep threshold)"
        return (
            f"The likelihood of {self.family.name} peaks {place}. That maximum is not regular, so "
            "standard errors from its curvature would be wrong. Choose a smooth density whose "
            "support does not move, or hold the threshold with 'y ~ 0' or fixed=."
        )

    def outside(self) -> str:
        (i,), edge = self.end.freed, self.end.edge
        assert edge is not None
        parameter, rows = self.family.parameters[i], self._rows(self.family.equations[i])
        return (
            f"The likelihood of {self.family.name} has no regular maximum: the {parameter.meaning} "
            f"runs to {parameter.link.inverse(edge.at):.3g} at {rows}. {edge.advice}"
        )

    def spike(self) -> str:
        rows, i = self._rows(SCALE), self.family.position(SCALE)
        remedy = "Merge or drop that level, or take its term out of the scale formula"
        if not self._has_terms(SCALE):
            remedy = (
                "Too many rows are tied, or lie on one line, for this family. Choose one with "
                "lighter tails, give rounded values as Interval(lower, upper), or drop a term"
            )
        elif i in self.layout.linked.relinked:
            remedy = f"Try {self._default_link(i)}, a simpler scale formula, or more rows"
        elif " = " not in rows:
            remedy = "Use a simpler scale formula, or more rows"
        falls = self.family.rough_scale(1e-4) < self.family.rough_scale(1e-2)
        fate = "shrinks to zero" if falls else "grows without bound"
        return (
            f"The likelihood is unbounded: the {self.family.parameters[i].meaning} {fate} at "
            f"{rows}, which the location fits exactly, and no interior maximum was found. {remedy}."
        )

    def separation(self) -> str:
        (i,), family, support = self.end.freed, self.family, self.family.support
        causes = {
            "selection is predicted perfectly (separation)": family.equations[i] == SELECT,
            "zeros are predicted perfectly (separation)": family.equations[i] == ZERO,
            "the outcome is predicted perfectly (separation)": support.binary or support.categories,
            "every trial fails, or every one succeeds (separation)": TRIALS in family.columns,
            "every count is the lowest possible, such as zero (separation)": support.discrete,
            "every response is zero or censored": support.atom,
        }
        usual = "every response is censored, or in a bracket that the fit is sure of,"
        what = next((cause for cause, applies in causes.items() if applies), usual)
        remedy = "Drop that term or those rows, or merge the level with another."
        if self.sample.dummies.any():
            remedy += " Written as fe(g), a factor drops such levels by itself."
        if not self._has_terms(*self.family.equations):
            remedy = "The response must vary more: check how it is coded, and any subset=."
        return (
            f"The likelihood has no maximum: {what} at {self._rows(family.equations[i])}, so "
            f"{self._moving()} would have to be infinite. {remedy}"
        )

    def out_of_range(self) -> str:
        (i,) = self.end.freed
        return (
            f"No interior maximum was found: under the {self.layout.linked.links[i].name} link, "
            f"the {self.family.parameters[i].meaning} reaches the end of its range at "
            f"{self._rows(self.family.equations[i])}. Try {self._default_link(i)}."
        )

    def ridge(self) -> str:
        if self.sample.design.limited or self.family.cuts:
            return self.runaway()
        remedy = "Drop a term" if self._has_terms(*self.family.equations) else "Fix one"
        hint = " A scale term needs a location that varies within it." * self.family.support.binary
        return (
            f"The likelihood has no single maximum: {self._moving()} can change without changing "
            f"it, so the model is not identified. {remedy}.{self._smoothness or hint}"
        )

    def runaway(self) -> str:
        hint = " A level whose rows are all censored has no scale of its own."
        hint *= any(self.sample.censored)
        if self.family.cuts:
            hint = (
                " A term that splits the categories (separation) does that: drop it, or merge some."
            )
        if any(key.startswith("truncate") for key in self.sample.design.arguments):
            hint = (
                " A truncated model has none when the data pile up at the limit: the negbin then "
                "tends to a log-series distribution, and the normal to an exponential."
            )
        return self.uncentred(_AWAY_FROM_ZERO) or (
            f"No maximum was found: the log-likelihood is flat or still rising as {self._moving()} "
            f"keeps moving. Try a simpler model or another family.{self._smoothness or hint}"
        )

    @property
    def _smoothness(self) -> str:
        hint = " The density must be smooth: a kink or an edge of the support gives no maximum."
        return hint * self.family.numerical

    @cached_property
    def _column_moments(self) -> tuple[Array, Array]:
        """The mean and standard deviation of each of the design's own columns."""
        totals = self.end.likelihood.rows.total(_column_sums, add_each)
        mean, squares = (total / self.sample.count for total in totals)
        return mean, np.sqrt(np.maximum(squares - mean**2, np.finfo(float).eps * mean**2))

    def _moving(self) -> str:
        """Name the coefficients that the last step moved most; an intercept only if no other."""
        mean, sd = self._column_moments
        intercept = sd < 2 * np.sqrt(np.finfo(float).eps) * np.abs(mean)
        effect = np.abs(self.layout.to_raw(self.end.optimum.step) * np.where(intercept, mean, sd))
        if (effect * ~intercept).max(initial=0) > np.exp(-FAR) * effect.max():
            effect[intercept] = 0.0
        order = [i for i in np.argsort(-effect) if effect[i] >= _NOTABLE * effect.max()]
        return f"the coefficient of {listing([self.sample.design.names[i] for i in order])}"

    def _rows(self, first: str) -> str:
        """Name the lost rows by their labels and their levels, in the `first` equation if any."""
        likelihood, table, flags = self.end.likelihood, self.sample.table, self.end.rows
        assert flags is not None
        if table is None or not isinstance(likelihood.rows, Block):
            return f"{counted(count_of(likelihood, flags))} (see {self._moving()})"
        lost = likelihood.rows.per_row(partial(self.layout.within, flags))
        if lost.all():
            return f"all {counted(len(lost))}"
        design = self.sample.design
        labels = f"row{'s' * int(lost.sum() > 1)} {listing(table.index[lost], 3)}"
        keys = design.codes([self.family.position(first), *design.every_equation])
        if design.selection and first != SELECT:
            seen = np.flatnonzero(design.selection.flags(table))
            table, lost = table.take(seen), lost[seen]
        elif design.selection:
            keys = list(design.selection.codes)
        for key in keys:
            if levels := _levels_within(design.factors[key].evaluate(table), lost):
                return f"{design.factors[key].code} = {listing(levels)} ({labels})"
        return labels


def _levels_within(value: Value, lost: Array) -> list[object]:
    """Return a factor's levels, if the `lost` rows are about the rows of some of them."""
    if is_numeric(value) and (np.ndim(value) > 1 or len(np.unique(np.asarray(value)[:2000])) > 2):
        return []
    labels = code(value)
    inside = np.bincount(labels.codes[lost], minlength=len(labels.levels))
    whole = (inside > 0) & (inside >= _MOST * np.bincount(labels.codes, minlength=len(inside)))
    return [labels.levels[i] for i in np.flatnonzero(whole)] * bool(
        inside[whole].sum() >= _MOST * lost.sum()
    )


def _column_sums(block: Block) -> list[Array]:
    return [
        np.concatenate([matrix.sums(np.ones(len(block))) for matrix in block.matrices]),
        np.concatenate([matrix.cross(matrix).diagonal() for matrix in block.matrices]),
    ]


def _tightest_bounds(block: Block) -> tuple[float, float]:
    lower, upper = block.outcome.take(~np.isnan(block.outcome.y)).ends
    return lower.max(initial=-np.inf), upper.min(initial=np.inf)


def _both_bounds(one: tuple[float, float], other: tuple[float, float]) -> tuple[float, float]:
    return max(one[0], other[0]), min(one[1], other[1])


def _try_distribution(layout: Layout, point: Array, block: Block) -> int:
    block = block.take(slice(0, 5))
    family, u = layout.family_on(block), layout.linked.natural(layout.predictors(point, block))
    family.distribution(*family.natural_parameters(u))
    return 0
