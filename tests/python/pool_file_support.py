"""What the tests of the pool's local files and of S3 share."""

import contextlib
import signal
import threading

import pytest

import insitu
from support import wait_until


@contextlib.contextmanager
def data_error(*words):
    with pytest.raises(insitu.DataError) as caught:
        yield
    for word in words:
        assert str(word) in str(caught.value)


def interrupt_a_write(session, path, has_begun):
    """Starts a write of 64 GB, and presses Ctrl-C once `has_begun()`."""

    def press():
        try:
            wait_until(has_begun)
        finally:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    presser = threading.Thread(target=press)
    presser.start()
    with pytest.raises(KeyboardInterrupt):
        session.random((10**9, 8), seed=1).write_parquet(path)
    presser.join()
