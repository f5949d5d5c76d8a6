"""Hands an array to the coordinator, for the pool."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from insitu._coordinator import Coordinator
from insitu._deadline import Deadline
from insitu._errors import plan_error
from insitu._graph import Call, Constant, Output
from insitu._instructions import describe
from insitu._source import user_line
from insitu._tensors import CHUNK_BYTES, PackedTensor, pack, to_data_type, to_dtype, to_ndarray

# From this size on, the client keeps no copy.
_LARGE_BYTES = 64 << 20


def scatter(coordinator: Coordinator, value: object) -> Output:
    """Later changes to the value have no effect. Blocks for a large one."""
    array = to_ndarray(value)
    if array.ndim == 0:
        raise plan_error(f"scatter needs an array with an axis, not a {type(value).__name__}")
    data_type = to_data_type(array.dtype)
    if array.nbytes < _LARGE_BYTES or data_type == TensorProto.STRING:
        snapshot = Constant(pack(array), scattered=True)
    else:
        lost = f"the array that was scattered at {user_line()} is lost; scatter it again"
        header = PackedTensor(data_type, array.shape, b"")
        snapshot = Constant(header, scattered=True, lost_message=lost)
        chunks = _chunks(array, to_dtype(data_type))
        coordinator.free_dropped()
        coordinator.uploads.send(snapshot, array.nbytes, chunks, Deadline(None).call_seconds())
    return Output(Call(describe("pool.scatter", {}), (snapshot,), 1, user_line()), 0)


def _chunks(array: NDArray[Any], dtype: np.dtype[Any]) -> Iterator[memoryview]:
    """The elements in C order, whatever the array's strides and byte order."""
    pieces: Any = np.nditer(
        array,
        flags=["external_loop", "buffered"],
        op_dtypes=[dtype],
        order="C",
        casting="equiv",
        buffersize=CHUNK_BYTES // dtype.itemsize,
    )
    for piece in pieces:
        yield np.ascontiguousarray(piece).view(np.uint8).data
