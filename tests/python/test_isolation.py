"""Analysts share the daemons, and nothing else."""

import hashlib

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pool
from tritonclient.grpc import service_pb2 as triton
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

import insitu
from audit_support import requests_of
from fake_coordinator import fake_coordinator
from insitu.v1 import coordinator_pb2 as pb
from insitu.v1 import worker_pb2
from support import lift, parse_model, raw_channel
from worker_files import runtime_pids

X = np.float32([1, 2, 3])
ANALYSTS = ["analyst", "ann", "bob"]


def adding(amount):
    text = f"g (float[N] x) => (float[N] y) <float a = {{{amount}}}> {{y = Add(x, a)}}"
    return parse_model(text).SerializeToString()


@pytest.fixture(scope="module")
def cluster(visit_files):
    path = visit_files["east"]["visits"]
    sites = {
        "east": {
            "visits": path,
            "twin": path,
            "anns": {"path": path, "policy": {"analysts": ["ann"]}},
        }
    }
    with insitu.local_cluster(
        sites, policy={"analysts": ANALYSTS, "allow": ["models"]}, threads=1
    ) as it:
        yield it


@pytest.fixture
def east(cluster):
    return cluster.workers["east"]


@pytest.fixture
def ages(visits):
    return visits["age"][visits["site"] == "east"]


@pytest.fixture
def clients(cluster, east):
    """Those of ann, bob and an admin, who leave no model behind."""
    with (
        east.connect("ann") as ann,
        east.connect("bob") as bob,
        insitu.connect_worker(east.address, identity=cluster.identity("root", "admin")) as admin,
    ):
        yield ann, bob, admin
        for client in (admin, ann, bob):
            for model in client.list_models():
                client.unload_model(model.name)


def ask(cluster, analyst, method, request, response):
    """The last reply to one of the coordinator's RPCs, or the code and text of its error."""
    with raw_channel(cluster.address, cluster.identity(analyst)) as channel:
        call = channel.unary_stream(
            f"/insitu.v1.Coordinator/{method}", type(request).SerializeToString, response.FromString
        )
        try:
            return list(call(request, timeout=60))[-1]
        except grpc.RpcError as error:
            return error.code(), error.details()


def score(session, model, dataset="visits"):
    return (
        session.load_model(model)(session.table(dataset)["age"].astype("float32")).sum().compute()
    )


def added_by(client, name):
    return client.run_model(name, {"x": X})[0][0] - X[0]


def test_a_sessions_name_gives_another_analyst_nothing(cluster, calls, ages):
    weights = np.arange(300_000.0)
    with cluster.connect("ann") as session:
        scores = session.load_model(adding(1))(session.table("visits")["age"].astype("float32"))
        result = (scores.sum() + weights).sum()
        assert result.compute() == ((ages + 1).sum() + weights).sum()
        submit = [request for method, request in calls if method == "Submit"][-1]
        uploads = [c.uploaded for c in submit.program.constants if c.HasField("uploaded")]
        assert uploads

        def attempts(name):
            """All that bob can say of ann's job, upload and model, in a session of that name."""
            again = pb.SubmitRequest(
                session=name, job=submit.job, program=submit.program, wait_ms=60_000
            )
            again.frees.extend(uploads)
            again.model_frees.extend(submit.program.models)
            only_model = pb.ExplainRequest(session=name, program={"models": submit.program.models})
            return [
                ask(cluster, "bob", *call)
                for call in [
                    ("Watch", pb.WatchRequest(session=name, job=submit.job), pb.WatchResponse),
                    ("Cancel", pb.CancelRequest(session=name, job=submit.job), pb.CancelResponse),
                    ("Explain", only_model, pb.ExplainResponse),
                    ("Submit", again, pb.SubmitResponse),
                    ("CloseSession", pb.CloseSessionRequest(session=name), pb.CloseSessionResponse),
                ]
            ]

        watched, cancelled, explained, submitted, _ = answers = attempts(submit.session)
        assert answers == attempts("a name that nobody uses")
        assert watched[0] == cancelled[0] == grpc.StatusCode.NOT_FOUND
        assert "no model" in explained.error.message
        assert "no upload" in submitted.status.error.message

        watch = pb.WatchRequest(session=submit.session, job=submit.job)
        assert (
            ask(cluster, "ann", "Watch", watch, pb.WatchResponse).status.state
            == pb.JOB_STATE_SUCCEEDED
        )
        calls.clear()
        result.compute()
        assert {method for method, _ in calls} == {"Submit"}


