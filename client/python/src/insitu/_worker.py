"""A direct connection to one worker."""

from __future__ import annotations

import itertools
import os
from typing import Any

from insitu._datasets import Dataset, to_dataset
from insitu._errors import Error
from insitu._instructions import describe
from insitu._rpc import DAY_SECONDS, QUERY_SECONDS, Channel
from insitu._source import located
from insitu._tensors import CHUNK_BYTES, pack, unpack_result
from insitu.nd4j.op_pb2 import OpDescriptorList
from insitu.v1 import worker_pb2 as pb


class WorkerClient:
    """Get one from `connect_worker`; threads may share it."""

    __module__ = "insitu"

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def list_ops(self) -> OpDescriptorList:
        return self._channel.call("ListOps", pb.ListOpsRequest(), OpDescriptorList, QUERY_SECONDS)

    def execute(self, op: str, /, *inputs: object, **attributes: object) -> list[Any]:
        """Runs one op on the caller's own arrays, and returns its outputs."""
        first = pb.ExecuteOpRequest(instruction=describe(op, attributes))
        tensors = [pack(value) for value in inputs]
        inline = sum(len(tensor.data) for tensor in tensors) <= CHUNK_BYTES
        for tensor in tensors:
            tensor.write(first.inputs.add().tensor, inline=inline)
        chunks = () if inline else (chunk for tensor in tensors for chunk in tensor.chunks())
        requests = itertools.chain([first], (pb.ExecuteOpRequest(chunk=each) for each in chunks))

        responses = self._channel.stream("ExecuteOp", requests, pb.ExecuteOpResponse, DAY_SECONDS)
        header = next(responses, None)
        if header is None:
            raise Error(located(f"the worker gave no answer to `{op}`"))
        output_chunks = (response.chunk for response in responses)
        return [unpack_result(output, output_chunks) for output in header.outputs]

    def datasets(self) -> list[Dataset]:
        response = self._channel.call(
            "ListDatasets", pb.ListDatasetsRequest(), pb.ListDatasetsResponse, QUERY_SECONDS
        )
        return [to_dataset(dataset, None) for dataset in response.datasets]

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> WorkerClient:  # noqa: PYI034
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect_worker(address: str, *, identity: str | os.PathLike[str] | None = None) -> WorkerClient:
    """Connects to the worker at "host:port"."""
    return WorkerClient(Channel("Worker", address, identity))
