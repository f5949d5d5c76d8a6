"""Breakpoints and the Python debugger, against real daemons."""

import numpy as np
import pandas as pd
import pytest

import insitu
from debug_support import DOSES, LENGTHS, POOLED, here, statistics_of, study, waiting, write_doses
from support import PUBLIC, quiet_numpy, raises_at_next_line, wait_until, write_sites


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doses")
    sites = write_doses(folder)
    for datasets in sites.values():
        datasets["open"] = {"path": datasets["doses"], "policy": PUBLIC}
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(20), "D")
    stays = pd.DataFrame({"start": days, "end": days + pd.Timedelta(days=3)})
    path = write_sites(folder, "stays", {"east": stays}, ".parquet")["east"]["stays"]
    sites["east"]["stays"] = {"path": path, "policy": PUBLIC}
    with insitu.local_cluster(sites, pool=1, pool_threshold_kb=0) as started:
        yield started


@pytest.fixture
def session(cluster):
    with cluster.connect() as opened:
        yield opened


def test_stepping_finds_the_log_of_a_negative_number_at_one_site_and_reads_no_row(session):
    program = study(session)
    assert np.isnan(program.mean.compute())
    with insitu.debug(program.mean) as debugger:
        while not debugger.inspect().total.get("nan"):
            debugger.step()
        fault = debugger.inspect()
        assert fault.value.op == "log"
        assert fault.value.line.endswith(program.lines.logged)
        operand = debugger.inspect(fault.value.inputs[0])
        for site, frame in DOSES.items():
            with quiet_numpy():
                assert fault.sites[site] == pytest.approx(statistics_of(np.log(frame["dose"])))
            assert operand.sites[site] == pytest.approx(statistics_of(frame["dose"]))
        assert [site for site, seen in operand.sites.items() if seen["negative"]] == ["south"]
        assert operand.total == pytest.approx(statistics_of(POOLED["dose"]))

        assert (fault.rows, fault.rows_error.rule) == (None, "shape")
        for value in debugger.values(dead=True):
            with pytest.raises(insitu.PolicyError) as caught:
                debugger.rows(value)
            assert (caught.value.rule, caught.value.sites) == ("shape", list(LENGTHS))


def test_steps_visit_each_line_once_and_list_the_live_values(session):
    program = study(session)
    debugger = insitu.debug(program.mean)
    lines = []
    while debugger.pause:
        lines.append(debugger.pause.line.rpartition("/")[2])
        if lines[-1] == program.lines.logged:
            values, everything = debugger.values(), debugger.values(dead=True)
        debugger.step()
    assert lines == list(vars(program.lines).values())
    assert [(each.op, each.type, each.placement, each.sites) for each in values] == [
        (op, values[0].type, "sites", list(LENGTHS)) for op in ("divide", "log")
    ]
    assert values[0].type.startswith("float64")
    assert values[0].line.endswith(program.lines.scaled)
    assert [each.op for each in everything if not each.live] == [
        *("table", "table.column", "sqrt", "table.column")
    ]
    assert everything[0].columns == ["age", "dose", "ward"]
    assert np.isnan(debugger.finish()[0])
    with pytest.raises(insitu.Error, match="has ended"):
        debugger.values()


@pytest.mark.parametrize(
    ("make", "when", "pauses"),
    [
        (lambda t: np.log(t["dose"]), "nan", True),
        (lambda t: np.log(t["dose"]), "inf", False),
        (lambda t: np.log(t["dose"]), "nonfinite", True),
        (lambda t: np.log(t["age"]), "nonfinite", False),
        (lambda t: t["age"] / 0, "inf", True),
        (lambda t: t["age"] / 0, "nan", False),
        (lambda t: t["age"].astype(int), "nan", False),
        (lambda t: np.log(t["dose"]).mean(), "nan", True),
        (lambda t: t["ward"], "nan", False),
        (lambda t: t, "nan", False),
        (lambda t: t.assign(logged=np.log(t["dose"])), "nan", True),
        (lambda t: t, lambda t: t["dose"] < 0, True),
        (lambda t: t["age"], lambda t: t["dose"] < -100, False),
        (lambda t: t["age"], lambda t: t["age"].mean() > 20, True),
        (lambda t: t["age"], None, True),
    ],
)
def test_a_job_pauses_if_the_condition_holds(session, make, when, pauses):
    table = session.table("doses")
    marked, line = make(table).breakpoint(when(table) if callable(when) else when), here()
    size = (marked["age"] if isinstance(marked, insitu.Table) else marked).size
    with insitu.debug(size) as debugger:
        assert (debugger.pause is not None) == pauses
        if pauses:
            assert debugger.pause.line.endswith(line)
            assert debugger.pause.error is None
        assert debugger.finish()[0] in (1, len(POOLED))


