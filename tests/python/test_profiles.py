"""explain(analyze=True), the plan's picture and the timeline. No test depends on a duration."""

import copy
import html
import inspect
import itertools
import json
import os
import pickle
import shutil
import xml.etree.ElementTree as ET
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import insitu
from approval_support import APPROVED, Operator
from audit_support import audit, requests_of
from cli_support import assert_fails, cli, cli_json, to
from fake_coordinator import assert_refused, fake_coordinator
from insitu._graph import write_program
from insitu.v1 import coordinator_pb2 as pb
from insitu.v1 import profile_pb2
from insitu.v1.program_pb2 import Program
from support import PUBLIC, write_sites

SITES = ["east", "north", "south"]
ODD_COLUMN = 'a"b\\N <i>&amp; größe\\'
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def cluster(visit_files, tmp_path_factory):
    """Has `visits` under each policy, `odd` with an odd column's name, and a pool."""
    frames = {"east": pd.DataFrame({ODD_COLUMN: np.arange(20.0)})}
    odd = write_sites(tmp_path_factory.mktemp("odd"), "odd", frames, ".parquet")
    policies = {"public": PUBLIC, "approved": APPROVED, "masked": {"secure_aggregation": True}}
    sites = {
        site: {name: {"path": files["visits"], "policy": p} for name, p in policies.items()}
        | files
        | odd.get(site, {})
        for site, files in visit_files.items()
    }
    with insitu.local_cluster(sites, pool=2) as started:
        yield started


@pytest.fixture
def session(cluster):
    with cluster.connect() as opened:
        yield opened


@pytest.fixture
def _graphviz():
    if not shutil.which("dot"):
        assert not os.environ.get("INSITU_REQUIRE_TEST_TOOLS"), "Graphviz is not on PATH"
        pytest.skip("needs Graphviz, which scripts/test installs")


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def twice_filtered(table):
    older = table[table["age"] > 30]
    return np.log(older[older["event"] == 0]["age"]).sum()


def by_site(frame):
    return frame.groupby("site").size().to_dict()


def at_sites(frame):
    return frame[frame["place"].isin(SITES)]


def rows_of(frame):
    return dict(zip(frame["place"], frame["rows"], strict=True))


def submit(session, array, **fields):
    """The job's last status, straight from gRPC."""
    client = session._coordinator
    request = pb.SubmitRequest(session=client._session, wait_ms=60_000, **fields)
    draft = write_program([array._output], Program())
    client._write(draft, {}, request.program, insitu._deadline.Deadline(None))
    return client.channel.call("Submit", request, pb.SubmitResponse, 60).status


def boxes_in(plan):
    """By the lines of text that Graphviz drew in a shape, its fill."""
    groups = ET.fromstring(plan.to_svg()).iter(f"{SVG}g")
    return {
        tuple(text.text.replace("\xa0", " ") for text in group.iter(f"{SVG}text")): group[1].get(
            "fill"
        )
        for group in groups
        if group.get("class") == "node"
    }


def test_public_data_has_exact_rows_and_bytes_by_line(session, visits):
    table = session.table("public")
    filtering = next_line()
    older = table[table["age"] > 50]
    logging = next_line()
    logs = np.log(older["age"])
    profile = (logs.sum() / 2).explain(analyze=True)

    kept = by_site(visits[visits["age"] > 50])
    lines = at_sites(profile.lines())
    assert rows_of(lines[lines["line"] == filtering]) == by_site(visits)
    assert rows_of(lines[lines["line"] == logging]) == kept
    steps = at_sites(profile.instructions())
    log = steps[steps["op"] == "log"]
    assert list(log["bytes"]) == [8 * kept[site] for site in SITES]
    assert set(log["line"]) == {logging}
    assert set(steps["type"]) == {"FEDERATED"}
    assert steps["seconds"].notna().all()
    assert not steps["coarse"].any()
    assert lines["seconds"].sum() == pytest.approx(steps["seconds"].sum())

    stages = profile.stages()
    assert list(stages["kind"]) == ["plan", "local", "site", "site", "site", "combine", "local"]
    assert list(stages["stage"]) == [1, 2, 3, 3, 3, 4, 5]
    assert list(at_sites(stages)["bytes_received"]) == [
        session.last_run.bytes_released[site] for site in SITES
    ]
    assert list(at_sites(stages)["bytes_sent"]) == [8, 8, 8]  # The 50.
    assert stages["rows"][5] == sum(kept.values())
    assert Path(logging).name in profile


