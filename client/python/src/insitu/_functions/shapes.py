"""The functions that reshape, join, pick and order."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from insitu._array import Array, apply, implements
from insitu._errors import plan_error
from insitu._functions.arguments import int_list, only_default, optional_int, strong
from insitu._tensors import to_ndarray

# How the `reshape` op spells the row axis.
_ROWS = -2


@implements(np.shape)
def _shape(a: Array) -> tuple[int | None, ...]:
    return a.shape


@implements(np.ndim)
def _ndim(a: Array) -> int:
    return a.ndim


@implements(np.transpose)
def _transpose(a: Array, axes: Any = None) -> Array:
    return apply("transpose", a, axes=int_list(axes))


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def _matrix_transpose(x: Array) -> Array:
    return x.mT


@implements(np.swapaxes)
def _swapaxes(a: Array, axis1: Any, axis2: Any) -> Array:
    return apply("swapaxes", a, axis1=operator.index(axis1), axis2=operator.index(axis2))


@implements(np.reshape)
def _reshape(a: Array, shape: Any, order: str = "C") -> Array:
    only_default("order", order, "C")
    lengths = shape if isinstance(shape, Iterable) else (shape,)
    return apply("reshape", a, shape=[_ROWS if n is None else operator.index(n) for n in lengths])


@implements(np.ravel)
def _ravel(a: Array, order: str = "C") -> Array:
    return _reshape(a, -1, order)


@implements(np.expand_dims)
def _expand_dims(a: Array, axis: Any) -> Array:
    return apply("expand_dims", a, axis=int_list(axis))


@implements(np.squeeze)
def _squeeze(a: Array, axis: Any = None) -> Array:
    return apply("squeeze", a, axis=int_list(axis))


@implements(np.concatenate)
def _concatenate(arrays: Iterable[object], axis: Any = 0, out: object = None) -> Array:
    only_default("out", out, None)
    parts: list[Any] = strong(arrays)
    if axis is None:
        return apply("concatenate", *(part.ravel() for part in parts))
    return apply("concatenate", *parts, axis=operator.index(axis))


@implements(np.stack)
def _stack(arrays: Iterable[object], axis: Any = 0, out: object = None) -> Array:
    only_default("out", out, None)
    return apply("stack", *strong(arrays), axis=operator.index(axis))


def _register_stack(op: str) -> None:
    implements(getattr(np, op))(lambda tup: apply(op, *strong(tup)))


for _op in ("column_stack", "hstack", "vstack"):
    _register_stack(_op)


@implements(np.take)
def _take(
    a: object, indices: object, axis: Any = None, out: object = None, mode: str = "raise"
) -> Array:
    only_default("out", out, None)
    only_default("mode", mode, "raise")
    if isinstance(indices, list | tuple) and not indices:
        indices = np.empty(0, np.int64)
    return apply("take", *strong((a, indices)), axis=optional_int(axis))


@implements(np.compress)
def _compress(condition: object, a: object, axis: Any = None, out: object = None) -> Array:
    only_default("out", out, None)
    if not isinstance(a, Array):
        raise plan_error("a lazy mask cannot pick from a NumPy array; compute() it first")
    if axis is None:
        return _compress(condition, a.ravel(), 0)
    if isinstance(condition, Array):
        return apply("compress", a, condition.astype(np.bool_), axis=operator.index(axis))
    mask = to_ndarray(condition)
    if mask.ndim != 1:
        raise plan_error("the condition of np.compress must be 1-D")
    return _take(a, np.flatnonzero(mask), axis)


def _register_sort(op: str) -> None:
    # The op is stable, which satisfies every kind= and stable=.
    @implements(getattr(np, op))
    def sort(a: Array, axis: Any = -1, kind: object = None, *, stable: object = None) -> Array:  # noqa: ARG001
        if axis is None:
            return apply(op, a.ravel())
        return apply(op, a, axis=operator.index(axis))


_register_sort("sort")
_register_sort("argsort")


@implements(np.diag)
def _diag(v: Array, k: Any = 0) -> Array:
    only_default("k", operator.index(k), 0)
    return apply("diag", v)
