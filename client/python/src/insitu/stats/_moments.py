"""The pooled moments of center() and scale(), which are computed before the procedure runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from insitu._array import Array
from insitu._errors import DataError
from insitu._graph import constant
from insitu._source import located

# In a dry run, the plans of the moments that would have been computed.
_plans: ContextVar[list[str] | None] = ContextVar("plans", default=None)


@contextlib.contextmanager
def only_planned() -> Iterator[list[str]]:
    """Meanwhile no moment is computed, and the list gets the text of each one's plan."""
    plans: list[str] = []
    token = _plans.set(plans)
    try:
        yield plans
    finally:
        _plans.reset(token)


class Moments:
    """Each becomes a parameter, so that no stage to approve depends on the data."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._count = 0
        # The one that is being evaluated, for errors.
        self.factor = ""

    def pool(self, *moments: Array) -> list[Array]:
        stacked: Array = np.stack(moments)  # type: ignore[assignment]
        if (plans := _plans.get()) is not None:
            plans.append(stacked.explain())
            numbers = np.ones(len(moments))
        else:
            numbers = stacked.compute(self._timeout)
        if not np.isfinite(numbers).all():
            raise DataError(
                located(
                    f"`{self.factor}` has no finite pooled moments: its column is undefined or "
                    "infinite in some row, or missing in all"
                )
            )
        parameters = []
        for number in numbers:
            self._count += 1
            declared = constant(np.float64(number))
            declared.parameter = f"moment {self._count} of the formula"
            parameters.append(Array(stacked._coordinator, declared))
        return parameters
