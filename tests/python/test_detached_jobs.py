"""Jobs that outlive their client: from Python, the command line and plain gRPC."""

import json
import os
import signal
import subprocess
from pathlib import Path

import grpc
import numpy as np
import pytest
import statsmodels.formula.api as smf

import insitu
from cli_support import assert_fails, cli, cli_json, results, to
from insitu.v1 import jobs_pb2
from job_support import ROWS, Study
from queue_support import ENDLESS, program_of, wait_for_endless_runs
from support import PUBLIC, assert_same, raises_at_next_line, run_python, wait_until
from worker_files import runtime_pids

TOTAL = pytest.approx(ROWS["u"].sum(), rel=1e-12)
CLIENT = """
import sys, insitu
s = insitu.connect(sys.argv[1], identity=sys.argv[2])
print(s.table("rows")["u"].sum().submit().name, flush=True)
s.close()
"""


@pytest.fixture
def study(tmp_path):
    with Study(tmp_path) as study:
        yield study.start(site_wait_seconds=0)


def test_a_job_outlives_its_client_and_waits_for_a_site(study):
    study.north.kill()
    name = run_python("-c", CLIENT, study.coordinator.address, study.identity()).strip()
    job = study.session.job(name)
    with pytest.raises(insitu.UnavailableError, match="has not come within the timeout"):
        job.result(timeout=0.2)
    assert [(each.name, each.state) for each in study.session.jobs()] == [(name, "running")]
    with pytest.raises(insitu.PlanError, match="cancel it first"):
        job.remove()

    study.north.start()
    assert job.result() == job.result() == {"0": TOTAL}
    assert study.session.last_run.sites == ["east", "north"]
    status = job.status()
    assert (status.state, status.procedure, status.line) == ("succeeded", None, "<string>:4")
    assert status.submitted < status.ended
    job.cancel()
    assert job.status() == status
    job.remove()
    assert study.session.jobs() == []
    assert study.query("SELECT count(*) FROM job_contents") == [(0,)]


def test_results_are_those_of_compute_and_of_the_call(public, visits):
    t = public.table("visits")
    values = (
        t["age"].mean(),
        t[["id", "ward"]],
        t.groupby("site").size(),
        t["age"].sum() * np.ones(400_000),
    )
    mean, table, sizes, large = insitu.submit(*values).result()
    assert mean == pytest.approx(visits["age"].mean())
    assert table.equals(values[1].compute())
    assert sizes.equals(values[2].compute())
    assert_same(large, np.full(400_000, float(visits["age"].sum())))

    job = insitu.stats.glm.submit("event ~ center(age) + C(site)", t, "binomial")
    expected = smf.logit("event ~ center(age) + C(site)", visits.astype({"site": object})).fit(
        disp=0
    )
    fit = job.result()
    np.testing.assert_allclose(fit.params, expected.params[fit.params.index], rtol=1e-7)
    assert job.status().procedure == "glm"
    tables = public.job(job.name).result()
    assert tables["coefficients"].iloc[:, 1].tolist() == fit.params.tolist()


def test_a_mistake_is_reported_at_once_and_a_refusal_later(guarded):
    t, before = guarded.table("visits"), guarded.jobs()
    with pytest.raises(insitu.DataError, match="agee"):
        t["agee"].sum().submit()
    with raises_at_next_line(insitu.PlanError, "kmeans"):
        insitu.stats.kmeans.submit(t, 0, ["age"])
    with pytest.raises(insitu.PlanError, match="cannot pause"):
        t["age"].breakpoint().sum().submit()
    with pytest.raises(insitu.Error, match="no detached job"):
        guarded.job("absent")
    assert guarded.jobs() == before

    job = t["rare"].sum().submit()
    with pytest.raises(insitu.PolicyError, match=r"test_detached_jobs\.py") as refusal:
        job.result()
    assert (refusal.value.rule, refusal.value.sites) == ("min_cell", ["north", "south"])
    assert job.status().state == "failed"


def test_a_jobs_timeout_names_the_site(study):
    study.north.kill()
    with pytest.raises(insitu.UnavailableError, match="north") as failure:
        study.table["u"].sum().submit(timeout=0.5).result()
    assert failure.value.sites == ["north"]


def test_a_job_is_its_analysts_alone(study):
    name = study.table["u"].sum().submit().name
    assert study.connect("bob").jobs() == []
    for command in ("show", "wait", "cancel", "remove"):
        assert_fails(["jobs", command, name, *study.flags("bob")], "no detached job")
    admin = [
        "--coordinator",
        study.coordinator.address,
        "--identity",
        study.identity("root", "admin"),
    ]
    assert_fails(["jobs", "list", *admin], "role analyst", code=3)
    assert study.session.job(name).result() == {"0": TOTAL}


def test_cancelling_frees_the_sites(study):
    total = study.session.load_model(ENDLESS)(study.table["u"], row_by_row=True).sum()
    job = total.submit()
    busy = wait_for_endless_runs(study.east, 1)
    assert cli("jobs", "cancel", job.name, *study.flags()) == f"{job.name} is cancelled\n"
    wait_until(lambda: not busy & set(runtime_pids(study.east)))
    assert job.status().state == "cancelled"
    with pytest.raises(insitu.Error, match="cancelled"):
        job.result()


