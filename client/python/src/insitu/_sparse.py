"""Sparse tensors, in ONNX's coordinate form."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insitu._errors import plan_error
from insitu._tensors import to_ndarray


class SparseTensor:
    """A tensor of `shape` that is zero except for `values` at `indices`.

    `indices` holds rising flat positions, shape (count,), or coordinates, shape (count, rank).
    """

    __module__ = "insitu"
    __slots__ = ("indices", "shape", "values")

    def __init__(self, shape: Iterable[int], values: ArrayLike, indices: ArrayLike) -> None:
        self.shape = tuple(map(operator.index, shape))
        self.values = to_ndarray(values)
        positions = to_ndarray(indices)
        if positions.size and positions.dtype.kind not in "iu":
            raise plan_error(f"a sparse tensor's indices are integers, not {positions.dtype}")
        self.indices: NDArray[np.int64] = positions.astype(np.int64, copy=False)
        count = self.values.size
        if self.values.ndim != 1 or positions.shape not in ((count,), (count, len(self.shape))):
            raise plan_error(
                f"values of shape {self.values.shape} and indices of shape {positions.shape} "
                f"do not make a sparse tensor of shape {self.shape}"
            )
        limits = math.prod(self.shape) if positions.ndim == 1 else self.shape
        if min(self.shape, default=0) < 0 or ((self.indices < 0) | (self.indices >= limits)).any():
            raise plan_error(f"a sparse tensor's indices lie outside its shape {self.shape}")

    def toarray(self) -> NDArray[Any]:
        """The dense array."""
        is_text = self.values.dtype == object
        dense = np.full(self.shape, "" if is_text else 0, self.values.dtype)
        if self.indices.ndim == 1:
            dense.reshape(-1)[self.indices] = self.values
        else:
            dense[tuple(self.indices.T)] = self.values
        return dense

    def __repr__(self) -> str:
        return f"insitu.SparseTensor({self.shape}, {self.values!r}, {self.indices!r})"


def as_sparse(value: Any) -> SparseTensor | None:
    """None unless `value` is ours or SciPy's. SciPy is recognised without importing it."""
    if isinstance(value, SparseTensor):
        return value
    if not hasattr(type(value), "tocoo"):
        return None
    entries = value.tocoo(copy=True)
    # This also sorts them.
    entries.sum_duplicates()
    coordinates = entries.coords if hasattr(entries, "coords") else (entries.row, entries.col)
    return SparseTensor(entries.shape, entries.data, np.stack(coordinates, axis=1))
