"""SIGTERM lets running work end, and turns new work away."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import insitu
from audit_support import check_chain
from cli_support import cli_json
from consortium import Consortium, restart
from insitu import _outages
from queue_support import NEGATE, Jobs, code_of, frozen, program_of
from support import wait_until
from worker_files import runtime_pids

X = np.arange(20.0)


@pytest.fixture
def start(tmp_path):
    """Gives the consortium, its coordinator and its site."""

    def start_both(**keys):
        hub = consortium.start_coordinator({"north": "dials_in"}, **keys)
        north = consortium.start_worker(
            "north", {"t": tmp_path / "t.csv"}, policy={"allow": ["models"]}, **keys
        )
        consortium.wait_until_online("north")
        return consortium, hub, north

    np.savetxt(tmp_path / "t.csv", X, header="x", comments="")
    with Consortium(tmp_path) as consortium:
        yield start_both


def begin_draining(daemon):
    daemon.terminate()
    wait_until(lambda: " drains" in daemon.log())


def assert_ends_well(daemon):
    assert daemon.wait(60)
    assert daemon._process.returncode == 0


def stages_begun(folder):
    logs = "".join(path.read_text() for path in folder.rglob("audit/*.jsonl"))
    return logs.count('"call":"RunStage"')


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


def negated_total(consortium):
    """A job that has run once, and so needs the processes that the site has now."""
    session = consortium.session
    total = session.load_model(NEGATE)(session.table("t")["x"]).sum()
    assert total.compute() == -X.sum()
    return total


def begin(threads, total, folder):
    before = stages_begun(folder)
    job = threads.submit(total.compute, timeout=120)
    wait_until(lambda: stages_begun(folder) > before)
    return job


def test_a_coordinator_finishes_its_jobs_and_refuses_new_work(threads, start, tmp_path):
    consortium, hub, north = start(drain_seconds=600)
    total, channel = negated_total(consortium), consortium.channel()
    program = program_of(consortium.session.table("t")["x"].sum())
    with frozen(*runtime_pids(north)):
        job = begin(threads, total, tmp_path)
        begin_draining(hub)
        relayed = channel.unary_unary("/insitu.v1.Worker/ListModels")
        for new_work in (
            lambda: Jobs(channel).submit(program, "new"),
            lambda: channel.unary_unary("/insitu.v1.Coordinator/Explain")(b"", timeout=60),
            lambda: relayed(b"", timeout=60, metadata=[("insitu-site", "north")]),
        ):
            with pytest.raises(grpc.RpcError, match="coordinator is stopping") as refusal:
                new_work()
            assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    assert job.result() == -X.sum()
    assert_ends_well(hub)


def test_clients_wait_out_a_long_drain(threads, start, tmp_path, calls, monkeypatch):
    monkeypatch.setattr(_outages, "_MOST_TRIES", 2)
    consortium, hub, north = start(drain_seconds=600)
    total = negated_total(consortium)
    flags = ["--coordinator", hub.address, "--identity", consortium.identity()]
    with frozen(*runtime_pids(north)):
        begin(threads, total, tmp_path)
        begin_draining(hub)
        calls.clear()
        in_python = threads.submit(consortium.session.table("t")["x"].sum().compute, timeout=120)
        words = ["stats", "describe", "--dataset", "t", "--timeout", "120", *flags]
        in_cpp = threads.submit(cli_json, *words)
        wait_until(lambda: [method for method, _ in calls].count("Submit") > 9 or in_python.done())
    assert_ends_well(hub)
    restart(hub)
    assert in_python.result() == X.sum()
    assert in_cpp.result()["report"]["total_rows"] == len(X)


def test_a_site_finishes_its_stages_and_leaves_new_ones_to_its_successor(threads, start, tmp_path):
    consortium, _, north = start(drain_seconds=600)
    total, channel = negated_total(consortium), consortium.channel()
    with frozen(*runtime_pids(north)):
        running = begin(threads, total, tmp_path)
        begin_draining(north)
        with pytest.raises(grpc.RpcError, match="worker is stopping") as refusal:
            channel.unary_unary("/insitu.v1.Worker/ListModels")(
                b"", timeout=60, metadata=[("insitu-site", "north")]
            )
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
        late = begin(threads, consortium.session.table("t")["x"].sum(), tmp_path)
    assert running.result() == -X.sum()
    assert_ends_well(north)
    assert not late.done()
    restart(north)
    assert late.result() == X.sum()
    check_chain(sorted(tmp_path.rglob("audit/*.jsonl")))


@pytest.mark.parametrize("which", ["coordinator", "site"])
@pytest.mark.parametrize("reason", ["limit", "second signal"])
def test_draining_does_not_last_for_ever(start, tmp_path, which, reason):
    consortium, hub, north = start(drain_seconds=1 if reason == "limit" else 600)
    daemon, total = hub if which == "coordinator" else north, negated_total(consortium)
    before = stages_begun(tmp_path)
    program = program_of(total)
    program.models.append(hashlib.sha256(NEGATE.SerializeToString()).hexdigest())
    with frozen(*runtime_pids(north)):
        session = consortium.session._coordinator._session
        assert code_of(Jobs(consortium.channel()).submit(program, "stuck", session)) is None
        wait_until(lambda: stages_begun(tmp_path) > before)
        begin_draining(daemon)
        if reason == "second signal":
            daemon.terminate()
        assert_ends_well(daemon)


def test_closing_a_local_cluster_does_not_drain(visit_files):
    with insitu.local_cluster(visit_files) as cluster:
        daemons = list(cluster._daemons)
        logs = [open(f"/proc/{daemon.pid}/fd/2", "rb") for daemon in daemons]  # noqa: SIM115
    for log in logs:
        with log:
            text = log.read()
        assert (b"stopping" in text, b"drains" in text) == (True, False)
