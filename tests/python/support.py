"""Helpers that several test modules share."""

import contextlib
import inspect
import os
import socket
import subprocess
import sys
import time
import warnings
from pathlib import Path

import grpc
import numpy as np
import onnx
import pytest

import insitu
from insitu import _graph, _instructions, _source

ROOT = Path(__file__).resolve().parents[2]
PUBLIC = {"mode": "public"}
# What NumPy raises for a call that insitu must refuse too.
NUMPY_ERRORS = (TypeError, ValueError, OverflowError, IndexError, np.linalg.LinAlgError)


def run_python(*arguments, cwd=None):
    command = [sys.executable, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def write_sites(folder, dataset, frames, suffix=".csv"):
    """Writes one file for each site, and returns the `sites` of local_cluster."""
    sites = {}
    for site, frame in frames.items():
        path = folder / f"{dataset}-{site}{suffix}"
        (frame.to_csv if suffix == ".csv" else frame.to_parquet)(path, index=False)
        sites[site] = {dataset: path}
    return sites


def split(frame, lengths):
    """Consecutive rows by site. A length of None takes the rest."""
    frames, start = {}, 0
    for site, length in lengths.items():
        stop = len(frame) if length is None else start + length
        frames[site] = frame.iloc[start:stop]
        start = stop
    return frames


def merge_sites(*several):
    merged = {}
    for sites in several:
        for site, datasets in sites.items():
            merged.setdefault(site, {}).update(datasets)
    return merged


def lift(session, array):
    """A lazy array that lives in the coordinator. The SDK has no public way to make one."""
    array = np.asarray(array)
    instruction = _instructions.describe("transpose", {"axes": list(range(array.ndim))})
    call = _graph.Call(instruction, (_graph.constant(array),), 1, _source.user_line())
    return insitu.Array(session._coordinator, _graph.Output(call, 0))


def shard(session, array):
    """The array with its first axis spread over the sites of the `public` cluster."""
    positions = session.table("positions")
    rows = positions[positions["i"] < len(array)]["i"].astype(np.int64)
    return np.take(lift(session, array), rows, axis=0)


@contextlib.contextmanager
def quiet_numpy():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def assert_same(actual, expected, *, ulps=8, atol=0.0):
    """Equal in shape, dtype and value, floats to within `ulps` units in the last place."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype, f"dtype {actual.dtype}, expected {expected.dtype}"
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    limits = np.finfo(expected.dtype)
    with quiet_numpy():
        np.testing.assert_allclose(
            actual.astype(np.float64),
            expected.astype(np.float64),
            rtol=ulps * float(limits.eps),
            atol=atol + min(ulps, 2) * float(limits.smallest_subnormal),
        )


@contextlib.contextmanager
def raises_at_next_line(error, *words):
    """Expects an error that holds `words` and names the first line of the `with` block."""
    caller = inspect.currentframe().f_back.f_back
    place = f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno + 1}"
    with pytest.raises(error) as caught:
        yield caught
    for word in (place, *words):
        assert word in str(caught.value)


def identity_of(cluster, name="analyst", role="analyst"):
    """None for a cluster without TLS."""
    return cluster.identity(name, role) if cluster._tls else None


def raw_channel(address, identity=None):
    """A gRPC channel that bypasses the SDK. Without an identity's folder it is plain text."""
    options = [
        ("grpc.enable_http_proxy", 0),
        ("grpc.max_receive_message_length", -1),
        ("grpc.use_local_subchannel_pool", 1),
    ]
    if identity is None:
        return grpc.insecure_channel(address, options)
    files = (Path(identity, name).read_bytes() for name in ("ca.pem", "key.pem", "cert.pem"))
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*files), options)


def authority_of(cluster):
    """The folder of the cluster's CA, for `insitu pki sign` and `revoke`."""
    return cluster._authority.folder


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def free_port():
    return free_ports(1)[0]


def cpu_seconds(pid):
    """What the process has used so far, or 0 if it has gone."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def is_running(pid):
    try:
        status = Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return status.rpartition(") ")[2][0] not in "ZX"


def wait_until(condition, seconds=60):
    """Polls, with a bound that only a hang reaches."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def parse_model(text, opset=21):
    """A model of a graph in ONNX's text form."""
    header = f'<ir_version: 11, opset_import: ["": {opset}, "ai.onnx.ml": 3]>'
    return onnx.parser.parse_model(f"{header}\n{text}")


def identity_model(type_proto, opset=25):
    """Gives its input `x` back as `y`."""
    x, y = (onnx.helper.make_value_info(name, type_proto) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "g", [x], [y])
    opsets = [onnx.helper.make_opsetid("", opset)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=13)
