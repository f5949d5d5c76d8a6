"""How soon a site's worker is ready, and the memory that it then holds."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import insitu
from _figures import memory_mb, report

SETTLE_SECONDS = 1.0


def start_once(config: Path) -> tuple[float, float]:
    """Seconds until the coordinator has accepted the worker's link, and the resident MB."""
    start = time.perf_counter()
    command = ["insitu-worker", "--config", str(config), "--set", "http.listen=127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as worker:
        try:
            assert worker.stderr is not None
            if not any(b"connected to the coordinator" in line for line in worker.stderr):
                raise SystemExit("The worker ended before it had a link.")
            seconds = time.perf_counter() - start
            time.sleep(SETTLE_SECONDS)
            return seconds, memory_mb(worker.pid, "VmRSS")
        finally:
            worker.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows.csv")
        pd.DataFrame(np.random.default_rng(0).random((10_000, 10))).add_prefix("x").to_csv(file)
        with insitu.local_cluster({"north": {"rows": file}}, dial_out=True) as cluster:
            cluster.workers["north"].kill()
            runs = [start_once(cluster.workers["north"].config) for _ in range(repeats)]
    seconds, megabytes = zip(*runs, strict=True)
    print("A worker that dials out, with TLS, audit, metrics and a CSV of 10,000 rows:")
    times = f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
    report(f"linked after {times}", "1 s", max(seconds) <= 1)
    report(f"{max(megabytes):.0f} MB resident at most", "100 MB", max(megabytes) < 100)


if __name__ == "__main__":
    main()
