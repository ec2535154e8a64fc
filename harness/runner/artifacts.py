"""The folders that failures leave under a run's `artifacts`."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.core.errors import CannotRun
from harness.core.results import Result
from harness.core.text import shell_line

FOLDER = "artifacts"
SOURCES = "_sources"  # in place of a config, for copies of the user's files
_MARK = ".harness"  # tells our folders from any that the user has under `artifacts`


def relative_folder(case_id: str, config: str) -> str:
    """The folder for a result's artifacts.

    The hash keeps apart ids that differ only in their folders, in letter case or in odd characters.
    """
    name = re.sub(r"[^\w.-]+", "_", case_id.rpartition("/")[2], flags=re.ASCII)[:80]
    return f"{FOLDER}/{config}/{name}-{hashlib.sha256(os.fsencode(case_id)).hexdigest()[:8]}"


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Ends the run, and not just the case, if the run's folder is full or read-only."""
    try:
        yield
    except OSError as error:
        raise CannotRun(f"cannot write {folder}: {error.strerror or error}") from None


def make_empty(folder: Path) -> None:
    remove(folder)
    folder.mkdir(parents=True)


def seal(folder: Path) -> bool:
    """Marks a folder as ours, or removes it if nothing was written in it. Says whether it stays."""
    if not any(folder.iterdir()):
        remove(folder)
        return False
    (folder / _MARK).touch()
    return True


def command_text(commands: Iterable[Sequence[str]], out: Path) -> str:
    """Commands as shell text, with paths relative to the run's folder so that it can be moved."""
    prefix = f"{out}{os.sep}"
    return " &&\n".join(shell_line([word.replace(prefix, "") for word in command]) for command in commands)


def folders_of(result: Result) -> list[str]:
    """Its own folder, and those of the copies that its command reads, relative to the run's folder."""
    sources = re.findall(rf"{FOLDER}/{SOURCES}/[\w.-]+", result.reproduce)
    return [folder for folder in (result.artifacts, *sources) if folder]


def clear_earlier_run(out: Path, kept: Iterable[Result] = ()) -> None:
    """Removes only what we wrote, and leaves the folders of the results that are kept."""
    needed = {out / folder for result in kept for folder in folders_of(result)}
    for folder in (out / FOLDER).glob("*/*-" + "[0-9a-f]" * 8):
        if folder not in needed and ((folder / _MARK).exists() or any(folder.glob("module.mlir*"))):
            remove(folder)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
