"""A gRPC channel to one daemon, which turns failed calls into the SDK's errors."""

import numbers
import re
import threading
from collections.abc import Iterator
from typing import Any, Protocol, TypeVar, cast

import grpc
from grpc import StatusCode

from insitu._addresses import Address, Folder, choose_identity
from insitu._connection import CONNECT_SECONDS, PlainConnection, TlsConnection
from insitu._errors import Error, UnavailableError, error_from_code, plan_error
from insitu._source import located
from insitu._tls import NoAnswerError, TlsError

# The deadline of a call that involves no computation.
QUERY_SECONDS = 120.0
# The deadline of a computation when the user gives none. The coordinator's is the same.
DAY_SECONDS = 86_400.0

_HEALTH = "/grpc.health.v1.Health/Check"
_SERVER_ROLES = {"coordinator": ("coordinator",), "worker": ("site", "pool")}
_CONNECTION_CODES = (StatusCode.UNAVAILABLE, StatusCode.UNAUTHENTICATED)
# More requests than gRPC takes from a stream that finds no connection.
_REPLAYED_REQUESTS = 4


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802
    def ParseFromString(self, serialized: bytes, /) -> int: ...  # noqa: N802


_Response = TypeVar("_Response", bound=_Message)


def to_seconds(timeout: float | None) -> float:
    """The deadline for a user's `timeout`."""
    if timeout is None:
        return DAY_SECONDS
    if not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise plan_error(f"timeout must be a positive number of seconds, not {timeout!r}")
    return min(float(timeout), 365 * DAY_SECONDS)


def is_outage(error: UnavailableError) -> bool:
    return error._is_outage


def is_stopping(error: Error) -> bool:
    """Whether the coordinator itself turned the call away, as it does while it drains."""
    return "the coordinator is stopping" in str(error)


