"""Writes recorded stacks as TensorFlow's GraphDebugInfo, in its newer form."""

import functools

from insitu._source import SourceLine, StackFrame
from insitu.v1.debug_info_pb2 import GraphDebugInfo

# Beyond about this, stacks are cut to a bare file and line, so that they do not fill the request.
_MOST_BYTES = 512 << 10
_ID_BYTES = 8
_FRAME_BYTES = 32
_MOST_CACHED_LINES = 256


def write_debug_info(lines: tuple[SourceLine, ...], info: GraphDebugInfo) -> None:
    """The key of each is its position, as text."""
    encode = _encode_cached if len(lines) <= _MOST_CACHED_LINES else _encode
    info.MergeFromString(encode(lines))


def _encode(lines: tuple[SourceLine, ...]) -> bytes:
    info = GraphDebugInfo()
    files: dict[str, int] = {}
    frame_ids: dict[StackFrame, int] = {}
    trace_ids: dict[tuple[int, ...], int] = {}
    room = _MOST_BYTES
    for position, line in enumerate(lines):
        stack = line.stack if room > 0 else (line.stack[0]._replace(column=0, code=""),)
        for frame in stack:
            if frame in frame_ids:
                continue
            written = info.frames_by_id[frame_ids.setdefault(frame, len(frame_ids) + 1)]
            written.file_index = files.setdefault(frame.file, len(files))
            written.line = frame.line
            written.func = _valid(frame.function)
            if frame.column:
                written.col = frame.column
            if frame.code:
                written.code = _valid(frame.code)
            room -= _FRAME_BYTES + len(frame.function) + len(frame.code)
        trace = tuple(frame_ids[frame] for frame in stack)
        if trace not in trace_ids:
            trace_ids[trace] = len(trace_ids) + 1
            info.traces_by_id[trace_ids[trace]].frame_id.extend(trace)
            room -= _ID_BYTES * len(trace)
        info.name_to_trace_id[str(position)] = trace_ids[trace]
    info.files.extend(map(_valid, files))
    return info.SerializeToString()


# The steps of an iteration are recorded at the same places.
_encode_cached = functools.lru_cache(maxsize=32)(_encode)


def _valid(text: str) -> str:
    """A file's name need not be valid UTF-8, but a protobuf string must be."""
    return text.encode(errors="replace").decode()
