"""Learn a design across all partitions, and refuse what would differ within each."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import pandas as pd
from dask.dataframe.utils import make_meta

from mlereg.design.absorbing import without_idle_levels
from mlereg.design.arguments import table_arguments
from mlereg.design.plan import Plan
from mlereg.design.sample import Sample, Survey, finish, learn, refuse_wide_terms, survey
from mlereg.errors import DataError
from mlereg.formula.factors import Factor
from mlereg.formula.smooth import Smooth
from mlereg.formula.splines import BSpline, NaturalSpline
from mlereg.formula.transforms import Center, learn_at_once
from mlereg.frames.alignment import column_of
from mlereg.frames.reading import columns_in
from mlereg.likelihood.block import add_each
from mlereg.partitioned.rows import Builder, Partitions, checksum, fold, lazily, run, stack

# By factor's key, a call site and the transform that some rows would give it.
Transforms = dict[str, tuple[int, Any]]
_ROWWISE = {"abs", "between", "isna", "isnull", "notna", "notnull", "round", "isin", "str", "dt"}
# Stands in for any @name, whose value is the same everywhere.
_OUTSIDE = "_outside"


def prepare_partitions(plan_for: Callable[[pd.DataFrame], Plan], data: Any) -> Sample:
    """Do for a Dask frame what `mlereg.design.sample.prepare` does in memory."""
    plan = plan_for(make_meta(data))
    if plan.random_groupings:
        raise DataError(
            "Random effects need each level's rows together, which partitions do not promise. Pass "
            "data[columns].compute(), or keep the Dask frame and write fe(g)."
        )
    columns = _needed_columns(plan, data)
    parts = data[columns].to_delayed()
    factors = plan.expressions
    # Each pass serves the innermost transform of each factor that has yet to learn.
    while learnt := _pending(plan) and run(fold(partial(_learn, plan), _merge, parts)):
        for code, (site, transform) in learnt.items():
            factors[code].transforms[site] = transform
    surveys = fold(partial(_survey, plan), add_each, parts)
    found: Survey = run(lazily(partial(_across_partitions, plan))(surveys))
    for code in found.across_rows:
        raise DataError(
            f"{factors[code].code} depends on the other rows, so it cannot be computed partition "
            "by partition. Write center(x) or standardize(x), or compute the column first."
        )
    design = learn(plan, found)
    rows = Partitions(data, columns, parts, Builder(plan, design), found.checksum)
    read = found.count
    if design.groupings:
        design, count, weight = without_idle_levels(design, rows)
        rows, found = (
            replace(rows, builder=Builder(plan, design)),
            replace(found, count=count, weight=weight),
        )
    return finish(design, found, rows, read - found.count)


def _needed_columns(plan: Plan, data: Any) -> list[str]:
    for name, source in plan.sources.items():
        if not isinstance(source, str):
            raise DataError(
                f"With a Dask frame, {name} must be a column's name. Add it with data.assign()."
            )
        column_of(make_meta(data), source)
    query = "" if plan.options.subset is None else plan.options.subset
    if not isinstance(query, str):
        raise DataError("With a Dask frame, subset must be a query string, such as 'age > 30'.")
    require_rowwise_query(query)
    return list(dict.fromkeys([*map(str, plan.sources.values()), *columns_in(query, data.columns)]))


def _survey(plan: Plan, frame: pd.DataFrame) -> list[Any]:
    """Return a partition's survey, and its first usable row if a term may look across rows."""
    reading = plan.read(frame)
    found = replace(survey(plan, reading)[0], checksum=checksum(reading.table))
    if not (found.count and any(each.calls_unknown_code for each in plan.expressions.values())):
        return [found, []]
    return [found, [frame.take([0] if reading.positions is None else reading.positions[:1])]]


def _across_partitions(plan: Plan, surveyed: list[Any]) -> Survey:
    """Compare first rows: x - x.mean() shows nothing within partitions that each hold one x."""
    found, firsts = surveyed
    if not firsts:
        return found
    plan = replace(plan, options=replace(plan.options, subset=None))
    among_firsts = survey(plan, plan.read(stack(*firsts)))[0]
    return replace(found, across_rows=found.across_rows | among_firsts.across_rows)


