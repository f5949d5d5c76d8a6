"""`insitu model`, and the .npy files and results that it shares with `insitu run`."""

import hashlib
import io
import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import insitu
from cli_support import assert_fails, cli, cli_json, from_json, results, to
from insitu.v1.program_pb2 import Program
from small_models import HEADER, SCORE, ZIP, run_locally, save_model
from support import assert_same

X = np.float32([[40, 22.5], [71, 31]])


@pytest.fixture(scope="module")
def cluster():
    with insitu.local_cluster({"solo": {}}) as started:
        yield started


@pytest.fixture
def at(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    return to(cluster, "solo")


@pytest.fixture
def load(at, tmp_path):
    def load_model(model):
        cli("model", "load", "m", save_model(tmp_path / "m.onnx", model), *at)
        return ["model", "run", "m", *at]

    return load_model


@pytest.fixture
def echo(cluster, tmp_path):
    """Runs a Program that returns the array in a file."""
    (tmp_path / "echo.pbtxt").write_text("outputs: 1")

    def words(content):
        (tmp_path / "in.npy").write_bytes(content)
        program = ["run", tmp_path / "echo.pbtxt", *to(cluster)]
        return [*program, "--input", f"1={tmp_path}/in.npy"]

    return words


def npy(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


def test_a_model_is_loaded_listed_shown_run_and_unloaded(at, tmp_path):
    content = save_model(tmp_path / "score.onnx", SCORE).read_bytes()
    sha256 = hashlib.sha256(content).hexdigest()
    assert cli_json("model", "load", "score", "score.onnx", *at)["sha256"] == sha256
    listed = {"name": "score", "sha256": sha256, "size": str(len(content))}
    assert listed in cli_json("model", "list", *at)["models"]
    assert sha256 in cli("model", "list", *at)
    lines = [line.split() for line in cli("model", "show", "score", *at).splitlines()]
    assert ["X", "float[N,2]", "DT_FLOAT"] in lines
    assert cli_json("model", "show", "score", *at)["output_tf_types"] == ["DT_FLOAT"] * 2

    risk, doubled = run_locally(SCORE, X=X)
    run = ["model", "run", "score", "X=x.npy", *at]
    assert_same(results(*run)["risk"], risk)
    assert cli(*run, "--output", "doubled").split("\n") == [
        "doubled: float[2,2]",
        "  80.0   45.0",
        "  142.0  62.0",
        "",
    ]
    assert cli(*run, "--save", "out") == "risk: out/risk.npy\ndoubled: out/doubled.npy\n"
    assert_same(np.load("out/doubled.npy"), doubled)
    cli("model", "unload", "score", *at)
    for command in ("show", "run", "unload"):
        assert_fails(["model", command, "score", *at], "score")


def test_a_model_may_be_onnx_text(at, tmp_path):
    (tmp_path / "score.txt").write_text(HEADER + SCORE, encoding="utf-16")
    cli("model", "load", "text", "score.txt", *at)
    assert_same(results("model", "run", "text", "X=x.npy", *at)["doubled"], 2 * X)


def test_wrong_inputs_and_files_are_named(at, load, tmp_path):
    run = load(SCORE)
    np.save("wide.npy", X.astype(np.float64))
    assert_fails(run, "X")
    assert_fails([*run, "Y=x.npy"], "`Y`", "inputs are: X")
    assert_fails([*run, "X=x.npy", "X=x.npy"], "twice")
    assert_fails([*run, "X=wide.npy"], "X")
    assert_fails([*run, "X=absent.npy"], "absent.npy", "No such file")
    assert_fails([*run, "X=x.npy", "--save", "x.npy"], "folder x.npy")
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "m.onnx").read_bytes()[:60])
    assert_fails(["model", "load", "cut", "cut.onnx", *at], "ONNX")
    assert_fails(["model", "load", "cut", tmp_path, *at], "Is a directory")


