from insitu.v1 import dataset_pb2 as _dataset_pb2
from insitu.v1 import debug_info_pb2 as _debug_info_pb2
from insitu.v1 import debugger_pb2 as _debugger_pb2
from insitu.v1 import error_pb2 as _error_pb2
from insitu.v1 import model_pb2 as _model_pb2
from insitu.v1 import procedure_pb2 as _procedure_pb2
from insitu.v1 import profile_pb2 as _profile_pb2
from insitu.v1 import program_pb2 as _program_pb2
from insitu.v1 import value_pb2 as _value_pb2
from onnx import onnx_ml_pb2 as _onnx_ml_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JobState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    JOB_STATE_UNSPECIFIED: _ClassVar[JobState]
    JOB_STATE_RUNNING: _ClassVar[JobState]
    JOB_STATE_SUCCEEDED: _ClassVar[JobState]
    JOB_STATE_FAILED: _ClassVar[JobState]
JOB_STATE_UNSPECIFIED: JobState
JOB_STATE_RUNNING: JobState
JOB_STATE_SUCCEEDED: JobState
JOB_STATE_FAILED: JobState

class SiteReport(_message.Message):
    __slots__ = ("name", "rows", "bytes_released", "model_bytes_sent")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    BYTES_RELEASED_FIELD_NUMBER: _ClassVar[int]
    MODEL_BYTES_SENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    rows: int
    bytes_released: int
    model_bytes_sent: int
    def __init__(self, name: _Optional[str] = ..., rows: _Optional[int] = ..., bytes_released: _Optional[int] = ..., model_bytes_sent: _Optional[int] = ...) -> None: ...

class PoolWorkerReport(_message.Message):
    __slots__ = ("name", "partitions", "stolen", "recomputed", "partition_bytes_sent", "broadcast_bytes_sent")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    STOLEN_FIELD_NUMBER: _ClassVar[int]
    RECOMPUTED_FIELD_NUMBER: _ClassVar[int]
    PARTITION_BYTES_SENT_FIELD_NUMBER: _ClassVar[int]
    BROADCAST_BYTES_SENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    partitions: int
    stolen: int
    recomputed: int
    partition_bytes_sent: int
    broadcast_bytes_sent: int
    def __init__(self, name: _Optional[str] = ..., partitions: _Optional[int] = ..., stolen: _Optional[int] = ..., recomputed: _Optional[int] = ..., partition_bytes_sent: _Optional[int] = ..., broadcast_bytes_sent: _Optional[int] = ...) -> None: ...

class GpuInstruction(_message.Message):
    __slots__ = ("id", "op", "line", "workers")
    ID_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    id: int
    op: str
    line: str
    workers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[int] = ..., op: _Optional[str] = ..., line: _Optional[str] = ..., workers: _Optional[_Iterable[str]] = ...) -> None: ...

class RunReport(_message.Message):
    __slots__ = ("rounds", "sites", "plan_was_cached", "warnings", "total_rows", "secure_aggregation", "pool", "manifest", "procedure", "checked_numerics", "profile", "gpu")
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    PLAN_WAS_CACHED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_ROWS_FIELD_NUMBER: _ClassVar[int]
    SECURE_AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    PROCEDURE_FIELD_NUMBER: _ClassVar[int]
    CHECKED_NUMERICS_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    GPU_FIELD_NUMBER: _ClassVar[int]
    rounds: int
    sites: _containers.RepeatedCompositeFieldContainer[SiteReport]
    plan_was_cached: bool
    warnings: _containers.RepeatedScalarFieldContainer[str]
    total_rows: int
    secure_aggregation: bool
    pool: _containers.RepeatedCompositeFieldContainer[PoolWorkerReport]
    manifest: _procedure_pb2.Manifest
    procedure: _procedure_pb2.ProcedureReport
    checked_numerics: bool
    profile: _profile_pb2.Profile
    gpu: _containers.RepeatedCompositeFieldContainer[GpuInstruction]
    def __init__(self, rounds: _Optional[int] = ..., sites: _Optional[_Iterable[_Union[SiteReport, _Mapping]]] = ..., plan_was_cached: bool = ..., warnings: _Optional[_Iterable[str]] = ..., total_rows: _Optional[int] = ..., secure_aggregation: bool = ..., pool: _Optional[_Iterable[_Union[PoolWorkerReport, _Mapping]]] = ..., manifest: _Optional[_Union[_procedure_pb2.Manifest, _Mapping]] = ..., procedure: _Optional[_Union[_procedure_pb2.ProcedureReport, _Mapping]] = ..., checked_numerics: bool = ..., profile: _Optional[_Union[_profile_pb2.Profile, _Mapping]] = ..., gpu: _Optional[_Iterable[_Union[GpuInstruction, _Mapping]]] = ...) -> None: ...

