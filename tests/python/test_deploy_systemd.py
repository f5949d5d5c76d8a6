"""deploy/systemd under a real systemd, set up by the commands of its manual."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from deploy_support import (
    DEMO,
    DEMO_PASSED,
    DEPLOY,
    POOL_JOB,
    SITES,
    example,
    write_demo_files,
)
from support import parse_model
from systemd_support import booted

PAGE = "systemd.md"
HUB = "hub.example.org:7000"
WORKERS = (*SITES, "pool-1")
UNITS = ("insitu-coordinator", *(f"insitu-worker@{name}" for name in WORKERS))
COORDINATOR = """
identity: hub-identity
listen: 127.0.0.1:7000
state: /var/lib/insitu/coordinator
sites: {east: dials_in, north: dials_in, south: dials_in}
"""
POOL = f"""
name: pool-1
identity: pool-1-identity
coordinator: {HUB}
state: /var/lib/insitu/pool-1
pool:
  roots: [{{path: /srv/out, write: true}}, {{path: /srv/closed, write: true}}]
"""
# Doubles x, `turns` times.
MODEL = """
doubling (int64 turns, float[1] x) => (float[1] y) {
  y = Loop <body = step (int64 i, bool go, float[1] a) => (bool more, float[1] b) {
    more = Identity(go)
    b = Add(a, a)
  }> (turns, "", x)
}
"""
RUN_MODEL = f"""
import sys, numpy as np, insitu
with insitu.connect_worker("{HUB}", site=sys.argv[1]) as site:
    site.load_model("doubling", open("/srv/doubling.onnx", "rb").read())
    inputs = dict(turns=np.array(int(sys.argv[2])), x=np.ones(1, "f"))
    print(site.run_model("doubling", inputs)[0])
"""
WRITE = f"""
import sys, insitu
with insitu.connect("{HUB}") as s:
    print(s.random((1000, 2), seed=1).write_parquet(sys.argv[1], overwrite=True))
