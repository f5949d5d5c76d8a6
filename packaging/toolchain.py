"""The conda environment that built insitu: its files, and the packages that they came from."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from project import PackagingError


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    build: str
    subdir: str
    licence: str
    sha256: str | None
    unpacked: Path
    """The installer's copy. It has the licences and the recipe, which the environment lacks."""

    def info(self) -> Path:
        folder = self.unpacked / "info"
        if not folder.is_dir():
            raise PackagingError(
                f"the licence of {self.name} was in {self.unpacked}, which is gone; remove "
                "insitu's cache folder, so that the toolchain is installed anew"
            )
        return folder

    def about(self) -> dict[str, Any]:
        return json.loads((self.info() / "about.json").read_text())


class Toolchain:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.packages: dict[str, Package] = {}
        self._owners: dict[str, Package] = {}
        for path in sorted(prefix.glob("conda-meta/*.json")):
            record = json.loads(path.read_text())
            package = Package(
                *(record[key] for key in ("name", "version", "build", "subdir")),
                licence=record.get("license", ""),
                sha256=record.get("sha256"),
                unpacked=Path(record.get("extracted_package_dir") or record["link"]["source"]),
            )
            self.packages[package.name] = package
            self._owners.update(dict.fromkeys(record["files"], package))

    def tool(self, name: str) -> Path:
        """One of binutils."""
        return self.prefix / f"bin/x86_64-conda-linux-gnu-{name}"

    def owner(self, file: Path) -> Package:
        package = self._owners.get(str(file.resolve().relative_to(self.prefix)))
        if package is None:
            raise PackagingError(f"{file} is from no package, so its licence is unknown")
        return package

    def files_of(self, package: Package) -> list[Path]:
        return [self.prefix / name for name, owner in self._owners.items() if owner == package]
