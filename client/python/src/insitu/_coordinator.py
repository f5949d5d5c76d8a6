"""The client's side of the Coordinator service: one session's jobs and plans."""

import contextlib
import itertools
import math
import os
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from insitu._errors import Error, NotFoundError, error_from_code
from insitu._graph import ModelFile, Node, write_program
from insitu._rpc import QUERY_SECONDS, Channel, to_seconds
from insitu._source import located, user_line, warn
from insitu._tensors import has_chunks
from insitu._uploads import Uploads
from insitu.v1 import coordinator_pb2 as pb
from insitu.v1 import error_pb2, program_pb2, value_pb2

# Makes a Python object of a result, taking the chunks that it announces.
Decoder: TypeAlias = Callable[[value_pb2.Value, Iterator[bytes]], Any]

# How long Submit waits for a job before the client turns to Watch.
_SUBMIT_WAIT_MS = 5000
# How long a call outlasts its job, so that the coordinator can say which site was late.
_GRACE_SECONDS = 5.0
_FAREWELL_SECONDS = 2.0

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Run:
    """What one computation took."""

    rounds: int
    """Round trips to workers."""
    sites: list[str]
    """The sites that contributed."""
    rows: dict[str, int | None]
    """By site, the most rows that any one of its results covered, secure aggregates aside.

    None where secure aggregation hides the count.
    """
    bytes_released: dict[str, int]
    """By site, the size of the values that left it."""
    model_bytes_sent: dict[str, int]
    """By site, the size of the models that it did not have yet."""
    total_rows: int = 0
    """The most rows, of all sites together, that any one result covered."""
    secure_aggregation: bool = False
    """Whether some results were pooled by secure aggregation."""


class _Deadline:
    def __init__(self, timeout: float | None) -> None:
        self._is_given = timeout is not None
        self._end = time.monotonic() + to_seconds(timeout)

    def job_ms(self) -> int:
        return max(1, math.ceil((self._end - time.monotonic()) * 1000)) if self._is_given else 0

    def call_seconds(self) -> float:
        return max(0.0, self._end - time.monotonic()) + _GRACE_SECONDS


