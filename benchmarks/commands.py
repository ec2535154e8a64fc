"""Timing a whole command, start-up included, for the benchmarks beside this file."""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path


def timed(words: list[str], folder: Path | None = None) -> float:
    """Runs `python -m WORDS`. Status 1 only says that a case failed; any other failure ends the benchmark."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", *words], cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stdout[-2000:] + done.stderr[-2000:])
    return time.perf_counter() - start
