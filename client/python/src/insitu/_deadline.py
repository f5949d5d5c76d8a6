"""A user's timeout, spread over the calls that serve one request."""

import math
import time

from insitu._rpc import to_seconds

# How long a call outlasts its job, so that the coordinator can say which site was late.
_GRACE_SECONDS = 5.0


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        self._is_given = timeout is not None
        self._end = time.monotonic() + to_seconds(timeout)
        # How often the request has lost the coordinator so far, and how often not by a refusal.
        self.outages = 0
        self.cuts = 0

    def job_ms(self) -> int:
        return max(1, math.ceil((self._end - time.monotonic()) * 1000)) if self._is_given else 0

    def seconds_left(self, without_timeout: float) -> float:
        return self._end - time.monotonic() if self._is_given else without_timeout

    def call_seconds(self) -> float:
        return max(0.0, self._end - time.monotonic()) + _GRACE_SECONDS
