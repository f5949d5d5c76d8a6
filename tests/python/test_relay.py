"""Worker and inference calls that the coordinator passes on to a site."""

import contextlib
import itertools
import queue
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from onnx import TensorProto, helper, numpy_helper
from tritonclient.grpc import service_pb2 as inference

import insitu
from consortium import ANY_PORT, Consortium, restart
from insitu.v1 import worker_pb2
from support import cpu_seconds, identity_model, is_running, parse_model, wait_until
from worker_files import runtime_pids

WORKER, INFERENCE = "/insitu.v1.Worker/", "/inference.GRPCInferenceService/"
MIB = 1 << 20
LOOPS = """g (float[N] x) => (float[N] y) <bool go = {1}> {
    y = Loop<body = b (int64 i, bool c, float[N] v) => (bool d, float[N] w) {
        d = Identity(c)
        w = Neg(v)
    }>("", go, x)
}"""
ZEROS = "g (int64[1] x) => (float[?] y) { y = ConstantOfShape(x) }"
BYTES = identity_model(helper.make_tensor_type_proto(TensorProto.UINT8, ["N"]))


@pytest.fixture(scope="module")
def net(tmp_path_factory, visit_files):
    """North dials in, and south is dialled. Both also listen. Tests play the other sites."""
    with Consortium(tmp_path_factory.mktemp("relay")) as net:
        south = net.start_worker("south", visit_files["south"], listen=ANY_PORT)
        dialling = dict.fromkeys(["north", "größe", "absent", "fake", "other"], "dials_in")
        address = net.start_coordinator({**dialling, "south": south.address}).address
        north = net.start_worker(
            "north", visit_files["north"], listen=ANY_PORT, coordinator=address
        )
        net.workers = {"north": north, "south": south}
        net.wait_until_online(*net.workers)
        yield net


@pytest.fixture(params=["north", "south"], ids=["dials in", "dialled"])
def site(request):
    return request.param


@pytest.fixture
def relayed(net, site):
    with connect(net, site) as client:
        yield client


def connect(net, site, analyst="analyst"):
    return insitu.connect_worker(net.coordinator.address, identity=net.identity(analyst), site=site)


def to(site):
    return [("insitu-site", site)]


def outcome(channel, method, request=b"", metadata=(), timeout=60):
    try:
        return StatusCode.OK, channel.unary_unary(method)(request, timeout, metadata)
    except grpc.RpcError as failure:
        return failure.code(), failure.details()


def infer_request(model, array, datatype):
    tensor = {"name": "x", "datatype": datatype, "shape": array.shape}
    return inference.ModelInferRequest(
        model_name=model, inputs=[tensor], raw_input_contents=[array.tobytes()]
    )


@pytest.mark.parametrize(
    ("method", "message", "code"),
    [
        (WORKER + "ListDatasets", b"", StatusCode.OK),
        (WORKER + "ListOps", b"", StatusCode.OK),
        (WORKER + "GetModelMetadata", "\n\x07größe".encode(), StatusCode.NOT_FOUND),
        (WORKER + "NoSuchMethod", b"", StatusCode.UNIMPLEMENTED),
        (INFERENCE + "ServerLive", b"", StatusCode.OK),
        (INFERENCE + "ModelInfer", b"\n\x04none", StatusCode.NOT_FOUND),
    ],
)
def test_a_relayed_call_gets_the_direct_answer(net, site, method, message, code):
    direct = outcome(net.channel(address=net.workers[site].address), method, message)
    assert direct[0] == code
    assert outcome(net.channel(), method, message, to(site)) == direct


