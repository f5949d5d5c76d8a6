"""Ufuncs, and the functions that work element by element."""

import functools
import operator
from typing import Any

import numpy as np

from insitu._array import Array, apply, implements
from insitu._errors import plan_error
from insitu._functions.arguments import only_default
from insitu._tensors import to_ndarray

_UFUNCS = """
    negative positive absolute fabs sign square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10
    log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh deg2rad rad2deg
    floor ceil trunc rint isnan isinf isfinite signbit logical_not invert
    add subtract multiply divide power floor_divide remainder fmod maximum minimum fmax fmin
    arctan2 hypot logaddexp copysign equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor matmul
"""
# np.isin records two instructions for each value.
_MOST_ISIN_VALUES = 1000


def _register_ufunc(ufunc: np.ufunc, op: str) -> None:
    implements(ufunc)(lambda *operands: apply(op, *operands))


for _name in _UFUNCS.split():
    _register_ufunc(getattr(np, _name), _name)
_register_ufunc(np.radians, "deg2rad")
_register_ufunc(np.degrees, "rad2deg")


@implements(np.divmod)
def _divmod(x: object, y: object) -> tuple[Array, Array]:
    return apply("floor_divide", x, y), apply("remainder", x, y)


@implements(np.where)
def _where(condition: object, *choices: object) -> Array:
    if not choices:
        raise plan_error("with lazy arrays, np.where takes a condition and two choices")
    return apply("where", condition, *choices)


@implements(np.clip)
def _clip(
    a: object,
    a_min: object = None,
    a_max: object = None,
    out: object = None,
    *,
    min: object = None,
    max: object = None,
) -> object:
    only_default("out", out, None)
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise plan_error("np.clip got a bound twice")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None:
        return a if high is None else apply("minimum", a, high)
    return apply("maximum", a, low) if high is None else apply("clip", a, low, high)


@implements(np.astype)
def _astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:  # noqa: ARG001
    return apply("astype", x, dtype=np.dtype(dtype))


@implements(np.copy)
def _copy(a: Array) -> Array:
    return a


@implements(np.round, np.around)
def _round(a: Array, decimals: Any = 0, out: object = None) -> Array:
    only_default("out", out, None)
    return apply("round", a, decimals=operator.index(decimals))


@implements(np.full_like)
def _full_like(a: Array, fill_value: object, dtype: Any = None) -> Array:
    return apply("full_like", a, fill_value, dtype=None if dtype is None else np.dtype(dtype))


@implements(np.zeros_like)
def _zeros_like(a: Array, dtype: Any = None) -> Array:
    return _full_like(a, 0, dtype)


@implements(np.ones_like)
def _ones_like(a: Array, dtype: Any = None) -> Array:
    return _full_like(a, 1, dtype)


@implements(np.nan_to_num)
def _nan_to_num(
    x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    only_default("copy", copy, True)
    if x.dtype.kind != "f":
        return x
    limits, cast = np.finfo(x.dtype), x.dtype.type
    result = apply("where", x.isna(), cast(nan), x)
    result = apply("where", x == np.inf, cast(limits.max if posinf is None else posinf), result)
    return apply("where", x == -np.inf, cast(limits.min if neginf is None else neginf), result)


@implements(np.isin)
def _isin(
    element: object,
    test_elements: object,
    assume_unique: bool = False,  # noqa: ARG001
    invert: bool = False,
) -> Array:
    if isinstance(test_elements, set | frozenset):
        test_elements = sorted(test_elements)
    values = to_ndarray(test_elements).ravel()
    if len(values) > _MOST_ISIN_VALUES:
        raise plan_error(f"isin takes at most {_MOST_ISIN_VALUES} values, not {len(values)}")
    if len(values) == 0:
        return apply("full_like", element, bool(invert), dtype=np.bool_)
    matches = (apply("equal", element, value) for value in values)
    found: Array = functools.reduce(operator.or_, matches)
    return ~found if invert else found
