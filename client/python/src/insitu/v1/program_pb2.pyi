from insitu.nd4j import op_pb2 as _op_pb2
from insitu.v1 import debug_info_pb2 as _debug_info_pb2
from insitu.v1 import value_pb2 as _value_pb2
from onnx import onnx_ml_pb2 as _onnx_ml_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class InstructionType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CONTROL_PROGRAM: _ClassVar[InstructionType]
    BREAKPOINT: _ClassVar[InstructionType]
    SPARK: _ClassVar[InstructionType]
    GPU: _ClassVar[InstructionType]
    FEDERATED: _ClassVar[InstructionType]

class Device(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DEVICE_UNSPECIFIED: _ClassVar[Device]
    DEVICE_CPU: _ClassVar[Device]
    DEVICE_GPU: _ClassVar[Device]
CONTROL_PROGRAM: InstructionType
BREAKPOINT: InstructionType
SPARK: InstructionType
GPU: InstructionType
FEDERATED: InstructionType
DEVICE_UNSPECIFIED: Device
DEVICE_CPU: Device
DEVICE_GPU: Device

class Instruction(_message.Message):
    __slots__ = ("op", "domain", "opset", "inputs", "outputs", "attributes", "output_types", "type", "location", "omitted_inputs")
    OP_FIELD_NUMBER: _ClassVar[int]
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    OPSET_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TYPES_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    OMITTED_INPUTS_FIELD_NUMBER: _ClassVar[int]
    op: _op_pb2.OpDescriptor
    domain: str
    opset: int
    inputs: _containers.RepeatedScalarFieldContainer[int]
    outputs: _containers.RepeatedScalarFieldContainer[int]
    attributes: _containers.RepeatedCompositeFieldContainer[_onnx_ml_pb2.AttributeProto]
    output_types: _containers.RepeatedCompositeFieldContainer[_onnx_ml_pb2.TypeProto]
    type: InstructionType
    location: str
    omitted_inputs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, op: _Optional[_Union[_op_pb2.OpDescriptor, _Mapping]] = ..., domain: _Optional[str] = ..., opset: _Optional[int] = ..., inputs: _Optional[_Iterable[int]] = ..., outputs: _Optional[_Iterable[int]] = ..., attributes: _Optional[_Iterable[_Union[_onnx_ml_pb2.AttributeProto, _Mapping]]] = ..., output_types: _Optional[_Iterable[_Union[_onnx_ml_pb2.TypeProto, _Mapping]]] = ..., type: _Optional[_Union[InstructionType, str]] = ..., location: _Optional[str] = ..., omitted_inputs: _Optional[_Iterable[int]] = ...) -> None: ...

class Constant(_message.Message):
    __slots__ = ("id", "value", "uploaded", "weak", "parameter")
    ID_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    UPLOADED_FIELD_NUMBER: _ClassVar[int]
    WEAK_FIELD_NUMBER: _ClassVar[int]
    PARAMETER_FIELD_NUMBER: _ClassVar[int]
    id: int
    value: _value_pb2.Value
    uploaded: int
    weak: bool
    parameter: str
    def __init__(self, id: _Optional[int] = ..., value: _Optional[_Union[_value_pb2.Value, _Mapping]] = ..., uploaded: _Optional[int] = ..., weak: bool = ..., parameter: _Optional[str] = ...) -> None: ...

class Sink(_message.Message):
    __slots__ = ("persist", "write_parquet", "export_task", "columns")
    class Persist(_message.Message):
        __slots__ = ("id",)
        ID_FIELD_NUMBER: _ClassVar[int]
        id: int
        def __init__(self, id: _Optional[int] = ...) -> None: ...
    class WriteParquet(_message.Message):
        __slots__ = ("path", "overwrite")
        PATH_FIELD_NUMBER: _ClassVar[int]
        OVERWRITE_FIELD_NUMBER: _ClassVar[int]
        path: str
        overwrite: bool
        def __init__(self, path: _Optional[str] = ..., overwrite: bool = ...) -> None: ...
    class Export(_message.Message):
        __slots__ = ()
        def __init__(self) -> None: ...
    PERSIST_FIELD_NUMBER: _ClassVar[int]
    WRITE_PARQUET_FIELD_NUMBER: _ClassVar[int]
    EXPORT_TASK_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    persist: Sink.Persist
    write_parquet: Sink.WriteParquet
    export_task: Sink.Export
    columns: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, persist: _Optional[_Union[Sink.Persist, _Mapping]] = ..., write_parquet: _Optional[_Union[Sink.WriteParquet, _Mapping]] = ..., export_task: _Optional[_Union[Sink.Export, _Mapping]] = ..., columns: _Optional[_Iterable[str]] = ...) -> None: ...

class Program(_message.Message):
    __slots__ = ("format_version", "constants", "instructions", "outputs", "debug_info", "models", "secure_aggregation", "pool_data", "sink", "check_numerics")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    DEBUG_INFO_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    SECURE_AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    POOL_DATA_FIELD_NUMBER: _ClassVar[int]
    SINK_FIELD_NUMBER: _ClassVar[int]
    CHECK_NUMERICS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    constants: _containers.RepeatedCompositeFieldContainer[Constant]
    instructions: _containers.RepeatedCompositeFieldContainer[Instruction]
    outputs: _containers.RepeatedScalarFieldContainer[int]
    debug_info: _debug_info_pb2.GraphDebugInfo
    models: _containers.RepeatedScalarFieldContainer[str]
    secure_aggregation: bool
    pool_data: _containers.RepeatedScalarFieldContainer[int]
    sink: Sink
    check_numerics: bool
    def __init__(self, format_version: _Optional[int] = ..., constants: _Optional[_Iterable[_Union[Constant, _Mapping]]] = ..., instructions: _Optional[_Iterable[_Union[Instruction, _Mapping]]] = ..., outputs: _Optional[_Iterable[int]] = ..., debug_info: _Optional[_Union[_debug_info_pb2.GraphDebugInfo, _Mapping]] = ..., models: _Optional[_Iterable[str]] = ..., secure_aggregation: bool = ..., pool_data: _Optional[_Iterable[int]] = ..., sink: _Optional[_Union[Sink, _Mapping]] = ..., check_numerics: bool = ...) -> None: ...
