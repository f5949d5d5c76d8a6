"""Writes an op's name and attributes as an Instruction."""

import functools
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray
from onnx import AttributeProto, SparseTensorProto, TensorProto, helper, numpy_helper

from insitu._errors import plan_error
from insitu._sparse import as_sparse
from insitu._tensors import encode_text, to_data_type, to_dtype
from insitu.nd4j.op_pb2 import ArgDescriptor
from insitu.v1.program_pb2 import Instruction

_INT64_RANGE = range(-(2**63), 2**63)


def describe(op: str, attributes: Mapping[str, object]) -> Instruction:
    """An instruction without ids, not to be modified. An attribute that is None is left out."""
    if not attributes:
        return _without_attributes(op)
    instruction = Instruction()
    instruction.op.name = op
    counts: Counter[int] = Counter()
    for name, given in attributes.items():
        if given is None:
            continue
        value = given.tolist() if isinstance(given, np.ndarray) else given
        is_list = isinstance(value, list | tuple)
        elements = value if isinstance(value, list | tuple) else (value,)
        if (attribute := _onnx_attribute(name, elements, is_list)) is not None:
            instruction.attributes.add().CopyFrom(attribute)
            instruction.attributes[-1].name = name
            continue
        as_floats = name == "ddof" or any(isinstance(x, float | np.floating) for x in elements)
        for element in elements:
            argument = instruction.op.argDescriptor.add(
                name=name, isArray=is_list, **_fields(name, element, as_floats)
            )
            argument.argIndex = counts[argument.argType]
            counts[argument.argType] += 1
    return instruction


def to_tensor_proto(array: NDArray[Any]) -> TensorProto:
    data_type = to_data_type(array.dtype)
    if data_type == TensorProto.STRING:
        texts = map(encode_text, array.flat)
        return TensorProto(data_type=data_type, dims=array.shape, string_data=texts)
    return numpy_helper.from_array(array.astype(to_dtype(data_type), copy=False))


@functools.lru_cache(maxsize=1024)
def _without_attributes(op: str) -> Instruction:
    instruction = Instruction()
    instruction.op.name = op
    return instruction


def _onnx_attribute(name: str, elements: Sequence[Any], is_list: bool) -> AttributeProto | None:
    """None for a value that ArgDescriptors can hold."""
    if not elements:
        # The daemons take INTS for any empty list.
        return AttributeProto(type=AttributeProto.INTS)
    first = elements[0]
    if isinstance(first, AttributeProto) and not is_list:
        return first
    if not is_list and (sparse := as_sparse(first)) is not None:
        values, indices = to_tensor_proto(sparse.values), to_tensor_proto(sparse.indices)
        proto = SparseTensorProto(values=values, indices=indices, dims=sparse.shape)
        return helper.make_attribute(name, proto)
    if not any(isinstance(element, Message | bytes) for element in elements):
        return None
    try:
        return helper.make_attribute(name, elements if is_list else first)
    except (TypeError, ValueError):
        kinds = " and ".join(sorted({type(element).__name__ for element in elements}))
        raise plan_error(f"`{name}` cannot be made of {kinds}") from None


def _fields(name: str, value: Any, as_float: bool) -> dict[str, Any]:
    is_integer = isinstance(value, int | np.integer)
    # As a plain integer, ND4J's ops would take it for one of libnd4j's numbers.
    if name == "dtype" and is_integer and TensorProto.FLOAT <= value <= TensorProto.BFLOAT16:
        return {"argType": ArgDescriptor.DATA_TYPE, "dataTypeValue": int(value)}
    if (name in ("dtype", "to") and not is_integer) or isinstance(value, np.dtype | type):
        data_type = to_data_type(value)
        # ND4J's enum ends there.
        if data_type > TensorProto.BFLOAT16:
            return {"argType": ArgDescriptor.INT64, "int64Value": data_type}
        return {"argType": ArgDescriptor.DATA_TYPE, "dataTypeValue": data_type}
    if isinstance(value, str):
        try:
            return {"argType": ArgDescriptor.STRING, "stringValue": value.encode()}
        except UnicodeEncodeError:
            raise plan_error(f"`{name}` is not valid Unicode") from None
    if isinstance(value, bool | np.bool_):
        return {"argType": ArgDescriptor.BOOL, "boolValue": bool(value)}
    if not is_integer and not isinstance(value, float | np.floating):
        raise plan_error(f"`{name}` cannot be of type {type(value).__name__}")
    if is_integer and operator.index(value) not in _INT64_RANGE:
        raise plan_error(f"`{name}` does not fit in 64 bits")
    if as_float:
        return {"argType": ArgDescriptor.DOUBLE, "doubleValue": float(value)}
    return {"argType": ArgDescriptor.INT64, "int64Value": operator.index(value)}
