"""local_cluster starts real daemons, says why one cannot start, and leaves none behind."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

import pytest

import insitu
from support import is_running, raises_at_next_line, wait_until

SCRIPT = """
import os, signal, sys, insitu
signal.signal(signal.SIGINT, signal.default_int_handler)
cluster = insitu.local_cluster({"a": {}, "b": {}})
session = cluster.connect()
try:
    print(cluster._coordinator.pid, *(w.pid for w in cluster.workers.values()), flush=True)
    sys.stdin.read()
except KeyboardInterrupt:
    if "survive" not in sys.argv:
        raise
    print(session.datasets(), cluster.workers["a"].connect().datasets())
"""


@contextlib.contextmanager
def python_with_cluster(folder, *arguments):
    """A Python process that leads its own group, as in a terminal, and its daemons' ids."""
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env={**os.environ, "TMPDIR": str(folder)},
    ) as python:
        try:
            pids = [int(word) for word in python.stdout.readline().split()]
            assert [is_running(pid) for pid in pids] == [True] * 3
            yield python, pids
        finally:
            python.kill()


def children():
    with open(f"/proc/self/task/{os.getpid()}/children") as listing:
        return set(listing.read().split())


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_daemons_end_with_python_and_leave_no_file(tmp_path, ending):
    with python_with_cluster(tmp_path) as (python, pids):
        if ending is None:
            python.stdin.close()
        else:
            python.send_signal(ending)
        assert python.wait() == -(ending or 0)
        wait_until(lambda: not any(map(is_running, pids)))
    wait_until(lambda: list(tmp_path.iterdir()) == [])


def test_a_terminals_ctrl_c_spares_the_daemons(tmp_path):
    with python_with_cluster(tmp_path, "survive") as (python, _):
        os.killpg(python.pid, signal.SIGINT)
        assert python.stdout.read() == "[] []\n"


def test_leaving_the_block_stops_the_daemons(visit_files):
    before = children()
    with pytest.raises(ZeroDivisionError), insitu.local_cluster(visit_files) as cluster:  # noqa: PT012
        total = cluster.connect().table("visits")["age"].sum()
        # Three workers, the coordinator, and the shell that would clear up after a kill.
        assert len(children() - before) == 5
        _ = 1 / 0
    assert children() == before
    cluster.close()
    with raises_at_next_line(insitu.UnavailableError, "closed"):
        total.compute()
    with raises_at_next_line(insitu.UnavailableError, "closed"):
        cluster.workers["east"].restart()


def test_a_cluster_may_have_no_sites():
    with insitu.local_cluster({}, tls=False, pool=0) as cluster:
        assert insitu.connect(cluster.address).datasets() == []


@pytest.mark.parametrize(("tls", "dial_out"), [(True, False), (True, True), (False, True)])
def test_a_site_may_have_any_printable_name(tls, dial_out):
    names = ["-größe, a/b=c+d", " St. Mary's ", "ü" * 64, "coordinator", "analyst", "[a,b]"]
    with insitu.local_cluster({name: {} for name in names}, tls=tls, dial_out=dial_out) as cluster:
        for name, worker in cluster.workers.items():
            with worker.connect() as client:
                assert client.execute("negative", 2.0) == [-2], name


@pytest.mark.parametrize("name", ["", "a\nb", "a\0b", "\ud800", "x" * 1000])
def test_a_bad_site_name_starts_nothing(name):
    before = children()
    with raises_at_next_line(insitu.Error) as caught:
        insitu.local_cluster({"north": {}, name: {}, "south": {}})
    assert caught.value.sites == [name]
    assert children() == before


def test_an_admin_may_not_have_an_analysts_name():
    with insitu.local_cluster({}) as cluster:
        cluster.identity("--twice")
        with pytest.raises(insitu.Error, match="certificate for the admin '--twice'"):
            cluster.identity("--twice", "admin")
        assert (cluster.identity("[once,only]", "admin") / "cert.pem").exists()


def test_an_operators_edit_outlasts_a_restart(visit_files):
    with insitu.local_cluster({"east": visit_files["east"]}) as cluster:
        east = cluster.workers["east"]
        config = json.loads(east.config.read_text())
        east.config.write_text(json.dumps({**config, "policy": {"min_rows": 33}}))
        east.restart()
        assert east.connect().datasets()[0].policy["min_rows"] == 33


def test_a_proxy_in_the_environment_is_ignored(default_cluster, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{refusing.getsockname()[1]}")
        for name in ("no_proxy", "no_grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert len(insitu.connect(default_cluster.address).datasets()) == 3


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"path": "t.csv", "colums": ["x"]}, "colums"),
        ({"path": "t.csv", "policy": {"mode": "agregate"}}, "policy.mode"),
        ({"path": "t.csv", "policy": {"mode": "aprove"}}, "approved"),
        ({"path": "t.csv", "policy": {"secure_aggregation": "maybe"}}, "secure_aggregation"),
        ({"path": "t.csv", "policy": {"allow": ["everything"]}}, "everything"),
        ({"columns": ["x"]}, "path"),
    ],
)
def test_a_bad_configuration_names_the_site_and_starts_nothing(options, word):
    before = children()
    with raises_at_next_line(insitu.Error, "south", word) as caught:
        insitu.local_cluster({"north": {}, "south": {"t": options}})
    assert caught.value.sites == ["south"]
    assert children() == before


def test_a_port_in_use_names_the_site():
    with insitu.local_cluster({"north": {}, "south": {}}) as cluster:
        north = cluster.workers["north"]
        north.kill()
        with socket.create_server(("127.0.0.1", int(north.address.split(":")[1]))):  # noqa: SIM117
            with raises_at_next_line(insitu.Error, "north", north.address, "in use"):
                north.restart()
        assert cluster.workers["south"].connect().datasets() == []
        north.restart()
        assert north.connect().datasets() == []


def test_bad_pool_options_are_refused():
    with raises_at_next_line(insitu.Error, "pool", "-1"):
        insitu.local_cluster({}, pool=-1)
    with raises_at_next_line(insitu.Error, "pool root", "write"):
        insitu.local_cluster({}, pool=1, pool_roots=[{"write": True}])


def test_missing_programs_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with raises_at_next_line(insitu.Error, "insitu-worker", "PATH"):
        insitu.local_cluster({"north": {}})


def test_the_wrong_kind_of_address_is_explained(default_cluster):
    with raises_at_next_line(insitu.Error, "another daemon"):
        insitu.connect(default_cluster.workers["east"].address).datasets()
    with insitu.local_cluster({"east": {}}, tls=False) as plain:  # noqa: SIM117
        with raises_at_next_line(insitu.Error, "another daemon"):
            insitu.connect(plain.workers["east"].address).datasets()
    with raises_at_next_line(insitu.UnavailableError, "127.0.0.1:PORT"):
        insitu.connect("localhost")
