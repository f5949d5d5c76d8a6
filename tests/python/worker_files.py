"""What a local worker has on its machine."""

from pathlib import Path


def state_of(worker):
    return Path(f"{worker.config}.state")


def runtime_pids(worker):
    """Its child processes, which any of its threads may have started."""
    pids = []
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            if f"\nPPid:\t{worker.pid}\n" in status.read_text():
                pids.append(int(status.parent.name))
        except OSError:
            continue
    return pids
