"""Finds the line of the user's code that called into the SDK."""

import importlib.util
import os
import sys
import warnings
from types import FrameType
from typing import NamedTuple

# pandas is found, and not imported, since that is slow.
_LIBRARY_FOLDERS = tuple(
    folder + os.sep
    for spec in map(importlib.util.find_spec, ("insitu", "numpy", "pandas"))
    for folder in (spec and spec.submodule_search_locations) or ()
)


class SourceLine(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def _user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside the SDK, NumPy and pandas, and its depth from the caller (1)."""
    frame, depth = sys._getframe(1), 1
    while frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS) and frame.f_back is not None:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_line() -> SourceLine:
    frame, _ = _user_frame()
    return SourceLine(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def located(message: str) -> str:
    return f"{user_line()}: {message}"


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=_user_frame()[1])
