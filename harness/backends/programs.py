"""Finding a program that a config file names."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from harness.core.errors import UsageError


def find_program(spec: str, folder: Path, what: str) -> str:
    """The absolute path of a program, found in the config file's `folder` or else on the PATH."""
    beside = os.path.join(folder, os.path.expanduser(spec))
    found = beside if os.path.isfile(beside) else shutil.which(spec)
    if found is None:
        raise UsageError(f"{what} '{spec}' is not there, beside the file or on the PATH")
    if not os.access(found, os.X_OK):
        raise UsageError(f"{what} '{found}' is not executable")
    return os.path.abspath(found)
