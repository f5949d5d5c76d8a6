"""Carries a call through an outage of the coordinator, or of the way to it."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from insitu._deadline import Deadline
from insitu._errors import UnavailableError
from insitu._rpc import Channel, is_outage

# For each outage, if the caller gave no timeout. The coordinator waits as long for a site.
_DEFAULT_WAIT_SECONDS = 10.0
# A request that brings the coordinator down must not be sent for ever.
_MOST_TRIES = 10
_SHORTEST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 2.0
_PAUSE_PER_OUTAGE = 0.2

# The user's own seeded stream must not move.
_jitter = random.SystemRandom()

_Result = TypeVar("_Result")


def through_outages(channel: Channel, deadline: Deadline, call: Callable[[], _Result]) -> _Result:
    """Makes the call again whenever the coordinator is back. It must be safe to repeat."""
    while True:
        try:
            return call()
        except UnavailableError as error:
            if not is_outage(error):
                raise
            cause = str(error)
        deadline.outages += 1
        # These errors are no outages, so an enclosing call does not wait all over again.
        if deadline.outages >= _MOST_TRIES:
            raise UnavailableError(f"{cause} The request was cut off {_MOST_TRIES} times.")
        if not _comes_back(channel, deadline):
            raise UnavailableError(cause)


def _comes_back(channel: Channel, deadline: Deadline) -> bool:
    start = time.monotonic()
    end = start + deadline.seconds_left(_DEFAULT_WAIT_SECONDS)
    # A coordinator that is stopping answers, and then refuses the request again.
    shortest = _SHORTEST_PAUSE_SECONDS * 2 ** (deadline.outages - 1)
    while True:
        now = time.monotonic()
        pause = min(max(shortest, (now - start) * _PAUSE_PER_OUTAGE), _LONGEST_PAUSE_SECONDS)
        time.sleep(max(0.0, min(pause * _jitter.uniform(0.5, 1), end - now)))
        if (left := end - time.monotonic()) <= 0:
            return False
        if channel.is_back(left):
            return True
