"""What the daemons make of their identity folders, at start and while they run."""

import json
import socket
import ssl

import grpc
import numpy as np
import pytest

import insitu
from audit_support import audit
from certificates import RSA, InsituCa, OpenSslCa, damaged, health, health_on, openssl, put
from cli_support import assert_fails, cli
from consortium import Daemons
from own_network import enter_own_network
from support import raw_channel, wait_until

OK, UNAUTHENTICATED = grpc.StatusCode.OK, grpc.StatusCode.UNAUTHENTICATED


@pytest.fixture
def ca(tmp_path):
    return InsituCa(tmp_path / "ca")


@pytest.fixture
def daemons(tmp_path):
    with Daemons(tmp_path) as started:
        yield started


def served_certificate(address, identity, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context(cafile=identity / "ca.pem")
    context.load_cert_chain(identity / "cert.pem", identity / "key.pem")
    context.set_alpn_protocols(["h2"])
    context.maximum_version = version
    host, port = address.split(":")
    with (
        socket.create_connection((host, port), timeout=60) as plain,
        context.wrap_socket(plain, server_hostname=host) as secure,
    ):
        return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True))


def change(daemon, file, text, words):
    """Writes or deletes a file, and waits until the daemon logs `words`."""
    start = len(daemon.log().encode())
    file.unlink() if text is None else put(text, file)
    wait_until(lambda: words in daemon.log(start))


def test_only_tls_1_3_is_spoken(ca, daemons):
    own, analyst = ca.issue("north", "site"), ca.issue("a", "analyst")
    address = daemons.worker(identity=own).address
    assert served_certificate(address, analyst) == (own / "cert.pem").read_text()
    with pytest.raises((ssl.SSLError, ConnectionError)):
        served_certificate(address, analyst, ssl.TLSVersion.TLSv1_2)


def test_a_new_key_and_certificate_are_served_without_a_restart(ca, daemons):
    own, analyst = ca.issue("north", "site"), ca.issue("a", "analyst")
    worker = daemons.worker(identity=own)
    old, new = (own / "cert.pem").read_text(), ca.issue("north", "site")
    with raw_channel(worker.address, analyst) as channel:
        assert health_on(channel) == OK
        change(worker, own / "key.pem", (new / "key.pem").read_text(), "does not belong to the key")
        assert served_certificate(worker.address, analyst) == old
        put((new / "cert.pem").read_text(), own / "cert.pem")
        wait_until(lambda: served_certificate(worker.address, analyst) != old)
        assert health_on(channel) == OK
    ca.issue("south", "site", folder=own)
    wait_until(lambda: "needs a restart" in worker.log())
    assert served_certificate(worker.address, analyst) == (new / "cert.pem").read_text()


def test_a_revocation_reaches_open_connections_and_is_never_taken_back(ca, daemons, tmp_path):
    own, gone, kept = ca.issue("north", "site"), ca.issue("a", "analyst"), ca.issue("b", "analyst")
    worker = daemons.worker(identity=own)
    file = own / "crl.pem"
    older = file.read_text()
    # The same name, and a higher number, but another key.
    forger = InsituCa(tmp_path / "forger")
    for _ in range(3):
        forged = forger.revoke(forger.issue("x", "analyst"))
    with raw_channel(worker.address, gone) as channel:
        assert health_on(channel) == OK
        current = ca.revoke(gone)
        put(current, file)
        wait_until(lambda: health_on(channel) == UNAUTHENTICATED)
        for text, words in [
            (older, "older than the one in use"),
            (forged, "its signature is wrong"),
            (damaged(current), "its signature is wrong"),
            (current[:200], "damaged"),
            (None, "cannot read"),
        ]:
            change(worker, file, text, words)
            assert health_on(channel) == UNAUTHENTICATED, words
            assert health(worker.address, kept) == OK, words


def test_a_list_from_another_ca_revokes_nobody(ca, daemons, tmp_path):
    own, analyst = ca.issue("north", "site"), ca.issue("a", "analyst")
    foreign = OpenSslCa.make(tmp_path / "foreign").crl(analyst / "cert.pem")
    for folder in (own, analyst):
        put(foreign, folder / "crl.pem")
    worker = daemons.worker(identity=own)
    assert "not signed by a CA" in worker.log()
    assert "lacks a list from CA 1" in worker.log()
    assert reaches(worker, analyst)


def reaches(worker, identity):
    with insitu.connect_worker(worker.address, identity=identity) as client:
        return client.list_models() == []


