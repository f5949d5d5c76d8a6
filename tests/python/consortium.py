"""Daemons that a test configures and starts one by one, and streams with which it plays one."""

import contextlib
import queue
import shutil

import grpc

import insitu
import link_pb2 as link
from cli_support import cli
from insitu._authority import Authority
from insitu._daemon import Daemon
from support import raw_channel, wait_until

ANY_PORT = "127.0.0.1:0"


class _Owner(contextlib.ExitStack):
    """Its daemons stop at the end of the `with` block."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def _start(self, program, config):
        daemon = Daemon(program, config, str(self.folder))
        self.callback(daemon.close)
        self.callback(daemon.interrupt)
        daemon.wait_until_ready()
        return daemon


class Daemons(_Owner):
    """Daemons with just the keys that a test gives."""

    def coordinator(self, **keys):
        return self._start("insitu-coordinator", {"listen": ANY_PORT, **keys})

    def worker(self, name="north", **keys):
        listen = {} if "coordinator" in keys else {"listen": ANY_PORT}
        return self._start("insitu-worker", {"name": name, **listen, **keys})


class Consortium(_Owner):
    """Daemons with identities from one CA. Its channels close with them."""

    def __init__(self, folder, *, tls=True):
        super().__init__(folder)
        self.tls = tls
        self.authority = Authority(folder)
        self.coordinator = None

    def identity(self, name="analyst", role="analyst"):
        return self.authority.issue([(name, role)])[0] if self.tls else None

    def start_coordinator(self, sites, **keys):
        config = {"listen": ANY_PORT, "sites": sites, **self._security("hub", "coordinator")}
        self.coordinator = self._start("insitu-coordinator", config | keys)
        self.session = self.enter_context(
            insitu.connect(self.coordinator.address, identity=self.identity())
        )
        return self.coordinator

    def start_worker(self, name, datasets=None, **keys):
        """It dials the coordinator, unless `keys` has `listen`."""
        config = {"name": name, "datasets": datasets or {}, **self._security(name, "site")}
        if "listen" not in keys:
            config["coordinator"] = self.coordinator.address
        return self._start("insitu-worker", config | keys)

    def start_pool_worker(self, name, **keys):
        config = {"name": name, "pool": {}, "coordinator": self.coordinator.address}
        return self._start("insitu-worker", config | self._security("pool", "pool") | keys)

    def site(self, name):
        return {site.name: site for site in self.session._coordinator.sites()}[name]

    def wait_until_online(self, *names):
        wait_until(lambda: all(self.site(name).online for name in names))

    def wait_for_problem(self, name, words):
        wait_until(lambda: words in self.site(name).problem)

    def channel(self, name="analyst", role="analyst", address=None):
        address = address or self.coordinator.address
        return self.enter_context(raw_channel(address, self.identity(name, role)))

    def stream(self, channel, method, **options):
        return self.enter_context(contextlib.closing(LinkStream(channel, method, **options)))

    def revoke(self, name, *, at):
        """Gives the new list to the identity folder `at` alone."""
        cli("pki", "revoke", "--ca", self.authority.folder, "--name", name)
        shutil.copy(self.authority.folder / "crl.pem", at / "crl.new")
        (at / "crl.new").rename(at / "crl.pem")

    def _security(self, name, role):
        return {"identity": self.identity(name, role)} if self.tls else {"plaintext": True}


class LinkStream:
    """A call of insitu.v1.Link's Open or Relay."""

    def __init__(self, channel, method, metadata=()):
        self._kind = {"Open": link.LinkMessage, "Relay": link.RelayFrame}[method]
        self._outbox = queue.SimpleQueue()
        start = channel.stream_stream(
            f"/insitu.v1.Link/{method}", self._kind.SerializeToString, self._kind.FromString
        )
        self.call = start(iter(self._outbox.get, None), timeout=60, metadata=metadata)

    def send(self, **fields):
        self._outbox.put(self._kind(**fields))
        return self

    def register(self, name, protocol_version=1):
        return self.send(registration={"name": name, "protocol_version": protocol_version})

    def half_close(self):
        self._outbox.put(None)
        return self

    def receive(self, body):
        """The next message with that body."""
        return getattr(next(each for each in self.call if each.HasField(body)), body)

    def outcome(self):
        """Waits for the end, and returns the code and the message."""
        with contextlib.suppress(grpc.RpcError):
            list(self.call)
        return self.call.code(), self.call.details()

    def close(self):
        self.half_close()
        self.call.cancel()


def restart(daemon):
    daemon.kill()
    daemon.start()
    daemon.wait_until_ready()
