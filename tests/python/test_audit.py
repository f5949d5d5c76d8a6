"""What a site's audit log says of each request, and that nothing leaves without it."""

import datetime
import hashlib
import json
import os
import resource
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pandas as pd
import pytest

import insitu
import link_pb2 as link
from audit_support import audit, records_of, requests_of, segments_of
from cli_support import approve_pending, cli
from fake_coordinator import assert_nothing_left, fake_coordinator
from support import PUBLIC, is_running, parse_model, raw_channel, wait_until, write_sites
from worker_files import state_of

X = np.float32([1, 2, 3])
NEGATE = parse_model("g (float[N] x) => (float[N] y) {y = Neg(x)}").SerializeToString()
ENDLESS = parse_model("""g (float[N] x) => (float[N] y) <bool go = {1}> {
    y = Loop<body = b (int64 i, bool c, float[N] v) => (bool d, float[N] w) {
        d = Identity(c)
        w = Neg(v)
    }>("", go, x)
}""")
NOTES = pd.DataFrame({"text": ["PLANTED-größe", "PLANTED-b"], "code": [918273645, 546372819]})


@pytest.fixture(scope="module")
def cluster(visit_files, tmp_path_factory):
    notes = write_sites(tmp_path_factory.mktemp("notes"), "notes", {"east": NOTES})["east"]["notes"]
    datasets = {
        "visits": {"path": visit_files["east"]["visits"], "policy": {"hidden_columns": ["id"]}},
        "notes": {"path": notes, "policy": PUBLIC},
    }
    policy = {"analysts": ["analyst", "ann", "bob"], "allow": ["models"]}
    with insitu.local_cluster({"east": datasets}, policy=policy) as it:
        yield it


@pytest.fixture
def east(cluster):
    return cluster.workers["east"]


@pytest.fixture
def own_cluster(visit_files):
    with insitu.local_cluster({"east": visit_files["east"]}) as it:
        yield it


@pytest.fixture
def ages(visits):
    return visits["age"][visits["site"] == "east"]


def total_age(cluster, analyst="analyst"):
    with cluster.connect(analyst) as session:
        return session.table("visits")["age"].sum().compute()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_the_start_is_recorded_with_the_policies(east):
    first = records_of(east)[0]
    opening = first["opening"]
    assert (first["version"], opening["reason"], opening["site"]) == (1, "start", "east")
    site, notes, visits = opening["policies"]
    assert site["policy"]["analysts"] == ["analyst", "ann", "bob"]
    assert (notes["dataset"], notes["policy"]["mode"]) == ("notes", "public")
    assert (visits["policy"]["min_rows"], visits["hidden_columns"]) == (10, ["id"])
    assert (state_of(east) / "audit").stat().st_mode & 0o077 == 0


def test_a_release_says_who_asked_for_what_and_what_left(cluster, east, ages):
    before = datetime.datetime.now(datetime.UTC)
    with cluster.connect("ann") as session:
        assert session.table("visits")["age"].sum().compute() == ages.sum()
        released = session.last_run.bytes_released["east"]
        version = next(d.version for d in session.datasets() if d.name == "visits")
    asked, answered = records_of(east)[-2:]
    intent, outcome = asked["intent"], answered["outcome"]

    assert before <= datetime.datetime.fromisoformat(asked["time"])
    assert (intent["analyst"], intent["via"], intent["call"]) == ("ann", "coordinator", "RunStage")
    assert (intent["session"], intent["step"]) == (session._coordinator._session, 1)
    assert intent["location"].startswith("test_audit.py:")
    assert [len(intent[key]) for key in ("program", "stage", "structure")] == [64] * 3
    assert intent["datasets"] == [{"name": "visits", "version": version}]
    assert (outcome["intent"], outcome["result"]) == (asked["number"], "released")
    assert outcome["bytes"] == released
    (output,) = outcome["outputs"]
    assert (output["dataset"], output["op"], output["rows"]) == ("visits", "sum", len(ages))
    total = np.array(ages.sum(), output["parts"][0]["type"])
    assert output["parts"] == [{"type": total.dtype, "bytes": 8, "sha256": sha256(total.tobytes())}]

    block = audit("show", east.config, "--analyst", "ann")
    assert f"#{asked['number']}  ann (named by the coordinator)  RunStage" in block
    assert f"{intent['stage'][:12]}  released 8 bytes" in block
    assert f"left: sum of visits, {len(ages)} rows" in block