@pytest.mark.parametrize("fault", ["signature", "serial", "name", "key id", "namesake", "no list"])
def test_nothing_starts_on_a_damaged_list(ca, daemons, tmp_path, fault):
    own, analyst, gone = ca.issue("north", "site"), ca.issue("a", "analyst"), ca.issue("b", "site")
    good, address = ca.revoke(gone), daemons.worker(identity=own).address

    def field(file, *flags):
        text = openssl("x509", "-in", file, "-noout", *flags).split()[-1]
        return bytes.fromhex(text.removeprefix("serial=").replace(":", ""))

    text = {
        "signature": lambda: damaged(good),
        "serial": lambda: damaged(good, field(gone / "cert.pem", "-serial")),
        "name": lambda: damaged(good, b"insitu CA"),
        "key id": lambda: damaged(good, field(own / "ca.pem", "-ext", "subjectKeyIdentifier")),
        "namesake": lambda: good + (InsituCa(tmp_path / "other").folder / "crl.pem").read_text(),
        "no list": lambda: (own / "ca.pem").read_text(),
    }[fault]()
    for folder in (own, analyst):
        put(text, folder / "crl.pem")
    with pytest.raises(insitu.Error, match=r"crl\.pem"):
        daemons.worker(identity=own)
    with pytest.raises(insitu.Error, match=r"crl\.pem"):
        insitu.connect_worker(address, identity=analyst)
    assert_fails(["datasets", "--worker", address, "--identity", analyst], "crl.pem")


def test_changing_the_ca_as_documented(ca, daemons, tmp_path):
    own, analyst = ca.issue("north", "site"), ca.issue("a", "analyst")
    gone, new_ca = ca.issue("b", "analyst"), InsituCa(tmp_path / "new")
    old_list, new_list = ca.revoke(gone), (new_ca.folder / "crl.pem").read_text()
    both = (ca.folder / "ca.pem").read_text() + (new_ca.folder / "ca.pem").read_text()
    for folder in (own, analyst, gone):
        put(both, folder / "ca.pem")
    signing = ("--ca", new_ca.folder, "--role=site", "--out", tmp_path / "answer")
    cli("pki", "sign", own / "request.pem", *signing)
    put((tmp_path / "answer" / "cert.pem").read_text(), own / "cert.pem")
    put(old_list + new_list, own / "crl.pem")
    worker = daemons.worker(identity=own)
    assert "lacks a list" not in worker.log()
    assert health(worker.address, gone) == UNAUTHENTICATED
    for lists in (old_list, new_list, old_list + new_list):
        put(lists, analyst / "crl.pem")
        assert reaches(worker, analyst)
    change(worker, own / "crl.pem", new_list, "lacks a list from CA 1")
    for lists, words in [(damaged(new_list), "wrong signature"), (new_ca.revoke(own), "revoked")]:
        put(old_list + lists, analyst / "crl.pem")
        with pytest.raises(insitu.Error, match=words):
            reaches(worker, analyst)


def test_python_needs_no_list_from_an_intermediate_ca(daemons, tmp_path):
    root = OpenSslCa.make(tmp_path / "root")
    sites_ca, analyst = OpenSslCa.make(tmp_path / "sites", root), root.issue("a", "analyst")
    worker = daemons.worker(identity=sites_ca.issue("north", "site"))
    put(root.crl(), analyst / "crl.pem")
    assert reaches(worker, analyst)
    put(root.crl(sites_ca.folder / "ca.pem"), analyst / "crl.pem")
    with pytest.raises(insitu.Error, match="has been revoked"):
        reaches(worker, analyst)


def test_a_renewal_may_lose_a_host_but_no_usage(ca, daemons):
    own, analyst = (
        ca.issue("north", "site", hosts=["127.0.0.1", "a.example"]),
        ca.issue("a", "admin"),
    )
    worker, old = daemons.worker(identity=own), (own / "cert.pem").read_text()
    for kept, lost in [("clientAuth", "serverAuth"), ("serverAuth", "clientAuth")]:
        put(f"subjectAltName=IP:127.0.0.1\nextendedKeyUsage={kept}", own / "extensions")
        files = ("-in", own / "request.pem", "-extfile", own / "extensions")
        renewed = openssl("x509", "-req", *ca.by_openssl._signer(), *files)
        change(worker, own / "cert.pem", renewed, f"({lost}), which needs a restart")
        assert served_certificate(worker.address, analyst) == old
    ca.issue("north", "site", folder=own, hosts=["localhost"])
    wait_until(lambda: "no longer covers the host `a.example`" in worker.log())
    assert worker.log().count("no longer covers") == 1


