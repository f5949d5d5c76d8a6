"""What the coordinator's database carries over a restart, and what a bad disk does to it."""

import contextlib
import json
import os
import resource
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import insitu
from cli_support import assert_fails, cli, cli_json
from consortium import Consortium, restart
from job_support import CENTRES, FIT, ROWS, STEPS, Study, centres_by_numpy
from queue_support import NEGATE, frozen
from support import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:k-means has not converged")
TOTAL = pytest.approx(ROWS["u"].sum(), rel=1e-12)


@pytest.fixture
def study(tmp_path):
    with Study(tmp_path) as study:
        yield study.start()


def stop_and_start(daemon, how):
    os.kill(daemon.pid, how)
    assert daemon.wait(60)
    restart(daemon)


@contextlib.contextmanager
def full_disk(daemon):
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, limits)


def fit_from_the_command_line(study):
    options = study.folder / "options.json"
    options.write_text(json.dumps(FIT | {"init": CENTRES.tolist()}))
    words = ["stats", "kmeans", "--dataset", "rows", "--options", options, "--timeout", "120"]
    return np.array(cli_json(*words, *study.flags())["outputs"][0]["value"]["columns"][-1]["data"])


FITS = {
    "python": lambda study: (
        insitu.stats.kmeans(study.table, **FIT, timeout=120).centers["u"].values
    ),
    "detached": lambda study: (
        insitu.stats.kmeans.submit(study.table, **FIT).result().centers["u"].values
    ),
    "command line": fit_from_the_command_line,
}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("client", FITS)
def test_a_procedure_resumes_from_its_last_step(study, client, how):
    calm = FITS[client](study)
    np.testing.assert_allclose(calm, centres_by_numpy(), rtol=1e-9)
    calm_stages = study.stages_at_east()
    assert calm_stages >= STEPS
    assert study.steps_on_disk() == 0

    with ThreadPoolExecutor(1) as threads:
        with frozen(study.north.pid):
            fit = threads.submit(FITS[client], study)
            study.let_run(20)
            stop_and_start(study.coordinator, how)
            assert 20 <= study.steps_on_disk() < STEPS
        assert fit.result().tobytes() == calm.tobytes()
    # Only the step that was under way has run twice.
    assert study.stages_at_east() - 2 * calm_stages in (0, 1)
    assert study.steps_on_disk() == 0


def test_a_finished_procedure_keeps_its_steps_until_its_result_is_stored(study):
    study.query(
        "CREATE TRIGGER no_room BEFORE UPDATE OF has_ended ON jobs "
        "BEGIN SELECT raise(ABORT, 'no room'); END"
    )
    job = insitu.stats.kmeans.submit(study.table, **FIT)
    first, stages = job.result().centers, study.stages_at_east()
    study.coordinator.kill()
    study.query("DROP TRIGGER no_room")
    restart(study.coordinator)
    assert job.result().centers.equals(first)
    assert (job.status().restarts, study.stages_at_east(), study.steps_on_disk()) == (1, stages, 0)


def test_a_drain_leaves_detached_jobs_to_the_next_coordinator(tmp_path):
    with Study(tmp_path) as study, ThreadPoolExecutor(1) as threads:
        study.start(drain_seconds=3600)
        study.north.kill()
        result = threads.submit(study.table["u"].sum().submit().result, 120)
        stop_and_start(study.coordinator, signal.SIGTERM)
        study.north.start()
        assert result.result() == TOTAL


def test_a_plain_compute_writes_nothing(study):
    def files():
        return {each.name: each.read_bytes() for each in study.state.iterdir()}

    before = files()
    assert {"coordinator.db", "coordinator.db-wal"} <= before.keys()
    for _ in range(20):
        assert (study.table["u"].sum() * np.ones(200_000)).mean().compute() == TOTAL
    assert study.session.datasets()
    assert files() == before
    assert study.query("PRAGMA journal_mode") + study.query("PRAGMA user_version") == [
        ("wal",),
        (1,),
    ]


def test_jobs_results_and_cancellations_survive_a_kill(study):
    weights = np.arange(300_000.0)
    negated = study.session.load_model(NEGATE)(study.table["u"]).sum()
    done = negated.submit()
    result = done.result()
    study.north.kill()
    waiting, cancelled = (negated * weights).submit(), negated.submit()
    cancelled.cancel()
    for _ in range(2):
        restart(study.coordinator)
    assert [(each.state, each.restarts) for each in study.session.jobs()] == [
        ("succeeded", 0),
        ("running", 2),
        ("cancelled", 0),
    ]
    assert done.result() == result
    assert -result == TOTAL
    study.north.start()
    assert waiting.result().tobytes() == (result * weights).tobytes()


def test_an_offline_site_is_still_a_member_after_a_restart(study):
    study.east.kill()
    restart(study.coordinator)
    east = study.site("east")
    assert (east.online, [each.name for each in east.datasets]) == (False, ["rows"])
    local = study.session.table("local", exclude="east")["u"].sum().compute(timeout=120)
    assert local == pytest.approx(ROWS["u"][4000:].sum())
    # It may have gained the second since it was last heard of.
    for dataset in ("rows", "local"):
        with pytest.raises(insitu.UnavailableError) as failure:
            study.session.table(dataset)["u"].sum().compute(timeout=0.5)
        assert failure.value.sites == ["east"]


