"""Runs the daemons long and wide: many steps, many sites, many analysts, and a long program.

Also times how soon Ctrl-C frees a worker.
"""

import argparse
import contextlib
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import insitu
from _figures import memory_mb, report
from _programs import gradient

NAMES = ["a", "b", "c"]
ROWS_PER_SITE = 200
# Caches and allocators fill up during this share of the steps.
WARM_UP = 0.2
MOST_GROWTH = 0.05
# Ten times the instructions may take this many times as long.
MOST_SLOWDOWN = 15
QUIET_SECONDS = 1.5
# In a tenth of a second an idle worker can gain this many, and one busy thread gains ten.
IDLE_TICKS = 2


def write_sites(folder: Path, count: int) -> tuple[dict[str, Any], pd.DataFrame]:
    """The `sites` of local_cluster, and their pooled rows."""
    random, sites, frames = np.random.default_rng(count), {}, []
    for number in range(count):
        frames.append(pd.DataFrame(random.standard_normal((ROWS_PER_SITE, 4)), None, [*NAMES, "y"]))
        path = folder / f"{number}-of-{count}.parquet"
        frames[-1].to_parquet(path)
        sites[f"site{number:03}"] = {"points": path}
    return sites, pd.concat(frames)


def checked_step(session: insitu.Session, pooled: pd.DataFrame) -> Callable[[int], None]:
    """A step whose weights depend on its number, and whose result is compared with NumPy's."""
    table = session.table("points")
    lazy = table[NAMES].to_array(), table["y"]
    plain = pooled[NAMES].to_numpy(), pooled["y"].to_numpy()

    def step(number: int) -> None:
        w = np.sin(number + np.arange(len(NAMES)))
        if not np.allclose(gradient(*lazy, w).compute(), gradient(*plain, w), rtol=0, atol=1e-8):
            raise SystemExit(f"step {number} differs from NumPy")

    return step


def many_steps(folder: Path, steps: int) -> None:
    sites, pooled = write_sites(folder, 1)
    with insitu.local_cluster(sites) as cluster:
        step = checked_step(cluster.connect(), pooled)
        pids = {
            "SDK": os.getpid(),
            "coordinator": cluster._coordinator.pid,
            "worker": cluster.workers["site000"].pid,
        }
        warm = int(steps * WARM_UP)
        for number in range(warm):
            step(number)
        before = {name: memory_mb(pid, "VmRSS") for name, pid in pids.items()}
        for number in range(warm, steps):
            step(number)
        for name, pid in pids.items():
            after = memory_mb(pid, "VmRSS")
            report(
                f"{name}: {before[name]:.1f} MB after {warm:,} steps, {after:.1f} after {steps:,}",
                f"at most +{MOST_GROWTH:.0%}",
                after <= before[name] * (1 + MOST_GROWTH),
            )


def milliseconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - start) * 1000


def many_sites(folder: Path, count: int) -> None:
    sites, pooled = write_sites(folder, count)
    with insitu.local_cluster(sites, threads=1) as cluster:
        for masked in (False, True):
            session = cluster.connect(secure_aggregation=masked)
            step = checked_step(session, pooled)
            median = statistics.median(milliseconds(step, number) for number in range(21))
            run = session.last_run
            report(
                f"{count} sites{', masked' if masked else ''}: {median:.0f} ms a step",
                "all contribute",
                run is not None and run.sites == sorted(sites),
            )


def many_analysts(folder: Path, count: int, steps: int) -> None:
    sites, pooled = write_sites(folder, 3)
    with insitu.local_cluster(sites) as cluster:
        analysts = [checked_step(cluster.connect(f"analyst{i}"), pooled) for i in range(count)]

        def work(step: Callable[[int], None]) -> float:
            return sum(milliseconds(step, number) for number in range(steps))

        with ThreadPoolExecutor(count) as threads:
            times = list(threads.map(work, analysts))
        spread = max(times) / min(times)
        print(
            f"  {count} analysts, {steps} steps each: the slowest took {spread:.2f} x the fastest"
        )


def long_program(folder: Path, length: int) -> None:
    with insitu.local_cluster(write_sites(folder, 1)[0]) as cluster:
        column = cluster.connect().table("points")["a"]

        def planning_seconds(instructions: int) -> float:
            """Of a chain whose plan is not cached, by the coordinator's own clock."""
            x = column
            for _ in range(instructions):
                x = np.sin(x)
            stages = x.sum().explain(analyze=True).stages()
            return float(stages[stages["kind"] == "plan"]["seconds"].sum())

        short, long = (
            min(planning_seconds(instructions - again) for again in range(3))
            for instructions in (length // 10, length)
        )
        report(
            f"planning {length:,} instructions: {long:.2f} s, {long / short:.1f} x a tenth of them",
            f"at most {MOST_SLOWDOWN} x",
            long <= short * MOST_SLOWDOWN,
        )


def cpu_ticks(pid: int) -> int:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def cancelling(folder: Path, tries: int) -> None:
    """From Ctrl-C, in a pass that would take minutes, until the worker is idle."""
    path = folder / "long.parquet"
    pd.DataFrame({"a": np.random.default_rng(0).standard_normal(2_000_000)}).to_parquet(path)
    with insitu.local_cluster({"site": {"points": path}}) as cluster:
        x, worker = cluster.connect().table("points")["a"], cluster.workers["site"].pid
        for _ in range(10_000):
            x = np.tan(x)

        def interrupt_and_time() -> float:
            busy = cpu_ticks(worker) + os.sysconf("SC_CLK_TCK")
            while cpu_ticks(worker) < busy:
                time.sleep(0.01)
            start = last_work = time.perf_counter()
            os.kill(os.getpid(), signal.SIGINT)
            while time.perf_counter() - last_work < QUIET_SECONDS:
                ticks = cpu_ticks(worker)
                time.sleep(0.1)
                if cpu_ticks(worker) > ticks + IDLE_TICKS:
                    last_work = time.perf_counter()
            return last_work - start

        signal.signal(signal.SIGINT, signal.default_int_handler)
        seconds = []
        with ThreadPoolExecutor(1) as thread:
            for _ in range(tries):
                timing = thread.submit(interrupt_and_time)
                with contextlib.suppress(KeyboardInterrupt):
                    x.sum().compute()
                seconds.append(timing.result())
    median, worst = statistics.median(seconds), max(seconds)
    report(
        f"Ctrl-C frees the worker in {median:.2f} s, at worst {worst:.2f}",
        "at most 1 s",
        worst <= 1,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench soak", description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--analysts", type=int, default=32)
    parser.add_argument("--instructions", type=int, default=100_000)
    parser.add_argument("--cancels", type=int, default=7)
    options = parser.parse_args()

    print("soak: default policy, with TLS and audit; every step is compared with NumPy", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        many_steps(folder, options.steps)
        many_sites(folder, options.sites)
        many_analysts(folder, options.analysts, max(options.steps // 1000, 2))
        long_program(folder, options.instructions)
        cancelling(folder, options.cancels)


if __name__ == "__main__":
    main()
