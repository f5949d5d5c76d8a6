"""Reads the arguments of a single op's call, with its signature where they are ambiguous."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from onnx import TensorProto, TypeProto, helper

from insitu._instructions import describe, to_tensor_proto
from insitu._tensors import to_data_type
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

    def hint(self, position: int, inputs: Sequence[object]) -> TypeProto | None:
        """As much of an input's type as its Python value leaves open."""
        value = inputs[position]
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
        if type(value) in (int, float, list, tuple) and not _holds_values(value):
            return self._type_of_numbers(position, inputs)
        return None

    def _type_of_numbers(self, position: int, inputs: Sequence[object]) -> TypeProto | None:
        """For an ONNX op: the only type allowed, or that of an array which must have the same."""
        declared = self._declared_type(position)
        if not declared:
            return None
        if list(self._allowed_types(position)) == ["tensor(int64)"]:
            return helper.make_tensor_type_proto(TensorProto.INT64, None)
        # A loop's inputs share a constraint, and yet may differ.
        if any(each.type == "GRAPH" for each in self._signature().attributes):
            return None
        for other, array in enumerate(inputs):
            if (
                isinstance(array, np.ndarray | np.generic)
                and self._declared_type(other) == declared
            ):
                return helper.make_tensor_type_proto(to_data_type(array.dtype), None)
        return None

    def _attribute(self, name: str, value: object) -> object:
        """An array is a list of numbers, unless the op wants a tensor."""
        if isinstance(value, np.ndarray) and any(
            each.name == name and each.type == "TENSOR" for each in self._signature().attributes
        ):
            return to_tensor_proto(value)
        return value

    def _declared_type(self, position: int) -> str:
        """A constraint's name, or a type. Empty for an op that is not ONNX's."""
        inputs = self._signature().inputs
        # The last parameter may be variadic.
        return inputs[min(position, len(inputs) - 1)].type if inputs else ""

    def _allowed_types(self, position: int) -> Sequence[str]:
        declared = self._declared_type(position)
        for constraint in self._signature().type_constraints:
            if constraint.name == declared:
                return constraint.allowed_types
        return (declared,)


def _holds_values(value: object) -> bool:
    """Whether this is a list of arrays or dicts, rather than of numbers, however nested."""
    return isinstance(value, list | tuple) and not all(
        np.isscalar(each) or isinstance(each, list | tuple) for each in value
    )
