"""A coordinator and its workers as real processes on loopback."""

from __future__ import annotations

import atexit
import os
import time
import weakref
from collections.abc import Mapping
from typing import Any

from insitu._coordinator import Coordinator
from insitu._daemon import START_SECONDS, Daemon
from insitu._errors import Error, UnavailableError
from insitu._rpc import Channel
from insitu._scratch import ScratchFolder
from insitu._session import Session
from insitu._source import located
from insitu._worker import WorkerClient, connect_worker

_POLL_SECONDS = 0.01


class LocalWorker:
    """One site's worker in a local cluster."""

    def __init__(self, name: str, daemon: Daemon, cluster: LocalCluster) -> None:
        self._name = name
        self._daemon = daemon
        self._cluster = cluster

    @property
    def address(self) -> str:
        return self._daemon.address

    @property
    def pid(self) -> int:
        return self._daemon.pid

    def connect(self) -> WorkerClient:
        return connect_worker(self.address)

    def log(self) -> str:
        """What the site's operator would see, such as the line at which a file is broken."""
        self._cluster._check_open()
        return self._daemon.log()

    def kill(self) -> None:
        """Ends the process with SIGKILL, and waits for that."""
        self._daemon.kill()

    def restart(self) -> None:
        """Starts a new process with the same port and models, and waits until it is online."""
        self._cluster._check_open()
        self._daemon.kill()
        self._daemon.start()
        self._daemon.wait_until_ready()
        self._cluster._wait_until_online({self._name})


class LocalCluster:
    """Get one from `local_cluster`. Its daemons stop on `close()`, and when this process ends."""

    __module__ = "insitu"

    def __init__(
        self,
        worker_configs: Mapping[str, Mapping[str, object]],
        coordinator_config: Mapping[str, object] | None = None,
    ) -> None:
        self.workers: dict[str, LocalWorker] = {}
        self._daemons: list[Daemon] = []
        self._connections: weakref.WeakSet[Coordinator] = weakref.WeakSet()
        self._owner_pid = os.getpid()
        self._scratch = ScratchFolder()
        atexit.register(self.close)
        try:
            for name, config in worker_configs.items():
                self._daemons.append(Daemon("insitu-worker", config, self._scratch.path, name))
                self.workers[name] = LocalWorker(name, self._daemons[-1], self)
            for daemon in self._daemons:
                daemon.wait_until_ready()
            addresses = {name: worker.address for name, worker in self.workers.items()}
            config = {**(coordinator_config or {}), "sites": addresses}
            self._coordinator = Daemon("insitu-coordinator", config, self._scratch.path)
            self._daemons.insert(0, self._coordinator)
            self._coordinator.wait_until_ready()
            self._wait_until_online(set(self.workers))
        except BaseException:
            self.close()
            raise

    @property
    def address(self) -> str:
        """The coordinator's "host:port"."""
        return self._coordinator.address

    def connect(self) -> Session:
        self._check_open()
        connection = Coordinator(Channel("Coordinator", self.address, None))
        self._connections.add(connection)
        return Session(connection)

    def close(self) -> None:
        # A forked child that exits must not stop its parent's daemons.
        if os.getpid() != self._owner_pid:
            return
        atexit.unregister(self.close)
        daemons, self._daemons = self._daemons, []
        try:
            for connection in list(self._connections):
                connection.close()
        finally:
            for daemon in daemons:
                daemon.terminate()
            for daemon in daemons:
                daemon.close()
            self._scratch.close()

    def __enter__(self) -> LocalCluster:  # noqa: PYI034
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if not self._daemons:
            raise UnavailableError(located("this cluster is closed"))

    def _wait_until_online(self, names: set[str]) -> None:
        deadline = time.monotonic() + START_SECONDS
        with self.connect() as session:
            while offline := {
                site.name: site.problem
                for site in session._coordinator.sites()
                if site.name in names and not site.online
            }:
                for name in offline:
                    self.workers[name]._daemon.check_running()
                if time.monotonic() > deadline:
                    causes = "; ".join(f"{name}: {problem}" for name, problem in offline.items())
                    raise UnavailableError(located(f"sites stay offline: {causes}"), sites=offline)
                time.sleep(_POLL_SECONDS)


def local_cluster(
    sites: Mapping[str, Mapping[str, Any]],
    *,
    pool: int = 0,
    policy: Mapping[str, Any] | None = None,
    tls: bool | None = None,
    threads: int | None = None,
    cache_mb: int | None = None,
    model_timeout_seconds: float | None = None,
    model_memory_mb: int | None = None,
) -> LocalCluster:
    """Starts a coordinator and one worker for each site, and waits until all are online.

    Args:
        sites: By site and then by dataset name, a file's path or the dataset's options.
        pool: The number of pool workers. This version has none.
        policy: Every site's policy block; by default {"mode": "aggregate"}.
        tls: This version has no TLS, so True is an error.
        threads: Each worker's threads; by default as many as the CPU limit allows.
        cache_mb: Each worker's budget for cached inputs.
        model_timeout_seconds: How long one call of a model may take, in any daemon.
        model_memory_mb: The memory of a process that runs models, in any daemon.
    """
    if tls:
        raise Error(located("tls=True is not available: this version of insitu has no TLS"))
    if pool:
        raise Error(located(f"pool={pool} is not available: this version of insitu has no pool"))
    if not isinstance(sites, Mapping):
        raise Error(located("sites must be a dict: {site: {dataset: path}}"))
    limits = _given(model_timeout_seconds=model_timeout_seconds, model_memory_mb=model_memory_mb)
    given = _given(policy=policy, threads=threads, cache_mb=cache_mb, **limits)
    return LocalCluster(
        {
            name: {"name": name, "datasets": _with_absolute_paths(name, datasets), **given}
            for name, datasets in sites.items()
        },
        limits,
    )


def _given(**options: object) -> dict[str, object]:
    return {key: value for key, value in options.items() if value is not None}


def _with_absolute_paths(site: object, datasets: object) -> dict[str, object]:
    """A worker reads paths as relative to its configuration, which is in a temporary folder."""
    if not isinstance(site, str):
        raise Error(located(f"a site's name is a str, not {site!r}"))
    if not isinstance(datasets, Mapping):
        raise Error(located(f"site {site} must be a dict: {{dataset: path}}"), sites=[site])
    resolved: dict[str, object] = {}
    for name, source in datasets.items():
        options = dict(source) if isinstance(source, Mapping) else {"path": source}
        path = options.get("path")
        if not isinstance(path, str | os.PathLike):
            raise Error(located(f"dataset {name} of site {site} needs a path"), sites=[site])
        resolved[name] = {**options, "path": os.path.join(os.getcwd(), os.path.expanduser(path))}
    return resolved
