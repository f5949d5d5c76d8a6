"""Reads the arguments of a single op's call, with its signature where they are ambiguous."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, helper

from insitu._errors import plan_error
from insitu._instructions import describe, to_tensor_proto
from insitu.v1.program_pb2 import Instruction
from insitu.v1.worker_pb2 import DescribeOpResponse

_ANY_SEQUENCE = TypeProto(sequence_type=TypeProto.Sequence())
_FLOAT = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


class OpCall:
    """`signature` costs a round trip, so it is called only for arguments that need it."""

    def __init__(
        self, op: str, domain: str, opset: int, signature: Callable[[], DescribeOpResponse]
    ) -> None:
        self._op = op
        self._domain = domain
        self._opset = opset
        self._signature = signature

    def instruction(
        self, inputs: Sequence[object], attributes: Mapping[str, object]
    ) -> Instruction:
        instruction = Instruction(domain=self._domain, opset=self._opset)
        named = {name: self._attribute(name, value) for name, value in attributes.items()}
        instruction.MergeFrom(describe(self._op, named))
        end = max((i for i, value in enumerate(inputs) if value is not None), default=0)
        instruction.omitted_inputs.extend(i for i in range(end) if inputs[i] is None)
        return instruction

    def hint(self, position: int, value: object) -> TypeProto | None:
        """As much of an input's type as tells a sequence, a map or an optional from an array."""
        # Only the older forms of an op insist on an optional.
        if self._opset and (allowed := self._allowed_types(position)):  # noqa: SIM102
            if all(each.startswith("optional(") for each in allowed):
                held = _ANY_SEQUENCE if _holds_values(value) else TypeProto()
                return helper.make_optional_type_proto(held)
        if isinstance(value, Mapping):
            takes_doubles = any("double" in each for each in self._allowed_types(position))
            has_floats = any(isinstance(each, float) for each in value.values())
            if has_floats and not takes_doubles:
                return TypeProto(map_type=TypeProto.Map(value_type=_FLOAT))
        elif isinstance(value, list | tuple) and not (value and np.isscalar(value[0])):
            is_sequence = ["seq(" in each for each in self._allowed_types(position)]
            if any(is_sequence) and (all(is_sequence) or _holds_values(value)):
                return _ANY_SEQUENCE
        return None

    def _attribute(self, name: str, value: object) -> object:
        """An array is a list of numbers, unless the op wants a tensor."""
        if isinstance(value, np.ndarray) and any(
            each.name == name and each.type == "TENSOR" for each in self._signature().attributes
        ):
            return to_tensor_proto(value)
        return value

    def _allowed_types(self, position: int) -> Sequence[str]:
        signature = self._signature()
        if not signature.inputs:
            return ()
        # The last parameter may be variadic.
        declared = signature.inputs[min(position, len(signature.inputs) - 1)].type
        for constraint in signature.type_constraints:
            if constraint.name == declared:
                return constraint.allowed_types
        return (declared,)


def _holds_values(value: object) -> bool:
    """Whether this is a list of arrays or dicts, rather than of numbers, however nested."""
    return isinstance(value, list | tuple) and not all(
        np.isscalar(each) or isinstance(each, list | tuple) for each in value
    )


def to_count(name: str, value: Any) -> int:
    """None is 0, which the protocol takes for the default."""
    if value is None:
        return 0
    if not isinstance(value, int | np.integer) or not 0 < value < 2**31:
        raise plan_error(f"{name}= is a positive integer, not {value!r}")
    return operator.index(value)


def to_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise plan_error(f"{what} is a str, not a {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise plan_error(f"{what} is not valid Unicode: {value!r}") from None
    return value
