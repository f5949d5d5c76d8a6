"""An ONNX model's probabilities for the rows of a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import ValueInfoProto

from insitu._arguments import to_names
from insitu._array import Array
from insitu._errors import plan_error
from insitu._model import Model
from insitu._table import Table
from insitu._tensors import to_dtype
from insitu.stats._predictor import unless_missing


def model_scores(
    model: Model, table: Table, features: Sequence[str] | None, output: str | None
) -> Array:
    """NaN for a row that lacks an input."""
    declared = model.inputs
    if features is None:
        names = [each.name for each in declared]
        if absent := [name for name in names if name not in table.columns]:
            raise plan_error(
                f"the model's input `{absent[0]}` is no column of the table; if it is a matrix, "
                "list its columns in order with features=[...]"
            )
        inputs = [_as_declared(table[each.name], each) for each in declared]
    elif len(declared) == 1:
        names = to_names(features, "features")
        inputs = [_as_declared(table[names].to_array(), declared[0])]
    else:
        raise plan_error("`features` is for a model with one input; others take columns by name")
    results = model(*inputs)
    named = zip(model.outputs, results if isinstance(results, tuple) else [results], strict=True)
    scores = _choose({each.name: values for each, values in named}, output)
    return unless_missing(scores.astype(np.float64), [table[name] for name in names])


def _as_declared(values: Array, declared: ValueInfoProto) -> Array:
    tensor = declared.type.tensor_type
    if len(tensor.shape.dim) > values.ndim:
        values = values[:, None]
    dtype = to_dtype(tensor.elem_type)
    if dtype.kind == "O":
        return values
    if dtype.kind != "f":
        # Such a row is dropped, but the model sees it first, and must not fail on it.
        values = np.where(values.isna(), 0, values)  # type: ignore[assignment]
    return values.astype(dtype)


def _choose(outputs: dict[str, Array], name: str | None) -> Array:
    if name is None:
        floats = [each for each, values in outputs.items() if values.dtype.kind == "f"]
        name = floats[0] if len(floats) == 1 else None
    if name is None or name not in outputs:
        raise plan_error(f"name the probabilities with output=, one of {list(outputs)}")
    values = outputs[name]
    if values.shape[1:] not in ((), (1,), (2,)):
        raise plan_error(
            f"the model's output `{name}` must have one probability for each row, or one for each "
            "of two classes; for more, give validate() the column that you mean"
        )
    return values if values.ndim == 1 else values[:, -1]