def test_guarded_data_tells_only_the_rows_of_results(session, visits):
    profile = twice_filtered(session.table("visits")).explain(analyze=True)
    released = by_site(visits[(visits["age"] > 30) & (visits["event"] == 0)])
    steps = at_sites(profile.instructions())
    for table in (steps, at_sites(profile.lines()), at_sites(profile.stages())):
        assert set(zip(table["place"], table["rows"].fillna(-1), strict=True)) <= {
            *released.items(),
            *((site, -1) for site in SITES),
        }
    assert rows_of(steps[steps["op"] == "log"]) == released
    before = steps[steps["op"].isin(["read", "greater", "equal"])]
    assert len(before) >= 9
    assert before[["rows", "bytes"]].isna().all(axis=None)
    assert steps["coarse"].all()
    assert set(steps["seconds"]) <= {0, *(2**n / 1000 for n in range(20))}


def test_no_time_is_told_behind_a_result_of_no_rows(session):
    table = session.table("visits")
    one = table[table["id"] == 1007]
    nothing = np.exp(one["age"])[one["age"] < 0].sum()
    steps = at_sites((nothing + table["event"].sum()).explain(analyze=True).instructions())
    assert steps[steps["op"].isin(["exp", "less", "compress"])]["seconds"].isna().all()
    assert steps[steps["op"] == "exp"]["rows"].isna().all()
    assert steps["seconds"].notna().any()


def test_withheld_cells_are_not_counted(session, visits):
    table = session.table("visits")
    with pytest.warns(Warning, match="withh"):
        profile = table["rare"].value_counts().explain(analyze=True)
    steps = profile.instructions()
    assert steps[steps["place"].isin(["north", ""])]["rows"].isna().all()
    assert steps[steps["op"] == "read"]["rows"].isna().all()
    whole = table["event"].value_counts().explain(analyze=True)
    assert rows_of(at_sites(whole.stages())) == by_site(visits)


def test_a_site_sends_no_count_and_nothing_with_a_refusal(default_cluster):
    with fake_coordinator(default_cluster, "east") as fake:
        honest = lambda s: s.sum(s.vector())  # noqa: E731
        assert not fake.run(honest).stage_result.HasField("costs")
        costs = fake.run(honest, profile=True).stage_result.costs
        assert costs.detail == profile_pb2.PROFILE_DETAIL_COARSE
        assert [(each.instruction, each.HasField("rows")) for each in costs.costs] == [
            (0, False),
            (1, False),
        ]
        reply = fake.run(
            lambda s: s.sum(s.op("compress", s.vector(), s.is_one_row(), axis=0)), profile=True
        )
        assert_refused(reply, "min_rows")
        assert not reply.stage_result.HasField("costs")
    outcomes = [each["outcome"] for each in requests_of(default_cluster.workers["east"])[-3:]]
    assert [each.get("profile") for each in outcomes] == [None, "coarse", None]
    assert "left: coarse times of instructions" in audit(
        "show", default_cluster.workers["east"].config
    )


def test_a_refused_round_is_in_no_profile(session):
    table = session.table("visits")
    second = (table["rare"] * table["age"].mean()).sum()
    with pytest.raises(insitu.PolicyError):
        second.explain(analyze=True)
    status = submit(session, second, profile=True)
    assert status.error.rule == "min_cell"
    stages = [stage for stage in status.report.profile.stages if stage.kind == "site"]
    assert [stage.number for stage in stages] == [2, 2, 2]
    assert "multiply" not in status.report.profile.text


def test_an_approval_covers_a_profile_without_times(cluster, session):
    total = twice_filtered(session.table("approved", sites="east"))
    with pytest.raises(insitu.PolicyError):
        total.compute()
    Operator(cluster, "east").approve_all()
    steps = at_sites(total.explain(analyze=True).instructions())
    assert steps["seconds"].isna().all()
    assert set(steps["rows"].dropna()) == {session.last_run.rows["east"]}


