"""`insitu pki`, with the openssl program as the judge of what it makes."""

import base64
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from certificates import P256, InsituCa, openssl, put
from cli_support import assert_fails, cli


@pytest.fixture
def ca(tmp_path):
    return InsituCa(tmp_path / "ca")


def verify(ca, identity, *flags):
    """What openssl finds wrong with the certificate, or nothing."""
    trust = ["-CAfile", ca.folder / "ca.pem", "-CRLfile", ca.folder / "crl.pem"]
    command = ["openssl", "verify", "-x509_strict", "-crl_check", *trust, *flags]
    result = subprocess.run(
        [*command, identity / "cert.pem"], capture_output=True, text=True, check=False
    )
    return result.stderr if result.returncode else ""


def show(identity, *flags):
    return openssl("x509", "-in", identity / "cert.pem", "-noout", *flags)


def sign_words(ca, folder, role="site"):
    return ["pki", "sign", folder / "request.pem", "--ca", ca.folder, "--role", role]


def request_by_openssl(folder, *flags, key=P256):
    openssl("genpkey", *key, "-out", folder / "key.pem")
    openssl("req", "-new", "-key", folder / "key.pem", "-out", folder / "request.pem", *flags)


def test_only_daemons_get_a_certificate_that_can_serve(ca):
    for role in ("site", "pool", "coordinator", "analyst", "admin"):
        serves = role not in ("analyst", "admin")
        identity = ca.issue(f"{role}-1", role, hosts=["a.example", "::1"])
        assert verify(ca, identity, "-purpose", "sslclient") == ""
        assert (verify(ca, identity, "-purpose", "sslserver") == "") == serves
        assert (verify(ca, identity, "-verify_hostname", "a.example") == "") == serves
        assert (verify(ca, identity, "-verify_ip", "::1") == "") == serves
        assert (
            show(identity, "-subject", "-nameopt", "RFC2253") == f"subject=CN={role}-1,OU={role}\n"
        )
    assert "P-256" in show(identity, "-text")


@pytest.mark.parametrize("name", ["Zürich, USZ/2", "-x", "n" * 128, "病" * 42, "a,OU=admin"])
def test_any_site_name_gets_a_certificate(ca, name):
    fields = show(ca.issue(name, "site"), "-subject", "-nameopt", "utf8,sep_multiline")
    assert fields.splitlines()[1:] == ["    OU=site", f"    CN={name}"]


def test_keys_are_private_and_are_never_replaced(ca):
    identity = ca.issue("north", "site")
    keys = [identity / "key.pem", ca.folder / "ca-key.pem"]
    before, serial = [key.read_bytes() for key in keys], show(identity, "-serial")
    assert_fails(["pki", "init", ca.folder], "exists already")
    ca.issue("north", "site", folder=identity, days=2)
    assert [key.read_bytes() for key in keys] == before
    assert [key.stat().st_mode & 0o777 for key in keys] == [0o600, 0o600]
    assert show(identity, "-serial") != serial
    assert "will not expire" in show(identity, "-checkend", 47 * 3600)
    assert "has expired" in verify(ca, identity, "-attime", str(int(time.time()) + 49 * 3600))
    assert verify(ca, identity, "-attime", str(int(time.time()) - 1800)) == ""
    put("not a key", keys[0])
    assert_fails(["pki", "request", identity, "--name=north", "--role=site"], "key.pem")
    assert keys[0].read_text() == "not a key"


def test_sign_takes_only_name_role_and_hosts_from_a_request(ca, tmp_path):
    wishes = ["basicConstraints=CA:TRUE", "subjectAltName=DNS:a.example,email:x@b.example"]
    flags = [word for wish in wishes for word in ("-addext", wish)]
    request_by_openssl(tmp_path, "-subj", "/O=Evil/OU=site/CN=north", *flags)
    printed = cli(*sign_words(ca, tmp_path))
    serial = show(tmp_path, "-serial").strip().removeprefix("serial=")
    assert f"site `north` (serial {serial}," in printed
    assert "Hosts: a.example\n" in printed
    text = show(tmp_path, "-text")
    assert "CA:FALSE" in text
    assert "Evil" not in text
    assert "b.example" not in text


@pytest.mark.parametrize(
    ("subject", "flags", "words"),
    [
        ("/OU=admin/CN=north", [], "is for admin `north`, not for site"),
        ("/OU=site/CN=south", [], "not for site `north`"),
        ("/OU=site/OU=admin/CN=north", [], "exactly one OU"),
        ("/CN=north", [], "exactly one OU"),
        ("/OU=site/CN=north/CN=south", [], "exactly one CN"),
        ("/OU=site/CN=no\x1brth", [], "control characters"),
        ("/OU=site/CN=north", ["-addext", "subjectAltName=DNS:*.example"], "wildcard"),
    ],
)
def test_sign_refuses_a_request_for_something_else(ca, tmp_path, subject, flags, words):
    request_by_openssl(tmp_path, "-subj", subject, *flags)
    assert_fails([*sign_words(ca, tmp_path), "--name", "north"], words)
    assert not (tmp_path / "cert.pem").exists()


