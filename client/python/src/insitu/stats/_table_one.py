"""Lays the statistics of `describe` out as text."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import pandas as pd

_Line = Mapping[Hashable, Any]

_WITHHELD = "withheld"


def lay_out(statistics: pd.DataFrame, groups: pd.DataFrame, omitted: pd.DataFrame) -> pd.DataFrame:
    """A column for each group, and rows labelled by the data's column and the statistic."""
    sizes = [_count(size, "count") for size in groups.to_dict("records")]
    labels, cells = [("rows", "n")], [sizes]
    records = statistics.to_dict("records")
    # A row of the table comes as one line for each group.
    for first in range(0, len(records), len(groups) or 1):
        lines = records[first : first + len(groups)]
        for label, row in _rows_of(lines):
            labels.append((lines[0]["column"], label))
            cells.append(row)
    for column in omitted.loc[omitted["what"] == "column", "column"]:
        labels.append((column, ""))
        cells.append(["left out"] * len(groups))
    return pd.DataFrame(cells, pd.MultiIndex.from_tuples(labels), list(groups.index))


def notes_on(statistics: pd.DataFrame, omitted: pd.DataFrame) -> list[str]:
    notes = []
    if (statistics["partial"] | (statistics["missing_low"] < statistics["missing_high"])).any():
        notes.append(
            "Sites withheld small cells (min_cell): a-b is a count's range, "
            "and * marks figures that lack those rows."
        )
    for column, what, reason in omitted.itertuples(index=False):
        subject = {"column": f"`{column}`", "groups": f"the groups by `{column}`"}.get(
            what, f"the {what} of `{column}`" if column else what
        )
        notes.append(f"Left out {subject}: {reason.rstrip('.')}.")
    return notes


def _rows_of(lines: list[dict[Hashable, Any]]) -> Iterator[tuple[str, list[str]]]:
    kind = lines[0]["kind"]
    if kind == "level":
        yield f"{lines[0]['level']}, n (%)", [_share(line) for line in lines]
        return
    yield "n", [_count(line, "count") for line in lines]
    if any(line["missing_high"] for line in lines):
        yield "missing", [_count(line, "missing") for line in lines]
    if kind != "numbers":
        return
    decimals = _decimals(lines)
    yield "mean (SD)", [_moments(line, decimals) for line in lines]
    for label, pattern, names in (
        ("median [Q1, Q3]", "{} [{}, {}]", ("median", "q25", "q75")),
        ("min, max", "{}, {}", ("min", "max")),
    ):
        if not all(math.isnan(line[names[0]]) for line in lines):
            yield label, [_figures(line, pattern, names, decimals) for line in lines]


def _decimals(lines: list[dict[Hashable, Any]]) -> int:
    """Enough for two digits of the standard deviation, and at least one."""
    sizes = (abs(line[name]) for name in ("std", "mean", "median") for line in lines)
    size = next((size for size in sizes if 0 < size < math.inf), 1.0)
    return max(1, 1 - math.floor(math.log10(size)))


def _range(low: str, high: str) -> str:
    return low if low == high else f"{low}-{high}"


def _count(line: _Line, name: str) -> str:
    return _range(str(line[f"{name}_low"]), str(line[f"{name}_high"]))


def _share(line: _Line) -> str:
    if math.isnan(line["percent_low"]):
        return _count(line, "count")
    percent = _range(f"{line['percent_low']:.1f}", f"{line['percent_high']:.1f}")
    return f"{_count(line, 'count')} ({percent})"


def _figures(line: _Line, pattern: str, names: tuple[str, ...], decimals: int) -> str:
    if line["count_high"] == 0:
        return ""
    if math.isnan(line[names[0]]):
        return _WITHHELD if names[0] != "mean" or line["partial"] else "nan"
    return pattern.format(*(f"{line[name]:.{decimals}f}" for name in names))


def _moments(line: _Line, decimals: int) -> str:
    text = _figures(line, "{} ({})", ("mean", "std"), decimals)
    return f"{text}*" if line["partial"] and text != _WITHHELD else text
