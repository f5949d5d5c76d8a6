"""How well a model's probabilities predict a binary outcome."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from insitu._array import Array
from insitu._errors import plan_error
from insitu._model import Model
from insitu._plots import axes
from insitu._table import Table
from insitu.stats._expression import Expression
from insitu.stats._formula import check_table
from insitu.stats._model_scores import model_scores
from insitu.stats._predictor import Predictor
from insitu.stats._procedure import Outcome, Procedure, Request
from insitu.stats._result import Result, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Validation(Result):
    """Get one from `validate`. docs/validation.md describes the tables.

    Attributes:
        auc: The area under the ROC curve; unless `exact`, an estimate from binned counts.
        auc_bounds: The pooled rows' area is certain to lie between these.
        auc_std_error: DeLong's, for sampling error, which the bounds leave out.
        expected: The sum of the predictions, to compare with `events`.
        dropped: The rows that lack the outcome or an input.
    """

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.run)
        figures: dict[str, Any] = outcome.figures()
        self.auc: float = figures["auc"]
        self.auc_bounds: tuple[float, float] = (figures["auc_low"], figures["auc_high"])
        self.auc_std_error: float = figures["auc_std_error"]
        self.exact: bool = figures["exact"]
        self.brier: float = figures["brier"]
        self.nobs: int = figures["nobs"]
        self.dropped: int = figures["dropped"]
        self.events: int = figures["events"]
        self.expected: float = figures["expected"]
        self.roc = outcome.tables["roc"]
        self.calibration = outcome.tables["calibration"]

    def plot_roc(self, ax: Axes | None = None) -> Axes:
        """Unless the curve is exact, a band shows all the places where it may run."""
        ax = _unit_square(ax, "False positive rate", "True positive rate")
        roc = self.roc
        (line,) = ax.plot(roc["fpr"], roc["tpr"], label=f"AUC {self._auc_text()}")
        if not self.exact:
            # Within a bin, either all events come first, or all the other rows do.
            above = np.repeat(roc[["fpr_low", "tpr_high"]].to_numpy(), 2, axis=0)
            below = np.repeat(roc[["fpr_high", "tpr_low"]].to_numpy(), 2, axis=0)
            x = np.concatenate([above[:-1, 0], below[:0:-1, 0]])
            y = np.concatenate([above[1:, 1], below[-2::-1, 1]])
            ax.fill(x, y, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.legend(loc="lower right")
        return ax

    def plot_calibration(self, ax: Axes | None = None) -> Axes:
        """Where a site withheld a cell, a bar spans the rates that are possible."""
        ax = _unit_square(ax, "Mean predicted probability", "Observed rate")
        bins = self.calibration
        places = bins["predicted"].fillna((bins["from"] + bins["to"]) / 2)
        (line,) = ax.plot(places, bins["observed"], "o-")
        vague = bins["observed"].isna()
        low, high = bins["observed_low"][vague], bins["observed_high"][vague]
        ax.vlines(places[vague], low, high, color=line.get_color())
        for ends in (low, high):
            ax.plot(places[vague], ends, "_", color=line.get_color(), markersize=12)
        return ax

    def _auc_text(self) -> str:
        low, high = self.auc_bounds
        if self.exact:
            return f"{self.auc:.4f}"
        # Rounded outwards, so that they still hold.
        low, high = np.floor(low * 1e4) / 1e4, np.ceil(high * 1e4) / 1e4
        return f"about {self.auc:.3f}, within [{low:.4f}, {high:.4f}]"

    def _summarise(self) -> Summary:
        figures = {
            "AUC": self._auc_text(),
            "Standard error of the AUC": self.auc_std_error,
            "Brier score": self.brier,
            "Events": self.events,
            "Expected events": self.expected,
            "Rows dropped": self.dropped,
        }
        note = "The AUC's bounds are what the binned counts allow, and no confidence interval."
        return Summary("Validation", figures, [self.calibration], [] if self.exact else [note])


def _unit_square(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    ax = axes(ax)
    ax.axline((0, 0), (1, 1), color="grey", linestyle="--", linewidth=1)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_label, ylabel=y_label, aspect="equal")
    return ax


@Procedure
def validate(
    model: object,
    data: Table,
    outcome: str | Array | None = None,
    *,
    features: Sequence[str] | None = None,
    output: str | None = None,
    bins: int | None = None,
    calibration_bins: int | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Request[Validation]:
    """The AUC, calibration and Brier score of a model on the rows of `data`.

    Args:
        model: A binomial fit, a model from `load_model`, or probabilities: a column's name or a
            lazy vector.
        outcome: A column or lazy vector of 0 and 1. By default, a fit's left side.
        features: The columns of an ONNX model's one matrix, in order. Without it, the model's
            inputs are the columns of the same names.
        output: The ONNX model's probabilities, if it has several outputs of floats.
        bins: For the ROC curve. By default it is exact where all sites are public, and otherwise
            has as many as the rows support.
        calibration_bins: Of equal width. By default 10, or fewer if a site needs it.
    """
    check_table(data)
    if not isinstance(model, Model) and (features is not None or output is not None):
        raise plan_error("`features` and `output` are for an ONNX model")
    predictor = getattr(model, "_predictor", None)
    if isinstance(predictor, Predictor):
        if getattr(model, "family", None) != "binomial":
            raise plan_error("only a binomial fit predicts probabilities that can be validated")
        scores = predictor.scores(data)
    elif isinstance(model, Model):
        scores = model_scores(model, data, features, output)
    elif isinstance(model, str | Array):
        scores = data[model] if isinstance(model, str) else model
    else:
        raise plan_error(
            "validate() takes a fit, a model from s.load_model(), or a column of probabilities, "
            f"and not a {type(model).__name__}"
        )
    if isinstance(outcome, str):
        label, events = outcome, data[outcome]
    elif isinstance(outcome, Array):
        label, events = "outcome", Expression(data, outcome).guarded(np.inf)
    elif outcome is None and isinstance(predictor, Predictor):
        label, events = predictor.outcome(data)
    else:
        raise plan_error("`outcome` must name a column of 0 and 1, or be a lazy vector of them")
    score = "score" if label == "prediction" else "prediction"
    options = {"score": score, "outcome": label, "bins": bins, "calibration_bins": calibration_bins}
    table = data[[]].assign(**{score: scores, label: events})
    return Request("validate", table, options, Validation, timeout, progress)