def test_a_revoked_caller_leaves_one_trace(ca, daemons):
    gone = [ca.issue(name, "analyst") for name in "ab"]
    for identity in gone:
        ca.revoke(identity)
    worker = daemons.worker(identity=ca.issue("north", "site"))
    for identity in [gone[0]] * 3 + [gone[1]]:
        assert health(worker.address, identity) == UNAUTHENTICATED
    wait_until(lambda: "`b`" in audit("show", worker.config_path, "--json"))
    requests = list(map(json.loads, audit("show", worker.config_path, "--json").splitlines()))
    causes = [f"the certificate of analyst `{name}` has been revoked" for name in "ab"]
    assert [(each["result"], each["outcome"]["message"]) for each in requests] == [
        ("refused", cause) for cause in causes
    ]
    assert [worker.log().count(cause) for cause in causes] == [1, 1]


def test_a_certificate_expires_on_an_open_connection(ca, daemons):
    worker = daemons.worker(identity=ca.issue("north", "site"))
    with raw_channel(worker.address, ca.issue("a", "analyst", days=5 / 86400)) as channel:
        if health_on(channel) != OK:
            pytest.skip("this machine took over five seconds to connect")
        wait_until(lambda: health_on(channel) == UNAUTHENTICATED)


def test_a_ca_can_be_added_and_removed_without_a_restart(ca, daemons, tmp_path):
    own, newcomer = ca.issue("north", "site"), InsituCa(tmp_path / "next").issue("a", "analyst")
    first, second = (own / "ca.pem").read_text(), (newcomer / "ca.pem").read_text()
    put(first + second, newcomer / "ca.pem")
    worker = daemons.worker(identity=own)
    assert health(worker.address, newcomer) == grpc.StatusCode.UNAVAILABLE
    put(first + second, own / "ca.pem")
    wait_until(lambda: health(worker.address, newcomer) == OK)
    with raw_channel(worker.address, newcomer) as channel:
        assert health_on(channel) == OK
        put(first, own / "ca.pem")
        wait_until(lambda: health_on(channel) == UNAUTHENTICATED)


def test_a_client_checks_role_host_and_revocation(ca, daemons):
    analyst = ca.issue("a", "analyst")
    own = ca.issue("north", "site", hosts=["localhost"])
    north = daemons.worker(identity=own).address
    hostless = daemons.worker("localhost", identity=ca.issue("localhost", "site", hosts=[])).address
    cli("datasets", "--worker", north, "--identity", analyst)
    assert_fails(["workers", "--coordinator", north, "--identity", analyst], "is site `north`")
    assert_fails(["datasets", "--worker", hostless, "--identity", analyst], "names no host")
    # Nor do other gRPC clients take the name for a host.
    assert health(hostless.replace("127.0.0.1", "localhost"), analyst) != OK
    put(ca.revoke(own), analyst / "crl.pem")
    assert_fails(["datasets", "--worker", north, "--identity", analyst], "has been revoked")


def test_a_consortium_on_another_ca_tool(daemons, tmp_path):
    root = OpenSslCa.make(tmp_path / "root", key=RSA)
    sites_ca, people_ca = (OpenSslCa.make(tmp_path / name, root) for name in ("sites", "people"))
    keys = {
        "east": RSA,
        "north": ("-algorithm", "ED25519"),
        "south": ("-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-384"),
        "west": ("-algorithm", "RSA-PSS"),
    }
    addresses = {}
    for name, key in keys.items():
        own = sites_ca.issue(name, "site", key=key)
        if name in ("east", "south"):
            put(openssl("pkey", "-in", own / "key.pem", "-traditional"), own / "key.pem")
        for file in ("key.pem", "cert.pem", "ca.pem"):
            preamble = "Bag Attributes\n" if name == "east" else ""
            put(f"\ufeff{preamble}{(own / file).read_text()}".replace("\n", "\r\n"), own / file)
        (tmp_path / f"{name}.csv").write_text("x\n" + "".join(f"{i}.5\n" for i in range(20)))
        datasets = {"t": tmp_path / f"{name}.csv"}
        addresses[name] = daemons.worker(name, identity=own, datasets=datasets).address
    own = root.issue("hub", "coordinator")
    hub = daemons.coordinator(identity=own, sites=addresses)
    first, second = people_ca.issue("a", "analyst", key=RSA), people_ca.issue("b", "analyst")
    # Secure aggregation has each kind of key sign.
    with insitu.connect(hub.address, identity=first, secure_aggregation=True) as session:
        assert session.table("t")["x"].sum().compute() == 4 * (np.arange(20) + 0.5).sum()
        assert session.last_run.secure_aggregation

    put(root.crl(days=(-3, 1)) + people_ca.crl(first / "cert.pem"), own / "crl.pem")
    wait_until(lambda: health(hub.address, first) == UNAUTHENTICATED)
    assert health(hub.address, second) == OK
    overdue = root.crl(people_ca.folder / "ca.pem", days=(-2, -1))
    change(hub, own / "crl.pem", overdue, "still count")
    assert health(hub.address, second) == UNAUTHENTICATED
    assert health(hub.address, root.issue("c", "analyst")) == OK


