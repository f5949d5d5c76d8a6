"""`insitu run` and `insitu explain`, of ONNX graphs and of Programs."""

import hashlib
import re
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import grpc
import numpy as np
import onnx
import pytest
from google.protobuf import json_format, text_format
from onnx import helper, numpy_helper

import insitu
from cli_support import assert_fails, cli, cli_json, results, to
from insitu.v1 import coordinator_pb2
from insitu.v1.program_pb2 import Program
from small_models import HEADER, MIXING, SCORE, ZIP, run_locally, save_model, to_model
from support import PUBLIC, ROOT, assert_same

MEAN_RISK = """g (float[N, 2] X, float[2, 1] W) => (float[1] mean)
<int64[1] rows = {0}, float top = {0.6}> {
  z = MatMul(X, W)
  p = Sigmoid(z)
  capped = Clip(p, , top)
  [pool] mean = ReduceMean<keepdims = 0>(capped, rows)
}
"""
W = np.float32([[0.03], [-0.06]])
WEIGHTED_SUM = """# The sum of 1 @ 2.
instructions { op { name: "matmul" } inputs: [1, 2] outputs: 3 }
instructions { op { name: "sum" } inputs: 3 outputs: 4 }
outputs: 4
"""
BOTH = ["--dataset", "X=visits:age,bmi", "--dropna"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("w.npy", W)


@pytest.fixture
def x(visits):
    return visits.dropna(subset="bmi")[["age", "bmi"]].to_numpy(np.float32)


def on(cluster, content, name="file", command="run"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [command, name, *to(cluster)]


def graph_on(cluster, model, command="run"):
    model = to_model(model) if isinstance(model, str) else model
    return on(cluster, model.SerializeToString(), "g.onnx", command)


def test_a_graph_that_keeps_rows_apart_runs_whole(public_cluster, x):
    outputs = results(*graph_on(public_cluster, SCORE), *BOTH)
    for ours, theirs in zip(outputs.values(), run_locally(SCORE, X=x), strict=True):
        assert_same(ours, theirs)
    plan = cli_json(*graph_on(public_cluster, SCORE, "explain"), *BOTH)
    assert [each["op"]["name"] for each in plan["instructions"]].count("model") == 1
    assert_same(results(*graph_on(public_cluster, ZIP), *BOTH)["Y"], x)


def test_a_graph_that_reduces_runs_federated_under_the_default_policy(default_cluster, visits, x):
    run = [*graph_on(default_cluster, MEAN_RISK), *BOTH, "--input", "W=w.npy"]
    assert_same(results(*run)["mean"], run_locally(MEAN_RISK, X=x, W=W)[0], ulps=32)
    sites = visits.dropna(subset="bmi")["site"].to_numpy()
    for choice in (["--exclude", "north"], ["--sites", "east,south"]):
        [expected] = run_locally(MEAN_RISK, X=x[sites != "north"], W=W)
        assert_same(results(*run, *choice)["mean"], expected, ulps=32)
    report = cli_json(*run)["report"]
    assert report["rounds"] == 1
    assert {s["name"]: s["rows"] for s in report["sites"]} == {s: sum(sites == s) for s in sites}
    assert re.search(r"FEDERATED .* sum\(.*node `pool`", cli("explain", *run[1:]))


def test_a_classifiers_mean_probability(public_cluster, x):
    text = """g (float[N, 2] X) => (seq(map(int64, float)) each, float[1, 2] mean) {
      label, p = ai.onnx.ml.LinearClassifier<classlabels_ints = [0, 1], intercepts = [0.5, -0.5],
        coefficients = [-0.03, 0.06, 0.03, -0.06], post_transform = "SOFTMAX">(X)
      each = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(p)
      rows = Constant<value = int64[1] {0}>()
      mean = ReduceMean(p, rows)
    }"""
    each, mean = run_locally(text, X=x)
    outputs = results(*graph_on(public_cluster, text), *BOTH)
    assert_same(outputs["each"], np.float32([list(row.values()) for row in each]))
    assert_same(outputs["mean"], mean, ulps=32)
    assert list(results(*graph_on(public_cluster, text), *BOTH, "--output", "mean")) == ["mean"]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", "bool int8 uint16 int32 uint32 uint64 float16 float64".split())
def test_initializers_of_each_type_become_constants(public_cluster, x, dtype, raw):
    model = to_model("""g (float[N, 2] X) => (float total) {
      c = Cast<to = 1>(k)
      scaled = Mul(X, c)
      total = ReduceSum<keepdims = 0>(scaled)
    }""")
    k = np.array([0, -3 if dtype[0] in "if" else 3]).astype(dtype)
    typed = helper.make_tensor("k", helper.np_dtype_to_tensor_dtype(k.dtype), [2], k)
    model.graph.initializer.append(numpy_helper.from_array(k, "k") if raw else typed)
    total = results(*graph_on(public_cluster, model), *BOTH)["total"]
    assert_same(total, run_locally(model, X=x)[0], ulps=32)


def test_a_softmax_over_the_rows_covers_all_sites(public_cluster, x):
    pooled = results(*graph_on(public_cluster, MIXING), *BOTH)["Y"]
    np.testing.assert_allclose(pooled, run_locally(MIXING, X=x)[0], rtol=1e-5)


def test_what_cannot_run_on_rows_names_its_node(public_cluster, x):
    running = """g (float[N, 2] X) => (float[N, 2] Y) <int64 rows = {0}> {
      [so_far] Y = CumSum(X, rows)
    }"""
    run = [*graph_on(public_cluster, running), *BOTH]
    assert_fails(run, "node `so_far`: CumSum")
    assert_same(results(*run, "--row-by-row")["Y"], x)
    branching = """g (float[N, 2] X) => (float y) <bool yes = {1}> {
      total = ReduceSum<keepdims = 0>(X)
      [choice] y = If<then_branch = a () => (float u) { u = Neg(total) },
                      else_branch = b () => (float v) { v = Abs(total) }>(yes)
    }"""
    assert_fails([*graph_on(public_cluster, branching), *BOTH], "node `choice`", "`total`")


def test_a_graph_for_one_row_is_not_run_on_all_rows_together(public_cluster, x):
    text = """g (float[1, 2] X) => (float[1, 2] Y) {
      mean = ReduceMean(X)
      Y = Sub(X, mean)
    }"""
    run = [*graph_on(public_cluster, text), *BOTH]
    assert_fails(run, "input `X` declares 1 row", "--row-by-row")
    assert_same(results(*run, "--row-by-row")["Y"], x - x.mean(axis=1, keepdims=True))


def test_a_line_break_in_a_name_starts_no_line_of_the_error(default_cluster):
    message = cli(*graph_on(default_cluster, SCORE), "--dataset", "X=visits:age,a\nb", code=1)
    assert "`a\\nb`" in message


def test_external_data_is_refused(public_cluster):
    model = to_model(SCORE)
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(W, "W"))
    onnx.save(model, "g.onnx", save_as_external_data=True, size_threshold=0, location="w.bin")
    assert_fails(["run", "g.onnx", *to(public_cluster), *BOTH], "external")


def test_a_sites_refusal_exits_with_3(default_cluster):
    assert_fails([*graph_on(default_cluster, SCORE), *BOTH], "refused", "north", code=3)


def test_columns_are_cast_only_if_no_cell_changes(public_cluster, visits):
    text = "g (int32[N] k) => (int32 total) { total = ReduceSum<keepdims = 0>(k) }"
    run = [*graph_on(public_cluster, text), "--dataset"]
    assert_same(results(*run, "k=visits:age")["total"], np.int32(visits["age"].sum()))
    assert results(*run, "k=visits:children", "--dropna")["total"] == visits["children"].sum()
    assert results(*run, "k=positions")["total"] == sum(range(1000))
    assert_fails([*run, "k=visits:children"], "input `k`", "--dropna")
    assert_fails([*run, "k=visits:bmi", "--dropna"], "not exact as int32")

    text = "g (string[N, 2] s, double[N] v) => (string[N, 2] t, double[N] w) {"
    run = graph_on(public_cluster, text + "t = Identity(s) w = Identity(v) }")
    run += ["--dataset", "s=visits:ward,site", "--dataset", "v=visits:bmi"]
    outputs, complete = results(*run, "--dropna"), visits.dropna(subset=["ward", "bmi"])
    assert outputs["t"].tolist() == complete[["ward", "site"]].to_numpy().tolist()
    assert_same(outputs["w"], complete["bmi"])
    assert_fails(run, "missing")


def test_an_integer_that_float64_would_round_is_refused():
    Path("t.csv").write_text(f"small,large\n{2**53 - 1},{2**53 + 1}\n")
    with insitu.local_cluster({"solo": {"t": "t.csv"}}, policy=PUBLIC) as cluster:
        run = graph_on(cluster, "g (int64[N] k) => (int64[N] same) { same = Identity(k) }")
        assert results(*run, "--dataset", "k=t:small")["same"].tolist() == [2**53 - 1]
        assert_fails([*run, "--dataset", "k=t:large"], "not exact as int64")


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        ("--input W=w.npy", ["input `X`", "not bound"]),
        ("--input W=w.npy --dataset X=visits:age", ["input `X`", "2 column(s), not 1"]),
        ("--input W=w.npy --dataset X=visits:age,bmj", ["input `X`", "bmj"]),
        ("--input W=w.npy --dataset X=visit:age,bmi", ["input `X`", "visit"]),
        ("--input W=w.npy --input X=w.npy", ["float[N,2]", "holds float[2,1]"]),
        ("--input W=w.npy --input W=w.npy", ["twice"]),
        ("--input V=w.npy", ["`V`", "X, W"]),
        ("--input W=w.npy --exclude north", ["--dataset only"]),
        ("--input W=w.npy --dataset X=visits:age,bmi --exclude nort", ["nort"]),
        ("--input W=w.npy --dataset X=visits:age,bmi --output z", ["`z`", "mean"]),
        ("--model g.onnx", ["for a Program"]),
    ],
)
def test_a_wrong_binding_is_named(default_cluster, words, parts):
    assert_fails([*graph_on(default_cluster, MEAN_RISK), *words.split()], *parts)


