"""Runs one factor of a formula, which is the analyst's own Python, on lazy columns."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from formulaic.utils.code import sanitize_variable_names

from insitu._array import Array
from insitu._errors import Error, plan_error
from insitu._graph import constant
from insitu._lazy import compute
from insitu._table import Table
from insitu.stats._expression import Expression

_ONLY_TREATMENT = "only treatment coding is; name its reference with C(x, Treatment(level))"
_NO_SPLINES = "write the basis out, as in x + np.maximum(x - 50, 0), or cut() the column"
_UNSUPPORTED = {
    **dict.fromkeys(("bs", "cc", "cr", "cs", "te"), _NO_SPLINES),
    **dict.fromkeys(("Sum", "Helmert", "Diff", "Poly"), _ONLY_TREATMENT),
    "poly": "write the powers out, as in center(x) + I(center(x) ** 2)",
    "lag": "rows have no order across sites",
    "hashed": "use C(x)",
    "offset": "give the fit `offset=` instead",
    "strata": "it is no term",
}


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

    def __init__(self, table: Table, scope: Mapping[str, Any], timeout: float | None) -> None:
        self._table = table
        self._columns = frozenset(table.columns)
        self._scope = scope
        self._timeout = timeout
        self._parameter_count = 0
        self._column = functools.cache(table.__getitem__)
        self._names: dict[int, str] = {}
        self._transforms: dict[str, Any] = {
            **{name: _refusal(name, remedy) for name, remedy in _UNSUPPORTED.items()},
            **{name: getattr(np, name) for name in ("log", "log2", "log10", "exp", "exp2", "sqrt")},
            "np": np,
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
        aliases: dict[str, str] = {}
        tree = ast.parse(
            sanitize_variable_names(code, {}, aliases, template="_quoted_{}"), mode="eval"
        )
        callees = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
        names: dict[str, Any] = {}
        for node in ast.walk(tree):
            if not isinstance(node, ast.Name):
                continue
            name = aliases.get(node.id, node.id)
            if node in callees:
                if (function := self._function(name)) is not None:
                    # A column may have the same name.
                    node.id = f"_call_{node.id}"
                    names[node.id] = function
            elif name in self._columns or node.id in aliases:
                names[node.id] = self.look_up(name)
            elif name in self._scope or name in self._transforms:
                names[node.id] = self._scope.get(name, self._transforms.get(name))
        try:
            return eval(compile(tree, __file__, "eval"), names)
        except Error:
            raise
        except Exception as error:
            called = {node.id for node in callees if isinstance(node, ast.Name)}
            if isinstance(error, NameError) and error.name and error.name not in called:
                self._quoted(error.name)
            raise plan_error(f"`{code}` failed: {type(error).__name__}: {error}") from error

    def _function(self, name: str) -> object:
        own = self._scope.get(name)
        # Their transforms, imported for a pooled analysis, cannot take lazy columns.
        is_foreign = str(getattr(own, "__module__", "")).startswith(("patsy", "formulaic"))
        return own if callable(own) and not is_foreign else self._transforms.get(name)

    def _quoted(self, name: str) -> Array:
        values: Array = self._column(str(name))
        if name not in self._columns:
            values._type()  # The coordinator's error suggests a name.
        self._names[id(values)] = name
        return values

    def _standardize(
        self, x: object, center: Any = True, rescale: Any = True, ddof: int = 0
    ) -> Any:
        return self._scale(x, center, rescale, ddof)

    def _scale(self, x: object, center: Any = True, scale: Any = True, ddof: int = 1) -> Any:
        """As R's: each of `center` and `scale` is a flag, or the number to use."""
        if not isinstance(x, Array):
            raise plan_error("center, scale and standardize take a column of numbers")
        present = Expression(self._table, x).guarded(np.inf)
        if center is True and scale is True:
            center, scale = self._pool(np.nanmean(present), np.nanstd(present, ddof=ddof))
        elif center is True:
            (center,) = self._pool(np.nanmean(present))
        elif scale is True:
            squares = np.nansum(np.square(present - center))
            (scale,) = self._pool(np.sqrt(squares / (present.notna().sum() - ddof)))
        centred = x if center is False else x - center
        return centred if scale is False else centred / scale

    def _pool(self, *moments: Any) -> list[Array]:
        """Computes them once, as parameters, so that no stage to approve depends on the data."""
        parameters = []
        for number in compute(*moments, timeout=self._timeout):
            self._parameter_count += 1
            declared = constant(np.float64(number))
            declared.parameter = f"moment {self._parameter_count} of the formula"
            parameters.append(Array(self._table._coordinator, declared))
        return parameters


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
