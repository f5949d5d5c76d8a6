"""Runs clang-tidy on the project's C++ files, except those that passed as they are now."""

import argparse
import functools
import hashlib
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
DROPPED_FLAGS = {"-MD"}
DROPPED_FLAGS_WITH_VALUE = {"-o", "-c", "-MT", "-MF"}


class Unit(NamedTuple):
    source: Path
    flags: tuple[str, ...]


def find_units(build: Path) -> list[Unit]:
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiled = Path(entry["file"])
        sources = [compiled]
        if compiled.parent.name == "Unity":
            names = INCLUDE.findall(compiled.read_text())
            sources = [(ROOT / name).resolve() for name in names]
        for source in sources:
            if source.suffix == ".cc" and ROOT in source.parents and build not in source.parents:
                flags = tuple(clang_flags(shlex.split(entry["command"])))
                units.setdefault(source, Unit(source, flags))
    # A change in how CMake names sources must not leave them unchecked.
    for folder in ("common", "server", "client"):
        for source in (ROOT / folder).rglob("*.cc"):
            if source not in units and "cuda" not in source.relative_to(ROOT).parts:
                sys.exit(f"clang-tidy: {source.relative_to(ROOT)} is not in the build")
    return list(units.values())


def clang_flags(command: list[str]) -> Iterator[str]:
    """Turns a command of conda's GCC into flags that show clang the same headers."""
    compiler, *words = command
    prefix = Path(compiler).parents[1]
    target = Path(compiler).name.removesuffix("-g++")
    yield from (
        f"--target={target}",
        f"--gcc-toolchain={prefix}",
        f"--sysroot={prefix / target / 'sysroot'}",
        "-Wno-unknown-warning-option",
    )
    remaining = iter(words)
    for word in remaining:
        if word in DROPPED_FLAGS_WITH_VALUE:
            next(remaining)
        elif word not in DROPPED_FLAGS:
            yield word


@functools.cache
def generated_folders(build: Path) -> list[Path]:
    return [build / "proto", *sorted(build.glob("*/**/generated"))]


@functools.cache
def direct_includes(file: Path, build: Path) -> list[Path]:
    """The project's own headers, generated ones too. The rest belong to the toolchain."""
    folders = (file.parent, ROOT, ROOT / "client/cpp/include", *generated_folders(build))
    candidates = (folder / name for name in INCLUDE.findall(file.read_text()) for folder in folders)
    return [path.resolve() for path in candidates if path.is_file()]


def fingerprint(unit: Unit, command: list[str], build: Path) -> str:
    """Covers all that the verdict depends on, and is the same in every clone."""
    files, pending = set(), [unit.source]
    while pending:
        file = pending.pop()
        if file not in files:
            files.add(file)
            pending += direct_includes(file, build)
    configs = {folder / ".clang-tidy" for file in files for folder in file.parents}
    files |= {config for config in configs if ROOT in config.parents and config.is_file()}
    parts = [*command, *(f"{file}\n{file.read_text()}" for file in sorted(files))]
    return hashlib.sha256("\0".join(parts).replace(f"{ROOT}", "").encode()).hexdigest()


def findings(unit: Unit, options: argparse.Namespace) -> str | None:
    """None if the file passed before, and an empty text if it passes now."""
    command = [options.clang_tidy, "--quiet", "--warnings-as-errors=*", str(unit.source)]
    command += ["--", *unit.flags]
    passed = options.cache / fingerprint(unit, command, options.build)
    if passed.exists():
        return None
    result = subprocess.run(command, cwd=options.build, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return f"{result.stdout}{result.stderr}exit status {result.returncode}"
    passed.touch()
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--build", type=lambda name: Path(name).resolve(), required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", nargs="*", type=Path, help="check only these")
    options = parser.parse_args()

    chosen = {file.resolve() for file in options.files}
    units = [unit for unit in find_units(options.build) if not chosen or unit.source in chosen]
    if not units:
        sys.exit("clang-tidy: there is no file to check")
    options.cache.mkdir(parents=True, exist_ok=True)
    failures = cached = 0
    pool = ThreadPoolExecutor(options.jobs)
    try:
        futures = {pool.submit(findings, unit, options): unit for unit in units}
        for done, future in enumerate(as_completed(futures), start=1):
            text = future.result()
            cached += text is None
            failures += bool(text)
            if text is not None:
                name = futures[future].source.relative_to(ROOT)
                print(f"[{done}/{len(units)}] {name}\n{text}".rstrip(), flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"clang-tidy: {len(units)} files, {cached} unchanged, {failures} with findings")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
