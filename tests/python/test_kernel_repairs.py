"""Where ONNX Runtime's own kernels are wrong, or depend on an element's position, ours are not."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import insitu
from support import assert_same, parse_model, quiet_numpy, shard, write_sites
from worker_files import runtime_pids

RANDOM = np.random.default_rng(0)
AXIS = np.array([1])


def integers(dtype):
    """Values of every magnitude, and so some whose low 32 bits look negative."""
    limits = np.iinfo(dtype)
    values = RANDOM.integers(limits.min, limits.max, (41, 5), dtype)
    return values >> RANDOM.choice([0, limits.bits // 2 - 1], values.shape).astype(dtype)


def with_missing_cells(dtype):
    values = RANDOM.normal(size=(41, 5)).astype(dtype)
    values[RANDOM.random(values.shape) < 0.15] = np.nan
    return values


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint64, np.uint32])
def test_large_integers_compare_exactly(worker, dtype):
    x, y = integers(dtype), integers(dtype)
    low, high = dtype(1000), dtype(np.iinfo(dtype).max >> (np.iinfo(dtype).bits // 2 - 1))
    cases = [
        ("Max", [x, y, low], np.maximum(np.maximum(x, y), low)),
        ("Min", [x, y[0]], np.minimum(x, y[0])),
        ("Clip", [x, low, high], np.clip(x, low, high)),
        ("Clip", [x, None, high], np.minimum(x, high)),
        ("Clip", [x, high, low], np.full_like(x, low)),
        ("Sign", [x], np.sign(x)),
        ("Abs", [x], np.abs(x)),
        ("Less", [x, y], x < y),
    ]
    if np.iinfo(dtype).min < 0:
        cases += [
            ("ReduceMax", [x, AXIS], x.max(axis=1, keepdims=True)),
            ("ReduceMin", [x, AXIS - 1], x.min(axis=0, keepdims=True)),
            ("ReduceMin", [x], x.min(keepdims=True)),
        ]
    for op, inputs, expected in cases:
        assert_same(worker.execute(op, *inputs)[0], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_missing_cell_spoils_its_own_lane_wherever_that_lies(worker, dtype, axis):
    x = with_missing_cells(dtype)[: 6 if axis == 0 else None]
    for op, oracle in [("ReduceMax", np.max), ("ReduceMin", np.min)]:
        expected = oracle(x, axis=axis)
        assert_same(worker.execute(op, x, np.array([axis]), keepdims=0)[0], expected)
        assert_same(worker.execute(op, x, opset=13, axes=[axis], keepdims=0)[0], expected)
    with quiet_numpy():
        expected = special.log_softmax(x, axis=axis)
    assert_same(worker.execute("LogSoftmax", x, axis=axis)[0], expected, ulps=64, atol=1e-6)


def test_a_models_scores_do_not_depend_on_where_a_row_lies(public):
    text = """g (float[N, 5] x) => (float[N, 1] top, float[N, 5] hard) <int64[1] a = {1}> {
        top = ReduceMax(x, a)
        hard = Hardmax(x) }"""
    model = public.load_model(parse_model(text))
    x = with_missing_cells(np.float32)
    top, hard = insitu.compute(*model(shard(public, x)))
    assert_same(top, x.max(axis=1, keepdims=True))
    for shift in (1, 2, 3):
        moved = model(shard(public, np.roll(x, shift, axis=0)))[1].compute()
        assert_same(moved, np.roll(hard, shift, axis=0))


def test_no_call_sees_what_another_left_in_memory(tmp_path):
    """With a length of 0, ReverseSequence writes nothing to its output."""
    secret = pd.DataFrame({"id": 700_000.0 + np.arange(5000), "bmi": 25.5})
    sites = write_sites(tmp_path, "secret", {"north": secret})
    sites["north"]["open"] = {"path": sites["north"]["secret"], "policy": {"mode": "public"}}
    copy = "g (float[N, 2] x) => (float[N, 2] y) { t = Neg(x) y = Neg(t) }"
    with insitu.local_cluster(sites, policy={"allow": ["models"]}, threads=1) as cluster:
        north = cluster.workers["north"]
        session, client = cluster.connect(), north.connect()
        model = session.load_model(parse_model(copy))
        client.load_model("copy", parse_model(copy))
        processes = [set(runtime_pids(north))]
        for dataset in ("secret", "open"):
            model(session.table(dataset).to_array().astype("float32")).mean().compute()
            processes.append(set(runtime_pids(north)))
        assert [len(each) for each in processes] == [1, 2, 3]
        for rows in (4, 500, 2500, 5000):
            ones = np.ones((rows, 2), np.float32)
            client.run_model("copy", {"x": ones})
            assert not client.execute("ReverseSequence", ones, np.zeros(2, np.int64))[0].any()
        assert set(runtime_pids(north)) == processes[-1]


@pytest.mark.parametrize("cells", [8, 2000, 5000, 10_000])
def test_a_models_constants_cannot_pick_up_rows(tmp_path, cells):
    """The same op on constants runs while the model loads, and its result is added to each row."""
    secret = pd.DataFrame({"id": 700_000.0 + np.arange(5000), "bmi": 25.5})
    copy = "g (float[N, 2] x) => (float[N, 2] y) { t = Neg(x) y = Neg(t) }"
    folded = f"""g (float[1, 1] x) => (float[{cells}, 1] y)
        <int64[2] shape = {{{cells}, 1}}, int64[1] none = {{0}}> {{
        zeros = ConstantOfShape(shape)
        unwritten = ReverseSequence(zeros, none)
        y = Add(unwritten, x) }}"""
    sites = write_sites(tmp_path, "secret", {"north": secret})
    with insitu.local_cluster(sites, policy={"allow": ["models"], "min_cell": 0}) as cluster:
        session = cluster.connect()
        table = session.table("secret")
        session.load_model(parse_model(copy))(table.to_array().astype("float32")).mean().compute()
        nothing = (table[table["id"] < 700_020][["bmi"]].to_array() * 0).astype("float32")
        model = session.load_model(parse_model(folded), row_by_row=True)
        assert not model(nothing).mean(axis=0).compute().any()


def test_a_recurrence_of_no_steps_is_not_proved(public):
    text = """g (float[1, N, 1] x, int32[N] steps) => (float[1, N, 1] h) <float[1, 1, 1] w = {1}> {
        y, h = RNN<hidden_size = 1>(x, w, w, "", steps) }"""
    rows = public.table("positions")["i"]
    model = public.load_model(parse_model(text))
    with pytest.raises(insitu.PlanError, match="lengths that may be 0"):
        model(rows.astype("float32")[None, :, None], rows.astype("int32")).compute()