class Channel:
    """Thread-safe. Every call blocks, for at most `seconds` once it has a connection."""

    def __init__(
        self,
        service: str,
        address: str,
        identity: Folder | None,
        *,
        site: str | None = None,
        plaintext_beyond_loopback: bool = False,
    ) -> None:
        """Connects to the insitu.v1 service of that name, or raises.

        With `site`, the address is the coordinator's, which relays each call.
        """
        daemon = service.lower() if site is None else "coordinator"
        self._service = service
        self._peer = f"the {daemon} at {address}"
        self._sites = [] if site is None else [site]
        self._metadata = () if site is None else (_site_header(site),)
        self._closed = False
        self._unary_methods: dict[tuple[grpc.Channel, str], Any] = {}
        self.address = parsed = Address.parse(address)
        # None for plain text.
        self.identity = folder = choose_identity(parsed, identity)
        self._connection: PlainConnection | TlsConnection
        if folder is not None:
            try:
                self._connection = TlsConnection(parsed, _SERVER_ROLES[daemon], folder)
            except TlsError as failure:
                raise Error(located(f"the identity is of no use for TLS: {failure}")) from None
        elif parsed.is_loopback() or plaintext_beyond_loopback:
            self._connection = PlainConnection(parsed)
        else:
            raise UnavailableError(
                located(
                    f"cannot connect to {address!r} without TLS, as it is not on loopback: give "
                    "identity=FOLDER, or plaintext_beyond_loopback=True to send plain text"
                )
            )
        try:
            self._call(_HEALTH, b"", CONNECT_SECONDS, relayed=False)
        except BaseException:
            self.close()
            raise

    def call(
        self, method: str, request: _Message, response: type[_Response], seconds: float
    ) -> _Response:
        reply = self._call(self._path(method), request.SerializeToString(), seconds)
        return _parse(response, reply)

    def call_coordinator(
        self, method: str, request: _Message, response: type[_Response]
    ) -> _Response:
        """Asks the relaying coordinator itself."""
        path = f"/insitu.v1.Coordinator/{method}"
        reply = self._call(path, request.SerializeToString(), QUERY_SECONDS, relayed=False)
        return _parse(response, reply)

    def stream(
        self,
        method: str,
        requests: Iterator[_Message | bytes],
        response: type[_Response],
        seconds: float,
    ) -> Iterator[_Response]:
        """Serves any streaming method. Dropping the iterator cancels the call.

        A request may come serialised.
        """
        path, outgoing, may_repeat = self._path(method), _Requests(requests), True
        while True:
            channel = self._channel()
            start: Any = channel.stream_stream(path)
            replies = start(outgoing.send(), timeout=seconds, metadata=self._metadata)
            try:
                for reply in replies:
                    may_repeat = False
                    yield _parse(response, reply)
                return
            except grpc.RpcError as failure:
                if not (self._renewed(channel, failure) and may_repeat and outgoing.rewind()):
                    raise self._error(failure, relayed=True) from None
                may_repeat = False
            finally:
                replies.cancel()

    def is_back(self, seconds: float) -> bool:
        """Whether the daemon answers after an outage. Raises if waiting would not help."""
        self._check_open()
        try:
            self._call(_HEALTH, b"", seconds, relayed=False)
        except UnavailableError as error:
            if not is_outage(error):
                raise
            return False
        return True

    def close(self) -> None:
        self._closed = True
        self._connection.close()

    def _call(self, path: str, request: bytes, seconds: float, *, relayed: bool = True) -> bytes:
        metadata, may_repeat = self._metadata if relayed else (), True
        while True:
            channel = self._channel()
            if (channel, path) not in self._unary_methods:
                self._unary_methods[channel, path] = channel.unary_unary(path)
            try:
                method = self._unary_methods[channel, path]
                return cast("bytes", method(request, timeout=seconds, metadata=metadata))
            except grpc.RpcError as failure:
                if not (may_repeat and self._renewed(channel, failure)):
                    raise self._error(failure, relayed=relayed) from None
                may_repeat = False

    def _check_open(self) -> None:
        if self._closed:
            raise UnavailableError(located(f"the connection to {self._peer} is closed"))

    def _path(self, method: str) -> str:
        """A method of another service of the same daemon is "Service/Method"."""
        self._check_open()
        return f"/insitu.v1.{method}" if "/" in method else f"/insitu.v1.{self._service}/{method}"

    def _channel(self) -> grpc.Channel:
        try:
            return self._connection.channel()
        except TlsError as failure:
            raise self._unreachable(str(failure), isinstance(failure, NoAnswerError)) from None

    def _renewed(self, channel: grpc.Channel, failure: grpc.RpcError) -> bool:
        """Whether the call used a certificate, of either side, that has since been replaced."""
        if self._closed or cast("grpc.Call", failure).code() not in _CONNECTION_CODES:
            return False
        try:
            return self._connection.renew(channel)
        except TlsError as cause:
            if cast("grpc.Call", failure).code() is StatusCode.UNAUTHENTICATED:
                return False  # The daemon's own words say more.
            raise self._unreachable(str(cause), isinstance(cause, NoAnswerError)) from None

    def _error(self, failure: grpc.RpcError, *, relayed: bool) -> Error:
        call = cast("grpc.Call", failure)
        code, cause, rule = call.code(), call.details(), ""
        sites = self._sites if relayed else []
        if code is StatusCode.UNAVAILABLE and sites and self._answers():
            cause = f"{self._peer} cannot reach site {sites[0]}: {cause}"
        elif code is StatusCode.UNAVAILABLE and isinstance(self._connection, PlainConnection):
            if "Connection refused" in cause:
                return self._unreachable("nothing listens on that port", may_pass=True)
            cause = "it closed the connection" if "Socket closed" in cause else cause
            return self._unreachable(
                f"{cause}. If it uses TLS, give identity=FOLDER", may_pass=True
            )
        elif code in _CONNECTION_CODES:
            return self._unreachable(cause, code is StatusCode.UNAVAILABLE)
        elif code is StatusCode.DEADLINE_EXCEEDED:
            # Anything but gRPC's own words names a limit of the daemon's.
            detail = "" if cause.lower() == "deadline exceeded" else f": {cause}"
            cause = f"{f'site {sites[0]}' if sites else self._peer} did not answer in time{detail}"
        elif code is StatusCode.UNIMPLEMENTED and not cause:
            cause = f"{self._peer} lacks this call; is that the address of another daemon?"
        elif code is StatusCode.PERMISSION_DENIED:
            # The last, since the analyst's name comes before it.
            named = re.findall(r"\((analysts|expires)\)\.", cause)
            rule = named[-1] if named else "role" if "role" in cause else ""
        return error_from_code(code.value[0], located(cause), sites, rule)

    def _answers(self) -> bool:
        try:
            self._call(_HEALTH, b"", CONNECT_SECONDS, relayed=False)
        except Error:
            return False
        return True

    def _unreachable(self, cause: str, may_pass: bool) -> UnavailableError:
        cause = cause if cause.endswith((".", "?")) else f"{cause}."
        hint = "`insitu doctor` checks a connection step by step."
        error = UnavailableError(located(f"cannot reach {self._peer}: {cause} {hint}"))
        error._is_outage = may_pass
        return error


class _Requests:
    """A stream's requests, which gRPC takes on a thread of its own for each attempt."""

    def __init__(self, messages: Iterator[_Message | bytes]) -> None:
        self._messages = messages
        self._lock = threading.Lock()
        self._attempt = 0
        # None once there are too many to keep.
        self._taken: list[bytes] | None = []

    def send(self) -> Iterator[bytes]:
        return self._send(self._attempt, list(self._taken or ()))

    def rewind(self) -> bool:
        """Ends the current attempt. Returns whether `send` can give everything again."""
        with self._lock:
            self._attempt += 1
            return self._taken is not None

    def _send(self, attempt: int, taken: list[bytes]) -> Iterator[bytes]:
        yield from taken
        while True:
            with self._lock:
                message = next(self._messages, None) if attempt == self._attempt else None
                if message is None:
                    return
                data = message if isinstance(message, bytes) else message.SerializeToString()
                if self._taken is not None and len(self._taken) < _REPLAYED_REQUESTS:
                    self._taken.append(data)
                else:
                    self._taken = None
            yield data


def _site_header(site: str) -> tuple[str, str | bytes]:
    if site.isascii() and site.isprintable() and site == site.strip():
        return "insitu-site", site
    return "insitu-site-bin", site.encode()


def _parse(response: type[_Response], reply: bytes) -> _Response:
    message = response()
    message.ParseFromString(reply)
    return message
