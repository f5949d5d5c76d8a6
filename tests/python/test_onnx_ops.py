"""ONNX's ops on a worker: descriptions, inference, float64, and every kind of type."""

import grpc
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from scipy import special

import insitu
from insitu.v1 import data_type_pb2, value_pb2, worker_pb2
from support import assert_same, identity_model, parse_model, raw_channel

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
tensor = helper.make_tensor_type_proto
X = np.concatenate([np.linspace(-0.97, 0.97, 30), [1e-12, -1e-12]])
WIDE = np.concatenate([X * 9, [-800, 800]])
F = np.float32  # ONNX's attributes are float32.


def gelu_tanh(x):
    return x * special.expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))


def elu(x, alpha):
    return np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x)


FLOAT64_CASES = [
    ("Abs", {}, [X], np.abs),
    ("Acos", {}, [X], np.arccos),
    ("Acosh", {}, [X + 2], np.arccosh),
    ("Asin", {}, [X], np.arcsin),
    ("Asinh", {}, [WIDE], np.arcsinh),
    ("Atan", {}, [WIDE], np.arctan),
    ("Atanh", {}, [X], np.arctanh),
    ("Ceil", {}, [WIDE], np.ceil),
    ("Cos", {}, [WIDE], np.cos),
    ("Cosh", {}, [X], np.cosh),
    ("Erf", {}, [WIDE], special.erf),
    ("Exp", {}, [X * 99], np.exp),
    ("Floor", {}, [WIDE], np.floor),
    ("Log", {}, [X + 2], np.log),
    ("Neg", {}, [X], np.negative),
    ("Reciprocal", {}, [X], np.reciprocal),
    ("Round", {}, [WIDE], np.rint),
    ("Sign", {}, [X], np.sign),
    ("Sin", {}, [WIDE], np.sin),
    ("Sinh", {}, [X], np.sinh),
    ("Sqrt", {}, [X + 1], np.sqrt),
    ("Tan", {}, [WIDE], np.tan),
    ("Tanh", {}, [WIDE], np.tanh),
    ("Sigmoid", {}, [WIDE * 9], special.expit),
    ("IsNaN", {}, [np.array([1, np.nan])], np.isnan),
    ("IsInf", {}, [np.array([1, np.inf])], np.isinf),
    ("Relu", {}, [X], lambda x: np.maximum(x, 0)),
    ("Softplus", {}, [WIDE], lambda x: np.logaddexp(x, 0)),
    ("Softsign", {}, [WIDE], lambda x: x / (1 + abs(x))),
    ("Elu", {"alpha": 2.0}, [WIDE], lambda x: elu(x, 2)),
    ("Selu", {}, [WIDE], lambda x: F(1.050701) * elu(x, F(1.6732632))),
    ("LeakyRelu", {}, [X], lambda x: np.where(x < 0, F(0.01) * x, x)),
    ("ThresholdedRelu", {}, [WIDE], lambda x: np.where(x > 1, x, 0)),
    ("HardSigmoid", {"beta": 0.25}, [WIDE], lambda x: np.clip(F(0.2) * x + 0.25, 0, 1)),
    ("HardSwish", {}, [WIDE], lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("Mish", {}, [WIDE], lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Swish", {"alpha": 0.5}, [WIDE], lambda x: x * special.expit(x / 2)),
    ("Gelu", {}, [X * 3], lambda x: x * special.ndtr(x)),
    ("Gelu", {"approximate": "tanh"}, [X * 3], gelu_tanh),
    ("Shrink", {"bias": 0.25}, [X], lambda x: np.where(abs(x) > 0.5, x - 0.25 * np.sign(x), 0)),
    ("Binarizer", {"threshold": 0.5}, [X], lambda x: (x > 0.5).astype(float)),
    ("Clip", {}, [X, np.float64(-0.1), np.float64(0.3)], np.clip),
    ("PRelu", {}, [X.reshape(-1, 2), X[:2]], lambda x, s: np.where(x < 0, x * s, x)),
    ("Mean", {}, [X, X**2, X[:1]], lambda a, b, c: (a + b + c) / 3),
    ("Sum", {}, [X, X**2, X[:1]], lambda a, b, c: a + b + c),
    ("Add", {}, [X, X**2], np.add),
    ("Sub", {}, [X, X**2], np.subtract),
    ("Mul", {}, [X, X**2], np.multiply),
    ("Div", {}, [X, X**2], np.divide),
    ("Pow", {}, [X + 2, X], np.power),
    ("Mod", {"fmod": 1}, [X * 9, X + 2], np.fmod),
    ("Max", {}, [X, X**2], np.maximum),
    ("Min", {}, [X, X**2], np.minimum),
    ("Less", {}, [X, X**2], np.less),
    ("GreaterOrEqual", {}, [X, X**2], np.greater_equal),
    ("Equal", {}, [X, abs(X)], np.equal),
    ("Where", {}, [X > 0, X, X**2], np.where),
]


@pytest.mark.parametrize(
    ("op", "attributes", "inputs", "oracle"), FLOAT64_CASES, ids=[c[0] for c in FLOAT64_CASES]
)
def test_elementwise_math_keeps_float64s_precision(worker, op, attributes, inputs, oracle):
    (result,) = worker.execute(op, *inputs, **attributes)
    assert_same(result, oracle(*inputs), ulps=64)


def test_float64_works_inside_models_and_their_subgraphs(worker):
    text = """g (float[N] x, bool c) => (double[N] y) {
        wide = Cast<to = 11>(x)
        cosine = Cos(wide)
        y = If(c) <then_branch = a () => (double[N] t) { t = Erf(cosine) },
                   else_branch = b () => (double[N] e) { n = Tan(x) e = Cast<to = 11>(n) }>
    }"""
    worker.load_model("float64", parse_model(text))
    x = X.astype(np.float32)
    (result,) = worker.run_model("float64", {"x": x, "c": np.array(True)})
    assert_same(result, special.erf(np.cos(x.astype(float))))


def test_without_an_opset_the_attributes_choose_the_form(worker):
    x = X.reshape(4, 8)
    assert_same(worker.execute("ReduceMean", x, axes=[1], keepdims=0)[0], x.mean(axis=1), ulps=64)
    assert_same(worker.execute("Unsqueeze", x, axes=[0])[0], x[None])


def test_python_numbers_take_the_ops_types(worker):
    x = np.float32([0, 1.5, 3])
    assert_same(worker.execute("Clip", x, 1.0, 2)[0], np.float32([1, 1.5, 2]))
    assert_same(worker.execute("Reshape", x[:1], [])[0], np.float32(0))
    with pytest.raises(insitu.PlanError):
        worker.execute("Add", np.int32([1]), 0.5)


def test_case_changes_on_a_machine_without_locales(worker):
    words = np.array(["Größe", "ÉTÉ"])
    (result,) = worker.execute("StringNormalizer", words, case_change_action="LOWER")
    assert result.tolist() == ["größe", "été"]


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("Div", [[1], [0]], "Div: an integer was divided by zero"),
        ("Reshape", [[1], [5]], r"Reshape: node \(Reshape\) failed: [^/]*requested shape"),
        ("Det", [np.eye(2)], "lacks the op for these element types"),
    ],
)
def test_a_failure_while_running_names_its_cause(worker, op, inputs, message):
    with pytest.raises(insitu.PlanError, match=message):
        worker.execute(op, *inputs)


