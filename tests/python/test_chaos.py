"""Long fits give the bits of a calm run while real daemons are killed, stopped and cut off."""

import collections
import functools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import insitu
from consortium import ANY_PORT, Consortium, restart
from proxies import ConnectProxy
from support import PUBLIC, split, write_sites

STEPS = 200
TIMEOUT = 120
CENTRES = np.linspace(0, 0.05, 24)[:, None]
# Other values give other schedules.
SEED = os.environ.get("INSITU_CHAOS_SEED", "0")


@pytest.fixture(scope="module")
def rows():
    generator = np.random.default_rng(11)
    frame = pd.DataFrame({"u": generator.random(9000), "v": generator.normal(size=9000)})
    frame["y"] = (generator.random(9000) < 1 / (1 + np.exp(frame["v"] - frame["u"]))) * 1.0
    return frame


def descend(X, y, compute):
    w = np.zeros(2)
    for _ in range(STEPS):
        w = w - 1e-4 * compute(X.T @ (1 / (1 + np.exp(-(X @ w))) - y))
    return w


def loop(table):
    X, y = table[["u", "v"]].to_array(), table["y"]
    return descend(X, y, lambda gradient: gradient.compute(timeout=TIMEOUT))


def procedure(table):
    fit = insitu.stats.kmeans(
        table, len(CENTRES), ["u"], init=CENTRES, max_iter=STEPS, tol=0, timeout=TIMEOUT
    )
    assert fit.n_iter == STEPS
    return fit.centers.to_numpy()[:, 0]


def with_numpy(fit, rows):
    if fit is loop:
        return descend(rows[["u", "v"]].to_numpy(), rows["y"].to_numpy(), lambda value: value)
    u, centres = rows["u"].to_numpy(), CENTRES[:, 0]
    for _ in range(STEPS):
        nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, u)
        centres = np.bincount(nearest, u) / np.bincount(nearest)
    return centres


class Study:
    """The coordinator dials south. East and north dial it, through the proxy."""

    def __init__(self, net, proxy, files):
        self.net, self.proxy = net, proxy
        south = net.start_worker("south", files["south"], policy=PUBLIC, listen=ANY_PORT)
        net.start_coordinator({"east": "dials_in", "north": "dials_in", "south": south.address})
        self.workers = [south] + [
            net.start_worker(name, files[name], policy=PUBLIC, proxy=proxy.url())
            for name in ("east", "north")
        ]
        self._audit = Path(south.config_path).parent
        self.calm = functools.cache(self._calm)

    def run(self, fit, masks):
        address, identity = self.net.coordinator.address, self.net.identity()
        with insitu.connect(address, identity=identity, secure_aggregation=masks) as session:
            result = fit(session.table("rows"))
            assert session.last_run.secure_aggregation == masks
            assert len(session.last_run.sites) == len(self.workers)
            return result

    def progress(self):
        """Grows with each stage, so that faults keep pace with a fit on any machine."""
        return sum(file.stat().st_size for file in self._audit.rglob("*.jsonl"))

    def _calm(self, fit, masks):
        """The result, and how much progress it takes."""
        before = self.progress()
        return self.run(fit, masks), self.progress() - before

    def strike(self, fault, chance):
        action, _, target = fault.partition(" ")
        daemon = self.net.coordinator if target == "coordinator" else chance.choice(self.workers)
        if action == "kill":
            restart(daemon)
        elif action == "cut":
            self.proxy.cut()
        else:
            os.kill(daemon.pid, signal.SIGSTOP)
            try:
                time.sleep(chance.uniform(0.01, 0.1))
            finally:
                os.kill(daemon.pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def study(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chaos")
    files = write_sites(folder, "rows", split(rows, {"east": 2000, "north": 3000, "south": None}))
    with ConnectProxy() as proxy, Consortium(folder) as net:
        yield Study(net, proxy, files)


@pytest.mark.filterwarnings("ignore:k-means has not converged")
@pytest.mark.parametrize("masks", [False, True], ids=["plain", "masked"])
@pytest.mark.parametrize("fit", [loop, procedure])
@pytest.mark.parametrize("victim", ["worker", "coordinator"])
def test_a_fit_among_faults_has_the_bits_of_a_calm_one(study, rows, victim, fit, masks):
    calm, length = study.calm(fit, masks)
    np.testing.assert_allclose(calm, with_numpy(fit, rows), rtol=1e-9)
    assert length > 0

    chance = random.Random(f"{SEED} {victim} {fit.__name__} {masks}")
    planned = [f"kill {victim}", f"stop {victim}", "cut links"] * 3
    planned += ["kill worker"] * 2
    chance.shuffle(planned)
    struck = collections.Counter()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(study.run, fit, masks)
        for fault in planned:
            due = study.progress() + chance.uniform(0.01, 0.08) * length
            while study.progress() < due and not result.done():
                time.sleep(0.001)
            if not result.done():
                study.strike(fault, chance)
                struck[fault] += 1
        assert result.result().tobytes() == calm.tobytes()
    assert struck.keys() == set(planned)
    assert struck.total() >= len(planned) - 2
