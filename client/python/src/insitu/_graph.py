"""The recorded calls behind lazy values, and the Program that they make."""

from __future__ import annotations

import abc
import struct
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from onnx import TensorProto

from insitu._debug_info import write_debug_info
from insitu._errors import plan_error
from insitu._instructions import describe
from insitu._source import SourceLine, user_line
from insitu._tensors import PackedTensor, pack
from insitu.v1.model_pb2 import ModelMetadata
from insitu.v1.program_pb2 import Instruction, Program

if TYPE_CHECKING:
    from insitu._coordinator import Coordinator
    from insitu._deadline import Deadline

# The key of `caller` in the debug_info that write_program writes.
CALLERS_LOCATION = "0"


@dataclass(eq=False, repr=False)
class Constant:
    tensor: PackedTensor
    weak: bool = False
    # The name of a declared parameter; empty for a literal.
    parameter: str = ""
    # It is the operand of `pool.scatter`.
    scattered: bool = False
    # If set, `tensor` has no data, as only the coordinator does; this says what to do without it.
    lost_message: str = ""


class PoolData(abc.ABC):
    """Rows that the coordinator keeps for the session, until nothing refers to this object."""

    # Whether it has rows, or comes from rows, that only one pool worker can read.
    is_pinned = False
    # If `create` is of no use, this says what the user should do once the rows are lost.
    lost_message = ""

    def __init__(self) -> None:
        # Held during `create`.
        self.lock = threading.Lock()

    @abc.abstractmethod
    def create(self, coordinator: Coordinator, data_id: int, deadline: Deadline) -> None:
        """Has the coordinator keep the rows under a new id: on first use, and after each loss."""


@dataclass(eq=False, repr=False)
class ModelFile:
    # Kept, in case the coordinator loses it.
    data: bytes
    metadata: ModelMetadata


@dataclass(eq=False, repr=False, slots=True)
class Call:
    instruction: Instruction
    inputs: tuple[Node, ...]
    output_count: int
    line: SourceLine
    model: ModelFile | None = None
    # For `pool.data`, whose id may change.
    data: PoolData | None = None


@dataclass(eq=False, repr=False, slots=True)
class Output:
    call: Call
    position: int


Node: TypeAlias = Constant | Output


@dataclass(frozen=True, repr=False)
class Draft:
    """A program, less what depends on what the coordinator holds at the time."""

    program: Program
    # With their ids in the program.
    constants: dict[Constant, int]
    models: list[ModelFile]
    # By the position of the instruction that reads it.
    data: dict[int, PoolData]

    def pool_data(self) -> list[PoolData]:
        return list(dict.fromkeys(self.data.values()))

    def irreplaceable(self) -> list[Constant | PoolData]:
        """What the client cannot give the coordinator a second time."""
        held: list[Constant | PoolData] = [*self.constants, *self.pool_data()]
        return [each for each in held if each.lost_message]


def read_pool_data(data: PoolData) -> Output:
    return Output(Call(describe("pool.data", {}), (), 1, user_line(), data=data), 0)


def constant(value: object) -> Constant:
    """Copies the value. Python's own ints and floats are weak, as in NumPy 2."""
    if type(value) is int:
        if -(2**63) <= value < 2**63:
            return _weak(TensorProto.INT64, "<q", value)
        if 0 <= value < 2**64:
            return _weak(TensorProto.UINT64, "<Q", value)
        try:
            value = float(value)
        except OverflowError:
            raise plan_error("this integer is too large for any dtype") from None
    if type(value) is float:
        return _weak(TensorProto.DOUBLE, "<d", value)
    return Constant(pack(value))


def parameter(name: str, value: object) -> Constant:
    """As `constant`, but a site's approval covers its name, type and shape, and not its value."""
    declared = constant(value)
    declared.parameter = name
    return declared


def _weak(data_type: int, layout: str, number: float) -> Constant:
    return Constant(PackedTensor(data_type, (), struct.pack(layout, number)), weak=True)


def write_program(
    outputs: Sequence[Node],
    program: Program,
    caller: SourceLine | None = None,
    ids: dict[Call, int] | None = None,
) -> Draft:
    """Writes all but the constants, the models and the ids of pool data.

    Ids follow from the graph's shape alone, so a repeated step hits the plan cache. An empty
    `ids` is filled with that of each call's first output.
    """
    constant_ids: dict[Constant, int] = {}
    first_output_ids = {} if ids is None else ids
    locations = {caller: CALLERS_LOCATION} if caller else {}
    next_id = 1

    def id_of(node: Node) -> int:
        nonlocal next_id
        if isinstance(node, Output):
            return first_output_ids[node.call] + node.position
        if node not in constant_ids:
            constant_ids[node] = next_id
            next_id += 1
        return constant_ids[node]

    # A stack instead of recursion, since a loop in the user's code makes a long chain.
    pending = [output.call for output in reversed(outputs) if isinstance(output, Output)]
    while pending:
        call = pending[-1]
        if call in first_output_ids:
            pending.pop()
            continue
        unwritten = [
            node.call
            for node in call.inputs
            if isinstance(node, Output) and node.call not in first_output_ids
        ]
        if unwritten:
            pending += reversed(unwritten)
            continue
        instruction = program.instructions.add()
        instruction.CopyFrom(call.instruction)
        instruction.inputs.extend([id_of(node) for node in call.inputs])
        instruction.outputs.extend(range(next_id, next_id + call.output_count))
        instruction.location = locations.setdefault(call.line, str(len(locations)))
        first_output_ids[call] = next_id
        next_id += call.output_count
    program.outputs.extend([id_of(node) for node in outputs])
    write_debug_info(tuple(locations), program.debug_info)
    models = dict.fromkeys(call.model for call in first_output_ids if call.model is not None)
    data = {at: call.data for at, call in enumerate(first_output_ids) if call.data is not None}
    return Draft(program, constant_ids, list(models), data)
