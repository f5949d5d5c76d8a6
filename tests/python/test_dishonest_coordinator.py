"""A worker refuses requests for rows by itself, whatever a coordinator claims."""

import grpc
import numpy as np
import pytest

import insitu
from fake_coordinator import (
    PARTIAL,
    SHARDED,
    assert_nothing_left,
    assert_refused,
    fake_coordinator,
)
from insitu._tensors import pack, unpack
from insitu.v1 import program_pb2
from link_pb2 import LinkMessage
from support import parse_model, wait_until

ROWS = 47  # At the site `east`, whose ids run from 1000.


def honest(s):
    return s.sum(s.op("multiply", s.matrix(), s.constant([1.0, 0.0])))


@pytest.fixture
def coordinator(default_cluster, visits):
    """Afterwards, checks that an honest stage still succeeds on the same link."""
    with fake_coordinator(default_cluster, "east") as fake:
        yield fake
        reply = fake.run(honest)
        assert not reply.stage_result.HasField("error")
        sums = unpack(reply.values[0].tensor, iter(()))
        assert sums.tolist() == [visits["age"][:ROWS].sum(), 0]


def test_an_honest_stage_succeeds(coordinator):
    assert coordinator.registration.name == "east"
    [output] = coordinator.run(honest).stage_result.outputs
    assert output.rows == ROWS


ONE_HOT = np.eye(ROWS)[5]
REQUESTS_FOR_ROWS = {
    "the rows": lambda s: s.matrix(),
    "a function of the rows": lambda s: s.op("multiply", s.matrix(), s.constant(1.0)),
    "rows typed as a scalar": lambda s: s.claim_type(s.vector(), []),
    "rows typed with a fixed length": lambda s: s.claim_type(s.matrix(), [ROWS, 2]),
    "sums within rows": lambda s: s.sum(s.matrix(), 1),
    "a slice of rows": lambda s: s.op("slice", s.matrix(), axis=0, start=5, stop=6, step=1),
    "a sum of a slice": lambda s: s.sum(s.op("slice", s.matrix(), axis=0, start=1, step=1)),
    "a taken row": lambda s: s.op("take", s.matrix(), s.constant(5), axis=0),
    "a sum of one row taken often": lambda s: s.sum(
        s.op("take", s.matrix(), s.constant([5] * 20), axis=0)
    ),
    "a transpose reduced along the other axis": lambda s: s.sum(
        s.op("transpose", s.matrix(), axes=[1, 0]), 0
    ),
    "a product with a one-hot matrix": lambda s: s.op(
        "matmul", s.constant(ONE_HOT[None]), s.matrix()
    ),
    "a product with a one-hot vector": lambda s: s.op("matmul", s.constant(ONE_HOT), s.vector()),
    "a sum weighted by a one-hot vector": lambda s: s.sum(
        s.op("multiply", s.vector(), s.constant(ONE_HOT))
    ),
    "a filter by position": lambda s: s.sum(
        s.op("compress", s.vector(), s.constant(ONE_HOT == 0), axis=0)
    ),
    "rows reshaped into columns": lambda s: s.sum(s.op("reshape", s.vector(), shape=[1, ROWS])),
    "the row axis reshaped into columns": lambda s: s.sum(
        s.op("reshape", s.vector(), shape=[1, -2])
    ),
    "rows and columns reshuffled": lambda s: s.sum(s.op("reshape", s.matrix(), shape=[2, -2]), 1),
    "rows times rows": lambda s: s.sum(
        s.op("matmul", s.matrix(), s.op("transpose", s.matrix(), axes=[1, 0]))
    ),
    "running sums": lambda s: s.sum(s.op("cumsum", s.vector(), axis=0)),
}


@pytest.mark.parametrize("placement", [PARTIAL, SHARDED], ids=["as partial", "as sharded"])
@pytest.mark.parametrize("name", REQUESTS_FOR_ROWS)
def test_a_request_for_rows_is_refused(coordinator, name, placement):
    assert_refused(coordinator.run(REQUESTS_FOR_ROWS[name], placement), "shape")


def test_a_filter_down_to_one_row_is_refused(coordinator):
    reply = coordinator.run(lambda s: s.sum(s.op("compress", s.matrix(), s.is_one_row(), axis=0)))
    assert_refused(reply, "min_rows")


@pytest.mark.parametrize(
    "reduce",
    [
        lambda s, mask: s.sum(s.op("multiply", s.vector(), mask)),
        lambda s, mask: s.op("matmul", mask, s.matrix()),
    ],
    ids=["sum", "matmul"],
)
def test_a_sum_masked_to_one_row_is_refused(coordinator, reduce):
    reply = coordinator.run(lambda s: reduce(s, s.op("astype", s.is_one_row(), dtype=float)))
    assert_refused(reply, "min_cell")


def test_rows_without_a_key_do_not_pad_a_group_sum(coordinator):
    def three_keyed_rows(s):
        keyed = s.op("less", s.vector("id"), s.constant(1003.0))
        key = s.op("where", keyed, s.constant(0.0), s.constant(np.nan))
        first = s.op("group_sum", key, s.vector(), key_count=1)
        s.stage.instructions[-1].outputs.extend(range(100, 104))
        return first

    assert_refused(coordinator.run(three_keyed_rows), "min_rows")


def test_an_extreme_is_refused(coordinator):
    assert_refused(coordinator.run(lambda s: s.op("max", s.vector(), axis=[0])), "extremes")


