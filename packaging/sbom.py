"""Writes a tree's bill of materials, in CycloneDX 1.6."""

import datetime
import hashlib
import json
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cyclonedx.schema import SchemaVersion
from cyclonedx.spdx import is_expression
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from project import METADATA, TIMESTAMP, VERSION, PackagingError
from toolchain import Package

_CUDA_RUNTIME = {
    "type": "library",
    "bom-ref": "cudart_static",
    "name": "cudart_static",
    "supplier": {"name": "NVIDIA"},
    "description": "Linked into lib/libinsitu_cuda.so",
    "licenses": [{"license": {"name": "NVIDIA CUDA Toolkit EULA"}}],
}


def write(
    path: Path, root: Path, contents: Mapping[Package, Sequence[Path]], *, cuda: bool
) -> None:
    """`contents` has each package's libraries, relative to `root`."""
    components = [_component(package, contents[package], root) for package in sorted(contents)]
    if cuda:
        components.append(_CUDA_RUNTIME)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": datetime.datetime.fromtimestamp(TIMESTAMP, datetime.UTC).isoformat(),
            "component": {
                "type": "application",
                "bom-ref": "insitu",
                "name": "insitu",
                "version": VERSION,
                "licenses": _licences(METADATA["license"]),
            },
        },
        "components": components,
        "dependencies": [{"ref": "insitu", "dependsOn": [each["bom-ref"] for each in components]}],
    }
    document["serialNumber"] = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(document)).urn
    text = json.dumps(document, indent=2) + "\n"
    if problem := JsonStrictValidator(SchemaVersion.V1_6).validate_str(text):
        raise PackagingError(f"the SBOM breaks CycloneDX's schema: {problem}")
    path.write_text(text)


def _component(package: Package, files: Sequence[Path], root: Path) -> dict[str, Any]:
    qualifiers = {"build": package.build, "channel": "conda-forge", "subdir": package.subdir}
    purl = str(PackageURL("conda", None, package.name, package.version, qualifiers))
    component: dict[str, Any] = {
        "type": "library",
        "bom-ref": purl,
        "name": package.name,
        "version": package.version,
        "purl": purl,
        "licenses": _licences(package.licence),
    }
    if package.sha256:
        component["hashes"] = _hashes(package.sha256)
    if home := package.about().get("home"):
        component["externalReferences"] = [{"type": "website", "url": home}]
    if files:
        component["components"] = [_file(root, file) for file in files]
    return component


def _file(root: Path, name: Path) -> dict[str, Any]:
    digest = hashlib.sha256((root / name).read_bytes()).hexdigest()
    return {"type": "file", "name": str(name), "hashes": _hashes(digest)}


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]


def _licences(text: str) -> list[dict[str, Any]]:
    return [{"expression": text} if is_expression(text) else {"license": {"name": text}}]
