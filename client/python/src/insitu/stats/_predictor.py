"""A fitted model's predictions, as a lazy array or as an ONNX model."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import pandas as pd

from insitu._array import Array, apply
from insitu._errors import plan_error
from insitu._graph import parameter
from insitu._table import Table
from insitu.stats._formula import Prepared, check_table
from insitu.stats._onnx_export import Exporter

_INVERSE_LINKS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": lambda eta: 1 / (1 + np.exp(-eta)),
    "inverse": lambda eta: 1 / eta,
}


def unless_missing(predictions: Array, inputs: list[Array]) -> Array:
    """NaN where an input is missing. Any other NaN becomes infinity, which `validate` reports."""
    reported = apply("where", predictions.isna(), np.inf, predictions)
    if not inputs:
        return reported
    is_missing = functools.reduce(operator.or_, (each.isna() for each in inputs))
    return apply("where", is_missing, np.nan, reported)


@dataclass
class _Factor:
    column: str
    levels: list[str] = field(default_factory=list)


class Predictor:
    """`design_table` is a procedure's table "design", and `offset` a column of `prepared.table`."""

    def __init__(
        self,
        prepared: Prepared,
        design_table: pd.DataFrame,
        params: pd.Series[float],
        link: str,
        offset: str | None,
    ) -> None:
        self._formula: Prepared | None = prepared
        self._link = link
        self._offset = offset
        self._factors: dict[str, _Factor] = {}
        # By the design's column: the factors whose product it is, each with a level or None.
        self._parts: dict[str, list[tuple[str, str | None]]] = {}
        rows = design_table[["kind", "term", "factor", "column", "level"]].to_numpy()
        for kind, term, label, column, level in rows:
            if kind == "intercept":
                self._parts[term] = []
                continue
            factor = self._factors.setdefault(label, _Factor(column))
            if kind == "level":
                factor.levels.append(level)
            else:
                part = (label, level if kind == "indicator" else None)
                self._parts.setdefault(term, []).append(part)
        self._params = {term: float(params[term]) for term in self._parts}

    def __getstate__(self) -> dict[str, object]:
        """A pickled fit keeps its figures. Its formula refers to a session, so it stays behind."""
        return vars(self) | {"_formula": None}

    def __deepcopy__(self, memo: object) -> Predictor:
        return self

    @property
    def _prepared(self) -> Prepared:
        if self._formula is None:
            raise plan_error("a fit that was pickled cannot predict; save its to_onnx() for that")
        return self._formula

    def predict(self, table: Table, linear: bool = False) -> Array:
        """NaN for a row that lacks a term. A level that the fit did not have is a DataError."""
        eta = self._linear(table, declared=False)
        return eta if linear else _INVERSE_LINKS[self._link](eta)

    def scores(self, table: Table) -> Array:
        """The predictions to validate: infinite where all cells are there, but give no number.

        The coefficients are parameters, so a site can approve their use before they are known.
        """
        predictions = _INVERSE_LINKS[self._link](self._linear(table, declared=True))
        columns = [factor.column for factor in self._factors.values()]
        columns += [] if self._offset is None else [self._offset]
        cells = [self._prepared.values(each, table, 0.0, declared=True) for each in columns]
        return unless_missing(predictions, cells)

    def outcome(self, table: Table) -> tuple[str, Array]:
        """The formula's left side, and its values for the rows of `table`."""
        prepared = self._prepared
        if prepared.response is None or prepared.response_label is None:
            raise plan_error("the formula has no left side")
        values = prepared.values(prepared.response, table, np.inf, declared=True)
        return prepared.response_label, values

    def to_onnx(self) -> onnx.ModelProto:
        """Takes one vector for each column that the formula names, and gives `prediction`."""
        if not self._factors and self._offset is None:
            raise plan_error("a model with only an intercept has no inputs to export")
        source = self._prepared.source
        return Exporter(source).export(self.predict(source))

    def _linear(self, table: Table, *, declared: bool) -> Array:
        check_table(table)
        values = {
            label: self._values(factor, table, declared=declared)
            for label, factor in self._factors.items()
        }
        addends: list[Any] = []
        for term, parts in self._parts.items():
            coefficient: Any = self._params[term]
            if declared:
                value = parameter(f"coefficient of {term}", np.float64(coefficient))
                coefficient = Array(table._coordinator, value)
            operands = [self._operand(values[label], label, level) for label, level in parts]
            addends.append(functools.reduce(operator.mul, operands, coefficient))
        # An indicator is 0 for a missing cell, so NaN must come from here.
        addends += [0.0 * values[label] for label, each in self._factors.items() if each.levels]
        if self._offset is not None:
            addends.append(self._prepared.values(self._offset, table, declared=declared))
        eta: Array = functools.reduce(operator.add, addends)
        if not self._factors and self._offset is None:
            return table[[]].assign(Intercept=eta)["Intercept"]
        return eta

    def _values(self, factor: _Factor, table: Table, *, declared: bool) -> Array:
        values = self._prepared.values(factor.column, table, declared=declared)
        if not factor.levels:
            return values
        if factor.column in self._prepared.transforms:
            table = table.assign(**{factor.column: values})
        return apply("table.codes", table, name=factor.column, levels=factor.levels)

    def _operand(self, values: Array, label: str, level: str | None) -> Array:
        if level is None:
            return values
        is_level: Array = values == self._factors[label].levels.index(level)
        return is_level.astype(np.float64)
