from insitu.nd4j import op_pb2 as _op_pb2
from insitu.v1 import data_type_pb2 as _data_type_pb2
from insitu.v1 import dataset_pb2 as _dataset_pb2
from insitu.v1 import model_pb2 as _model_pb2
from insitu.v1 import program_pb2 as _program_pb2
from insitu.v1 import value_pb2 as _value_pb2
from onnx import onnx_ml_pb2 as _onnx_ml_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListOpsRequest(_message.Message):
    __slots__ = ("domain",)
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    domain: str
    def __init__(self, domain: _Optional[str] = ...) -> None: ...

class DescribeOpRequest(_message.Message):
    __slots__ = ("name", "domain", "opset")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    OPSET_FIELD_NUMBER: _ClassVar[int]
    name: str
    domain: str
    opset: int
    def __init__(self, name: _Optional[str] = ..., domain: _Optional[str] = ..., opset: _Optional[int] = ...) -> None: ...

class DescribeOpResponse(_message.Message):
    __slots__ = ("op", "domain", "since_opset", "doc", "inputs", "outputs", "attributes", "type_constraints")
    class Parameter(_message.Message):
        __slots__ = ("name", "type", "optional", "variadic")
        NAME_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        OPTIONAL_FIELD_NUMBER: _ClassVar[int]
        VARIADIC_FIELD_NUMBER: _ClassVar[int]
        name: str
        type: str
        optional: bool
        variadic: bool
        def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., optional: bool = ..., variadic: bool = ...) -> None: ...
    class Attribute(_message.Message):
        __slots__ = ("name", "type", "required", "default_value")
        NAME_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        REQUIRED_FIELD_NUMBER: _ClassVar[int]
        DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
        name: str
        type: str
        required: bool
        default_value: _onnx_ml_pb2.AttributeProto
        def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., required: bool = ..., default_value: _Optional[_Union[_onnx_ml_pb2.AttributeProto, _Mapping]] = ...) -> None: ...
    class TypeConstraint(_message.Message):
        __slots__ = ("name", "allowed_types")
        NAME_FIELD_NUMBER: _ClassVar[int]
        ALLOWED_TYPES_FIELD_NUMBER: _ClassVar[int]
        name: str
        allowed_types: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, name: _Optional[str] = ..., allowed_types: _Optional[_Iterable[str]] = ...) -> None: ...
    OP_FIELD_NUMBER: _ClassVar[int]
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    SINCE_OPSET_FIELD_NUMBER: _ClassVar[int]
    DOC_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    TYPE_CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    op: _op_pb2.OpDescriptor
    domain: str
    since_opset: int
    doc: str
    inputs: _containers.RepeatedCompositeFieldContainer[DescribeOpResponse.Parameter]
    outputs: _containers.RepeatedCompositeFieldContainer[DescribeOpResponse.Parameter]
    attributes: _containers.RepeatedCompositeFieldContainer[DescribeOpResponse.Attribute]
    type_constraints: _containers.RepeatedCompositeFieldContainer[DescribeOpResponse.TypeConstraint]
    def __init__(self, op: _Optional[_Union[_op_pb2.OpDescriptor, _Mapping]] = ..., domain: _Optional[str] = ..., since_opset: _Optional[int] = ..., doc: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[DescribeOpResponse.Parameter, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[DescribeOpResponse.Parameter, _Mapping]]] = ..., attributes: _Optional[_Iterable[_Union[DescribeOpResponse.Attribute, _Mapping]]] = ..., type_constraints: _Optional[_Iterable[_Union[DescribeOpResponse.TypeConstraint, _Mapping]]] = ...) -> None: ...

class InferOpRequest(_message.Message):
    __slots__ = ("instruction", "inputs", "output_count")
    class Input(_message.Message):
        __slots__ = ("type", "value")
        TYPE_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        type: _onnx_ml_pb2.TypeProto
        value: _value_pb2.Value
        def __init__(self, type: _Optional[_Union[_onnx_ml_pb2.TypeProto, _Mapping]] = ..., value: _Optional[_Union[_value_pb2.Value, _Mapping]] = ...) -> None: ...
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_COUNT_FIELD_NUMBER: _ClassVar[int]
    instruction: _program_pb2.Instruction
    inputs: _containers.RepeatedCompositeFieldContainer[InferOpRequest.Input]
    output_count: int
    def __init__(self, instruction: _Optional[_Union[_program_pb2.Instruction, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[InferOpRequest.Input, _Mapping]]] = ..., output_count: _Optional[int] = ...) -> None: ...

