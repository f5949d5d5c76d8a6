"""Tables of files that the pool reads."""

import datetime
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from insitu._arguments import to_names, to_pool_path
from insitu._coordinator import Coordinator
from insitu._deadline import Deadline
from insitu._errors import DataError, plan_error
from insitu._graph import PoolData, read_pool_data
from insitu._lazy import PoolPath
from insitu._source import located
from insitu._table import Table
from insitu.v1.coordinator_pb2 import FileOptions, OpenFilesRequest, OpenFilesResponse

Patterns: TypeAlias = PoolPath | Iterable[PoolPath]
Missing: TypeAlias = Iterable[object] | Mapping[str, Iterable[object]]


class Files(PoolData):
    def __init__(self, patterns: Patterns, options: FileOptions) -> None:
        super().__init__()
        is_one = isinstance(patterns, str | bytes | os.PathLike)
        listed: list[Any] = (
            [patterns] if is_one or not isinstance(patterns, Iterable) else list(patterns)
        )
        if not listed:
            raise plan_error("the list of files to read is empty")
        self._patterns = [to_pool_path(pattern) for pattern in listed]
        self._options = options
        self._first_seen: OpenFilesResponse | None = None

    def create(self, coordinator: Coordinator, data_id: int, deadline: Deadline) -> None:
        request = OpenFilesRequest(id=data_id, options=self._options, patterns=self._patterns)
        seen = coordinator.open_files(request, deadline)
        if self._first_seen is None:
            self._first_seen = seen
        elif seen != self._first_seen:
            names = ", ".join(self._patterns)
            raise DataError(located(f"{names} changed since it was opened; read it again"))


def open_table(coordinator: Coordinator, data: PoolData, timeout: float | None) -> Table:
    """Creates the data at once, so that a mistake is reported at the caller's line."""
    coordinator.pool_id(data, Deadline(timeout))
    return Table(coordinator, read_pool_data(data))


def file_options(
    file_format: str,
    missing: Missing | None,
    columns: Iterable[str] | None = None,
    **others: Any,
) -> FileOptions:
    """Those of `others` that are None are left out."""
    options = FileOptions(format=file_format)
    if columns is not None:
        options.columns.extend(to_names(columns, "columns"))
    for name, value in others.items():
        if value is None:
            continue
        try:
            setattr(options, name, value)
        except (TypeError, ValueError):
            raise plan_error(f"{name}= cannot be {value!r}") from None
    if missing is not None:
        by_column = missing if isinstance(missing, Mapping) else {"*": missing}
        for column in to_names(by_column, "each key of missing="):
            options.missing[column].spellings.extend(_spellings(by_column[column]))
    return options


def _spellings(given: object) -> list[str]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for each in listed:
        if not isinstance(each, str | numbers.Real | datetime.date):
            raise plan_error(f"missing= takes texts, numbers and dates, not {each!r}")
    return [str(each).lower() if isinstance(each, bool) else str(each) for each in listed]