def test_a_seed_repeats_a_draw_and_no_seed_does_not(worker):
    def draws(**seed):
        return {worker.execute("RandomNormal", shape=[4], **seed)[0].tobytes() for _ in range(3)}

    assert (len(draws(seed=7)), len(draws())) == (1, 3)


@pytest.mark.parametrize(("seed", "draws"), [("<seed = 7.0>", 1), ("", 3)])
def test_the_same_holds_inside_a_model(worker, seed, draws):
    text = f"g (float[N] x) => (float[N] y) {{ r = RandomNormalLike{seed}(x) y = Neg(r) }}"
    worker.load_model("random", parse_model(text))
    x = np.zeros(4, np.float32)
    assert len({worker.run_model("random", {"x": x})[0].tobytes() for _ in range(3)}) == draws


def test_descriptions_are_onnxs_schemas(worker):
    described = 0
    for domain, name in [("ai.onnx", ""), ("ai.onnx.ml", "ai.onnx.ml")]:
        for op in worker.list_ops(domain).opList:
            ours = worker.describe_op(op.name)
            schema = onnx.defs.get_schema(op.name, ours.since_opset, name)
            assert (ours.op, ours.domain, ours.since_opset) == (op, domain, schema.since_version)
            assert [(x.name, x.type) for x in ours.inputs] == [
                (x.name, x.type_str) for x in schema.inputs
            ]
            assert {c.name: set(c.allowed_types) for c in ours.type_constraints} == {
                c.type_param_str: set(c.allowed_type_strs) for c in schema.type_constraints
            }
            assert {a.name: (a.type, a.required) for a in ours.attributes} == {
                a.name: (a.type.name, a.required) for a in schema.attributes.values()
            }
            described += 1
    assert described > 200


