"""A consortium whose coordinator's database the tests look into, and a fit that takes a while."""

import contextlib
import functools
import os
import signal
import sqlite3
import time
from pathlib import Path

import numpy as np
import pandas as pd

import insitu
from consortium import Consortium
from support import PUBLIC, split, wait_until, write_sites

STEPS = 200
ROWS = pd.DataFrame({"u": np.random.default_rng(11).random(9000)})
CENTRES = np.linspace(0, 0.05, 24)[:, None]
FIT = {"k": len(CENTRES), "columns": ["u"], "init": CENTRES, "max_iter": STEPS, "tol": 0}


@functools.cache
def centres_by_numpy():
    u, centres = ROWS["u"].to_numpy(), CENTRES[:, 0]
    for _ in range(STEPS):
        nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, u)
        centres = np.bincount(nearest, u) / np.bincount(nearest)
    return centres


class Study(Consortium):
    """East and north dial in with `rows`. North alone has `local`."""

    def start(self, policy=PUBLIC, **keys):
        files = write_sites(self.folder, "rows", split(ROWS, {"east": 4000, "north": None}))
        files["north"]["local"] = files["north"]["rows"]
        self.start_coordinator(dict.fromkeys(files, "dials_in"), **keys)
        self.east, self.north = (
            self.start_worker(name, datasets, policy=policy) for name, datasets in files.items()
        )
        self.wait_until_online(*files)
        self.table = self.session.table("rows")
        return self

    def connect(self, analyst="analyst"):
        identity = self.identity(analyst)
        return self.enter_context(insitu.connect(self.coordinator.address, identity=identity))

    def flags(self, analyst="analyst"):
        return ["--coordinator", self.coordinator.address, "--identity", self.identity(analyst)]

    @property
    def state(self):
        return Path(f"{self.coordinator.config_path}.state")

    def query(self, statement):
        with (
            contextlib.closing(sqlite3.connect(self.state / "coordinator.db")) as database,
            database,
        ):
            return database.execute(statement).fetchall()

    def steps_on_disk(self):
        return self.query("SELECT count(*) FROM steps")[0][0]

    def stages_at_east(self):
        logs = Path(f"{self.east.config_path}.state").rglob("*.jsonl")
        return sum(path.read_text().count('"call":"RunStage"') for path in logs)

    def let_run(self, steps):
        """Lets a fit for which north is frozen get that far, in short bursts."""

        def burst():
            os.kill(self.north.pid, signal.SIGCONT)
            time.sleep(0.005)
            os.kill(self.north.pid, signal.SIGSTOP)
            return self.steps_on_disk() >= steps

        wait_until(burst)
