"""A local cluster's throwaway CA, kept by the `insitu` program."""

import itertools
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from insitu._errors import Error
from insitu._programs import find_program
from insitu._source import located

# A name and a role.
Principal: TypeAlias = tuple[str, str]

_COMMAND_SECONDS = 120.0
_PEOPLE = ("analyst", "admin")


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
            if "\0" in name + role:
                raise _failure((name, role), "it has a NUL character")
        with self._lock:
            if new := [each for each in dict.fromkeys(principals) if each not in self._issued]:
                self._make({each: next(self._new_folders) for each in new})
            return [self._issued[each] for each in principals]

    def _make(self, folders: dict[Principal, Path]) -> None:
        # A site may be called "analyst", but an admin may not share an analyst's name.
        daemons = {name for name, role in (*self._issued, *folders) if role not in _PEOPLE}
        words = []
        for (name, role), folder in folders.items():
            # A lone surrogate becomes bytes that the program refuses as not UTF-8.
            texts = [text.encode(errors="surrogatepass") for text in (name, role)]
            words += [*texts, b"shared" if name in daemons else b"own", bytes(folder)]
        steps_done, problem = _make_identities(self.folder, words)
        steps = [("local", "CA"), *folders]
        self._issued.update({each: folders[each] for each in steps[1:steps_done]})
        if steps_done < len(steps):
            raise _failure(steps[steps_done], problem)


def _failure(principal: Principal, problem: str) -> Error:
    name, role = principal
    message = located(f"cannot make a certificate for the {role} {name!r}: {problem}")
    return Error(message, sites=[name] if role == "site" else [])


def _make_identities(authority: Path, words: Sequence[bytes]) -> tuple[int, str]:
    """How many of the CA and the identities are there, and why the next one is not."""
    try:
        result = subprocess.run(
            [find_program("insitu"), "local-identities", authority],
            input=b"".join(word + b"\0" for word in words),
            capture_output=True,
            timeout=_COMMAND_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as failure:
        return 0, str(failure)
    problem = result.stderr.decode(errors="replace").strip() or f"exit status {result.returncode}"
    return result.stdout.count(b"\n"), problem
