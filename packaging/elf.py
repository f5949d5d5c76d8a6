"""Reads what programs and libraries ask of the loader, and cuts their ties to the toolchain."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from elftools.elf.elffile import ELFFile

from project import PackagingError, run

# The host supplies these, and nothing else.
GLIBC = frozenset(
    "ld-linux-x86-64.so.2 libc.so.6 libdl.so.2 libm.so.6 libpthread.so.0 libresolv.so.2 "
    "librt.so.1 libutil.so.1".split()
)

_HOST_AUTHORITIES = b"/etc/ssl/certs/ca-certificates.crt"
# Where curl and OpenSSL look for public CAs, in the toolchain and on a host.
_TRUST_STORES = {
    b"/ssl/cacert.pem": _HOST_AUTHORITIES,
    b"/ssl/cert.pem": _HOST_AUTHORITIES,
    b"/ssl/certs": b"/etc/ssl/certs",
}
# Only root can make it.
_NOWHERE = b"/nonexistent"


def needed(file: Path) -> list[str]:
    with file.open("rb") as stream:
        dynamic = next(ELFFile(stream).iter_segments("PT_DYNAMIC"))
        return [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")]


def search_path(file: Path) -> list[str]:
    with file.open("rb") as stream:
        dynamic = next(ELFFile(stream).iter_segments("PT_DYNAMIC"))
        paths = [tag.rpath for tag in dynamic.iter_tags("DT_RPATH")]
        paths += [tag.runpath for tag in dynamic.iter_tags("DT_RUNPATH")]
    return [folder for path in paths for folder in path.split(":")]


def closure(files: Iterable[Path], folder: Path) -> dict[str, Path]:
    """By the name that the loader asks for, each library in `folder` that the files load."""
    found: dict[str, Path] = {}
    pending = list(files)
    while pending:
        file = pending.pop()
        for name in needed(file):
            if name in GLIBC or name in found:
                continue
            if not (folder / name).exists():
                raise PackagingError(f"{file.name} needs {name}, which is not in {folder}")
            found[name] = (folder / name).resolve()
            pending.append(found[name])
    return found


def least_glibc(files: Iterable[Path]) -> tuple[int, int]:
    """The oldest release of glibc that has every symbol the files use."""
    versions = set()
    for file in files:
        with file.open("rb") as stream:
            for section in ELFFile(stream).iter_sections("SHT_GNU_verneed"):
                for _, entries in section.iter_versions():
                    versions.update(entry.name for entry in entries)
    matches = (re.match(r"GLIBC_(\d+)\.(\d+)", version) for version in versions)
    return max((int(match[1]), int(match[2])) for match in matches if match)


def set_search_path(file: Path, folders: Iterable[str]) -> None:
    """As DT_RPATH, which a host's LD_LIBRARY_PATH cannot override as it does DT_RUNPATH."""
    patchelf = Path(sys.executable).with_name("patchelf")
    run(patchelf, "--force-rpath", "--set-rpath", ":".join(folders), file)


def forget_prefix(file: Path, prefix: Path) -> None:
    """Rewrites the toolchain's paths among the file's strings, each within its old length.

    OpenSSL and Kerberos would load settings and plug-ins from them, so whoever could make the
    builder's folder on a host could run code in a daemon.
    """
    old = os.fsencode(prefix)
    before = data = file.read_bytes()
    for suffix, path in _TRUST_STORES.items():
        whole = old + suffix + b"\0"
        data = data.replace(whole, (path + b"\0").ljust(len(whole), b"\0"))
    data = data.replace(old, _NOWHERE.ljust(len(old), b"/"))
    if len(data) != len(before):
        raise PackagingError(f"the toolchain's path, {prefix}, is too short to overwrite")
    if data != before:
        file.write_bytes(data)
