"""The daemons as their operators see them: configuration, and gRPC's standard services."""

import json
import signal
import socket
import subprocess

import pytest
from google.protobuf import json_format

import insitu
from insitu.v1.coordinator_pb2 import SubmitResponse

DAEMONS = ["insitu-worker", "insitu-coordinator"]


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def output(*command):
    result = run(*command)
    assert result.returncode == 0, result.stderr
    return result.stdout


def write_config(folder, program, listen, extra=""):
    name = "name: north\n" if program == "insitu-worker" else ""
    (folder / "config.yaml").write_text(f"version: 1\n{name}listen: '{listen}'\n{extra}")
    return folder / "config.yaml"


def assert_refuses_to_start(program, config, *words):
    result = run(program, "--config", config)
    assert (result.returncode, result.stdout) == (1, "")
    for word in (f"{program}: ", *words):
        assert word in result.stderr


@pytest.fixture(scope="module")
def addresses(visit_files):
    with insitu.local_cluster(visit_files, tls=False) as cluster:
        yield {"Worker": cluster.workers["east"].address, "Coordinator": cluster.address}


@pytest.mark.parametrize("program", DAEMONS)
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_daemon_prints_one_line_and_stops_on_a_signal(tmp_path, program, stop):
    command = [program, "--config", write_config(tmp_path, program, "127.0.0.1:0")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            assert daemon.stdout.readline().startswith(f"{program} listening on 127.0.0.1:")
            daemon.send_signal(stop)
            assert daemon.wait(60) == 0
            assert daemon.stdout.read() == ""
        finally:
            daemon.kill()


@pytest.mark.parametrize("program", DAEMONS)
@pytest.mark.parametrize("listen", ["0.0.0.0:0", "[::]:0"])
def test_a_daemon_listens_on_loopback_only(tmp_path, program, listen):
    assert_refuses_to_start(program, write_config(tmp_path, program, listen), "loopback")


@pytest.mark.parametrize("program", DAEMONS)
def test_a_port_in_use(tmp_path, program, addresses):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        # gRPC would by default share a port with another gRPC server.
        for address in (f"127.0.0.1:{taken.getsockname()[1]}", addresses["Worker"]):
            config = write_config(tmp_path, program, address)
            assert_refuses_to_start(program, config, address, "in use")


@pytest.mark.parametrize("program", DAEMONS)
def test_a_bad_configuration(tmp_path, program):
    assert_refuses_to_start(program, tmp_path / "absent.yaml", "absent.yaml")
    for extra, word in (("colour: red\n", "colour"), ("sites: [\n", "config.yaml")):
        assert_refuses_to_start(
            program, write_config(tmp_path, program, "127.0.0.1:0", extra), word
        )


@pytest.mark.parametrize("service", ["Worker", "Coordinator"])
def test_grpcurl_finds_health_and_reflection(addresses, service):
    grpcurl = ["grpcurl", "-plaintext", addresses[service]]
    assert {f"insitu.v1.{service}", "grpc.health.v1.Health"} <= set(
        output(*grpcurl, "list").split()
    )
    assert json.loads(output(*grpcurl, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert "onnx.TypeProto" in output(*grpcurl, "describe", "insitu.v1.Instruction")
    assert "tensor_type" in output(*grpcurl, "describe", "onnx.TypeProto")


def test_grpcurl_takes_an_identitys_files(default_cluster):
    folder = default_cluster.identity()
    trust = ["grpcurl", "-cacert", folder / "ca.pem"]
    call = [default_cluster.address, "insitu.v1.Coordinator/ListSites"]
    reply = output(*trust, "-cert", folder / "cert.pem", "-key", folder / "key.pem", *call)
    assert [site["name"] for site in json.loads(reply)["sites"]] == ["east", "north", "south"]
    assert run(*trust, "-connect-timeout", "2", *call).returncode != 0


def test_grpcurl_lists_ops_and_runs_a_program(addresses, visits):
    ops = output("grpcurl", "-plaintext", addresses["Worker"], "insitu.v1.Worker/ListOps")
    assert "matmul" in [op["name"] for op in json.loads(ops)["opList"]]

    dataset = {"name": "dataset", "argType": "STRING", "stringValue": "visits"}
    instructions = [
        {"op": {"name": "table", "argDescriptor": [dataset]}, "outputs": [1]},
        {"op": {"name": "table.count"}, "inputs": [1], "outputs": [2]},
    ]
    program = {"instructions": instructions, "outputs": [2]}
    request = json.dumps({"session": "grpcurl", "program": program, "wait_ms": 60_000})
    method = "insitu.v1.Coordinator/Submit"
    reply = output("grpcurl", "-plaintext", "-d", request, addresses["Coordinator"], method)
    [result] = json_format.Parse(reply, SubmitResponse()).status.results
    assert int.from_bytes(result.tensor.raw_data, "little") == len(visits)