def program(text=WEIGHTED_SUM):
    return text_format.Parse(text, Program())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_text_reads_the_same_however_it_is_saved(default_cluster, x, encoding):
    def saved(text):
        return on(default_cluster, text.replace("\n", "\r\n").encode(encoding))

    bound = ["--dataset", "1=visits:age,bmi", "--dropna", "--input", "2=w.npy"]
    for text in (WEIGHTED_SUM, json_format.MessageToJson(program())):
        assert results(*saved(text), *bound)["4"] == pytest.approx((x @ W).sum(), rel=1e-5)
    mean = results(*saved(f"# größe\n{HEADER}{MEAN_RISK}"), *BOTH, "--input", "W=w.npy")["mean"]
    assert_same(mean, run_locally(MEAN_RISK, X=x, W=W)[0], ulps=32)


def test_a_binary_programs_constants_can_be_replaced(default_cluster):
    message = program()
    for number in (1, 2):
        tensor = {"data_type": 11, "dims": [2], "raw_data": np.array([3.0, 4.0]).tobytes()}
        message.constants.add(id=number, value={"tensor": tensor})
    run = on(default_cluster, message.SerializeToString())
    assert cli(*run) == "4: double\n  25.0\n"
    assert results(*run, "--input", "2=w.npy")["4"] == pytest.approx(([3, 4] @ W).sum())
    assert_fails([*run, "--input", "3=w.npy"], "`3` is not the id of a constant")
    assert_fails([*run, "--dataset", "1=visits:age,bmi,id"], "instruction 0: matmul")
    message.constants[1].uploaded = 7
    assert_fails(on(default_cluster, message.SerializeToString()), "--input 2=")


