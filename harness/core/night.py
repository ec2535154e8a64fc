"""A night: the runs that together give one result for each case and config, such as a run's shards."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

import msgspec

from harness.core import text
from harness.core.results import Outcome, Result, Run, Stage

Key = tuple[str, str]  # case, config


def key_of(result: Result) -> Key:
    return result.case, result.config


class _Timings(TypedDict, total=False):
    compile: float
    inference: float


class Brief(msgspec.Struct, gc=False):
    """The fields of a Result that a history needs of its earlier nights. It is much quicker to read."""

    case: str
    config: str
    outcome: Outcome
    stage: Stage
    suite: str = ""
    signature: str = ""
    timings: _Timings = msgspec.field(default_factory=_Timings)
    cached: bool = False
    peak_memory: int | None = None
    module_size: int | None = None
    dispatches: int | None = None


@dataclass
class Night:
    folder: Path
    runs: list[Run] = field(default_factory=list)
    results: dict[Key, Result] = field(default_factory=dict)
    origins: dict[Key, int] = field(default_factory=dict)  # each result's place in `runs`
    lost: list[str] = field(default_factory=list)  # parts that the night before had, and this one lacks

    @classmethod
    def of(cls, run: Run) -> Night:
        night = cls(run.folder)
        night.add(run)
        return night

    def add(self, run: Run) -> None:
        """Where runs repeat a case and config, the one added last counts."""
        results = {(result.case, result.config): result for result in run.results}
        self.results |= results
        self.origins |= dict.fromkeys(results, len(self.runs))
        self.runs.append(run)

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def started(self) -> str:
        return min(filter(None, (run.info.started for run in self.runs)), default="")

    @property
    def toolchain(self) -> dict[str, str]:
        """Where the runs differ, all of a package's versions."""
        versions: dict[str, list[str]] = defaultdict(list)
        for run in self.runs:
            for package, version in run.info.toolchain.items():
                versions[package].append(version)
        return {package: ", ".join(dict.fromkeys(found)) for package, found in versions.items()}

    @property
    def architecture(self) -> str:
        return ", ".join(sorted({run.info.architecture for run in self.runs} - {""}))

    @property
    def configs(self) -> dict[str, dict[str, str]]:
        return {name: parts for run in self.runs for name, parts in run.info.configs.items()}

    def part(self, run: Run) -> str:
        """A run's name within the night, such as "shard-2"."""
        return os.path.relpath(run.folder.resolve(), self.folder.resolve())

    def gaps(self, *, other_shards: bool = True) -> Iterator[str]:
        """Yields a sentence for each way in which the night is incomplete.

        With `other_shards` off, missing shards are not a gap.
        """
        if not self.runs:
            yield f"{self.name} holds no run."
        shards: dict[tuple[frozenset[str], int], set[int]] = defaultdict(set)
        for run in self.runs:
            if not run.info.finished:
                yield f"The run {run.folder} stopped early, after {text.count(len(run.results), 'result')}."
            if match := re.fullmatch(r"(\d+)/(\d+)", run.info.shard):
                shards[planned_suites(run), int(match[2])].add(int(match[1]))
        for (suites, total), present in shards.items():
            if other_shards and len(present) < total:
                of = f" of {', '.join(sorted(suites))}" if len(shards) > 1 and any(suites) else ""
                listed = ", ".join(map(str, sorted(present)))
                yield f"Only {len(present)} of {total} shards{of} are here ({listed})."
        if self.runs and self.lost:
            yield f"{self.name} lacks {', '.join(self.lost)}, which the night before had."


def planned_suites(run: Run) -> frozenset[str]:
    """The suites that were asked for. All shards of one command agree on them, even an empty one."""
    return frozenset(run.info.xfail_dirs)
