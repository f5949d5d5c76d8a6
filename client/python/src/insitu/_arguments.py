"""Checks the counts, names and paths that users pass."""

import operator
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from insitu._errors import plan_error


def to_count(name: str, value: Any) -> int:
    """None is 0, which the protocol takes for the default."""
    if value is None:
        return 0
    if not isinstance(value, int | np.integer) or not 0 < value < 2**31:
        raise plan_error(f"{name}= is a positive integer, not {value!r}")
    return operator.index(value)


def to_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise plan_error(f"{what} is a str, not a {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise plan_error(f"{what} is not valid Unicode: {value!r}") from None
    return value


def to_names(names: object, what: str) -> list[str]:
    """Reads one name or several."""
    if isinstance(names, str):
        return [names]
    if isinstance(names, Iterable):
        listed = list(names)
        if all(isinstance(name, str) for name in listed):
            return listed
    raise plan_error(f"{what} must be a name or a list of names")


def to_pool_path(path: object) -> str:
    """A path as the pool's workers see it, so it is not resolved here."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text:
        raise plan_error(f"a path is a str or a Path, and not empty; this is {path!r}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise plan_error(f"the path {path!r} is not valid Unicode") from None
    return text
