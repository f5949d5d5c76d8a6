"""A local cluster's throwaway CA, run through `insitu pki`."""

import itertools
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

from insitu._errors import Error
from insitu._programs import find_program
from insitu._source import located

# A name and a role.
Principal: TypeAlias = tuple[str, str]

_COMMAND_SECONDS = 120.0
_COMMANDS_AT_ONCE = 8
_PEOPLE = ("analyst", "admin")
_HOSTS = ("--host", "127.0.0.1", "--host", "localhost")


class Authority:
    """Thread-safe. Keeps its files in `scratch`, and makes its own key on first use."""

    def __init__(self, scratch: Path) -> None:
        self.folder = scratch / "ca"
        self._new_folders = (scratch / f"identity-{number}" for number in itertools.count(1))
        self._lock = threading.Lock()
        self._issued: dict[Principal, Path] = {}

    def issue(self, principals: Sequence[Principal]) -> list[Path]:
        """The identity folder of each, which is the same whenever it is asked for."""
        for name, role in principals:
            if not (isinstance(name, str) and name and isinstance(role, str) and role):
                message = f"a name and a role must be text, and not empty: {name!r}, {role!r}"
                raise Error(located(message), sites=[name] if role == "site" else [])
        with self._lock:
            if new := [each for each in dict.fromkeys(principals) if each not in self._issued]:
                self._make({each: next(self._new_folders) for each in new})
            return [self._issued[each] for each in principals]

    def _make(self, folders: dict[Principal, Path]) -> None:
        first: dict[Principal | None, list[str | Path]] = {}
        then: dict[Principal | None, list[str | Path]] = {}
        if not (self.folder / "ca.pem").exists():
            first[None] = ["init", self.folder]
        # A site may be called "analyst", but an admin may not share an analyst's name.
        daemons = {name for name, role in (*self._issued, *folders) if role not in _PEOPLE}
        for (name, role), folder in folders.items():
            first[name, role] = ["request", folder, f"--name={name}", f"--role={role}", *_HOSTS]
            then[name, role] = [
                "sign",
                folder / "request.pem",
                "--ca",
                self.folder,
                f"--role={role}",
                *(["--allow-shared-name"] if name in daemons else []),
            ]
        _run_all(first)
        _run_all(then)
        self._issued.update(folders)


def _run_all(commands: dict[Principal | None, list[str | Path]]) -> None:
    """Runs them at once. Each is for a principal, or for the CA itself."""
    program = find_program("insitu")
    with ThreadPoolExecutor(_COMMANDS_AT_ONCE) as pool:
        problems = list(pool.map(lambda words: _run([program, "pki", *words]), commands.values()))
    for principal, problem in zip(commands, problems, strict=True):
        if problem is None:
            continue
        name, role = principal or ("local", "CA")
        message = located(f"cannot make a certificate for the {role} {name!r}: {problem}")
        raise Error(message, sites=[name] if role == "site" else [])


def _run(command: list[str | Path]) -> str | None:
    """What went wrong, if anything."""
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as failure:
        return str(failure)
    if result.returncode == 0:
        return None
    return result.stderr.decode(errors="replace").strip() or f"exit status {result.returncode}"
