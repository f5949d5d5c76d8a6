"""Every op of docs/ops.md against NumPy: on a worker, in the coordinator, and over sites."""

import numpy as np
import pytest

import insitu
from foreign_ops import record
from op_cases import cases, documented_ops
from support import NUMPY_ERRORS, assert_same, lift, quiet_numpy, shard

SECTIONS = documented_ops()
# test_tables.py covers the ops on tables, and the planner's own are at the end of this file.
TENSOR_OPS = [
    op
    for title in (
        "Elementwise",
        "Reductions",
        "Shapes and order",
        "Linear algebra",
        "Called by name",
    )
    for op in SECTIONS[title]
]
# Its result's length is not known in advance, so it works on the sites' rows alone.
WHOLE_ARRAY_OPS = [op for op in TENSOR_OPS if op != "compress"]
SHARDED_OPS = [op for op in TENSOR_OPS if any(case.sharded for case in cases(op))]


def as_list(result):
    return list(result) if isinstance(result, tuple) else [result]


def check(op, case, run):
    try:
        with quiet_numpy():
            expected = as_list(case.function(*case.inputs))
    except NUMPY_ERRORS as error:
        try:
            run(case)
        except (insitu.PlanError, insitu.DataError):
            return
        raise AssertionError(f"gave a result where NumPy raises {error!r}") from None
    for actual, wanted in zip(run(case), map(np.asarray, expected), strict=True):
        # The signs of singular vectors are arbitrary; test_factors_rebuild_the_matrix ties them.
        fold = np.abs if op in ("linalg.eigh", "linalg.svd", "linalg.qr") else np.asarray
        atol = case.ulps * np.finfo(wanted.dtype).eps if case.ulps > 100 else 0
        assert_same(fold(actual), fold(wanted), ulps=case.ulps, atol=atol)
        if case.checks_sign_of_zero and wanted.dtype.kind == "f":
            zeros = wanted == 0
            assert (np.signbit(actual) == np.signbit(wanted))[zeros].all(), "the sign of a zero"


def check_all(op, chosen, run):
    assert chosen
    failures = []
    for case in chosen:
        try:
            check(op, case, run)
        except (AssertionError, insitu.Error) as failure:
            failures.append(f"{op} {case}: {' '.join(str(failure).split())[:400]}")
    if failures:
        pytest.fail("\n".join([f"{len(failures)} of {len(chosen)}", *failures[:12]]), pytrace=False)


def is_weak(value):
    return type(value) in (int, float)


def compute_lazily(session, op, case, inputs):
    if op in SECTIONS["Called by name"]:
        return insitu.compute(*record(session, op, *inputs, domain="insitu", **case.attributes))
    return insitu.compute(*as_list(case.function(*inputs)))


def whole_cases(op):
    return [case for case in cases(op) if not case.rows_only]


@pytest.mark.parametrize("op", WHOLE_ARRAY_OPS)
def test_op_on_a_worker_equals_numpy(worker, op):
    # ExecuteOp has no weak scalars.
    chosen = [case for case in whole_cases(op) if not any(map(is_weak, case.inputs))]
    check_all(op, chosen, lambda case: worker.execute(op, *case.inputs, **case.attributes))


@pytest.mark.parametrize("op", WHOLE_ARRAY_OPS)
def test_op_in_the_coordinator_equals_numpy(public, op):
    def run(case):
        inputs = [x if is_weak(x) else lift(public, x) for x in case.inputs]
        return compute_lazily(public, op, case, inputs)

    check_all(op, whole_cases(op), run)


@pytest.mark.parametrize("op", SHARDED_OPS)
def test_op_over_sites_equals_numpy(public, op):
    def run(case):
        inputs = [shard(public, x) if i in case.sharded else x for i, x in enumerate(case.inputs)]
        if 0 not in case.sharded:
            # np.take looks for a lazy array in its first argument alone.
            inputs[0] = lift(public, inputs[0])
        return compute_lazily(public, op, case, inputs)

    check_all(op, [case for case in cases(op) if case.sharded], run)


def test_the_docs_and_the_worker_name_the_same_ops(worker):
    documented = [op for ops in SECTIONS.values() for op in ops]
    assert sorted(op.name for op in worker.list_ops(domain="insitu").opList) == sorted(documented)


def test_factors_rebuild_the_matrix(worker):
    a = np.random.default_rng(1).standard_normal((6, 4))
    u, s, vh = worker.execute("linalg.svd", a, full_matrices=False)
    np.testing.assert_allclose(u * s @ vh, a, atol=1e-13)
    q, r = worker.execute("linalg.qr", a)
    np.testing.assert_allclose(q @ r, a, atol=1e-13)
    values, vectors = worker.execute("linalg.eigh", a.T @ a)
    np.testing.assert_allclose(vectors * values @ vectors.T, a.T @ a, atol=1e-13)


def test_floats_beyond_an_integer_type_become_its_nearest_end(worker):
    values = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 2.0**63])
    for dtype in (np.int8, np.uint8, np.int64):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        [result] = worker.execute("astype", values, dtype=dtype)
        assert_same(result, np.array([low, high, low, high, low, high], dtype))


def test_text_is_compared_tested_chosen_and_moved(worker):
    text = np.array(["a", "", None, "größe"], dtype=object)
    assert worker.execute("equal", text, "größe")[0].tolist() == [False, False, False, True]
    assert worker.execute("not_equal", text, "")[0].tolist() == [True, False, True, True]
    assert worker.execute("isnan", text)[0].tolist() == [False, False, True, False]
    [chosen] = worker.execute("where", np.array([True, False, True, False]), text, "-")
    assert chosen.tolist() == ["a", "-", None, "-"]
    assert worker.execute("slice", text, axis=0, step=-1)[0].tolist() == text[::-1].tolist()
    with pytest.raises(insitu.PlanError):
        worker.execute("add", text, text)


def test_complex_tensors_are_only_moved(worker):
    values = np.arange(6).reshape(2, 3) * (1 + 2j)
    assert_same(worker.execute("transpose", values)[0], values.T)
    with pytest.raises(insitu.PlanError):
        worker.execute("add", values, values)


def test_the_planners_own_ops(worker):
    x = np.array([[1.0, 10], [2, 20], [6, 60]])
    assert_same(worker.execute("broadcast_like", np.int8(4), x)[0], np.full((3, 2), 4, np.int8))
    count, squares = worker.execute("moments", x, axis=[0])
    assert_same(count, [3.0, 3.0])
    assert_same(squares, x.var(axis=0) * 3)


def test_execute_cannot_reach_the_sites_data(worker):
    with pytest.raises(insitu.PlanError):
        worker.execute("read", dataset="visits", form="vector", columns=["age"])
    with pytest.raises(insitu.PlanError):
        worker.execute("table", dataset="visits")


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "word"),
    [
        ("no_such_op", [1.0], {}, "no_such_op"),
        ("add", [1.0], {}, "add"),
        ("sum", [1.0], {"colour": 1}, "colour"),
        ("sum", [1.0], {"axis": "rows"}, "axis"),
        ("astype", [1.0], {}, "dtype"),
    ],
)
def test_a_wrong_call_names_its_fault(worker, op, inputs, attributes, word):
    with pytest.raises(insitu.PlanError, match=rf"test_ops.py:\d+.*{word}"):
        worker.execute(op, *inputs, **attributes)
