"""Finds the line of the user's code that called into the SDK, and the calls that led there."""

import importlib.util
import linecache
import os
import sys
import warnings
from types import CodeType, FrameType
from typing import NamedTuple, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

# pandas is found, and not imported, since that is slow.
_LIBRARY_FOLDERS = tuple(
    folder + os.sep
    for spec in map(importlib.util.find_spec, ("insitu", "numpy", "pandas"))
    for folder in (spec and spec.submodule_search_locations) or ()
)

_MOST_FRAMES = 128
_MOST_CODE_CHARACTERS = 240
_MOST_CACHED = 4096


class StackFrame(NamedTuple):
    """One call on the way to an op. `line` and `column` count from 1, and are 0 if not known."""

    file: str
    line: int
    column: int
    function: str
    code: str


StackFrame.__module__ = "insitu"


class SourceLine:
    """The user's stack, innermost first. Calls from one place mostly share one object."""

    __slots__ = ("file", "line", "stack")

    def __init__(self, stack: tuple[StackFrame, ...]) -> None:
        self.stack = stack
        self.file, self.line = stack[0].file, stack[0].line

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


# Keys have the ids of code objects, which are slow to hash. The values keep those objects alive.
_stacks: dict[tuple[int, ...], tuple[SourceLine, list[CodeType]]] = {}
_frames: dict[tuple[int, int], tuple[StackFrame, CodeType]] = {}
_columns: dict[int, tuple[list[int], CodeType]] = {}


def _user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside the SDK, NumPy and pandas, and its depth from the caller (1)."""
    frame, depth = sys._getframe(1), 1
    while frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS) and frame.f_back is not None:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_line() -> SourceLine:
    """Runs for every recorded op, so all but the walk is done once for each place."""
    innermost = _user_frame()[0]
    frame: FrameType | None = innermost
    places = []
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        places.append(id(frame.f_code))
        places.append(frame.f_lasti)
        frame = frame.f_back
    key = tuple(places)
    return (_stacks.get(key) or _remember(_stacks, key, _read_stack(innermost)))[0]


def _remember(cache: dict[_Key, _Value], key: _Key, value: _Value) -> _Value:
    if len(cache) >= _MOST_CACHED:
        cache.clear()
    cache[key] = value
    return value


def _read_stack(innermost: FrameType) -> tuple[SourceLine, list[CodeType]]:
    frames = [innermost]
    while len(frames) < _MOST_FRAMES and frames[-1].f_back is not None:
        frames.append(frames[-1].f_back)
    stack = tuple(
        _read_frame(frame)
        for frame in frames
        if frame is innermost or not frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS)
    )
    return SourceLine(stack), [frame.f_code for frame in frames]


def _read_frame(frame: FrameType) -> StackFrame:
    code = frame.f_code
    key = (id(code), frame.f_lasti)
    if known := _frames.get(key):
        return known[0]
    if id(code) not in _columns:
        linecache.checkcache(code.co_filename)  # The file may have been edited and run again.
    line = frame.f_lineno or 0
    text = linecache.getline(code.co_filename, line, frame.f_globals).strip()
    read = StackFrame(
        code.co_filename, line, _column_of(frame), code.co_name, text[:_MOST_CODE_CHARACTERS]
    )
    return _remember(_frames, key, (read, code))[0]


def _column_of(frame: FrameType) -> int:
    """In bytes, as compilers count. Python 3.10 has no columns."""
    code = frame.f_code
    known = _columns.get(id(code))
    if known is None:
        positions = code.co_positions() if sys.version_info >= (3, 11) else ()
        columns = [0 if start is None else start + 1 for _, _, start, _ in positions]
        known = _remember(_columns, id(code), (columns, code))
    position = frame.f_lasti // 2
    return known[0][position] if 0 <= position < len(known[0]) else 0


def located(message: str) -> str:
    return f"{user_line()}: {message}"


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=_user_frame()[1])
