"""The installed package: its example, and tests/client/cpp/scenarios.cc against real daemons."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np
import onnx
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import insitu
from cli_support import approve_pending
from insitu.v1.coordinator_pb2 import SubmitRequest
from small_models import MIXING, SCORE, ZIP, run_locally, save_model
from support import PUBLIC, ROOT, assert_same, raw_channel, wait_until

SCENARIOS = ROOT / "tests/client/cpp/scenarios.cc"
# Type::Kind
TENSOR, SEQUENCE, MAP = 1, 3, 4


class Status(NamedTuple):
    code: str
    message: str
    rule: str
    sites: list


def tensor(data_type, shape, digits):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(data_type)
    return np.frombuffer(bytes.fromhex(digits), dtype).reshape(shape)[()]


def check_call(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, (result.stdout + result.stderr)[:5000]
    return result.stdout


@pytest.fixture(scope="module")
def build_folder():
    return Path(shutil.which("insitu")).resolve().parents[1]


@pytest.fixture(scope="module")
def prefix(build_folder, tmp_path_factory):
    """Moved after the install, since a package must not depend on its place."""
    folder = tmp_path_factory.mktemp("package")
    check_call("cmake", "--install", build_folder, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture(scope="module")
def build(prefix, build_folder, tmp_path_factory):
    cache = (build_folder / "CMakeCache.txt").read_text()
    compiler = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)$", cache, re.MULTILINE)[1]

    def build_project(source):
        out = tmp_path_factory.mktemp("build")
        options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler}"]
        check_call("cmake", "-S", source, "-B", out, "-G", "Ninja", *options)
        check_call("cmake", "--build", out)
        return out

    return build_project


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, text in {"score": SCORE, "mixing": MIXING, "zip": ZIP}.items():
        save_model(folder / f"{name}.onnx", text)
    return folder


@pytest.fixture(scope="module")
def play(build, models):
    """Runs a scenario, with one of `steps` at each of its pauses. Returns its results by name."""
    program = build(SCENARIOS.parent) / "scenarios"
    names = {"Status": Status, "tensor": tensor, "text": lambda x: bytes.fromhex(x).decode()}

    def run(scenario, cluster, *steps, address=None):
        """With no cluster, it is in plain text."""
        shown, steps = {}, iter(steps)
        command = [program, scenario, address or cluster.address, models]
        command.append(cluster.identity() if cluster else "")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as process:
            for line in process.stdout:
                name, expression = line.split(" ", 1)
                shown[name] = eval(expression, names)
                if name == "pause":
                    next(steps)()
                    print(file=process.stdin, flush=True)
        assert process.returncode == 0
        return shown

    return run


def place(marker):
    lines = enumerate(SCENARIOS.read_text().splitlines(), start=1)
    [number] = [number for number, line in lines if line.endswith(f"// @{marker}")]
    return f"scenarios.cc:{number}"


def assert_error(shown, name, code, *words):
    status = shown[name]
    assert status.code == code, status.message
    for word in (f"{place(name)}:", *words):
        assert word in status.message


def assert_all_same(actual, expected):
    assert not isinstance(actual, Status), actual
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same(ours, theirs, ulps=64)


def test_the_example_on_the_installed_programs_equals_statsmodels(
    prefix, build, visits, visit_files
):
    program = build(ROOT / "examples/cpp") / "logistic_regression"
    sites = [f"{site}:visits={files['visits']}" for site, files in visit_files.items()]
    command = [prefix / "bin/insitu", "local", "--json", *sites]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={}) as cluster:
        try:
            address = json.loads(cluster.stdout.readline())["coordinator"]
            output = check_call(program, address, "visits", "event", "age", "bmi")
        finally:
            cluster.terminate()
    assert "1 round trip over 3 sites" in output
    table = np.array([line.split()[1:] for line in output.splitlines()[2:]], dtype=float)
    fit = smf.logit("event ~ age + bmi", visits).fit(disp=False, tol=1e-12)
    np.testing.assert_allclose(table, np.column_stack([fit.params, fit.bse]), atol=1e-9)


def test_the_package_has_the_programs_and_no_internal_header(prefix):
    programs = {"insitu", "insitu-worker", "insitu-coordinator", "insitu-runtime"}
    assert set(os.listdir(prefix / "bin")) == programs
    headers = "".join(path.read_text() for path in (prefix / "include").rglob("*.h"))
    assert set(re.findall(r'#include ["<](\w+)/', headers)) == {"absl", "insitu"}


def test_no_program_looks_for_libraries_in_the_working_directory(prefix, build_folder):
    for program in (build_folder / "bin/insitu-worker", prefix / "bin/insitu-worker"):
        dynamic = check_call("x86_64-conda-linux-gnu-readelf", "-d", program)
        [folders] = re.findall(r"Library r\w*path: \[(.*)\]", dynamic)
        assert all(folder.startswith("/") for folder in folders.split(":"))


def test_the_examples_of_the_manual_run(build, models, visit_files, tmp_path):
    manual = (ROOT / "docs/cpp.md").read_text()
    start, *rest = re.findall(r"```cpp\n(.*?)```", manual, re.DOTALL)
    assert len(rest) >= 4
    end = "  return absl::OkStatus();\n"
    (tmp_path / "study.cc").write_text(start.replace(end, "".join(rest) + end))
    (tmp_path / "CMakeLists.txt").write_text(re.search(r"```cmake\n(.*?)```", manual, re.DOTALL)[1])
    shutil.copy(models / "score.onnx", tmp_path / "risk.onnx")
    with insitu.local_cluster(visit_files, policy=PUBLIC, pool=1, pool_roots=[tmp_path]) as cluster:
        command = [build(tmp_path) / "study", cluster.address, cluster.workers["pool-0"].address]
        environment = {**os.environ, "INSITU_IDENTITY": str(cluster.identity())}
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
    assert result.returncode == 0, result.stderr
    assert "FEDERATED" in result.stdout
    assert "100000 written, 100000 read" in result.stdout


def test_arrays_and_tables_equal_numpy_and_pandas(play, public_cluster, visits):
    shown = play("arrays", public_cluster)
    t = visits.dropna(subset="bmi")
    x = t[["age", "bmi"]].to_numpy(float)
    age, bmi = x.T
    old, heavy = age > 50, bmi >= 27
    moments = [x.sum(), x.mean(0), x.var(0, ddof=1), x.std(0, keepdims=True)]
    others = [x.min(0), x.max(0), old.any(), old.all(), len(t)]
    assert_all_same(shown["reductions"], moments + others)
    assert shown["rounds"] == 1
    assert shown["east"] == ["east", str((t["site"] == "east").sum())]
    arithmetic = [((age + 1) * bmi - 2) / 4, -age, age == 40, age != 40, age < 40, age >= 40]
    logic = [old & heavy, old | heavy, old ^ heavy, ~old, x * [2, 3]]
    assert_all_same(shown["operators"], arithmetic + logic)
    unary = [abs(bmi - 27), np.sqrt(bmi), np.exp(bmi), np.log(bmi), np.log1p(bmi)]
    unary += [np.tanh(bmi / 30), visits["bmi"].isna()]
    binary = [bmi**2, np.minimum(age, bmi), np.maximum(age, 50), np.where(old, bmi, 0)]
    shapes = [x[:, ::-1], bmi, age[:, None], x[:, :, None]]
    assert_all_same(shown["functions"], unary + binary + shapes)
    narrow = age.astype(np.float32)
    promoted = [narrow * 2.5, narrow * np.array(2.5), age.astype(np.int8) + 1, old + True]
    assert_all_same(shown["promotion"], promoted)

    sites = visits["site"]
    counts = [(visits["ward"] == "größe").sum(), len(visits.dropna()), 2 * len(visits)]
    assert shown["tables"] == [*counts, (sites != "north").sum(), (sites != "east").sum()]
    groups, sums = dict(shown["groups"]), visits.groupby("ward")["age"].sum()
    assert dict(zip(groups["ward"], groups["age"], strict=True)) == sums.to_dict()
    np.testing.assert_allclose(shown["eigh"][0], np.linalg.eigvalsh(x.T @ x))
    assert_same(shown["nanmean"], bmi.mean())
    kind, data_type, (rows, width) = shown["type"]
    assert (kind, data_type, rows[:5], width) == (TENSOR, onnx.TensorProto.DOUBLE, "rows:", 2)
    assert shown["columns"] == ["bmi", "age"]
    assert re.search(f"FEDERATED.*{place('explain')}\n", shown["explain"])


def test_onnx_ops_take_attributes_and_omitted_inputs(play, public_cluster, visits):
    shown = play("onnx_ops", public_cluster)
    age = visits["age"].to_numpy(float)
    assert_same(shown["clip"], np.minimum(age, 50))
    assert_same(shown["leaky"], np.maximum(age - 50, (age - 50) / 2).astype(np.float32))


def test_errors_name_the_users_line(play, default_cluster, visits):
    shown = play("errors", default_cluster)
    assert_error(shown, "operator", "INVALID_ARGUMENT", "add", f"asked for at {SCENARIOS.parent}")
    assert place("asked") in shown["operator"].message
    assert_error(shown, "compound", "INVALID_ARGUMENT", "multiply")
    assert_error(shown, "function", "INVALID_ARGUMENT", "matmul")
    assert_error(shown, "column", "FAILED_PRECONDITION", "agee")
    assert_error(shown, "op", "INVALID_ARGUMENT", "dance")
    assert_error(shown, "tensor", "INVALID_ARGUMENT", "3 elements")
    assert_error(shown, "utf8", "INVALID_ARGUMENT", "UTF-8")
    assert_error(shown, "zero", "INVALID_ARGUMENT", "timeout")
    assert_error(shown, "remote", "INVALID_ARGUMENT", "loopback")
    assert_error(shown, "policy", "PERMISSION_DENIED")
    assert (shown["policy"].rule, shown["policy"].sites) == ("min_cell", ["north", "south"])
    assert shown["unrelated"] == len(visits)
    assert "int64, not float64" in shown["item"].message


def test_check_numerics_stacks_and_profiles(play, default_cluster, visits):
    shown = play("debugging", default_cluster)
    assert_error(shown, "numerics", "FAILED_PRECONDITION", "log: produced a NaN at east")
    assert shown["numerics"].rule == "check_numerics"
    line, function = shown["frame"]
    assert line.endswith(place("numerics"))
    assert "Debugging" in function
    text, dot, trace = shown["plan"]
    assert (function in text, place("numerics") in dot, trace) == (True, True, "")
    text, dot, trace = shown["profile"]
    assert re.search(f"{place('numerics')} +north .* {(visits['site'] == 'north').sum()} ", text)
    assert "FEDERATED, " in dot
    assert sum(event.get("cat") == "site" for event in json.loads(trace)["traceEvents"]) == 3
    assert shown["rows"] == len(visits)


def test_loops_hit_the_plan_cache_and_threads_share_a_session(play, public_cluster, visits):
    shown = play("iteration", public_cluster)
    assert shown["cached"][1:] == [1, 1, 1]
    mean = visits["age"].mean()
    assert shown["centre"] == pytest.approx(mean + (0.25 - mean) / 16, rel=1e-14)
    assert shown["chain"] == 1
    assert shown["threads"] == [np.arange(300_000).sum() * i for i in range(4)]


class Relay(grpc.GenericRpcHandler):
    """Passes calls on, and notes each one's method and first request."""

    def __init__(self, channel):
        self.channel, self.calls = channel, []

    def service(self, details):
        def relay(requests, _):
            requests = list(requests)
            self.calls.append((details.method.rpartition("/")[2], requests[0]))
            return self.channel.stream_stream(details.method)(iter(requests), timeout=60)

        return grpc.stream_stream_rpc_method_handler(relay)


