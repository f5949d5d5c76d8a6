"""Times a logistic regression's gradient over two one-thread workers, beside pooled NumPy."""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray
from threadpoolctl import threadpool_info, threadpool_limits

import insitu

SITES = ("north", "south")
WRITERS = {"parquet": pyarrow.parquet.write_table, "csv": pyarrow.csv.write_csv}
TARGET_SPEEDUP = 1.3
MEMORY_FACTOR = 1.3
MEMORY_ALLOWANCE_MB = 150
# OpenBLAS's threads spin for a while after a call, and would take the workers' cores.
SETTLE_SECONDS = 0.25


def gradient(X: Any, y: Any, w: NDArray[np.float64]) -> Any:
    return X.T @ (1 / (1 + np.exp(-(X @ w))) - y)


def write_sites(columns: dict[str, NDArray[Any]], folder: Path, file_format: str) -> dict[str, Any]:
    sites = {}
    for position, site in enumerate(SITES):
        share = {name: np.array_split(v, len(SITES))[position] for name, v in columns.items()}
        path = folder / f"{site}.{file_format}"
        WRITERS[file_format](pa.table(share), path)
        sites[site] = {"points": path}
    return sites


def time_interleaved(
    contenders: dict[str, Callable[[], object]], repeats: int
) -> dict[str, list[float]]:
    """Milliseconds by contender. Taking turns spreads the machine's noise over all of them."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, run in contenders.items():
            time.sleep(SETTLE_SECONDS)
            start = time.perf_counter()
            run()
            times[name].append((time.perf_counter() - start) * 1000)
    return times


def peak_memory_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+) kB", status)[0]) * 1024 / 1e6


def report(measured: str, target: str, holds: bool) -> None:
    print(f"  {measured:<42} target: {target:<22} {'holds' if holds else 'MISSED'}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench gradient", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=21)
    parser.add_argument("--format", choices=WRITERS, default="parquet")
    options = parser.parse_args()

    print(f"gradient: {options.rows:,} x {options.columns} float64, default policy", flush=True)
    random = np.random.default_rng(0)
    X = random.standard_normal((options.rows, options.columns))
    y = random.integers(0, 2, options.rows).astype(np.float64)
    w = random.standard_normal(options.columns) / np.sqrt(options.columns)
    predictors = {f"x{column}": X[:, column] for column in range(options.columns)}

    with (
        tempfile.TemporaryDirectory() as folder,
        insitu.local_cluster(
            write_sites({**predictors, "y": y}, Path(folder), options.format), threads=1
        ) as cluster,
        threadpool_limits(len(SITES)),
    ):
        session = cluster.connect()
        table = session.table("points")
        sharded = table[list(predictors)].to_array(), table["y"]

        start = time.perf_counter()
        result = gradient(*sharded, w).compute()
        print(f"  first step, which loads the files: {time.perf_counter() - start:.2f} s")
        expected = gradient(X, y, w)
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-10 * np.abs(expected).max())

        times = time_interleaved(
            {
                "insitu": lambda: gradient(*sharded, w).compute(),
                "NumPy": lambda: gradient(X, y, w),
            },
            options.repeats,
        )
        blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
        setups = {
            "insitu": f"{len(SITES)} workers of 1 thread",
            "NumPy": f"{np.__version__}, {blas['num_threads']} threads, {blas['internal_api']} "
            f"{blas.get('architecture', '')}",
        }
        for name, samples in times.items():
            print(
                f"  {name:<6} median {statistics.median(samples):6.1f} ms "
                f"({min(samples):.1f} to {max(samples):.1f}, {len(samples)} runs); {setups[name]}"
            )

        speedup = statistics.median(times["NumPy"]) / statistics.median(times["insitu"])
        report(
            f"{speedup:.2f} x as fast as NumPy", f"{TARGET_SPEEDUP} x", speedup >= TARGET_SPEEDUP
        )
        run = session.last_run
        report(f"{run.rounds} round trip", "1", run.rounds == 1)
        for site, worker in cluster.workers.items():
            data_mb = run.rows[site] * (options.columns + 1) * X.itemsize / 1e6
            peak, limit = peak_memory_mb(worker.pid), MEMORY_FACTOR * data_mb + MEMORY_ALLOWANCE_MB
            measured = f"{site}: peak {peak:.0f} MB for {data_mb:.0f} MB of data"
            report(measured, f"under {limit:.0f} MB", peak < limit)


if __name__ == "__main__":
    main()
