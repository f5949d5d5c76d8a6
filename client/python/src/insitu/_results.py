"""Decodes a job's result, and loads pandas only for a table."""

from collections.abc import Iterator
from typing import Any

from insitu._tensors import unpack_result
from insitu.v1.value_pb2 import Value


def unpack_table_or_tensor(value: Value, chunks: Iterator[bytes]) -> Any:
    if not value.HasField("table"):
        return unpack_result(value, chunks)
    from insitu._frames import to_frame  # noqa: PLC0415

    return to_frame(value.table, chunks)
