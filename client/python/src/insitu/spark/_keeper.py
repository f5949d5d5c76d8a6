"""The process that owns an executor's pool worker and its folder, as Spark's tasks come and go.

It ends both once the driver's lease, the executor's JVM or the worker has ended. It runs as a
script, and imports only the standard library so as to stay small.

Its input is a line of JSON with the settings. It holds the lock on the folder for as long as the
worker is of use. Its output is "ready", or else the cause of failure.
"""

import contextlib
import json
import os
import re
import selectors
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

READY = "ready"
CONFIG, LOG, ROWS = "config.yaml", "log", "rows"

_START_SECONDS = 60.0
_POLL_SECONDS = 0.2


class Process(NamedTuple):
    name: str
    parent: int
    started: int
    """In clock ticks. It tells apart two processes that had the same id."""


def find_process(pid: int) -> Process | None:
    """None once it has ended."""
    try:
        status = Path(f"/proc/{pid}/stat").read_text(errors="replace")
    except OSError:
        return None
    name, _, rest = status.partition("(")[2].rpartition(")")
    fields = rest.split()
    return None if fields[0] == "Z" else Process(name, int(fields[1]), int(fields[19]))


def keep_alive(connection: socket.socket) -> None:
    """Has the kernel end the connection a minute after the peer's machine has gone silent."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # A driver may run where these have other names.
    if sys.platform == "linux":
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3)


class _StartError(Exception):
    """The cause, for the user."""


def _take_lease(settings: dict[str, Any]) -> socket.socket:
    host, port = settings["driver"]
    try:
        lease = socket.create_connection((host, port), _START_SECONDS)
        keep_alive(lease)
        lease.sendall(f"{settings['token']} {settings['name']}\n".encode())
        if lease.recv(1) == b"\n":
            return lease
        cause = "it refused"
    except OSError as failure:
        cause = failure.strerror or str(failure)
    raise _StartError(
        f"cannot reach the Pool in the driver at {host}:{port}: {cause}. If the Pool is open, "
        "give it a driver_port that executors can reach"
    )


def _wait_until_started(worker: "subprocess.Popen[bytes]", folder: Path) -> None:
    assert worker.stdout is not None
    with selectors.DefaultSelector() as selector:
        selector.register(worker.stdout, selectors.EVENT_READ)
        if selector.select(_START_SECONDS) and worker.stdout.readline():
            return
    log = (folder / LOG).read_text(errors="replace")
    cause = re.sub(r"\S*config\.yaml(:\d+)*: ", "", log.rpartition("insitu-worker: ")[2])
    raise _StartError(f"insitu-worker did not start: {cause.strip() or 'it gave no reason'}")


def _serve(lease: socket.socket, worker: "subprocess.Popen[bytes]", settings: Any) -> None:
    """Removes the hand-overs that the driver names, and returns when it is time to end."""
    assert worker.stdout is not None
    folder, unread = Path(settings["folder"]), b""
    with selectors.DefaultSelector() as selector, open(folder / LOG, "rb") as log:
        selector.register(lease, selectors.EVENT_READ)
        selector.register(worker.stdout, selectors.EVENT_READ)
        while (jvm := find_process(settings["jvm"])) and jvm.started == settings["jvm_started"]:
            events = selector.select(_POLL_SECONDS)
            # Spark copies this to the executor's log.
            with contextlib.suppress(OSError):
                os.write(2, log.read())
            for key, _ in events:
                data = os.read(key.fd, 4096)
                if not data:
                    return
                if key.fileobj is lease:
                    *names, unread = (unread + data).split(b"\n")
                    for name in filter(bytes.isalnum, names):
                        shutil.rmtree(folder / ROWS / name.decode(), ignore_errors=True)


def _report(outcome: str) -> None:
    # The task that asked may have been killed.
    with contextlib.suppress(OSError):
        os.write(1, f"{' '.join(outcome.split())}\n".encode())


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    folder = Path(settings["folder"])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    lease = worker = None
    try:
        lease = _take_lease(settings)
        with open(folder / LOG, "wb") as log:
            arguments = ["--config", str(folder / CONFIG), "--exit-with-parent", str(os.getpid())]
            worker = subprocess.Popen(
                [settings["program"], *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        _wait_until_started(worker, folder)
        _report(READY)
        _serve(lease, worker, settings)
    except (_StartError, OSError) as failure:
        _report(str(failure))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.close(settings["lock"])
        if worker is not None:
            # All that it holds is in the folder, and it has no one to drain to.
            worker.kill()
            worker.wait()
        # Under another name, a task that is still writing can add nothing to it.
        with contextlib.suppress(OSError):
            folder = folder.rename(folder.with_name(f"ended-{folder.name}"))
        shutil.rmtree(folder, ignore_errors=True)
        # The driver takes this to mean that nothing is left.
        if lease is not None:
            lease.close()


if __name__ == "__main__":
    main()
