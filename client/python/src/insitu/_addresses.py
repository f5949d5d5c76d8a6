"""Daemons' addresses, and which identity a connection to one uses."""

import ipaddress
import os
from pathlib import Path
from typing import NamedTuple, TypeAlias

from insitu._errors import Error, UnavailableError
from insitu._source import located

Folder: TypeAlias = str | os.PathLike[str]

_MAX_PORT = 65535

# By port, the analyst's identity for each daemon of this process's local clusters. None stands
# for plain text.
local_identities: dict[int, Path | None] = {}


class Address(NamedTuple):
    host: str
    """Without the brackets of an IPv6 address."""
    port: int

    @staticmethod
    def parse(text: str) -> "Address":
        host, _, port = str(text).rpartition(":")
        if not (host and port.isascii() and port.isdigit() and int(port) <= _MAX_PORT):
            raise UnavailableError(
                located(f"cannot connect to {text!r}: write HOST:PORT, such as 127.0.0.1:PORT")
            )
        return Address(host.removeprefix("[").removesuffix("]"), int(port))

    def is_loopback(self) -> bool:
        try:
            return self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def choose_identity(address: Address, given: Folder | None) -> Path | None:
    """The given folder, else a local cluster's own, else INSITU_IDENTITY's. None is plain text."""
    if given is not None:
        if not isinstance(given, str | os.PathLike) or not os.fspath(given):
            raise Error(located(f"identity must be the path of a folder, not {given!r}"))
    elif address.host in ("127.0.0.1", "localhost") and address.port in local_identities:
        return local_identities.get(address.port)
    folder = given or os.environ.get("INSITU_IDENTITY")
    return Path(os.path.expanduser(folder)).absolute() if folder else None
