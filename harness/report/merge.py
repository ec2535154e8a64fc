"""Several runs as one: shards side by side, and later runs over earlier ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.core import text
from harness.core.results import Result, Run

Key = tuple[str, str]  # case, config


def key_of(result: Result) -> Key:
    return result.case, result.config


@dataclass
class Merged:
    """The latest result of each case and config in some runs."""

    runs: list[Run] = field(default_factory=list)
    results: dict[Key, Result] = field(default_factory=dict)
    origins: dict[Key, Run] = field(default_factory=dict)

    def add(self, run: Run) -> None:
        self.runs.append(run)
        latest = {key_of(result): result for result in run.results}
        self.results |= latest
        self.origins |= dict.fromkeys(latest, run)

    @property
    def toolchain(self) -> dict[str, str]:
        """Where the runs differ, all of a package's versions."""
        versions: dict[str, list[str]] = {}
        for run in self.runs:
            for package, version in run.info.toolchain.items():
                versions.setdefault(package, []).append(version)
        return {package: ", ".join(dict.fromkeys(found)) for package, found in versions.items()}

    @property
    def architecture(self) -> str:
        return ", ".join(sorted({run.info.architecture for run in self.runs} - {""}))

    @property
    def configs(self) -> dict[str, dict[str, str]]:
        return {name: parts for run in self.runs for name, parts in run.info.configs.items()}

    def gaps(self) -> Iterator[str]:
        """Why these may not be all the results that there should be."""
        shards: dict[int, set[int]] = {}
        for run in self.runs:
            if not run.info.finished:
                yield f"The run {run.folder} stopped early, after {text.count(len(run.results), 'result')}."
            if match := re.fullmatch(r"(\d+)/(\d+)", run.info.shard):
                shards.setdefault(int(match[2]), set()).add(int(match[1]))
        for total, present in shards.items():
            if len(present) < total:
                listed = ", ".join(map(str, sorted(present)))
                yield f"Only {len(present)} of {total} shards are here ({listed})."


def merge(runs: Sequence[Run]) -> Merged:
    merged = Merged()
    for run in runs:
        merged.add(run)
    return merged


def split_into_rounds(runs: Sequence[Run]) -> list[Merged]:
    """Consecutive runs that repeat no case and config are parts of one round, such as a night's shards."""
    rounds: list[Merged] = []
    for run in runs:
        if not rounds or any(key_of(result) in rounds[-1].results for result in run.results):
            rounds.append(Merged())
        rounds[-1].add(run)
    return rounds
