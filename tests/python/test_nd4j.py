"""ND4J's ops on a real worker and in programs, against NumPy and SciPy."""

import contextlib
import random
import re

import numpy as np
import onnx
import pytest
import scipy.special
import scipy.stats
from google.protobuf import text_format
from onnx import TensorProto, helper

import insitu
from foreign_ops import execute, record, unnamed
from insitu.nd4j.op_pb2 import ArgDescriptor, OpDescriptorList
from nd4j_cases import CUBE, X, all_calls, correlate, normal
from support import ROOT, assert_same, shard

CALLS = all_calls()
REAL_LIST = ROOT.parent / "shared/data/nd4j/nd4j-op-def.pbtxt"
TENSORS = (ArgDescriptor.INPUT_TENSOR, ArgDescriptor.OUTPUT_TENSOR)
INT64, DOUBLE, BOOL = ArgDescriptor.INT64, ArgDescriptor.DOUBLE, ArgDescriptor.BOOL


@pytest.fixture(scope="module")
def descriptors(worker):
    return {op.name: op for op in worker.list_ops(domain="nd4j").opList}


def check(call, results):
    assert len(results) == len(call.expected), str(call)
    # The signs of singular vectors are arbitrary; test_svd_gives_v_and_not_its_transpose ties them.
    fold = np.abs if call.op == "svd" else np.asarray
    for actual, expected in zip(results, call.expected, strict=True):
        tolerance = 16 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
        try:
            assert_same(
                fold(actual),
                fold(expected),
                ulps=2000 if expected.dtype == "f8" else 16,
                atol=tolerance,
            )
        except AssertionError as failure:
            pytest.fail(f"{call}: {failure}", pytrace=False)


def by_position(call, descriptor, listing):
    """The call's arguments without names. Of one that is listed twice, takes this listing."""
    arguments = []
    for name, value in call.named.items():
        is_type = isinstance(value, type)
        places = [
            arg
            for arg in descriptor.argDescriptor
            if arg.name == name
            and arg.argType not in TENSORS
            and is_type == (arg.argType == ArgDescriptor.DATA_TYPE)
        ]
        if call.op == "range" and not is_type:
            # There the list that holds a bound decides the result's type.
            places = [arg for arg in places if (arg.argType == DOUBLE) == isinstance(value, float)]
        if not places or value == []:
            return None
        # By position, the lengths of eye's stack take all its later integers.
        place = places[-1 if (call.op, name) == ("eye", "dataType") else listing]
        values = value if isinstance(value, list | tuple) else [value]
        arguments += [(place.argType, place.argIndex + i, each) for i, each in enumerate(values)]
    return arguments


def test_the_list_is_that_of_nd4j(descriptors):
    if not REAL_LIST.exists():
        pytest.skip(f"{REAL_LIST} is absent")
    real = text_format.Parse(REAL_LIST.read_text(), OpDescriptorList())
    assert (len(real.opList), real.ByteSize()) == (707, 65935)

    def summary(op):
        return op.opDeclarationType, sorted(arg.SerializeToString() for arg in op.argDescriptor)

    expected = {op.name: summary(op) for op in real.opList if op.name in descriptors}
    assert {name: summary(op) for name, op in descriptors.items()} == expected


def test_every_op_is_tested_and_documented(descriptors):
    section = (ROOT / "docs/nd4j.md").read_text().split("\n## Ops\n")[1].split("\n## ")[0]
    cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    assert sorted(re.findall(r"`(\w+)`", "".join(cells))) == list(descriptors)
    assert sorted([*CALLS, "randomuniform"]) == list(descriptors)
    assert len(descriptors) == 87


@pytest.mark.parametrize("op", CALLS)
def test_op_by_name_and_by_position(worker, descriptors, op):
    for call in CALLS[op]:
        if call.unnamed:
            check(call, execute(worker, unnamed(op, call.unnamed), call.inputs))
            continue
        check(call, worker.execute(op, *call.inputs, domain="nd4j", **call.named))
        for listing in (0, -1):
            if arguments := by_position(call, descriptors[op], listing):
                check(call, execute(worker, unnamed(op, arguments), call.inputs))


@pytest.mark.parametrize("op", CALLS)
def test_op_in_a_program_and_its_inferred_types(worker, public, op):
    for call in [call for call in CALLS[op] if not call.unnamed]:
        count = len(call.expected)
        lazy = record(public, op, *call.inputs, domain="nd4j", outputs=count, **call.named)
        check(call, insitu.compute(*lazy))
        types = worker.infer_op(op, *call.inputs, domain="nd4j", **call.named)
        for declared, expected in zip(types, call.expected, strict=True):
            assert helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type) == expected.dtype
            for dim, length in zip(declared.tensor_type.shape.dim, expected.shape, strict=True):
                assert dim.dim_value == length or (
                    op in ("Where", "unique") and not dim.HasField("dim_value")
                )