def test_containers_go_in_and_come_out(at, load, tmp_path):
    run = [*load(ZIP), "X=x.npy"]
    assert "seq(map(int64, float))  DT_VARIANT" in cli("model", "show", "m", *at)
    [expected] = run_locally(ZIP, X=X)
    assert results(*run)["Y"] == expected
    assert "{10: 71.0, 20: 31.0}" in cli(*run)
    [saved] = cli_json(*run, "--save", "out")["outputs"]
    assert from_json(json.loads((tmp_path / saved["file"]).read_text())) == expected

    run = load("""g (seq(float[N, 2]) S, map(int64, float) M, optional(float[N, 2]) O)
        => (float[M, 2] joined, float[1, 2] dense, optional(float[N, 2]) same) {
      joined = ConcatFromSequence<axis = 0>(S)
      dense = ai.onnx.ml.DictVectorizer<int64_vocabulary = [7, 5]>(M)
      same = Identity(O)
    }""")
    np.save("keys.npy", np.array([5, 7]))
    np.save("values.npy", np.float32([0.5, 0.75]))
    run += ["S=x.npy", "S=x.npy", "M=keys.npy", "M=values.npy"]
    outputs = results(*run)
    assert_same(outputs["joined"], np.vstack([X, X]))
    assert_same(outputs["dense"], np.float32([[0.75, 0.5]]))
    assert outputs["same"] is None
    assert_same(results(*run, "O=x.npy")["same"], X)


def test_odd_names_reach_neither_the_terminal_nor_another_folder(at, load, tmp_path):
    names = ["../up", "\x1b[2J\x9b\u202e", "___up"]
    nodes = [helper.make_node("Identity", ["a=b:0"], [name]) for name in names]
    infos = [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["\a", 2]) for n in names]
    source = helper.make_tensor_value_info("a=b:0", TensorProto.FLOAT, ["\a", 2])
    graph = helper.make_graph(nodes, "g", [source], infos)
    opsets = [helper.make_opsetid("", 21)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets, doc_string="a\rb")
    run = [*load(model), r"a\=b:0=x.npy"]
    assert r"\x1b[2J\u009b\u202e" in cli("model", "show", "m", *at)
    assert [each["name"] for each in cli_json("model", "show", "m", *at)["outputs"]] == names
    assert list(results(*run)) == names
    cli(*run)
    cli(*run, "--save", "out")
    assert len(list((tmp_path / "out").glob("*.npy"))) == len(names)


@pytest.mark.parametrize(
    "name",
    "BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ FLOAT8E8M0 FLOAT4E2M1 "
    "INT4 UINT4 INT2 UINT2".split(),
)
def test_types_that_numpy_lacks_are_widened_exactly(cluster, tmp_path, name):
    data_type = getattr(TensorProto, name)
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    count = 256 if "8" in name or name == "BFLOAT16" else 16 if "4" in name else 4
    raw = np.arange(count * dtype.itemsize).astype(np.uint8).tobytes()
    value = {"tensor": {"data_type": data_type, "dims": [count], "raw_data": raw}}
    program = tmp_path / "p.pb"
    program.write_bytes(
        Program(constants=[{"id": 1, "value": value}], outputs=[1]).SerializeToString()
    )
    run = ["run", program, *to(cluster)]
    with np.errstate(invalid="ignore"):
        expected = np.frombuffer(raw, dtype).astype(np.float32)
    cli(*run, "--save", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "1.npy"), expected)
    printed = cli_json(*run)["outputs"][0]["value"]["data"]
    np.testing.assert_array_equal(np.array(printed, np.float32), expected)


