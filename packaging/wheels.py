"""Builds the SDK's wheel, and the wheel that holds the programs."""

import shutil
import sys
from pathlib import Path

from wheel.wheelfile import WheelFile

import tree
from project import METADATA, ROOT, SDK, VERSION, files_in, run

_PACKAGE = "insitu_daemons"
# It requires nothing: a site needs no SDK, and pip would look for the name `insitu` in an index.
_METADATA = f"""\
Metadata-Version: 2.4
Name: insitu-daemons
Version: {VERSION}
Summary: insitu's worker, coordinator and command line, with their libraries
Requires-Python: {METADATA["requires-python"]}
Classifier: Operating System :: POSIX :: Linux
"""
_ENTRY_POINTS = f"""\
[console_scripts]
insitu = {_PACKAGE}:insitu
insitu-coordinator = {_PACKAGE}:coordinator
insitu-worker = {_PACKAGE}:worker
"""


def build_sdk(folder: Path) -> Path:
    run(sys.executable, "-I", "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=SDK)
    return folder / f"insitu-{VERSION}-py3-none-any.whl"


def build_daemons(programs: tree.Tree, folder: Path) -> Path:
    """Takes the tree apart. It must need nothing of the host but glibc."""
    tag = "py3-none-manylinux_{}_{}_x86_64".format(*programs.glibc)
    contents = folder / "wheel"
    package, info = contents / _PACKAGE, contents / f"{_PACKAGE}-{VERSION}.dist-info"
    (info / "sboms").mkdir(parents=True)
    programs.root.rename(package)
    (package / tree.SHARE / "licenses").rename(info / "licenses")
    (package / tree.SHARE / "sbom.cdx.json").rename(info / "sboms/sbom.cdx.json")
    shutil.rmtree(package / "share")
    shutil.copyfile(ROOT / f"packaging/{_PACKAGE}.py", package / "__init__.py")

    licences = "".join(f"License-File: {name}\n" for name in files_in(info / "licenses"))
    (info / "METADATA").write_text(_METADATA + licences)
    (info / "entry_points.txt").write_text(_ENTRY_POINTS)
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: insitu\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    path = folder / f"{_PACKAGE}-{VERSION}-{tag}.whl"
    with WheelFile(path, "w") as wheel:
        wheel.write_files(str(contents))
    return path
