"""Writes an op's name and attributes as an Instruction."""

import functools
import operator
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import AttributeProto

from insitu._errors import plan_error
from insitu._tensors import to_data_type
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
        if not elements:
            # No ArgDescriptor can say "empty". The daemons take INTS for any empty list.
            instruction.attributes.add(name=name, type=AttributeProto.INTS)
        for element in elements:
            argument = instruction.op.argDescriptor.add(
                name=name, isArray=is_list, **_fields(name, element)
            )
            argument.argIndex = counts[argument.argType]
            counts[argument.argType] += 1
    return instruction


@functools.lru_cache(maxsize=1024)
def _without_attributes(op: str) -> Instruction:
    instruction = Instruction()
    instruction.op.name = op
    return instruction


def _fields(name: str, value: Any) -> dict[str, Any]:
    if name == "dtype":
        return {"argType": ArgDescriptor.DATA_TYPE, "dataTypeValue": to_data_type(value)}
    if isinstance(value, str):
        return {"argType": ArgDescriptor.STRING, "stringValue": value}
    if isinstance(value, bool | np.bool_):
        return {"argType": ArgDescriptor.BOOL, "boolValue": bool(value)}
    is_integer = isinstance(value, int | np.integer)
    if isinstance(value, float | np.floating) or (is_integer and name == "ddof"):
        return {"argType": ArgDescriptor.DOUBLE, "doubleValue": float(value)}
    if not is_integer:
        raise plan_error(f"`{name}` cannot be of type {type(value).__name__}")
    if operator.index(value) not in _INT64_RANGE:
        raise plan_error(f"`{name}` does not fit in 64 bits")
    return {"argType": ArgDescriptor.INT64, "int64Value": operator.index(value)}
