"""Kaplan-Meier curves and Cox's model; see docs/survival.md."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import onnx
import pandas as pd

from insitu._array import Array
from insitu._errors import plan_error
from insitu._plots import axes, literal
from insitu._table import Table
from insitu.stats._forest import forest
from insitu.stats._formula import Prepared, prepare, with_column, without_formula
from insitu.stats._predictor import Predictor
from insitu.stats._procedure import Outcome, Procedure, Request
from insitu.stats._result import Result, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["CoxResult", "KaplanMeierResult", "cox", "kaplan_meier"]


class KaplanMeierResult(Result):
    """Survival curves on a grid. A figure that withheld counts leave open is NaN, with bounds."""

    def __init__(self, outcome: Outcome, time: str, by: str | None) -> None:
        super().__init__(outcome.run)
        self._time, self._by = time, by
        self._figures: dict[str, Any] = outcome.figures()
        self.curves = outcome.tables["curves"].set_index(["group", "time"])
        """By time; with `by`, by group and time."""
        self.medians = outcome.tables["medians"].set_index("group")
        """By group; without `by`, the one group is "all"."""
        if by is None:
            self.curves = self.curves.droplevel("group")

    @property
    def partial(self) -> bool:
        """Whether some of a curve is known only within bounds."""
        return bool(self.curves["partial"].any())

    def plot(self, ax: Axes | None = None, *, intervals: bool = True) -> Axes:
        """Draws each curve as steps. Where it is partial, its bounds are a hatched band."""
        ax = axes(ax)
        for group in self.medians.index:
            curve = self.curves if self._by is None else pd.DataFrame(self.curves.xs(group))
            _draw_curve(ax, curve, literal(group), intervals)
        ax.set(xlabel=literal(self._time), ylabel="Survival", xlim=(0, None), ylim=(0, 1.02))
        if self._by is not None or self.partial:
            lines = ax.get_lines()[-len(self.medians) :]
            labels = [str(line.get_label()) for line in lines]
            notes = [literal(self._by)] if self._by is not None else []
            notes += ["hatched: bounds from withheld counts"] if self.partial else []
            ax.legend(lines, labels, title="\n".join(notes))
        return ax

    def _summarise(self) -> Summary:
        own = self._figures
        figures: dict[str, object] = {"Rows": _range(own["rows_min"], own["rows_max"])}
        if not pd.isna(own["dropped"]):
            figures["Dropped for missing values"] = int(own["dropped"])
        medians = _shown(self.medians, ["rows", "events", "median"], own["alpha"])
        curves = _shown(self.curves, ["at_risk", "events", "censored", "survival"], own["alpha"])
        notes = ["Each time counts as the first time of the grid that is not before it."]
        if len(curves) > _MOST_TIMES_SHOWN:
            notes.append(f"The {len(curves)} points of the curves are in `.curves`.")
        tables = [medians, curves] if len(curves) <= _MOST_TIMES_SHOWN else [medians]
        title = f"Kaplan-Meier estimate of {self._time}" + (f" by {self._by}" if self._by else "")
        return Summary(title, figures, tables, notes)


_MOST_TIMES_SHOWN = 60


def _range(low: float, high: float) -> str:
    first, last = (
        f"{x:.4g}" if isinstance(x, float) and x < 1e4 else f"{x:.0f}" for x in (low, high)
    )
    return first if low == high or math.isnan(low) else f"{first} to {last}"


def _shown(table: pd.DataFrame, names: list[str], alpha: float) -> pd.DataFrame:
    """Each pair of bounds as one column of text, and then the confidence limits."""
    ranges = {name: list(map(_range, table[f"{name}_min"], table[f"{name}_max"])) for name in names}
    shown = pd.DataFrame(ranges, index=table.index)
    shown[_limit_labels(alpha)] = table[["low", "high"]]
    return shown


def _limit_labels(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def _draw_curve(ax: Axes, curve: pd.DataFrame, label: str, intervals: bool) -> None:
    times = np.append(0, curve.index)

    def from_start(column: str) -> npt.NDArray[np.float64]:
        return np.append(1.0, curve[column])

    [line] = ax.step(times, from_start("survival"), where="post", label=label)
    band: dict[str, Any] = {"step": "post", "color": line.get_color()}
    if intervals:
        ax.fill_between(times, from_start("low"), from_start("high"), alpha=0.15, lw=0, **band)
    if curve["partial"].any():
        least, most = from_start("survival_min"), from_start("survival_max")
        # The last bounds would have no width to show in.
        ax.vlines(times[-1], least[-1], most[-1], color=line.get_color())
        ax.fill_between(
            times, least, most, step="post", facecolor="none", edgecolor=band["color"], hatch="///"
        )


@Procedure
def kaplan_meier(
    data: Table,
    time: str | Array,
    event: str | Array,
    *,
    grid: npt.ArrayLike,
    by: str | None = None,
    alpha: float = 0.05,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[KaplanMeierResult]:
    """The pooled survival curve, or one for each level of `by`.

    `time` and `event` are columns, by name or as lazy arrays, and `by` names one. The event is 1,
    or 0 for censoring. Each time is rounded up to `grid`, a list of rising times. Rows with a
    missing cell are dropped.
    """
    label = time if isinstance(time, str) else "time"
    prepared, time = with_column(without_formula(data), "time", time)
    prepared, event = with_column(prepared, "event", event)
    return Request(
        "kaplan_meier",
        prepared.table,
        {"time": time, "event": event, "grid": grid, "by": by, "alpha": alpha},
        lambda outcome: KaplanMeierResult(outcome, label, by),
        timeout,
        progress,
    )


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
        alpha = self._alpha if alpha is None else alpha
        if not 0 < alpha < 1:
            raise plan_error("`alpha` must be between 0 and 1")
        half = -NormalDist().inv_cdf(alpha / 2) * self.bse
        return pd.DataFrame({0: self.params - half, 1: self.params + half})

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
        table[["HR", *_limit_labels(self._alpha)]] = self.hazard_ratios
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
