"""One analyst's long or waiting work holds up nobody else's."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import insitu
from queue_support import ENDLESS, NEGATE, Jobs, code_of, program_of, wait_for_endless_runs
from support import identity_of, raw_channel, wait_until, write_sites
from worker_files import runtime_pids

# Several partitions, so that a pass needs the site's threads.
MANY = np.arange(200_000.0)
FEW = np.arange(20.0)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fairness")
    sites = write_sites(
        folder, "few", dict.fromkeys(["east", "north"], pd.DataFrame({"x": FEW})), ".parquet"
    )
    many = write_sites(folder, "many", {"east": pd.DataFrame({"x": MANY})}, ".parquet")
    return sites | {"east": sites["east"] | many["east"]}


@pytest.fixture
def cluster(files):
    with insitu.local_cluster(
        files, policy={"allow": ["models"]}, threads=1, model_timeout_seconds=3600
    ) as it:
        yield it


@contextlib.contextmanager
def endless_jobs(cluster, dataset, count):
    """Ann's jobs at east, which closing her session cancels."""
    with ThreadPoolExecutor(count) as threads, cluster.connect("ann") as ann:
        total = ann.load_model(ENDLESS)(ann.table(dataset, sites=["east"])["x"], row_by_row=True)
        yield [threads.submit(total.sum().compute) for _ in range(count)]


def test_jobs_that_wait_for_a_site_hold_up_no_other_analyst(cluster):
    ann, bob = cluster.connect("ann"), cluster.connect("bob")
    program = program_of(ann.table("few")["x"].sum())
    cluster.workers["north"].kill()
    with raw_channel(cluster.address, identity_of(cluster, "ann")) as channel:
        jobs = Jobs(channel)
        for number in range(100):
            assert code_of(jobs.submit(program, number)) is None
        assert bob.table("few", sites=["east"])["x"].sum().compute(timeout=120) == FEW.sum()
        cluster.workers["north"].restart()
        assert {code_of(jobs.outcome(number)) for number in range(100)} == {None}


def test_endless_stages_hold_up_no_other_analyst_and_end_when_cancelled(cluster):
    east, bob = cluster.workers["east"], cluster.connect("bob")
    with endless_jobs(cluster, "few", 10) as jobs:
        busy = wait_for_endless_runs(east, 8)
        x = bob.table("few", sites=["east"])["x"]
        assert x.sum().compute(timeout=120) == FEW.sum()
        assert not any(job.done() for job in jobs)
    wait_until(lambda: not busy & set(runtime_pids(east)))
    ann = cluster.connect("ann")
    assert ann.table("few", sites=["east"])["x"].sum().compute(timeout=120) == FEW.sum()


def test_endless_partitions_hold_up_no_other_pass(cluster):
    east, bob = cluster.workers["east"], cluster.connect("bob")
    spread = np.sqrt(bob.table("many")["x"]).var()
    calm = spread.compute()
    assert calm == pytest.approx(np.sqrt(MANY).var(), rel=1e-12)
    with endless_jobs(cluster, "many", 1) as (job,):
        wait_for_endless_runs(east, 1)
        assert spread.compute(timeout=120) == calm
        assert not job.done()


def test_endless_tasks_hold_up_no_other_analyst_on_the_pool():
    with (
        insitu.local_cluster({}, pool=1, threads=1, model_timeout_seconds=3600) as cluster,
        ThreadPoolExecutor(1) as threads,
        cluster.connect("ann") as ann,
    ):
        endless = ann.load_model(ENDLESS)(ann.scatter(MANY), row_by_row=True)
        job = threads.submit(endless.sum().compute)
        wait_for_endless_runs(cluster.workers["pool-0"], 1)
        bob = cluster.connect("bob")
        assert bob.scatter(MANY).sum().compute(timeout=120) == MANY.sum()
        assert list(bob.last_run.pool) == ["pool-0"]
        assert not job.done()


def test_endless_calls_hold_up_no_other_analysts_call(cluster):
    east = cluster.workers["east"]
    with ThreadPoolExecutor(10) as threads, east.connect("ann") as ann, east.connect("bob") as bob:
        ann.load_model("endless", ENDLESS)
        calls = [threads.submit(ann.run_model, "endless", {"x": FEW}) for _ in range(10)]
        wait_for_endless_runs(east, 8)
        bob.load_model("negate", NEGATE)
        assert bob.run_model("negate", {"x": FEW}, timeout=120)[0].tolist() == (-FEW).tolist()
        assert not any(call.done() for call in calls)
