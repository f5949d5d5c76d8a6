"""Models in programs: what is proved, what is refused, and what a site permits."""

import numpy as np
import onnxruntime
import pytest

import insitu
from foreign_ops import record
from support import (
    assert_same,
    lift,
    merge_sites,
    parse_model,
    raises_at_next_line,
    shard,
)
from worker_files import state_of

MODELS = {"allow": ["models"]}
RISK = """
risk (float[N, 2] x) => (float[N, 1] p) <float[2, 1] w = {0.02, -0.05}> {
    z = MatMul(x, w)
    p = Sigmoid(z)
}"""
OVER_THE_BATCH = """
g (float[N, 2] x) => (float[N, 2] y) {
    small = Tanh(x)
    [over_the_batch] y = Softmax<axis = 0>(small)
}"""


def locally(model, *inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {x.name: v for x, v in zip(session.get_inputs(), inputs, strict=True)})


def features(table):
    return table.dropna(["bmi"])[["age", "bmi"]].to_array().astype("float32")


@pytest.fixture(scope="module")
def pooled(visits):
    return visits.dropna(subset="bmi")[["age", "bmi"]].to_numpy(np.float32)


@pytest.fixture(scope="module")
def allowing_cluster(visit_files):
    """`visits` allows models; `closed`, the same files, does not."""
    closed = {
        site: {"closed": {"path": files["visits"], "policy": {"allow": []}}}
        for site, files in visit_files.items()
    }
    with insitu.local_cluster(merge_sites(visit_files, closed), policy=MODELS) as cluster:
        yield cluster


@pytest.fixture
def allowing(allowing_cluster):
    with allowing_cluster.connect() as session:
        yield session


def test_only_aggregates_of_the_scores_leave(allowing, pooled):
    scores = allowing.load_model(parse_model(RISK))(features(allowing.table("visits")))
    (expected,) = locally(parse_model(RISK), pooled)
    np.testing.assert_allclose(scores.mean(axis=0).compute(), expected.mean(axis=0), rtol=1e-6)
    assert allowing.last_run.rounds == 1
    with pytest.raises(insitu.PolicyError) as refusal:
        scores.compute()
    assert refusal.value.rule == "shape"


def test_scores_may_filter_rows_and_span_rounds(allowing, pooled):
    table = allowing.table("visits").dropna(["bmi"])
    X = table[["age", "bmi"]].to_array().astype("float32")
    risk = allowing.load_model(parse_model(RISK))(X)[:, 0]
    (expected,) = locally(parse_model(RISK), pooled)
    above = expected[:, 0] > expected.mean()
    assert table[risk > risk.mean()]["age"].sum().compute() == pooled[above, 0].sum()
    assert allowing.last_run.rounds == 2


def test_the_default_policy_refuses_a_model_and_is_not_sent_it(guarded, default_cluster):
    model = guarded.load_model(parse_model(RISK))
    X = features(guarded.table("visits"))
    with raises_at_next_line(insitu.PolicyError, "(models)", "`allow`") as refusal:
        mean = model(X).mean()
        mean.compute()
    assert (refusal.value.rule, refusal.value.sites) == ("models", ["east", "north", "south"])
    assert "east, north, south will refuse (models)" in mean.explain()
    assert not list(state_of(default_cluster.workers["north"]).glob("models/*.onnx"))


@pytest.mark.parametrize("use", ["scores", "filter", "op"])
def test_one_datasets_permission_does_not_cover_another(allowing, use):
    model = allowing.load_model(parse_model(RISK))
    permitted = model(features(allowing.table("visits"))).mean()
    closed = allowing.table("closed").dropna(["bmi"])
    X = closed[["age", "bmi"]].to_array().astype("float32")
    if use == "scores":
        forbidden = model(X).mean()
    elif use == "filter":
        forbidden = np.size(closed[model(X)[:, 0] > 0]["age"])
    else:
        forbidden = record(allowing, "Hardmax", X, domain="ai.onnx")[0].sum()
    with pytest.raises(insitu.PolicyError) as refusal:
        insitu.compute(permitted, forbidden)
    assert refusal.value.rule == "models"


def test_a_model_that_mixes_rows_is_refused_by_node(public):
    model = public.load_model(parse_model(OVER_THE_BATCH))
    X = features(public.table("visits"))
    with raises_at_next_line(insitu.PlanError, "over_the_batch", "Softmax", "row_by_row=True"):
        model(X).mean().compute()


def test_the_same_model_runs_on_a_local_array(public, pooled):
    model = public.load_model(parse_model(OVER_THE_BATCH))
    small = pooled / 50
    assert_same(model(lift(public, small)).compute(), *locally(parse_model(OVER_THE_BATCH), small))


ROW_BY_ROW = {
    "mixes rows": OVER_THE_BATCH,
    "batch of one": """g (float[1, 2] x) => (float[1, 1] y) <int64[1] last = {1}> {
        y = ReduceL2(x, last) }""",
    "scalar result": "g (float[N, 2] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }",
    "loop": """g (float[N, 2] x) => (float[?, ?] y) <int64 n = {3}, bool go = {1}> {
        y = Loop<body = b (int64 i, bool c, float[?, ?] v) => (bool d, float[?, ?] w) {
            d = Identity(c)
            w = Concat<axis = 1>(v, x)
        }>(n, go, x) }""",
}


