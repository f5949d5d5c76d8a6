from insitu.v1 import data_type_pb2 as _data_type_pb2
from onnx import onnx_ml_pb2 as _onnx_ml_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ColumnKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    COLUMN_KIND_UNSPECIFIED: _ClassVar[ColumnKind]
    COLUMN_KIND_NULL: _ClassVar[ColumnKind]
    COLUMN_KIND_BOOL: _ClassVar[ColumnKind]
    COLUMN_KIND_INTEGER: _ClassVar[ColumnKind]
    COLUMN_KIND_FLOAT: _ClassVar[ColumnKind]
    COLUMN_KIND_STRING: _ClassVar[ColumnKind]
    COLUMN_KIND_DATE: _ClassVar[ColumnKind]
    COLUMN_KIND_TIMESTAMP: _ClassVar[ColumnKind]
COLUMN_KIND_UNSPECIFIED: ColumnKind
COLUMN_KIND_NULL: ColumnKind
COLUMN_KIND_BOOL: ColumnKind
COLUMN_KIND_INTEGER: ColumnKind
COLUMN_KIND_FLOAT: ColumnKind
COLUMN_KIND_STRING: ColumnKind
COLUMN_KIND_DATE: ColumnKind
COLUMN_KIND_TIMESTAMP: ColumnKind

class Tensor(_message.Message):
    __slots__ = ("data_type", "dims", "raw_data", "chunked_bytes", "tf_data_type")
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    DIMS_FIELD_NUMBER: _ClassVar[int]
    RAW_DATA_FIELD_NUMBER: _ClassVar[int]
    CHUNKED_BYTES_FIELD_NUMBER: _ClassVar[int]
    TF_DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    data_type: int
    dims: _containers.RepeatedScalarFieldContainer[int]
    raw_data: bytes
    chunked_bytes: int
    tf_data_type: _data_type_pb2.DataType
    def __init__(self, data_type: _Optional[int] = ..., dims: _Optional[_Iterable[int]] = ..., raw_data: _Optional[bytes] = ..., chunked_bytes: _Optional[int] = ..., tf_data_type: _Optional[_Union[_data_type_pb2.DataType, str]] = ...) -> None: ...

class SparseTensor(_message.Message):
    __slots__ = ("dims", "values", "indices")
    DIMS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    dims: _containers.RepeatedScalarFieldContainer[int]
    values: Tensor
    indices: Tensor
    def __init__(self, dims: _Optional[_Iterable[int]] = ..., values: _Optional[_Union[Tensor, _Mapping]] = ..., indices: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class Sequence(_message.Message):
    __slots__ = ("element_type", "elements")
    ELEMENT_TYPE_FIELD_NUMBER: _ClassVar[int]
    ELEMENTS_FIELD_NUMBER: _ClassVar[int]
    element_type: _onnx_ml_pb2.TypeProto
    elements: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, element_type: _Optional[_Union[_onnx_ml_pb2.TypeProto, _Mapping]] = ..., elements: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class Map(_message.Message):
    __slots__ = ("keys", "value_type", "values")
    KEYS_FIELD_NUMBER: _ClassVar[int]
    VALUE_TYPE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    keys: Tensor
    value_type: _onnx_ml_pb2.TypeProto
    values: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, keys: _Optional[_Union[Tensor, _Mapping]] = ..., value_type: _Optional[_Union[_onnx_ml_pb2.TypeProto, _Mapping]] = ..., values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class Optional(_message.Message):
    __slots__ = ("element_type", "value")
    ELEMENT_TYPE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    element_type: _onnx_ml_pb2.TypeProto
    value: Value
    def __init__(self, element_type: _Optional[_Union[_onnx_ml_pb2.TypeProto, _Mapping]] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...

class ColumnSchema(_message.Message):
    __slots__ = ("name", "kind", "arrow_type")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    ARROW_TYPE_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: ColumnKind
    arrow_type: str
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[ColumnKind, str]] = ..., arrow_type: _Optional[str] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("schema", "values", "missing")
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    schema: ColumnSchema
    values: Tensor
    missing: Tensor
    def __init__(self, schema: _Optional[_Union[ColumnSchema, _Mapping]] = ..., values: _Optional[_Union[Tensor, _Mapping]] = ..., missing: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class Table(_message.Message):
    __slots__ = ("columns",)
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedCompositeFieldContainer[Column]
    def __init__(self, columns: _Optional[_Iterable[_Union[Column, _Mapping]]] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("tensor", "sparse_tensor", "sequence", "map", "optional", "table")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    SPARSE_TENSOR_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    MAP_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    tensor: Tensor
    sparse_tensor: SparseTensor
    sequence: Sequence
    map: Map
    optional: Optional
    table: Table
    def __init__(self, tensor: _Optional[_Union[Tensor, _Mapping]] = ..., sparse_tensor: _Optional[_Union[SparseTensor, _Mapping]] = ..., sequence: _Optional[_Union[Sequence, _Mapping]] = ..., map: _Optional[_Union[Map, _Mapping]] = ..., optional: _Optional[_Union[Optional, _Mapping]] = ..., table: _Optional[_Union[Table, _Mapping]] = ...) -> None: ...
