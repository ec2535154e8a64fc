"""IREE's releases on the package index. Each is installed once, compiler and runtime, in the cache."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

from packaging.version import InvalidVersion, Version

from harness.core.errors import UsageError
from harness.core.schema import suggest
from harness.core.store import Store

_COMPILER, _RUNTIME = "iree-base-compiler", "iree-base-runtime"


def between(first: str, last: str) -> list[str]:
    """The published releases from `first` to `last`. Nightly builds are included only if an end is one."""
    try:
        ends = [Version(first), Version(last)]
    except InvalidVersion as error:
        raise UsageError(f"not a release number: {error}") from None
    nightly = ["--pre"] if any(end.is_prerelease for end in ends) else []
    listing = re.search(
        r"^Available versions: (.*)", _pip("index", "versions", *nightly, _COMPILER), re.MULTILINE
    )
    names = listing[1].split(", ") if listing else []
    known = sorted(map(Version, names))
    for end in ends:
        if end not in known:
            hint = suggest(str(end), names) or f"; it has {', '.join(names[:12])}"
            raise UsageError(f"the package index has no {_COMPILER} {end}{hint}")
    chosen = [str(version) for version in known if min(ends) <= version <= max(ends)]
    return chosen if ends[0] <= ends[1] else chosen[::-1]


def programs(release: str) -> tuple[Path, Path]:
    """The release's `iree-compile` and `iree-run-module`. Raises UsageError."""
    version = Version(release)
    # A patch release of the compiler may come without one of the runtime.
    runtime = f"=={version}" if version.is_prerelease else f">={version.major}.{version.minor},<={version}"
    suffix = ".exe" if os.name == "nt" else ""
    names = (f"iree/compiler/_mlir_libs/iree-compile{suffix}", f"iree/_runtime_libs/iree-run-module{suffix}")

    def install(folder: Path) -> None:
        options = ("--no-deps", "--no-compile", "--only-binary=:all:", f"--target={folder}")
        _pip("install", *options, f"{_COMPILER}=={version}", f"{_RUNTIME}{runtime}")
        if absent := [name for name in names if not (folder / name).is_file()]:
            raise UsageError(f"its wheels have no {Path(absent[0]).name}")

    try:
        folder = Store("iree-releases-1").folder_made_by(str(version), install)
    except OSError as error:
        raise UsageError(f"cannot install IREE {version} in the cache: {error.strerror}") from None
    return folder / names[0], folder / names[1]


def _pip(*words: str) -> str:
    """Runs pip on the user's own index, without constraints, which would pin the current release."""
    environment = {name: value for name, value in os.environ.items() if name != "PIP_CONSTRAINT"}
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *words]
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise UsageError(f"pip {words[0]} failed: {done.stderr.strip().rpartition(chr(10))[2]}")
    return done.stdout
