"""An analyst's calls that stay open: they end with the certificate, and lock nobody out."""

import queue

import grpc
import pytest

from consortium import Consortium
from insitu import _graph
from insitu.v1 import coordinator_pb2 as api
from insitu.v1.program_pb2 import Program
from support import wait_until

CALLS_PER_CALLER = 320


@pytest.fixture
def study(tmp_path):
    """North has registered and gone away. Gives the consortium, north, and a program for it."""
    (tmp_path / "t.csv").write_text("x\n" + "2\n" * 20)
    with Consortium(tmp_path) as consortium:
        consortium.start_coordinator({"north": "dials_in"})
        north = consortium.start_worker("north", {"t": tmp_path / "t.csv"})
        consortium.wait_until_online("north")
        program = Program()
        _graph.write_program([consortium.session.table("t")["x"].sum()._output], program)
        north.kill()
        wait_until(lambda: not consortium.site("north").online)
        yield consortium, north, program


def submit(channel, program):
    request = api.SubmitRequest(session="s", job="j", program=program, timeout_ms=600_000)
    channel.unary_unary("/insitu.v1.Coordinator/Submit")(request.SerializeToString(), timeout=60)


def watch(channel):
    start = channel.unary_stream("/insitu.v1.Coordinator/Watch", None, api.WatchResponse.FromString)
    return start(api.WatchRequest(session="s", job="j").SerializeToString(), timeout=120)


def bring_back(consortium, north):
    north.start()
    north.wait_until_ready()
    consortium.wait_until_online("north")


def test_a_revoked_analysts_waiting_job_never_reaches_the_site(study, tmp_path):
    consortium, north, program = study
    channel = consortium.channel("leaver")
    submit(channel, program)
    watching = watch(channel)
    assert next(watching).status.state == api.JOB_STATE_RUNNING
    consortium.revoke("leaver", at=consortium.identity("hub", "coordinator"))
    with pytest.raises(grpc.RpcError, match="revoked") as ended:
        next(watching)
    assert ended.value.code() == grpc.StatusCode.UNAUTHENTICATED

    bring_back(consortium, north)
    assert consortium.session.table("t")["x"].sum().compute() == 40
    audit = "".join(path.read_text() for path in tmp_path.rglob("audit/*.jsonl"))
    assert ("RunStage" in audit, "leaver" in audit) == (True, False)


def test_a_revoked_analysts_relayed_call_ends(study):
    consortium, north, _ = study
    bring_back(consortium, north)
    channel, requests = consortium.channel("leaver"), queue.SimpleQueue()
    to_north = {"timeout": 60, "metadata": [("insitu-site", "north")]}
    idle = channel.stream_stream("/insitu.v1.Worker/ExecuteOp")(
        iter(requests.get, None), **to_north
    )
    channel.unary_unary("/insitu.v1.Worker/ListModels")(b"", **to_north)
    assert idle.is_active()
    consortium.revoke("leaver", at=consortium.identity("hub", "coordinator"))
    assert (idle.code(), "revoked" in idle.details()) == (grpc.StatusCode.UNAUTHENTICATED, True)
    requests.put(None)


def test_those_who_wait_for_a_site_do_not_keep_it_out(study):
    consortium, north, program = study
    channel = consortium.channel("eager")
    submit(channel, program)
    waiting, turned_away = [], set()
    for _ in range(2 * CALLS_PER_CALLER):
        call = watch(channel)
        try:
            next(call)
            waiting.append(call)
        except grpc.RpcError as error:
            turned_away.add(error.code())
    assert (len(waiting), turned_away) == (CALLS_PER_CALLER, {grpc.StatusCode.RESOURCE_EXHAUSTED})
    bring_back(consortium, north)
    assert {next(call).status.state for call in waiting} == {api.JOB_STATE_SUCCEEDED}
