"""What `array.dt` offers."""

import numpy as np

from insitu._array import Array, apply


class Calendar:
    """Numbers from dates and durations, as pandas' `dt`. A missing one gives NaN."""

    def __init__(self, times: Array) -> None:
        self._times = times

    @property
    def year(self) -> Array:
        return apply("time.year", self._times)

    @property
    def month(self) -> Array:
        return apply("time.month", self._times)

    @property
    def day(self) -> Array:
        return apply("time.day", self._times)

    @property
    def days(self) -> Array:
        """A duration's whole days, rounded down."""
        return self._times // np.timedelta64(1, "D")

    def total_seconds(self) -> Array:
        return self._times / np.timedelta64(1, "s")