def test_rows_that_leave_are_described_but_not_copied(cluster, east):
    with cluster.connect() as session:
        notes = session.table("notes")
        codes = notes["code"].astype(np.int64).compute()
        (part,) = requests_of(east)[-1]["outcome"]["outputs"][0]["parts"]
        assert notes[notes["text"] == "PLANTED-b"].compute()["code"].tolist() == [546372819]
    assert (part["shape"], part["sha256"]) == ([2], sha256(codes.tobytes()))
    log = b"".join(segment.read_bytes() for segment in segments_of(east))
    assert not any(planted in log for planted in (b"PLANTED", b"918273645", b"546372819"))


def test_a_refusal_is_recorded_with_its_rule(cluster, east):
    with cluster.connect("bob") as session, pytest.raises(insitu.PolicyError):
        session.table("visits")["age"].max().compute()
    request = requests_of(east)[-1]
    assert (request["intent"]["analyst"], request["result"]) == ("bob", "refused")
    outcome = request["outcome"]
    assert (outcome["code"], outcome["rule"]) == ("PERMISSION_DENIED", "extremes")
    assert "outputs" not in outcome
    assert "PERMISSION_DENIED, rule extremes" in audit("show", east.config, "--analyst", "bob")


def test_an_iteration_stores_its_text_once(cluster, east):
    known, size = len(records_of(east)), segments_of(east)[-1].stat().st_size
    with cluster.connect() as session:
        age = session.table("visits")["age"]
        for step in range(20):
            np.tanh(age * (step + 0.5)).sum().compute()
    records = records_of(east)[known:]
    (text,) = [record["stage_text"] for record in records if "stage_text" in record]
    intents = [record["intent"] for record in records if "intent" in record]
    assert {intent["structure"] for intent in intents} == {text["structure"]}
    assert len({intent["stage"] for intent in intents}) == 20
    assert (segments_of(east)[-1].stat().st_size - size) / len(records) < 700
    assert all(word in text["text"] for word in ("visits", "age", "tanh"))
    assert audit("show", east.config, "--stage", intents[7]["stage"][:12]) == text["text"]
    assert "no stage" in audit("show", east.config, "--stage", "0" * 20, code=1)


def test_a_site_that_asks_for_a_model_says_so(cluster, east):
    with cluster.connect("ann") as session:
        session.load_model(NEGATE)(session.table("visits")["age"].astype("float32")).sum().compute()
    wanted, released = (request["outcome"] for request in requests_of(east)[-2:])
    assert (wanted["result"], wanted["models"]) == ("models wanted", [sha256(NEGATE)])
    assert released["result"] == "released"


@pytest.mark.parametrize("via", ["direct", "relayed"])
def test_calls_to_the_worker_are_recorded(cluster, east, via):
    route = (
        {"address": east.address}
        if via == "direct"
        else {"address": cluster.address, "site": "east"}
    )
    known = len(requests_of(east))
    with insitu.connect_worker(**route, identity=cluster.identity("bob")) as client:
        client.datasets()
        client.execute("Neg", X)
        client.load_model("m", NEGATE)
        client.run_model("m", {"x": X})
        client.unload_model("m")
        with pytest.raises(insitu.Error):
            client.run_model("m", {"x": X})
    with (
        insitu.connect_worker(**route, identity=cluster.identity("eve")) as client,
        pytest.raises(insitu.PolicyError),
    ):
        client.list_ops()
    requests = requests_of(east)[known:]
    assert {request["intent"]["via"] for request in requests} == {via}
    assert [
        (*map(r["intent"].get, ("analyst", "call", "subject")), r["result"]) for r in requests
    ] == [
        ("bob", "ListDatasets", None, "done"),
        ("bob", "ExecuteOp", "Neg", "released"),
        ("bob", "LoadModel", "m", "done"),
        ("bob", "RunModel", "m", "released"),
        ("bob", "UnloadModel", "m", "done"),
        ("bob", "RunModel", "m", "failed"),
        ("eve", "ListOps", None, "refused"),
    ]
    assert requests[2]["outcome"]["models"] == [sha256(NEGATE)]
    assert requests[3]["outcome"]["outputs"] == [
        {"parts": [{"type": "float32", "shape": [3], "bytes": 12}]}
    ]
    assert requests[-1]["outcome"]["rule"] == "analysts"


