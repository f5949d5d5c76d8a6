from insitu.v1 import program_pb2 as _program_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ProfileDetail(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROFILE_DETAIL_UNSPECIFIED: _ClassVar[ProfileDetail]
    PROFILE_DETAIL_COARSE: _ClassVar[ProfileDetail]
    PROFILE_DETAIL_EXACT: _ClassVar[ProfileDetail]
PROFILE_DETAIL_UNSPECIFIED: ProfileDetail
PROFILE_DETAIL_COARSE: ProfileDetail
PROFILE_DETAIL_EXACT: ProfileDetail

class StageCosts(_message.Message):
    __slots__ = ("detail", "costs")
    class Cost(_message.Message):
        __slots__ = ("instruction", "time_ns", "rows")
        INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
        TIME_NS_FIELD_NUMBER: _ClassVar[int]
        ROWS_FIELD_NUMBER: _ClassVar[int]
        instruction: int
        time_ns: int
        rows: int
        def __init__(self, instruction: _Optional[int] = ..., time_ns: _Optional[int] = ..., rows: _Optional[int] = ...) -> None: ...
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    COSTS_FIELD_NUMBER: _ClassVar[int]
    detail: ProfileDetail
    costs: _containers.RepeatedCompositeFieldContainer[StageCosts.Cost]
    def __init__(self, detail: _Optional[_Union[ProfileDetail, str]] = ..., costs: _Optional[_Iterable[_Union[StageCosts.Cost, _Mapping]]] = ...) -> None: ...

class Profile(_message.Message):
    __slots__ = ("time_ns", "stages", "lines", "text", "dot", "trace", "truncated")
    class Step(_message.Message):
        __slots__ = ("id", "op", "type", "line", "time_ns", "rows", "bytes")
        ID_FIELD_NUMBER: _ClassVar[int]
        OP_FIELD_NUMBER: _ClassVar[int]
        TYPE_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        TIME_NS_FIELD_NUMBER: _ClassVar[int]
        ROWS_FIELD_NUMBER: _ClassVar[int]
        BYTES_FIELD_NUMBER: _ClassVar[int]
        id: int
        op: str
        type: _program_pb2.InstructionType
        line: str
        time_ns: int
        rows: int
        bytes: int
        def __init__(self, id: _Optional[int] = ..., op: _Optional[str] = ..., type: _Optional[_Union[_program_pb2.InstructionType, str]] = ..., line: _Optional[str] = ..., time_ns: _Optional[int] = ..., rows: _Optional[int] = ..., bytes: _Optional[int] = ...) -> None: ...
    class Stage(_message.Message):
        __slots__ = ("number", "kind", "place", "start_ns", "time_ns", "rows", "bytes_sent", "bytes_received", "detail", "steps")
        NUMBER_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        PLACE_FIELD_NUMBER: _ClassVar[int]
        START_NS_FIELD_NUMBER: _ClassVar[int]
        TIME_NS_FIELD_NUMBER: _ClassVar[int]
        ROWS_FIELD_NUMBER: _ClassVar[int]
        BYTES_SENT_FIELD_NUMBER: _ClassVar[int]
        BYTES_RECEIVED_FIELD_NUMBER: _ClassVar[int]
        DETAIL_FIELD_NUMBER: _ClassVar[int]
        STEPS_FIELD_NUMBER: _ClassVar[int]
        number: int
        kind: str
        place: str
        start_ns: int
        time_ns: int
        rows: int
        bytes_sent: int
        bytes_received: int
        detail: ProfileDetail
        steps: _containers.RepeatedCompositeFieldContainer[Profile.Step]
        def __init__(self, number: _Optional[int] = ..., kind: _Optional[str] = ..., place: _Optional[str] = ..., start_ns: _Optional[int] = ..., time_ns: _Optional[int] = ..., rows: _Optional[int] = ..., bytes_sent: _Optional[int] = ..., bytes_received: _Optional[int] = ..., detail: _Optional[_Union[ProfileDetail, str]] = ..., steps: _Optional[_Iterable[_Union[Profile.Step, _Mapping]]] = ...) -> None: ...
    class Line(_message.Message):
        __slots__ = ("line", "place", "time_ns", "rows", "bytes")
        LINE_FIELD_NUMBER: _ClassVar[int]
        PLACE_FIELD_NUMBER: _ClassVar[int]
        TIME_NS_FIELD_NUMBER: _ClassVar[int]
        ROWS_FIELD_NUMBER: _ClassVar[int]
        BYTES_FIELD_NUMBER: _ClassVar[int]
        line: str
        place: str
        time_ns: int
        rows: int
        bytes: int
        def __init__(self, line: _Optional[str] = ..., place: _Optional[str] = ..., time_ns: _Optional[int] = ..., rows: _Optional[int] = ..., bytes: _Optional[int] = ...) -> None: ...
    TIME_NS_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    DOT_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    time_ns: int
    stages: _containers.RepeatedCompositeFieldContainer[Profile.Stage]
    lines: _containers.RepeatedCompositeFieldContainer[Profile.Line]
    text: str
    dot: str
    trace: str
    truncated: bool
    def __init__(self, time_ns: _Optional[int] = ..., stages: _Optional[_Iterable[_Union[Profile.Stage, _Mapping]]] = ..., lines: _Optional[_Iterable[_Union[Profile.Line, _Mapping]]] = ..., text: _Optional[str] = ..., dot: _Optional[str] = ..., trace: _Optional[str] = ..., truncated: bool = ...) -> None: ...
