"""An analyst's connection to a coordinator."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from insitu._addresses import Folder
from insitu._arguments import to_names, to_text
from insitu._array import Array
from insitu._coordinator import Coordinator
from insitu._datasets import Dataset, to_dataset
from insitu._debug_views import Pause, to_pause
from insitu._debugger import Debugger
from insitu._detached import Job, JobStatus, find_job, list_jobs
from insitu._errors import plan_error
from insitu._graph import Call, Output, parameter
from insitu._instructions import describe
from insitu._lazy import Lazy, record
from insitu._model import Model
from insitu._model_files import ModelSource, read_model
from insitu._pool_data import Files, Missing, Patterns, file_options, open_table
from insitu._reports import PoolWorker, Run, from_message
from insitu._rpc import Channel
from insitu._scatter import scatter
from insitu._source import user_line
from insitu._table import Table


class Session:
    """Owns an analyst's jobs and uploads. Get one from `connect`; threads may share it."""

    __module__ = "insitu"

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    @property
    def last_run(self) -> Run | None:
        """The report of the latest computation; None if there was none, or it failed."""
        return self._coordinator.last_run

    def table(
        self,
        name: str,
        *,
        sites: str | Iterable[str] | None = None,
        exclude: str | Iterable[str] | None = None,
    ) -> Table:
        """The rows of every site that has the dataset, or of `sites`, less those in `exclude`."""
        if not isinstance(name, str):
            raise plan_error(f"a dataset's name is a str, not a {type(name).__name__}")
        attributes = {
            "dataset": name,
            "sites": None if sites is None else to_names(sites, "sites"),
            "exclude": None if exclude is None else to_names(exclude, "exclude"),
        }
        call = Call(describe("table", attributes), (), 1, user_line())
        return Table(self._coordinator, Output(call, 0))

    def scatter(self, array: object) -> Array:
        """A copy of the array as movable data, split along its first axis.

        One of 64 MiB or more is sent at once, and this process keeps no copy of it.
        """
        if not isinstance(array, Lazy):
            return Array(self._coordinator, scatter(self._coordinator, array))
        if not isinstance(array, Array):
            raise plan_error("scatter takes an array; a table gives one with to_array()")
        _, call = record("pool.scatter", (array,), {}, coordinator=self._coordinator)
        return Array(self._coordinator, Output(call, 0))

    def random(self, shape: int | Iterable[int], *, seed: int, normal: bool = False) -> Array:
        """Movable float64 values, which do not depend on the pool or on how rows are split.

        They equal `np.random.Generator(np.random.Philox(key=seed)).random(shape)`. With `normal`
        they are standard normal, by Box and Muller's transform of pairs of those.
        """
        try:
            lengths = [
                operator.index(n) for n in (shape if isinstance(shape, Iterable) else [shape])
            ]
            attributes = {"shape": lengths, "seed": operator.index(seed), "normal": bool(normal)}
        except TypeError:
            raise plan_error("random takes integers as its shape and its seed") from None
        _, call = record("pool.random", (), attributes, coordinator=self._coordinator)
        return Array(self._coordinator, Output(call, 0))

    def read_parquet(
        self, patterns: Patterns, *, missing: Missing | None = None, timeout: float | None = None
    ) -> Table:
        """Has the pool find and inspect files now, and gives their rows as one table.

        Args:
            patterns: Files, folders or globs under the pool's roots.
            missing: Further values that mean a missing cell: a list, or lists by column.
            timeout: In seconds, for finding and inspecting the files.
        """
        files = Files(patterns, file_options("parquet", missing))
        return open_table(self._coordinator, files, timeout)

    def read_csv(
        self,
        patterns: Patterns,
        *,
        columns: Iterable[str] | None = None,
        missing: Missing | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        timeout: float | None = None,
    ) -> Table:
        """As `read_parquet`, with the options of a site's CSV dataset.

        `columns` gives the names for files without a header.
        """
        options = file_options(
            "csv",
            missing,
            columns,
            delimiter=delimiter,
            decimal=decimal,
            encoding=encoding,
            skip_rows=skip_rows,
        )
        return open_table(self._coordinator, Files(patterns, options), timeout)

    def parameter(self, name: str, value: object) -> Array:
        """A copy of `value` as a declared parameter, such as the weights of an iteration.

        A site approves its name, dtype and shape, and then takes any value for it. A Python int or
        float adopts the other operand's dtype, as it does undeclared.
        """
        if not to_text("a parameter's name", name):
            raise plan_error("a parameter's name cannot be empty")
        return Array(self._coordinator, parameter(name, value))

    def load_model(self, model: ModelSource, row_by_row: bool = False) -> Model:
        """Has the coordinator check an ONNX model, and gives it as a function of lazy arrays.

        With `row_by_row` it runs on one row at a time, so it need not be proved to keep rows apart.
        """
        file = self._coordinator.load_model(read_model(model))
        return Model(self._coordinator, file, row_by_row)

    def datasets(self) -> list[Dataset]:
        """Every site's datasets, with their columns and policies."""
        return [
            to_dataset(dataset, site.name)
            for site in self._coordinator.sites()
            for dataset in site.datasets
        ]

    def pool_workers(self) -> list[PoolWorker]:
        """Those that are online and would work for this analyst, in order of name."""
        return [from_message(PoolWorker, each) for each in self._coordinator.members().pool]

    def jobs(self) -> list[JobStatus]:
        """This analyst's detached jobs, from any session, oldest first."""
        return list_jobs(self._coordinator)

    def job(self, name: str) -> Job[dict[str, Any]]:
        """One of those. Its result is a dict of plain arrays and DataFrames, by name."""
        if not to_text("a job's name", name):
            raise plan_error("a job's name cannot be empty")
        return find_job(self._coordinator, name)

    def paused_jobs(self) -> list[Pause]:
        """This analyst's jobs that stand at a breakpoint, from any session."""
        return [to_pause(each) for each in self._coordinator.paused()]

    def attach(self, job: str | Pause) -> Debugger:
        """A debugger for one of those, such as a `compute()` that waits in another process."""
        name = job.job if isinstance(job, Pause) else to_text("a job's name", job)
        return Debugger(self._coordinator, name)

    def close(self) -> None:
        """Cancels its jobs, unless detached, and frees its data. Its lazy values stop working."""
        self._coordinator.close()

    def __enter__(self) -> Session:  # noqa: PYI034
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(
    address: str,
    *,
    identity: Folder | None = None,
    secure_aggregation: bool = False,
    plaintext_beyond_loopback: bool = False,
) -> Session:
    """Opens a session with the coordinator at "host:port".

    Args:
        address: Its certificate must cover the host.
        identity: The folder with the analyst's key and certificate. By default, that of the local
            cluster which this process runs at the address, else the variable INSITU_IDENTITY.
            Without any, the connection is plain text.
        secure_aggregation: Pools results by secure aggregation even if no site requires it.
        plaintext_beyond_loopback: Allows plain text to another machine.
    """
    channel = Channel(
        "Coordinator", address, identity, plaintext_beyond_loopback=plaintext_beyond_loopback
    )
    return Session(Coordinator(channel, secure_aggregation=bool(secure_aggregation)))
