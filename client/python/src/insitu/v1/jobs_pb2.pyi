from insitu.v1 import coordinator_pb2 as _coordinator_pb2
from insitu.v1 import error_pb2 as _error_pb2
from insitu.v1 import procedure_pb2 as _procedure_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JobSummary(_message.Message):
    __slots__ = ("job", "state", "procedure", "line", "submitted_ms", "deadline_ms", "ended_ms", "progress", "error", "result_names", "restarts", "not_resumable", "cancelled")
    JOB_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PROCEDURE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_MS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_MS_FIELD_NUMBER: _ClassVar[int]
    ENDED_MS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    RESULT_NAMES_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    NOT_RESUMABLE_FIELD_NUMBER: _ClassVar[int]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    job: str
    state: _coordinator_pb2.JobState
    procedure: str
    line: str
    submitted_ms: int
    deadline_ms: int
    ended_ms: int
    progress: _procedure_pb2.Progress
    error: _error_pb2.Error
    result_names: _containers.RepeatedScalarFieldContainer[str]
    restarts: int
    not_resumable: str
    cancelled: bool
    def __init__(self, job: _Optional[str] = ..., state: _Optional[_Union[_coordinator_pb2.JobState, str]] = ..., procedure: _Optional[str] = ..., line: _Optional[str] = ..., submitted_ms: _Optional[int] = ..., deadline_ms: _Optional[int] = ..., ended_ms: _Optional[int] = ..., progress: _Optional[_Union[_procedure_pb2.Progress, _Mapping]] = ..., error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ..., result_names: _Optional[_Iterable[str]] = ..., restarts: _Optional[int] = ..., not_resumable: _Optional[str] = ..., cancelled: bool = ...) -> None: ...

class DetachJobRequest(_message.Message):
    __slots__ = ("submit", "result_names", "checks")
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    RESULT_NAMES_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    submit: _coordinator_pb2.SubmitRequest
    result_names: _containers.RepeatedScalarFieldContainer[str]
    checks: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, submit: _Optional[_Union[_coordinator_pb2.SubmitRequest, _Mapping]] = ..., result_names: _Optional[_Iterable[str]] = ..., checks: _Optional[_Iterable[str]] = ...) -> None: ...

class DetachJobResponse(_message.Message):
    __slots__ = ("error", "job")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    error: _error_pb2.Error
    job: JobSummary
    def __init__(self, error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ..., job: _Optional[_Union[JobSummary, _Mapping]] = ...) -> None: ...

class ListJobsRequest(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...

class ListJobsResponse(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[JobSummary]
    def __init__(self, jobs: _Optional[_Iterable[_Union[JobSummary, _Mapping]]] = ...) -> None: ...

class WatchJobRequest(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...

class CancelJobRequest(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...

class CancelJobResponse(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: JobSummary
    def __init__(self, job: _Optional[_Union[JobSummary, _Mapping]] = ...) -> None: ...

class RemoveJobRequest(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...

class RemoveJobResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
