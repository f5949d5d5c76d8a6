"""The gRPC channel to one daemon, which is made anew when either side's certificate changes."""

import threading
import time
from collections.abc import Collection
from pathlib import Path

import grpc

from insitu._addresses import Address
from insitu._source import warn
from insitu._tls import Identity, NoAnswerError, ServerCertificate, TlsError, stamp

CONNECT_SECONDS = 10.0
# How often the identity's folder is looked at.
_RELOAD_SECONDS = 1.0

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    # A restarted daemon is found again soon, and at once by a new connection.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # Or a call would wait out its timeout for a daemon whose machine has vanished.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
)


class PlainConnection:
    def __init__(self, address: Address) -> None:
        self._channel = grpc.insecure_channel(_target(address), _OPTIONS)

    def channel(self) -> grpc.Channel:
        return self._channel

    def renew(self, _failed: grpc.Channel) -> bool:
        return False

    def close(self) -> None:
        self._channel.close()


class TlsConnection:
    """Thread-safe. Any method but `close` may block for a handshake, and raise TlsError."""

    def __init__(self, address: Address, roles: Collection[str], folder: Path) -> None:
        self._address = address
        self._roles = roles
        self._folder = folder
        self._lock = threading.Lock()
        self._stamp = stamp(folder)
        self._identity = Identity(folder)
        self._next_reload = time.monotonic() + _RELOAD_SECONDS
        # The last is in use. Calls may still be running on the others.
        self._channels: list[grpc.Channel] = []
        self._pinned: tuple[Identity, ServerCertificate] | None = None

    def channel(self) -> grpc.Channel:
        with self._lock:
            if time.monotonic() >= self._next_reload:
                self._reload()
            identity, server = self._pinned or (None, None)
            if identity is not self._identity or server is None or server.expires < time.time():
                self._pin()
            return self._channels[-1]

    def renew(self, failed: grpc.Channel) -> bool:
        """After a lost or refused connection: whether another certificate is now in play."""
        with self._lock:
            self._reload()
            self._pin()
            return self._channels[-1] is not failed

    def close(self) -> None:
        for channel in list(self._channels):
            channel.close()

    def _reload(self) -> None:
        self._next_reload = time.monotonic() + _RELOAD_SECONDS
        before, self._stamp = self._stamp, stamp(self._folder)
        # A local cluster takes its folders with it, and its sessions have their own error.
        if self._stamp != before and any(self._stamp):
            try:
                self._identity = Identity(self._folder, self._identity)
            except TlsError as failure:
                warn(f"the identity stays as it was before its files changed: {failure}")

    def _handshake(self) -> ServerCertificate:
        try:
            return self._identity.handshake(self._address, self._roles, CONNECT_SECONDS)
        except TlsError as failure:
            if self._pinned is None or isinstance(failure, NoAnswerError):
                raise
        # A daemon that dies at the end of a handshake looks like one that refuses us, but once.
        return self._identity.handshake(self._address, self._roles, CONNECT_SECONDS)

    def _pin(self) -> None:
        server = self._handshake()
        if self._pinned != (self._identity, server):
            credentials = self._identity.credentials(server)
            options = (*_OPTIONS, ("grpc.ssl_target_name_override", server.host))
            self._channels.append(grpc.secure_channel(_target(self._address), credentials, options))
            self._pinned = (self._identity, server)


def _target(address: Address) -> str:
    """With a scheme, or gRPC would take a host called `unix` for one."""
    return f"dns:///{address}"
