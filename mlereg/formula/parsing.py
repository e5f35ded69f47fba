"""Parse formulas, and refuse spellings that patsy would silently misread."""

import ast
import keyword
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import patsy

from mlereg.derivatives import Array
from mlereg.errors import DataError, listing
from mlereg.families.base import LOCATION, SELECT
from mlereg.formula.bars import take_bars
from mlereg.formula.functions import BINOMIAL
from mlereg.formula.syntax import parse_expression

_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_CALL = re.compile(r"[\w.]+\s*(\([^()]*\)|\[[^\[\]]*\])")
_GROUP_IN_CALL = re.compile(r"([\w.]\s*\([^()]*)\(([^()]*)\)")
_DOTTED = re.compile(r"(?<![\w.])[^\W\d]\w*\.[\w.]*")


@dataclass(frozen=True)
class Bar:
    """A term such as ``(1 + x | g)``: its `effects`, in each combination of the `grouping`."""

    text: str
    effects: Formula
    grouping: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True)
class Formula:
    """A formula's response, terms and offsets, as Python code. The intercept is the empty term."""

    text: str
    response: str | None
    terms: tuple[tuple[str, ...], ...]
    offsets: tuple[str, ...] = ()
    bars: tuple[Bar, ...] = ()

    @property
    def codes(self) -> list[str]:
        random = [code for bar in self.bars for code in bar.effects.codes]
        own = [code for term in self.terms for code in term]
        return list(dict.fromkeys([*own, *self.offsets, *random]))

    @property
    def is_constant(self) -> bool:
        return self.terms == ((),) and not (self.offsets or self.bars)


def parse_formula(text: str, equation: str = LOCATION) -> Formula:
    """Parse the main formula, or for another `equation`, a right-hand side."""
    argument = "formula" if equation == LOCATION else equation
    if not isinstance(text, str):
        kind = type(text).__name__
        raise DataError(f"{argument} must be a string such as '~ x + z', not {kind}.")
    formula = _parse(text)
    if argument == "formula" and formula.response is None:
        raise DataError(f"The formula {text!r} has no response. Write it as 'y ~ x'.")
    if argument == SELECT and formula.response is None:
        raise DataError(
            f"select={text!r} does not say which rows are selected. Write it as 'seen ~ z', "
            "where seen is 1 on the rows that have an outcome."
        )
    if argument not in ("formula", SELECT) and formula.response is not None:
        right = text.partition("~")[2]
        raise DataError(f"{argument}={text!r} takes no response. Write '~{right}'.")
    return formula


def parse_hypothesis(hypothesis: Any, names: list[str]) -> tuple[Array, Array]:
    """Return R and q of ``R @ params == q``, from a string, a matrix or a pair."""
    try:
        parsed = patsy.DesignInfo(names).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError) as error:
        known = f"The coefficients are {listing(names, 20)}."
        raise DataError(f"The hypothesis cannot be read: {error}\n{known}") from error
    return parsed.coefs, parsed.constants[:, 0]


@lru_cache(maxsize=256)
def _parse(text: str) -> Formula:
    rest, found = take_bars(text)
    bars = tuple(bar for each in found for bar in _bars(*each))
    return replace(_parse_plain(rest), text=text, bars=bars)


def _bars(left: str, bar: str, right: str) -> list[Bar]:
    """Return one for each term right of the bar, of which ``a/b`` makes two."""
    effects, groups = _parse_plain(f"~ {left or 0}"), _parse_plain(f"~ 0 + {right or 0}")
    if (
        not (effects.terms and groups.terms and all(groups.terms))
        or effects.offsets
        or groups.offsets
    ):
        raise DataError(
            f"({left} {bar} {right}) needs effects left of the bar and groups right of it, as in "
            "(1 + x | g)."
        )
    return [
        Bar(f"({left} {bar} {':'.join(term)})", effects, term, bar == "|") for term in groups.terms
    ]


def _parse_plain(text: str) -> Formula:
    if remedy := _misreading(text):
        raise DataError(f"In {text!r}, {remedy}.")
    try:
        description = patsy.ModelDesc.from_formula(text)
    except (patsy.PatsyError, SyntaxError) as error:
        hint = "\nArithmetic goes inside I(), as in I(x / 100)." if "number" in str(error) else ""
        raise DataError(f"The formula cannot be read: {error}{hint}") from error
    for term in description.lhs_termlist + description.rhs_termlist:
        for factor in term.factors:
            _require_python(factor)
    response = next((term.factors[0].code for term in description.lhs_termlist), None)
    if response and parse_expression(response).head == "Surv":
        _refuse_other_surv(response)
    terms, offsets = [], []
    for term in description.rhs_termlist:
        codes = tuple(factor.code for factor in term.factors)
        calls = [call for code in codes for call in parse_expression(code).calls]
        if "offset" not in calls:
            terms.append(codes)
        elif len(codes) == calls.count("offset") == 1 and parse_expression(*codes).head == "offset":
            offsets.append(codes[0])
        else:
            raise DataError(f"In {term.name()!r}, offset() must be a term of its own: + offset(x).")
    return Formula(text, response, tuple(terms), tuple(offsets))


