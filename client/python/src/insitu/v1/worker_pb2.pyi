from insitu.nd4j import op_pb2 as _op_pb2
from insitu.v1 import dataset_pb2 as _dataset_pb2
from insitu.v1 import program_pb2 as _program_pb2
from insitu.v1 import value_pb2 as _value_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListOpsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ExecuteOpRequest(_message.Message):
    __slots__ = ("instruction", "inputs", "chunk")
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    instruction: _program_pb2.Instruction
    inputs: _containers.RepeatedCompositeFieldContainer[_value_pb2.Value]
    chunk: bytes
    def __init__(self, instruction: _Optional[_Union[_program_pb2.Instruction, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[_value_pb2.Value, _Mapping]]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class ExecuteOpResponse(_message.Message):
    __slots__ = ("outputs", "chunk")
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    outputs: _containers.RepeatedCompositeFieldContainer[_value_pb2.Value]
    chunk: bytes
    def __init__(self, outputs: _Optional[_Iterable[_Union[_value_pb2.Value, _Mapping]]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class ListDatasetsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListDatasetsResponse(_message.Message):
    __slots__ = ("datasets",)
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    datasets: _containers.RepeatedCompositeFieldContainer[_dataset_pb2.Dataset]
    def __init__(self, datasets: _Optional[_Iterable[_Union[_dataset_pb2.Dataset, _Mapping]]] = ...) -> None: ...
