"""The forest plot of a model's estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from insitu._plots import axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def forest(
    estimates: pd.Series[float],
    low: pd.Series[float],
    high: pd.Series[float],
    *,
    ratio: bool,
    label: str,
    ax: Axes | None = None,
) -> Axes:
    """Draws each estimate with its interval, the first at the top, labelled by the index.

    With `ratio` the values are ratios already: the axis is logarithmic, and no effect is at 1.
    """
    ax = axes(ax)
    places = np.arange(len(estimates))
    ax.axvline(1 if ratio else 0, color="grey", linestyle="--", linewidth=1)
    ax.hlines(places, low.to_numpy(), high.to_numpy(), color="black")
    ax.plot(estimates.to_numpy(), places, "s", color="black")
    if ratio:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(lambda x, _: _minor_label(x, *ax.get_xlim()))
    ax.set_yticks(places, [literal(term) for term in estimates.index])
    ax.set_ylim(max(len(places), 1) - 0.5, -0.5)
    ax.set_xlabel(literal(label))
    return ax


def _minor_label(ratio: float, left: float, right: float) -> str:
    """The wider a logarithmic axis, the fewer of its minor ticks have room for a label."""
    span = max(left / right, right / left)
    is_round = f"{ratio:e}"[:3] in ("2.0", "5.0")
    return f"{ratio:g}" if span < 4 or (span < 1000 and is_round) else ""
