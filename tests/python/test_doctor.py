"""`insitu doctor` against each cause that it can name."""

import base64
import contextlib
import json
import shutil
import socket
import ssl
import subprocess
import threading
import types

import pytest

from certificates import InsituCa, put
from cli_support import assert_fails, cli
from consortium import Daemons
from own_network import enter_own_network
from proxies import ConnectProxy
from support import wait_until


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The coordinator dials north, and south dials in."""
    folder = tmp_path_factory.mktemp("doctor")
    ca, other_ca = InsituCa(folder / "ca"), InsituCa(folder / "other")
    revoked = ca.issue("former", "analyst")
    ca.revoke(revoked)
    with Daemons(folder) as daemons:
        north = daemons.worker(identity=ca.issue("north", "site"))
        sites = {"north": north.address, "south": "dials_in"}
        hub = daemons.coordinator(identity=ca.issue("hub", "coordinator"), sites=sites)
        site = ca.issue("south", "site")
        south = daemons.worker("south", identity=site, coordinator=hub.address)
        wait_until(lambda: "connected" in south.log())
        plain = daemons.coordinator(plaintext=True, sites={"south": "dials_in"})
        yield types.SimpleNamespace(
            ca=ca,
            other_ca=other_ca,
            analyst=ca.issue("a", "analyst"),
            revoked=revoked,
            site=site,
            north=north,
            south=south,
            hub=hub,
            plain=plain,
        )


def run(*words):
    command = ["insitu", "doctor", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def failures(*words):
    result = run(*words, "--json")
    report = json.loads(result.stdout)
    failed = [check for check in report["checks"] if check["result"] == "failed"]
    assert (result.returncode, report["ok"]) == ((1, False) if failed else (0, True)), result.stderr
    assert all(check["remedy"] for check in failed)
    return failed


def assert_cause(cause, detail, *words):
    [failed] = failures(*words)
    assert failed["cause"] == cause, failed
    assert detail in failed["detail"]


def to_hub(world, identity=None):
    return ["--coordinator", world.hub.address, "--identity", identity or world.analyst]


def config(folder, **keys):
    (folder / "daemon.yaml").write_text(json.dumps(keys, default=str))
    return ["--config", folder / "daemon.yaml"]


@contextlib.contextmanager
def bound_port():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port, f"127.0.0.1:{port.getsockname()[1]}"


@contextlib.contextmanager
def tls_server(identity, version=ssl.TLSVersion.TLSv1_3):
    """Shows one client the identity's certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity / "cert.pem", identity / "key.pem")
    context.maximum_version = version

    def serve(port):
        with contextlib.suppress(OSError):
            context.wrap_socket(port.accept()[0], server_side=True).close()

    with bound_port() as (port, address):
        port.listen()
        port.settimeout(60)
        thread = threading.Thread(target=serve, args=(port,))
        thread.start()
        yield address
        thread.join()


def test_all_is_well_and_no_link_is_displaced(world):
    for daemon in (world.north, world.south, world.hub, world.plain):
        assert cli("doctor", "--config", daemon.config_path).endswith("All is well.\n")
    assert "lists this site" in cli("doctor", *to_hub(world, world.site))
    assert failures(*to_hub(world)) == []
    assert failures("--worker", world.north.address, "--identity", world.analyst) == []
    assert "no link" not in world.south.log()


def test_a_name_that_does_not_resolve(request, tmp_path):
    if not enter_own_network(request, tmp_path):
        return
    identity = InsituCa(tmp_path / "ca").issue("a", "analyst")
    words = ["--identity", identity, "--coordinator"]
    assert_cause("name_unknown", "`nowhere.invalid`", *words, "nowhere.invalid:1")
    assert_cause("port_refused", "hub.test:1", *words, "hub.test:1")
    assert_cause("no_route", "cannot be reached", *words, "192.0.2.1:1")
    proxy = ["--proxy", "http://nowhere.invalid:1"]
    assert_cause("proxy_unreachable", "proxy's name", *words, "hub.test:1", *proxy)


def test_a_port_that_refuses_or_stays_silent(world):
    words = ["--identity", world.analyst, "--timeout", 0.3, "--coordinator"]
    with bound_port() as (port, address):
        assert_cause("port_refused", address, *words, address)
        port.listen(0)
        assert_cause("port_silent", "says nothing", *words, address)
        # That connection fills the queue, so the next one's packets are dropped.
        assert_cause("port_silent", "does not answer", *words, address)


def test_proxies(world):
    words = [*to_hub(world), "--proxy"]
    with bound_port() as (_, address):
        assert_cause("proxy_unreachable", "refuses connections", *words, f"http://{address}")
    with ConnectProxy("me:s@cret") as proxy:
        assert_cause("proxy_credentials", "wants a user name", *words, proxy.url())
        assert_cause("proxy_credentials", "refuses the user", *words, proxy.url("me:wrong"))
        assert "cret" not in cli("doctor", *words, proxy.url("me:s%40cret"))
        # One tunnel is the doctor's own, and one is gRPC's.
        assert proxy.answers[-2:] == [(world.hub.address, 200)] * 2
        for status, cause in ((403, "proxy_refuses"), (502, "proxy_cannot_reach")):
            proxy.refusal = status
            assert_cause(cause, str(status), *words, proxy.url("me:s@cret"))


