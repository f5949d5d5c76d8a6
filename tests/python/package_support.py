"""New venvs without a network, commands without an environment, and what a process has loaded."""

import importlib.metadata
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from packaging.requirements import Requirement

from manual_support import blocks
from support import ROOT

SYSTEM_PATH = "/usr/bin:/bin"


def run(*command, cwd="/", env=None, code=0):
    """With no variable but `env`. Returns what it printed to both streams."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env={name: str(value) for name, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == code, result.stdout[-5000:]
    return result.stdout


def script(name, *arguments, **options):
    return run(ROOT / "scripts" / name, *arguments, env=os.environ, **options)


def manual_commands(page, word):
    """The lines of the page's shell block that has the word."""
    [block] = [each for each in blocks(f"docs/{page}", "sh") if word in each]
    return block.splitlines()


def lend_packages(venv, *requirements):
    """Stands in for an index: links in our copies of these and what they require, no more."""
    ours = Path(sysconfig.get_path("purelib"))
    [theirs] = venv.glob("lib/python3.??/site-packages")
    pending, seen = list(map(Requirement, requirements)), set()
    while pending:
        requirement = pending.pop()
        if requirement.name in seen or (requirement.marker and not requirement.marker.evaluate()):
            continue
        seen.add(requirement.name)
        distribution = importlib.metadata.distribution(requirement.name)
        pending += map(Requirement, distribution.requires or [])
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (theirs / name).exists():
                (theirs / name).symlink_to(ours / name)


def new_venv(venv, *requirements):
    """It has what the SDK requires, but not the SDK."""
    run(sys.executable, "-m", "venv", venv)
    lend_packages(venv, *importlib.metadata.requires("insitu"), *requirements)
    return venv


def assert_loads_only(maps, *folders):
    """Beside glibc, /proc/PID/maps must show code from these folders alone."""
    code = {Path(name) for name in re.findall(r"^\S+ r-xp \S+ \S+ \S+ +(/.*)$", maps, re.MULTILINE)}
    glibc = r"(ld-linux-x86-64|lib(c|dl|m|pthread|resolv|rt|util|nss_\w+))\.so\.\d+"
    ours = {file for file in code if not re.fullmatch(glibc, file.name)}
    assert any(file.name == "libstdc++.so.6" for file in ours)
    assert [file for file in ours if not set(folders) & set(file.parents)] == []
