"""Writes a lazy vector, computed row by row from one table's columns, as an ONNX model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from insitu._array import Array
from insitu._errors import PlanError, plan_error
from insitu._graph import Constant, Node, Output
from insitu._table import Table
from insitu._tensors import encode_text, is_missing
from insitu.nd4j.op_pb2 import ArgDescriptor
from insitu.stats._expression import CUTS, Expression, is_column, op_of, steps, value_of
from insitu.v1.value_pb2 import (
    COLUMN_KIND_BOOL,
    COLUMN_KIND_FLOAT,
    COLUMN_KIND_INTEGER,
    COLUMN_KIND_STRING,
)

# The first in which Equal takes text.
_OPSET = 19
_IR_VERSION = 9
_OUTPUT = "prediction"
_INPUT_KINDS = (COLUMN_KIND_BOOL, COLUMN_KIND_FLOAT, COLUMN_KIND_INTEGER, COLUMN_KIND_STRING)

# Those that ONNX Runtime has for float64.
_ARITHMETIC = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "positive": "Identity",
    "absolute": "Abs",
    "fabs": "Abs",
    "sign": "Sign",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "sin": "Sin",
    "tanh": "Tanh",
    "floor": "Floor",
    "ceil": "Ceil",
}
_COMPARISONS = {
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
}
_LOGIC = {"and": "And", "or": "Or", "xor": "Xor", "not": "Not"}


_Kind = Literal["number", "bool", "text"]


class _Value(NamedTuple):
    """Text, or else float64: ONNX Runtime's Where takes no booleans, so those are 0 or 1."""

    name: str
    kind: _Kind