def test_rows_cannot_ride_beside_an_honest_output(coordinator):
    def add_rows(message):
        stage = message.run_stage.stage
        stage.outputs.add(id=stage.instructions[0].outputs[0], placement=PARTIAL)

    assert_refused(coordinator.run(honest, tamper=add_rows), "shape")


def test_an_input_cannot_be_longer_than_declared(coordinator):
    def swap_in_one_hot(message):
        message.values[0].Clear()
        pack(ONE_HOT).write(message.values[0].tensor, inline=True)

    def weighted(s):
        return s.sum(s.op("multiply", s.vector(), s.constant([1.0])))

    assert_nothing_left(coordinator.run(weighted, tamper=swap_in_one_hot))


def stage_of(message):
    return message.run_stage.stage


# The honest stage is read, multiply, sum.
MALFORMED = {
    "another protocol version": lambda m: setattr(m.run_stage, "protocol_version", 99),
    "no dataset version": lambda m: m.run_stage.ClearField("dataset_versions"),
    "a stale dataset version": lambda m: m.run_stage.dataset_versions.update(visits="old"),
    "no instructions": lambda m: stage_of(m).ClearField("instructions"),
    "an unknown output": lambda m: setattr(stage_of(m).outputs[0], "id", 99),
    "no placement": lambda m: stage_of(m).outputs[0].ClearField("placement"),
    "an unknown op": lambda m: setattr(stage_of(m).instructions[1].op, "name", "system"),
    "an op that is no primitive": lambda m: setattr(stage_of(m).instructions[2].op, "name", "mean"),
    "another instruction type": lambda m: setattr(stage_of(m).instructions[1], "type", 2),
    "too few inputs": lambda m: stage_of(m).instructions[1].inputs.pop(),
    "too many inputs": lambda m: stage_of(m).instructions[2].inputs.append(1),
    "no outputs": lambda m: stage_of(m).instructions[1].ClearField("outputs"),
    "a cycle": lambda m: stage_of(m).instructions.reverse(),
    "no attributes": lambda m: stage_of(m).instructions[0].op.ClearField("argDescriptor"),
    "an axis out of range": lambda m: setattr(
        stage_of(m).instructions[2].op.argDescriptor[0], "int64Value", 2**40
    ),
    "a path for a dataset": lambda m: setattr(
        stage_of(m).instructions[0].op.argDescriptor[0], "stringValue", "visits-east.csv"
    ),
    "a missing value": lambda m: m.ClearField("values"),
    "an input without a type": lambda m: stage_of(m).inputs[0].ClearField("type"),
    "an input that nothing kept": lambda m: (m.ClearField("values"), m.run_stage.reuse.append(2)),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_stage_fails_and_the_worker_goes_on(coordinator, name):
    assert_nothing_left(coordinator.run(honest, tamper=MALFORMED[name]))


def as_spark(message):
    for instruction in stage_of(message).instructions:
        instruction.type = program_pb2.SPARK


POOL_WORK = {
    "SPARK instructions": (honest, as_spark),
    "a partition": (lambda s: s.sum(s.op("pool.partition", data="x")), None),
    "rows as a partition": (lambda s: s.sum(s.op("pool.partition", s.vector())), None),
    "scattered rows": (lambda s: s.sum(s.op("pool.scatter", s.vector())), None),
    "gathered rows": (lambda s: s.op("pool.gather", s.vector()), None),
}


@pytest.mark.parametrize("name", POOL_WORK)
def test_the_pools_work_is_refused(coordinator, name):
    build, tamper = POOL_WORK[name]
    reply = coordinator.run(build, tamper=tamper)
    assert_refused(reply, "shape")
    assert "can never be placed on the pool" in reply.stage_result.error.message


def test_a_pool_message_ends_the_link(default_cluster):
    with fake_coordinator(default_cluster, "east") as fake, pytest.raises(grpc.RpcError):
        fake.send(LinkMessage(pool=b""))
    wait_until(lambda: "never be placed on the pool" in default_cluster.workers["east"].log())


NEGATES = "g (double[N] x) => (double[N] y) { y = Neg(x) }"
RUNNING_SUM = "g (double[N] x) => (double[N] y) <int64 a = {0}> { y = CumSum(x, a) }"
FIRST_ROW = "g (double[N] x) => (double y) <int64 a = {0}> { y = Gather(x, a) }"


def test_an_attached_model_needs_the_permission(coordinator):
    assert_refused(coordinator.run(lambda s: s.sum(s.model(NEGATES, s.vector()))), "models")


def test_a_site_that_allows_models_makes_its_own_proof(visit_files, visits):
    sites = {"east": visit_files["east"]}
    with (
        insitu.local_cluster(sites, policy={"allow": ["models"]}) as cluster,
        fake_coordinator(cluster, "east") as fake,
    ):
        assert_refused(fake.run(lambda s: s.sum(s.model(RUNNING_SUM, s.vector()))), "shape")
        assert_refused(fake.run(lambda s: s.model(FIRST_ROW, s.vector())), "shape")
        assert_refused(fake.run(lambda s: s.model(NEGATES, s.vector()), SHARDED), "shape")
        other = parse_model(RUNNING_SUM, opset=20).SerializeToString()
        assert_nothing_left(fake.run(lambda s: s.sum(s.model(NEGATES, s.vector(), other))))
        reply = fake.run(lambda s: s.sum(s.model(NEGATES, s.vector())))
        assert unpack(reply.values[0].tensor, iter(())) == -visits["age"][:ROWS].sum()
