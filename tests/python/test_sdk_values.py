"""The SDK's conversions between Python's objects and the protocol, and its errors for them."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
import scipy.sparse
from onnx import TensorProto, helper, numpy_helper

import insitu
from insitu._values import ValueWriter, read_value
from insitu.v1.value_pb2 import Value
from onnx_oracle import difference
from support import assert_same, identity_model, parse_model, raises_at_next_line

FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, ["N"])
SEQUENCE = helper.make_sequence_type_proto(FLOATS)
X = np.array([1, 2.5], np.float32)


@pytest.fixture(scope="module")
def north():
    with insitu.local_cluster({"north": {}}) as cluster:
        yield cluster.workers["north"]


@pytest.fixture
def client(north):
    with north.connect() as connection:
        yield connection


def echo(client, type_proto, value):
    client.load_model("echo", identity_model(type_proto))
    return client.run_model("echo", {"x": value})[0]


def vector_type(data_type):
    return helper.make_tensor_type_proto(data_type, ["N"])


@pytest.mark.parametrize("data_type", [n for n in range(1, 27) if n != TensorProto.STRING])
def test_every_bit_pattern_of_every_element_type_survives(client, data_type):
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    bits = {9: 1, 21: 4, 22: 4, 23: 4, 25: 2, 26: 2}.get(data_type, 8)
    array = (np.arange(256 * 3) % 2**bits).astype(np.uint8).view(dtype).reshape(3, -1)
    [result] = client.execute("transpose", array)
    assert (result.dtype, result.shape) == (dtype, array.T.shape)
    assert result.tobytes() == array.T.tobytes()


def test_the_high_bits_of_a_narrow_element_count_for_nothing():
    tensor = {"data_type": TensorProto.FLOAT4E2M1, "dims": [2], "raw_data": b"\xf1\x09"}
    assert read_value(Value(tensor=tensor), iter(())).tolist() == [0.5, -0.5]


def test_text_is_str_and_other_bytes_stay_bytes(client):
    text = ["größe", "", "a\0", b"\xfe\xff\0", None]
    assert echo(client, vector_type(TensorProto.STRING), text).tolist() == text
    assert echo(client, vector_type(TensorProto.STRING), np.array([b"ab"])).tolist() == ["ab"]
    with raises_at_next_line(insitu.PlanError, "Unicode"):
        client.execute("transpose", ["\ud800"])


def test_large_tensors_are_chunked_at_any_depth():
    large = np.arange(300_000.0)
    sparse = insitu.SparseTensor([10**6], large, np.arange(300_000) * 3)
    maps = helper.make_sequence_type_proto(onnx.TypeProto())
    value = [{"a": large, "b": X}, {"c" * 2_000_000: -large}]
    writer, first, second = ValueWriter(), Value(), Value()
    writer.write(value, helper.make_optional_type_proto(maps), first)
    writer.write(sparse, None, second)
    chunks = list(writer.chunks())
    assert max(first.ByteSize(), second.ByteSize(), *map(len, chunks)) <= 2**20
    stream = iter(chunks)
    assert difference(read_value(first, stream), value) is None
    assert_same(read_value(second, stream).toarray(), sparse.toarray(), ulps=0)
    assert next(stream, None) is None


def test_a_large_sequence_reaches_a_model_and_returns(client):
    parts = [np.arange(size, dtype=np.float32) for size in (5, 700_000, 0, 200_000, 100_000)]
    assert difference(echo(client, SEQUENCE, parts), parts) is None


def test_the_signature_types_lists_and_scalars(client):
    assert_same(echo(client, FLOATS, [1, 2.5]), X)
    assert_same(
        echo(client, vector_type(TensorProto.UINT64), [2**64 - 1, 1]), np.uint64([2**64 - 1, 1])
    )
    assert echo(client, vector_type(TensorProto.BFLOAT16), [1.5]).dtype == ml_dtypes.bfloat16
    assert difference(echo(client, SEQUENCE, [[1, 2.5], []]), [X, X[:0]]) is None
    assert echo(client, SEQUENCE, []) == []
    scalar = echo(client, helper.make_tensor_type_proto(TensorProto.INT8, []), -3)
    assert (type(scalar), scalar.dtype, scalar.shape, scalar) == (np.ndarray, np.int8, (), -3)


def test_an_optional_is_none_or_its_bare_value(client):
    assert echo(client, helper.make_optional_type_proto(FLOATS), None) is None
    assert_same(echo(client, helper.make_optional_type_proto(FLOATS), [1, 2.5]), X)
    assert echo(client, helper.make_optional_type_proto(SEQUENCE), []) == []


def test_a_dict_is_a_map(client):
    model = parse_model("""g (map(string, float) x) => (float[1, 3] y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(x)
    }""")
    client.load_model("map", model)
    assert client.run_model("map", {"x": {"c": 1, "a": 2.5}})[0].tolist() == [[2.5, 0, 1]]
    assert echo(client, model.graph.input[0].type, {}) == {}
    [rows] = client.execute("ZipMap", X[None], classlabels_int64s=[4, 9])
    assert rows == [{4: 1.0, 9: 2.5}]
    assert [(type(key), type(value)) for key, value in rows[0].items()] == [(int, float)] * 2


def test_the_signature_is_never_stale(client, north):
    assert echo(client, FLOATS, [1]).dtype == np.float32
    with north.connect() as other:
        other.load_model("echo", identity_model(vector_type(TensorProto.INT16)))
    assert client.run_model("echo", {"x": [1]})[0].dtype == np.int16


@pytest.mark.parametrize(
    ("data_type", "value"),
    [
        (TensorProto.INT64, [1.5]),
        (TensorProto.INT64, [np.nan]),
        (TensorProto.UINT8, [256]),
        (TensorProto.UINT64, [-1]),
        (TensorProto.INT4, [8]),
        (TensorProto.BOOL, [2]),
        (TensorProto.FLOAT, [1e300]),
        (TensorProto.FLOAT, ["1"]),
        (TensorProto.FLOAT, [1j]),
        (TensorProto.FLOAT, [[1], [1, 2]]),
        (TensorProto.FLOAT, None),
        (TensorProto.STRING, ["a", 1]),
    ],
)
def test_a_value_that_its_type_cannot_hold_is_refused(client, data_type, value):
    client.load_model("echo", identity_model(vector_type(data_type)))
    with raises_at_next_line(insitu.PlanError, "input `x`"):
        client.run_model("echo", {"x": value})


def test_an_array_is_never_cast(client):
    client.load_model("echo", identity_model(FLOATS))
    with raises_at_next_line(insitu.PlanError, "x"):
        client.run_model("echo", {"x": X.astype(np.float64)})
    client.load_model("echo", identity_model(SEQUENCE))
    with raises_at_next_line(insitu.PlanError):
        client.run_model("echo", {"x": [X.astype(np.float64)]})


def test_a_list_is_a_sequence_only_where_the_op_wants_one(client, calls):
    assert_same(client.execute("add", X, X)[0], X + X)
    assert [method for method, _ in calls] == ["ExecuteOp"]
    assert_same(client.execute("add", [1, 2], [3, 4])[0], [4, 6])
    assert_same(client.execute("transpose", [X, X])[0], np.stack([X, X]).T)
    assert_same(client.execute("Neg", [X, X])[0], -np.stack([X, X]))
    assert_same(client.execute("Identity", [[1, 2]])[0], [[1, 2]])
    assert difference(client.execute("Identity", [X, X[:1]]), [[X, X[:1]]]) is None
    del calls[:]
    assert client.execute("SequenceLength", [[1, 2], [3]]) == [2]
    assert client.execute("SequenceLength", insitu.Typed([], SEQUENCE)) == [0]
    with raises_at_next_line(insitu.PlanError, "empty sequence", "insitu.Typed"):
        client.execute("SequenceLength", [])
    assert [method for method, _ in calls].count("DescribeOp") == 1


def test_none_leaves_an_input_out_and_typed_none_is_an_empty_optional(client):
    assert client.execute("Clip", X, None, np.float32(2))[0].tolist() == [1, 2]
    assert client.execute("Clip", X, np.float32(2), None)[0].tolist() == [2, 2.5]
    empty = insitu.Typed(None, helper.make_optional_type_proto(FLOATS))
    assert client.execute("OptionalHasElement", empty) == [False]
    assert client.execute("OptionalHasElement", X, opset=15) == [True]
    assert client.execute("Optional", type=FLOATS) == [None]


def test_attributes_of_every_form(client):
    def constant(**attribute):
        return client.execute("Constant", **attribute)[0]

    assert_same(constant(value=X), X)
    assert_same(constant(value=numpy_helper.from_array(X)), X)
    assert constant(value=np.array(["a", "ü"])).tolist() == ["a", "ü"]
    for floats in ([1, 2.5], X, helper.make_attribute("any", [1.0, 2.5])):
        assert_same(constant(value_floats=floats), X)
    assert_same(constant(value_float=2), np.float32(2))
    assert constant(value_strings=[b"\xfe", "a"]).tolist() == [b"\xfe", "a"]
    for to in (TensorProto.INT8, np.int8, "int8", np.dtype("i1")):
        assert_same(client.execute("Cast", X, to=to)[0], X.astype(np.int8))
    assert client.execute("Cast", X, to=ml_dtypes.float8_e5m2)[0].dtype == ml_dtypes.float8_e5m2
    assert_same(client.execute("astype", X, dtype=TensorProto.INT8)[0], X.astype(np.int8))
    branches = {
        f"{name}_branch": onnx.parser.parse_graph(
            f"g () => (int64 y) {{ y = Constant<value_int = {n}>() }}"
        )
        for name, n in (("then", 1), ("else", 2))
    }
    assert client.execute("If", False, **branches) == [2]
    with raises_at_next_line(insitu.PlanError, "`value` cannot be of type dict"):
        client.execute("Constant", value={})


def test_sparse_tensors_of_ours_and_of_scipy(client):
    dense = np.array([[0, 2, 0], [3, 0, 4]], np.float32)
    unsorted = scipy.sparse.coo_matrix(([4, 1, 3, 1], ([1, 0, 1, 0], [2, 1, 0, 1])), dtype="f")
    flat = insitu.SparseTensor((2, 3), np.float32([2, 3, 4]), [1, 3, 5])
    for sparse in (flat, unsorted, scipy.sparse.csr_array(dense)):
        message = Value()
        ValueWriter().write(sparse, None, message)
        result = read_value(message, iter(()))
        assert result.values.tolist() == [2, 3, 4]
        assert_same(result.toarray(), dense)
        [constant] = client.execute("Constant", sparse_value=sparse)
        assert_same(constant if isinstance(constant, np.ndarray) else constant.toarray(), dense)
    assert unsorted.nnz == 4
    for indices, words in (([6], "outside"), ([[0, -1]], "outside"), ([1, 2], "do not make")):
        with raises_at_next_line(insitu.PlanError, words):
            insitu.SparseTensor((2, 3), [1.0], indices)


def test_types_are_inferred_from_types_and_from_values(client):
    rows = helper.make_tensor_type_proto(TensorProto.FLOAT, ["N", 2])
    assert client.infer_op("MatMul", rows, np.ones((2, 5), "f")) == [
        helper.make_tensor_type_proto(TensorProto.FLOAT, ["N", 5])
    ]
    assert client.infer_op("Reshape", np.ones(1_000_000, "f"), [-1, 4]) == [
        helper.make_tensor_type_proto(TensorProto.FLOAT, [250_000, 4])
    ]
    assert len(client.infer_op("Split", rows, axis=1, num_outputs=2, outputs=2)) == 2


def test_a_description_is_the_callers_own_copy(client):
    client.describe_op("Gemm").Clear()
    assert [each.name for each in client.describe_op("Gemm").inputs] == ["A", "B", "C"]
    assert client.describe_op("Clip", domain="ai.onnx", opset=12).since_opset == 12


def test_models_come_from_bytes_paths_and_messages(client, tmp_path):
    model = identity_model(FLOATS)
    model.doc_string = "x" * 2_500_000
    onnx.save(model, path := tmp_path / "model.onnx")
    sources = (model, path, str(path), path.read_bytes())
    [sha256] = {client.load_model("large", source).sha256 for source in sources}
    [entry] = [each for each in client.list_models() if each.name == "large"]
    assert (entry.sha256, entry.size) == (sha256, path.stat().st_size)
    client.unload_model("large")
    with raises_at_next_line(insitu.Error, "large"):
        client.model_metadata("large")
    with raises_at_next_line(insitu.DataError, "absent.onnx"):
        client.load_model("large", tmp_path / "absent.onnx")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c: c.load_model("m", 3), "not a int"),
        (lambda c: c.load_model(b"model", b""), "name is a str"),
        (lambda c: c.run_model("m", [X]), "dict by name"),
        (lambda c: c.run_model("m", {"x": X}, timeout=0), "timeout"),
        (lambda c: c.execute("Neg", X, opset="13"), "opset="),
        (lambda c: c.execute("Neg", X, outputs=-1), "outputs="),
        (lambda c: c.execute("Neg", insitu.Typed(X, "float")), "onnx.TypeProto"),
        (lambda c: c.execute("CastMap", {1: 1.0, "a": 2.0}), "text"),
    ],
)
def test_a_wrong_argument_names_the_line(client, call, words):
    with pytest.raises(insitu.PlanError, match=rf"test_sdk_values.py:\d+: .*{words}"):
        call(client)


def test_a_dict_that_holds_itself_is_refused():
    endless = {}
    endless["a"] = endless
    with raises_at_next_line(insitu.PlanError, "nested"):
        ValueWriter().write(endless, None, Value())


@pytest.mark.parametrize(
    "modules", ["insitu, tritonclient.grpc", "tritonclient.grpc, onnx, insitu"]
)
def test_the_sdk_imports_beside_tritonclient_and_without_scipy(modules):
    script = f"import sys, {modules}; assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_numpys_functions_do_not_take_a_number_for_a_dtype(guarded):
    age = guarded.table("visits")["age"]
    with raises_at_next_line(insitu.PlanError, "data type"):
        np.zeros_like(age, TensorProto.INT8)
