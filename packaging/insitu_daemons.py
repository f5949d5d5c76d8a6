"""insitu's programs, as commands of a Python environment. The SDK runs those in bin/ directly."""

import os
import signal
import sys
from typing import NoReturn


def insitu() -> NoReturn:
    _become("insitu")


def worker() -> NoReturn:
    _become("insitu-worker")


def coordinator() -> NoReturn:
    _become("insitu-coordinator")


def _become(program: str) -> NoReturn:
    """The process stays the same, as signals and --exit-with-parent need."""
    path = os.path.join(os.path.dirname(__file__), "bin", program)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(path, [path, *sys.argv[1:]])
    except OSError as failure:
        sys.exit(f"{program}: cannot run {path}: {failure.strerror}")