class Coordinator:
    """Thread-safe. Every method blocks."""

    def __init__(self, channel: Channel, *, secure_aggregation: bool = False) -> None:
        self._channel = channel
        self._secure_aggregation = secure_aggregation
        self._session = uuid.uuid4().hex
        # Also runs at exit, and once neither the session nor any of its values is in use.
        self._finalizer = weakref.finalize(self, _close, channel, self._session, os.getpid())
        self._job_numbers = itertools.count(1)
        self._uploads = Uploads(channel, self._session)
        self.last_run: Run | None = None

    def run(
        self, outputs: Sequence[Node], decoders: Sequence[Decoder], timeout: float | None
    ) -> list[Any]:
        self.last_run = None
        deadline = _Deadline(timeout)
        results, report = self._with_uploads(lambda: self._run_job(outputs, decoders, deadline))
        no_rows = None if report.secure_aggregation else 0
        self.last_run = Run(
            rounds=report.rounds,
            sites=[site.name for site in report.sites],
            rows={site.name: site.rows or no_rows for site in report.sites},
            bytes_released={site.name: site.bytes_released for site in report.sites},
            model_bytes_sent={site.name: site.model_bytes_sent for site in report.sites},
            total_rows=report.total_rows,
            secure_aggregation=report.secure_aggregation,
        )
        for warning in report.warnings:
            warn(warning)
        return results

    def explain(self, output: Node, *, types_only: bool) -> pb.ExplainResponse:
        def ask() -> pb.ExplainResponse:
            request = pb.ExplainRequest(session=self._session, types_only=types_only)
            self._write([output], request.program, _Deadline(None))
            response = self._channel.call("Explain", request, pb.ExplainResponse, QUERY_SECONDS)
            if response.HasField("error"):
                raise _program_error(response.error, request.program)
            return response

        return self._with_uploads(ask)

    def load_model(self, data: bytes) -> ModelFile:
        return self._uploads.load_model(data, _Deadline(None).call_seconds())

    def sites(self) -> Sequence[pb.Site]:
        request = pb.ListSitesRequest()
        return self._channel.call("ListSites", request, pb.ListSitesResponse, QUERY_SECONDS).sites

    def close(self) -> None:
        self._finalizer()

    def _with_uploads(self, attempt: Callable[[], _Result]) -> _Result:
        """Tries once more, with fresh uploads, if the coordinator has lost the session."""
        with contextlib.suppress(NotFoundError):
            return attempt()
        self._uploads.forget()
        return attempt()

    def _write(
        self, outputs: Sequence[Node], program: program_pb2.Program, deadline: _Deadline
    ) -> None:
        program.secure_aggregation = self._secure_aggregation
        constants, models = write_program(outputs, program)
        self._uploads.write_models(models, program, deadline.call_seconds)
        self._uploads.write_constants(constants, program, deadline.call_seconds)

    def _run_job(
        self, outputs: Sequence[Node], decoders: Sequence[Decoder], deadline: _Deadline
    ) -> tuple[list[Any], pb.RunReport]:
        job = str(next(self._job_numbers))
        request = pb.SubmitRequest(session=self._session, job=job, wait_ms=_SUBMIT_WAIT_MS)
        self._write(outputs, request.program, deadline)
        request.timeout_ms = deadline.job_ms()
        request.frees.extend(self._uploads.take_frees())
        request.model_frees.extend(self._uploads.take_model_frees())
        try:
            seconds = min(deadline.call_seconds(), QUERY_SECONDS)
            status = self._channel.call("Submit", request, pb.SubmitResponse, seconds).status
            chunks: Iterator[bytes] = iter(())
            if status.state == pb.JOB_STATE_RUNNING or any(map(has_chunks, status.results)):
                status, chunks = self._watch(job, deadline)
            if status.state == pb.JOB_STATE_SUCCEEDED:
                pairs = zip(decoders, status.results, strict=True)
                return [decode(value, chunks) for decode, value in pairs], status.report
        except BaseException:
            self._cancel(job)
            raise
        raise _program_error(status.error, request.program)

    def _watch(self, job: str, deadline: _Deadline) -> tuple[pb.JobStatus, Iterator[bytes]]:
        """The job's final status, and the chunks of its results."""
        requests = iter([pb.WatchRequest(session=self._session, job=job)])
        events = self._channel.stream("Watch", requests, pb.WatchResponse, deadline.call_seconds())
        for event in events:
            if event.status.state in (pb.JOB_STATE_SUCCEEDED, pb.JOB_STATE_FAILED):
                return event.status, (later.chunk for later in events)
        raise Error(located("the coordinator stopped reporting before the job ended"))

    def _cancel(self, job: str) -> None:
        with contextlib.suppress(Error):
            request = pb.CancelRequest(session=self._session, job=job)
            self._channel.call("Cancel", request, pb.CancelResponse, _FAREWELL_SECONDS)


def _close(channel: Channel, session: str, owner_pid: int) -> None:
    # A forked child that exits must not end its parent's session.
    if os.getpid() != owner_pid:
        return
    with contextlib.suppress(Error):
        request = pb.CloseSessionRequest(session=session)
        channel.call("CloseSession", request, pb.CloseSessionResponse, _FAREWELL_SECONDS)
    channel.close()


def _program_error(error: error_pb2.Error, program: program_pb2.Program) -> Error:
    """Adds the caller's line, where the message has none or only that of an earlier op."""
    message = error.message
    if not any(f"{os.path.basename(file)}:" in message for file in program.debug_info.files):
        message = located(message)
    elif f"{user_line()}:" not in message:
        message += f"\nThe result was asked for at {user_line()}."
    return error_from_code(error.code, message, error.sites, error.rule)