def argument(name, *values):
    fields = f'name: "{name}" argType: STRING'
    return " ".join(f'argDescriptor {{ {fields} stringValue: "{v}" }}' for v in values)


def test_a_programs_models_come_from_files(public_cluster, x):
    sha256 = hashlib.sha256(save_model(Path("score.onnx"), SCORE).read_bytes()).hexdigest()
    cast = 'name: "astype" argDescriptor { name: "dtype" argType: DATA_TYPE dataTypeValue: FLOAT }'
    model = f'name: "model" {argument("model", sha256)}'
    text = f"""instructions {{ op {{ {cast} }} inputs: 1 outputs: 2 }}
      instructions {{ op {{ {model} }} inputs: 2 outputs: [3, 4] }}
      outputs: 3 models: "{sha256}"
    """
    run = [*on(public_cluster, text), "--dataset", "1=visits:age,bmi", "--dropna"]
    assert_fails(run, sha256, "--model")
    assert_same(results(*run, "--model", "score.onnx")["3"], run_locally(SCORE, X=x)[0])


TABLE = f'instructions {{ op {{ name: "table" {argument("dataset", "visits")} }} outputs: 1 }}'
COUNT = TABLE + 'instructions { op { name: "table.count" } inputs: 1 outputs: 2 } outputs: 2'


