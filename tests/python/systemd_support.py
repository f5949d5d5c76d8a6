"""A real systemd, as process 1 of namespaces of its own, with no network beyond loopback."""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from containers import PROGRAMS, Sandbox, require_namespaces, system_mounts
from deploy_support import host_tool, run
from support import ROOT

# It sees no other unit, so it starts nothing else of this machine's.
TARGETS = ("sysinit", "basic", "multi-user", "network-online", "shutdown")
JOURNAL = ("systemd-journald.service", "systemd-journald.socket")
FROM_HOST = ("alternatives", "ld.so.cache", "login.defs", "os-release", "pam.d", "security")


@contextlib.contextmanager
def own_cgroup():
    """A new one under this process's, for systemd to manage."""
    mounts = run(host_tool("findmnt"), "-nt", "cgroup2", "-o", "TARGET", check=False).stdout.split()
    try:
        own = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
        folder = tempfile.mkdtemp(prefix="insitu-test-", dir=mounts[0] + own)
    except (IndexError, OSError):
        pytest.skip("needs a cgroup v2 hierarchy that it may write to")
    try:
        yield Path(folder)
    finally:
        for inner, _, _ in os.walk(folder, topdown=False):
            os.rmdir(inner)


class Host(Sandbox):
    """Its /etc, /srv and /var are in `root`, and /opt/insitu is the build."""

    def __init__(self, root, cgroup):
        self.root = root
        units = root / "etc/systemd/system"
        for folder in (units, root / "srv", root / "var/lib", root / "var/tmp"):
            folder.mkdir(parents=True)
        for target in TARGETS:
            (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
        (units / "sysinit.target.wants").mkdir()
        systemd = Path(host_tool("systemd")).resolve()
        for unit in JOURNAL:
            shutil.copy(systemd.parent / "system" / unit, units)
            (units / "sysinit.target.wants" / unit).symlink_to(f"../{unit}")
        (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
        (root / "etc/group").write_text("root:x:0:\n")
        (root / "etc/hosts").write_text("127.0.0.1 localhost hub.example.org\n")

        arguments = ["--die-with-parent", "--as-pid-1", "--new-session", "--clearenv"]
        arguments += [f"--unshare-{kind}" for kind in ("pid", "net", "ipc", "uts", "cgroup")]
        for capability in ("SYS_BOOT", "SYS_MODULE", "SYS_RAWIO", "SYS_TIME"):
            arguments += ["--cap-drop", f"CAP_{capability}"]
        arguments += ["--tmpfs", "/run", "--perms", "1777", "--tmpfs", "/tmp"]
        for name in ("etc", "srv", "var"):
            arguments += ["--bind", root / name, f"/{name}"]
        for name in FROM_HOST:
            arguments += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
        arguments += [*system_mounts(), "--bind", cgroup, "/sys/fs/cgroup"]
        arguments += ["--ro-bind", "/proc/sys", "/proc/sys"]
        # The units hide /home and /root, where the build's libraries may be.
        arguments += ["--dir", "/opt", "--ro-bind", ROOT / "build", "/opt/insitu"]
        arguments += ["--ro-bind", sys.base_prefix, "/opt/toolchain"]
        (root / "etc/systemd/system.conf").write_text(
            "[Manager]\nDefaultEnvironment=LD_LIBRARY_PATH=/opt/toolchain/lib\n"
        )
        for name, value in {
            "container": "test",
            "SYSTEMD_UNIT_PATH": "/etc/systemd/system",
            "SYSTEMD_GENERATOR_PATH": "/none",
            "SYSTEMD_ENVIRONMENT_GENERATOR_PATH": "/none",
        }.items():
            arguments += ["--setenv", name, value]
        join = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', cgroup / "cgroup.procs"]
        super().__init__(join, [*arguments, systemd, "--unit=basic.target"], root / "systemd.log")

    def wait_until_booted(self):
        # Until it is systemd, the process may still have the root of this machine.
        self.wait_for(lambda: Path(f"/proc/{self.pid}/comm").read_text() == "systemd\n")
        self.wait_for(Path(f"/proc/{self.pid}/root/run/systemd/private").exists)
        self.run("systemctl", "start", "basic.target", "sysinit.target")

    def run(self, *command, **options):
        """As root, in the checkout."""
        enter = [host_tool("nsenter"), f"--target={self.pid}", "--all", "--root"]
        return run(*enter, "env", "-C", ROOT, *command, env={"PATH": PROGRAMS}, **options)

    def show(self, unit, name):
        return self.run("systemctl", "show", "--value", "--property", name, unit).stdout.strip()

    def journal(self, unit):
        self.run("journalctl", "--sync")
        return self.run("journalctl", "--unit", unit).stdout


@contextlib.contextmanager
def booted(root):
    require_namespaces()
    with own_cgroup() as cgroup:
        host = Host(root, cgroup)
        try:
            host.wait_until_booted()
            yield host
        finally:
            host.stop(signal.SIGKILL)
