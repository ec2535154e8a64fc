"""Links from the page to the files of runs, which hold wherever the report's folder is moved."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from harness.core.files import link_or_copy, reporting_os_errors

COPIES = "linked-files"
_FILES_LISTED = 12


class Folder(NamedTuple):
    url: str
    # A web server does not list a folder, so the page links to each file: its name, and the same quoted.
    files: tuple[tuple[str, str], ...]


class Links:
    """Makes relative links to runs' files. Files outside the report's folder are hard-linked or copied in."""

    def __init__(self, out: Path) -> None:
        self._out = out.resolve()
        self._homes: dict[Path, Path] = {}
        self._folders: dict[Path, Folder | None] = {}
        self._copies = 0
        shutil.rmtree(self._out / COPIES, ignore_errors=True)

    def home(self, run_folder: Path) -> Path:
        """Where the run's files are, from the report's folder."""
        if run_folder not in self._homes:
            real = run_folder.resolve()
            if real.is_relative_to(self._out):
                self._homes[run_folder] = real.relative_to(self._out)
            else:
                self._copies += 1
                self._homes[run_folder] = Path(COPIES, f"{self._copies}-{real.name}")
        return self._homes[run_folder]

    def folder(self, run_folder: Path, source: Path) -> Folder | None:
        """Links to a folder's files. None if it is missing or lies outside the run's folder."""
        if source not in self._folders:
            self._folders[source] = self._link(run_folder, source)
        return self._folders[source]

    def _link(self, run_folder: Path, source: Path) -> Folder | None:
        root = run_folder.resolve()
        if not os.path.isdir(source) or root not in source.resolve().parents:
            return None
        place = self.home(run_folder) / source.resolve().relative_to(root)
        with reporting_os_errors(self._out / place, "write"):
            if place.parts[0] == COPIES and not (self._out / place).exists():
                _copy(source, self._out / place)
            names = sorted(path.name for path in source.iterdir() if path.is_file() and not path.is_symlink())
        files = tuple((name, quote(os.fsencode(name))) for name in names[:_FILES_LISTED])
        return Folder("./" + quote(os.fsencode(place.as_posix())), files)


def _copy(source: Path, copy: Path) -> None:
    copy.mkdir(parents=True)
    for path in source.iterdir():
        if not path.is_symlink():
            (_copy if path.is_dir() else link_or_copy)(path, copy / path.name)
