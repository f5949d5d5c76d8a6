"""Kaplan-Meier curves; see docs/survival.md."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from insitu._array import Array
from insitu._plots import axes, literal
from insitu._table import Table
from insitu.stats._formula import with_column, without_formula
from insitu.stats._intervals import limit_labels
from insitu.stats._procedure import Outcome, Procedure, Request
from insitu.stats._result import Result, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    shown[limit_labels(alpha)] = table[["low", "high"]]
    return shown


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
