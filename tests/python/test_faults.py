"""Sites that die or hang, timeouts, and Ctrl-C."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import insitu
from insitu import _coordinator, _deadline, _jobs, _outages
from insitu.v1 import coordinator_pb2
from support import is_running, raises_at_next_line, wait_until


@pytest.fixture
def cluster(visit_files):
    with insitu.local_cluster(visit_files) as cluster:
        yield cluster


def test_a_dead_site_fails_the_job_by_name_until_it_restarts(cluster, visits):
    session, north = cluster.connect(), cluster.workers["north"]
    total = session.table("visits")["age"].sum()
    assert total.compute() == visits["age"].sum()

    address, pid = north.address, north.pid
    north.kill()
    assert not is_running(pid)
    with pytest.raises(insitu.UnavailableError, match=r"test_faults.py:\d+") as caught:
        total.compute(timeout=0.5)
    assert caught.value.sites == ["north"]
    assert "north" in str(caught.value)
    with raises_at_next_line(insitu.UnavailableError, address):
        north.connect()
    others = session.table("visits", exclude=["north"])["age"].sum().compute()
    assert others == visits[visits["site"] != "north"]["age"].sum()
    assert session.last_run.sites == ["east", "south"]

    north.restart()
    assert north.address == address
    assert north.pid != pid
    assert total.compute() == visits["age"].sum()


def test_a_job_waits_for_a_site_that_comes_back(cluster, visits, calls, monkeypatch):
    monkeypatch.setattr(_jobs, "_SUBMIT_WAIT_MS", 50)
    total = cluster.connect().table("visits")["age"].sum()
    cluster.workers["north"].kill()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(total.compute, timeout=120)
        wait_until(lambda: ("Watch", None) in calls)
        cluster.workers["north"].restart()
        assert result.result() == visits["age"].sum()


def test_a_hung_site_ends_at_the_timeout(cluster, visits):
    total, pid = cluster.connect().table("visits")["age"].sum(), cluster.workers["south"].pid
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(insitu.UnavailableError, match="south"):
            total.compute(timeout=1)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert total.compute() == visits["age"].sum()


def test_a_hung_or_dead_coordinator_is_unavailable(cluster, monkeypatch):
    monkeypatch.setattr(_deadline, "_GRACE_SECONDS", 0.1)
    monkeypatch.setattr(_coordinator, "FAREWELL_SECONDS", 0.1)
    monkeypatch.setattr(_jobs, "FAREWELL_SECONDS", 0.1)
    monkeypatch.setattr(_outages, "_DEFAULT_WAIT_SECONDS", 0.1)
    total = cluster.connect().table("visits")["age"].sum()
    os.kill(cluster._coordinator.pid, signal.SIGSTOP)
    with raises_at_next_line(insitu.UnavailableError, "coordinator", cluster.address):
        total.compute(timeout=0.2)
    cluster._coordinator.kill()
    with raises_at_next_line(insitu.UnavailableError, "coordinator", cluster.address):
        total.compute()
    with raises_at_next_line(insitu.UnavailableError, cluster.address):
        insitu.connect(cluster.address)


@pytest.mark.parametrize(("submit_wait_ms", "waiting_in"), [(60_000, "Submit"), (1, "Watch")])
def test_ctrl_c_cancels_the_job(cluster, calls, monkeypatch, submit_wait_ms, waiting_in):
    monkeypatch.setattr(_jobs, "_SUBMIT_WAIT_MS", submit_wait_ms)
    session = cluster.connect()
    cluster.workers["north"].kill()

    def watch():
        [submit] = [request for method, request in calls if method == "Submit"]
        request = coordinator_pb2.WatchRequest(session=submit.session, job=submit.job)
        channel = session._coordinator.channel
        return channel.stream("Watch", iter([request]), coordinator_pb2.WatchResponse, 60)

    def job_is_running():
        try:
            return next(watch()).status.state == coordinator_pb2.JOB_STATE_RUNNING
        except insitu.Error:
            return False

    def interrupt():
        wait_until(lambda: waiting_in in dict(calls))
        wait_until(job_is_running)
        os.kill(os.getpid(), signal.SIGINT)

    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            session.table("visits")["age"].sum().compute(timeout=300)
    finally:
        thread.join()
    assert calls[-1][0] == "Cancel"
    assert list(watch())[-1].status.error.code == grpc.StatusCode.CANCELLED.value[0]
    assert session.table("visits", sites=["east"]).count() == 47
