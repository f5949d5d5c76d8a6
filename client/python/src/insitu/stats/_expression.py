"""A formula's transform as the calls that it recorded, which can be made again on another table."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from insitu._array import Array, apply
from insitu._errors import plan_error
from insitu._graph import Constant, Node, Output
from insitu._table import Table
from insitu._tensors import _MISSING_STRING, unpack
from insitu.v1.coordinator_pb2 import OutputType
from insitu.v1.value_pb2 import Tensor

_REDUCTIONS = frozenset(
    "sum nansum mean nanmean var std nanvar nanstd min max nanmin nanmax argmin argmax size "
    "count_nonzero any all linalg.norm".split()
)
# These have an answer for a missing cell.
_TESTS_FOR_MISSING = frozenset({"isnan", "isfinite"})
# Given a column, these say for themselves which of its cells are missing.
_RECODINGS = frozenset({"column.fillna", "column.replace", "column.map"})
CUTS = frozenset({"column.cut", "cells.bin"})
# These give NaN outside their domains.
_PARTIAL = frozenset(
    "log log2 log10 log1p sqrt power divide floor_divide remainder fmod arcsin arccos arccosh "
    "arctanh".split()
)


def op_of(node: Output) -> str:
    return node.call.instruction.op.name


def is_column(node: Node) -> bool:
    return isinstance(node, Output) and op_of(node).startswith(("table", "pool."))


def _recodes_column(node: Node) -> bool:
    if not isinstance(node, Output) or op_of(node) not in _RECODINGS:
        return False
    return is_column(node.call.inputs[0]) or _recodes_column(node.call.inputs[0])


def value_of(constant: Constant) -> np.ndarray:
    tensor = Tensor()
    constant.tensor.write(tensor, inline=True)
    return unpack(tensor, iter(()))


def steps(result: Node) -> Iterator[Node]:
    """The constants, columns and calls behind a value, each after its inputs."""
    done: set[Node] = set()
    pending = [result]
    while pending:
        node = pending[-1]
        inputs = () if isinstance(node, Constant) or is_column(node) else node.call.inputs
        waiting = [each for each in inputs if each not in done]
        pending += reversed(waiting)
        if not waiting and pending.pop() not in done:
            done.add(node)
            yield node


@dataclass(frozen=True, eq=False)
class Expression:
    """One value for each row of `table`."""

    table: Table
    values: Array

    def check_row_wise(self, label: str) -> None:
        for node in steps(self.values._output):
            if isinstance(node, Output) and op_of(node) in _REDUCTIONS:
                raise plan_error(
                    f"`{label}` takes a `{op_of(node)}` of the rows, which would be another number "
                    "on other data; use center() or scale(), or compute() the number first"
                )
        if len(self.values.shape) != 1:
            raise plan_error(f"`{label}` must give one value for each row")

    def on(self, table: Table, *, declared: bool = False) -> Expression:
        """The same calls on another table. Pooled moments and the caller's variables stay."""
        copies: dict[Node, Node] = {self.table._output: table._output}
        for node in steps(self.values._output):
            if isinstance(node, Constant):
                # Two fits in one program may have parameters of one name.
                is_copied = node.parameter and not declared
                copies[node] = replace(node, parameter="") if is_copied else node
            else:
                inputs = tuple(copies.get(each, each) for each in node.call.inputs)
                copies[node] = Output(replace(node.call, inputs=inputs), node.position)
        return Expression(table, Array(table._coordinator, copies[self.values._output]))

    def levels(self) -> OutputType.Levels | None:
        """Those that cut() or categorize() gave the values."""
        declared = self.table[[]].assign(x=self.values)._type().levels
        return declared["x"] if "x" in declared else None  # noqa: SIM401

    def guarded(self, undefined: float, *, is_text: bool = False) -> Array:
        """The values: missing where a cell that they rest on is, even if it was only compared,
        and `undefined` where NaN was made from cells that are present."""
        missing = self._follow(_is_missing)
        values = self.values
        if not is_text:
            values = values.astype(np.float64)
            invalid = [values.isna(), *self._follow(_is_undefined)]
            values = apply("where", _any(invalid), undefined, values)
        if not missing:
            return values
        return apply("where", _any(missing), _MISSING_STRING if is_text else np.nan, values)

    def _follow(self, source: Callable[[Array], object]) -> list[object]:
        """Masks of the rows in which something that `source` flags reaches the result."""
        # By id, since lazy arrays have no hash.
        flags: dict[Node, dict[int, object]] = {}
        coordinator = self.values._coordinator
        for node in steps(self.values._output):
            found: list[object] = []
            if isinstance(node, Output) and not is_column(node):
                inputs = [list(flags[each].values()) for each in node.call.inputs]
                if op_of(node) == "where" and (inputs[1] or inputs[2]):
                    condition = Array(coordinator, node.call.inputs[0])
                    inputs[1:] = [[apply("where", condition, _any(inputs[1]), _any(inputs[2]))]]
                if op_of(node) not in _TESTS_FOR_MISSING and not _recodes_column(node):
                    found = [flag for each in inputs for flag in each]
            if (own := source(Array(coordinator, node))) is not None:
                found.append(own)
            flags[node] = {id(flag): flag for flag in found}
        return list(flags[self.values._output].values())


def _is_missing(value: Array) -> object:
    node = value._output
    if isinstance(node, Output):
        gives_cells = is_column(node) or op_of(node) in (*_RECODINGS, *CUTS)
        return value.isna() if gives_cells else None
    number = value_of(node)
    is_nan = number.ndim == 0 and number.dtype.kind == "f" and np.isnan(number)
    return value.isna() if is_nan else None


def _is_undefined(value: Array) -> object:
    node = value._output
    return value.isna() if isinstance(node, Output) and op_of(node) in _PARTIAL else None


def _any(masks: list[object]) -> object:
    return functools.reduce(operator.or_, masks) if masks else False
