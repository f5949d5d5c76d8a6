"""A table's rows by key, and their statistics."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from insitu._arguments import to_names
from insitu._errors import plan_error
from insitu._lazy import Reported
from insitu._reports import Run
from insitu.v1.value_pb2 import Value

if TYPE_CHECKING:
    import pandas as pd

    from insitu._table import Table

_STATISTICS = ("size", "count", "sum", "mean", "var", "std", "sem")
_COUNT_COLUMNS = {"count_low": "int64", "count_high": "int64", "partial": "bool"}


class _Wanted(NamedTuple):
    label: Hashable
    column: str
    statistic: str


class GroupBy:
    """A table's rows by key. Rows with a missing key are in no group, and missing values skipped.

    Each result computes to a DataFrame indexed by the keys, which ends with the columns
    count_low, count_high and partial. Its `attrs` list the sites and rows behind it.
    """

    def __init__(self, table: Table, keys: list[str], chosen: str | list[str] | None) -> None:
        self._table = table
        self._keys = keys
        self._chosen = chosen

    def __getitem__(self, columns: str | Iterable[str]) -> GroupBy:
        names = to_names(columns, "the columns to sum")
        return GroupBy(self._table, self._keys, columns if isinstance(columns, str) else names)

    def __repr__(self) -> str:
        return f"<insitu.GroupBy: by {', '.join(self._keys)}>"

    def sum(self) -> GroupSums:
        """Sums the chosen columns, or all but the keys."""
        sums = self._table._derive("table.group_sum", keys=self._keys, columns=self._columns())
        return GroupSums(sums, self._keys)

    def size(self) -> GroupStatistics:
        return GroupStatistics(self._table, self._keys, [_Wanted("size", "", "size")])

    def count(self) -> GroupStatistics:
        return self._of_each("count")

    def mean(self) -> GroupStatistics:
        return self._of_each("mean")

    def var(self) -> GroupStatistics:
        return self._of_each("var")

    def std(self) -> GroupStatistics:
        return self._of_each("std")

    def agg(
        self,
        func: str | Iterable[str] | Mapping[str, str | Iterable[str]] | None = None,
        /,
        **named: Any,
    ) -> GroupStatistics:
        """As in pandas, by name: size, count, sum, mean, var, std and sem.

        Takes one name, a list, a mapping from columns to either, or `label=(column, name)`.
        """
        if (func is None) == (not named):
            raise plan_error("agg takes either statistics, or label=(column, statistic) pairs")
        if isinstance(func, str):
            return self.size() if func == "size" else self._of_each(func)
        if func is None:
            wanted = [self._named(label, pair) for label, pair in named.items()]
        elif isinstance(func, Mapping) and all(isinstance(name, str) for name in func.values()):
            wanted = [_Wanted(column, column, str(name)) for column, name in func.items()]
        elif isinstance(func, Mapping):
            wanted = [
                _Wanted((column, name), column, name)
                for column, names in func.items()
                for name in to_names(names, "a statistic")
            ]
        else:
            names = to_names(func, "a statistic")
            wanted = [
                _Wanted(name if isinstance(self._chosen, str) else (column, name), column, name)
                for column in self._columns()
                for name in names
            ]
        return GroupStatistics(self._table, self._keys, wanted)

    def _columns(self) -> list[str]:
        if self._chosen is None:
            return [name for name in self._table.columns if name not in self._keys]
        return to_names(self._chosen, "columns")

    def _of_each(self, statistic: str) -> GroupStatistics:
        wanted = [_Wanted(column, column, statistic) for column in self._columns()]
        return GroupStatistics(self._table, self._keys, wanted)

    def _named(self, label: str, pair: Any) -> _Wanted:
        if isinstance(self._chosen, str) and isinstance(pair, str):
            return _Wanted(label, self._chosen, pair)
        if hasattr(pair, "aggfunc"):
            pair = (pair.column, pair.aggfunc)
        if not isinstance(pair, tuple) or len(pair) != 2 or not isinstance(pair[0], str):
            raise plan_error(f'write `{label}` as (column, statistic), such as ("age", "mean")')
        return _Wanted(label, *pair)


class GroupSums(Reported):
    """Computes to a DataFrame indexed by the keys: the sums, count_low, count_high and partial."""

    __slots__ = ("_keys",)

    def __init__(self, groups: Table, keys: list[str]) -> None:
        super().__init__(groups._coordinator, groups._output)
        self._keys = keys

    def _decode(self, value: Value, chunks: Iterator[bytes]) -> pd.DataFrame:
        from insitu._frames import to_frame  # noqa: PLC0415

        return to_frame(value.table, chunks)

    def _finish(self, decoded: pd.DataFrame, run: Run) -> pd.DataFrame:
        frame = self._arrange(decoded)
        frame.attrs = {"sites": run.sites, "rows": run.rows, "manifest": run.manifest()}
        return frame

    def _arrange(self, groups: pd.DataFrame) -> pd.DataFrame:
        return groups.set_index(self._keys).astype(_COUNT_COLUMNS)


class GroupStatistics(GroupSums):
    """Likewise, with other statistics in the place of the sums."""

    __slots__ = ("_wanted",)

    def __init__(self, table: Table, keys: list[str], wanted: list[_Wanted]) -> None:
        _check(keys, wanted)
        # Each with the column of the table that is summed for it.
        self._wanted: list[_Wanted] = []
        for label, column, statistic in wanted:
            summed = f"notna({column})" if statistic == "count" else column
            if statistic == "count":
                table = table.assign(**{summed: table[column].notna()})
            self._wanted.append(_Wanted(label, summed, statistic))
        columns = dict.fromkeys(each.column for each in self._wanted if each.statistic != "size")
        super().__init__(table._derive("table.group_stats", keys=keys, columns=[*columns]), keys)

    def _arrange(self, groups: pd.DataFrame) -> pd.DataFrame:
        import pandas as pd  # noqa: PLC0415

        # By position, since a key may have any name.
        index = groups.iloc[:, : len(self._keys)].set_index(self._keys).index
        parts = groups.iloc[:, len(self._keys) :].astype(_COUNT_COLUMNS)
        columns = {each.label: _statistic(parts, each) for each in self._wanted}
        has_levels = any(isinstance(label, tuple) for label in columns)
        columns |= {(name, "") if has_levels else name: parts[name] for name in _COUNT_COLUMNS}
        return pd.DataFrame(columns).set_axis(index)


def _check(keys: list[str], wanted: list[_Wanted]) -> None:
    if len(set(keys)) < len(keys):
        raise plan_error("a key of groupby is given twice")
    labels: set[Hashable] = set(_COUNT_COLUMNS)
    for label, _, statistic in wanted:
        if statistic not in _STATISTICS:
            raise plan_error(
                f"{statistic!r} is no statistic of groups; name one of {', '.join(_STATISTICS)}. "
                "For another, filter the table to a group"
            )
        if label in labels:
            raise plan_error(f"the result would have two columns named {label!r}")
        labels.add(label)


def _statistic(parts: pd.DataFrame, wanted: _Wanted) -> pd.Series[Any]:
    """A count that is not exact is missing, and so is a sum of which nothing was released."""
    low, high, partial = (parts[name] for name in _COUNT_COLUMNS)
    if wanted.statistic == "size":
        return low.astype("Int64").mask(low != high)
    total, count, deviations = (
        parts[f"{wanted.column}.{name}"] for name in ("sum", "count", "deviations")
    )
    # A row is partial if any of its columns is; this one may have all its rows even so.
    is_short = partial & (count != high)
    variance = (deviations / (count - 1)).where(count > 1)
    match wanted.statistic:
        case "count":
            return total.astype("Int64").mask(is_short)
        case "sum":
            return total.mask(is_short & (total == 0))
        case "mean":
            return total / count
        case "var":
            return variance
        case "std":
            return variance.pow(0.5)
        case _:
            return (variance / count).pow(0.5)
