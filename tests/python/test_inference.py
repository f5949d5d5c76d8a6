"""The Open Inference Protocol, through Triton's unmodified client and as raw messages."""

import json
import subprocess

import grpc
import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton
from onnx import TensorProto, helper
from tritonclient.grpc import service_pb2 as pb
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub
from tritonclient.utils import InferenceServerException

import insitu
from onnx_oracle import run_locally
from support import assert_same, identity_model, parse_model

INVALID = grpc.StatusCode.INVALID_ARGUMENT
PAIR = parse_model("""pair (float[N, 2] a, int64[N] b) => (float[N, 2] doubled, int64 total) {
    doubled = Add(a, a)
    total = ReduceSum<keepdims = 0>(b)
}""")
A, B = np.array([[1, 2], [3, 4.5], [-5, 6]], np.float32), np.array([10, 20, 2**40])
# By datatype: elements at the ends of its range, and its field of InferTensorContents.
SAMPLES = {
    "BOOL": (np.array([True, False]), "bool_contents"),
    "UINT8": (np.array([0, 255], np.uint8), "uint_contents"),
    "UINT16": (np.array([0, 2**16 - 1], np.uint16), "uint_contents"),
    "UINT32": (np.array([0, 2**32 - 1], np.uint32), "uint_contents"),
    "UINT64": (np.array([0, 2**64 - 1], np.uint64), "uint64_contents"),
    "INT8": (np.array([-128, 127], np.int8), "int_contents"),
    "INT16": (np.array([-(2**15), 2**15 - 1], np.int16), "int_contents"),
    "INT32": (np.array([-(2**31), 2**31 - 1], np.int32), "int_contents"),
    "INT64": (np.array([-(2**63), 2**63 - 1]), "int64_contents"),
    "FP16": (np.array([0.1, -65504], np.float16), None),
    "BF16": (np.array([0.1, -3e38], ml_dtypes.bfloat16), None),
    "FP32": (np.array([0.1, -3e38], np.float32), "fp32_contents"),
    "FP64": (np.array([0.1, -1e308]), "fp64_contents"),
    "BYTES": (
        np.array(["größe".encode(), b"", b"\x00\xfe\x00", b"\xff"], object),
        "bytes_contents",
    ),
}


@pytest.fixture(scope="module")
def north():
    with insitu.local_cluster({"north": {}}, tls=False) as cluster:
        with cluster.workers["north"].connect() as native:
            native.load_model("pair", PAIR)
            for datatype, (array, _) in SAMPLES.items():
                element = helper.np_dtype_to_tensor_dtype(array.dtype)
                native.load_model(
                    datatype, identity_model(helper.make_tensor_type_proto(element, ["N"]))
                )
        yield cluster.workers["north"]


@pytest.fixture(scope="module")
def client(north):
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    with triton.InferenceServerClient(north.address, channel_args=options) as connection:
        yield connection


