from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Error(_message.Message):
    __slots__ = ("code", "message", "sites", "rule")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    sites: _containers.RepeatedScalarFieldContainer[str]
    rule: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., sites: _Optional[_Iterable[str]] = ..., rule: _Optional[str] = ...) -> None: ...
