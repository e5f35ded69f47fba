"""Give the smooths of a sample larger bases, on the same rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlereg.design.arguments import table_arguments
from mlereg.design.equations import Equation
from mlereg.design.sample import Sample, with_ranks
from mlereg.formula.factors import Factor
from mlereg.formula.smooth import Call, Smooth


def regrown(sample: Sample, calls: Mapping[tuple[int, str], Call]) -> Sample:
    """Take, by equation and key, the arguments that each smooth now has."""
    design, table = sample.design, sample.table
    assert table is not None
    factors, equations = dict(design.factors), list(design.equations)
    frequencies = table_arguments(table).get("freq_weights")
    for (i, key), call in calls.items():
        smooth, old = Smooth.of(call, frequencies), factors[key]
        # Another equation may share the term, and keeps the basis that it has.
        own = f"{old.code} in {i}"
        factors[own] = replace(
            old, transforms=old.transforms | {0: smooth}, width=smooth.penalties.shape[1]
        )
        equations[i] = _with_factor(equations[i], key, own, factors[own])
    whole = (replace(each, kept=np.arange(len(each.names))) for each in equations)
    design = replace(design, factors=factors, equations=tuple(whole))
    used = design.codes(design.every_equation)
    design = replace(design, factors={key: factors[key] for key in used})
    design, bases = with_ranks(design, wide := design.observed(table), sample.count)
    return replace(sample, design=design, bases=tuple(bases), rows=design.narrow(wide))


def _with_factor(equation: Equation, old: str, new: str, factor: Factor) -> Equation:
    pieces, names, start = [], [], 0
    for piece in equation.pieces:
        own, start = list(equation.names[start : start + piece.width]), start + piece.width
        if piece.factors == (old,):
            piece = replace(piece, factors=(new,), widths=(factor.width,))
            own = [f"{piece.term}[{j}]" for j in range(factor.width)]
        pieces.append(piece)
        names += own
    return replace(equation, pieces=tuple(pieces), names=tuple(names))
