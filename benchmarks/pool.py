"""Times a gradient step, a Gram matrix and column variances on the pool, beside Dask distributed.

Each side has two worker processes of one thread, which hold the data in memory.
"""

import argparse
import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import insitu
from _figures import memory_mb, report
from gradient import MEMORY_ALLOWANCE_MB, gradient, time_interleaved

WORKERS = 2
# By name: the function of X, y and w, and how many times as fast as Dask the pool should be.
TASKS: dict[str, tuple[Callable[..., Any], float]] = {
    "gradient step": (gradient, 3),
    "Gram matrix": (lambda X, _y, _w: X.T @ X, 1.2),
    "column variance": (lambda X, _y, _w: X.var(axis=0), 4),
}
DASK_CHUNK_COUNTS = (2, 8, 32, 128)
TRIALS = 3


def computed(function: Callable[..., Any], *operands: object) -> np.ndarray:
    return function(*operands).compute()


def assert_close(actual: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10 * abs(expected).max())


def compare_with_dask(rows: int, columns: int, repeats: int) -> None:
    import _dask_peer  # noqa: PLC0415

    print(f"pool: {rows:,} x {columns} float64, {WORKERS} workers of 1 thread", flush=True)
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    y = random.integers(0, 2, rows).astype(np.float64)
    w = random.standard_normal(columns) / np.sqrt(columns)
    with (
        _dask_peer.start(WORKERS) as client,
        insitu.local_cluster({}, pool=WORKERS, threads=1, pool_threshold_kb=0) as cluster,
    ):
        session = cluster.connect()
        ours = session.scatter(X), session.scatter(y), w
        held = [_dask_peer.hold(client, array, DASK_CHUNK_COUNTS) for array in (X, y)]
        theirs = {n: (*pair, w) for n, *pair in zip(DASK_CHUNK_COUNTS, *held, strict=True)}
        for name, (function, target) in TASKS.items():
            pool = functools.partial(computed, function, *ours)
            splits = {str(n): functools.partial(computed, function, *theirs[n]) for n in theirs}
            expected = function(X, y, w)
            for run in (pool, *splits.values()):
                assert_close(run(), expected)
            assert len(session.last_run.pool) == WORKERS
            trials = time_interleaved(splits, TRIALS)
            best = min(trials, key=lambda chunks: statistics.median(trials[chunks]))

            times = time_interleaved({"insitu": pool, "Dask": splits[best]}, repeats)
            setups = {
                "insitu": "with TLS",
                "Dask": f"{_dask_peer.VERSION}, best with {best} chunks",
            }
            print(name)
            for side, samples in times.items():
                print(
                    f"  {side:<6} median {statistics.median(samples):6.1f} ms ({min(samples):.1f} "
                    f"to {max(samples):.1f}, {len(samples)} runs); {setups[side]}"
                )
            speedup = statistics.median(times["Dask"]) / statistics.median(times["insitu"])
            report(f"{speedup:.2f} x as fast as Dask", f"{target} x", speedup >= target)


def measure_memory(budget_mb: int, columns: int) -> None:
    """Aggregates a Parquet folder that is ten times the budgets of all workers together."""
    names, random = [f"x{column}" for column in range(columns)], np.random.default_rng(0)
    file_rows, files = (budget_mb << 20) // (8 * columns), 10 * WORKERS
    with tempfile.TemporaryDirectory() as folder:
        sums, gram = np.zeros(columns), np.zeros((columns, columns))
        for number in range(files):
            X = random.standard_normal((file_rows, columns))
            sums, gram = sums + X.sum(axis=0), gram + X.T @ X
            pyarrow.parquet.write_table(pa.table(list(X.T), names), f"{folder}/{number}.parquet")
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        print(f"pool: {size / 1e6:,.0f} MB of Parquet, {WORKERS} workers of {budget_mb} MiB")
        options = {"threads": 1, "pool_roots": [folder], "pool_memory_mb": budget_mb}
        with insitu.local_cluster({}, pool=WORKERS, **options) as cluster:
            rows = cluster.connect().read_parquet(folder).to_array()
            for turn in ("first", "second"):
                start = time.perf_counter()
                results = insitu.compute(rows.sum(axis=0), rows.T @ rows)
                print(f"  {turn} pass: {time.perf_counter() - start:.1f} s")
                for result, expected in zip(results, (sums, gram), strict=True):
                    assert_close(result, expected)
            limit = (budget_mb << 20) / 1e6 + MEMORY_ALLOWANCE_MB
            for name, worker in cluster.workers.items():
                peak = memory_mb(worker.pid, "VmHWM")
                report(f"{name}: peak {peak:.0f} MB", f"under {limit:.0f} MB", peak < limit)


def time_round_trip(size_mb: int) -> None:
    print(f"pool: an array of {size_mb:,} MiB there and back, with TLS", flush=True)
    values = np.arange(size_mb << 17, dtype=np.int64).reshape(-1, 128)

    def timed(what: str, action: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = action()
        print(f"  {what:<36} {time.perf_counter() - start:5.1f} s", flush=True)
        return result

    options = {"threads": 1, "pool_memory_mb": 512, "gather_mb": size_mb}
    with insitu.local_cluster({}, pool=WORKERS, **options) as cluster:
        session = cluster.connect()
        A = timed("A = s.scatter(values)", lambda: session.scatter(values))
        assert np.array_equal(timed("A.compute()", A.compute), values)
        assert np.array_equal(timed("(A + 0).compute(), through the pool", (A + 0).compute), values)
        assert session.last_run.pool


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench pool", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=15)
    instead = parser.add_mutually_exclusive_group()
    sized = functools.partial(instead.add_argument, type=int, nargs="?", metavar="MIB")
    sized("--memory", const=128, help="instead, measure the peak memory of workers of this budget")
    sized("--round-trip", const=3072, help="instead, scatter an array of this size and fetch it")
    options = parser.parse_args()
    if options.memory:
        measure_memory(options.memory, options.columns)
    elif options.round_trip:
        time_round_trip(options.round_trip)
    else:
        compare_with_dask(options.rows, options.columns, options.repeats)


if __name__ == "__main__":
    main()
