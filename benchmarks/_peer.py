"""Runs a class of peers/ in the peers' environment, with a network that has only loopback."""

import argparse
import contextlib
import os
import pickle
import select
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from _timing import Contender

_FOLDER = Path(__file__).resolve().parent
# SystemDS's worker listens on all interfaces. All that a peer starts ends with it.
_ISOLATED = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc"
_CALL_SECONDS = 300


class Peer:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def call(self, method: str, *arguments: object) -> tuple[float, Any]:
        """The seconds that it took in the peer's process, and its result."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            if not select.select([self._process.stdout], [], [], _CALL_SECONDS)[0]:
                sys.exit(f"A peer's {method} has taken over {_CALL_SECONDS} s. Try fewer rows.")
            return pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            sys.exit("A peer has failed. It needs user namespaces, and SystemDS needs Java.")

    def doing(self, method: str, *arguments: object) -> Contender:
        return lambda: self.call(method, *arguments)


@contextlib.contextmanager
def start_peer(module: str, *arguments: object) -> Iterator[Peer]:
    """scripts/bench names the peers' Python. Without it, only NumPy's peer can run."""
    python = os.environ.get("INSITU_PEERS_PYTHON", sys.executable)
    with subprocess.Popen(
        [*_ISOLATED.split(), python, _FOLDER / "peers/serve.py", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": str(_FOLDER), "FLWR_TELEMETRY_ENABLED": "0"},
    ) as process:
        try:
            peer = Peer(process)
            peer.call("start", *arguments)
            yield peer
        finally:
            process.kill()


def add_alone_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