def test_a_call_with_the_wrong_role_is_recorded(cluster, east):
    with (
        raw_channel(east.address, cluster.identity("mallory")) as channel,
        pytest.raises(grpc.RpcError, match="role"),
    ):
        list(channel.stream_stream("/insitu.v1.Link/Open")(iter([]), timeout=60))
    wait_until(lambda: requests_of(east, "--analyst", "mallory"))
    (request,) = requests_of(east, "--analyst", "mallory")
    assert (request["intent"]["call"], request["result"]) == ("/insitu.v1.Link/Open", "refused")


def test_a_proposal_is_recorded_under_the_hash_to_approve(visit_files):
    with insitu.local_cluster(
        {"east": visit_files["east"]}, policy={"mode": "approved"}
    ) as cluster:
        with cluster.connect() as session:
            age = session.table("visits")["age"]
            with pytest.raises(insitu.PolicyError) as refusal:
                np.abs(age - age.mean()).sum().compute()
        requests = requests_of(cluster.workers["east"])
    assert [request["intent"]["call"] for request in requests] == ["RunStage", "ProposeStage"]
    for request in requests:
        assert request["outcome"]["rule"] == "approval"
        assert request["intent"]["stage"][:12] in str(refusal.value)


def test_show_filters(cluster, east):
    total_age(cluster, "ann")
    with cluster.connect("bob") as session:
        session.table("notes")["code"].sum().compute()
    everything = requests_of(east)
    of_ann, of_notes = everything[-2:]
    assert requests_of(east, "--since", of_ann["time"]) == [of_ann, of_notes]
    assert requests_of(east, "--since", of_ann["time"], "--analyst", "ann") == [of_ann]
    assert requests_of(east, "--since", of_ann["time"], "--dataset", "notes") == [of_notes]
    assert (
        requests_of(east, "--since", "24h")
        == requests_of(east, "--since", "2001-02-03")
        == everything
    )
    assert audit("show", east.config, "--since", "2999-01-01T08:00") == ""
    assert "is not a time" in audit("show", east.config, "--since", "01/02/2024", code=2)


def test_a_coordinators_text_is_bounded_and_forges_nothing(cluster, east):
    forged = '\n{"version":1}\r\x1b[2J\u202e\u2066\u2028","hash":"0"}\n2030-01-01  #1  FORGED'
    known = len(records_of(east))
    with fake_coordinator(cluster, "east") as fake:
        reply = fake.run(
            lambda s: s.sum(s.vector()),
            analyst=forged,
            secure_run={"groups": [{"members": [{"site": forged}] * count} for count in (2, 1000)]},
            key=link.StageKey(session=forged * 1000),
            program=forged * 1000,
            location=forged * 1000,
            dataset_versions={f"{forged}{i}": forged for i in range(1000)},
        )
        assert_nothing_left(reply)
        # Its constant does not come, so the stage never starts.
        unstarted = fake.run(
            lambda s: s.sum(s.op("add", s.vector(), s.constant(1.0))),
            tamper=lambda message: message.ClearField("values"),
            analyst="a" * 100_000,
        )
    wait_until(lambda: records_of(east)[-1].get("intent", {}).get("analyst") == "a" * 1024 + "...")
    records = records_of(east)[known:]
    intent = next(record["intent"] for record in records if "intent" in record)
    assert (intent["analyst"], intent["secure_run"]["unlisted_sites"]) == (forged, 1000)
    assert len(json.dumps(intent)) < 20_000
    assert "visits" in [dataset["name"] for dataset in intent["datasets"]]
    assert records[-1]["outcome"]["message"] == unstarted.stage_result.error.message
    assert requests_of(east)[-2]["intent"] == intent
    assert not any(
        line.lstrip().startswith(("{", "2030-01-01"))
        for line in audit("show", east.config).splitlines()
    )


def test_the_log_can_be_read_while_it_is_written(cluster, east):
    def work():
        with cluster.connect() as session:
            for _ in range(100):
                session.table("visits")["age"].sum().compute()

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(work), pool.submit(work)]
        heads = [json.loads(audit("verify", east.config, "--json"))["head"] for _ in range(3)]
        for job in jobs:
            job.result()
    records = records_of(east)
    assert set(heads) <= {record["hash"] for record in records}
    report = audit("verify", east.config, "--head", heads[0])
    assert f"{len(records)} record(s)" in report
    assert report.endswith(f"head {records[-1]['hash']}\n")


