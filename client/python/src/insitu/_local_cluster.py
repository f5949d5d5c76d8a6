"""Turns the options of `local_cluster` into its daemons' configurations."""

import numbers
import os
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from insitu._cluster import LocalCluster
from insitu._errors import Error
from insitu._source import located


def local_cluster(
    sites: Mapping[str, Mapping[str, Any]],
    *,
    pool: int = 0,
    policy: Mapping[str, Any] | None = None,
    tls: bool | None = True,
    dial_out: bool = False,
    threads: int | None = None,
    cache_mb: int | None = None,
    model_timeout_seconds: float | None = None,
    model_memory_mb: int | None = None,
    pool_roots: Iterable[str | os.PathLike[str] | Mapping[str, Any]] | None = None,
    pool_memory_mb: int | None = None,
    pool_threshold_kb: int | None = None,
    gather_mb: int | None = None,
    gpu: bool | Mapping[str, Any] | None = None,
    status_port: int | None = None,
) -> LocalCluster:
    """Starts a coordinator, a worker for each site and a pool, and waits until all are online.

    Args:
        sites: By site and then by dataset name, the path of a file or folder, or the dataset's
            options as in a worker's configuration.
        pool: The number of pool workers, which are named "pool-0" and so on.
        policy: Every site's policy block; by default {"mode": "aggregate"}.
        tls: Mutual TLS with throwaway certificates. False is plain text, for tools without any.
        dial_out: The workers connect to the coordinator, and listen on nothing.
        threads: Each worker's threads; by default as many as the CPU limit allows.
        cache_mb: Each worker's budget for cached inputs.
        model_timeout_seconds: How long one call of a model may take, in any daemon.
        model_memory_mb: The memory of a process that runs models, in any daemon.
        pool_roots: The folders that the pool may read and write, or roots as in a worker's
            configuration. By default the current folder and the system's temporary folder.
        pool_memory_mb: Each pool worker's budget for partitions in memory.
        pool_threshold_kb: Movable arrays under this size are computed in the coordinator.
        gather_mb: The most movable data that the coordinator gathers for an op.
        gpu: Every daemon's `gpu` block, or True for its defaults.
        status_port: Serves the status page at this port of 127.0.0.1, to any user of the machine.
    """
    if not isinstance(pool, numbers.Integral) or pool < 0:
        raise Error(located(f"pool is a number of workers, not {pool!r}"))
    if not isinstance(sites, Mapping):
        raise Error(located("sites must be a dict: {site: {dataset: path}}"))
    if isinstance(gpu, Mapping):
        gpu = _with_absolute_file(gpu, "library")
    limits = _given(
        model_timeout_seconds=model_timeout_seconds, model_memory_mb=model_memory_mb, gpu=gpu
    )
    given = _given(policy=policy, threads=threads, cache_mb=cache_mb, **limits)
    block = _given(roots=_absolute_roots(pool_roots), memory_mb=pool_memory_mb)
    http = None if status_port is None else {"listen": f"127.0.0.1:{status_port}"}
    return LocalCluster(
        {
            name: {"name": name, "datasets": _with_absolute_paths(name, datasets), **given}
            for name, datasets in sites.items()
        },
        {**limits, **_given(pool_threshold_kb=pool_threshold_kb, gather_mb=gather_mb, http=http)},
        tls=tls is None or bool(tls),
        dial_out=dial_out,
        pool=int(pool),
        pool_config={**_given(threads=threads, **limits), "pool": block},
    )


def _given(**options: object) -> dict[str, object]:
    return {key: value for key, value in options.items() if value is not None}


def _with_absolute_file(options: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(options.get(key), str | os.PathLike):
        return dict(options)
    return {**options, key: os.path.abspath(os.path.expanduser(options[key]))}


def _with_absolute_paths(site: object, datasets: object) -> dict[str, object]:
    """A worker reads paths as relative to its configuration, which is in a temporary folder."""
    if not isinstance(site, str):
        raise Error(located(f"a site's name is a str, not {site!r}"))
    if not isinstance(datasets, Mapping):
        raise Error(located(f"site {site} must be a dict: {{dataset: path}}"), sites=[site])
    resolved: dict[str, object] = {}
    for name, source in datasets.items():
        options = dict(source) if isinstance(source, Mapping) else {"path": source}
        path = options.get("path")
        if not isinstance(path, str | os.PathLike):
            raise Error(located(f"dataset {name} of site {site} needs a path"), sites=[site])
        if isinstance(codes := options.get("codes"), Mapping):
            options["codes"] = {column: _plain_codes(each) for column, each in codes.items()}
        resolved[name] = {**options, "path": os.path.join(os.getcwd(), os.path.expanduser(path))}
    return resolved


def _plain_codes(codes: object) -> object:
    """JSON takes no NumPy scalar for a key, and a NaN would arrive as a word."""
    if not isinstance(codes, Mapping):
        return codes
    return {
        code.item() if isinstance(code, np.generic) else code: (
            None if isinstance(meaning, float | np.floating) and np.isnan(meaning) else meaning
        )
        for code, meaning in codes.items()
    }


def _absolute_roots(roots: object) -> list[dict[str, Any]]:
    if roots is None:
        roots = dict.fromkeys([os.getcwd(), tempfile.gettempdir()]).keys()
    if isinstance(roots, str | Mapping) or not isinstance(roots, Iterable):
        roots = [roots]
    resolved = []
    for root in roots:
        options = dict(root) if isinstance(root, Mapping) else {"path": root, "write": True}
        path = options.get("path")
        if not isinstance(path, str | os.PathLike):
            raise Error(located(f"a pool root is a path, or a dict with a path, not {root!r}"))
        is_url = "://" in os.fsdecode(path)
        resolved.append(_with_absolute_file(options, "ca_file" if is_url else "path"))
    return resolved
