"""Runs the `insitu` command."""

import json
import subprocess

import numpy as np


def cli(*words, code=0):
    """Returns standard output, or for a failure standard error."""
    result = subprocess.run(["insitu", *map(str, words)], capture_output=True, check=False)
    out, errors = result.stdout.decode(), result.stderr.decode()
    assert result.returncode == code, errors
    assert all(c == "\n" or c.isprintable() or c == "\xa0" for c in out + errors), out + errors
    if code == 0:
        return out
    assert out == ""
    return errors


def to(cluster, site=None, analyst="analyst"):
    """The flags that reach a cluster's coordinator, or one of its workers directly."""
    daemon = (
        ["--worker", cluster.workers[site].address] if site else ["--coordinator", cluster.address]
    )
    return [*daemon, "--identity", str(cluster.identity(analyst))]


def approve_pending(worker):
    cli("approve", "--config", worker.config, "--all", "--yes")


def cli_json(*words):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(cli(*words, "--json"), parse_constant=refuse)


def from_json(value):
    """A result as onnxruntime would give it."""
    match value["kind"]:
        case "tensor":
            dtype = object if value["dtype"] == "string" else value["dtype"]
            return np.array(value["data"], dtype).reshape(value["shape"])
        case "sequence":
            return [from_json(each) for each in value["elements"]]
        case "map":
            return dict(zip(value["keys"], map(from_json, value["values"]), strict=True))
        case "optional":
            return value["value"] and from_json(value["value"])
    return value


def results(*words):
    return {each["name"]: from_json(each["value"]) for each in cli_json(*words)["outputs"]}


def assert_fails(words, *parts, code=1):
    message = cli(*words, code=code)
    for part in parts:
        assert str(part) in message
