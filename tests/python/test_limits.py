"""Past a limit comes an error at once, and the daemon goes on."""

from pathlib import Path

import grpc
import numpy as np
import onnx
import pytest

import insitu
from consortium import Consortium
from insitu.v1 import coordinator_pb2 as api
from insitu.v1.model_pb2 import LoadModelRequest
from insitu.v1.program_pb2 import Program
from queue_support import NEGATE, Jobs, code_of, frozen, program_of
from support import is_running, lift, wait_until
from worker_files import runtime_pids

EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED
MIB = 1 << 20


@pytest.fixture
def consortium(tmp_path):
    with Consortium(tmp_path) as it:
        yield it


@pytest.fixture
def waiting(consortium, tmp_path):
    """A program whose site has gone away."""
    (tmp_path / "t.csv").write_text("x\n" + "2\n" * 20)
    consortium.start_coordinator({"north": "dials_in"})
    north = consortium.start_worker("north", {"t": tmp_path / "t.csv"})
    consortium.wait_until_online("north")
    program = program_of(consortium.session.table("t")["x"].sum())
    north.kill()
    return program


def assert_serves(session):
    assert lift(session, [1, 2]).sum().compute(timeout=120) == 3


def test_a_full_queue_refuses_only_its_analyst(consortium, waiting):
    ann = Jobs(consortium.channel("ann"))
    for number in range(1024):
        assert code_of(ann.submit(waiting, number)) is None
    with pytest.raises(grpc.RpcError, match="1024 jobs whose results") as refusal:
        ann.submit(waiting, "more")
    assert refusal.value.code() == EXHAUSTED
    for number in range(64):
        assert code_of(ann.submit(waiting, number, "second")) is None
    status = ann.submit(waiting, "more", "second")
    assert (code_of(status), "queue of jobs is full" in status.error.message) == (EXHAUSTED, True)
    assert_serves(consortium.session)

    ann.cancel(1000)
    assert code_of(ann.outcome(1000)) == grpc.StatusCode.CANCELLED
    ann.submit(waiting, "late", "second", timeout_ms=1)
    status = ann.outcome("late", "second")
    assert code_of(status) == grpc.StatusCode.DEADLINE_EXCEEDED
    assert "in the coordinator's queue" in status.error.message


def test_a_program_may_not_be_too_long_or_too_large(consortium):
    consortium.start_coordinator({})
    jobs, long = Jobs(consortium.channel()), Program(format_version=1)
    one = Program(instructions=[{}]).SerializeToString()
    long.MergeFromString(one * 1_000_001)
    jobs.submit(long, "long")
    status = jobs.outcome("long")
    assert (code_of(status), "1000000 instructions" in status.error.message) == (EXHAUSTED, True)
    with pytest.raises(grpc.RpcError) as refusal:
        jobs.submit(Program(models=["x" * (64 * MIB)]), "large")
    assert refusal.value.code() == EXHAUSTED
    assert_serves(consortium.session)


def test_an_array_may_not_be_too_large(consortium):
    consortium.start_coordinator({})
    session = consortium.session
    side = lift(session, np.ones(1 << 21, np.int8))
    terabytes = side[:, None] + side
    with pytest.raises(insitu.Error, match="not enough memory"):
        terabytes.compute()
    with pytest.raises(insitu.PlanError, match=r"2\^44 elements"):
        (terabytes[..., None] + side).compute()
    with pytest.raises(insitu.PlanError, match=r"the limit is 16|at most 16 axes"):
        side.reshape((1,) * 16 + (-1,)).compute()
    assert_serves(session)


def test_a_row_may_not_be_too_wide(public):
    x, side = public.table("visits")["age"], np.ones(4097)
    with pytest.raises(insitu.PlanError, match="row"):
        (x[:, None, None] * side[:, None] * side).sum().compute()
    assert_serves(public)


def test_rounds_may_not_repeat_too_many_instructions(public):
    x = public.table("visits")["age"]
    for _ in range(1500):
        x = x - x.sum()
    with pytest.raises(insitu.Error, match="rounds would run over 1000000 instructions"):
        x.sum().compute()
    assert_serves(public)


def spilled_files(daemon, folder):
    maps = Path(f"/proc/{daemon.pid}/maps").read_text()
    return maps.count(f" {folder}/")


@pytest.fixture
def spill(tmp_path):
    (tmp_path / "spill").mkdir()
    return tmp_path / "spill"


def test_scattered_arrays_share_the_spill_quota(consortium, spill):
    hub = consortium.start_coordinator({}, spill=spill, spill_mb=100)
    session, array = consortium.session, np.ones(64 * MIB, np.uint8)
    first = session.scatter(array)
    with pytest.raises(insitu.Error, match=r"100 MiB.*spill_mb"):
        session.scatter(array)
    assert spilled_files(hub, spill) == 1
    del first
    second = session.scatter(array)
    assert (second.shape, spilled_files(hub, spill)) == (array.shape, 1)


def test_an_array_that_the_disk_cannot_hold_is_refused_before_it_is_sent(consortium, spill):
    consortium.start_coordinator({}, spill=spill)
    first = api.UploadRequest(session="s", id=1, scattered=True)
    first.value.tensor.data_type = onnx.TensorProto.DOUBLE
    first.value.tensor.dims.append(1 << 44)
    first.value.tensor.chunked_bytes = 8 << 44
    upload = consortium.channel().stream_unary("/insitu.v1.Coordinator/Upload")
    with pytest.raises(grpc.RpcError, match="No space left") as refusal:
        upload(iter([first.SerializeToString()]), timeout=120)
    assert refusal.value.code() == EXHAUSTED


def test_a_silent_clients_values_are_freed_when_its_lease_ends(consortium, spill):
    hub = consortium.start_coordinator({}, spill=spill, session_seconds=5)
    scattered = consortium.session.scatter(np.ones(64 * MIB, np.uint8))
    assert spilled_files(hub, spill) == 1
    wait_until(lambda: spilled_files(hub, spill) == 0)
    with pytest.raises(insitu.UnavailableError, match="no longer has this session"):
        scattered.sum().compute()
    assert_serves(consortium.session)


def test_cancelling_ends_the_loading_of_a_model(consortium):
    hub = consortium.start_coordinator({}, model_timeout_seconds=3600)
    consortium.session.load_model(NEGATE)
    (pid,) = runtime_pids(hub)
    load = consortium.channel().stream_unary("/insitu.v1.Coordinator/LoadModel")
    file = NEGATE.SerializeToString()
    request = LoadModelRequest(session="s", size=len(file), chunk=file).SerializeToString()
    with frozen(pid):
        # The first takes the frozen process, and the second starts another.
        calls = [load.future(iter([request]), timeout=3600) for _ in range(2)]
        wait_until(lambda: any(call.done() for call in calls))
        ended, stuck = sorted(calls, key=lambda call: not call.done())
        assert (ended.code(), stuck.cancel()) == (grpc.StatusCode.OK, True)
        wait_until(lambda: not is_running(pid))


def test_the_kernel_ends_a_models_process_before_a_daemon(consortium):
    hub = consortium.start_coordinator({})
    consortium.session.load_model(NEGATE)
    (pid,) = runtime_pids(hub)
    assert Path(f"/proc/{pid}/oom_score_adj").read_text() == "1000\n"
