"""Metrics, logs and probes of real daemons."""

import os
import re
import signal
import subprocess

import numpy as np
import pytest

import insitu
from consortium import Consortium
from monitoring_support import HTTP, JSON_LOG, fetch, log_entries, metric, metric_families, url_of
from support import ROOT, free_port, wait_until

ODD_NAME = 'a "b" \\ c=d ü'


@pytest.fixture
def study(tmp_path, visit_files):
    with Consortium(tmp_path) as study:
        watched = {"http": HTTP, "log": JSON_LOG}
        sites = {"east": "dials_in", ODD_NAME: "dials_in"}
        study.start_coordinator(sites, pool_threshold_kb=0, **watched)
        datasets = {**visit_files["east"], "lost": tmp_path / "absent.csv"}
        study.east = study.start_worker("east", datasets, **watched)
        study.odd = study.start_worker(ODD_NAME, visit_files["north"], http=HTTP)
        study.pool = study.start_pool_worker("pool-0", **watched)
        study.wait_until_online(*sites)
        wait_until(lambda: metric(study.coordinator, "insitu_pool_workers") == 1)
        study.visits = study.session.table("visits")
        yield study


def probe(daemon, kind, program="insitu-worker"):
    command = [program, "--config", daemon.config_path, "--probe", kind]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stderr


def test_metrics_count_what_happened_and_are_the_manuals(study):
    hub, east = study.coordinator, study.east
    assert metric(hub, "insitu_jobs_total", outcome="refused") == 0
    age = study.visits["age"]
    ((age - age.mean()) ** 2).sum().compute()
    released = study.session.last_run.bytes_released["east"]
    with pytest.raises(insitu.PolicyError):
        age.max().compute()
    with pytest.raises(insitu.PlanError):
        np.sort(age).compute()
    study.session.scatter(np.ones((1000, 4))).sum().compute()
    with insitu.connect_worker(hub.address, identity=study.identity(), site="east") as client:
        client.list_ops()

    outcomes = {"succeeded": 2, "refused": 1, "failed": 1, "cancelled": 0}
    assert {each: metric(hub, "insitu_jobs_total", outcome=each) for each in outcomes} == outcomes
    assert metric(hub, "insitu_job_duration_seconds_count") == 4
    assert metric(hub, "insitu_rounds_total") == 2 + 1 + 1
    assert metric(hub, "insitu_jobs_running") == metric(hub, "insitu_jobs_queued") == 0
    assert metric(hub, "insitu_site_refusals_total", site=ODD_NAME, rule="extremes") == 1
    assert metric(hub, "insitu_site_released_bytes_total", site="east") == released > 0
    assert metric(east, "insitu_released_bytes_total") == released
    assert metric(east, "insitu_stages_total", outcome="succeeded") == 2
    assert metric(east, "insitu_refusals_total", rule="extremes") == 1
    assert metric(east, "insitu_calls_total", method="ListOps", outcome="succeeded") == 1
    assert metric(east, "insitu_dataset_readable", dataset="visits") == 1
    assert metric(east, "insitu_dataset_readable", dataset="lost") == 0
    assert metric(study.pool, "insitu_pool_tasks_total", outcome="succeeded") >= 1

    served = {
        re.sub(r"_(bucket|count|sum)$", "", sample.name)
        for daemon in (hub, east, study.pool)
        for family in metric_families(daemon)
        for sample in family.samples
    }
    table = (ROOT / "docs/monitoring.md").read_text().split("## Metrics")[1].split("\n\n")[2]
    assert served == set(re.findall(r"`((?:insitu|process)_\w+)", table))


def test_a_job_has_one_id_in_each_log(study):
    insitu.stats.glm("event ~ age", study.visits, family="binomial")
    with pytest.raises(insitu.PolicyError):
        study.visits["age"].compute()
    detached = study.visits["age"].sum().submit()
    detached.result()

    fit, total = log_entries(study.coordinator, "job succeeded")[-2:]
    [refused] = log_entries(study.coordinator, "job refused")
    assert (fit["procedure"], fit["analyst"], total["job"]) == ("glm", "analyst", detached.name)
    assert re.search(r"test_monitoring.py:\d+$", fit["line"])
    stages = [each["job"] for each in log_entries(study.east, "stage succeeded")]
    assert stages.count(fit["job"]) == fit["rounds"] > 1
    assert stages[-1] == detached.name
    [stage] = log_entries(study.east, "stage refused")
    assert (stage["job"], stage["rule"]) == (refused["job"], "shape")
    assert re.search(rf"stage refused job={refused['job']} .* rule=shape error=\"", study.odd.log())


def test_a_peers_text_cannot_forge_a_line_or_a_field(study):
    forged = 'x" rule=none\nI0101 stage succeeded job=forged'
    source = compile("table['age'].sum().compute()", forged, "exec")
    exec(source, {"table": study.visits})
    assert log_entries(study.east, "stage succeeded")[0]["line"] == f"{forged}:1"
    [line] = [line for line in study.odd.log().splitlines() if "forged" in line]
    assert r'line="x\" rule=none\nI0101 stage succeeded job=forged:1"' in line


