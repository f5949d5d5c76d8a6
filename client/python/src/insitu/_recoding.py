"""Reads the arguments of replace, map, cut and categorize."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu._errors import plan_error
from insitu._tensors import is_missing

# Stands for an argument that is left out, where None means a missing cell.
OMITTED: Any = object()

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_EXACT_INTEGERS = 2**53


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def to_pairs(to_replace: Any, value: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The old and the new values, from pandas' forms: a mapping, or scalars or lists."""
    if hasattr(to_replace, "items"):
        if value is not OMITTED:
            raise plan_error("give either a mapping, or old and new values")
        pairs = list(to_replace.items())
        old, new = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    elif value is OMITTED:
        raise plan_error("give a mapping from old to new values, or both the old and the new")
    else:
        old = list(to_replace) if is_list(to_replace) else [to_replace]
        new = list(value) if is_list(value) else [value] * len(old)
    if len(old) != len(new) or not old:
        raise plan_error("there must be one new value for each old one, and at least one")
    return _to_vector(old, "old", like=new), _to_vector(new, "new", like=old)


def is_absent(value: object) -> bool:
    """None, NaN, or pandas' NA."""
    pandas = sys.modules.get("pandas")
    return is_missing(value) or (pandas is not None and value is pandas.NA)


def _to_vector(values: list[Any], what: str, like: list[Any]) -> NDArray[Any]:
    """If all are missing, they are text or numbers as `like` is."""
    cells: list[Any] = [None if is_absent(value) else value for value in values]
    present = [cell for cell in cells if cell is not None]
    if all(isinstance(cell, str) for cell in present or like):
        return np.array(cells, dtype=object)
    if not all(isinstance(cell, _NUMBERS) for cell in present):
        raise plan_error(f"the {what} values must be all numbers or all text")
    integers = (int(cell) for cell in present if isinstance(cell, int | np.integer))
    if any(abs(integer) >= _EXACT_INTEGERS for integer in integers):
        raise plan_error(f"the {what} values hold an integer of 2**53 or more, which is not exact")
    are_booleans = all(isinstance(cell, bool | np.bool_) for cell in cells)
    return np.array(cells, dtype=bool if are_booleans else float)


def _level_name(level: object) -> str:
    if not isinstance(level, (str, *_NUMBERS)) or is_missing(level):
        raise plan_error(f"a level is a text, a number or a boolean, and not {level!r}")
    return str(level)


def level_names(levels: Any, what: str = "levels") -> list[str]:
    if not is_list(levels) or isinstance(levels, set | frozenset):
        raise plan_error(f"`{what}` must be a list, in the order that results should have")
    return [_level_name(level) for level in levels]


def level_attributes(levels: object, reference: object) -> dict[str, object]:
    name = None if reference is None else _level_name(reference)
    return {"levels": level_names(levels), "reference": name}


def to_edges(bins: Any) -> NDArray[np.float64]:
    try:
        edges = np.asarray(bins, dtype=np.float64)
    except (TypeError, ValueError):
        edges = np.empty(0)
    if edges.ndim != 1 or len(edges) < 2:
        raise plan_error(
            "`bins` must list at least two edges, since the range of the data is not known here"
        )
    if not np.all(edges[:-1] < edges[1:]):
        raise plan_error("the edges must rise, and none may be NaN")
    return edges
