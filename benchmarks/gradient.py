"""Times a logistic regression's gradient over two one-thread workers, beside pooled NumPy.

Also times what TLS and the audit log cost, and secure aggregation over three sites.
"""

import argparse
import contextlib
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
from _figures import memory_mb, report

SITES = ("north", "south")
SECURE_SITES = ("east", "north", "south")
WRITERS = {"parquet": pyarrow.parquet.write_table, "csv": pyarrow.csv.write_csv}
TARGET_SPEEDUP = 1.3
MOST_LOSS = 0.1
MEMORY_FACTOR = 1.3
MEMORY_ALLOWANCE_MB = 150
# OpenBLAS's threads spin for a while after a call, and would take the workers' cores.
SETTLE_SECONDS = 0.25


def gradient(X: Any, y: Any, w: NDArray[np.float64]) -> Any:
    return X.T @ (1 / (1 + np.exp(-(X @ w))) - y)


def write_sites(
    columns: dict[str, NDArray[Any]], folder: Path, file_format: str, names: tuple[str, ...] = SITES
) -> dict[str, Any]:
    sites = {}
    for position, site in enumerate(names):
        share = {name: np.array_split(v, len(names))[position] for name, v in columns.items()}
        path = folder / f"{site}-of-{len(names)}.{file_format}"
        WRITERS[file_format](pa.table(share), path)
        sites[site] = {"points": path}
    return sites


def bare_cluster(sites: dict[str, Any]) -> insitu.LocalCluster:
    """In plain text and without an audit log, which `local_cluster` does not offer."""
    configs = {
        name: {"name": name, "datasets": datasets, "threads": 1, "audit": False}
        for name, datasets in sites.items()
    }
    return insitu.LocalCluster(configs, tls=False)


class Step:
    """One session's gradient step, which keeps the report of each run."""

    def __init__(self, session: insitu.Session, predictors: list[str], w: NDArray[Any]) -> None:
        table = session.table("points")
        self._session = session
        self._operands = table[predictors].to_array(), table["y"], w
        self.runs: list[Any] = []

    def __call__(self) -> NDArray[np.float64]:
        result = gradient(*self._operands).compute()
        self.runs.append(self._session.last_run)
        return result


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


def report_targets(medians: dict[str, float], steps: dict[str, Step]) -> None:
    speedup = medians["NumPy"] / medians["insitu"]
    report(f"{speedup:.2f} x as fast as NumPy", f"{TARGET_SPEEDUP} x", speedup >= TARGET_SPEEDUP)
    rounds = steps["insitu"].runs[-1].rounds
    report(f"{rounds} round trip", "1", rounds == 1)
    loss = medians["insitu"] / medians["bare"] - 1
    report(f"TLS and audit: {loss:+.1%} time", f"at most {MOST_LOSS:+.0%}", loss <= MOST_LOSS)

    first, *later = steps["secure"].runs
    most = max(run.rounds for run in later)
    was_secure = all(run.secure_aggregation for run in (first, *later))
    measured = f"secure: round trips {first.rounds} at first, then {most}"
    report(measured, "1 after the first", was_secure and most == 1)
    print(f"  secure aggregation: {medians['secure'] / medians['three'] - 1:+.1%} time")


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
    columns, expected = {**predictors, "y": y}, gradient(X, y, w)

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        two = write_sites(columns, folder, options.format)
        three = write_sites(columns, folder, options.format, SECURE_SITES)
        cluster = stack.enter_context(insitu.local_cluster(two, threads=1))
        bare = stack.enter_context(bare_cluster(two))
        trio = stack.enter_context(insitu.local_cluster(three, threads=1))
        stack.enter_context(threadpool_limits(len(SITES)))
        sessions = {
            "insitu": cluster.connect(),
            "bare": bare.connect(),
            "secure": trio.connect(secure_aggregation=True),
            "three": trio.connect(),
        }
        steps = {name: Step(session, list(predictors), w) for name, session in sessions.items()}
        for name, step in steps.items():
            start = time.perf_counter()
            result = step()
            if name == "insitu":
                print(f"  first step, which loads the files: {time.perf_counter() - start:.2f} s")
            np.testing.assert_allclose(result, expected, rtol=0, atol=1e-10 * abs(expected).max())

        times = time_interleaved({**steps, "NumPy": lambda: gradient(X, y, w)}, options.repeats)
        blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
        setups = {
            "insitu": f"{len(SITES)} workers of 1 thread, with TLS and audit",
            "bare": "the same in plain text, without audit",
            "secure": f"{len(SECURE_SITES)} workers, with TLS, audit and secure aggregation",
            "three": "the same without secure aggregation",
            "NumPy": f"{np.__version__}, {blas['num_threads']} threads, {blas['internal_api']} "
            f"{blas.get('architecture', '')}",
        }
        medians = {name: statistics.median(samples) for name, samples in times.items()}
        for name, samples in times.items():
            print(
                f"  {name:<6} median {medians[name]:6.1f} ms "
                f"({min(samples):.1f} to {max(samples):.1f}, {len(samples)} runs); {setups[name]}"
            )

        report_targets(medians, steps)
        for site, worker in cluster.workers.items():
            data_mb = steps["insitu"].runs[-1].rows[site] * (options.columns + 1) * X.itemsize / 1e6
            peak, limit = (
                memory_mb(worker.pid, "VmHWM"),
                MEMORY_FACTOR * data_mb + MEMORY_ALLOWANCE_MB,
            )
            measured = f"{site}: peak {peak:.0f} MB for {data_mb:.0f} MB of data"
            report(measured, f"under {limit:.0f} MB", peak < limit)


if __name__ == "__main__":
    main()
