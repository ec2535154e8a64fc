"""Telling a fault of the machine from a failure of the case."""

from __future__ import annotations

import re
import shutil
from contextlib import suppress
from pathlib import Path

from harness.core import text
from harness.core.errors import CannotRun
from harness.core.failure import Failure, Outcome, Stage

_NO_SPACE = re.compile(
    r"^.*(?:No space left on device|quota exceeded|File too large|SIGXFSZ).*$", re.MULTILINE
)
_LEAST_FREE = 4 << 20  # bytes, for a compiler's temporary files
_COPIES_OF_SOURCE = 4


def is_short_of_space(scratch: Path, source_bytes: int = 0) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(scratch).free < _LEAST_FREE + _COPIES_OF_SOURCE * source_bytes
    return False


def check_space(failure: Failure, scratch: Path, source_bytes: int = 0) -> None:
    """Raises CannotRun if the failure may come from a full disk, which a compiler often does not say."""
    advice = f"Make room, or set TMPDIR if it is the disk of {scratch.parents[1]}. --resume then goes on."
    if said := _NO_SPACE.search(failure.message):
        raise CannotRun(f"no space to write a file: {text.one_line(said[0], 300)}\n{advice}")
    writes_files = failure.outcome == Outcome.ERROR and failure.stage in (
        Stage.IMPORT,
        Stage.COMPILE,
        Stage.RUN,
    )
    if (writes_files or failure.outcome == Outcome.CRASH) and is_short_of_space(scratch, source_bytes):
        seen = text.one_line(failure.message, 200)
        raise CannotRun(f"no space is left for temporary files, so this is not counted: {seen}\n{advice}")
