"""The driver's end of the connections by which a Pool's workers live.

Spark cannot be told to run a task on every executor, so each worker's keeper dials the driver, and
ends when its connection does. It sends a line with the Pool's token and the worker's name. The
driver answers with an empty line, and later with the name of each hand-over to remove.
"""

import contextlib
import hmac
import os
import secrets
import socket
import socketserver
import threading

from insitu._errors import Error
from insitu._source import located
from insitu.spark._keeper import keep_alive

_GREETING_SECONDS = 10.0
_GREETING_BYTES = 256
_CLOSE_SECONDS = 30.0
_POLL_SECONDS = 0.05


class Leases(socketserver.ThreadingTCPServer):
    """Thread-safe. Listens from the start; call `close`."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, host: str, port: int) -> None:
        self.token = secrets.token_hex(16)
        self._changed = threading.Condition()
        self._keepers: dict[str, socket.socket] = {}
        self.is_closed = False
        # A forked child that exits must not end its parent's workers, nor remove their files.
        self._owner_pid = os.getpid()
        try:
            self.address_family = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0][0]
            super().__init__((host, port), socketserver.BaseRequestHandler)
        except (OSError, OverflowError) as failure:
            raise Error(located(f"the Pool cannot listen on {host}:{port}: {failure}")) from None
        self.port: int = self.socket.getsockname()[1]
        self._thread = threading.Thread(
            target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True
        )
        self._thread.start()

    def workers(self) -> set[str]:
        """The names of those that are running."""
        with self._changed:
            return set(self._keepers)

    def drop(self, handover: str) -> None:
        """Has every executor remove those files. Never blocks, so a finalizer may call it."""
        if os.getpid() != self._owner_pid:
            return
        for keeper in self._keepers.copy().values():
            with contextlib.suppress(OSError):
                keeper.send(f"{handover}\n".encode(), socket.MSG_DONTWAIT)

    def close(self) -> set[str]:
        """Waits for the workers and their files to go. Returns those that have not said so."""
        if os.getpid() != self._owner_pid:
            return set()
        self.shutdown()
        self._thread.join()
        self.server_close()
        with self._changed:
            self.is_closed = True
            self._shut(socket.SHUT_WR)
            self._changed.wait_for(lambda: not self._keepers, _CLOSE_SECONDS)
            self._shut(socket.SHUT_RDWR)
            return set(self._keepers)

    def finish_request(self, request: object, _address: object) -> None:
        assert isinstance(request, socket.socket)
        with contextlib.suppress(OSError):
            request.settimeout(_GREETING_SECONDS)
            with request.makefile("rb") as lines:
                token, _, name = lines.readline(_GREETING_BYTES).strip().partition(b" ")
            if hmac.compare_digest(token, self.token.encode()):
                self._hold(name.decode(errors="replace"), request)

    def _hold(self, name: str, keeper: socket.socket) -> None:
        keeper.settimeout(None)
        keep_alive(keeper)
        with self._changed:
            if self.is_closed:
                return
            keeper.sendall(b"\n")
            self._keepers[name] = keeper
        try:
            keeper.recv(1)
        finally:
            with self._changed:
                self._keepers.pop(name, None)
                self._changed.notify_all()

    def _shut(self, how: int) -> None:
        for keeper in self._keepers.values():
            with contextlib.suppress(OSError):
                keeper.shutdown(how)
