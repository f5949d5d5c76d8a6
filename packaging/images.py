"""Builds the Dockerfile with buildah, and starts containers of its images without an engine."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from project import ROOT, PackagingError, run

# What Debian's slim images leave out too.
_NOT_IN_BASE = (
    "dev/*",
    "usr/share/doc/*",
    "usr/share/info/*",
    "usr/share/locale/*",
    "usr/share/man/*",
    "var/cache/apt/*",
    "var/lib/apt/lists/*",
)
# How this machine reaches its mirrors. The build stage alone gets them.
_SETTINGS_FILES = (
    "/etc/pip.conf",
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d/debian.sources",
    "~/.condarc",
    "~/.config/pip/pip.conf",
    "~/.mambarc",
)
_SETTINGS_VARIABLES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "INSITU_MICROMAMBA_URL")
# ccache's keys include these.
_LOCALE_VARIABLES = ("LANG", "LC_ALL", "LC_CTYPE", "LC_MESSAGES")
_CA_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "PIP_CERT", "CONDA_SSL_VERIFY")

# Run in new mount and PID namespaces, with ROOT, then pairs of `ro|rw SOURCE TARGET`, then `--`.
_ENTER = """
root=$1; shift
mount --bind -o ro "$root" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/tmp"
mount -t tmpfs tmpfs "$root/dev"
for device in null random urandom zero; do
  touch "$root/dev/$device"
  mount --bind "/dev/$device" "$root/dev/$device"
done
while [ "$1" != -- ]; do
  mount --bind -o "$1" "$2" "$root$3"
  shift 3
done
shift
exec "$@"
"""


@dataclass(frozen=True)
class Image:
    name: str
    root: Path
    config: dict[str, Any]
    size: int
    """The bytes of all of its layers, unpacked."""

    @property
    def default_command(self) -> list[str]:
        return [*self.config["Entrypoint"], *self.config["Cmd"]]

    @property
    def health_check(self) -> list[str]:
        kind, *command = self.config["Healthcheck"]["Test"]
        return command if kind == "CMD" else ["/bin/sh", "-c", *command]

    def command(
        self, words: Sequence[str], read_only: Mapping[str, Path], writable: Mapping[str, Path]
    ) -> list[str | Path]:
        """Runs the words as process 1, with the image's user and variables, on a read-only root.

        The maps give the host's folder for each of the container's. The network is the host's.
        """
        mounts = [("ro", source, target) for target, source in read_only.items()]
        mounts += [("rw", source, target) for target, source in writable.items()]
        return [
            *("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", _ENTER, "sh", self.root),
            *(word for mount in mounts for word in mount),
            *("--", "chroot", f"--userspec={self.config['User']}", "--groups=", self.root),
            *("/usr/bin/env", "-i", *self.config["Env"], *words),
        ]


class Builder:
    """Keeps its images and all else in `scratch`."""

    def __init__(self, scratch: Path, cache: Path) -> None:
        self._scratch, self._cache = scratch, cache
        (scratch / "tmp").mkdir()
        self._buildah = [
            *("env", "BUILDAH_ISOLATION=chroot", "BUILDAH_FORMAT=docker", f"TMPDIR={scratch}/tmp"),
            *("buildah", "--storage-driver=vfs", f"--root={scratch}/images"),
            f"--runroot={scratch}/run",
        ]

    def make_bases(self, debian: Path | None) -> None:
        """`base` stands in for debian:12-slim, and `build-base` adds this machine's settings."""
        if debian is None:
            debian = self._scratch / "debian"
            run("debootstrap", "--variant=minbase", "bookworm", debian)
        container = self._run("from", "scratch")
        root = Path(self._run("mount", container))
        run("cp", "--archive", "--one-file-system", f"{debian}/.", root)
        for pattern in _NOT_IN_BASE:
            run("rm", "-rf", "--one-file-system", "--", *root.glob(pattern))
        path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        self._run("config", f"--env=PATH={path}", container)
        self._run("commit", container, "base")

        for name in _SETTINGS_FILES:
            if (source := Path(name).expanduser()).is_file():
                self._run("copy", container, source.resolve(), name.replace("~", "/root"))
        if micromamba := shutil.which("micromamba"):
            self._run("copy", container, Path(micromamba).resolve(), "/usr/local/bin/micromamba")
        names = (*_SETTINGS_VARIABLES, *_LOCALE_VARIABLES)
        variables = {name: os.environ[name] for name in names if name in os.environ}
        # The toolchain works only at the path where it was installed.
        variables["XDG_CACHE_HOME"] = str(self._cache.parent)
        authorities = Path(os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt"))
        if authorities.is_file():
            # Not at the usual path, whence the Dockerfile would copy it into the images.
            self._run("copy", container, authorities.resolve(), "/host-ca.pem")
            variables |= dict.fromkeys(_CA_VARIABLES, "/host-ca.pem")
            (root / "etc/apt/apt.conf.d/host-ca").write_text(
                'Acquire::https::CaInfo "/host-ca.pem";'
            )
        self._run("config", *(f"--env={k}={v}" for k, v in variables.items()), container)
        self._run("commit", "--rm", container, "build-base")

    def build(self, target: str) -> Image:
        name = f"insitu-{target}"
        command = [
            *self._buildah,
            *("build", "--pull-never", f"--target={target}", f"--tag={name}"),
            *("--build-arg=BASE=localhost/base", "--build-arg=BUILD_BASE=localhost/build-base"),
            *(f"--volume={self._cache}:{self._cache}", ROOT),
        ]
        if subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode != 0:
            raise PackagingError(f"buildah could not build {name}")
        description = json.loads(self._run("inspect", "--type=image", name))
        # Layers in buildah's own store are not compressed.
        size = sum(layer["size"] for layer in json.loads(description["Manifest"])["layers"])
        root = Path(self._run("mount", self._run("from", "--pull-never", name)))
        return Image(name, root, description["Docker"]["config"], size)

    def _run(self, *words: str | Path) -> str:
        return run(*self._buildah, *words).strip()
