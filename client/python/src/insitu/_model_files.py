"""Reads an ONNX model's file, and sends it to a daemon."""

import os
from collections.abc import Iterator
from typing import TypeAlias

from google.protobuf.message import EncodeError
from onnx import ModelProto

from insitu._errors import DataError, Error, plan_error
from insitu._rpc import Channel
from insitu._source import located
from insitu._tensors import CHUNK_BYTES
from insitu.v1.model_pb2 import LoadModelRequest, ModelMetadata

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | ModelProto


def read_model(source: ModelSource) -> bytes:
    """The file as it is. Checking it is the daemon's job."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, ModelProto):
        try:
            return source.SerializeToString()
        except (EncodeError, ValueError):
            raise plan_error("the model is larger than the 2 GiB that one file holds") from None
    if not isinstance(source, str | os.PathLike):
        raise plan_error(
            f"a model is a path, bytes or an onnx.ModelProto, not a {type(source).__name__}"
        )
    try:
        with open(os.path.expanduser(source), "rb") as file:
            return file.read()
    except (OSError, ValueError) as error:
        raise DataError(located(f"cannot read the model: {error}")) from None


def send_model(
    channel: Channel, data: bytes, seconds: float, *, name: str = "", session: str = ""
) -> ModelMetadata:
    def requests() -> Iterator[LoadModelRequest]:
        yield LoadModelRequest(name=name, session=session, size=len(data), chunk=data[:CHUNK_BYTES])
        for start in range(CHUNK_BYTES, len(data), CHUNK_BYTES):
            yield LoadModelRequest(chunk=data[start : start + CHUNK_BYTES])

    answers = list(channel.stream("LoadModel", requests(), ModelMetadata, seconds))
    if not answers:
        raise Error(located("the daemon gave no answer to loading the model"))
    return answers[0]
