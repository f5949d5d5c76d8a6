"""Translates a NumPy index into ops, without knowing the array's rank."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from insitu._errors import plan_error
from insitu._lazy import Lazy
from insitu._tensors import to_dtype, to_ndarray

_INT64_MAX = 2**63 - 1


class Step(NamedTuple):
    """An op whose first input is the array so far."""

    op: str
    operands: tuple[object, ...]
    attributes: dict[str, object]


def steps(key: object, shape: Callable[[], tuple[int | None, ...]]) -> Iterator[Step]:
    """`shape` is called only to check the length of a NumPy mask."""
    items = [_normalise(item) for item in (key if isinstance(key, tuple) else (key,))]
    _check_advanced(items)
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise plan_error("an index can have only one ellipsis (...)")
    split = ellipses[0] if ellipses else len(items)
    left, right = items[:split], items[:split:-1]

    # Too many indices must fail even if no step reaches the last of their axes.
    indexed = [item for item in left + right if item is not None]
    if indexed and ((left and right) or _is_whole(indexed[-1])):
        yield Step("slice", (), {"axis": len(indexed) - 1})

    # Each side goes from the middle outwards, so no step moves the axis of a later one.
    for side, to_axis in ((left, operator.pos), (right, operator.invert)):
        depth = sum(item is not None for item in side)
        for item in reversed(side):
            depth -= item is not None
            if not _is_whole(item):
                yield _step(item, to_axis(depth), shape)


def _normalise(item: Any) -> Any:
    """Gives None, Ellipsis, an int, a slice of ints, an ndarray or a lazy array."""
    if item is None or item is Ellipsis or isinstance(item, Lazy) or type(item) is int:
        return item
    if isinstance(item, slice):
        return slice(_bound(item.start), _bound(item.stop), _bound(item.step))
    array = to_ndarray(item)
    if array.size == 0 and not isinstance(item, np.ndarray):
        return array.astype(np.int64)
    if array.dtype.kind in "iu":
        return array if array.ndim else int(array)
    if array.dtype.kind == "b" and array.ndim == 1:
        return array
    raise plan_error(
        "an array's index can hold integers, slices, None, ..., and one integer array "
        f"or 1-D boolean mask, not a {array.ndim}-D {array.dtype} value"
    )


def _bound(value: Any) -> int | None:
    if value is None:
        return None
    try:
        return max(-_INT64_MAX, min(operator.index(value), _INT64_MAX))
    except TypeError:
        raise plan_error(f"a slice holds plain integers, not {type(value).__name__}") from None


def _is_whole(item: object) -> bool:
    return (
        isinstance(item, slice) and not item.start and item.stop is None and item.step in (None, 1)
    )


def _check_advanced(items: list[Any]) -> None:
    """Refuses the indices for which one axis at a time would not give NumPy's answer."""
    arrays = [place for place, item in enumerate(items) if isinstance(item, np.ndarray | Lazy)]
    if not arrays:
        return
    if len(arrays) > 1:
        raise plan_error("an index can hold only one array or list; index one axis at a time")
    advanced = sorted(arrays + [place for place, item in enumerate(items) if type(item) is int])
    are_adjacent = advanced[-1] - advanced[0] == len(advanced) - 1
    is_first_anyway = all(type(item) is int for item in items[: arrays[0]])
    if not are_adjacent and not is_first_anyway:
        raise plan_error(
            "NumPy moves an array index's axes to the front when a slice parts it from an "
            "integer; index in two steps instead"
        )


def _step(item: Any, axis: int, shape: Callable[[], tuple[int | None, ...]]) -> Step:
    if item is None:
        return Step("expand_dims", (), {"axis": (axis,)})
    if isinstance(item, slice):
        return Step(
            "slice", (), {"axis": axis, "start": item.start, "stop": item.stop, "step": item.step}
        )
    if isinstance(item, Lazy):
        data_type = item._type().type.tensor_type.elem_type
        if not data_type:
            raise plan_error("a table cannot index an array; pick one of its columns")
        return Step(
            "compress" if to_dtype(data_type) == np.bool_ else "take", (item,), {"axis": axis}
        )
    if isinstance(item, np.ndarray) and item.dtype.kind == "b":
        _check_mask(len(item), axis, shape())
        return Step("take", (np.flatnonzero(item),), {"axis": axis})
    return Step("take", (np.asarray(item),), {"axis": axis})


def _check_mask(length: int, axis: int, shape: tuple[int | None, ...]) -> None:
    if not -len(shape) <= axis < len(shape):
        raise plan_error(f"too many indices for an array with {len(shape)} axes")
    if shape[axis] is None:
        raise plan_error(
            "a NumPy mask cannot pick a site's rows, or filtered ones; "
            "make the mask from their columns"
        )
    if shape[axis] != length:
        raise plan_error(f"the mask has {length} elements, but axis {axis} has {shape[axis]}")
