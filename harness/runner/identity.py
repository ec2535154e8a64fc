"""What a result depends on. Results are put together only where it is the same."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harness.backends.config import CaseLists
from harness.core.results import current_architecture, current_toolchain
from harness.runner import Task
from harness.runner.local_files import files_of

_PACKAGE = Path(__file__).resolve().parents[1]


def toolchain() -> dict[str, str]:
    """With a hash of the harness's own code, whose version number does not change with each commit."""
    digest = hashlib.sha256()
    for name in sorted(file.relative_to(_PACKAGE).as_posix() for file in _PACKAGE.rglob("*.py")):
        if not name.startswith("builtin/"):
            digest.update(name.encode() + (_PACKAGE / name).read_bytes().replace(b"\r\n", b"\n"))
    own = {"architecture": current_architecture(), "harness source": digest.hexdigest()[:12]}
    return current_toolchain() | own


def differences(found: Mapping[str, str], wanted: Mapping[str, str]) -> str:
    """Empty if there are none."""
    return ", ".join(
        f"{name} is {found.get(name, 'missing')} and not {wanted.get(name, 'missing')}"
        for name in sorted({*found, *wanted})
        if found.get(name) != wanted.get(name)
    )


def task_digest(task: Task) -> str:
    """Changes with the case, its options, its config, and the size or time of any file that they read."""
    config = task.config
    files = [*files_of(task), *([Path(config.compiler)] if os.path.isfile(config.compiler) else [])]
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    lists = [task.name in names for names in vars(config.lists).values()]  # sets have no stable text
    text = ascii((task.case, replace(config, lists=CaseLists()), lists, stamps))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
