"""Carries a call through an outage of the coordinator, or of the way to it."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from insitu._deadline import Deadline
from insitu._errors import UnavailableError
from insitu._rpc import Channel, is_outage, is_stopping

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


def through_outages(
    channel: Channel,
    deadline: Deadline,
    call: Callable[[], _Result],
    most_tries: float | None = None,
) -> _Result:
    """Makes the call again whenever the coordinator is back. It must be safe to repeat."""
    most_tries = most_tries or _MOST_TRIES
    while True:
        try:
            return call()
        except UnavailableError as error:
            if not is_outage(error):
                raise
            cause, was_refused = str(error), is_stopping(error)
        deadline.outages += 1
        deadline.cuts += not was_refused
        # These errors are no outages, so an enclosing call does not wait all over again.
        if deadline.cuts >= most_tries:
            raise UnavailableError(f"{cause} The request was cut off {most_tries} times.")
        if not _comes_back(channel, deadline):
            raise UnavailableError(cause)


def _comes_back(channel: Channel, deadline: Deadline) -> bool:
    start = time.monotonic()
    end = start + deadline.seconds_left(_DEFAULT_WAIT_SECONDS)
    # A coordinator that is stopping answers, and then refuses the request again.
    shortest = _SHORTEST_PAUSE_SECONDS * 2 ** min(deadline.outages - 1, _MOST_TRIES)
    while True:
        now = time.monotonic()
        pause = min(max(shortest, (now - start) * _PAUSE_PER_OUTAGE), _LONGEST_PAUSE_SECONDS)
        time.sleep(max(0.0, min(pause * _jitter.uniform(0.5, 1), end - now)))
        if (left := end - time.monotonic()) <= 0:
            return False
        if channel.is_back(left):
            return True
