"""Learn a design across all partitions."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from mlereg.design.plan import Plan, table_arguments
from mlereg.design.sample import RESPONSE, Sample, Survey, finish, learn, refuse_wide_terms, survey
from mlereg.errors import DataError
from mlereg.formula.factors import Factor
from mlereg.formula.functions import Center, Moments
from mlereg.formula.syntax import parse_expression
from mlereg.formula.transforms import BS, CC, CR
from mlereg.frames.reading import column_of, columns_in
from mlereg.partitioned.query import require_rowwise_query
from mlereg.partitioned.rows import Builder, Partitions, checksum, stack
from mlereg.partitioned.tasks import fold, lazily, run

# By factor: a call site, what its rows showed, and the call's other arguments.
Lessons = dict[str, tuple[int, Any, tuple[Any, ...], dict[str, Any]]]


def empty_like(data: Any) -> pd.DataFrame:
    """Return a frame with the columns of a Dask frame, and no rows."""
    return pd.DataFrame(columns=data.columns)


def prepare_partitions(plan_for: Callable[[pd.DataFrame], Plan], data: Any) -> Sample:
    """Do for a Dask frame what `mlereg.design.sample.prepare` does in memory."""
    plan = plan_for(make_meta(data))
    columns = _needed_columns(plan, data)
    parts = data[columns].to_delayed()
    factors = {RESPONSE: plan.response, **plan.factors}
    while pending := {
        code: f for code, f in factors.items() if len(f.transforms) < len(f.transform_classes())
    }:
        lessons = run(
            fold(list(map(lazily(partial(_lessons, plan, pending)), parts)), _add_lessons)
        )
        if lessons is None:
            break  # there are no rows, as the survey will say
        for code, lesson in lessons.items():
            _teach(factors[code], *lesson)
    surveys = fold(list(map(lazily(partial(_survey, plan)), parts)), operator.add)
    # A term such as x - x.mean() shows nothing within partitions that each hold one x.
    probe = lazily(stack)(*map(lazily(partial(_first_row, plan)), parts))
    found: Survey = run(lazily(partial(_with_probe, plan))(surveys, probe))
    for code in found.across_rows:
        raise DataError(
            f"{factors[code].code} depends on the other rows, so it cannot be computed partition "
            "by partition. Write center(x) or standardize(x), or compute the column first."
        )
    design = learn(plan, found)
    rows = Partitions(data, columns, parts, Builder(plan, design), found.checksum)
    return finish(design, found, rows)


def _needed_columns(plan: Plan, data: Any) -> list[str]:
    for name, source in plan.sources.items():
        if not isinstance(source, str):
            raise DataError(
                f"With a Dask frame, {name} must be a column's name. Add it with data.assign()."
            )
        column_of(empty_like(data), source)
    if not (plan.subset is None or isinstance(plan.subset, str)):
        raise DataError("With a Dask frame, subset must be a query string, such as 'age > 30'.")
    require_rowwise_query(plan.subset or "")
    queried = columns_in(plan.subset or "", data.columns)
    return list(dict.fromkeys([*plan.sources.values(), *queried]))


def _survey(plan: Plan, frame: pd.DataFrame) -> Survey:
    reading = plan.read(frame)
    return replace(survey(plan, reading)[0], checksum=checksum(reading.table))


def _first_row(plan: Plan, frame: pd.DataFrame) -> pd.DataFrame:
    if all(factor.bare for factor in (plan.response, *plan.factors.values())):
        return empty_like(frame)  # a slice would keep the whole partition alive
    positions = plan.read(frame).positions
    return frame.take(np.arange(min(len(frame), 1)) if positions is None else positions[:1])


def _with_probe(plan: Plan, found: Survey, probe: pd.DataFrame) -> Survey:
    across = _survey(replace(plan, subset=None), probe).across_rows if len(probe) else frozenset()
    return replace(found, across_rows=found.across_rows | across)


def _lessons(plan: Plan, pending: dict[str, Factor], frame: pd.DataFrame) -> Lessons | None:
    """Summarise the argument of each factor's innermost transform that has yet to learn."""
    table = plan.read(frame).table
    refuse_wide_terms(plan, table)
    lessons: Lessons = {}
    frequencies = table_arguments(table).get("freq_weights")

    def note(code: str, factor: Factor, site: int, transform: Any, args: Any, kwargs: Any) -> None:
        if isinstance(transform, Center):
            lessons[code] = site, Moments.of(args[0], frequencies), (), {}
        elif _needs_only_range(factor, transform, kwargs):
            lessons[code] = site, np.array([np.min(args[0]), np.max(args[0])]), args[1:], kwargs
        raise DataError(
            "it needs all rows at once, which a Dask frame cannot give. Pass the inner knots "
            "as numbers, as in bs(x, knots=[30, 45, 60]); data.x.quantile(...) can suggest them"
        )

    for code, factor in pending.items() if len(table) else ():
        try:
            factor.evaluate(table, partial(note, code))
        except DataError:
            if code not in lessons:
                raise
    return lessons or None


def _needs_only_range(factor: Factor, transform: Any, kwargs: dict[str, Any]) -> bool:
    from_rows = parse_expression(factor.code).in_keywords & set(factor.columns)
    given = kwargs.get("knots") is not None and not isinstance(kwargs.get("constraints"), str)
    return isinstance(transform, (BS, CR, CC)) and given and not from_rows


def _add_lessons(one: Lessons, other: Lessons) -> Lessons:
    def add(mine: Any, theirs: Any) -> Any:
        if isinstance(mine, Moments):
            return mine + theirs
        return np.array([min(mine[0], theirs[0]), max(mine[1], theirs[1])])

    return {
        code: (site, add(seen, other[code][1]), args, kwargs)
        for code, (site, seen, args, kwargs) in one.items()
    }


def _teach(
    factor: Factor, site: int, seen: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    transform = factor.transform_classes()[site]()
    if isinstance(transform, Center):
        transform.moments = seen
    else:
        try:
            transform.memorize_chunk(seen, *args, **kwargs)
            transform.memorize_finish()
        except ValueError as error:
            raise DataError(f"{factor.code} cannot be computed: {error}") from error
    factor.transforms[site] = transform