def test_the_whole_list_has_each_name_once(worker):
    names = [op.name for op in worker.list_ops().opList]
    domains = ("insitu", "ai.onnx", "ai.onnx.ml", "nd4j")
    assert names == sorted({op.name for each in domains for op in worker.list_ops(each).opList})
    matmul = worker.list_ops().opList[names.index("matmul")]
    assert {"a", "b", "transX"} <= {arg.name for arg in matmul.argDescriptor}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "expected"),
    [
        (
            "Gemm",
            [tensor(FLOAT, [3, "N"]), tensor(FLOAT, [3, 5])],
            {"transA": 1},
            [tensor(FLOAT, ["N", 5])],
        ),
        (
            "Reshape",
            [tensor(FLOAT, ["N", 6]), np.array([0, 2, 3])],
            {},
            [tensor(FLOAT, ["N", 2, 3])],
        ),
        (
            "TopK",
            [tensor(FLOAT, ["N", 6]), np.array([2])],
            {},
            [tensor(FLOAT, ["N", 2]), tensor(INT64, ["N", 2])],
        ),
        (
            "SequenceConstruct",
            [tensor(FLOAT, [2])],
            {},
            [helper.make_sequence_type_proto(tensor(FLOAT, [2]))],
        ),
        (
            "matmul",
            [tensor(FLOAT, ["N", "K"]), tensor(INT64, ["K", 5])],
            {},
            [tensor(TensorProto.DOUBLE, ["N", 5])],
        ),
        ("concatenate", [tensor(FLOAT, ["N", 2])] * 2, {}, [tensor(FLOAT, [None, 2])]),
        (
            "slice",
            [tensor(FLOAT, ["N", "M"])],
            {"axis": 0, "stop": 100},
            [tensor(FLOAT, [None, "M"])],
        ),
        ("reduce_sum", [tensor(FLOAT, ["N", 2]), np.array([1])], {}, [tensor(FLOAT, ["N"])]),
        ("diag", [tensor(FLOAT, ["N", "M"])], {}, [tensor(FLOAT, [None])]),
        # Far too large to run.
        ("outer", [tensor(FLOAT, [2**21])] * 2, {}, [tensor(FLOAT, [2**21, 2**21])]),
    ],
)
def test_types_are_inferred_without_running(worker, op, inputs, attributes, expected):
    assert worker.infer_op(op, *inputs, **attributes) == expected


