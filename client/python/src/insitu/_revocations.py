"""Whom revocation lists name, which the ssl module does not tell. It checks the signatures.

Damaged input raises ValueError.
"""

import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cryptography import x509

_LIST_BLOCK = re.compile(rb"-----BEGIN X509 CRL-----[^-]*-----END X509 CRL-----")
# What the library raises for damage, beside ValueError.
_DAMAGE = (
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
    KeyError,
    TypeError,
)


class Signer(NamedTuple):
    name: x509.Name
    key_id: bytes | None
    """Tells apart CAs of one name. Not every tool writes it."""

    def resembles(self, other: "Signer") -> bool:
        return self.name == other.name or (self.key_id is not None and self.key_id == other.key_id)

    def matches(self, other: "Signer") -> bool:
        return self.name == other.name and (
            self.key_id == other.key_id or self.key_id is None or other.key_id is None
        )


class Certificate(NamedTuple):
    serial: int
    issuer: Signer


class RevocationList(NamedTuple):
    issuer: Signer
    serials: frozenset[int]

    def revokes(self, certificate: Certificate) -> bool:
        return certificate.serial in self.serials and self.issuer.matches(certificate.issuer)

    def is_misattributed(self, signers: Sequence[Signer]) -> bool:
        """Whether it has the name or the key identifier of one of them, but not both."""
        issuer = self.issuer
        return any(map(issuer.resembles, signers)) and not any(map(issuer.matches, signers))


def merged(lists: Iterable[RevocationList]) -> list[RevocationList]:
    """One list for each issuer, with all that any of its lists revokes."""
    serials: dict[Signer, frozenset[int]] = {}
    for each in lists:
        serials[each.issuer] = each.serials.union(serials.get(each.issuer, ()))
    return [RevocationList(*pair) for pair in serials.items()]


def read_certificates(pem: bytes) -> list[Certificate]:
    with _reading():
        return [
            Certificate(each.serial_number, _issuer(each))
            for each in x509.load_pem_x509_certificates(pem)
        ]


def read_authorities(roots: bytes, chain: bytes) -> list[Signer]:
    """The CAs of ca.pem, and those that follow a member's own certificate in cert.pem."""
    load = x509.load_pem_x509_certificates
    with _reading():
        return [_subject(each) for each in (*load(roots), *load(chain)[1:])]


def read_lists(pem: bytes) -> list[RevocationList]:
    with _reading():
        return [
            RevocationList(_issuer(each), frozenset(entry.serial_number for entry in each))
            for each in map(x509.load_pem_x509_crl, _LIST_BLOCK.findall(pem))
        ]


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    # The library warns of what OpenSSL accepts, such as a name of over 64 bytes.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        except _DAMAGE as damage:
            raise ValueError(damage) from None


def _issuer(signed: x509.Certificate | x509.CertificateRevocationList) -> Signer:
    try:
        extension = signed.extensions.get_extension_for_class(x509.AuthorityKeyIdentifier)
    except x509.ExtensionNotFound:
        return Signer(signed.issuer, None)
    return Signer(signed.issuer, extension.value.key_identifier)


def _subject(certificate: x509.Certificate) -> Signer:
    try:
        extension = certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier)
    except x509.ExtensionNotFound:
        return Signer(certificate.subject, None)
    return Signer(certificate.subject, extension.value.digest)
