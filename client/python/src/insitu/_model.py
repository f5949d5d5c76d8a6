"""An ONNX model as a function of lazy arrays."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from onnx import ValueInfoProto

from insitu._array import Array
from insitu._coordinator import Coordinator
from insitu._errors import plan_error
from insitu._graph import ModelFile, Output
from insitu._lazy import Lazy, record
from insitu._tensors import to_typed_ndarray


class Model:
    """Get one from `Session.load_model`. Calling it records its use; `compute()` runs it."""

    __module__ = "insitu"

    def __init__(self, coordinator: Coordinator, file: ModelFile, row_by_row: bool) -> None:
        self._coordinator = coordinator
        self._file = file
        self._row_by_row = row_by_row

    @property
    def inputs(self) -> list[ValueInfoProto]:
        """As the model declares them, less those that have a default value."""
        return [copy.copy(each) for each in self._file.metadata.inputs]

    @property
    def outputs(self) -> list[ValueInfoProto]:
        return [copy.copy(each) for each in self._file.metadata.outputs]

    def __call__(self, /, *inputs: object, row_by_row: bool | None = None, **named: object) -> Any:
        """An array for a model with one output, else a tuple of arrays.

        Args:
            inputs: Lazy or plain arrays in the model's order, or one dict of them by name.
            row_by_row: Runs the model on one row at a time. By default, as in `load_model`.
            named: Further inputs, by name.
        """
        metadata = self._file.metadata
        given = self._by_name(inputs, named)
        operands = [_operand(given[each.name], each) for each in metadata.inputs]
        attributes = {
            "model": metadata.sha256,
            "row_by_row": bool(self._row_by_row if row_by_row is None else row_by_row),
        }
        _, call = record("model", operands, attributes, len(metadata.outputs), self._coordinator)
        call.model = self._file
        results = [Array(self._coordinator, Output(call, i)) for i in range(call.output_count)]
        return results[0] if len(results) == 1 else tuple(results)

    def __repr__(self) -> str:
        metadata = self._file.metadata
        inputs = ", ".join(each.name for each in metadata.inputs)
        outputs = ", ".join(each.name for each in metadata.outputs)
        return f"<insitu.Model {metadata.sha256[:12]}: ({inputs}) -> ({outputs})>"

    def __deepcopy__(self, memo: object) -> Model:
        return self

    def _by_name(self, inputs: tuple[object, ...], named: dict[str, object]) -> dict[str, object]:
        names = [each.name for each in self._file.metadata.inputs]
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            given = dict(inputs[0])
        elif len(inputs) <= len(names):
            given = dict(zip(names, inputs, strict=False))
        else:
            raise plan_error(f"the model's inputs are {names}, but it was given {len(inputs)}")
        for problem, culprits in (
            ("is given twice", [name for name in named if name in given]),
            ("is not among them", [name for name in (*given, *named) if name not in names]),
            ("is missing", [name for name in names if name not in given and name not in named]),
        ):
            if culprits:
                raise plan_error(f"the model's inputs are {names}; `{culprits[0]}` {problem}")
        return given | named


def _operand(value: object, declared: ValueInfoProto) -> object:
    if isinstance(value, Array):
        return value
    if value is None or isinstance(value, Lazy):
        raise plan_error(
            f"input `{declared.name}` must be an array, not a {type(value).__name__}; "
            "a table gives one with to_array()"
        )
    return to_typed_ndarray(value, declared.type.tensor_type.elem_type)