def test_svd_gives_v_and_not_its_transpose(worker):
    s, u, v = worker.execute("svd", X[:3], domain="nd4j")
    np.testing.assert_allclose(u * s @ v.T, X[:3], atol=1e-13)
    assert len(worker.execute("svd", X, domain="nd4j", outputs=1)) == 1


def test_a_bare_name_is_ours_unless_its_arguments_are_nd4js(worker):
    assert_same(worker.execute("divide", 7, 2)[0], 3.5)
    assert_same(worker.execute("divide", 7, 2, inPlace=False)[0], 3)
    assert_same(worker.execute("reduce_sum", X, dimensions=[0])[0], X.sum(0))


def test_random_numbers_are_uniform_and_repeat_only_with_a_seed(worker):
    def draw(*inputs, **arguments):
        return worker.execute("randomuniform", [2000], *inputs, domain="nd4j", **arguments)[0]

    seeded = draw(-2.0, 3.0, seed=7, dtype=np.float64)
    assert scipy.stats.kstest(seeded, scipy.stats.uniform(-2, 5).cdf).pvalue > 0.01
    assert_same(draw(min=-2, max=3, seed=7, dataType=np.float64), seeded, ulps=0)
    lists = [(INT64, 0, 6), (INT64, 1, 7), (DOUBLE, 0, -2), (DOUBLE, 1, 3)]
    assert_same(
        execute(worker, unnamed("randomuniform", lists), [np.array([2000])])[0], seeded, ulps=0
    )
    assert (draw(-2.0, 3.0, seed=8, dtype=np.float64) != seeded).all()
    assert draw().dtype == np.float32
    assert (draw() != draw()).any()
    assert set(draw(min=-1, max=2, seed=1, dtype=np.int32)) == {-1, 0, 1}
    assert set(draw(min=1024, max=1026, seed=1, dtype=np.float16)) == {1024, 1025}


def test_two_draws_in_a_program_differ_and_so_do_two_runs(public):
    draws = [record(public, "randomuniform", np.array([9]), domain="nd4j")[0] for _ in range(2)]
    assert len({each.tobytes() for _ in range(2) for each in insitu.compute(*draws)}) == 4


def test_ops_reduce_the_sites_rows_under_the_default_policy(guarded, visits):
    def nd4j(op, *inputs, **arguments):
        return record(guarded, op, *inputs, domain="nd4j", **arguments)[0]

    table = guarded.table("visits")
    a, b = table[["age", "event"]].to_array(), table[["id"]].to_array()
    pooled_a, pooled_b = (visits[names].to_numpy(float) for names in (["age", "event"], ["id"]))
    shares = nd4j("softmax", a / 50)
    for lazy, expected in [
        (
            nd4j("reduce_sum", shares, dimensions=[0]),
            scipy.special.softmax(pooled_a / 50, 1).sum(0),
        ),
        (nd4j("reduce_stdev", a, np.array([0]), biasCorrected=True), pooled_a.std(0, ddof=1)),
        (nd4j("reduce_norm2", a), np.linalg.norm(pooled_a)),
        (nd4j("matmul", a, a, transX=True), pooled_a.T @ pooled_a),
        (nd4j("lstsq", a, b), np.linalg.lstsq(pooled_a, pooled_b)[0]),
    ]:
        assert_same(lazy.compute(), expected, ulps=1000)
    for op, arguments in [("reduce_max", {}), ("reduce_sum", {"dimensions": [1]}), ("relu", {})]:
        with pytest.raises(insitu.PolicyError):
            nd4j(op, a, **arguments).compute()


