"""No model can crash, hang or exhaust a daemon."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import insitu
from support import PUBLIC, cpu_seconds, identity_model, is_running, parse_model, wait_until
from worker_files import runtime_pids

X = np.float32([[1, -2]])
SCALED = "g (float[N, 2] x) => (float[N, 2] y) <float[2] w = {3, 4}> { [scale] y = Mul(x, w) }"
LOOPS = """
g (float[N, 2] x) => (float[N, 2] y) <bool go = {1}> {
    y = Loop<body = b (int64 i, bool c, float[N, 2] v) => (bool d, float[N, 2] w) {
        d = Identity(c)
        w = Neg(v)
    }>("", go, x)
}"""
GROWS = LOOPS.replace("Neg(v)", "Concat<axis = 0>(v, v)").replace("[N, 2] v", "[?, 2] v")
GROWS = GROWS.replace("[N, 2] w", "[?, 2] w").replace("[N, 2] y", "[?, 2] y")
ALLOCATES = """
g (float[N, 2] x) => (float[?, ?] y) <int64[2] scale = {1000000, 100000}> {
    shape = Shape(x)
    large = Mul(shape, scale)
    y = ConstantOfShape(large)
}"""


def wait_until_busy(pid):
    start = cpu_seconds(pid)
    wait_until(lambda: cpu_seconds(pid) > start + 0.2)


def changed(change):
    model = parse_model(SCALED)
    change(model)
    return model.SerializeToString()


def make_external(tensor):
    tensor.ClearField("float_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")


def hide_external_in_subgraph(model):
    model.CopyFrom(parse_model(LOOPS))
    constant = model.graph.node[0].attribute[0].g.node.add(op_type="Constant", output=["unused"])
    constant.attribute.append(helper.make_attribute("value", helper.make_tensor("t", 1, [1], [1])))
    make_external(constant.attribute[0].t)


def hide_external_in_sparse_initializer(model):
    values, indices = helper.make_tensor("s", 1, [1], [1]), helper.make_tensor("", 7, [1], [0])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    make_external(model.graph.sparse_initializer[0].values)


def use_domain(domain, op):
    def change(model):
        model.graph.node[0].domain, model.graph.node[0].op_type = domain, op
        model.opset_import.add(domain=domain, version=1)

    return change


def call_itself(model):
    use_domain("local", "Again")(model)
    node = helper.make_node("Again", ["a", "b"], ["c"], domain="local")
    model.functions.append(
        helper.make_function("local", "Again", ["a", "b"], ["c"], [node], model.opset_import)
    )


def set_weights(dims, raw_data):
    return lambda model: model.graph.initializer[0].CopyFrom(
        TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, raw_data=raw_data)
    )


def nested(depth):
    model = identity_model(helper.make_tensor_type_proto(TensorProto.FLOAT, [1]))
    for value in (model.graph.input[0], model.graph.output[0]):
        inner = value.type
        for _ in range(depth):
            inner = inner.sequence_type.elem_type
        inner.tensor_type.elem_type = TensorProto.FLOAT
    return model.SerializeToString()


WHOLE = parse_model(SCALED).SerializeToString()
HUGE_INPUT = helper.make_tensor_type_proto(TensorProto.FLOAT, [2**40, 2**40])
BAD_MODELS = {
    "empty": (b"", "no graph"),
    "truncated": (WHOLE[: len(WHOLE) // 2], "truncated"),
    "truncated between fields": (changed(lambda m: m.ClearField("opset_import")), "truncated"),
    "text": (SCALED.encode(), "does not parse"),
    "unknown op": (
        changed(use_domain("", "Frobnicate")),
        "`scale` has the unknown op `Frobnicate`",
    ),
    "opset": (changed(lambda m: setattr(m.opset_import[0], "version", 99)), "opset 99"),
    "ml opset": (
        changed(lambda m: setattr(m.opset_import[1], "version", 9)),
        "opset 9 of `ai.onnx.ml`",
    ),
    "IR version": (changed(lambda m: setattr(m, "ir_version", 99)), "IR version 99"),
    "external": (changed(lambda m: make_external(m.graph.initializer[0])), "`w`.*external data"),
    "external in a subgraph": (changed(hide_external_in_subgraph), "external data"),
    "external and sparse": (changed(hide_external_in_sparse_initializer), "external data"),
    "custom op": (changed(use_domain("com.example", "Mul")), "`com.example`.*custom-op library"),
    "vendor op": (changed(use_domain("com.microsoft", "EPContext")), "custom-op library"),
    "our own kernel": (
        changed(use_domain("insitu.kernels", "Function_float64")),
        "custom-op library",
    ),
    "recursion": (changed(call_itself), "(?i)cycle"),
    "too few bytes": (changed(set_weights([2], b"1234")), r"4 bytes.*float32\(2,\), needs 8"),
    "too few entries": (changed(lambda m: m.graph.initializer[0].float_data.pop()), "1 entries"),
    "overflow": (changed(set_weights([2**62, 4], b"")), r"2\^44"),
    "negative length": (changed(set_weights([-2, -1], b"12345678")), "negative"),
    "declared overflow": (identity_model(HUGE_INPUT).SerializeToString(), r"2\^44"),
    "nested": (nested(17), "nested more than 16 deep"),
    "nested past protobuf's limit": (nested(60), "nested far too deep"),
    "undefined input": (changed(lambda m: m.graph.ClearField("initializer")), "'w'"),
}


@pytest.fixture(scope="module")
def cluster(visit_files):
    sites = {"east": visit_files["east"]}
    with insitu.local_cluster(
        sites, policy=PUBLIC, model_timeout_seconds=3, model_memory_mb=256
    ) as it:
        yield it


@pytest.fixture
def client(cluster):
    """Afterwards, checks that the same worker process still runs a model."""
    with cluster.workers["east"].connect() as connected:
        yield connected
        connected.load_model("good", WHOLE)
        assert connected.run_model("good", {"x": X})[0].tolist() == [[3, -8]]


@pytest.mark.parametrize(("model", "cause"), BAD_MODELS.values(), ids=BAD_MODELS)
def test_a_bad_model_is_refused_with_its_cause(cluster, client, model, cause):
    with pytest.raises(insitu.PlanError, match=cause):
        client.load_model("bad", model)
    with cluster.connect() as session, pytest.raises(insitu.PlanError, match=cause):
        session.load_model(model)


def test_types_may_nest_up_to_the_limit(client):
    model = onnx.load_from_string(nested(16))
    assert client.load_model("deep", model).inputs[0] == model.graph.input[0]


def test_an_ops_attribute_cannot_name_a_file(client):
    tensor = helper.make_tensor("t", TensorProto.FLOAT, [1], [1])
    make_external(tensor)
    with pytest.raises(insitu.PlanError, match="external data"):
        client.execute("Constant", value=tensor)


def test_damaged_models_get_an_answer(client):
    generator, refused = random.Random(0), 0
    for _ in range(300):
        model = bytearray(WHOLE)
        for _ in range(generator.randint(1, 3)):
            model[generator.randrange(len(model))] = generator.randrange(256)
        try:
            client.load_model("damaged", bytes(model))
            client.run_model("damaged", {"x": X})
        except insitu.PlanError:
            refused += 1
    assert 200 < refused < 300


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (LOOPS, r"3 s \(model_timeout_seconds\)"),
        (GROWS, r"256 MiB of memory \(model_memory_mb\)"),
        (ALLOCATES, r"256 MiB of memory \(model_memory_mb\)"),
    ],
    ids=["loops", "grows", "allocates"],
)
def test_a_runaway_model_ends_at_its_limit(cluster, client, text, limit):
    client.load_model("runaway", parse_model(text))
    with pytest.raises(insitu.Error, match=limit):
        client.run_model("runaway", {"x": X})
    with cluster.connect() as session:
        rows = session.table("visits")[["age", "id"]].to_array().astype("float32")
        with pytest.raises(insitu.Error, match=limit):
            session.load_model(parse_model(text))(rows, row_by_row=True).compute()
        assert session.table("visits").count() == 47


@pytest.fixture
def patient(visit_files):
    """A worker whose limits no test reaches, with a model that never ends."""
    with insitu.local_cluster(
        {"east": visit_files["east"]}, policy=PUBLIC, model_timeout_seconds=3600
    ) as it:
        with it.workers["east"].connect() as client:
            client.load_model("loops", parse_model(LOOPS))
        yield it


def test_a_callers_deadline_kills_the_process(patient):
    worker = patient.workers["east"]
    (pid,) = runtime_pids(worker)
    with worker.connect() as client, pytest.raises(insitu.Error, match="in time"):
        client.run_model("loops", {"x": X}, timeout=1)
    wait_until(lambda: not is_running(pid))


def test_a_jobs_timeout_kills_the_process_at_the_site(patient):
    worker = patient.workers["east"]
    idle = runtime_pids(worker)
    with patient.connect() as session, ThreadPoolExecutor(1) as pool:
        rows = session.table("visits")[["age", "id"]].to_array().astype("float32")
        job = pool.submit(session.load_model(parse_model(LOOPS))(rows, row_by_row=True).compute, 5)
        wait_until(lambda: len(runtime_pids(worker)) == 2)
        with pytest.raises(insitu.Error, match="timeout"):
            job.result()
    wait_until(lambda: runtime_pids(worker) == idle)


def test_a_jobs_timeout_also_ends_a_trial_run_while_planning(patient):
    unshaped = LOOPS.replace("[N, 2] y", "[?, ?] y").replace("[N, 2] w", "[?, ?] w")
    with patient.connect() as session:
        rows = session.table("visits")[["age", "id"]].to_array().astype("float32")
        model = session.load_model(parse_model(unshaped))
        (pid,) = runtime_pids(patient._coordinator)
        with pytest.raises(insitu.Error, match="timeout"):
            model(rows, row_by_row=True).compute(timeout=1)
    wait_until(lambda: not is_running(pid))


def test_looping_calls_hold_up_no_job(patient):
    worker = patient.workers["east"]
    with ThreadPoolExecutor(8) as pool, worker.connect() as client, patient.connect() as session:
        for _ in range(8):
            pool.submit(client.run_model, "loops", {"x": X})
        wait_until(lambda: len(runtime_pids(worker)) == 8)
        rows = session.table("visits")[["age", "id"]].to_array().astype("float32")
        assert session.load_model(WHOLE)(rows).compute(timeout=120).shape == (47, 2)


def test_a_crash_fails_its_own_call_and_no_other(patient):
    worker = patient.workers["east"]
    (pid,) = runtime_pids(worker)
    with worker.connect() as client, ThreadPoolExecutor(1) as pool:
        call = pool.submit(client.run_model, "loops", {"x": X})
        wait_until_busy(pid)
        assert client.execute("Relu", X)[0].tolist() == [[1, 0]]
        os.kill(pid, signal.SIGSEGV)
        with pytest.raises(insitu.Error, match="crashed with signal 11"):
            call.result()
        (idle,) = runtime_pids(worker)
        os.kill(idle, signal.SIGKILL)
        wait_until(lambda: not is_running(idle) and len(os.listdir(f"/proc/{idle}/task")) == 1)
        assert client.execute("Relu", X)[0].tolist() == [[1, 0]]


def test_a_busy_process_ends_with_its_worker(patient):
    worker = patient.workers["east"]
    (pid,) = runtime_pids(worker)
    with worker.connect() as client, ThreadPoolExecutor(1) as pool:
        call = pool.submit(client.run_model, "loops", {"x": X})
        wait_until_busy(pid)
        worker.kill()
        assert isinstance(call.exception(), insitu.UnavailableError)
    wait_until(lambda: not is_running(pid))


def test_no_process_starts_before_it_is_needed():
    with insitu.local_cluster({"east": {}}) as cluster, cluster.workers["east"].connect() as client:
        client.list_ops()
        client.execute("add", X, X)
        assert runtime_pids(cluster.workers["east"]) == []
