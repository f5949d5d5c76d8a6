"""A study with a planted fault, for the debugger's tests."""

import contextlib
import inspect
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from support import quiet_numpy, split, wait_until, write_sites

LENGTHS = {"east": 40, "north": 50, "south": 60}


def make_doses():
    """By site. Five of south's doses are negative."""
    random = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"age": random.uniform(20, 80, 150), "dose": random.uniform(1.5, 9, 150), "ward": "eye"}
    )
    frame.loc[[95, 101, 117, 130, 149], "dose"] *= -1
    return split(frame, LENGTHS)


DOSES = make_doses()
POOLED = pd.concat(DOSES.values(), ignore_index=True)


def write_doses(folder):
    return write_sites(folder, "doses", DOSES, ".parquet")


def here():
    caller = inspect.currentframe().f_back
    return f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"


def study(session):
    """Its mean is NaN. `lines` has the line of each value."""
    lines = SimpleNamespace()
    table, lines.table = session.table("doses"), here()
    age, lines.age = table["age"], here()
    scaled, lines.scaled = np.sqrt(age) / 10, here()
    dose, lines.dose = table["dose"], here()
    logged, lines.logged = np.log(dose), here()
    score, lines.score = scaled + logged, here()
    mean, lines.mean = score.mean(), here()
    return SimpleNamespace(**locals())


def statistics_of(values, *, extremes=False):
    """What an inspection should give, by NumPy."""
    values = np.asarray(values, dtype=float)
    finite = values[np.isfinite(values)]
    with quiet_numpy():
        return {
            "count": values.size,
            "nan": np.isnan(values).sum(),
            "inf": np.isinf(values).sum(),
            "negative": (finite < 0).sum(),
            "zero": (values == 0).sum(),
            "mean": finite.mean(),
            "std": finite.std(),
            **({"min": finite.min(), "max": finite.max()} if extremes else {}),
        }


@contextlib.contextmanager
def waiting(cluster, compute):
    """Runs `compute(session)` on a thread until it pauses. Gives the pause, and its future."""
    with ThreadPoolExecutor(1) as thread, cluster.connect() as session:
        wait_until(lambda: not session.paused_jobs())
        future = thread.submit(compute, session)
        wait_until(lambda: future.done() or session.paused_jobs())
        assert not future.done(), future.result()
        yield session.paused_jobs()[0], future
