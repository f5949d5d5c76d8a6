"""What a debugger is told: where a job stands, its values, and what may be known of one."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from insitu._errors import Error, PolicyError, to_error
from insitu._tensors import unpack_result
from insitu.v1 import debugger_pb2 as pb
from insitu.v1 import value_pb2

_COUNTS = ("count", "nan", "inf", "negative", "zero")


@dataclass(frozen=True, repr=False)
class Pause:
    """Where a job stands still."""

    job: str
    """Its name for `insitu debug` and `Session.attach`."""
    line: str
    reason: str
    value: int
    """The id of the value at which it paused."""
    error: Error | None
    """Why the breakpoint's condition could not be evaluated, if that is the reason."""
    limit_seconds: float
    """The job fails after this long without a command."""

    def __repr__(self) -> str:
        where = f"{self.job} is paused at {self.line}: {self.reason}"
        return _lines([where, *str(self.error or "").splitlines()])


@dataclass(frozen=True)
class JobValue:
    """The output of an instruction that the job has passed."""

    id: int
    op: str
    inputs: list[int]
    type: str
    columns: list[str]
    placement: str
    """One of "sites", "pool" and "coordinator"."""
    sites: list[str]
    line: str
    live: bool
    """The rest of the program uses it, or the job is paused at it."""


class JobValues(list[JobValue]):
    """A list that prints as a table."""

    def __repr__(self) -> str:
        rows = [(f"%{each.id}", _call(each), each.type, _place(each), each.line) for each in self]
        return _lines(_table([("VALUE", "OP", "TYPE", "PLACEMENT", "LINE"), *rows]))


@dataclass(frozen=True, repr=False, eq=False)
class Inspection:
    """What the sites' policies let an analyst know of one value."""

    value: JobValue
    total: dict[str, float]
    """The statistics of all of it, by name. One that was refused is absent."""
    sites: dict[str, dict[str, float]]
    """Likewise for each site, if there are several."""
    errors: dict[tuple[str, str], Error]
    """Why a statistic is absent, by site and name. The total's site is ""."""
    rows: Any
    """The first rows, as an array or a DataFrame; or None, and `rows_error` says why."""
    rows_error: Error | None
    notes: list[str]

    def __repr__(self) -> str:
        value = self.value
        lines = [f"%{value.id} = {_call(value)}: {value.type}, {_place(value)}, {value.line}"]
        if value.columns:
            lines.append(f"columns: {', '.join(value.columns)}")
        given = {*self.total, *(name for _, name in self.errors)}
        if names := [name for name in (*_COUNTS, "mean", "std", "min", "max") if name in given]:
            rows = [
                [site or "(total)", *(self._cell(site, name, numbers) for name in names)]
                for site, numbers in {"": self.total, **self.sites}.items()
            ]
            lines += _table([["", *names], *rows])
        problems = [*self.errors.values(), *([self.rows_error] if self.rows_error else [])]
        lines += dict.fromkeys(line for error in problems for line in str(error).splitlines())
        lines += self.notes
        if self.rows is not None:
            lines += str(self.rows).splitlines()
        return _lines(lines)

    def _cell(self, site: str, name: str, numbers: dict[str, float]) -> str:
        if name in numbers:
            return str(numbers[name]) if name in _COUNTS else f"{numbers[name]:.6g}"
        return "refused" if isinstance(self.errors.get((site, name)), PolicyError) else "failed"


def to_pause(pause: pb.Pause) -> Pause:
    error = to_error(pause.condition_error) if pause.HasField("condition_error") else None
    return Pause(pause.job, pause.line, pause.reason, pause.value, error, pause.limit_ms / 1000)


def to_job_value(value: pb.DebugValue) -> JobValue:
    return JobValue(
        id=value.id,
        op=value.op,
        inputs=list(value.inputs),
        type=value.type,
        columns=[column.name for column in value.columns],
        placement=value.placement,
        sites=list(value.sites),
        line=value.line,
        live=value.live,
    )


def to_inspection(inspection: pb.Inspection) -> Inspection:
    numbers: dict[str, dict[str, float]] = {"": {}}
    errors = {}
    for each in inspection.statistics:
        at_site = numbers.setdefault(each.site, {})
        if each.HasField("error"):
            errors[each.site, each.name] = to_error(each.error)
        else:
            at_site[each.name] = int(each.number) if each.name in _COUNTS else each.number
    value, has_rows = to_job_value(inspection.value), inspection.HasField("rows")
    return Inspection(
        value=value,
        total=numbers.pop(""),
        sites=numbers,
        errors=errors,
        rows=_to_rows(inspection.rows, value) if has_rows else None,
        rows_error=None if has_rows else to_error(inspection.rows_error),
        notes=list(inspection.notes),
    )


def announce(pause: pb.Pause) -> None:
    """Tells whoever waits for the job how to go on. By default that is on standard error."""
    logging.getLogger("insitu").warning(
        "%r\nAttach with `insitu debug %s`. It ends after %g s without a command.",
        to_pause(pause),
        pause.job,
        pause.limit_ms / 1000,
    )


def _to_rows(rows: value_pb2.Value, value: JobValue) -> Any:
    if not rows.HasField("table"):
        return unpack_result(rows, iter(()))
    from insitu._frames import to_frame  # noqa: PLC0415

    frame = to_frame(rows.table, iter(()))
    # Dates come as a table of one column.
    return frame if value.type == "table" else frame.iloc[:, 0].to_numpy()


def _call(value: JobValue) -> str:
    return f"{value.op}({', '.join(f'%{each}' for each in value.inputs)})"


def _place(value: JobValue) -> str:
    return f"{value.placement} {', '.join(value.sites)}".rstrip()


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _lines(lines: Iterable[str]) -> str:
    """Escapes what a terminal would act on."""
    return "\n".join(
        "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines
    )