def test_a_masked_result_is_recorded_with_its_sites_and_without_its_rows(visit_files):
    with insitu.local_cluster(visit_files, policy={"secure_aggregation": True}) as cluster:
        total_age(cluster)
        request = requests_of(cluster.workers["north"])[-1]
        assert "secure aggregation over east, north, south" in audit(
            "show", cluster.workers["north"].config
        )
    assert request["intent"]["secure_run"] == {"groups": [{"sites": ["east", "north", "south"]}]}
    (output,) = request["outcome"]["outputs"]
    assert (output["masked"], output["parts"][0]["type"]) == (True, "uint64")
    assert "rows" not in output


def test_a_kill_loses_nothing_and_a_torn_line_is_kept(own_cluster, ages):
    east = own_cluster.workers["east"]
    total_age(own_cluster, "ann")
    with east.connect("bob") as client, ThreadPoolExecutor(1) as pool:
        client.load_model("endless", ENDLESS)
        call = pool.submit(client.run_model, "endless", {"x": X})
        wait_until(lambda: records_of(east)[-1].get("intent", {}).get("call") == "RunModel")
        east.kill()
        assert isinstance(call.exception(), insitu.UnavailableError)
    (segment,) = segments_of(east)
    torn = b'{"version":1,"number":9,"ti'
    kept = segment.read_bytes() + torn
    segment.write_bytes(kept)
    assert f"unfinished line of {len(torn)} bytes" in audit("verify", east.config)

    east.restart()
    assert records_of(east)[-1]["opening"]["torn"] == {"bytes": len(torn), "sha256": sha256(torn)}
    assert total_age(own_cluster, "ann") == ages.sum()
    assert segment.read_bytes() == kept
    assert "1 torn line" in audit("verify", east.config)
    assert [r["result"] for r in requests_of(east)] == [
        "released",
        "done",
        "may have left",
        "released",
    ]

    os.kill(east.pid, signal.SIGTERM)
    wait_until(lambda: not is_running(east.pid))
    assert audit("show", east.config).endswith("worker stopped\n")


def test_nothing_leaves_or_changes_while_the_disk_is_full(own_cluster, ages):
    east = own_cluster.workers["east"]
    total_age(own_cluster)
    unlimited = resource.prlimit(east.pid, resource.RLIMIT_FSIZE)

    def limit_files(size):
        resource.prlimit(east.pid, resource.RLIMIT_FSIZE, (size, unlimited[1]))

    # Room for the next intent, but for only a part of its outcome.
    (segment,) = segments_of(east)
    intent = segment.read_bytes().splitlines()[-2]
    limit_files(segment.stat().st_size + len(intent) + 50)
    with pytest.raises(insitu.Error, match=r"east.*audit log.*File too large") as failure:
        total_age(own_cluster)
    assert str(state_of(east)) not in str(failure.value)
    limit_files(0)
    with east.connect() as client:
        for call in (
            client.datasets,
            lambda: client.execute("neg", X, domain="nd4j"),
            lambda: client.load_model("m", NEGATE),
        ):
            with pytest.raises(insitu.Error, match="audit log"):
                call()
        limit_files(unlimited[0])
        assert client.list_models() == []
    assert total_age(own_cluster) == ages.sum()

    _, opening = [record["opening"] for record in records_of(east) if "opening" in record]
    assert (opening["reason"], opening["unrecorded"]) == ("recovery", 3)
    assert "File too large" in opening["problem"]
    assert "1 torn line" in audit("verify", east.config)
    assert [r["result"] for r in requests_of(east)] == ["released", "released", "may have left"]


def replace_by_a_copy(segment):
    shutil.move(shutil.copy(segment, f"{segment}.copy"), segment)