def test_a_constant_or_model_travels_once_and_is_freed(play, public_cluster):
    channel = raw_channel(public_cluster.address, public_cluster.identity())
    with channel, ThreadPoolExecutor(2) as pool:
        relay = Relay(channel)
        server = grpc.server(pool, [relay])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            shown = play("uploads", None, address=address)
        finally:
            server.stop(None).wait()
    assert (shown["first"][0], shown["second"][0]) == (sum(range(400_000)), 399_999)
    methods = [method for method, _ in relay.calls if method != "Watch"]
    assert methods[1:] == ["LoadModel", "Upload", "Submit", "Submit", "Submit", "CloseSession"]
    jobs = [SubmitRequest.FromString(sent) for method, sent in relay.calls if method == "Submit"]
    assert [(len(job.frees), len(job.model_frees)) for job in jobs] == [(0, 0), (0, 0), (1, 1)]
    assert [each.op.name for each in jobs[2].program.instructions] == ["add"]


def test_large_values_and_models_outlive_the_coordinator(play, visit_files, visits):
    with insitu.local_cluster(visit_files, policy=PUBLIC) as cluster:
        daemon = cluster._coordinator

        def start():
            daemon.start()
            daemon.wait_until_ready()

        shown = play("restart", cluster, daemon.kill, start)
    risk, _ = run_locally(SCORE, X=np.float32([[1, 2]]))
    for name in ("before", "after"):
        assert_all_same(shown[name], [np.arange(400_000.0) * len(visits), risk])
    assert_error(shown, "down", "UNAVAILABLE", daemon.address)
    # The call may go out before the client has seen its connection end.
    assert re.search("nothing answers|it closed the connection", shown["down"].message)


