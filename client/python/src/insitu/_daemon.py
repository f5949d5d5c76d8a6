"""One daemon as a child process, which cannot outlive this one."""

import contextlib
import datetime
import json
import os
import re
import selectors
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np

from insitu._errors import Error, UnavailableError
from insitu._programs import daemon_environment, find_program
from insitu._source import located

# A worker may read its files before it is ready.
START_SECONDS = 600.0
_STOP_SECONDS = 5.0


class Daemon:
    """Starting takes two calls, so that several daemons can start at once."""

    def __init__(
        self, program: str, config: Mapping[str, object], scratch: str, site: str | None = None
    ) -> None:
        """Starts the process. Call `wait_until_ready` next, and `close` in any case.

        It gets a folder in `scratch` for its configuration, beside which it keeps its state.
        """
        self._program = program
        self._path = find_program(program)
        self._config = dict(config)
        self._config_path = os.path.join(tempfile.mkdtemp(dir=scratch), "config.yaml")
        self._sites = [] if site is None else [site]
        self._title = program if site is None else f"site {site}"
        self.pool = cast("Mapping[str, Any]", config.get("pool", {}))
        if "pool" in config:
            self._title = f"pool worker {config['name']}"
        self._written = b""
        # Empty for a worker that listens on nothing.
        self.address = ""
        # It has no name, so nothing is left behind however this process ends.
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        try:
            self.start()
        except BaseException:
            self._log.close()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def config_path(self) -> str:
        return self._config_path

    def start(self) -> None:
        """Starts a new process on the same address, once the previous one has ended."""
        self._write_config()
        self._log_start = os.fstat(self._log.fileno()).st_size
        self._process = subprocess.Popen(
            [self._path, "--config", self._config_path, "--exit-with-parent", str(os.getpid())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=daemon_environment(),
            # A terminal's Ctrl-C then reaches Python alone, which cancels the job.
            start_new_session=True,
        )

    def wait_until_ready(self) -> None:
        stdout = self._process.stdout
        assert stdout is not None
        with selectors.DefaultSelector() as selector:
            selector.register(stdout, selectors.EVENT_READ)
            line = stdout.readline().decode() if selector.select(START_SECONDS) else ""
        ready = re.fullmatch(rf"{self._program} (?:listening on (.+)|dialling .+)\n", line)
        if ready is None:
            self.kill()
            raise Error(located(f"{self._title} did not start: {self._cause()}"), sites=self._sites)
        self.address = ready[1] or ""
        if self.address:
            self._config["listen"] = self.address
            self._write_config()

    def check_running(self) -> None:
        if self._process.poll() is not None:
            message = located(f"{self._title} has stopped: {self._cause()}")
            raise UnavailableError(message, sites=self._sites)

    def log(self, start: int = 0) -> str:
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), size - start, start).decode(errors="replace")

    def terminate(self) -> None:
        """Asks the process to finish its work and stop, without waiting."""
        self._process.terminate()

    def interrupt(self) -> None:
        """Asks the process to stop at once, without waiting."""
        self._process.send_signal(signal.SIGINT)

    def wait(self, seconds: float) -> bool:
        """Whether the process has ended within that time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._process.stdout is not None:
            self._process.stdout.close()

    def close(self) -> None:
        self.interrupt()
        self.wait(_STOP_SECONDS)
        self.kill()
        self._log.close()

    def _write_config(self) -> None:
        """Leaves the file alone unless there is news, since the user may have edited it."""
        text = os.fsencode(json.dumps(self._config, ensure_ascii=False, indent=2, default=_to_json))
        if text != self._written:
            with open(self._config_path, "wb") as file:
                file.write(text)
            self._written = text

    def _cause(self) -> str:
        log = self.log(self._log_start).strip()
        _, marker, message = log.rpartition(f"{self._program}: ")
        if not marker:
            return f"exit status {self._process.returncode}. {log}".strip()
        # The user never saw the configuration file.
        return re.sub(rf"{re.escape(self._config_path)}(:\d+)*: ", "", message)


def _to_json(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise Error(located(f"a configuration cannot hold a {type(value).__name__}"))
