"""Take lme4's terms, such as ``(1 + x | g)``, out of a formula's text, which patsy cannot read."""

import re
from collections.abc import Iterator

from mlereg.errors import DataError

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\|\||[\w.]+|\S""")


def _outermost(text: str) -> Iterator[re.Match[str]]:
    """Yield the tokens outside all brackets, and the outermost brackets themselves."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth -= token.group() in ")]}"
        if not depth:
            yield token
        depth += token.group() in "([{"


def take_bars(text: str) -> tuple[str, list[tuple[str, str, str]]]:
    """Return the text without such terms, and the left side, bar and right side of each."""
    tokens, found, rest = [*_outermost(text)], [], text
    words = ["~", *(token.group() for token in tokens), "+", "+"]
    for i in reversed(range(len(tokens) - 1)):
        before, opening, _, after = words[i : i + 4]
        if opening != "(" or before not in ("~", "+", "-", "*", ":", "/"):
            continue
        start, end = tokens[i].start(), tokens[i + 1].end()
        inner = text[start + 1 : end - 1]
        if not (bars := [each for each in _outermost(inner) if "|" in each.group()[:1]]):
            continue
        if len(bars) > 1 or before not in "~+" or after not in "+-":
            raise DataError(
                f"In {text!r}, ({inner}) must be a term of its own with one bar, as in "
                "'y ~ x + (1 + x | g) + (1 | h)'."
            )
        found.append(
            (inner[: bars[0].start()].strip(), bars[0].group(), inner[bars[0].end() :].strip())
        )
        # A lone 1 is the intercept that the formula has anyway, unless a later term removes it.
        rest = (
            rest[: tokens[i - 1].start() if before == "+" else start]
            + "1" * (before == "~")
            + rest[end:]
        )
    return rest, found[::-1]
