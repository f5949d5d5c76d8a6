"""What the SDK does when it loses its coordinator."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import insitu
from consortium import restart
from insitu import _connection, _jobs, _outages
from insitu._rpc import Channel
from proxies import PortForwarder
from queue_support import frozen
from support import PUBLIC, wait_until

WATCH = ("Watch", None)
PING_OPTIONS = ("keepalive_time_ms", "timeout_ms")


@pytest.fixture(params=[True, False], ids=["tls", "plaintext"])
def cluster(request, visit_files):
    sites = {"north": visit_files["north"]}
    with insitu.local_cluster(sites, policy=PUBLIC, tls=request.param) as cluster:
        yield cluster


@pytest.fixture
def ages(visits):
    return visits[visits["site"] == "north"]["age"].to_numpy()


@pytest.fixture
def probes(monkeypatch):
    """What each look for the coordinator has found."""
    found, is_back = [], Channel.is_back

    def spy(self, seconds):
        found.append(is_back(self, seconds))
        return found[-1]

    monkeypatch.setattr(Channel, "is_back", spy)
    return found


@pytest.fixture
def watching(monkeypatch):
    """Is set whenever a Watch has heard of its job."""
    event, stream = threading.Event(), Channel.stream

    def spy(self, method, *rest):
        for reply in stream(self, method, *rest):
            if method == "Watch":
                event.set()
            yield reply

    monkeypatch.setattr(_jobs, "_SUBMIT_WAIT_MS", 1)
    monkeypatch.setattr(Channel, "stream", spy)
    return event


def test_calls_wait_for_a_coordinator_that_comes_back(cluster, ages, probes):
    session = cluster.connect()
    age = session.table("visits")["age"]
    cluster._coordinator.kill()
    with ThreadPoolExecutor(3) as pool:
        total = pool.submit(age.sum().compute, timeout=60)
        dtype = pool.submit(lambda: age.mean().dtype)
        workers = pool.submit(session.pool_workers)
        wait_until(lambda: len(probes) > 5)
        restart(cluster._coordinator)
        assert (total.result(), dtype.result(), workers.result()) == (ages.sum(), np.float64, [])


def test_a_running_job_and_its_upload_outlast_several_restarts(cluster, ages, calls, watching):
    weights = np.arange(300_000)
    total = (cluster.connect().table("visits")["age"].sum() * weights).sum()
    cluster.workers["north"].kill()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(total.compute, timeout=60)
        for _ in range(3):
            assert watching.wait(60)
            watching.clear()
            restart(cluster._coordinator)
        cluster.workers["north"].restart()
        assert result.result() == ages.sum() * weights.sum()
    assert calls.count(("Upload", None)) == 4


def test_a_client_that_is_cut_off_rejoins_its_job(cluster, ages, calls, watching):
    identity = cluster._analyst_identity("analyst")
    with (
        PortForwarder(cluster.address) as way,
        insitu.connect(way.address, identity=identity) as session,
        ThreadPoolExecutor(1) as pool,
    ):
        cluster.workers["north"].kill()
        result = pool.submit(session.table("visits")["age"].sum().compute, timeout=60)
        assert watching.wait(60)
        way.cut()
        wait_until(lambda: calls.count(WATCH) == 2 or result.done())
        cluster.workers["north"].restart()
        assert result.result() == ages.sum()
    assert {request.job for method, request in calls if method == "Submit"} == {"1"}
    assert "Cancel" not in dict(calls)


def test_a_coordinator_that_stays_away_is_named_at_the_timeout(cluster, probes):
    total = cluster.connect().table("visits")["age"].sum()
    cluster._coordinator.kill()
    with pytest.raises(
        insitu.UnavailableError, match=f"reach the coordinator at {cluster.address}"
    ):
        total.compute(timeout=0.5)
    assert not any(probes)


def test_a_job_that_keeps_losing_the_coordinator_is_given_up(cluster, calls, monkeypatch):
    monkeypatch.setattr(_outages, "_MOST_TRIES", 2)
    monkeypatch.setattr(_jobs, "_SUBMIT_WAIT_MS", 1)
    total = cluster.connect().table("visits")["age"].sum()
    cluster.workers["north"].kill()

    def die_instead(*arguments):
        cluster._coordinator.kill()
        try:
            return watch(*arguments)
        finally:
            restart(cluster._coordinator)

    watch = _jobs.Jobs._watch
    monkeypatch.setattr(_jobs.Jobs, "_watch", die_instead)
    with pytest.raises(insitu.UnavailableError, match="cut off 2 times"):
        total.compute(timeout=60)
    assert [method for method, _ in calls].count("Submit") == 2


def test_a_write_is_not_submitted_again(tmp_path, calls):
    with insitu.local_cluster({}, pool=1, pool_roots=[tmp_path]) as cluster:
        rows = cluster.connect().random((10, 2), seed=1)
        cluster._coordinator.kill()
        with pytest.raises(insitu.UnavailableError, match="reach the coordinator"):
            rows.write_parquet("out", timeout=60)
    assert [method for method, _ in calls].count("Submit") == 1


def test_a_write_that_a_new_coordinator_does_not_know_is_not_repeated(tmp_path, calls, monkeypatch):
    def restart_first(*arguments):
        restart(cluster._coordinator)
        wait_until(lambda: session._coordinator.channel.is_back(1))
        return watch(*arguments)

    watch = _jobs.Jobs._watch
    monkeypatch.setattr(_jobs.Jobs, "_watch", restart_first)
    monkeypatch.setattr(_jobs, "_SUBMIT_WAIT_MS", 0)
    with insitu.local_cluster({}, pool=1, pool_roots=[tmp_path]) as cluster:
        session = cluster.connect()
        with (
            frozen(cluster.workers["pool-0"].pid),
            pytest.raises(insitu.UnavailableError, match="Look at the folder"),
        ):
            session.random((10, 2), seed=1).write_parquet("out", timeout=60)
    assert [method for method, _ in calls].count("Submit") == 1


def test_pings_find_a_coordinator_that_went_silent(visit_files, ages, calls, watching, monkeypatch):
    hasty = {name: 1000 for name, _ in _connection._OPTIONS if name.endswith(PING_OPTIONS)}
    monkeypatch.setattr(
        _connection, "_OPTIONS", tuple((dict(_connection._OPTIONS) | hasty).items())
    )
    with (
        insitu.local_cluster({"north": visit_files["north"]}, tls=False) as cluster,
        PortForwarder(cluster.address) as way,
        insitu.connect(way.address) as session,
        ThreadPoolExecutor(1) as pool,
    ):
        north = cluster.workers["north"].pid
        os.kill(north, signal.SIGSTOP)
        try:
            result = pool.submit(session.table("visits")["age"].sum().compute, timeout=60)
            assert watching.wait(60)
            way.freeze()
        finally:
            os.kill(north, signal.SIGCONT)
        assert result.result() == ages.sum()
    assert [method for method, _ in calls].count("Submit") > 1
