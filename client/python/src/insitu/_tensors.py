"""Converts between NumPy's arrays and the protocol's tensors, chunks included."""

import contextlib
import math
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from insitu._errors import Error, plan_error
from insitu._source import located
from insitu.v1 import value_pb2

# The most bytes that one message holds inline, and the size of a chunk.
CHUNK_BYTES = 1 << 20

_DTYPES: dict[int, np.dtype[Any]] = {
    number: helper.tensor_dtype_to_np_dtype(number)
    for number in range(TensorProto.FLOAT, TensorProto.INT2 + 1)
}
_DATA_TYPES = {dtype: number for number, dtype in _DTYPES.items()}
# ml_dtypes reads the high bits of these bytes too, and the wire leaves them open.
_SUB_BYTE_MASKS: dict[int, int] = {
    TensorProto.UINT4: 0xF,
    TensorProto.INT4: 0xF,
    TensorProto.FLOAT4E2M1: 0xF,
    TensorProto.UINT2: 0x3,
    TensorProto.INT2: 0x3,
}
_LENGTH = struct.Struct("<I")
_MISSING_STRING = b"\xff"


def to_dtype(data_type: int) -> np.dtype[Any]:
    """Text is `object`: each element is a str, bytes if not UTF-8, or None if missing."""
    return _DTYPES[data_type]


def to_data_type(dtype_like: Any) -> int:
    try:
        dtype = np.dtype(dtype_like)
    except TypeError:
        raise plan_error(f"{dtype_like!r} is not a NumPy dtype") from None
    if dtype.kind in "SUT":
        return int(TensorProto.STRING)
    data_type = _DATA_TYPES.get(dtype if dtype.isnative else dtype.newbyteorder())
    if data_type is None:
        raise plan_error(f"arrays of type {dtype} are not supported")
    return data_type


def to_ndarray(value: object) -> NDArray[Any]:
    """np.asarray, less the conversions that would change what the value means."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise plan_error("a masked array would lose its mask; pass array.filled(np.nan)")
    if isinstance(value, np.matrix):
        raise plan_error("np.matrix has its own `*` and `**`; pass np.asarray(matrix)")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise plan_error(f"cannot make an array of this {type(value).__name__}: {error}") from None


def to_typed_ndarray(value: object, data_type: int) -> NDArray[Any]:
    """Gives lists and scalars the element type, if it is known. An array keeps its own.

    Rounding to a float type is the only change of value that this makes.
    """
    if data_type not in _DTYPES or not (isinstance(value, list | tuple) or np.isscalar(value)):
        return to_ndarray(value)
    natural, dtype = to_ndarray(value), _DTYPES[data_type]
    if data_type == TensorProto.STRING:
        return np.array(value, dtype=object)
    source = natural
    is_exact = "int" in dtype.name or dtype.kind == "b"
    if is_exact and natural.dtype.kind == "f":
        # NumPy rounds a list that has both small integers and ones from 2**63.
        source = np.array(value, dtype=object)
    if natural.dtype.kind in "biufV" or natural.dtype.kind == dtype.kind:
        with contextlib.suppress(OverflowError, TypeError, ValueError), np.errstate(all="ignore"):
            typed = source.astype(dtype)
            if is_exact:
                is_kept = typed.astype(source.dtype if dtype.kind == "V" else dtype) == source
            else:
                is_kept = np.isfinite(typed) == np.isfinite(natural)
            if np.all(is_kept):
                return typed
    raise plan_error(f"the values of this {type(value).__name__} are not all of type {dtype}")


def is_missing(element: object) -> bool:
    return element is None or (isinstance(element, float | np.floating) and math.isnan(element))


class PackedTensor(NamedTuple):
    """An immutable copy of an array, laid out as on the wire."""

    data_type: int
    dims: tuple[int, ...]
    data: bytes

    def write(self, tensor: value_pb2.Tensor, *, inline: bool) -> None:
        tensor.data_type = self.data_type
        tensor.dims.extend(self.dims)
        if inline:
            tensor.raw_data = self.data
        else:
            tensor.chunked_bytes = len(self.data)

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, len(self.data), CHUNK_BYTES):
            yield self.data[start : start + CHUNK_BYTES]


def pack(value: object) -> PackedTensor:
    if value is None:
        raise plan_error(
            "None is not an array. For the number of rows, which `shape` gives as None, use "
            "np.size(array, axis); test for missing cells with isna()"
        )
    array = to_ndarray(value)
    data_type = to_data_type(array.dtype)
    if data_type == TensorProto.STRING:
        return PackedTensor(data_type, array.shape, _pack_strings(array.flat))
    array = array.astype(_DTYPES[data_type], copy=False)
    return PackedTensor(data_type, array.shape, array.tobytes())


def encode_text(element: object) -> bytes:
    if isinstance(element, str):
        try:
            return element.encode()
        except UnicodeEncodeError:
            raise plan_error("a text is not valid Unicode; pass it as bytes") from None
    if isinstance(element, bytes):
        return element
    if is_missing(element):
        return _MISSING_STRING
    raise plan_error(
        f"expected an array of numbers or of text, but it holds objects of type "
        f"{type(element).__name__}; convert it with np.asarray(values, dtype=float)"
    )


def _pack_strings(elements: Iterable[object]) -> bytes:
    parts = []
    for encoded in map(encode_text, elements):
        parts += [_LENGTH.pack(len(encoded)), encoded]
    return b"".join(parts)


def has_chunks(value: value_pb2.Value) -> bool:
    return bool(value.tensor.chunked_bytes) or any(
        column.values.chunked_bytes or column.missing.chunked_bytes
        for column in value.table.columns
    )


def unpack(tensor: value_pb2.Tensor, chunks: Iterator[bytes]) -> NDArray[Any]:
    """A writable array. Takes from `chunks` the bytes that the tensor announces."""
    if tensor.chunked_bytes:
        data = _receive(tensor.chunked_bytes, chunks)
    else:
        data = np.frombuffer(tensor.raw_data, np.uint8).copy()
    if tensor.data_type == TensorProto.STRING:
        elements = np.array(list(_unpack_strings(data.tobytes())), dtype=object)
    else:
        if tensor.data_type in _SUB_BYTE_MASKS:
            data &= _SUB_BYTE_MASKS[tensor.data_type]
        elements = data.view(_DTYPES[tensor.data_type])
    return elements.reshape(tuple(tensor.dims))


def unpack_result(value: value_pb2.Value, chunks: Iterator[bytes]) -> Any:
    """An ndarray, or a NumPy scalar for rank 0, as NumPy's own functions return."""
    kind = value.WhichOneof("kind")
    if kind != "tensor":
        raise Error(located(f"expected a tensor as the result, but got a {kind}"))
    array = unpack(value.tensor, chunks)
    return array if array.ndim else array[()]


def _receive(size: int, chunks: Iterator[bytes]) -> NDArray[np.uint8]:
    data = np.empty(size, np.uint8)
    filled = 0
    while filled < size:
        chunk = next(chunks, None)
        if chunk is None or filled + len(chunk) > size:
            raise Error(located("a result's chunks do not add up to its announced size"))
        data[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
        filled += len(chunk)
    return data


def _unpack_strings(data: bytes) -> Iterator[str | bytes | None]:
    end = 0
    while end < len(data):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        encoded = data[start:end]
        try:
            yield encoded.decode()
        except UnicodeDecodeError:
            yield None if encoded == _MISSING_STRING else encoded
