"""A connection to one worker, direct or relayed by the coordinator."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from onnx import TypeProto, helper

from insitu._addresses import Folder
from insitu._arguments import to_count, to_text
from insitu._datasets import Dataset, to_dataset
from insitu._errors import Error, UnavailableError, plan_error
from insitu._model_files import ModelSource, read_model, send_model
from insitu._op_calls import OpCall
from insitu._rpc import DAY_SECONDS, QUERY_SECONDS, Channel, to_seconds
from insitu._source import located
from insitu._tensors import CHUNK_BYTES, to_data_type
from insitu._values import ValueWriter, read_value
from insitu.nd4j.op_pb2 import OpDescriptorList
from insitu.v1 import worker_pb2 as pb
from insitu.v1.coordinator_pb2 import ListSitesRequest, ListSitesResponse
from insitu.v1.model_pb2 import ModelMetadata

_MODEL_NAME = "a model's name"


class WorkerClient:
    """Get one from `connect_worker`; threads may share it."""

    __module__ = "insitu"

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._signatures: dict[tuple[str, str, int], pb.DescribeOpResponse] = {}

    def list_ops(self, domain: str | None = None) -> OpDescriptorList:
        """The ops of "insitu", "ai.onnx", "ai.onnx.ml" or "nd4j"; by default, of all."""
        request = pb.ListOpsRequest(domain=to_text("a domain", domain or ""))
        return self._channel.call("ListOps", request, OpDescriptorList, QUERY_SECONDS)

    def describe_op(
        self, op: str, /, *, domain: str | None = None, opset: int | None = None
    ) -> pb.DescribeOpResponse:
        """The op's inputs, outputs, attributes and type constraints."""
        return copy.copy(self._signature(_op_key(op, domain, opset)))

    def infer_op(
        self,
        op: str,
        /,
        *inputs: object,
        domain: str | None = None,
        opset: int | None = None,
        outputs: int | None = None,
        **attributes: object,
    ) -> list[TypeProto]:
        """The types that `execute` would return. An input is an onnx.TypeProto or a value."""
        call = self._op_call(op, domain, opset)
        request = pb.InferOpRequest(
            instruction=call.instruction(inputs, attributes),
            output_count=to_count("outputs", outputs),
        )
        writer = ValueWriter(inline_bytes=math.inf)
        for position, value in enumerate(inputs):
            if isinstance(value, TypeProto):
                request.inputs.add(type=value)
            elif isinstance(value, np.ndarray) and value.nbytes > CHUNK_BYTES:
                data_type = to_data_type(value.dtype)
                request.inputs.add(type=helper.make_tensor_type_proto(data_type, value.shape))
            elif value is not None:
                writer.write(value, call.hint(position, inputs), request.inputs.add().value)
        response = self._channel.call("InferOp", request, pb.InferOpResponse, QUERY_SECONDS)
        return list(response.outputs)

    def execute(
        self,
        op: str,
        /,
        *inputs: object,
        domain: str | None = None,
        opset: int | None = None,
        outputs: int | None = None,
        timeout: float | None = None,
        **attributes: object,
    ) -> list[Any]:
        """Runs one op on the caller's own values, and returns its outputs.

        Args:
            op: The op's name.
            inputs: Its inputs. None leaves out an optional one.
            domain: By default, the first that has such an op.
            opset: By default, the newest.
            outputs: How many outputs to ask of an op with optional or variadic ones.
            timeout: In seconds.
            attributes: The op's attributes. None leaves one at its default.
        """
        seconds = to_seconds(timeout)
        call = self._op_call(op, domain, opset)
        request = pb.ExecuteOpRequest(
            instruction=call.instruction(inputs, attributes),
            output_count=to_count("outputs", outputs),
        )
        writer = ValueWriter()
        for position, value in enumerate(inputs):
            if value is not None:
                writer.write(value, call.hint(position, inputs), request.inputs.add())
        results = self._exchange("ExecuteOp", request, writer, pb.ExecuteOpResponse, seconds)
        # Rank 0 is a scalar, as from NumPy's own functions.
        return [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in results]

    def load_model(self, name: str, model: ModelSource) -> ModelMetadata:
        """Has the worker check an ONNX model and keep it, in place of any other of that name."""
        name = to_text(_MODEL_NAME, name)
        return send_model(self._channel, read_model(model), DAY_SECONDS, name=name)

    def list_models(self) -> list[pb.ListModelsResponse.Model]:
        """Each has `name`, `sha256` and `size`."""
        request = pb.ListModelsRequest()
        response = self._channel.call("ListModels", request, pb.ListModelsResponse, QUERY_SECONDS)
        return list(response.models)

    def unload_model(self, name: str) -> None:
        request = pb.UnloadModelRequest(name=to_text(_MODEL_NAME, name))
        self._channel.call("UnloadModel", request, pb.UnloadModelResponse, QUERY_SECONDS)

    def model_metadata(self, name: str) -> ModelMetadata:
        """The model's signature, exactly as it declares it."""
        return self._metadata(name, QUERY_SECONDS)

    def run_model(
        self,
        name: str,
        inputs: Mapping[str, object],
        outputs: str | Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> list[Any]:
        """Runs a loaded model on the caller's own values, and returns the outputs named, or all.

        Lists, dicts and scalars take the type that the model declares. An array is never cast.
        """
        seconds = to_seconds(timeout)
        if not isinstance(inputs, Mapping):
            raise plan_error(f"a model's inputs are a dict by name, not a {type(inputs).__name__}")
        wanted = [outputs] if isinstance(outputs, str) else () if outputs is None else outputs
        request = pb.RunModelRequest(
            name=to_text(_MODEL_NAME, name),
            input_names=[to_text("an input's name", each) for each in inputs],
            output_names=[to_text("an output's name", each) for each in wanted],
        )
        types: dict[str, TypeProto] = {}
        if not all(isinstance(value, np.ndarray) for value in inputs.values()):
            # Never cached: any client may load another model under this name.
            metadata = self._metadata(name, seconds)
            types = {x.name: x.type for x in (*metadata.inputs, *metadata.inputs_with_defaults)}
            if unknown := [each for each in inputs if each not in types]:
                raise plan_error(f"model `{name}` has no input `{unknown[0]}`; it has {[*types]}")
        writer = ValueWriter()
        for input_name, value in inputs.items():
            try:
                writer.write(value, types.get(input_name), request.inputs.add())
            except Error as error:
                error.args = (f"{error} (input `{input_name}`)",)
                raise
        return self._exchange("RunModel", request, writer, pb.RunModelResponse, seconds)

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

    def _op_call(self, op: str, domain: str | None, opset: int | None) -> OpCall:
        key = _op_key(op, domain, opset)
        return OpCall(*key, lambda: self._signature(key))

    def _signature(self, key: tuple[str, str, int]) -> pb.DescribeOpResponse:
        if key not in self._signatures:
            request = pb.DescribeOpRequest(name=key[0], domain=key[1], opset=key[2])
            self._signatures[key] = self._channel.call(
                "DescribeOp", request, pb.DescribeOpResponse, QUERY_SECONDS
            )
        return self._signatures[key]

    def _metadata(self, name: str, seconds: float) -> ModelMetadata:
        request = pb.GetModelMetadataRequest(name=to_text(_MODEL_NAME, name))
        return self._channel.call("GetModelMetadata", request, ModelMetadata, seconds)

    def _exchange(
        self,
        method: str,
        first: pb.ExecuteOpRequest | pb.RunModelRequest,
        writer: ValueWriter,
        response: type[Any],
        seconds: float,
    ) -> list[Any]:
        """Sends values and then their chunks, and reads the same in return."""
        requests = itertools.chain([first], (type(first)(chunk=each) for each in writer.chunks()))
        responses = self._channel.stream(method, requests, response, seconds)
        header = next(responses, None)
        if header is None:
            raise Error(located(f"the worker gave no answer to {method}"))
        chunks = (each.chunk for each in responses)
        return [read_value(output, chunks) for output in header.outputs]


def _op_key(op: str, domain: str | None, opset: int | None) -> tuple[str, str, int]:
    return to_text("an op's name", op), to_text("a domain", domain or ""), to_count("opset", opset)


def connect_worker(
    address: str,
    *,
    identity: Folder | None = None,
    site: str | None = None,
    plaintext_beyond_loopback: bool = False,
) -> WorkerClient:
    """Connects to the worker at "host:port", or through the coordinator there to `site`.

    The other arguments are as for `connect`.
    """
    site = None if site is None else to_text("a site's name", site)
    channel = Channel(
        "Worker", address, identity, site=site, plaintext_beyond_loopback=plaintext_beyond_loopback
    )
    try:
        if site is not None:
            _check_online(channel, site)
    except BaseException:
        channel.close()
        raise
    return WorkerClient(channel)


def _check_online(channel: Channel, name: str) -> None:
    response = channel.call_coordinator("ListSites", ListSitesRequest(), ListSitesResponse)
    sites = {site.name: site for site in response.sites}
    if name not in sites:
        message = f"the coordinator has no site {name!r}; it has {[*sites]}"
        raise UnavailableError(located(message), sites=[name])
    if not sites[name].online:
        message = f"site {name} is offline: {sites[name].problem}"
        raise UnavailableError(located(message), sites=[name])
