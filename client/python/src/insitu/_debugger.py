"""Steers a job that a breakpoint has paused."""

from __future__ import annotations

import contextlib
import math
import numbers
from typing import Any

from insitu._arguments import to_text
from insitu._coordinator import Coordinator
from insitu._deadline import Deadline
from insitu._debug_views import (
    Inspection,
    JobValue,
    JobValues,
    Pause,
    to_inspection,
    to_job_value,
    to_pause,
)
from insitu._errors import Error, NotFoundError, plan_error, to_error
from insitu._graph import Call, Output, write_program
from insitu._lazy import Lazy, coordinator_of, finish_results
from insitu._source import located, warn
from insitu.v1.coordinator_pb2 import SubmitRequest
from insitu.v1.debugger_pb2 import DebugRequest, DebugResponse
from insitu.v1.program_pb2 import BREAKPOINT, Program

_MOST_PAUSE_SECONDS = 86_400


class _OwnJob:
    """A job that this process submitted, and whose results it therefore gets."""

    def __init__(
        self, values: tuple[Lazy, ...], timeout: float | None, pause_seconds: float | None
    ) -> None:
        self.coordinator = coordinator_of("debug", values)
        self._values, self._deadline = values, Deadline(timeout)
        self._ids: dict[Call, int] = {}
        self._results: tuple[Any, ...] | Error | None = None
        draft = write_program([value._output for value in values], Program(), ids=self._ids)
        options = SubmitRequest(
            pause_ms=_to_pause_ms(pause_seconds),
            pause_at_start=all(each.type != BREAKPOINT for each in draft.program.instructions),
        )
        self._request, self.status = self.coordinator.start(draft, options, self._deadline)

    def id_of(self, value: Lazy) -> int:
        node = value._output
        if not isinstance(node, Output) or node.call not in self._ids:
            raise plan_error("the job does not compute this value; give it to debug() too")
        return self._ids[node.call] + node.position

    def results(self) -> tuple[Any, ...]:
        """Blocks until the job has ended."""
        if self._results is None:
            decoders = [value._decode for value in self._values]
            try:
                decoded, report = self.coordinator.jobs.outcome(
                    self._request, self.status, decoders, self._deadline
                )
            except Error as error:
                self._results = error
                raise
            self._results = finish_results(self._values, decoded, self.coordinator.publish(report))
        if isinstance(self._results, Error):
            raise self._results
        return self._results

    def cancel(self) -> None:
        self.coordinator.jobs.cancel(self._request.job)


