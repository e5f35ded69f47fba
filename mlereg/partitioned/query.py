"""Tell whether a ``subset`` query means the same in each partition as on the whole."""

import ast
import re

from mlereg.errors import DataError

_ROWWISE = {"abs", "between", "isna", "isnull", "notna", "notnull", "round", "isin", "str", "dt"}
# Stands in for any @name, whose value is the same everywhere.
_OUTSIDE = "_outside"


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
