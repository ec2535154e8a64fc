"""Where the harness keeps what it can rebuild."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def cache_dir() -> Path:
    """`HARNESS_CACHE_DIR`, else the platform's cache folder for this user. It may not exist yet."""
    if chosen := os.environ.get("HARNESS_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return (Path(base) if base else Path.home() / usual) / "harness"
