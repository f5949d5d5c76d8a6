"""Whom the Python SDK trusts, how it follows renewals, and what it says when it cannot connect."""

import codecs
import contextlib
import shutil
import socket
import ssl
import subprocess
import threading

import numpy as np
import pytest

import insitu
from cli_support import cli
from insitu import _connection
from support import authority_of, raises_at_next_line, wait_until

DOCTOR = "insitu doctor"


@pytest.fixture
def cluster(visit_files):
    with insitu.local_cluster({"east": visit_files["east"]}) as started:
        yield started


@pytest.fixture(scope="module")
def other():
    """A cluster under another CA."""
    with insitu.local_cluster({}) as started:
        yield started


def copy_of(identity, tmp_path):
    return shutil.copytree(identity, tmp_path / "copy")


def renew(cluster, folder, role, *options):
    cli(
        "pki",
        "sign",
        folder / "request.pem",
        "--ca",
        authority_of(cluster),
        "--role",
        role,
        *options,
    )


def revoke(cluster, certificate, *folders):
    cli("pki", "revoke", "--ca", authority_of(cluster), certificate)
    for folder in folders:
        shutil.copy(authority_of(cluster) / "crl.pem", folder / "crl.new")
        (folder / "crl.new").rename(folder / "crl.pem")


def fails(call, *words):
    try:
        call()
    except insitu.UnavailableError as error:
        return all(word in str(error) for word in words)
    return False


@contextlib.contextmanager
def tls_server(identity, newest=ssl.TLSVersion.TLSv1_3, handshakes=1):
    """Shows that identity, and serves nothing."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = newest
    context.load_cert_chain(identity / "cert.pem", identity / "key.pem")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)

        def serve():
            for _ in range(handshakes):
                with contextlib.suppress(OSError), listener.accept()[0] as plain:
                    context.wrap_socket(plain, server_side=True).close()

        thread = threading.Thread(target=serve)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


def test_the_identity_is_the_given_one_then_the_clusters_then_the_variables(
    default_cluster, other, monkeypatch
):
    monkeypatch.setenv("INSITU_IDENTITY", str(other.identity()))
    port = default_cluster.address.rpartition(":")[2]
    for address in (default_cluster.address, f"localhost:{port}"):
        assert len(insitu.connect(address).datasets()) == 3
    assert insitu.connect_worker(default_cluster.workers["east"].address).datasets()
    with raises_at_next_line(insitu.UnavailableError, "not issued by the CA", DOCTOR):
        insitu.connect(default_cluster.address, identity=other.identity())

    monkeypatch.setattr("insitu._addresses.local_identities", {})
    assert insitu.connect(other.address).datasets() == []
    monkeypatch.delenv("INSITU_IDENTITY")
    with raises_at_next_line(insitu.UnavailableError, "identity=", DOCTOR):
        insitu.connect(other.address)


def test_plain_text_stays_on_loopback_and_is_never_a_fallback(other):
    with insitu.local_cluster({}, tls=False) as plain:
        # It is no loopback address, yet the kernel takes it for this machine.
        address = plain.address.replace("127.0.0.1", "0.0.0.0")
        with raises_at_next_line(insitu.UnavailableError, "loopback"):
            insitu.connect(address)
        assert insitu.connect(address, plaintext_beyond_loopback=True).datasets() == []
        with raises_at_next_line(insitu.UnavailableError, "TLS 1.3", "plaintext"):
            insitu.connect(plain.address, identity=other.identity())
        with raises_at_next_line(insitu.Error, "folder"):
            insitu.connect(plain.address, identity="")


def test_a_server_needs_tls_13_its_role_and_its_host(other, tmp_path):
    identity, coordinator = other.identity(), other.identity("coordinator", "coordinator")
    with tls_server(coordinator, ssl.TLSVersion.TLSv1_2) as address:
        assert fails(lambda: insitu.connect(address, identity=identity), "TLS 1.3")
    with tls_server(other.identity("north", "site")) as address:
        assert fails(lambda: insitu.connect(address, identity=identity), "role 'site'")
    cli("pki", "request", tmp_path, "--name", "c", "--role", "coordinator", "--host", "c.example")
    renew(other, tmp_path, "coordinator")
    with tls_server(tmp_path, handshakes=2) as address:
        assert fails(lambda: insitu.connect(address, identity=identity), "host 127.0.0.1")


def test_grpc_trusts_only_the_certificate_that_was_checked(cluster, monkeypatch):
    """The worker's certificate is from the same CA, and covers the same host."""
    east = cluster.workers["east"].address
    monkeypatch.setattr(_connection, "_target", lambda _: east)
    with raises_at_next_line(insitu.UnavailableError, "coordinator"):
        cluster.connect()