@pytest.mark.parametrize(("dataset", "asked"), [("masked", False), ("public", True)])
def test_masks_hide_each_sites_rows_and_time(cluster, visits, dataset, asked):
    identity = cluster.identity("analyst")
    with insitu.connect(cluster.address, identity=identity, secure_aggregation=asked) as session:
        profile = twice_filtered(session.table(dataset)).explain(analyze=True)
    steps, stages = at_sites(profile.instructions()), profile.stages()
    assert len(steps) > 0
    assert steps[["seconds", "rows"]].isna().all(axis=None)
    assert steps[steps["op"] != "sum"]["bytes"].isna().all()
    assert len(at_sites(stages).drop(columns="place").drop_duplicates()) == 1
    pooled = ((visits["age"] > 30) & (visits["event"] == 0)).sum()
    assert list(stages["rows"].dropna()) == [pooled]


@pytest.mark.parametrize(
    ("rows", "kind", "type_"), [(2_000_000, "pool", "SPARK"), (100, "local", "CONTROL_PROGRAM")]
)
def test_passes_over_movable_rows(session, tmp_path, rows, kind, type_):
    values = np.random.default_rng(1).normal(size=rows)
    x = session.scatter(values)
    profile = np.sqrt(x[x > 1]).sum().explain(analyze=True)
    steps, stages = profile.instructions(), profile.stages()
    assert steps[steps["op"] == "greater"]["rows"].sum() == rows
    roots = steps[steps["op"] == "sqrt"]
    assert (roots["rows"].sum(), roots["bytes"].sum()) == (
        (values > 1).sum(),
        8 * (values > 1).sum(),
    )
    assert set(roots["type"]) == {type_}
    assert set(stages[stages["stage"].isin(roots["stage"])]["kind"]) == {kind}
    assert stages["bytes_sent"].sum() >= values.nbytes * (kind == "pool")

    profile.write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tasks = [event for event in events if event.get("cat") == "task"]
    assert len(tasks) == sum(work.partitions for work in session.last_run.pool.values())
    lanes = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            lanes[event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for spans in lanes.values():
        assert all(a[1] <= b[0] + 1e-4 for a, b in itertools.pairwise(sorted(spans)))


def test_the_timeline_has_each_round_at_each_site(session, tmp_path):
    age = session.table("public")["age"]
    profile = ((age - age.mean()) ** 2).sum().explain(analyze=True)
    profile.write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    assert list(names.values()) == ["coordinator", *SITES]
    spans = [event for event in events if event["ph"] == "X"]
    assert [names[span["pid"]] for span in spans if span["cat"] == "site"] == SITES * 2
    stages = profile.stages()
    np.testing.assert_allclose([span["ts"] for span in spans], stages["start"] * 1e6)
    np.testing.assert_allclose([span["dur"] for span in spans], stages["seconds"] * 1e6)


@pytest.mark.usefixtures("_graphviz")
def test_the_picture_is_coloured_by_type(session):
    mean = (session.table("visits")["age"] * session.parameter("w", 2.0)).mean()
    total = (session.random(1_000_000, seed=1) - mean).sum()
    for plan in (total.explain(), total.explain(analyze=True)):
        boxes = boxes_in(plan)
        fills = {(lines[-1].split(",")[0], fill) for lines, fill in boxes.items() if fill != "none"}
        assert fills == {
            ("FEDERATED", "#a6cee3"),
            ("SPARK", "#fdbf6f"),
            ("CONTROL_PROGRAM", "#e0e0e0"),
        }
        assert {("w", "float64()"), ("Result",)} <= set(boxes)
        # Everything leads to the result.
        edges = [line.strip(" ;").split(" -> ") for line in plan.dot.splitlines() if " -> " in line]
        assert len({source for source, _ in edges}) == len(boxes) - 1


@pytest.mark.usefixtures("_graphviz")
def test_users_text_is_escaped(session, tmp_path):
    file = 'x"];\\G\n<b>&lt;\x01.py'
    scope = {"column": session.table("odd")[ODD_COLUMN], "w": session.parameter('"}\\', 1.0)}
    exec(compile("total = (column * w).sum()", file, "exec"), scope)
    profile = scope["total"].explain(analyze=True)
    shown = 'x"];\\G\\x0a<b>&lt;\\x01.py:1'
    assert {ODD_COLUMN, '"}\\', shown} <= set(itertools.chain(*boxes_in(profile)))
    profile.write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any(step.startswith(shown) for e in events for step in e["args"].get("slowest", []))
    bundle = profile._repr_mimebundle_(include=None, exclude=None)
    assert "<svg" in bundle["image/svg+xml"]
    assert "<b>" not in bundle["text/html"]
    assert html.escape(shown) in bundle["text/html"]


@pytest.mark.usefixtures("_graphviz")
def test_a_job_with_a_breakpoint_is_drawn_profiled_and_checked(session):
    age = session.table("visits")["age"]
    watched = age.breakpoint(when="nan")  # It has none, so the job never pauses.
    for plan in (watched.sum().explain(), watched.sum().explain(analyze=True)):
        assert {lines[-1]: fill for lines, fill in boxes_in(plan).items()}[
            "BREAKPOINT"
        ] == "#fb9a99"
    with pytest.raises(insitu.DataError, match="log: produced a NaN"):
        np.log(-watched).sum().explain(analyze=True, check_numerics=True)


def test_a_large_job_is_cut_short(session):
    x = session.table("public")["age"]
    for _ in range(3400):
        x = -x
    profile = x.sum().explain(analyze=True)
    assert "more instructions" in profile.dot
    assert profile.dot.count("fillcolor") == 500
    assert len(profile.instructions()) == 10_000
    assert "too large" in profile
    assert at_sites(profile.lines())["bytes"].sum() > 3400 * 8 * session.last_run.total_rows


def test_a_plan_is_still_a_str(session, monkeypatch, tmp_path):
    plan = session.table("visits")["age"].sum().explain()
    assert isinstance(plan, str)
    assert plan.startswith("1 round trip")
    assert session.last_run is None
    for same in (copy.deepcopy(plan), pickle.loads(pickle.dumps(plan))):
        assert (same, same.dot) == (plan, plan.dot)
    with pytest.raises(insitu.Error, match="analyze=True"):
        plan.lines()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(insitu.Error, match="needs Graphviz"):
        plan.to_svg()
    [(kind, text)] = plan._repr_mimebundle_(include=None, exclude=None).items()
    assert kind == "text/plain"
    assert text.startswith(plan)
    assert "needs Graphviz" in text


def test_over_grpc_a_profile_comes_only_when_asked_for(session):
    total = session.table("visits")["age"].sum()
    assert not submit(session, total).report.HasField("profile")
    status = submit(session, total, profile=True, procedure={"name": "describe"})
    assert "a procedure cannot be profiled" in status.error.message


def test_the_command_line(cluster, visits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sum.pbtxt").write_text(
        'instructions { op { name: "sum" } inputs: 1 outputs: 2 } outputs: 2'
    )
    job = ["sum.pbtxt", *to(cluster), "--dataset", "1=visits:age"]
    assert cli("explain", *job, "--dot", "plan.dot").startswith("1 round trip")
    assert Path("plan.dot").read_text().startswith("digraph")
    assert_fails(["explain", *job, "--trace", "job.json"], "--analyze", code=2)
    assert_fails(["explain", *job, "--analyze", "--stacks"], "--stacks", code=2)

    assert "By source line" in cli("explain", *job, "--analyze")
    stages = cli_json("explain", *job, "--analyze")["stages"]
    assert {s["place"]: int(s["rows"]) for s in stages if s["kind"] == "site"} == by_site(visits)

    assert cli("run", *job, "--analyze", "--trace", "job.json", "--dot", "ran.dot") == cli(
        "run", *job
    )
    assert json.loads(Path("job.json").read_text())["traceEvents"]
    assert "FEDERATED, " in Path("ran.dot").read_text()