def test_movable_data(play, visit_files, visits, models):
    visits.to_parquet(models / "visits.parquet")
    (models / "cells.csv").write_text("1\n?\n3\n")
    with insitu.local_cluster(visit_files, pool=1, pool_roots=[models]) as cluster:

        def restart():
            cluster._coordinator.kill()
            cluster._coordinator.start()
            cluster._coordinator.wait_until_ready()

        shown = play("pool", cluster, restart)
    rows, old = np.arange(300_000.0).reshape(-1, 3), visits[visits["age"] > 40]
    uniform = np.random.Generator(np.random.Philox(key=7)).random((5, 2))
    actual = [shown[name] for name in ("sums", "random", "cells")]
    assert_all_same(actual, [rows.sum(axis=0), uniform, [1, np.nan, 3]])
    assert_all_same(shown["persisted"], [2 * rows.sum(axis=0), rows.sum()])
    counts = [shown[name] for name in ("pool_workers", "table_rows", "array_rows")]
    assert counts == [1, len(old), len(rows)]
    assert pd.read_parquet(models / "old").to_dict("list") == {"id": list(old["id"])}
    assert_same(pd.read_parquet(models / "rows")[["a", "b", "c"]], rows, ulps=0)
    assert_error(shown, "pinned", "INVALID_ARGUMENT", "never be placed on the pool")
    assert_error(shown, "no_files", "FAILED_PRECONDITION", "absent")
    assert_all_same(shown["again"], [len(visits), rows.sum()])
    assert_error(shown, "lost", "UNAVAILABLE", "persist it again")


