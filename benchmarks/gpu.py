"""Times jobs at one site on its GPU, beside the same jobs on its CPU.

Without a GPU it says so, and times nothing.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import insitu

DEVICES = ("cpu", "gpu")


def milliseconds(job: insitu.Array, device: str) -> float:
    start = time.perf_counter()
    job.compute(device=device)
    return (time.perf_counter() - start) * 1000


def has_gpu() -> bool:
    with insitu.local_cluster({}, gpu=True) as cluster:
        try:
            cluster.connect().scatter(np.ones(1)).sum().compute(device="gpu")
        except insitu.PlanError:
            return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench gpu", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--threads", type=int, help="the worker's; by default all")
    parser.add_argument("--repeats", type=int, default=21)
    options = parser.parse_args()

    if not has_gpu():
        print("gpu: skipped, since the daemons can open no GPU here")
        return
    print(f"gpu: {options.rows:,} x {options.columns} float64, default policy", flush=True)
    random = np.random.default_rng(0)
    columns = {f"x{i}": random.standard_normal(options.rows) for i in range(options.columns)}
    w = random.standard_normal(options.columns) / np.sqrt(options.columns)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "points.parquet"
        pyarrow.parquet.write_table(
            pa.table({**columns, "y": random.integers(0, 2, options.rows)}), path
        )
        sites = {"north": {"points": path}}
        with insitu.local_cluster(sites, threads=options.threads, gpu=True) as cluster:
            session = cluster.connect()
            table = session.table("points")
            X, y = table[list(columns)].to_array(), table["y"]
            jobs = {
                "gradient": X.T @ (1 / (1 + np.exp(-(X @ w))) - y),
                "Gram matrix": X.T @ X,
                "column variances": X.var(axis=0),
                "filtered means": X[y > 0].mean(axis=0),
            }
            for name, job in jobs.items():
                expected = job.compute(device="cpu")
                first = milliseconds(job, "gpu")
                tolerance = 1e-10 * abs(expected).max()
                np.testing.assert_allclose(job.compute(device="gpu"), expected, atol=tolerance)
                turns = [[milliseconds(job, on) for on in DEVICES] for _ in range(options.repeats)]
                cpu, gpu = map(statistics.median, zip(*turns, strict=True))
                print(
                    f"  {name:<17} CPU {cpu:6.1f} ms, GPU {gpu:5.1f} ms ({first:.0f} at first): "
                    f"{cpu / gpu:.1f} x as fast"
                )


if __name__ == "__main__":
    main()