def _pending(plan: Plan) -> list[str]:
    factors = plan.expressions.items()
    return [code for code, f in factors if len(f.transforms) < len(f.transform_classes())]


def _learn(plan: Plan, frame: pd.DataFrame) -> Transforms | None:
    tables = plan.tables(plan.read(frame).table)
    refuse_wide_terms(plan, tables)
    learnt: Transforms = {}

    def note(code: str, site: int, kind: type, args: Any, kwargs: Any) -> NoReturn:
        sized = kind is Smooth and kwargs.get("knots") is not None
        if (
            issubclass(kind, Center)
            or sized
            or _needs_only_range(plan.expressions[code], kind, kwargs)
        ):
            frequencies = table_arguments(tables[code]).get("freq_weights")
            learnt[code] = site, learn_at_once(frequencies, site, kind, args, kwargs)
        # Either way this stops the evaluation, since what follows needs all partitions' result.
        raise DataError(
            "it needs all rows at once, which a Dask frame cannot give. Pass the inner knots as "
            "numbers, as in bs(x, knots=[30, 45, 60]), or for s() all knots; data.x.quantile(...) "
            "can suggest them"
        )

    for code in (code for code in _pending(plan) if code in tables):
        try:
            plan.expressions[code].evaluate(tables[code], partial(note, code))
        except DataError:
            if code not in learnt:
                raise
    return learnt or None


def _needs_only_range(factor: Factor, kind: type, kwargs: dict[str, Any]) -> bool:
    from_rows = factor.syntax.in_keywords & set(factor.columns)
    given = kwargs.get("knots") is not None and not isinstance(kwargs.get("constraints"), str)
    return issubclass(kind, BSpline | NaturalSpline) and given and not from_rows


def _merge(one: Transforms, other: Transforms) -> Transforms:
    def merged(mine: Any, theirs: Any) -> Any:
        if isinstance(mine, Center | Smooth):
            return mine + theirs
        lower = min(mine.lower_bound, theirs.lower_bound)
        upper = max(mine.upper_bound, theirs.upper_bound)
        return replace(mine, lower_bound=lower, upper_bound=upper)

    both = {k: (site, merged(mine, other[k][1])) for k, (site, mine) in one.items() if k in other}
    return one | other | both


def require_rowwise_query(query: str) -> None:
    """Refuse a query in which one row's condition may depend on other rows."""
    if re.search(r"@[\w.]+\s*\(", query):
        raise _refusal("calls a function of yours")
    plain = re.sub(r"@\w+", _OUTSIDE, re.sub(r"`[^`]*`", "column", query)).strip()
    # pandas gives & and | the precedence of the words.
    plain = plain.replace("&", " and ").replace("|", " or ")
    try:
        nodes = list(ast.walk(ast.parse(plain)))
    except SyntaxError:
        return  # pandas will say what is wrong
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and _reads_columns(node.value):
            name = getattr(node, "attr", None)
            if not (name in _ROWWISE or getattr(node.value, "attr", None) in ("str", "dt")):
                raise _refusal(f"uses .{name}" if name else "indexes a column")
        if any(map(_reads_columns, _collections(node))):
            raise _refusal("looks for values in a column")


def _collections(node: ast.AST) -> list[ast.AST]:
    """Return what a membership test searches."""
    if isinstance(node, ast.Compare):
        pairs = zip(node.ops, node.comparators, strict=True)
        return [right for test, right in pairs if isinstance(test, ast.In | ast.NotIn)]
    if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "isin":
        return [*node.args, *node.keywords]
    return []


def _reads_columns(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Name) and each.id != _OUTSIDE for each in ast.walk(node))


def _refusal(cause: str) -> DataError:
    return DataError(
        f"subset= {cause}, which might look across rows, and would see one partition at a time. "
        "Compute that value first, and refer to it as in 'x > @limit'."
    )
