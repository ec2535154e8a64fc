"""What a failure leaves in the run's folder, and the commands that reproduce it."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.core.backend import Module, Target
from harness.core.case import Case

if TYPE_CHECKING:
    import numpy as np

FOLDER = "artifacts"
IR_DUMP = "ir-after-each-pass.mlir"


def relative_folder(case_id: str, config: str) -> str:
    """The hash keeps apart ids that differ only in their folders, in letter case or in odd characters."""
    name = re.sub(r"[^\w.-]+", "_", case_id.rpartition("/")[2], flags=re.ASCII)[:80]
    return f"{FOLDER}/{config}/{name}-{hashlib.sha256(os.fsencode(case_id)).hexdigest()[:8]}"


def shell_line(command: Sequence[str]) -> str:
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)


def rerun_command(case: Case, config: str, options: Sequence[str]) -> str:
    return shell_line(["harness", "run", case.target or case.id, "-c", config, *options])


def write(
    folder: Path, module: Module, target: Target, data: tuple[list[np.ndarray], list[np.ndarray]] | None
) -> tuple[Path, str]:
    """Gives the MLIR file and the stock commands. `data` is the arguments and the expected results."""
    from harness.formats.mlir.mlir_files import portable_copy

    remove(folder)
    folder.mkdir(parents=True)
    source = portable_copy(module.path, folder)
    commands = [target.compile_command(source), target.run_command(folder, module, *data) if data else []]
    return source, " &&\n".join(shell_line(command) for command in commands if command)


def clear_earlier_run(out: Path) -> None:
    """Removes only what we wrote: `out` may be a folder in which the user has `artifacts` of their own."""
    for folder in (out / FOLDER).glob("*/*-" + "[0-9a-f]" * 8):
        if any(folder.glob("module.mlir*")):
            remove(folder)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