@pytest.mark.parametrize("name", ["key.pem", "cert.pem", "ca.pem", "crl.pem"])
@pytest.mark.parametrize("content", [b"", b"\xff\x00", "another's"])
def test_a_broken_identity_is_named(other, tmp_path, name, content):
    folder = copy_of(other.identity(), tmp_path)
    if content == "another's":
        swapped = {"ca.pem": "crl.pem", "crl.pem": "ca.pem"}.get(name, name)
        content = (other.identity("bob") / swapped).read_bytes()
    (folder / name).write_bytes(content)
    with raises_at_next_line(insitu.Error, name):
        insitu.connect(other.address, identity=folder)


def test_an_identity_may_lack_a_list_but_not_a_key_without_a_passphrase(other, tmp_path):
    folder = copy_of(other.identity(), tmp_path)
    (folder / "crl.pem").unlink()
    assert insitu.connect(other.address, identity=folder).datasets() == []
    lock = ["openssl", "pkey", "-aes128", "-passout", "pass:secret", "-in", folder / "key.pem"]
    (folder / "key.pem").write_bytes(subprocess.check_output(lock))
    with raises_at_next_line(insitu.Error, "passphrase"):
        insitu.connect(other.address, identity=folder)
    with raises_at_next_line(insitu.Error, "nowhere/key.pem", "no such file"):
        insitu.connect(other.address, identity=tmp_path / "nowhere")


def test_files_may_come_from_another_system(other, tmp_path):
    folder = copy_of(other.identity(), tmp_path)
    for path in folder.iterdir():
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert insitu.connect(other.address, identity=folder).datasets() == []


def test_an_overdue_list_refuses_only_whom_it_names(cluster, tmp_path):
    folder, authority = copy_of(cluster.identity(), tmp_path), authority_of(cluster)
    (tmp_path / "index").touch()
    (tmp_path / "ca.cnf").write_text(
        "[ca]\ndefault_ca = x\n[x]\ndatabase = index\ndefault_md = sha256"
    )
    [key] = [path for path in authority.iterdir() if b"PRIVATE KEY" in path.read_bytes()]
    ca = ["openssl", "ca", "-config", "ca.cnf", "-cert", authority / "ca.pem", "-keyfile", key]
    dates = ["-crl_lastupdate", "20200101000000Z", "-crl_nextupdate", "20200201000000Z"]
    for words in (
        ["-revoke", cluster.identity("east", "site") / "cert.pem"],
        ["-gencrl", *dates, "-out", folder / "crl.pem"],
    ):
        subprocess.run([*ca, *words], cwd=tmp_path, check=True, capture_output=True)
    assert insitu.connect(cluster.address, identity=folder).datasets()
    with raises_at_next_line(insitu.UnavailableError, "its certificate has been revoked"):
        insitu.connect_worker(cluster.workers["east"].address, identity=folder)


