"""Checks with `buf breaking` that the protocol and the stored messages extend the released ones."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

ROOT = Path(__file__).resolve().parents[2]
RELEASED = ROOT / "proto/released.binpb"
# Only programs of one build speak it.
UNRELEASED = {"internal/runtime.proto"}

Files = dict[str, FileDescriptorProto]


def read(images: Iterable[Path]) -> Files:
    sets = (FileDescriptorSet.FromString(image.read_bytes()) for image in images)
    return {file.name: file for each in sets for file in each.file if file.name not in UNRELEASED}


def write(files: Files, path: Path) -> Path:
    path.write_bytes(FileDescriptorSet(file=files.values()).SerializeToString(deterministic=True))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--buf", help="check with this program")
    action.add_argument("--record", action="store_true", help="make today's the released protocol")
    options = parser.parse_args()

    current = read(sorted(options.build.glob("proto/insitu*.binpb")))
    if not current:
        sys.exit(f"{options.build} has no image of the protocol; build it first")
    own = {name: file for name, file in current.items() if (ROOT / "proto" / name).exists()}
    if options.record:
        for file in own.values():
            file.ClearField("source_code_info")
        write(own, RELEASED)
        return
    imported = {name: file for name, file in current.items() if name not in own}
    with tempfile.TemporaryDirectory() as folder:
        new = write(current, Path(folder, "new.binpb"))
        old = write(imported | read([RELEASED]), Path(folder, "old.binpb"))
        command = [options.buf, "breaking", new, "--against", old, "--config", ROOT / "buf.yaml"]
        sys.exit(subprocess.run(command, check=False).returncode)


if __name__ == "__main__":
    main()
