from insitu.v1 import data_type_pb2 as _data_type_pb2
from onnx import onnx_ml_pb2 as _onnx_ml_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LoadModelRequest(_message.Message):
    __slots__ = ("name", "session", "size", "chunk")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    name: str
    session: str
    size: int
    chunk: bytes
    def __init__(self, name: _Optional[str] = ..., session: _Optional[str] = ..., size: _Optional[int] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class ModelMetadata(_message.Message):
    __slots__ = ("name", "sha256", "size", "inputs", "outputs", "inputs_with_defaults", "input_tf_types", "output_tf_types", "ir_version", "opsets", "producer", "doc_string", "metadata_props")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    INPUTS_WITH_DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    INPUT_TF_TYPES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TF_TYPES_FIELD_NUMBER: _ClassVar[int]
    IR_VERSION_FIELD_NUMBER: _ClassVar[int]
    OPSETS_FIELD_NUMBER: _ClassVar[int]
    PRODUCER_FIELD_NUMBER: _ClassVar[int]
    DOC_STRING_FIELD_NUMBER: _ClassVar[int]
    METADATA_PROPS_FIELD_NUMBER: _ClassVar[int]
    name: str
    sha256: str
    size: int
    inputs: _containers.RepeatedCompositeFieldContainer[_onnx_ml_pb2.ValueInfoProto]
    outputs: _containers.RepeatedCompositeFieldContainer[_onnx_ml_pb2.ValueInfoProto]
    inputs_with_defaults: _containers.RepeatedCompositeFieldContainer[_onnx_ml_pb2.ValueInfoProto]
    input_tf_types: _containers.RepeatedScalarFieldContainer[_data_type_pb2.DataType]
    output_tf_types: _containers.RepeatedScalarFieldContainer[_data_type_pb2.DataType]
    ir_version: int
    opsets: _containers.RepeatedCompositeFieldContainer[_onnx_ml_pb2.OperatorSetIdProto]
    producer: str
    doc_string: str
    metadata_props: _containers.RepeatedCompositeFieldContainer[_onnx_ml_pb2.StringStringEntryProto]
    def __init__(self, name: _Optional[str] = ..., sha256: _Optional[str] = ..., size: _Optional[int] = ..., inputs: _Optional[_Iterable[_Union[_onnx_ml_pb2.ValueInfoProto, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[_onnx_ml_pb2.ValueInfoProto, _Mapping]]] = ..., inputs_with_defaults: _Optional[_Iterable[_Union[_onnx_ml_pb2.ValueInfoProto, _Mapping]]] = ..., input_tf_types: _Optional[_Iterable[_Union[_data_type_pb2.DataType, str]]] = ..., output_tf_types: _Optional[_Iterable[_Union[_data_type_pb2.DataType, str]]] = ..., ir_version: _Optional[int] = ..., opsets: _Optional[_Iterable[_Union[_onnx_ml_pb2.OperatorSetIdProto, _Mapping]]] = ..., producer: _Optional[str] = ..., doc_string: _Optional[str] = ..., metadata_props: _Optional[_Iterable[_Union[_onnx_ml_pb2.StringStringEntryProto, _Mapping]]] = ...) -> None: ...
