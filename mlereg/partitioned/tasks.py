"""Run one pass over the partitions on the active Dask scheduler."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import dask
from dask.delayed import Delayed

from mlereg.errors import DataError
from mlereg.progress import BAR, watched

_FAN_IN = 8  # few enough results for one worker to hold, in a shallow tree


def lazily(function: Callable[..., Any]) -> Callable[..., Delayed]:
    # A closure hides the function's bound arguments from Dask, which takes dataclasses apart.
    def task(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except DataError as error:
            error.add_note("Any count of rows in this message is for one partition.")
            raise

    return dask.delayed(task, name="mlereg", pure=False, traverse=False)


def fold(
    function: Callable[..., Any], combine: Callable[[Any, Any], Any], *parts: Iterable[Any]
) -> Delayed:
    """Map over partitions, and combine in a fixed tree so that sums repeat. None is no rows."""

    def combine_present(*results: Any) -> Any:
        present = [result for result in results if result is not None]
        return reduce(combine, present) if present else None

    results, step = list(map(lazily(function), *parts)), lazily(combine_present)
    while len(results) > 1:
        results = [step(*results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
    return results[0]


def run(result: Delayed) -> Any:
    """Compute a pass, showing its progress where someone is watching."""
    if not watched():
        return result.compute()
    client = getattr(dask.base.get_scheduler(collections=[result]), "__self__", None)
    if hasattr(client, "scheduler_info"):
        from distributed import progress

        result = result.persist()
        progress(result, notebook=False)
        return result.compute()
    from tqdm.dask import TqdmCallback
    from tqdm.std import tqdm

    with TqdmCallback(tqdm_class=tqdm, desc="pass over the data", unit="task", **BAR):
        return result.compute()
