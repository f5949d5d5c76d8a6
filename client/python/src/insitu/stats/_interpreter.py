"""Evaluates one factor of a formula, without eval: only what is listed here can be reached."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
import pandas as pd

import insitu
from insitu._array import _IMPLEMENTATIONS, Array
from insitu._errors import PlanError, plan_error

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_SEQUENCES = (list, tuple, range, np.ndarray, pd.Index, pd.Series)
_NUMBERS = (int, float, np.number, np.bool_)
# None of these runs a job. The reductions are here to be refused with a better reason.
_OF_COLUMNS = frozenset(
    "astype categorize clip fillna isin isna map notna replace round "
    "max mean min std sum var".split()
)
_OF_TIMES = frozenset({"days", "year", "month", "day"})
_OF_NUMPY = frozenset({"e", "inf", "nan", "pi", "float64", "int64"})
_REMEDY = "compute it outside the formula, and assign() it to a column"


class Names(Protocol):
    def value(self, name: str) -> object:
        """What a name stands for, unless it is called."""

    def function(self, name: str) -> Callable[..., object]:
        """What a name stands for where it is called."""

    def as_flags(self, values: object) -> object:
        """Booleans for a column of them, which is held as 0, 1 or NaN. Else the same values."""


def evaluate(node: ast.expr, names: Names) -> Any:
    """`names` gives no function that a formula may not call, and `value` none at all."""
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return names.value(node.id)
        case ast.List() | ast.Tuple():
            return [evaluate(each, names) for each in node.elts]
        case ast.Dict() if None not in node.keys:
            keys = [evaluate(key, names) for key in node.keys if key is not None]
            return dict(zip(keys, (evaluate(each, names) for each in node.values), strict=True))
        case ast.UnaryOp() if type(node.op) in _OPERATORS:
            return _calculate(node, node.op, [node.operand], names)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _calculate(node, node.op, [node.left, node.right], names)
        case ast.Compare(ops=[op], comparators=[right]) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](evaluate(node.left, names), evaluate(right, names))
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp() | ast.IfExp():
            raise _not_allowed(node, "write it with &, |, ~, np.where or isin")
        case ast.Attribute(value=ast.Attribute(attr="dt") as times) if node.attr in _OF_TIMES:
            if isinstance(column := evaluate(times.value, names), Array):
                return operator.attrgetter(f"dt.{node.attr}")(column)
        case ast.Attribute():
            return _attribute(node, evaluate(node.value, names))
        case ast.Call():
            return _call(node, names)
    raise _not_allowed(node)


def is_data(value: object) -> bool:
    """Whether a formula may read a variable of the caller's that holds this."""
    kinds = (Array, str, dict, np.datetime64, pd.Timestamp, *_NUMBERS, *_SEQUENCES)
    return value is None or value is np or value is insitu or isinstance(value, kinds)


def is_numpy_function(value: object) -> bool:
    """Those that work on lazy arrays."""
    return any(value is each for each in _IMPLEMENTATIONS)


def _calculate(node: ast.expr, op: ast.AST, inputs: list[ast.expr], names: Names) -> object:
    operands: list[Any] = [evaluate(each, names) for each in inputs]
    if isinstance(op, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert):
        operands = [names.as_flags(each) for each in operands]
    if not any(isinstance(each, Array) for each in operands):
        if not all(isinstance(each, _NUMBERS) for each in operands):
            raise _not_allowed(node)
        if isinstance(op, ast.Pow):
            # A power of Python's integers has no limit in time or memory.
            return float(operands[0]) ** operands[1]
    return _OPERATORS[type(op)](*operands)


def _attribute(node: ast.Attribute, owner: object) -> object:
    name = node.attr
    if isinstance(owner, Array):
        is_allowed = name in _OF_COLUMNS
    elif owner is np:
        is_allowed = name in _OF_NUMPY or is_numpy_function(vars(np).get(name))
    elif owner is insitu:
        is_allowed = name == "cut"
    else:
        is_allowed = isinstance(owner, SimpleNamespace) and name in vars(owner)
    if not is_allowed:
        raise _not_allowed(node)
    return getattr(owner, name)


def _call(node: ast.Call, names: Names) -> object:
    if isinstance(node.func, ast.Name):
        function = names.function(node.func.id)
    elif isinstance(node.func, ast.Attribute):
        function = evaluate(node.func, names)
    else:
        raise _not_allowed(node)
    arguments = [evaluate(each, names) for each in node.args]
    keywords: Mapping[str, object] = {
        str(each.arg): evaluate(each.value, names) for each in node.keywords
    }
    # Without a column, NumPy itself would run, on arrays of any size.
    is_on_numbers = (
        isinstance(function, np.ufunc) and len(arguments) == function.nin and not keywords
    )
    is_lazy = any(isinstance(each, Array) for each in arguments)
    if is_numpy_function(function) and not (is_lazy or is_on_numbers):
        raise _not_allowed(node)
    return function(*arguments, **keywords)


def _not_allowed(node: ast.expr, remedy: str = _REMEDY) -> PlanError:
    return plan_error(f"a formula cannot hold `{ast.unparse(node)}`; {remedy}")
