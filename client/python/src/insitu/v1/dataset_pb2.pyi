from insitu.v1 import value_pb2 as _value_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Policy(_message.Message):
    __slots__ = ("mode", "min_rows", "min_cell", "allow", "secure_aggregation", "expires", "restricted", "analysts")
    MODE_FIELD_NUMBER: _ClassVar[int]
    MIN_ROWS_FIELD_NUMBER: _ClassVar[int]
    MIN_CELL_FIELD_NUMBER: _ClassVar[int]
    ALLOW_FIELD_NUMBER: _ClassVar[int]
    SECURE_AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    RESTRICTED_FIELD_NUMBER: _ClassVar[int]
    ANALYSTS_FIELD_NUMBER: _ClassVar[int]
    mode: str
    min_rows: int
    min_cell: int
    allow: _containers.RepeatedScalarFieldContainer[str]
    secure_aggregation: bool
    expires: str
    restricted: bool
    analysts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, mode: _Optional[str] = ..., min_rows: _Optional[int] = ..., min_cell: _Optional[int] = ..., allow: _Optional[_Iterable[str]] = ..., secure_aggregation: bool = ..., expires: _Optional[str] = ..., restricted: bool = ..., analysts: _Optional[_Iterable[str]] = ...) -> None: ...

class Dataset(_message.Message):
    __slots__ = ("name", "version", "columns", "policy", "problem")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    columns: _containers.RepeatedCompositeFieldContainer[_value_pb2.ColumnSchema]
    policy: Policy
    problem: str
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., columns: _Optional[_Iterable[_Union[_value_pb2.ColumnSchema, _Mapping]]] = ..., policy: _Optional[_Union[Policy, _Mapping]] = ..., problem: _Optional[str] = ...) -> None: ...

class KeyShare(_message.Message):
    __slots__ = ("site", "public_key", "expires_unix_seconds", "certificates", "signature")
    SITE_FIELD_NUMBER: _ClassVar[int]
    PUBLIC_KEY_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_UNIX_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATES_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    site: str
    public_key: bytes
    expires_unix_seconds: int
    certificates: str
    signature: bytes
    def __init__(self, site: _Optional[str] = ..., public_key: _Optional[bytes] = ..., expires_unix_seconds: _Optional[int] = ..., certificates: _Optional[str] = ..., signature: _Optional[bytes] = ...) -> None: ...