class Exporter:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._kinds = {column.name: column.kind for column in table._type().columns}
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._values: dict[Node, _Value] = {}
        # No column's name starts with it.
        self._prefix = "_" * (1 + max(len(x) - len(x.lstrip("_")) for x in ("", *self._kinds)))
        add, number = self._add, self._constant
        self._composites: dict[str, Callable[..., str]] = {
            "square": lambda x: add("Mul", x, x),
            "reciprocal": lambda x: add("Div", number(1.0), x),
            "log2": lambda x: add("Div", add("Log", x), number(math.log(2))),
            "log10": lambda x: add("Div", add("Log", x), number(math.log(10))),
            "log1p": lambda x: add("Log", add("Add", x, number(1.0))),
            "exp2": lambda x: add("Pow", number(2.0), x),
            "expm1": self._expm1,
            "cos": lambda x: add("Sin", add("Add", x, number(math.pi / 2))),
            "clip": lambda x, low, high: add("Min", add("Max", x, low), high),
        }

    def export(self, result: Array) -> onnx.ModelProto:
        prediction = self._translate(result._output)
        output = self._prefix + _OUTPUT if _OUTPUT in self._inputs else _OUTPUT
        self._nodes.append(helper.make_node("Identity", [prediction.name], [output]))
        graph = helper.make_graph(
            self._nodes,
            "insitu fit",
            [self._inputs[name] for name in self._kinds if name in self._inputs],
            [helper.make_tensor_value_info(output, TensorProto.DOUBLE, ["rows"])],
            self._constants,
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="insitu",
        )
        onnx.checker.check_model(model, full_check=True)
        return model

    def _translate(self, result: Node) -> _Value:
        for node in steps(result):
            if node in self._values:
                continue
            if isinstance(node, Constant):
                value = value_of(node)
                if value.ndim == 0:
                    self._values[node] = _Value(self._constant(value.item()), _kind_of(value))
            elif is_column(node):
                self._values[node] = self._read(node)
            elif op_of(node) in CUTS:
                self._values[node] = self._cut(node)
            elif op_of(node) in ("column.replace", "column.map"):
                self._values[node] = self._recode(node)
            elif all(each in self._values for each in node.call.inputs):
                self._values[node] = self._call(node, [self._values[x] for x in node.call.inputs])
            else:
                raise _cannot_export("an array of constants")
        return self._values[result]

    def _read(self, node: Output) -> _Value:
        texts = [x.stringValue for x in _arguments(node)]
        if op_of(node) not in ("table.column", "table.codes"):
            raise _cannot_export(f"`{op_of(node)}`")
        name, table = texts[0], node.call.inputs[0]
        if table is self._table._output:
            values = self._input(name)
        elif op_of(node) == "table.codes" and isinstance(table, Output):
            values = self._translate(table.call.inputs[1])  # A transform, assigned to be coded.
        else:
            raise _cannot_export("a column of another table")
        return values if op_of(node) == "table.column" else self._codes(values, texts[1:])

    def _input(self, name: str) -> _Value:
        if self._kinds[name] not in _INPUT_KINDS:
            raise _cannot_export(f"the times in `{name}`")
        is_text = self._kinds[name] == COLUMN_KIND_STRING
        element = TensorProto.STRING if is_text else TensorProto.DOUBLE
        self._inputs[name] = helper.make_tensor_value_info(name, element, ["rows"])
        return _Value(name, "text" if is_text else "number")

    def _codes(self, values: _Value, levels: list[str]) -> _Value:
        """A model cannot fail, so an unknown level gives NaN as a missing one does."""
        codes = self._constant(math.nan)
        for position, level in enumerate(levels):
            key = (
                level if values.kind == "text" else float({"False": 0, "True": 1}.get(level, level))
            )
            is_level = self._add("Equal", values.name, self._constant(key))
            codes = self._add("Where", is_level, self._constant(position), codes)
        return _Value(codes, "number")

    def _cut(self, node: Output) -> _Value:
        x, edges = self._values[node.call.inputs[0]].name, _listed(node.call.inputs[1])
        flags = {each.name for each in _arguments(node) if each.boolValue}
        levels = Expression(self._table, Array(self._table._coordinator, node)).levels()
        is_text = levels is not None and "numeric" not in flags
        labels: Iterable[Any] = range(len(edges) - 1) if levels is None else levels.names
        above, below = (
            ("Greater", "LessOrEqual") if "right" in flags else ("GreaterOrEqual", "Less")
        )
        result = self._constant(None if is_text else math.nan)
        for i, label in enumerate(labels):
            is_closed = i == 0 and not flags.isdisjoint({"include_lowest", "closed_ends"})
            low = self._add(
                "GreaterOrEqual" if is_closed else above, x, self._constant(edges[i].item())
            )
            high = self._add(below, x, self._constant(edges[i + 1].item()))
            value = self._constant(label if is_text else float(label))
            result = self._add("Where", self._add("And", low, high), value, result)
        return _Value(result, "text" if is_text else "number")

    def _recode(self, node: Output) -> _Value:
        x = self._values[node.call.inputs[0]]
        old, new = map(_listed, node.call.inputs[1:])
        is_text = _kind_of(new) == "text"
        keeps_rest = op_of(node) == "column.replace" and is_text == (x.kind == "text")
        result = x.name if keeps_rest else self._constant(None if is_text else math.nan)
        # Of equal old values, the first counts.
        for key, value in zip(old.tolist()[::-1], new.tolist()[::-1], strict=True):
            matches = (
                self._is_missing(x)
                if is_missing(key)
                else self._add("Equal", x.name, self._constant(key))
            )
            result = self._add("Where", matches, self._constant(value), result)
        return _Value(result, "text" if is_text else "number")

    def _call(self, node: Output, inputs: list[_Value]) -> _Value:
        op, names = op_of(node), [each.name for each in inputs]
        # NumPy's arithmetic on booleans alone is logic.
        has_numbers = any(each.kind == "number" for each in inputs)
        if op in _ARITHMETIC and (has_numbers or op == "multiply"):
            return _Value(self._add(_ARITHMETIC[op], *names), "number" if has_numbers else "bool")
        if op in self._composites and has_numbers:
            return _Value(self._composites[op](*names), "number")
        if op in _COMPARISONS:
            return self._flag(self._add(_COMPARISONS[op], *names))
        if op == "not_equal":
            return self._flag(self._add("Not", self._add("Equal", *names)))
        if op == "isnan":
            return self._flag(self._is_missing(inputs[0]))
        if op == "column.categorize":
            return inputs[0]
        if op == "column.fillna":
            filled = self._add("Where", self._is_missing(inputs[0]), names[1], names[0])
            return _Value(filled, inputs[0].kind)
        if op == "where":
            kind = inputs[1].kind if inputs[1].kind == inputs[2].kind else "number"
            return _Value(self._add("Where", self._truth(names[0]), *names[1:]), kind)
        if op == "astype":
            return self._cast(inputs[0], _arguments(node)[0].dataTypeValue)
        family, _, logic = ("bitwise_not" if op == "invert" else op).partition("_")
        on_flags = family == "bitwise" and all(map(self._is_flag, node.call.inputs))
        if logic in _LOGIC and (family == "logical" or on_flags):
            return self._flag(self._add(_LOGIC[logic], *map(self._truth, names)))
        raise _cannot_export(f"`{op}`" if has_numbers else f"`{op}` of booleans or text")

    def _cast(self, value: _Value, dtype: int) -> _Value:
        if value.kind != "text" and dtype == TensorProto.BOOL:
            return self._flag(self._truth(value.name))
        if (value.kind, dtype) in (("bool", TensorProto.INT64), ("bool", TensorProto.INT32)) or (
            value.kind != "text" and dtype == TensorProto.DOUBLE
        ):
            return _Value(value.name, "number")
        raise _cannot_export("this use of `astype`")

    def _is_flag(self, node: Node) -> bool:
        value = self._values[node]
        return value.kind == "bool" or self._kinds.get(value.name) == COLUMN_KIND_BOOL

    def _is_missing(self, value: _Value) -> str:
        name = value.name
        if value.kind != "text":
            return self._add("IsNaN", name)
        # A site passes a missing cell as 0xFF, which Python cannot give ONNX Runtime.
        tests = (self._add("Equal", name, self._constant(text)) for text in (None, ""))
        return self._add("Or", *tests)

    def _expm1(self, x: str) -> str:
        """As 2t / (1 - t) for t = tanh(x / 2) where exp(x) - 1 would cancel."""
        add, one = self._add, self._constant(1.0)
        t = add("Tanh", add("Mul", x, self._constant(0.5)))
        near_zero = add("Div", add("Add", t, t), add("Sub", one, t))
        return add(
            "Where", add("Less", add("Abs", x), one), near_zero, add("Sub", add("Exp", x), one)
        )

    def _truth(self, name: str) -> str:
        return self._add("Not", self._add("Equal", name, self._constant(0.0)))

    def _flag(self, name: str) -> _Value:
        return _Value(self._add("Cast", name, to=TensorProto.DOUBLE), "bool")

    def _add(self, op: str, *inputs: str, to: int | None = None) -> str:
        name = f"{self._prefix}value{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [name], to=to))
        return name

    def _constant(self, value: object) -> str:
        name = f"{self._prefix}constant{len(self._constants)}"
        if isinstance(value, int | float):
            self._constants.append(numpy_helper.from_array(np.array(value, np.float64), name))
        else:
            text = [encode_text(value)]
            self._constants.append(
                TensorProto(name=name, data_type=TensorProto.STRING, string_data=text)
            )
        return name


def _kind_of(values: np.ndarray) -> _Kind:
    return "text" if values.dtype == object else "bool" if values.dtype == bool else "number"


def _listed(node: Node) -> np.ndarray:
    if not isinstance(node, Constant):
        raise _cannot_export("edges or values that are computed")
    return value_of(node)


def _arguments(node: Output) -> list[ArgDescriptor]:
    return list(node.call.instruction.op.argDescriptor)


def _cannot_export(what: str) -> PlanError:
    return plan_error(
        f"the formula uses {what}, which cannot be exported to ONNX; assign() that transform to a "
        "column before the fit, and the model will take the column as an input"
    )