class Debugger:
    """A paused job. Get one from `insitu.debug` or `Session.attach`. Every method blocks.

    A value is given by its id, as an entry of `values()`, or as the lazy array or table itself if
    `insitu.debug` started the job. By default it is the one at which the job paused.
    """

    __module__ = "insitu"

    def __init__(self, coordinator: Coordinator, job: str, own: _OwnJob | None = None) -> None:
        self._coordinator, self._job, self._own = coordinator, job, own
        self._pause: Pause | None = None
        if own is None:
            self._ask(DebugRequest())
        elif own.status.HasField("pause"):
            self._pause = to_pause(own.status.pause)

    @property
    def pause(self) -> Pause | None:
        """Where the job stood after the last command. None once it has ended."""
        return self._pause

    def values(self, *, dead: bool = False) -> list[JobValue]:
        """The live values, in the program's order. `dead` adds those that nothing later uses."""
        request = DebugRequest(list_values=DebugRequest.ListValues(all=bool(dead)))
        return JobValues(map(to_job_value, self._look(request).values))

    def inspect(
        self, value: Lazy | JobValue | int | None = None, column: str | int | None = None
    ) -> Inspection:
        """The statistics that the sites release, in all and by site, and the first public rows.

        `column` is a table's by name, or a matrix's by number.
        """
        return self._inspect(value, column, DebugRequest.Inspect())

    def rows(
        self,
        value: Lazy | JobValue | int | None = None,
        column: str | int | None = None,
        count: int = 10,
    ) -> Any:
        """The first rows, or a scalar's value. A PolicyError unless compute() would give them."""
        if not isinstance(count, numbers.Integral) or not 0 < int(count) < 2**32:
            raise plan_error(f"count must be a positive number of rows, not {count!r}")
        seen = self._inspect(value, column, DebugRequest.Inspect(rows=int(count), rows_only=True))
        if seen.rows_error is not None:
            raise seen.rows_error
        for note in seen.notes:
            warn(note)
        return seen.rows

    def break_at(self, line: str, when: str | None = None) -> None:
        """Adds a breakpoint at "file:line", further on. `when` is "nan", "inf" or "nonfinite"."""
        added = DebugRequest.AddBreakpoint(
            at=to_text("a line", line), when=None if when is None else to_text("when", when)
        )
        self._look(DebugRequest(add_breakpoint=added))

    def step(self) -> Pause | None:
        """Goes to the next result of a source line. None if the job has ended instead."""
        self._ask(DebugRequest(resume=DebugRequest.RESUME_STEP))
        return self._pause

    def resume(self) -> Pause | None:
        """Continues to the next breakpoint whose condition holds. None if the job has ended."""
        self._ask(DebugRequest(resume=DebugRequest.RESUME_CONTINUE))
        return self._pause

    def finish(self) -> tuple[Any, ...] | None:
        """Runs to the end, past all breakpoints, and gives the results as `insitu.compute` does.

        After `attach` it gives None, since they go to whoever submitted the job.
        """
        self._ask(DebugRequest(resume=DebugRequest.RESUME_FINISH))
        return None if self._own is None else self._own.results()

    def abort(self) -> None:
        """Cancels the job, unless it has ended."""
        if self._pause is not None:
            with contextlib.suppress(NotFoundError):
                request = DebugRequest(job=self._job, resume=DebugRequest.RESUME_ABORT)
                self._coordinator.debug(request)
            self._pause = None
            if self._own is not None:
                self._own.cancel()

    def __enter__(self) -> Debugger:  # noqa: PYI034
        return self

    def __exit__(self, *exception: object) -> None:
        """Aborts a job that `insitu.debug` started. One that was attached to stays paused."""
        if self._own is not None and self._pause is not None:
            self._pause = None
            self._own.cancel()

    def __repr__(self) -> str:
        return f"<insitu.Debugger: {self._pause or 'the job has ended'}>"

    def _inspect(
        self, value: object, column: str | int | None, request: DebugRequest.Inspect
    ) -> Inspection:
        request.value = self._id_of(value)
        if isinstance(column, numbers.Integral):
            request.column = str(int(column))
        elif column is not None:
            request.column = to_text("a column", column)
        return to_inspection(self._look(DebugRequest(inspect=request)).inspection)

    def _id_of(self, value: object) -> int:
        if value is None:
            return self._pause.value if self._pause else 0
        if isinstance(value, JobValue):
            return value.id
        if isinstance(value, Lazy) and self._own is not None:
            return self._own.id_of(value)
        if isinstance(value, numbers.Integral) and 0 <= int(value) < 2**64:
            return int(value)
        raise plan_error("give a value by its id, or as an entry of values()")

    def _look(self, request: DebugRequest) -> DebugResponse:
        """For a command that needs the job paused."""
        response = self._ask(request)
        if self._pause is None:
            raise Error(located("the job has ended"))
        return response

    def _ask(self, request: DebugRequest) -> DebugResponse:
        """Raises the job's error if it has failed."""
        response = DebugResponse()
        if self._pause is None and (self._own or request.WhichOneof("command")):
            return response
        request.job = self._job
        try:
            response = self._coordinator.debug(request)
        except NotFoundError:
            if self._own is None:
                self._pause = None
                raise
        self._pause = to_pause(response.pause) if response.HasField("pause") else None
        if self._pause is None and self._own is not None:
            self._own.results()
        for field in ("job_error", "error"):
            if response.HasField(field):
                raise to_error(getattr(response, field))
        return response


def _to_pause_ms(seconds: float | None) -> int:
    if seconds is None:
        return 0
    if not (isinstance(seconds, numbers.Real) and float(seconds) > 0):
        raise plan_error(f"pause_seconds must be a positive number, not {seconds!r}")
    return math.ceil(min(float(seconds), _MOST_PAUSE_SECONDS) * 1000)


def debug(
    *values: Lazy, timeout: float | None = None, pause_seconds: float | None = None
) -> Debugger:
    """Starts the job of `compute(*values)`, and returns once it has paused or ended.

    It pauses at its first breakpoint whose condition holds; with none, at its first line.

    Args:
        values: The results to compute.
        timeout: In seconds, for the whole job with its pauses.
        pause_seconds: How long it may stay paused without a command, if that is to be less than
            the coordinator allows.
    """
    own = _OwnJob(values, timeout, pause_seconds)
    return Debugger(own.coordinator, own.status.pause.job, own)
