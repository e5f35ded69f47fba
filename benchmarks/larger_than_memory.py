"""Dask fits from Parquet, with 10 + 5 regressors: time, passes, traffic and peak memory.

Usage: larger_than_memory.py [MILLIONS_OF_ROWS]. Each million takes 90 MB of temporary disk.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import describe_machine, normal_case, show, table, terms

PARTITION = 500_000


def fit(how, folder, files):
    """Run in a process of its own, so that its memory can be measured. Prints the figures."""
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client

    import mlereg
    from mlereg.partitioned import rows

    paths, passes, total = (
        sorted(map(str, Path(folder).iterdir()))[: int(files)],
        [],
        rows.Partitions.total,
    )

    def counted(*arguments):
        passes.append(total(*arguments))
        return passes[-1]

    rows.Partitions.total = counted
    client = (
        Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        if how == "cluster"
        else None
    )
    start = time.perf_counter()
    data = pd.read_parquet(paths) if how == "pandas" else dd.read_parquet(paths)
    mlereg.regression(f"y ~ {terms(10)}", data, scale=terms(5)).fit()
    print(time.perf_counter() - start, len(passes), len(pickle.dumps(passes[-1])) if passes else 0)
    if client:
        client.shutdown()


def measure(how, folder, files):
    process, peak = (
        psutil.Popen([sys.executable, __file__, how, folder, str(files)], stdout=subprocess.PIPE),
        0,
    )
    while process.poll() is None:
        try:
            peak = max(
                peak,
                sum(
                    each.memory_info().rss for each in [process, *process.children(recursive=True)]
                ),
            )
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    duration, passes, size = map(float, process.stdout.read().split())
    return (
        show(duration),
        f"{peak / 1e9:.2f} GB",
        f"{passes:.0f}" if passes else "-",
        f"{size:,.0f}" if passes else "-",
    )


def main(millions):
    describe_machine()
    row = table(
        "Dask",
        ["rows", "how", "time", "peak memory", "likelihood passes", "bytes per partition and pass"],
    )
    with tempfile.TemporaryDirectory() as folder:
        files = millions * 1_000_000 // PARTITION
        for i in range(files):
            normal_case(PARTITION, 10, 5, seed=100 + 2 * i)[0].to_parquet(
                f"{folder}/{i:04}.parquet", use_dictionary=False
            )
        for count, ways in (
            (files // 5, ("pandas", "threads", "cluster")),
            (files, ("threads", "cluster")),
        ):
            for how in ways:
                row(f"{count * PARTITION:,}", how, *measure(how, folder, count))


if __name__ == "__main__":
    fit(*sys.argv[1:]) if len(sys.argv) == 4 else main(int(sys.argv[1]) if sys.argv[1:] else 50)