def test_ops_work_within_each_row(public):
    images, weights = normal(5, 4, 4, 2), normal(2, 2, 2, 3)
    for op, x, more, arguments, expected in [
        ("reduce_prod", CUBE, [], {"dimensions": [1]}, CUBE.prod(1)),
        ("cumsum", CUBE, [], {"dimensions": [1, 2]}, CUBE.reshape(4, 6).cumsum(1).reshape(4, 3, 2)),
        ("argmax", CUBE, [], {"dimensions": [1, 2]}, CUBE.reshape(4, 6).argmax(1)),
        ("tile", CUBE, [], {"dimensions": [1, 2, 3]}, np.tile(CUBE, (1, 2, 3))),
        ("slice", CUBE, [], {"size": [0, 1, 0, -1, 2, 1]}, CUBE[:, 1:, :1]),
        ("reshape", CUBE, [], {"shapeArr": [-102, -1, 6]}, CUBE.reshape(4, 6, order="F")),
        ("trace", CUBE, [], {}, np.trace(CUBE, axis1=1, axis2=2)),
        ("top_k", X, [], {"k": 2}, np.sort(X)[:, :0:-1]),
        ("conv2d", images, [weights], {"isNCHW": 1}, correlate(images, weights)),
    ]:
        [lazy] = record(public, op, shard(public, x), *more, domain="nd4j", **arguments)
        assert_same(lazy.compute(), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("reduce_prod", {}),
        ("cumsum", {}),
        ("cumprod", {"dimensions": [0]}),
        ("reverse", {"dimensions": [0]}),
        ("slice", {"size": [0, 0, 1, 1]}),
        ("split", {"numSplit": 1}),
        ("tile", {"dimensions": [2, 1]}),
        ("gather", {"dimensions": [0, 1]}),
        ("reshape", {"shapeArr": [-1]}),
        ("top_k", {"needSort": False}),
        *((op, {}) for op in ("Where", "unique", "diag", "trace", "matrix_determinant", "svd")),
    ],
)
def test_what_needs_all_the_rows_is_refused(public, op, arguments):
    with pytest.raises(insitu.PlanError, match="rows"):
        record(public, op, shard(public, X), domain="nd4j", **arguments)[0].compute()


def test_a_length_that_depends_on_the_data_is_not_guessed(public):
    [found] = record(public, "Where", X > 0, domain="nd4j")
    for lazy in (np.size(found), record(public, "trace", found, domain="nd4j")[0]):
        with pytest.raises(insitu.PlanError, match="depends on the data"):
            lazy.compute()


def test_axes_must_be_known_to_infer_a_type(worker):
    axes = helper.make_tensor_type_proto(TensorProto.INT64, [1])
    with pytest.raises(insitu.PlanError, match="`dimensions` must be a constant"):
        worker.infer_op("reduce_sum", X, axes, domain="nd4j")


@pytest.mark.parametrize(
    ("op", "inputs", "arguments", "words"),
    [
        ("where", [X], {}, "did you mean `Where`"),
        ("add", [X], {}, "at least 2"),
        ("add", [X, X], {"opset": 2}, "opset 2"),
        ("add", [X, X], {"outputs": 2}, "1 output"),
        ("add", [X, X], {"axis": 1}, "no attribute `axis`"),
        ("solve", [X, X, True], {}, "at most 2"),
        ("boolean_and", [X, X], {}, "float64"),
        ("exp", ["text"], {}, "str"),
        ("reduce_sum", [X, [0]], {"dimensions": [1]}, "given twice, as [1] and as [0]"),
        ("reduce_sum", [X], {"dimensions": [0.5]}, "list of integers"),
        ("reduce_sum", [X], {"dimensions": [2]}, "axis 2"),
        ("reduce_sum", [X], {"keepDims": 2}, "true, false, 0 or 1"),
        ("matmul", [X, X], {"transX": 1, "transposeX": False}, "given twice"),
        ("matmul", [X, X.T], {"beta": 1.0}, "`beta` must be 0"),
        ("matmul", [[[1]], [[1]]], {"alpha": 0.5}, "`alpha` must be whole"),
        ("pow", [X, 2.0], {"pow": 3.0}, "given twice"),
        ("pow", [X, X], {}, "one number"),
        ("cast", [X], {}, "needs `dtype`"),
        ("cast", [X], {"dst": 2}, "its number in libnd4j"),
        ("cast", [X], {"dst": 5, "dtype": np.int16}, "given twice"),
        ("identity", [X], {"dataType": np.complex64}, "complex64"),
        ("unique", [X], {"dtype": np.int32}, "`dtype` cannot be int32"),
        ("Where", [X], {"dtype": np.int32}, "`dtype` cannot be int32"),
        ("concat", [X, X, 1], {"isDynamicAxis": True, "concatDimension": 0}, "given twice"),
        ("concat", [0], {"isDynamicAxis": True}, "at least one input"),
        ("split", [X], {"numSplit": 2}, "divide the length 5"),
        ("reshape", [X, [15]], {"shapeArr": [3, 5]}, "differ"),
        ("reshape", [X], {"shapeArr": [-2, 3]}, "cannot be -2"),
        ("tile", [X], {"dimensions": [2]}, "each of the 2 axes"),
        ("tile", [X], {"dimensions": [2**62, 4]}, "2^44"),
        ("slice", [X], {"size": [4, 0, 2, 1]}, "out of bounds"),
        ("gather", [X, [5]], {}, "out of bounds"),
        ("gather", [X, [1]], {"dimensions": [0, 1]}, "indices once"),
        ("top_k", [X], {"k": 4}, "from 1 to 3"),
        ("fill", [[2]], {"value": 300, "dtype": np.int8}, "out of bounds for int8"),
        ("eye", [], {"numRows": -1}, "cannot be -1"),
        ("range", [0, 5, 0], {}, "zero"),
        ("range", [0, 5, -1], {}, "leads away"),
        ("range", [np.inf], {}, "finite"),
        ("randomuniform", [[2]], {"min": 1, "max": 1}, "below `max`"),
        ("randomuniform", [[2]], {"max": 200, "dtype": np.int8}, "out of bounds for int8"),
        ("lstsq", [X, X], {"fastFlag": False, "l2_factor": 1.0}, "needs `fastFlag`"),
        ("conv2d", [normal(1, 2, 3, 3), normal(2, 2, 2, 1)], {"kH": 3}, "`kH` is 3"),
        ("conv2d", [normal(1, 2, 3, 3), normal(2, 2, 2, 1)], {"isNCHW": True}, "an integer"),
        ("conv2d", [normal(1, 2, 3, 3), normal(4, 2, 2, 1)], {}, "larger than"),
    ],
)
def test_a_wrong_call_names_its_fault(worker, op, inputs, arguments, words):
    with pytest.raises(insitu.PlanError, match=re.escape(words)):
        worker.execute(op, *inputs, domain="nd4j", **arguments)


