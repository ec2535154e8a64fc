"""Finds the nights in some folders. docs/reports.md has the layouts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from harness.core.files import reporting_os_errors
from harness.core.night import Brief, Night, planned_suites
from harness.core.results import INFO_FILE, RESULTS_FILE, Run, read_info, read_run

_DATE = re.compile(r"(?<!\d)(20\d\d)-?(0[1-9]|1[0-2])-?([0-3]\d)(?!\d)")
_Parts = dict[str, tuple[bool, frozenset[str]]]  # a night's runs: whether each is a shard, and its suites


@dataclass
class _Unit:
    """A folder of runs that always belong to the same night."""

    folder: Path
    runs: list[Path]
    within: Path | None  # the folder of runs that it was found in, or is

    @property
    def dated(self) -> Path | None:
        """The folder, or its parent, that is named by a date."""
        real = self.folder.resolve()
        return next((folder for folder in (real, real.parent) if _date(folder)), None)


def read_nights(folders: Sequence[Path], *, brief: bool = False) -> Iterator[Night]:
    """Yields the nights in these folders, oldest first. At most two are in memory at a time.

    With `brief`, results of earlier nights may be `Brief`s. `History` reads in full those that it keeps.
    """
    units = _in_order(_find_units(folders))
    briefly = partial(read_run, decoder=msgspec.json.Decoder(Brief))
    return _join(
        units, ([*map(briefly if brief and u is not units[-1] else read_run, u.runs)] for u in units)
    )


def read_last_night(folder: Path) -> Night:
    """The latest night in a folder. It reads only as many runs as it takes to find where that begins."""
    units = _in_order(_find_units([folder]))
    length = 2
    while True:
        tail = units[-length:]
        nights = list(_join(tail, ([read_run(run) for run in unit.runs] for unit in tail)))
        if len(nights) > 2 or length >= len(units):
            return nights[-1]
        length *= 2


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Every run of every night, oldest first."""
    return [run for night in read_nights(folders) for run in night.runs]


def as_nights(runs: Sequence[Run]) -> Iterator[Night]:
    """Groups runs that are already read, oldest first, into nights."""
    return _join([_Unit(run.folder, [run.folder], None) for run in runs], ([run] for run in runs))


def _find_units(folders: Sequence[Path]) -> list[_Unit]:
    """The folders of runs under `folders`.

    A run that is reached twice, as by a link `latest`, counts once.
    """
    seen: set[Path] = set()
    units = []
    for folder in folders:
        found = [] if _is_run(folder) or not folder.is_dir() else list(_units_in(folder))
        if not any(unit.runs for unit in found):
            found = [_Unit(folder, [folder], None)]  # if it is no run, reading it says why
        for unit in found:
            fresh = [run for run in unit.runs if run.resolve() not in seen]
            if fresh or not unit.runs:
                units.append(_Unit(unit.folder, fresh, unit.within))
            seen.update(run.resolve() for run in fresh)
    return units


def _units_in(folder: Path) -> Iterator[_Unit]:
    children = _children(folder)
    runs = [child for child in children if _is_run(child)]
    if (
        _date(folder.resolve())
        and runs
        and runs == _runs_in(folder)
        and all(read_info(r / INFO_FILE).shard for r in runs)
    ):
        yield _Unit(folder, runs, folder)  # one night, even if a shard was run twice
        return
    for child in children:
        if child in runs:
            yield _Unit(child, [child], folder)
        elif not _date(child) and any(map(_date, _children(child))) and not _date(child.resolve()):
            yield from _units_in(child)
        elif (inner := _runs_in(child)) or _DATE.fullmatch(child.name):
            yield _Unit(child, inner, child)


def _runs_in(folder: Path) -> list[Path]:
    """The runs directly in a folder and, if it is named by a date, those one level further down."""
    runs = []
    for child in _children(folder):
        if _is_run(child):
            runs.append(child)
        elif _date(folder.resolve()):
            runs += filter(_is_run, _children(child))
    return runs


def _children(folder: Path) -> list[Path]:
    """The visible subfolders in natural order: night-2 comes before night-10."""
    with reporting_os_errors(folder, "read"):
        found = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), path.name))


def _is_run(folder: Path) -> bool:
    return (folder / RESULTS_FILE).is_file()


def _date(folder: Path | None) -> str:
    match = _DATE.search(folder.name) if folder else None
    return "-".join(match.groups()) if match else ""


def _in_order(units: list[_Unit]) -> list[_Unit]:
    """Sorts by the date in the folder's name, then by start time. If one has neither, the order is kept."""
    times = []
    for unit in units:
        starts = {run: read_info(run / INFO_FILE).started if _is_run(run) else "" for run in unit.runs}
        unit.runs.sort(key=starts.__getitem__)
        started = min(starts.values(), default="")
        times.append((_date(unit.dated) or started[:10], started))
    if not all(day for day, _ in times):
        return units
    return [unit for _, unit in sorted(zip(times, units, strict=True), key=lambda pair: pair[0])]


def _join(units: Sequence[_Unit], contents: Iterable[list[Run]]) -> Iterator[Night]:
    """Joins consecutive units into nights. A unit that cannot belong to a night starts the next one."""
    siblings = Counter(unit.folder.resolve().parent for unit in units)
    members: list[_Unit] = []
    night = Night(Path())
    parts: _Parts = {}
    for unit, runs in zip(units, contents, strict=True):
        following = Night(unit.folder)
        for run in runs:
            following.add(run)
        if members and not _apart(night, members, following, unit):
            for run in runs:
                night.add(run)
            members.append(unit)
            continue
        if members:
            parts = _complete(night, members, siblings, parts)
            yield night
        night, members = following, [unit]
    if members:
        _complete(night, members, siblings, parts)
        yield night


def _apart(night: Night, members: Sequence[_Unit], following: Night, unit: _Unit) -> bool:
    if not night.results.keys().isdisjoint(following.results):
        return True
    if {_shard(run) for run in night.runs} & {_shard(run) for run in following.runs} - {None}:
        return True
    # No case is repeated, but that is also so where each of two nights has lost the other's shard.
    first = members[0]
    other_day = first.dated and unit.dated and _date(first.dated) != _date(unit.dated)
    if first.dated and unit.dated and other_day and first.dated.parent == unit.dated.parent:
        return True
    if other_day or any(member.within and unit.within not in (None, member.within) for member in members):
        ours, theirs = ({(r.suite, r.config) for r in side.results.values()} for side in (night, following))
        return not (ours and theirs and ours.isdisjoint(theirs))
    return False


def _shard(run: Run) -> tuple[str, frozenset[tuple[str, str]]] | None:
    scope = frozenset((result.suite, result.config) for result in run.results)
    return (run.info.shard, scope) if run.info.shard else None


def _complete(night: Night, members: Sequence[_Unit], siblings: Counter[Path], before: _Parts) -> _Parts:
    """Sets the night's folder and the parts that it lost since the night before. Returns its parts."""
    folder = members[0].folder
    parent = folder.resolve().parent
    is_part = len(members) > 1 or (members[0].runs == [folder] and night.runs[0].info.shard)
    if is_part and not _date(folder) and siblings[parent] == len(members):
        night.folder = parent
    parts = {night.part(run): (bool(run.info.shard), planned_suites(run)) for run in night.runs}
    if parts.keys() < before.keys():
        # Shards say how many they are, so fewer of them than last night may be all.
        sharded = {part for part in parts.values() if part[0]}
        night.lost = [name for name, part in before.items() if name not in parts and part not in sharded]
    return parts