@pytest.fixture(scope="module")
def stub(north):
    with grpc.insecure_channel(north.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield GRPCInferenceServiceStub(channel)


def given(name, datatype, array):
    return triton.InferInput(name, list(array.shape), datatype).set_data_from_numpy(array)


def pair_inputs():
    return [given("b", "INT64", B), given("a", "FP32", A)]


def load(client, name, model):
    client.load_model(name, config="{}", files={"file:1/model.onnx": model.SerializeToString()})


def signature(tensors):
    return [(each.name, each.datatype, list(each.shape)) for each in tensors]


def test_the_server_is_live_and_ready(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    metadata = client.get_server_metadata()
    assert (metadata.name, metadata.version) == ("insitu", "0.1.0")
    assert "model_repository" in metadata.extensions


def test_a_model_has_the_one_version(client):
    assert client.is_model_ready("pair")
    assert client.is_model_ready("pair", "1")
    assert not client.is_model_ready("pair", "2")
    assert not client.is_model_ready("absent")
    for name, version, word in (("pair", "2", "version `2`"), ("absent", "", "absent")):
        for call in (client.get_model_metadata, client.get_model_config):
            with pytest.raises(InferenceServerException, match=f"NOT_FOUND.*{word}"):
                call(name, version)
        with pytest.raises(InferenceServerException, match=f"NOT_FOUND.*{word}"):
            client.infer(name, pair_inputs(), version)


def test_metadata_and_configuration_give_the_signature(client):
    metadata = client.get_model_metadata("pair")
    assert (metadata.name, metadata.versions) == ("pair", ["1"])
    assert signature(metadata.inputs) == [("a", "FP32", [-1, 2]), ("b", "INT64", [-1])]
    assert signature(metadata.outputs) == [("doubled", "FP32", [-1, 2]), ("total", "INT64", [])]
    assert client.get_model_config("pair", as_json=True)["config"] == {
        "name": "pair",
        "platform": "onnxruntime_onnx",
        "backend": "onnxruntime",
        "input": [
            {"name": "a", "data_type": "TYPE_FP32", "dims": ["-1", "2"]},
            {"name": "b", "data_type": "TYPE_INT64", "dims": ["-1"]},
        ],
        "output": [
            {"name": "doubled", "data_type": "TYPE_FP32", "dims": ["-1", "2"]},
            {"name": "total", "data_type": "TYPE_INT64"},
        ],
    }


def test_inference_gives_all_outputs_or_those_asked_for(client):
    result = client.infer("pair", pair_inputs(), request_id="größe 7", priority=3)
    assert_same(result.as_numpy("doubled"), A + A, ulps=0)
    assert_same(result.as_numpy("total"), B.sum())
    response = result.get_response()
    assert (response.id, response.model_name, response.model_version) == ("größe 7", "pair", "1")
    for names in (["total"], ["total", "doubled"]):
        result = client.infer(
            "pair", pair_inputs(), outputs=[*map(triton.InferRequestedOutput, names)]
        )
        assert [each.name for each in result.get_response().outputs] == names
        assert result.as_numpy("total") == B.sum()


def test_tensors_may_be_empty_or_large(client):
    for x in (np.zeros(0), np.arange(2_000_000.0)):
        assert_same(client.infer("FP64", [given("x", "FP64", x)]).as_numpy("y"), x, ulps=0)


@pytest.mark.parametrize("datatype", SAMPLES)
def test_every_datatype_travels_raw_and_typed(client, stub, datatype):
    array, field = SAMPLES[datatype]
    assert signature(client.get_model_metadata(datatype).inputs) == [("x", datatype, [-1])]
    configured = client.get_model_config(datatype, as_json=True)["config"]["output"][0]
    assert configured["data_type"] == "TYPE_" + datatype.replace("BYTES", "STRING")
    raw = client.infer(datatype, [given("x", datatype, array)])
    assert raw.as_numpy("y").tolist() == array.tolist()
    if field:
        tensor = {"name": "x", "datatype": datatype, "shape": array.shape}
        tensor["contents"] = {field: array.tolist()}
        typed = stub.ModelInfer(pb.ModelInferRequest(model_name=datatype, inputs=[tensor]))
        assert typed == raw.get_response()


@pytest.mark.parametrize(
    ("datatype", "shape", "contents", "raw", "words"),
    [
        ("FP32", [3], {"fp32_contents": [1, 2]}, [], "3 elements, but fp32_contents has 2"),
        ("FP32", [1], {"fp32_contents": [1, 2]}, [], "fp32_contents has 2"),
        ("FP32", [1], None, [], "fp32_contents has 0"),
        ("FP32", [1], {"fp64_contents": [1]}, [], "belong in fp32_contents"),
        ("FP32", [1], {"fp32_contents": [1], "int_contents": [1]}, [], "belong in fp32_contents"),
        ("FP16", [1], {"fp32_contents": [1]}, [], "only in raw_input_contents"),
        ("INT8", [1], {"int_contents": [128]}, [], "128 does not fit in INT8"),
        ("INT16", [1], {"int_contents": [-40000]}, [], "does not fit in INT16"),
        ("UINT8", [1], {"uint_contents": [256]}, [], "does not fit in UINT8"),
        ("FP32", [2], None, [bytes(7)], "7 bytes"),
        ("FP32", [2**40], None, [bytes(4)], "4 bytes"),
        ("FP32", [1], None, [bytes(4)] * 2, "2 entries for 1 inputs"),
        ("FP32", [1], {"fp32_contents": [1]}, [bytes(4)], "has contents"),
        ("FP32", [-1], None, [bytes(4)], "negative"),
        ("FP32", [-1, -1], {"fp32_contents": [1]}, [], "negative"),
        ("FP32", [2**32, 2**32], None, [b""], "elements"),
        ("FP32", [2**62, 4, 0], None, [], "elements"),
        ("FP32", [1] * 100, None, [bytes(4)], "16"),
        ("BYTES", [1], None, [b"\x05\0\0\0abc"], "lengths do not match"),
        ("BYTES", [1], None, [b"\x01\0\0\0abc"], "lengths do not match"),
        ("BYTES", [1], None, [b"\xff\xff\xff\xff"], "lengths do not match"),
        ("BYTES", [2**40], {"bytes_contents": [b"a"]}, [], "bytes_contents has 1"),
        ("float", [1], None, [bytes(4)], "`float` is not among the datatypes"),
    ],
)
def test_a_malformed_tensor_is_refused(stub, datatype, shape, contents, raw, words):
    request = pb.ModelInferRequest(
        model_name=datatype if datatype in SAMPLES else "FP32",
        inputs=[{"name": "x", "datatype": datatype, "shape": shape, "contents": contents}],
        raw_input_contents=raw,
    )
    with pytest.raises(grpc.RpcError) as caught:
        stub.ModelInfer(request, timeout=60)
    assert caught.value.code() == INVALID
    assert words in caught.value.details()


def test_inputs_and_outputs_that_do_not_suit_the_model_are_named(client):
    b, a = pair_inputs()
    for inputs, outputs, word in (
        ([a], [], r"\bb\b"),
        ([a, b, b], [], r"\bb\b"),
        ([a, b, given("extra", "INT64", B)], [], "extra"),
        ([given("a", "FP64", A.astype(float)), b], [], r"\ba\b"),
        ([given("a", "FP32", A.T), b], [], r"\ba\b"),
        ([a, b], ["other"], "other"),
        ([a, b], ["total", "total"], "twice"),
    ):
        with pytest.raises(InferenceServerException, match=f"(?s)INVALID_ARGUMENT.*{word}"):
            client.infer("pair", inputs, outputs=[*map(triton.InferRequestedOutput, outputs)])


def test_what_would_change_the_answer_is_refused_rather_than_ignored(client):
    b, a = pair_inputs()
    shared_input = triton.InferInput("a", [3, 2], "FP32").set_shared_memory("region", 24)
    shared_output = triton.InferRequestedOutput("total")
    shared_output.set_shared_memory("region", 8)
    for inputs, outputs, words in (
        ([b, shared_input], None, "input `a`: shared memory"),
        ([b, a], [shared_output], "output `total`: shared memory"),
        ([b, a], [triton.InferRequestedOutput("doubled", class_count=1)], "classification"),
    ):
        with pytest.raises(InferenceServerException, match=f"UNIMPLEMENTED.*{words}"):
            client.infer("pair", inputs, outputs=outputs)


@pytest.mark.parametrize(
    ("key_type", "labels", "keys"),
    [("int64", "int64s = [7, 3]", [7, 3]), ("string", 'strings = ["yes", "no"]', ["yes", "no"])],
)
def test_a_zipmap_output_is_a_matrix_with_named_columns(client, key_type, labels, keys):
    model = parse_model(f"""g (float[N, 2] x) => (seq(map({key_type}, float)) scores) {{
        scores = ai.onnx.ml.ZipMap<classlabels_{labels}>(x)
    }}""")
    load(client, "zipped", model)
    assert signature(client.get_model_metadata("zipped").outputs) == [("scores", "FP32", [-1, -1])]
    result = client.infer("zipped", [given("x", "FP32", A)])
    parameters = result.get_output("scores").parameters
    columns = [getattr(parameters[f"key_{i}"], f"{key_type}_param") for i in range(2)]
    assert sorted(columns) == sorted(keys)
    rows = [dict(zip(columns, row, strict=True)) for row in result.as_numpy("scores").tolist()]
    assert [rows] == run_locally(model, {"x": A})


def test_tensor_outputs_are_served_beside_one_that_is_not(client):
    model = parse_model("""g (float[N, 2] x) => (seq(float[2]) rows, float[N, 2] y) {
        rows = SplitToSequence<keepdims = 0>(x)
        y = Neg(x)
    }""")
    load(client, "mixed", model)
    assert signature(client.get_model_metadata("mixed").outputs) == [("y", "FP32", [-1, 2])]
    x = [given("x", "FP32", A)]
    result = client.infer("mixed", x, outputs=[triton.InferRequestedOutput("y")])
    assert_same(result.as_numpy("y"), -A)
    for outputs in (None, [triton.InferRequestedOutput("rows")]):
        with pytest.raises(InferenceServerException, match=r"`rows` needs .*RunModel.* a sequence"):
            client.infer("mixed", x, outputs=outputs)


def test_an_optional_input_may_be_left_out(client):
    model = parse_model("g (optional(float[N]) x) => (bool y) { y = OptionalHasElement(x) }")
    load(client, "optional", model)
    assert client.get_model_config("optional").config.input[0].optional
    assert client.infer("optional", [given("x", "FP32", A[0])]).as_numpy("y")
    assert not client.infer("optional", []).as_numpy("y")


@pytest.mark.parametrize(
    ("type_proto", "words"),
    [
        (helper.make_sequence_type_proto(helper.make_tensor_type_proto(1, [1])), "a sequence"),
        (helper.make_tensor_type_proto(TensorProto.FLOAT8E5M2, [1]), "float8_e5m2"),
    ],
)
def test_a_model_that_the_protocol_cannot_carry_is_not_ready(client, type_proto, words):
    load(client, "other", identity_model(type_proto))
    assert not client.is_model_ready("other")
    [entry] = [each for each in client.get_model_repository_index().models if each.name == "other"]
    assert entry.state == "UNAVAILABLE"
    assert words in entry.reason
    with pytest.raises(InferenceServerException, match=f"input `x`.*{words}"):
        client.get_model_metadata("other")


def test_the_repository_is_the_workers_own_store(client, stub, north):
    def index(**options):
        listed = stub.RepositoryIndex(pb.RepositoryIndexRequest(**options)).models
        return {each.name: (each.version, each.state) for each in listed}

    load(client, "copy", PAIR)
    load(client, "other", identity_model(helper.make_tensor_type_proto(TensorProto.FLOAT8E5M2, [])))
    client.load_model("copy")
    assert index()["copy"] == ("1", "READY")
    assert set(index()) - set(index(ready=True)) == {"other"}
    with north.connect() as native:
        assert list(index()) == [each.name for each in native.list_models()]
        assert native.run_model("copy", {"a": A, "b": B})[1] == B.sum()
    client.unload_model("copy")
    assert "copy" not in index()
    with pytest.raises(InferenceServerException, match=r"NOT_FOUND.*copy"):
        client.unload_model("copy")
    with pytest.raises(grpc.RpcError, match="no repository `elsewhere`"):
        index(repository_name="elsewhere")


def test_a_model_is_loaded_from_its_bytes_and_never_from_a_path(client, stub, tmp_path):
    data, path = PAIR.SerializeToString(), tmp_path / "model.onnx"
    path.write_bytes(data)
    for name, parameters, words in (
        (str(path), {}, "file:NAME"),
        ("new", {"file:model.onnx": {"string_param": str(path)}}, "bytes"),
        ("new", {"path": {"string_param": str(path)}}, "`path`"),
        ("new", {f"file:{i}/m.onnx": {"bytes_param": data} for i in (1, 2)}, "several"),
        ("new", {"file:1/model.onnx": {"bytes_param": data[:-9]}}, "model"),
    ):
        request = pb.RepositoryModelLoadRequest(model_name=name, parameters=parameters)
        with pytest.raises(grpc.RpcError) as caught:
            stub.RepositoryModelLoad(request, timeout=60)
        assert words in caught.value.details()
        assert not client.is_model_ready(name)

    client.load_model("new", files={f"file:{tmp_path}/written.onnx": data})
    assert client.is_model_ready("new")
    assert list(tmp_path.iterdir()) == [path]


def test_standard_clients_reach_a_site_that_dials_out_with_certificates():
    with insitu.local_cluster({"north": {}}, dial_out=True) as cluster:
        cluster.workers["north"].connect().load_model("pair", PAIR)
        ca, key, cert = (cluster.identity() / name for name in ("ca.pem", "key.pem", "cert.pem"))
        options = [("grpc.enable_http_proxy", 0)]
        with triton.InferenceServerClient(
            cluster.address, False, True, ca, key, cert, channel_args=options
        ) as client:
            inputs = [given("a", "FP32", A), given("b", "INT64", B)]
            result = client.infer("pair", inputs, headers={"insitu-site": "north"})
        assert_same(result.as_numpy("doubled"), 2 * A)
        command = ["grpcurl", "-cacert", ca, "-cert", cert, "-key", key, "-d", '{"name": "pair"}']
        command += ["-rpc-header", "insitu-site: north", cluster.address]
        command.append("inference.GRPCInferenceService/ModelReady")
        assert json.loads(subprocess.check_output(command, timeout=60)) == {"ready": True}


def test_grpcurl_infers_with_reflection_alone(north):
    def grpcurl(*arguments, request=()):
        command = ["grpcurl", "-plaintext", *request, north.address, *arguments]
        return subprocess.check_output(command, text=True, timeout=60)

    assert grpcurl("describe", "inference.GRPCInferenceService").count(" rpc ") == 10
    tensor = {"name": "x", "datatype": "INT8", "shape": [2], "contents": {"int_contents": [1, -1]}}
    request = ["-d", json.dumps({"model_name": "INT8", "inputs": [tensor]})]
    response = json.loads(grpcurl("inference.GRPCInferenceService/ModelInfer", request=request))
    assert response["raw_output_contents"] == ["Af8="]
