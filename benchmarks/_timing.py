"""Times contenders in turns, which spreads the machine's noise over all of them."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

# OpenBLAS's threads spin for a while after a call, and would take the next contender's cores.
SETTLE_SECONDS = 0.25

# Does the work once, and gives the seconds that it took and its result.
Contender = Callable[[], tuple[float, Any]]


def timed(work: Callable[[], Any]) -> Contender:
    def run() -> tuple[float, Any]:
        start = time.perf_counter()
        result = work()
        return time.perf_counter() - start, result

    return run


def in_a_loop(contender: Contender, steps: int) -> Contender:
    """For work so short that it is only ever done many times in a row. Gives the median."""

    def run() -> tuple[float, Any]:
        runs = [contender() for _ in range(steps)]
        return statistics.median(seconds for seconds, _ in runs), runs[-1][1]

    return run


def take_turns(contenders: Mapping[str, Contender], turns: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(turns):
        for name, run in contenders.items():
            time.sleep(SETTLE_SECONDS)
            times[name].append(run()[0])
    return times


def fastest(contenders: Mapping[str, Contender], turns: int = 3) -> str:
    times = take_turns(contenders, turns)
    return min(times, key=lambda name: statistics.median(times[name]))


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f}"


def compare(
    contenders: Mapping[str, Contender], turns: int, check: Callable[[Any], None] | None = None
) -> dict[str, float]:
    """Prints each one's times, and gives the median seconds of the warm runs.

    The first run of each is kept apart as the cold one. `check` gets its result, unless that is
    None, before any other run.
    """
    cold = {}
    for name, run in contenders.items():
        cold[name], result = run()
        if check is not None and result is not None:
            check(result)
    times = take_turns(contenders, turns)
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    width = max(map(len, contenders))
    for name, samples in times.items():
        print(
            f"  {name:<{width}}  {milliseconds(medians[name]):>6} ms ({milliseconds(min(samples))} "
            f"to {milliseconds(max(samples))}, {turns} turns); first {milliseconds(cold[name])} ms",
            flush=True,
        )
    return medians