@pytest.mark.parametrize(
    ("op", "arguments", "words"),
    [
        ("softmax", [(INT64, 1, 0)], "no INT64 argument with argIndex 1"),
        ("softmax", [(INT64, -1, 0)], "argIndex -1"),
        ("reduce_sum", [(INT64, 0, 0), (INT64, 0, 1)], "two INT64 arguments"),
        ("reduce_sum", [(INT64, 0, 0), (INT64, 2, 1)], "argIndex 2"),
        ("cumsum", [(INT64, 0, 1), (BOOL, 0, False)], "`exclusive` is given twice"),
    ],
)
def test_wrong_positions_are_refused(worker, op, arguments, words):
    with pytest.raises(insitu.PlanError, match=words):
        execute(worker, unnamed(op, arguments), [X])


def test_any_call_gets_an_answer_or_a_refusal(worker, descriptors):
    draw = random.Random(1)
    numbers = [0, 0, 0, 1, 1, 1, 2, 3, -1, -2, -99, -102, 2**50, 2**63 - 1, -(2**63)]
    shapes = [
        (),
        (0,),
        (1,),
        (2,),
        (2, 2),
        (2, 2),
        (2, 0),
        (1, 2),
        (2, 2, 2),
        (1, 2, 2, 2),
        (0, 2**40, 0, 0),
    ]
    answered = set()
    for op in [*descriptors] * 40:
        places = [arg for arg in descriptors[op].argDescriptor if arg.argType not in TENSORS]
        share = draw.random()
        arguments = [
            (
                arg.argType,
                arg.argIndex,
                draw.choice(
                    {INT64: numbers, DOUBLE: [*numbers, 0.5, np.nan], BOOL: [0, 1]}.get(
                        arg.argType, ["f8", "i1"]
                    )
                ),
            )
            for arg in places
            if draw.random() < share
        ]
        inputs = [
            np.full(draw.choice(shapes), draw.choice(numbers)).astype(draw.choice("dddllf?"))
            for _ in range(draw.randrange(4))
        ]
        with contextlib.suppress(insitu.PlanError, insitu.DataError):
            execute(worker, unnamed(op, arguments), inputs)
            answered.add(op)
    assert len(answered) > 60


def test_a_dtype_given_as_a_number_is_onnxs(worker):
    x = np.float32([0.25, 300])
    assert_same(worker.execute("cast", x, dtype=onnx.TensorProto.DOUBLE)[0], x.astype("f8"))
    assert_same(
        worker.execute("fill", [2], value=0.5, dtype=onnx.TensorProto.DOUBLE)[0], [0.5, 0.5]
    )
    with pytest.raises(insitu.PlanError, match="must be a DATA_TYPE"):
        worker.execute("add", x, x, domain="nd4j", dataType=11)


def test_the_slow_lstsq_takes_collinear_columns(worker):
    random = np.random.default_rng(1)
    a, b = random.normal(size=(6, 2)), random.normal(size=(6, 1))
    a = np.column_stack([a, a @ [0.3, 0.7]])
    (result,) = worker.execute("lstsq", a, b, fastFlag=False)
    np.testing.assert_allclose(result, np.linalg.lstsq(a, b)[0], rtol=1e-10)


def test_numbers_that_do_not_fit_are_refused(worker):
    with pytest.raises(insitu.PlanError, match="out of bounds for int8"):
        worker.execute("matmul", np.int8([[1]]), np.int8([[1]]), alpha=300.0)
    with pytest.raises(insitu.PlanError, match="less than 2"):
        worker.execute("range", np.uint64(2**63 - 3), np.uint64(2**63 + 3))
