"""Reads a process's memory, and prints a figure beside its target."""

import re
from pathlib import Path


def memory_mb(pid: int, field: str) -> float:
    """`field` is VmRSS for what is resident now, and VmHWM for the peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) * 1024 / 1e6


def report(measured: str, target: str, holds: bool) -> None:
    print(f"  {measured:<66} target: {target:<22} {'holds' if holds else 'MISSED'}", flush=True)
