"""Brings a list in line with results, changing only the entries of the cases that ran."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from harness.core.files import encodable, read_text
from harness.core.results import Outcome, Result, Run, Stage
from harness.core.toolchain import current_architecture
from harness.xfail.comments import Comment
from harness.xfail.entries import (
    GROWTH,
    Group,
    XfailList,
    entry_name,
    list_in_force,
    list_path,
    recorded_toolchain,
    size_of,
    toolchain_changes,
)
from harness.xfail.expectations import Verdict, verdict_of
from harness.xfail.listfile import format_list, read_list

_PREAMBLE = Comment(
    (
        "# Expected failures. A case that is not listed is expected to pass.",
        "# `harness xfail update RUN` rewrites this file, and keeps notes, links and comments.",
    )
)


@dataclass
class ListUpdate:
    """One list's new content, not yet written."""

    path: Path
    xfails: XfailList
    old_text: str | None  # None: there is no such file yet
    counts: Counter[str] = field(default_factory=Counter)  # "added", "changed" and "removed" entries
    notes: list[str] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)  # the cases that had a result, skipped ones too

    def new_text(self) -> str | None:
        """None if the file is right as it is."""
        text = format_list(self.xfails)
        return None if text == self.old_text else text


class _Cause(NamedTuple):
    outcomes: tuple[Outcome, ...]
    stages: tuple[Stage, ...]
    signature: str
    architecture: str


class _Move(NamedTuple):
    name: str
    comment: Comment
    source: Group | None
    cause: _Cause
    size: float | None


def plan_updates(
    runs: Sequence[Run],
    folder_of: Callable[[Run, str], Path],
    *,
    architecture_only: bool = False,
    prune: bool = False,
) -> list[ListUpdate]:
    """Reads every list that the runs touch and writes none, so that one bad list leaves all as they were.

    `folder_of` gives the folder of lists for a suite. Where runs overlap, the later one wins.
    """
    batches: dict[Path, dict[str, dict[str, Result]]] = {}  # list, architecture, case
    toolchains: dict[Path, dict[str, str]] = {}
    updates: dict[Path, ListUpdate] = {}
    for run in runs:
        for (suite, config), results in _by_list(run.results).items():
            ran = {name: result for name, result in results.items() if result.outcome != Outcome.SKIPPED}
            if not ran:
                continue
            path = list_path(folder_of(run, suite), suite, config)
            if path not in updates:
                lineage = (config, *run.info.ancestors.get(config, ()))
                updates[path] = _open(path, list_in_force(folder_of(run, suite), suite, lineage))
            updates[path].seen.update(results)
            architecture = run.info.architecture or current_architecture()
            batches.setdefault(path, {}).setdefault(architecture, {}).update(ran)
            toolchains.setdefault(path, {}).update(recorded_toolchain(run.info.toolchain, config))
    for path, update in updates.items():
        for architecture, results in batches[path].items():
            _apply(update, results, architecture, architecture_only)
            _record_sizes(update, results, architecture, architecture_only)
        if prune:
            _prune(update)
        _record_toolchain(update, toolchains[path])
    return sorted(updates.values(), key=lambda update: update.path)


def _by_list(results: Sequence[Result]) -> dict[tuple[str, str], dict[str, Result]]:
    lists: dict[tuple[str, str], dict[str, Result]] = {}
    for result in results:
        lists.setdefault((result.suite, result.config), {})[entry_name(result.suite, result.case)] = result
    return lists


def _open(path: Path, in_force: Path | None) -> ListUpdate:
    if in_force is None:
        return ListUpdate(path, XfailList(comments={("", "format"): _PREAMBLE}), None)
    xfails = read_list(in_force, comments=True)
    if in_force != path:
        return ListUpdate(path, xfails, None, notes=[f"it starts as a copy of {in_force}"])
    return ListUpdate(path, xfails, read_text(path))


def _apply(
    update: ListUpdate, results: dict[str, Result], architecture: str, architecture_only: bool
) -> None:
    entries, general = update.xfails.entries(architecture), update.xfails.entries("")
    moves: list[_Move] = []
    shrunk: set[Group] = set()
    for name, result in sorted(results.items()):
        entry = entries.get(name)
        verdict = verdict_of(result, entry)
        if not verdict.unexpected and verdict != Verdict.CHANGED_SIGNATURE:
            continue
        scope = architecture if architecture_only or (entry and entry.architecture) else ""
        source = entry if entry and entry.architecture == scope else None
        if source and _has_only_grown(source, result):
            source.sizes[name] = size_of(result) or math.inf
            update.counts["changed"] += 1
            continue
        comment = source.cases.pop(name) if source else Comment()
        size = source.sizes.pop(name, None) if source else None
        if source:
            shrunk.add(source)
        cause = _new_cause(result, entry, verdict, scope, general.get(name) if scope else None)
        if cause:
            moves.append(_Move(name, comment, source, cause, size if size == math.inf else size_of(result)))
        elif comment:
            update.notes.append(f"{name} needs no entry now. Its comment was: {' '.join(comment.lines)}")
        update.counts["removed" if cause is None else "changed" if source else "added"] += 1
    inherited = _place(update.xfails, moves)
    _drop_emptied(update, shrunk, inherited)


