"""Who may read a daemon's HTTP port, and what a careless client can do to it."""

import contextlib
import socket
import ssl
import subprocess
import time
import urllib.parse

import pytest

import insitu
from cli_support import cli
from consortium import Consortium, Daemons
from monitoring_support import HTTP, fetch, url_of
from own_network import enter_own_network
from support import free_port, wait_until

PASSWORD = "correct: hörse battery"
GUARDED = ("", "status.js", "api/status", "api/job?id=x", "metrics", "absent", "healthz/../metrics")


@pytest.fixture(scope="module")
def open_url(tmp_path_factory):
    with Consortium(tmp_path_factory.mktemp("open")) as study:
        yield url_of(study.start_coordinator({}, http=HTTP))


def connect_to(url):
    parts = urllib.parse.urlsplit(url)
    return socket.create_connection((parts.hostname, parts.port), timeout=60)


def test_without_a_password_only_loopback_names_are_answered(open_url):
    for host in ("localhost:7080", "LOCALHOST", "127.0.0.1", "[::1]:80"):
        assert fetch(open_url, headers={"Host": host})[0] == 200
    for host in ("rebound.example.org:7080", "localhost.example.org", "127.0.0.1.example.org", ""):
        assert fetch(open_url + "api/status", headers={"Host": host})[0] == 403


def test_it_is_read_only_and_serves_only_its_own_files(open_url):
    for method in ("POST", "PUT", "DELETE", "PATCH"):
        assert fetch(open_url + "api/status", method)[0] == 405
    for path in ("../../etc/passwd", "%2e%2e/config.yaml", "api/job", "%00"):
        assert fetch(open_url + path)[0] == 404
    status, body, headers = fetch(open_url, "HEAD")
    assert (status, body) == (200, "")
    assert "default-src 'none'" in headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"\x16\x03\x01" + bytes(range(256)) + b"\r\n\r\n",
        b"GET /" + b"a" * 100_000 + b" HTTP/1.1\r\n\r\n",
        b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 5000 + b"\r\n",
        b"GET / HTTP/1.1\r\nHost: localhost\r\nRange: bytes=" + b"0-," * 1000 + b"0-\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999999999999\r\n\r\n",
    ],
    ids=["tls", "long path", "many headers", "many ranges", "huge body"],
)
def test_a_malformed_request_harms_nothing(open_url, request_bytes):
    with connect_to(open_url) as connection, contextlib.suppress(ConnectionError):
        connection.sendall(request_bytes)
        assert not connection.recv(100).startswith(b"HTTP/1.1 2")
    assert fetch(open_url + "readyz")[0] == 200


def test_a_client_that_trickles_is_cut_off_and_blocks_no_other(open_url):
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(connect_to(open_url)) for _ in range(8)]
        assert fetch(open_url + "healthz")[0] == 200

        def is_cut_off():
            time.sleep(0.2)
            with contextlib.suppress(ConnectionError):
                return not slow[0].send(b"G")
            return True

        wait_until(is_cut_off)


def test_a_password_guards_all_but_the_probes_over_tls(tmp_path):
    file = tmp_path / "password"
    file.write_bytes(b"\xef\xbb\xbf" + PASSWORD.encode() + b"\r\n")
    with Consortium(tmp_path) as study:
        http = {"listen": f"127.0.0.1:{free_port()}", "password_file": file, "tls": True}
        hub = study.start_coordinator({}, http=http)
        identity = study.identity("hub", "coordinator")
        url, ca = url_of(hub), identity / "ca.pem"
        assert url.startswith("https://")
        for path in GUARDED:
            for wrong in (None, "", PASSWORD[:-1], PASSWORD + "x"):
                status, _, headers = fetch(url + path, password=wrong, ca=ca)
                assert (status, headers["WWW-Authenticate"][:5]) == (401, "Basic")
        assert fetch(url + "api/status", password=PASSWORD, ca=ca)[0] == 200
        assert fetch(url + "healthz", ca=ca)[0] == fetch(url + "readyz", ca=ca)[0] == 200
        subprocess.run(
            ["insitu-coordinator", "--config", hub.config_path, "--probe", "ready"], check=True
        )

        file.write_text("another long password")
        assert fetch(url, password=PASSWORD, ca=ca)[0] == 401
        assert fetch(url, password="another long password", ca=ca)[0] == 200
        file.write_text("")
        assert fetch(url, password="", ca=ca)[0] == 500

        address = ("127.0.0.1", urllib.parse.urlsplit(url).port)
        before = ssl.get_server_certificate(address)
        own = ["--name", "hub", "--role", "coordinator"]
        cli("pki", "request", identity, *own)
        cli("pki", "sign", identity / "request.pem", "--ca", study.authority.folder, *own)
        wait_until(lambda: ssl.get_server_certificate(address) != before)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"short\n", "one line of 12 to"),
        (b"first long line\nsecond long line\n", "one line"),
        (b"x" * 2000, "one line"),
        (PASSWORD.encode("utf-16"), "is in UTF-16LE; save it as UTF-8"),
    ],
)
def test_an_unfit_password_file_stops_the_start(tmp_path, content, words):
    (tmp_path / "password").write_bytes(content)
    with Consortium(tmp_path, tls=False) as study, pytest.raises(insitu.Error, match=words):
        study.start_coordinator({}, http={**HTTP, "password_file": tmp_path / "password"})


def test_a_named_port_that_is_taken_stops_the_start(tmp_path, open_url):
    taken = {"listen": urllib.parse.urlsplit(open_url).netloc}
    with Consortium(tmp_path, tls=False) as study, pytest.raises(insitu.Error, match="in use"):
        study.start_coordinator({}, http=taken)


def test_the_default_port_is_on_loopback_and_optional(tmp_path):
    with Consortium(tmp_path, tls=False) as study:
        first, second = study.start_coordinator({}), study.start_coordinator({})
        # Something else on this machine may have had it all along.
        assert "monitoring at http://127.0.0.1:7080/" in first.log() or "in use" in first.log()
        assert "cannot serve HTTP on 127.0.0.1:7080" in second.log()
        second.check_running()


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_the_default_port_yields_to_the_coordinators_own(request, tmp_path, host):
    if not enter_own_network(request, tmp_path):
        return
    with Daemons(tmp_path) as daemons:
        hub = daemons.coordinator(
            plaintext=True, plaintext_beyond_loopback=True, listen=f"{host}:7080"
        )
        assert "the status page is off" in hub.log()
        cli("datasets", "--coordinator", "127.0.0.1:7080")
