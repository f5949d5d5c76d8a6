"""Puts the tree into a prefix that other software may share. Run it through scripts/install."""

import argparse
import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import tree
from project import VERSION, PackagingError, check_writable, files_in, run_main, workspace
from tree import MANIFEST


def installed_files(prefix: Path) -> set[Path]:
    """Those of an earlier install, or of an unpacked archive."""
    try:
        lines = (prefix / MANIFEST).read_text(errors="replace").splitlines()
    except FileNotFoundError:
        return set()
    for number, line in enumerate(lines, start=1):
        # Files of this list get removed, so a damaged one must name nobody else's.
        if Path(line).is_absolute() or ".." in Path(line).parts or "insitu" not in line:
            raise PackagingError(f"{prefix / MANIFEST}:{number}: {line!r} is no file of insitu")
    return {MANIFEST, *map(Path, lines)}


def check_room(prefix: Path, new: set[Path], old: set[Path]) -> None:
    for folder in sorted({(prefix / name).parent for name in new}):
        check_writable(folder)
    foreign = [
        str(path)
        for name in sorted(new)
        if os.path.lexists(path := prefix / name) and (name not in old or path.is_dir())
    ]
    if foreign:
        more = f" and {len(foreign) - 3} more" if len(foreign) > 3 else ""
        raise PackagingError(
            f"nothing was installed, since it would replace {', '.join(foreign[:3])}{more}, which "
            "no earlier install put there; move that away, or choose another prefix"
        )


@contextlib.contextmanager
def locked(prefix: Path) -> Iterator[None]:
    descriptor = os.open(prefix, os.O_RDONLY | os.O_DIRECTORY)
    try:
        # NFS cannot lock a folder.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def install(source: Path, prefix: Path) -> None:
    """Copies every file before it replaces any, so a full disk leaves the old version whole.

    Files are replaced by renaming, which a running program does not notice.
    """
    new, old = set(files_in(source)), installed_files(prefix)
    check_room(prefix, new, old)
    staged = {name: (prefix / name).with_name(f".{name.name}.insitu-new") for name in new}
    both = (prefix / MANIFEST).with_name(".files.insitu-both")
    try:
        for name, path in staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            shutil.copy(source / name, path, follow_symlinks=False)
        # If the renaming is cut short, the next run still knows every file for ours.
        tree.write_manifest(both, old | new)
        both.replace(prefix / MANIFEST)
        # Programs go last, when their libraries are there.
        for name in sorted(new - {MANIFEST}, key=lambda name: name.parts[0] == "bin"):
            staged[name].replace(prefix / name)
        for name in old - new:
            remove(prefix, name)
        staged[MANIFEST].replace(prefix / MANIFEST)
    finally:
        for path in (*staged.values(), both):
            path.unlink(missing_ok=True)


def remove(prefix: Path, name: Path) -> None:
    """Removes the file, and the folders of our own that this leaves empty."""
    (prefix / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in name.parents:
            if "insitu" in folder.parts:
                (prefix / folder).rmdir()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check-only", action="store_true")
    parser.add_argument("--without-sdk", action="store_true")
    parser.add_argument("prefix", type=lambda name: Path(name).absolute())
    options = parser.parse_args()
    prefix = options.prefix
    check_writable(prefix)
    programs = {Path("bin", name) for name in ("insitu", "insitu-coordinator", "insitu-worker")}
    check_room(prefix, programs, installed_files(prefix))
    if options.check_only:
        return

    with workspace() as scratch:
        made = tree.make(scratch / "tree", sdk=not options.without_sdk, cuda=True)
        prefix.mkdir(parents=True, exist_ok=True)
        with locked(prefix):
            install(made.root, prefix)
    print(f"insitu {VERSION} is in {prefix}")


if __name__ == "__main__":
    run_main(main)