def test_sign_refuses_a_weak_or_altered_request(ca, tmp_path):
    weak = ("-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:1024")
    request_by_openssl(tmp_path, "-subj", "/OU=site/CN=north", key=weak)
    assert_fails(sign_words(ca, tmp_path), "too weak")
    request_by_openssl(tmp_path, "-subj", "/OU=site/CN=north")
    first, *body, last = (tmp_path / "request.pem").read_text().splitlines()
    altered = base64.encodebytes(base64.b64decode("".join(body)).replace(b"north", b"south"))
    put(f"{first}\n{altered.decode()}{last}\n", tmp_path / "request.pem")
    assert_fails(sign_words(ca, tmp_path), "signature is wrong")


def test_sign_does_not_spoil_another_identity(ca):
    north, south = ca.issue("north", "site"), ca.issue("south", "site")
    assert_fails([*sign_words(ca, north), "--out", south], "not the request's key")
    assert "south" in show(south, "-subject")


def test_revoking_a_certificate_or_a_name(ca, tmp_path):
    first, second, other = (ca.issue(name, "analyst") for name in ("a", "a", "b"))
    revoke = ["pki", "revoke", "--ca", ca.folder]
    assert "Still valid: analyst `a`" in cli(*revoke, first / "cert.pem")
    assert ["revoked" in verify(ca, each) for each in (first, second)] == [True, False]
    cli(*revoke, "--name", "a")
    assert ["revoked" in verify(ca, each) for each in (first, second, other)] == [True, True, False]
    assert_fails(sign_words(ca, first, "analyst"), "has been revoked", "remove key.pem")
    assert_fails([*revoke, "--name", "c"], "no certificate for `c`")
    foreign = InsituCa(tmp_path / "foreign").issue("b", "analyst")
    assert_fails([*revoke, foreign / "cert.pem"], "not signed by this CA")
    assert_fails(revoke, "CERT or --name", code=2)


@pytest.mark.parametrize(
    ("held", "asked"), [("analyst", "admin"), ("admin", "site"), ("coordinator", "analyst")]
)
def test_a_person_shares_no_name_with_another_role(ca, tmp_path, held, asked):
    holder = ca.issue("x", held)
    cli("pki", "request", tmp_path, "--name=x", "--role", asked)
    assert_fails(sign_words(ca, tmp_path, asked), f"the name is taken: {held} `x`")
    assert not (tmp_path / "cert.pem").exists()
    ca.revoke(holder)
    assert "Another key" not in cli(*sign_words(ca, tmp_path, asked))


def test_sign_names_the_other_keys_of_a_name(ca, tmp_path):
    first = ca.issue("x", "analyst")
    assert "Another key" not in cli(*sign_words(ca, first, "analyst"))
    cli("pki", "request", tmp_path, "--name=x", "--role=analyst")
    serial = show(first, "-serial").strip().removeprefix("serial=")
    printed = cli(*sign_words(ca, tmp_path, "analyst"))
    assert f"Another key has this name too: analyst `x` (serial {serial}" in printed
    cli("pki", "request", tmp_path, "--name=x", "--role=admin")
    assert "Signed admin" in cli(*sign_words(ca, tmp_path, "admin"), "--allow-shared-name")


@pytest.mark.parametrize("lost", ["cert.pem", "request.pem"])
def test_a_renewal_keeps_its_hosts(ca, lost):
    own = ca.issue("north", "site", hosts=["a.example", "::1"])
    (own / lost).unlink()
    request = ["pki", "request", own, "--name=north", "--role=site"]
    assert "Kept the hosts: a.example, ::1\n" in cli(*request)
    cli(*sign_words(ca, own))
    assert verify(ca, own, "-verify_hostname", "a.example", "-verify_ip", "::1") == ""
    assert "Dropped the hosts: a.example\n" in cli(*request, "--host=::1")


def test_commands_at_once_lose_no_record(ca):
    with ThreadPoolExecutor(8) as pool:
        identities = list(pool.map(lambda i: ca.issue(f"a{i}", "analyst"), range(8)))
        assert len(json.loads((ca.folder / "issued.json").read_text())["certificates"]) == 8
        list(pool.map(ca.revoke, identities))
    assert all("revoked" in verify(ca, each) for each in identities)


@pytest.mark.parametrize("record", ["", '{"format_version": 2}'])
def test_a_record_that_cannot_be_read_is_left_alone(ca, record):
    identity = ca.issue("north", "site")
    put(record, ca.folder / "issued.json")
    assert_fails(sign_words(ca, identity), "issued.json is damaged, or is from a newer")
    assert (ca.folder / "issued.json").read_text() == record


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--name", "n" * 129], "1 to 128 bytes"),
        (["--name", "a\nb"], "control characters"),
        (["--name", "a", "--host", "a.example:7000"], "without a port"),
        (["--name", "a", "--host", "a,URI:b"], "not a host name"),
    ],
)
def test_a_bad_request_makes_nothing(tmp_path, flags, words):
    assert_fails(["pki", "request", tmp_path / "new", "--role", "site", *flags], words)
    assert not (tmp_path / "new").exists()
