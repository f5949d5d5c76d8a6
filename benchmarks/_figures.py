"""Reads a process's memory, and prints a figure beside its target."""

import json
import os
import re
from pathlib import Path


def memory_mb(pid: int, field: str) -> float:
    """`field` is VmRSS for what is resident now, and VmHWM for the peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) * 1024 / 1e6


def figure_line(measured: str, target: str, holds: bool) -> str:
    return f"  {measured:<66} target: {target:<22} {'holds' if holds else 'MISSED'}"


def report(measured: str, target: str, holds: bool, **for_chart: object) -> None:
    """Also adds it to the file from which scripts/bench makes its summary."""
    print(figure_line(measured, target, holds), flush=True)
    if path := os.environ.get("INSITU_FIGURES"):
        figure = {"measured": measured, "target": target, "holds": bool(holds), **for_chart}
        with open(path, "a") as file:
            print(json.dumps(figure), file=file)


def report_speedup(work: str, peer: str, ratio: float, target: float) -> None:
    measured = f"{work}: {ratio:.2f} x as fast as {peer}"
    report(measured, f"{target} x", ratio >= target, work=work, peer=peer, ratio=ratio, goal=target)


def report_at_most(work: str, ratio: float, what: str, target: float) -> None:
    report(f"{work}: {ratio:.2f} x {what}", f"at most {target} x", ratio <= target)
