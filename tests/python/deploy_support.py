"""What the tests of deploy/ share: their tools, the manual's examples, and jobs to run."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

DEPLOY = ROOT / "deploy"
SITES = ("east", "north", "south")
DEMO = ROOT / "examples/poisson_regression.py"
DEMO_PASSED = "insitu.PolicyError"

# Scripts for an analyst. Each takes the coordinator's address.
POOL_JOB = """
import sys, numpy as np, insitu
with insitu.connect(sys.argv[1]) as s:
    x = np.random.default_rng(0).standard_normal((100_000, 10))
    X = s.scatter(x)
    np.testing.assert_allclose((X.T @ X).compute(), x.T @ x, atol=1e-6)
    assert s.last_run.pool
    print(*sorted(worker.name for worker in s.pool_workers()))
"""
COUNT_ROWS = """
import sys, insitu
with insitu.connect(sys.argv[1]) as s:
    print(s.table(sys.argv[2]).count())
"""
# Takes a URL, and optionally a password and a CA. Prints the status, and then the body.
HTTP_GET = """
import base64, ssl, sys, urllib.error, urllib.request
url, password, ca = [*sys.argv[1:], None, None][:3]
request = urllib.request.Request(url)
if password:
    request.add_header("Authorization", b"Basic " + base64.b64encode(b"me:" + password.encode()))
try:
    answer = urllib.request.urlopen(request, context=ssl.create_default_context(cafile=ca))
except urllib.error.HTTPError as error:
    answer = error
print(answer.status, answer.read().decode())
"""


def missing(what):
    message = f"needs {what}, which scripts/test installs"
    if os.environ.get("INSITU_REQUIRE_TEST_TOOLS"):
        pytest.fail(message)
    pytest.skip(message, allow_module_level=True)


def tool(name):
    """A program of environment-test.yml. The machine's own may be of another major version."""
    return shutil.which(name, path=ROOT / "build/test-programs/bin") or missing(name)


def host_tool(name):
    """A program that only the operating system can provide."""
    path = shutil.which(name, path="/usr/bin:/usr/sbin:/bin:/sbin:/usr/lib/systemd")
    return path or pytest.skip(f"needs the system's {name}", allow_module_level=True)


def import_yaml():
    try:
        import yaml  # noqa: PLC0415
    except ImportError:
        missing("PyYAML")
    return yaml


def run(*command, check=True, **options):
    words = list(map(str, command))
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    result = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert not check or result.returncode == 0, (
        f"{shlex.join(words)}\n{result.stdout}{result.stderr}"
    )
    return result


def example(page, words):
    """The one code block of a page of docs/ that has these words."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    [block] = [block for block in blocks if words in block]
    return block


def write_demo_files(folder):
    run(sys.executable, DEMO, "--write-sites", folder)
    return {site: Path(folder, f"{site}.csv") for site in SITES}
