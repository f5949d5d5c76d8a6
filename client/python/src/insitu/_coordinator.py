"""The client's side of the Coordinator service: one session's jobs and plans."""

import contextlib
import functools
import itertools
import os
import secrets
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from insitu._deadline import Deadline
from insitu._errors import (
    Error,
    NotFoundError,
    PartitionsLostError,
    UnavailableError,
)
from insitu._graph import CALLERS_LOCATION, Draft, ModelFile, Node, PoolData, write_program
from insitu._instructions import describe
from insitu._jobs import FAREWELL_SECONDS, Decoder, Jobs, device_named, program_error
from insitu._outages import through_outages
from insitu._reports import Run, to_run
from insitu._rpc import DAY_SECONDS, QUERY_SECONDS, Channel
from insitu._source import located, user_line, warn
from insitu._uploads import Uploads
from insitu.v1 import coordinator_pb2 as pb
from insitu.v1 import debugger_pb2, jobs_pb2, value_pb2
from insitu.v1.procedure_pb2 import Procedure, Progress
from insitu.v1.profile_pb2 import Profile
from insitu.v1.program_pb2 import Program, Sink

# How often one job has lost rows handed over again.
_MOST_LOSSES = 3

_Request = TypeVar("_Request", pb.SubmitRequest, pb.ExplainRequest)
_Result = TypeVar("_Result")


