"""Times a gradient step, a Gram matrix and column variances on the pool, beside Dask distributed.

Each side has two worker processes of one thread, which hold the data in memory.
"""

import argparse
import functools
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
from _peer import start_peer
from _programs import gradient, gram, variance
from _study import MEMORY_ALLOWANCE_MB, equal_to, new_study
from _timing import compare, fastest, timed

WORKERS = 2
# How many times as fast as Dask the pool should be.
TARGETS = {gradient: 3, gram: 1.2, variance: 4}
DASK_CHUNK_COUNTS = [2, 8, 32, 128]


def compare_with_dask(rows: int, columns: int, repeats: int) -> None:
    print(f"{rows:,} x {columns} float64, on {WORKERS} pool workers of one thread", flush=True)
    with (
        new_study(rows, columns) as study,
        start_peer("dask_cluster", study.files(), DASK_CHUNK_COUNTS, str(study.folder)) as dask,
        insitu.local_cluster({}, pool=WORKERS, threads=1, pool_threshold_kb=0) as cluster,
    ):
        session = cluster.connect()
        operands = session.scatter(study.X), session.scatter(study.y), study.w
        for program, target in TARGETS.items():
            name = program.__name__
            print(name)
            splits = {
                f"Dask, {count} chunks": dask.doing("run", name, study.w, count)
                for count in DASK_CHUNK_COUNTS
            }
            best = fastest(splits)
            ours = timed(lambda program=program: program(*operands).compute())
            check = equal_to(program(study.X, study.y, study.w))
            medians = compare({"insitu": ours, best: splits[best]}, repeats, check)
            assert len(session.last_run.pool) == WORKERS
            ratio = medians[best] / medians["insitu"]
            report(f"pool, {name}: {ratio:.2f} x as fast as Dask", f"{target} x", ratio >= target)


def measure_memory(budget_mb: int, columns: int) -> None:
    """Aggregates a Parquet folder that is ten times the budgets of all workers together."""
    names, random = [f"x{column}" for column in range(columns)], np.random.default_rng(0)
    file_rows, files = (budget_mb << 20) // (8 * columns), 10 * WORKERS
    with tempfile.TemporaryDirectory() as folder:
        sums, products = np.zeros(columns), np.zeros((columns, columns))
        for number in range(files):
            X = random.standard_normal((file_rows, columns))
            sums, products = sums + X.sum(axis=0), products + X.T @ X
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
                for result, expected in zip(results, (sums, products), strict=True):
                    equal_to(expected)(result)
            limit = (budget_mb << 20) / 1e6 + MEMORY_ALLOWANCE_MB
            for name, worker in cluster.workers.items():
                peak = memory_mb(worker.pid, "VmHWM")
                report(f"{name}: peak {peak:.0f} MB", f"under {limit:.0f} MB", peak < limit)


def time_round_trip(size_mb: int) -> None:
    print(f"pool: an array of {size_mb:,} MiB there and back, with TLS", flush=True)
    values = np.arange(size_mb << 17, dtype=np.int64).reshape(-1, 128)

    def shown(what: str, action: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = action()
        print(f"  {what:<36} {time.perf_counter() - start:5.1f} s", flush=True)
        return result

    options = {"threads": 1, "pool_memory_mb": 512, "gather_mb": size_mb}
    with insitu.local_cluster({}, pool=WORKERS, **options) as cluster:
        session = cluster.connect()
        A = shown("A = s.scatter(values)", lambda: session.scatter(values))
        assert np.array_equal(shown("A.compute()", A.compute), values)
        assert np.array_equal(shown("(A + 0).compute(), through the pool", (A + 0).compute), values)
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