def test_a_site_that_gained_a_dataset_meanwhile_is_not_left_out(study):
    study.coordinator.kill()
    study.east.kill()
    datasets = study.east._config["datasets"]
    datasets["local"] = datasets["rows"]
    restart(study.coordinator)
    study.wait_until_online("north")
    job = study.session.table("local")["u"].sum().submit()
    study.east.start()
    assert job.result() == TOTAL


def test_a_job_that_may_be_what_kills_the_coordinator_is_given_up(study):
    study.north.kill()
    job = study.table["u"].sum().submit()
    for _ in range(10):
        restart(study.coordinator)
    # A stop in good order is not held against it.
    stop_and_start(study.coordinator, signal.SIGINT)
    assert job.status().state == "running"
    restart(study.coordinator)
    with pytest.raises(insitu.Error, match="died over 10 times"):
        job.result()


def test_a_revoked_analysts_job_does_not_resume(study):
    study.north.kill()
    study.connect("bob").table("rows")["u"].sum().submit()
    study.coordinator.kill()
    study.revoke("bob", at=study.identity("hub", "coordinator"))
    stages = study.stages_at_east()
    restart(study.coordinator)
    wait_until(lambda: study.query("SELECT has_ended FROM jobs") == [(1,)])
    assert b"revoked" in study.query("SELECT summary FROM jobs")[0][0]
    assert study.stages_at_east() == stages


def test_a_full_disk_loses_nothing_that_was_acknowledged(study):
    total = study.table["u"].sum()
    study.north.kill()
    job = total.submit()
    with full_disk(study.coordinator):
        with pytest.raises(insitu.Error, match=r"database.*File too large") as failure:
            total.submit()
        assert str(study.state) not in str(failure.value)
        study.north.start()
        assert job.result() == TOTAL
        fit = insitu.stats.kmeans(study.table, **FIT)
        np.testing.assert_allclose(fit.centers["u"], centres_by_numpy(), rtol=1e-9)
        assert study.query("SELECT has_ended FROM jobs") == [(0,)]
    wait_until(lambda: study.query("SELECT has_ended FROM jobs") == [(1,)])
    study.north.kill()
    restart(study.coordinator)
    assert job.result() == TOTAL


def test_a_cancellation_that_cannot_be_stored_says_so(study):
    study.north.kill()
    job = study.table["u"].sum().submit()
    with full_disk(study.coordinator), pytest.raises(insitu.Error, match="would start again"):
        job.cancel()
    job.cancel()
    restart(study.coordinator)
    assert job.status().state == "cancelled"


@pytest.mark.parametrize("damage", ["summary = x'ff'", "content = x'ff'", "content = x''"])
def test_a_damaged_job_fails_alone(study, damage):
    study.north.kill()
    damaged, sound = (study.table["u"].sum().submit() for _ in range(2))
    study.coordinator.kill()
    table = "jobs" if "summary" in damage else "job_contents"
    study.query(f"UPDATE {table} SET {damage} WHERE rowid = 1")
    restart(study.coordinator)
    study.north.start()
    assert sound.result() == TOTAL
    with pytest.raises(insitu.Error, match="damaged"):
        damaged.result()
    damaged.remove()


def test_a_database_of_version_1_opens_whole(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "coordinator.db")) as database:
        database.executescript(Path(__file__).with_name("coordinator_v1.sql").read_text())
    x = np.arange(20.0)
    np.savetxt(tmp_path / "t.csv", x, header="x", comments="")
    with Consortium(tmp_path, tls=False) as net:
        net.start_coordinator({"north": "dials_in"}, state=tmp_path)
        session = net.session
        assert [(each.site, each.name) for each in session.datasets()] == [("north", "t")]
        assert {each.name: each.state for each in session.jobs()} == {
            "total": "succeeded",
            "described": "succeeded",
            "refused": "failed",
            "cancelled": "cancelled",
            "waiting": "running",
        }
        assert session.job("total").result() == {"0": x.sum()}
        covariance = session.job("described").result()["covariance"]
        assert covariance.iloc[0, 1] == pytest.approx(x.var(ddof=1))
        with pytest.raises(insitu.PolicyError, match="north"):
            session.job("refused").result()
        net.start_worker("north", {"t": tmp_path / "t.csv"}, policy={"allow": ["models"]})
        assert session.job("waiting").result() == {"0": -x.sum()}


def test_a_state_folder_that_is_named_must_be_usable(tmp_path):
    with Consortium(tmp_path) as net:
        first = net.start_coordinator({}, state=tmp_path / "state")
        with pytest.raises(insitu.Error, match="another coordinator has it open"):
            net.start_coordinator({}, state=tmp_path / "state")
        first.kill()
        with contextlib.closing(sqlite3.connect(tmp_path / "state/coordinator.db")) as database:
            database.execute("PRAGMA user_version = 99")
        with pytest.raises(insitu.Error, match=r"state: .*has version 99"):
            restart(first)


def test_without_a_usable_default_folder_only_detaching_fails(study):
    study.coordinator.kill()
    study.state.rename(study.folder / "moved")
    Path(study.state).write_text("in the way")
    restart(study.coordinator)
    assert "neither detached nor resumed" in study.coordinator.log()
    assert insitu.stats.describe(study.table).run.total_rows == len(ROWS)
    assert_fails(["jobs", "list", *study.flags()], "the coordinator's database")
    assert "east" in cli("workers", *study.flags())