def test_large_tensors_and_models_pass(relayed):
    x = np.random.default_rng(1).random(10_000_000)
    np.testing.assert_array_equal(relayed.execute("Neg", x)[0], -x)
    weights = x[: 3 * MIB].astype(np.float32)
    model = parse_model("g (float[1] x) => (float[N] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    relayed.load_model("large", model)
    [y] = relayed.run_model("large", {"x": np.float32([1])})
    np.testing.assert_array_equal(y, weights + 1)


@pytest.mark.parametrize("size", [2 * MIB - 1, 2 * MIB, 2 * MIB + 1, 64 * MIB])
def test_a_message_of_any_allowed_size_passes(net, site, relayed, size):
    relayed.load_model("bytes", BYTES)
    x = np.random.default_rng(size).integers(0, 256, size - 1000, np.uint8)
    request = infer_request("bytes", x, "UINT8")
    # Pads it with a field that the response does not repeat.
    padding = request.parameters["padding"]
    padding.string_param = "p" * 500
    padding.string_param += "p" * (size - request.ByteSize())
    assert request.ByteSize() == size
    code, reply = outcome(
        net.channel(), INFERENCE + "ModelInfer", request.SerializeToString(), to(site)
    )
    assert code == StatusCode.OK, reply
    assert inference.ModelInferResponse.FromString(reply).raw_output_contents == [x.tobytes()]


def test_a_response_over_the_limit_is_an_error(net, site, relayed):
    relayed.load_model("zeros", parse_model(ZEROS))
    request = infer_request("zeros", np.int64([17 * MIB]), "INT64").SerializeToString()
    assert outcome(net.channel(), INFERENCE + "ModelInfer", request, to(site)) == (
        StatusCode.RESOURCE_EXHAUSTED,
        f"{site}: a relayed message may have at most 64 MiB",
    )


def test_the_site_knows_which_analyst_calls(net, site):
    with connect(net, site, "ana") as ana, connect(net, site, "ben") as ben:
        ana.load_model("private", BYTES)
        assert "private" not in [model.name for model in ben.list_models()]
    with insitu.connect_worker(net.workers[site].address, identity=net.identity("ana")) as direct:
        assert "private" in [model.name for model in direct.list_models()]
    claim = [*to(site), ("insitu-analyst-bin", b"ana")]
    _, listed = outcome(net.channel("ben"), WORKER + "ListModels", b"", claim)
    assert "private" not in [
        m.name for m in worker_pb2.ListModelsResponse.FromString(listed).models
    ]


def test_cancelling_a_call_stops_its_model(net, site, relayed):
    relayed.load_model("loops", parse_model(LOOPS))
    worker = net.workers[site]
    before = {pid: cpu_seconds(pid) for pid in runtime_pids(worker)}

    def busy():
        return [pid for pid in runtime_pids(worker) if cpu_seconds(pid) > before.get(pid, 0) + 0.3]

    request = infer_request("loops", np.float32([1]), "FP32").SerializeToString()
    call = net.channel().unary_unary(INFERENCE + "ModelInfer").future(request, 600, to(site))
    wait_until(busy)
    [child] = busy()
    call.cancel()
    wait_until(lambda: not is_running(child), seconds=20)


def test_a_worker_keeps_the_deadline_that_it_is_given(net):
    with connect(net, "south") as client:
        client.load_model("loops", parse_model(LOOPS))
    relay = net.stream(net.channel("hub", "coordinator", net.workers["south"].address), "Relay")
    relay.send(call={"method": INFERENCE + "ModelInfer", "analyst": "analyst", "deadline_ms": 300})
    relay.send(message=infer_request("loops", np.float32([1]), "FP32").SerializeToString())
    status = relay.send(requests_done=True).receive("status")
    assert status.code == StatusCode.DEADLINE_EXCEEDED.value[0]


def test_calls_at_once_get_their_own_answers(relayed):
    with ThreadPoolExecutor(12) as pool:
        squares = pool.map(lambda i: relayed.execute("Mul", *[np.int64([i])] * 2)[0], range(200))
        assert [int(square[0]) for square in squares] == [i * i for i in range(200)]


def test_the_calls_to_one_site_are_bounded(net, site):
    channel, never = net.channel(), queue.SimpleQueue()
    execute = channel.stream_stream(WORKER + "ExecuteOp")
    calls = [execute(iter(never.get, None), 60, to(site)) for _ in range(33)]
    try:
        wait_until(lambda: any(call.done() for call in calls))
        code, message = outcome(channel, WORKER + "ListDatasets", b"", to(site))
        assert (code, site in message) == (StatusCode.RESOURCE_EXHAUSTED, True)
        [other] = set(net.workers) - {site}
        assert outcome(channel, WORKER + "ListDatasets", b"", to(other))[0] == StatusCode.OK
        assert net.session.table("visits", sites=[site]).count() > 0
    finally:
        for call in calls:
            call.cancel()
            never.put(None)
    wait_until(lambda: outcome(channel, WORKER + "ListDatasets", b"", to(site))[0] == StatusCode.OK)


@pytest.mark.parametrize(
    ("method", "metadata", "code", "message"),
    [
        (WORKER + "ListOps", [], StatusCode.UNIMPLEMENTED, ""),
        (INFERENCE + "ServerLive", [], StatusCode.UNIMPLEMENTED, ""),
        (WORKER + "../insitu.v1.Link/Open", to("north"), StatusCode.UNIMPLEMENTED, ""),
        (WORKER + "ListOps", to("x"), StatusCode.NOT_FOUND, "the coordinator has no site `x`"),
        (
            WORKER + "ListOps",
            to("absent"),
            StatusCode.UNAVAILABLE,
            "absent is unavailable (it has not dialled in yet)",
        ),
        (
            WORKER + "ListOps",
            to("north") + to("south"),
            StatusCode.INVALID_ARGUMENT,
            "the call names two sites",
        ),
    ],
)
def test_a_call_with_no_site_to_go_to_says_so(net, method, metadata, code, message):
    assert outcome(net.channel(), method, b"", metadata) == (code, message)


def test_a_name_need_not_be_ascii(net, visit_files):
    net.start_worker("größe", {"own": visit_files["east"]["visits"]})
    net.wait_until_online("größe")
    with connect(net, "größe") as client:
        assert [dataset.name for dataset in client.datasets()] == ["own"]


@pytest.mark.parametrize(
    ("method", "analyst", "code"),
    [
        (WORKER + "ListDatasets", "ana", StatusCode.OK),
        (WORKER + "ListDatasets", "", StatusCode.PERMISSION_DENIED),
        ("/insitu.v1.Link/Open", "ana", StatusCode.PERMISSION_DENIED),
        ("/grpc.health.v1.Health/Check", "ana", StatusCode.PERMISSION_DENIED),
        (WORKER + "ListDatasets\x00", "ana", StatusCode.PERMISSION_DENIED),
        ("", "ana", StatusCode.PERMISSION_DENIED),
    ],
)
def test_a_worker_takes_only_two_services_and_named_analysts(net, method, analyst, code):
    relay = net.stream(net.channel("hub", "coordinator", net.workers["south"].address), "Relay")
    relay.send(call={"method": method, "analyst": analyst, "deadline_ms": 60_000})
    relay.send(message=b"").send(requests_done=True)
    assert relay.receive("status").code == code.value[0]


class FakeSite:
    def __init__(self, net):
        self.net, self.channel = net, net.channel("fake", "site")
        self._log_start = len(net.coordinator.log())
        self.link = net.stream(self.channel, "Open").register("fake")
        self._wait_for_log("fake is online")
        self.execute = net.channel("ana").stream_stream(WORKER + "ExecuteOp")

    def close(self):
        self.link.close()
        self._wait_for_log("fake is offline")

    def _wait_for_log(self, words):
        """ListSites would wait for this site to describe its datasets again."""
        wait_until(lambda: words in self.net.coordinator.log()[self._log_start :])

    def call(self, requests=()):
        """The analyst's end of a new call, and its ticket."""
        call = self.execute(iter(requests), 50, to("fake"))
        return call, self.link.receive("open_relay").ticket

    def redeem(self, ticket, channel=None):
        return self.net.stream(channel or self.channel, "Relay").send(ticket=ticket)


@pytest.fixture
def fake(net):
    with contextlib.closing(FakeSite(net)) as site:
        yield site


def test_a_ticket_serves_once_and_only_its_site(net, fake):
    call, ticket = fake.call([b"question"])
    for wrong in (fake.redeem(ticket, net.channel("other", "site")), fake.redeem(b"0" * 32)):
        assert wrong.outcome()[0] == StatusCode.PERMISSION_DENIED
    relay = fake.redeem(ticket)
    order = relay.receive("call")
    assert (order.method, order.analyst) == (WORKER + "ExecuteOp", "ana")
    assert 0 < order.deadline_ms <= 51_000
    assert fake.redeem(ticket).outcome()[0] == StatusCode.PERMISSION_DENIED
    assert relay.receive("message") == b"question"
    relay.send(message=b"answer").send(status={})
    assert list(call) == [b"answer"]

    call, second = fake.call()
    call.cancel()
    assert second != ticket


@pytest.mark.parametrize(
    ("frames", "code", "words"),
    [
        ([{"message": b"half"}], StatusCode.UNAVAILABLE, "fake is unavailable"),
        ([{"message": bytes(2 * MIB)}, {"status": {}}], StatusCode.INTERNAL, "fake broke"),
        ([{"ticket": b""}], StatusCode.INTERNAL, "fake broke"),
        ([{"message": bytes(2 * MIB)}] * 33, StatusCode.RESOURCE_EXHAUSTED, "64 MiB"),
        ([{"status": {"code": 99, "message": "odd"}}], StatusCode.UNKNOWN, "odd"),
    ],
)
def test_a_broken_answer_is_never_a_success(fake, frames, code, words):
    call, ticket = fake.call()
    relay = fake.redeem(ticket)
    for frame in frames:
        relay.send(**frame)
    relay.half_close()
    with pytest.raises(grpc.RpcError):
        list(call)
    assert call.code() == code
    assert words in call.details()


def test_a_site_that_does_not_read_holds_its_analyst_back(fake):
    taken = itertools.count()
    call, ticket = fake.call(bytes(MIB) for _ in zip(range(1000), taken, strict=False))
    relay = fake.redeem(ticket)
    assert len(relay.receive("message")) == MIB
    time.sleep(1)
    assert next(taken) < 100
    call.cancel()
    assert relay.outcome()[0] == StatusCode.CANCELLED


def test_a_call_fails_when_its_site_dies_and_works_once_it_is_back(net, site, relayed):
    relayed.load_model("loops", parse_model(LOOPS))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(relayed.run_model, "loops", {"x": np.float32([1])})
        time.sleep(0.3)
        restart(net.workers[site])
        with pytest.raises(insitu.UnavailableError, match=site):
            running.result()
    net.wait_until_online(site)
    assert "loops" in [model.name for model in relayed.list_models()]


def test_daemons_stop_cleanly_during_a_relayed_call(net, site, relayed):
    relayed.load_model("loops", parse_model(LOOPS))
    for daemon in (net.workers[site], net.coordinator):
        with ThreadPoolExecutor(1) as pool, connect(net, site) as client:
            running = pool.submit(client.run_model, "loops", {"x": np.float32([1])})
            time.sleep(0.3)
            daemon.terminate()
            assert daemon._process.wait(60) == 0, daemon.log()
            assert isinstance(running.exception(), insitu.Error)
        assert "without waiting" not in daemon.log()
        restart(daemon)
        net.wait_until_online(*net.workers)
