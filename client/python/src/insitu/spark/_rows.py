"""A DataFrame's rows in the executors' workers, and how Spark hands them over."""

from __future__ import annotations

import contextlib
import functools
import re
import secrets
import time
import weakref
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyspark.errors import PythonException
from pyspark.sql import DataFrame

from insitu._coordinator import Coordinator
from insitu._deadline import Deadline
from insitu._errors import PartitionsLostError, UnavailableError
from insitu._graph import PoolData
from insitu._source import located, warn
from insitu.spark import _tasks
from insitu.spark._executor import ExecutorError, WorkerSettings
from insitu.spark._leases import Leases
from insitu.spark._schemas import arrow_schema
from insitu.v1.coordinator_pb2 import FileOptions, OpenFilesRequest

# A worker's threads share a Spark partition by its files.
FILE_BYTES = 32 << 20

_TRIES = 3
_JOIN_SECONDS = 60.0
_POLL_SECONDS = 0.05


class Rows(PoolData):
    """Its files stay in the executors for as long as this object does."""

    is_pinned = True

    def __init__(self, frame: DataFrame, settings: WorkerSettings, leases: Leases) -> None:
        super().__init__()
        self.schema: pa.Schema = arrow_schema(frame.schema)
        # mapInArrow would take a dot in a name for a field of a struct.
        self.frame = frame.toDF(*(f"c{number}" for number in range(len(self.schema))))
        self.leases = leases
        self._settings = settings
        self._count: int | None = None
        self._drop_files: weakref.finalize[Any, Any] | None = None

    def create(self, coordinator: Coordinator, data_id: int, deadline: Deadline) -> None:
        """Has Spark compute every partition, since two runs of a DataFrame need not agree."""
        for _ in range(_TRIES):
            count = self._try(coordinator, data_id, deadline)
            if count is not None:
                break
        else:
            cause = f"{_TRIES} times, a worker ended while Spark handed rows over to it"
            raise UnavailableError(located(f"{cause}; see the executors' logs"))
        before, self._count = self._count, count
        if before not in (None, count):
            warn(
                f"Spark computed a DataFrame again after its rows were lost, and it now has "
                f"{count} rows, not {before}. Earlier results are of the former rows"
            )

    def _try(self, coordinator: Coordinator, data_id: int, deadline: Deadline) -> int | None:
        """The number of rows, or None if a worker has ended meanwhile."""
        if self.leases.is_closed:
            raise UnavailableError(located("this table's Pool is closed, and its rows are gone"))
        handover = secrets.token_hex(8)
        with contextlib.ExitStack() as undo:
            undo.callback(self.leases.drop, handover)
            files = self._hand_over(handover)
            workers = {file.worker for file in files}
            if not self._wait_for(workers, coordinator):
                return None
            request = OpenFilesRequest(
                id=data_id, options=FileOptions(format="arrow"), pinned=files
            )
            try:
                count = coordinator.open_files(request, deadline).rows
            except PartitionsLostError:
                return None
            undo.pop_all()
        if self._drop_files is not None:
            self._drop_files()
        self._drop_files = weakref.finalize(self, self.leases.drop, handover)
        return count

    def _hand_over(self, handover: str) -> list[OpenFilesRequest.Pinned]:
        """The files, in the order of the rows."""
        arguments = (self._settings, handover, self.schema)
        files = _collect(self.frame, functools.partial(_tasks.hand_over, *arguments, FILE_BYTES))
        if files:
            return files
        one_task = self.frame.sparkSession.range(1, numPartitions=1)
        return _collect(one_task, functools.partial(_tasks.hand_over_schema, *arguments))

    def _wait_for(self, workers: set[str], coordinator: Coordinator) -> bool:
        """Until all have joined the coordinator. False if one has ended."""
        end = time.monotonic() + _JOIN_SECONDS
        while workers <= self.leases.workers():
            absent = workers - _online(coordinator)
            if not absent:
                return True
            if time.monotonic() > end:
                address = self._settings.config["coordinator"]
                raise UnavailableError(
                    located(
                        f"{', '.join(sorted(absent))} did not join this session's coordinator by "
                        f"dialling {address}; the executors' logs say why"
                    )
                )
            time.sleep(_POLL_SECONDS)
        return False


def _online(coordinator: Coordinator) -> set[str]:
    return {worker.name for worker in coordinator.members().pool}


def _collect(frame: DataFrame, write: Callable[..., Any]) -> list[OpenFilesRequest.Pinned]:
    """Takes our own causes out of Spark's stack traces. The DataFrame's errors stay Spark's."""
    try:
        files = frame.mapInArrow(write, _tasks.HANDED_OVER).collect()
    except PythonException as failure:
        if ours := re.search(rf"\.{ExecutorError.__name__}: (.+)", str(failure)):
            raise UnavailableError(located(ours[1])) from None
        if re.search(r"No module named 'insitu(\.spark\S*)?'", str(failure)):
            cause = "an executor's Python cannot import insitu.spark"
            raise UnavailableError(located(f"{cause}; install insitu[spark] there")) from None
        raise
    return [OpenFilesRequest.Pinned(worker=file.worker, path=file.path) for file in files]