"""


def follow(host, words, site="north"):
    return host.run("sh", "-ec", example(PAGE, words).replace("north", site)).stdout


def add_drop_in(host, unit, text):
    folder = host.root / f"etc/systemd/system/{unit}.service.d"
    folder.mkdir(exist_ok=True)
    (folder / "override.conf").write_text(text)
    host.run("systemctl", "daemon-reload")


def analyst(host, *command, **options):
    return host.run("env", "INSITU_IDENTITY=/etc/insitu/me-identity", *command, **options)


def wait_until_linked(host):
    def workers():
        return analyst(host, "insitu", "workers", "--coordinator", HUB, check=False).stdout

    host.wait_for(lambda: "pool-1" in (text := workers()) and "offline" not in text)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with booted(tmp_path_factory.mktemp("systemd")) as host:
        follow(host, "systemd-sysusers")
        yield host


@pytest.fixture(scope="module")
def consortium(host):
    etc = host.root / "etc/insitu"
    write_demo_files(host.root / "srv/insitu")
    onnx.save(parse_model(MODEL), host.root / "srv/doubling.onnx")
    host.run("insitu", "pki", "init", "/srv/ca")
    roles = dict.fromkeys(SITES, "site") | {"hub": "coordinator", "pool-1": "pool", "me": "analyst"}
    for name, role in roles.items():
        folder, who = f"/etc/insitu/{name}-identity", ("--name", name, "--role", role)
        hosts = ("--host", "hub.example.org") if name == "hub" else ()
        host.run("insitu", "pki", "request", folder, *who, *hosts)
        host.run("insitu", "pki", "sign", f"{folder}/request.pem", "--ca", "/srv/ca", *who)

    (etc / "coordinator.yaml").write_text(COORDINATOR)
    host.run("chown", "-R", "insitu:", "/etc/insitu/hub-identity")
    host.run("systemctl", "enable", "--now", "insitu-coordinator")
    for site in SITES:
        config = example(PAGE, "# /etc/insitu/north.yaml").replace("north", site)
        (etc / f"{site}.yaml").write_text(config)
    # As if north had run by hand, as root.
    host.run("install", "-d", "-m", "700", "/var/lib/insitu/north/audit")
    (etc / "pool-1.yaml").write_text(POOL)
    host.run("install", "-d", "-o", "insitu", "/srv/out", "/srv/closed")
    host.run("systemd-sysusers", "--inline", "g readers 2000")
    drop_in = "[Service]\nReadWritePaths=/srv/out\nSupplementaryGroups=readers\n"
    add_drop_in(host, "insitu-worker@pool-1", drop_in)
    for name in WORKERS:
        follow(host, "enable --now", name)
    wait_until_linked(host)
    return host


def test_systemd_finds_no_fault_and_little_exposure(host):
    add_drop_in(host, "insitu-worker@gpu", (DEPLOY / "systemd/gpu.conf").read_text())
    for unit in ("insitu-coordinator", "insitu-worker@north", "insitu-worker@gpu"):
        result = host.run("systemd-analyze", "verify", f"{unit}.service")
        assert result.stdout + result.stderr == ""
        # In tenths, of 10 for a service without a sandbox.
        host.run(
            "systemd-analyze", "security", "--offline=true", "--threshold=20", f"{unit}.service"
        )


def test_the_demo_a_model_and_a_pool_job_run_in_the_sandbox(consortium):
    host = consortium
    assert DEMO_PASSED in analyst(host, "python", DEMO, "--coordinator", HUB).stdout
    assert analyst(host, "python", "-c", RUN_MODEL, "north", 3).stdout == "[8.]\n"
    assert analyst(host, "python", "-c", POOL_JOB, HUB).stdout == "pool-1\n"
    for unit in UNITS:
        status = host.run("cat", f"/proc/{host.show(unit, 'MainPID')}/status").stdout
        assert "Seccomp:\t2" in status
        assert "CapBnd:\t0000000000000000" in status
        assert host.show(unit, "NRestarts") == "0"
    assert len(list((host.root / "etc/systemd/system/multi-user.target.wants").iterdir())) == 5


def test_a_pool_writes_only_where_its_unit_allows(consortium):
    host = consortium
    assert analyst(host, "python", "-c", WRITE, "/srv/out/a").stdout == "1000\n"
    host.run("sh", "-ec", "chgrp readers /srv/out/a; chmod 2770 /srv/out/a")
    analyst(host, "python", "-c", WRITE, "/srv/out/a")
    assert host.run("stat", "--format=%G %a", "/srv/out/a").stdout == "readers 2770\n"
    refused = analyst(host, "python", "-c", WRITE, "/srv/closed/a", check=False)
    assert "Read-only file system" in refused.stderr


def test_the_operators_commands_work(consortium):
    assert "dialling hub.example.org:7000" in follow(consortium, "runuser")
    wait_until_linked(consortium)


def test_stopping_drains_and_spares_a_running_model(consortium):
    host, unit = consortium, "insitu-worker@east"

    def children():
        return host.run("sh", "-c", f"cat /proc/{main}/task/*/children", check=False).stdout.split()

    def is_computing():
        """Whether a child has had 2 s of CPU, which is far more than loading takes."""
        stats = [host.run("cat", f"/proc/{pid}/stat", check=False).stdout for pid in children()]
        return any(int(stat.split()[13]) > 200 for stat in stats if stat)

    main = host.show(unit, "MainPID")
    with ThreadPoolExecutor() as threads:
        call = threads.submit(analyst, host, "python", "-c", RUN_MODEL, "east", 2**60, check=False)
        host.wait_for(is_computing)
        before = children()
        host.run("systemctl", "stop", "--no-block", unit)
        host.wait_for(lambda: "drain" in host.journal(unit).lower())
        assert children() == before
        assert not call.done()
        # A second SIGTERM ends the wait.
        host.run("sh", "-c", f"kill {main}")
    host.wait_for(lambda: host.show(unit, "ActiveState") != "deactivating")
    assert host.show(unit, "Result") == "success"
    host.run("systemctl", "start", unit)
    wait_until_linked(host)


def test_a_killed_daemon_comes_back(consortium):
    host, unit = consortium, "insitu-coordinator"
    host.run("sh", "-c", f"kill -9 {host.show(unit, 'MainPID')}")
    host.wait_for(lambda: host.show(unit, "NRestarts") == "1")
    wait_until_linked(host)


def test_a_unit_starts_with_the_gpu_drop_in(consortium):
    host, unit = consortium, "insitu-worker@south"
    add_drop_in(host, unit, (DEPLOY / "systemd/gpu.conf").read_text())
    host.run("systemctl", "restart", unit)
    wait_until_linked(host)
    assert host.show(unit, "PrivateDevices") == "no"


def test_a_bad_file_fails_the_start_and_names_its_line(consortium):
    host, unit = consortium, "insitu-worker@bad"
    file = shutil.copy(host.root / "etc/insitu/north.yaml", host.root / "etc/insitu/bad.yaml")
    file.write_text("thread: 2\n" + file.read_text())
    assert host.run("systemctl", "start", unit, check=False).returncode != 0
    host.run("systemctl", "stop", unit)
    assert "/etc/insitu/bad.yaml:1: `thread`" in host.journal(unit)
