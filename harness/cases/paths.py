"""Cases that are files or folders on disk. The formats say which ones are."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from harness.core.case import Case
from harness.core.errors import UsageError
from harness.core.format import Format, formats
from harness.core.options import CaseOptions
from harness.core.source import Source

_RUN_FILES = {"run.json", "results.jsonl"}
_RUN_FOLDERS = ("artifacts", "triage", "linked-files")
_SHOWN = 3


class Found(NamedTuple):
    path: Path
    format: Format
    parts: tuple[str, ...]  # of its id


@dataclass(frozen=True)
class _Keys:
    path: str = "."


def files_source(source: Source) -> list[Case]:
    """Every case under `path`, which is the suite's own folder unless given."""
    relative = source.keys(_Keys).path
    if not (source.folder / relative).exists():
        raise UsageError(f"{source.where}: the path {relative!r} does not exist")
    root = (source.folder / relative).resolve()
    base = source.folder if root.is_relative_to(source.folder) else root.parent
    found = [each._replace(parts=(source.suite, *each.parts)) for each in find_cases(root, base)]
    return make_cases(found, source.options)


def find_cases(root: Path, base: Path) -> list[Found]:
    """The cases at or under `root`, with ids that are their paths from `base`."""
    found = []
    for path, format in _walk(root, frozenset()):
        name = path.name[: -len(_suffix(path, format)) or None]
        found.append(Found(path, format, (*path.relative_to(base).parts[:-1], name)))
    return found


def make_cases(found: Sequence[Found], options: CaseOptions) -> list[Case]:
    return [
        replace(case, target=case.target or str(path), standalone=case.target or str(path))
        for (path, format, _), case_id in zip(found, _unique_ids(found), strict=True)
        for case in format.cases(path, case_id, options)
    ]


def files_not_read(paths: Iterable[Path]) -> list[str]:
    """Remarks on stored outputs that lie beside cases which are single files, and so have none."""
    remarks = []
    by_folder: dict[Path, set[Path]] = defaultdict(set)
    for path in filter(os.path.isfile, paths):
        by_folder[path.parent].add(path)
    for folder, files in sorted(by_folder.items()):
        takers = [format for format in formats() if any(map(format.takes_file, files))]
        names = sorted(entry.name for entry in folder.glob("[!.]*") if entry not in files)
        if unread := [name for format in takers for name in format.stored_outputs(names)]:
            remarks.append(
                f"Not read in {folder}: {', '.join(unread[:_SHOWN])}{', ...' if unread[_SHOWN:] else ''}. "
                "Stored outputs count only in a folder with one model, and when that folder is what is run."
            )
    return remarks


def _walk(root: Path, visited: frozenset[Path]) -> Iterator[tuple[Path, Format]]:
    if not root.is_dir():
        if format := next((format for format in formats() if format.takes_file(root)), None):
            yield root, format
        return
    if root.resolve() in visited:  # a link back to a folder above
        return
    try:
        entries = sorted(entry for entry in root.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise UsageError(f"{root}: cannot be read: {error.strerror}") from None
    names = {entry.name for entry in entries}
    if format := next((format for format in formats() if format.takes_folder(names)), None):
        yield root, format
    elif not (visited and names >= _RUN_FILES):  # a run's MLIR files are no new cases
        entries = [entry for entry in entries if not (names >= _RUN_FILES and entry.name in _RUN_FOLDERS)]
        below = visited | {root.resolve()}
        inside = [found for entry in entries for found in _walk(entry, below)]
        is_one_case = len(inside) == 1 and inside[0][0] == root / inside[0][1].main_file
        yield from [(root, inside[0][1])] if is_one_case else inside


def _suffix(path: Path, format: Format) -> str:
    """The suffix by which a format takes a path. Empty for a folder."""
    if path.is_dir():
        return ""
    return max((each for each in format.suffixes if path.name.lower().endswith(each)), key=len, default="")


def _unique_ids(found: Sequence[Found]) -> list[str]:
    """Makes ids distinct: by adding the kind of file if that is enough, else the folders above."""
    namesakes: dict[tuple[str, ...], list[Found]] = defaultdict(list)
    for each in found:
        namesakes[each.parts].append(each)
    ids = {}
    for parts, group in namesakes.items():
        kinds = [_suffix(each.path, each.format)[1:] or "folder" for each in group]
        same_kind = Counter(kinds)
        endings = Counter(each.path.parts[start:] for each in group for start in range(len(each.path.parts)))
        for (path, _, _), kind in zip(group, kinds, strict=True):
            folders, depth = parts[:-1], len(parts) + 1
            if same_kind[kind] > 1:
                while depth < len(path.parts) and endings[path.parts[-depth:]] > 1:
                    depth += 1
                folders = path.parts[1:][-depth:-1]
            ids[path] = "/".join((*folders, *([kind] if len(same_kind) > 1 else []), parts[-1]))
    return [ids[each.path] for each in found]
