"""An analyst's connection to a coordinator."""

from __future__ import annotations

import os
from collections.abc import Iterable

from insitu._coordinator import Coordinator, Run
from insitu._datasets import Dataset, to_dataset
from insitu._errors import plan_error
from insitu._graph import Call, Output
from insitu._instructions import describe
from insitu._model import Model
from insitu._model_files import ModelSource, read_model
from insitu._rpc import Channel
from insitu._source import user_line
from insitu._table import Table, to_names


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

    def close(self) -> None:
        """Cancels the session's jobs and frees its uploads. Its lazy values stop working."""
        self._coordinator.close()

    def __enter__(self) -> Session:  # noqa: PYI034
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(address: str, *, identity: str | os.PathLike[str] | None = None) -> Session:
    """Opens a session with the coordinator at "host:port"."""
    return Session(Coordinator(Channel("Coordinator", address, identity)))
