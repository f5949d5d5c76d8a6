"""A study's "Table 1", covariances, correlations and quantiles."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from insitu._arguments import to_names
from insitu._array import Array
from insitu._table import Table
from insitu.stats._procedure import Outcome, Procedure, Request
from insitu.stats._result import Result, Summary
from insitu.stats._table_one import lay_out, notes_on

Names = str | Iterable[str] | None


def names_or_none(names: Names, what: str = "columns") -> list[str] | None:
    return None if names is None else to_names(names, what)


class Description(Result):
    """Counts and moments of each column, for all rows and for each group."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.run)
        self.statistics = outcome.tables["statistics"].set_index(["column", "level", "group"])
        """A row for each column and group, with the level "", and one for each of its levels."""
        self.groups = outcome.tables["groups"].set_index("group")
        """The rows in each group, as count_low and count_high."""
        self.omitted = outcome.tables["omitted"]
        """What is left out, and why. An empty `column` means all of them."""
        self.table = lay_out(outcome.tables["statistics"], self.groups, self.omitted)
        """The statistics as text, laid out as in a paper."""

    def _summarise(self) -> Summary:
        return Summary("Description", {}, [self.table], notes_on(self.statistics, self.omitted))


class Covariance(Result):
    """Covariances or correlations, over the rows in which no chosen column is missing."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.run)
        self._name = next(iter(outcome.tables))
        self.matrix = outcome.matrix(self._name)
        self.mean = outcome.matrix("columns")["mean"]
        self.std = outcome.matrix("columns")["std"]
        self.nobs = int(outcome.tables["summary"]["rows"].iloc[0])

    def _summarise(self) -> Summary:
        moments = pd.DataFrame([self.mean, self.std])
        return Summary(
            self._name.capitalize(), {"Complete rows": self.nobs}, [self.matrix, moments]
        )


class Quantiles(Result):
    """Quantiles of the pooled values of each column."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.run)
        self.table = outcome.matrix("quantiles")
        """A row for each probability, as from DataFrame.quantile."""
        self.count = outcome.matrix("columns")["count"].astype(np.int64)
        """The values of each column that are not missing."""

    def _summarise(self) -> Summary:
        return Summary("Quantiles", {}, [self.table, self.count.to_frame().T])


@Procedure
def describe(
    data: Table,
    columns: Names = None,
    *,
    by: str | None = None,
    categorical: Names = None,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[Description]:
    """A study's "Table 1". It leaves out, and marks, what a site's policy forbids.

    Text, booleans, columns with declared levels and those in `categorical` are counted by level.
    """
    options = {
        "columns": names_or_none(columns),
        "by": by,
        "categorical": names_or_none(categorical, "categorical"),
    }
    return Request("describe", data, options, Description, timeout, progress)


@Procedure
def cov(
    data: Table | Array,
    columns: Names = None,
    *,
    ddof: int = 1,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[Covariance]:
    """The covariance matrix of the complete rows, as `frame.dropna().cov()`."""
    options = {"columns": names_or_none(columns), "ddof": ddof}
    return Request("cov", data, options, Covariance, timeout, progress)


@Procedure
def corr(
    data: Table | Array,
    columns: Names = None,
    *,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[Covariance]:
    """Pearson's correlations of the complete rows, as `frame.dropna().corr()`."""
    return Request("corr", data, {"columns": names_or_none(columns)}, Covariance, timeout, progress)


@Procedure
def quantile(
    data: Table | Array,
    q: float | Iterable[float] = (0.25, 0.5, 0.75),
    columns: Names = None,
    *,
    method: Literal["linear", "lower", "higher", "nearest", "midpoint"] = "linear",
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[Quantiles]:
    """The exact quantiles of each pooled column, as `np.nanquantile`.

    Sites must allow `quantiles`, and for a `q` of 0 or 1 also `extremes`.
    """
    if isinstance(data, Array) and data.ndim == 1:
        data = data[:, None]
    options = {"q": q, "columns": names_or_none(columns), "method": method}
    return Request("quantile", data, options, Quantiles, timeout, progress)
