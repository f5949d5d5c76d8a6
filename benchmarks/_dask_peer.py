"""Dask distributed on loopback, as the pool's peer. scripts/bench installs it."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any

import dask
import dask.array
import distributed
import distributed.comm.inproc
import numpy as np
from threadpoolctl import threadpool_info

VERSION = dask.__version__

# Else Dask finds out the machine's address by connecting a socket to a public one.
distributed.comm.inproc.global_manager._ip = "127.0.0.1"


@contextlib.contextmanager
def start(workers: int) -> Iterator[distributed.Client]:
    with (
        tempfile.TemporaryDirectory() as folder,
        dask.config.set({"temporary-directory": folder}),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        pools = [pool for pools in client.run(threadpool_info).values() for pool in pools]
        assert all(pool["num_threads"] == 1 for pool in pools if pool["user_api"] == "blas")
        yield client


def hold(client: distributed.Client, array: np.ndarray, chunks: int) -> Any:
    """Persisted, with an equal run of consecutive chunks at each worker."""
    workers, blocks = sorted(client.scheduler_info()["workers"]), []
    for position, rows in enumerate(np.array_split(array, chunks)):
        worker = workers[position * len(workers) // chunks]
        held = client.scatter(rows, workers=[worker], hash=False)
        blocks.append(dask.array.from_delayed(held, rows.shape, rows.dtype))
    persisted = dask.array.concatenate(blocks).persist()
    distributed.wait(persisted)
    return persisted