@pytest.mark.parametrize("text", ROW_BY_ROW.values(), ids=ROW_BY_ROW)
def test_row_by_row_equals_one_call_for_each_row(public, text):
    proto = parse_model(text)
    rows = np.random.default_rng(0).normal(size=(600, 2)).astype(np.float32)
    results = [locally(proto, row[None])[0] for row in rows]
    expected = np.concatenate(results) if results[0].ndim else np.stack(results)
    model = public.load_model(proto)
    with pytest.raises(insitu.PlanError):
        model(shard(public, rows)).compute()
    for X in (shard(public, rows), lift(public, rows)):
        assert_same(model(X, row_by_row=True).compute(), expected)


def test_row_by_row_feeds_bare_rows_to_a_model_without_a_batch_axis(public):
    model = public.load_model(parse_model("g (float[1] x) => (float[1] y) { y = Neg(x) }"))
    rows = np.arange(9, dtype=np.float32)[:, None]
    assert_same(model(shard(public, rows), row_by_row=True).compute(), -rows)


def test_a_rows_result_may_not_change_its_shape(public):
    text = """g (float[N, 2] x) => (float[M] y) <int64[1] flat = {-1}> {
        cells = Reshape(x, flat)
        y = Unique(cells) }"""
    model = public.load_model(parse_model(text))
    with pytest.raises(insitu.DataError, match="site's log"):
        model(shard(public, np.eye(2, dtype=np.float32)), row_by_row=True).compute()


@pytest.mark.parametrize("row_by_row", [False, True])
def test_random_ops_are_refused_on_rows(public, row_by_row):
    text = "g (float[N, 2] x) => (float[N, 2] y) { [dice] y = RandomUniformLike<seed = 1.0>(x) }"
    model = public.load_model(parse_model(text))
    with pytest.raises(insitu.PlanError, match="dice"):
        model(features(public.table("visits")), row_by_row=row_by_row).compute()


def test_two_calls_of_a_random_model_are_two_draws(public):
    text = "g (float[N] x) => (float[N] y) { r = RandomNormalLike(x) y = Neg(r) }"
    model, x = public.load_model(parse_model(text)), lift(public, np.zeros(4, np.float32))
    assert (model(x) - model(x)).compute().all()


def test_sites_of_no_rows_or_one_give_the_same_scores(public):
    """On one row, this Squeeze would take the row axis too."""
    text = "g (float[N, 1] x) => (float[N] y) { y = Squeeze(x) }"
    rows = np.arange(20, dtype=np.float32)[:, None]
    model = public.load_model(parse_model(text))
    assert_same(model(shard(public, rows)).compute(), rows[:, 0])
    assert_same(model(shard(public, rows[:0])).compute(), rows[:0, 0])


def test_outputs_may_have_their_rows_on_different_axes(public):
    text = """g (float[N, 2] x, float[2] shift) => (float[2, N] a, float[N, 2] b) {
        a = Transpose(x)
        b = Add(x, shift) }"""
    rows, shift = np.arange(20, dtype=np.float32).reshape(10, 2), np.float32([1, 2])
    a, b = insitu.compute(*public.load_model(parse_model(text))(shard(public, rows), shift))
    assert_same(a, rows.T)
    assert_same(b, rows + shift)


def test_a_declared_shape_cannot_hide_that_rows_mix(public):
    text = """g (float[N, 2] x) => (float[N, 2] y) <float[N, 2] t> {
        t = Transpose(x)
        y = Softmax<axis = 1>(t) }"""
    model = public.load_model(parse_model(text))
    with pytest.raises(insitu.PlanError, match="Softmax"):
        model(features(public.table("visits"))).compute()


def test_two_row_sets_cannot_meet_in_a_model(public):
    text = "g (double[N] a, double[N] b) => (double[N] y) { y = Add(a, b) }"
    table = public.table("visits")
    with pytest.raises(insitu.PlanError, match="different row sets"):
        public.load_model(parse_model(text))(
            table["age"], table[table["age"] > 30]["age"]
        ).compute()


def test_wrong_inputs_name_what_the_model_takes(public):
    model = public.load_model(parse_model(RISK))
    table = public.table("visits")
    with raises_at_next_line(insitu.PlanError, "`x`", "float[N,2]", 'astype("float32")'):
        model(table[["age", "bmi"]].to_array()).compute()
    with raises_at_next_line(insitu.PlanError, "float[N,2]", "float32(rows, 3)"):
        model(table[["age", "bmi", "id"]].to_array().astype("float32")).compute()


def test_a_failure_on_rows_quotes_no_cell(allowing, allowing_cluster):
    """ONNX Runtime's own message gives the index, which here is a patient's id."""
    text = "g (int64[N] i) => (float[N] y) <float[2] table = {1, 2}> { y = Gather(table, i) }"
    ids = allowing.table("visits", sites="east")["id"].astype("int64")
    with pytest.raises(insitu.DataError, match="site's log") as failure:
        allowing.load_model(parse_model(text))(ids).sum().compute()
    assert "1000" not in str(failure.value)
    assert "idx=1000" not in allowing_cluster.workers["east"].log()
