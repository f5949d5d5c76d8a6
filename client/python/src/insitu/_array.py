"""The lazy array. It records calls; types, shapes and placement are the coordinator's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from insitu import _indexing
from insitu._arguments import to_names
from insitu._errors import plan_error
from insitu._graph import Output
from insitu._lazy import Lazy, PoolPath, record
from insitu._recoding import OMITTED, is_absent, level_attributes, to_pairs
from insitu._remedies import remedy_for
from insitu._tensors import to_dtype
from insitu.v1.value_pb2 import COLUMN_KIND_DATE, Value

if TYPE_CHECKING:
    from insitu._calendar import Calendar
    from insitu._tabulation import Tabulation

_Implementation = TypeVar("_Implementation", bound=Callable[..., Any])

# By NumPy function, ufunc or ufunc method: what records it, and the keywords that it takes.
_IMPLEMENTATIONS: dict[object, tuple[Callable[..., Any], frozenset[str]]] = {}


def implements(*functions: object) -> Callable[[_Implementation], _Implementation]:
    """Registers what NumPy calls, with its own arguments, when one of them is lazy."""

    def register(implementation: _Implementation) -> _Implementation:
        keywords = frozenset(inspect.signature(implementation).parameters)
        _IMPLEMENTATIONS.update(dict.fromkeys(functions, (implementation, keywords)))
        return implementation

    return register


def apply(op: str, *operands: object, **attributes: object) -> Array:
    coordinator, call = record(op, operands, attributes)
    return Array(coordinator, Output(call, 0))


def apply_many(op: str, count: int, *operands: object, **attributes: object) -> list[Array]:
    coordinator, call = record(op, operands, attributes, count)
    return [Array(coordinator, Output(call, position)) for position in range(count)]


def _dispatch(function: object, name: str, args: Iterable[Any], kwargs: Mapping[str, Any]) -> Any:
    if function not in _IMPLEMENTATIONS:
        remedy = remedy_for(name) or "; write it with the functions that are"
        raise plan_error(
            f"`{name}` is not available on lazy arrays{remedy}, "
            "or, if its inputs hold no rows, compute() them first"
        )
    implementation, keywords = _IMPLEMENTATIONS[function]
    for keyword in kwargs:
        if keyword not in keywords:
            raise plan_error(f"`{name}` does not take {keyword}= with lazy arrays")
    try:
        return implementation(*args, **kwargs)
    except TypeError as error:
        raise plan_error(
            f"`{name}` cannot take these arguments with lazy arrays: {error}"
        ) from None


def _method(function: Callable[..., Any]) -> Callable[..., Array]:
    def method(self: Array, *args: Any, **kwargs: Any) -> Array:
        result: Array = _dispatch(function, function.__name__, (self, *args), kwargs)
        return result

    method.__name__ = function.__name__
    method.__doc__ = f"As np.{function.__name__}(self, ...)."
    return method


def _unary(op: str) -> Callable[[Array], Array]:
    return lambda self: apply(op, self)


def _binary(op: str) -> Callable[[Array, object], Array]:
    return lambda self, other: apply(op, self, other)


def _reflected(op: str) -> Callable[[Array, object], Array]:
    return lambda self, other: apply(op, other, self)


def _one_sequence(arguments: tuple[Any, ...]) -> Any:
    """Serves both f(2, 3) and f((2, 3))."""
    return arguments[0] if len(arguments) == 1 else arguments


class Array(Lazy):
    """A lazy, immutable array that works with NumPy's operators, ufuncs and functions."""

    __module__ = "insitu"
    __slots__ = ()
    # pandas objects leave their operators to a higher priority.
    __pandas_priority__ = 5000

    @property
    def shape(self) -> tuple[int | None, ...]:
        """None stands for the number of a site's rows, or of filtered ones. Asks once."""
        if dates := self._type().columns:
            return () if dates[0].name == "scalar" else (None,)
        dims = self._type().type.tensor_type.shape.dim
        return tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in dims)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Text is `object`. Asks the coordinator, once."""
        if dates := self._type().columns:
            return np.dtype("M8[s]" if dates[0].kind == COLUMN_KIND_DATE else "M8[us]")
        return to_dtype(self._type().type.tensor_type.elem_type)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Array:
        """The number of elements. It is lazy, since only the sites know their rows."""
        return apply("size", self)

    @property
    def T(self) -> Array:  # noqa: N802
        return apply("transpose", self)

    @property
    def mT(self) -> Array:  # noqa: N802
        return apply("swapaxes", self, axis1=-2, axis2=-1)

    def astype(self, dtype: DTypeLike, **options: Any) -> Array:
        result: Array = _dispatch(np.astype, "astype", (self, dtype), options)
        return result

    def reshape(self, *shape: Any, **options: Any) -> Array:
        """As ndarray.reshape. None in the shape stands for the row axis."""
        result: Array = _dispatch(np.reshape, "reshape", (self, _one_sequence(shape)), options)
        return result

    def transpose(self, *axes: Any) -> Array:
        arguments = (self, _one_sequence(axes) if axes else None)
        result: Array = _dispatch(np.transpose, "transpose", arguments, {})
        return result

    def compress(self, condition: object, axis: int | None = None) -> Array:
        result: Array = _dispatch(np.compress, "compress", (condition, self, axis), {})
        return result

    def sort(self, *_args: object, **_kwargs: object) -> NoReturn:
        raise plan_error("a lazy array cannot be sorted in place; use np.sort(array)")

    def breakpoint(self, when: str | Array | None = None, *, at: str | None = None) -> Array:
        """The same array. A job that uses the result pauses here, or at the line `at`.

        `when` is "nan", "inf", "nonfinite" or a boolean array: it pauses if any element is so.
        """
        return Array(self._coordinator, self._with_breakpoint(when, at))

    def persist(self, timeout: float | None = None) -> Array:
        """Computes the array now, and keeps it on the pool while the result is in use."""
        return Array(self._coordinator, self._persisted(timeout))

    def write_parquet(
        self,
        path: PoolPath,
        overwrite: bool = False,
        columns: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> int:
        """Has the pool write a vector or a matrix as a folder of files. Returns the number of rows.

        `columns` names the columns: by default "value", or "0", "1" and so on.
        """
        names = [] if columns is None else to_names(columns, "columns")
        return self._write_parquet(path, overwrite, names, timeout)

    def isna(self) -> Array:
        """True where a number is NaN or a text is missing."""
        return apply("isnan", self)

    def notna(self) -> Array:
        return ~self.isna()

    def isin(self, values: Iterable[object]) -> Array:
        """As in pandas: None or NaN among `values` matches the missing cells."""
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise plan_error("isin takes a list of values")
        listed = list(values)
        present = [value for value in listed if not is_absent(value)]
        found: Array = _dispatch(np.isin, "isin", (self, present), {})
        return found if len(present) == len(listed) else found | self.isna()

    def dropna(self) -> Array:
        return apply("compress", self, self.notna(), axis=0)

    def fillna(self, value: object) -> Array:
        return apply("column.fillna", self, value)

    def replace(self, to_replace: object, value: object = OMITTED) -> Array:
        """As in pandas. From text to numbers or back, every value must be listed."""
        return apply("column.replace", self, *to_pairs(to_replace, value))

    def map(self, mapping: Mapping[Any, object]) -> Array:
        """As `replace`, but a value that is not listed becomes missing."""
        return apply("column.map", self, *to_pairs(mapping, OMITTED))

    def categorize(self, levels: Iterable[object], reference: object = None) -> Array:
        """As Table.categorize. A column that is assigned the result has these levels."""
        return apply("column.categorize", self, **level_attributes(levels, reference))

    def value_counts(self, *, sort: bool = True) -> Tabulation:
        """The rows of each value but the missing: the commonest first, or in their order."""
        from insitu._tabulation import value_counts  # noqa: PLC0415

        return value_counts(self, sort)

    @property
    def dt(self) -> Calendar:
        """The year, month and day of dates, and the days of their differences."""
        from insitu._calendar import Calendar  # noqa: PLC0415

        return Calendar(self)

    def _decode(self, value: Value, chunks: Iterator[bytes]) -> Any:
        if not value.HasField("table"):
            return super()._decode(value, chunks)
        # Dates come as a table of one column, which is named for their shape.
        from insitu._frames import to_frame  # noqa: PLC0415

        dates = to_frame(value.table, chunks).iloc[:, 0]
        return dates.to_numpy()[0] if dates.name == "scalar" else dates.to_numpy(copy=True)

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argsort = _method(np.argsort)
    clip = _method(np.clip)
    copy = _method(np.copy)
    cumsum = _method(np.cumsum)
    dot = _method(np.dot)
    flatten = ravel = _method(np.ravel)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    round = _method(np.round)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)

    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("absolute")
    __invert__ = _unary("invert")
    __add__ = _binary("add")
    __radd__ = _reflected("add")
    __sub__ = _binary("subtract")
    __rsub__ = _reflected("subtract")
    __mul__ = _binary("multiply")
    __rmul__ = _reflected("multiply")
    __matmul__ = _binary("matmul")
    __rmatmul__ = _reflected("matmul")
    __truediv__ = _binary("divide")
    __rtruediv__ = _reflected("divide")
    __floordiv__ = _binary("floor_divide")
    __rfloordiv__ = _reflected("floor_divide")
    __mod__ = _binary("remainder")
    __rmod__ = _reflected("remainder")
    __pow__ = _binary("power")
    __rpow__ = _reflected("power")
    __and__ = _binary("bitwise_and")
    __rand__ = _reflected("bitwise_and")
    __or__ = _binary("bitwise_or")
    __ror__ = _reflected("bitwise_or")
    __xor__ = _binary("bitwise_xor")
    __rxor__ = _reflected("bitwise_xor")
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __eq__ = _binary("equal")  # type: ignore[assignment]
    __ne__ = _binary("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]
    __lshift__ = __rlshift__ = _method(np.left_shift)
    __rshift__ = __rrshift__ = _method(np.right_shift)

    def __divmod__(self, other: object) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple[Array, Array]:
        return other // self, other % self

    def __float__(self, *_digits: object) -> NoReturn:
        raise plan_error("a lazy array is not a number yet; compute() it first")

    __int__ = __round__ = __float__

    def __getitem__(self, key: object) -> Array:
        result = self
        for step in _indexing.steps(key, lambda: self.shape):
            result = apply(step.op, result, *step.operands, **step.attributes)
        return result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            raise plan_error(
                f"`{ufunc.__name__}` cannot write a lazy result with out= or into a NumPy array; "
                "write `a = a + b` for `a += b`"
            )
        if method == "__call__":
            return _dispatch(ufunc, ufunc.__name__, inputs, kwargs)
        return _dispatch((ufunc, method), f"{ufunc.__name__}.{method}", inputs, kwargs)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Iterable[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        return _dispatch(function, function.__name__, args, kwargs)