def test_a_job_times_out_is_cancelled_or_waits_for_a_site(play, visit_files, visits):
    with insitu.local_cluster(visit_files) as cluster:
        north = cluster.workers["north"]
        north.kill()
        shown = play("timeouts", cluster, north.restart)
    assert shown["late"].code in ("DEADLINE_EXCEEDED", "UNAVAILABLE")
    assert shown["late"].sites == ["north"]
    assert shown["cancelled"].code == "CANCELLED"
    assert shown["waited"] == len(visits)


def test_models_score_the_sites_rows(play, public_cluster, models, visits):
    shown = play("models", public_cluster)
    x = visits.dropna(subset="bmi")[["age", "bmi"]].to_numpy(np.float32)
    risk, doubled = run_locally(SCORE, X=x)
    for name in ("first", "again"):
        assert_all_same(shown[name], [risk.mean(0), doubled.sum()])
    assert shown["sha256"] == hashlib.sha256((models / "score.onnx").read_bytes()).hexdigest()
    assert shown["input"] == (TENSOR, onnx.TensorProto.FLOAT, ["N", 2])
    assert_error(shown, "mixing", "INVALID_ARGUMENT", "over_rows")
    assert shown["row_by_row"] == x.size
    assert_error(shown, "absent", "INVALID_ARGUMENT", "absent.onnx", "No such file")
    assert_error(shown, "garbage", "INVALID_ARGUMENT")


