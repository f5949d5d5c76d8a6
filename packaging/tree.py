"""Makes the relocatable tree, of which the archive, the wheel and the images are copies."""

import os
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import elf
import licences
import sbom
from project import BUILD, ROOT, VERSION, PackagingError, files_in, run
from toolchain import Package, Toolchain

# A prefix within the prefix, where neither the host's loader nor its compiler looks.
PRIVATE = Path("lib/insitu")
LIBRARIES = PRIVATE / "lib"
SHARE = Path("share/insitu")
MANIFEST = SHARE / "files.txt"
CUDA = Path("lib/libinsitu_cuda.so")

# Packages whose headers put code into our programs, without a library to show for it.
_COMPILED_IN = ("cli11", "cpp-httplib", "eigen", "libboost-headers", "nlohmann_json")


@dataclass(frozen=True)
class Tree:
    root: Path
    glibc: tuple[int, int]
    """The oldest that its programs run on."""


def make(root: Path, *, sdk: bool, cuda: bool) -> Tree:
    """Fills a new folder from the build. `cuda` keeps that back end, if it was built."""
    toolchain = Toolchain(Path(os.environ["INSITU_TOOLCHAIN"]))
    # DESTDIR would send the files elsewhere.
    run("cmake", "-E", "env", "--unset=DESTDIR", "cmake", "--install", BUILD, "--prefix", root)
    if not cuda:
        (root / CUDA).unlink(missing_ok=True)
    if sdk:
        abseil = _add_abseil(root, toolchain)
    else:
        abseil = {}
        _remove_sdk(root)

    ours = [*root.glob("bin/*"), *root.glob(f"lib/libinsitu.so.{VERSION}")]
    libraries = elf.closure([*ours, *abseil.values()], toolchain.prefix / "lib") | abseil
    (root / LIBRARIES).mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: _add_library(root, name, libraries[name], toolchain), libraries))
    for file in ours:
        # Their symbols stay, for the stack trace of a crash.
        run(toolchain.tool("strip"), "--strip-debug", file)
        relative = os.path.relpath(root / LIBRARIES, file.parent)
        elf.set_search_path(file, [f"$ORIGIN/{relative}"])
        elf.forget_prefix(file, toolchain.prefix)
    _check_programs(root)

    contents: dict[Package, list[Path]] = {toolchain.packages[name]: [] for name in _COMPILED_IN}
    for name, source in sorted(libraries.items()):
        contents.setdefault(toolchain.owner(source), []).append(LIBRARIES / name)
    has_cuda = (root / CUDA).exists()
    licences.write(root / SHARE / "licenses", contents, toolchain, cuda=has_cuda)
    sbom.write(root / SHARE / "sbom.cdx.json", root, contents, cuda=has_cuda)
    _normalise_modes(root)
    write_manifest(root / MANIFEST, [*files_in(root), MANIFEST])
    return Tree(root, elf.least_glibc([*ours, *(root / LIBRARIES / name for name in libraries)]))


def write_manifest(path: Path, files: Iterable[Path]) -> None:
    path.write_text("".join(f"{file}\n" for file in sorted(files)))


def _add_abseil(root: Path, toolchain: Toolchain) -> dict[str, Path]:
    """Adds its headers and CMake package. Returns its libraries: that package needs them all."""
    for folder in ("include/absl", "lib/cmake/absl"):
        shutil.copytree(
            toolchain.prefix / folder, root / PRIVATE / folder, copy_function=shutil.copyfile
        )
    shutil.copy(ROOT / "packaging/insituDependencies.cmake", root / "lib/cmake/insitu")
    files = toolchain.files_of(toolchain.packages["libabseil"])
    return {file.name: file for file in files if file.match("lib/libabsl_*.so.*")}


def _remove_sdk(root: Path) -> None:
    shutil.rmtree(root / "include")
    shutil.rmtree(root / "lib/cmake")
    for file in root.glob("lib/libinsitu.so*"):
        file.unlink()


def _add_library(root: Path, name: str, source: Path, toolchain: Toolchain) -> None:
    """Under the name that the loader asks for, since a wheel can hold no link."""
    file = root / LIBRARIES / name
    run(toolchain.tool("strip"), "--strip-unneeded", "-o", file, source)
    folders = {folder.rstrip("/.") for folder in elf.search_path(file)}
    if folders != {"$ORIGIN"} and not elf.GLIBC.issuperset(elf.needed(file)):
        elf.set_search_path(file, ["$ORIGIN"])
    elf.forget_prefix(file, toolchain.prefix)


def _check_programs(root: Path) -> None:
    """Each must load, with every symbol bound, and be of the SDK's version."""
    for name in ("insitu", "insitu-worker", "insitu-coordinator"):
        output = run("env", "-i", "LD_BIND_NOW=1", root / "bin" / name, "--version")
        if VERSION not in output.split():
            raise PackagingError(f"{name} says {output.strip()!r}, but the SDK is {VERSION}")


def _normalise_modes(root: Path) -> None:
    """They must not depend on the builder's umask."""
    for path in root.rglob("*"):
        if not path.is_symlink():
            path.chmod(0o755 if path.is_dir() or path.parent == root / "bin" else 0o644)
