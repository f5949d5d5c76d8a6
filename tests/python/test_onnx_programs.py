"""ONNX's ops as instructions of a program, where they lower to our own primitives."""

import itertools
import re

import numpy as np
import pytest
import scipy.special
from onnx import helper, numpy_helper

import insitu
from foreign_ops import record
from onnx_cases import node_cases, one_node_model
from onnx_oracle import difference, run_locally
from support import ROOT, assert_same, lift, shard

_SECTION = (
    (ROOT / "docs/ops.md").read_text().split("\n## ONNX ops in programs\n")[1].split("\n## ")[0]
)
NATIVE_OPS = [
    op
    for line in _SECTION.splitlines()
    if line.startswith("| ")
    for op in re.findall(r"`([A-Z]\w+)`", line.split("|")[2])
]
# The cases of those ops, on real types, that docs/ops.md leaves to ONNX Runtime.
LEFT_TO_RUNTIME = re.compile(r"test_(compress|gelu_default|reduce_(max|min)_empty_set)")
X = np.random.default_rng(3).standard_normal((6, 4, 2))
LAST = np.iinfo(np.int64).max


def uses_runtime(array):
    return re.search(r"\bmodel\(", array.explain()) is not None


@pytest.fixture
def op(public):
    return lambda name, *inputs, **attributes: record(
        public, name, *inputs, domain="ai.onnx", **attributes
    )[0]


def as_program(session, case):
    graph = case.model.graph
    [opset] = [each.version for each in case.model.opset_import if not each.domain]
    values = {each.name: numpy_helper.to_array(each) for each in graph.initializer} | case.feeds
    for node in graph.node:
        [values[node.output[0]]] = record(
            session,
            node.op_type,
            *(values[name] if name else None for name in node.input),
            domain="ai.onnx",
            opset=min(opset, 25),
            **{each.name: each for each in node.attribute},
        )
    return [values[each.name] for each in graph.output]


@pytest.fixture(scope="module")
def native_cases():
    return [
        case
        for case in node_cases()
        if all(node.op_type in NATIVE_OPS for node in case.model.graph.node)
        and all(
            isinstance(x, np.ndarray) and x.dtype.kind in "biuf" and x.dtype.isbuiltin == 1
            for x in (*case.feeds.values(), *case.expected)
        )
    ]


def test_onnxs_cases_of_one_node_pass_without_the_runtime(public, native_cases):
    chosen = [case for case in native_cases if case.node and not LEFT_TO_RUNTIME.match(case.name)]
    failures = []
    for case in chosen:
        [lazy] = as_program(public, case)
        problem = difference([np.asarray(lazy.compute())], case.expected, case.rtol, case.atol)
        if problem or uses_runtime(lazy):
            failures.append(f"{case.name}: {problem or 'ran as a model'}")
    print(f"{len(chosen)} cases")
    assert failures == []
    assert set(NATIVE_OPS) - {case.node.op_type for case in chosen} == {"Compress"}


def test_onnxs_graphs_of_these_ops_pass_node_by_node(public, native_cases):
    chosen = [case for case in native_cases if not case.node]
    failures = []
    for case in chosen:
        try:
            results = [np.asarray(x) for x in insitu.compute(*as_program(public, case))]
            problem = difference(results, case.expected, case.rtol, case.atol)
        except insitu.Error as error:
            problem = error
        if problem:
            failures.append(f"{case.name}: {problem}")
    print(f"{len(chosen)} cases")
    assert len(chosen) > 50
    assert failures == []


def test_other_ops_and_cases_run_as_models(op, native_cases, public):
    erf = op("Erf", X.astype("f4"))
    assert uses_runtime(erf)
    assert_same(erf.compute(), scipy.special.erf(X.astype("f4")))
    left = [case for case in native_cases if case.node and LEFT_TO_RUNTIME.match(case.name)]
    assert left
    for case in left:
        [lazy] = as_program(public, case)
        assert uses_runtime(lazy), case.name
        assert difference([np.asarray(lazy.compute())], case.expected, case.rtol, case.atol) is None