def test_waiting_jobs_hold_up_no_other_job(study):
    study.north.kill()
    bob, total = study.connect("bob"), study.table["u"].sum()
    bob.table("rows")["u"].sum().submit()
    waiting = [total.submit() for _ in range(130)]
    at_east = pytest.approx(ROWS["u"][:4000].sum())
    for session in (bob, study.session):
        assert session.table("rows", sites="east")["u"].sum().compute(timeout=120) == at_east
    assert bob.table("rows", sites="east")["u"].sum().submit().result(120) == at_east

    with pytest.raises(insitu.UnavailableError, match="in the coordinator's queue"):
        total.submit(timeout=0.2).result(120)
    waiting.pop().cancel()
    study.north.start()
    assert [job.result(120) for job in waiting] == [TOTAL] * 129


def test_those_who_read_one_result_share_its_memory(study):
    def resident_mb():
        pages = Path(f"/proc/{study.coordinator.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE") / 1e6

    job = study.session.random((5000, 1000), seed=1).submit()
    assert job.result().nbytes == 40e6
    before, request = resident_mb(), jobs_pb2.WatchJobRequest(job=job.name).SerializeToString()
    watch = study.channel().unary_stream("/insitu.v1.Jobs/WatchJob")
    readers = [watch(request, timeout=120) for _ in range(20)]
    assert all(map(next, readers))
    assert resident_mb() - before < 10 * 40


def test_a_name_is_checked_and_belongs_to_one_submission(study):
    call = study.channel().unary_unary(
        "/insitu.v1.Jobs/DetachJob",
        jobs_pb2.DetachJobRequest.SerializeToString,
        jobs_pb2.DetachJobResponse.FromString,
    )

    def detach(job, session="s", **fields):
        submit = {"session": session, "job": job, "program": program_of(study.table["u"].sum())}
        return call(jobs_pb2.DetachJobRequest(submit=submit, **fields), timeout=60)

    first = detach("night-1", result_names=["total"]).job
    assert detach("night-1").job.submitted_ms == first.submitted_ms
    assert detach("night-1", "other").error.code == grpc.StatusCode.ALREADY_EXISTS.value[0]
    for name in ("--json", "a b", "größe", "x" * 65, "'; DROP TABLE jobs; --"):
        assert "letters, digits" in detach(name).error.message
    for fields in ({"result_names": ["a", "b"]}, {"checks": ["a"]}):
        assert "do not fit" in detach("other", **fields).error.message
    assert detach("").job.job.startswith("job-")
    assert study.session.job("night-1").result() == {"total": TOTAL}


def test_results_that_are_too_large_to_store_fail_the_job(public):
    job = public.random((34_000, 1000), seed=1).submit()
    with pytest.raises(insitu.Error, match=r"too large to store.*256 MiB"):
        job.result()


def test_the_command_line_detaches_a_procedure(study, tmp_path):
    stats = ["stats", "quantile", "--dataset", "rows", "--set", "q=[0.5]", *study.flags()]
    study.north.kill()
    name = cli(*stats, "--detach").strip()
    job = [name, *study.flags()]
    assert cli("jobs", "list", *study.flags()).splitlines()[1].split()[:2] == [name, "running"]
    assert "Deadline" in cli("jobs", "show", *job)
    assert_fails(["jobs", "wait", *job, "--timeout", "0.2"], "goes on")
    assert_fails([*stats, "--detach", "--dry-run"], "--detach", code=2)
    assert_fails([*stats, "--detach", "--set", "qq=1"], "qq")

    study.north.start()
    manifest = tmp_path / "manifest.json"
    assert cli("jobs", "wait", *job, "--manifest", manifest) == cli(*stats)
    assert json.loads(manifest.read_text())["procedure"] == "quantile"
    assert cli_json("jobs", "show", *job)["state"] == "JOB_STATE_SUCCEEDED"
    assert cli("jobs", "cancel", *job) == f"{name} had already succeeded\n"
    assert cli("jobs", "remove", *job) == ""
    assert len(cli("jobs", "list", *study.flags()).splitlines()) == 1


def test_ctrl_c_ends_the_waiting_and_not_the_job(study):
    study.north.kill()
    job = study.table["u"].sum().submit()
    words = ["insitu", "jobs", "wait", job.name, *map(str, study.flags())]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as waiting:
        # It has its handler before it opens a socket.
        files = Path(f"/proc/{waiting.pid}/fd")
        wait_until(lambda: any(each.is_socket() for each in files.iterdir()))
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(60) == 130
    study.north.start()
    assert job.result() == TOTAL


def test_a_detached_graph_keeps_its_names_and_its_checks(public_cluster, visits, tmp_path):
    graph = tmp_path / "g.txt"
    graph.write_text(
        '<ir_version: 10, opset_import: ["": 21]>\n'
        "g (int32[N] k) => (int32 total) { total = ReduceSum<keepdims = 0>(k) }"
    )

    def wait_for(column):
        run = ["run", graph, *to(public_cluster), "--dropna", "--dataset", f"k=visits:{column}"]
        return ["jobs", "wait", cli(*run, "--detach").strip(), *to(public_cluster)]

    assert results(*wait_for("age")) == {"total": visits["age"].sum()}
    assert_fails(wait_for("bmi"), "not exact as int32")


def test_a_job_on_the_pools_files_outlives_its_session_but_no_restart(tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    with insitu.local_cluster({}, pool=1, pool_roots=[tmp_path], policy=PUBLIC) as cluster:
        with cluster.connect() as session:
            u = session.read_parquet("rows.parquet")["u"]
            endless = session.load_model(ENDLESS)(u, row_by_row=True)
            with pytest.warns(UserWarning, match="restart of the coordinator would fail"):
                names = [each.sum().submit().name for each in (u, endless)]
        session = cluster.connect()
        assert session.job(names[0]).result() == {"0": TOTAL}
        cluster._coordinator.kill()
        cluster._coordinator.start()
        with pytest.raises(insitu.Error, match=r"cannot resume the job.*on the pool"):
            session.job(names[1]).result()