class JobStatus(_message.Message):
    __slots__ = ("job", "state", "report", "error", "results", "progress", "pause")
    JOB_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    PAUSE_FIELD_NUMBER: _ClassVar[int]
    job: str
    state: JobState
    report: RunReport
    error: _error_pb2.Error
    results: _containers.RepeatedCompositeFieldContainer[_value_pb2.Value]
    progress: _procedure_pb2.Progress
    pause: _debugger_pb2.Pause
    def __init__(self, job: _Optional[str] = ..., state: _Optional[_Union[JobState, str]] = ..., report: _Optional[_Union[RunReport, _Mapping]] = ..., error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ..., results: _Optional[_Iterable[_Union[_value_pb2.Value, _Mapping]]] = ..., progress: _Optional[_Union[_procedure_pb2.Progress, _Mapping]] = ..., pause: _Optional[_Union[_debugger_pb2.Pause, _Mapping]] = ...) -> None: ...

class SubmitRequest(_message.Message):
    __slots__ = ("session", "job", "program", "timeout_ms", "wait_ms", "frees", "model_frees", "procedure", "pause_ms", "pause_at_start", "profile", "device")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    FREES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FREES_FIELD_NUMBER: _ClassVar[int]
    PROCEDURE_FIELD_NUMBER: _ClassVar[int]
    PAUSE_MS_FIELD_NUMBER: _ClassVar[int]
    PAUSE_AT_START_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    session: str
    job: str
    program: _program_pb2.Program
    timeout_ms: int
    wait_ms: int
    frees: _containers.RepeatedScalarFieldContainer[int]
    model_frees: _containers.RepeatedScalarFieldContainer[str]
    procedure: _procedure_pb2.Procedure
    pause_ms: int
    pause_at_start: bool
    profile: bool
    device: _program_pb2.Device
    def __init__(self, session: _Optional[str] = ..., job: _Optional[str] = ..., program: _Optional[_Union[_program_pb2.Program, _Mapping]] = ..., timeout_ms: _Optional[int] = ..., wait_ms: _Optional[int] = ..., frees: _Optional[_Iterable[int]] = ..., model_frees: _Optional[_Iterable[str]] = ..., procedure: _Optional[_Union[_procedure_pb2.Procedure, _Mapping]] = ..., pause_ms: _Optional[int] = ..., pause_at_start: bool = ..., profile: bool = ..., device: _Optional[_Union[_program_pb2.Device, str]] = ...) -> None: ...

