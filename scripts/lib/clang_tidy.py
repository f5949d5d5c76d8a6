"""Runs clang-tidy on the project's C++ files, except those that passed as they are now."""

import argparse
import functools
import hashlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
DROPPED_FLAGS = {"-MD"}
DROPPED_FLAGS_WITH_VALUE = {"-o", "-c", "-MT", "-MF"}
# Headers that mean the same wherever they are included: the standard's, and these libraries'.
LIBRARY = re.compile(r"\w+|(absl|arrow|Eigen|gmock|google|grpcpp|gtest|insitu/v1|onnx)/.*")
FEWEST_SHARING = 4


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


def with_includes(source: Path, build: Path) -> set[Path]:
    files, pending = set(), [source]
    while pending:
        file = pending.pop()
        if file not in files:
            files.add(file)
            pending += direct_includes(file, build)
    return files


def command_for(unit: Unit, options: argparse.Namespace) -> list[str]:
    tool = [options.clang_tidy, "--quiet", "--warnings-as-errors=*"]
    return [*tool, str(unit.source), "--", *unit.flags]


def pass_marker(unit: Unit, options: argparse.Namespace) -> Path:
    """Its name covers all that the verdict depends on, and is the same in every clone."""
    files = with_includes(unit.source, options.build)
    configs = {folder / ".clang-tidy" for file in files for folder in file.parents}
    files |= {config for config in configs if ROOT in config.parents and config.is_file()}
    texts = (f"{file}\n{file.read_text()}" for file in sorted(files))
    everything = "\0".join([*command_for(unit, options), *texts]).replace(f"{ROOT}", "")
    cache: Path = options.cache
    return cache / hashlib.sha256(everything.encode()).hexdigest()


def precompile(units: list[Unit], options: argparse.Namespace, header: Path) -> list[str]:
    """Flags that spare units of equal flags the parsing of the libraries that many of them use."""
    if len(units) < FEWEST_SHARING:
        return []
    users: Counter[str] = Counter()
    for unit in units:
        own = (
            f for f in with_includes(unit.source, options.build) if options.build not in f.parents
        )
        users.update({name for file in own for name in INCLUDE.findall(file.read_text())})
    shared = [name for name in users if LIBRARY.fullmatch(name) and 3 * users[name] >= len(units)]
    header.write_text("".join(f"#include <{name}>\n" for name in sorted(shared)))
    compiler = Path(options.clang_tidy).with_name("clang++-22")
    command = [compiler, *units[0].flags, "-fpch-instantiate-templates", "-xc++-header", header]
    subprocess.run([*command, "-o", f"{header}.pch"], cwd=options.build, check=True)
    return ["-include-pch", f"{header}.pch"]


def findings(units: list[Unit], options: argparse.Namespace) -> int:
    """Checks units of equal flags, prints what it finds, and counts those that fail."""
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        more_flags = precompile(units, options, Path(folder, "libraries.h"))
        for unit in units:
            passed, command = pass_marker(unit, options), command_for(unit, options) + more_flags
            result = subprocess.run(
                command, cwd=options.build, capture_output=True, text=True, check=False
            )
            text = ""
            if result.returncode == 0:
                passed.touch()
            else:
                failures += 1
                text = f"\n{result.stdout}{result.stderr}exit status {result.returncode}"
            print(f"{unit.source.relative_to(ROOT)}{text}", flush=True)
    return failures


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
    by_flags = defaultdict(list)
    for unit in units:
        if not pass_marker(unit, options).exists():
            by_flags[unit.flags].append(unit)
    groups = sorted(by_flags.values(), key=len, reverse=True)
    cached = len(units) - sum(map(len, groups))
    pool = ThreadPoolExecutor(options.jobs)
    try:
        failures = sum(pool.map(lambda group: findings(group, options), groups))
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"clang-tidy: {len(units)} files, {cached} unchanged, {failures} with findings")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
