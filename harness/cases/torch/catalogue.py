"""Which samples PyTorch's databases hold. Finding out takes half a minute, so the answer is kept on disk."""

from __future__ import annotations

import hashlib
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.files import reporting_os_errors, write_atomically
from harness.core.store import cache_dir

FORMAT_VERSION = 1
Entries = dict[str, list[str]]  # an entry's name to its samples, best first; none if it lacks the dtype


def require_torch() -> str:
    """The version of torch."""
    try:
        importlib.metadata.version("expecttest")
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError as error:
        raise UsageError(f"PyTorch cases need {error.name}: run pip install '.[torch]' in a clone") from None


def catalogue(kind: str, dtypes: Sequence[str]) -> dict[str, Entries]:
    """By dtype. `kind` is "opinfo", "backward" or "moduleinfo"."""
    folder = _folder()
    files = {dtype: folder / f"{kind}.{dtype}.json" for dtype in dtypes}
    if any(_read(file) is None for file in files.values()):
        from filelock import FileLock  # comes with torch

        with reporting_os_errors(folder, "write"):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "lock"):  # parallel collectors wait for one survey
                _survey([file.stem for file in files.values() if _read(file) is None], folder)
    return {dtype: _read(file) or {} for dtype, file in files.items()}


def _folder() -> Path:
    ranking = hashlib.sha256(Path(__file__).with_name("survey.py").read_bytes()).hexdigest()[:8]
    return cache_dir() / "torch-cases" / f"torch-{require_torch()}-{ranking}-v{FORMAT_VERSION}"


def _read(file: Path) -> Entries | None:
    try:
        entries = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
    return entries if isinstance(entries, dict) and entries else None


def _survey(parts: list[str], folder: Path) -> None:
    """In a new process, so that the one that lists cases stays free of torch and its threads."""
    if not parts:
        return
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "survey.json")
        command = [sys.executable, "-P", "-m", "harness.cases.torch.survey", str(out), *parts]
        environment = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
            raise UsageError(f"PyTorch could not list its test samples: {cause}")
        for part, entries in json.loads(out.read_bytes()).items():
            write_atomically(folder / f"{part}.json", json.dumps(entries))
