"""Calls of ND4J's and ONNX's ops that the SDK has no public way to make."""

from onnx import AttributeProto

import insitu
from insitu import _graph, _instructions, _source, _values
from insitu.nd4j.op_pb2 import ArgDescriptor
from insitu.v1.program_pb2 import Instruction
from insitu.v1.worker_pb2 import ExecuteOpRequest, ExecuteOpResponse

_VALUE_FIELDS = {
    ArgDescriptor.INT64: ("int64Value", int),
    ArgDescriptor.DOUBLE: ("doubleValue", float),
    ArgDescriptor.BOOL: ("boolValue", bool),
    ArgDescriptor.DATA_TYPE: ("dataTypeValue", _instructions.to_data_type),
}


def unnamed(op, arguments):
    """An ND4J instruction, from (argType, argIndex, value) triples."""
    instruction = Instruction(domain="nd4j")
    instruction.op.name = op
    for arg_type, index, value in arguments:
        field, convert = _VALUE_FIELDS[arg_type]
        instruction.op.argDescriptor.add(
            argType=arg_type, argIndex=index, **{field: convert(value)}
        )
    return instruction


def execute(worker, instruction, inputs):
    request, writer = ExecuteOpRequest(instruction=instruction), _values.ValueWriter()
    for value in inputs:
        writer.write(value, None, request.inputs.add())
    return worker._exchange("ExecuteOp", request, writer, ExecuteOpResponse, 60)


def record(session, op, *inputs, domain, opset=0, outputs=1, **attributes):
    """The op's outputs as lazy arrays. None leaves out an input."""
    instruction = Instruction(domain=domain, opset=opset)
    protos = [value for value in attributes.values() if isinstance(value, AttributeProto)]
    plain = {
        name: value for name, value in attributes.items() if not isinstance(value, AttributeProto)
    }
    instruction.MergeFrom(_instructions.describe(op, plain))
    instruction.attributes.extend(protos)
    last = max((i for i, value in enumerate(inputs) if value is not None), default=0)
    instruction.omitted_inputs.extend(i for i in range(last) if inputs[i] is None)
    nodes = tuple(
        value._output if isinstance(value, insitu.Array) else _graph.constant(value)
        for value in inputs
        if value is not None
    )
    call = _graph.Call(instruction, nodes, outputs, _source.user_line())
    return [insitu.Array(session._coordinator, _graph.Output(call, i)) for i in range(outputs)]
