"""The recorded calls behind lazy values, and the Program that they make."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from onnx import TensorProto

from insitu._errors import plan_error
from insitu._source import SourceLine
from insitu._tensors import PackedTensor, pack
from insitu.v1.debug_info_pb2 import GraphDebugInfo
from insitu.v1.model_pb2 import ModelMetadata
from insitu.v1.program_pb2 import Instruction, Program


@dataclass(eq=False, repr=False)
class Constant:
    tensor: PackedTensor
    weak: bool = False
    # The name of a declared parameter; empty for a literal.
    parameter: str = ""


@dataclass(eq=False, repr=False)
class ModelFile:
    # Kept, in case the coordinator loses it.
    data: bytes
    metadata: ModelMetadata


@dataclass(eq=False, repr=False, slots=True)
class Call:
    instruction: Instruction
    inputs: tuple["Node", ...]
    output_count: int
    line: SourceLine
    model: ModelFile | None = None


@dataclass(eq=False, repr=False, slots=True)
class Output:
    call: Call
    position: int


Node: TypeAlias = Constant | Output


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


def _weak(data_type: int, layout: str, number: float) -> Constant:
    return Constant(PackedTensor(data_type, (), struct.pack(layout, number)), weak=True)


def write_program(
    outputs: Sequence[Node], program: Program
) -> tuple[dict[Constant, int], list[ModelFile]]:
    """Writes all but the constants and the models. Returns the former's ids, and the latter.

    Ids follow from the graph's shape alone, so a repeated step hits the plan cache.
    """
    constant_ids: dict[Constant, int] = {}
    first_output_ids: dict[Call, int] = {}
    locations: dict[SourceLine, str] = {}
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
    _write_debug_info(locations, program.debug_info)
    models = dict.fromkeys(call.model for call in first_output_ids if call.model is not None)
    return constant_ids, list(models)


def _write_debug_info(locations: dict[SourceLine, str], info: GraphDebugInfo) -> None:
    files: dict[str, int] = {}
    for number, (line, location) in enumerate(locations.items(), start=1):
        frame = info.frames_by_id[number]
        frame.file_index = files.setdefault(line.file, len(files))
        frame.line = line.line
        frame.func = line.function
        info.traces_by_id[number].frame_id.append(number)
        info.name_to_trace_id[location] = number
    # A file's name need not be valid UTF-8, but a protobuf string must be.
    info.files.extend([file.encode(errors="replace").decode() for file in files])
