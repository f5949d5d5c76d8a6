"""Transforms that give several columns: B-splines and polynomials."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from insitu._array import Array
from insitu._errors import plan_error

_MOST_DEGREE = 10
_MOST_KNOTS = 100


@dataclass(frozen=True, eq=False)
class Basis:
    columns: dict[str, Array]
    """By what follows the factor's label in the column's name."""


def b_splines(
    x: object,
    df: int | None = None,
    knots: Iterable[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    """As patsy's bs(). It is undefined outside the bounds."""
    values = _checked("bs", x, degree)
    if df is not None or knots is None or lower_bound is None or upper_bound is None:
        raise plan_error(
            "`bs` needs knots=[...], lower_bound= and upper_bound=, and takes no `df`, which would "
            "put them at the data's quantiles and extremes"
        )
    inner, low, high = sorted(map(float, knots)), float(lower_bound), float(upper_bound)
    if len(inner) > _MOST_KNOTS or not np.all(np.diff([-np.inf, low, *inner, high, np.inf]) > 0):
        raise plan_error(f"`bs` takes up to {_MOST_KNOTS} different knots, between finite bounds")
    at = [low] * (degree + 1) + inner + [high] * (degree + 1)
    zero_if_defined = 0.0 * np.sqrt(np.minimum(values - low, high - values))
    # De Boor's recursion. A spline that is zero everywhere has no entry.
    splines: dict[int, Any] = {}
    for i in range(degree, degree + len(inner) + 1):
        is_below = values <= high if at[i + 1] == high else values < at[i + 1]
        splines[i] = ((values >= at[i]) & is_below) + zero_if_defined
    for order in range(1, degree + 1):
        parts: dict[int, list[Any]] = {}
        for i, spline in splines.items():
            weight = (values - at[i]) / (at[i + order] - at[i])
            parts.setdefault(i - 1, []).append((1 - weight) * spline)
            parts.setdefault(i, []).append(weight * spline)
        splines = {i: functools.reduce(operator.add, each) for i, each in parts.items()}
    kept = list(splines.values())[0 if include_intercept else 1 :]
    return Basis({f"[{i}]" if len(kept) > 1 else "": each for i, each in enumerate(kept)})


def polynomials(
    pooled_sums: Callable[..., list[Array]], x: object, degree: int = 1, raw: bool = False
) -> Basis:
    """As formulaic's poly(): unless `raw`, orthonormal over the pooled rows."""
    values = _checked("poly", x, degree)
    if raw:
        return Basis({f"[{i}]": values ** (i + 1) for i in range(degree)})
    columns: dict[str, Array] = {}
    current: Any = 0.0 * values + 1.0
    previous: Any = None
    # The three-term recurrence.
    for order in range(degree + 1):
        squares = current * current
        norm, moment = pooled_sums(squares, values * squares)
        if order > 0:
            columns[f"[{order}]"] = current / np.sqrt(norm)
        following = (values - moment / norm) * current
        if previous is not None:
            following = following - norm * previous
        current, previous = following, current / norm
    return Basis(columns)


def _checked(name: str, x: object, degree: object) -> Any:
    if not isinstance(x, Array):
        raise plan_error(f"`{name}` takes a column of numbers")
    if not isinstance(degree, int | np.integer) or not 1 <= degree <= _MOST_DEGREE:
        raise plan_error(f"the degree of `{name}` must be from 1 to {_MOST_DEGREE}")
    return x
