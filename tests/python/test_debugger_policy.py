"""What a debugger may learn, who may steer a job, and how long a pause lasts."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import insitu
from approval_support import APPROVED, Operator, hashes_of
from audit_support import requests_of
from debug_support import DOSES, LENGTHS, POOLED, statistics_of, study, write_doses
from support import merge_sites, quiet_numpy, wait_until, write_sites

KINDS = {"nan": np.nan, "inf": -np.inf, "negative": -2.5, "zero": 0.0, "positive": 1.5}


def with_rare_kinds():
    """60 rows. In each column one kind is in 1 or 2 rows, and one or two others fill the rest."""
    columns = {}
    for rare, value in KINDS.items():
        others = [kind for kind in KINDS if kind != rare]
        for number, common in enumerate([*zip(others), others[:2], others[2:]]):
            column = np.resize([KINDS[kind] for kind in common], 60)
            column[: 1 + number % 2] = value
            columns[f"{rare} among {' '.join(common)}"] = column
    return pd.DataFrame(columns)


RARE = with_rare_kinds()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doses")
    frames = {"east": RARE[10:], "north": RARE[:0], "south": RARE}
    sites = merge_sites(write_doses(folder), write_sites(folder, "rare", frames, ".parquet"))
    for datasets in sites.values():
        datasets["masked"] = {"path": datasets["doses"], "policy": {"secure_aggregation": True}}
        datasets["approved"] = {"path": datasets["doses"], "policy": APPROVED}
    with insitu.local_cluster(sites) as started:
        yield started


@pytest.fixture
def session(cluster):
    with cluster.connect() as opened:
        yield opened


def test_no_small_count_is_shown_or_follows_from_those_shown(session):
    with insitu.debug(session.table("rare").breakpoint()["nan among inf"].size) as debugger:
        for name in RARE:
            seen = debugger.inspect(column=name)
            expected = statistics_of(RARE[name])
            counts = {kind: n for kind, n in seen.sites["south"].items() if kind in KINDS}
            assert counts == {kind: expected[kind] for kind in counts}
            rest = seen.sites["south"]["count"] - sum(counts.values())
            assert not {1, 2} & {*counts.values(), rest}, name
            assert {error.rule for error in seen.errors.values()} == {"min_cell"}
            # Or the total, less the others' parts, would give south's.
            assert seen.total.keys() == seen.sites["south"].keys()
            assert seen.sites["east"] == pytest.approx(statistics_of(RARE[name][10:]), nan_ok=True)
            assert seen.sites["north"]["count"] == 0
            assert "refused" in str(seen)


def test_a_narrow_filter_gives_no_statistic(session):
    table = session.table("doses")
    age = table[table["age"] == POOLED["age"][0]]["age"]
    total = age.sum()
    with insitu.debug(total.breakpoint()) as debugger:
        seen = debugger.inspect(age)
        assert (seen.total, seen.sites["east"], seen.rows) == ({}, {}, None)
        assert {error.rule for error in seen.errors.values()} == {"min_rows"}
        assert debugger.inspect(total).rows_error.rule == "min_rows"


def test_a_condition_that_a_site_refuses_pauses_the_job_and_says_why(session):
    column = session.table("rare")["nan among positive"]
    with insitu.debug(np.nansum(column.breakpoint("nan"))) as debugger:
        assert (debugger.pause.error.rule, debugger.pause.error.sites) == ("min_cell", ["south"])


def test_withheld_cells_are_noted(session):
    table = session.table("doses")
    sums = table.assign(first=table["age"] == POOLED["age"][0]).groupby("first")["dose"].sum()
    with insitu.debug(sums) as debugger:
        notes = []
        with pytest.warns(UserWarning, match="withh"):  # noqa: PT031
            while debugger.pause:
                notes = debugger.inspect().notes
                debugger.step()
    assert "withh" in " ".join(notes)


def test_each_inspection_is_in_the_sites_audit_log(cluster):
    with cluster.connect("curious") as session:
        debugger = insitu.debug(study(session).logged.breakpoint().sum())

        def results():
            requests = requests_of(cluster.workers["south"], "--analyst", "curious")
            return [each["result"] for each in requests]

        assert results() == []
        debugger.inspect()
        assert results() == ["released", "released"]
        with pytest.raises(insitu.PolicyError):
            debugger.rows()
        assert results()[2:] == ["refused"]


@pytest.mark.parametrize(("dataset", "asks"), [("doses", True), ("masked", False)])
def test_secure_aggregation_gives_totals_alone(cluster, dataset, asks):
    with cluster.connect(secure_aggregation=asks) as session, quiet_numpy():
        debugger = insitu.debug(np.log(session.table(dataset)["dose"]).breakpoint("nan").size)
        assert debugger.pause.error is None
        seen = debugger.inspect()
        assert seen.total == pytest.approx(statistics_of(np.log(POOLED["dose"])))
        assert (seen.sites, seen.rows) == ({}, None)
        assert "secure aggregation" in seen.notes[0]
        with pytest.raises(insitu.PolicyError):
            debugger.rows()


def test_an_inspection_is_one_stage_to_approve_and_a_breakpoint_none(cluster, session):
    operators = [Operator(cluster, site) for site in LENGTHS]
    dose = session.table("approved")["dose"]
    assert hashes_of(dose.breakpoint("nan").sum()) == hashes_of(dose.sum()) != []
    with insitu.debug(dose.breakpoint().sum()) as debugger:
        seen = debugger.inspect()
        assert (seen.total, {error.rule for error in seen.errors.values()}) == ({}, {"approval"})
        assert [len(operator.approve_all()) for operator in operators] == [1, 1, 1]
        seen = debugger.inspect()
        assert seen.total == pytest.approx(statistics_of(POOLED["dose"]))
        assert seen.sites["south"] == pytest.approx(statistics_of(DOSES["south"]["dose"]))
        with pytest.raises(insitu.PolicyError, match="approv"):
            debugger.finish()


def test_another_analyst_neither_sees_nor_steers_a_job(cluster, session):
    with insitu.debug(study(session).mean) as debugger, cluster.connect("other") as other:
        assert debugger.pause.job in [each.job for each in session.paused_jobs()]
        assert other.paused_jobs() == []
        with pytest.raises(insitu.Error, match="no such job"):
            other.attach(debugger.pause.job)


def test_paused_jobs_block_no_other(cluster):
    # More than the coordinator has threads for jobs.
    sessions = [cluster.connect(f"analyst-{number}") for number in range(5)]
    ages = [session.table("doses")["age"] for session in sessions]
    with ThreadPoolExecutor(16) as threads:
        debuggers = list(threads.map(insitu.debug, [age.breakpoint().sum() for age in ages] * 16))
    assert all(debugger.pause for debugger in debuggers)
    expected = pytest.approx(POOLED["age"].sum())
    assert ages[0].sum().compute(timeout=60) == expected
    with pytest.raises(insitu.Error, match="already have 16"):
        insitu.debug(ages[0].sum())
    assert debuggers[0].finish()[0] == expected
    assert insitu.debug(ages[0].sum()).pause
    for session in sessions:
        session.close()
    with cluster.connect("analyst-0") as later:
        wait_until(lambda: not later.paused_jobs())


@pytest.mark.parametrize(
    ("limit", "words"),
    [({"pause_seconds": 1}, "after 1 s without a debugger's"), ({"timeout": 1}, "time|deadline")],
)
def test_a_pause_ends_after_the_stated_time(session, limit, words):
    program = study(session)
    debugger = insitu.debug(program.mean, **limit)
    wait_until(lambda: not session.paused_jobs())
    with pytest.raises(insitu.UnavailableError, match=f"{program.lines.table}.*({words})"):
        debugger.step()


def test_a_file_that_changes_during_a_pause_is_not_taken_for_the_old_one(tmp_path):
    sites = write_sites(tmp_path, "doses", {"east": DOSES["east"]})
    with insitu.local_cluster(sites) as cluster:
        debugger = insitu.debug(cluster.connect().table("doses")["age"].breakpoint().sum())
        write_sites(tmp_path, "doses", {"east": DOSES["north"]})
        for _ in range(2):
            with pytest.raises(insitu.Error, match="east has changed"):
                debugger.inspect()
        with pytest.warns(UserWarning, match="breakpoints saw the old"):
            assert debugger.finish()[0] == pytest.approx(DOSES["north"]["age"].sum())
