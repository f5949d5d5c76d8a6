"""Lazy tables."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, overload

from insitu._arguments import to_names
from insitu._array import Array, apply
from insitu._datasets import kind_name
from insitu._errors import Error, plan_error
from insitu._graph import Output
from insitu._groups import GroupBy
from insitu._lazy import Lazy, PoolPath, record
from insitu._recoding import OMITTED, level_attributes, to_pairs
from insitu.v1.value_pb2 import Value

if TYPE_CHECKING:
    import pandas as pd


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

    def categorize(self, name: str, levels: Iterable[object], reference: object = None) -> Table:
        """Declares the values that a column may hold, in order, for all that uses this table.

        A regression compares the others with `reference`, by default the first. A level that no
        row has is kept, and a value that is no level is an error.
        """
        return self._derive("table.categorize", name=name, **level_attributes(levels, reference))

    def fillna(self, value: object) -> Table:
        """Fills missing cells: by a mapping from columns, or in all that hold what `value` is."""
        values: Any = value if hasattr(value, "items") else {None: value}
        table = self
        for name, filling in values.items():
            table = table._derive("table.fillna", filling, name=name)
        return table

    def replace(self, to_replace: object, value: object = OMITTED) -> Table:
        """As in pandas. `{"chol": {0: None}}` is for one column; `{0: None}` for all numbers."""
        by_column: dict[str | None, tuple[object, object]] = {None: (to_replace, value)}
        if isinstance(to_replace, Mapping) and value is not OMITTED:
            news = value if isinstance(value, Mapping) else dict.fromkeys(to_replace, value)
            by_column = {name: (old, news.get(name, OMITTED)) for name, old in to_replace.items()}
        elif isinstance(to_replace, Mapping) and all(
            isinstance(each, Mapping) for each in to_replace.values()
        ):
            by_column = {name: (pairs, OMITTED) for name, pairs in to_replace.items()}
        table = self
        for name, (old, new) in by_column.items():
            table = table._derive("table.replace", *to_pairs(old, new), name=name)
        return table

    def drop(self, *, columns: str | Iterable[str]) -> Table:
        return self._derive("table.drop", columns=to_names(columns, "columns"))

    def rename(self, *, columns: Mapping[str, str]) -> Table:
        if not isinstance(columns, Mapping):
            raise plan_error("`columns` must be a mapping from old to new names")
        old, new = to_names(columns, "an old name"), to_names(columns.values(), "a new name")
        return self._derive("table.rename", columns=old, names=new)

    def to_array(self) -> Array:
        """A float64 matrix, with NaN for missing cells."""
        return apply("table.to_array", self)

    def count(self, timeout: float | None = None) -> int:
        """Computes the number of rows."""
        return int(apply("table.count", self).compute(timeout))

    def breakpoint(self, when: str | Array | None = None, *, at: str | None = None) -> Table:
        """As Array.breakpoint. "nan" and the like look at all columns of numbers."""
        return Table(self._coordinator, self._with_breakpoint(when, at))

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
        if isinstance(by, Lazy):
            raise plan_error("groupby takes names of columns; assign() the key to the table first")
        return GroupBy(self, to_names(by, "the key of groupby"), None)

    def _repr_html_(self) -> str:
        """The columns and their levels, which come from the coordinator. It reads no row."""
        try:
            described = self._type()
        except Error as error:
            return f"<pre>{html.escape(repr(self))}\n{html.escape(str(error))}</pre>"
        lines = ["<tr><th>column</th><th>holds</th><th>levels</th></tr>"]
        for column in described.columns:
            kind = kind_name(column.kind)
            names = []
            if column.name in described.levels:
                levels = described.levels[column.name]
                names = list(levels.names)
                names[levels.reference] += " (reference)"
            cells = (html.escape(cell) for cell in (column.name, kind, ", ".join(names)))
            lines.append(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>")
        return f"<div><p>{html.escape(repr(self))}</p><table>{''.join(lines)}</table></div>"

    def _derive(self, op: str, *operands: object, **attributes: object) -> Table:
        coordinator, call = record(op, (self, *operands), attributes)
        return Table(coordinator, Output(call, 0))

    def _decode(self, value: Value, chunks: Iterator[bytes]) -> pd.DataFrame:
        from insitu._frames import to_frame  # noqa: PLC0415

        return to_frame(value.table, chunks)
