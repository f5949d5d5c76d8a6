"""Mutual TLS for a gRPC channel.

Python's gRPC checks no role, TLS version or revocation list, and cannot say why a handshake
failed. So the standard library makes the first handshake, and gRPC then trusts nothing but the
certificate that passed it.
"""

import codecs
import os
import socket
import ssl
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import grpc

from insitu._addresses import Address
from insitu._revocations import (
    RevocationList,
    merged,
    read_authorities,
    read_certificates,
    read_lists,
)

_KEY, _CERTIFICATE, _AUTHORITY, _REVOCATIONS = "key.pem", "cert.pem", "ca.pem", "crl.pem"

# An HTTP/2 client's first words, with empty settings.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])

_ROLES = ("site", "pool", "coordinator", "analyst", "admin")
_SYNONYMS = {"localhost": "127.0.0.1", "127.0.0.1": "localhost"}
# OpenSSL's X509_V_FLAG_NO_CHECK_TIME, for which the ssl module has no name.
_NO_CHECK_TIME = 0x200000

# By OpenSSL's X509_V_ERR_ number, what is wrong with a certificate.
_FOREIGN = "was not issued by the CA in {folder}/ca.pem"
_NO_LIST, _LIST_DAMAGED, _REVOKED = 3, 8, 23
_LIST_OUT_OF_DATE = (11, 12)
_OTHER_HOST = (62, 64)
_FAULTS = {
    **dict.fromkeys((2, 7, 18, 19, 20, 21), _FOREIGN),
    _LIST_DAMAGED: "cannot be checked: its CA's list in {folder}/crl.pem has a wrong signature",
    9: "is not valid yet; check this machine's clock",
    10: "has expired, or this machine's clock is wrong",
    _REVOKED: "has been revoked",
    **dict.fromkeys(_OTHER_HOST, "is not for the host {host}"),
}


class TlsError(Exception):
    """The cause in plain words, for the channel to report."""


class NoAnswerError(TlsError):
    """Nobody was there to shake hands, so it says nothing of either certificate."""


class ServerCertificate(NamedTuple):
    der: bytes
    expires: float
    """In seconds since the epoch."""
    host: str
    """The name under which it passed."""


def stamp(folder: Path) -> list[object]:
    """Differs once a file of the identity has changed."""
    stamps: list[object] = []
    for name in (_KEY, _CERTIFICATE, _AUTHORITY, _REVOCATIONS):
        try:
            status = (folder / name).stat()
            stamps.append((status.st_ino, status.st_size, status.st_ctime_ns))
        except (OSError, ValueError):
            stamps.append(None)
    return stamps


