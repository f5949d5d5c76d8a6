"""A gRPC channel to one daemon, which turns failed calls into the SDK's errors."""

import ipaddress
import numbers
from collections.abc import Iterator
from typing import Any, Protocol, TypeVar, cast

import grpc

from insitu._errors import Error, UnavailableError, error_from_code, plan_error
from insitu._source import located

# The deadline of a call that involves no computation.
QUERY_SECONDS = 120.0
# The deadline of a computation when the user gives none. The coordinator's is the same.
DAY_SECONDS = 86_400.0
_CONNECT_SECONDS = 10.0

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    # A restarted daemon is found again soon, and at once by a new connection.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
)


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


class Channel:
    """Thread-safe. Every call blocks, for at most `seconds`."""

    def __init__(self, service: str, address: str, identity: object) -> None:
        """Connects to the insitu.v1 service of that name, or raises."""
        self._service = service
        self._peer = f"the {service.lower()} at {address}"
        self._closed = False
        if identity is not None:
            raise Error(located("identity= needs TLS, which this version of insitu lacks"))
        if not _is_loopback(address):
            raise UnavailableError(
                located(
                    f"cannot connect to {address!r}: without TLS, which this version of insitu "
                    "lacks, an address must be on loopback, such as 127.0.0.1:PORT"
                )
            )
        self._channel = grpc.insecure_channel(address, _OPTIONS)
        self._unary_methods: dict[str, grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {}
        try:
            self._call("/grpc.health.v1.Health/Check", b"", _CONNECT_SECONDS)
        except BaseException:
            self.close()
            raise

    def call(
        self, method: str, request: _Message, response: type[_Response], seconds: float
    ) -> _Response:
        reply = self._call(self._path(method), request.SerializeToString(), seconds)
        return _parse(response, reply)

    def stream(
        self, method: str, requests: Iterator[_Message], response: type[_Response], seconds: float
    ) -> Iterator[_Response]:
        """Serves any streaming method. Dropping the iterator cancels the call."""
        start: Any = self._channel.stream_stream(self._path(method))
        replies = start((request.SerializeToString() for request in requests), timeout=seconds)
        try:
            for reply in replies:
                yield _parse(response, reply)
        except grpc.RpcError as failure:
            raise self._error(failure) from None
        finally:
            replies.cancel()

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def _call(self, path: str, request: bytes, seconds: float) -> bytes:
        if path not in self._unary_methods:
            self._unary_methods[path] = self._channel.unary_unary(path)
        try:
            return self._unary_methods[path](request, timeout=seconds)
        except grpc.RpcError as failure:
            raise self._error(failure) from None

    def _path(self, method: str) -> str:
        if self._closed:
            raise UnavailableError(located(f"the connection to {self._peer} is closed"))
        return f"/insitu.v1.{self._service}/{method}"

    def _error(self, failure: grpc.RpcError) -> Error:
        call = cast("grpc.Call", failure)
        code, cause = call.code(), call.details()
        if code is grpc.StatusCode.UNAVAILABLE:
            cause = f"cannot reach {self._peer}: {cause}"
        elif code is grpc.StatusCode.DEADLINE_EXCEEDED:
            # Anything but gRPC's own words names a limit of the daemon's.
            detail = "" if cause.lower() == "deadline exceeded" else f": {cause}"
            cause = f"{self._peer} did not answer in time{detail}"
        elif code is grpc.StatusCode.UNIMPLEMENTED and not cause:
            cause = f"{self._peer} lacks this call; is that the address of another daemon?"
        return error_from_code(code.value[0], located(cause))


def _parse(response: type[_Response], reply: bytes) -> _Response:
    message = response()
    message.ParseFromString(reply)
    return message


def _is_loopback(address: str) -> bool:
    host, _, port = str(address).rpartition(":")
    if not port.isdigit():
        return False
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
