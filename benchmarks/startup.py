"""From no process to the first answer on CSV files, and a worker's memory, beside SystemDS."""

import argparse
import compileall
import functools
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import insitu
from _figures import report, report_speedup
from _peer import add_alone_option, start_peer
from _study import SITES, equal_to, new_study
from _timing import compare

COLUMNS = 100
BYTES_PER_ROW = 1980
# Each ratio is to the better of these.
JVM_OPTIONS = {
    "SystemDS": [],
    "SystemDS, small JVMs": ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xms16m"],
}

# A new Python, as the peer's is, which reports before it cleans up.
ANALYST = """
import json, sys
import insitu
from _figures import memory_mb

with insitu.local_cluster(json.loads(sys.argv[1]), threads=1) as cluster:
    means = cluster.connect().table("points").to_array().mean(axis=0).compute()
    peak = max(memory_mb(worker.pid, "VmHWM") for worker in cluster.workers.values())
    print(json.dumps([means.tolist(), peak]), flush=True)
"""


def ours(sites: dict[str, Any], peaks: list[float]) -> tuple[float, Any]:
    start = time.perf_counter()
    command = [sys.executable, "-c", ANALYST, json.dumps(sites, default=str)]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE) as analyst:
        assert analyst.stdout is not None
        means, peak = json.loads(analyst.stdout.readline())
        peaks.append(peak)
        return time.perf_counter() - start, means


def theirs(
    parts: list[tuple[str, int, int]], jvm_options: list[str], peaks: list[float]
) -> tuple[float, Any]:
    start = time.perf_counter()
    with start_peer("systemds_federation", jvm_options) as peer:
        means = peer.call("column_means", parts)[1]
        seconds = time.perf_counter() - start
        peaks.append(peer.call("peak_worker_mb")[1])
    return seconds, means


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench startup", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=7)
    add_alone_option(parser)
    options = parser.parse_args()
    # As pip has for the peer. Under PYTHONDONTWRITEBYTECODE, a checkout is compiled at each start.
    compileall.compile_dir(Path(insitu.__file__).parent, quiet=1)
    share = options.megabytes * 10**6 // BYTES_PER_ROW // SITES
    with new_study(share * SITES, COLUMNS) as study:
        sites = study.sites("csv")
        table = np.column_stack([study.X, study.y, study.amount])
        files = [own["points"] for own in sites.values()]
        print(f"column means of {sum(file.stat().st_size for file in files) / 1e6:.0f} MB of CSV")
        peaks: dict[str, list[float]] = {name: [] for name in ("insitu", *JVM_OPTIONS)}
        contenders = {"insitu": lambda: ours(sites, peaks["insitu"])}
        if not options.alone:
            parts = [(str(file), share, table.shape[1]) for file in files]
            for name, jvm_options in JVM_OPTIONS.items():
                contenders[name] = functools.partial(theirs, parts, jvm_options, peaks[name])
        medians = compare(contenders, options.repeats, equal_to(table.mean(axis=0)))
    memory = {name: statistics.median(peaks[name]) for name in contenders}
    for name, peak in memory.items():
        spread = f"{min(peaks[name]):.0f} to {max(peaks[name]):.0f}"
        print(f"  {name}: a worker peaks at {peak:.0f} MB ({spread})")
    if not options.alone:
        soonest = min(medians[name] for name in JVM_OPTIONS)
        report_speedup("start to first answer", "SystemDS", soonest / medians["insitu"], 5)
        ratio = min(memory[name] for name in JVM_OPTIONS) / memory["insitu"]
        report(f"worker memory: {ratio:.2f} x less than SystemDS", "3 x", ratio >= 3)


if __name__ == "__main__":
    main()
