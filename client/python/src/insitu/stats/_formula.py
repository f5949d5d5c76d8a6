"""Turns a formula into a table with its transforms, and the options that describe its terms."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from insitu._array import Array
from insitu._errors import plan_error
from insitu._source import _user_frame
from insitu._table import Table
from insitu.stats._bases import Basis
from insitu.stats._expression import Expression
from insitu.stats._formula_syntax import Source, parse
from insitu.stats._transforms import Categorical, Evaluator


@dataclass(frozen=True, eq=False)
class Prepared:
    table: Table
    """The data, with a column for each transform.

    A transform that is undefined for a row's values gives it infinity, which a fit reports. NaN
    would drop the row as if a cell were missing.
    """
    response: str | None
    """A column of `table`; None if the formula has no left side."""
    response_label: str | None
    options: dict[str, Any]
    """`terms` and `intercept`."""
    source: Table
    """The data as it was given."""
    transforms: dict[str, Expression]
    """By column of `table`."""

    def values(
        self, column: str, table: Table, undefined: float = np.nan, *, declared: bool = False
    ) -> Array:
        """A column of `self.table` for the rows of `table`.

        With `declared`, pooled moments stay parameters, so a program may hold only one formula's.
        """
        check_table(table)
        transform = self.transforms.get(column)
        if transform is None:
            return table[column]
        return transform.on(table, declared=declared).guarded(
            undefined, is_text=transform.values.dtype == object
        )


def check_table(table: object) -> None:
    if not isinstance(table, Table):
        kind = type(table).__name__
        raise plan_error(f"the data must be a lazy table, as from s.table(), and not a {kind}")


def with_column(prepared: Prepared, role: str, values: object) -> tuple[Prepared, str]:
    """For an argument that is a column's name or a lazy array. Gives the column's name.

    An array becomes a transform, so that predict() can compute it for other rows.
    """
    if isinstance(values, str):
        return prepared, values
    if not isinstance(values, Array):
        kind = type(values).__name__
        raise plan_error(f"`{role}` must be a column's name or a lazy array, and not a {kind}")
    transform = Expression(prepared.source, values)
    if role == "offset":
        transform.check_row_wise(role)
    name = role
    while name in prepared.table.columns:
        name += "'"
    table = prepared.table.assign(**{name: transform.guarded(np.inf)})
    return replace(prepared, table=table, transforms=prepared.transforms | {name: transform}), name


def without_formula(table: Table) -> Prepared:
    check_table(table)
    return Prepared(table, None, None, options={}, source=table, transforms={})


def prepare(
    formula: str, table: Table, timeout: float | None = None, taken: Container[str] = ()
) -> Prepared:
    """Runs nothing at the sites but the moments of center() and scale(), within `timeout`.

    `.` leaves out the columns that are `taken` for another role.
    """
    check_table(table)
    syntax = parse(formula, [name for name in table.columns if name not in taken])
    frame, _ = _user_frame()
    factors = _Factors(table, Evaluator(table, frame, timeout))
    response = None if syntax.response is None else factors.response(syntax.response)
    sources = dict.fromkeys(source for term in syntax.terms for source in term)
    described = {source: factors.describe(source) for source in sources}
    terms = [[described[source] for source in term] for term in syntax.terms]
    return Prepared(
        table=factors.table,
        response=response,
        response_label=None if syntax.response is None else syntax.response.text,
        options={"terms": terms, "intercept": syntax.intercept},
        source=table,
        transforms=factors.transforms,
    )


class _Factors:
    def __init__(self, table: Table, evaluator: Evaluator) -> None:
        self.table = self._source = table
        self.transforms: dict[str, Expression] = {}
        self._evaluator = evaluator

    def response(self, source: Source) -> str:
        values = self._evaluate(source)
        if isinstance(values, Categorical):
            raise plan_error(
                "a formula's left side must be numbers; write I(y == level) for 0 or 1"
            )
        return self._column(source.text, values)

    def describe(self, source: Source) -> dict[str, object]:
        """A factor of the option `terms`."""
        values = self._evaluate(source)
        factor: dict[str, object] = {"label": source.text}
        if isinstance(values, Basis):
            named = values.columns.items()
            return factor | {"columns": [self._column(source.text + end, x) for end, x in named]}
        if isinstance(values, Categorical):
            factor |= {"categorical": True, "levels": values.levels, "reference": values.reference}
            values = values.values
        column = self._column(source.text, values)
        if column in self.transforms and factor.get("levels") is None:
            # Guarding a transform loses the levels that cut() or categorize() gave it.
            declared = self.transforms[column].levels()
            if declared is not None:
                factor["levels"] = list(declared.names)
                if factor.get("reference") is None:
                    factor["reference"] = declared.names[declared.reference]
        is_comparison = column in self.transforms and self.transforms[column].values.dtype == bool
        if is_comparison and factor.get("levels") is None:
            factor["levels"] = [False, True]
        return {key: value for key, value in factor.items() if value is not None} | {
            "column": column
        }

    def _evaluate(self, source: Source) -> object:
        evaluator = self._evaluator
        return evaluator.run(source.text) if source.is_code else evaluator.look_up(source.text)

    def _column(self, label: str, values: object) -> str:
        if (name := self._evaluator.name_of(values)) is not None:
            return name
        if not isinstance(values, Array):
            raise plan_error(
                f"`{label}` must be computed from the table's columns, "
                f"but it is a {type(values).__name__}"
            )
        transform = Expression(self._source, values)
        transform.check_row_wise(label)
        name = label
        while name in self._source.columns or name in self.transforms:
            name += "'"
        self.transforms[name] = transform
        guarded = transform.guarded(np.inf, is_text=values.dtype == object)
        self.table = self.table.assign(**{name: guarded})
        return name
