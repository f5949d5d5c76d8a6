"""Every RPC of both daemons, against every role and every kind of bad certificate."""

import re
import shutil
import subprocess
import types

import grpc
import pytest

import insitu
from certificates import InsituCa, put
from consortium import Daemons
from support import raw_channel, wait_until

Code = grpc.StatusCode
ROLES = {"site", "pool", "coordinator", "analyst", "admin"}
PEOPLE = {"analyst", "admin"}


def rows(service, methods, roles):
    return {f"/{service}/{method}": roles for method in methods.split()}


EVERYWHERE = {
    **rows("grpc.health.v1.Health", "Check Watch", ROLES),
    **rows("grpc.reflection.v1.ServerReflection", "ServerReflectionInfo", ROLES),
    **rows("grpc.reflection.v1alpha.ServerReflection", "ServerReflectionInfo", ROLES),
}
RELAYABLE = {
    **rows("insitu.v1.Worker", "ListOps DescribeOp InferOp ExecuteOp ListDatasets", PEOPLE),
    **rows(
        "insitu.v1.Worker", "LoadModel ListModels GetModelMetadata RunModel UnloadModel", PEOPLE
    ),
    **rows("inference.GRPCInferenceService", "ServerLive ServerReady ServerMetadata", PEOPLE),
    **rows("inference.GRPCInferenceService", "ModelReady ModelMetadata ModelInfer", PEOPLE),
    **rows("inference.GRPCInferenceService", "ModelConfig RepositoryIndex", PEOPLE),
    **rows("inference.GRPCInferenceService", "RepositoryModelLoad RepositoryModelUnload", PEOPLE),
}
TABLE = {
    "worker": {
        **EVERYWHERE,
        **RELAYABLE,
        **rows("insitu.v1.Link", "Open Relay", {"coordinator"}),
        **rows("insitu.v1.Link", "Join", set()),
    },
    "coordinator": {
        **EVERYWHERE,
        **rows("insitu.v1.Coordinator", "Submit Watch Cancel Explain", {"analyst"}),
        **rows("insitu.v1.Coordinator", "Debug ListPaused", {"analyst"}),
        **rows("insitu.v1.Coordinator", "Upload LoadModel OpenFiles CloseSession", {"analyst"}),
        **rows("insitu.v1.Coordinator", "ListSites", PEOPLE),
        **rows("insitu.v1.Jobs", "DetachJob ListJobs WatchJob CancelJob RemoveJob", {"analyst"}),
        **rows("insitu.v1.Link", "Open Relay", {"site"}),
        **rows("insitu.v1.Link", "Join", {"pool"}),
    },
    "relay to north": RELAYABLE,
    "relay to south": RELAYABLE,
}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The coordinator dials north, and south dials in."""
    folder = tmp_path_factory.mktemp("roles")
    ca = InsituCa(folder / "ca")
    good = {role: ca.issue("south" if role == "site" else role, role) for role in ROLES}
    revoked = {role: ca.issue(f"former-{role}", role) for role in ROLES}
    for identity in revoked.values():
        ca.revoke(identity)
    other_ca = InsituCa(folder / "other")
    foreign = {role: other_ca.issue("south" if role == "site" else role, role) for role in ROLES}
    for identity in foreign.values():
        shutil.copy(ca.folder / "ca.pem", identity)
    keyless = folder / "keyless"
    keyless.mkdir()
    shutil.copy(ca.folder / "ca.pem", keyless)
    put("", keyless / "key.pem")
    put("", keyless / "cert.pem")
    bad = {
        "plain text": [None],
        "no certificate": [keyless],
        "foreign CA": foreign.values(),
        "expired": [ca.by_openssl.issue("south", role, days=(-2, -1)) for role in ROLES],
        "no role": [ca.by_openssl.issue("south", "chief")],
        "revoked": revoked.values(),
    }
    with Daemons(folder) as daemons:
        north = daemons.worker(identity=ca.issue("north", "site"))
        sites = {"north": north.address, "south": "dials_in"}
        hub = daemons.coordinator(identity=ca.issue("hub", "coordinator"), sites=sites)
        daemons.worker("south", identity=good["site"], coordinator=hub.address)
        with insitu.connect(hub.address, identity=good["analyst"]) as session:
            wait_until(lambda: all(site.online for site in session._coordinator.sites()))
        doors = {
            "worker": (north.address, ()),
            "coordinator": (hub.address, ()),
            "relay to north": (hub.address, [("insitu-site", "north")]),
            "relay to south": (hub.address, [("insitu-site", "south")]),
        }
        yield types.SimpleNamespace(good=good, bad=bad, doors=doors)


def outcome(channel, method, metadata):
    """Sends one empty message, and returns the code and text of the first answer."""
    call = channel.stream_stream(method)(iter([b""]), timeout=60, metadata=metadata)
    try:
        next(call, None)
    except grpc.RpcError:
        return call.code(), call.details()
    call.cancel()
    return Code.OK, ""


@pytest.mark.parametrize("daemon", ["worker", "coordinator"])
def test_the_table_has_every_method_that_reflection_knows(world, daemon):
    own = world.good["admin"]
    tls = ["-cacert", own / "ca.pem", "-cert", own / "cert.pem", "-key", own / "key.pem"]
    text = subprocess.check_output(["grpcurl", *tls, world.doors[daemon][0], "describe"], text=True)
    methods = {
        f"/{service}/{method}"
        for service, body in re.findall(r"(\S+) is a service:\n(.*?)\n}", text, re.DOTALL)
        for method in re.findall(r"^\s*rpc (\w+)", body, re.MULTILINE)
    }
    assert methods == set(TABLE[daemon])


@pytest.mark.parametrize("role", sorted(ROLES))
@pytest.mark.parametrize("door", TABLE)
def test_a_role_may_call_its_methods_and_no_others(world, door, role):
    address, metadata = world.doors[door]
    with raw_channel(address, world.good[role]) as channel:
        for method, roles in TABLE[door].items():
            code, text = outcome(channel, method, metadata)
            is_refused = code == Code.PERMISSION_DENIED and f"may not call {method}" in text
            assert is_refused == (role not in roles), (method, code, text)
            assert code not in (Code.UNAUTHENTICATED, Code.UNIMPLEMENTED), (method, text)
            assert code != Code.UNAVAILABLE or "Link" in method, (method, text)


@pytest.mark.parametrize(
    "kind", ["plain text", "no certificate", "foreign CA", "expired", "no role", "revoked"]
)
@pytest.mark.parametrize("door", TABLE)
def test_a_bad_certificate_may_call_nothing(world, door, kind):
    address, metadata = world.doors[door]
    words = {"revoked": "has been revoked", "no role": "one OU that is a role"}.get(kind)
    for identity in world.bad[kind]:
        with raw_channel(address, identity) as channel:
            for method in TABLE[door]:
                code, text = outcome(channel, method, metadata)
                assert code == (Code.UNAUTHENTICATED if words else Code.UNAVAILABLE), (method, text)
                assert (words or "failed to connect") in text


@pytest.mark.parametrize("role", sorted(ROLES))
@pytest.mark.parametrize("door", TABLE)
def test_a_method_without_a_rule_is_refused(world, door, role):
    address, metadata = world.doors[door]
    with raw_channel(address, world.good[role]) as channel:
        for method in ("/insitu.v1.Future/Call", "/insitu.v1.WorkerX/ListOps", "/"):
            assert outcome(channel, method, metadata)[0] == Code.PERMISSION_DENIED
