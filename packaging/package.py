"""Writes the archive, the two wheels and their checksums. Run it through scripts/package."""

import argparse
import gzip
import hashlib
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tree
import wheels
from project import TIMESTAMP, VERSION, check_writable, run_main, workspace

NAME = f"insitu-{VERSION}-linux-x86_64"


def build_archive(folder: Path, whole: tree.Tree) -> Path:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "root", "root"
        member.mtime = TIMESTAMP
        return member

    path = folder / f"{NAME}.tar.gz"
    with (
        gzip.GzipFile(path, "wb", compresslevel=6, mtime=TIMESTAMP) as packed,
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        archive.add(whole.root, NAME, filter=anonymous)
    return path


def write_checksums(folder: Path, files: list[Path]) -> Path:
    lines = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files)
    path = folder / "SHA256SUMS"
    path.write_text("".join(lines))
    return path


def publish(file: Path, folder: Path) -> None:
    """No file is ever half there under its own name."""
    partial = folder / f".{file.name}.partial"
    try:
        shutil.move(file, partial)
        partial.replace(folder / file.name)
    finally:
        partial.unlink(missing_ok=True)
    print(folder / file.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check-only", action="store_true")
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    options = parser.parse_args()
    check_writable(options.folder)
    if options.check_only:
        return

    with workspace() as scratch, ThreadPoolExecutor(1) as pool:
        archive = pool.submit(
            build_archive, scratch, tree.make(scratch / NAME, sdk=True, cuda=True)
        )
        # The CUDA back end needs NVIDIA's libraries, which a manylinux wheel may not count on.
        programs = tree.make(scratch / "programs", sdk=False, cuda=False)
        files = [wheels.build_sdk(scratch), wheels.build_daemons(programs, scratch)]
        files.append(archive.result())
        options.folder.mkdir(parents=True, exist_ok=True)
        for file in [*files, write_checksums(scratch, files)]:
            publish(file, options.folder)


if __name__ == "__main__":
    run_main(main)
