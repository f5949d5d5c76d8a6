"""Submits a session's jobs, and waits for them."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from insitu._deadline import Deadline
from insitu._debug_views import announce
from insitu._errors import (
    Error,
    NotFoundError,
    UnavailableError,
    plan_error,
    to_error,
)
from insitu._outages import through_outages
from insitu._rpc import QUERY_SECONDS, Channel, is_stopping
from insitu._source import located, user_line
from insitu._tensors import has_chunks
from insitu._uploads import Uploads
from insitu.v1 import coordinator_pb2 as pb
from insitu.v1 import error_pb2, value_pb2
from insitu.v1.procedure_pb2 import Progress
from insitu.v1.program_pb2 import DEVICE_CPU, DEVICE_GPU, DEVICE_UNSPECIFIED, Device, Program

# Makes a Python object of a result, taking the chunks that it announces.
Decoder: TypeAlias = Callable[[value_pb2.Value, Iterator[bytes]], Any]

# How long Submit waits for a job before the client turns to Watch.
_SUBMIT_WAIT_MS = 5000
FAREWELL_SECONDS = 2.0


class Jobs:
    """Thread-safe. A job that the caller stops waiting for, as on Ctrl-C, is cancelled."""

    def __init__(self, channel: Channel, session: str, uploads: Uploads) -> None:
        self._channel = channel
        self._session = session
        self._uploads = uploads
        self._job_numbers = itertools.count(1)

    def start(self, request: pb.SubmitRequest, deadline: Deadline) -> pb.JobStatus:
        """Returns once the job has paused or succeeded."""
        request.wait_ms = _SUBMIT_WAIT_MS
        with self._cancelled_on_error(request):
            status = self._submit(request, deadline)
            while status.state == pb.JOB_STATE_RUNNING and not status.HasField("pause"):
                status = self._submit(request, deadline)
        if status.state == pb.JOB_STATE_FAILED:
            raise program_error(status.error, request.program)
        return status

    def outcome(
        self,
        request: pb.SubmitRequest,
        status: pb.JobStatus,
        decoders: Iterable[Decoder],
        deadline: Deadline,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> tuple[list[Any], pb.RunReport]:
        """Waits for a job whose last known status is `status`."""
        with self._cancelled_on_error(request):
            ended = self._await(request, status, decoders, deadline, on_progress)
        return _unless_failed(request, *ended)

    def cancel(self, job: str) -> None:
        with contextlib.suppress(Error):
            request = pb.CancelRequest(session=self._session, job=job)
            self._channel.call("Cancel", request, pb.CancelResponse, FAREWELL_SECONDS)

    def run(
        self,
        request: pb.SubmitRequest,
        decoders: Iterable[Decoder],
        deadline: Deadline,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> tuple[list[Any], pb.RunReport]:
        request.wait_ms = 0 if on_progress else _SUBMIT_WAIT_MS

        def attempt() -> tuple[list[Any], pb.JobStatus]:
            with _never_repeating_write(request, UnavailableError):
                status = self._submit(request, deadline)
            with _never_repeating_write(request, UnavailableError, NotFoundError):
                return self._await(request, status, decoders, deadline, on_progress)

        with self._cancelled_on_error(request):
            ended = through_outages(self._channel, deadline, attempt)
        return _unless_failed(request, *ended)

    @contextlib.contextmanager
    def _cancelled_on_error(self, request: pb.SubmitRequest) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.cancel(request.job)
            raise

    def _await(
        self,
        request: pb.SubmitRequest,
        status: pb.JobStatus,
        decoders: Iterable[Decoder],
        deadline: Deadline,
        on_progress: Callable[[Progress], None] | None,
    ) -> tuple[list[Any], pb.JobStatus]:
        """The job's results, which are none if it failed, and its final status."""
        chunks: Iterator[bytes] = iter(())
        if status.state == pb.JOB_STATE_RUNNING or any(map(has_chunks, status.results)):
            status, chunks = self._watch(request.job, deadline, on_progress)
        if status.state != pb.JOB_STATE_SUCCEEDED:
            return [], status
        _check_knew_device(request, status.report)
        pairs = zip(decoders, status.results, strict=not request.HasField("procedure"))
        return [decode(value, chunks) for decode, value in pairs], status

    def _submit(self, request: pb.SubmitRequest, deadline: Deadline) -> pb.JobStatus:
        """The same request again waits for its job once more, or starts it if it was lost."""
        if not request.job:
            request.job = str(next(self._job_numbers))
            request.frees.extend(self._uploads.take_frees())
            request.model_frees.extend(self._uploads.take_model_frees())
        request.timeout_ms = deadline.job_ms()
        seconds = min(deadline.call_seconds(), QUERY_SECONDS)
        return self._channel.call("Submit", request, pb.SubmitResponse, seconds).status

    def _watch(
        self, job: str, deadline: Deadline, on_progress: Callable[[Progress], None] | None
    ) -> tuple[pb.JobStatus, Iterator[bytes]]:
        requests = iter([pb.WatchRequest(session=self._session, job=job)])
        events = self._channel.stream("Watch", requests, pb.WatchResponse, deadline.call_seconds())
        return final_status(events, on_progress)


@contextlib.contextmanager
def _never_repeating_write(request: pb.SubmitRequest, *losses: type[Error]) -> Iterator[None]:
    """A coordinator that died may have finished the folder first. One that refused has not."""
    try:
        yield
    except losses as error:
        if not request.program.sink.HasField("write_parquet") or is_stopping(error):
            raise
        raise UnavailableError(f"{error}\nLook at the folder before you write again.") from None


def final_status(
    events: Iterator[pb.WatchResponse], on_progress: Callable[[Progress], None] | None
) -> tuple[pb.JobStatus, Iterator[bytes]]:
    """Waits for it, and gives it with the chunks of its results."""
    for event in events:
        if event.status.state in (pb.JOB_STATE_SUCCEEDED, pb.JOB_STATE_FAILED):
            return event.status, (later.chunk for later in events)
        if event.status.HasField("pause"):
            announce(event.status.pause)
        elif on_progress is not None:
            on_progress(event.status.progress)
    raise Error(located("the coordinator stopped reporting before the job ended"))


def _unless_failed(
    request: pb.SubmitRequest, results: list[Any], status: pb.JobStatus
) -> tuple[list[Any], pb.RunReport]:
    if status.state != pb.JOB_STATE_SUCCEEDED:
        raise program_error(status.error, request.program)
    return results, status.report


def device_named(name: object) -> Device:
    if name is None:
        return DEVICE_UNSPECIFIED
    if not isinstance(name, str) or name not in ("cpu", "gpu"):
        raise plan_error(f'device is "cpu", "gpu" or None, not {name!r}')
    return DEVICE_GPU if name == "gpu" else DEVICE_CPU


def _check_knew_device(request: pb.SubmitRequest, report: pb.RunReport) -> None:
    """One that does says what ran on a GPU or warns, unless masks hide it."""
    has_answered = report.gpu or report.warnings or report.secure_aggregation
    if request.device == DEVICE_GPU and not has_answered:
        raise Error(located("the coordinator does not know `device`; upgrade it"))


def program_error(error: error_pb2.Error, program: Program) -> Error:
    """Adds the caller's line, where the message has none or only that of an earlier op."""
    message = error.message
    if not any(f"{os.path.basename(file)}:" in message for file in program.debug_info.files):
        message = located(message)
    elif f"{user_line()}:" not in message:
        message += f"\nThe result was asked for at {user_line()}."
    return to_error(error, message)
