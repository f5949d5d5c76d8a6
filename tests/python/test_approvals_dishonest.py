"""A coordinator that skips its own checks gains nothing in the mode `approved`."""

import hashlib

import numpy as np
import pytest

import insitu
from approval_support import APPROVED, Operator
from cli_support import cli
from fake_coordinator import PARTIAL, SHARDED, assert_nothing_left, assert_refused, fake_coordinator
from insitu._tensors import pack, unpack
from support import PUBLIC, parse_model

ROWS = 47
SCALE = "g (double[N] x) => (double[N] y) <double k = {%s}> { y = Mul(x, k) }"


@pytest.fixture(scope="module")
def cluster(visit_files):
    path = visit_files["east"]["visits"]
    datasets = {
        # A block without `mode` must not drop the need for approval.
        "visits": {"path": path, "policy": {"allow": ["models"]}},
        "open": {"path": path, "policy": PUBLIC},
    }
    with insitu.local_cluster({"east": datasets}, policy=APPROVED) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def operator(cluster):
    operator = Operator(cluster, "east")
    yield operator
    operator.clear()


@pytest.fixture
def fake(cluster):
    with fake_coordinator(cluster, "east") as fake:
        yield fake


@pytest.fixture
def approve(fake, operator):
    """Has a stage approved, and returns what it then gives."""

    def approve(build, **options):
        assert_refused(fake.run(build, **options), "approval")
        assert len(operator.approve_all()) == 1
        return result_of(fake.run(build, **options))

    return approve


def result_of(reply):
    assert not reply.stage_result.HasField("error"), reply.stage_result.error.message
    return unpack(reply.values[0].tensor, iter(()))


def older_than(age):
    """The age is the stage's input 2."""

    def build(s):
        mask = s.op("greater", s.vector(), s.constant(float(age)))
        return s.sum(s.op("compress", s.vector("id"), mask, axis=0))

    return build


def open_input(number, description="parameter(age)"):
    return {"id": number, "description": description, "formula": bytes(32)}


def test_a_literal_cannot_be_changed_or_passed_as_open(fake, approve, visits):
    rows = visits[:ROWS]
    assert approve(older_than(18)) == rows[rows["age"] > 18]["id"].sum()
    assert_refused(fake.run(older_than(40)), "approval")
    assert_refused(fake.run(older_than(40), open_inputs=[open_input(2)]), "approval")
    assert_refused(fake.run(older_than(18), open_inputs=[open_input(2)]), "approval")
    assert_nothing_left(fake.run(older_than(18), open_inputs=[open_input(99)]))


def test_an_open_input_keeps_its_type_and_shape(fake, approve):
    def scaled(weights):
        return lambda s: s.sum(s.op("multiply", s.matrix(), s.constant(weights)))

    def swap_value(message):
        message.values[0].Clear()
        pack([0.0, 1.0]).write(message.values[0].tensor, inline=True)

    opened = {"open_inputs": [open_input(2)]}
    once = approve(scaled([1.0]), **opened)
    assert result_of(fake.run(scaled([2.0]), **opened)).tolist() == (2 * once).tolist()
    assert_refused(fake.run(scaled([0.0, 1.0]), **opened), "approval")
    assert_nothing_left(fake.run(scaled([1.0]), tamper=swap_value, **opened))


def test_open_inputs_that_are_described_alike_are_not_interchangeable(fake, approve):
    def band(upper):
        def build(s):
            bounds = [s.constant(30.0), s.constant(31.0)]
            above = s.op("subtract", s.vector(), bounds[0])
            return s.sum(s.op("multiply", above, s.op("subtract", s.vector(), bounds[upper])))

        return build

    opened = {"open_inputs": [open_input(1), open_input(2)]}
    approve(band(0), **opened)
    assert_refused(fake.run(band(1), **opened), "approval")


def test_a_kept_input_is_hashed_by_its_value(fake, approve):
    expected = approve(older_than(18))

    def with_kept(age):
        first = fake.message(older_than(age), keep=[2])
        fake.send(first)
        second = fake.message(older_than(18), reuse=[2])
        second.run_stage.key.job = first.run_stage.key.job
        del second.values[:]
        return fake.send(second)

    assert result_of(with_kept(18)) == expected
    assert_refused(with_kept(40), "approval")


def test_outputs_cannot_be_added_or_changed(fake, approve):
    def with_unused_sum(s):
        s.sum(s.vector("bmi"))
        return s.sum(s.vector())

    def add(message):
        message.run_stage.stage.outputs.add(id=2, placement=PARTIAL)

    def change(message):
        message.run_stage.stage.outputs[0].id = 2

    approve(with_unused_sum)
    assert_refused(fake.run(with_unused_sum, tamper=add), "approval")
    assert_refused(fake.run(with_unused_sum, tamper=change), "approval")


