"""Reductions, as functions and as the `reduce` method of ufuncs."""

import operator
from typing import Any

import numpy as np

from insitu._array import Array, apply, implements
from insitu._errors import plan_error
from insitu._functions.arguments import int_list, only_default, optional_int


def _reduce(op: str, a: Array, axis: Any, out: object, keepdims: object, **more: object) -> Array:
    only_default("out", out, None)
    return apply(op, a, axis=int_list(axis), keepdims=bool(keepdims) or None, **more)


def _reduce_as(dtype: Any, op: str, a: Array, *arguments: Any, **more: object) -> Array:
    """Honours dtype=, which is the type of both the elements and the result."""
    if dtype is None:
        return _reduce(op, a, *arguments, **more)
    if op != "sum" and np.dtype(dtype).kind != "f":
        raise plan_error(f"with lazy arrays, the dtype= of `{op}` must be a float type")
    return _reduce(op, a.astype(dtype), *arguments, **more).astype(dtype)


def _register_plain(op: str, *functions: object) -> None:
    @implements(*functions)
    def reduce(a: Array, axis: Any = None, out: object = None, keepdims: bool = False) -> Array:
        return _reduce(op, a, axis, out, keepdims)


def _register_sum(op: str) -> None:
    @implements(getattr(np, op))
    def reduce(
        a: Array, axis: Any = None, dtype: Any = None, out: object = None, keepdims: bool = False
    ) -> Array:
        return _reduce_as(dtype, op, a, axis, out, keepdims)


def _register_spread(op: str) -> None:
    @implements(getattr(np, op))
    def reduce(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: object = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float | None = None,
    ) -> Array:
        if ddof and correction is not None:
            raise plan_error("give either ddof= or correction=")
        return _reduce_as(dtype, op, a, axis, out, keepdims, ddof=float(correction or ddof))


def _register_ufunc_reduce(ufunc: np.ufunc, op: str) -> None:
    @implements((ufunc, "reduce"))
    def reduce(array: Array, axis: Any = 0, dtype: Any = None, keepdims: bool = False) -> Array:
        if op != "sum":
            only_default("dtype", dtype, None)
        return _reduce_as(dtype, op, array, axis, None, keepdims)


for _op in ("any", "all", "nanmin", "nanmax", "argmin", "argmax"):
    _register_plain(_op, getattr(np, _op))
_register_plain("min", np.min, np.amin)
_register_plain("max", np.max, np.amax)
for _op in ("sum", "nansum", "mean", "nanmean"):
    _register_sum(_op)
for _op in ("var", "std", "nanvar", "nanstd"):
    _register_spread(_op)
_register_ufunc_reduce(np.add, "sum")
_register_ufunc_reduce(np.minimum, "min")
_register_ufunc_reduce(np.maximum, "max")
_register_ufunc_reduce(np.fmin, "nanmin")
_register_ufunc_reduce(np.fmax, "nanmax")
_register_ufunc_reduce(np.logical_and, "all")
_register_ufunc_reduce(np.logical_or, "any")


@implements((np.logical_xor, "reduce"))
def _parity(array: Array, axis: Any = 0, keepdims: bool = False) -> Array:
    return (_count_nonzero(array, axis, keepdims=keepdims) % 2).astype(np.bool_)


@implements(np.count_nonzero)
def _count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _reduce("count_nonzero", a, axis, None, keepdims)


@implements(np.size)
def _size(a: Array, axis: Any = None) -> Array:
    return apply("size", a, axis=int_list(axis))


@implements(np.cumsum)
def _cumsum(a: Array, axis: Any = None, dtype: Any = None, out: object = None) -> Array:
    only_default("out", out, None)
    if dtype is None:
        return apply("cumsum", a, axis=optional_int(axis))
    return _cumsum(a.astype(dtype), axis).astype(dtype)


@implements(np.trace)
def _trace(a: Array, offset: Any = 0) -> Array:
    only_default("offset", operator.index(offset), 0)
    return apply("trace", a)