def test_a_worker_does_not_log_the_proxys_password(world, tmp_path):
    with ConnectProxy(refusal=407) as proxy, Daemons(tmp_path) as daemons:
        keys = {"coordinator": world.hub.address, "proxy": proxy.url("me:secret")}
        worker = daemons.worker("south", identity=world.site, **keys)
        wait_until(lambda: "no link to the coordinator" in worker.log())
        assert_cause("proxy_credentials", "refuses the user", "--config", worker.config_path)
        assert "secret" not in worker.log()
        assert base64.b64encode(b"me:secret").decode() not in worker.log()


def test_proxy_settings_of_the_environment_do_not_count(world, monkeypatch):
    with ConnectProxy() as chosen, ConnectProxy() as ambient:
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, ambient.url())
        monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY", ambient.address)
        monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES", "127.0.0.0/8")
        monkeypatch.delenv("no_proxy", raising=False)
        assert failures(*to_hub(world)) == []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert failures(*to_hub(world), "--proxy", chosen.url()) == []
        assert (len(chosen.answers), ambient.answers) == (2, [])


def test_a_proxy_that_intercepts_tls(world):
    forged = world.other_ca.by_openssl.issue("", "", subject="/CN=127.0.0.1")
    with tls_server(forged) as address, ConnectProxy() as proxy:
        words = ["--coordinator", address, "--identity", world.analyst, "--proxy", proxy.url()]
        assert_cause("tls_intercepted", "the proxy seems to intercept TLS", *words)


SERVERS = {
    "unknown_ca": lambda w: w.other_ca.issue("hub", "coordinator"),
    "expired": lambda w: w.ca.by_openssl.issue("hub", "coordinator", days=(-2, -1)),
    "clock": lambda w: w.ca.by_openssl.issue("hub", "coordinator", days=(1, 2)),
    "revoked": lambda w: w.revoked,
    "role": lambda w: w.site,
    "name_not_in_certificate": lambda w: w.ca.issue("hub", "coordinator", hosts=["hub.example"]),
    "certificate_unfit": lambda w: w.ca.by_openssl.issue("hub", "chief"),
}


@pytest.mark.parametrize("cause", SERVERS)
def test_a_fault_in_the_servers_certificate(world, cause):
    with tls_server(SERVERS[cause](world)) as address:
        [failed] = failures("--coordinator", address, "--identity", world.analyst)
    assert (failed["step"], failed["cause"]) == ("certificate", cause)


def test_a_fault_in_our_own_certificate(world, tmp_path):
    issue = world.ca.by_openssl.issue
    assert_cause("expired", "expired on", *to_hub(world, issue("a", "analyst", days=(-2, -1))))
    assert_cause("clock", "the clock says", *to_hub(world, issue("a", "analyst", days=(1, 2))))
    assert_cause("identity", "key.pem", *to_hub(world, tmp_path))
    assert_cause("revoked", "the daemon says", *to_hub(world, world.revoked))
    assert_cause("role", "needs the role", *to_hub(world, world.ca.issue("c", "coordinator")))
    foreign = world.other_ca.issue("a", "analyst")
    put((foreign / "ca.pem").read_text() + (world.site / "ca.pem").read_text(), foreign / "ca.pem")
    assert "lacks a list from CA 2" in failures(*to_hub(world, foreign))[0]["detail"]
    (foreign / "crl.pem").unlink()
    assert_cause("refused_by_peer", "refuses our certificate", *to_hub(world, foreign))
    shutil.copy(world.site / "ca.pem", foreign)
    assert_cause("unknown_ca", "analyst `a`", *to_hub(world, foreign))


def test_plain_text_against_tls(world):
    assert_cause("peer_needs_tls", "speaks TLS", "--coordinator", world.hub.address)
    words = ["--identity", world.analyst, "--coordinator"]
    assert_cause("peer_is_plaintext", "plain text", *words, world.plain.address)
    with tls_server(world.site, ssl.TLSVersion.TLSv1_2) as address:
        assert_cause("not_insitu", "TLS 1.3", *words, address)
    assert_cause("role", "is not a site", "--worker", world.plain.address)


def test_a_site_that_the_coordinator_does_not_expect(world, tmp_path):
    for name, detail in (("west", "does not list `west`"), ("north", "has an address for")):
        keys = {"name": name, "identity": world.ca.issue(name, "site")}
        words = config(tmp_path, coordinator=world.hub.address, **keys)
        assert_cause("site_not_listed", detail, *words)
    words = config(tmp_path, name="west", plaintext=True, coordinator=world.plain.address)
    assert_cause("site_not_listed", "does not list `west`", *words)


def test_each_site_of_a_coordinator_is_checked(world, tmp_path):
    with bound_port() as (_, closed):
        sites = {"east": closed, "north": world.north.address, "west": world.north.address}
        identity = world.ca.issue("hub", "coordinator")
        failed = failures(*config(tmp_path, identity=identity, listen="127.0.0.1:0", sites=sites))
    assert [check["cause"] for check in failed] == ["port_refused", "name_not_in_certificate"]


def test_a_bad_file_or_command_line(world, tmp_path):
    assert_cause("config", "`identity` is required", *config(tmp_path, listen="127.0.0.1:0"))
    assert_fails(["doctor"], "--config", code=2)
    assert_fails(["doctor", "--config", "x", "--identity", "y"], "from the file", code=2)
    assert_fails(["doctor", *to_hub(world), "--timeout", "nan"], "--timeout")