def test_neither_job_ids_nor_the_plan_cache_tell_of_other_analysts(cluster, calls):
    with cluster.connect("ann") as session:
        np.cos(session.table("visits")["age"]).sum().compute()
    program = [request for method, request in calls if method == "Submit"][-1].program
    request = pb.SubmitRequest(session="s", program=program, wait_ms=60_000)
    statuses = [ask(cluster, "bob", "Submit", request, pb.SubmitResponse).status for _ in range(2)]
    assert [status.report.plan_was_cached for status in statuses] == [False, True]
    first, second = (int(status.job.removeprefix("job-"), 16) for status in statuses)
    assert abs(first - second) > 1000


def test_a_named_model_belongs_to_the_analyst_who_loaded_it(cluster, east, clients):
    ann, bob, admin = clients
    ann.load_model("risk", adding(1))
    for other in (bob, admin):
        assert other.list_models() == []
        for call in (
            other.model_metadata,
            other.unload_model,
            lambda name, other=other: added_by(other, name),
        ):
            with pytest.raises(insitu.Error, match="has no model `risk`"):
                call("risk")
    with raw_channel(east.address, cluster.identity("bob")) as channel:
        stub = GRPCInferenceServiceStub(channel)
        assert not stub.RepositoryIndex(triton.RepositoryIndexRequest(), timeout=60).models
        assert not stub.ModelReady(triton.ModelReadyRequest(name="risk"), timeout=60).ready
        for call, request in [
            (stub.ModelMetadata, triton.ModelMetadataRequest(name="risk")),
            (stub.ModelConfig, triton.ModelConfigRequest(name="risk")),
            (stub.ModelInfer, triton.ModelInferRequest(model_name="risk")),
            (stub.RepositoryModelUnload, triton.RepositoryModelUnloadRequest(model_name="risk")),
        ]:
            with pytest.raises(grpc.RpcError, match="has no model `risk`"):
                call(request, timeout=60)

    bob.load_model("risk", adding(2))
    assert (added_by(ann, "risk"), added_by(bob, "risk")) == (1, 2)
    # One file under two owners' names outlasts either name.
    bob.load_model("risk", adding(1))
    bob.unload_model("risk")
    east.restart()
    with insitu.connect_worker(
        cluster.address, identity=cluster.identity("ann"), site="east"
    ) as relayed:
        assert added_by(relayed, "risk") == 1
    with east.connect("bob") as again:
        assert again.list_models() == []


def test_an_admins_model_is_shared_and_an_own_name_comes_first(east, clients):
    ann, bob, admin = clients
    admin.load_model("shared", adding(10))
    with pytest.raises(insitu.PolicyError, match="only an admin"):
        ann.unload_model("shared")
    assert requests_of(east)[-1]["result"] == "refused"
    ann.load_model("shared", adding(1))
    assert [added_by(client, "shared") for client in clients] == [1, 10, 10]
    assert [model.sha256 for model in ann.list_models()] == [hashlib.sha256(adding(1)).hexdigest()]
    ann.unload_model("shared")
    admin.load_model("shared", adding(20))
    assert (added_by(ann, "shared"), added_by(bob, "shared")) == (20, 20)
    assert requests_of(east, "--analyst", "root")[-1]["intent"]["role"] == "admin"


def test_a_model_that_one_analyst_sent_is_not_there_for_another(cluster, clients):
    model = adding(7)
    clients[0].load_model("named", adding(8))

    def bytes_sent(analyst, model):
        with cluster.connect(analyst) as session:
            score(session, model)
            return session.last_run.model_bytes_sent["east"]

    def without_anns(message):
        del message.run_stage.dataset_versions["anns"]

    assert [bytes_sent("ann", model), bytes_sent("ann", model)] == [len(model), 0]
    assert bytes_sent("ann", adding(8)) == 0
    with fake_coordinator(cluster, "east") as fake:
        for file in (model, adding(8)):
            digest = hashlib.sha256(file).hexdigest()

            def by_hash(s, digest=digest):
                s.stage.models.append(digest)
                scores = s.op(
                    "model", s.op("astype", s.vector(), dtype=np.dtype("float32")), model=digest
                )
                return s.sum(s.op("astype", scores, dtype=np.dtype("float64")))

            ann, bob = (
                fake.run(by_hash, tamper=without_anns, analyst=name).stage_result
                for name in ("ann", "bob")
            )
            assert (len(ann.outputs), ann.missing_models) == (1, [])
            assert (len(bob.outputs), bob.missing_models) == (0, [digest])
    assert [bytes_sent("bob", model), bytes_sent("bob", model)] == [len(model), 0]