@pytest.mark.parametrize("when", ["nan", "inf"])
def test_a_line_whose_result_is_a_table_of_groups(session, when):
    table = session.table("doses")
    table = table.assign(ratio=table["age"] / 0)
    sums, line = table.groupby("ward")["ratio"].sum(), here()
    with insitu.debug(sums) as debugger:
        debugger.break_at(line, when)
        pause = debugger.resume()
        assert (pause and pause.reason.partition(" ")[2]) == {"inf": "has an infinity"}.get(when)


def test_breakpoints_by_line(session):
    program = study(session)
    marked = program.mean
    for line in (program.lines.scaled, program.lines.logged, program.lines.logged):
        marked = marked.breakpoint("nan", at=line)
    with insitu.debug(marked) as debugger:
        assert debugger.pause.line.endswith(program.lines.logged)
        assert "has a NaN" in debugger.pause.reason
        with pytest.raises(insitu.PlanError, match=f"nothing at.*{program.lines.score}"):
            debugger.break_at(program.lines.dose)
        with pytest.raises(insitu.PlanError, match="nan, inf or nonfinite"):
            debugger.break_at(program.lines.mean, when="odd")
        with pytest.raises(insitu.PlanError, match="comes later"):
            debugger.inspect(program.mean)
        debugger.break_at(program.lines.score, when="inf")
        debugger.break_at(program.lines.mean)
        debugger.break_at(program.lines.mean)
        assert debugger.resume().line.endswith(program.lines.mean)
        assert np.isnan(debugger.rows())
        assert debugger.resume() is None


def test_explain_shows_the_breakpoints_and_pauses_nothing(session):
    program = study(session)
    marked, line = program.score.breakpoint("nan").sum(), here()
    plan = marked.breakpoint(at=program.lines.dose).explain()
    listed = [each.split("# ")[1] for each in plan.splitlines() if "BREAKPOINT" in each]
    assert listed == [program.lines.dose, line]
    assert plan.dot.count("BREAKPOINT") == 2
    assert marked.shape == ()


def test_a_waiting_compute_says_how_to_attach_and_gets_the_same_bits(cluster, session, caplog):
    def spread(session, mark=lambda x: x.breakpoint()):
        age = session.table("doses")["age"]
        return mark(age - age.mean()).std().compute()

    with waiting(cluster, spread) as (pause, future):
        wait_until(lambda: f"insitu debug {pause.job}" in caplog.text)
        assert "600 s" in caplog.text
        with session.attach(pause) as debugger:
            # The mean in it stays that of all sites.
            for site, seen in debugger.inspect().sites.items():
                centred = DOSES[site]["age"] - POOLED["age"].mean()
                assert seen == pytest.approx(statistics_of(centred))
        assert not future.done()
        assert session.attach(pause.job).finish() is None
        assert future.result() == spread(session, lambda x: x)


def test_abort_fails_the_waiting_compute(cluster, session):
    with waiting(cluster, lambda s: s.table("doses").breakpoint().count()) as (pause, future):
        session.attach(pause).abort()
        with pytest.raises(insitu.Error, match="cancel"):
            future.result()
        assert session.paused_jobs() == []
        with pytest.raises(insitu.Error, match="no such job"):
            session.attach(pause)


def test_a_procedure_pauses_in_its_input(cluster, session):
    def describe(session):
        return insitu.stats.cov(session.table("doses")[["age", "dose"]].breakpoint())

    with waiting(cluster, describe) as (pause, future):
        debugger = session.attach(pause)
        assert debugger.inspect().total == {"count": len(POOLED)}
        debugger.resume()
        np.testing.assert_allclose(future.result().matrix, POOLED[["age", "dose"]].cov())


