"""Dask distributed, with two worker processes of one thread that hold the arrays."""

import logging
from typing import Any

import dask
import dask.array
import distributed
import distributed.comm.inproc
import numpy as np
from threadpoolctl import threadpool_info

import _programs

WORKERS = 2
# By default Dask moves chunks between workers, and returns each temporary array to the system.
_TUNING = {
    "distributed.scheduler.work-stealing": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}

# Else Dask finds out the machine's address by connecting a socket to a public one.
distributed.comm.inproc.global_manager._ip = "127.0.0.1"


class Peer:
    def start(self, files: dict[str, str], chunk_counts: list[int], folder: str) -> None:
        dask.config.set({"temporary-directory": folder, **_TUNING})
        cluster = distributed.LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        self._client = distributed.Client(cluster)
        pools = [pool for pools in self._client.run(threadpool_info).values() for pool in pools]
        assert all(pool["num_threads"] == 1 for pool in pools if pool["user_api"] == "blas")
        self._held = {n: [self._hold(files[name], n) for name in "Xy"] for n in chunk_counts}

    def run(self, program: str, w: np.ndarray, chunks: int) -> np.ndarray:
        X, y = (array for array, _ in self._held[chunks])
        return getattr(_programs, program)(X, y, w).compute()

    def run_as_futures(self, program: str, w: np.ndarray) -> np.ndarray:
        """One task for each worker, for a program that is a sum over rows."""
        X, y = (chunks for _, chunks in self._held[WORKERS])
        parts = self._client.map(getattr(_programs, program), X, y, w=w, pure=False)
        return sum(self._client.gather(parts))

    def _hold(self, path: str, count: int) -> tuple[Any, list[distributed.Future]]:
        """A persisted array with an equal run of consecutive chunks at each worker, and those.

        They load them from the file: what Dask scatters arrives unaligned, which slows NumPy down.
        """
        workers = sorted(self._client.scheduler_info()["workers"])
        chunks, blocks = [], []
        for position, rows in enumerate(np.array_split(np.load(path, mmap_mode="r"), count)):
            worker = workers[position * len(workers) // count]
            chunks.append(self._client.submit(_load, path, count, position, workers=[worker]))
            distributed.wait(chunks[-1])
            blocks.append(dask.array.from_delayed(chunks[-1], rows.shape, rows.dtype))
        array = dask.array.concatenate(blocks).persist()
        distributed.wait(array)
        return array, chunks


def _load(path: str, count: int, position: int) -> np.ndarray:
    return np.array(np.array_split(np.load(path, mmap_mode="r"), count)[position])