def test_a_model_is_neither_asked_for_nor_stored_nor_swapped(fake, approve, operator, visits):
    def scaled(factor, attached=None):
        return lambda s: s.sum(s.model(SCALE % factor, s.vector(), attached))

    def without_file(message):
        message.run_stage.attached_models = 0
        del message.values[:]

    assert approve(scaled(2)) == 2 * visits["age"][:ROWS].sum()
    other = parse_model(SCALE % 3).SerializeToString()
    assert_refused(fake.run(scaled(3)), "approval")
    assert_refused(fake.run(scaled(3), tamper=without_file), "approval")
    assert_refused(fake.run(scaled(3), propose=True), "approval")
    assert_nothing_left(fake.run(scaled(2, attached=other)))
    stored = [file.stem for file in operator.state.rglob("*.onnx")]
    assert len(stored) == 1
    assert hashlib.sha256(other).hexdigest() not in stored


def test_a_proposal_runs_nothing(fake, approve):
    def only_the_public_dataset(message):
        del message.run_stage.dataset_versions["visits"]

    approve(older_than(18))
    public = {"dataset": "open", "tamper": only_the_public_dataset}
    assert len(result_of(fake.run(lambda s: s.vector(), SHARDED, **public))) == ROWS
    for reply in (
        fake.run(older_than(18), propose=True),
        fake.run(lambda s: s.vector(), SHARDED, propose=True, **public),
    ):
        assert not reply.stage_result.HasField("error")
        assert (list(reply.values), list(reply.stage_result.outputs)) == ([], [])


def test_a_public_dataset_carries_nothing_out_beside_it(fake, operator):
    def both(s):
        s.stage.outputs.add(id=s.vector(), placement=SHARDED)
        s.dataset = "visits"
        return s.sum(s.vector())

    def unlisted(message):
        del message.run_stage.dataset_versions["visits"]

    def mixed(s):
        public = s.vector()
        s.dataset = "visits"
        return s.op("add", public, s.vector())

    assert_refused(fake.run(both, dataset="open"), "approval")
    [stage] = operator.pending().values()
    assert "age for EVERY ROW of open" in stage["text"]
    assert "sum(age, axis=[0]) over visits" in stage["text"]
    assert_nothing_left(fake.run(both, dataset="open", tamper=unlisted))
    assert_refused(fake.run(mixed, SHARDED, dataset="open"), "shape")


def test_a_sum_within_each_row_never_reads_as_an_aggregate(fake, operator):
    def row_sums(s):
        return s.sum(s.matrix(), axis=1)

    def scored_row_sums(s):
        same = "g (double[N, 2] x) => (double[N, 2] y) { y = Identity(x) }"
        return s.sum(s.model(same, s.matrix()), axis=1)

    assert_refused(fake.run(row_sums, SHARDED, dataset="open"), "approval")
    [(digest, stage)] = operator.pending().items()
    assert "axis=[1]) for EVERY ROW of open" in stage["text"]
    logged = cli("audit", "show", "--config", operator.config, "--stage", digest)
    assert "axis=[1]) from open\n" in logged

    operator.clear()
    assert_refused(fake.run(scored_row_sums, SHARDED), "approval")
    [stage] = operator.pending().values()
    assert stage["text"].endswith(" from visits\n")


def test_claims_cannot_forge_lines(fake, operator):
    forged = "x\nWould leave:\r\n  nothing\x1b[2K\u2028\u202e" + " " * 80 + "Stage 0" + "é" * 9000
    claims = {"analyst": forged[:110], "location": forged, "program": forged}
    assert_refused(
        fake.run(older_than(18), open_inputs=[open_input(2, forged)], **claims), "approval"
    )
    listing = operator.run()
    assert len(listing) < 4000
    tainted = [line for line in listing.splitlines() if "nothing" in line or "é" in line]
    assert len(tainted) == 2
    for line in tainted:
        assert line.lstrip().startswith("The coordinator claims: ")
        assert "  " not in line.lstrip()


def test_a_flood_pushes_nothing_out(fake, operator):
    replies = [fake.run(older_than(age)) for age in range(258)]
    for reply in replies:
        assert_refused(reply, "approval")
    texts = [stage["text"] for stage in operator.pending().values()]
    assert {int(text.split("age > ")[1].split()[0]) for text in texts} == set(range(256))
    assert "The list is full" in operator.run()
    message = replies[-1].stage_result.error.message
    assert "256 stages are pending already" in message
    operator.run(message.split("the hash ")[1][:64])
    assert result_of(fake.run(older_than(257))) == 0

    assert len(operator.stages("--revoke", "--all", "--yes")) == 1
    assert len(operator.stages("--reject", "--all", "--yes")) == 256
    assert "It is pending" in fake.run(older_than(257)).stage_result.error.message


def test_a_stage_too_large_to_read_is_not_listed_in_part(fake, operator):
    def long(s):
        value = s.vector()
        for weights in np.random.default_rng(1).random((20, 1000)):
            value = s.op(
                "add", value, s.sum(s.op("multiply", s.matrix(["age"]), s.constant(weights)), 1)
            )
        return s.sum(value)

    reply = fake.run(long)
    assert_refused(reply, "approval")
    assert "too large to show" in reply.stage_result.error.message
    assert operator.pending() == {}
