"""Lazy tables, and their sums by group."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, overload

from insitu._array import Array, apply
from insitu._errors import plan_error
from insitu._graph import Output
from insitu._lazy import Lazy, PoolPath, record, to_names
from insitu.v1.value_pb2 import Value

if TYPE_CHECKING:
    import pandas as pd

    from insitu._coordinator import Coordinator


def _decode_frame(value: Value, chunks: Iterator[bytes]) -> pd.DataFrame:
    from insitu._frames import to_frame  # noqa: PLC0415

    return to_frame(value.table, chunks)


class Table(Lazy):
    """Named columns over the rows of several sites, or of the pool. Lazy and immutable.

    `compute()` gives a DataFrame, which sites allow only under a public policy.
    """

    __module__ = "insitu"
    __slots__ = ()

    @property
    def columns(self) -> list[str]:
        """Asks the coordinator, once."""
        return [column.name for column in self._type().columns]

    @overload
    def __getitem__(self, key: str) -> Array: ...
    @overload
    def __getitem__(self, key: list[str] | Array) -> Table: ...
    def __getitem__(self, key: str | list[str] | Array) -> Array | Table:
        """A column by its name, some columns by a list, or some rows by a lazy mask."""
        if isinstance(key, str):
            return apply("table.column", self, name=key)
        if isinstance(key, Array):
            return self._derive("table.filter", key)
        what = "a table's index, unless it is a mask made from its own columns,"
        return self._derive("table.select", columns=to_names(key, what))

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __eq__(self, other: object) -> bool:
        # Python's default would quietly give False, and `t[t == 0]` a puzzling error.
        raise plan_error("a table cannot be compared; compare a column, or to_array()")

    __hash__ = None  # type: ignore[assignment]

    def dropna(self, subset: str | Iterable[str] | None = None) -> Table:
        """The rows with no missing cell in `subset`, or in any column."""
        columns = None if subset is None else to_names(subset, "subset")
        return self._derive("table.dropna", columns=columns)

    def assign(self, /, **columns: Any) -> Table:
        """Adds or replaces columns: lazy vectors, scalars, or functions of the table so far."""
        table = self
        for name, values in columns.items():
            operand = values(table) if callable(values) else values
            table = table._derive("table.assign", operand, name=name)
        return table

    def to_array(self) -> Array:
        """A float64 matrix, with NaN for missing cells."""
        return apply("table.to_array", self)

    def count(self, timeout: float | None = None) -> int:
        """Computes the number of rows."""
        return int(apply("table.count", self).compute(timeout))

    def persist(self, timeout: float | None = None) -> Table:
        """Computes a table of the pool now, and keeps it there while the result is in use."""
        return Table(self._coordinator, self._persisted(timeout))

    def write_parquet(
        self,
        path: PoolPath,
        overwrite: bool = False,
        columns: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> int:
        """Has the pool write `columns`, or all, as a folder of files. Returns the row count."""
        table = self if columns is None else self[to_names(columns, "columns")]
        return table._write_parquet(path, overwrite, [], timeout)

    def groupby(self, by: str | Iterable[str]) -> GroupBy:
        return GroupBy(self, to_names(by, "the key of groupby"), None)

    def _derive(self, op: str, *operands: object, **attributes: object) -> Table:
        coordinator, call = record(op, (self, *operands), attributes)
        return Table(coordinator, Output(call, 0))

    def _decode(self, value: Value, chunks: Iterator[bytes]) -> pd.DataFrame:
        return _decode_frame(value, chunks)


class GroupBy:
    """A table's rows by key. Rows with a missing key are in no group."""

    def __init__(self, table: Table, keys: list[str], columns: list[str] | None) -> None:
        self._table = table
        self._keys = keys
        self._columns = columns

    def __getitem__(self, columns: str | Iterable[str]) -> GroupBy:
        return GroupBy(self._table, self._keys, to_names(columns, "the columns to sum"))

    def sum(self) -> GroupSums:
        """Sums the chosen columns, or all but the keys."""
        columns = self._columns
        if columns is None:
            columns = [name for name in self._table.columns if name not in self._keys]
        attributes = {"keys": self._keys, "columns": columns}
        coordinator, call = record("table.group_sum", (self._table,), attributes)
        return GroupSums(coordinator, Output(call, 0), self._keys)


class GroupSums(Lazy):
    """Computes to a DataFrame indexed by the keys: the sums, count_low, count_high and partial."""

    __slots__ = ("_keys",)

    def __init__(self, coordinator: Coordinator, output: Output, keys: list[str]) -> None:
        super().__init__(coordinator, output)
        self._keys = keys

    def _decode(self, value: Value, chunks: Iterator[bytes]) -> pd.DataFrame:
        frame = _decode_frame(value, chunks).set_index(self._keys)
        return frame.astype({"count_low": "int64", "count_high": "int64", "partial": "bool"})
