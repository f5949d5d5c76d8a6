from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Procedure(_message.Message):
    __slots__ = ("name", "options", "dataset", "sites", "exclude", "dry_run", "location")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    name: str
    options: _struct_pb2.Struct
    dataset: str
    sites: _containers.RepeatedScalarFieldContainer[str]
    exclude: _containers.RepeatedScalarFieldContainer[str]
    dry_run: bool
    location: str
    def __init__(self, name: _Optional[str] = ..., options: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., dataset: _Optional[str] = ..., sites: _Optional[_Iterable[str]] = ..., exclude: _Optional[_Iterable[str]] = ..., dry_run: bool = ..., location: _Optional[str] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("step", "done", "most")
    STEP_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    MOST_FIELD_NUMBER: _ClassVar[int]
    step: str
    done: int
    most: int
    def __init__(self, step: _Optional[str] = ..., done: _Optional[int] = ..., most: _Optional[int] = ...) -> None: ...

class StageToApprove(_message.Message):
    __slots__ = ("hash", "sites", "approving_sites")
    HASH_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    APPROVING_SITES_FIELD_NUMBER: _ClassVar[int]
    hash: str
    sites: _containers.RepeatedScalarFieldContainer[str]
    approving_sites: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, hash: _Optional[str] = ..., sites: _Optional[_Iterable[str]] = ..., approving_sites: _Optional[_Iterable[str]] = ...) -> None: ...

class PlannedStep(_message.Message):
    __slots__ = ("name", "stages", "text")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    name: str
    stages: _containers.RepeatedCompositeFieldContainer[StageToApprove]
    text: str
    def __init__(self, name: _Optional[str] = ..., stages: _Optional[_Iterable[_Union[StageToApprove, _Mapping]]] = ..., text: _Optional[str] = ...) -> None: ...

class ProcedureReport(_message.Message):
    __slots__ = ("result_names", "steps", "incomplete")
    RESULT_NAMES_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    INCOMPLETE_FIELD_NUMBER: _ClassVar[int]
    result_names: _containers.RepeatedScalarFieldContainer[str]
    steps: _containers.RepeatedCompositeFieldContainer[PlannedStep]
    incomplete: str
    def __init__(self, result_names: _Optional[_Iterable[str]] = ..., steps: _Optional[_Iterable[_Union[PlannedStep, _Mapping]]] = ..., incomplete: _Optional[str] = ...) -> None: ...

class Manifest(_message.Message):
    __slots__ = ("format_version", "coordinator_version", "sources", "program_sha256", "procedure", "options", "input_sha256")
    class Source(_message.Message):
        __slots__ = ("site", "dataset", "dataset_version", "policy_sha256", "worker_version")
        SITE_FIELD_NUMBER: _ClassVar[int]
        DATASET_FIELD_NUMBER: _ClassVar[int]
        DATASET_VERSION_FIELD_NUMBER: _ClassVar[int]
        POLICY_SHA256_FIELD_NUMBER: _ClassVar[int]
        WORKER_VERSION_FIELD_NUMBER: _ClassVar[int]
        site: str
        dataset: str
        dataset_version: str
        policy_sha256: str
        worker_version: str
        def __init__(self, site: _Optional[str] = ..., dataset: _Optional[str] = ..., dataset_version: _Optional[str] = ..., policy_sha256: _Optional[str] = ..., worker_version: _Optional[str] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    COORDINATOR_VERSION_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_SHA256_FIELD_NUMBER: _ClassVar[int]
    PROCEDURE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    INPUT_SHA256_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    coordinator_version: str
    sources: _containers.RepeatedCompositeFieldContainer[Manifest.Source]
    program_sha256: _containers.RepeatedScalarFieldContainer[str]
    procedure: str
    options: _struct_pb2.Struct
    input_sha256: str
    def __init__(self, format_version: _Optional[int] = ..., coordinator_version: _Optional[str] = ..., sources: _Optional[_Iterable[_Union[Manifest.Source, _Mapping]]] = ..., program_sha256: _Optional[_Iterable[str]] = ..., procedure: _Optional[str] = ..., options: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., input_sha256: _Optional[str] = ...) -> None: ...
