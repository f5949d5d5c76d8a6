"""The SDK's exceptions, and how the protocol's status codes map to them."""

from collections.abc import Iterable

from grpc import StatusCode

from insitu._source import StackFrame, located, user_line
from insitu.v1 import error_pb2


class Error(Exception):
    """The base of every insitu error. `sites` names the sites at fault, if any.

    `stack` is where the op at fault was recorded, innermost call first. It is empty if the
    coordinator names no op.
    """

    __module__ = "insitu"

    def __init__(self, message: str, *, sites: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.sites = list(sites)
        self.stack: tuple[StackFrame, ...] = ()


class PlanError(Error):
    """The program is wrong: its types, its shapes, or an op that cannot be placed."""

    __module__ = "insitu"


class PolicyError(Error):
    """The policy of `sites` refused. `rule` names the check or the missing permission.

    It is "role" for a call that the role in the caller's certificate may not make.
    """

    __module__ = "insitu"

    def __init__(self, message: str, *, sites: Iterable[str] = (), rule: str = "") -> None:
        super().__init__(message, sites=sites)
        self.rule = rule


class DataError(Error):
    """The data is wrong: a bad file, a missing column, a singular matrix."""

    __module__ = "insitu"


class UnavailableError(Error):
    """A site or the coordinator is gone, a certificate was refused, or time ran out."""

    __module__ = "insitu"
    # Set if the daemon could not be reached, for a cause that may pass by itself.
    _is_outage = False


class NotFoundError(Error):
    """A daemon does not know a model, an upload or a job, as after its restart."""


class PartitionsLostError(UnavailableError):
    """A pool worker is gone, with rows that only it had."""


_CLASSES: dict[int, type[Error]] = {
    StatusCode.INVALID_ARGUMENT.value[0]: PlanError,
    StatusCode.FAILED_PRECONDITION.value[0]: DataError,
    StatusCode.UNAVAILABLE.value[0]: UnavailableError,
    StatusCode.UNAUTHENTICATED.value[0]: UnavailableError,
    StatusCode.DEADLINE_EXCEEDED.value[0]: UnavailableError,
    StatusCode.NOT_FOUND.value[0]: NotFoundError,
}


def error_from_code(code: int, message: str, sites: Iterable[str] = (), rule: str = "") -> Error:
    if code == StatusCode.PERMISSION_DENIED.value[0]:
        return PolicyError(message, sites=sites, rule=rule)
    if rule == "partitions_lost":
        return PartitionsLostError(message, sites=sites)
    return _CLASSES.get(code, Error)(message, sites=sites)


class RecordedAt(Exception):  # noqa: N818
    """The cause that makes a traceback show where an op was recorded. It is never raised."""

    __module__ = "insitu"


def with_stack(error: Error, stack: Iterable[StackFrame]) -> Error:
    error.stack = tuple(stack)
    shown, current = list(error.stack), list(user_line().stack)
    # The traceback itself has the outer calls.
    while len(shown) > 1 and current and shown[-1] == current.pop():
        shown.pop()
    lines = ["(most recent call last)"]
    for frame in reversed(shown):
        column = f", column {frame.column}" if frame.column else ""
        lines.append(f'  File "{frame.file}", line {frame.line}{column}, in {frame.function}')
        lines += [f"    {frame.code}"] if frame.code else []
    if shown:
        error.__cause__ = RecordedAt("\n".join(lines))
    return error


def plan_error(message: str) -> PlanError:
    """A mistake that the SDK sees for itself, at the user's current line."""
    return PlanError(located(message))


def to_error(error: error_pb2.Error, message: str | None = None) -> Error:
    """`message` stands in for the error's own."""
    stack = (StackFrame(at.file, at.line, at.column, at.function, at.code) for at in error.stack)
    made = error_from_code(error.code, message or error.message, error.sites, error.rule)
    return with_stack(made, stack)
