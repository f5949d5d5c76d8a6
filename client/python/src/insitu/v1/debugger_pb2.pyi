from insitu.v1 import error_pb2 as _error_pb2
from insitu.v1 import value_pb2 as _value_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Pause(_message.Message):
    __slots__ = ("job", "number", "line", "reason", "value", "condition_error", "limit_ms")
    JOB_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    CONDITION_ERROR_FIELD_NUMBER: _ClassVar[int]
    LIMIT_MS_FIELD_NUMBER: _ClassVar[int]
    job: str
    number: int
    line: str
    reason: str
    value: int
    condition_error: _error_pb2.Error
    limit_ms: int
    def __init__(self, job: _Optional[str] = ..., number: _Optional[int] = ..., line: _Optional[str] = ..., reason: _Optional[str] = ..., value: _Optional[int] = ..., condition_error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ..., limit_ms: _Optional[int] = ...) -> None: ...

class DebugValue(_message.Message):
    __slots__ = ("id", "op", "inputs", "type", "columns", "placement", "sites", "line", "live")
    ID_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    id: int
    op: str
    inputs: _containers.RepeatedScalarFieldContainer[int]
    type: str
    columns: _containers.RepeatedCompositeFieldContainer[_value_pb2.ColumnSchema]
    placement: str
    sites: _containers.RepeatedScalarFieldContainer[str]
    line: str
    live: bool
    def __init__(self, id: _Optional[int] = ..., op: _Optional[str] = ..., inputs: _Optional[_Iterable[int]] = ..., type: _Optional[str] = ..., columns: _Optional[_Iterable[_Union[_value_pb2.ColumnSchema, _Mapping]]] = ..., placement: _Optional[str] = ..., sites: _Optional[_Iterable[str]] = ..., line: _Optional[str] = ..., live: bool = ...) -> None: ...

class Inspection(_message.Message):
    __slots__ = ("value", "statistics", "rows", "rows_error", "notes")
    class Statistic(_message.Message):
        __slots__ = ("name", "site", "number", "error")
        NAME_FIELD_NUMBER: _ClassVar[int]
        SITE_FIELD_NUMBER: _ClassVar[int]
        NUMBER_FIELD_NUMBER: _ClassVar[int]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        name: str
        site: str
        number: float
        error: _error_pb2.Error
        def __init__(self, name: _Optional[str] = ..., site: _Optional[str] = ..., number: _Optional[float] = ..., error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ...) -> None: ...
    VALUE_FIELD_NUMBER: _ClassVar[int]
    STATISTICS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ROWS_ERROR_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    value: DebugValue
    statistics: _containers.RepeatedCompositeFieldContainer[Inspection.Statistic]
    rows: _value_pb2.Value
    rows_error: _error_pb2.Error
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, value: _Optional[_Union[DebugValue, _Mapping]] = ..., statistics: _Optional[_Iterable[_Union[Inspection.Statistic, _Mapping]]] = ..., rows: _Optional[_Union[_value_pb2.Value, _Mapping]] = ..., rows_error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class DebugRequest(_message.Message):
    __slots__ = ("job", "list_values", "inspect", "add_breakpoint", "resume")
    class Resume(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        RESUME_UNSPECIFIED: _ClassVar[DebugRequest.Resume]
        RESUME_STEP: _ClassVar[DebugRequest.Resume]
        RESUME_CONTINUE: _ClassVar[DebugRequest.Resume]
        RESUME_FINISH: _ClassVar[DebugRequest.Resume]
        RESUME_ABORT: _ClassVar[DebugRequest.Resume]
    RESUME_UNSPECIFIED: DebugRequest.Resume
    RESUME_STEP: DebugRequest.Resume
    RESUME_CONTINUE: DebugRequest.Resume
    RESUME_FINISH: DebugRequest.Resume
    RESUME_ABORT: DebugRequest.Resume
    class ListValues(_message.Message):
        __slots__ = ("all",)
        ALL_FIELD_NUMBER: _ClassVar[int]
        all: bool
        def __init__(self, all: bool = ...) -> None: ...
    class Inspect(_message.Message):
        __slots__ = ("value", "column", "rows", "rows_only")
        VALUE_FIELD_NUMBER: _ClassVar[int]
        COLUMN_FIELD_NUMBER: _ClassVar[int]
        ROWS_FIELD_NUMBER: _ClassVar[int]
        ROWS_ONLY_FIELD_NUMBER: _ClassVar[int]
        value: int
        column: str
        rows: int
        rows_only: bool
        def __init__(self, value: _Optional[int] = ..., column: _Optional[str] = ..., rows: _Optional[int] = ..., rows_only: bool = ...) -> None: ...
    class AddBreakpoint(_message.Message):
        __slots__ = ("at", "when")
        AT_FIELD_NUMBER: _ClassVar[int]
        WHEN_FIELD_NUMBER: _ClassVar[int]
        at: str
        when: str
        def __init__(self, at: _Optional[str] = ..., when: _Optional[str] = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    LIST_VALUES_FIELD_NUMBER: _ClassVar[int]
    INSPECT_FIELD_NUMBER: _ClassVar[int]
    ADD_BREAKPOINT_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    job: str
    list_values: DebugRequest.ListValues
    inspect: DebugRequest.Inspect
    add_breakpoint: DebugRequest.AddBreakpoint
    resume: DebugRequest.Resume
    def __init__(self, job: _Optional[str] = ..., list_values: _Optional[_Union[DebugRequest.ListValues, _Mapping]] = ..., inspect: _Optional[_Union[DebugRequest.Inspect, _Mapping]] = ..., add_breakpoint: _Optional[_Union[DebugRequest.AddBreakpoint, _Mapping]] = ..., resume: _Optional[_Union[DebugRequest.Resume, str]] = ...) -> None: ...

class DebugResponse(_message.Message):
    __slots__ = ("pause", "job_error", "error", "values", "inspection")
    PAUSE_FIELD_NUMBER: _ClassVar[int]
    JOB_ERROR_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    INSPECTION_FIELD_NUMBER: _ClassVar[int]
    pause: Pause
    job_error: _error_pb2.Error
    error: _error_pb2.Error
    values: _containers.RepeatedCompositeFieldContainer[DebugValue]
    inspection: Inspection
    def __init__(self, pause: _Optional[_Union[Pause, _Mapping]] = ..., job_error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ..., error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ..., values: _Optional[_Iterable[_Union[DebugValue, _Mapping]]] = ..., inspection: _Optional[_Union[Inspection, _Mapping]] = ...) -> None: ...

class ListPausedRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListPausedResponse(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Pause]
    def __init__(self, jobs: _Optional[_Iterable[_Union[Pause, _Mapping]]] = ...) -> None: ...
