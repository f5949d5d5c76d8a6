"""What the coordinator says about a job, and about the pool."""

import importlib.metadata
import json
import math
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import ListValue, Struct

from insitu.v1 import coordinator_pb2 as pb
from insitu.v1.procedure_pb2 import Manifest


@dataclass(frozen=True)
class PoolWorker:
    """A pool worker that is online."""

    name: str
    threads: int
    draining: bool
    """It finishes its tasks, and takes no more."""
    memory_bytes: int
    """What it holds in memory, as of its last answer."""
    spilled_bytes: int
    """Likewise on disk."""


@dataclass(frozen=True)
class PoolWork:
    """What a pool worker did for one computation."""

    partitions: int
    """The partitions whose result it gave."""
    stolen: int
    """Those of them that it took over from a slower worker."""
    recomputed: int
    """The persisted partitions that it computed again from their lineage."""
    partition_bytes_sent: int
    """The size of the pieces of scattered arrays that it was sent."""
    broadcast_bytes_sent: int
    """Likewise of the operands and models that every partition needs."""


@dataclass(frozen=True)
class GpuInstruction:
    """A primitive of the plan that ran on a GPU."""

    id: int
    """As `explain()` shows it."""
    op: str
    line: str
    workers: list[str]
    """The sites or pool workers at which it did, or "the coordinator"."""


@dataclass(frozen=True)
class Run:
    """What one computation took."""

    rounds: int
    """Round trips to workers."""
    sites: list[str]
    """The sites that contributed."""
    rows: dict[str, int | None]
    """By site, the most rows that any one of its results covered, secure aggregates aside.

    None where secure aggregation hides the count.
    """
    bytes_released: dict[str, int]
    """By site, the size of the values that left it."""
    model_bytes_sent: dict[str, int]
    """By site, the size of the models that it did not have yet."""
    total_rows: int = 0
    """The most rows, of all sites together, that any one result covered."""
    secure_aggregation: bool = False
    """Whether some results were pooled by secure aggregation."""
    pool: dict[str, PoolWork] = field(default_factory=dict)
    """By pool worker. Empty if the pool had no part in it."""
    warnings: list[str] = field(default_factory=list)
    _manifest: Manifest = field(default_factory=Manifest, repr=False, compare=False)
    gpu: list[GpuInstruction] = field(default_factory=list)

    def manifest(self) -> dict[str, Any]:
        """What the result was computed from: hashes, versions, sites and their rows."""
        message = Manifest()
        message.CopyFrom(self._manifest)
        message.ClearField("options")
        manifest: dict[str, Any] = MessageToDict(message, preserving_proto_field_name=True)
        if message.procedure:
            manifest["options"] = _to_json(self._manifest.options)
        return manifest | {
            "client_version": importlib.metadata.version("insitu"),
            "rows": self.rows,
            "total_rows": self.total_rows,
            "secure_aggregation": self.secure_aggregation,
            "warnings": self.warnings,
        }

    def write_manifest(self, path: str | os.PathLike[str]) -> None:
        text = json.dumps(self.manifest(), indent=2, ensure_ascii=False, allow_nan=False)
        Path(path).write_text(text + "\n", encoding="utf-8")


def _to_json(value: object) -> object:
    """As MessageToDict, which refuses the infinite edges that an option may hold."""
    if isinstance(value, Struct):
        return {key: _to_json(value[key]) for key in sorted(value.keys())}
    if isinstance(value, ListValue):
        return [_to_json(item) for item in value.items()]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


_Record = TypeVar("_Record", PoolWorker, PoolWork)


def from_message(record: type[_Record], message: object) -> _Record:
    return record(**{each.name: getattr(message, each.name) for each in fields(record)})


def to_run(report: pb.RunReport) -> Run:
    no_rows = None if report.secure_aggregation else 0
    return Run(
        rounds=report.rounds,
        sites=[site.name for site in report.sites],
        rows={site.name: site.rows or no_rows for site in report.sites},
        bytes_released={site.name: site.bytes_released for site in report.sites},
        model_bytes_sent={site.name: site.model_bytes_sent for site in report.sites},
        total_rows=report.total_rows,
        secure_aggregation=report.secure_aggregation,
        pool={worker.name: from_message(PoolWork, worker) for worker in report.pool},
        warnings=list(report.warnings),
        _manifest=report.manifest,
        gpu=[GpuInstruction(ran.id, ran.op, ran.line, list(ran.workers)) for ran in report.gpu],
    )
