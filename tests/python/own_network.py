"""Runs a test in a network namespace of its own."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

import pytest


def enter_own_network(request, tmp_path):
    """Runs the test again where loopback is the only network, and `hub.test` the only other name.

    Returns whether this is that run; if not, the test has passed there.
    """
    if os.environ.get("INSITU_TEST_OWN_NETWORK"):
        assert os.environ["INSITU_TEST_OWN_NETWORK"] != os.readlink("/proc/self/ns/net")
        set_flags, up = 0x8914, 1
        with socket.socket() as handle:
            fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
        return True
    (tmp_path / "hosts").write_text("127.0.0.1 localhost hub.test\n")
    (tmp_path / "nsswitch.conf").write_text("hosts: files\n")
    script = (
        'for f in hosts nsswitch.conf; do mount --bind "$0/$f" /etc/$f || exit; done; exec "$@"'
    )
    inside = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", script, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*inside, "true"], check=False).returncode:
        pytest.skip("this machine allows no network namespace")
    # Or it would tidy up after earlier runs, whose files it may have no right to in there.
    again = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'inside'}"]
    result = subprocess.run(
        [*inside, *again, f"{request.path}::{request.node.name}"],
        env={**os.environ, "INSITU_TEST_OWN_NETWORK": os.readlink("/proc/self/ns/net")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return False
