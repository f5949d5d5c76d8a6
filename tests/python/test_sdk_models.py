"""A session's models: how they take their inputs, and how long the coordinator keeps them."""

import gc

import numpy as np
import pytest

import insitu
from insitu.v1 import coordinator_pb2
from support import assert_same, parse_model, raises_at_next_line

PAIR = parse_model("""g (float[N] a, float[N] b) => (float[N] difference, float[N] product) {
    difference = Sub(a, b)
    product = Mul(a, b)
}""")
NEGATE = parse_model("g (double[N] x) => (double[N] y) { y = Neg(x) }")


def methods(calls):
    return [method for method, _ in calls]


def test_inputs_go_by_position_by_name_or_in_a_dict(public, visits):
    model = public.load_model(PAIR)
    assert (model.inputs, model.outputs) == (list(PAIR.graph.input), list(PAIR.graph.output))
    table = public.table("visits")
    a, b = table["age"].astype("float32"), table["event"].astype("float32")
    age, event = (visits[name].to_numpy(np.float32) for name in ("age", "event"))
    for results in (model(a, b), model(a, b=b), model(b=b, a=a), model({"b": b, "a": a})):
        assert isinstance(results, tuple)
        assert_same(insitu.compute(*results), [age - event, age * event])


def test_plain_inputs_make_a_lazy_result_and_lists_take_the_declared_type(guarded):
    assert_same(guarded.load_model(NEGATE)(np.ones(2)).compute(), [-1.0, -1.0])
    difference, _ = guarded.load_model(PAIR)([3, 4], [0.5, 1])
    assert_same(difference.compute(), np.float32([2.5, 3]))


def test_row_by_row_is_set_for_the_model_or_for_one_call(public, visits):
    running = parse_model("""g (double[N] x) => (double[N] y) {
        axis = Constant<value_int = 0>()
        y = CumSum(x, axis)
    }""")
    age = public.table("visits")["age"]
    whole, single = public.load_model(running), public.load_model(running, row_by_row=True)
    for result in (single(age), whole(age, row_by_row=True)):
        assert_same(result.compute(), visits["age"].to_numpy(float))
    with raises_at_next_line(insitu.PlanError, "CumSum"):
        single(age, row_by_row=False).compute()


def test_wrong_inputs_are_named_at_the_call(public, guarded):
    model, table = public.load_model(PAIR), public.table("visits")
    x = table["age"].astype("float32")
    for inputs, named, words in (
        ([x], {}, "`b` is missing"),
        ([x, x, x], {}, "given 3"),
        ([x, x], {"a": x}, "`a` is given twice"),
        ([{"a": x, "b": x, "c": x}], {}, "`c` is not among"),
        ([x, table], {}, "to_array()"),
        ([x, None], {}, "`b` must be an array"),
        ([guarded.table("visits")["age"]] * 2, {}, "two sessions"),
    ):
        with raises_at_next_line(insitu.PlanError, words):
            model(*inputs, **named)
    with raises_at_next_line(insitu.PlanError, "float"):
        model(x, table["age"])[0].compute()
    with raises_at_next_line(insitu.PlanError):
        public.load_model(PAIR.SerializeToString()[:-9])


def test_a_model_is_sent_once_and_freed_when_nothing_refers_to_it(public, calls):
    def frees():
        gc.collect()
        public.table("visits").count()
        return list(calls[-1][1].model_frees)

    first, second = public.load_model(NEGATE), public.load_model(NEGATE.SerializeToString())
    result = first(second([1.0]))
    assert result.compute() == [1]
    [sha256] = calls[-1][1].program.models
    del first, second
    assert frees() == []
    assert result.compute() == [1]
    assert methods(calls).count("LoadModel") == 1
    del result
    assert frees() == [sha256]
    assert frees() == []


def test_a_model_that_is_dropped_and_loaded_again_is_not_freed(public, calls):
    public.load_model(NEGATE)
    gc.collect()
    assert public.load_model(NEGATE)([1.0]).compute() == [-1]
    assert methods(calls) == ["LoadModel", "LoadModel", "Submit"]
    assert calls[-1][1].model_frees == []


@pytest.mark.parametrize("ask", [insitu.Array.compute, insitu.Array.explain])
def test_a_lost_model_is_sent_again(public, calls, ask):
    result = public.load_model(NEGATE)([1.0])
    before = ask(result)
    # The coordinator forgets the session, as it would in a restart.
    request = coordinator_pb2.CloseSessionRequest(session=calls[-1][1].session)
    public._coordinator.channel.call(
        "CloseSession", request, coordinator_pb2.CloseSessionResponse, 60
    )
    assert ask(result) == before
    assert methods(calls).count("LoadModel") == 2


def test_local_workers_keep_their_own_models_until_the_cluster_closes(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with insitu.local_cluster({"north": {}, "south": {}}) as cluster:
        north, south = cluster.workers.values()
        north.connect().load_model("negate", NEGATE)
        north.restart()
        south.restart()
        assert north.connect().run_model("negate", {"x": [1]}) == [[-1]]
        assert south.connect().list_models() == []
    assert list(tmp_path.iterdir()) == []