def test_a_pool_worker_logs_the_job_of_a_failed_task(study):
    with pytest.raises(insitu.Error):
        (2 ** study.session.scatter(np.full(1000, -1))).sum().compute()
    [job] = log_entries(study.coordinator, "job failed")
    assert {each["job"] for each in log_entries(study.pool, "task failed")} == {job["job"]}


def test_detached_jobs_count_while_they_wait_for_a_thread(study):
    total, hub = study.visits["age"].sum(), study.coordinator
    study.east.kill()
    jobs = [total.submit() for _ in range(20)]
    wait_until(lambda: metric(hub, "insitu_jobs_running") == 16)
    assert metric(hub, "insitu_jobs_queued") == 4
    for job in reversed(jobs):
        job.cancel()
    assert metric(hub, "insitu_jobs_total", outcome="cancelled") == 20
    assert {each["job"] for each in log_entries(hub, "job cancelled")} == {j.name for j in jobs}
    assert metric(hub, "insitu_jobs_running") == metric(hub, "insitu_jobs_queued") == 0


def test_the_level_and_a_fault_at_start_in_json(tmp_path):
    with Consortium(tmp_path, tls=False) as study:
        hub = study.start_coordinator({}, log={"level": "warning"}, http=False)
        assert study.session.scatter(np.ones(3)).sum().compute() == 3
        assert hub.log() == ""
        with pytest.raises(insitu.Error):
            study.session.table("absent").count()
        assert "job failed" in hub.log()
        with pytest.raises(insitu.Error, match=r'"level":"error","message":"[^"]*in use'):
            study.start_worker("north", listen=hub.address, log=JSON_LOG)


def test_a_log_that_nobody_reads_holds_up_no_job():
    port = free_port()
    settings = ["plaintext=true", "listen=127.0.0.1:0", f"http.listen=127.0.0.1:{port}"]
    command = ["insitu-coordinator", "--config", "/dev/stdin"]
    command += [word for setting in settings for word in ("--set", setting)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, pipesize=4096, **pipes) as hub:
        try:
            hub.stdin.write("{}")
            hub.stdin.close()
            with insitu.connect(hub.stdout.readline().split()[-1]) as session:
                for _ in range(100):
                    assert session.scatter(np.ones(3)).sum().compute(timeout=60) == 3
            metrics = fetch(f"http://127.0.0.1:{port}/metrics")[1]
            assert re.search(r"^insitu_log_lines_dropped_total [1-9]", metrics, re.MULTILINE)
        finally:
            hub.kill()


def test_probes_follow_the_link_and_the_drain(tmp_path, visit_files):
    with Consortium(tmp_path) as study:
        own = {"listen": f"127.0.0.1:{free_port()}"}
        hub = study.start_coordinator({"east": "dials_in"}, http=own)
        east = study.start_worker(
            "east", visit_files["east"], http={"listen": f"127.0.0.1:{free_port()}"}
        )
        study.wait_until_online("east")
        wait_until(lambda: probe(east, "ready") == (0, ""))
        assert probe(hub, "ready", "insitu-coordinator") == (0, "")
        assert metric(east, "insitu_link_up") == metric(hub, "insitu_site_online", site="east") == 1

        command = ["insitu-worker", "--set", f"http.listen={own['listen']}", "--probe", "live"]
        other = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (other.returncode, "another configuration" in other.stderr) == (1, True)

        # A job that cannot end keeps the coordinator draining.
        os.kill(east.pid, signal.SIGSTOP)
        script = "import insitu, sys\n"
        script += "insitu.connect(sys.argv[1], identity=sys.argv[2]).table('visits').count()"
        client = subprocess.Popen(["python", "-c", script, hub.address, study.identity()])
        study.enter_context(client)
        study.callback(client.kill)
        wait_until(lambda: metric(hub, "insitu_jobs_running") == 1)
        hub.terminate()
        wait_until(
            lambda: fetch(url_of(hub) + "readyz")[:2] == (503, "not ready: it is stopping\n")
        )
        assert probe(hub, "live", "insitu-coordinator") == (0, "")

        hub.kill()
        os.kill(east.pid, signal.SIGCONT)
        wait_until(lambda: "no link to the coordinator" in probe(east, "ready")[1])
        assert probe(east, "live") == (0, "")
        assert metric(east, "insitu_link_up") == metric(east, "insitu_ready") == 0
        status, errors = probe(hub, "live", "insitu-coordinator")
        assert (status, f"no answer at {own['listen']}" in errors) == (1, True)


def test_a_probe_says_when_http_is_off(default_cluster):
    command = ["insitu-worker", "--config", default_cluster.workers["east"].config]
    result = subprocess.run([*command, "--probe", "live"], capture_output=True, check=False)
    assert result.returncode == 1
    assert b"`http` must be on for --probe" in result.stderr
