"""Changes grouped by cause, each with the versions that changed and the command that finds the culprit."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from harness.core.night import Key, key_of
from harness.core.results import Cause, Outcome, Result, Stage
from harness.core.toolchain import COMPILER_PACKAGE
from harness.report.changes import Change, Kind, would_show
from harness.report.history import (
    OF_A_CONFIG,
    OWN_COMPILER,
    History,
    NightSummary,
    version_changes,
    with_ends,
)
from harness.report.totals import stable_id


@dataclass
class ChangeGroup:
    kind: Kind
    cause: Cause | None  # None for removed cases, which have one group a night
    keys: list[Key]
    night: NightSummary  # on which it began
    before: NightSummary  # the last one without it
    command: str = ""
    purpose: str = ""  # what the command does

    @property
    def id(self) -> str:
        return stable_id(self.kind, "" if self.kind == Kind.FLAKY else self.night.name, *(self.cause or ()))

    @property
    def versions(self) -> list[tuple[str, str, str]]:
        """The versions that differ between the two nights, leaving out configs that are not in the group."""
        own = {f"{prefix}{config}" for _, config in self.keys for prefix in OF_A_CONFIG}
        changes = version_changes(self.before.versions, self.night.versions)
        return [change for change in changes if change[0] in own or not change[0].startswith(OF_A_CONFIG)]


def group_changes(changes: Mapping[Key, Change], history: History) -> list[ChangeGroup]:
    """Groups changes by kind, night and cause: newest first, then the worst kind, then the largest."""
    members: dict[tuple[Kind, int, Cause | None], list[Key]] = defaultdict(list)
    for key, change in changes.items():
        cause = None if change.kind == Kind.REMOVED else change.cause
        members[change.kind, 0 if change.kind == Kind.FLAKY else change.since, cause].append(key)
    order = list(Kind)
    ranked = sorted(members.items(), key=lambda item: (-item[0][1], order.index(item[0][0]), -len(item[1])))
    groups = []
    for (kind, _, cause), keys in ranked:
        # The example has the fewest nights to search between, and then the fewest ops.
        example = min(keys, key=lambda key: (-changes[key].before_night, _ops(history, key), key))
        since, before = min(changes[key].since for key in keys), changes[example].before_night
        group = ChangeGroup(kind, cause, keys, history.nights[since], history.nights[before])
        if kind in (Kind.BROKE, Kind.CHANGED):
            group.command, group.purpose = _next_step(history.results[example], group, history)
        elif kind == Kind.FIXED:
            group.command, group.purpose = _finding_the_fix(history.results[example], group, history)
        groups.append(group)
    return groups


def _ops(history: History, key: Key) -> int:
    return len(history.results[key].ops) if key in history.results else 0


def _next_step(failure: Result, group: ChangeGroup, history: History) -> tuple[str, str]:
    """The command that narrows the failure down furthest, and what it finds."""
    if failure.stage in (Stage.LOAD, Stage.REFERENCE):
        return "", ""  # no compiler has seen the case
    case, config, options = _as_typed(failure)
    bisect = partial(_bisect, failure, group)
    if history.uses_mlir(failure.config):
        worked = _last_worked(failure, history)
        if worked and (releases := _releases(failure, worked, group.night)):
            return bisect(*releases), "Find the release that did it"
        if peer := _passing_peer(failure, history):
            search = ("--good", _as_typed(peer)[1], "--bad", config)
            return bisect(*search), f"It passes on {peer.config}. Find the flags that break it"
        in_a_pass = failure.stage == Stage.COMPILE and failure.outcome in (Outcome.ERROR, Outcome.CRASH)
        if in_a_pass or failure.stage in (Stage.RUN, Stage.COMPARE):
            return bisect("-c", config), "Find the compiler pass where it goes wrong"
    return shlex.join(["harness", "triage", case, "-c", config, *options]), "Reduce it to the op"


def _finding_the_fix(result: Result, group: ChangeGroup, history: History) -> tuple[str, str]:
    """The command that finds the release which fixed a failure, and its purpose. Empty if no release did."""
    compiled = group.cause and group.cause.stage not in (Stage.LOAD, Stage.REFERENCE)
    releases = _releases(result, group.night, group.before)
    if compiled and releases and history.uses_mlir(result.config):
        return _bisect(result, group, *releases), "Find the last release that had the fault"
    return "", ""


def _bisect(result: Result, group: ChangeGroup, *search: str) -> str:
    case, _, options = _as_typed(result)
    return shlex.join(["harness", "bisect", case, *search, *options, "--out", f"reports/bisect-{group.id}"])


def _last_worked(failure: Result, history: History) -> NightSummary | None:
    spans = with_ends(history.spans[key_of(failure)], len(history.nights))
    worked = [
        last for _, last, state in spans if isinstance(state, Cause) and would_show(state, Cause.of(failure))
    ]
    return history.nights[worked[-1]] if worked else None


def _releases(result: Result, good: NightSummary, bad: NightSummary) -> list[str]:
    """The options that bisect between the compiler's releases of two nights. Empty if they had the same."""
    first, second = (night.versions.get(COMPILER_PACKAGE, "") for night in (good, bad))
    mixed = "," in first + second  # a night's shards ran different releases
    if not (first and second) or first == second or mixed or OWN_COMPILER + result.config in bad.versions:
        return []
    return ["--good", first, "--bad", second, "-c", _as_typed(result)[1]]


def _passing_peer(failure: Result, history: History) -> Result | None:
    """A pass of the same case and frontend on a related target, such as llvm-cpu for llvm-cpu-o3."""
    own = history.configs.get(failure.config, {})
    for config, parts in sorted(history.configs.items()):
        shorter, longer = sorted(str(each.get("target", "")).partition(" ")[0] for each in (own, parts))
        peer = history.results.get((failure.case, config))
        related = shorter and longer.startswith(shorter) and parts.get("frontend") == own.get("frontend")
        if related and peer and peer.outcome == Outcome.PASS:
            return peer
    return None


def _as_typed(result: Result) -> tuple[str, str, list[str]]:
    """The case, config and options in the result's own `harness run` command."""
    try:
        words = shlex.split(result.rerun or result.reproduce)
    except ValueError:
        words = []
    if words[:2] != ["harness", "run"] or words[3:4] != ["-c"] or len(words) < 5:
        return result.case, result.config, []
    options = [word for word in words[5:] if word.startswith("--") and "=" in word]
    return words[2], words[4], [word for word in options if not word.startswith("--out=")]
