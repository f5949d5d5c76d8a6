"""Intervals of a column, and lazy counts: of values, of pairs of values, and in bins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu._array import Array, apply, apply_many, implements
from insitu._errors import plan_error
from insitu._graph import Node, Output
from insitu._lazy import Lazy, Reported
from insitu._recoding import level_names, to_edges
from insitu._reports import Run
from insitu._results import unpack_table_or_tensor
from insitu.v1.value_pb2 import Value

if TYPE_CHECKING:
    from insitu._counts import Counts

_MOST_BINS = 1_000_000


class Tabulation(Reported):
    """Computes to counts, which are intervals where a site withheld a cell."""

    __slots__ = ("_make",)

    def __init__(self, source: Lazy, make: Callable[[Any, Run], Counts]) -> None:
        super().__init__(source._coordinator, source._output)
        self._make = make

    def _decode(self, value: Value, chunks: Iterator[bytes]) -> Any:
        return unpack_table_or_tensor(value, chunks)

    def _finish(self, decoded: Any, run: Run) -> Counts:
        return self._make(decoded, run)


def cut(
    x: Array,
    bins: ArrayLike,
    right: bool = True,
    labels: Iterable[object] | Literal[False] | None = None,
    *,
    include_lowest: bool = False,
) -> Array:
    """As pandas.cut with a list of edges. The labels are the result's levels.

    Without `labels` they are texts such as "(30, 40]"; with False the result is the positions.
    """
    _check_lazy("cut", x)
    edges, right = to_edges(bins), bool(right)
    if labels is False:
        closed_ends = right and bool(include_lowest)
        return apply("cells.bin", x, edges, right=right, closed_ends=closed_ends)
    names, numeric = None, None
    if labels is not None:
        listed = list(labels) if isinstance(labels, Iterator) else labels
        names = level_names(listed, "labels")
        numeric = not any(isinstance(label, str) for label in listed)
    options = {"right": right, "include_lowest": bool(include_lowest)}
    return apply("column.cut", x, edges, labels=names, numeric=numeric, **options)


def value_counts(x: Array, sort: bool) -> Tabulation:
    groups = apply("column.counts", x)

    def make(frame: Any, run: Run) -> Counts:
        from insitu._counts import count_values  # noqa: PLC0415

        return count_values(frame, _name_of(x._output), _levels_of(x), run, sort=sort)

    return Tabulation(groups, make)


def crosstab(index: Array, columns: Array, *, margins: bool = False) -> Tabulation:
    """As pandas.crosstab of two lazy vectors. Rows where either is missing are in no cell."""
    _check_lazy("crosstab", index, columns)
    groups = apply("column.counts", index, columns)

    def make(frame: Any, run: Run) -> Counts:
        from insitu._counts import count_pairs  # noqa: PLC0415

        names = [_name_of(index._output) or "row_0", _name_of(columns._output) or "col_0"]
        levels = [_levels_of(index), _levels_of(columns)]
        return count_pairs(frame, names, levels, run, margins=margins)

    return Tabulation(groups, make)


def histogram(
    x: Array, bins: int | ArrayLike = 10, range: Sequence[float] | None = None
) -> Tabulation:
    """As numpy.histogram of a lazy vector. A number of bins needs a `range`.

    Missing values, and those beyond the edges, are in no bin.
    """
    _check_lazy("histogram", x)
    edges = _histogram_edges(bins, range)
    cells = apply("cells.bin", x, edges, closed_ends=True)
    counts = apply("stack", *apply_many("cells.count", 3, cells, cells=len(edges) - 1))

    def make(stacked: Any, run: Run) -> Counts:
        from insitu._counts import Histogram  # noqa: PLC0415

        return Histogram(stacked, edges, _name_of(x._output), run)

    return Tabulation(counts, make)


@implements(np.histogram)
def _histogram(
    a: Array, bins: int | ArrayLike = 10, range: Sequence[float] | None = None
) -> tuple[Tabulation, NDArray[np.float64]]:
    edges = _histogram_edges(bins, range)
    return histogram(a, edges), edges


def _check_lazy(function: str, *columns: object) -> None:
    for column in columns:
        if not isinstance(column, Array):
            kind = type(column).__name__
            raise plan_error(f'{function} takes lazy columns, such as t["age"], and not a {kind}')


def _histogram_edges(bins: object, limits: Sequence[float] | None) -> NDArray[np.float64]:
    if not isinstance(bins, int | np.integer):
        return to_edges(bins)
    if limits is None:
        raise plan_error(
            "a number of bins needs range=(low, high), since the least and the greatest value "
            "would tell of single rows; or list the edges"
        )
    ends = to_edges(limits)
    if len(ends) != 2 or not np.all(np.isfinite(ends)) or not 0 < bins <= _MOST_BINS:
        raise plan_error(f"`range` must be two finite numbers, and `bins` from 1 to {_MOST_BINS}")
    return to_edges(np.linspace(ends[0], ends[1], int(bins) + 1))


def _levels_of(x: Array) -> list[str] | None:
    """Asks the coordinator."""
    declared = apply("column.counts", x)._type().levels
    return next((list(levels.names) for levels in declared.values()), None)


def _name_of(node: Node) -> str | None:
    """Of the column that it is, or that it was made from with constants alone."""
    while isinstance(node, Output):
        op = node.call.instruction.op
        if op.name == "table.column":
            return op.argDescriptor[0].stringValue
        lazy = [each for each in node.call.inputs if isinstance(each, Output)]
        if len(lazy) != 1 and op.name != "compress":
            break
        node = node.call.inputs[0] if op.name == "compress" else lazy[0]
    return None
