"""How the scripts install a conda environment, tried with a stand-in for the installer."""

import functools
import hashlib
import http.server
import shutil
import subprocess
import threading

import pytest

from support import ROOT

TOOLS = (
    "bash cat chmod curl cut basename dirname flock ln mkdir mv realpath rm sha256sum sleep uname"
)
# Notes its call, writes to HOME as the real ones do, and fails half-way if told to.
INSTALLER = """#!/bin/sh
echo "${0##*/} $1" >>"$CALLS"
echo registered >"$HOME/environments.txt"
while [ "$1" != --prefix ]; do shift; done
mkdir "$2" || exit
sleep 0.2
[ -z "$FAIL" ]
"""


class Machine:
    """A home folder, and a PATH that has no installer on it."""

    def __init__(self, folder):
        self.bin, self.home, self.calls = folder / "bin", folder / "my home", folder / "calls"
        self.bin.mkdir()
        self.home.mkdir()
        for tool in TOOLS.split():
            if path := shutil.which(tool):
                (self.bin / tool).symlink_to(path)

    def add_installer(self, name):
        (self.bin / name).write_text(INSTALLER)
        (self.bin / name).chmod(0o755)

    def start(self, setup=":", **variables):
        script = (
            f"set -eu; source scripts/lib/conda.sh; {setup}; conda_environment x environment.yml"
        )
        environment = {"PATH": self.bin, "HOME": self.home, "CALLS": self.calls, **variables}
        # Never the real download, even if the script should miss the stand-in.
        environment.setdefault("INSITU_MICROMAMBA_URL", (self.home / "absent").as_uri())
        return subprocess.Popen(
            [self.bin / "bash", "-c", script],
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def install(self, setup=":", **variables):
        process = self.start(setup, **variables)
        _, errors = process.communicate()
        return process.returncode, errors

    def installer_calls(self):
        return self.calls.read_text().splitlines() if self.calls.exists() else []


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def release_url(tmp_path):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    (tmp_path / "micromamba").write_text(INSTALLER)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}/micromamba"
        server.shutdown()
        thread.join()


@pytest.mark.parametrize("call", ["micromamba create", "mamba env", "conda env"])
def test_concurrent_runs_install_once_and_only_into_the_cache(machine, call):
    machine.add_installer(call.split()[0])
    processes = [machine.start() for _ in range(3)]
    [prefix] = {process.communicate()[0] for process in processes}
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert prefix.startswith(f"{machine.home}/.cache/insitu/x-")
    assert machine.installer_calls() == [call]
    assert [path.name for path in machine.home.iterdir()] == [".cache"]
    assert [path.name for path in (machine.home / ".cache").iterdir()] == ["insitu"]


def test_a_failed_install_is_made_again(machine):
    machine.add_installer("micromamba")
    assert machine.install(FAIL="1")[0] != 0
    assert machine.install()[0] == 0
    assert machine.install() == (0, "")
    assert len(machine.installer_calls()) == 2


def test_a_fetched_micromamba_runs_only_if_its_checksum_matches(machine, release_url):
    status, errors = machine.install(INSITU_MICROMAMBA_URL=release_url)
    assert status != 0
    assert "checksum" in errors
    assert machine.installer_calls() == []

    pin = f"micromamba_sha256={hashlib.sha256(INSTALLER.encode()).hexdigest()}"
    assert machine.install(pin, INSITU_MICROMAMBA_URL=release_url)[0] == 0
    assert machine.installer_calls() == ["micromamba create"]


def test_a_failed_fetch_says_what_to_do(machine, release_url):
    status, errors = machine.install(INSITU_MICROMAMBA_URL=f"{release_url}-absent")
    assert status != 0
    assert "put micromamba, mamba or conda on PATH" in errors


@pytest.mark.parametrize("command", [["env"], ["bench", "no-such-benchmark"]])
def test_bad_usage_exits_with_2(command):
    result = subprocess.run(
        [ROOT / "scripts" / command[0], *command[1:]], capture_output=True, text=True, check=False
    )
    assert result.returncode == 2
    assert "usage" in result.stderr
