"""What every procedure's result can do."""

from __future__ import annotations

import abc
import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from insitu._reports import Run


@dataclass(frozen=True, repr=False)
class Summary:
    """A report that prints as text, and as HTML in a notebook."""

    title: str
    figures: Mapping[str, object]
    tables: Sequence[pd.DataFrame]
    notes: Sequence[str] = field(default=())

    def as_text(self) -> str:
        width = max(map(len, self.figures), default=0)
        figures = [f"{name:<{width}}  {_show(value)}" for name, value in self.figures.items()]
        tables = [table.to_string(float_format=_show) for table in self.tables]
        parts = [self.title, "\n".join(figures), *tables, "\n".join(self.notes)]
        return "\n\n".join(filter(None, parts))

    def as_html(self) -> str:
        figures = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(_show(value))}</td></tr>"
            for name, value in self.figures.items()
        )
        tables = "".join(table.to_html(float_format=_show) for table in self.tables)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        title = html.escape(self.title)
        return f"<div><p><b>{title}</b></p><table>{figures}</table>{tables}{notes}</div>"

    __repr__ = as_text
    _repr_html_ = as_html


def _show(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


class Result(abc.ABC):
    """A procedure's result, with the sites and rows behind it."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @property
    def sites(self) -> list[str]:
        return self.run.sites

    @property
    def rows(self) -> dict[str, int | None]:
        """By site; None under secure aggregation, where only `run.total_rows` is known."""
        return self.run.rows

    def manifest(self) -> dict[str, Any]:
        return self.run.manifest()

    def write_manifest(self, path: str | os.PathLike[str]) -> None:
        self.run.write_manifest(path)

    def summary(self) -> Summary:
        own = self._summarise()
        sites = ", ".join(
            site if rows is None else f"{site} ({rows})" for site, rows in self.rows.items()
        )
        behind = f"{self.run.total_rows} rows" + (f", from {sites}." if sites else ".")
        return Summary(own.title, own.figures, own.tables, [behind, *own.notes, *self.run.warnings])

    @abc.abstractmethod
    def _summarise(self) -> Summary:
        """The summary, less the sites and the run's warnings."""

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
