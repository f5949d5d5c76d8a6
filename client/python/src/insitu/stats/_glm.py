"""Generalised linear models. See docs/regression.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import onnx
import pandas as pd

from insitu._array import Array
from insitu._errors import plan_error
from insitu._table import Table
from insitu.stats._forest import forest
from insitu.stats._formula import Prepared, prepare, with_column
from insitu.stats._intervals import wald_limits
from insitu.stats._predictor import Predictor
from insitu.stats._procedure import Outcome, Procedure, Request
from insitu.stats._result import Result, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


# What exp() of a coefficient is.
_RATIOS = {
    ("binomial", "logit"): "Odds ratio",
    ("poisson", "log"): "Rate ratio",
    ("gamma", "log"): "Ratio of means",
}


class GLMResult(Result):
    """A fit. Names that statsmodels has too mean the same here."""

    def __init__(self, outcome: Outcome, prepared: Prepared, offset: str | None) -> None:
        super().__init__(outcome.run)
        self._coefficients = outcome.matrix("coefficients")
        self._covariance = outcome.matrix("covariance")
        self._response = prepared.response_label
        self.params: pd.Series[float] = self._column("estimate")
        self.bse: pd.Series[float] = self._column("std_error")
        self.tvalues: pd.Series[float] = self._column("statistic")
        self.pvalues: pd.Series[float] = self._column("p_value")

        figures: dict[str, Any] = outcome.figures()
        self.family: str = figures["family"]
        self.link: str = figures["link"]
        self.nobs: int = figures["nobs"]
        self.dropped: int = figures["dropped"]
        """The rows that were left out for a missing cell."""
        self.df_model: float = figures["df_model"]
        self.df_resid: float = figures["df_resid"]
        self.deviance: float = figures["deviance"]
        self.null_deviance: float = figures["null_deviance"]
        self.pearson_chi2: float = figures["pearson_chi2"]
        self.scale: float = figures["scale"]
        self.llf: float = figures["llf"]
        self.aic: float = figures["aic"]
        self.ridge: float = figures["ridge"]
        self.cov_type: str = figures["cov_type"]
        self.method: str = figures["method"]
        """How the last iteration was solved: "cholesky" or "qr"."""
        self.condition: float = figures["condition"]
        """An estimate for the weighted design, with its columns scaled to length 1."""
        self.iterations: int = figures["iterations"]
        self.converged: bool = figures["converged"]
        design = outcome.tables["design"]
        self._predictor = Predictor(prepared, design, self.params, self.link, offset)

    def cov_params(self) -> pd.DataFrame:
        return self._covariance.copy()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals, with the bounds in columns 0 and 1."""
        return wald_limits(self.params, self.bse, alpha)

    def predict(self, table: Table, *, linear: bool = False) -> Array:
        """Each row's mean, or its linear predictor, as a lazy array. The offset is included."""
        return self._predictor.predict(table, linear)

    def to_onnx(self) -> onnx.ModelProto:
        """A model that takes one vector for each column of the data and gives the means."""
        return self._predictor.to_onnx()

    def plot(self, *, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
        """A forest plot without the intercept: of ratios, if the link is logit or log."""
        table = self.conf_int(alpha).assign(estimate=self.params)
        table = table.drop(index="Intercept", errors="ignore")
        ratio = _RATIOS.get((self.family, self.link))
        if ratio:
            table = table.apply(np.exp)
        label = f"{ratio or 'Coefficient'} ({100 * (1 - alpha):g}% interval)"
        return forest(table["estimate"], table[0], table[1], ratio=bool(ratio), label=label, ax=ax)

    def _column(self, name: str) -> pd.Series[float]:
        return self._coefficients[name].rename(None)

    def _summarise(self) -> Summary:
        figures: dict[str, object] = {
            "Observations": self.nobs,
            "Dropped for missing cells": self.dropped,
            "Residual degrees of freedom": self.df_resid,
            "Deviance": self.deviance,
            "Null deviance": self.null_deviance,
            "Log-likelihood": self.llf,
            "AIC": self.aic,
            "Scale": self.scale,
            "Covariance": self.cov_type,
            "Iterations": f"{self.iterations} ({self.method})",
        }
        notes = []
        if self.ridge:
            figures["Ridge"] = self.ridge
            notes.append("The ridge biases the estimates, which tests and intervals ignore.")
        headings = ["coef", "std err", "z", "P>|z|", "[0.025", "0.975]"]
        table = self._coefficients.set_axis(headings, axis="columns")
        title = f"GLM of {self._response}: {self.family} family, {self.link} link"
        return Summary(title, figures, [table], notes)


@Procedure
def glm(
    formula: str,
    data: Table,
    family: object = "gaussian",
    *,
    link: str | None = None,
    offset: str | Array | None = None,
    freq_weights: str | Array | None = None,
    var_weights: str | Array | None = None,
    ridge: float = 0.0,
    cov_type: Literal["nonrobust", "HC0"] = "nonrobust",
    maxiter: int = 100,
    tol: float = 1e-8,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[GLMResult]:
    """Fits a generalised linear model to the pooled rows. Rows with a missing term are dropped.

    `family` is "gaussian", "binomial", "poisson" or "gamma", or statsmodels' object for one.
    `offset` and the weights are columns of `data`, by name or as lazy arrays. `ridge` times the
    sum of the squared coefficients, other than the intercept, is added to the deviance.
    Collinearity and separation raise a DataError that names the columns.
    """
    family, link = _family_and_link(family, link)
    given = {"offset": offset, "freq_weights": freq_weights, "var_weights": var_weights}
    taken = [values for values in given.values() if isinstance(values, str)]
    prepared = prepare(formula, data, timeout, taken)
    if prepared.response is None:
        raise plan_error("the formula needs a response, as in `y ~ x`")
    columns = {}
    for role, values in given.items():
        if values is not None:
            prepared, columns[role] = with_column(prepared, role, values)
    options = {
        **prepared.options,
        **columns,
        "response": prepared.response,
        "family": family,
        "link": link,
        "ridge": ridge,
        "cov_type": cov_type,
        "maxiter": maxiter,
        "tol": tol,
    }

    def finish(outcome: Outcome) -> GLMResult:
        return GLMResult(outcome, prepared, columns.get("offset"))

    return Request("glm", prepared.table, options, finish, timeout, progress)


def _family_and_link(family: object, link: str | None) -> tuple[object, str | None]:
    """One of statsmodels' families becomes the names of itself and its link."""
    if not type(family).__module__.startswith("statsmodels."):
        return family, link
    if link is not None:
        raise plan_error("a family of statsmodels' has its own link, so leave `link` out")
    theirs = type(getattr(family, "link", None)).__name__.lower().replace("_", "")
    return type(family).__name__.lower(), "inverse" if theirs == "inversepower" else theirs