class InferOpResponse(_message.Message):
    __slots__ = ("outputs", "output_tf_types")
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TF_TYPES_FIELD_NUMBER: _ClassVar[int]
    outputs: _containers.RepeatedCompositeFieldContainer[_onnx_ml_pb2.TypeProto]
    output_tf_types: _containers.RepeatedScalarFieldContainer[_data_type_pb2.DataType]
    def __init__(self, outputs: _Optional[_Iterable[_Union[_onnx_ml_pb2.TypeProto, _Mapping]]] = ..., output_tf_types: _Optional[_Iterable[_Union[_data_type_pb2.DataType, str]]] = ...) -> None: ...

class ExecuteOpRequest(_message.Message):
    __slots__ = ("instruction", "inputs", "chunk", "output_count")
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_COUNT_FIELD_NUMBER: _ClassVar[int]
    instruction: _program_pb2.Instruction
    inputs: _containers.RepeatedCompositeFieldContainer[_value_pb2.Value]
    chunk: bytes
    output_count: int
    def __init__(self, instruction: _Optional[_Union[_program_pb2.Instruction, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[_value_pb2.Value, _Mapping]]] = ..., chunk: _Optional[bytes] = ..., output_count: _Optional[int] = ...) -> None: ...

class ExecuteOpResponse(_message.Message):
    __slots__ = ("outputs", "chunk")
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    outputs: _containers.RepeatedCompositeFieldContainer[_value_pb2.Value]
    chunk: bytes
    def __init__(self, outputs: _Optional[_Iterable[_Union[_value_pb2.Value, _Mapping]]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models",)
    class Model(_message.Message):
        __slots__ = ("name", "sha256", "size")
        NAME_FIELD_NUMBER: _ClassVar[int]
        SHA256_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        name: str
        sha256: str
        size: int
        def __init__(self, name: _Optional[str] = ..., sha256: _Optional[str] = ..., size: _Optional[int] = ...) -> None: ...
    MODELS_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[ListModelsResponse.Model]
    def __init__(self, models: _Optional[_Iterable[_Union[ListModelsResponse.Model, _Mapping]]] = ...) -> None: ...

class GetModelMetadataRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class RunModelRequest(_message.Message):
    __slots__ = ("name", "input_names", "inputs", "output_names", "chunk")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_NAMES_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_NAMES_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    name: str
    input_names: _containers.RepeatedScalarFieldContainer[str]
    inputs: _containers.RepeatedCompositeFieldContainer[_value_pb2.Value]
    output_names: _containers.RepeatedScalarFieldContainer[str]
    chunk: bytes
    def __init__(self, name: _Optional[str] = ..., input_names: _Optional[_Iterable[str]] = ..., inputs: _Optional[_Iterable[_Union[_value_pb2.Value, _Mapping]]] = ..., output_names: _Optional[_Iterable[str]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class RunModelResponse(_message.Message):
    __slots__ = ("output_names", "outputs", "chunk")
    OUTPUT_NAMES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    output_names: _containers.RepeatedScalarFieldContainer[str]
    outputs: _containers.RepeatedCompositeFieldContainer[_value_pb2.Value]
    chunk: bytes
    def __init__(self, output_names: _Optional[_Iterable[str]] = ..., outputs: _Optional[_Iterable[_Union[_value_pb2.Value, _Mapping]]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class UnloadModelRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class UnloadModelResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListDatasetsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListDatasetsResponse(_message.Message):
    __slots__ = ("datasets",)
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    datasets: _containers.RepeatedCompositeFieldContainer[_dataset_pb2.Dataset]
    def __init__(self, datasets: _Optional[_Iterable[_Union[_dataset_pb2.Dataset, _Mapping]]] = ...) -> None: ...
