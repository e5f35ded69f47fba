"""What one expression of a formula refers to, read from its text alone."""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

import numpy as np

from mlereg.errors import DataError

CATEGORICAL = ("C", "factor")


@dataclass(frozen=True)
class Syntax:
    """An expression, compiled so that variables and calls cannot shadow one another.

    Attributes
    ----------
    program
        Reads ``variables[i]`` as ``_v{i}`` and the function at call site i as ``_f{i}``,
        and passes the left side of each sum through ``_counted``.
    variables
        Names used as values, including those quoted with ``Q``.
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
    variables: tuple[str, ...]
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

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.uses))

    def _variable(self, name: str) -> ast.AST:
        self.uses.append((name, self.keyword_depth > 0))
        return ast.Name(f"_v{self.variables.index(name)}", ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return node if node.id in self.local else self._variable(node.id)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            # NumPy adds booleans as a logical or.
            node.left = ast.Call(ast.Name("_counted", ast.Load()), [node.left], [])
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        self.keyword_depth += 1
        self.generic_visit(node)
        self.keyword_depth -= 1
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name) or node.func.id in self.local:
            return self.generic_visit(node)
        if node.func.id == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._variable(node.args[0].value)  # type: ignore[arg-type]
        site = ast.Name(f"_f{len(self.calls)}", ast.Load())
        self.calls.append(node.func.id)
        return ast.Call(site, [*map(self.visit, node.args)], [*map(self.visit, node.keywords)])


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
    called = isinstance(body, ast.Call) and isinstance(body.func, ast.Name)
    head = renamer.calls[0] if called else None
    names = [name for name, _ in renamer.uses]
    in_keywords = {name for name, keyword in renamer.uses if keyword}
    indexing = any(isinstance(node, ast.Subscript | ast.BitAnd | ast.RShift) for node in nodes)
    return Syntax(
        program=compile(ast.fix_missing_locations(tree), "<formula>", "eval"),
        variables=tuple(renamer.variables),
        in_keywords=frozenset(in_keywords),
        only_in_keywords=frozenset(in_keywords - {n for n, keyword in renamer.uses if not keyword}),
        calls=tuple(renamer.calls),
        head=head,
        dotted=tuple(attributes),
        bare=isinstance(body, ast.Name),
        labelled=head in CATEGORICAL
        and bool(body.args)
        and isinstance(body.args[0], ast.Name)
        and names.count(names[0]) == 1,
        keeps_integers=head in CATEGORICAL or indexing,
        opaque=indexing or bool(local) or not all(map(_is_elementwise, attributes)),
    )


def _is_elementwise(dotted: str) -> bool:
    module, _, name = dotted.partition(".")
    return module == "np" and (
        name in ("where", "clip") or isinstance(getattr(np, name, 0), np.ufunc)
    )
