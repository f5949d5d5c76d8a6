"""Converts between Python's objects and the protocol's values of every ONNX kind."""

from collections.abc import Iterator, Mapping
from typing import Any

from onnx import TensorProto, TypeProto

from insitu._errors import Error, plan_error
from insitu._source import located
from insitu._sparse import SparseTensor, as_sparse
from insitu._tensors import CHUNK_BYTES, PackedTensor, pack, to_typed_ndarray, unpack
from insitu.v1.value_pb2 import Map, Tensor, Value

# Far more than the daemons take. It ends a list that contains itself.
_MAX_DEPTH = 32
_UNKNOWN = TypeProto()


class Typed:
    """A value with its ONNX type, for one that cannot show it: [], {}, or an optional."""

    __module__ = "insitu"
    __slots__ = ("type", "value")

    def __init__(self, value: object, type_proto: TypeProto, /) -> None:
        if not isinstance(type_proto, TypeProto):
            raise plan_error(f"Typed takes an onnx.TypeProto, not a {type(type_proto).__name__}")
        self.value = value
        self.type = type_proto


class ValueWriter:
    """Writes the values of one message. The bytes that do not fit there follow as `chunks()`."""

    def __init__(self, inline_bytes: float = CHUNK_BYTES) -> None:
        self._inline_bytes = inline_bytes
        self._chunked: list[PackedTensor] = []

    def write(self, value: Any, hint: TypeProto | None, out: Value, depth: int = 0) -> None:
        """`hint` types what has no type of its own. A value of another kind goes as it is."""
        if depth > _MAX_DEPTH:
            raise plan_error(f"a value is nested more than {_MAX_DEPTH} deep")
        hint = _UNKNOWN if hint is None else hint
        if isinstance(value, Typed):
            self.write(value.value, value.type, out, depth + 1)
        elif hint.HasField("optional_type"):
            element_type = hint.optional_type.elem_type
            if value is None:
                out.optional.element_type.CopyFrom(element_type)
            else:
                self.write(value, element_type, out.optional.value, depth + 1)
        elif value is None:
            raise plan_error("None is an empty optional, but this value's type is not optional")
        elif isinstance(value, Mapping):
            self._write_map(value, hint.map_type, out.map, depth)
        elif hint.HasField("sequence_type") and isinstance(value, list | tuple):
            element_type = hint.sequence_type.elem_type
            if not value:
                out.sequence.element_type.CopyFrom(_needed(element_type, "sequence"))
            for element in value:
                self.write(element, element_type, out.sequence.elements.add(), depth + 1)
        elif (sparse := as_sparse(value)) is not None:
            out.sparse_tensor.dims.extend(sparse.shape)
            self._write_tensor(sparse.values, out.sparse_tensor.values)
            self._write_tensor(sparse.indices, out.sparse_tensor.indices)
        else:
            self._write_tensor(to_typed_ndarray(value, hint.tensor_type.elem_type), out.tensor)

    def chunks(self) -> Iterator[bytes]:
        for tensor in self._chunked:
            yield from tensor.chunks()

    def _write_map(
        self, entries: Mapping[Any, Any], hint: TypeProto.Map, out: Map, depth: int
    ) -> None:
        if not entries:
            out.value_type.CopyFrom(_needed(hint.value_type, "map"))
        has_text = any(isinstance(key, str | bytes) for key in entries)
        key_type = hint.key_type or (TensorProto.STRING if has_text else TensorProto.INT64)
        self._write_tensor(to_typed_ndarray(list(entries), key_type), out.keys)
        for value in entries.values():
            self.write(value, hint.value_type, out.values.add(), depth + 1)

    def _write_tensor(self, array: object, out: Tensor) -> None:
        tensor = pack(array)
        fits = len(tensor.data) <= self._inline_bytes
        tensor.write(out, inline=fits)
        if fits:
            self._inline_bytes -= len(tensor.data)
        else:
            self._chunked.append(tensor)


def _needed(element_type: TypeProto, kind: str) -> TypeProto:
    if element_type.WhichOneof("value") is None:
        raise plan_error(f"an empty {kind} needs its type; pass insitu.Typed(value, type_proto)")
    return element_type


def read_value(value: Value, chunks: Iterator[bytes]) -> Any:
    """Takes from `chunks` the bytes that the value announces."""
    match kind := value.WhichOneof("kind"):
        case "tensor":
            return unpack(value.tensor, chunks)
        case "sparse_tensor":
            sparse = value.sparse_tensor
            values = unpack(sparse.values, chunks)
            return SparseTensor(sparse.dims, values, unpack(sparse.indices, chunks))
        case "sequence":
            return [read_value(element, chunks) for element in value.sequence.elements]
        case "map":
            keys = unpack(value.map.keys, chunks).tolist()
            entries = [_read_entry(entry, chunks) for entry in value.map.values]
            return dict(zip(keys, entries, strict=True))
        case "optional":
            is_full = value.optional.HasField("value")
            return read_value(value.optional.value, chunks) if is_full else None
    raise Error(located(f"a result is of an unexpected kind: {kind}"))


def _read_entry(value: Value, chunks: Iterator[bytes]) -> Any:
    """A map's scalars are Python's own, as in onnxruntime."""
    entry = read_value(value, chunks)
    return entry.item() if value.HasField("tensor") and not entry.ndim else entry
