"""A coordinator and its workers as real processes on loopback."""

from __future__ import annotations

import atexit
import itertools
import os
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from insitu._addresses import Address, local_identities
from insitu._authority import Authority
from insitu._coordinator import Coordinator
from insitu._daemon import START_SECONDS, Daemon
from insitu._errors import Error, UnavailableError
from insitu._programs import find_program
from insitu._scratch import ScratchFolder
from insitu._session import Session, connect
from insitu._source import located
from insitu._worker import WorkerClient, connect_worker
from insitu.v1.coordinator_pb2 import ListSitesResponse

_ANY_PORT = "127.0.0.1:0"
_COORDINATOR = ("coordinator", "coordinator")
_POLL_SECONDS = 0.01
_DRAIN_SECONDS = 600.0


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


class LocalPoolWorker(LocalWorker):
    """A pool worker in a local cluster."""

    def connect(self, analyst: str = "analyst") -> WorkerClient:
        if self.address is None:
            raise UnavailableError(located(f"with dial_out, {self._name} listens on nothing"))
        return super().connect(analyst)

    def drain(self) -> None:
        """Has it finish its tasks and leave the pool, and waits until its process has ended."""
        self._daemon.terminate()
        if not self._daemon.wait(_DRAIN_SECONDS):
            raise UnavailableError(located(f"{self._name} is still draining"))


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
        pool: int = 0,
        pool_config: Mapping[str, Any] | None = None,
    ) -> None:
        find_program("insitu-worker" if worker_configs or pool else "insitu-coordinator")
        self._tls = tls
        self._dial_out = dial_out
        self._pool_config: dict[str, Any] = {"pool": {}, **(pool_config or {})}
        self._ports: list[int] = []
        self.workers: dict[str, LocalWorker] = {}
        self._daemons: list[Daemon] = []
        self._connections: weakref.WeakSet[Coordinator] = weakref.WeakSet()
        self._owner_pid = os.getpid()
        # It holds keys, which the pool should not serve as files.
        roots = self._pool_config["pool"].get("roots", []) if pool else []
        self._scratch = ScratchFolder(outside=[root["path"] for root in roots])
        spill = {"spill": self._scratch.path} if pool else {}
        coordinator_config = {**spill, **(coordinator_config or {})}
        self._authority = Authority(Path(self._scratch.path))
        atexit.register(self.close)
        try:
            others = [_COORDINATOR, ("analyst", "analyst")] if tls else []
            self._authority.issue([*((name, "site") for name in worker_configs), *others])
            if dial_out:
                sites = dict.fromkeys(worker_configs, "dials_in")
                self._start_coordinator(coordinator_config, sites)
                self._start_workers(worker_configs, {"coordinator": self.address})
            else:
                self._start_workers(worker_configs, {"listen": _ANY_PORT})
                addresses = {name: worker.address for name, worker in self.workers.items()}
                self._start_coordinator(coordinator_config, addresses)
            self._start_pool_workers(self._new_pool_names(pool), self._pool_config)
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

    def add_pool_worker(
        self, name: str | None = None, *, threads: int | None = None, **pool: object
    ) -> LocalPoolWorker:
        """Starts one more pool worker, and waits until it is online.

        It is configured as the others, but for `threads` and the given keys of its `pool` block.
        """
        self._check_open()
        name = self._new_pool_names(1)[0] if name is None else name
        if name in self.workers:
            raise Error(located(f"the cluster has a worker named {name} already"))
        config = {**self._pool_config, "pool": {**self._pool_config["pool"], **pool}}
        if threads is not None:
            config["threads"] = threads
        try:
            (worker,) = self._start_pool_workers([name], config)
            self._wait_until_online({name})
        except BaseException:
            if name in self.workers:
                self.workers.pop(name).kill()
            raise
        return worker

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
                daemon.interrupt()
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

    def _new_pool_names(self, count: int) -> list[str]:
        names = (f"pool-{number}" for number in itertools.count())
        return list(itertools.islice((name for name in names if name not in self.workers), count))

    def _start_pool_workers(
        self, names: list[str], given: Mapping[str, Any]
    ) -> list[LocalPoolWorker]:
        if self._tls:
            self._authority.issue([(name, "pool") for name in names])
        network = {"coordinator": self.address, **({} if self._dial_out else {"listen": _ANY_PORT})}
        pool = {"spill": self._scratch.path, **given["pool"]}
        workers = []
        for name in names:
            config = {**given, "name": name, "pool": pool, **self._security(name, "pool")}
            self._daemons.append(Daemon("insitu-worker", config | network, self._scratch.path))
            workers.append(LocalPoolWorker(name, self._daemons[-1], self))
            self.workers[name] = workers[-1]
        for worker in workers:
            self._wait_until_ready(worker._daemon)
        return workers

    def _start_coordinator(self, given: Mapping[str, object], sites: Mapping[str, object]) -> None:
        security = self._security(*_COORDINATOR)
        config = {"http": False, **given, **security, "listen": _ANY_PORT, "sites": sites}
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
        # A private pool worker is listed for its own analyst alone.
        owners = [self.workers[name]._daemon.pool.get("only_for") for name in names]
        with self.connect(next(filter(None, owners), "analyst")) as session:
            while offline := _offline(session._coordinator.members(), names):
                for name in offline:
                    self.workers[name]._daemon.check_running()
                if time.monotonic() > deadline:
                    causes = "; ".join(f"{name}: {problem}" for name, problem in offline.items())
                    raise UnavailableError(
                        located(f"workers stay offline: {causes}"), sites=offline
                    )
                time.sleep(_POLL_SECONDS)


def _offline(members: ListSitesResponse, names: set[str]) -> dict[str, str]:
    """Those of the workers that are not online, each with the cause."""
    online = {site.name for site in members.sites if site.online}
    online |= {worker.name for worker in members.pool if not worker.draining}
    causes = {site.name: site.problem for site in members.sites}
    return {name: causes.get(name, "it has not joined the pool") for name in sorted(names - online)}
