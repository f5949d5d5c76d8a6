"""Stands in for a container engine, with Linux namespaces and the checkout's programs.

A container has a read-only root, its own processes and loopback, and only the mounts, user and
capabilities that it is given. All share one bridge, which leads nowhere else.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from deploy_support import host_tool, run, tool
from support import ROOT, wait_until

IMAGE_USER = 10001
PROGRAMS = f"{ROOT / 'build/bin'}:{Path(sys.executable).parent}:/usr/bin:/usr/sbin:/bin:/sbin"


def require_namespaces():
    trial = [host_tool("unshare"), "--net", "--mount", "--pid", "--fork", "true"]
    if os.geteuid() != 0 or run(*trial, check=False).returncode != 0:
        pytest.skip("needs root, with the right to make namespaces")


def system_mounts():
    """Arguments of bwrap for what the programs and Python need. They go after a mount of /tmp."""
    arguments = ["--ro-bind", "/usr", "/usr"]
    for path in map(Path, ("/bin", "/sbin", "/lib", "/lib64")):
        link = path.is_symlink()
        arguments += ["--symlink", path.readlink(), path] if link else ["--ro-bind-try", path, path]
    for path in (Path(sys.base_prefix), ROOT):
        for parent in reversed(path.parents[:-1]):
            arguments += ["--dir", parent]
        arguments += ["--ro-bind", path, path]
    return [*arguments, "--ro-bind", "/sys", "/sys", "--proc", "/proc", "--dev", "/dev"]


@dataclass
class Image:
    """What the Dockerfiles set."""

    entrypoint: list
    command: list
    environment: dict
    files: dict = field(default_factory=dict)

    @staticmethod
    def named(name):
        program = name.partition(":")[0]
        if program == "insitu-analyst":
            return Image([], ["python"], {"HOME": "/tmp"}, {"/examples": ROOT / "examples"})
        daemon = {"insitu-worker": "worker", "insitu-coordinator": "coordinator"}[program]
        prefix = f"INSITU_{daemon.upper()}__"
        return Image(
            [program],
            ["--config", f"/etc/insitu/{daemon}.yaml"],
            {f"{prefix}STATE": "/var/lib/insitu", f"{prefix}HTTP": "true"},
        )


@dataclass
class Spec:
    image: str
    hostname: str
    entrypoint: list | None = None
    command: list | None = None
    environment: dict = field(default_factory=dict)
    # By its place in the container: the source, and whether it is read-only.
    mounts: dict = field(default_factory=dict)
    user: int = IMAGE_USER
    groups: tuple = ()
    capabilities: tuple = ()

    def argv(self):
        image = Image.named(self.image)
        if self.entrypoint is not None:
            return [*self.entrypoint, *(self.command or [])]
        return [*image.entrypoint, *(image.command if self.command is None else self.command)]


class Network:
    """A network namespace, which lasts until `close` or the end of this process."""

    def __init__(self):
        command = [host_tool("unshare"), "--net", "sh", "-c", "echo && exec cat"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()
        self.enter = [host_tool("nsenter"), f"--net=/proc/{self.holder.pid}/ns/net"]
        self.ip("link set lo up")

    def ip(self, *lines):
        run(*self.enter, host_tool("ip"), "-batch", "-", input="\n".join(lines) + "\n")

    def close(self):
        self.holder.communicate()


class Sandbox:
    """A running bwrap, whose command is process 1 of its namespace."""

    def __init__(self, before, arguments, log):
        self.log_file = log
        reader, writer = os.pipe()
        command = [*before, tool("bwrap"), "--info-fd", writer, *arguments]
        with log.open("w") as output, open(reader) as info:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[writer],
            )
            os.close(writer)
            self.pid = json.loads(info.read() or pytest.fail(self.log()))["child-pid"]

    def log(self):
        return self.log_file.read_text()

    def wait_for(self, condition):
        def holds():
            assert self.process.poll() is None, "it has ended"
            return condition()

        try:
            wait_until(holds, seconds=120)
        except AssertionError as error:
            error.add_note(self.log())
            raise

    def stop(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)
        return self.process.wait()


class Container(Sandbox):
    def __init__(self, engine, spec):
        self.engine, self.spec = engine, spec
        log = engine.folder / f"{spec.hostname}.log"
        super().__init__(engine.network_of(spec).enter, engine.sandbox(spec, spec.argv()), log)

    def exec(self, *command, **options):
        return self.engine.run(self.spec, *command, **options)

    def passes(self, probe):
        return self.exec(*probe, check=False).returncode == 0


class Engine:
    def __init__(self, folder):
        require_namespaces()
        self.folder, self.networks, self.addresses, self.containers = folder, {}, {}, []
        self.hosts = folder / "hosts"
        self.hosts.write_text("127.0.0.1 localhost\n")
        self.switch = Network()
        self.switch.ip("link add switch type bridge", "link set switch up")

    def network_of(self, spec):
        if spec.hostname not in self.networks:
            network = self.networks[spec.hostname] = Network()
            number = len(self.networks)
            address = self.addresses[spec.hostname] = f"192.0.2.{number}"
            self.switch.ip(
                f"link add port{number} type veth peer name eth0 netns {network.holder.pid}",
                f"link set port{number} master switch up",
            )
            network.ip(f"address add {address}/24 dev eth0", "link set eth0 up")
        return self.networks[spec.hostname]

    def resolve(self, name, container):
        with self.hosts.open("a") as hosts:
            print(self.addresses[container.spec.hostname], name, file=hosts)

    def sandbox(self, spec, command):
        image = Image.named(spec.image)
        arguments = ["--die-with-parent", "--unshare-pid", "--as-pid-1", "--unshare-uts"]
        arguments += ["--hostname", spec.hostname, "--perms", "1777", "--tmpfs", "/tmp"]
        arguments += [*system_mounts(), "--chdir", "/", "--clearenv"]
        files = {"/etc/hosts": self.hosts, **image.files}
        mounts = {target: (source, True) for target, source in files.items()} | spec.mounts
        for target, (source, read_only) in sorted(mounts.items()):
            for parent in reversed(Path(target).parents[:-1]):
                arguments += ["--dir", parent]
            arguments += ["--ro-bind" if read_only else "--bind", source, target]
        variables = {"PATH": PROGRAMS, "HOSTNAME": spec.hostname, **image.environment}
        for name, value in (variables | spec.environment).items():
            arguments += ["--setenv", name, value]
        capabilities = "".join(f",+{name.lower()}" for name in spec.capabilities)
        return [
            *arguments,
            *("--remount-ro", "/", host_tool("setpriv"), "--pdeathsig=keep", "--inh-caps=-all"),
            *(f"--reuid={spec.user}", f"--regid={spec.user}"),
            "--groups=" + ",".join(map(str, [spec.user, *spec.groups])),
            f"--bounding-set=-all{capabilities}",
            *command,
        ]

    def run(self, spec, *command, **options):
        """Runs a command to its end, by default the container's own."""
        arguments = self.sandbox(spec, command or spec.argv())
        return run(*self.network_of(spec).enter, tool("bwrap"), *arguments, **options)

    def start(self, spec):
        self.containers.append(Container(self, spec))
        return self.containers[-1]

    def close(self):
        for container in self.containers:
            container.stop(signal.SIGKILL)
        for network in [*self.networks.values(), self.switch]:
            network.close()