def test_a_worker_runs_ops_and_models(play):
    with insitu.local_cluster({"solo": {}}) as cluster:
        shown = play("worker", cluster, address=cluster.workers["solo"].address)
    a = np.float32([[1, 2], [3, 4]])
    assert "role coordinator" in shown["wrong_daemon"].message
    assert "Gemm" in shown["ops"]
    assert "matmul" not in shown["ops"]
    assert_all_same(shown["gemm"], [a.T @ a / 2])
    assert_all_same(shown["large"], [-np.arange(300_000.0)])
    assert_all_same(shown["clip"], [np.minimum(a, 2)])
    assert_all_same(shown["filled"], [np.array([7, 7])])
    assert_all_same(shown["sequence"][0], [a])
    assert shown["optional"] == [False]
    assert_error(shown, "bad_op", "INVALID_ARGUMENT", "dance")
    assert shown["loaded"].code == shown["unloaded"].code == "OK"
    assert shown["output"] == (SEQUENCE, (MAP, (TENSOR, onnx.TensorProto.FLOAT, [])))
    assert shown["listed"] == ["zip"]
    assert shown["run"] == run_locally(ZIP, X=a)
    assert_error(shown, "gone", "NOT_FOUND", "zip")


def test_a_session_aggregates_securely_and_declares_parameters(play, default_cluster, visits):
    shown = play("secure", default_cluster)
    assert shown["sums"] == [visits["age"].sum() * factor for factor in (2, 3)]
    assert shown["report"] == [1, len(visits), 1]
    assert shown["weak"][1] == onnx.TensorProto.FLOAT
    assert_error(shown, "lazy", "INVALID_ARGUMENT", "constant")
    assert_error(shown, "unnamed", "INVALID_ARGUMENT", "name")


def test_one_approval_covers_any_value_of_a_parameter(play, visit_files, visits):
    with insitu.local_cluster(
        {"east": visit_files["east"]}, policy={"mode": "approved"}
    ) as cluster:
        shown = play("approval", cluster, lambda: approve_pending(cluster.workers["east"]))
    assert (shown["before"].rule, shown["literal"].rule) == ("approval", "approval")
    assert shown["after"] == 3 * visits["age"][:47].sum()


def test_a_breakpoint_waits_for_a_debugger(play, default_cluster, guarded, visits):
    def resume():
        wait_until(guarded.paused_jobs)
        [pause] = guarded.paused_jobs()
        guarded.attach(pause).resume()
        assert pause.line.endswith(place("paused"))

    shown = play("breakpoints", default_cluster, resume)
    assert shown["sum"] == visits["age"].sum()
    assert_error(shown, "odd", "INVALID_ARGUMENT", "nonfinite")


def test_the_coordinator_relays_a_workers_calls(play):
    with insitu.local_cluster({"größe": {}}, dial_out=True) as cluster:
        shown = play("relay", cluster, cluster.workers["größe"].kill)
    assert_all_same(shown["large"], [-np.arange(300_000.0)])
    assert (shown["offline"].code, shown["offline"].sites) == ("UNAVAILABLE", ["größe"])
    assert "nothing answers" not in shown["offline"].message
    assert_error(shown, "no_identity", "UNAVAILABLE", "identity", "insitu doctor")
    assert "nowhere" in shown["no_folder"].message
    assert_error(shown, "session_site", "INVALID_ARGUMENT", "site")


def test_a_worker_names_the_rule_that_refuses_a_direct_call(play):
    with insitu.local_cluster({"solo": {}}, policy={"expires": "2020-01-01"}) as cluster:
        refused = play("refused", cluster, address=cluster.workers["solo"].address)["refused"]
    assert (refused.code, refused.rule) == ("PERMISSION_DENIED", "expires")
