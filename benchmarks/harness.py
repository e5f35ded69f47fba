"""Simulated data and timing, shared by the benchmarks."""

import gc
import os
import platform
import shutil
import signal
import subprocess
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_info

HERE = Path(__file__).parent


def regressors(rows, count, seed=0):
    """Return correlated regressors x0, x1, ... with means away from zero."""
    generator = np.random.default_rng(seed)
    shared = generator.normal(size=rows)
    return pd.DataFrame(
        {f"x{i}": i % 3 + 0.4 * shared + generator.normal(size=rows) for i in range(count)}
    )


def predictor(data, count, size):
    """Return a centred linear predictor in the first `count` regressors, with about this spread."""
    total = sum((-1) ** i * (data[f"x{i}"] - i % 3) for i in range(count))
    return size * total.to_numpy() / np.sqrt(count)


def terms(count):
    return " + ".join(f"x{i}" for i in range(count))


def normal_case(rows, location, scale, levels=0, seed=0):
    """Return a heteroskedastic normal sample, its formula and its scale formula."""
    data, generator = regressors(rows, location, seed), np.random.default_rng(seed + 1)
    mean, log_sd = 1 + predictor(data, location, 1.0), predictor(data, scale, 0.4)
    group = " + g" * bool(levels)
    if levels:
        codes = generator.integers(levels, size=rows)
        data["g"] = np.array([f"level {i}" for i in range(levels)])[codes]
        mean += generator.normal(size=levels)[codes]
        log_sd += 0.2 * generator.normal(size=levels)[codes]
    data["y"] = mean + np.exp(log_sd) * generator.normal(size=rows)
    return data, f"y ~ {terms(location)}{group}", f"~ {terms(scale)}{group}"


def seconds(call, data=None, budget=1.5):
    """Return the median time of `call`. Given `data`, each run gets a fresh copy, made untimed."""
    times = []
    while (
        len(times) < 1
        or (sum(times) < budget and len(times) < 200)
        or (len(times) < 3 and times[0] < 3)
    ):
        arguments = () if data is None else (data.copy(),)
        if not times:
            gc.collect()
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def peer_seconds(call, data, limit):
    """Time a peer, but give up on it after `limit` seconds, and return infinity."""

    def give_up(*_):
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(limit)
    try:
        return seconds(call, data, budget=0.5)
    except KeyboardInterrupt:
        if signal.alarm(0):
            raise
        return np.inf
    finally:
        signal.alarm(0)


def show(duration):
    if np.isinf(duration):
        return "stopped"
    if np.isnan(duration):
        return "-"
    return f"{duration * 1e3:.3g} ms" if duration < 1 else f"{duration:.3g} s"


def table(title, header):
    """Start a Markdown table; return a function that prints a row."""

    def row(*cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print(f"\n### {title}\n")
    row(*header)
    print("|---" * len(header) + "|")
    return row


def run_r(script, *arguments):
    """Return the lines that an R script prints, split into words; none if R is absent."""
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if rscript is None:
        return []
    done = subprocess.run(
        [rscript, HERE / script, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    return [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("result ")]


def describe_machine():
    kernels = {each["architecture"] for each in threadpool_info() if "architecture" in each}
    print("BLAS kernel:", *kernels)
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas", "statsmodels")
    )
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()},",
        packages,
    )
