"""Resolve the names in an expression: the data's columns first, then the caller's scope."""

import builtins
import copy
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy

from mlereg.errors import DataError
from mlereg.formula.factors import Factor
from mlereg.formula.functions import HELPERS, R_SPELLINGS
from mlereg.formula.levels import freeze
from mlereg.formula.smooth import Smooth
from mlereg.formula.syntax import parse_expression
from mlereg.frames.alignment import Alignment, Frame, no_such_column
from mlereg.frames.columns import number_type
from mlereg.frames.foreign import native


def scope_of(eval_env: Any) -> Mapping[str, Any]:
    """Resolve ``eval_env``. Call this from the very function that the user called."""
    if hasattr(eval_env, "get"):
        return eval_env
    if isinstance(eval_env, int) and eval_env == -1:
        return {}
    return patsy.EvalEnvironment.capture(eval_env or 0, reference=2).namespace


def bind(code: str, frame: Frame, scope: Mapping[str, Any], sources: dict[str, object]) -> Factor:
    """Resolve an expression's names, and add the per-row variables among them to `sources`."""
    syntax = parse_expression(code)
    for dotted in syntax.dotted:
        if dotted in frame.columns:
            raise DataError(f"The column {dotted!r} has a dot in its name. Write Q({dotted!r}).")
        _refuse_stata_prefix(dotted, frame, scope)
    factor = Factor(code, (), syntax.bare)
    columns: dict[str, object] = {}
    for name in syntax.variables:
        if name in frame.columns:
            columns[name] = name
            continue
        value: Any = scope.get(name, HELPERS.get(name, getattr(builtins, str(name), None)))
        value = None if value is Smooth else value  # a variable s that is missing
        vector = isinstance(value, list | np.ndarray | pd.Series | pd.Categorical)
        per_row = vector and len(value) == len(frame) and np.ndim(value) == 1
        per_row = per_row and name not in syntax.only_in_keywords
        if per_row or (syntax.bare and isinstance(value, pd.Series)):
            labelled = isinstance(value, pd.Series)
            columns[name] = value if labelled else pd.Series(native(value), frame.index)
        elif isinstance(value, pd.DataFrame | np.ndarray) and value.shape[:-1] == (len(frame),):
            raise DataError(
                f"{code} uses the table {name!r} from outside the data. Name the data's columns "
                "directly, as in 'y ~ x', or pass arrays to mlereg.Regression(endog, exog)."
            )
        elif name in ("TRUE", "FALSE") and name not in scope:
            raise DataError(f"{name} in {code} is R's spelling. Write {name.title()}.")
        elif syntax.bare or (value is None and name not in scope):
            raise no_such_column(name, frame)
        elif callable(value) or isinstance(value, ModuleType):
            factor.functions |= _own_function(name, scope)
        else:
            factor.constants[name] = freeze(snapshot(value))
    for name in syntax.calls:
        factor.functions |= _own_function(name, scope) if callable(scope.get(name)) else {}
        if not (name in factor.functions or name in HELPERS or hasattr(builtins, name)):
            spelling = f"np.{name}" if hasattr(np, name) else "its definition before the fit"
            remedy = R_SPELLINGS.get(name, spelling)
            raise DataError(f"There is no function {name!r} for {code}. Write {remedy}.")
    if not columns:
        variables = [name for name in syntax.variables if name != "np"]
        raise no_such_column(variables[0] if variables else code, frame)
    factor.columns = tuple(columns)
    sources |= columns
    for name in () if factor.bare else columns:
        if dtype := number_type(Alignment(frame).column(sources[name], name)):
            factor.dtypes[name] = dtype
    return factor


def _refuse_stata_prefix(dotted: str, frame: Frame, scope: Mapping[str, Any]) -> None:
    prefix, _, name = dotted.partition(".")
    found = re.fullmatch(r"c|i|ibn|i?b(\d+)", prefix)
    owner = pd.Series if prefix in frame.columns else scope.get(prefix)
    if found and name in frame.columns and not (owner is not None and hasattr(owner, name)):
        base = f", Treatment({found[1]})" if found[1] else ""
        spelling = name if prefix == "c" else f"C({name}{base})"
        raise DataError(f"{dotted} is Stata's notation. Write {spelling}.")


def _own_function(name: str, scope: Mapping[str, Any]) -> dict[str, Any]:
    """Return the caller's function or module of this name, unless a helper does its job."""
    value = scope.get(name)
    if not (callable(value) or isinstance(value, ModuleType)) or value is HELPERS.get(name):
        return {}
    origin = str(getattr(value, "__module__", "")).split(".")[0]
    if name in HELPERS and (origin in ("patsy", "math") or value is vars(np).get(name)):
        return {}
    # The caller may have imported patsy's stateful transforms under other names.
    transforms = ("center", "standardize", "bs", "cr", "cc", "te")
    twins = (HELPERS[own] for own in transforms if value is getattr(patsy, own))
    return {name: next(twins, value)}


def snapshot(value: Any) -> Any:
    """Copy a container of the caller's, so that editing it later does not change the model."""
    plain = isinstance(value, list | dict | set | np.ndarray | pd.Series | pd.DataFrame)
    return copy.deepcopy(value) if plain else value
