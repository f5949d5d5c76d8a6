"""What a site says about a dataset."""

from dataclasses import dataclass
from typing import Any

from insitu.v1 import dataset_pb2, value_pb2


@dataclass(frozen=True)
class Dataset:
    name: str
    site: str | None
    """None when the worker itself was asked."""
    columns: dict[str, str]
    """The kind of each column: "integer", "float", "string" and so on."""
    policy: dict[str, Any]
    """As in a site's configuration; "secure_aggregation", "expires" and "analysts" only if set.

    "analysts" holds no name but the caller's own.
    """
    version: str
    """Changes whenever the file does."""
    problem: str | None
    """Why the file cannot be read."""


def to_dataset(message: dataset_pb2.Dataset, site: str | None) -> Dataset:
    return Dataset(
        name=message.name,
        site=site,
        columns={column.name: kind_name(column.kind) for column in message.columns},
        policy=_to_policy(message.policy),
        version=message.version,
        problem=message.problem or None,
    )


def _to_policy(message: dataset_pb2.Policy) -> dict[str, Any]:
    policy: dict[str, Any] = {
        "mode": message.mode,
        "min_rows": message.min_rows,
        "min_cell": message.min_cell,
        "allow": list(message.allow),
    }
    if message.secure_aggregation:
        policy["secure_aggregation"] = True
    if message.expires:
        policy["expires"] = message.expires
    if message.restricted:
        policy["analysts"] = list(message.analysts)
    return policy


def kind_name(kind: int) -> str:
    known = value_pb2.DESCRIPTOR.enum_types_by_name["ColumnKind"].values_by_number
    if kind == value_pb2.COLUMN_KIND_UNSPECIFIED or kind not in known:
        return "unsupported"
    return str(known[kind].name).removeprefix("COLUMN_KIND_").lower()