@pytest.mark.parametrize(
    ("op", "inputs", "options", "cause"),
    [
        ("gemm", [X], {}, "did you mean `Gemm`"),
        ("Gemm", [X], {}, "needs the input `B`"),
        ("Relu", [X, X], {}, "at most 1 input"),
        ("Relu", [X], {"outputs": 2}, "cannot have 2 output"),
        ("Relu", [X], {"opset": 26}, "opset 26"),
        ("Relu", [X], {"domain": "com.example"}, "no op domain `com.example`"),
        ("Gelu", [X], {"opset": 13}, "no op `Gelu` in opset 13"),
        ("ImageDecoder", [X], {}, "does not run `ImageDecoder`"),
        ("Elu", [X], {"alpha": "one"}, "`alpha` must be of ONNX's type FLOAT"),
        ("Elu", [X], {"alpha": [1.0, 2.0]}, "`alpha` takes one value"),
        ("Cast", [X], {}, "needs the attribute `to`"),
        ("ReduceSum", [X], {"axes": [0], "opset": 21}, "in this opset that is an input"),
        ("Add", [X, X.astype(np.float32)], {}, "(?i)type"),
        ("MatMul", [X, X[:3]], {}, "(?i)dimension"),
        pytest.param("x" * 100_000, [X], {}, r"x{100}\.\.\.", id="long name"),
    ],
)
@pytest.mark.parametrize("method", ["execute", "infer_op"])
def test_a_wrong_call_names_its_cause(worker, method, op, inputs, options, cause):
    with pytest.raises(insitu.PlanError, match=cause):
        getattr(worker, method)(op, *inputs, **options)


VECTOR = tensor(FLOAT, ["N"])
SEQUENCE = helper.make_sequence_type_proto(VECTOR)
MAP = helper.make_map_type_proto(TensorProto.STRING, VECTOR)
A, B = np.float32([1, 2]), np.float32([3])
KINDS = {
    "text": (tensor(TensorProto.STRING, [None]), np.array(["größe", "", "a\0b"], object)),
    "sequence": (SEQUENCE, [A, B]),
    "empty sequence": (SEQUENCE, []),
    "map": (MAP, {"a": A, "b": B}),
    "empty map": (MAP, {}),
    "sequence of maps": (helper.make_sequence_type_proto(MAP), [{"a": A}, {}]),
    "optional tensor": (helper.make_optional_type_proto(VECTOR), A),
    "optional sequence": (helper.make_optional_type_proto(SEQUENCE), [A, B]),
    "optional map": (helper.make_optional_type_proto(MAP), {"a": A}),
    "empty optional": (helper.make_optional_type_proto(MAP), None),
}


@pytest.mark.parametrize(("type_proto", "value"), KINDS.values(), ids=KINDS)
def test_every_kind_of_value_goes_in_and_out(worker, type_proto, value):
    model = identity_model(type_proto)
    model.graph.input[0].doc_string = "kept"
    worker.load_model("kinds", model)
    metadata = worker.model_metadata("kinds")
    assert (metadata.inputs, metadata.outputs) == (model.graph.input, model.graph.output)
    np.testing.assert_equal(worker.run_model("kinds", {"x": value}), [value])


def test_large_values_that_only_pass_through_stay_whole(worker):
    text = """g (float[N] a, float[M] b) => (float[N] n, float[M] b, float[N] c) {
        n = Neg(a)
        c = Identity(a) }"""
    worker.load_model("copies", parse_model(text))
    a, b = np.arange(10_000_000, dtype=np.float32), np.arange(5001, dtype=np.float32)
    np.testing.assert_equal(worker.run_model("copies", {"a": a, "b": b}), [-a, b, a])


def test_sparse_tensors_go_in_and_out(worker):
    sparse = insitu.SparseTensor((2, 3), A, np.array([[0, 1], [1, 2]]))
    worker.load_model(
        "sparse", identity_model(helper.make_sparse_tensor_type_proto(FLOAT, [2, "M"]))
    )
    (result,) = worker.run_model("sparse", {"x": sparse})
    np.testing.assert_equal(
        (result.shape, result.values, result.indices), ((2, 3), A, sparse.indices)
    )
    stored = helper.make_sparse_tensor(
        helper.make_tensor("v", FLOAT, [2], A), helper.make_tensor("i", INT64, [2], [1, 5]), [2, 3]
    )
    (result,) = worker.execute("Constant", sparse_value=stored)
    np.testing.assert_equal((result.shape, result.values), ((2, 3), A))