def test_a_table_is_printed_with_its_missing_cells(public_cluster, visits):
    run = on(public_cluster, TABLE + "outputs: 1")
    columns = {each["name"]: each["data"] for each in results(*run)["1"]["columns"]}
    assert columns == visits.astype(object).where(visits.notna(), None).to_dict("list")
    assert cli(*run).splitlines()[1].split() == list(visits)
    run = on(public_cluster, TABLE + "outputs: [1, 2]")
    assert_fails([*run, "--dataset", "2=visits:age", "--exclude", "east"], "`table` instructions")


BAD_FILES = {
    "empty": b"",
    "Markdown fence": b"```\noutputs: 1\n```",
    "line 2, column": b'outputs: 1\ninstructions { opp: "x" }',
    "the JSON of Program": b'{"outputs": [1], "extra": 1}',
    "no `outputs`": b"format_version: 1",
    "cut short": program().SerializeToString()[:-9],
    "line 2 is not UTF-8": "outputs: 1\n# größe".encode("cp1252"),
    "save it as UTF-8": "outputs: 1".encode("utf-16-le"),
    "starts as UTF-16LE": "outputs: 1".encode("utf-16")[:-1],
    "no-break space": "outputs:\xa01".encode(),
    "ONNX text": (HEADER + SCORE[:-3]).encode(),
    "out of range": (HEADER + SCORE.replace("N, 2", "9" * 30)).encode(),
    "nested more than": (HEADER + "g (" + "seq(" * 100_000).encode(),
    "100 deep": (HEADER + "g () => () {" + 'y = If<a = "}" , b = g () => () {' * 100_000).encode(),
    "too deep": b"constants { value { " + b"optional { value { " * 100_000,
    "JSON of": b'{"constants": [{"value": ' + b'{"optional": {"value": ' * 100_000,
}


@pytest.mark.parametrize("word", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(default_cluster, word):
    message = cli(*on(default_cluster, BAD_FILES[word]), code=1)
    assert message.startswith("insitu: file: ")
    assert word in message
    assert len(message) < 1000


def test_the_timeout_names_the_site_that_is_late(visit_files):
    with insitu.local_cluster(visit_files) as cluster:
        cluster.workers["north"].kill()
        assert_fails([*on(cluster, COUNT), "--timeout", 0.3], "north")


def test_ctrl_c_cancels_the_job_and_closes_the_session():
    """A stand-in coordinator, since a real one does not tell which calls it got."""
    calls, watching, ended = [], Event(), Event()
    running = coordinator_pb2.SubmitResponse(status={"state": coordinator_pb2.JOB_STATE_RUNNING})

    def watch(*_):
        watching.set()
        ended.wait(60)
        yield b""

    def unary(name, reply=b""):
        return grpc.unary_unary_rpc_method_handler(lambda *_: calls.append(name) or reply)

    handlers = {name: unary(name) for name in ("Cancel", "CloseSession")}
    handlers["Submit"] = unary("Submit", running.SerializeToString())
    handlers["Watch"] = grpc.unary_stream_rpc_method_handler(watch)
    Path("count").write_text(COUNT)
    with ThreadPoolExecutor(4) as pool:
        service = grpc.method_handlers_generic_handler("insitu.v1.Coordinator", handlers)
        server = grpc.server(pool, [service])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            with subprocess.Popen(["insitu", "run", "count", "--coordinator", address]) as process:
                assert watching.wait(60)
                process.send_signal(signal.SIGINT)
        finally:
            ended.set()
            server.stop(None).wait()
    assert process.returncode == 130
    assert calls[-3:] == ["Submit", "Cancel", "CloseSession"]


def test_the_commands_of_the_manual(default_cluster, monkeypatch):
    monkeypatch.setenv("INSITU_IDENTITY", str(default_cluster.identity()))
    manual = (ROOT / "docs/cli.md").read_text()
    for name, text in re.findall(r"`([\w.]+)`:\n\n```text\n(.*?)```", manual, re.DOTALL):
        Path(name).write_text(text)
    np.save("x.npy", np.float32([[40, 22.5]]))
    np.save("w.npy", np.array([0.03, -0.06]))
    Path("export.csv").write_text("age,bmi\n40,22.5\n")
    script = "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))
    script = script.replace("127.0.0.1:7000", default_cluster.address)
    script = script.replace("127.0.0.1:7001", default_cluster.workers["east"].address)
    script = script.replace("worker.yaml", str(default_cluster.workers["east"].config))
    script = script.replace("my-identity", str(default_cluster.identity("analyst-1")))
    commands = [line for line in script.splitlines() if not re.search("insitu local|--check", line)]
    assert len(commands) >= 10
    for command in commands:
        cli(*shlex.split(command, comments=True)[1:])
