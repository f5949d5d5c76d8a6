"""A temporary folder that goes away however this process ends."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path


class ScratchFolder:
    """A shell removes the folder when its input ends, which it does even if Python is killed."""

    def __init__(self, outside: Sequence[str] = ()) -> None:
        """It is in none of the folders `outside`, if there is another usual place for it."""
        self.path = tempfile.mkdtemp(prefix="insitu-", dir=_parent_outside(outside))
        try:
            self._remover = subprocess.Popen(
                ["/bin/sh", "-c", 'read -r line; command -p rm -rf -- "$0"', self.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except BaseException:
            shutil.rmtree(self.path)
            raise

    def close(self) -> None:
        # A forked child may hold the pipe open, so its end cannot be waited for.
        shutil.rmtree(self.path, ignore_errors=True)
        self._remover.kill()
        self._remover.wait()
        if self._remover.stdin is not None:
            self._remover.stdin.close()


def _parent_outside(folders: Sequence[str]) -> str | None:
    avoided = [os.path.realpath(folder) for folder in folders]
    for parent in (tempfile.gettempdir(), "/var/tmp", os.path.expanduser("~/.cache"), "/tmp"):
        is_inside = any(Path(os.path.realpath(parent)).is_relative_to(each) for each in avoided)
        if not is_inside and os.access(parent, os.W_OK | os.X_OK):
            return parent
    return None
