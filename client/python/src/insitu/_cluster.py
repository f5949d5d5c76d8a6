"""A coordinator and its workers as real processes on loopback."""

from __future__ import annotations

import atexit
import os
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from insitu._addresses import Address, local_identities
from insitu._authority import Authority
from insitu._coordinator import Coordinator
from insitu._daemon import START_SECONDS, Daemon, find_program
from insitu._errors import Error, UnavailableError
from insitu._scratch import ScratchFolder
from insitu._session import Session, connect
from insitu._source import located
from insitu._worker import WorkerClient, connect_worker

_ANY_PORT = "127.0.0.1:0"
_COORDINATOR = ("coordinator", "coordinator")
_POLL_SECONDS = 0.01


class LocalWorker:
    """One site's worker in a local cluster."""

    def __init__(self, name: str, daemon: Daemon, cluster: LocalCluster) -> None:
        self._name = name
        self._daemon = daemon
        self._cluster = cluster

    @property
    def address(self) -> str | None:
        """None for a worker that dials out, and listens on nothing."""
        return self._daemon.address or None

    @property
    def config(self) -> Path:
        """Its configuration file, as `insitu approve` and `insitu audit` need it."""
        return Path(self._daemon.config_path)

    @property
    def pid(self) -> int:
        return self._daemon.pid

    def connect(self, analyst: str = "analyst") -> WorkerClient:
        """Goes through the coordinator to a worker that dials out."""
        identity = self._cluster._analyst_identity(analyst)
        if self.address is None:
            return connect_worker(self._cluster.address, identity=identity, site=self._name)
        return connect_worker(self.address, identity=identity)

    def log(self) -> str:
        """What the site's operator would see, such as the line at which a file is broken."""
        self._cluster._check_open()
        return self._daemon.log()

    def kill(self) -> None:
        """Ends the process with SIGKILL, and waits for that."""
        self._daemon.kill()

    def restart(self) -> None:
        """Starts a new process with the same port and state, and waits until it is online."""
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
        *,
        tls: bool = True,
        dial_out: bool = False,
    ) -> None:
        find_program("insitu-worker" if worker_configs else "insitu-coordinator")
        self._tls = tls
        self._ports: list[int] = []
        self.workers: dict[str, LocalWorker] = {}
        self._daemons: list[Daemon] = []
        self._connections: weakref.WeakSet[Coordinator] = weakref.WeakSet()
        self._owner_pid = os.getpid()
        self._scratch = ScratchFolder()
        self._authority = Authority(Path(self._scratch.path))
        atexit.register(self.close)
        try:
            others = [_COORDINATOR, ("analyst", "analyst")] if tls else []
            self._authority.issue([*((name, "site") for name in worker_configs), *others])
            if dial_out:
                sites = dict.fromkeys(worker_configs, "dials_in")
                self._start_coordinator(coordinator_config or {}, sites)
                self._start_workers(worker_configs, {"coordinator": self.address})
            else:
                self._start_workers(worker_configs, {"listen": _ANY_PORT})
                addresses = {name: worker.address for name, worker in self.workers.items()}
                self._start_coordinator(coordinator_config or {}, addresses)
            self._wait_until_online(set(self.workers))
        except BaseException:
            self.close()
            raise

    @property
    def address(self) -> str:
        """The coordinator's "host:port"."""
        return self._coordinator.address

    def connect(self, analyst: str = "analyst", *, secure_aggregation: bool = False) -> Session:
        """A session of that analyst. Without TLS, every caller is anonymous."""
        identity = self._analyst_identity(analyst)
        session = connect(self.address, identity=identity, secure_aggregation=secure_aggregation)
        self._connections.add(session._coordinator)
        return session

    def identity(self, name: str = "analyst", role: str = "analyst") -> Path:
        """The folder of a key and a certificate from the cluster's CA. It goes with the cluster."""
        self._check_open()
        return self._authority.issue([(name, role)])[0]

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
            while self._ports:
                local_identities.pop(self._ports.pop(), None)
            for daemon in daemons:
                daemon.terminate()
            for daemon in daemons:
                daemon.close()
            self._scratch.close()

    def __enter__(self) -> LocalCluster:  # noqa: PYI034
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _security(self, name: str, role: str) -> dict[str, object]:
        """Without TLS a site still has an identity, with which it signs for secure aggregation."""
        keys: dict[str, object] = {} if self._tls else {"plaintext": True}
        if self._tls or role == "site":
            keys["identity"] = self._authority.issue([(name, role)])[0]
        return keys

    def _start_workers(
        self, configs: Mapping[str, Mapping[str, object]], network: Mapping[str, object]
    ) -> None:
        for name, given in configs.items():
            config = {**given, **self._security(name, "site"), **network}
            self._daemons.append(Daemon("insitu-worker", config, self._scratch.path, name))
            self.workers[name] = LocalWorker(name, self._daemons[-1], self)
        for worker in self.workers.values():
            self._wait_until_ready(worker._daemon)

    def _start_coordinator(self, given: Mapping[str, object], sites: Mapping[str, object]) -> None:
        security = self._security(*_COORDINATOR)
        config = {**given, **security, "listen": _ANY_PORT, "sites": sites}
        self._coordinator = Daemon("insitu-coordinator", config, self._scratch.path)
        self._daemons.insert(0, self._coordinator)
        self._wait_until_ready(self._coordinator)

    def _wait_until_ready(self, daemon: Daemon) -> None:
        """From then on, this process can connect to the daemon without naming an identity."""
        daemon.wait_until_ready()
        if daemon.address:
            self._ports.append(Address.parse(daemon.address).port)
            local_identities[self._ports[-1]] = self._analyst_identity("analyst")

    def _analyst_identity(self, name: str) -> Path | None:
        self._check_open()
        return self.identity(name) if self._tls else None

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
    tls: bool | None = True,
    dial_out: bool = False,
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
        tls: Mutual TLS with throwaway certificates. False is plain text, for tools without any.
        dial_out: The workers connect to the coordinator, and listen on nothing.
        threads: Each worker's threads; by default as many as the CPU limit allows.
        cache_mb: Each worker's budget for cached inputs.
        model_timeout_seconds: How long one call of a model may take, in any daemon.
        model_memory_mb: The memory of a process that runs models, in any daemon.
    """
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
        tls=tls is None or bool(tls),
        dial_out=dial_out,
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
