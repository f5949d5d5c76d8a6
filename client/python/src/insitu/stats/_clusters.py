"""k-means and principal components."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from insitu._array import Array
from insitu._errors import plan_error
from insitu._graph import Output
from insitu._lazy import record
from insitu._table import Table
from insitu.stats._procedure import Outcome, Procedure, Request
from insitu.stats._result import Result, Summary
from insitu.stats._summaries import Names, names_or_none


class _Fit(Result):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.run)
        self.mean = outcome.matrix("columns")["mean"]
        self.scale = outcome.matrix("columns")["scale"]
        """What each column was divided by: 1 without `standardize`."""
        self.nobs = int(outcome.tables["summary"]["rows"].iloc[0])

    def _matrix_of(self, data: Table | Array) -> Array:
        if isinstance(data, Table):
            return data[list(self.mean.index)].to_array()
        if isinstance(data, Array) and data.ndim == 2 and data.shape[1] == len(self.mean):
            return data.astype(np.float64)
        raise plan_error(
            f"the fit takes a lazy table, or a lazy matrix of {len(self.mean)} columns"
        )


class Clustering(_Fit):
    """The clusters of the rows in which no chosen column is missing."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        summary = outcome.tables["summary"].iloc[0]
        self.centers = outcome.matrix("centers").reset_index(drop=True)
        """A row for each cluster, in the columns' own units."""
        self.clusters = outcome.matrix("clusters").reset_index(drop=True)
        """Each one's count_low, count_high and inertia, and whether a site withheld part of it."""
        self.inertia = float(summary["inertia"])
        self.n_iter = int(summary["iterations"])
        self.converged = bool(summary["converged"])

    def predict(self, data: Table | Array) -> Array:
        """Each row's cluster, as a lazy float64 vector, with NaN where a cell is missing."""
        weights = 1 / self.scale.to_numpy()
        operands = self._matrix_of(data) * weights, self.centers.to_numpy() * weights
        coordinator, call = record("clusters.nearest", operands, {}, output_count=2)
        return Array(coordinator, Output(call, 0))

    def _summarise(self) -> Summary:
        figures = {
            "Complete rows": self.nobs,
            "Inertia": self.inertia,
            "Iterations": self.n_iter,
            "Converged": self.converged,
        }
        return Summary("k-means", figures, [self.centers, self.clusters])


class Components(_Fit):
    """The principal components of the rows in which no chosen column is missing."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self._variance = outcome.matrix("variance")
        self.components = outcome.matrix("components")
        """A row of length 1 for each, whose largest element is positive."""
        self.explained_variance = self._variance["explained_variance"]
        self.explained_variance_ratio = self._variance["explained_variance_ratio"]
        self.singular_values = self._variance["singular_value"]

    def transform(self, data: Table | Array) -> Array:
        """Each row's scores, as a lazy matrix with a column for each component."""
        weights = (self.components / self.scale).to_numpy().T
        scores: Array = (self._matrix_of(data) - self.mean.to_numpy()) @ weights
        return scores

    def _summarise(self) -> Summary:
        tables = [self._variance, self.components]
        return Summary("Principal components", {"Complete rows": self.nobs}, tables)


@Procedure
def kmeans(
    data: Table | Array,
    k: int,
    columns: Names = None,
    *,
    init: ArrayLike | pd.DataFrame | None = None,
    standardize: bool = False,
    n_init: int = 1,
    seed: int = 0,
    max_iter: int = 300,
    tol: float = 1e-4,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[Clustering]:
    """Lloyd's algorithm, with one round trip for each iteration.

    `init` has k starting centres, in the columns' own units. If it is a DataFrame and `data` is a
    table, its columns are matched by name. Without it, centres are found by splitting clusters.
    """
    names = names_or_none(columns)
    if isinstance(init, pd.DataFrame) and isinstance(data, Table):
        names = names or names_or_none(init.columns, "the columns of `init`")
        if set(init.columns) != set(names or ()):
            raise plan_error(f"`init` must have the columns {names}")
        init = init.reindex(columns=names)
    options = {
        "k": k,
        "columns": names,
        "init": init.to_numpy() if isinstance(init, pd.DataFrame) else init,
        "standardize": standardize,
        "n_init": n_init,
        "seed": seed,
        "max_iter": max_iter,
        "tol": tol,
    }
    return Request("kmeans", data, options, Clustering, timeout, progress)


@Procedure
def pca(
    data: Table | Array,
    n_components: int | None = None,
    columns: Names = None,
    *,
    standardize: bool = False,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[Components]:
    """Principal components, from the pooled covariance matrix. By default, all of them."""
    options = {
        "n_components": n_components,
        "columns": names_or_none(columns),
        "standardize": standardize,
    }
    return Request("pca", data, options, Components, timeout, progress)
