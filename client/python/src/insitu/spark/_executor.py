"""In a Spark task: finds the pool worker of this executor, or starts it."""

import contextlib
import fcntl
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from insitu._addresses import Address
from insitu._connection import CONNECT_SECONDS
from insitu._programs import ProgramError, daemon_environment, locate
from insitu._tls import Identity, TlsError
from insitu.spark import _keeper


class ExecutorError(Exception):
    """The driver finds it by this name in Spark's report of the failure."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"in an executor on {socket.gethostname()}, {cause}")


@dataclass(frozen=True)
class WorkerSettings:
    """What a Pool's tasks know of it."""

    pool: str
    driver: tuple[str, int]
    token: str
    config: dict[str, Any]
    """The worker's configuration, but for its name and folders."""


def find_worker_program() -> str:
    try:
        return locate("insitu-worker", "name the archive's bin in spark.executorEnv.PATH")
    except ProgramError as failure:
        raise ExecutorError(str(failure)) from None


def local_directory() -> Path:
    """The executor's own, which Spark removes when the application ends."""
    first = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]
    return Path(first or tempfile.gettempdir()).resolve()


def worker_folder(settings: WorkerSettings) -> Path:
    """The folder of a running worker, which has the worker's name."""
    directory = local_directory()
    jvm, started = _find_jvm()
    prefix = f"spark-{settings.pool}-{jvm}-"
    with _locked(directory):
        for folder in directory.glob(f"{prefix}*"):
            if _has_keeper(folder):
                return folder
        # A worker that replaces a lost one has none of its files, so it has another name.
        folder = directory / f"{prefix}{secrets.token_hex(4)}"
        folder.mkdir(mode=0o700)
        try:
            _start(folder, settings, jvm, started)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return folder


def _find_jvm() -> tuple[int, int]:
    """Its id and its time of start."""
    pid = os.getppid()
    while process := _keeper.find_process(pid):
        if process.name == "java":
            return pid, process.started
        pid = process.parent
    raise ExecutorError("no process called java is among the Python worker's ancestors")


@contextlib.contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[int]:
    """The lock lasts while any process has the descriptor."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield descriptor
    finally:
        os.close(descriptor)


def _has_keeper(folder: Path) -> bool:
    try:
        with _locked(folder, fcntl.LOCK_NB):
            shutil.rmtree(folder, ignore_errors=True)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _check_coordinator(config: dict[str, Any]) -> None:
    """A worker would only dial again and again."""
    address = Address.parse(config["coordinator"])
    try:
        if "identity" in config:
            Identity(Path(config["identity"])).handshake(address, ["coordinator"], CONNECT_SECONDS)
        else:
            socket.create_connection(address, CONNECT_SECONDS).close()
    except (TlsError, OSError) as failure:
        raise ExecutorError(
            f"a worker cannot dial the coordinator at {address}: {failure}"
        ) from None


def _start(folder: Path, settings: WorkerSettings, jvm: int, jvm_started: int) -> None:
    program = find_worker_program()
    config = {**settings.config, "name": folder.name}
    if "identity" in config:
        # It may be relative to the executor's folder, into which Spark unpacks archives.
        config["identity"] = os.path.abspath(os.path.expanduser(config["identity"]))
    _check_coordinator(config)
    rows = folder / _keeper.ROWS
    rows.mkdir(mode=0o700)
    config["pool"] = {**config["pool"], "roots": [str(rows)], "spill": str(folder)}
    (folder / _keeper.CONFIG).write_bytes(os.fsencode(json.dumps(config, ensure_ascii=False)))
    with _locked(folder) as lock:
        keeper = subprocess.Popen(
            [sys.executable, "-S", _keeper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[lock],
            # The worker inherits it.
            env=daemon_environment(),
            text=True,
            # Spark signals its Python workers' whole group when it retires them.
            start_new_session=True,
        )
    threading.Thread(target=keeper.wait, daemon=True).start()
    assert keeper.stdin is not None
    assert keeper.stdout is not None
    with keeper.stdin, keeper.stdout:
        orders = {
            "name": folder.name,
            "folder": str(folder),
            "lock": lock,
            "program": program,
            "driver": settings.driver,
            "token": settings.token,
            "jvm": jvm,
            "jvm_started": jvm_started,
        }
        print(json.dumps(orders), file=keeper.stdin, flush=True)
        outcome = keeper.stdout.readline().strip()
    if outcome != _keeper.READY:
        raise ExecutorError(outcome or "the worker's keeper stopped; see the executor's log")