class Coordinator:
    """Thread-safe. Every method blocks."""

    def __init__(self, channel: Channel, *, secure_aggregation: bool = False) -> None:
        self.channel = channel
        self._secure_aggregation = secure_aggregation
        self._session = uuid.uuid4().hex
        # Also runs at exit, and once neither the session nor any of its values is in use.
        self._finalizer = weakref.finalize(self, _close, channel, self._session, os.getpid())
        self.uploads = Uploads(channel, self._session)
        self.jobs = Jobs(channel, self._session, self.uploads)
        self.last_run: Run | None = None

    def run(
        self,
        outputs: Sequence[Node],
        decoders: Sequence[Decoder],
        timeout: float | None,
        sink: Sink | None = None,
    ) -> list[Any]:
        """With a sink, `decoders` are for the results that it gives."""
        return self.run_reported(outputs, decoders, timeout, sink)[0]

    def run_reported(
        self,
        outputs: Sequence[Node],
        decoders: Sequence[Decoder],
        timeout: float | None,
        sink: Sink | None = None,
        *,
        check_numerics: bool = False,
        device: str | None = None,
    ) -> tuple[list[Any], Run]:
        """Also gives its own Run, since another thread may change `last_run`."""
        self.last_run = None
        draft = write_program(outputs, Program(check_numerics=check_numerics))
        results, report = self.run_draft(draft, decoders, Deadline(timeout), sink, device)
        if check_numerics and not report.checked_numerics:
            raise Error(located("the coordinator does not know check_numerics; upgrade it"))
        return results, self.publish(report)

    def run_draft(
        self,
        draft: Draft,
        decoders: Sequence[Decoder],
        deadline: Deadline,
        sink: Sink | None,
        device: str | None = None,
    ) -> tuple[list[Any], pb.RunReport]:
        def attempt(request: pb.SubmitRequest) -> tuple[list[Any], pb.RunReport]:
            if sink is not None:
                request.program.sink.CopyFrom(sink)
            request.device = device_named(device)
            return self.jobs.run(request, decoders, deadline)

        return self._mending(draft, deadline, pb.SubmitRequest, attempt)

    def run_procedure(
        self,
        data: Node,
        procedure: Procedure,
        decode: Callable[[value_pb2.Table, Iterator[bytes]], _Result],
        timeout: float | None,
        on_progress: Callable[[Progress], None] | None,
    ) -> tuple[list[_Result], pb.RunReport]:
        self.last_run = None
        draft, deadline = write_program([data], Program(), user_line()), Deadline(timeout)
        decoders = itertools.repeat(lambda value, chunks: decode(value.table, chunks))

        def attempt(request: pb.SubmitRequest) -> tuple[list[_Result], pb.RunReport]:
            request.procedure.CopyFrom(procedure)
            request.procedure.location = CALLERS_LOCATION
            return self.jobs.run(request, decoders, deadline, on_progress)

        return self._mending(draft, deadline, pb.SubmitRequest, attempt)

    def start(
        self, draft: Draft, options: pb.SubmitRequest, deadline: Deadline
    ) -> tuple[pb.SubmitRequest, pb.JobStatus]:
        """Returns once the job has paused or succeeded, with what `jobs.outcome` needs."""
        self.last_run = None

        def attempt(request: pb.SubmitRequest) -> tuple[pb.SubmitRequest, pb.JobStatus]:
            request.MergeFrom(options)
            return request, self.jobs.start(request, deadline)

        return self._mending(draft, deadline, pb.SubmitRequest, attempt)

    def detach(
        self, draft: Draft, options: pb.SubmitRequest, deadline: Deadline
    ) -> jobs_pb2.JobSummary:
        """Returns once the coordinator has stored the job."""
        name = f"job-{secrets.token_hex(8)}"

        def attempt(request: pb.SubmitRequest) -> jobs_pb2.JobSummary:
            request.MergeFrom(options)
            request.job = name
            request.frees.extend(self.uploads.take_frees())
            request.model_frees.extend(self.uploads.take_model_frees())

            def send() -> jobs_pb2.DetachJobResponse:
                request.timeout_ms = deadline.job_ms()
                return self.channel.call(
                    "Jobs/DetachJob",
                    jobs_pb2.DetachJobRequest(submit=request),
                    jobs_pb2.DetachJobResponse,
                    deadline.call_seconds(),
                )

            response = self._retrying(send, deadline)
            if response.HasField("error"):
                raise program_error(response.error, request.program)
            return response.job

        return self._mending(draft, deadline, pb.SubmitRequest, attempt)

    def debug(self, request: debugger_pb2.DebugRequest) -> debugger_pb2.DebugResponse:
        return self.channel.call("Debug", request, debugger_pb2.DebugResponse, DAY_SECONDS)

    def paused(self) -> Sequence[debugger_pb2.Pause]:
        request, response = debugger_pb2.ListPausedRequest(), debugger_pb2.ListPausedResponse
        return self.channel.call("ListPaused", request, response, QUERY_SECONDS).jobs

    def free_dropped(self) -> None:
        """Makes room for a large upload. Frees ride on jobs, so this runs an empty one."""
        self.run_draft(write_program([], Program()), [], Deadline(None), None)

    def publish(self, report: pb.RunReport) -> Run:
        run = self.last_run = to_run(report)
        for warning in report.warnings:
            warn(warning)
        return run

    def explain(
        self,
        output: Node,
        *,
        types_only: bool,
        stacks: bool = False,
        settings: Program | None = None,
    ) -> pb.ExplainResponse:
        """`settings` is a program without instructions, which this fills in."""

        def ask(request: pb.ExplainRequest) -> pb.ExplainResponse:
            request.types_only = types_only
            request.stacks = stacks
            response = self._retrying(
                lambda: self.channel.call("Explain", request, pb.ExplainResponse, QUERY_SECONDS),
                deadline,
            )
            if response.HasField("error"):
                raise program_error(response.error, request.program)
            return response

        draft, deadline = write_program([output], settings or Program()), Deadline(None)
        return self._mending(draft, deadline, pb.ExplainRequest, ask)

    def profile(
        self,
        output: Node,
        decoder: Decoder,
        timeout: float | None,
        settings: Program,
        device: str | None,
    ) -> Profile:
        self.last_run = None
        draft, deadline = write_program([output], settings), Deadline(timeout)

        def attempt(request: pb.SubmitRequest) -> pb.RunReport:
            request.profile = True
            request.device = device_named(device)
            return self.jobs.run(request, [decoder], deadline)[1]

        report = self._mending(draft, deadline, pb.SubmitRequest, attempt)
        self.publish(report)
        if not report.HasField("profile"):
            raise Error(located("the coordinator is too old to profile"))
        return report.profile

    def open_files(self, request: pb.OpenFilesRequest, deadline: Deadline) -> pb.OpenFilesResponse:
        """Fills in the session, the timeout and the frees."""
        request.session, request.timeout_ms = self._session, deadline.job_ms()
        request.frees.extend(self.uploads.take_frees())
        response = self._retrying(
            lambda: self.channel.call(
                "OpenFiles", request, pb.OpenFilesResponse, deadline.call_seconds()
            ),
            deadline,
        )
        if response.HasField("error"):
            raise program_error(response.error, Program())
        return response

    def pool_id(self, data: PoolData, deadline: Deadline) -> int:
        """Creates the data, unless the coordinator is thought to have it."""
        with data.lock:
            data_id = self.uploads.id_of(data)
            if data_id is None:
                data_id = self.uploads.new_id(data)
                data.create(self, data_id, deadline)
                self.uploads.adopt(data, data_id)
            return data_id

    def load_model(self, data: bytes) -> ModelFile:
        deadline = Deadline(None)
        return self._retrying(
            lambda: self.uploads.load_model(data, deadline.call_seconds()), deadline
        )

    def sites(self) -> Sequence[pb.Site]:
        return self.members().sites

    def members(self) -> pb.ListSitesResponse:
        request = pb.ListSitesRequest()
        return self._retrying(
            lambda: self.channel.call("ListSites", request, pb.ListSitesResponse, QUERY_SECONDS),
            Deadline(None),
        )

    def close(self) -> None:
        self._finalizer()

    def _retrying(self, call: Callable[[], _Result], deadline: Deadline) -> _Result:
        return through_outages(self.channel, deadline, call)

    def _mending(
        self,
        draft: Draft,
        deadline: Deadline,
        request_type: type[_Request],
        attempt: Callable[[_Request], _Result],
    ) -> _Result:
        """Makes the attempt again, with what the coordinator or the pool has lost made anew."""
        # How many outages there had been when it last forgot. Each may be another restart.
        forgot_at, losses = None, 0
        while True:
            request = request_type(session=self._session)
            ids = {data: self.pool_id(data, deadline) for data in draft.pool_data()}
            write = functools.partial(self._write, draft, ids, request.program, deadline)
            self._retrying(write, deadline)
            try:
                return attempt(request)
            except NotFoundError:
                has_forgotten = forgot_at == deadline.outages
                if has_forgotten and (lost := draft.irreplaceable()):
                    cause = f"the coordinator no longer has this session: {lost[0].lost_message}"
                    raise UnavailableError(located(cause)) from None
                if has_forgotten:
                    raise
                forgot_at = deadline.outages
                self.uploads.forget()
            except PartitionsLostError:
                losses += 1
                stale = [data for data in ids if data.is_pinned]
                if losses > _MOST_LOSSES or not stale:
                    raise
                for data in stale:
                    self.uploads.drop(data, ids[data])

    def _write(
        self, draft: Draft, ids: dict[PoolData, int], program: Program, deadline: Deadline
    ) -> None:
        program.CopyFrom(draft.program)
        program.secure_aggregation = self._secure_aggregation
        program.pool_data.extend(ids.values())
        for position, data in draft.data.items():
            program.instructions[position].MergeFrom(describe("pool.data", {"id": ids[data]}))
        self.uploads.write_models(draft.models, program, deadline.call_seconds)
        self.uploads.write_constants(draft.constants, program, deadline.call_seconds)


def _close(channel: Channel, session: str, owner_pid: int) -> None:
    # A forked child that exits must not end its parent's session.
    if os.getpid() != owner_pid:
        return
    with contextlib.suppress(Error):
        request = pb.CloseSessionRequest(session=session)
        channel.call("CloseSession", request, pb.CloseSessionResponse, FAREWELL_SECONDS)
    channel.close()
