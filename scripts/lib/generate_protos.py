"""Generates the protocol's Python modules. Run it through scripts/generate-protos."""

import argparse
import sys
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2, struct_pb2
from grpc_tools import protoc
from onnx import onnx_ml_pb2

ROOT = Path(__file__).resolve().parents[2]


def generate(folder: Path) -> None:
    # onnx/onnx-ml.proto is not in the repository, so protoc gets the onnx package's descriptor.
    imports = descriptor_pb2.FileDescriptorSet()
    onnx_ml_pb2.DESCRIPTOR.CopyToProto(imports.file.add())
    imports.file[0].options.ClearField("optimize_for")
    struct_pb2.DESCRIPTOR.CopyToProto(imports.file.add())
    (folder / "onnx.binpb").write_bytes(imports.SerializeToString())
    arguments = [
        "protoc",
        f"--proto_path={ROOT / 'proto'}",
        f"--descriptor_set_in={folder / 'onnx.binpb'}",
        f"--python_out={folder}",
        f"--pyi_out={folder}",
        *map(str, sorted((ROOT / "proto/insitu").rglob("*.proto"))),
    ]
    if protoc.main(arguments) != 0:
        sys.exit("protoc failed")


def wanted_files() -> dict[Path, bytes]:
    """Only daemons speak the link protocol, so its module goes to the tests."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder)
        files = {
            ROOT / "client/python/src" / path.relative_to(folder): path.read_bytes()
            for path in folder.rglob("*_pb2.py*")
            if path.stem != "link_pb2"
        }
        files[ROOT / "tests/python/link_pb2.py"] = (folder / "insitu/v1/link_pb2.py").read_bytes()
        return files


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/generate-protos", description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a module is out of date")
    check = parser.parse_args().check

    wanted = wanted_files()
    package = ROOT / "client/python/src"
    obsolete = {*package.rglob("*_pb2.py"), *package.rglob("*_pb2.pyi")} - wanted.keys()
    stale = [path for path in wanted if not path.exists() or path.read_bytes() != wanted[path]]
    if check and (stale or obsolete):
        names = ", ".join(str(path.relative_to(ROOT)) for path in [*stale, *obsolete])
        sys.exit(f"Out of date: {names}. Run scripts/generate-protos.")
    for path in stale:
        path.write_bytes(wanted[path])
    for path in obsolete:
        path.unlink()


if __name__ == "__main__":
    main()
