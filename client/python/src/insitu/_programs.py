"""Where insitu's programs are, and the environment in which the SDK starts them."""

import importlib.metadata
import importlib.util
import os
import shutil

from insitu._errors import UnavailableError
from insitu._source import located

# A daemon lets these override its configuration file.
_SETTINGS = ("INSITU_WORKER__", "INSITU_COORDINATOR__")


class ProgramError(Exception):
    """Why there is no program to run."""


def locate(program: str, remedy: str) -> str:
    """The absolute path of the program itself: the daemons' wheel's, or else the one on PATH.

    `remedy` is another way than the wheel to provide a missing program.
    """
    path = _in_wheel(program) or shutil.which(program)
    if path is None:
        raise ProgramError(
            f"{program} is not on PATH, and this Python has no insitu-daemons; install that "
            f"wheel, or {remedy}"
        )
    return os.path.abspath(path)


def find_program(program: str) -> str:
    """`locate`, for a call that the user made in this process."""
    try:
        return locate(program, "put the archive's bin on PATH. In a checkout, use scripts/env")
    except ProgramError as failure:
        raise UnavailableError(located(str(failure))) from None


def daemon_environment() -> dict[str, str]:
    """Ours, less the variables with which a daemon would depart from what the SDK configured."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
    # The daemons never use OpenBLAS's threads, which would spin on every core as it loads.
    return kept | {"OPENBLAS_NUM_THREADS": "1"}


def _in_wheel(program: str) -> str | None:
    spec = importlib.util.find_spec("insitu_daemons")
    if spec is None or spec.origin is None:
        return None
    path = shutil.which(os.path.join(os.path.dirname(spec.origin), "bin", program))
    ours, theirs = _version("insitu"), _version("insitu-daemons")
    if path and ours and theirs and ours != theirs:
        raise ProgramError(
            f"the SDK has version {ours}, and the wheel insitu-daemons {theirs}; install the same "
            "version of both"
        )
    return path


def _version(distribution: str) -> str | None:
    """None for a copy that no installer put there."""
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
