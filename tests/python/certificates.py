"""CAs for tests, by `insitu pki` and by the openssl program."""

import base64
import datetime
import itertools
import shutil
import subprocess

import grpc

from cli_support import cli
from support import raw_channel

HEALTH = "/grpc.health.v1.Health/Check"
P256 = ("-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
RSA = ("-algorithm", "RSA")
LEAF = "subjectAltName=IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth\n"
AUTHORITY = "basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign,cRLSign\n"
_numbers = itertools.count()


def openssl(*words, cwd=None):
    result = subprocess.run(
        ["openssl", *map(str, words)], capture_output=True, text=True, cwd=cwd, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def in_days(days):
    return f"{datetime.datetime.now(datetime.UTC) + datetime.timedelta(days):%Y%m%d%H%M%SZ}"


def put(text, file):
    """Replaces a file in one step."""
    file.with_suffix(".new").write_text(text)
    file.with_suffix(".new").chmod(0o600)
    file.with_suffix(".new").rename(file)


def damaged(pem, part=None):
    """A list with one bit changed: in the bytes `part`, or else in its signature."""
    first, *body, last = pem.splitlines()
    der = bytearray(base64.b64decode("".join(body)))
    der[der.index(part) if part else -5] ^= 1
    return f"{first}\n{base64.encodebytes(der).decode()}{last}\n"


class OpenSslCa:
    """Signs with the openssl program, from a folder that has ca.pem and ca-key.pem."""

    def __init__(self, folder, parent=None):
        self.folder = folder
        self.root = parent.root if parent else folder / "ca.pem"
        self.chain = (folder / "ca.pem").read_text() + parent.chain if parent else ""

    @classmethod
    def make(cls, folder, parent=None, key=P256):
        folder.mkdir()
        openssl("genpkey", *key, "-out", folder / "ca-key.pem")
        signer = parent._signer() if parent else ("-key", folder / "ca-key.pem")
        _certify(folder / "ca-key.pem", f"/CN={folder.name}", AUTHORITY, signer, (-9, 9), "ca.pem")
        return cls(folder, parent)

    def issue(self, name, role, *, key=P256, days=(-1, 1), extensions=LEAF, subject=None):
        """An identity folder. Its certificate is valid between the two `days` from now."""
        folder = self.folder.parent / f"identity-{next(_numbers)}"
        folder.mkdir()
        openssl("genpkey", *key, "-out", folder / "key.pem")
        subject = subject or f"/O=Hospital/OU=Research/OU={role}/CN={name}"
        _certify(folder / "key.pem", subject, extensions, self._signer(), days, "cert.pem")
        put((folder / "cert.pem").read_text() + self.chain, folder / "cert.pem")
        shutil.copy(self.root, folder / "ca.pem")
        return folder

    def crl(self, *certificates, days=(-1, 1)):
        """The text of a list without a number, which revokes these files."""
        (self.folder / "index").write_text("")
        (self.folder / "ca.cnf").write_text(
            "[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256\n"
            "certificate=ca.pem\nprivate_key=ca-key.pem\n"
        )
        command = ("ca", "-config", "ca.cnf")
        for certificate in certificates:
            openssl(*command, "-revoke", certificate, cwd=self.folder)
        dates = ("-crl_lastupdate", in_days(days[0]), "-crl_nextupdate", in_days(days[1]))
        return openssl(*command, "-gencrl", *dates, cwd=self.folder)

    def _signer(self):
        return ("-CA", self.folder / "ca.pem", "-CAkey", self.folder / "ca-key.pem")


def _certify(key, subject, extensions, signer, days, name):
    request, settings = key.parent / "request.pem", key.parent / "extensions"
    settings.write_text(extensions)
    openssl("req", "-new", "-utf8", "-key", key, "-subj", subject, "-out", request)
    dates = ("-not_before", in_days(days[0]), "-not_after", in_days(days[1]))
    files = ("-in", request, "-extfile", settings, "-out", key.parent / name)
    openssl("x509", "-req", *signer, *dates, *files)


class InsituCa:
    def __init__(self, folder):
        self.folder = folder
        cli("pki", "init", folder)
        # For certificates that `insitu pki` would not make.
        self.by_openssl = OpenSslCa(folder)

    def issue(self, name, role, *, hosts=("127.0.0.1",), folder=None, days=365):
        folder = folder or self.folder.parent / f"identity-{next(_numbers)}"
        flags = [f"--host={host}" for host in hosts]
        cli("pki", "request", folder, f"--name={name}", "--role", role, *flags)
        request = folder / "request.pem"
        cli("pki", "sign", request, "--ca", self.folder, "--role", role, "--days", days)
        return folder

    def revoke(self, identity):
        """Returns the new list."""
        cli("pki", "revoke", "--ca", self.folder, identity / "cert.pem")
        return (self.folder / "crl.pem").read_text()


def health_on(channel):
    try:
        channel.unary_unary(HEALTH)(b"", timeout=60)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


def health(address, identity):
    """The status of a call on a new connection."""
    with raw_channel(address, identity) as channel:
        return health_on(channel)