def _has_only_grown(entry: Group, result: Result) -> bool:
    return entry.allows(result) and not entry.signature_differs(result) and size_of(result) is not None


def _record_sizes(
    update: ListUpdate, results: dict[str, Result], architecture: str, architecture_only: bool
) -> None:
    """Gives a size to an entry that has none, or whose mismatch has shrunk tenfold. Less is only jitter."""
    entries = update.xfails.entries(architecture)
    for name, result in results.items():
        entry, size = entries.get(name), size_of(result)
        if entry is None or size is None or entry.flaky or (architecture_only and not entry.architecture):
            continue
        if name not in entry.sizes or GROWTH * size < entry.sizes[name] < math.inf:
            entry.sizes[name] = size
            update.counts["changed"] += 1


def _new_cause(
    result: Result, entry: Group | None, verdict: Verdict, scope: str, general: Group | None
) -> _Cause | None:
    """The cause under which to list a result.

    None if the case needs no entry. `general` holds for it if it has none for its architecture.
    """
    if verdict_of(result, general) in (Verdict.OK, Verdict.EXPECTED_FAILURE):
        return None
    if not result.outcome.failed:
        return _Cause((Outcome.PASS,), (), "", scope)
    if entry and entry.flaky and verdict == Verdict.CHANGED_SIGNATURE:
        return _Cause(entry.outcomes, entry.stages, encodable(result.signature), scope)
    return _Cause((result.outcome,), (result.stage,), encodable(result.signature), scope)


def _place(xfails: XfailList, moves: Sequence[_Move]) -> set[Group]:
    """Puts each case in a group with its new cause. Returns the groups whose notes went along."""
    homes: dict[tuple[_Cause, Group | None], Group] = {}
    for group in sorted(xfails.groups, key=lambda group: (group.annotated, -len(group.cases))):
        if group.cases:
            cause = _Cause(group.outcomes, group.stages, group.signature, group.architecture)
            homes.setdefault((cause, None), group)
    for move in moves:
        donor = move.source if move.source and _notes_follow(move.source, move.cause) else None
        if (move.cause, donor) not in homes:
            group = Group(*move.cause)
            if donor:
                group = replace(group, remarks=dict(donor.remarks), comments=dict(donor.comments))
            homes[move.cause, donor] = group
        homes[move.cause, donor].cases[move.name] = move.comment
        if move.size and Outcome.MISMATCH in move.cause.outcomes:
            homes[move.cause, donor].sizes[move.name] = move.size
    existing = set(xfails.groups)
    xfails.groups += [group for group in homes.values() if group not in existing]
    return {donor for _, donor in homes if donor}


def _notes_follow(source: Group, cause: _Cause) -> bool:
    """Whether a group's notes move with its cases.

    They do if the failure was only reworded, or if the cases still fail and the notes would otherwise be
    lost.
    """
    if not source.annotated or cause.outcomes == (Outcome.PASS,):
        return False
    return not source.cases or (source.outcomes, source.stages) == (cause.outcomes, cause.stages)


def _drop_emptied(update: ListUpdate, shrunk: set[Group], inherited: set[Group]) -> None:
    emptied = [group for group in update.xfails.groups if group in shrunk and not group.cases]
    for group in emptied:
        if group.annotated and group not in inherited:
            remarks = [text if isinstance(text, str) else " ".join(text) for text in group.remarks.values()]
            comments = [line for comment in group.comments.values() for line in comment.lines]
            said = " | ".join(remarks + comments)
            update.notes.append(f"no case is left in the group ({group.describe()}). It said: {said}")
    update.xfails.groups = [group for group in update.xfails.groups if group.cases or group not in shrunk]


def _prune(update: ListUpdate) -> None:
    shrunk = {group for group in update.xfails.groups if group.cases.keys() - update.seen}
    for group in shrunk:
        kept = {name: comment for name, comment in group.cases.items() if name in update.seen}
        update.counts["removed"] += len(group.cases) - len(kept)
        group.cases = kept
    _drop_emptied(update, shrunk, set())


def _record_toolchain(update: ListUpdate, toolchain: dict[str, str]) -> None:
    changes = toolchain_changes(update.xfails.toolchain, toolchain)
    unchecked = {name for group in update.xfails.groups for name in group.cases} - update.seen
    if changes and unchecked:
        update.notes.append(f"{len(unchecked)} listed cases did not run, and date from {', '.join(changes)}")
    update.xfails.toolchain |= toolchain