def _require_python(factor: Any) -> None:
    """Quote what is not Python as it was typed, since patsy respaces it: ``Pop15 .64``."""
    try:
        parse_expression(factor.code)
    except DataError:
        typed = factor.origin.relevant_code()
        for name in _DOTTED.findall(_STRING.sub("", typed)):
            if any(not p.isidentifier() or keyword.iskeyword(p) for p in name.split(".")[1:]):
                raise DataError(f"The name {name!r} has a dot in it. Write Q({name!r}).") from None
        parse_expression(typed)
        raise


def _refuse_other_surv(code: str) -> None:
    """Translate the forms of R's ``Surv`` other than right censoring and delayed entry."""
    call: Any = ast.parse(code, mode="eval").body
    named = {each.arg: ast.unparse(each.value) for each in call.keywords}
    if named.keys() <= {"time", "time2", "event"} and len(call.args) + len(named) in (
        (3,) if "time2" in named else (1, 2, 3)
    ):
        return
    given = [*map(ast.unparse, call.args)]
    given += [named[name] for name in ("time", "time2", "event") if name in named]
    first, second, third = (*given, "1", "1", "1")[:3]
    kind = named.get("type", "counting" if len(given) > 2 else "interval2").strip("'")
    remedy = {
        "right": f"Surv({first}, {second})",
        "left": f"Interval(np.where({second}, {first}, np.nan), {first})",
        "interval2": f"Interval({first}, {second}), where NaN or infinity is an open end",
        "counting": f"Surv({first}, {second}, {third})",
    }.get(kind, "Interval(lower, upper), with equal ends for an event and NaN for an open end")
    raise DataError(
        f"In {code}, Surv takes no type, and an event beside two times. Write {remedy}."
    )


def _outline(text: str) -> str:
    """Replace each string and call by one word, leaving the formula's own operators."""
    words: dict[str, str] = {}

    def word(match: re.Match[str]) -> str:
        return words.setdefault("".join(match.group().split()), f"_{len(words)}")

    outline, previous = _STRING.sub(word, text), None
    while outline != previous:
        previous = outline
        outline = _CALL.sub(word, outline)
        if outline == previous:
            outline = _GROUP_IN_CALL.sub(r"\1\2", outline)
    return outline


def _misreading(text: str) -> str | None:
    """Return what to write instead, if patsy would take the formula for something else."""
    outline, unquoted, response = _outline(text), _STRING.sub("", text), text.partition("~")[0]
    left, _, right = outline.rpartition("~")
    power = re.search(r"([\w.]+)\s*\^\s*([\w.]+)", text)
    lone_power = re.search(r"([\w.]+)\s*\*\*\s*([\w.]+)", text)
    example = "I({}**{})".format(*(found.groups() if (found := power or lone_power) else "x2"))
    if "#" in unquoted:
        return (
            "# is Stata's. Write C(a) * C(b) for a##b, C(a):C(b) for a#b, C(g) * x for i.g##c.x, "
            "and x + I(x**2) for c.x##c.x; between numbers, a * b and a:b"
        )
    if re.search(r"\|\s*trials\b", response):
        return f"write {BINOMIAL}"
    if "^" in unquoted:
        return f"^ is not a power in Python. Write {example}, or (a + b)**2 for interactions"
    if re.search(r"(\w|\([^()+*/]*\))\s*\*\*|(?<![\w.])([\w.]+)\s*[*:]\s*\2(?![\w.])", right):
        return f"a term crossed with itself is just that term. For a power, write {example}"
    if "|" in outline:
        return (
            "| does not separate equations. Write regression('y ~ x', data, scale='~ z'); for "
            "fixed effects 'y ~ x + fe(g)'; and for random ones 'y ~ x + (1 | g)'"
        )
    if re.search(r"(?<![\w.])\.(?![\w.])", right):
        listed = "'y ~ ' + ' + '.join(data.columns.drop('y'))"
        return f"'.' does not stand for the other columns. List them, as in {listed}"
    if re.search(r"[-+*/:]", left) or left.strip().isdigit():
        hint = f"\nFor a binomial outcome, write {BINOMIAL}" if re.search("[+/]", left) else ""
        wrapped = f"I({response.strip()}) ~ ..."
        return f"the response must be one expression. For arithmetic, write {wrapped}{hint}"
    words = re.findall(r"[\w.]+", right)
    if any(words.count(name) == 1 for name in re.findall(r"-\s*([^\W\d][\w.]*)", right)):
        return "a minus sign removes a term, and this one is absent. To subtract, write I(a - b)"
    return None
