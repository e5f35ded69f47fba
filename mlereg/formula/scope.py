"""The caller's names, which formulas and queries can use."""

from collections.abc import Mapping
from typing import Any

from patsy import EvalEnvironment


def scope_of(eval_env: Any) -> Mapping[str, Any]:
    """Resolve ``eval_env``. Call this from the very function that the user called."""
    if hasattr(eval_env, "get"):
        return eval_env
    if isinstance(eval_env, int) and eval_env == -1:
        return {}
    return EvalEnvironment.capture(eval_env or 0, reference=2).namespace
