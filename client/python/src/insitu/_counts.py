"""Computed counts, with the cells that sites withheld. Import it late: pandas is slow to load."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from insitu._errors import plan_error
from insitu._plots import axes, literal
from insitu._reports import Run
from insitu.stats._result import Result, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARGIN = "All"
# Of a crosstab's cells, most of which may be empty.
_MOST_CELLS = 10_000_000
_MOST_SHOWN_ROWS = 60


class Counts(Result):
    """The rows in each cell: from `low` to `high`, which differ only where `partial` is true.

    The three are Series, or DataFrames for a crosstab.
    """

    def __init__(self, low: Any, high: Any, partial: Any, run: Run, unlisted: int = 0) -> None:
        super().__init__(run)
        self.low = low
        self.high = high
        self.partial = partial
        self.unlisted = unlisted
        """The most rows of any one cell that is not listed, since no site could release it."""

    @property
    def counts(self) -> Any:
        """The exact counts, with <NA> where a site withheld a cell."""
        return self.low.astype("Int64").mask(self.partial)

    def _summarise(self) -> Summary:
        low, high = self.low.astype(str), self.high.astype(str)
        shown = pd.DataFrame(low.mask(self.partial, low + " to " + high))
        notes = []
        if len(shown) > _MOST_SHOWN_ROWS:
            notes.append(f"These are the first {_MOST_SHOWN_ROWS} of {len(shown)} lines.")
        if self.unlisted or self.partial.to_numpy().any():
            notes.append("The numbers of rows by site leave out the withheld cells.")
        if self.unlisted:
            notes.append(
                "A value that no site could release is not listed. To list it, declare the "
                "levels with categorize()."
            )
        return Summary("Counts", {}, [shown.head(_MOST_SHOWN_ROWS)], notes)


class Histogram(Counts):
    """Counts by bin. Each bin holds its left edge, and the last one its right edge too."""

    def __init__(
        self, stacked: NDArray[np.int64], edges: NDArray[np.float64], name: str | None, run: Run
    ) -> None:
        bins = pd.IntervalIndex.from_breaks(edges.tolist(), closed="left", name=name)
        low, high, partial = (pd.Series(part, bins, name="count") for part in stacked)
        super().__init__(low, high, partial.astype(bool), run)
        self.edges = edges

    def _summarise(self) -> Summary:
        counts = super()._summarise()
        notes = ["The last bin holds its right edge too.", *counts.notes]
        return Summary("Histogram", {}, counts.tables, notes)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws a bar for each bin, hatched between the bounds of a count that is not exact."""
        if not np.all(np.isfinite(self.edges)):
            raise plan_error("a bin without an end cannot be drawn; use finite edges")
        ax = axes(ax)
        left, widths = self.edges[:-1], np.diff(self.edges)
        low, high, partial = (each.to_numpy() for each in (self.low, self.high, self.partial))
        ax.bar(left, low, widths, align="edge", edgecolor="white")
        if partial.any():
            ax.bar(
                left[partial],
                (high - low)[partial],
                widths[partial],
                low[partial],
                align="edge",
                fill=False,
                hatch="///",
                edgecolor="grey",
                label="withheld, at most",
            )
            ax.legend()
        ax.set_xlabel(literal(self.low.index.name or ""))
        ax.set_ylabel("Rows")
        return ax


def count_values(
    groups: pd.DataFrame, name: str | None, levels: list[str] | None, run: Run, *, sort: bool
) -> Counts:
    """`groups` is what `column.counts` gives."""
    labels, places = _axis(groups.iloc[:, 0], name, levels)
    groups = groups.iloc[:, 1:].set_axis(labels[places])
    if sort:
        groups = groups.sort_values("count_low", ascending=False, kind="stable")
    low, high, partial = (
        groups[column].astype(dtype).rename("count")
        for column, dtype in (("count_low", np.int64), ("count_high", np.int64), ("partial", bool))
    )
    return Counts(low, high, partial, run, _unlisted(groups))


def count_pairs(
    groups: pd.DataFrame,
    names: list[str],
    levels: list[list[str] | None],
    run: Run,
    *,
    margins: bool,
) -> Counts:
    """Likewise, for two keys. A pair that is not in `groups` is empty, unless it was withheld."""
    index, rows = _axis(groups.iloc[:, 0], names[0], levels[0])
    columns, places = _axis(groups.iloc[:, 1], names[1], levels[1])
    shape = (len(index), len(columns))
    if shape[0] * shape[1] > _MOST_CELLS:
        raise plan_error(f"a crosstab of {shape[0]} by {shape[1]} cells is too large; use groupby")
    groups = groups.iloc[:, 2:]
    unlisted = _unlisted(groups)
    low, high = np.zeros(shape, np.int64), np.full(shape, unlisted)
    partial = np.full(shape, unlisted > 0)
    for matrix, column in ((low, "count_low"), (high, "count_high"), (partial, "partial")):
        matrix[rows, places] = groups[column].to_numpy(matrix.dtype)
    if margins:
        if _MARGIN in index or _MARGIN in columns:
            raise plan_error(f"a level is named {_MARGIN!r}, as the margins are; replace it")
        # Along an axis without levels, any number of cells may be unlisted. But no site withholds
        # more rows than it releases.
        most_withheld = low.sum()
        is_open = [unlisted > 0 and each is None for each in levels]
        low, high, partial = _with_margins(low), _with_margins(high), _with_margins(partial) > 0
        if is_open[0]:
            high[-1, :], partial[-1, :] = low[-1, :] + most_withheld, True
        if is_open[1]:
            high[:, -1], partial[:, -1] = low[:, -1] + most_withheld, True
        index, columns = (pd.Index([*axis, _MARGIN], name=axis.name) for axis in (index, columns))
    low_frame, high_frame, flags = (pd.DataFrame(x, index, columns) for x in (low, high, partial))
    return Counts(low_frame, high_frame, flags, run, unlisted)


def _with_margins(matrix: NDArray[Any]) -> NDArray[Any]:
    taller = np.vstack([matrix, matrix.sum(axis=0)])
    return np.column_stack([taller, taller.sum(axis=1)])


def _unlisted(groups: pd.DataFrame) -> int:
    return int(groups["unlisted_high"].to_numpy(np.int64).max(initial=0))


def _axis(
    keys: pd.Series[Any], name: str | None, levels: list[str] | None
) -> tuple[pd.Index[Any], NDArray[np.intp]]:
    """The labels, and each key's place among them."""
    found = keys.tolist()
    labels: list[Any]
    if levels is None:
        labels = sorted(set(found))
    elif keys.dtype == "string":
        labels = levels
    else:
        labels = [
            level == "True" if level in ("False", "True") else float(level) for level in levels
        ]
    # A column of integers is a vector of floats.
    if all(type(x) is float and x.is_integer() and abs(x) < 2**53 for x in labels):
        labels = [int(label) for label in labels]
    places = {label: place for place, label in enumerate(labels)}
    return pd.Index(labels, name=name), np.array([places[key] for key in found], np.intp)