def test_no_runtime_process_serves_two_callers(visit_files):
    path = visit_files["east"]["visits"]
    sites = {"east": {"visits": path, "twin": path}}
    with insitu.local_cluster(sites, policy={"allow": ["models"]}, threads=1) as cluster:
        east, seen = cluster.workers["east"], set()

        def started(work, analyst, daemon):
            """How many processes the daemon had to start for the work."""
            before = set(runtime_pids(daemon))
            work(analyst)
            seen.update(runtime_pids(east))
            return len(set(runtime_pids(daemon)) - before)

        def execute(analyst):
            with east.connect(analyst) as client:
                client.execute("Relu", X, domain="ai.onnx")

        def on_rows(analyst, dataset="visits"):
            with cluster.connect(analyst) as session:
                score(session, adding(1), dataset)

        def in_coordinator(analyst):
            with cluster.connect(analyst) as session:
                session.load_model(adding(1))(lift(session, X)).compute()

        turns = ["ann", "bob", "ann"]
        assert [started(in_coordinator, name, cluster._coordinator) for name in turns] == [1, 1, 0]
        assert [started(execute, name, east) for name in turns] == [1, 1, 0]
        assert [started(on_rows, name, east) for name in turns] == [1, 1, 0]
        assert started(lambda name: on_rows(name, "twin"), "ann", east) == 1
        assert started(on_rows, "cat", cluster._coordinator) == 1
        # No more stay ready than `threads` + 4.
        assert (len(seen), len(runtime_pids(east))) == (7, 5)


def test_an_analyst_sees_no_other_name_on_a_list(cluster, east):
    def lists(datasets):
        assert all(dataset.policy.restricted for dataset in datasets)
        return {
            dataset.name: dataset.policy.analysts for dataset in datasets if dataset.name != "twin"
        }

    for who, expected in [
        (("ann", "analyst"), {"anns": ["ann"], "visits": ["ann"]}),
        (("bob", "analyst"), {"anns": [], "visits": ["bob"]}),
        (("root", "admin"), {"anns": ["ann"], "visits": ANALYSTS}),
    ]:
        with raw_channel(east.address, cluster.identity(*who)) as channel:
            reply = channel.unary_unary("/insitu.v1.Worker/ListDatasets")(b"", timeout=60)
            assert lists(worker_pb2.ListDatasetsResponse.FromString(reply).datasets) == expected
        with raw_channel(cluster.address, cluster.identity(*who)) as channel:
            reply = channel.unary_unary("/insitu.v1.Coordinator/ListSites")(b"", timeout=60)
            assert lists(pb.ListSitesResponse.FromString(reply).sites[0].datasets) == expected


def refusals(address, identity, metadata=()):
    """The error's text for each Worker and inference RPC that the site's policy refuses."""
    methods = [
        f"/{service}/{method.name}"
        for service in ("insitu.v1.Worker", "inference.GRPCInferenceService")
        for method in descriptor_pool.Default().FindServiceByName(service).methods
    ]
    texts = {}
    with raw_channel(address, identity) as channel:
        for method in methods:
            try:
                list(channel.stream_stream(method)(iter([b""]), timeout=60, metadata=metadata))
                texts[method] = None
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                    is_refusal = error.code() == grpc.StatusCode.PERMISSION_DENIED
                    texts[method] = error.details() if is_refusal else None
    assert len(texts) == 20
    return texts


def test_every_call_passes_the_sites_own_policy(cluster, east):
    assert not any(refusals(east.address, cluster.identity("ann")).values())
    assert not any(refusals(east.address, cluster.identity("root", "admin")).values())
    for route in [(east.address,), (cluster.address, [("insitu-site", "east")])]:
        texts = refusals(route[0], cluster.identity("eve"), *route[1:])
        assert all("analysts" in (text or "") for text in texts.values()), texts
    recorded = [request["intent"]["call"] for request in requests_of(east, "--analyst", "eve")]
    assert recorded == [method.rpartition("/")[2] for method in texts] * 2


def test_an_expired_site_serves_nobody():
    with insitu.local_cluster({"east": {}}, policy={"expires": "2001-01-01"}) as cluster:
        for who in [("ann", "analyst"), ("root", "admin")]:
            texts = refusals(cluster.workers["east"].address, cluster.identity(*who))
            assert all("2001-01-01" in (text or "") for text in texts.values()), texts