def _calls_that_onnxs_cases_miss():
    floats = X.astype("f4")
    edges = np.array([np.nan, np.inf, -np.inf, 0, -0.5, 90, -90], "f4")
    for dtype in ("i4", "i8"):
        x, y = np.array([[7], [-7], [1], [-1]], dtype), np.array([2, -2, 3, -3], dtype)
        for name in ("Div", "Mod", "Pow"):
            yield name, 21, [x, y], {}
        yield "Mod", 21, [x, y], {"fmod": 1}
        for name in ("Sum", "Mean", "Prod", "L1", "L2", "SumSquare", "Max"):
            yield f"Reduce{name}", 11, [x + y], {"axes": [0], "keepdims": 0}
    yield "Div", 21, [np.array([2**63 - 1, 1 - 2**63]), np.array([10])], {}
    for name in ("Max", "Min"):
        yield name, 21, [edges, edges[:, None]], {}
    for name in ("Relu", "LeakyRelu", "Elu", "Selu", "Celu", "Softplus", "ThresholdedRelu", "Clip"):
        yield name, 21, [edges[1:]], {}
    for name, axis in itertools.product(("Softmax", "LogSoftmax"), ({}, {"axis": 0}, {"axis": -1})):
        yield name, 11, [floats], axis
    yield "Softmax", 13, [np.empty((2, 0), "f4")], {}
    yield "Clip", 10, [floats], {"min": -0.5}
    yield "Clip", 13, [floats, None, np.array(0.25, "f4")], {}
    yield "Slice", 9, [floats], {"starts": [1, -3], "ends": [99, -1]}
    yield "Slice", 13, [floats, *np.array([[-99], [-LAST - 1], [1], [-1]])], {}
    yield "Squeeze", 11, [floats[:1, :1]], {"axes": [-2]}
    yield "Unsqueeze", 11, [floats], {"axes": [4, 0]}
    yield "ReduceSum", 13, [floats], {"noop_with_empty_axes": 1}
    yield "ReduceLogSumExp", 13, [floats * 500], {"axes": [0, 2]}
    yield "Gemm", 13, [floats[0], floats[1], edges[:4]], {"transB": 1, "beta": 0.0}
    yield "Flatten", 13, [floats], {"axis": 3}
    yield "Cast", 13, [floats * 9], {"to": 3}
    yield "Gather", 13, [np.array([5, -LAST - 1, 7]), np.array([1, -1])], {}
    for dtype in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split():
        value = np.array([[0, 1, 100]], dtype)
        typed = helper.make_tensor("", helper.np_dtype_to_tensor_dtype(value.dtype), (1, 3), value)
        yield "Constant", 13, [], {"value": typed}
        yield "Constant", 13, [], {"value": numpy_helper.from_array(value)}
    for name, value in {"int": 3, "ints": [1, 2], "float": 0.1, "floats": [0.5]}.items():
        yield "Constant", 13, [], {f"value_{name}": value}


def test_older_opsets_integers_and_edges_equal_onnx_runtime(op):
    for name, opset, inputs, attributes in _calls_that_onnxs_cases_miss():
        [expected] = run_locally(*one_node_model(name, "", opset, inputs, attributes, 1))
        lazy = op(name, *inputs, opset=opset, **attributes)
        assert not uses_runtime(lazy), name
        assert difference(np.asarray(lazy.compute()), expected, 1e-5, 1e-6) is None, (name, inputs)


def test_ops_on_the_sites_rows_equal_numpy(public, op):
    rows, first, ones = shard(public, X), np.array([0]), np.ones((6, 4))
    matrix = op("Flatten", rows)
    keep = op("Greater", op("Gather", matrix, np.array(0), axis=1), np.array(0.0))
    for lazy, expected in [
        (op("ReduceSum", rows, first), X.sum(0, keepdims=True)),
        (op("ReduceMean", rows, keepdims=0), X.mean()),
        (
            op("ReduceMean", op("Cast", rows * 9, to=7), first),
            np.trunc((X * 9).astype(int).mean(0, keepdims=True)).astype(int),
        ),
        (op("ReduceL2", rows, axes=[0, 2], keepdims=0, opset=13), np.linalg.norm(X, axis=(0, 2))),
        (op("ReduceLogSumExp", rows, first, keepdims=0), scipy.special.logsumexp(X, 0)),
        (op("ReduceProd", rows, np.array([1])), X.prod(1, keepdims=True)),
        (op("ArgMin", rows, keepdims=0), X.argmin(0)),
        (op("Softmax", rows, axis=0), scipy.special.softmax(X, 0)),
        (
            op("Gemm", matrix, shard(public, ones), np.ones(4), transA=1, alpha=0.5),
            X.reshape(6, 8).T @ ones / 2 + 1,
        ),
        (op("Reshape", rows, np.array([0, 2, -1])), X.reshape(6, 2, 4)),
        (op("Slice", rows, np.array([0, 1]), np.array([LAST, 3])), X[:, 1:3]),
        (op("Concat", rows, -rows, axis=-1), np.concatenate([X, -X], -1)),
        (op("Compress", rows, keep, axis=0), X[X[:, 0, 0] > 0]),
        (op("Shape", op("Transpose", rows), start=1), np.array([4, 6])),
        (op("Size", rows), np.int64(48)),
    ]:
        assert not uses_runtime(lazy)
        assert_same(lazy.compute(), expected, atol=1e-14)


