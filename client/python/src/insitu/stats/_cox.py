"""Cox's model; see docs/survival.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import onnx
import pandas as pd

from insitu._array import Array
from insitu._errors import plan_error
from insitu._table import Table
from insitu.stats._forest import forest
from insitu.stats._formula import Prepared, prepare, with_column
from insitu.stats._intervals import limit_labels, wald_limits
from insitu.stats._predictor import Predictor
from insitu.stats._procedure import Outcome, Procedure, Request
from insitu.stats._result import Result, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CoxResult(Result):
    """A Cox model with a baseline hazard for each site. Names follow statsmodels."""

    def __init__(self, outcome: Outcome, prepared: Prepared) -> None:
        super().__init__(outcome.run)
        terms = outcome.matrix("coefficients")
        figures: dict[str, Any] = outcome.figures()
        self.params: pd.Series[float] = terms["estimate"].rename(None)
        self.bse: pd.Series[float] = terms["std_error"].rename(None)
        self.tvalues: pd.Series[float] = terms["statistic"].rename(None)
        self.pvalues: pd.Series[float] = terms["p_value"].rename(None)
        self.hazard_ratios = outcome.matrix("hazard_ratios")
        """By term: hazard_ratio, and its confidence limits low and high."""
        self.nobs: int = figures["rows"]
        self.dropped: int = figures["dropped"]
        self.events: int = figures["events"]
        self.llf: float = figures["log_likelihood"]
        self.llnull: float = figures["null_log_likelihood"]
        self.llr: float = figures["likelihood_ratio"]
        self.llr_pvalue: float = figures["p_value"]
        self.df_model: int = figures["df"]
        self.iterations: int = figures["iterations"]
        self._alpha: float = figures["alpha"]
        self._covariance = outcome.matrix("covariance")
        self._time = prepared.response_label
        self._predictor = Predictor(prepared, outcome.tables["design"], self.params, "log", None)

    def cov_params(self) -> pd.DataFrame:
        return self._covariance.copy()

    def conf_int(self, alpha: float | None = None) -> pd.DataFrame:
        """The coefficients' limits, in columns 0 and 1. Without `alpha`, the fit's applies."""
        return wald_limits(self.params, self.bse, self._alpha if alpha is None else alpha)

    def predict(self, table: Table, linear: bool = False) -> Array:
        """Each row's hazard relative to a row of zeros at its site; with `linear`, its log."""
        return self._predictor.predict(table, linear)

    def to_onnx(self) -> onnx.ModelProto:
        """A model of `predict`."""
        return self._predictor.to_onnx()

    def plot(self, ax: Axes | None = None) -> Axes:
        """The forest plot of the hazard ratios."""
        ratios = self.hazard_ratios
        label = f"Hazard ratio ({100 * (1 - self._alpha):g}% interval)"
        return forest(
            ratios["hazard_ratio"], ratios["low"], ratios["high"], ratio=True, label=label, ax=ax
        )

    def _summarise(self) -> Summary:
        figures = {
            "Rows": self.nobs,
            "Dropped for missing values": self.dropped,
            "Events": self.events,
            "Log partial likelihood": self.llf,
            "Likelihood ratio": f"{self.llr:.7g} on {self.df_model} df, p = {self.llr_pvalue:.4g}",
            "Iterations": self.iterations,
        }
        table = pd.DataFrame(
            {"coef": self.params, "std err": self.bse, "z": self.tvalues, "P>|z|": self.pvalues}
        )
        table[["HR", *limit_labels(self._alpha)]] = self.hazard_ratios
        strata = "stratified by site" if self.sites else "one stratum"
        return Summary(f"Cox model of {self._time}, {strata}, Efron's ties", figures, [table])


@Procedure
def cox(
    formula: str,
    data: Table,
    *,
    event: str | Array,
    alpha: float = 0.05,
    maxiter: int = 100,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[CoxResult]:
    """Fits proportional hazards, as in cox("days ~ age + C(arm)", t, event="died").

    The formula's left side is the time. `event` is a column, by name or as a lazy array, that is
    1, or 0 for censoring. Each site is a stratum, and ties follow Efron. Rows with a missing cell
    are dropped.
    """
    prepared = prepare(formula, data, timeout, [event] if isinstance(event, str) else [])
    if prepared.response is None:
        raise plan_error("the formula's left side must be the time, as in 'days ~ age'")
    prepared, event = with_column(prepared, "event", event)
    options = {"time": prepared.response, "event": event}
    return Request(
        "cox",
        prepared.table,
        {**prepared.options, **options, "alpha": alpha, "maxiter": maxiter},
        lambda outcome: CoxResult(outcome, prepared),
        timeout,
        progress,
    )
