"""The command line's usage, its listings, and `insitu local`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import onnx
import pytest
from google.protobuf import json_format, text_format

import insitu
from cli_support import assert_fails, cli, cli_json, to
from insitu.nd4j.op_pb2 import OpDescriptorList
from small_models import SCORE, save_model
from support import ROOT, is_running, wait_until

ND4J_OPS = ROOT.parent / "shared/data/nd4j/nd4j-op-def.pbtxt"


@pytest.fixture
def at(default_cluster):
    return {
        "worker": to(default_cluster, "east"),
        "coordinator": to(default_cluster),
    }


@pytest.mark.parametrize(
    ("command", "daemon", "key", "words"),
    [
        ("ops", "worker", "opList", ["matmul", "linalg.solve", "ddof", "Gemm", "reduce_sum"]),
        ("datasets", "worker", "sites", ["visits", "bmi", "aggregate"]),
        ("datasets", "coordinator", "sites", ["visits", "bmi", "aggregate", "north"]),
        ("workers", "coordinator", "sites", ["east", "north", "south", "online"]),
    ],
)
def test_listings_for_people_and_for_programs(at, command, daemon, key, words):
    listed = cli_json(command, *at[daemon])
    assert list(listed) == (["sites", "pool"] if key == "sites" else [key])
    for text in (cli(command, *at[daemon]), json.dumps(listed)):
        for word in words:
            assert word in text


def test_a_daemon_that_is_absent_or_of_another_kind_exits_with_1(at):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        assert_fails(["workers", "--coordinator", address], f"nothing answers at {address}")
        assert_fails(["model", "list", "--worker", address], f"nothing answers at {address}")
        assert_fails(
            ["ops", "--worker", address, *at["worker"][2:]], f"nothing answers at {address}"
        )
    assert_fails(
        ["workers", "--coordinator", *at["worker"][1:]], "is site `east`", "role coordinator"
    )
    assert_fails(["ops", "--worker", *at["coordinator"][1:]], "is coordinator", "role site")
    with insitu.local_cluster({"east": {}}, tls=False) as plain:
        worker = plain.workers["east"].address
        assert_fails(["workers", "--coordinator", worker], "not insitu.v1.Coordinator")
        assert_fails(["ops", "--worker", plain.address], "not insitu.v1.Worker")


@pytest.mark.parametrize(
    "words",
    [
        "",
        "dance",
        "dance\x1b[2J",
        "ops",
        "workers --colour",
        "datasets --worker a --coordinator b",
        "ops --worker a --opset 13",
        "ops --coordinator a",
        "ops --worker a --site north",
        "workers --coordinator a --site north",
        "run f --coordinator a --parameter w.npy",
        "ops Gemm --worker a --check f",
        "model",
        "model show --worker a",
        "model run m x.npy --worker a",
        "run f --coordinator a --dataset visits",
        "run f --coordinator a --dataset X=visits:",
        "run f --coordinator a --timeout 0",
        "run f --coordinator a --timeout nan",
        "explain f --coordinator a --save out",
        "local",
        "local north.csv",
        "local north=north.csv",
        "local north --mode open",
    ],
)
def test_bad_usage_exits_with_2(words):
    assert cli(*words.split(), code=2)


@pytest.mark.parametrize(
    ("command", "word"),
    [("", "Exit codes"), ("ops", "--check"), ("model run", "NAME=FILE.npy"), ("run", "--dataset")],
)
def test_help(command, word):
    assert word in cli(*command.split(), "--help")


def names_in(at, domain):
    return {op["name"] for op in cli_json("ops", *at["worker"], "--domain", domain)["opList"]}


def test_ops_by_domain_and_one_by_one(at):
    assert "ZipMap" in names_in(at, "ai.onnx.ml")
    assert "Gemm" not in names_in(at, "ai.onnx.ml")
    schema = onnx.defs.get_schema("Gemm", 11)
    described = cli_json("ops", "Gemm", *at["worker"], "--opset", 11)
    [constraint] = described["type_constraints"]
    assert set(constraint["allowed_types"]) == set(schema.type_constraints[0].allowed_type_strs)
    lines = [line.split() for line in cli("ops", "Gemm", *at["worker"]).splitlines()]
    assert ["C", "T", "optional"] in lines
    assert ["transA", "INT", "0"] in lines
    assert any(line[:1] == ["T"] and "tensor(float)," in line for line in lines)
    assert_fails(["ops", "dance", *at["worker"]], "dance")
    assert_fails(["ops", "--domain", "dance", *at["worker"]], "dance")


@pytest.mark.parametrize(
    "encode",
    [
        lambda ops: ops.SerializeToString(),
        lambda ops: text_format.MessageToString(ops).encode(),
        lambda ops: json_format.MessageToJson(ops).encode(),
        lambda ops: text_format.MessageToString(ops).replace("\n", "\r\n").encode("utf-16"),
        lambda ops: json_format.MessageToJson(ops).encode("utf-8-sig"),
    ],
)
def test_check_tells_nd4js_ops_from_those_that_share_a_name(at, tmp_path, encode):
    ops = OpDescriptorList(opList=[{"name": n} for n in ("reduce_sum", "Gemm", "größe\x1b[2J")])
    (tmp_path / "ops").write_bytes(encode(ops))
    words = ["ops", *at["worker"], "--check", tmp_path / "ops"]
    expected = {"runs": ["reduce_sum"], "same_name": ["Gemm"], "missing": ["größe\x1b[2J"]}
    assert cli_json(*words) == expected
    assert "größe\\x1b[2J" in cli(*words)


def test_check_lines_up_wide_names_and_refuses_an_op_without_one(at, tmp_path):
    words = ["ops", *at["worker"], "--check", tmp_path / "ops"]
    (tmp_path / "ops").write_text('opList { name: "行列積" } opList { name: "o\u0308" }')
    assert cli(*words).splitlines()[:3] == ["OP      RUNS", "行列積  no", "o\u0308       no"]
    (tmp_path / "ops").write_text('opList { name: "abs" } opList { }')
    assert_fails(words, "op number 2 has no name")


@pytest.mark.skipif(not ND4J_OPS.exists(), reason="../shared/data is absent")
def test_check_reads_nd4js_own_list(at):
    names = {op.name for op in text_format.Parse(ND4J_OPS.read_text(), OpDescriptorList()).opList}
    checked = cli_json("ops", *at["worker"], "--check", ND4J_OPS)
    assert set(checked["runs"]) == names & names_in(at, "nd4j")
    assert len(checked["runs"]) >= 80
    assert sorted(name for group in checked.values() for name in group) == sorted(names)


@contextlib.contextmanager
def local(folder, *words):
    """Yields the process, its addresses and its children, and then checks that nothing is left."""
    scratch = folder / "tmp"
    scratch.mkdir()
    command = ["insitu", "local", "--json", *words]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder, env=environment) as process:
        try:
            addresses = json.loads(process.stdout.readline())
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            assert len(children) == 1 + len(addresses["workers"])
            yield process, addresses, [int(pid) for pid in children]
            process.wait(60)
        finally:
            process.kill()
    if process.returncode == -signal.SIGKILL:
        wait_until(lambda: not any(map(is_running, children)))
    else:
        assert not any(map(is_running, children))
        assert not list(scratch.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_local_serves_until_a_signal(tmp_path, number):
    (tmp_path / 'a: "ü".csv').write_text("1,2\n?,4\n5,6\n")
    (tmp_path / "b.csv").write_text("7,8\n9,10\n")
    sites = ['no:t=a: "ü".csv', "south:t=b.csv", "south:u=b.csv", "bare"]
    options = ["--columns", "x,y", "--missing", "?", "--allow", "extremes,models"]
    options += ["--min-rows", "2", "--min-cell", "1"]
    with local(tmp_path, *sites, *options) as (process, addresses, _):
        with insitu.connect(addresses["coordinator"]) as session:
            assert session.table("t").dropna()["x"].max().compute() == 9
            assert session.table("u").count() == 2
        model = save_model(tmp_path / "m.onnx", SCORE)
        cli("model", "load", "m", model, "--worker", addresses["workers"]["bare"])
        process.send_signal(number)
    assert process.returncode == (-number if number == signal.SIGKILL else 0)


@pytest.mark.parametrize("tls", [False, True])
def test_local_aggregates_securely_and_keeps_an_audit_log(tmp_path, visit_files, visits, tls):
    sites = [f"{site}:visits={files['visits']}" for site, files in visit_files.items()]
    with local(tmp_path, *sites, *["--tls"] * tls) as (process, printed, _):
        address, identity = printed["coordinator"], printed["identity"]
        with insitu.connect(address, identity=identity, secure_aggregation=True) as session:
            assert session.table("visits")["age"].sum().compute() == visits["age"].sum()
        cli("workers", "--coordinator", address, code=1 if tls else 0)
        assert "visits" in cli("audit", "show", "--config", printed["configs"]["north"])
        process.terminate()


def test_local_runs_a_pool_on_the_given_folder_alone(tmp_path):
    (tmp_path / "lake").mkdir()
    for path in (tmp_path / "lake/in.csv", tmp_path / "out.csv"):
        path.write_text("x\n1\n2\n")
    with local(tmp_path, "--pool", "2", "--pool-root", "lake") as (process, printed, _):
        assert list(printed["workers"]) == ["pool-0", "pool-1"]
        with insitu.connect(printed["coordinator"]) as session:
            assert len(session.pool_workers()) == 2
            assert session.read_csv("in.csv")["x"].sum().compute() == 3
            with pytest.raises(insitu.DataError, match="root"):
                session.read_csv(tmp_path / "out.csv")
        process.terminate()
    assert_fails(["local", "--pool", "0"], "SITE or --pool", code=2)


def test_local_ends_when_a_daemon_does(tmp_path):
    with local(tmp_path, "north") as (process, _, children):
        os.kill(children[0], signal.SIGKILL)
    assert process.returncode == 1


def test_local_says_why_it_cannot_start(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    ragged = tmp_path / "ragged.csv"
    ragged.write_text("a,b\n1,2\n1,2,3\n")
    assert_fails(["local", f"north:t={tmp_path}/absent.csv"], "north", "absent.csv")
    assert_fails(["local", f"north:t={ragged}"], "site north cannot read t")
    assert_fails(["local", f"north:t={ragged}", f"north:t={ragged}"], "two files")
    assert_fails(["local", "north", "--allow", "dancing"], "dancing", "north did not start")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_fails(["local", "north", "--port", taken.getsockname()[1]], "in use")
    assert not list((tmp_path / "tmp").iterdir())
