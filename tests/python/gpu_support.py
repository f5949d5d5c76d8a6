"""The back ends that GPU tests run on: CUDA, and one whose device is the host."""

import functools
import subprocess
from pathlib import Path

import pytest

from insitu._programs import find_program

BACKENDS = ["host", "cuda"]


def build_folder():
    return Path(find_program("insitu-worker")).resolve().parents[1]


@functools.cache
def why_no_cuda():
    if not (build_folder() / "lib/libinsitu_cuda.so").exists():
        return "the CUDA back end is not built"
    try:
        listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, check=False)
    except FileNotFoundError:
        return "there is no GPU"
    return None if listing.returncode == 0 else "there is no GPU"


def gpu_block(backend, **keys):
    """A daemon's `gpu` block. Skips the test if the back end cannot run here."""
    if backend == "cuda":
        if reason := why_no_cuda():
            pytest.skip(reason)
        return {"memory_mb": 1024, **keys}
    library = build_folder() / "tests/libinsitu_host_device.so"
    if not library.exists():
        pytest.skip("the target insitu_host_device is not built; scripts/test builds it")
    return {"library": library, **keys}


def ops_on_gpu(run, worker=None):
    return {ran.op for ran in run.gpu if worker is None or worker in ran.workers}
