"""A temporary folder that goes away however this process ends."""

import shutil
import subprocess
import tempfile


class ScratchFolder:
    """A shell removes the folder when its input ends, which it does even if Python is killed."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="insitu-")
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
