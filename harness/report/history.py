"""Nights folded into one history: each case's latest result, and the nights on which it changed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import UsageError
from harness.core.night import Brief, Key, Night
from harness.core.results import Cause, Outcome, Result, Run, read_run
from harness.report.totals import pass_rate

PAUSE_NIGHTS = 7  # for which a whole suite may not run on a config, before its cases count as removed
# How the names of versions start that belong to one config, whose name follows.
DEFINITION, OWN_COMPILER = OF_A_CONFIG = ("config ", "compiler of ")


class Absence(StrEnum):
    NOT_RUN = "not run"  # the night is incomplete, or did not have the suite on this config
    REMOVED = "removed"


class Span(NamedTuple):
    """A state that holds from this night until the next span."""

    night: int
    state: Cause | Absence


class Origin(NamedTuple):
    run: Run  # without its results
    part: str  # the run's name within its night


@dataclass
class NightSummary:
    """What is kept of a night once its results are folded in."""

    name: str
    folder: Path
    started: str
    versions: dict[str, str]  # packages, the architecture, and the configs' definitions
    gaps: list[str]
    outcomes: Counter[tuple[str, str, Outcome]]  # by suite and config


class History:
    """Each result's states over the nights. Memory grows with the changes, and not with the nights."""

    def __init__(self, nights: Iterable[Night]) -> None:
        self.nights: list[NightSummary] = []
        self.latest = Night(Path())
        self.spans: dict[Key, list[Span]] = {}
        # The latest result of each case that is not removed. In a gap of the last night, an older one.
        self.results: dict[Key, Result] = {}
        self.origins: dict[Key, Origin] = {}
        self.configs: dict[str, dict[str, str]] = {}
        self.runs: list[Run] = []  # without their results
        for night in nights:
            self._add(night)
        self._read_in_full()

    def _read_in_full(self) -> None:
        briefs: dict[Path, list[Key]] = defaultdict(list)
        for key, result in self.results.items():
            if isinstance(result, Brief):
                briefs[self.origins[key].run.folder].append(key)
        for folder, keys in briefs.items():
            whole = Night.of(read_run(folder)).results
            if not whole.keys() >= set(keys):
                raise UsageError(f"{folder} was replaced while it was read. Try again.")
            self.results |= {key: whole[key] for key in keys}
        self.latest.results = {key: self.results[key] for key in self.latest.results}

    def _add(self, night: Night) -> None:
        parts = [Origin(replace(run, results=[]), night.part(run)) for run in night.runs]
        origins = dict(zip(night.results, map(parts.__getitem__, night.origins.values()), strict=True))
        older = self._add_absences(night, origins)
        number, spans = len(self.nights), self.spans
        for key, result in night.results.items():
            state = (result.outcome, result.stage, result.signature)
            if (own := spans.get(key)) is None:
                spans[key] = [Span(number, Cause(*state))]
            elif own[-1].state != state:
                own.append(Span(number, Cause(*state)))
        self.results = night.results | {key: self.results[key] for key in older}
        self.origins = origins | {key: self.origins[key] for key in older}
        self.runs += [part.run for part in parts]
        self.configs |= night.configs
        self.latest = night
        self._add_summary(night)

    def _add_absences(self, night: Night, origins: dict[Key, Origin]) -> set[Key]:
        """Marks the results that the night lacks as removed or not run, and returns those not run."""
        absent = set(self.results).difference(night.results)
        removed = self._removed(night, absent, origins) if absent else set()
        for key in absent:
            state = Absence.REMOVED if key in removed else Absence.NOT_RUN
            if self.spans[key][-1].state != state:
                self.spans[key].append(Span(len(self.nights), state))
        return absent - removed

    def _removed(self, night: Night, absent: set[Key], origins: dict[Key, Origin]) -> set[Key]:
        whole = [run for run in night.runs if run.info.finished and not _is_rerun(run)]
        if len(whole) == len(night.runs) and not any(night.gaps()):
            ran = {(result.suite, result.config) for result in night.results.values()}
            return {key for key in absent if (self.results[key].suite, key[1]) in ran or self._overdue(key)}
        # A case may be in the missing shard, unless its own is here and the cases were dealt as before.
        if any(key not in self.origins or self.origins[key].part != new.part for key, new in origins.items()):
            return set()
        parts = {night.part(run) for run in whole} - {"."}
        return {key for key in absent if self.origins[key].part in parts}

    def _overdue(self, key: Key) -> bool:
        night, state = self.spans[key][-1]
        return state == Absence.NOT_RUN and len(self.nights) - night >= PAUSE_NIGHTS

    def _add_summary(self, night: Night) -> None:
        outcomes = Counter(map(attrgetter("suite", "config", "outcome"), night.results.values()))
        summary = NightSummary(
            night.name, night.folder, night.started, versions_of(night), list(night.gaps()), outcomes
        )
        namesakes = [other for other in self.nights if other.folder.name == summary.folder.name]
        for each in [*namesakes, summary] if namesakes else []:
            each.name = each.folder.as_posix()
        self.nights.append(summary)

    def uses_mlir(self, config: str) -> bool:
        """Whether a config has a frontend and a target, and so flags and passes. Assumed if not recorded."""
        own = self.configs.get(config)
        return not own or own.get("frontend") != own.get("target")

    def pass_rates(self) -> dict[str, list[float | None]]:
        """The pass rate of each night, for each config, and for each suite if there are several."""
        tallies: dict[tuple[str, str], list[Counter[Outcome]]]
        tallies = defaultdict(lambda: [Counter() for _ in self.nights])
        for number, night in enumerate(self.nights):
            for (suite, config, outcome), results in night.outcomes.items():
                tallies[suite, config][number][outcome] = results
        several = len({suite for suite, _ in tallies}) > 1
        return {
            f"{suite or 'paths'} on {config}" if several else config: [pass_rate(tally) for tally in series]
            for (suite, config), series in sorted(tallies.items())
        }


def _is_rerun(run: Run) -> bool:
    return any(word.partition("=")[0] == "--failed-in" for word in run.info.command)


def versions_of(night: Night) -> dict[str, str]:
    """All that a night's results depend on, as far as its runs record it."""
    configs = {
        DEFINITION + name: ", ".join(str(part) for part in parts.values() if part)
        for name, parts in night.configs.items()
    }
    return night.toolchain | {"architecture": night.architecture} | configs


def version_changes(before: dict[str, str], after: dict[str, str]) -> list[tuple[str, str, str]]:
    """The name, old and new value of each version that differs.

    A config that only one side ran is left out. If a side recorded no versions, there are no changes.
    """
    if not (any(before.values()) and any(after.values())):
        return []
    return [
        (name, before.get(name) or "none", after.get(name) or "none")
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
        and (not name.startswith(OF_A_CONFIG) or (name in before and name in after))
    ]


def with_ends(spans: Sequence[Span], nights: int) -> list[tuple[int, int, Cause | Absence]]:
    """The first night, last night and state of each span."""
    ends = [span.night - 1 for span in spans[1:]] + [nights - 1]
    return [(span.night, end, span.state) for span, end in zip(spans, ends, strict=True)]