@pytest.mark.parametrize("code", "b1 i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16 U5".split())
def test_npy_files_of_each_type_order_and_version_read_as_in_numpy(echo, tmp_path, code):
    values = np.random.default_rng(3).uniform(0, 120, (2, 3, 4)) * (np.arange(4) > 0)
    array = (values + 1j * values[::-1] if code[0] == "c" else values).astype(code)
    forms = [("<", "C", (1, 0)), (">", "F", (2, 0)), (">", "C", (3, 0))]
    for byte_order, order, version in forms:
        given = array.astype(array.dtype.newbyteorder(byte_order), order=order)
        cli(*echo(npy(given, version=version)), "--save", tmp_path)
        saved = np.load(tmp_path / "1.npy")
        assert (saved.dtype, saved.tolist()) == (array.dtype, array.tolist())


@pytest.mark.parametrize(
    ("array", "data"),
    [
        (
            np.array([np.nan, np.inf, -np.inf, 0.1, 1e300]),
            '["NaN", "Infinity", "-Infinity", 0.1, 1e+300]',
        ),
        (np.array(-0.0), "[-0.0]"),
        (np.array([2**53, -(2**53) - 1]), '[9007199254740992, "-9007199254740993"]'),
        (np.uint64([2**64 - 1]), '["18446744073709551615"]'),
        (np.array([1 + 2j]), "[[1.0, 2.0]]"),
        (np.array([True]), "[true]"),
        (np.zeros((0, 3)), "[]"),
        (np.array(['"\\\n', "größe😀", ""]), r'["\"\\\n", "gr\u00f6\u00dfe\ud83d\ude00", ""]'),
        (np.array([b"a\xfe"]), r'["a\ufffd"]'),
    ],
)
def test_json_holds_every_value(echo, array, data):
    [output] = cli_json(*echo(npy(array)))["outputs"]
    assert json.dumps(output["value"]["data"]) == data
    assert output["value"]["shape"] == list(array.shape)
    cli(*echo(npy(array)))


def test_a_large_array_is_shortened_only_for_people(echo, tmp_path):
    array = np.arange(400_000.0).reshape(-1, 100)
    text = cli(*echo(npy(array)))
    assert "shortened" in text
    assert len(text) < 20_000
    cli(*echo(npy(array)), "--save", tmp_path)
    assert_same(np.load(tmp_path / "1.npy"), array)


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def with_shape(shape, descr="<f8", data=b""):
    return with_header(f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}", data)


def npz():
    stream = io.BytesIO()
    np.savez(stream, x=X)
    return stream.getvalue()


BAD_NPY = {
    "pickled": npy(np.array(["a"], object)),
    "npz": npz(),
    "records": npy(np.zeros(2, "i4,f8")),
    "M8": npy(np.zeros(2, "M8[D]")),
    "not a .npy": b"1,2\n3,4\n",
    "version 4": b"\x93NUMPY\x04\x00\x00\x00",
    "cut short in": npy(X)[:40],
    "cut short:": npy(X)[:-1],
    "one array": npy(X) * 2,
    "64 bits": with_shape((2**64,)),
    "elements": with_shape((2**62, 2**62, 4)),
    "axes": with_shape((1,) * 30, data=bytes(8)),
    "malformed": with_shape((-1,)),
    "header is": with_header("{'descr': '<f8', 'shape': ()}", bytes(8)),
    "U0": with_shape((2**40,), "<U0"),
    "Unicode": with_shape((), "<U1", b"\xff\xff\xff\xff"),
}


@pytest.mark.parametrize("word", BAD_NPY)
def test_a_bad_npy_file_is_refused_with_its_cause(echo, word):
    assert_fails(echo(BAD_NPY[word]), "in.npy: ", word)


def test_a_model_that_never_ends_stops_at_the_timeout(load):
    model = onnx.parser.parse_model(
        HEADER
        + """g () => (int64 y) {
      y = Loop<body = b (int64 i, bool go, int64 a) => (bool on, int64 c) {
        on = Identity(go)
        c = Add(a, i)
      }>("", yes, zero)
    }"""
    )
    constants = {"yes": np.array(True), "zero": np.array(0)}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    assert_fails([*load(model), "--timeout", 0.5], "time")