@pytest.mark.parametrize(
    ("units", "outcome"),
    [
        ("OU=Research/OU=coordinator", "refused"),
        ("OU=site/OU=coordinator", "role"),
        ("OU=x", "role"),
    ],
)
def test_exactly_one_unit_of_a_subject_is_a_role(other, tmp_path, units, outcome):
    """The server closes after the handshake, so `refused` means that its certificate passed."""
    folder = copy_of(other.identity(), tmp_path)
    (folder / "crl.pem").unlink()
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key.pem"
    command += (
        f" -out cert.pem -addext subjectAltName=IP:127.0.0.1 -subj /O=Hospital/{units}/CN=hub"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    shutil.copy(tmp_path / "cert.pem", folder / "ca.pem")
    with tls_server(tmp_path) as address:
        assert fails(lambda: insitu.connect(address, identity=folder), outcome)


def test_localhost_stands_for_its_address(cluster):
    folder = cluster.identity("east", "site")
    cli("pki", "request", folder, "--name", "east", "--role", "site", "--host", "localhost")
    renew(cluster, folder, "site")
    cluster.workers["east"].restart()
    assert cluster.workers["east"].connect().datasets()


def test_a_refused_certificate_is_explained(default_cluster, other, tmp_path):
    folder = copy_of(other.identity(), tmp_path)
    renew(other, folder, "analyst", "--days", 1e-6)
    wait_until(lambda: fails(lambda: insitu.connect(other.address, identity=folder), "expired"))
    for name in ("key.pem", "cert.pem"):
        shutil.copy(default_cluster.identity() / name, folder)
    with raises_at_next_line(insitu.UnavailableError, "refused", "not issued by the CA", DOCTOR):
        insitu.connect(other.address, identity=folder)


def test_a_wrong_role_is_a_policy_error(other):
    with raises_at_next_line(insitu.PolicyError, "analyst") as caught:
        insitu.connect(other.address, identity=other.identity("north", "site")).datasets()
    assert caught.value.rule == "role"


def test_a_revoked_analyst_goes_on_once_renewed(cluster):
    ada, total = cluster.identity("ada"), cluster.connect("ada").table("visits")["age"].sum()
    expected = total.compute()
    revoke(cluster, ada / "cert.pem", cluster.identity("coordinator", "coordinator"))
    wait_until(lambda: fails(total.compute, "revoked", DOCTOR))
    (ada / "key.pem").unlink()
    cli("pki", "request", ada, "--name", "ada", "--role", "analyst")
    renew(cluster, ada, "analyst")
    assert total.compute() == expected


def test_an_open_session_leaves_a_coordinator_that_is_revoked(cluster):
    session = cluster.connect()
    revoke(cluster, cluster.identity("coordinator", "coordinator") / "cert.pem", cluster.identity())
    wait_until(lambda: fails(session.datasets, "its certificate has been revoked"))
    assert fails(session.datasets, "revoked")
    assert fails(cluster.connect, "revoked")


def test_an_open_session_forgets_no_revocation(cluster, monkeypatch):
    monkeypatch.setattr(_connection, "_RELOAD_SECONDS", 0)
    session, file = cluster.connect(), cluster.identity() / "crl.pem"
    older = file.read_bytes()
    revoke(cluster, cluster.identity("coordinator", "coordinator") / "cert.pem", cluster.identity())
    assert fails(session.datasets, "has been revoked")
    file.write_bytes(older)
    assert fails(session.datasets, "has been revoked")
    file.unlink()
    assert fails(session.datasets, "has been revoked")


def test_no_call_fails_for_a_daemons_new_certificate(cluster):
    east, large = cluster.workers["east"], np.arange(1_000_000.0)
    client = east.connect()
    calls = [client.list_models, lambda: client.execute("negative", large)[0].sum()]
    for call, expected in [(call, call()) for call in calls]:
        renew(cluster, cluster.identity("east", "site"), "site")
        east.restart()
        assert call() == expected


def test_files_that_break_under_a_session_give_a_warning(other, tmp_path, monkeypatch):
    monkeypatch.setattr(_connection, "_RELOAD_SECONDS", 0)
    folder = copy_of(other.identity(), tmp_path)
    with insitu.connect(other.address, identity=folder) as session:
        (folder / "cert.pem").write_text("half")
        with pytest.warns(UserWarning, match="cert.pem"):
            assert session.datasets() == []


def test_a_client_that_outlasts_its_cluster_is_told_only_that(cluster):
    client = cluster.workers["east"].connect()
    cluster.close()
    assert fails(client.list_models, "nothing listens")


def test_an_offline_site_is_not_an_unreachable_coordinator():
    with insitu.local_cluster({"north": {}}, dial_out=True) as cluster:
        north = cluster.workers["north"]
        client = north.connect()
        assert north.address is None
        north.kill()
        for call in (client.list_models, lambda: client.execute("negative", 1), north.connect):
            with pytest.raises(insitu.UnavailableError, match="site north") as caught:
                call()
            assert caught.value.sites == ["north"]
            assert "cannot reach the coordinator" not in str(caught.value)
        with raises_at_next_line(insitu.UnavailableError, "nroth", "north"):
            insitu.connect_worker(cluster.address, site="nroth")
        north.restart()
        assert client.list_models() == []
        cluster._coordinator.kill()
        with raises_at_next_line(insitu.UnavailableError, "reach the coordinator") as caught:
            client.list_models()
        assert caught.value.sites == []
