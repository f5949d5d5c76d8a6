"""Reads Python's, NumPy's and pandas' dates and durations as operands."""

import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insitu._errors import plan_error

_TIME_TYPES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def is_time(value: object) -> bool:
    return isinstance(value, _TIME_TYPES) or (
        type(value) is np.ndarray and value.dtype.kind in "Mm"
    )


def to_numbers(time: Any) -> tuple[str, NDArray[np.float64]]:
    """The op that makes this time, and its input: days or microseconds, with NaN for missing."""
    if isinstance(time, datetime.datetime):
        if time != time:
            return "time.timestamp", np.array(np.nan)
        if time.tzinfo is not None:
            time = time.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    if isinstance(time, datetime.date):
        time = np.datetime64(time)
    elif isinstance(time, datetime.timedelta):
        time = np.timedelta64(time)
    array = np.asarray(time)
    unit = np.datetime_data(array.dtype)[0]
    if array.dtype.kind == "m":
        if unit in ("Y", "M", "generic"):
            raise plan_error("a duration needs a unit of fixed length: weeks, days or less")
        op, counted = "time.duration", array.astype("timedelta64[us]")
    elif unit in ("Y", "M", "W", "D"):
        op, counted = "time.date", array.astype("datetime64[D]")
    else:
        op, counted = "time.timestamp", array.astype("datetime64[us]")
    return op, np.where(np.isnat(counted), np.nan, counted.astype(np.int64))