class SubmitResponse(_message.Message):
    __slots__ = ("status",)
    STATUS_FIELD_NUMBER: _ClassVar[int]
    status: JobStatus
    def __init__(self, status: _Optional[_Union[JobStatus, _Mapping]] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("session", "job")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    session: str
    job: str
    def __init__(self, session: _Optional[str] = ..., job: _Optional[str] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("status", "chunk")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    status: JobStatus
    chunk: bytes
    def __init__(self, status: _Optional[_Union[JobStatus, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("session", "job")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    session: str
    job: str
    def __init__(self, session: _Optional[str] = ..., job: _Optional[str] = ...) -> None: ...

class CancelResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("session", "program", "types_only", "stacks")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    TYPES_ONLY_FIELD_NUMBER: _ClassVar[int]
    STACKS_FIELD_NUMBER: _ClassVar[int]
    session: str
    program: _program_pb2.Program
    types_only: bool
    stacks: bool
    def __init__(self, session: _Optional[str] = ..., program: _Optional[_Union[_program_pb2.Program, _Mapping]] = ..., types_only: bool = ..., stacks: bool = ...) -> None: ...

class OutputType(_message.Message):
    __slots__ = ("type", "columns", "levels")
    class Levels(_message.Message):
        __slots__ = ("names", "reference")
        NAMES_FIELD_NUMBER: _ClassVar[int]
        REFERENCE_FIELD_NUMBER: _ClassVar[int]
        names: _containers.RepeatedScalarFieldContainer[str]
        reference: int
        def __init__(self, names: _Optional[_Iterable[str]] = ..., reference: _Optional[int] = ...) -> None: ...
    class LevelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: OutputType.Levels
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[OutputType.Levels, _Mapping]] = ...) -> None: ...
    TYPE_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    type: _onnx_ml_pb2.TypeProto
    columns: _containers.RepeatedCompositeFieldContainer[_value_pb2.ColumnSchema]
    levels: _containers.MessageMap[str, OutputType.Levels]
    def __init__(self, type: _Optional[_Union[_onnx_ml_pb2.TypeProto, _Mapping]] = ..., columns: _Optional[_Iterable[_Union[_value_pb2.ColumnSchema, _Mapping]]] = ..., levels: _Optional[_Mapping[str, OutputType.Levels]] = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("error", "outputs", "rounds", "instructions", "text", "debug_info", "dot")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    DEBUG_INFO_FIELD_NUMBER: _ClassVar[int]
    DOT_FIELD_NUMBER: _ClassVar[int]
    error: _error_pb2.Error
    outputs: _containers.RepeatedCompositeFieldContainer[OutputType]
    rounds: int
    instructions: _containers.RepeatedCompositeFieldContainer[_program_pb2.Instruction]
    text: str
    debug_info: _debug_info_pb2.GraphDebugInfo
    dot: str
    def __init__(self, error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ..., outputs: _Optional[_Iterable[_Union[OutputType, _Mapping]]] = ..., rounds: _Optional[int] = ..., instructions: _Optional[_Iterable[_Union[_program_pb2.Instruction, _Mapping]]] = ..., text: _Optional[str] = ..., debug_info: _Optional[_Union[_debug_info_pb2.GraphDebugInfo, _Mapping]] = ..., dot: _Optional[str] = ...) -> None: ...

class UploadRequest(_message.Message):
    __slots__ = ("session", "id", "value", "chunk", "scattered")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    SCATTERED_FIELD_NUMBER: _ClassVar[int]
    session: str
    id: int
    value: _value_pb2.Value
    chunk: bytes
    scattered: bool
    def __init__(self, session: _Optional[str] = ..., id: _Optional[int] = ..., value: _Optional[_Union[_value_pb2.Value, _Mapping]] = ..., chunk: _Optional[bytes] = ..., scattered: bool = ...) -> None: ...

class UploadResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class FileOptions(_message.Message):
    __slots__ = ("format", "columns", "missing", "delimiter", "decimal", "encoding", "skip_rows")
    class Spellings(_message.Message):
        __slots__ = ("spellings",)
        SPELLINGS_FIELD_NUMBER: _ClassVar[int]
        spellings: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, spellings: _Optional[_Iterable[str]] = ...) -> None: ...
    class MissingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: FileOptions.Spellings
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[FileOptions.Spellings, _Mapping]] = ...) -> None: ...
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    DELIMITER_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    SKIP_ROWS_FIELD_NUMBER: _ClassVar[int]
    format: str
    columns: _containers.RepeatedScalarFieldContainer[str]
    missing: _containers.MessageMap[str, FileOptions.Spellings]
    delimiter: str
    decimal: str
    encoding: str
    skip_rows: int
    def __init__(self, format: _Optional[str] = ..., columns: _Optional[_Iterable[str]] = ..., missing: _Optional[_Mapping[str, FileOptions.Spellings]] = ..., delimiter: _Optional[str] = ..., decimal: _Optional[str] = ..., encoding: _Optional[str] = ..., skip_rows: _Optional[int] = ...) -> None: ...

class OpenFilesRequest(_message.Message):
    __slots__ = ("session", "id", "options", "patterns", "pinned", "timeout_ms", "frees")
    class Pinned(_message.Message):
        __slots__ = ("worker", "path")
        WORKER_FIELD_NUMBER: _ClassVar[int]
        PATH_FIELD_NUMBER: _ClassVar[int]
        worker: str
        path: str
        def __init__(self, worker: _Optional[str] = ..., path: _Optional[str] = ...) -> None: ...
    SESSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    PATTERNS_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    FREES_FIELD_NUMBER: _ClassVar[int]
    session: str
    id: int
    options: FileOptions
    patterns: _containers.RepeatedScalarFieldContainer[str]
    pinned: _containers.RepeatedCompositeFieldContainer[OpenFilesRequest.Pinned]
    timeout_ms: int
    frees: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, session: _Optional[str] = ..., id: _Optional[int] = ..., options: _Optional[_Union[FileOptions, _Mapping]] = ..., patterns: _Optional[_Iterable[str]] = ..., pinned: _Optional[_Iterable[_Union[OpenFilesRequest.Pinned, _Mapping]]] = ..., timeout_ms: _Optional[int] = ..., frees: _Optional[_Iterable[int]] = ...) -> None: ...

