"""Proxies for tests. They listen on loopback, and forward to nothing else."""

import base64
import contextlib
import select
import socket
import socketserver
import threading

LOOPBACK_NAMES = ("127.0.0.1", "localhost")


class ConnectProxy:
    """Use it in a `with` block. Its attributes may be changed while it runs.

    credentials: the "user:password" that it demands, or None.
    idle_seconds: it cuts a tunnel that has carried nothing for so long.
    refusal: an HTTP status with which it answers every request.
    """

    def __init__(self, credentials=None, *, idle_seconds=None, refusal=None):
        self.credentials = credentials
        self.idle_seconds = idle_seconds
        self.refusal = refusal
        self.answers = []  # (HOST:PORT, HTTP status) for each request.
        self.cuts = 0
        self.bytes_up = 0  # From the proxy's clients.
        self._cut_after = None
        self._lock = threading.Lock()
        self._tunnels = {}  # Whether each is frozen, by its client's socket.
        self._closing = False
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._handle)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,))
        self.address = f"127.0.0.1:{self._server.server_address[1]}"

    def url(self, credentials=None):
        return f"http://{credentials}@{self.address}" if credentials else f"http://{self.address}"

    def cut(self):
        """Closes the tunnels that are open now."""
        with self._lock:
            for client in self._tunnels:
                self.cuts += 1
                with contextlib.suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)

    def cut_after(self, count):
        """Cuts one tunnel, once `count` more bytes have come down to the proxy's clients."""
        self._cut_after = count

    def freeze(self):
        """The tunnels that are open now drop all they get, and tell neither end of a close."""
        with self._lock:
            self._tunnels = dict.fromkeys(self._tunnels, True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._closing = True
        self._server.shutdown()
        self.cut()
        self._server.server_close()
        self._thread.join()

    def _handle(self, client, *_):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self._lock:
            self._tunnels[client] = False
        try:
            with contextlib.suppress(OSError), socket.socket() as server:
                if self._answer(client, server):
                    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._forward(client, server)
        finally:
            with self._lock:
                del self._tunnels[client]

    def _answer(self, client, server):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if self._closing or not (byte := client.recv(1)):
                return False
            head += byte
        request, *lines = head.decode("latin-1").strip().split("\r\n")
        headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
        method, target, _ = request.split(" ")
        host, _, port = target.rpartition(":")
        if self.refusal:
            status = self.refusal
        elif self.credentials and headers.get("proxy-authorization") != self._authorization():
            status = 407
        elif method != "CONNECT" or host not in LOOPBACK_NAMES:
            status = 403
        else:
            status = 502 if server.connect_ex(("127.0.0.1", int(port))) else 200
        self.answers.append((target, status))
        client.sendall(f"HTTP/1.1 {status} Test\r\n\r\n".encode())
        return status == 200

    def _authorization(self):
        return "Basic " + base64.b64encode(self.credentials.encode()).decode()

    def _forward(self, client, server):
        sources = [client, server]
        while sources and not self._closing:
            ready, _, _ = select.select(sources, [], [], self.idle_seconds or 0.1)
            if not ready and self.idle_seconds:
                self.cuts += 1
                return
            for source in ready:
                try:
                    data = source.recv(1 << 16)
                except ConnectionError:
                    data = b""
                if self._tunnels[client]:
                    if not data:
                        sources.remove(source)
                elif not data or (source is server and self._is_time_to_cut(len(data))):
                    return
                elif source is server:
                    client.sendall(data)
                else:
                    self.bytes_up += len(data)
                    server.sendall(data)

    def _is_time_to_cut(self, count):
        with self._lock:
            if self._cut_after is None:
                return False
            self._cut_after -= count
            if self._cut_after >= 0:
                return False
            self._cut_after = None
            self.cuts += 1
            return True


class PortForwarder(ConnectProxy):
    """Takes every connection to one port of this machine, without a request."""

    def __init__(self, address):
        super().__init__()
        self._port = int(address.rpartition(":")[2])

    def _answer(self, _client, server):
        return server.connect_ex(("127.0.0.1", self._port)) == 0
