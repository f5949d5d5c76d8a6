"""What the names in a formula stand for: columns, the caller's variables, and transforms."""

from __future__ import annotations

import ast
import functools
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import FrameType, FunctionType, SimpleNamespace
from typing import Any, NoReturn, cast

import numpy as np
from formulaic.utils.code import sanitize_variable_names

import insitu
from insitu._array import Array
from insitu._errors import Error, plan_error
from insitu._table import Table
from insitu.stats._bases import b_splines, polynomials
from insitu.stats._expression import Expression
from insitu.stats._interpreter import evaluate, is_data, is_numpy_function
from insitu.stats._moments import Moments
from insitu.v1.value_pb2 import COLUMN_KIND_BOOL

_ONLY_TREATMENT = "only treatment coding is; name its reference with C(x, Treatment(level))"
_NO_SPLINES = "use bs(), or write the basis out, as in x + np.maximum(x - 50, 0)"
_UNSUPPORTED = {
    **dict.fromkeys(("cc", "cr", "cs", "te"), _NO_SPLINES),
    **dict.fromkeys(("Sum", "Helmert", "Diff", "Poly"), _ONLY_TREATMENT),
    "lag": "rows have no order across sites",
    "hashed": "use C(x)",
    "offset": "give the fit `offset=` instead",
    "strata": "`cox` has one stratum for each site, and no others",
    "Surv": "write cox('time ~ x', t, event='died')",
}
# Those that may be named without being called.
_VALUES = frozenset("np contr Treatment Sum Helmert Diff Poly float int bool".split())
_MOST_LEVELS = 10_000


@dataclass(frozen=True)
class Treatment:
    reference: object = None


@dataclass(frozen=True, eq=False)
class Categorical:
    values: object
    levels: list[object] | None
    reference: object


