"""What one expression of a formula refers to, read from its text alone."""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

import numpy as np

from mlereg.errors import DataError

CATEGORICAL = ("C", "factor")
# How a use of a column sees its numbers: as float64; with integers kept; or with float32 kept too.
WIDE, WHOLE, STORED = "_v", "_i", "_s"
_COMPARING = {"between", "eq", "ne", "lt", "le", "gt", "ge"}
_COMPARING |= {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_OVERFLOWING = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Pow: "pow"}


@dataclass(frozen=True)
class Syntax:
    """An expression, compiled so that variables and calls cannot shadow one another.

    Attributes
    ----------
    program
        Reads variable i as ``{form}{i}`` and the function at call site i as ``_f{i}``.
        Arithmetic goes through ``_operate``, and methods through ``_call``.
    variables
        The forms in which each variable is read. Methods and comparisons see what pandas would.
        A variable is a name used as a value, or quoted with ``Q``.
    in_keywords, only_in_keywords
        Variables that appear in keyword arguments, such as a spline's knots.
    calls
        The plain name called at each site.
    head
        The outermost call.
    dotted
        Dotted names, which may be R-style column names.
    bare
        Whether the expression is one variable.
    labelled
        Whether it is ``C(variable, ...)``.
    keeps_integers
        Whether integers should stay integers. In arithmetic they could overflow.
    opaque
        Whether it uses methods or indexing, and so may look across rows.
    """

    program: CodeType
    variables: dict[str, set[str]]
    in_keywords: frozenset[str]
    only_in_keywords: frozenset[str]
    calls: tuple[str, ...]
    head: str | None
    dotted: tuple[str, ...]
    bare: bool
    labelled: bool
    keeps_integers: bool
    opaque: bool


class _Renamer(ast.NodeTransformer):
    def __init__(self, local: set[str]) -> None:
        self.local, self.keyword_depth = local, 0
        self.uses: list[tuple[str, bool]] = []
        self.calls: list[str] = []
        self.form = WIDE
        self.forms: dict[str, set[str]] = {}

    def _variable(self, name: str) -> ast.AST:
        self.uses.append((name, self.keyword_depth > 0))
        self.forms.setdefault(name, set()).add(self.form)
        return ast.Name(f"{self.form}{list(self.forms).index(name)}", ast.Load())

    def _within(self, form: str, node: ast.AST) -> ast.AST:
        """Visit a node's children with their variables in this form."""
        outer, self.form = self.form, form
        self.generic_visit(node)
        self.form = outer
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        return self._within(STORED, node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self._within(WHOLE if self.form == WIDE else self.form, node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return node if node.id in self.local else self._variable(node.id)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = _OVERFLOWING.get(type(node.op))
        return _routed("_operate", name, [node.left, node.right], []) if name else node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        self.keyword_depth += 1
        self.generic_visit(node)
        self.keyword_depth -= 1
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(method := node.func, ast.Attribute):
            text = method.attr == "astype" and any("str" in ast.unparse(a) for a in node.args)
            self._within(STORED if text or method.attr in _COMPARING else self.form, node)
            return _routed("_call", method.attr, [method.value, *node.args], node.keywords)
        if not isinstance(node.func, ast.Name) or node.func.id in self.local:
            return self.generic_visit(node)
        if node.func.id == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._variable(node.args[0].value)  # type: ignore[arg-type]
        site = ast.Name(f"_f{len(self.calls)}", ast.Load())
        self.calls.append(node.func.id)
        # An overflow inside another function would go unseen.
        form = self.form if node.func.id in ("I", "abs", "round") else WIDE
        call = ast.Call(ast.Constant(None), node.args, node.keywords)
        self._within(form, call)
        call.func = site
        return call


def _routed(helper: str, name: str, args: list[ast.expr], keywords: list[ast.keyword]) -> ast.AST:
    return ast.Call(ast.Name(helper, ast.Load()), [ast.Constant(name), *args], keywords)


@lru_cache(maxsize=4096)
def parse_expression(code: str) -> Syntax:
    """Analyse one factor's code."""
    try:
        tree = ast.parse(code, mode="eval")
    except SyntaxError as error:
        r_factor = re.search(r"\bas\s*\.\s*factor", code)
        remedy = "Write C(x)" if r_factor else f"If it is a column's name, write Q({code!r})"
        raise DataError(f"{code!r} in the formula is not a Python expression. {remedy}.") from error
    nodes = list(ast.walk(tree))
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    attributes = [ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)]
    renamer = _Renamer(local)
    body = renamer.visit(tree).body
    called = isinstance(body, ast.Call) and getattr(body.func, "id", None) == "_f0"
    head = renamer.calls[0] if called else None
    names = [name for name, _ in renamer.uses]
    in_keywords = {name for name, keyword in renamer.uses if keyword}
    indexing = any(isinstance(node, ast.Subscript | ast.BitAnd | ast.RShift) for node in nodes)
    on_name = head in CATEGORICAL and body.args and isinstance(body.args[0], ast.Name)
    return Syntax(
        program=compile(ast.fix_missing_locations(tree), "<formula>", "eval"),
        variables=renamer.forms,
        in_keywords=frozenset(in_keywords),
        only_in_keywords=frozenset(in_keywords - {n for n, keyword in renamer.uses if not keyword}),
        calls=tuple(renamer.calls),
        head=head,
        dotted=tuple(attributes),
        bare=isinstance(body, ast.Name),
        labelled=bool(on_name) and names.count(names[0]) == 1,
        keeps_integers=head in CATEGORICAL or indexing,
        opaque=indexing or bool(local) or not all(map(_is_elementwise, attributes)),
    )


def _is_elementwise(dotted: str) -> bool:
    module, _, name = dotted.partition(".")
    ufunc = isinstance(getattr(np, name, 0), np.ufunc)
    return module == "np" and (ufunc or name in ("where", "clip"))
