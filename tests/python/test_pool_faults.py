"""Pool workers die, hang, join and leave, and jobs give the bits of a calm run."""

import contextlib
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import insitu
from certificates import InsituCa, put
from consortium import Daemons
from support import PUBLIC, cpu_seconds, is_running, lift, wait_until, write_sites

STEPS = 50
NAMES = ["pool-0", "pool-1", "pool-2"]
RANDOM = np.random.default_rng(5)
X = RANDOM.normal(size=(16_000, 12))
Y = (X @ RANDOM.normal(size=12) + RANDOM.logistic(size=len(X)) > 0).astype(np.float64)


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    frames = {"gate": pd.DataFrame({"one": np.ones(16)})}
    sites = write_sites(tmp_path_factory.mktemp("gate"), "ones", frames)
    options = {"policy": PUBLIC, "pool": len(NAMES), "threads": 1, "pool_threshold_kb": 0}
    with insitu.local_cluster(sites, **options) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Starts each test with the same three workers."""
    yield shared_cluster
    for name, worker in shared_cluster.workers.items():
        if name in NAMES and not is_running(worker.pid):
            worker.restart()
        elif name not in [*NAMES, "gate"]:
            worker.kill()


@pytest.fixture
def session(cluster):
    with cluster.connect() as session:
        wait_until(lambda: online(session) == NAMES)
        yield session


def online(session):
    return [worker.name for worker in session.pool_workers()]


@contextlib.contextmanager
def stopped(worker):
    os.kill(worker.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        if is_running(worker.pid):
            os.kill(worker.pid, signal.SIGCONT)


def step(x, y, w):
    return w - x.T @ (1 / (1 + np.exp(-(x @ w))) - y) / len(X)


def loop(session, halfway=lambda: None):
    """One job for each step. Returns the weights, and who worked in the second half."""
    x, y, w, workers = session.scatter(X), session.scatter(Y), np.zeros(X.shape[1]), set()
    for number in range(STEPS):
        if number == STEPS // 2:
            halfway()
            workers.clear()
        w = step(x, y, w).compute()
        workers |= {name for name, work in session.last_run.pool.items() if work.partitions}
    return w, workers


def unrolled(session):
    """One job for all steps. It cannot pass the middle one without the site `gate`."""
    x, y, w = session.scatter(X), session.scatter(Y), np.zeros(X.shape[1])
    for number in range(STEPS):
        if number == STEPS // 2:
            w = w + 0 * (session.table("ones")["one"] * w[0]).sum()
        w = step(x, y, w)
    return w


@pytest.fixture(scope="module")
def calm(shared_cluster):
    with shared_cluster.connect() as session:
        weights, _ = loop(session)
    expected = np.zeros(X.shape[1])
    for _ in range(STEPS):
        expected = step(X, Y, expected)
    np.testing.assert_allclose(weights, expected, rtol=1e-10)
    return weights.tobytes()


def test_a_loop_outlives_a_killed_worker(calm, cluster, session):
    weights, workers = loop(session, cluster.workers["pool-1"].kill)
    assert weights.tobytes() == calm
    assert workers == {"pool-0", "pool-2"}


def test_a_loop_uses_a_worker_that_joins(calm, cluster, session):
    weights, workers = loop(session, lambda: cluster.add_pool_worker("late", threads=2))
    assert weights.tobytes() == calm
    assert "late" in workers


def test_a_loop_goes_on_without_a_worker_that_hangs(calm, cluster, session):
    with contextlib.ExitStack() as stack:
        weights, workers = loop(
            session, lambda: stack.enter_context(stopped(cluster.workers["pool-1"]))
        )
    assert weights.tobytes() == calm
    assert workers == {"pool-0", "pool-2"}
    x = session.scatter(X)
    wait_until(lambda: x.sum().compute() and "pool-1" in session.last_run.pool)


@pytest.mark.parametrize("event", ["kill", "drain", "join"])
def test_one_job_of_many_steps_outlasts_a_change_in_the_pool(calm, cluster, session, event):
    victim = cluster.workers["pool-1"]
    victim.restart()  # So that it holds nothing until the job is under way.
    program = unrolled(session)
    program.explain()  # Needs the site.
    with ThreadPoolExecutor() as threads, cluster.connect() as watcher:
        with stopped(cluster.workers["gate"]):
            job = threads.submit(program.compute)
            wait_until(
                lambda: any(w.name == "pool-1" and w.memory_bytes for w in watcher.pool_workers())
            )
            if event == "join":
                cluster.add_pool_worker("joiner")
            else:
                getattr(victim, event)()
            assert not job.done()
        assert job.result().tobytes() == calm
    work = session.last_run.pool
    assert work["joiner" if event == "join" else "pool-1"].partitions > 0
    assert sum(w.partition_bytes_sent for w in work.values()) > X.nbytes + Y.nbytes


def test_a_lost_partition_is_computed_again_from_its_lineage(cluster, session):
    x = session.scatter(X)
    # Only the last of these is still held.
    kept = np.tanh((x[x[:, 0] > 0] * 3).persist()).persist()
    before = kept.compute()
    np.testing.assert_allclose(before, np.tanh(X[X[:, 0] > 0] * 3), rtol=1e-14)
    cluster.workers["pool-0"].kill()
    cluster.workers["pool-2"].kill()
    assert kept.compute().tobytes() == before.tobytes()
    assert session.last_run.pool["pool-1"].recomputed > 0
    kept.sum().compute()
    assert session.last_run.pool["pool-1"].recomputed == 0


def test_a_write_outlives_a_worker_that_dies_with_tasks(cluster, session, tmp_path):
    victim = cluster.workers["pool-2"]
    with ThreadPoolExecutor() as threads, stopped(victim):
        job = threads.submit(session.scatter(X).write_parquet, tmp_path / "out")
        wait_until(lambda: job.done() or any(tmp_path.rglob("*.parquet")))
        victim.kill()
        assert job.result() == len(X)
    assert pd.read_parquet(tmp_path / "out").to_numpy().tobytes() == X.tobytes()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_write_begins_without_a_worker_that_hangs_and_leaves_nothing(cluster, session, tmp_path):
    x = session.scatter(X)
    with stopped(cluster.workers["pool-0"]):
        assert x.write_parquet(tmp_path / "out", overwrite=True, timeout=60) == len(X)
    wait_until(lambda: x.sum().compute() and "pool-0" in session.last_run.pool)
    wait_until(lambda: os.listdir(tmp_path) == ["out"])
    assert pd.read_parquet(tmp_path / "out").to_numpy().tobytes() == X.tobytes()


@pytest.mark.parametrize("can_read", [False, True])
def test_files_go_to_the_workers_whose_roots_have_them(cluster, session, tmp_path, can_read):
    # It is the first by name, so it is asked first.
    cluster.add_pool_worker(f"narrow-{can_read}", roots=[str(tmp_path)] if can_read else [])
    x = session.scatter(X)
    assert x.write_parquet(tmp_path / "out") == len(X)
    assert session.read_parquet(tmp_path / "out").compute().to_numpy().tobytes() == X.tobytes()
    with pytest.raises(insitu.DataError, match="exists"):
        x.write_parquet(tmp_path / "out")
    assert os.listdir(tmp_path) == ["out"]


def test_a_coordinator_that_stops_takes_back_its_write(tmp_path):
    with (
        insitu.local_cluster({}, pool=1, threads=1, pool_roots=[tmp_path]) as cluster,
        cluster.connect() as session,
        ThreadPoolExecutor() as threads,
    ):
        job = threads.submit(session.random((10**9, 2), seed=1).write_parquet, "out", timeout=60)
        wait_until(lambda: job.done() or os.listdir(tmp_path))
        os.kill(cluster._coordinator.pid, signal.SIGINT)
        assert isinstance(job.exception(), insitu.Error)
        wait_until(lambda: not os.listdir(tmp_path))


def test_the_list_of_workers_shows_that_memory_was_freed(cluster, session):
    def held():
        return sum(worker.memory_bytes for worker in session.pool_workers())

    with cluster.connect() as other:
        kept = other.random((len(X), 500), seed=1).persist()
        size = 8 * kept.shape[0] * kept.shape[1]
        assert held() >= size
    # The workers still cache what earlier tests have read from files.
    wait_until(lambda: held() < size / 4)


def test_with_no_worker_left_a_job_says_so_or_waits_for_one(cluster, session):
    total = (session.scatter(X) + 1).persist().sum()
    before = total.compute()
    for name in NAMES:
        cluster.workers[name].kill()
    with pytest.raises(insitu.UnavailableError, match=r"faults.py:\d+: the pool has no workers"):
        total.compute(timeout=1)
    with ThreadPoolExecutor() as threads:
        job = threads.submit(total.compute, timeout=120)
        cluster.workers["pool-0"].restart()
        assert job.result() == before


def test_a_task_that_kills_three_workers_fails_the_job_by_name(cluster, session):
    cluster.add_pool_worker("spare")
    alive = {name: cluster.workers[name] for name in online(session)}
    # One partition, and many seconds of work.
    x, weights = session.scatter(np.ones((16, 2000))), lift(session, np.eye(2000))
    for _ in range(3000):
        x = np.tanh(x @ weights)
    limits = {name: cpu_seconds(worker.pid) + 0.5 for name, worker in alive.items()}

    def kill_the_busy():
        """As a limit on CPU time would."""
        for name in [name for name in alive if cpu_seconds(alive[name].pid) > limits[name]]:
            alive.pop(name).kill()
        return job.done()

    with ThreadPoolExecutor() as threads:
        job = threads.submit(x.sum().compute, timeout=120)
        wait_until(kill_the_busy, seconds=130)
    with pytest.raises(insitu.DataError, match=r"faults.py:\d+: partition 0 was running") as caught:
        job.result()
    named = re.search(r"lost \((.*?)\)", str(caught.value))[1].split(", ")
    assert sorted(named) == sorted(set(limits) - set(alive))
    assert len(named) == 3
    assert session.scatter(np.ones(100)).sum().compute() == 100
    assert list(session.last_run.pool) == list(alive)


def test_workers_may_share_a_certificate_and_leave_when_it_is_revoked(tmp_path):
    ca = InsituCa(tmp_path / "ca")
    own, shared = ca.issue("hub", "coordinator"), ca.issue("farm", "pool")
    with Daemons(tmp_path) as daemons:
        hub = daemons.coordinator(identity=own, sites={})
        for name, identity in {"a": shared, "b": shared, "c": ca.issue("c", "pool")}.items():
            daemons.worker(name, identity=identity, coordinator=hub.address, pool={"memory_mb": 64})
        with insitu.connect(hub.address, identity=ca.issue("ann", "analyst")) as session:
            wait_until(lambda: online(session) == ["a", "b", "c"])
            put(ca.revoke(shared), own / "crl.pem")
            wait_until(lambda: online(session) == ["c"])
            assert re.search("the pool has lost a: .*revoked", hub.log())
