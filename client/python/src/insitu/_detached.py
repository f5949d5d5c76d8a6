"""Jobs that the coordinator keeps, so that they outlive this process."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, Generic, Literal, TypeVar

from insitu._coordinator import Coordinator
from insitu._deadline import Deadline
from insitu._errors import NotFoundError, UnavailableError
from insitu._graph import Draft
from insitu._jobs import Decoder, final_status, program_error
from insitu._outages import through_outages
from insitu._results import unpack_table_or_tensor
from insitu._rpc import QUERY_SECONDS, Channel
from insitu._source import located, warn
from insitu.v1 import coordinator_pb2 as pb
from insitu.v1 import jobs_pb2
from insitu.v1.program_pb2 import Program

_Result = TypeVar("_Result")
_Response = TypeVar(
    "_Response", jobs_pb2.ListJobsResponse, jobs_pb2.CancelJobResponse, jobs_pb2.RemoveJobResponse
)
State = Literal["running", "succeeded", "failed", "cancelled"]


@dataclass(frozen=True)
class JobStatus:
    """A detached job, as the coordinator described it at one time."""

    name: str
    state: State
    procedure: str | None
    """None for a program."""
    line: str
    submitted: datetime
    ended: datetime | None
    steps: int
    """How many steps a procedure that is still running has behind it."""
    restarts: int
    """How often a restart of the coordinator has interrupted it."""


@dataclass(frozen=True)
class Reading(Generic[_Result]):
    """How to make a job's result of what the coordinator sends."""

    decoder_at: Callable[[int], Decoder]
    finish: Callable[[list[Any], pb.RunReport], _Result]


class Job(Generic[_Result]):
    """A detached job. It runs, and keeps its result, whether or not anyone is connected."""

    __module__ = "insitu"

    def __init__(self, coordinator: Coordinator, name: str, reading: Reading[_Result]) -> None:
        self._coordinator = coordinator
        self._reading = reading
        self.name = name

    def status(self) -> JobStatus:
        return _to_status(_summary(self._coordinator.channel, self.name))

    def result(self, timeout: float | None = None) -> _Result:
        """Waits, also through outages, and returns the result or raises the job's error.

        Neither the `timeout`, in seconds, nor Ctrl-C ends the job.
        """
        channel = self._coordinator.channel
        deadline = Deadline(math.inf if timeout is None else timeout)

        def attempt() -> tuple[list[Any], pb.JobStatus]:
            requests = iter([jobs_pb2.WatchJobRequest(job=self.name)])
            seconds = max(deadline.seconds_left(0), 0.001)
            events = channel.stream("Jobs/WatchJob", requests, pb.WatchResponse, seconds)
            status, chunks = final_status(events, None)
            decoder_at = self._reading.decoder_at
            return [decoder_at(i)(each, chunks) for i, each in enumerate(status.results)], status

        self._coordinator.last_run = None
        try:
            results, status = through_outages(channel, deadline, attempt, most_tries=math.inf)
        except UnavailableError as error:
            if "did not answer in time" not in str(error):
                raise
            cause = f"the result of {self.name} has not come within the timeout; the job goes on"
            raise UnavailableError(located(cause)) from None
        if status.state != pb.JOB_STATE_SUCCEEDED:
            raise program_error(status.error, Program())
        return self._reading.finish(results, status.report)

    def cancel(self) -> None:
        """A job that has already ended stays as it is."""
        request = jobs_pb2.CancelJobRequest(job=self.name)
        _ask(self._coordinator.channel, "CancelJob", request, jobs_pb2.CancelJobResponse)

    def remove(self) -> None:
        """Deletes a job that has ended, with its result."""
        request = jobs_pb2.RemoveJobRequest(job=self.name)
        deadline = Deadline(None)
        try:
            _ask(
                self._coordinator.channel,
                "RemoveJob",
                request,
                jobs_pb2.RemoveJobResponse,
                deadline,
            )
        except NotFoundError:
            # Or an earlier try has done it.
            if not deadline.outages:
                raise

    def __repr__(self) -> str:
        return f"<insitu.Job {self.name}>"


def detach(
    coordinator: Coordinator,
    draft: Draft,
    options: pb.SubmitRequest,
    timeout: float | None,
    reading: Reading[_Result],
) -> Job[_Result]:
    summary = coordinator.detach(draft, options, Deadline(timeout))
    if summary.not_resumable:
        warn(f"a restart of the coordinator would fail the job, since {summary.not_resumable}")
    return Job(coordinator, summary.job, reading)


def list_jobs(coordinator: Coordinator) -> list[JobStatus]:
    return [_to_status(each) for each in _summaries(coordinator.channel, "")]


def find_job(coordinator: Coordinator, name: str) -> Job[dict[str, Any]]:
    def finish(results: list[Any], report: pb.RunReport) -> dict[str, Any]:
        coordinator.publish(report)
        return dict(zip(report.procedure.result_names or names, results, strict=True))

    names = _summary(coordinator.channel, name).result_names
    return Job(coordinator, name, Reading(lambda _: unpack_table_or_tensor, finish))


def _ask(
    channel: Channel,
    method: str,
    request: Any,
    response: type[_Response],
    deadline: Deadline | None = None,
) -> _Response:
    return through_outages(
        channel,
        deadline or Deadline(None),
        lambda: channel.call(f"Jobs/{method}", request, response, QUERY_SECONDS),
    )


def _summaries(channel: Channel, name: str) -> Sequence[jobs_pb2.JobSummary]:
    request = jobs_pb2.ListJobsRequest(job=name)
    return _ask(channel, "ListJobs", request, jobs_pb2.ListJobsResponse).jobs


def _summary(channel: Channel, name: str) -> jobs_pb2.JobSummary:
    return _summaries(channel, name)[0]


def _to_status(job: jobs_pb2.JobSummary) -> JobStatus:
    state: State = "cancelled" if job.cancelled else "failed"
    if job.state != pb.JOB_STATE_FAILED:
        state = "running" if job.state == pb.JOB_STATE_RUNNING else "succeeded"
    return JobStatus(
        name=job.job,
        state=state,
        procedure=job.procedure or None,
        line=job.line,
        submitted=_to_time(job.submitted_ms),
        ended=_to_time(job.ended_ms) if job.ended_ms else None,
        steps=job.progress.done,
        restarts=job.restarts,
    )


def _to_time(unix_ms: int) -> datetime:
    return datetime.fromtimestamp(unix_ms / 1000, timezone.utc)
