"""Reads the arguments that many of NumPy's functions share."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from insitu._errors import plan_error
from insitu._lazy import Lazy
from insitu._tensors import to_ndarray


def only_default(name: str, value: object, *allowed: object) -> None:
    """Refuses a value of a parameter that lazy arrays cannot honour."""
    if not any(type(value) is type(each) and value == each for each in allowed):
        raise plan_error(f"with lazy arrays, {name}= can only be {allowed[0]!r}")


def optional_int(value: Any) -> int | None:
    return None if value is None else operator.index(value)


def int_list(value: Any) -> list[int] | None:
    """Reads an axis, several axes, or None."""
    if value is None:
        return None
    return [operator.index(each) for each in (value if np.ndim(value) else (value,))]


def strong(operands: Iterable[object]) -> list[object]:
    """For the functions in which NumPy gives a Python scalar its own dtype."""
    return [each if isinstance(each, Lazy) else to_ndarray(each) for each in operands]
