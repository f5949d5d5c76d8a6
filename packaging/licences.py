"""Gathers the licences of all that a tree holds."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from project import ROOT, VERSION, PackagingError, files_in
from toolchain import Package, Toolchain

# SQLite's: it is in the public domain.
_NEEDS_NO_TEXT = {"blessing"}

_INTRODUCTION = f"""\
insitu {VERSION} is under the Apache License 2.0, in insitu/LICENSE.

It comes with code of these conda-forge packages. The folder of a package's name has its
licences. For those under a GNU or Mozilla licence it also has the recipe that built the package,
which says where its source is. The libraries are linked dynamically, and may be replaced. They
were stripped of symbols, and paths of the machine that built insitu were overwritten in them.
"""
_CUDA = """
lib/libinsitu_cuda.so holds NVIDIA's static CUDA runtime, under the licence agreement of the CUDA
Toolkit. It loads cuBLAS and the driver, neither of which is included.
"""


def write(folder: Path, packages: Iterable[Package], toolchain: Toolchain, *, cuda: bool) -> None:
    _copy(ROOT / "LICENSE", folder / "insitu/LICENSE")
    lines = [_INTRODUCTION]
    for package in sorted(packages):
        texts = _texts_of(package, toolchain)
        if not texts and package.licence not in _NEEDS_NO_TEXT:
            raise PackagingError(f"{package.name} comes with no text of its licence")
        if any(family in package.licence for family in ("GPL", "MPL")):
            texts |= _recipe_of(package)
        for name, source in texts.items():
            _copy(source, folder / package.name / name)
        lines.append(f"{package.name} {package.version}: {package.licence}")
    (folder / "README.txt").write_text("\n".join(lines) + "\n" + (_CUDA if cuda else ""))


def _texts_of(package: Package, toolchain: Toolchain) -> dict[Path, Path]:
    folder = package.info() / "licenses"
    texts = {name: folder / name for name in files_in(folder)}
    for file in toolchain.files_of(package):
        installed = file.relative_to(toolchain.prefix)
        if installed.is_relative_to("share/licenses") or installed.match("share/doc/*/NOTICE*"):
            texts.setdefault(Path(file.name), file)
    if package.licence.startswith("GPL-3.0"):
        # GCC's libraries come with their exception, but not the licence that it amends.
        binutils = toolchain.packages["binutils_impl_linux-64"]
        texts[Path("COPYING3")] = binutils.info() / "licenses/COPYING3"
    return texts


def _recipe_of(package: Package) -> dict[Path, Path]:
    """A package that was built with others has the recipe of them all in `parent`."""
    recipe = package.info() / "recipe"
    source = recipe / "parent" if (recipe / "parent").is_dir() else recipe
    # That one only lists the downloads of the package's own build.
    names = (name for name in files_in(source) if name.name != "rendered_recipe.yaml")
    return {"recipe" / name: source / name for name in names}


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
