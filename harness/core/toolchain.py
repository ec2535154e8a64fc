"""The versions and the machine that a result depends on."""

from __future__ import annotations

import hashlib
import platform
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

COMPILER_PACKAGE = "iree-base-compiler"  # the one whose releases `harness bisect` searches
OWN_COMPILER = "compiler of "  # with a config's name, the key for the version of its own compiler
_PACKAGES = (
    *("harness", COMPILER_PACKAGE, "iree-base-runtime", "numpy", "onnx", "onnxruntime", "onnxscript"),
    *("openvino", "torch", "torch-mlir", "transformers"),
)


def normal_architecture(name: str) -> str:
    """One name for what Linux, macOS and Windows each call differently."""
    name = name.lower()
    return {"amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}.get(name, name)


def current_architecture() -> str:
    return normal_architecture(platform.machine())


def current_toolchain() -> dict[str, str]:
    """The installed versions, found without importing the packages."""
    from importlib import metadata

    versions = {}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions | {"python": platform.python_version()}


@cache
def source_digest() -> str:
    """A hash of the harness's own code, whose version number does not change with each commit."""
    package, digest = Path(__file__).resolve().parents[1], hashlib.sha256()
    for name in sorted(file.relative_to(package).as_posix() for file in package.rglob("*.py")):
        if not name.startswith("builtin/"):
            digest.update(name.encode() + (package / name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


def differences(found: Mapping[str, str], wanted: Mapping[str, str]) -> str:
    """What differs between two tables of versions, in words. Empty if nothing does."""
    return ", ".join(
        f"{name} is {found.get(name) or 'missing'} and not {wanted.get(name) or 'missing'}"
        for name in sorted({*found, *wanted})
        if found.get(name) != wanted.get(name)
    )