def test_a_shape_can_feed_a_reshape(public, op):
    def flattening(x):
        shape = op("Cast", op("Cast", op("Shape", x), to=6), to=7)
        count = op("Unsqueeze", op("Gather", shape, np.array(0)), np.array([0]))
        width = op("Slice", shape, np.array([-1]), np.array([LAST]))
        return op("Concat", count, op("Constant", value_ints=[-1]), width, axis=0)

    rows = shard(public, X)
    for x in (rows, lift(public, X)):
        assert_same(
            op("Reshape", x.swapaxes(1, 2), flattening(x)).compute(),
            X.swapaxes(1, 2).reshape(6, 4, 2),
        )
    assert_same(flattening(rows).compute(), [6, -1, 2])
    widths, two = op("Shape", rows, start=1), np.array(2)
    halved = op("Sub", op("Add", op("Div", widths, two), op("Mul", widths, two)), np.array([8, 1]))
    shape = op("Concat", op("Shape", rows, end=1), halved, axis=0)
    assert_same(op("Reshape", rows, shape).compute(), X.reshape(6, 2, 4))
    assert_same(op("Mul", shape, op("Constant", value_int=2)).compute(), [12, 4, 8])
    with pytest.raises(insitu.PlanError, match="another row set"):
        op("Reshape", rows, flattening(shard(public, X[:3]))).compute()


def test_a_cached_plan_holds_no_earlier_axes_or_lengths(op):
    for axis in (0, 1, 2):
        assert_same(op("ReduceSum", X, np.array([axis]), keepdims=0).compute(), X.sum(axis))
        assert_same(op("Add", op("Shape", X), np.array(axis)).compute(), np.add(X.shape, axis))


def test_the_policy_holds_and_needs_no_permission_for_models(guarded, visits):
    def op(name, *inputs, **attributes):
        return record(guarded, name, *inputs, domain="ai.onnx", **attributes)[0]

    table = guarded.table("visits")
    x, first, weights = table[["age", "event"]].to_array(), np.array([0]), np.array([0.01, -1])
    scores = op("Sigmoid", op("MatMul", x, weights))
    expected = scipy.special.expit(visits[["age", "event"]].to_numpy() @ weights).mean()
    assert_same(op("ReduceMean", scores, keepdims=0).compute(), expected)
    for lazy, rule in [
        (scores, "shape"),
        (op("ReduceSum", x, noop_with_empty_axes=1), "shape"),
        (op("ReduceMax", x, first), "extremes"),
        (op("ReduceSum", op("Softmax", x, axis=0), first), "extremes"),
        (op("ReduceSum", table["rare"]), "min_cell"),
        (op("ReduceSum", op("Erf", x.astype("f4"))), "models"),
    ]:
        with pytest.raises(insitu.PolicyError, match=rule):
            lazy.compute()


@pytest.mark.parametrize(
    ("name", "inputs", "attributes"),
    [
        ("Slice", [[0], [3]], {}),
        ("Gather", [0], {}),
        ("Reshape", [[-1]], {}),
        ("Flatten", [], {"axis": 2}),
        ("ReduceProd", [], {}),
        ("ArgMax", [], {"select_last_index": 1}),
    ],
)
def test_what_needs_all_the_rows_is_refused(public, op, name, inputs, attributes):
    with pytest.raises(insitu.PlanError, match="rows"):
        op(name, shard(public, X), *map(np.array, inputs), **attributes).compute()


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "words"),
    [
        ("Add", [X, X.astype("f4")], {}, "does not promote"),
        ("Add", [X], {}, "`B`"),
        ("Add", [X.astype("i1")] * 2, {"opset": 13}, "cannot be int8 in opset 13"),
        ("Sqrt", [X.astype("i8")], {}, "cannot be int64"),
        ("Mod", [X, X], {}, "`fmod` must be 1"),
        ("PRelu", [X[0], X], {}, "cannot broadcast"),
        ("Gemm", [X, X], {}, "matrices"),
        ("Reshape", [X, np.array([-2, 8])], {}, "cannot be -2"),
        ("Reshape", [X, np.array([0, 0, 0, 0])], {}, "no axis"),
        ("Transpose", [X], {"perm": [0, 1, -1]}, "`perm`"),
        ("Slice", [X, *np.array([[0], [1], [0], [0]])], {}, "zero"),
        ("Gather", [np.array([1, 2]), np.array(2)], {}, "out of bounds"),
        ("Softmax", [X], {"axis": 3}, "axis 3"),
        ("Constant", [], {}, "exactly one"),
    ],
)
def test_a_wrong_call_names_its_fault(op, name, inputs, attributes, words):
    with pytest.raises(insitu.PlanError, match=words):
        op(name, *inputs, **attributes).compute()
