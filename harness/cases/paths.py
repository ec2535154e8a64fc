"""Cases that are files or folders on disk."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.cases.torch.listing import declares_cases
from harness.core.case import Case
from harness.core.errors import UsageError
from harness.core.options import CaseOptions
from harness.core.schema import check_keys
from harness.core.source import FILE_KINDS, Source, resolve
from harness.formats.onnx.handles import IREE_FLAGS_FILE, IreeFolderCase, OnnxFolderCase


def files_source(source: Source) -> list[Case]:
    """Every case under `path`, which is the suite's own folder unless given."""
    check_keys(source.table, ("kind", "path"), source.where)
    relative = source.table.get("path", ".")
    if not isinstance(relative, str) or not (source.folder / relative).exists():
        raise UsageError(f"{source.where}: the path {relative!r} does not exist")
    root = (source.folder / relative).resolve()
    base = source.folder if root.is_relative_to(source.folder) else root.parent
    found = [(path, (source.suite, *_parts(path, base))) for path in case_paths(root)]
    return make_cases(found, source.options)


def named_case_paths(root: Path) -> list[tuple[Path, tuple[str, ...]]]:
    """The cases at or under a path, each with the parts of its id."""
    return [(path, _parts(path, root.parent)) for path in case_paths(root)]


def case_paths(root: Path, visited: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if not root.is_dir():
        suffix = _suffix(root)
        if suffix in FILE_KINDS and (suffix != ".py" or declares_cases(root)):
            yield root
        return
    if root.resolve() in visited:  # a link back to a folder above
        return
    try:
        entries = sorted(entry for entry in root.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise UsageError(f"{root}: cannot be read: {error.strerror}") from None
    names = {entry.name for entry in entries}
    if IREE_FLAGS_FILE in names or any(name.startswith("test_data_set_") for name in names):
        yield root
    elif visited and {"run.json", "results.jsonl"} <= names:
        return  # the output of a run, whose MLIR files are no new cases
    else:
        inside = [path for entry in entries for path in case_paths(entry, visited | {root.resolve()})]
        yield from [root] if inside == [root / "model.onnx"] else inside


def make_cases(found: list[tuple[Path, tuple[str, ...]]], options: CaseOptions) -> list[Case]:
    ids = _unique_ids(found)
    cases = []
    for (path, _), case_id in zip(found, ids, strict=True):
        made = _make_case(path, case_id, options)
        cases += [
            replace(case, target=case.target or str(path))
            for case in (made if isinstance(made, list) else [made])
        ]
    return cases


def _suffix(path: Path) -> str:
    return ".tar.gz" if path.name.lower().endswith(".tar.gz") else path.suffix.lower()


def _parts(path: Path, base: Path) -> tuple[str, ...]:
    name = path.name if path.is_dir() else path.name[: -len(_suffix(path)) or None]
    return (*path.relative_to(base).parts[:-1], name)


def _unique_ids(found: list[tuple[Path, tuple[str, ...]]]) -> list[str]:
    """Namesakes are told apart by their kind if that does it, else by the folders above them."""
    counts = Counter(parts for _, parts in found)
    kinds = ["folder" if path.is_dir() else _suffix(path)[1:] for path, _ in found]
    same_kind = Counter((parts, kind) for (_, parts), kind in zip(found, kinds, strict=True))
    ids = []
    for (path, parts), kind in zip(found, kinds, strict=True):
        if same_kind[parts, kind] > 1:
            rivals = [other for other, other_parts in found if other_parts == parts and other != path]
            depth = len(parts) + 1
            while any(other.parts[-depth:] == path.parts[-depth:] for other in rivals):
                depth += 1
            folders = path.parts[1:][-depth:-1]
            parts = (*folders, *([kind] if same_kind[parts, kind] < counts[parts] else []), parts[-1])
        elif counts[parts] > 1:
            parts = (*parts[:-1], kind, parts[-1])
        ids.append("/".join(parts))
    return ids


def _make_case(path: Path, case_id: str, options: CaseOptions) -> Case | list[Case]:
    if not path.is_dir():
        return resolve(FILE_KINDS[_suffix(path)])(id=case_id, path=path, options=options)
    kind = IreeFolderCase if (path / IREE_FLAGS_FILE).exists() else OnnxFolderCase
    return kind(id=case_id, path=path, options=options)
