"""Dask distributed on loopback, as the pool's peer. scripts/bench installs it."""

import contextlib
import logging
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import dask
import dask.array
import distributed
import distributed.comm.inproc
import numpy as np
from threadpoolctl import threadpool_info

VERSION = dask.__version__
# By default Dask moves chunks between workers, and returns each temporary array to the system.
_TUNING = {
    "distributed.scheduler.work-stealing": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}

# Else Dask finds out the machine's address by connecting a socket to a public one.
distributed.comm.inproc.global_manager._ip = "127.0.0.1"


@contextlib.contextmanager
def start(workers: int) -> Iterator[distributed.Client]:
    with (
        tempfile.TemporaryDirectory() as folder,
        dask.config.set({"temporary-directory": folder, **_TUNING}),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        pools = [pool for pools in client.run(threadpool_info).values() for pool in pools]
        assert all(pool["num_threads"] == 1 for pool in pools if pool["user_api"] == "blas")
        yield client


def hold(client: distributed.Client, array: np.ndarray, chunk_counts: Iterable[int]) -> list[Any]:
    """For each count, a persisted array with an equal run of consecutive chunks at each worker.

    They load them from a file: what Dask scatters arrives unaligned, which slows NumPy down.
    """
    workers, held = sorted(client.scheduler_info()["workers"]), []
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, array)
        for count in chunk_counts:
            blocks = []
            for position, rows in enumerate(np.array_split(array, count)):
                worker = workers[position * len(workers) // count]
                chunk = client.submit(_load, file.name, count, position, workers=[worker])
                distributed.wait(chunk)
                blocks.append(dask.array.from_delayed(chunk, rows.shape, rows.dtype))
            held.append(dask.array.concatenate(blocks).persist())
        distributed.wait(held)
    return held


def _load(path: str, count: int, position: int) -> np.ndarray:
    return np.array(np.array_split(np.load(path, mmap_mode="r"), count)[position])