def spoiled(ca, file, text):
    own = ca.issue("north", "site")
    (own / file).unlink() if text is None else put(text(own), own / file)
    return own


def encrypted_key(own):
    return openssl("pkey", "-in", own / "key.pem", "-aes128", "-passout", "pass:word")


BAD_IDENTITIES = {
    "needs the role site": lambda ca: ca.issue("north", "analyst"),
    "but `name` is `north`": lambda ca: ca.issue("south", "site"),
    "expired on": lambda ca: ca.by_openssl.issue("north", "site", days=(-2, -1)),
    "the clock says": lambda ca: ca.by_openssl.issue("north", "site", days=(1, 2)),
    "exactly one OU": lambda ca: ca.by_openssl.issue("north", "site/OU=admin"),
    "exactly one CN": lambda ca: ca.by_openssl.issue("north/CN=south", "site"),
    "serverAuth": lambda ca: ca.by_openssl.issue(
        "north", "site", extensions="extendedKeyUsage=clientAuth"
    ),
    "does not belong to the key": lambda ca: spoiled(
        ca, "key.pem", lambda _: (ca.folder / "ca-key.pem").read_text()
    ),
    "has a passphrase": lambda ca: spoiled(ca, "key.pem", encrypted_key),
    "Have the CA sign": lambda ca: spoiled(ca, "cert.pem", None),
    "cannot read .*ca.pem": lambda ca: spoiled(ca, "ca.pem", None),
    "crl.pem has no": lambda ca: spoiled(ca, "crl.pem", lambda _: ""),
    "has been revoked": lambda ca: spoiled(ca, "crl.pem", ca.revoke),
    "no identity folder": lambda ca: ca.folder / "absent",
}


@pytest.mark.parametrize("words", BAD_IDENTITIES)
def test_an_unusable_identity_stops_the_start(ca, daemons, words):
    with pytest.raises(insitu.Error, match=words):
        daemons.worker(identity=BAD_IDENTITIES[words](ca))


def test_the_advertised_name_must_be_in_the_certificate(ca, daemons):
    own = ca.issue("north", "site", hosts=["north.example"])
    (own / "key.pem").chmod(0o644)
    assert "read by every user" in daemons.worker(identity=own, advertise="north.example").log()
    with pytest.raises(insitu.Error, match=r"not for the host `south.example`; it names north"):
        daemons.worker(identity=own, advertise="south.example:7000")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "`identity` is required"),
        ({"version": 2}, "`identity` is required"),
        ({"version": 1, "plaintext": False}, "`identity` is required"),
        ({"version": 1, "listen": "0.0.0.0:0"}, "not a loopback address"),
        ({"version": 1, "plaintext_beyond_loopback": True}, "needs `plaintext: true`"),
        ({"plaintext": True, "listen": "0.0.0.0:0"}, "not a loopback address"),
        ({"plaintext": True, "proxy": "http://127.0.0.1:1"}, "needs `coordinator`"),
    ],
)
def test_plain_text_must_be_asked_for(daemons, keys, words):
    with pytest.raises(insitu.Error, match=words):
        daemons.worker(**keys)


def test_a_version_1_file_keeps_its_meaning(daemons):
    worker = daemons.worker(version=1)
    assert "plain text" in worker.log()
    assert health(worker.address, None) == OK


def test_host_names_and_every_interface(request, tmp_path, daemons):
    if not enter_own_network(request, tmp_path):
        return
    ca = InsituCa(tmp_path / "ca")
    own = ca.issue("hub", "coordinator", hosts=["hub.test"])
    hub = daemons.coordinator(
        identity=own, listen="0.0.0.0:7000", advertise="hub.test", sites={"north": "dials_in"}
    )
    north = daemons.worker(identity=ca.issue("north", "site"), coordinator="hub.test:7000")
    wait_until(lambda: "connected to the coordinator" in north.log())
    cli("doctor", "--config", hub.config_path)

    daemons.worker(plaintext=True, plaintext_beyond_loopback=True, listen="0.0.0.0:7001")
    assert_fails(["datasets", "--worker", "hub.test:7001"], "not a loopback address")
    cli("datasets", "--worker", "hub.test:7001", "--plaintext-beyond-loopback")
    with pytest.raises(insitu.Error, match="not a loopback address"):
        daemons.worker(plaintext=True, coordinator="hub.test:7000")