class OpenFilesResponse(_message.Message):
    __slots__ = ("error", "columns", "rows")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    error: _error_pb2.Error
    columns: _containers.RepeatedCompositeFieldContainer[_value_pb2.ColumnSchema]
    rows: int
    def __init__(self, error: _Optional[_Union[_error_pb2.Error, _Mapping]] = ..., columns: _Optional[_Iterable[_Union[_value_pb2.ColumnSchema, _Mapping]]] = ..., rows: _Optional[int] = ...) -> None: ...

class ListSitesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Site(_message.Message):
    __slots__ = ("name", "online", "datasets", "problem", "dials_in")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ONLINE_FIELD_NUMBER: _ClassVar[int]
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    DIALS_IN_FIELD_NUMBER: _ClassVar[int]
    name: str
    online: bool
    datasets: _containers.RepeatedCompositeFieldContainer[_dataset_pb2.Dataset]
    problem: str
    dials_in: bool
    def __init__(self, name: _Optional[str] = ..., online: bool = ..., datasets: _Optional[_Iterable[_Union[_dataset_pb2.Dataset, _Mapping]]] = ..., problem: _Optional[str] = ..., dials_in: bool = ...) -> None: ...

class PoolWorker(_message.Message):
    __slots__ = ("name", "threads", "draining", "memory_bytes", "spilled_bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    SPILLED_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    threads: int
    draining: bool
    memory_bytes: int
    spilled_bytes: int
    def __init__(self, name: _Optional[str] = ..., threads: _Optional[int] = ..., draining: bool = ..., memory_bytes: _Optional[int] = ..., spilled_bytes: _Optional[int] = ...) -> None: ...

class ListSitesResponse(_message.Message):
    __slots__ = ("sites", "pool")
    SITES_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    sites: _containers.RepeatedCompositeFieldContainer[Site]
    pool: _containers.RepeatedCompositeFieldContainer[PoolWorker]
    def __init__(self, sites: _Optional[_Iterable[_Union[Site, _Mapping]]] = ..., pool: _Optional[_Iterable[_Union[PoolWorker, _Mapping]]] = ...) -> None: ...

class CloseSessionRequest(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: str
    def __init__(self, session: _Optional[str] = ...) -> None: ...

class CloseSessionResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