def test_an_input_with_a_default_may_be_given(worker):
    text = "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {3, 4}> { y = Mul(x, w) }"
    metadata = worker.load_model("defaults", parse_model(text))
    assert [[x.name for x in xs] for xs in (metadata.inputs, metadata.inputs_with_defaults)] == [
        ["x"],
        ["w"],
    ]
    assert worker.run_model("defaults", {"x": A})[0].tolist() == [3, 8]
    assert worker.run_model("defaults", {"x": A, "w": A})[0].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("inputs", "outputs", "cause"),
    [
        ({"x": X}, None, r"input `x` must be float\[N\], not double\[32\]"),
        ({"x": A[None]}, None, r"must be float\[N\], not float\[1,2\]"),
        ({}, None, "needs the input `x`"),
        ({"z": A}, None, "no input `z`; its inputs are `x`"),
        ({"x": A}, ["z"], "no output `z`; its outputs are `y`"),
    ],
)
def test_a_wrong_run_names_its_cause(worker, inputs, outputs, cause):
    worker.load_model("relu", parse_model("g (float[N] x) => (float[N] y) { y = Relu(x) }"))
    with pytest.raises(insitu.PlanError, match=cause):
        worker.run_model("relu", inputs, outputs)


# TensorFlow's numbers, from 1, and ONNX's for each; 0 where there is none.
ONNX_OF_TF = [1, 11, 6, 2, 5, 3, 8, 14, 7, 9, 0, 0, 0, 16, 0, 0, 4, 15, 10, 0, 0, 12, 13,
              19, 17, 18, 0, 20, 22, 21, 26, 25, 23]  # fmt: skip


@pytest.fixture
def copy_tensor(default_cluster):
    """Sends a hand-made tensor through Identity, as a client without the SDK would."""
    address = default_cluster.workers["east"].address
    with raw_channel(address, default_cluster.identity()) as channel:
        call = channel.stream_stream(
            "/insitu.v1.Worker/ExecuteOp",
            worker_pb2.ExecuteOpRequest.SerializeToString,
            worker_pb2.ExecuteOpResponse.FromString,
        )

        def copy(**fields):
            request = worker_pb2.ExecuteOpRequest(inputs=[value_pb2.Value(tensor=fields)])
            request.instruction.op.name = "Identity"
            return next(call(iter([request]), timeout=60)).outputs[0].tensor

        yield copy


@pytest.mark.parametrize("ref", [0, 100])
def test_each_tensorflow_type_maps_or_is_named(copy_tensor, ref):
    for number, expected in enumerate(ONNX_OF_TF, start=1 + ref):
        if expected:
            size = (
                4
                if expected == TensorProto.STRING
                else helper.tensor_dtype_to_np_dtype(expected).itemsize
            )
            assert copy_tensor(tf_data_type=number, raw_data=bytes(size)).data_type == expected
            continue
        with pytest.raises(grpc.RpcError) as failure:
            copy_tensor(tf_data_type=number, raw_data=b"\0")
        assert f"{data_type_pb2.DataType.Name(number)} ({number})" in failure.value.details()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "DT_INVALID"),
        ({"tf_data_type": 100}, "no DataType 100"),
        ({"tf_data_type": 34}, "no DataType 34"),
        ({"tf_data_type": 2, "data_type": 2}, "contradicts its DT_DOUBLE"),
        ({"data_type": 27}, "element type 27"),
        ({"data_type": 1, "dims": [3], "raw_data": bytes(8)}, "8 bytes do not make"),
        ({"data_type": 1, "dims": [2**62, 4]}, "2^44"),
    ],
)
def test_a_malformed_tensor_is_refused(copy_tensor, fields, cause):
    with pytest.raises(grpc.RpcError) as failure:
        copy_tensor(**fields)
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in failure.value.details()


def test_metadata_gives_tensorflows_type_beside_onnxs(worker):
    tf_of_onnx = {onnx_type: tf for tf, onnx_type in enumerate(ONNX_OF_TF, start=1) if onnx_type}
    for onnx_type in range(1, 27):
        metadata = worker.load_model("typed", identity_model(tensor(onnx_type, [1])))
        assert [*metadata.input_tf_types, *metadata.output_tf_types] == [
            tf_of_onnx.get(onnx_type, 0)
        ] * 2
    metadata = worker.load_model("typed", identity_model(SEQUENCE))
    assert list(metadata.input_tf_types) == [data_type_pb2.DT_VARIANT]