class Identity:
    """An identity folder as it was when read. Raises TlsError.

    What `former` knew to be revoked stays so, whatever has become of the file.
    """

    def __init__(self, folder: Path, former: "Identity | None" = None) -> None:
        self._folder = folder
        self._key, self._chain = self._read(_KEY), self._read(_CERTIFICATE)
        self._client = self._context(ssl.PROTOCOL_TLS_CLIENT)
        self._timeless_client = self._context(ssl.PROTOCOL_TLS_CLIENT)
        self._timeless_client.verify_flags |= _NO_CHECK_TIME
        self._listless_client = self._context(ssl.PROTOCOL_TLS_CLIENT, revocations=False)
        self._server = self._context(ssl.PROTOCOL_TLS_SERVER, revocations=False)
        self._lists: list[RevocationList] = merged(
            [*(former._lists if former else ()), *self._read_lists()]
        )

    def handshake(
        self, address: Address, roles: Collection[str], seconds: float
    ) -> ServerCertificate:
        """Checks that the daemon has one of `roles`, and that each side accepts the other."""
        try:
            try:
                return self._verify(address, address.host, roles, seconds)
            except ssl.SSLCertVerificationError as failure:
                if failure.verify_code not in _OTHER_HOST or address.host not in _SYNONYMS:
                    raise
            return self._verify(address, _SYNONYMS[address.host], roles, seconds)
        except ssl.SSLCertVerificationError as failure:
            raise TlsError(f"its certificate {self._fault(failure, address.host)}") from None
        except TimeoutError:
            raise NoAnswerError("it did not finish the TLS handshake in time") from None
        except (OSError, ValueError) as failure:
            was_cut = isinstance(failure, ConnectionError | ssl.SSLEOFError)
            raise (NoAnswerError if was_cut else TlsError)(
                f"it does not speak TLS 1.3 ({_reason(failure)}); a daemon with "
                "`plaintext: true` is reached without an identity"
            ) from None

    def credentials(self, server: ServerCertificate) -> grpc.ChannelCredentials:
        pinned = ssl.DER_cert_to_PEM_cert(server.der).encode()
        return grpc.ssl_channel_credentials(pinned, self._key, self._chain)

    def _verify(
        self, address: Address, host: str, roles: Collection[str], seconds: float
    ) -> ServerCertificate:
        def handshake(context: ssl.SSLContext) -> ServerCertificate:
            with (
                _dial(address, seconds) as plain,
                context.wrap_socket(plain, server_hostname=host) as secure,
            ):
                der, fields = secure.getpeercert(binary_form=True), secure.getpeercert()
                assert der is not None
                assert fields is not None
                self._check_not_revoked(secure)
                _check_role(fields, roles)
                self._check_accepted(secure)
            return ServerCertificate(der, ssl.cert_time_to_seconds(str(fields["notAfter"])), host)

        try:
            return handshake(self._client)
        except ssl.SSLCertVerificationError as failure:
            if failure.verify_code not in (_NO_LIST, *_LIST_OUT_OF_DATE):
                raise
            is_overdue = failure.verify_code != _NO_LIST
        # As at a daemon, a list that is missing or overdue refuses only whom it names.
        server = handshake(self._listless_client)
        try:
            # For the signatures. OpenSSL can only overlook a list's dates with the certificate's.
            if is_overdue and handshake(self._timeless_client) != server:
                raise TlsError("its certificate changed between two handshakes")
        except ssl.SSLCertVerificationError as failure:
            if failure.verify_code != _NO_LIST:
                raise
        return server

    def _check_not_revoked(self, secure: Any) -> None:
        # The socket itself has this method only from Python 3.13.
        pem = "".join(each.public_bytes() for each in secure._sslobj.get_verified_chain())
        try:
            chain = read_certificates(pem.encode()) if self._lists else []
        except ValueError:
            raise TlsError("its certificate is not in DER form") from None
        if any(each.revokes(certificate) for each in self._lists for certificate in chain):
            raise TlsError(f"its certificate {_FAULTS[_REVOKED]}")

    def _read_lists(self) -> list[RevocationList]:
        """The signature of another CA's list is checked only with a certificate from that CA."""
        path = self._folder / _REVOCATIONS
        if not os.path.lexists(path):
            return []
        damaged = TlsError(
            f"{path} has a list that is damaged, or is from another CA of the same name. Copy it "
            f"again, or remove it if its CA has left {_AUTHORITY}"
        )
        try:
            lists = read_lists(self._read(_REVOCATIONS))
            known = read_authorities(self._read(_AUTHORITY), self._chain)
        except ValueError:
            raise damaged from None
        if any(each.is_misattributed(known) for each in lists):
            raise damaged
        checking = self._context(ssl.PROTOCOL_TLS_SERVER)
        checking.verify_flags |= _NO_CHECK_TIME
        failure = self._show_own_certificate(checking)
        if failure and failure.verify_code == _LIST_DAMAGED:
            raise damaged
        return lists

    def _read(self, name: str) -> bytes:
        try:
            return (self._folder / name).read_bytes().replace(codecs.BOM_UTF8, b"")
        except (OSError, ValueError) as failure:
            raise TlsError(f"cannot read {self._folder / name}: {_reason(failure)}") from None

    def _context(self, protocol: Any, *, revocations: bool = True) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.verify_mode = ssl.CERT_REQUIRED
        context.hostname_checks_common_name = False
        context.set_alpn_protocols(["h2"])
        self._trust(context, _AUTHORITY, "x509")
        if revocations and os.path.lexists(self._folder / _REVOCATIONS):
            self._trust(context, _REVOCATIONS, "crl")
            # One list cannot speak for a chain of CAs.
            is_alone = context.cert_store_stats()["crl"] == 1
            context.verify_flags |= (
                ssl.VERIFY_CRL_CHECK_LEAF if is_alone else ssl.VERIFY_CRL_CHECK_CHAIN
            )
        try:
            context.load_cert_chain(self._folder / _CERTIFICATE, self._folder / _KEY, self._locked)
        except OSError as failure:
            raise TlsError(
                f"{self._folder} does not hold a certificate in {_CERTIFICATE} and its key in "
                f"{_KEY}: {_reason(failure)}"
            ) from None
        return context

    def _trust(self, context: ssl.SSLContext, name: str, kind: str) -> None:
        path = self._folder / name
        try:
            context.load_verify_locations(path)
        except OSError as failure:
            raise TlsError(f"cannot read {path}: {_reason(failure)}") from None
        if not context.cert_store_stats()[kind]:
            raise TlsError(f"{path} holds no {'revocation list' if kind == 'crl' else 'CA'}")

    def _locked(self) -> NoReturn:
        raise TlsError(f"{self._folder / _KEY} must not have a passphrase")

    def _check_accepted(self, secure: ssl.SSLSocket) -> None:
        """In TLS 1.3 a server judges the client only after the client's handshake has ended."""
        try:
            secure.sendall(_GREETING)
            if secure.recv(1):
                return
        except TimeoutError:
            raise
        except OSError:
            pass
        fault = self._own_fault() or "may be from a CA that the daemon does not trust"
        raise TlsError(f"it refused the certificate in {self._folder}, which {fault}")

    def _own_fault(self) -> str | None:
        """What a server with the same CA would hold against this identity."""
        failure = self._show_own_certificate(self._server)
        return self._fault(failure, "") if failure else None

    def _show_own_certificate(self, judge: ssl.SSLContext) -> ssl.SSLCertVerificationError | None:
        upstream, downstream = ssl.MemoryBIO(), ssl.MemoryBIO()
        trusting = self._context(ssl.PROTOCOL_TLS_CLIENT, revocations=False)
        trusting.check_hostname = False
        trusting.verify_mode = ssl.CERT_NONE
        client = trusting.wrap_bio(downstream, upstream)
        server = judge.wrap_bio(upstream, downstream, True)
        for side in (client, server, client, server):
            try:
                side.do_handshake()
            except ssl.SSLCertVerificationError as failure:
                return failure
            except ssl.SSLError:
                continue
        return None

    def _fault(self, failure: ssl.SSLCertVerificationError, host: str) -> str:
        if failure.verify_code not in _FAULTS:
            return f"is not valid: {failure.verify_message}"
        return _FAULTS[failure.verify_code].format(folder=self._folder, host=host)


def _dial(address: Address, seconds: float) -> socket.socket:
    try:
        return socket.create_connection(address, seconds)
    except (socket.gaierror, ValueError):
        raise NoAnswerError(f"the name {address.host} does not resolve") from None
    except ConnectionRefusedError:
        raise NoAnswerError("nothing listens on that port") from None
    except OSError as failure:
        raise NoAnswerError(_reason(failure)) from None


def _check_role(fields: dict[str, Any], roles: Collection[str]) -> None:
    subject = [pair for names in fields["subject"] for pair in names]
    # Another CA tool may add units that are no role.
    found = [value for key, value in subject if key == "organizationalUnitName" and value in _ROLES]
    if len(found) != 1 or found[0] not in roles:
        raise TlsError(
            f"its certificate has the role {', '.join(map(repr, found)) or 'of nobody'}, not "
            f"{' or '.join(map(repr, roles))}; is that the address of another daemon?"
        )


def _reason(failure: Exception) -> str:
    if isinstance(failure, ssl.SSLError):
        return (failure.reason or "not in PEM form").replace("_", " ").lower()
    return str(getattr(failure, "strerror", None) or failure).lower()
