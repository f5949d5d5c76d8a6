"""Calls one of the coordinator's procedures by name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
import pandas as pd
from google.protobuf.struct_pb2 import Struct

from insitu._detached import Job, Reading, detach
from insitu._errors import DataError, plan_error
from insitu._frames import to_frame
from insitu._graph import CALLERS_LOCATION, write_program
from insitu._lazy import Lazy
from insitu._reports import Run, to_run
from insitu._source import located, user_line
from insitu.stats._dry_run import DryRun, to_dry_run
from insitu.stats._moments import moment_jobs
from insitu.stats._progress import progress_bar
from insitu.v1 import procedure_pb2 as pb
from insitu.v1.coordinator_pb2 import RunReport, SubmitRequest
from insitu.v1.program_pb2 import Program

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_MOST_STARTS = 3


@dataclass(frozen=True)
class Outcome:
    """What a procedure gave. Its tables have NumPy's types, and NaN for a missing number."""

    tables: dict[str, pd.DataFrame]
    run: Run

    def matrix(self, name: str) -> pd.DataFrame:
        """A table whose first column labels the rows."""
        table = self.tables[name]
        return table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0].tolist()))

    def figures(self) -> dict[str, object]:
        """The one row of the table "summary", as Python's own scalars."""
        return {str(name): cells.tolist()[0] for name, cells in self.tables["summary"].items()}


@dataclass(frozen=True)
class Request(Generic[_Result]):
    name: str
    data: Lazy
    options: Mapping[str, object]
    """Whatever JSON holds, or NumPy and pandas in its place. None leaves an option out."""
    finish: Callable[[Outcome], _Result]
    timeout: float | None
    progress: bool | None


class Procedure(Generic[_Arguments, _Result]):
    """Decorates a function that makes a Request, so that calling it runs the request."""

    def __init__(self, prepare: Callable[_Arguments, Request[_Result]]) -> None:
        self._prepare = prepare
        functools.update_wrapper(self, prepare)

    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        # The coordinator holds its own steps to one version of each file, but not the moments.
        for _ in range(_MOST_STARTS):
            with moment_jobs(is_dry=False) as moments:
                request = self._prepare(*args, **kwargs)
            data, call = request.data, _to_message(request)
            with progress_bar(request.name, request.progress) as on_progress:
                tables, report = data._coordinator.run_procedure(
                    data._output, call, to_frame, request.timeout, on_progress
                )
            changed = moments.changed_sites(to_run(report))
            if not changed:
                return _finish(request, tables, report)
        raise DataError(
            located(
                f"{request.name}: the data at {', '.join(changed)} kept changing between the "
                "formula's pooled moments and the fit; try again once the file is written"
            )
        )

    def submit(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Job[_Result]:
        """Starts the same call as a detached job, whose `result()` is what the call returns."""
        with moment_jobs(is_dry=False) as moments:
            request = self._prepare(*args, **kwargs)
        options = SubmitRequest(procedure=_to_message(request))
        options.procedure.location = CALLERS_LOCATION

        def finish(tables: list[pd.DataFrame], report: RunReport) -> _Result:
            if changed := moments.changed_sites(to_run(report)):
                raise DataError(
                    located(
                        f"{request.name}: the data at {', '.join(changed)} changed between the "
                        "formula's pooled moments and the fit; submit it again"
                    )
                )
            return _finish(request, tables, report)

        draft = write_program([request.data._output], Program(), user_line())
        reading = Reading(lambda _: lambda value, chunks: to_frame(value.table, chunks), finish)
        return detach(request.data._coordinator, draft, options, request.timeout, reading)

    def dry_run(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> DryRun:
        """Lists the stages that the same call would send to the sites, and runs none."""
        with moment_jobs(is_dry=True) as moments:
            request = self._prepare(*args, **kwargs)
        data, call = request.data, _to_message(request)
        call.dry_run = True
        _, report = data._coordinator.run_procedure(
            data._output, call, to_frame, request.timeout, None
        )
        return to_dry_run(report.procedure, moments.plans)


def _finish(request: Request[_Result], tables: list[pd.DataFrame], report: RunReport) -> _Result:
    run = request.data._coordinator.publish(report)
    named = zip(report.procedure.result_names, map(_plain, tables), strict=True)
    return request.finish(Outcome(dict(named), run))


def _to_message(request: Request[_Result]) -> pb.Procedure:
    if not isinstance(request.data, Lazy):
        kind = type(request.data).__name__
        raise plan_error(f"`{request.name}` takes lazy data, as from s.table(), and not a {kind}")
    options = Struct()
    options.update({name: _to_json(value, name) for name, value in request.options.items()})
    return pb.Procedure(name=request.name, options=options)


def _to_json(value: object, name: str) -> Any:
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _to_json(each, name) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_to_json(each, name) for each in value]
    if isinstance(value, int) and abs(value) > 2**53:
        raise plan_error(f"`{name}` holds an integer beyond 2**53, which a float cannot hold")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Lazy):
        raise plan_error(f"`{name}` cannot be lazy; assign() it to a column, and give that name")
    raise plan_error(f"`{name}` cannot be, or hold, a {type(value).__name__}")


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    numpy_types = {"Int64": np.int64, "boolean": np.bool_, "string": str}
    columns = (
        cells.astype(numpy_types.get(cells.dtype.name, cells.dtype)) for _, cells in frame.items()
    )
    return pd.concat(columns, axis=1)