def test_public_rows_are_shown_by_column_too(session):
    table = session.table("open")
    matrix = table[["age", "dose"]].to_array()
    flipped = matrix.T
    with insitu.debug(flipped.breakpoint().sum()) as debugger:
        expected = POOLED[["age", "dose"]].to_numpy()
        seen = debugger.inspect(matrix)
        assert seen.total == pytest.approx(statistics_of(expected, extremes=True))
        np.testing.assert_array_equal(seen.rows, expected[:10])
        np.testing.assert_array_equal(debugger.rows(count=3), expected[:3].T)
        np.testing.assert_array_equal(debugger.rows(flipped, 1, 500), expected[:, 1])
        np.testing.assert_array_equal(debugger.rows(table)["dose"], expected[:10, 1])
        assert debugger.inspect(table, "ward").total == {"count": len(POOLED), "nan": 0}
        for value, column in ((table, "none"), (matrix, 2), (matrix, -1), (matrix, "age")):
            with pytest.raises(insitu.Error, match="column"):
                debugger.inspect(value, column)


def test_too_many_public_rows_are_not_fetched(session):
    wide = session.table("open")["age"][:, None] * np.ones(30_000)
    with insitu.debug(wide.breakpoint().sum()) as debugger:
        with pytest.raises(insitu.Error, match="over 4000000 cells"):
            debugger.rows()
        np.testing.assert_array_equal(debugger.rows(column=7), POOLED["age"][:10])


def test_dates_and_durations(session):
    stays = session.table("stays")
    start = stays["start"]
    length = stays["end"] - start
    with insitu.debug(length.breakpoint().dt.days.sum()) as debugger:
        kinds = [each.type[:4] for each in debugger.values(dead=True)]
        assert kinds == ["tabl", "time", "time", "time", "time"]
        assert debugger.inspect().total == {"count": 20, "nan": 0}
        assert debugger.rows(start)[1] == np.datetime64("2020-01-02")
        assert debugger.finish() == (60,)


def test_pool_data(session):
    data = np.random.default_rng(0).normal(size=(5000, 3))
    scattered = session.scatter(data)
    kept = scattered[scattered[:, 0] > 0]
    with insitu.debug(np.sqrt(kept).breakpoint("nan").sum(axis=0)) as debugger, quiet_numpy():
        expected = np.sqrt(data[data[:, 0] > 0])
        seen = debugger.inspect()
        assert (seen.value.placement, seen.sites) == ("pool", {})
        assert seen.total == pytest.approx(statistics_of(expected, extremes=True))
        np.testing.assert_allclose(seen.rows, expected[:10])
        np.testing.assert_array_equal(debugger.rows(scattered), data[:10])
        np.testing.assert_allclose(debugger.finish()[0], expected.sum(axis=0))
    assert list(session.last_run.pool) == ["pool-0"]


def test_a_job_that_fails_after_its_pause_raises_its_error(session):
    debugger = insitu.debug(session.table("doses")["age"].breakpoint())
    for command in (debugger.resume, debugger.finish):
        with pytest.raises(insitu.PolicyError):
            command()
    assert debugger.pause is None


def test_mistakes_name_their_line(session):
    age = session.table("doses")["age"]
    with raises_at_next_line(insitu.PlanError, "when must be"):
        age.breakpoint("zero")
    with raises_at_next_line(insitu.PlanError, "when must be"):
        age.breakpoint(np.ones(3, bool))
    with raises_at_next_line(insitu.PlanError, "no lazy condition"):
        age.breakpoint(age > 0, at="study.py:1")
    with raises_at_next_line(insitu.PlanError, "boolean"):
        age.breakpoint(age).sum().compute()
    with raises_at_next_line(insitu.PlanError, "computes nothing at `other.py:1`"):
        age.sum().breakpoint(at="other.py:1").compute()
    with raises_at_next_line(insitu.PlanError, "needs a lazy value"):
        insitu.debug()
    with raises_at_next_line(insitu.PlanError, "pause_seconds"):
        insitu.debug(age.sum(), pause_seconds=float("nan"))
    with insitu.debug(age.sum()) as debugger:
        with raises_at_next_line(insitu.PlanError, "does not compute"):
            debugger.inspect(age + 1)
        with raises_at_next_line(insitu.PlanError, "by its id"):
            debugger.inspect(-1)
        with raises_at_next_line(insitu.PlanError, "count"):
            debugger.rows(count=0)