class Evaluator:
    """A name is a column if there is one, then the caller's variable, then a transform."""

    def __init__(self, table: Table, caller: FrameType, timeout: float | None) -> None:
        self._table = table
        self._columns = frozenset(table.columns)
        self._globals = caller.f_globals
        self._scope: Mapping[str, Any] = ChainMap(caller.f_locals, caller.f_globals)
        self._moments = Moments(timeout)
        # By the identifier that stands for a name in backticks.
        self._aliases: dict[str, str] = {}
        self._column = functools.cache(table.__getitem__)
        self._names: dict[int, str] = {}
        self._transforms: dict[str, Any] = {
            **{name: _refusal(name, remedy) for name, remedy in _UNSUPPORTED.items()},
            **{name: getattr(np, name) for name in ("log", "log2", "log10", "exp", "exp2", "sqrt")},
            "np": np,
            "abs": np.absolute,
            "cut": insitu.cut,
            "range": _bounded_range,
            "list": list,
            "float": float,
            "int": int,
            "bool": bool,
            "I": lambda values: values,
            "Q": self._quoted,
            "C": _categorical,
            "Treatment": Treatment,
            "contr": SimpleNamespace(
                treatment=lambda base=None: Treatment(base),
                **{
                    name: _refusal(f"contr.{name}", _ONLY_TREATMENT)
                    for name in ("sum", "helmert", "diff", "poly", "SAS", "custom")
                },
            ),
            "center": functools.partial(self._scale, scale=False),
            "scale": self._scale,
            "bs": b_splines,
            "poly": functools.partial(polynomials, self._pooled_sums),
            "standardize": self._standardize,
        }

    def name_of(self, values: object) -> str | None:
        """The column's name, if these are a column as it stands."""
        return self._names.get(id(values))

    def look_up(self, name: str) -> Array:
        if name not in self._columns and isinstance(variable := self._scope.get(name), Array):
            return variable
        return self._quoted(name)

    def run(self, code: str) -> object:
        self._aliases, self._moments.factor = {}, code
        try:
            plain = sanitize_variable_names(code, {}, self._aliases, template="_quoted_{}")
            return evaluate(ast.parse(plain, mode="eval").body, self)
        except Error:
            raise
        except Exception as error:
            raise plan_error(f"`{code}` failed: {type(error).__name__}: {error}") from error

    def value(self, name: str) -> object:
        if name in self._aliases:
            return self.look_up(self._aliases[name])
        if name not in self._columns:
            if name in self._scope and is_data(self._scope[name]):
                return self._scope[name]
            if name in _VALUES:
                return self._transforms[name]
        return self._quoted(name)

    def function(self, name: str) -> Callable[..., object]:
        own = self._scope.get(name)
        if isinstance(own, FunctionType) and own.__globals__ is self._globals:
            return _on_columns_only(name, own)
        function = own if is_numpy_function(own) else self._transforms.get(name)
        if not callable(function):
            raise plan_error(
                f"a formula cannot call `{name}`; it may call its own transforms, NumPy's "
                "functions, and those defined in the module that gives the formula"
            )
        return cast("Callable[..., object]", function)

    def as_flags(self, values: object) -> object:
        kinds = {column.name: column.kind for column in self._table._type().columns}
        name = self.name_of(values)
        return values == 1 if name is not None and kinds[name] == COLUMN_KIND_BOOL else values

    def _quoted(self, name: str) -> Array:
        values: Array = self._column(str(name))
        if name not in self._columns:
            values._type()  # The coordinator's error lists the columns.
        self._names[id(values)] = name
        return values

    def _pooled_sums(self, *addends: Array) -> list[Array]:
        present: list[Any] = [Expression(self._table, each).guarded(np.inf) for each in addends]
        sums: list[Any] = [np.nansum(each) for each in present]
        return self._moments.pool(*sums)

    def _standardize(
        self, x: object, center: Any = True, rescale: Any = True, ddof: int = 0
    ) -> Any:
        return self._scale(x, center, rescale, ddof)

    def _scale(self, x: object, center: Any = True, scale: Any = True, ddof: int = 1) -> Any:
        """As R's: each of `center` and `scale` is a flag, or the number to use."""
        if not isinstance(x, Array):
            raise plan_error("center, scale and standardize take a column of numbers")
        present: Any = Expression(self._table, x).guarded(np.inf)
        if center is True and scale is True:
            center, scale = self._moments.pool(np.nanmean(present), np.nanstd(present, ddof=ddof))
        elif center is True:
            (center,) = self._moments.pool(np.nanmean(present))
        elif scale is True:
            squares = np.nansum(np.square(present - center))
            (scale,) = self._moments.pool(np.sqrt(squares / (present.notna().sum() - ddof)))
        centred = x if center is False else x - center
        return centred if scale is False else centred / scale


def _on_columns_only(name: str, function: Callable[..., object]) -> Callable[..., object]:
    def call(*args: object, **kwargs: object) -> object:
        if not args or not isinstance(args[0], Array):
            raise plan_error(f"in a formula, the first argument of `{name}` must be a column")
        return function(*args, **kwargs)

    return call


def _bounded_range(*ends: int) -> list[int]:
    numbers = range(*ends)
    if len(numbers) > _MOST_LEVELS:
        raise plan_error(f"a range in a formula may hold at most {_MOST_LEVELS} numbers")
    return list(numbers)


def _categorical(
    data: object, contrast: object = None, levels: Iterable[object] | None = None
) -> Categorical:
    if contrast is Treatment:
        contrast = None
    if contrast is not None and not isinstance(contrast, Treatment):
        raise plan_error(f"this contrast is not supported: {_ONLY_TREATMENT}")
    if isinstance(levels, str | set | frozenset):
        raise plan_error("`levels` must be a list, whose order is that of the model's columns")
    listed = None if levels is None else list(levels)
    return Categorical(data, listed, contrast.reference if contrast else None)


def _refusal(name: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise plan_error(f"`{name}` is not supported in formulas: {remedy}")

    return refuse
