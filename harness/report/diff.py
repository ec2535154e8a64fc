"""What changed between two runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.core import text
from harness.core.results import Outcome, Result
from harness.report.merge import Merged
from harness.report.table import Column, Table
from harness.xfail.expectations import describe_result

SLOWDOWN_RATIO = 1.5
# The seconds by which a timing must also grow. Smaller changes are noise on a busy machine.
_NOISE = {"compile": 1.0, "run": 0.1, "inference": 0.005}


class Change(NamedTuple):
    old: Result
    new: Result


class Slowdown(NamedTuple):
    case: str
    config: str
    timing: str
    old: float
    new: float
    ratio: float


@dataclass
class Diff:
    regressions: list[Change] = field(default_factory=list)
    fixes: list[Change] = field(default_factory=list)
    changed_failures: list[Change] = field(default_factory=list)
    not_comparable: list[Change] = field(default_factory=list)  # skipped or only compiled on one side
    added: list[Result] = field(default_factory=list)
    removed: list[Result] = field(default_factory=list)
    slowdowns: list[Slowdown] = field(default_factory=list)
    toolchain: list[tuple[str, str, str]] = field(default_factory=list)  # package, old, new
    compared: int = 0

    def tables(self) -> list[Table]:
        """Those that have rows."""
        changes = {
            "Regressions": self.regressions,
            "Fixes": self.fixes,
            "Changed failures": self.changed_failures,
            "Skipped or only compiled on one side": self.not_comparable,
        }
        singles = {"Added cases": self.added, "Removed cases": self.removed}
        times = [
            Column("old", text.duration),
            Column("new", text.duration),
            Column("ratio", "{:.1f}x".format),
        ]
        tables = [
            Table("Toolchain", _columns("package", "old", "new"), self.toolchain),
            *(
                Table(title, _columns("case", "config", "old", "new"), [_row(*change) for change in found])
                for title, found in changes.items()
            ),
            *(
                Table(title, _columns("case", "config", "result"), [_row(result) for result in found])
                for title, found in singles.items()
            ),
            Table("Slowdowns", [*_columns("case", "config", "timing"), *times], self.slowdowns),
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
        return f"{text.count(self.compared, 'result')} compared: {', '.join(parts)}."


def _columns(*titles: str) -> list[Column]:
    return [Column(title) for title in titles]


def _row(*results: Result) -> list[str]:
    return [results[0].case, results[0].config, *map(describe_result, results)]


def diff_runs(old: Merged, new: Merged, slowdown_ratio: float = SLOWDOWN_RATIO) -> Diff:
    diff = Diff(
        added=[new.results[key] for key in sorted(new.results.keys() - old.results.keys())],
        removed=[old.results[key] for key in sorted(old.results.keys() - new.results.keys())],
        toolchain=_toolchain_changes(old, new),
    )
    for key in sorted(old.results.keys() & new.results.keys()):
        change = Change(old.results[key], new.results[key])
        diff.compared += 1
        if describe_result(change.old) != describe_result(change.new):
            _kind(diff, change).append(change)
        elif not change.new.outcome.failed:
            diff.slowdowns += _slowdowns(change, slowdown_ratio)
    diff.slowdowns.sort(key=lambda slowdown: -slowdown.ratio)
    return diff


def _kind(diff: Diff, change: Change) -> list[Change]:
    old, new = change.old.outcome, change.new.outcome
    if old.failed and new.failed:
        return diff.changed_failures
    if new.failed and old != Outcome.SKIPPED:
        return diff.regressions if _got_as_far(change.old, change.new) else diff.not_comparable
    if old.failed and new != Outcome.SKIPPED:
        return diff.fixes if _got_as_far(change.new, change.old) else diff.not_comparable
    return diff.not_comparable


def _got_as_far(success: Result, failure: Result) -> bool:
    """A case that was only compiled may have had the same fault, unseen."""
    return success.outcome == Outcome.PASS or failure.stage not in ("run", "compare")


def _slowdowns(change: Change, ratio: float) -> Iterator[Slowdown]:
    shared = change.old.timings.keys() & change.new.timings.keys()
    if change.old.cached or change.new.cached:
        shared.discard("compile")
    for timing in ("compile", "inference" if "inference" in shared else "run"):
        if timing in shared:
            old, new = change.old.timings[timing], change.new.timings[timing]
            if old > 0 and new >= old * ratio and new - old >= _NOISE[timing]:
                yield Slowdown(change.new.case, change.new.config, timing, old, new, new / old)


def _toolchain_changes(old: Merged, new: Merged) -> list[tuple[str, str, str]]:
    before, after = (side.toolchain | {"architecture": side.architecture} for side in (old, new))
    return [
        (name, before.get(name) or "none", after.get(name) or "none")
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    ]
