from insitu.nd4j import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ArgDescriptor(_message.Message):
    __slots__ = ("name", "floatValue", "doubleValue", "int32Value", "int64Value", "boolValue", "dataTypeValue", "inputValue", "outputValue", "argType", "argIndex", "stringValue", "argOptional", "convertBoolToInt", "isArray")
    class ArgType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FLOAT: _ClassVar[ArgDescriptor.ArgType]
        DOUBLE: _ClassVar[ArgDescriptor.ArgType]
        INT32: _ClassVar[ArgDescriptor.ArgType]
        INT64: _ClassVar[ArgDescriptor.ArgType]
        BOOL: _ClassVar[ArgDescriptor.ArgType]
        DATA_TYPE: _ClassVar[ArgDescriptor.ArgType]
        INPUT_TENSOR: _ClassVar[ArgDescriptor.ArgType]
        OUTPUT_TENSOR: _ClassVar[ArgDescriptor.ArgType]
        STRING: _ClassVar[ArgDescriptor.ArgType]
    FLOAT: ArgDescriptor.ArgType
    DOUBLE: ArgDescriptor.ArgType
    INT32: ArgDescriptor.ArgType
    INT64: ArgDescriptor.ArgType
    BOOL: ArgDescriptor.ArgType
    DATA_TYPE: ArgDescriptor.ArgType
    INPUT_TENSOR: ArgDescriptor.ArgType
    OUTPUT_TENSOR: ArgDescriptor.ArgType
    STRING: ArgDescriptor.ArgType
    NAME_FIELD_NUMBER: _ClassVar[int]
    FLOATVALUE_FIELD_NUMBER: _ClassVar[int]
    DOUBLEVALUE_FIELD_NUMBER: _ClassVar[int]
    INT32VALUE_FIELD_NUMBER: _ClassVar[int]
    INT64VALUE_FIELD_NUMBER: _ClassVar[int]
    BOOLVALUE_FIELD_NUMBER: _ClassVar[int]
    DATATYPEVALUE_FIELD_NUMBER: _ClassVar[int]
    INPUTVALUE_FIELD_NUMBER: _ClassVar[int]
    OUTPUTVALUE_FIELD_NUMBER: _ClassVar[int]
    ARGTYPE_FIELD_NUMBER: _ClassVar[int]
    ARGINDEX_FIELD_NUMBER: _ClassVar[int]
    STRINGVALUE_FIELD_NUMBER: _ClassVar[int]
    ARGOPTIONAL_FIELD_NUMBER: _ClassVar[int]
    CONVERTBOOLTOINT_FIELD_NUMBER: _ClassVar[int]
    ISARRAY_FIELD_NUMBER: _ClassVar[int]
    name: str
    floatValue: float
    doubleValue: float
    int32Value: int
    int64Value: int
    boolValue: bool
    dataTypeValue: _tensor_pb2.DataType
    inputValue: _tensor_pb2.TensorProto
    outputValue: _tensor_pb2.TensorProto
    argType: ArgDescriptor.ArgType
    argIndex: int
    stringValue: str
    argOptional: bool
    convertBoolToInt: bool
    isArray: bool
    def __init__(self, name: _Optional[str] = ..., floatValue: _Optional[float] = ..., doubleValue: _Optional[float] = ..., int32Value: _Optional[int] = ..., int64Value: _Optional[int] = ..., boolValue: bool = ..., dataTypeValue: _Optional[_Union[_tensor_pb2.DataType, str]] = ..., inputValue: _Optional[_Union[_tensor_pb2.TensorProto, _Mapping]] = ..., outputValue: _Optional[_Union[_tensor_pb2.TensorProto, _Mapping]] = ..., argType: _Optional[_Union[ArgDescriptor.ArgType, str]] = ..., argIndex: _Optional[int] = ..., stringValue: _Optional[str] = ..., argOptional: bool = ..., convertBoolToInt: bool = ..., isArray: bool = ...) -> None: ...

class OpDescriptor(_message.Message):
    __slots__ = ("name", "argDescriptor", "opDeclarationType")
    class OpDeclarationType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CUSTOM_OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        BOOLEAN_OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        LIST_OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        LOGIC_OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        DIVERGENT_OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        CONFIGURABLE_OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        REDUCTION_OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        BROADCASTABLE_OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        BROADCASTABLE_BOOL_OP_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
        LEGACY_XYZ: _ClassVar[OpDescriptor.OpDeclarationType]
        PLATFORM_IMPL: _ClassVar[OpDescriptor.OpDeclarationType]
    CUSTOM_OP_IMPL: OpDescriptor.OpDeclarationType
    BOOLEAN_OP_IMPL: OpDescriptor.OpDeclarationType
    LIST_OP_IMPL: OpDescriptor.OpDeclarationType
    LOGIC_OP_IMPL: OpDescriptor.OpDeclarationType
    OP_IMPL: OpDescriptor.OpDeclarationType
    DIVERGENT_OP_IMPL: OpDescriptor.OpDeclarationType
    CONFIGURABLE_OP_IMPL: OpDescriptor.OpDeclarationType
    REDUCTION_OP_IMPL: OpDescriptor.OpDeclarationType
    BROADCASTABLE_OP_IMPL: OpDescriptor.OpDeclarationType
    BROADCASTABLE_BOOL_OP_IMPL: OpDescriptor.OpDeclarationType
    LEGACY_XYZ: OpDescriptor.OpDeclarationType
    PLATFORM_IMPL: OpDescriptor.OpDeclarationType
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGDESCRIPTOR_FIELD_NUMBER: _ClassVar[int]
    OPDECLARATIONTYPE_FIELD_NUMBER: _ClassVar[int]
    name: str
    argDescriptor: _containers.RepeatedCompositeFieldContainer[ArgDescriptor]
    opDeclarationType: OpDescriptor.OpDeclarationType
    def __init__(self, name: _Optional[str] = ..., argDescriptor: _Optional[_Iterable[_Union[ArgDescriptor, _Mapping]]] = ..., opDeclarationType: _Optional[_Union[OpDescriptor.OpDeclarationType, str]] = ...) -> None: ...

class OpDescriptorList(_message.Message):
    __slots__ = ("opList",)
    OPLIST_FIELD_NUMBER: _ClassVar[int]
    opList: _containers.RepeatedCompositeFieldContainer[OpDescriptor]
    def __init__(self, opList: _Optional[_Iterable[_Union[OpDescriptor, _Mapping]]] = ...) -> None: ...
