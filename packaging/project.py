"""What the packaging scripts know of the checkout, and how they fail."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
SDK = ROOT / "client/python"
METADATA = tomllib.loads((SDK / "pyproject.toml").read_text())["project"]
VERSION: str = METADATA["version"]
# The date of every packed file. With the variable, one build always gives the same bytes.
TIMESTAMP = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())


class PackagingError(Exception):
    """Its text is for the user."""


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """The command's output."""
    result = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        words = " ".join(map(str, command))
        raise PackagingError(f"{words} failed:\n{result.stdout}{result.stderr}".strip())
    return result.stdout


def files_in(folder: Path) -> list[Path]:
    """Files and links, relative to the folder and in order."""
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder) for path in found)


def check_writable(folder: Path) -> None:
    """Fails unless the folder can be written to, or made."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise PackagingError(f"{nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PackagingError(f"{nearest} is not writable")


@contextlib.contextmanager
def workspace() -> Iterator[Path]:
    """An empty folder. Meanwhile no script changes the build, or has the folder."""
    folder = BUILD / "package"
    with open(BUILD / "build.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def run_main(main: Callable[[], None]) -> None:
    # What is installed is for every user to read.
    os.umask(0o022)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        main()
    except (PackagingError, OSError) as failure:
        sys.exit(f"insitu: {failure}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
