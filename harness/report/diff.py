"""What changed between two runs, or two configs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.core import text
from harness.core.night import Key
from harness.core.results import Cause, Outcome, Result
from harness.report.changes import Kind, kind_of
from harness.report.table import Column, Table

SLOWDOWN_RATIO = 1.5
# The seconds by which a timing must also grow. Smaller changes are noise on a busy machine.
_NOISE = {"compile": 1.0, "run": 0.1, "inference": 0.005}
# A module's size does not depend on the machine's load, but a few bytes come and go with every release.
_SIZE_RATIO, _SIZE_BYTES = 1.05, 1024


class Pair(NamedTuple):
    old: Result
    new: Result


class Increase(NamedTuple):
    case: str
    config: str
    measure: str
    old: float
    new: float
    ratio: float | None  # None: it grew from nothing


@dataclass
class Diff:
    regressions: list[Pair] = field(default_factory=list)
    fixes: list[Pair] = field(default_factory=list)
    changed_failures: list[Pair] = field(default_factory=list)
    not_comparable: list[Pair] = field(default_factory=list)  # skipped or only compiled on one side
    added: list[Result] = field(default_factory=list)
    removed: list[Result] = field(default_factory=list)
    not_run: list[Result] = field(default_factory=list)  # missing from an incomplete run
    slowdowns: list[Increase] = field(default_factory=list)
    growth: list[Increase] = field(default_factory=list)
    toolchain: list[tuple[str, str, str]] = field(default_factory=list)  # package, old, new
    compared: int = 0  # the results that both sides have, and neither skipped

    def tables(self) -> list[Table]:
        """The tables that have rows."""
        pairs = {
            "Regressions": self.regressions,
            "Fixes": self.fixes,
            "Changed failures": self.changed_failures,
            "Skipped or only compiled on one side": self.not_comparable,
        }
        singles = {"Added cases": self.added, "Removed cases": self.removed, "Not run": self.not_run}
        ratio = Column("ratio", "{:.2f}x".format)
        times = [Column("old", text.duration), Column("new", text.duration), ratio]
        sizes = [Column("old", "{:,}".format), Column("new", "{:,}".format), ratio]
        tables = [
            Table("Toolchain", _columns("package", "old", "new"), self.toolchain),
            *(
                Table(title, _columns("case", "config", "old", "new"), [_row(*pair) for pair in found])
                for title, found in pairs.items()
            ),
            *(
                Table(title, _columns("case", "config", "result"), [_row(result) for result in found])
                for title, found in singles.items()
            ),
            Table("Slowdowns", [*_columns("case", "config", "timing"), *times], self.slowdowns),
            Table("Growth", [*_columns("case", "config", "measure"), *sizes], self.growth),
        ]
        return [table for table in tables if table.rows]

    def summary(self) -> str:
        parts = [
            text.count(len(self.regressions), "regression"),
            text.count(len(self.fixes), "fix", "fixes"),
            text.count(len(self.changed_failures), "changed failure"),
            f"{len(self.added):,} added",
            f"{len(self.removed):,} removed",
            text.count(len(self.slowdowns), "slowdown"),
        ]
        optional = {"grown": len({each[:2] for each in self.growth}), "not run": len(self.not_run)}
        parts += [f"{number:,} {word}" for word, number in optional.items() if number]
        return f"{text.count(self.compared, 'result')} compared: {', '.join(parts)}."


def _columns(*titles: str) -> list[Column]:
    return [Column(title) for title in titles]


def _row(*results: Result) -> list[str]:
    return [results[-1].case, results[-1].config, *(Cause.of(result).describe() for result in results)]


def diff_results(
    old: Mapping[Key, Result], new: Mapping[Key, Result], slowdown_ratio: float = SLOWDOWN_RATIO
) -> Diff:
    diff = Diff(
        added=[new[key] for key in sorted(new.keys() - old.keys())],
        removed=[old[key] for key in sorted(old.keys() - new.keys())],
    )
    kinds = {Kind.BROKE: diff.regressions, Kind.FIXED: diff.fixes, Kind.CHANGED: diff.changed_failures}
    for key in sorted(old.keys() & new.keys()):
        pair = Pair(old[key], new[key])
        diff.compared += Outcome.SKIPPED not in (pair.old.outcome, pair.new.outcome)
        if kind := kind_of(Cause.of(pair.old), Cause.of(pair.new)):
            kinds[kind].append(pair)
        elif pair.old.outcome != pair.new.outcome:
            diff.not_comparable.append(pair)
        elif not pair.new.outcome.failed:
            diff.slowdowns += _slowdowns(pair, slowdown_ratio)
        diff.growth += _growth(pair)
    for increases in (diff.slowdowns, diff.growth):
        increases.sort(key=lambda increase: -(increase.ratio or float("inf")))
    return diff


def _slowdowns(pair: Pair, ratio: float) -> Iterator[Increase]:
    shared = pair.old.timings.keys() & pair.new.timings.keys()
    if pair.old.cached or pair.new.cached:
        shared.discard("compile")
    for timing in ("compile", "inference" if "inference" in shared else "run"):
        if timing in shared:
            old, new = pair.old.timings[timing], pair.new.timings[timing]
            if old > 0 and new >= old * ratio and new - old >= _NOISE[timing]:
                yield Increase(pair.new.case, pair.new.config, timing, old, new, new / old)


def _growth(pair: Pair) -> Iterator[Increase]:
    for measure, old, new, ratio, step in (
        ("module size (bytes)", pair.old.module_size, pair.new.module_size, _SIZE_RATIO, _SIZE_BYTES),
        ("dispatches", pair.old.dispatches, pair.new.dispatches, 1, 1),
    ):
        if old is not None and new is not None and new >= max(old * ratio, old + step):
            yield Increase(pair.new.case, pair.new.config, measure, old, new, new / old if old else None)