@pytest.mark.parametrize(
    ("harm", "verdict"),
    [
        (replace_by_a_copy, None),
        (lambda segment: segment.unlink(), "removed"),
        (lambda segment: shutil.rmtree(segment.parent.parent), "removed"),
        (lambda segment: segment.write_bytes(b""), "removed"),
        (lambda segment: segment.write_bytes(segment.read_bytes() + b"more\n"), "inserted"),
    ],
)
def test_a_log_that_is_harmed_under_the_worker_stops_a_release(own_cluster, ages, harm, verdict):
    east = own_cluster.workers["east"]
    total_age(own_cluster)
    head = records_of(east)[-1]["hash"]
    harm(segments_of(east)[0])
    with pytest.raises(insitu.Error, match=r"audit log: .*its file"):
        total_age(own_cluster)
    assert "the audit log cannot be written" in east.log()

    assert total_age(own_cluster) == ages.sum()
    opening, *_, outcome = map(json.loads, segments_of(east)[-1].read_text().splitlines())
    assert (opening["previous"], outcome["outcome"]["result"]) == (head, "released")
    assert (verdict or "intact") in audit("verify", east.config, code=1 if verdict else 0)


def start_error(config):
    result = subprocess.run(
        ["insitu-worker", "--config", config],
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def test_a_worker_does_not_start_without_a_log_of_its_own(own_cluster, tmp_path):
    east = own_cluster.workers["east"]
    assert "another worker uses the folder" in start_error(east.config)

    east.kill()
    (segment,) = segments_of(east)
    damaged = segment.read_bytes().replace(b"east", b"west")
    segment.write_bytes(damaged)
    assert f"cannot continue from the last line of {segment.name}" in start_error(east.config)
    assert [each.read_bytes() for each in segments_of(east)] == [damaged]

    config = tmp_path / "worker.yaml"
    config.write_text("{name: a, plaintext: true, listen: '127.0.0.1:0', state: worker.yaml/state}")
    assert f"cannot write the audit log in {config}/state/audit" in start_error(config)


def test_only_a_worker_in_plain_text_may_do_without_a_log(visit_files, east, tmp_path, ages):
    config = tmp_path / "worker.yaml"
    config.write_text(json.dumps({**json.loads(east.config.read_text()), "audit": False}))
    assert "plaintext" in start_error(config)

    with insitu.local_cluster({"east": visit_files["east"]}, tls=False) as cluster:
        plain = cluster.workers["east"]
        total_age(cluster)
        assert "(anonymous)" in cli("audit", "show", "--config", plain.config)
        records = records_of(plain)
        plain.config.write_text(
            json.dumps({**json.loads(plain.config.read_text()), "audit": False})
        )
        plain.restart()
        assert total_age(cluster) == ages.sum()
        assert records_of(plain) == records


def test_a_parameter_that_moves_shows_in_the_log(visit_files):
    with insitu.local_cluster({"east": visit_files["east"]}, policy={"mode": "approved"}) as it:
        session = it.connect()

        def count_above(limit):
            t = session.table("visits")
            return t[t["age"] > session.parameter("limit", limit)].count()

        with pytest.raises(insitu.PolicyError):
            count_above(30)
        approve_pending(it.workers["east"])
        for limit in (30, 31, 30):
            count_above(limit)
        intents = [request["intent"] for request in requests_of(it.workers["east"])[-3:]]
    assert len({intent["stage"] for intent in intents}) == 1
    first, moved, again = (intent["open_values"] for intent in intents)
    assert first == again != moved


def test_a_masked_output_is_recorded_with_its_true_shape(default_cluster):
    with default_cluster.connect(secure_aggregation=True) as session:
        X = session.table("visits")[["age", "event"]].to_array()
        (X.T @ X).compute()
    (output,) = requests_of(default_cluster.workers["east"])[-1]["outcome"]["outputs"]
    assert output["behind_mask"] == [{"type": "float64", "shape": [2, 2]}]
    assert "float64[2, 2], masked, as uint64[47]" in audit(
        "show", default_cluster.workers["east"].config
    )


def test_a_stage_that_never_starts_is_recorded_whole(cluster, east):
    def drop_the_constant(message):
        del message.values[:]

    with fake_coordinator(cluster, "east") as fake:
        scaled = lambda s: s.sum(s.op("multiply", s.vector(), s.constant(2.0)))  # noqa: E731
        assert_nothing_left(fake.run(scaled, tamper=drop_the_constant, location="unstarted.py:1"))
    wait_until(lambda: requests_of(east)[-1]["intent"].get("location") == "unstarted.py:1")
    assert "visits" in [dataset["name"] for dataset in requests_of(east)[-1]["intent"]["datasets"]]
